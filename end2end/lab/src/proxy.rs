//! A proxy in front of the real Nomad. It records every call, and injects what no current Nomad
//! produces.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use regex_lite::Regex;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::watch;

#[derive(Clone, Debug, Deserialize)]
pub struct Rule {
    /// A regular expression over `METHOD /path?query`.
    pub call: String,
    pub effect: Effect,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// Answers with this status and body in Nomad's place.
    Answer(u16, String),
    /// Reaches Nomad, and then answers with this status and body.
    AnswerAfter(u16, String),
    /// Never reaches Nomad, and never answers.
    Hang,
    /// Reaches Nomad, but never answers.
    HangAfter,
    /// Answers 504 at once, while Nomad goes on with the call.
    GiveUp,
    /// Reaches Nomad, but the reply breaks off half-way.
    Truncate,
    /// Reaches Nomad after this many milliseconds.
    Delay(u64),
    /// Reaches Nomad once the rules change.
    Hold,
    /// Replaces a regular expression in Nomad's reply.
    Rewrite(String, String),
}

impl Effect {
    /// A rule that has this effect on the calls that match the regular expression.
    pub fn on(self, call: &str) -> Rule {
        Rule {
            call: call.into(),
            effect: self,
        }
    }
}

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

struct Shared {
    upstream: String,
    client: Client<HttpConnector, Body>,
    rules: watch::Sender<Vec<(Regex, Effect)>>,
    calls: Mutex<Vec<Call>>,
    /// Whether one of the current rules has made a call hang.
    holding: AtomicBool,
    connections: AtomicUsize,
    most_connections: AtomicUsize,
}

struct Call {
    /// `METHOD /path?query`.
    line: String,
    token: Option<HeaderValue>,
}

/// A runtime for a small server, and a listener on a free port of loopback.
pub(crate) fn on_loopback() -> Result<(Runtime, TcpListener)> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    Ok((runtime, listener))
}

impl Proxy {
    pub fn start(upstream: &str) -> Result<Self> {
        let (runtime, listener) = on_loopback()?;
        let url = format!("http://{}", listener.local_addr()?);
        let client = Client::builder(TokioExecutor::new()).build_http();
        let shared = Arc::new(Shared {
            upstream: upstream.into(),
            client,
            rules: Default::default(),
            calls: Mutex::default(),
            holding: false.into(),
            connections: 0.into(),
            most_connections: 0.into(),
        });
        runtime.spawn(accept(listener, shared.clone()));
        Ok(Self {
            url,
            shared,
            _runtime: runtime,
        })
    }

    /// Replaces the rules. This also cuts open event streams, and ends calls that an earlier rule
    /// held.
    pub fn set(&self, rules: impl IntoIterator<Item = Rule>) -> Result<()> {
        let compiled = rules
            .into_iter()
            .map(|rule| Ok((Regex::new(&rule.call)?, rule.effect)));
        self.shared.holding.store(false, Ordering::SeqCst);
        self.shared
            .rules
            .send_replace(compiled.collect::<Result<_>>()?);
        Ok(())
    }

    /// Waits until one of the current rules makes a call hang.
    pub fn wait_until_holding(&self) -> Result<()> {
        crate::wait_until("a call to hang", || {
            Ok(self.shared.holding.load(Ordering::SeqCst))
        })
    }

    /// Every call so far, as `METHOD /path?query`.
    pub fn calls(&self) -> Vec<String> {
        self.calls_where(|_| true)
    }

    /// The calls so far that were made with this ACL token.
    pub fn calls_with_token(&self, token: &str) -> Vec<String> {
        self.calls_where(|call| call.token.as_ref().is_some_and(|it| it == token))
    }

    /// How many calls so far have this text in their method, path or query.
    pub fn count_calls(&self, part: &str) -> usize {
        self.calls_where(|call| call.line.contains(part)).len()
    }

    fn calls_where(&self, is_wanted: impl Fn(&Call) -> bool) -> Vec<String> {
        let calls = self.shared.calls.lock().unwrap();
        calls
            .iter()
            .filter(|call| is_wanted(call))
            .map(|call| call.line.clone())
            .collect()
    }

    /// The most connections that were ever open at once.
    pub fn most_connections(&self) -> usize {
        self.shared.most_connections.load(Ordering::SeqCst)
    }

