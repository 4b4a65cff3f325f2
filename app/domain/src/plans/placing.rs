//! Having Nomad place jobs. A repair ends with this, because a blocked evaluation stays blocked after its volume is free.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use super::blocker::Blocker;
use super::call::{self, Call};
use super::goal::Goal;
use super::plan::Plan;
use super::step::Step;
use super::{mounted, reaper};
use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::facts::{ClaimMode, JobKind};
use crate::memory::LostWriter;
use crate::names::Ref;
use crate::report::Report;
use crate::state::{ClaimReport, ClaimState, JobReport, VolumeReport};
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
    let freed: Vec<_> = reaper::reach(report).filter(|(volume, _)| volume.this != plan.target).collect();
    let first = waiting_for(plan, report, |volume| own == Some(volume));
    let freed_volumes: HashSet<_> = freed.iter().map(|(volume, _)| &volume.this).collect();
    let mut others = waiting_for(plan, report, |volume| freed_volumes.contains(volume));
    // One that also waits for another freed volume is placed once both are free.
    let first: Vec<_> = first.into_iter().filter(|job| !others.contains(job)).collect();
    others.retain(|job| own.is_some() || report.jobs.get(job).is_some_and(|job| !job.volumes.contains(&plan.target)));

    plan.steps.extend(first.iter().map(evaluate));
    let wanted = freed.iter().filter(|(volume, _)| volume.jobs.iter().any(|job| others.binary_search(job).is_ok()));
    let (volumes, holders): (Vec<_>, Vec<_>) =
        wanted.map(|(volume, claim)| (&volume.this, claim.allocation.clone())).unzip();
    if !others.is_empty() {
        let wait = Step::new(say!("Wait for Nomad to release {} too", Sentence::list(Ref::by_name(volumes))));
        plan.steps.push(wait.until(Goal::HoldersLetGo(holders), RELEASE_SECONDS).optional());
    }
    plan.steps.extend(others.iter().map(evaluate));
    plan.steps.extend(watch(&first, Goal::VolumeInUse { volume: plan.target.clone(), jobs: first.clone() }));
    plan.steps.extend(watch(&others, Goal::JobsRunning(others.clone())));
}

/// The jobs that wait for a chosen volume, and that the operator may be asked to place, in their order.
pub fn waiting_for(plan: &mut Plan, report: &Report, is_chosen: impl Fn(&Ref) -> bool) -> Vec<Ref> {
    let waiting = report.jobs.iter().filter(|job| job.waiting_for.iter().any(&is_chosen));
    let vouched: HashSet<_> = plan.vouches_for.iter().collect();
    let written = LazyCell::new(|| written_past_claims(&vouched, report));
    let (placed, held): (Vec<_>, Vec<_>) = waiting.partition(|job| {
        let is_unaccounted = |claim: &ClaimReport| {
            let is_out_of_sight =
                !claim.holder_exists || claim.state.is_dead() || claim.state == ClaimState::Unreachable;
            is_out_of_sight && !claim.holder_exited && !vouched.contains(&claim.allocation)
        };
        let in_doubt =
            job.waiting_for.iter().any(|volume| lost_writer_of(report, volume).is_some() || written.contains(volume))
                || report
                    .volumes
                    .pick(&job.waiting_for)
                    .iter()
                    .any(|it| it.claims.iter().any(|claim| it.is_barred_by(claim) && is_unaccounted(claim)));
        !in_doubt && plan.access.reads(&job.this) && call::is_routable(&job.this)
    });
    for line in held.iter().map(|job| say!("Job {} waits too, and is not placed by this.", &job.this)) {
        plan.affected.extend((!plan.affected.contains(&line)).then_some(line));
    }
    placed.into_iter().map(|job| job.this.clone()).collect()
}

/// The single-writer volumes whose disk has a writer that their own claims do not show.
fn written_past_claims<'a>(vouched: &HashSet<&Ref>, report: &'a Report) -> BTreeSet<&'a Ref> {
    let may_write = |claim: &ClaimReport| {
        claim.mode == ClaimMode::Write && !claim.holder_exited && !vouched.contains(&claim.allocation)
    };
    let mut writers = BTreeMap::<_, Vec<_>>::new();
    for (volume, _) in report.claims().filter(|(_, claim)| may_write(claim)) {
        writers.entry(volume.spec().disk()).or_default().push(&volume.this);
    }
    writers.remove(&None);
    let by_twin = report
        .volumes
        .iter()
        .filter(|it| writers.get(&it.spec().disk()).is_some_and(|all| all.iter().any(|other| **other != it.this)));
    let unclaimed =
        report.users().filter(|(volume, user)| !user.phase.has_ended() && volume.claim_of(&user.this).is_none());
    let by_mount = report.volumes.iter().filter(|it| !mounted::beside_new_writer(report, it, None).is_empty());
    by_twin
        .chain(by_mount)
        .chain(unclaimed.map(|(volume, _)| volume))
        .filter(|it| it.single_writer)
        .map(|it| &it.this)
        .collect()
}

