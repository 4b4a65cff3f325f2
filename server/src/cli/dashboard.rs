//! A running dashboard, as `check`, `fix` and `snapshot` reach it.

use std::time::Duration;

use anyhow::Context;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::web_url::web_url;
use crate::nomad::{self, Connection, Token};

/// A plan waits for a fresh read of all of Nomad.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Server {
    /// A running dashboard to ask, with your Nomad token. It knows the writers that Nomad has forgotten, and what probes see
    #[arg(long, env = "CSIWATCH_SERVER", value_name = "URL", value_parser = web_url, hide_env_values = true)]
    server: Option<Url>,
}

pub struct Dashboard {
    http: reqwest::Client,
    url: Url,
    token: Token,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// What it was sent may have reached it.
    #[error("the dashboard at {address} does not answer: {cause}")]
    Silent { address: String, cause: String },
    #[error("{detail}")]
    Refused { status: StatusCode, detail: String },
}

impl Server {
    /// `None` when none is given.
    pub async fn connect(&self, connection: &Connection) -> anyhow::Result<Option<Dashboard>> {
        let Some(url) = self.server.clone() else {
            return Ok(None);
        };
        let http = nomad::http_client(&url).timeout(TIMEOUT);
        // Otherwise a machine without a certificate store could not even speak plain HTTP.
        let http = if url.scheme() == "https" {
            http
        } else {
            http.tls_certs_only([])
        };
        let dashboard = Dashboard {
            http: http.build().context("cannot set up TLS")?,
            url,
            token: connection.token()?,
        };
        // A command that names a region must not be carried out on a namesake in another.
        if let Some(asked) = connection.region() {
            let watched = dashboard
                .cluster()
                .await?
                .region
                .unwrap_or("that it cannot name".into());
            anyhow::ensure!(
                watched == asked,
                "the dashboard watches region {watched}, and not {asked}"
            );
        }
        Ok(Some(dashboard))
    }
}

impl Dashboard {
    pub async fn cluster(&self) -> Result<domain::facts::Cluster, Failure> {
        self.get("/summary", &()).await
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &impl serde::Serialize,
    ) -> Result<T, Failure> {
        self.json(self.request(Method::GET, route).query(query))
            .await
    }

    pub async fn post<T: DeserializeOwned>(&self, route: &str, body: &Value) -> Result<T, Failure> {
        self.json(self.request(Method::POST, route).json(body))
            .await
    }

    pub async fn snapshot(&self) -> Result<String, Failure> {
        self.send(self.request(Method::GET, "/snapshot"))
            .await?
            .text()
            .await
            .map_err(|error| self.silent(error))
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let base = self.url[..url::Position::AfterPath].trim_end_matches('/');
        let request = self.http.request(method, format!("{base}/api/v1{route}"));
        self.token
            .current()
            .into_iter()
            .fold(request, |request, token| {
                request.header("X-Nomad-Token", token)
            })
    }

    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Failure> {
        self.send(request)
            .await?
            .json()
            .await
            .map_err(|error| self.silent(error))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let reply = request.send().await.map_err(|error| self.silent(error))?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        match reply.json::<Value>().await.unwrap_or_default()["detail"].as_str() {
            Some(detail) => Err(Failure::Refused {
                status,
                detail: detail.into(),
            }),
            None => Err(self.silent_for(format!("something else answered {status} there"))),
        }
    }

    fn silent(&self, error: reqwest::Error) -> Failure {
        match error.is_decode() {
            true => self.silent_for("the answer is not csiwatch's, or was cut short".into()),
            false => self.silent_for(nomad::Error::from(error).to_string()),
        }
    }

    fn silent_for(&self, cause: String) -> Failure {
        // Without any password.
        let address = format!(
            "{}{}",
            self.url.origin().ascii_serialization(),
            self.url.path().trim_end_matches('/')
        );
        Failure::Silent { address, cause }
    }
}
