use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT_ENCODING, DATE};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::agents::{Agent, Agents};
use super::error::Error;
use super::request::Request;
use super::token::Token;
use super::wire::Items;
use crate::{clock, telemetry};

/// As the wait of a blocking query that only asks for the index.
pub const AT_ONCE: Duration = Duration::from_millis(1);
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const DETAIL_TIMEOUT: Duration = Duration::from_secs(5);
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
/// An agent allows 100 connections for each address, and csiwatch may share its address.
pub(super) const PARALLEL_READS: usize = 11;

#[derive(Clone)]
pub struct Client {
    agents: Arc<Agents>,
    token: Token,
    region: Option<String>,
    most_megabytes: usize,
    reads: Arc<Semaphore>,
    /// Anyone can begin a sign-in, so those queue among themselves.
    exchanges: Arc<Semaphore>,
}

impl Client {
    pub(super) fn new(
        agents: Agents,
        token: Token,
        region: Option<String>,
        most_megabytes: usize,
    ) -> Self {
        let [reads, exchanges] = [PARALLEL_READS, 2].map(|turns| Arc::new(Semaphore::new(turns)));
        Self {
            agents: agents.into(),
            token,
            region,
            most_megabytes,
            reads,
            exchanges,
        }
    }

    /// The same Nomad, for someone else.
    pub fn with_token(&self, token: Token) -> Self {
        Self {
            token,
            ..self.clone()
        }
    }

    pub fn has_misspelt_token(&self) -> bool {
        self.token.is_misspelt()
    }

    pub(super) fn has_jwt(&self) -> bool {
        self.token
            .current()
            .is_some_and(|it| it.as_bytes().starts_with(b"eyJ"))
    }

    pub fn has_token(&self) -> bool {
        !matches!(self.token, Token::None)
    }

    pub fn addresses(&self) -> impl Iterator<Item = &str> {
        self.agents.all.iter().map(|agent| agent.address.as_str())
    }

    pub fn address(&self) -> String {
        self.addresses().collect::<Vec<_>>().join(", ")
    }

    pub fn region(&self) -> Option<&str> {
        self.region.as_deref()
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        self.each(path, |item| all.push(item)).await.map(|_| all)
    }

    /// Hands over each item of a list as it arrives, and returns the list's index.
    pub async fn each<T: DeserializeOwned>(
        &self,
        path: &str,
        mut take: impl FnMut(T),
    ) -> Result<u64, Error> {
        let _turn = self.reads.acquire().await;
        let reply = self
            .send("list", Repeat::AfterAnyFailure, Method::GET, path, |it| {
                it.timeout(LIST_TIMEOUT)
            })
            .await??;
        let (index, mut items) = (index_of(&reply)?, Items::default());
        self.read(reply, |chunk| items.feed(chunk, &mut take).map_err(garbled))
            .await?;
        items
            .finish(&mut take)
            .map_err(garbled)?
            .then_some(index)
            .ok_or(Error::Garbled("it is empty".into()))
    }

