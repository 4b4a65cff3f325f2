//! The names and origins that are csiwatch's own.

use std::net::IpAddr;

use axum::http::uri::Authority;
use url::Url;

pub struct Hosts {
    pub listens_on_loopback: bool,
    pub public_url: Option<Url>,
}

impl Hosts {
    /// An attacker can point a name of theirs at us, but not an address.
    pub(super) fn admits(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else {
            return false;
        };
        let name = authority.host().to_lowercase();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name == "localhost"
            || address.is_ok_and(|address| address.is_loopback() || !self.listens_on_loopback)
            || self
                .public_url
                .as_ref()
                .is_some_and(|url| url.host_str() == Some(&name))
    }

    /// As other sites must spell it. `host` stands in when there is no public URL.
    pub fn origin(&self, host: &str) -> String {
        self.public_url
            .as_ref()
            .map_or(format!("http://{host}"), |url| {
                url.origin().ascii_serialization()
            })
    }

    pub(super) fn is_own_origin(&self, origin: &str, host: &str) -> bool {
        let public = self
            .public_url
            .as_ref()
            .is_some_and(|url| url.origin().ascii_serialization() == origin);
        public
            || origin
                .split_once("://")
                .is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_names_are_admitted() {
        let local = Hosts {
            listens_on_loopback: true,
            public_url: None,
        };
        for host in ["localhost:4680", "LOCALHOST", "127.0.0.1:1", "[::1]:4680"] {
            assert!(local.admits(host), "{host}");
        }
        for host in [
            "",
            "evil.example",
            "localhost.evil.example",
            "127.0.0.1.evil.example",
            "192.0.2.1",
        ] {
            assert!(!local.admits(host), "{host}");
        }
        let public = Hosts {
            listens_on_loopback: false,
            public_url: "https://csi.example".parse().ok(),
        };
        assert!(
            public.admits("csi.example")
                && public.admits("192.0.2.1:4680")
                && !public.admits("evil.example")
        );
        assert!(public.is_own_origin("https://csi.example", "127.0.0.1:4680"));
        assert!(
            !public.is_own_origin("http://127.0.0.1:9999", "127.0.0.1:4680")
                && !public.is_own_origin("null", "localhost")
        );
    }
}
