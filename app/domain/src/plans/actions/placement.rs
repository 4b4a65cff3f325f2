//! The steps that have Nomad place waiting jobs. A repair ends with them, because a blocked
//! evaluation stays blocked after its volume is free.

use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::facts::{Job, JobKind, Node};
use crate::health::Health;
use crate::names::{Kind, Ref, is_placeholder_id};
use crate::plans::blocker::Blocker;
use crate::plans::guards::{EarlierSteps, claims_it_would_free};
use crate::plans::plan::Plan;
use crate::plans::runs::Review;
use crate::plans::steps::{Call, Goal, Startup, Step, is_routable};
use crate::report::Report;
use crate::state::{ClaimReport, JobReport, VolumeReport};
use crate::table::HashSet;
use crate::text::Sentence;

/// A release takes a fraction of a second when the plugin works.
pub const RELEASE_SECONDS: i64 = 30;
/// A client retries a refused claim up to a minute later.
const WATCH_SECONDS: i64 = 90;
/// An image must be pulled, a refused claim is retried up to a minute later, and a plugin takes
/// half a minute to register.
const STARTUP_SECONDS: i64 = 180;

/// What the steps so far do to the volume that is the plan's target.
#[derive(Clone, Copy, PartialEq)]
pub enum TargetVolume {
    /// It is registered and free, so the jobs that wait for it can start.
    Free,
    /// It is deregistered, so no job that needs it can start.
    Gone,
}

/// Ends a plan that wakes the reaper. It places the jobs that wait for the target, then those that
/// wait for any other volume that the reaper frees, and then watches them all start.
pub fn place_waiting_jobs(plan: &mut Plan, report: &Report, target_volume: TargetVolume) {
    if plan.first_blocker_only {
        return;
    }
    let target = plan.target.clone();
    let earlier = EarlierSteps::of(&plan.steps, report);
    let other_claims: Vec<_> = claims_it_would_free(report)
        .filter(|(volume, _)| volume.this != target)
        .collect();
    let other_volumes: HashSet<_> = other_claims
        .iter()
        .map(|(volume, _)| &volume.this)
        .collect();

    let mut own_jobs = match target_volume {
        TargetVolume::Free => jobs_to_place(plan, report, &earlier, |volume| *volume == target),
        TargetVolume::Gone => Vec::new(),
    };
    let mut other_jobs = jobs_to_place(plan, report, &earlier, |volume| {
        other_volumes.contains(volume)
    });
    // A job that waits for the target and for another freed volume is placed once both are free.
    own_jobs.retain(|job| !other_jobs.contains(job));
    if target_volume == TargetVolume::Gone {
        other_jobs.retain(|job| runs_without(report, job, &target));
    }

    plan.steps.extend(own_jobs.iter().map(evaluate));
    if !other_jobs.is_empty() {
        plan.steps
            .push(wait_for_release(&other_claims, &other_jobs));
        plan.steps.extend(other_jobs.iter().map(evaluate));
    }
    if !own_jobs.is_empty() {
        let goal = Goal::VolumeInUse {
            volume: target,
            jobs: own_jobs.clone(),
        };
        plan.steps.push(watch_start(&own_jobs, goal));
    }
    if !other_jobs.is_empty() {
        let goal = Goal::JobsRunning(other_jobs.clone());
        plan.steps.push(watch_start(&other_jobs, goal));
    }
}

/// The jobs that wait for a volume for which `is_freed` is true, and that this plan may place. The
/// plan gets a line for each waiting job that it must leave out. The jobs are in the order of the
/// report, which is sorted.
pub fn jobs_to_place(
    plan: &mut Plan,
    report: &Report,
    earlier: &EarlierSteps,
    is_freed: impl Fn(&Ref) -> bool,
) -> Vec<Ref> {
    let mut jobs = Vec::new();
    for job in report.jobs.iter() {
        if !job.waiting_for.iter().any(&is_freed) {
            continue;
        }
        let job = &job.this;
        if plan.access.reads(job)
            && is_routable(job)
            && earlier.allow(report, &Call::EvaluateJob(job.clone()))
        {
            jobs.push(job.clone());
            continue;
        }
        let line = say!("Job {} waits too, and is not placed by this.", job);
        if !plan.affected.contains(&line) {
            plan.affected.push(line);
        }
    }
    jobs
}

