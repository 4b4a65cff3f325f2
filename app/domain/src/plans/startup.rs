//! Whether what Nomad was asked to place has come up.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::progress::Progress;
use crate::diagnosis::Remedy;
use crate::facts::{Allocation, Evaluation};
use crate::names::Ref;
use crate::report::Report;
use crate::state::{AllocationReport, Instance, JobReport, Phase};
use crate::text::Sentence;

/// A task that cannot work still runs for a moment.
const SETTLES: SignedDuration = SignedDuration::from_secs(5);
/// An image must be pulled, a refused claim is retried up to a minute later, and a plugin takes half a minute to register.
pub const SECONDS: i64 = 180;

#[derive(Clone, Debug)]
pub struct Startup {
    pub job: Ref,
    earlier: BTreeSet<Ref>,
    earlier_evaluations: BTreeSet<String>,
    /// Only this one's successor counts.
    replaces: Option<Box<Allocation>>,
}

impl Startup {
    pub(super) fn of(report: &Report, job: &JobReport, replaces: Option<&Allocation>) -> Self {
        Self {
            job: job.this.clone(),
            earlier: job.allocations.iter().cloned().collect(),
            earlier_evaluations: evaluations(report, &job.this)
                .map(|it| it.id.clone())
                .collect(),
            replaces: replaces.cloned().map(Box::new),
        }
    }

    pub(super) fn progress(&self, report: &Report) -> Progress {
        let Some(job) = report
            .jobs
            .get(&self.job)
            .filter(|job| !job.status.is_over())
        else {
            return Progress::Missed(say!("{} has been stopped meanwhile.", &self.job));
        };
        let mut new = report.allocations.pick(
            job.allocations
                .iter()
                .filter(|it| !self.earlier.contains(it)),
        );
        new.retain(|alloc| {
            self.replaces
                .as_ref()
                .is_none_or(|old| old.slot() == alloc.facts.slot())
        });
        if let Some(failure) = new.iter().find_map(|alloc| failure(alloc)) {
            return Progress::Missed(failure);
        }
        if let Some(left) = new.iter().find_map(|alloc| not_up(report, alloc)) {
            return Progress::Waiting(left);
        }
        if new.is_empty() {
            return match self.refusal(report) {
                // Until the old one has let go, a refusal is to be expected.
                Some(refusal) if self.replaces.is_none() => Progress::Missed(refusal),
                refusal => Progress::Waiting(
                    refusal.unwrap_or(say!("Nomad has not placed {} yet.", &job.this)),
                ),
            };
        }
        let state = if job.plugins.is_empty() {
            "has started"
        } else {
            "is healthy"
        };
        let each = new
            .iter()
            .map(|alloc| say!("allocation {} on {}", &alloc.this, &alloc.node));
        let short = (job.running < job.wanted)
            .then(|| format!(" Only {} of its {} run.", job.running, job.wanted));
        Progress::Settling(
            SETTLES,
            say!(
                "{} {}, as {}.{}",
                &job.this,
                state,
                Sentence::list(each),
                short.unwrap_or_default()
            ),
        )
    }

    fn refusal(&self, report: &Report) -> Option<Sentence> {
        let new =
            evaluations(report, &self.job).filter(|it| !self.earlier_evaluations.contains(&it.id));
        let failure = new.flat_map(|it| it.failures.values()).next()?;
        Some(
            match failure
                .csi_reasons
                .first()
                .filter(|_| failure.nodes_exhausted == 0)
            {
                Some(reason) => say!(
                    "Nomad's scheduler refused to place {}: {}.",
                    &self.job,
                    reason
                ),
                None => say!(
                    "Nomad's scheduler found no node that suits {} and has room.",
                    &self.job
                ),
            },
        )
    }
}

fn evaluations<'a>(report: &'a Report, job: &'a Ref) -> impl Iterator<Item = &'a Evaluation> {
    report
        .facts
        .evaluations
        .values()
        .map(AsRef::as_ref)
        .filter(|it| it.job == job.key())
}

/// A task that its client restarts has failed too, though its allocation has not yet.
fn failure(alloc: &AllocationReport) -> Option<Sentence> {
    let facts = &alloc.facts;
    let has_failed = matches!(alloc.phase, Phase::Failed | Phase::Lost)
        || facts.last_event("Restarting").is_some();
    let how = if facts.started_at().is_some() {
        "started, and failed again"
    } else {
        "failed before it could start"
    };
    let why = facts
        .trouble()
        .or(facts.last_event("Terminated"))
        .map(|event| format!(": {}", event.message));
    has_failed.then(|| {
        say!(
            "Allocation {} on {} {}{}.",
            &alloc.this,
            &alloc.node,
            how,
            why.unwrap_or_default()
        )
    })
}

