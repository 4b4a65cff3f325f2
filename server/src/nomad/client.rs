//! The HTTP client for Nomad: timeouts, limits on parallel calls and on the size of replies, and
//! failover between agents. The methods for particular endpoints are in `acl.rs`, `oidc.rs` and
//! `logs.rs`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT_ENCODING, DATE};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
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

/// The `wait` of a blocking query that only asks for the present index.
pub const AT_ONCE: Duration = Duration::from_millis(1);
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const DETAIL_TIMEOUT: Duration = Duration::from_secs(5);
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(15);
/// An agent allows 100 connections for each address, and csiwatch may share its address.
pub(super) const PARALLEL_READS: usize = 11;
const PARALLEL_SIGN_INS: usize = 2;
const PARALLEL_PARSES: usize = 2;

#[derive(Clone)]
pub struct Client {
    agents: Arc<Agents>,
    token: Token,
    region: Option<String>,
    max_megabytes: usize,
    reads: Arc<Semaphore>,
    /// Anyone can begin a sign-in, so sign-ins have a queue of their own and cannot hold up reads.
    sign_ins: Arc<Semaphore>,
    /// Likewise for the parsing of jobs' files.
    parses: Arc<Semaphore>,
}

impl Client {
    pub(super) fn new(
        agents: Agents,
        token: Token,
        region: Option<String>,
        max_megabytes: usize,
    ) -> Self {
        Self {
            agents: agents.into(),
            token,
            region,
            max_megabytes,
            reads: Arc::new(Semaphore::new(PARALLEL_READS)),
            sign_ins: Arc::new(Semaphore::new(PARALLEL_SIGN_INS)),
            parses: Arc::new(Semaphore::new(PARALLEL_PARSES)),
        }
    }

    /// A client for the same Nomad with another token. It shares this one's connections and limits.
    pub fn with_token(&self, token: Token) -> Self {
        Self {
            token,
            ..self.clone()
        }
    }

    pub fn has_malformed_token(&self) -> bool {
        self.token.is_malformed()
    }

    pub(super) fn has_jwt(&self) -> bool {
        self.token
            .current()
            .is_some_and(|it| it.as_bytes().starts_with(b"eyJ"))
    }

    /// The token as it was last read.
    pub fn token(&self) -> Option<SecretString> {
        Some(self.token.current()?.to_str().ok()?.into())
    }

    pub fn has_token(&self) -> bool {
        !matches!(self.token, Token::None)
    }

    pub fn addresses(&self) -> impl Iterator<Item = &str> {
        self.agents.all.iter().map(|agent| agent.address.as_str())
    }

    /// All of the addresses, for a message.
    pub fn address(&self) -> String {
        self.addresses().collect::<Vec<_>>().join(", ")
    }

    pub fn region(&self) -> Option<&str> {
        self.region.as_deref()
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        self.stream_list(path, |item| all.push(item)).await?;
        Ok(all)
    }

    /// Hands over each item of a list as it arrives, and returns the list's index.
    pub async fn stream_list<T: DeserializeOwned>(
        &self,
        path: &str,
        mut take: impl FnMut(T),
    ) -> Result<u64, Error> {
        let _permit = self.reads.acquire().await;
        let reply = self
            .send("list", Failover::AfterAnyFailure, Method::GET, path, |it| {
                it.timeout(LIST_TIMEOUT)
            })
            .await??;
        let (index, mut items) = (index_of(&reply)?, Items::default());
        self.read(reply, |chunk| items.feed(chunk, &mut take).map_err(garbled))
            .await?;
        let was_a_list = items.finish(&mut take).map_err(garbled)?;
        if !was_a_list {
            return Err(Error::Garbled("it is empty".into()));
        }
        Ok(index)
    }