fn runs_without(report: &Report, job: &Ref, volume: &Ref) -> bool {
    report
        .jobs
        .get(job)
        .is_some_and(|job| !job.volumes.contains(volume))
}

/// Waits for the release of those of the claims that are on a volume of one of the jobs. `jobs` is
/// sorted.
fn wait_for_release(claims: &[(&VolumeReport, &ClaimReport)], jobs: &[Ref]) -> Step {
    let mut volumes = Vec::new();
    let mut holders = Vec::new();
    for (volume, claim) in claims {
        if volume
            .jobs
            .iter()
            .any(|job| jobs.binary_search(job).is_ok())
        {
            volumes.push(&volume.this);
            holders.push(claim.allocation.clone());
        }
    }
    let volumes = Sentence::list(Ref::by_name(volumes));
    Step::new(say!("Wait for Nomad to release {} too", volumes))
        .until(Goal::HoldersReleased(holders), RELEASE_SECONDS)
        .optional()
}

/// An optional step that has Nomad evaluate the job.
pub fn evaluate(job: &Ref) -> Step {
    Step::new(say!("Have Nomad place {}", job))
        .calling(Call::EvaluateJob(job.clone()))
        .optional()
        .or_try(offer_to_evaluate(job))
}

fn offer_to_evaluate(job: &Ref) -> Remedy {
    let text = say!("{} has not been placed.", job);
    Remedy::action(text, Action::EvaluateJob, job)
}

/// An optional step that waits for the jobs to start.
pub fn watch_start(jobs: &[Ref], goal: Goal) -> Step {
    let advice = Remedy::advice(say!("See what else holds up {}.", Sentence::list(jobs)));
    Step::new(say!("Watch {} start", Sentence::list(jobs)))
        .until(goal, WATCH_SECONDS)
        .optional()
        .or_try(advice)
}

/// Makes the step wait until the job's new allocations are up, and fail if they do not come up.
pub fn until_started(step: Step, job: &Ref, startup: Startup) -> Step {
    let advice = "Fix the cause, on the host or in the job, before you try again. The page of {} has the evidence, and can \
                  purge a job that is not wanted.";
    step.until(Goal::Started(startup), STARTUP_SECONDS)
        .or_try(Remedy::advice(say!(advice, job)))
}

/// Whether an evaluation of the job would have anything to place.
pub fn lacks_allocations(report: &Report, job: &JobReport) -> bool {
    let Some(facts) = report.facts.jobs.get(&job.this.key()) else {
        return false;
    };
    let mut placed = report.allocations.pick(&job.allocations);
    placed.retain(|alloc| alloc.facts.is_wanted() && !alloc.facts.client.is_terminal());
    if placed.len() < job.wanted {
        return true;
    }
    // A system allocation that was stopped or collected leaves no count behind, so look for a node
    // that lacks one.
    if job.job_kind != JobKind::System || !facts.wants_to_run() {
        return false;
    }
    let taken: HashSet<_> = placed.iter().map(|alloc| &alloc.facts.node).collect();
    report
        .facts
        .nodes
        .values()
        .any(|node| node.takes_work() && !taken.contains(&node.id) && may_fit(report, facts, node))
}

fn may_fit(report: &Report, job: &Job, node: &Node) -> bool {
    job.groups()
        .iter()
        .any(|group| group.count > 0 && report.facts.admits(job, group, node, None) != Some(false))
}

/// Blocks the plan if a claim whose holder has exited would keep a new allocation off one of the
/// volumes. The guard for disks does not see such a claim, because it has no writer.
pub fn require_no_dead_claim(plan: &mut Plan, report: &Report, volumes: &[Ref]) {
    for volume in report.volumes.pick(volumes) {
        for claim in volume.dead_claims() {
            if volume.is_barred_by(claim) && !claim.may_be_writing {
                plan.block(Blocker::ClaimInUse {
                    volume: &volume.this,
                    claim,
                });
            }
        }
    }
}

