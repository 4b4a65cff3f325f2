//! A reply that is written while it is read, so that tens of megabytes are never in memory at once.

use std::convert::Infallible;
use std::io::{self, BufWriter, Write};

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde::Serialize;
use tokio::sync::mpsc;

const CHUNK_BYTES: usize = 64 << 10;

struct Chunks(mpsc::Sender<Bytes>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Bytes::copy_from_slice(bytes))
            .map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn json(value: impl Serialize + Send + 'static) -> Response {
    let (sender, mut chunks) = mpsc::channel(2);
    // It waits for its reader, so it can have no thread that others need. It fails when that reader leaves.
    std::thread::spawn(move || {
        serde_json::to_writer(
            BufWriter::with_capacity(CHUNK_BYTES, Chunks(sender)),
            &value,
        )
    });
    let chunks = stream::poll_fn(move |context| chunks.poll_recv(context)).map(Ok::<_, Infallible>);
    (
        [(header::CONTENT_TYPE, "application/json")],
        Body::from_stream(chunks),
    )
        .into_response()
}

#[cfg(test)]
mod tests {
    use axum::body::to_bytes;

    use super::*;

    #[tokio::test]
    async fn it_arrives_whole_however_many_chunks_it_takes() {
        for count in [0, CHUNK_BYTES] {
            let numbers: Vec<_> = (0..count).collect();
            let arrived = to_bytes(json(numbers.clone()).into_body(), usize::MAX)
                .await
                .unwrap();
            assert_eq!(arrived, serde_json::to_vec(&numbers).unwrap());
        }
    }
}
