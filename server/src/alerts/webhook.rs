//! Posts one alert to the URL of `--webhook`.

use std::time::Duration;

use anyhow::Context;
use domain::alerts::Alert;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::message::Format;
use crate::nomad;

const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Webhook {
    http: reqwest::Client,
    /// The URL's path is often its only secret, so the URL is never logged or stored.
    url: Url,
    format: Format,
    /// The dashboard's own URL, for links.
    site: String,
}

pub struct Failure {
    pub why: String,
    /// The receiver has rejected this very message. It is dropped, so that it does not hold up the
    /// rest.
    pub is_final: bool,
}

impl Webhook {
    pub fn new(url: &SecretString, format: Option<Format>, site: String) -> anyhow::Result<Self> {
        let url = Url::parse(url.expose_secret().trim())
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.context("--webhook must be a URL that starts with http:// or https://")?;
        let default_format = match url.host_str() {
            Some("hooks.slack.com") => Format::Slack,
            _ => Format::Json,
        };
        let http = nomad::http_client(&url)
            .timeout(TIMEOUT)
            .build()
            .context("cannot set up TLS for the webhook")?;
        Ok(Self {
            format: format.unwrap_or(default_format),
            http,
            url,
            site,
        })
    }

    pub async fn send(&self, alert: &Alert, region: Option<&str>) -> Result<(), Failure> {
        let host = self.url.host_str().unwrap_or_default();
        let sent = self
            .http
            .post(self.url.clone())
            .json(&self.format.message(alert, region, &self.site))
            .send()
            .await;
        match sent.map(|reply| reply.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => {
                let is_final = [400, 413, 422].contains(&status.as_u16());
                Err(Failure {
                    why: format!("{host} answered {status}"),
                    is_final,
                })
            }
            Err(error) => Err(Failure {
                why: format!("{host}: {}", nomad::Error::from(error)),
                is_final: false,
            }),
        }
    }
}
