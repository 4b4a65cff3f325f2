//! `stop-job` and `purge-job`, which share the guard that keeps a plugin alive for its claims.

use strum::IntoEnumIterator;

use super::blocker::Blocker;
use super::call::{self, Call};
use super::goal::Goal;
use super::plan::Plan;
use super::step::Step;
use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::facts::JobStatus;
use crate::health::Health;
use crate::names::Ref;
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
    let (this, facts) = (job.this.clone(), report.facts.jobs.get(&job.this.key()));
    if !call::is_routable(&this) {
        plan.block(Blocker::UnsafeId);
    }
    // A consumer may always be stopped. To know that it is only that, its spec must have been read.
    if purge
        || !job.plugins.is_empty()
        || job.health == Health::Unknown && facts.is_none_or(|it| it.spec.is_none())
    {
        plan.require(report.doubts_about(&this));
    }
    plan.premises.insert(format!(
        "job {:?} {:?}",
        facts.map(|job| job.create_index),
        job.version
    ));
    for plugin in report.plugins.pick(&job.plugins) {
        keep_plugin_for_claims(plan, report, job, plugin);
    }
    for (volume, claim) in report
        .volumes_naming(&this)
        .into_iter()
        .flat_map(VolumeReport::with_claims)
        .filter(|(_, claim)| claim.job.as_ref() == Some(&this))
    {
        plan.affected.push(say!(
            "It holds {} through {}.",
            &volume.this,
            claim.holder()
        ));
        if purge && !claim.state.is_dead() {
            plan.block(Blocker::ClaimInUse {
                volume: &volume.this,
                claim,
            });
        }
        if purge {
            plan.cite_sighting(report, volume, claim);
        }
    }
    let unended: Vec<_> = report
        .allocations
        .pick(&job.allocations)
        .into_iter()
        .filter(|alloc| !alloc.facts.has_ended())
        .collect();
    let seconds = unended
        .iter()
        .map(|alloc| alloc.seconds_to_stop())
        .max()
        .unwrap_or(AllocationReport::STOP_MARGIN);
    let on_nodes = || Sentence::list(Ref::by_name(unended.iter().map(|alloc| &alloc.node)));
    let step = if purge {
        if !unended.is_empty() {
            let text = say!(
                "Nomad forgets {} on {} without seeing the end. A stuck task runs on unseen.",
                count(unended.len(), "unfinished allocation"),
                on_nodes()
            );
            plan.warn("forgets-running", text);
        }
        plan.summary = Some(say!(
            "Nomad stops {} and forgets it. Only its job file can bring it back.",
            &this
        ));
        let known = job.allocations.iter().cloned().collect();
        let stuck_on = unended
            .iter()
            .filter(|it| matches!(it.phase, Phase::Stuck | Phase::Unreachable))
            .map(|it| it.node.clone())
            .collect();
        Step::new("Purge it, and watch that it stays gone")
            .until(
                Goal::JobGone {
                    job: this.clone(),
                    known,
                    stuck_on,
                },
                seconds,
            )
            .or_try(Remedy::action(
                "Stop it, let its allocations end, and purge it again.",
                Action::StopJob,
                &this,
            ))
    } else {
        if unended.is_empty() && job.status.is_over() {
            plan.block(Blocker::NothingToDo("is already stopped"));
        } else if job.stuck == unended.len() && job.status == JobStatus::Stopped {
            let text = "It is already stopped, and stopping it again does not end a stuck task. End those on {}.";
            plan.warn("already-stopping", say!(text, on_nodes()));
        }
        plan.summary = Some(say!(
            "Nomad stops {}, with {}, and keeps its spec.",
            &this,
            count(unended.len(), "unfinished allocation")
        ));
        let pages = Sentence::list(unended.iter().map(|alloc| &alloc.this));
        let advice = Remedy::advice(say!(
            "If a task does not stop, its page says how to end it: {}.",
            pages
        ));
        Step::new("Stop it, and wait for its allocations to end")
            .until(Goal::JobStopped(this.clone()), seconds)
            .with(|work| work.advice.extend((!unended.is_empty()).then_some(advice)))
            .with(|work| work.afterwards.extend(start_again(report, job)))
    };
    plan.steps
        .push(step.calling(Call::StopJob { job: this, purge }));
}

/// For a consumer that is stopped to keep it off a disk.
fn start_again(report: &Report, job: &JobReport) -> Option<Remedy> {
    let is_in_danger =
        |disk: &Disk| disk.one_writer && (disk.is_contested() || disk.doubts().next().is_some());
    let version = job
        .version
        .filter(|_| !job.status.is_over() && !job.job_kind.is_batch())?;
    let when = "Once no other writer is left on its disk";
    report
        .disks_naming(&job.this)
        .into_iter()
        .any(is_in_danger)
        .then(|| Remedy::start_again(when, &job.this, version))
}

