//! Waits until a call's effect shows in Nomad.

use std::time::Duration;

use domain::plans::{Goal, Progress, StepState};
use domain::{Sentence, span};
use jiff::SignedDuration;
use tokio::time::{Instant, timeout};

use super::cluster::Cluster;
use super::halt::{Halt, unreadable};
use super::journal::Journal;

const POLL: Duration = Duration::from_millis(250);
/// Between fresh reads, the watcher's reports say when to look.
const REREAD: Duration = Duration::from_secs(5);
/// How much longer it waits for a Nomad that cannot be read.
const OUTAGE: Duration = Duration::from_secs(30);

pub async fn read_back(
    cluster: &impl Cluster,
    journal: &mut Journal,
    number: usize,
    goal: &Goal,
    patience: SignedDuration,
) -> Result<Sentence, Halt> {
    let (began, mut reports) = (Instant::now(), journal.publisher.subscribe());
    let (mut read_at, mut settling_since) = (None::<Instant>, None);
    loop {
        let hoped = goal.progress(&reports.borrow_and_update().report.clone());
        let settled = |since: Option<Instant>, hold: SignedDuration| {
            since.is_some_and(|since| since.elapsed() >= hold.unsigned_abs())
        };
        let mut overdue = began.elapsed() > patience.unsigned_abs();
        // Only a fresh read may end the wait, either way.
        let decisive = match &hoped {
            Progress::Met(_) | Progress::Missed(_) => true,
            Progress::Settling(hold, _) => settled(settling_since, *hold),
            Progress::Waiting(_) => overdue,
        };
        let was_missed = matches!(hoped, Progress::Missed(_));
        let fresh = decisive || read_at.is_none_or(|at| at.elapsed() > REREAD);
        let progress = if fresh {
            let report = cluster.read_afresh().await;
            read_at = Some(Instant::now());
            match report {
                Ok(report) => goal.progress(&report),
                Err(error) if began.elapsed() > patience.unsigned_abs() + OUTAGE => {
                    return Err(Halt::Unknown(unreadable(&error)));
                }
                Err(error) => {
                    overdue = false;
                    Progress::Waiting(unreadable(&error))
                }
            }
        } else {
            hoped
        };
        let detail = match progress {
            Progress::Met(seen) => return Ok(seen),
            Progress::Settling(hold, seen) if fresh && settled(settling_since, hold) => {
                return Ok(seen);
            }
            Progress::Settling(hold, seen) => {
                settling_since.get_or_insert_with(Instant::now);
                seen.then(format!(" Watching for {} that it stays so.", span(hold)))
            }
            // One read can catch Nomad between two of its writes.
            Progress::Missed(why) if was_missed => return Err(Halt::Failed(why)),
            Progress::Missed(why) => why,
            Progress::Waiting(left) if overdue => {
                return Err(Halt::Failed(
                    Sentence::from(format!("After {}: ", span(patience))).then(left),
                ));
            }
            Progress::Waiting(left) => {
                settling_since = None;
                left
            }
        };
        journal
            .note(number, StepState::Running, Some(detail))
            .await?;
        journal.check_cancel().await?;
        let _ = timeout(POLL, reports.changed()).await;
    }
}
