//! Nomad's reasons are as old as the evaluation that gave them, so the obstacle is looked for in the present.

use std::collections::BTreeSet;

use super::Context;
use super::shared::claim_evidence;
use crate::action::Action;
use crate::facts::{Evaluation, Topology};
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::report::{ClaimReport, JobReport, Phase, PluginReport, VolumeReport};
use crate::{Health, Ref, Sentence};

struct Obstacle<'a> {
    /// Completes "the job cannot start: ...".
    reason: Sentence,
    evidence: Vec<Evidence>,
    cause: Option<&'a Finding>,
    remedies: Vec<Remedy>,
}

impl<'a> Obstacle<'a> {
    fn new(reason: Sentence, cause: Option<&'a Finding>) -> Self {
        Self {
            reason,
            cause,
            evidence: Vec::new(),
            remedies: cause.map(|cause| cause.remedies.clone()).unwrap_or_default(),
        }
    }
}

pub fn check(context: &Context) -> Vec<Finding> {
    let waiting = context.report.jobs.iter().filter(|job| job.health != Health::Unknown && !job.waiting_for.is_empty());
    waiting.filter_map(|job| finding(context, job)).collect()
}

fn finding(context: &Context, job: &JobReport) -> Option<Finding> {
    let symptoms: Vec<_> = pending_behind_claims(context, job).chain(refusal(context, job)).collect();
    let began = symptoms.iter().filter_map(|symptom| symptom.at).min()?;
    let since = context.overdue(Code::PlacementBlocked, &job.this, Some(began))?;

    let obstacle = job.waiting_for.iter().find_map(|volume| obstacle(context, job, volume)).unwrap_or_else(|| {
        let reason =
            say!("nothing is wrong with {} now, but Nomad has not looked again", Sentence::list(&job.waiting_for));
        Obstacle {
            remedies: vec![Remedy::nomad("Have Nomad look again.", "job eval", &job.this)],
            ..Obstacle::new(reason, None)
        }
    });
    let summary = say!(
        "Job {} cannot start{}: {}.",
        &job.this,
        if job.running > 0 { " all its allocations" } else { "" },
        obstacle.reason
    );
    let finding =
        Finding::new(Code::PlacementBlocked, Severity::critical_if(job.running == 0), &job.this, since, summary);
    Some(finding.because(obstacle.cause).evidence(obstacle.evidence).evidence(symptoms).remedies(obstacle.remedies))
}

/// After a node dies no evaluation blocks: the replacement is placed, and waits for the claim in silence.
fn pending_behind_claims(context: &Context, job: &JobReport) -> impl Iterator<Item = Evidence> {
    let pending =
        context.report.allocations.pick(&job.allocations).into_iter().filter(|alloc| alloc.phase == Phase::Pending);
    pending.filter_map(|alloc| {
        let written = alloc.facts.volumes().filter(|(_, request)| !request.read_only);
        let mut volumes = written.filter_map(|(key, _)| context.report.volumes.get(&Ref::volume(&key)));
        let volume = volumes.find(|volume| {
            volume.claims.iter().any(|claim| claim.allocation != alloc.this && volume.is_barred_by(claim))
        })?;
        let text =
            say!("Allocation {} is pending on {}, behind the claim on {}.", &alloc.this, &alloc.node, &volume.this);
        Some(Evidence::new(text).at(alloc.facts.created_at))
    })
}

fn refusal(context: &Context, job: &JobReport) -> Option<Evidence> {
    // A system job's evaluation never blocks, and it may rightly skip some nodes.
    let counts = |it: &&Evaluation| it.blocked || job.job_kind.runs_per_node() && job.running == 0;
    let evaluation = context.index.evaluation_of(&job.this.key()).filter(counts)?;
    // Where a node passed the CSI checks and had no room, storage is not what blocks.
    let failures = evaluation.failures.values().filter(|failure| failure.nodes_exhausted == 0);
    let mut reasons: Vec<_> = failures.flat_map(|failure| &failure.csi_reasons).collect();
    // Nodes that simply lack the plugin are the least telling.
    reasons.sort_by_key(|reason| reason.contains("is missing from client"));
    Some(
        Evidence::new("Nomad's scheduler refused to place it.".into())
            .at(evaluation.created_at)
            .quoting(Some(reasons.first()?)),
    )
}

fn obstacle<'a>(context: &'a Context, job: &JobReport, wanted: &Ref) -> Option<Obstacle<'a>> {
    let Some(volume) = context.report.volumes.get(wanted) else {
        return Some(Obstacle::new(
            say!("volume {} is not registered", wanted),
            context.earlier(&[Code::VolumeMissing], &job.this),
        ));
    };
    let Some(plugin) = context.plugin_of(volume).filter(|_| volume.claims_known) else {
        return Some(Obstacle::new(say!("it waits for {}, and csiwatch cannot read enough to tell why", wanted), None));
    };
    let is_its_own_start = |claim: &ClaimReport| {
        context
            .report
            .allocations
            .get(&claim.allocation)
            .is_some_and(|it| it.job == job.this && it.phase == Phase::Pending)
    };
    match volume.claims.iter().find(|claim| volume.is_barred_by(claim) && !is_its_own_start(claim)) {
        Some(claim) => Some(held(context, job, volume, claim)),
        None if plugin.health == Health::Down => Some(Obstacle::new(
            say!("{}, the plugin of volume {}, is down", &plugin.this, wanted),
            context.why_down(plugin),
        )),
        None => out_of_reach(context, volume, plugin).or_else(|| no_node_left(context, job, volume, plugin)),
    }
}

