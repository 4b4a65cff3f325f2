//! `stop-job` and `purge-job`, which share the guard that keeps a plugin alive for its claims.

use std::collections::BTreeSet;

use super::{Action, Blocker, CLAIM_FACTS, Call, Goal, Plan, Step, call};
use crate::facts::Source;
use crate::finding::Remedy;
use crate::report::{Instance, InstanceState, JobReport, Phase, PluginReport, RoleReport};
use crate::{Health, Ref, Report, Sentence, count};

/// Beyond the job's own shutdown delay and kill timeout.
const MARGIN_SECONDS: i64 = 20;
const MOST_VOLUMES_NAMED: usize = 5;

pub fn plan(plan: &mut Plan, report: &Report) {
    let purge = plan.action == Action::PurgeJob;
    let (this, facts) = (plan.target.clone(), report.facts.jobs.get(&plan.target.key()));
    let Some(job) = report.jobs.get(&this) else {
        plan.require(report, &[Source::Jobs]);
        return plan.block(if facts.is_some() { Blocker::NotCsi } else { Blocker::TargetAbsent });
    };
    if !call::is_routable(&this) {
        plan.block(Blocker::UnsafeId);
    }
    // A consumer may always be stopped. To know that it is only that, its spec must have been read.
    if purge || !job.plugins.is_empty() || job.health == Health::Unknown && facts.is_none_or(|it| it.spec.is_none()) {
        plan.require(report, CLAIM_FACTS);
    }
    plan.premises.insert(format!("job {:?} {:?}", facts.map(|job| job.create_index), job.version));
    for plugin in report.plugins.pick(&job.plugins) {
        keep_plugin_for_claims(plan, report, job, plugin);
    }
    for (volume, claim) in report.claims().filter(|(_, claim)| claim.job.as_ref() == Some(&this)) {
        plan.affected.push(say!("It holds {} through {}.", &volume.this, claim.holder()));
        if purge && !claim.state.is_dead() {
            plan.block(Blocker::ClaimInUse { volume: &volume.this, claim });
        }
    }

    let unended: Vec<_> =
        report.allocations.pick(&job.allocations).into_iter().filter(|alloc| !alloc.facts.client.has_ended()).collect();
    let stop_time = unended
        .iter()
        .filter_map(|alloc| alloc.facts.group.as_ref())
        .filter_map(|group| Some(group.stop_time?.as_secs()))
        .max();
    let seconds = stop_time.unwrap_or(0) + MARGIN_SECONDS;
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
        plan.affected.push("Nomad forgets its spec. Only its job file can bring it back.".into());
        let known = job.allocations.iter().cloned().collect();
        let stuck_on = unended
            .iter()
            .filter(|it| matches!(it.phase, Phase::Stuck | Phase::Unreachable))
            .map(|it| it.node.clone())
            .collect();
        Step::new("Purge it, and watch that it stays gone")
            .until(Goal::JobGone { job: this.clone(), known, stuck_on }, seconds)
            .or_try(Remedy::action("Stop it, let its allocations end, and purge it again.", Action::StopJob, &this))
    } else {
        if unended.is_empty() && ["stopped", "purged"].contains(&&*job.status) {
            plan.block(Blocker::NothingToDo("is already stopped"));
        }
        if job.stuck > 0 && job.stuck == unended.len() && job.status == "stopped" {
            let text = "It is already stopped, and stopping it again does not end a stuck task. End those on {}.";
            plan.warn("already-stopping", say!(text, on_nodes()));
        }
        let pages = Sentence::list(unended.iter().map(|alloc| &alloc.this));
        let advice = Remedy::advice(say!("If a task does not stop, its page says how to end it: {}.", pages));
        Step::new("Stop it, and wait for its allocations to end")
            .until(Goal::JobStopped(this.clone()), seconds)
            .with(|work| work.advice.extend((!unended.is_empty()).then_some(advice)))
    };
    plan.steps.push(step.calling(Call::StopJob { job: this, purge }));
}

fn keep_plugin_for_claims(plan: &mut Plan, report: &Report, job: &JobReport, plugin: &PluginReport) {
    let is_ours = |instance: &&Instance| instance.job.as_ref() == Some(&job.this);
    // Another job's instance will do only if it is meant to stay, and Nomad can reach it.
    let stays = |it: &&Instance| {
        it.running
            && it.expected
            && it.state != InstanceState::Unreachable
            && !matches!(it.state, InstanceState::Stopping | InstanceState::Stuck)
    };
    let takes_last = |role: &RoleReport, on: Option<&Ref>| {
        let there = || role.instances.iter().filter(|instance| on.is_none_or(|node| instance.node() == node));
        there().filter(is_ours).any(|instance| instance.running)
            && !there().filter(|it| !is_ours(it)).any(|it| stays(&it))
    };
    plan.affected.push(say!("It runs plugin {}.", &plugin.this));
    let volumes = report.volumes.worst_first().filter(|volume| volume.plugin == plugin.this).take(MOST_VOLUMES_NAMED);
    plan.affected.extend(volumes.map(|volume| say!("{} is one of its volumes.", &volume.this)));
    if plugin.claims > 0 && takes_last(&plugin.controllers, None) {
        plan.block(Blocker::LastController { plugin: &plugin.this });
    }
    let mut named = BTreeSet::new();
    for (volume, claim) in report.claims().filter(|(volume, _)| volume.plugin == plugin.this) {
        if !named.insert(&claim.node) {
            continue;
        }
        let stranded = match &claim.node {
            Some(node) => takes_last(&plugin.nodes, Some(node)),
            // It may be on any node.
            None => plugin.nodes.instances.iter().any(|instance| takes_last(&plugin.nodes, Some(instance.node()))),
        };
        if stranded {
            plan.block(Blocker::LastInstance { plugin: &plugin.this, volume: &volume.this, claim });
        }
    }
}