    /// `None` when Nomad has no such object.
    pub async fn detail<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        let _turn = self.reads.acquire().await;
        let quick = |it| uncompressed(it).timeout(DETAIL_TIMEOUT);
        match self
            .send("detail", Repeat::AfterAnyFailure, Method::GET, path, quick)
            .await?
        {
            Err(NoSuchObject(_)) => Ok(None),
            Ok(reply) => serde_json::from_slice(&self.body(reply).await?)
                .map(Some)
                .map_err(garbled),
        }
    }

    /// For what Nomad only passes on. It takes no turn, so that a slow host or provider holds up no other read.
    pub(super) async fn relayed<T: DeserializeOwned>(
        &self,
        kind: &'static str,
        path: &str,
    ) -> Result<T, Error> {
        let slow = |it| uncompressed(it).timeout(LIST_TIMEOUT);
        let reply = self
            .send(kind, Repeat::OnlyIfUnsent, Method::GET, path, slow)
            .await??;
        serde_json::from_slice(&self.body(reply).await?).map_err(garbled)
    }

    pub(super) async fn text(&self, path: &str) -> Result<String, Error> {
        let reply = self
            .send("detail", Repeat::OnlyIfUnsent, Method::GET, path, |it| {
                it.timeout(DETAIL_TIMEOUT)
            })
            .await??;
        Ok(String::from_utf8_lossy(&self.body(reply).await?).into_owned())
    }

    /// Blocks until a list's index is past `index` or `wait` is over, and returns the index then.
    pub async fn wait_for_change(
        &self,
        list: &str,
        index: u64,
        wait: Duration,
    ) -> Result<u64, Error> {
        // Index 0 would not block. Nomad adds up to a sixteenth to the wait.
        let path = format!(
            "{list}&per_page=1&index={}&wait={}ms",
            index.max(1),
            wait.as_millis()
        );
        let patient = |it| uncompressed(it).timeout(wait + wait / 16 + DETAIL_TIMEOUT);
        let reply = self
            .send("wait", Repeat::AfterAnyFailure, Method::GET, &path, patient)
            .await??;
        let index = index_of(&reply)?;
        self.body(reply).await.map(|_| index)
    }

    pub async fn lines(
        &self,
        path: &str,
    ) -> Result<impl Stream<Item = Result<String, Error>> + use<>, Error> {
        let reply = self
            .send(
                "stream",
                Repeat::OnlyIfUnsent,
                Method::GET,
                path,
                uncompressed,
            )
            .await??;
        let bytes = StreamReader::new(
            reply
                .bytes_stream()
                .map_err(|error| std::io::Error::other(Error::from(error))),
        );
        let lines = FramedRead::new(
            bytes,
            LinesCodec::new_with_max_length(self.most_megabytes << 20),
        );
        Ok(lines.map(|line| line.map_err(|error| Error::Unreachable(error.to_string()))))
    }

    /// Only `actions` calls this. It returns the status alone, because a reply can echo the secrets that were sent.
    pub async fn write(&self, call: &Request) -> Result<u16, Error> {
        let method = call.method.parse().expect("plans use standard methods");
        let with_body = |it: RequestBuilder| {
            call.body
                .iter()
                .fold(it.timeout(WRITE_TIMEOUT), RequestBuilder::json)
        };
        let reply = self
            .send("write", Repeat::OnlyIfUnsent, method, &call.path, with_body)
            .await??;
        let status = reply.status().as_u16();
        self.body(reply).await.map(|_| status)
    }

    /// For signing in, which changes nothing of the cluster's storage.
    pub(super) async fn exchange<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &serde_json::Value,
    ) -> Result<T, Error> {
        let _turn = self.exchanges.acquire().await;
        let with_body = |it: RequestBuilder| it.timeout(WRITE_TIMEOUT).json(body);
        let reply = self
            .send(
                "sign-in",
                Repeat::OnlyIfUnsent,
                Method::POST,
                path,
                with_body,
            )
            .await??;
        serde_json::from_slice(&self.body(reply).await?).map_err(garbled)
    }

    fn request(&self, agent: &Agent, method: Method, path: &str) -> RequestBuilder {
        let mut request = agent.http.request(
            method,
            format!("{}{path}", agent.url.as_str().trim_end_matches('/')),
        );
        if let Some(region) = &self.region {
            request = request.query(&[("region", region)]);
        }
        match self.token.current() {
            Some(token) => request.header("X-Nomad-Token", token),
            None => request,
        }
    }

    /// Tries one agent after another, as far as `repeat` allows.
    async fn send(
        &self,
        kind: &'static str,
        repeat: Repeat,
        method: Method,
        path: &str,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer, Error> {
        let mut first_failure = None;
        for (position, agent) in self.agents.in_turn() {
            let mut call = Counted([("kind", kind), ("outcome", "abandoned")]);
            let asked = Instant::now();
            let sent = finish(self.request(agent, method.clone(), path))
                .send()
                .await;
            let was_sent = !sent.as_ref().is_err_and(reqwest::Error::is_connect);
            call.0[1].1 = match sent.as_ref().map(Response::status) {
                Ok(status) if status.is_success() || [403, 404].contains(&status.as_u16()) => {
                    "answered"
                }
                Ok(_) => "failed",
                Err(_) => "unreachable",
            };
            let answer = async { self.answer_in(sent?, asked).await }.await;
            let may_move_on = !was_sent || repeat == Repeat::AfterAnyFailure;
            match answer {
                Err(error) if may_move_on && error.may_be_the_agents() => {
                    _ = first_failure.get_or_insert(error)
                }
                answer => {
                    if first_failure.is_some() {
                        self.agents.keep_to(position);
                    }
                    return answer;
                }
            }
        }
        Err(first_failure.expect("there is an agent"))
    }

    async fn answer_in(&self, reply: Response, asked: Instant) -> Result<Answer, Error> {
        // Without an index, it may be a proxy's own page.
        let (status, is_nomads) = (reply.status(), index_of(&reply).is_ok());
        if status.is_success() {
            let date = reply.headers().get(DATE).filter(|_| is_nomads);
            date.and_then(|date| date.to_str().ok())
                .inspect(|date| clock::hear(date, asked));
            return Ok(Ok(reply));
        }
        let refusal = Error::refused(status.as_u16(), &self.body(reply).await.unwrap_or_default());
        if status == StatusCode::NOT_FOUND && (is_nomads || refusal.says_nomad_has_none()) {
            Ok(Err(NoSuchObject(refusal)))
        } else {
            Err(refusal)
        }
    }

    async fn read(
        &self,
        mut reply: Response,
        mut take: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut size = 0;
        while let Some(chunk) = reply.chunk().await? {
            size += chunk.len();
            if size > self.most_megabytes << 20 {
                return Err(Error::TooLarge(self.most_megabytes));
            }
            take(&chunk)?;
        }
        Ok(())
    }

    async fn body(&self, reply: Response) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        let append = |chunk: &[u8]| {
            body.extend_from_slice(chunk);
            Ok(())
        };
        self.read(reply, append).await.map(|()| body)
    }
}

