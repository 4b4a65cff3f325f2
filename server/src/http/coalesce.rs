//! Request coalescing. At each new revision, hundreds of open tabs ask for their page again.
//! Requests for the same page that arrive while it is being rendered share that one rendering.
//! Nothing is cached afterwards.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use app::islands::REDRAW_HEADER;
use axum::body::{Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, Uri, response};
use axum::middleware::Next;
use axum::response::Response;
use tokio::sync::OnceCell;

use super::problem::wants_json_errors;
use crate::watch::Publisher;

/// The request headers that can make a difference to a page.
const VARYING_HEADERS: [&str; 6] = [
    "host",
    "cookie",
    "authorization",
    "x-nomad-token",
    "accept-encoding",
    REDRAW_HEADER,
];

/// Everything that a page depends on. Requests with equal keys get the same response.
#[derive(PartialEq, Eq, Hash)]
struct PageKey {
    revision: u64,
    uri: Uri,
    /// The values of each of [`VARYING_HEADERS`].
    headers: Vec<Vec<HeaderValue>>,
}

type Rendering = OnceCell<(response::Parts, Bytes)>;

pub struct Coalescer {
    publisher: Arc<Publisher>,
    /// The references are weak, so a page is freed when the last request for it is answered.
    in_progress: Mutex<HashMap<PageKey, Weak<Rendering>>>,
}

impl Coalescer {
    pub fn new(publisher: Arc<Publisher>) -> Arc<Self> {
        Arc::new(Self {
            publisher,
            in_progress: Mutex::default(),
        })
    }

    fn key_of(&self, request: &Request) -> PageKey {
        let values_of = |name| request.headers().get_all(name).iter().cloned().collect();
        PageKey {
            revision: self.publisher.latest().revision,
            uri: request.uri().clone(),
            headers: VARYING_HEADERS.map(values_of).into(),
        }
    }

    /// Returns the rendering of that page that is in progress, or else a new one.
    fn join(&self, key: PageKey) -> Arc<Rendering> {
        let mut in_progress = self.in_progress.lock().unwrap();
        in_progress.retain(|_, rendering| rendering.upgrade().is_some_and(|it| !it.initialized()));
        if let Some(rendering) = in_progress.get(&key).and_then(Weak::upgrade) {
            return rendering;
        }
        let rendering = Arc::default();
        in_progress.insert(key, Arc::downgrade(&rendering));
        rendering
    }
}

/// Whether the request is for a page that is rendered from the latest report, and that an open tab
/// asks for again at each revision.
pub fn is_live_page(method: &Method, uri: &Uri) -> bool {
    const NOT_LIVE: [&str; 4] = ["/assets/", "/healthz", "/sign-in", "/logs/"];
    let path = uri.path();
    method == Method::GET
        && !wants_json_errors(path)
        && !NOT_LIVE.iter().any(|prefix| path.starts_with(prefix))
}

pub async fn middleware(
    State(coalescer): State<Arc<Coalescer>>,
    request: Request,
    next: Next,
) -> Response {
    if !is_live_page(request.method(), request.uri()) {
        return next.run(request).await;
    }
    let rendering = coalescer.join(coalescer.key_of(&request));
    let render = async || {
        let (head, body) = next.run(request).await.into_parts();
        let body = to_bytes(body, usize::MAX).await;
        (head, body.expect("a page is rendered into memory"))
    };
    let (head, body) = rendering.get_or_init(render).await.clone();
    Response::from_parts(head, body.into())
}
