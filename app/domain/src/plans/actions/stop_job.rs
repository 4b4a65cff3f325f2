//! `stop-job` and `purge-job`. Neither may stop a plugin while a claim still needs it.

use strum::IntoEnumIterator;

use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::facts::JobStatus;
use crate::health::Health;
use crate::names::Ref;
use crate::plans::blocker::Blocker;
use crate::plans::plan::Plan;
use crate::plans::runs::{Outcome, Review};
use crate::plans::steps::{Call, Goal, Progress, Step};
use crate::report::Report;
use crate::state::{AllocationReport, Disk, JobReport, Phase, PluginReport, VolumeReport};
use crate::table::HashSet;
use crate::text::{Sentence, count};

const MOST_VOLUMES_NAMED: usize = 5;

pub fn plan(plan: &mut Plan, report: &Report) {
    let purge = plan.action == Action::PurgeJob;
    let Some(job) = plan.target_job(report) else {
        return;
    };
    plan.require_routable(&job.this);
    // A consumer may always be stopped, whatever else cannot be read. But only its spec shows that
    // it runs no plugin.
    let facts = report.facts.jobs.get(&job.this.key());
    let is_spec_unread =
        job.health == Health::Unknown && facts.is_none_or(|facts| facts.spec.is_none());
    if purge || !job.plugins.is_empty() || is_spec_unread {
        plan.block_on_gaps(report.gaps_affecting(&job.this));
    }
    let create_index = facts.map(|facts| facts.create_index);
    plan.premises
        .insert(format!("job {create_index:?} {:?}", job.version));
    for plugin in report.plugins.pick(&job.plugins) {
        let volumes = report.volumes_naming(&plugin.this);
        describe_plugin(plan, report, plugin, &volumes);
        keep_plugin_for_claims(plan, job, plugin, &volumes);
    }
    check_own_claims(plan, report, job, purge);

    let mut unfinished = report.allocations.pick(&job.allocations);
    unfinished.retain(|alloc| !alloc.facts.has_ended());
    if purge
        && report
            .facts
            .sticky_claims
            .iter()
            .any(|claim| claim.job == job.this.key())
    {
        let text = "A purge drops its sticky claims. If it is run again, it can start on any host volume of the right name.";
        plan.warn("drops-sticky-claims", text);
    }
    let step = if purge {
        plan_purge(plan, job, &unfinished)
    } else {
        plan_stop(plan, report, job, &unfinished)
    };
    let job = job.this.clone();
    plan.steps.push(step.calling(Call::StopJob { job, purge }));
}

/// Lists the job's claims. A purge is blocked by any that is not dead.
fn check_own_claims(plan: &mut Plan, report: &Report, job: &JobReport, purge: bool) {
    let volumes = report.volumes_naming(&job.this);
    for (volume, claim) in volumes.into_iter().flat_map(VolumeReport::with_claims) {
        if claim.job.as_ref() != Some(&job.this) {
            continue;
        }
        plan.affected.push(say!(
            "It holds {} through {}.",
            &volume.this,
            claim.holder()
        ));
        if purge {
            if !claim.state.is_dead() {
                plan.block(Blocker::ClaimInUse {
                    volume: &volume.this,
                    claim,
                });
            }
            plan.cite_release(report, volume, claim);
        }
    }
}

fn plan_purge(plan: &mut Plan, job: &JobReport, unfinished: &[&AllocationReport]) -> Step {
    if !unfinished.is_empty() {
        let text = say!(
            "Nomad forgets {} on {} without seeing the end. A stuck task runs on unseen.",
            count(unfinished.len(), "unfinished allocation"),
            nodes_of(unfinished)
        );
        plan.warn("forgets-running", text);
    }
    plan.summary = Some(say!(
        "Nomad stops {} and forgets it. Only its job file can bring it back.",
        &job.this
    ));
    let stuck = unfinished
        .iter()
        .filter(|alloc| matches!(alloc.phase, Phase::Stuck | Phase::Unreachable));
    let goal = Goal::JobPurged {
        job: job.this.clone(),
        known: job.allocations.iter().cloned().collect(),
        stuck_on: stuck.map(|alloc| alloc.node.clone()).collect(),
    };
    let advice = "Stop it, let its allocations end, and purge it again.";
    Step::new("Purge it, and watch that it stays gone")
        .until(goal, seconds_to_stop(unfinished))
        .or_try(Remedy::action(advice, Action::StopJob, &job.this))
}

