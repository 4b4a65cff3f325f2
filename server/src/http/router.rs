//! Builds the axum router from the list of routes and the middleware.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request};
use axum::http::Uri;
use axum::middleware::{from_fn_with_state, map_request_with_state};
use axum::{Extension, Router};
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;
use utoipa::openapi::OpenApi;

use super::coalesce::{self, Coalescer};
use super::error_pages::{self, MAX_REQUEST_BYTES};
use super::openapi::{MakeDocument, document};
use super::site::{Site, State};
use super::{cross_site, routes};

pub fn openapi() -> OpenApi {
    document(routes::all())
}

pub fn router(site: Arc<Site>) -> Router {
    let mut router = Router::new();
    for route in routes::all() {
        router = router.route(&route.path, route.handler);
    }
    let coalescer = Coalescer::new(site.publisher.clone());
    // A request passes through these layers from the last to the first.
    let router = router
        .layer(Extension(MakeDocument(openapi)))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(from_fn_with_state(site.clone(), error_pages::middleware))
        .layer(from_fn_with_state(site.clone(), cross_site::middleware))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .layer(from_fn_with_state(coalescer, coalesce::middleware))
        .with_state(site.clone());
    // A router's layers run after it has chosen a route, so the path is changed in an outer router.
    Router::new()
        .fallback_service(router)
        .layer(map_request_with_state(site, strip_base_path))
}

/// Removes the base path if the request has it, so that a proxy may either strip it or pass it on.
async fn strip_base_path(site: State, mut request: Request) -> Request {
    if let Some(uri) = without_base_path(request.uri(), &site.base_path) {
        *request.uri_mut() = uri;
    }
    request
}

fn without_base_path(uri: &Uri, base_path: &str) -> Option<Uri> {
    if base_path.is_empty() {
        return None;
    }
    let rest = uri.path_and_query()?.as_str().strip_prefix(base_path)?;
    match rest.chars().next() {
        Some('/') => rest.parse().ok(),
        Some('?') | None => format!("/{rest}").parse().ok(),
        // The path only starts with the same letters, as `/csi2` does with `/csi`.
        Some(_) => None,
    }
}