    /// The calls so far that are not a GET.
    pub fn writes(&self) -> Vec<String> {
        self.calls_where(|call| !call.line.starts_with("GET "))
    }
}

async fn accept(mut listener: TcpListener, shared: Arc<Shared>) {
    let service = TowerToHyperService::new(
        axum::Router::new()
            .fallback(relay)
            .with_state(shared.clone()),
    );
    loop {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        let service = service.clone();
        let shared = shared.clone();
        let _ = stream.set_nodelay(true);
        tokio::spawn(async move {
            let open = shared.connections.fetch_add(1, Ordering::SeqCst) + 1;
            shared.most_connections.fetch_max(open, Ordering::SeqCst);
            let _ = auto::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(stream), service)
                .await;
            shared.connections.fetch_sub(1, Ordering::SeqCst);
        });
    }
}

async fn relay(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let relayed = apply_rules(&shared, request).await;
    relayed.unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, error.to_string()).into_response())
}

async fn apply_rules(shared: &Shared, mut request: Request) -> Result<Response> {
    let call = format!("{} {}", request.method(), request.uri());
    let mut rules = shared.rules.subscribe();
    let effect = rules
        .borrow()
        .iter()
        .find(|(pattern, _)| pattern.is_match(&call))
        .map(|(_, effect)| effect.clone());
    shared.calls.lock().unwrap().push(Call {
        line: call.clone(),
        token: request.headers().get("x-nomad-token").cloned(),
    });
    let rules_change = async move { rules.changed().await };
    *request.uri_mut() = format!("{}{}", shared.upstream, request.uri()).parse()?;
    if effect.is_some() {
        // A compressed reply could not be rewritten.
        request.headers_mut().remove(header::ACCEPT_ENCODING);
    }
    // The caller may be answered before Nomad has the whole request.
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await?;
    let sent = shared
        .client
        .request(Request::from_parts(head, body.into()));
    let nomad = async { anyhow::Ok(sent.await?.map(Body::new)) };
    Ok(match effect {
        None if call.contains("/v1/event/stream") => nomad
            .await?
            .map(|events| Body::from_stream(events.into_data_stream().take_until(rules_change))),
        None => nomad.await?,
        Some(Effect::Answer(status, body)) => (StatusCode::from_u16(status)?, body).into_response(),
        Some(Effect::AnswerAfter(status, body)) => {
            nomad.await?;
            (StatusCode::from_u16(status)?, body).into_response()
        }
        Some(Effect::Delay(milliseconds)) => {
            tokio::time::sleep(std::time::Duration::from_millis(milliseconds)).await;
            nomad.await?
        }
        Some(Effect::Hold) => {
            shared.holding.store(true, Ordering::SeqCst);
            rules_change.await?;
            nomad.await?
        }
        Some(effect @ (Effect::Hang | Effect::HangAfter)) => {
            if matches!(effect, Effect::HangAfter) {
                nomad.await?;
            }
            shared.holding.store(true, Ordering::SeqCst);
            rules_change.await?;
            StatusCode::GATEWAY_TIMEOUT.into_response()
        }
        Some(Effect::GiveUp) => {
            tokio::spawn(nomad);
            StatusCode::GATEWAY_TIMEOUT.into_response()
        }
        Some(Effect::Truncate) => {
            edit(nomad.await?, |body| {
                let half = body.slice(..body.len() / 2);
                Body::from_stream(futures::stream::iter([
                    Ok(half),
                    Err(std::io::Error::other("cut by the proxy")),
                ]))
            })
            .await?
        }
        Some(Effect::Rewrite(pattern, with)) => {
            let pattern = Regex::new(&pattern)?;
            edit(nomad.await?, |body| {
                pattern
                    .replace_all(&String::from_utf8_lossy(&body), &with)
                    .into_owned()
                    .into()
            })
            .await?
        }
    })
}

async fn edit(reply: Response, change: impl FnOnce(Bytes) -> Body) -> Result<Response> {
    let (mut head, body) = reply.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.remove(header::TRANSFER_ENCODING);
    Ok(Response::from_parts(
        head,
        change(axum::body::to_bytes(body, usize::MAX).await?),
    ))
}