fn plan_stop(
    plan: &mut Plan,
    report: &Report,
    job: &JobReport,
    unfinished: &[&AllocationReport],
) -> Step {
    if unfinished.is_empty() && job.status.is_over() {
        plan.block(Blocker::NothingToDo("is already stopped"));
    } else if job.stuck == unfinished.len() && job.status == JobStatus::Stopped {
        let text = "It is already stopped, and stopping it again does not end a stuck task. End those on {}.";
        plan.warn("already-stopping", say!(text, nodes_of(unfinished)));
    }
    plan.summary = Some(say!(
        "Nomad stops {}, with {}, and keeps its spec.",
        &job.this,
        count(unfinished.len(), "unfinished allocation")
    ));
    let goal = Goal::JobStopped(job.this.clone());
    let mut step = Step::new("Stop it, and wait for its allocations to end")
        .until(goal, seconds_to_stop(unfinished));
    if !unfinished.is_empty() {
        let pages = Sentence::list(unfinished.iter().map(|alloc| &alloc.this));
        let advice = say!(
            "If a task does not stop, its page says how to end it: {}.",
            pages
        );
        step = step.or_try(Remedy::advice(advice));
    }
    step.work.afterwards.extend(how_to_start_again(report, job));
    step
}

fn seconds_to_stop(allocations: &[&AllocationReport]) -> i64 {
    let slowest = allocations
        .iter()
        .map(|alloc| alloc.seconds_to_stop())
        .max();
    slowest.unwrap_or(AllocationReport::STOP_MARGIN)
}

fn nodes_of(allocations: &[&AllocationReport]) -> Sentence {
    Sentence::list(Ref::by_name(allocations.iter().map(|alloc| &alloc.node)))
}

/// A consumer that is stopped only to keep it off a disk with another writer is meant to run again
/// later.
fn how_to_start_again(report: &Report, job: &JobReport) -> Option<Remedy> {
    if job.status.is_over() || job.job_kind.is_batch() {
        return None;
    }
    if !report
        .disks_naming(&job.this)
        .into_iter()
        .any(may_have_two_writers)
    {
        return None;
    }
    let when = "Once no other writer is left on its disk";
    Some(Remedy::start_again(when, &job.this, job.version?))
}

fn may_have_two_writers(disk: &Disk) -> bool {
    disk.one_writer && (disk.is_contested() || disk.doubts().next().is_some())
}

/// Names the plugin and the least healthy of its volumes.
fn describe_plugin(
    plan: &mut Plan,
    report: &Report,
    plugin: &PluginReport,
    volumes: &[&VolumeReport],
) {
    plan.affected.push(say!("It runs plugin {}.", &plugin.this));
    if volumes.is_empty() && report.facts.gaps.is_empty() {
        plan.affected
            .push(say!("No volume is registered with {}.", &plugin.this));
    }
    let worst_first = Health::iter()
        .flat_map(|health| volumes.iter().filter(move |volume| volume.health == health));
    for volume in worst_first.take(MOST_VOLUMES_NAMED) {
        plan.affected
            .push(say!("{} is one of its volumes.", &volume.this));
    }
}

/// The guard for disks protects the holders that run. A claim whose holder has ended needs the
/// plugin too, because only a node instance and a controller can release it.
fn keep_plugin_for_claims(
    plan: &mut Plan,
    job: &JobReport,
    plugin: &PluginReport,
    volumes: &[&VolumeReport],
) {
    if plugin.claims > 0 && plugin.controllers.loses_last_instance(&job.this, None) {
        plan.block(Blocker::LastController {
            plugin: &plugin.this,
        });
    }
    let mut checked_nodes = HashSet::default();
    for (volume, claim) in volumes.iter().flat_map(|volume| volume.with_claims()) {
        if plan.has_enough_blockers() {
            return;
        }
        if !claim.has_consumer()
            && checked_nodes.insert(&claim.node)
            && runs_last_instance(job, plugin, claim.node.as_ref())
        {
            plan.block(Blocker::LastInstance {
                plugin: &plugin.this,
                volume: &volume.this,
                claim,
            });
        }
    }
}

/// Whether the job runs the plugin's last node instance on that node. An unknown node may be any
/// node.
fn runs_last_instance(job: &JobReport, plugin: &PluginReport, node: Option<&Ref>) -> bool {
    let is_last_on = |node: &Ref| plugin.nodes.loses_last_instance(&job.this, Some(node));
    match node {
        Some(node) => is_last_on(node),
        None => plugin
            .nodes
            .instances
            .iter()
            .any(|instance| is_last_on(instance.node())),
    }
}

