//! JSON responses, made in memory or streamed.

use std::convert::Infallible;
use std::io::{self, BufWriter, Write};

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde::Serialize;
use tokio::sync::mpsc;

const CHUNK_BYTES: usize = 64 << 10;

struct ChunkSender(mpsc::Sender<Bytes>);

impl Write for ChunkSender {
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

/// Use this rather than `axum::Json`. That serializes into a buffer type of its own, so every type
/// in a report would have its serializer compiled once more.
pub fn response(value: &impl Serialize) -> Response {
    with_json_type(text(value).into())
}

pub fn text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every map has text keys")
}

/// Serializes the value while the client reads it, so that tens of megabytes are never in memory at
/// once.
pub fn streamed(value: impl Serialize + Send + 'static) -> Response {
    let (sender, mut chunks) = mpsc::channel(2);
    // The writer blocks until the client reads, so it gets its own thread and not one of a pool. If
    // the client leaves, the write fails and the thread ends.
    std::thread::spawn(move || {
        let writer = BufWriter::with_capacity(CHUNK_BYTES, ChunkSender(sender));
        serde_json::to_writer(writer, &value)
    });
    let chunks = stream::poll_fn(move |context| chunks.poll_recv(context));
    with_json_type(Body::from_stream(chunks.map(Ok::<_, Infallible>)))
}

pub fn with_json_type(body: Body) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body).into_response()
}

#[cfg(test)]
mod tests {
    use axum::body::to_bytes;

    use super::*;

    #[tokio::test]
    async fn a_streamed_value_arrives_whole_however_many_chunks_it_takes() {
        for count in [0, CHUNK_BYTES] {
            let numbers: Vec<_> = (0..count).collect();
            let arrived = to_bytes(streamed(numbers.clone()).into_body(), usize::MAX)
                .await
                .unwrap();
            assert_eq!(arrived, serde_json::to_vec(&numbers).unwrap());
        }
    }
}
