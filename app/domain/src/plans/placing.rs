//! Having Nomad place jobs. A repair ends with this, because a blocked evaluation stays blocked after its volume is free.

use super::blocker::Blocker;
use super::call::{self, Call};
use super::goal::Goal;
use super::plan::Plan;
use super::reaper;
use super::safety::Settled;
use super::step::Step;
use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::facts::JobKind;
use crate::names::Ref;
use crate::report::Report;
use crate::state::JobReport;
use crate::table::HashSet;
use crate::text::Sentence;

/// A release takes a fraction of a second when the plugin works.
pub const RELEASE_SECONDS: i64 = 30;
/// A client retries a refused claim up to a minute later.
pub const START_SECONDS: i64 = 90;

/// Ends a plan that wakes the reaper. `own` is its target, where that is free for a job by then.
pub fn after_release(plan: &mut Plan, report: &Report, own: Option<&Ref>) {
    if plan.is_only_tried {
        return;
    }
    let freed: Vec<_> = reaper::reach(report)
        .filter(|(volume, _)| volume.this != plan.target)
        .collect();
    let settled = Settled::by(&plan.steps, report);
    let first = waiting_for(plan, report, &settled, |volume| own == Some(volume));
    let freed_volumes: HashSet<_> = freed.iter().map(|(volume, _)| &volume.this).collect();
    let mut others = waiting_for(plan, report, &settled, |volume| {
        freed_volumes.contains(volume)
    });
    // One that also waits for another freed volume is placed once both are free.
    let first: Vec<_> = first
        .into_iter()
        .filter(|job| !others.contains(job))
        .collect();
    others.retain(|job| {
        own.is_some()
            || report
                .jobs
                .get(job)
                .is_some_and(|job| !job.volumes.contains(&plan.target))
    });

    plan.steps.extend(first.iter().map(evaluate));
    let wanted = freed.iter().filter(|(volume, _)| {
        volume
            .jobs
            .iter()
            .any(|job| others.binary_search(job).is_ok())
    });
    let (volumes, holders): (Vec<_>, Vec<_>) = wanted
        .map(|(volume, claim)| (&volume.this, claim.allocation.clone()))
        .unzip();
    if !others.is_empty() {
        let wait = Step::new(say!(
            "Wait for Nomad to release {} too",
            Sentence::list(Ref::by_name(volumes))
        ));
        plan.steps.push(
            wait.until(Goal::HoldersLetGo(holders), RELEASE_SECONDS)
                .optional(),
        );
    }
    plan.steps.extend(others.iter().map(evaluate));
    plan.steps.extend(watch(
        &first,
        Goal::VolumeInUse {
            volume: plan.target.clone(),
            jobs: first.clone(),
        },
    ));
    plan.steps
        .extend(watch(&others, Goal::JobsRunning(others.clone())));
}

/// The jobs that wait for a chosen volume, and that the operator may be asked to place, in their order.
pub fn waiting_for(
    plan: &mut Plan,
    report: &Report,
    settled: &Settled,
    is_chosen: impl Fn(&Ref) -> bool,
) -> Vec<Ref> {
    let waiting = report
        .jobs
        .iter()
        .filter(|job| job.waiting_for.iter().any(&is_chosen));
    let (placed, held): (Vec<_>, Vec<_>) = waiting.partition(|job| {
        let may_be_called = plan.access.reads(&job.this) && call::is_routable(&job.this);
        may_be_called && settled.allows(report, &Call::EvaluateJob(job.this.clone()))
    });
    for line in held
        .iter()
        .map(|job| say!("Job {} waits too, and is not placed by this.", &job.this))
    {
        plan.affected
            .extend((!plan.affected.contains(&line)).then_some(line));
    }
    placed.into_iter().map(|job| job.this.clone()).collect()
}

pub fn evaluate(job: &Ref) -> Step {
    let again = Remedy::action(
        say!("{} has not been placed.", job),
        Action::EvaluateJob,
        job,
    );
    Step::new(say!("Have Nomad place {}", job))
        .calling(Call::EvaluateJob(job.clone()))
        .optional()
        .or_try(again)
}