pub fn review(review: &mut Review) -> Outcome {
    let (run, report, target) = (review.run, review.report, review.target);
    match report.facts.jobs.get(&target.key()) {
        Some(job) if !job.stopped && job.submitted_at > run.started_at => {
            review.done(say!("{} has been submitted anew since.", target));
            return Outcome::Reached;
        }
        Some(job) if run.plan.action == Action::PurgeJob || !job.stopped => {
            let status = job.status.to_string();
            review.offer_again(say!("Nomad still has {} as {}.", target, status));
            return Outcome::NotReached;
        }
        Some(_) => review.done(say!("{} is stopped.", target)),
        None => {
            review.target_is_gone();
        }
    }
    if let Progress::Waiting(left) = Goal::JobStopped(target.clone()).progress(report) {
        review.wait_for(left);
    } else if let Some((_, user)) = report.users_of(target).first() {
        review.wait_for(user.still_there());
    }
    Outcome::Reached
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_consumer_may_always_be_stopped_and_is_purged_only_once_it_has_let_go() {
        cases!(s = Scene::usual(), s.planned(&Intent::new(Action::StopJob, job("db")));
            "running": ()
                => "allowed | It holds db | [nomad job stop -namespace default db] in 25 s If a task does not stop",
            "much is unread": s.hide(Source::Volumes).hide(Source::Nodes) => "allowed",
            "its spec is unread": s.hide_spec("db") => "unreadable",
            "it has ended": s.exit("a2", 5) => "allowed | in 20 s",
            "stopped": s.stop_job("db").exit("a2", 5) => "nothing-to-do",
            "stopping": s.stop_job("db").signal("a2", 5) => "allowed",
            "stuck": s.stop_job("db").signal("a2", 99) => "allowed, warns already-stopping",
            "one of two is stuck": s.stop_job("db").signal("a2", 99).and_place("db", "n1") => "allowed",
            "stuck in an update": s.signal("a2", 99) => "allowed",
            "absent": s.exit("a2", 5).purge("db") => "target-absent",
            "it may be hidden": s.exit("a2", 5).hide(Source::Jobs).collect("a2") => "unreadable, target-absent",
            "not CSI": s.release("a2").collect("a2").spec("db").groups.clear() => "not-csi",
        );
        cases!(s = Scene::usual(), s.planned(&Intent::new(Action::PurgeJob, job("db")));
            "running": () => "claim-in-use",
            "a task is left": s.fail_with_live_task("a2", 99) => "claim-in-use",
            "running without its claim": s.event("a2", "Started", 500).release("a2") => "still-runs",
            "another runs without its claim":
                s.exit("a2", 5).writer("web", "n0").event("a3", "Started", 500).release("a3")
                => "allowed",
            "dead": s.end("a2", 99) => "allowed | job stop -purge",
            "not yet mounted": s.release("a2").set("a2", Run, Pending, 5)
                => "allowed, warns forgets-running | 1 unfinished allocation on n0",
            "its claims are unread": s.exit("a2", 5).hide_claims("db") => "unreadable",
            "another's are": s.exit("a2", 5).writer("web", "n0").hide_claims("web") => "allowed",
        );
        let mut odd = Scene::usual();
        assert_eq!(
            mismatch(
                "a route",
                &odd.job_asking_for("db/scale", "db")
                    .planned(&Intent::new(Action::StopJob, job("db/scale"))),
                "unsafe-id"
            ),
            None
        );
    }

    fn second(scene: &mut Scene, node: &str) {
        scene
            .plugin_job("more", JobKind::System, Serves::Node)
            .and_place("more", node);
    }

    #[test]
    fn a_plugin_stays_for_as_long_as_a_claim_needs_it() {
        cases!(s = Scene::usual(), s.planned(&Intent::new(Action::StopJob, job("nodes")));
            "a live claim": () => "last-instance | unmount db from allocation a2 | [stop-job db]",
            "two on one node": s.writer("web", "n0") => "last-instance",
            "one on each": s.writer("web", "n1") => "last-instance, last-instance",
            "a dead one": s.end("a2", 99) => "last-instance | [detach-volume db]",
            "on an unknown node": s.collect("a2") => "last-instance",
            "none": s.exit("a2", 5) => "allowed | It runs plugin disk | db is one of its volumes",
            "another plugin's": s.volume("db").spec.plugin = "other".into() => "allowed",
            "it does not run there": s.fail("a0", 5) => "allowed",
            "another runs there": second(&mut s, "n0") => "allowed",
            "another runs elsewhere": second(&mut s, "n1") => "last-instance",
            "the other has failed": s.with(|s| second(s, "n0")).fail("a3", 5) => "last-instance",
            "the other is stopping": s.with(|s| second(s, "n0")).fail_with_live_task("a3", 5) => "last-instance",
            "the other's job is stopped": s.with(|s| second(s, "n0")).stop_job("more") => "last-instance",
            "the other is out of reach": s.with(|s| second(s, "n0")).set("a3", Run, ClientStatus::Unknown, 5)
                => "last-instance",
            "unread claims": s.exit("a2", 5).hide_claims("db") => "unreadable",
        );
        cases!(s = Scene::with_controller(), s.planned(&Intent::new(Action::PurgeJob, job("controller")));
            "a claim": () => "last-controller",
            "none": s.exit("a2", 5) => "allowed, warns forgets-running",
            "another": s.plugin_job("more", JobKind::Service, Serves::Controller).and_place("more", "n0")
                => "allowed, warns forgets-running",
        );
    }

    #[test]
    fn it_names_only_what_the_stop_concerns() {
        cases!(s = Scene::usual().exit("a2", 5), outline_affected(&s.plan(&Intent::new(Action::StopJob, job("nodes"))));
            "its plugin and that one's volume": () => "disk, db",
            "its plugin, which has no volume": s.volume("db").spec.plugin = "other".into() => "disk, disk",
        );
        cases!(s = Scene::usual(), s.plan(&Intent::new(Action::StopJob, job("db"))).steps[0].work.advice.len().to_string();
            "a task may not stop": () => "1",
            "every task has ended": s.exit("a2", 5) => "0",
        );
    }
}
