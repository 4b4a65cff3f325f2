//! What other sites may frame: the status page, and its errors.

use app::pages;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};

use super::problem::Problem;
use super::site::Site;

/// For its one script.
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

/// The problem as a page for the frame, if a browser asked for the status page.
pub fn problem(site: &Site, head: &Parts, problem: &Problem) -> Option<Response> {
    let accepted = head.headers.get(header::ACCEPT)?.to_str().ok()?;
    let nonce = (head.uri.path() == "/status" && accepted.contains("text/html")).then(nonce)?;
    Some(respond(
        site,
        problem.status,
        &nonce,
        pages::status::problem(&problem.detail, &nonce),
    ))
}
