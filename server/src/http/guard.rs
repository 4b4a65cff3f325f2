//! Keeps other sites out: `Host` against DNS rebinding, and `Origin` against forged writes.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use url::Url;

use super::{Problem, State};

pub struct Hosts {
    pub listens_on_loopback: bool,
    pub public_url: Option<Url>,
}

impl Hosts {
    /// An attacker can point a name of theirs at us, but not an address.
    fn admits(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host().to_lowercase();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name == "localhost"
            || address.is_ok_and(|address| address.is_loopback() || !self.listens_on_loopback)
            || self.public_url.as_ref().is_some_and(|url| url.host_str() == Some(&name))
    }

    /// As other sites must spell it. `host` stands in when there is no public URL.
    pub fn origin(&self, host: &str) -> String {
        self.public_url.as_ref().map_or(format!("http://{host}"), |url| url.origin().ascii_serialization())
    }

    fn is_own_origin(&self, origin: &str, host: &str) -> bool {
        let public = self.public_url.as_ref().is_some_and(|url| url.origin().ascii_serialization() == origin);
        public || origin.split_once("://").is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
    }
}

pub async fn check(site: State, request: Request, next: Next) -> Response {
    let mut response = match objection(&site.hosts, &request) {
        Some(why) => Problem::new(StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    let defaults = [
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        // A page from the cache could show healthy what no longer is.
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in defaults {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn objection(hosts: &Hosts, request: &Request) -> Option<String> {
    let text = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text("host").or(request.uri().authority().map(Authority::as_str)).unwrap_or_default();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_names_are_admitted() {
        let local = Hosts { listens_on_loopback: true, public_url: None };
        for host in ["localhost:4680", "LOCALHOST", "127.0.0.1:1", "[::1]:4680"] {
            assert!(local.admits(host), "{host}");
        }
        for host in ["", "evil.example", "localhost.evil.example", "127.0.0.1.evil.example", "192.0.2.1"] {
            assert!(!local.admits(host), "{host}");
        }
        let public = Hosts { listens_on_loopback: false, public_url: "https://csi.example".parse().ok() };
        assert!(public.admits("csi.example") && public.admits("192.0.2.1:4680") && !public.admits("evil.example"));
        assert!(public.is_own_origin("https://csi.example", "127.0.0.1:4680"));
        assert!(
            !public.is_own_origin("http://127.0.0.1:9999", "127.0.0.1:4680")
                && !public.is_own_origin("null", "localhost")
        );
    }
}
