//! Accepts connections, up to a limit. While that many are open, new ones wait in the kernel's
//! queue.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ConnectInfo;
use axum::serve::Listener;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tower_http::timeout::RequestBodyTimeout;
use tower_layer::Layer;

pub struct Limits {
    pub connections: usize,
    /// How long a request's headers may take to arrive, its body may pause, and a connection may
    /// stay idle.
    pub patience: Duration,
}

/// The connections stay below the usual limit of 1,024 open files, so that csiwatch can still reach
/// Nomad and its database.
pub const LIMITS: Limits = Limits {
    connections: 900,
    patience: Duration::from_secs(30),
};

/// Never returns.
pub async fn serve(mut listener: TcpListener, router: Router, limits: Limits) {
    let slots = Arc::new(Semaphore::new(limits.connections));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let (stream, peer) = Listener::accept(&mut listener).await;
        let _ = stream.set_nodelay(true);
        let service = Extension(ConnectInfo(peer)).layer(router.clone());
        let service = TowerToHyperService::new(RequestBodyTimeout::new(service, limits.patience));
        tokio::spawn(async move {
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new())
                .header_read_timeout(limits.patience);
            let _ = http.serve_connection(TokioIo::new(stream), service).await;
            drop(slot);
        });
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    async fn a_silent_client_holds_its_slot_only_until_it_is_cut_off() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let limits = Limits {
            connections: 1,
            patience: Duration::from_millis(500),
        };
        tokio::spawn(serve(
            listener,
            Router::new().fallback(async |_body: String| "served"),
            limits,
        ));

        for start in [
            "GET / HT",
            "POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf",
        ] {
            let mut silent = TcpStream::connect(address).await.unwrap();
            silent.write_all(start.as_bytes()).await.unwrap();
            let mut second = TcpStream::connect(address).await.unwrap();
            second.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
            let mut reply = String::new();
            second.read_to_string(&mut reply).await.unwrap();
            assert!(reply.ends_with("served"), "{reply}");
            // If both clients had been served at once, the silent connection would still be open.
            let mut silent = silent.into_std().unwrap();
            std::io::Read::read_to_end(&mut silent, &mut Vec::new()).unwrap();
        }
    }
}
