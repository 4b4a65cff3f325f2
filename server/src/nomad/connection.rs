//! Where Nomad is and how to reach it, spelt as for the `nomad` command.

use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::Client;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Nomad")]
pub struct Connection {
    /// Nomad's HTTP address [default: NOMAD_ADDR, or http://127.0.0.1:4646]
    #[arg(long, env = "CSIWATCH_ADDRESS", value_name = "URL", hide_env_values = true)]
    address: Option<String>,
    /// The ACL token to watch with [default: NOMAD_TOKEN]
    #[arg(long, env = "CSIWATCH_TOKEN", hide_env_values = true)]
    token: Option<SecretString>,
    /// The region to watch [default: NOMAD_REGION, or the agent's own]
    #[arg(long, env = "CSIWATCH_REGION")]
    region: Option<String>,
}

/// An empty variable counts as unset, as it does for the `nomad` command.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

impl Connection {
    pub fn client(&self) -> anyhow::Result<Client> {
        let address = self.address.clone().or(variable("NOMAD_ADDR")).unwrap_or("http://127.0.0.1:4646".into());
        let token = self.token.clone().or(variable("NOMAD_TOKEN").map(Into::into));
        // A redirect would carry the token to wherever it points.
        let http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(5));
        let http = http.user_agent(concat!("csiwatch/", env!("CARGO_PKG_VERSION"))).build()?;
        let token = token.map(|token| token_header(&token)).transpose()?;
        Ok(Client::new(http, parse_address(&address)?, token, self.region.clone().or(variable("NOMAD_REGION"))))
    }
}

fn token_header(token: &SecretString) -> anyhow::Result<HeaderValue> {
    let mut header = HeaderValue::from_str(token.expose_secret().trim())
        .context("the Nomad token has characters that no token has")?;
    header.set_sensitive(true);
    Ok(header)
}

fn parse_address(address: &str) -> anyhow::Result<Url> {
    let address = address.trim();
    let mut url = Url::parse(&if address.contains("://") { address.into() } else { format!("http://{address}") })
        .context("Nomad's address is not a URL such as http://127.0.0.1:4646")?;
    ensure!(
        ["http", "https"].contains(&url.scheme()),
        "Nomad's address must start with http:// or https://, not {}://",
        url.scheme()
    );
    // People paste the address from the browser.
    let segments = url.path_segments().into_iter().flatten();
    let prefix: Vec<_> =
        segments.take_while(|segment| !["ui", "v1"].contains(segment)).filter(|it| !it.is_empty()).collect();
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
            assert_eq!(parse_address(typed).unwrap().as_str(), "http://127.0.0.1:4646/", "{typed:?}");
        }
        assert_eq!(parse_address("https://localhost/nomad/ui/").unwrap().as_str(), "https://localhost/nomad");
        assert!(parse_address("ftp://localhost").unwrap_err().to_string().contains("not ftp://"));
    }
}
