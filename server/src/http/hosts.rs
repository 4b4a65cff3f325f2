//! Decides which host names and origins are csiwatch's own.

use std::net::IpAddr;

use axum::http::uri::Authority;
use url::Url;

pub struct Hosts {
    pub listens_on_loopback: bool,
    pub public_url: Option<Url>,
}

impl Hosts {
    /// Whether csiwatch answers to that `Host` header. An attacker can point a DNS name of theirs
    /// at this server, but cannot do that with an IP address.
    pub(super) fn is_own_host(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else {
            return false;
        };
        let name = authority.host().to_lowercase();
        if name == "localhost" {
            return true;
        }
        if let Ok(address) = name.trim_matches(['[', ']']).parse::<IpAddr>()
            && (address.is_loopback() || !self.listens_on_loopback)
        {
            return true;
        }
        self.public_url.as_ref().and_then(Url::host_str) == Some(&name)
    }

    /// The origin by which other sites reach csiwatch: that of the public URL, or else `host`.
    pub fn origin(&self, host: &str) -> String {
        self.public_origin()
            .unwrap_or_else(|| format!("http://{host}"))
    }

    fn public_origin(&self) -> Option<String> {
        Some(self.public_url.as_ref()?.origin().ascii_serialization())
    }

    /// Whether an `Origin` header names the public URL, or the `host` that the request was sent to.
    pub(super) fn is_own_origin(&self, origin: &str, host: &str) -> bool {
        if self.public_origin().as_deref() == Some(origin) {
            return true;
        }
        origin
            .split_once("://")
            .is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_hosts_and_origins_are_accepted() {
        let local = Hosts {
            listens_on_loopback: true,
            public_url: None,
        };
        for host in ["localhost:4680", "LOCALHOST", "127.0.0.1:1", "[::1]:4680"] {
            assert!(local.is_own_host(host), "{host}");
        }
        for host in [
            "",
            "evil.example",
            "localhost.evil.example",
            "127.0.0.1.evil.example",
            "192.0.2.1",
        ] {
            assert!(!local.is_own_host(host), "{host}");
        }
        let public = Hosts {
            listens_on_loopback: false,
            public_url: "https://csi.example".parse().ok(),
        };
        assert!(
            public.is_own_host("csi.example")
                && public.is_own_host("192.0.2.1:4680")
                && !public.is_own_host("evil.example")
        );
        assert!(public.is_own_origin("https://csi.example", "127.0.0.1:4680"));
        assert!(
            !public.is_own_origin("http://127.0.0.1:9999", "127.0.0.1:4680")
                && !public.is_own_origin("null", "localhost")
        );
    }
}
