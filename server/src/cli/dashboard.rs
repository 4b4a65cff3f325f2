//! A client of a running dashboard's API, for `check`, `fix` and `snapshot` with `--server`.

use std::time::Duration;

use anyhow::Context;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::web_url::web_url;
use crate::nomad::{self, Connection, Token};

/// It is long, because the dashboard reads all of Nomad afresh before it answers with a plan.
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
    /// The request may still have reached the dashboard.
    #[error("the dashboard at {address} does not answer: {cause}")]
    Silent { address: String, cause: String },
    #[error("{detail}")]
    Refused { status: StatusCode, detail: String },
}

impl Server {
    /// Returns `None` if `--server` is not given.
    pub async fn connect(&self, connection: &Connection) -> anyhow::Result<Option<Dashboard>> {
        let Some(url) = self.server.clone() else {
            return Ok(None);
        };
        let mut http = nomad::http_client(&url).timeout(TIMEOUT);
        // For plain HTTP, do not load the system's certificates. That would fail on a machine that
        // has none.
        if url.scheme() != "https" {
            http = http.tls_certs_only([]);
        }
        let dashboard = Dashboard {
            http: http.build().context("cannot set up TLS")?,
            url,
            token: connection.token()?,
        };
        // A command that names a region must not be carried out on an object of the same name in
        // another region.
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
        self.token.reload().await;
        self.json(self.request(Method::GET, route).query(query))
            .await
    }

    pub async fn post<T: DeserializeOwned>(&self, route: &str, body: &Value) -> Result<T, Failure> {
        self.token.reload().await;
        self.json(self.request(Method::POST, route).json(body))
            .await
    }

    pub async fn snapshot(&self) -> Result<String, Failure> {
        self.token.reload().await;
        self.send(self.request(Method::GET, "/snapshot"))
            .await?
            .text()
            .await
            .map_err(|error| self.no_answer(error))
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let base = self.url[..url::Position::AfterPath].trim_end_matches('/');
        let request = self.http.request(method, format!("{base}/api/v1{route}"));
        match self.token.current() {
            Some(token) => request.header("X-Nomad-Token", token),
            None => request,
        }
    }

    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Failure> {
        self.send(request)
            .await?
            .json()
            .await
            .map_err(|error| self.no_answer(error))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let reply = request
            .send()
            .await
            .map_err(|error| self.no_answer(error))?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        match reply.json::<Value>().await.unwrap_or_default()["detail"].as_str() {
            Some(detail) => Err(Failure::Refused {
                status,
                detail: detail.into(),
            }),
            None => Err(self.no_answer_because(format!("something else answered {status} there"))),
        }
    }

    fn no_answer(&self, error: reqwest::Error) -> Failure {
        if error.is_decode() {
            self.no_answer_because("the answer is not csiwatch's, or was cut short".into())
        } else {
            self.no_answer_because(nomad::Error::from(error).to_string())
        }
    }

    fn no_answer_because(&self, cause: String) -> Failure {
        // Leave out the user and password that the URL may have.
        let address = format!(
            "{}{}",
            self.url.origin().ascii_serialization(),
            self.url.path().trim_end_matches('/')
        );
        Failure::Silent { address, cause }
    }
}
