//! The probe's end: posts each report to the dashboard, and keeps track of the dashboard's clock.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use domain::Name;
use domain::facts::HostReport;
use reqwest::header::{CONNECTION, CONTENT_TYPE};
use reqwest::{RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use url::Url;

use super::envelope::{
    CLOCK_HEADER, DashboardTime, Envelope, FORMAT, KnownMounts, MAX_REPORT_BYTES, PATH,
    PathsToWatch, SIGNATURE_HEADER, Secret,
};
use super::host::Inspection;
use crate::nomad;

const TIMEOUT: Duration = Duration::from_secs(4);

/// How a probe proves that it may report.
pub enum Credential {
    Secret(Secret),
    /// The file in which Nomad keeps the task's workload identity, and renews it.
    Identity(PathBuf),
}

pub struct Sender {
    http: reqwest::Client,
    url: String,
    credential: Credential,
    /// The time that the dashboard last gave, and when that answer arrived. So an estimate from it
    /// is never ahead of the dashboard's clock.
    dashboard_clock: Option<(DashboardTime, Instant)>,
}

struct Answer {
    status: StatusCode,
    signature: String,
    body: Vec<u8>,
}

impl Sender {
    pub fn new(dashboard: &Url, credential: Credential) -> anyhow::Result<Self> {
        let mut http = nomad::http_client(dashboard).timeout(TIMEOUT);
        // For plain HTTP, do not load the system's certificates. That would fail on a host that has
        // none.
        if dashboard.scheme() != "https" {
            http = http.tls_certs_only([]);
        }
        let url = format!(
            "{}{PATH}",
            dashboard[..url::Position::AfterPath].trim_end_matches('/')
        );
        Ok(Self {
            http: http.build().context("cannot set up TLS")?,
            url,
            credential,
            dashboard_clock: None,
        })
    }

    /// The time until the dashboard's clock next shows a multiple of `tick`. All probes wait for
    /// the same moments, because reports that arrive together cost the dashboard far less than
    /// reports that each wake it.
    pub fn time_to_next(&self, tick: Duration) -> Duration {
        let Some((time, received_at)) = self.dashboard_clock else {
            return tick;
        };
        let now = Duration::from_millis(time.milliseconds) + received_at.elapsed();
        tick - Duration::from_nanos((now.as_nanos() % tick.as_nanos()) as u64)
    }

    /// Asks the dashboard which mounts this host last reported. Call it before sending any report,
    /// because a report replaces the dashboard's record of them.
    pub async fn introduce(&mut self, inspection: Inspection) -> anyhow::Result<KnownMounts> {
        let boot = inspection.report.machine.boot.clone();
        let answer = self.post(&envelope(inspection)).await?.success()?;
        let known: KnownMounts = self.read(&answer)?;
        ensure!(known.boot == boot, "its answer is for another host");
        Ok(known)
    }

    /// Sends a report. `looked_at` is when the inspection began. An error quotes the dashboard, if
    /// that gave a reason. Returns the paths to watch, if they are not those of the report.
    pub async fn send(
        &mut self,
        inspection: Inspection,
        looked_at: Instant,
    ) -> anyhow::Result<Option<Vec<Name>>> {
        let mut envelope = envelope(inspection);
        envelope.looked_at = self.dashboard_time_at(looked_at);
        let mut answer = self.post(&envelope).await?;
        // A dashboard that has restarted refuses a time of its earlier run. Its answer gives the
        // new time, so try once more.
        if answer.status == StatusCode::CONFLICT {
            envelope.looked_at = self.dashboard_time_at(looked_at);
            answer = self.post(&envelope).await?;
        }
        let answer = answer.success()?;
        if answer.status == StatusCode::NO_CONTENT {
            return Ok(None);
        }
        let told: PathsToWatch = self.read(&answer)?;
        ensure!(
            told.boot == envelope.report.machine.boot,
            "its answer is for another host"
        );
        Ok(Some(told.paths_to_watch))
    }

    /// A probe that signs its reports believes only an answer that is signed too.
    fn read<T: DeserializeOwned>(&self, answer: &Answer) -> anyhow::Result<T> {
        if let Credential::Secret(secret) = &self.credential {
            ensure!(
                secret.has_signed(&answer.body, &answer.signature),
                "its answer is not signed with the secret"
            );
        }
        serde_json::from_slice(&answer.body).context("its answer cannot be read")
    }

    fn dashboard_time_at(&self, instant: Instant) -> Option<DashboardTime> {
        let (mut time, received_at) = self.dashboard_clock?;
        time.milliseconds = if instant >= received_at {
            time.milliseconds
                .saturating_add((instant - received_at).as_millis() as u64)
        } else {
            time.milliseconds
                .saturating_sub((received_at - instant).as_millis() as u64)
        };
        Some(time)
    }

    async fn post(&mut self, envelope: &Envelope<HostReport>) -> anyhow::Result<Answer> {
        let request = self.request(serde_json::to_vec(envelope)?)?;
        let mut reply = request.send().await.map_err(describe_failure)?;
        let time = header_text(&reply, CLOCK_HEADER).parse().ok();
        if let Some(time) = time {
            self.dashboard_clock = Some((time, Instant::now()));
        }
        let mut answer = Answer {
            status: reply.status(),
            signature: header_text(&reply, SIGNATURE_HEADER).to_owned(),
            body: Vec::new(),
        };
        while let Some(chunk) = reply.chunk().await.map_err(describe_failure)? {
            answer.body.extend(chunk);
            ensure!(
                answer.body.len() <= 2 * MAX_REPORT_BYTES,
                "its answer is too large"
            );
        }
        ensure!(
            time.is_some() || answer.reason().is_some(),
            "something else than csiwatch answered {}. Check --to, and any proxy on the way",
            answer.status.as_u16()
        );
        Ok(answer)
    }

    fn request(&self, body: Vec<u8>) -> anyhow::Result<RequestBuilder> {
        // The connection is closed, because hundreds of idle probes would use up the dashboard's
        // connections and keep browsers out.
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
        Ok(request.body(body))
    }
}

fn envelope(inspection: Inspection) -> Envelope<HostReport> {
    Envelope {
        format: FORMAT,
        looked_at: None,
        uptime_seconds: inspection.uptime_seconds,
        report: inspection.report,
        readings: inspection.readings,
        io: inspection.io,
        file_systems: inspection.file_systems,
        takes_paths: true,
    }
}

fn describe_failure(error: reqwest::Error) -> anyhow::Error {
    anyhow!("{}", nomad::Error::from(error))
}

/// Empty if the header is absent.
fn header_text<'a>(reply: &'a Response, name: &str) -> &'a str {
    let value = reply.headers().get(name).and_then(|it| it.to_str().ok());
    value.unwrap_or_default()
}

impl Answer {
    /// The `detail` of the dashboard's problem document.
    fn reason(&self) -> Option<String> {
        let problem: serde_json::Value = serde_json::from_slice(&self.body).ok()?;
        Some(problem["detail"].as_str()?.into())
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
