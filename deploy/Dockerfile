# From the top of the checkout: docker build -f deploy/Dockerfile -t csiwatch .
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN rustup target add wasm32-unknown-unknown && cargo build --locked --release

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/* \
 && install -d -o nobody -m 0700 /data
COPY --from=build /src/target/release/csiwatch /usr/local/bin/
USER nobody
ENV CSIWATCH_LISTEN=0.0.0.0:4680 CSIWATCH_DATA_DIR=/data
VOLUME /data
EXPOSE 4680
ENTRYPOINT ["csiwatch"]
