//! Who takes the action: this process, or a dashboard.

use domain::facts::Cluster;
use domain::plans::Run;

use crate::actions::{Confirmation, Order};

pub trait Doer {
    async fn plan(&mut self, order: Order) -> anyhow::Result<(Run, Cluster)>;

    /// Returns once the action has started.
    async fn apply(&mut self, run: &Run, confirmation: Confirmation) -> anyhow::Result<()>;

    /// Its entry in the audit log, if it has one.
    async fn follow(&mut self, run: &Run) -> anyhow::Result<Option<Run>>;

    /// Returns whether it was still running.
    async fn cancel(&mut self, run: &Run) -> bool;
}
