//! The goal of a step that has Nomad place a job: the new allocations run, or for a plugin are
//! healthy.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::progress::Progress;
use crate::facts::{Allocation, Evaluation, PlacementFailure};
use crate::names::Ref;
use crate::report::Report;
use crate::state::{AllocationReport, JobReport, Phase};
use crate::text::Sentence;

/// A task that cannot work still runs for a moment, so a start counts only once it has lasted this
/// long.
const SETTLES: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Startup {
    pub(super) job: Ref,
    /// The ID of the evaluation that the plan's own call made, once Nomad's reply has named it.
    pub(super) own_evaluation: Option<String>,
    earlier_allocations: BTreeSet<Ref>,
    earlier_evaluations: BTreeSet<String>,
    /// If this is set, only the successor of this allocation counts.
    replaces: Option<Box<Allocation>>,
}

impl Startup {
    /// Notes what the job has now, so that [`Self::progress`] can tell what is new.
    pub fn of(report: &Report, job: &JobReport, replaces: Option<&Allocation>) -> Self {
        Self {
            job: job.this.clone(),
            own_evaluation: None,
            earlier_allocations: job.allocations.iter().cloned().collect(),
            earlier_evaluations: evaluations(report, &job.this)
                .map(|evaluation| evaluation.id.clone())
                .collect(),
            replaces: replaces.cloned().map(Box::new),
        }
    }

    pub(super) fn progress(&self, report: &Report) -> Progress {
        let job = match report.jobs.get(&self.job) {
            Some(job) if !job.status.is_over() => job,
            _ => return Progress::Missed(say!("{} has been stopped meanwhile.", &self.job)),
        };
        let new = self.new_allocations(report, job);
        if let Some(failure) = new.iter().find_map(|alloc| why_failed(alloc)) {
            return Progress::Missed(failure);
        }
        if let Some(left) = new.iter().find_map(|alloc| why_not_up(report, alloc)) {
            return Progress::Waiting(left);
        }
        if !new.is_empty() {
            return Progress::Settling(SETTLES, describe_start(job, &new));
        }
        match self.refusal(report) {
            None => Progress::Waiting(say!("Nomad has not placed {} yet.", &job.this)),
            // The scheduler refuses a replacement until the old allocation has released its claim,
            // so keep waiting.
            Some(refusal) if self.replaces.is_some() => Progress::Waiting(refusal),
            Some(refusal) => Progress::Missed(refusal),
        }
    }

    fn new_allocations<'a>(
        &self,
        report: &'a Report,
        job: &JobReport,
    ) -> Vec<&'a AllocationReport> {
        let ids = job
            .allocations
            .iter()
            .filter(|id| !self.earlier_allocations.contains(id));
        let mut new = report.allocations.pick(ids);
        if let Some(old) = &self.replaces {
            new.retain(|alloc| alloc.facts.slot() == old.slot());
        }
        new
    }

    /// Why the scheduler has not placed the job, if it has said.
    fn refusal(&self, report: &Report) -> Option<Sentence> {
        let failure = self.placement_failure(report)?;
        Some(match failure.csi_reasons.first() {
            Some(reason) if failure.nodes_exhausted == 0 => {
                say!(
                    "Nomad's scheduler refused to place {}: {}.",
                    &self.job,
                    reason
                )
            }
            _ => say!(
                "Nomad's scheduler found no node that suits {} and has room.",
                &self.job
            ),
        })
    }

    /// The plan's own evaluation is the answer to its call, so it comes first. Any other new
    /// evaluation counts too, because the reply that names the plan's own can be lost, and Nomad
    /// can drop it in favour of a later one.
    fn placement_failure<'a>(&'a self, report: &'a Report) -> Option<&'a PlacementFailure> {
        if let Some(id) = &self.own_evaluation
            && let Some(own) = report.facts.evaluations.get(id)
            && let Some(failure) = own.failures.values().next()
        {
            return Some(failure);
        }
        evaluations(report, &self.job)
            .filter(|evaluation| !self.earlier_evaluations.contains(&evaluation.id))
            .find_map(|evaluation| evaluation.failures.values().next())
    }
}

fn evaluations<'a>(report: &'a Report, job: &'a Ref) -> impl Iterator<Item = &'a Evaluation> {
    report
        .facts
        .evaluations
        .values()
        .map(AsRef::as_ref)
        .filter(|evaluation| evaluation.job == job.key())
}

fn describe_start(job: &JobReport, new: &[&AllocationReport]) -> Sentence {
    let state = if job.plugins.is_empty() {
        "has started"
    } else {
        "is healthy"
    };
    let each = new
        .iter()
        .map(|alloc| say!("allocation {} on {}", &alloc.this, &alloc.node));
    let started = say!("{} {}, as {}.", &job.this, state, Sentence::list(each));
    if job.running < job.wanted {
        return started.then(format!(" Only {} of its {} run.", job.running, job.wanted));
    }
    started
}