fn not_up(report: &Report, alloc: &AllocationReport) -> Option<Sentence> {
    let plugins = report.plugins.pick(&alloc.plugins);
    let is_own = |it: &&Instance| it.allocation.as_ref() == Some(&alloc.this);
    let mut instances = plugins
        .iter()
        .flat_map(|plugin| plugin.instances())
        .map(|(_, it)| it)
        .filter(is_own);
    let state = match alloc.phase {
        Phase::Running => instances.find(|it| !it.is_serving())?.state.to_string(),
        Phase::Complete if alloc.facts.job_kind.is_batch() => return None,
        phase => phase.to_string(),
    };
    Some(say!(
        "Allocation {} on {} is {}.",
        &alloc.this,
        &alloc.node,
        state
    ))
}

pub fn if_it_fails(job: &Ref) -> Remedy {
    let text = "Fix the cause, on the host or in the job, before you try again. The page of {} has the evidence, and can \
                purge a job that is not wanted.";
    Remedy::advice(say!(text, job))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    fn goal(scene: &Scene, intent: Intent) -> plans::Goal {
        scene.plan(&intent).steps.pop().unwrap().work.goal.unwrap()
    }

    #[test]
    fn a_consumer_is_up_once_a_new_allocation_runs() {
        let failed = Scene::usual().fail("a2", 99).release("a2").clone();
        let started = goal(&failed, Intent::EvaluateJob(job("db")));
        let no_room = |s: &mut Scene| {
            s.evaluation("db")
                .failures
                .values_mut()
                .for_each(|it| it.nodes_exhausted = 1)
        };
        cases!(s = failed, s.progress(&started);
            "nothing new": () => "waiting | has not placed db",
            "another job is refused": s.refuse("web", "CSI words", 1) => "waiting",
            "refused": s.refuse("db", "CSI words", 1) => "missed | refused to place db: CSI words",
            "no room": s.refuse("db", "CSI words", 1).with(no_room) => "missed | has room",
            "pending": s.and("db", "n1").set("a3", Run, Pending, 1) => "waiting | a3 on n1 is pending",
            "running": s.and("db", "n1") => "settling | db has started, as allocation a3 on n1. | !Only",
            "short": s.and("db", "n1").scale("db", 2) => "settling | Only 1 of its 2 run",
            "it cannot mount": s.and("db", "n1").event("a3", "Setup Failure: no disk", 1).fail("a3", 1)
                => "missed | failed before it could start: no disk",
            "it is restarted":
                s.and("db", "n1").event("a3", "Started", 9).event("a3", "Terminated: Exit Code: 1", 8).event("a3", "Restarting", 8).event("a3", "Started", 1)
                => "missed | started, and failed again: Exit Code: 1",
            "it has exited": s.and("db", "n1").set("a3", Run, Complete, 1) => "waiting | is complete",
            "a batch is done": s.make("db", JobKind::Batch).and("db", "n1").set("a3", Run, Complete, 1) => "settling",
            "stopped": s.stop_job("db") => "missed | stopped meanwhile",
            "unread": s.and("db", "n1").hide_spec("db") => "waiting | cannot be read",
        );
        let mut refused = failed.clone();
        let again = goal(
            refused.refuse("db", "CSI words", 99),
            Intent::EvaluateJob(job("db")),
        );
        assert_eq!(
            mismatch("an old refusal", &refused.progress(&again), "waiting"),
            None
        );
    }

    #[test]
    fn a_plugin_is_up_once_the_successor_is_healthy() {
        let replaced = goal(&Scene::usual(), Intent::ReplaceAllocation(alloc("a1")));
        cases!(s = Scene::usual().end("a1", 5), s.progress(&replaced);
            "another node's": s.and("nodes", "n0") => "waiting | has not placed",
            "refused": s.refuse("nodes", "CSI words", 1) => "waiting | refused",
            "sick": s.and("nodes", "n1").fail_probe(Role::Node, "n1", 1) => "waiting | is failing its probe",
            "another is sick": s.and("nodes", "n1").fail_probe(Role::Node, "n0", 1) => "settling | nodes is healthy",
        );
    }
}