fn held<'a>(context: &'a Context, job: &JobReport, volume: &VolumeReport, claim: &ClaimReport) -> Obstacle<'a> {
    let reason = say!(
        "volume {} allows one writer and is claimed by {}, which {}",
        &volume.this,
        claim.holder(),
        claim.condition()
    );
    let cause = context.why_held(volume, claim).or(context.earlier(&[Code::SingleWriterConflict], &job.this));
    let mut obstacle = Obstacle { evidence: vec![claim_evidence(claim)], ..Obstacle::new(reason, cause) };
    if let Some(other) = claim.job.as_ref().filter(|other| cause.is_none() && **other != job.this) {
        let text = say!("Only one of them can have the volume. If {} should give way, stop it.", other);
        obstacle.remedies.push(Remedy::action(text, Action::StopJob, other));
    } else if cause.is_none() {
        let text = say!("It starts once {} has let go of the volume. See what that is doing.", &claim.allocation);
        obstacle.remedies.push(Remedy::nomad(text, "alloc status", &claim.allocation));
    }
    obstacle
}

fn out_of_reach<'a>(context: &Context, volume: &VolumeReport, plugin: &PluginReport) -> Option<Obstacle<'a>> {
    let offered: BTreeSet<_> = plugin.nodes.serving().map(|instance| &instance.topology).collect();
    if offered.iter().any(|node| context.index.facts.cluster.reaches(node, volume.spec())) {
        return None;
    }
    let wanted = &volume.spec().topologies;
    let differing = |(a, b): (&Topology, &Topology)| {
        a.keys().chain(b.keys()).filter(|key| a.get(*key) != b.get(*key)).cloned().collect::<BTreeSet<_>>()
    };
    let keys =
        wanted.iter().flat_map(|a| offered.iter().map(move |b| (a, *b))).map(differing).min_by_key(BTreeSet::len)?;
    let show = |topology: &Topology| {
        format!("[{}]", topology.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", "))
    };
    let reason = say!("no node has the topology of volume {}; they differ in {}", &volume.this, Sentence::list(&keys));
    let evidence = vec![
        Evidence::new(say!("The volume has {}.", Sentence::list(wanted.iter().map(show)))),
        Evidence::new(say!("The nodes of {} have {}.", &plugin.this, Sentence::list(offered.into_iter().map(show)))),
    ];
    let text = "Run the node plugin where the volume is. If the driver changed its keys, register the volume again with the new ones.";
    Some(Obstacle {
        evidence,
        remedies: vec![Remedy::nomad(text, "volume status -verbose", &volume.this)],
        ..Obstacle::new(reason, None)
    })
}

fn no_node_left<'a>(
    context: &'a Context,
    job: &JobReport,
    volume: &VolumeReport,
    plugin: &PluginReport,
) -> Option<Obstacle<'a>> {
    let facts = context.index.facts;
    let own = facts.jobs.get(&job.this.key())?;
    let group = own
        .groups()
        .iter()
        .find(|group| group.volumes.iter().any(|it| it.ids(group.count).any(|id| id == volume.this.id)))?;
    let allowed = |node: &Ref| {
        facts
            .nodes
            .get(&node.id)
            .is_some_and(|node| node.takes_work() && facts.admits(own, group, node, None) != Some(false))
    };
    let usable: Vec<_> = plugin
        .nodes
        .serving()
        .filter(|it| allowed(it.node()) && facts.cluster.reaches(&it.topology, volume.spec()))
        .collect();
    if usable.is_empty() {
        let reason =
            say!("no node that it may run on has a healthy instance of {} for volume {}", &plugin.this, &volume.this);
        let mut obstacle = Obstacle::new(reason, context.earlier(&[Code::NodePluginDown], &plugin.this));
        obstacle.remedies.push(Remedy::nomad(
            "Run the node plugin on a node that meets the job's constraints.",
            "job status",
            &job.this,
        ));
        return Some(obstacle);
    }
    let full = |node| context.earlier(&[Code::AttachLimit], node).filter(|limit| limit.severity != Severity::Info);
    let limits: Vec<_> = usable.iter().map(|instance| full(instance.node())).collect::<Option<_>>()?;
    Some(Obstacle::new(
        say!("every node that could mount {} is at its limit of volumes", &volume.this),
        limits.first().copied(),
    ))
}
