//! Responses that another site may show in an iframe: the status page and its errors.

use app::pages;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};

use super::problem::Problem;
use super::site::Site;

/// Makes the nonce that lets the page's one script run.
pub fn nonce() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub fn respond(site: &Site, status: StatusCode, nonce: &str, html: String) -> Response {
    let policy = format!(
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'nonce-{nonce}'; connect-src 'self'; \
         frame-ancestors {}",
        site.frame_ancestors
    );
    (
        status,
        [(header::CONTENT_SECURITY_POLICY, policy)],
        Html(html),
    )
        .into_response()
}

/// If a browser asked for the status page, returns the problem as a page that may be shown in the
/// same iframe.
pub fn problem(site: &Site, head: &Parts, problem: &Problem) -> Option<Response> {
    let accepted = head.headers.get(header::ACCEPT)?.to_str().ok()?;
    if head.uri.path() != "/status" || !accepted.contains("text/html") {
        return None;
    }
    let nonce = nonce();
    let html = pages::status::problem(&problem.detail, &nonce);
    Some(respond(site, problem.status, &nonce, html))
}
