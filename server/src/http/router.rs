use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request};
use axum::middleware::{from_fn_with_state, map_request_with_state};
use axum::{Extension, Router};
use tower_http::compression::CompressionLayer;
use utoipa::openapi::OpenApi;

use super::openapi::{Describe, document};
use super::present::{MOST_REQUEST_BYTES, present};
use super::site::{Site, State};
use super::{crowd, guard, routes};

pub fn openapi() -> OpenApi {
    document(routes::all())
}

pub fn router(site: Arc<Site>) -> Router {
    let routes = routes::all()
        .into_iter()
        .fold(Router::new(), |router, route| {
            router.route(&route.path, route.handler)
        });
    let routes = routes
        .layer(Extension(Describe(openapi)))
        .layer(DefaultBodyLimit::max(MOST_REQUEST_BYTES))
        .layer(from_fn_with_state(site.clone(), present))
        .layer(from_fn_with_state(site.clone(), guard::check))
        .layer(CompressionLayer::new().quality(tower_http::CompressionLevel::Fastest))
        .layer(from_fn_with_state(site.clone(), crowd::share))
        .with_state(site.clone());
    Router::new()
        .fallback_service(routes)
        .layer(map_request_with_state(site, strip_base_path))
}

/// Before routing, so that it makes no difference whether the proxy strips the prefix or passes it on.
async fn strip_base_path(site: State, mut request: Request) -> Request {
    let rest = request
        .uri()
        .path_and_query()
        .and_then(|it| it.as_str().strip_prefix(&site.base_path));
    let rest = rest.filter(|rest| {
        !site.base_path.is_empty() && (rest.is_empty() || rest.starts_with(['/', '?']))
    });
    if let Some(uri) = rest.and_then(|rest| {
        format!("/{}", rest.strip_prefix('/').unwrap_or(rest))
            .parse()
            .ok()
    }) {
        *request.uri_mut() = uri;
    }
    request
}
