use std::sync::Arc;
use std::time::Duration;

use domain::plans::Request;
use futures::{Stream, StreamExt, TryStreamExt};
use reqwest::header::ACCEPT_ENCODING;
use reqwest::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use url::Url;

use super::{Error, Token};

const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const DETAIL_TIMEOUT: Duration = Duration::from_secs(5);
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
/// An agent allows 100 connections for each address, and csiwatch may share its address.
const PARALLEL_READS: usize = 8;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: Url,
    /// As the operator gave it, without any password.
    address: String,
    token: Token,
    region: Option<String>,
    most_megabytes: usize,
    reads: Arc<Semaphore>,
}

pub struct Indexed<T> {
    pub value: T,
    pub index: u64,
}

impl Client {
    pub(super) fn new(
        http: reqwest::Client,
        url: Url,
        address: String,
        token: Token,
        region: Option<String>,
        most_megabytes: usize,
    ) -> Self {
        Self { http, url, address, token, region, most_megabytes, reads: Arc::new(Semaphore::new(PARALLEL_READS)) }
    }

    /// The same Nomad, for someone else.
    pub fn with_token(&self, token: Token) -> Self {
        Self { token, ..self.clone() }
    }

    pub fn has_token(&self) -> bool {
        !matches!(self.token, Token::None)
    }

    pub fn address(&self) -> String {
        self.address.clone()
    }

    pub fn region(&self) -> Option<&str> {
        self.region.as_deref()
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Indexed<Vec<T>>, Error> {
        let _turn = self.reads.acquire().await;
        let reply = self.send(self.request(Method::GET, path).timeout(LIST_TIMEOUT)).await?;
        let index = index_of(&reply)?;
        Ok(Indexed { value: self.parse::<Option<_>>(reply).await?.unwrap_or_default(), index })
    }

    /// `None` when Nomad has no such object.
    pub async fn detail<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        let _turn = self.reads.acquire().await;
        // Compressing a small reply costs Nomad seven times the CPU of making it.
        match self
            .send(self.request(Method::GET, path).timeout(DETAIL_TIMEOUT).header(ACCEPT_ENCODING, "identity"))
            .await
        {
            Err(Error::Refused { status: 404, .. }) => Ok(None),
            reply => self.parse(reply?).await.map(Some),
        }
    }

    /// Blocks until a list's index is past `index` or `wait` is over, and returns the index then.
    pub async fn wait_for_change(&self, list: &str, index: u64, wait: Duration) -> Result<u64, Error> {
        // Index 0 would not block. Nomad adds up to a sixteenth to the wait.
        let path = format!("{list}&per_page=1&index={}&wait={}ms", index.max(1), wait.as_millis());
        let request = self.request(Method::GET, &path).timeout(wait + wait / 16 + DETAIL_TIMEOUT);
        let reply = self.send(request.header(ACCEPT_ENCODING, "identity")).await?;
        let index = index_of(&reply)?;
        self.body(reply).await.map(|_| index)
    }

    pub async fn lines(&self, path: &str) -> Result<impl Stream<Item = Result<String, Error>> + use<>, Error> {
        let reply = self.send(self.request(Method::GET, path).header(ACCEPT_ENCODING, "identity")).await?;
        let bytes = StreamReader::new(reply.bytes_stream().map_err(|error| std::io::Error::other(Error::from(error))));
        let lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(self.most_megabytes << 20));
        Ok(lines.map(|line| line.map_err(|error| Error::Unreachable(error.to_string()))))
    }

    /// Only `actions` calls this. It returns the status alone, because a reply can echo the secrets that were sent.
    pub async fn write(&self, call: &Request) -> Result<u16, Error> {
        let method = call.method.parse().expect("plans use standard methods");
        let mut request = self.request(method, &call.path).timeout(WRITE_TIMEOUT);
        if let Some(body) = &call.body {
            request = request.json(body);
        }
        let reply = self.send(request).await?;
        let status = reply.status().as_u16();
        self.body(reply).await.map(|_| status)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let mut request = self.http.request(method, format!("{}{path}", self.url.as_str().trim_end_matches('/')));
        if let Some(region) = &self.region {
            request = request.query(&[("region", region)]);
        }
        match self.token.current() {
            Some(token) => request.header("X-Nomad-Token", token),
            None => request,
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let reply = request.send().await?;
        match reply.status() {
            status if status.is_success() => Ok(reply),
            status => Err(Error::refused(status.as_u16(), &self.body(reply).await.unwrap_or_default())),
        }
    }

    async fn body(&self, mut reply: Response) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await? {
            if body.len() + chunk.len() > self.most_megabytes << 20 {
                return Err(Error::TooLarge(self.most_megabytes));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    async fn parse<T: DeserializeOwned>(&self, reply: Response) -> Result<T, Error> {
        serde_json::from_slice(&self.body(reply).await?)
            .map_err(|error| Error::Garbled(domain::redact::text(&error.to_string())))
    }
}

fn index_of(reply: &Response) -> Result<u64, Error> {
    let index = reply.headers().get("X-Nomad-Index").and_then(|index| index.to_str().ok()?.parse().ok());
    index.ok_or(Error::Garbled("it has no X-Nomad-Index header".into()))
}