pub fn watch(jobs: &[Ref], goal: Goal) -> Option<Step> {
    let advice = Remedy::advice(say!("See what else holds up {}.", Sentence::list(jobs)));
    let step = Step::new(say!("Watch {} start", Sentence::list(jobs))).until(goal, START_SECONDS);
    (!jobs.is_empty()).then(|| step.optional().or_try(advice))
}

/// Whether an evaluation has anything to place. A system allocation that was stopped or collected leaves no count behind.
pub fn has_vacancy(report: &Report, job: &JobReport) -> bool {
    let mut placed = report.allocations.pick(&job.allocations);
    placed.retain(|alloc| alloc.facts.is_wanted() && !alloc.facts.client.is_terminal());
    let Some(facts) = report.facts.jobs.get(&job.this.key()) else {
        return false;
    };
    let taken: HashSet<_> = placed.iter().map(|alloc| &alloc.facts.node).collect();
    let mut vacant = report
        .facts
        .nodes
        .values()
        .filter(|node| node.takes_work() && !taken.contains(&node.id));
    let fits = |node| {
        facts.groups().iter().any(|group| {
            group.count > 0 && report.facts.admits(facts, group, node, None) != Some(false)
        })
    };
    placed.len() < job.wanted
        || job.job_kind == JobKind::System && facts.wants_to_run() && vacant.any(|node| fits(node))
}

/// Blocks where nothing could start, because a claim whose holder has exited keeps it out.
pub fn require_no_dead_claim(plan: &mut Plan, report: &Report, volumes: &[Ref]) {
    for volume in report.volumes.pick(volumes) {
        for claim in volume
            .dead_claims()
            .filter(|claim| volume.is_barred_by(claim) && !claim.may_be_writing)
        {
            plan.block(Blocker::ClaimInUse {
                volume: &volume.this,
                claim,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn the_jobs_of_every_freed_volume_are_placed() {
        let both = |s: &mut Scene| {
            s.group("web").volumes.push(VolumeRequest {
                source: "db".into(),
                ..Default::default()
            })
        };
        let two_dead = Scene::usual()
            .end("a2", 99)
            .writer("web", "n1")
            .end("a3", 99)
            .clone();
        cases!(s = two_dead, s.planned(&detach("db"));
            "both wait": () => "allowed | place db | release web too [] optional | place web | Watch db start | Watch web start",
            "the other is stopped": s.stop_job("web") => "allowed | place db | !too | !place web",
            "the other runs": s.set("a3", Run, Running, 99) => "allowed | !too | !place web",
            "one waits for both": s.with(both) => "allowed | release web too | Watch web start | Watch db start",
            "a third is not wanted": s.writer("x", "n1").end("a4", 99).stop_job("x") => "allowed | release web too",
            "its twin is written": s.twin("twin").and("twin", "n1") => "disk-claimed",
            "its twin is read": s.twin("twin").and("twin", "n1").claims("twin")[0].mode = ClaimMode::Read => "allowed | place db",
            "its twin's writer has exited": s.twin("twin").and("twin", "n1").end("a4", 99) => "two-would-start",
            "and its job is stopped": s.twin("twin").and("twin", "n1").end("a4", 99).stop_job("twin") => "allowed | place db",
            "a task has it without a claim": s.asker("x", "db").and("x", "n1").event("a4", "Started", 500).release("a4") => "still-runs",
            "its ID is a route": s.asker("x/scale", "db") => "allowed | x/scale waits too, and is not placed | !place x",
        );
        cases!(s = two_dead, s.planned(&Intent::ForceDeregisterVolume(volume("db")));
            "deregistered": () => "allowed, warns secrets-lost, warns nothing-detached | place web | !place db",
            "one needs that too": s.with(both) => "allowed, warns secrets-lost, warns nothing-detached | !place",
        );
        cases!(s = Scene::usual().end("a2", 99), s.planned_by(&default_only(), &detach("db"));
            "hidden": s.writer("covert", "n1").end("covert3", 99) => "allowed | place db | !hidden job",
        );
        cases!(s = Scene::with_lost_writer().writer("web", "n1").end("a3", 99), s.planned(&detach("web"));
            "its other volume is in doubt": s.with(both) => "writer-in-doubt",
        );
    }
}