fn keep_plugin_for_claims(
    plan: &mut Plan,
    report: &Report,
    job: &JobReport,
    plugin: &PluginReport,
) {
    plan.affected.push(say!("It runs plugin {}.", &plugin.this));
    let volumes = report.volumes_naming(&plugin.this);
    let is_unused = volumes.is_empty() && report.facts.gaps.is_empty();
    plan.affected
        .extend(is_unused.then(|| say!("No volume is registered with {}.", &plugin.this)));
    let worst = Health::iter()
        .flat_map(|health| volumes.iter().filter(move |volume| volume.health == health));
    plan.affected.extend(
        worst
            .take(MOST_VOLUMES_NAMED)
            .map(|volume| say!("{} is one of its volumes.", &volume.this)),
    );
    if plugin.claims > 0 && plugin.controllers.loses_last(&job.this, None) {
        plan.block(Blocker::LastController {
            plugin: &plugin.this,
        });
    }
    // The guard for disks answers for the holders that run. A claim whose holder does not needs an instance too.
    let loses_last = |node: &Ref| plugin.nodes.loses_last(&job.this, Some(node));
    let mut named = HashSet::default();
    let left = volumes
        .into_iter()
        .flat_map(VolumeReport::with_claims)
        .filter(|(_, claim)| !claim.has_consumer());
    let stranded = left
        .filter(|(_, claim)| named.insert(&claim.node))
        .filter(|(_, claim)| match &claim.node {
            Some(node) => loses_last(node),
            // It may be on any node.
            None => plugin
                .nodes
                .instances
                .iter()
                .any(|instance| loses_last(instance.node())),
        });
    plan.block_all(stranded.map(|(volume, claim)| Blocker::LastInstance {
        plugin: &plugin.this,
        volume: &volume.this,
        claim,
    }));
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_consumer_may_always_be_stopped_and_is_purged_only_once_it_has_let_go() {
        cases!(s = Scene::usual(), s.planned(&Intent::StopJob(job("db")));
            "running": ()
                => "allowed | It holds db | [nomad job stop -namespace default db] in 25 s If a task does not stop",
            "much is unread": s.hide(Source::Volumes).hide(Source::Nodes) => "allowed",
            "its spec is unread": s.hide_spec("db") => "unreadable",
            "it has ended": s.exit("a2", 5) => "allowed | in 20 s | !If a task",
            "stopped": s.stop_job("db").exit("a2", 5) => "nothing-to-do",
            "stopping": s.stop_job("db").signal("a2", 5) => "allowed",
            "stuck": s.stop_job("db").signal("a2", 99) => "allowed, warns already-stopping",
            "one of two is stuck": s.stop_job("db").signal("a2", 99).and("db", "n1") => "allowed",
            "stuck in an update": s.signal("a2", 99) => "allowed",
            "absent": s.exit("a2", 5).purge("db") => "target-absent",
            "it may be hidden": s.exit("a2", 5).hide(Source::Jobs).collect("a2") => "unreadable, target-absent",
            "not CSI": s.release("a2").collect("a2").spec("db").groups.clear() => "not-csi",
        );
        cases!(s = Scene::usual(), s.planned(&Intent::PurgeJob(job("db")));
            "running": () => "claim-in-use",
            "a task is left": s.linger("a2", 99) => "claim-in-use",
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
                &odd.asker("db/scale", "db")
                    .planned(&Intent::StopJob(job("db/scale"))),
                "unsafe-id"
            ),
            None
        );
    }

    fn second(scene: &mut Scene, node: &str) {
        scene
            .plugin_job("more", JobKind::System, Serves::Node)
            .and("more", node);
    }

    #[test]
    fn a_plugin_stays_for_as_long_as_a_claim_needs_it() {
        cases!(s = Scene::usual(), s.planned(&Intent::StopJob(job("nodes")));
            "a live claim": () => "last-instance | unmount db from allocation a2 | [stop-job db]",
            "two on one node": s.writer("web", "n0") => "last-instance",
            "one on each": s.writer("web", "n1") => "last-instance, last-instance",
            "a dead one": s.end("a2", 99) => "last-instance | [detach-volume db]",
            "on an unknown node": s.collect("a2") => "last-instance",
            "none": s.exit("a2", 5) => "allowed | It runs plugin disk | db is one of its volumes",
            "another plugin's": s.volume("db").spec.plugin = "other".into() => "allowed | !one of its volumes",
            "it does not run there": s.fail("a0", 5) => "allowed",
            "another runs there": second(&mut s, "n0") => "allowed",
            "another runs elsewhere": second(&mut s, "n1") => "last-instance",
            "the other has failed": s.with(|s| second(s, "n0")).fail("a3", 5) => "last-instance",
            "the other is stopping": s.with(|s| second(s, "n0")).linger("a3", 5) => "last-instance",
            "the other's job is stopped": s.with(|s| second(s, "n0")).stop_job("more") => "last-instance",
            "the other is out of reach": s.with(|s| second(s, "n0")).set("a3", Run, ClientStatus::Unknown, 5)
                => "last-instance",
            "unread claims": s.exit("a2", 5).hide_claims("db") => "unreadable",
        );
        cases!(s = Scene::with_controller(), s.planned(&Intent::PurgeJob(job("controller")));
            "a claim": () => "last-controller",
            "none": s.exit("a2", 5) => "allowed, warns forgets-running",
            "another": s.plugin_job("more", JobKind::Service, Serves::Controller).and("more", "n0")
                => "allowed, warns forgets-running",
        );
    }
}
