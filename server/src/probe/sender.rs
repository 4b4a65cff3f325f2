//! The probe's end: posts a report, and keeps the dashboard's time.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use domain::facts::HostReport;
use reqwest::StatusCode;
use reqwest::header::{CONNECTION, CONTENT_TYPE};
use url::Url;

use super::envelope::{CLOCK_HEADER, Envelope, Moment, PATH, SIGNATURE_HEADER, Secret};
use super::looker::Look;
use crate::nomad;

const TIMEOUT: Duration = Duration::from_secs(4);

pub struct Sender {
    http: reqwest::Client,
    url: String,
    secret: Secret,
    /// What the dashboard's clock read, at the latest when its answer came.
    clock: Option<(Moment, Instant)>,
}

impl Sender {
    pub fn new(dashboard: &Url, secret: Secret) -> anyhow::Result<Self> {
        let http = nomad::http_client(dashboard).timeout(TIMEOUT);
        // Otherwise a host without a certificate store could not even speak plain HTTP.
        let http = if dashboard.scheme() == "https" { http } else { http.tls_certs_only([]) };
        let url = format!("{}{PATH}", dashboard[..url::Position::AfterPath].trim_end_matches('/'));
        Ok(Self { http: http.build().context("cannot set up TLS")?, url, secret, clock: None })
    }

    /// Until the dashboard's clock next shows a multiple of `tick`. Reports that come together cost it far less than
    /// reports that each wake it.
    pub fn time_to_next(&self, tick: Duration) -> Duration {
        let now = self.clock.map(|(read, at)| Duration::from_millis(read.milliseconds) + at.elapsed());
        tick - Duration::from_nanos((now.unwrap_or_default().as_nanos() % tick.as_nanos()) as u64)
    }

    /// The error is the reason, in the dashboard's words where it gave any.
    pub async fn send(&mut self, Look { report, readings }: Look, looked_at: Instant) -> anyhow::Result<()> {
        let mut envelope = Envelope { looked_at: None, report, readings };
        // The first answer of a dashboard that has just started only tells its time.
        let (mut status, mut reason) = self.post(&mut envelope, looked_at).await?;
        if status == StatusCode::CONFLICT {
            (status, reason) = self.post(&mut envelope, looked_at).await?;
        }
        status.is_success().then_some(()).with_context(|| format!("it answered {}. {reason}", status.as_u16()))
    }

    async fn post(
        &mut self,
        envelope: &mut Envelope<HostReport>,
        looked_at: Instant,
    ) -> anyhow::Result<(StatusCode, String)> {
        envelope.looked_at = self.clock.map(|(read, at)| {
            let (later, earlier) =
                (looked_at.duration_since(at).as_millis() as u64, at.duration_since(looked_at).as_millis() as u64);
            Moment { milliseconds: read.milliseconds.saturating_add(later).saturating_sub(earlier), ..read }
        });
        let body = serde_json::to_vec(envelope)?;
        // Hundreds of idle connections would crowd the browsers out.
        let request = self.http.post(&self.url).header(CONNECTION, "close").header(CONTENT_TYPE, "application/json");
        let sent = request.header(SIGNATURE_HEADER, self.secret.sign(&body)).body(body).send().await;
        let mut reply = sent.map_err(|error| anyhow!("{}", nomad::Error::from(error)))?;
        let time = reply.headers().get(CLOCK_HEADER).and_then(|it| it.to_str().ok()?.parse().ok());
        let (status, has_time) = (reply.status(), time.is_some());
        self.clock = time.map(|time| (time, Instant::now())).or(self.clock);
        let problem: serde_json::Value =
            reply.chunk().await.ok().flatten().and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
        match problem["detail"].as_str() {
            Some(reason) => Ok((status, reason.into())),
            None if has_time => Ok((status, String::new())),
            None => Err(anyhow!(
                "something else than csiwatch answered {}. Check --to, and any proxy on the way",
                status.as_u16()
            )),
        }
    }
}
