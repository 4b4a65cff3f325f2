//! Where Nomad is and how to reach it, spelt as for the `nomad` command.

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

pub fn http_client(url: &Url) -> reqwest::ClientBuilder {
    // Only the first call installs it, and the later ones find it there.
    #[allow(deprecated, reason = "Nomad needs no post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect would carry a token to wherever it points.
    let http = reqwest::Client::builder()
        .redirect(Policy::none())
        .connect_timeout(Duration::from_secs(5));
    // As in Go, HTTP_PROXY does not apply to this machine.
    let is_local =
        ["localhost", "127.0.0.1", "[::1]"].contains(&url.host_str().unwrap_or_default());
    if is_local { http.no_proxy() } else { http }
        .user_agent(concat!("csiwatch/", env!("CARGO_PKG_VERSION")))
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
        match (
            &self.token_file,
            self.token.clone().or(variable("NOMAD_TOKEN")),
        ) {
            (Some(path), _) => Token::file(path),
            (None, Some(secret)) => {
                Token::new(&secret).context("the Nomad token has characters that no token has")
            }
            (None, None) => Ok(Token::None),
        }
    }

    fn agent(&self, address: &str) -> anyhow::Result<Agent> {
        let socket = address.trim().strip_prefix("unix://");
        let mut url = parse_address(
            if socket.is_some() {
                "localhost"
            } else {
                address
            },
            self.tls.is_configured() && socket.is_none(),
        )?;
        let shown = format!(
            "{}{}",
            url.origin().ascii_serialization(),
            url.path().trim_end_matches('/')
        );
        let shown = socket.map_or(shown, |path| format!("unix://{path}"));
        let mut http = http_client(&url).pool_max_idle_per_host(PARALLEL_READS);
        if let Some(path) = socket {
            http = http.unix_socket(path);
        }
        if let Some(credentials) = variable::<String>("NOMAD_HTTP_AUTH") {
            let (user, password) = credentials
                .trim_end()
                .split_once(':')
                .unwrap_or((credentials.trim_end(), ""));
            let _ = url
                .set_username(&domain::escape(user))
                .and(url.set_password(Some(&domain::escape(password))));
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

fn parse_address(address: &str, uses_tls: bool) -> anyhow::Result<Url> {
    let (address, scheme) = (address.trim(), if uses_tls { "https" } else { "http" });
    let mut url = Url::parse(&if address.contains("://") {
        address.into()
    } else {
        format!("{scheme}://{address}")
    })
    .context("Nomad's address is not a URL such as http://127.0.0.1:4646")?;
    ensure!(
        ["http", "https"].contains(&url.scheme()),
        "Nomad's address must start with http://, https:// or unix://, not {}://",
        url.scheme()
    );
    // People paste the address from the browser.
    let segments = url.path_segments().into_iter().flatten();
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
