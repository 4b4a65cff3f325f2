//! An action taken by a dashboard, with its guards, its locks and its audit log.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use domain::facts::Cluster;
use domain::plans::Run;
use domain::snapshot::Snapshot;
use domain::{Action, Memory};
use reqwest::StatusCode;
use secrecy::ExposeSecret;
use serde::de::IgnoredAny;
use serde_json::json;

use super::doer::Doer;
use super::here;
use crate::actions::{Confirmation, Order};
use crate::cli::dashboard::{Dashboard, Failure};

/// A dashboard that is restarted or moved is back within this time.
const PATIENCE: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(150);

pub struct Remote {
    dashboard: Dashboard,
    answered_at: Instant,
    /// What the dashboard remembered when it began a drain, which may be that of its own node. A token that may not read
    /// all of it gets none.
    pub memory: Memory,
}

/// The dashboard went away in the middle of an action, or came back without it.
#[derive(Debug, thiserror::Error)]
#[error("what became of the action is unknown")]
pub struct Lost(#[source] Failure);

impl Remote {
    pub fn new(dashboard: Dashboard) -> Self {
        Self {
            dashboard,
            answered_at: Instant::now(),
            memory: Memory::default(),
        }
    }

    pub async fn is_there(&self) -> bool {
        tokio::time::timeout(PATIENCE, self.dashboard.cluster())
            .await
            .is_ok_and(|it| it.is_ok())
    }
}

impl Doer for Remote {
    async fn plan(&mut self, order: Order) -> anyhow::Result<(Run, Cluster)> {
        let Order {
            action,
            namespace,
            id,
            deadline,
            follow,
        } = order;
        let asked = json!({"action": action, "namespace": namespace, "id": id, "deadline": deadline, "follow": follow});
        Ok((
            self.dashboard.post("/plans", &asked).await?,
            self.dashboard.cluster().await?,
        ))
    }

    async fn apply(&mut self, run: &Run, confirmation: Confirmation) -> anyhow::Result<()> {
        if run.plan.action == Action::DrainNode {
            let snapshot = self
                .dashboard
                .snapshot()
                .await
                .ok()
                .and_then(|text| Snapshot::parse(&text).ok());
            self.memory = snapshot.map(|it| it.memory).unwrap_or_default();
        }
        let Confirmation {
            typed,
            acknowledged,
            restore,
            signature,
        } = confirmation;
        let secrets: BTreeMap<_, _> = restore
            .secrets
            .iter()
            .map(|(name, it)| (name, it.expose_secret()))
            .collect();
        let confirmed = json!({
            "confirm": typed,
            "acknowledge": acknowledged,
            "secrets": secrets,
            "mount_flags": restore.mount_flags.iter().map(ExposeSecret::expose_secret).collect::<Vec<_>>(),
            "name": signature.name.or(here::user()).unwrap_or_default(),
            "reason": signature.reason.unwrap_or_default(),
        });
        let applied = self
            .dashboard
            .post::<IgnoredAny>(&format!("/plans/{}/apply", run.id), &confirmed)
            .await;
        self.answered_at = Instant::now();
        match applied {
            // The answer may be all that was lost, and following the plan tells.
            Ok(_) | Err(Failure::Silent { .. }) => Ok(()),
            Err(refusal) => Err(refusal.into()),
        }
    }

    async fn follow(&mut self, run: &Run) -> anyhow::Result<Option<Run>> {
        tokio::time::sleep(PAUSE).await;
        match self
            .dashboard
            .get::<Run>(&format!("/plans/{}", run.id), &())
            .await
        {
            Ok(run) if run.started_at.is_some() => {
                self.answered_at = Instant::now();
                Ok(Some(run))
            }
            Ok(_) if self.answered_at.elapsed() > PATIENCE => {
                anyhow::bail!("the dashboard did not start it, so nothing was done")
            }
            // It cannot say who is asking while it cannot read Nomad, and the action goes on meanwhile.
            Err(Failure::Refused {
                status: StatusCode::SERVICE_UNAVAILABLE,
                ..
            }) if self.answered_at.elapsed() < PATIENCE * 8 => Ok(None),
            Err(failure) if self.answered_at.elapsed() > PATIENCE => Err(Lost(failure).into()),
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
