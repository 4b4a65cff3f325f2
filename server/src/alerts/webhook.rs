//! Posts to the URL of one `--webhook`.

use std::time::Duration;

use anyhow::Context;
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use super::alertmanager::API_PATH;
use super::message::Format;
use crate::nomad;

const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Webhook {
    http: reqwest::Client,
    /// The URL's path is often its only secret, so the URL is never logged or stored.
    url: Url,
    pub(super) format: Format,
    /// The dashboard's own URL, for links.
    pub(super) site: String,
}

pub struct Failure {
    pub why: String,
    /// The receiver has rejected this very message. It is dropped, so that it does not hold up the
    /// rest.
    pub is_final: bool,
}

impl Webhook {
    pub(super) fn new(url: &str, format: Option<Format>, site: String) -> anyhow::Result<Self> {
        let url = Url::parse(url)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url =
            url.context("--webhook must be a URL that starts with http:// or https://")?;
        let path = url.path().trim_end_matches('/').to_owned();
        let format = format.unwrap_or(match url.host_str() {
            Some("hooks.slack.com") => Format::Slack,
            _ if path.ends_with(API_PATH) => Format::Alertmanager,
            _ => Format::Json,
        });
        if format == Format::Alertmanager {
            url.set_path(&format!("{}{API_PATH}", path.trim_end_matches(API_PATH)));
        }
        let http = nomad::http_client(&url)
            .timeout(TIMEOUT)
            .build()
            .context("cannot set up TLS for the webhook")?;
        Ok(Self {
            http,
            url,
            format,
            site,
        })
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        (&self.url, self.format) == (&other.url, other.format)
    }

    /// Finds the webhook's queue again after a restart. It leaves out any password, and is too
    /// short to give away a secret path.
    pub(super) fn fingerprint(&self) -> String {
        let address = &self.url[url::Position::BeforeHost..];
        let hash = Sha256::digest(format!("{:?} {address}", self.format));
        format!("{:02x}{:02x}{:02x}", hash[0], hash[1], hash[2])
    }

    pub(super) async fn post(&self, body: &Value) -> Result<(), Failure> {
        let host = self.url.host_str().unwrap_or_default();
        let sent = self.http.post(self.url.clone()).json(body).send().await;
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