/// When a call that has failed is made again, at the next agent.
#[derive(Clone, Copy, PartialEq)]
enum Repeat {
    AfterAnyFailure,
    /// For a write, and for what fails when the host or the provider behind Nomad does.
    OnlyIfUnsent,
}

type Answer = Result<Response, NoSuchObject>;

/// Nomad itself says so. A proxy that has lost its route answers 404 too, and that says nothing of the object.
struct NoSuchObject(Error);

impl From<NoSuchObject> for Error {
    fn from(NoSuchObject(refusal): NoSuchObject) -> Self {
        refusal
    }
}

/// Compressing a small reply costs Nomad seven times the CPU of making it.
fn uncompressed(request: RequestBuilder) -> RequestBuilder {
    request.header(ACCEPT_ENCODING, "identity")
}

/// Counts a call when it is dropped, so that a query given up while it blocks is counted too.
struct Counted([(&'static str, &'static str); 2]);

impl Drop for Counted {
    fn drop(&mut self) {
        telemetry::NOMAD_CALLS.get_or_create(&self.0).inc();
    }
}

fn garbled(error: serde_json::Error) -> Error {
    Error::Garbled(domain::redact::text(&error.to_string()))
}

fn index_of(reply: &Response) -> Result<u64, Error> {
    let index = reply
        .headers()
        .get("X-Nomad-Index")
        .and_then(|index| index.to_str().ok()?.parse().ok());
    index.ok_or(Error::Garbled("it has no X-Nomad-Index header".into()))
}
