//! Hundreds of tabs ask for their page at each revision. Those that ask for the same one at once share its drawing.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use app::islands::REDRAW_HEADER;
use axum::body::{Bytes, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderValue, Method, Uri, response};
use axum::middleware::Next;
use axum::response::Response;
use tokio::sync::OnceCell;

use super::problem::is_for_a_program;
use super::site::State;

/// All that makes a difference to a page: the revision, its URL, and these.
const TELLING: [&str; 6] = [
    "host",
    "cookie",
    "authorization",
    "x-nomad-token",
    "accept-encoding",
    REDRAW_HEADER,
];

type Wish = (u64, Uri, Vec<Vec<HeaderValue>>);
type Drawing = OnceCell<(response::Parts, Bytes)>;

/// Nothing is kept once its last reader has it.
static UNDER_WAY: LazyLock<Mutex<HashMap<Wish, Weak<Drawing>>>> = LazyLock::new(Mutex::default);

/// Whether it only draws from the latest report, and is asked for again at each revision.
pub fn is_live_page(method: &Method, uri: &Uri) -> bool {
    let is_other = ["/assets/", "/healthz", "/sign-in", "/logs/"]
        .iter()
        .any(|start| uri.path().starts_with(start));
    method == Method::GET && !is_for_a_program(uri.path()) && !is_other
}

pub async fn share(site: State, request: Request, next: Next) -> Response {
    if !is_live_page(request.method(), request.uri()) {
        return next.run(request).await;
    }
    let headers = TELLING.map(|name| request.headers().get_all(name).iter().cloned().collect());
    let drawing = join((
        site.publisher.latest().revision,
        request.uri().clone(),
        headers.into(),
    ));
    let draw = async {
        let (head, body) = next.run(request).await.into_parts();
        (
            head,
            to_bytes(body, usize::MAX)
                .await
                .expect("a page is drawn into memory"),
        )
    };
    let (head, body) = drawing.get_or_init(|| draw).await.clone();
    Response::from_parts(head, body.into())
}

fn join(wish: Wish) -> Arc<Drawing> {
    let mut all = UNDER_WAY.lock().unwrap();
    all.retain(|_, drawing| drawing.upgrade().is_some_and(|it| !it.initialized()));
    let slot = all.entry(wish).or_default();
    slot.upgrade().unwrap_or_else(|| {
        let drawing = Arc::default();
        *slot = Arc::downgrade(&drawing);
        drawing
    })
}