    /// `None` when Nomad has no such object.
    pub async fn detail<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        let _permit = self.reads.acquire().await;
        let quick = |it| uncompressed(it).timeout(DETAIL_TIMEOUT);
        match self
            .send(
                "detail",
                Failover::AfterAnyFailure,
                Method::GET,
                path,
                quick,
            )
            .await?
        {
            Err(NoSuchObject(_)) => Ok(None),
            Ok(reply) => serde_json::from_slice(&self.body(reply).await?)
                .map(Some)
                .map_err(garbled),
        }
    }

    /// For a call that Nomad passes on to a client or a provider. It does not count against the
    /// parallel reads, so that a slow host or provider holds up no other read.
    pub(super) async fn relayed<T: DeserializeOwned>(
        &self,
        kind: &'static str,
        path: &str,
    ) -> Result<T, Error> {
        let slow = |it| uncompressed(it).timeout(LIST_TIMEOUT);
        let reply = self
            .send(kind, Failover::OnlyIfUnsent, Method::GET, path, slow)
            .await??;
        serde_json::from_slice(&self.body(reply).await?).map_err(garbled)
    }

    /// A reply that is plain text, such as a log.
    pub(super) async fn text(&self, path: &str) -> Result<String, Error> {
        let reply = self
            .send("detail", Failover::OnlyIfUnsent, Method::GET, path, |it| {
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
            .send(
                "wait",
                Failover::AfterAnyFailure,
                Method::GET,
                &path,
                patient,
            )
            .await??;
        let index = index_of(&reply)?;
        self.body(reply).await?;
        Ok(index)
    }

    /// A reply that goes on for as long as it is read, line by line.
    pub async fn lines(
        &self,
        path: &str,
    ) -> Result<impl Stream<Item = Result<String, Error>> + use<>, Error> {
        let reply = self
            .send(
                "stream",
                Failover::OnlyIfUnsent,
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
            LinesCodec::new_with_max_length(self.max_megabytes << 20),
        );
        Ok(lines.map(|line| line.map_err(|error| Error::Unreachable(error.to_string()))))
    }

    /// Returns the status and the body of the reply. The body can echo the secrets that were sent,
    /// so it must never be logged or shown.
    pub async fn write(&self, call: &Request) -> Result<(u16, Vec<u8>), Error> {
        let method = call.method.parse().expect("plans use standard methods");
        let with_body = |mut request: RequestBuilder| {
            if let Some(body) = &call.body {
                request = request.json(body);
            }
            if let Some(secrets) = &call.csi_secrets {
                request = request.header("X-Nomad-CSI-Secrets", secrets.expose_secret());
            }
            request.timeout(call.timeout)
        };
        let reply = self
            .send(
                "write",
                Failover::OnlyIfUnsent,
                method,
                &call.path,
                with_body,
            )
            .await??;
        let status = reply.status().as_u16();
        Ok((status, self.body(reply).await?))
    }

    /// Has the agent turn a job's HCL into JSON, which changes nothing. Nomad would fill in the
    /// namespace with the other defaults, and hide whether the file names one, so none are asked for.
    pub async fn parse_job(
        &self,
        hcl: &str,
        variables: &str,
        namespace: &str,
    ) -> Result<serde_json::Value, Error> {
        let path = format!("/v1/jobs/parse?namespace={}", domain::escape(namespace));
        let body = serde_json::json!({"JobHCL": hcl, "Variables": variables});
        let with_body = |it: RequestBuilder| it.timeout(DETAIL_TIMEOUT).json(&body);
        let _permit = self.parses.acquire().await;
        let reply = self
            .send(
                "parse",
                Failover::OnlyIfUnsent,
                Method::POST,
                &path,
                with_body,
            )
            .await??;
        serde_json::from_slice(&self.body(reply).await?).map_err(garbled)
    }

    /// A POST for signing in, which changes nothing in the cluster's storage.
    pub(super) async fn post_sign_in<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &serde_json::Value,
    ) -> Result<T, Error> {
        let _permit = self.sign_ins.acquire().await;
        let with_body = |it: RequestBuilder| it.timeout(SIGN_IN_TIMEOUT).json(body);
        let reply = self
            .send(
                "sign-in",
                Failover::OnlyIfUnsent,
                Method::POST,
                path,
                with_body,
            )
            .await??;
        serde_json::from_slice(&self.body(reply).await?).map_err(garbled)
    }

    async fn request(&self, agent: &Agent, method: Method, path: &str) -> RequestBuilder {
        let mut request = agent.http.request(
            method,
            format!("{}{path}", agent.url.as_str().trim_end_matches('/')),
        );
        if let Some(region) = &self.region {
            request = request.query(&[("region", region)]);
        }
        match self.token.reload().await {
            Some(token) => request.header("X-Nomad-Token", token),
            None => request,
        }
    }

    /// Tries one agent after another, as far as `failover` allows. `kind` labels the call in the
    /// metrics, and `finish` adds its timeout, headers and body.
    async fn send(
        &self,
        kind: &'static str,
        failover: Failover,
        method: Method,
        path: &str,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer, Error> {
        let mut first_failure = None;
        for (position, agent) in self.agents.in_order() {
            let request = finish(self.request(agent, method.clone(), path).await);
            let mut counter = CallCounter {
                kind,
                outcome: "abandoned",
            };
            let asked = Instant::now();
            let sent = request.send().await;
            counter.outcome = outcome_label(&sent);

            let was_sent = !sent.as_ref().is_err_and(reqwest::Error::is_connect);
            let may_try_next = !was_sent || failover == Failover::AfterAnyFailure;
            let answer = match sent {
                Ok(reply) => self.check_status(reply, asked).await,
                Err(error) => Err(error.into()),
            };
            match answer {
                Err(error) if may_try_next && error.may_be_this_agents_fault() => {
                    first_failure.get_or_insert(error);
                }
                answer => {
                    if first_failure.is_some() {
                        self.agents.switch_to(position);
                    }
                    return answer;
                }
            }
        }
        Err(first_failure.expect("there is an agent"))
    }

    async fn check_status(&self, reply: Response, asked: Instant) -> Result<Answer, Error> {
        // A reply without Nomad's index header may be a proxy's own page.
        let (status, is_from_nomad) = (reply.status(), index_of(&reply).is_ok());
        if status.is_success() {
            if is_from_nomad
                && let Some(date) = reply.headers().get(DATE)
                && let Ok(date) = date.to_str()
            {
                clock::hear(date, asked);
            }
            return Ok(Ok(reply));
        }
        let refusal = Error::refused(status.as_u16(), &self.body(reply).await.unwrap_or_default());
        if status == StatusCode::NOT_FOUND && (is_from_nomad || refusal.is_nomads_not_found()) {
            Ok(Err(NoSuchObject(refusal)))
        } else {
            Err(refusal)
        }
    }

    /// Hands over a reply's body chunk by chunk, and fails once it is past the size limit.
    async fn read(
        &self,
        mut reply: Response,
        mut take: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut size = 0;
        while let Some(chunk) = reply.chunk().await? {
            size += chunk.len();
            if size > self.max_megabytes << 20 {
                return Err(Error::TooLarge(self.max_megabytes));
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
        self.read(reply, append).await?;
        Ok(body)
    }
}

/// When a call that has failed is made again, at the next agent.
#[derive(Clone, Copy, PartialEq)]
enum Failover {
    AfterAnyFailure,
    /// For a write, which must not be made twice, and for a call that fails when the host or the
    /// provider behind Nomad does.
    OnlyIfUnsent,
}

type Answer = Result<Response, NoSuchObject>;

/// A 404 that is Nomad's own. A proxy that has lost its route answers 404 too, and that says
/// nothing about the object.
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
struct CallCounter {
    kind: &'static str,
    outcome: &'static str,
}

impl Drop for CallCounter {
    fn drop(&mut self) {
        let labels = [("kind", self.kind), ("outcome", self.outcome)];
        telemetry::NOMAD_CALLS.get_or_create(&labels).inc();
    }
}

fn outcome_label(sent: &reqwest::Result<Response>) -> &'static str {
    match sent.as_ref().map(Response::status) {
        Ok(status) if status.is_success() => "answered",
        Ok(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => "answered",
        Ok(_) => "failed",
        Err(_) => "unreachable",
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
