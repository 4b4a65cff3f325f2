//! What carries out the action for `csiwatch fix`: this process, or a dashboard.

use domain::facts::Cluster;
use domain::plans::{Intent, Run};

use crate::actions::Confirmation;

pub trait Executor {
    async fn plan(&mut self, intent: Intent) -> anyhow::Result<(Run, Cluster)>;

    /// Returns once the action has started.
    async fn apply(&mut self, run: &Run, confirmation: Confirmation) -> anyhow::Result<()>;

    /// The run's entry in the audit log as it is now, if it has one.
    async fn poll(&mut self, run: &Run) -> anyhow::Result<Option<Run>>;

    /// Returns whether the action was still running.
    async fn cancel(&mut self, run: &Run) -> bool;
}
