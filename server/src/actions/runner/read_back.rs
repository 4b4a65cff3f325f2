//! Waits until a call's effect shows in Nomad. The watcher's reports say when to look, but only a
//! fresh read may end the wait.

use std::time::Duration;

use domain::plans::{Goal, Progress, StepState};
use domain::{Sentence, span};
use jiff::SignedDuration;
use tokio::time::Instant;

use super::audit_entry::AuditEntry;
use super::cluster::Cluster;
use super::step_error::{StepError, unreadable};

const POLL: Duration = Duration::from_millis(250);
/// The longest time between two fresh reads.
const REREAD: Duration = Duration::from_secs(5);

/// A provider's list of volume snapshots is costly, so the pause between two grows from the first
/// of these to the second.
const RELIST: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));
/// How long past its timeout a step waits for a Nomad that cannot be read.
const OUTAGE: Duration = Duration::from_secs(30);

/// Returns what was seen once the goal is met. Meanwhile, the step at `index` shows what is left.
pub async fn read_back(
    cluster: &impl Cluster,
    entry: &mut AuditEntry,
    index: usize,
    goal: &Goal,
    timeout: SignedDuration,
) -> Result<Sentence, StepError> {
    let began = Instant::now();
    let mut reports = entry.publisher.subscribe();
    let mut read_at: Option<Instant> = None;
    let mut settling_since = None;
    let lists_snapshots = entry.run.plan.steps[index].work.lists_snapshots.clone();
    let mut list_at = began;
    loop {
        if let Some(plugin) = &lists_snapshots
            && Instant::now() >= list_at
        {
            cluster.list_snapshots(plugin).await;
            list_at = Instant::now() + (began.elapsed() / 4).clamp(RELIST.0, RELIST.1);
        }
        let mut progress = goal.progress(&reports.borrow_and_update().report.clone());
        let mut is_overdue = began.elapsed() > timeout.unsigned_abs();
        let looked_missed = matches!(progress, Progress::Missed(_));
        let would_end_the_wait = match &progress {
            Progress::Met(_) | Progress::Missed(_) => true,
            Progress::Settling(hold, _) => has_lasted(settling_since, *hold),
            Progress::Waiting(_) => is_overdue,
        };
        let reads_afresh = would_end_the_wait || read_at.is_none_or(|at| at.elapsed() > REREAD);
        if reads_afresh {
            if let Some((volume, bytes)) = goal.size_to_measure() {
                cluster.measure(&volume, bytes).await;
            }
            progress = match cluster.read_afresh().await {
                Ok(report) => goal.progress(&report),
                Err(error) if began.elapsed() > timeout.unsigned_abs() + OUTAGE => {
                    return Err(StepError::Unknown(unreadable(&error)));
                }
                // A read that failed does not show that the step failed.
                Err(error) => {
                    is_overdue = false;
                    Progress::Waiting(unreadable(&error))
                }
            };
            read_at = Some(Instant::now());
        }
        let detail = match progress {
            Progress::Met(seen) => return Ok(seen),
            Progress::Settling(hold, seen) if reads_afresh && has_lasted(settling_since, hold) => {
                return Ok(seen);
            }
            Progress::Settling(hold, seen) => {
                settling_since.get_or_insert_with(Instant::now);
                seen.then(format!(" Watching for {} that it stays so.", span(hold)))
            }
            // One read can catch Nomad between two of its writes, so a miss counts only if two
            // reports in a row show it. The watcher may never catch up, so the timeout still holds.
            Progress::Missed(why) if looked_missed || is_overdue => {
                return Err(StepError::Failed(why));
            }
            Progress::Missed(why) => why,
            Progress::Waiting(left) if is_overdue => {
                let after = Sentence::from(format!("After {}: ", span(timeout)));
                return Err(StepError::Failed(after.then(left)));
            }
            Progress::Waiting(left) => {
                settling_since = None;
                left
            }
        };
        entry
            .set_step(index, StepState::Running, Some(detail))
            .await?;
        entry.check_cancel().await?;
        let _ = tokio::time::timeout(POLL, reports.changed()).await;
    }
}

fn has_lasted(since: Option<Instant>, hold: SignedDuration) -> bool {
    since.is_some_and(|since| since.elapsed() >= hold.unsigned_abs())
}
