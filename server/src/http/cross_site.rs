//! Keeps other sites out. It checks `Host` against DNS rebinding and `Origin` against forged
//! writes, and adds the security headers to every response.

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::hosts::Hosts;
use super::iframe;
use super::problem::Problem;
use super::site::State;

/// A response gets each of these headers unless its handler has set that header.
const DEFAULT_HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    // A page from the browser's cache could show as healthy something that no longer is.
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn middleware(site: State, request: Request, next: Next) -> Response {
    let mut response = match check(&site.hosts, &request) {
        Ok(()) => next.run(request).await,
        Err(why) => {
            let problem = Problem::new(StatusCode::FORBIDDEN, why);
            let (head, _) = request.into_parts();
            iframe::problem(&site, &head, &problem).unwrap_or_else(|| problem.into_response())
        }
    };
    for (name, value) in DEFAULT_HEADERS {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

/// The error says why the request is refused.
fn check(hosts: &Hosts, request: &Request) -> Result<(), String> {
    // A probe's report is signed or carries an identity, so no page can forge one. And a probe may
    // know the dashboard by any name.
    if request.uri().path() == crate::probe::PATH {
        return Ok(());
    }
    let host = header_text(request, "host")
        .or(request.uri().authority().map(Authority::as_str))
        .unwrap_or_default();
    if !hosts.is_own_host(host) {
        return Err(format!(
            "csiwatch does not answer to the host {host:?}. To serve it under that name, set --public-url."
        ));
    }
    if !request.method().is_safe() && is_from_another_site(hosts, request, host) {
        return Err("This write came from another site's page, so it was refused.".into());
    }
    Ok(())
}

fn is_from_another_site(hosts: &Hosts, request: &Request, host: &str) -> bool {
    if let Some(origin) = header_text(request, "origin") {
        return !hosts.is_own_origin(origin, host);
    }
    match header_text(request, "sec-fetch-site") {
        Some("same-origin" | "none") => false,
        Some(_) => true,
        // A browser sends at least one of the two headers with every write. So this request is from
        // a script, which another site cannot make act for it.
        None => false,
    }
}

/// A header that is present but is not text reads as empty, so that it cannot pass for absent.
fn header_text<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    let value = request.headers().get(name)?;
    Some(value.to_str().unwrap_or_default())
}
