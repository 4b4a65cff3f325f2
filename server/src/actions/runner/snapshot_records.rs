//! Keeps csiwatch's records of the volume snapshots that it took in step with an action. A record is
//! written only from the provider's own answer, so a crash can lose one and never invent one.

use domain::plans::Goal;

use super::audit_entry::AuditEntry;
use crate::store;

/// For after the call of the step at `index`, and again after its goal is met.
pub async fn note_taken(entry: &AuditEntry, index: usize) -> Result<(), store::Error> {
    if let Some(Goal::SnapshotReady(new)) = &entry.run.plan.steps[index].work.goal
        && let Some(taken) = new.record(&entry.publisher.latest().report)
    {
        entry
            .change_snapshot_records(move |folder| store::snapshots::save_taken(folder, &taken))
            .await?;
    }
    Ok(())
}

/// For after the goal of the step at `index` is met.
pub async fn note_met(entry: &AuditEntry, index: usize) -> Result<(), store::Error> {
    let Some(Goal::SnapshotGone(old)) = entry.run.plan.steps[index].work.goal.clone() else {
        return note_taken(entry, index).await;
    };
    entry
        .change_snapshot_records(move |folder| {
            store::snapshots::forget_taken(folder, &old.disk, &old.id)
        })
        .await
}
