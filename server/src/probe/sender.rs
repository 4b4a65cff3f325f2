//! The probe's end: posts a report, and keeps the dashboard's time.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use domain::facts::HostReport;
use reqwest::StatusCode;
use reqwest::header::{CONNECTION, CONTENT_TYPE};
use url::Url;

use super::envelope::{
    CLOCK_HEADER, Envelope, FORMAT, MOST_BYTES, Moment, PATH, Recollection, SIGNATURE_HEADER,
    Secret,
};
use super::host::Look;
use crate::nomad;

const TIMEOUT: Duration = Duration::from_secs(4);

/// How a probe proves whose it is.
pub enum Credential {
    Secret(Secret),
    /// The file in which Nomad keeps the task's workload identity, and renews it.
    Identity(PathBuf),
}

pub struct Sender {
    http: reqwest::Client,
    url: String,
    credential: Credential,
    /// What the dashboard's clock read, at the latest when its answer came.
    clock: Option<(Moment, Instant)>,
}

struct Answer {
    status: StatusCode,
    signature: String,
    body: Vec<u8>,
}

impl Sender {
    pub fn new(dashboard: &Url, credential: Credential) -> anyhow::Result<Self> {
        let http = nomad::http_client(dashboard).timeout(TIMEOUT);
        // Otherwise a host without a certificate store could not even speak plain HTTP.
        let http = if dashboard.scheme() == "https" {
            http
        } else {
            http.tls_certs_only([])
        };
        let url = format!(
            "{}{PATH}",
            dashboard[..url::Position::AfterPath].trim_end_matches('/')
        );
        Ok(Self {
            http: http.build().context("cannot set up TLS")?,
            url,
            credential,
            clock: None,
        })
    }

    /// Until the dashboard's clock next shows a multiple of `tick`. Reports that come together cost it far less than
    /// reports that each wake it.
    pub fn time_to_next(&self, tick: Duration) -> Duration {
        let now = self
            .clock
            .map(|(read, at)| Duration::from_millis(read.milliseconds) + at.elapsed());
        tick - Duration::from_nanos((now.unwrap_or_default().as_nanos() % tick.as_nanos()) as u64)
    }

    /// Asks what the dashboard last heard from this host. It must come before any report, which would replace that.
    pub async fn introduce(&mut self, look: Look) -> anyhow::Result<Recollection> {
        let boot = look.report.machine.boot.clone();
        let answer = self.post(&envelope(look)).await?.success()?;
        if let Credential::Secret(secret) = &self.credential {
            ensure!(
                secret.has_signed(&answer.body, &answer.signature),
                "its answer is not signed with the secret"
            );
        }
        let recollection: Recollection =
            serde_json::from_slice(&answer.body).context("its answer cannot be read")?;
        ensure!(recollection.boot == boot, "its answer is for another host");
        Ok(recollection)
    }

    /// The error is the reason, in the dashboard's words where it gave any.
    pub async fn send(&mut self, look: Look, looked_at: Instant) -> anyhow::Result<()> {
        let mut envelope = envelope(look);
        envelope.looked_at = self.by_its_clock(looked_at);
        let mut answer = self.post(&envelope).await?;
        // The first answer of a dashboard that has just started only tells its time.
        if answer.status == StatusCode::CONFLICT {
            envelope.looked_at = self.by_its_clock(looked_at);
            answer = self.post(&envelope).await?;
        }
        answer.success().map(drop)
    }

    fn by_its_clock(&self, moment: Instant) -> Option<Moment> {
        let (read, at) = self.clock?;
        let (later, earlier) = (
            moment.duration_since(at).as_millis() as u64,
            at.duration_since(moment).as_millis() as u64,
        );
        Some(Moment {
            milliseconds: read
                .milliseconds
                .saturating_add(later)
                .saturating_sub(earlier),
            ..read
        })
    }

    async fn post(&mut self, envelope: &Envelope<HostReport>) -> anyhow::Result<Answer> {
        let body = serde_json::to_vec(envelope)?;
        // Hundreds of idle connections would crowd the browsers out.
        let request = self
            .http
            .post(&self.url)
            .header(CONNECTION, "close")
            .header(CONTENT_TYPE, "application/json");
        let request = match &self.credential {
            Credential::Secret(secret) => request.header(SIGNATURE_HEADER, secret.sign(&body)),
            Credential::Identity(file) => {
                let token = crate::small_file::read(file, "the identity file")?;
                request.bearer_auth(token.trim())
            }
        };
        let unreached = |error| anyhow!("{}", nomad::Error::from(error));
        let mut reply = request.body(body).send().await.map_err(unreached)?;
        let header = |name| {
            reply
                .headers()
                .get(name)
                .and_then(|it| it.to_str().ok())
                .unwrap_or_default()
                .to_owned()
        };
        let (time, signature, status) = (
            header(CLOCK_HEADER).parse().ok(),
            header(SIGNATURE_HEADER),
            reply.status(),
        );
        self.clock = time.map(|time| (time, Instant::now())).or(self.clock);
        let mut answer = Answer {
            status,
            signature,
            body: Vec::new(),
        };
        while let Some(chunk) = reply.chunk().await.map_err(unreached)? {
            answer.body.extend(chunk);
            ensure!(
                answer.body.len() <= 2 * MOST_BYTES,
                "its answer is too large"
            );
        }
        ensure!(
            time.is_some() || answer.reason().is_some(),
            "something else than csiwatch answered {}. Check --to, and any proxy on the way",
            status.as_u16()
        );
        Ok(answer)
    }
}

fn envelope(
    Look {
        report,
        readings,
        io,
        uptime_seconds,
    }: Look,
) -> Envelope<HostReport> {
    Envelope {
        format: FORMAT,
        looked_at: None,
        uptime_seconds,
        report,
        readings,
        io,
    }
}

impl Answer {
    fn reason(&self) -> Option<String> {
        Some(
            serde_json::from_slice::<serde_json::Value>(&self.body).ok()?["detail"]
                .as_str()?
                .into(),
        )
    }

    fn success(self) -> anyhow::Result<Self> {
        ensure!(
            self.status.is_success(),
            "it answered {}. {}",
            self.status.as_u16(),
            self.reason().unwrap_or_default()
        );
        Ok(self)
    }
}
