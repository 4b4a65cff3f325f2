//! An HTTP server that receives csiwatch's webhook, and keeps the messages.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::Json;
use axum::http::StatusCode;
use serde_json::Value;
use tokio::runtime::Runtime;

pub struct Receiver {
    pub url: String,
    inbox: Arc<Mutex<Inbox>>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Inbox {
    refusal: Option<StatusCode>,
    accepted: Vec<Value>,
    refused: usize,
}

impl Receiver {
    pub fn start() -> Result<Self> {
        let (runtime, listener) = crate::proxy::on_loopback()?;
        let url = format!("http://{}", listener.local_addr()?);
        let inbox = Arc::<Mutex<Inbox>>::default();
        let shared = inbox.clone();
        let receive = async move |Json(message): Json<Value>| {
            let mut inbox = shared.lock().unwrap();
            if let Some(status) = inbox.refusal {
                inbox.refused += 1;
                return status;
            }
            inbox.accepted.push(message);
            StatusCode::OK
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
        Ok(Self {
            url,
            inbox,
            _runtime: runtime,
        })
    }

    /// While the receiver is down it answers 503, so the sender tries again.
    pub fn set_down(&self, is_down: bool) {
        self.inbox.lock().unwrap().refusal = is_down.then_some(StatusCode::SERVICE_UNAVAILABLE);
    }

    /// From now on the receiver answers 400, so the sender gives a message up.
    pub fn reject(&self) {
        self.inbox.lock().unwrap().refusal = Some(StatusCode::BAD_REQUEST);
    }

    pub fn accepted(&self) -> Vec<Value> {
        self.inbox.lock().unwrap().accepted.clone()
    }

    pub fn refused(&self) -> usize {
        self.inbox.lock().unwrap().refused
    }
}