pub fn evaluate(job: &Ref) -> Step {
    let again = Remedy::action(say!("{} has not been placed.", job), Action::EvaluateJob, job);
    Step::new(say!("Have Nomad place {}", job)).calling(Call::EvaluateJob(job.clone())).optional().or_try(again)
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
    let Some(facts) = report.facts.jobs.get(&job.this.key()) else { return false };
    let taken: HashSet<_> = placed.iter().map(|alloc| &alloc.facts.node).collect();
    let mut vacant = report.facts.nodes.values().filter(|node| node.takes_work() && !taken.contains(&node.id));
    let fits = |node| {
        facts
            .groups()
            .iter()
            .any(|group| group.count > 0 && report.facts.admits(facts, group, node, None) != Some(false))
    };
    placed.len() < job.wanted
        || job.job_kind == JobKind::System && facts.wants_to_run() && vacant.any(|node| fits(node))
}

/// Blocks where a task started with these volumes could write beside one that Nomad does not hold it back for.
pub fn forbid_second_writer(plan: &mut Plan, report: &Report, volumes: &[Ref]) {
    for volume in report.volumes.pick(volumes) {
        // Its mode went with the writer's claim, so this comes first.
        if let Some(lost) = lost_writer_of(report, &volume.this) {
            plan.block(Blocker::WriterInDoubt { volume: &volume.this, lost });
        }
        if !volume.single_writer {
            continue;
        }
        let is_in_the_way =
            |claim: &&ClaimReport| claim.state.is_dead() || claim.state != ClaimState::Live && !claim.holder_exited;
        for claim in volume.claims.iter().filter(|claim| volume.is_barred_by(claim)).filter(is_in_the_way) {
            plan.block(Blocker::ClaimInUse { volume: &volume.this, claim });
        }
        let replaced = plan.target.clone();
        plan.block_all(mounted::beside_new_writer(report, volume, Some(&replaced)));
        plan.block_all(mounted::under_strays(report, &volume.this));
        plan.forbid_unclaimed_users(report, &volume.this);
        let is_twin = |other: &&VolumeReport| {
            other.this != volume.this && other.spec().disk().is_some_and(|disk| Some(disk) == volume.spec().disk())
        };
        for twin in report.volumes_on_disk(&volume.spec().external_id).into_iter().filter(is_twin) {
            if twin.claims.iter().any(|claim| claim.mode == ClaimMode::Write) {
                plan.block(Blocker::DiskClaimed { volume: &twin.this });
            }
            plan.block_all(mounted::beside_new_writer(report, twin, None));
        }
    }
}

fn lost_writer_of<'a>(report: &'a Report, volume: &Ref) -> Option<&'a LostWriter> {
    let disk = report.volumes.get(volume).and_then(|it| it.spec().disk());
    let is_its_disk = |lost: &LostWriter| disk == Some((&lost.plugin, &lost.external_id, &lost.context));
    let key = volume.key();
    report.lost_writers.iter().find(|lost| lost.concerns(&key) || is_its_disk(lost))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn the_jobs_of_every_freed_volume_are_placed() {
        let both =
            |s: &mut Scene| s.group("web").volumes.push(VolumeRequest { source: "db".into(), ..Default::default() });
        let two_dead = Scene::usual().end("a2", 99).writer("web", "n1").end("a3", 99).clone();
        cases!(s = two_dead, s.planned(&detach("db"));
            "both wait": () => "allowed | place db | release web too [] optional | place web | Watch db start | Watch web start",
            "the other is stopped": s.stop_job("web") => "allowed | place db | !too | !place web",
            "the other runs": s.set("a3", Run, Running, 99) => "allowed | !too | !place web",
            "one waits for both": s.with(both) => "allowed | release web too | Watch web start | Watch db start",
            "a third is not wanted": s.writer("x", "n1").end("a4", 99).stop_job("x") => "allowed | release web too",
            "its twin is written": s.twin("twin").and("twin", "n1") => "allowed | db waits too | !place db",
            "its twin is read": s.twin("twin").and("twin", "n1").claims("twin")[0].mode = ClaimMode::Read => "allowed | place db",
            "its twin's writer has exited": s.twin("twin").and("twin", "n1").end("a4", 99) => "allowed | place db",
            "a task has it without a claim": s.asker("x", "db").and("x", "n1").event("a4", "Started", 500).release("a4") => "allowed | db waits too | !place db",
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
            "its other volume is in doubt": s.with(both) => "allowed | web waits too | !place web",
        );
    }
}