/// Says how far each job has come that the run was to place, or whose allocation it was to replace.
pub fn review(review: &mut Review) {
    let (run, report) = (review.run, review.report);
    let called = run
        .plan
        .steps
        .iter()
        .filter_map(|step| step.object.as_ref());
    let mut jobs: Vec<_> = called
        .filter(|object| object.kind == Kind::Job && !is_placeholder_id(&object.id))
        .collect();
    if let Some(replaced) = report.allocations.get(review.target) {
        jobs.push(&replaced.job);
    }
    for id in Ref::by_name(jobs) {
        match report.jobs.get(id).filter(|job| !job.status.is_over()) {
            None => review.done(say!("{} is no longer meant to run.", id)),
            Some(job) if lacks_allocations(report, job) => review.offer(offer_to_evaluate(id)),
            Some(job) if is_up(job) => review.done(say!("{} is running.", id)),
            Some(_) => review.wait_for(say!("{} is placed, and is not up yet.", id)),
        }
    }
}

/// A plugin's job is up only once it is healthy. Any other job may be degraded.
fn is_up(job: &JobReport) -> bool {
    let is_healthy_enough = if job.plugins.is_empty() {
        job.health != Health::Down
    } else {
        job.health == Health::Healthy
    };
    job.running >= job.wanted && is_healthy_enough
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
            "one waits for both": s.with(both) => "allowed | release web too | Watch web start | Watch db start",
            "a third is not wanted": s.writer("x", "n1").end("a4", 99).stop_job("x") => "allowed | release web too",
            "its twin is written": s.twin("twin").and_place("twin", "n1") => "disk-claimed",
            "its twin is read": s.twin("twin").and_place("twin", "n1").claims("twin")[0].mode = ClaimMode::Read => "allowed | place db",
            "its twin's writer has exited": s.twin("twin").and_place("twin", "n1").end("a4", 99) => "two-would-start",
            "and its job is stopped": s.twin("twin").and_place("twin", "n1").end("a4", 99).stop_job("twin") => "allowed | place db",
            "a task has it without a claim": s.job_asking_for("x", "db").and_place("x", "n1").event("a4", "Started", 500).release("a4") => "still-runs",
            "its ID is a route": s.job_asking_for("x/scale", "db") => "allowed | x/scale waits too, and is not placed",
        );
        let after_release = |s: &Scene| {
            let mut plan = s.plan(&detach("db"));
            plan.steps.drain(..3);
            outline_steps(&plan)
        };
        cases!(s = two_dead, after_release(&s);
            "both wait": () => "EvaluateJob db, HoldersReleased, EvaluateJob web, VolumeInUse, JobsRunning",
            "the other is stopped": s.stop_job("web") => "EvaluateJob db, VolumeInUse",
            "the other runs": s.set("a3", Run, Running, 99) => "EvaluateJob db, VolumeInUse",
            "its ID is a route": s.stop_job("web").job_asking_for("x/scale", "db") => "EvaluateJob db, VolumeInUse",
        );
        cases!(s = two_dead, outline_steps(&s.plan(&Intent::new(Action::ForceDeregisterVolume, volume("db"))));
            "deregistered": () => "Deregister db, HoldersReleased, EvaluateJob web, JobsRunning",
            "one needs that too": s.with(both) => "Deregister db",
        );
        cases!(s = Scene::usual().end("a2", 99), s.planned_by(&default_only(), &detach("db"));
            "hidden": s.writer("covert", "n1").end("covert3", 99) => "allowed | place db | !hidden job",
        );
        cases!(s = Scene::with_lost_writer().writer("web", "n1").end("a3", 99), s.planned(&detach("web"));
            "its other volume is in doubt": s.with(both) => "writer-in-doubt",
        );
    }
}
