//! A mute sends nothing to Nomad, so it needs no plan. It still gets an entry in the audit log.

use jiff::Timestamp;

use super::{Action, Intent, Plan, Run, RunState};
use crate::Muted;
use crate::finding::Finding;

impl Run {
    /// `muted` is `None` when the mute is lifted.
    pub fn of_mute(id: String, finding: &Finding, muted: Option<&Muted>, actor: String, now: Timestamp) -> Self {
        let (code, subject) = (finding.code.to_string(), &finding.subject);
        let (action, outcome) = match muted {
            Some(Muted { until, reason, .. }) => (
                Action::MuteFinding,
                say!("{} on {} is muted until {}: {}", code, subject, format!("{until:.0}"), reason),
            ),
            None => (Action::UnmuteFinding, say!("{} on {} is no longer muted.", code, subject)),
        };
        let plan = Plan { allowed: true, ..Plan::blank(&Intent::new(action, subject.clone()), subject) };
        let mut run = Self { started_at: Some(now), ..Self::new(id, plan, actor, None, now) };
        run.finish(RunState::Succeeded, outcome, now);
        run
    }
}
