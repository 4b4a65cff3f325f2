//! The flags that say where Nomad is and how to reach it. They follow those of the `nomad` command,
//! and fall back on its environment variables.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::redirect::Policy;
use secrecy::SecretString;
use url::Url;

use super::agents::{Agent, Agents};
use super::client::{Client, PARALLEL_READS};
use super::environment::variable;
use super::tls::Tls;
use super::token::Token;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Nomad")]
pub struct Connection {
    /// Nomad's address: http://, https:// or unix://. Of several, separated by commas, the next is used when one fails [default: NOMAD_ADDR, or http://127.0.0.1:4646]
    #[arg(
        long,
        env = "CSIWATCH_ADDRESS",
        value_name = "URL",
        hide_env_values = true
    )]
    address: Option<String>,
    /// An ACL token or a workload identity [default: NOMAD_TOKEN]
    #[arg(
        long,
        env = "CSIWATCH_TOKEN",
        hide_env_values = true,
        conflicts_with = "token_file"
    )]
    token: Option<SecretString>,
    /// A file that holds the token, read again when it changes
    #[arg(long, env = "CSIWATCH_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The region to watch [default: NOMAD_REGION, or the agent's own]
    #[arg(long, env = "CSIWATCH_REGION")]
    region: Option<String>,
    #[command(flatten)]
    tls: Tls,
    /// The largest reply to accept from Nomad
    #[arg(long, env = "CSIWATCH_REPLY_LIMIT", default_value_t = 256, value_name = "MB", value_parser = clap::value_parser!(u16).range(1..))]
    reply_limit: u16,
}

/// The settings that all of csiwatch's HTTP clients share.
pub fn http_client(url: &Url) -> reqwest::ClientBuilder {
    // Only the first call installs it, and the later ones find it there.
    #[allow(deprecated, reason = "Nomad needs no post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let http = reqwest::Client::builder()
        // A redirect would carry a token to wherever it points.
        .redirect(Policy::none())
        .connect_timeout(Duration::from_secs(5))
        .user_agent(concat!("csiwatch/", env!("CARGO_PKG_VERSION")));
    // As in Go, HTTP_PROXY does not apply to this machine.
    match url.host_str() {
        Some("localhost" | "127.0.0.1" | "[::1]") => http.no_proxy(),
        _ => http,
    }
}

impl Connection {
    pub fn client(&self) -> anyhow::Result<Client> {
        let given: String = self
            .address
            .clone()
            .or(variable("NOMAD_ADDR"))
            .unwrap_or("http://127.0.0.1:4646".into());
        let addresses = given
            .split(',')
            .filter(|address| !address.trim().is_empty());
        let agents = addresses
            .map(|address| self.agent(address))
            .collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(!agents.is_empty(), "Nomad's address is empty");
        Ok(Client::new(
            Agents::new(agents),
            self.token()?,
            self.region(),
            self.reply_limit.into(),
        ))
    }

    pub fn region(&self) -> Option<String> {
        self.region.clone().or(variable("NOMAD_REGION"))
    }

    pub fn token(&self) -> anyhow::Result<Token> {
        if let Some(path) = &self.token_file {
            return Token::file(path);
        }
        let Some(secret) = self.token.clone().or(variable("NOMAD_TOKEN")) else {
            return Ok(Token::None);
        };
        Token::new(&secret).context("the Nomad token has characters that no token has")
    }

    fn agent(&self, address: &str) -> anyhow::Result<Agent> {
        let socket = address.trim().strip_prefix("unix://");
        let (mut url, shown) = match socket {
            Some(path) => (parse_address("localhost", false)?, format!("unix://{path}")),
            None => {
                let url = parse_address(address, self.tls.is_configured())?;
                let shown = url.origin().ascii_serialization() + url.path().trim_end_matches('/');
                (url, shown)
            }
        };
        let mut http = http_client(&url).pool_max_idle_per_host(PARALLEL_READS);
        if let Some(path) = socket {
            http = http.unix_socket(path);
        }
        if let Some(credentials) = variable::<String>("NOMAD_HTTP_AUTH") {
            set_basic_auth(&mut url, credentials.trim_end());
        }
        let http = self.tls.configure(http, &mut url)?;
        let http = http.build().context(
            "cannot set up TLS; check that the client certificate and key belong together",
        )?;
        Ok(Agent {
            http,
            url,
            address: shown,
        })
    }
}

/// `credentials` are `user:password`, or a user alone.
fn set_basic_auth(url: &mut Url, credentials: &str) {
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    // These fail only for a URL without a host.
    let _ = url.set_username(&domain::escape(user));
    let _ = url.set_password(Some(&domain::escape(password)));
}

/// `uses_tls` chooses the scheme of an address that has none.
fn parse_address(address: &str, uses_tls: bool) -> anyhow::Result<Url> {
    let mut address = address.trim().to_owned();
    if !address.contains("://") {
        address.insert_str(0, if uses_tls { "https://" } else { "http://" });
    }
    let mut url = Url::parse(&address)
        .context("Nomad's address is not a URL such as http://127.0.0.1:4646")?;
    ensure!(
        ["http", "https"].contains(&url.scheme()),
        "Nomad's address must start with http://, https:// or unix://, not {}://",
        url.scheme()
    );
    // People paste the address from the browser, so the path is cut before `/ui` or `/v1`. What is
    // left is the prefix of a proxy.
    let segments = url.path().split('/');
    let prefix: Vec<_> = segments
        .take_while(|segment| !["ui", "v1"].contains(segment))
        .filter(|it| !it.is_empty())
        .collect();
    url.set_path(&prefix.join("/"));
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_slips_in_an_address_are_forgiven() {
        for typed in [
            "127.0.0.1:4646",
            "http://127.0.0.1:4646/",
            " http://127.0.0.1:4646/ui/jobs?x=1\n",
            "http://127.0.0.1:4646/v1",
        ] {
            assert_eq!(
                parse_address(typed, false).unwrap().as_str(),
                "http://127.0.0.1:4646/",
                "{typed:?}"
            );
        }
        assert_eq!(
            parse_address("https://localhost/nomad/ui/", false)
                .unwrap()
                .as_str(),
            "https://localhost/nomad"
        );
        assert!(
            parse_address("ftp://localhost", false)
                .unwrap_err()
                .to_string()
                .contains("not ftp://")
        );
    }
}