/// A task that its client restarts has failed too, though Nomad does not yet call its allocation
/// failed.
fn why_failed(alloc: &AllocationReport) -> Option<Sentence> {
    let facts = &alloc.facts;
    let has_failed = matches!(alloc.phase, Phase::Failed | Phase::Lost)
        || facts.last_event("Restarting").is_some();
    if !has_failed {
        return None;
    }
    let how = match facts.started_at() {
        Some(_) => "started, and failed again",
        None => "failed before it could start",
    };
    let why = match facts.trouble().or(facts.last_event("Terminated")) {
        Some(event) => format!(": {}", event.message),
        None => String::new(),
    };
    Some(say!(
        "Allocation {} on {} {}{}.",
        &alloc.this,
        &alloc.node,
        how,
        why
    ))
}

fn why_not_up(report: &Report, alloc: &AllocationReport) -> Option<Sentence> {
    let state = match alloc.phase {
        Phase::Running => state_of_sick_instance(report, alloc)?,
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

/// The state of a plugin instance that the allocation runs and that does not serve yet.
fn state_of_sick_instance(report: &Report, alloc: &AllocationReport) -> Option<String> {
    for plugin in report.plugins.pick(&alloc.plugins) {
        for (_, instance) in plugin.instances() {
            if instance.allocation.as_ref() == Some(&alloc.this) && !instance.is_serving() {
                return Some(instance.state.to_string());
            }
        }
    }
    None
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
        let started = goal(&failed, Intent::new(Action::EvaluateJob, job("db")));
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
            "pending": s.and_place("db", "n1").set("a3", Run, Pending, 1) => "waiting | a3 on n1 is pending",
            "running": s.and_place("db", "n1") => "settling | db has started, as allocation a3 on n1.",
            "short": s.and_place("db", "n1").scale("db", 2) => "settling | Only 1 of its 2 run",
            "it cannot mount": s.and_place("db", "n1").event("a3", "Setup Failure: no disk", 1).fail("a3", 1)
                => "missed | failed before it could start: no disk",
            "it is restarted":
                s.and_place("db", "n1").event("a3", "Started", 9).event("a3", "Terminated: Exit Code: 1", 8).event("a3", "Restarting", 8).event("a3", "Started", 1)
                => "missed | started, and failed again: Exit Code: 1",
            "it has exited": s.and_place("db", "n1").set("a3", Run, Complete, 1) => "waiting | is complete",
            "a batch is done": s.set_job_kind("db", JobKind::Batch).and_place("db", "n1").set("a3", Run, Complete, 1) => "settling",
            "stopped": s.stop_job("db") => "missed | stopped meanwhile",
            "unread": s.and_place("db", "n1").hide_spec("db") => "waiting | cannot be read",
        );
        assert_eq!(
            failed.clone().and_place("db", "n1").progress(&started),
            "settling | db has started, as allocation a3 on n1."
        );
        let mut refused = failed.clone();
        let again = goal(
            refused.refuse("db", "CSI words", 99),
            Intent::new(Action::EvaluateJob, job("db")),
        );
        assert_eq!(
            mismatch("an old refusal", &refused.progress(&again), "waiting"),
            None
        );
    }

    #[test]
    fn a_refusal_is_quoted_from_the_evaluation_that_the_call_made() {
        let mut scene = Scene::usual().fail("a2", 99).release("a2").clone();
        let plan = scene.plan(&Intent::new(Action::EvaluateJob, job("db")));
        let mut own = scene.refuse("db", "own words", 1).evaluation("db").clone();
        own.id = "own".into();
        scene.facts.evaluations.insert("own".into(), own.into());
        scene.refuse("db", "other words", 2);
        let outline = |reply: Option<(&str, &str)>| {
            let mut plan = plan.clone();
            if let Some((evaluated, id)) = reply {
                let (job, id) = (job(evaluated), id.into());
                plan.pass_on(0, &plans::CallResult::Evaluation { job, id });
            }
            scene.progress(plan.steps[0].work.goal.as_ref().unwrap())
        };
        cases!(reply = Some(("db", "own")), outline(reply);
            "the reply names it": () => "missed | db: own words",
            "the reply was lost": reply = None => "missed | db: other words",
            "Nomad dropped it": reply = Some(("db", "dropped")) => "missed | db: other words",
            "the call was for another job": reply = Some(("web", "own")) => "missed | db: other words",
        );
    }

    #[test]
    fn a_plugin_is_up_once_the_successor_is_healthy() {
        let replaced = goal(
            &Scene::usual(),
            Intent::new(Action::ReplaceAllocation, alloc("a1")),
        );
        cases!(s = Scene::usual().end("a1", 5), s.progress(&replaced);
            "another node's": s.and_place("nodes", "n0") => "waiting | has not placed",
            "refused": s.refuse("nodes", "CSI words", 1) => "waiting | refused",
            "sick": s.and_place("nodes", "n1").fail_probe(Role::Node, "n1", 1) => "waiting | is failing its probe",
            "another is sick": s.and_place("nodes", "n1").fail_probe(Role::Node, "n0", 1) => "settling | nodes is healthy",
        );
    }
}
