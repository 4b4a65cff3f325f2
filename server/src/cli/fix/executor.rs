//! What carries out the action for `csiwatch fix`: this process, or a dashboard.

use domain::facts::Cluster;
use domain::plans::{Intent, Run};
use serde::Deserialize;

use crate::actions::Confirmation;

/// The fields of a volume that `--matching` needs, as the API names them.
#[derive(Deserialize)]
pub struct ListedVolume {
    pub namespace: String,
    pub id: String,
    pub plugin: String,
    pub external_id: String,
}

pub trait Executor {
    /// Every volume that the token may read.
    async fn volumes(&mut self) -> anyhow::Result<Vec<ListedVolume>>;

    async fn plan(&mut self, intent: Intent) -> anyhow::Result<(Run, Cluster)>;

    /// Returns once the action has started.
    async fn apply(&mut self, run: &Run, confirmation: Confirmation) -> anyhow::Result<()>;

    /// The run's entry in the audit log as it is now, if it has one.
    async fn poll(&mut self, run: &Run) -> anyhow::Result<Option<Run>>;

    /// Returns whether the action was still running.
    async fn cancel(&mut self, run: &Run) -> bool;
}
