//! Has a dashboard take an action, with that dashboard's guards, locks and audit log.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use domain::facts::Cluster;
use domain::plans::{Intent, Run, RunState};
use domain::snapshot::Snapshot;
use domain::{Action, Ref};
use reqwest::StatusCode;
use secrecy::ExposeSecret;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::executor::{Executor, ListedVolume};
use super::local::{self, Handover};
use crate::actions::{Confirmation, GivenSecrets, Signature};
use crate::cli::dashboard::{Dashboard, Failure};
use crate::store;

/// A dashboard that is restarted or moved is back within this time.
const RESTART_TIME: Duration = Duration::from_secs(15);
/// How long a dashboard may answer 503 because it cannot read Nomad.
const NOMAD_OUTAGE: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(150);

pub struct Remote {
    dashboard: Dashboard,
    answered_at: Instant,
    /// `None` unless the action is a drain, and the token may read all that the dashboard knows.
    pub handover: Option<Handover>,
}

/// The dashboard went away in the middle of an action, or came back without it.
#[derive(Debug, thiserror::Error)]
#[error("what became of the action is unknown")]
pub struct DashboardLost(#[source] Failure);

impl Remote {
    pub fn new(dashboard: Dashboard) -> Self {
        Self {
            dashboard,
            answered_at: Instant::now(),
            handover: None,
        }
    }

    pub async fn is_reachable(&self) -> bool {
        tokio::time::timeout(RESTART_TIME, self.dashboard.cluster())
            .await
            .is_ok_and(|answer| answer.is_ok())
    }

    async fn read_handover(&self, node: &Ref) -> Option<Handover> {
        let text = self.dashboard.snapshot().await.ok()?;
        let snapshot = Snapshot::parse(&store::upgrade_snapshot(&text)).ok()?;
        Some(Handover {
            node_has_probe: snapshot.facts.disks.hosts.contains_key(&node.into()),
            memory: snapshot.memory,
        })
    }
}

impl Executor for Remote {
    async fn volumes(&mut self) -> anyhow::Result<Vec<ListedVolume>> {
        #[derive(serde::Deserialize)]
        struct Page {
            items: Vec<ListedVolume>,
            total: usize,
        }
        let summary: Value = self.dashboard.get("/summary", &()).await?;
        anyhow::ensure!(
            summary["stale"] == false,
            "the dashboard has no current list of volumes"
        );
        let mut volumes = Vec::new();
        for number in 1.. {
            let query = json!({"sort": "id", "per_page": 1_000, "page": number});
            let page: Page = self.dashboard.get("/volumes", &query).await?;
            let is_empty = page.items.is_empty();
            volumes.extend(page.items);
            if is_empty || volumes.len() >= page.total {
                break;
            }
        }
        Ok(volumes)
    }

    async fn plan(&mut self, intent: Intent) -> anyhow::Result<(Run, Cluster)> {
        let run = self
            .dashboard
            .post("/plans", &serde_json::json!(intent))
            .await?;
        Ok((run, self.dashboard.cluster().await?))
    }

    async fn apply(&mut self, run: &Run, confirmation: Confirmation) -> anyhow::Result<()> {
        if run.plan.action == Action::DrainNode {
            self.handover = self.read_handover(&run.plan.target).await;
        }
        let body = apply_request(confirmation);
        let applied = self
            .dashboard
            .post::<IgnoredAny>(&format!("/plans/{}/apply", run.id), &body)
            .await;
        self.answered_at = Instant::now();
        match applied {
            // Perhaps only the answer was lost. Polling the plan will tell.
            Ok(_) | Err(Failure::Silent { .. }) => Ok(()),
            Err(refusal) => Err(refusal.into()),
        }
    }

    async fn poll(&mut self, run: &Run) -> anyhow::Result<Option<Run>> {
        tokio::time::sleep(POLL_INTERVAL).await;
        match self
            .dashboard
            .get::<Run>(&format!("/plans/{}", run.id), &())
            .await
        {
            Ok(run) if run.started_at.is_some() => {
                self.answered_at = Instant::now();
                Ok(Some(run))
            }
            // The dashboard has taken the confirmation, and waits for another action to let it start.
            Ok(run) if run.state == RunState::Running => {
                self.answered_at = Instant::now();
                Ok(None)
            }
            Ok(_) if self.answered_at.elapsed() > RESTART_TIME => {
                anyhow::bail!("the dashboard did not start it, so nothing was done")
            }
            // While the dashboard cannot read Nomad, it cannot check the token. The action goes on
            // meanwhile.
            Err(Failure::Refused {
                status: StatusCode::SERVICE_UNAVAILABLE,
                ..
            }) if self.answered_at.elapsed() < NOMAD_OUTAGE => Ok(None),
            Err(failure) if self.answered_at.elapsed() > RESTART_TIME => {
                Err(DashboardLost(failure).into())
            }
            Ok(_) | Err(_) => Ok(None),
        }
    }

    async fn cancel(&mut self, run: &Run) -> bool {
        self.dashboard
            .post::<IgnoredAny>(&format!("/plans/{}/cancel", run.id), &json!({}))
            .await
            .is_ok()
    }
}

/// The body of `POST /api/v1/plans/{id}/apply`.
fn apply_request(confirmation: Confirmation) -> serde_json::Value {
    let GivenSecrets {
        secrets,
        mount_flags,
    } = &confirmation.secrets;
    let secrets: BTreeMap<_, _> = secrets
        .iter()
        .map(|(name, value)| (name, value.expose_secret()))
        .collect();
    let mount_flags: Vec<_> = mount_flags
        .iter()
        .map(ExposeSecret::expose_secret)
        .collect();
    let Signature { name, reason } = confirmation.signature;
    json!({
        "confirm": confirmation.typed,
        "acknowledge": confirmation.acknowledged,
        "secrets": secrets,
        "mount_flags": mount_flags,
        "name": name.or(local::user_name()).unwrap_or_default(),
        "reason": reason.unwrap_or_default(),
    })
}
