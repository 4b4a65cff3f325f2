//! Keeps other sites out: `Host` against DNS rebinding, and `Origin` against forged writes.

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::framed;
use super::hosts::Hosts;
use super::problem::Problem;
use super::site::State;

pub async fn check(site: State, request: Request, next: Next) -> Response {
    let mut response = match objection(&site.hosts, &request) {
        Some(why) => {
            let problem = Problem::new(StatusCode::FORBIDDEN, why);
            framed::problem(&site, &request.into_parts().0, &problem)
                .unwrap_or_else(|| problem.into_response())
        }
        None => next.run(request).await,
    };
    let defaults = [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; frame-ancestors 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        // A page from the cache could show healthy what no longer is.
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in defaults {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

fn objection(hosts: &Hosts, request: &Request) -> Option<String> {
    let text = |name: &str| {
        request
            .headers()
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    let host = text("host")
        .or(request.uri().authority().map(Authority::as_str))
        .unwrap_or_default();
    // A report carries its own proof, so no page can forge one, and a probe may know the dashboard by any name.
    if request.uri().path() == crate::probe::PATH {
        return None;
    }
    if !hosts.admits(host) {
        return Some(format!(
            "csiwatch does not answer to the host {host:?}. To serve it under that name, set --public-url."
        ));
    }
    // A browser sends at least one of these with every write. A script sends neither, and is no one's deputy.
    let foreign = match (text("origin"), text("sec-fetch-site")) {
        (Some(origin), _) => !hosts.is_own_origin(origin, host),
        (None, site) => site.is_some_and(|site| !["same-origin", "none"].contains(&site)),
    };
    (foreign && !request.method().is_safe())
        .then(|| "This write came from another site's page, so it was refused.".into())
}
