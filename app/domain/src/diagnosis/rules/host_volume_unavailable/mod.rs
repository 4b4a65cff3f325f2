//! `host-volume-unavailable`: a job cannot start for want of a host volume, or a dynamic volume can
//! serve no job.
//!
//! The state has repeated the scheduler's checks, so this rule needs no word from Nomad. For some
//! causes Nomad gives none.

mod absent;
mod diagnosis;
mod refused;

use jiff::Timestamp;

use self::diagnosis::Diagnosis;
use super::shared::{node_down_cause, place_again};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Impact, Rule};
use crate::facts::{Evaluation, Source};
use crate::health::Health;
use crate::names::Ref;
use crate::state::{HostVolumeFault, HostVolumeReport, JobReport, Refusal, Shortage};
use crate::table::HashSet;
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::HostVolumeUnavailable,
    title: "{} is held up by a host volume",
    needs: &[
        Source::Nodes,
        Source::Jobs,
        Source::Allocations,
        Source::HostVolumes,
        Source::StickyClaims,
    ],
    caused_by: &[Code::NodeDown],
    impact: Some(Impact::JobBlocked),
    // The nodes tell most of it, so a token without `host-volume-read` must not silence the rule.
    flags: &[
        Flag::RunsDespiteGaps,
        Flag::BlamesJobUpdates,
        Flag::SparesData,
    ],
    check,
};

const NOMADS_REASON: &str = "missing compatible host volumes";

fn check(context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    for job in context
        .state
        .jobs
        .iter()
        .filter(|job| job.health != Health::Unknown)
    {
        findings.extend(of_job(context, job));
    }
    let explained: HashSet<Ref> = findings
        .iter()
        .flat_map(Finding::touches)
        .cloned()
        .collect();
    for volume in context.state.host_volumes.iter() {
        if volume.counts_for_verdict() && !explained.contains(&volume.this) {
            findings.extend(of_volume(context, volume));
        }
    }
    findings
}

fn of_job(context: &Context, job: &JobReport) -> Option<Finding> {
    let refusal = refusal(context, job);
    let shortage = job.shortages.first();
    let diagnosis = match shortage {
        Some(shortage) if shortage.refused.is_empty() => absent::diagnose(context, job, shortage),
        Some(shortage) => refused::diagnose(context, job, shortage),
        None => unconfirmed(context, job, refusal?)?,
    };
    let since = context.overdue(RULE.code, &job.this, blocked_by(context, job, refusal))?;
    let text = match job.running {
        0 => "Job {} cannot start: {}.",
        _ => "Job {} cannot start all its allocations: {}.",
    };
    let summary = say!(text, &job.this, diagnosis.reason);
    let mut finding = RULE
        .finding(
            Severity::critical_if(job.running == 0),
            &job.this,
            since,
            summary,
        )
        .because(shortage.and_then(|it| cause(context, it)))
        .evidence(diagnosis.evidence)
        .remedies(diagnosis.remedies);
    if let Some(evaluation) = refusal {
        let evidence = Evidence::new("Nomad's scheduler refused to place it.".into());
        let quote = NOMADS_REASON.to_owned();
        finding = finding.evidence([evidence
            .at(evaluation.created_at)
            .quoting(&job.this, Some(&quote))]);
    }
    let mut csi = context.state.volumes.pick(&job.volumes);
    csi.retain(|volume| volume.health == Health::Healthy);
    if !csi.is_empty() {
        let names = Sentence::list(csi.iter().map(|volume| &volume.this));
        finding = finding.evidence([Evidence::new(say!(
            "Its CSI storage, {}, is not to blame.",
            names
        ))]);
    }
    Some(finding)
}

/// The blocked evaluation in which no node passed the checks, and some failed for a host volume.
fn refusal<'a>(context: &Context<'a>, job: &JobReport) -> Option<&'a Evaluation> {
    let evaluation = context.index.evaluation_of(&job.this.key())?;
    let mut failures = evaluation.failures.values();
    let is_refused = failures.any(|it| it.lacks_host_volume && it.nodes_exhausted == 0);
    if evaluation.blocked && is_refused {
        Some(evaluation)
    } else {
        None
    }
}

/// A time by which the job was waiting.
fn blocked_by(
    context: &Context,
    job: &JobReport,
    refusal: Option<&Evaluation>,
) -> Option<Timestamp> {
    if let Some(evaluation) = refusal {
        return Some(evaluation.created_at);
    }
    let allocations = context.state.allocations.pick(&job.allocations);
    let ended = allocations.iter().filter(|it| !it.facts.is_placed());
    job.submitted_at.max(ended.map(|it| it.since).max())
}

/// A node that is down is the cause only if it has a volume that would otherwise do.
fn cause<'a>(context: &'a Context, shortage: &Shortage) -> Option<&'a Finding> {
    let node_down = Refusal::Broken(HostVolumeFault::NodeDown);
    let out_of_reach = shortage.refused.iter().filter(|(_, why)| *why == node_down);
    let volumes = context
        .state
        .host_volumes
        .pick(out_of_reach.map(|(volume, _)| volume));
    node_down_cause(
        context,
        volumes.iter().filter_map(|volume| volume.node.as_ref()),
    )
}

/// For a job that Nomad refused, and for which the present facts show no obstacle. Nomad gives its
/// reason for each node without the volume, so it says little if a node with it was refused too.
fn unconfirmed(context: &Context, job: &JobReport, refusal: &Evaluation) -> Option<Diagnosis> {
    let has_other_reason = refusal
        .failures
        .values()
        .any(|it| it.has_other_filters || !it.csi_reasons.is_empty());
    let facts = context.index.facts;
    if job.running >= job.wanted || has_other_reason {
        return None;
    }
    if facts.is_from_archive() {
        return Some(Diagnosis {
            reason: "no node has a host volume that suits it. An archive does not tell which it asks for".into(),
            remedies: vec![Remedy::nomad("See which it asks for.", "job inspect", &job.this)],
            ..Diagnosis::default()
        });
    }
    if let Some(gap) = facts
        .gaps_in(&[Source::HostVolumes, Source::StickyClaims])
        .next()
    {
        let text = "Give csiwatch's token host-volume-read, so that it can tell why.";
        return Some(Diagnosis {
            reason: "Nomad gives it none of the dynamic host volumes of the name that it asks for"
                .into(),
            evidence: vec![Evidence::new(gap.sentence())],
            remedies: vec![Remedy::advice(text)],
        });
    }
    // Before 1.11.2 a claim holds even after its volume has been deleted.
    let mut claims = facts
        .sticky_claims
        .iter()
        .filter(|claim| claim.job == job.this.key());
    if let Some(claim) = claims.find(|claim| !facts.dynamic_volumes.contains_key(&claim.volume)) {
        let text = say!(
            "Drop the claim, and let {} start on another volume.",
            &job.this
        );
        return Some(Diagnosis {
            reason: say!(
                "a sticky claim ties it to a volume {} that has been deleted",
                &claim.volume_name
            ),
            remedies: vec![Remedy::action(text, Action::ReleaseStickyClaim, &job.this)],
            ..Diagnosis::default()
        });
    }
    if facts.cluster.version.is_some() && facts.cluster.is_before([1, 6, 3]) {
        let text = "If that does not help, give the node with the volume a node_class of its own, or upgrade Nomad to 1.6.3.";
        return Some(Diagnosis {
            reason: "a host volume would do, but old Nomad can pass over its node when a like node lacks the volume".into(),
            remedies: vec![place_again(context, job, "First"), Remedy::advice(text)],
            ..Diagnosis::default()
        });
    }
    Some(Diagnosis {
        reason: "Nomad found no host volume for it, and has not tried again since one would do"
            .into(),
        remedies: vec![place_again(context, job, "Now")],
        ..Diagnosis::default()
    })
}

/// The finding of a volume that is broken while no job waits for it. A node that is down and a path
/// that is broken have rules of their own.
fn of_volume(context: &Context, volume: &HostVolumeReport) -> Option<Finding> {
    let fault = match volume.fault? {
        HostVolumeFault::NodeDown | HostVolumeFault::PathBroken | HostVolumeFault::Unread => {
            return None;
        }
        fault => fault,
    };
    let since = context.overdue(RULE.code, &volume.this, None)?;
    let summary = say!(
        "Host volume {} {}, so no job can start on it.",
        volume.describe(),
        fault.to_string()
    );
    let mut finding = RULE
        .finding(Severity::Warning, &volume.this, since, summary)
        .related(&volume.jobs)
        .related(&volume.node)
        .remedies(refused::mend(volume, fault));
    for claim in &volume.sticky_claims {
        let text = say!(
            "If {} can do without its data, release its claim.",
            &claim.job
        );
        finding = finding.remedies([Remedy::action(text, Action::ReleaseStickyClaim, &claim.job)]);
    }
    Some(finding)
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    fn outline(scene: &Scene) -> String {
        describe_findings(scene, Code::HostVolumeUnavailable)
    }

    /// Job `pg` asks for `data`, which n0 has, and has never been placed.
    fn waiting() -> Scene {
        let mut scene = Scene::new(&["n0", "n1"]);
        scene.offer("n0", "data").host_job("pg", "data");
        scene
    }

    #[test]
    fn it_says_which_check_a_static_volume_fails() {
        cases!(s = waiting(), outline(&s);
            "none": () => "",
            "a typo": s.ask_host("pg", |it| it.source = "date".into()) => "critical pg | no node has a host volume named date | Nodes have data",
            "just submitted": s.ask_host("pg", |it| it.source = "date".into()).submit("pg", 59) => "",
            "stopped": s.ask_host("pg", |it| it.source = "date".into()).stop_job("pg") => "",
            "a system job": s.ask_host("pg", |it| it.source = "x".into()).set_job_kind("pg", JobKind::System) => "critical pg",
            "per_alloc, unwanted": s.ask_host("pg", |it| it.per_alloc = true) => "critical pg | named data[0] | remove per_alloc",
            "per_alloc, short": s.offer("n0", "data[0]").ask_host("pg", |it| it.per_alloc = true).scale("pg", 2).and_place("pg", "n0") => "warning pg | named data[1] | lower its count to 1",
            "read-only": s.node("n0").host_volumes[0].read_only = true => "critical pg | is read-only",
            "sticky": s.ask_host("pg", |it| it.sticky = true) => "critical pg | Remove sticky",
            "its node is down": s.node_down("n0", 99) => "critical pg from node-down | steps [node status]",
            "its node is drained": s.drained("n0", 99) => "critical pg | steps [enable-node]",
            "its node is ruled out": s.keep_off("pg", "n0") => "critical pg | constraints",
            "two on two nodes": s.offer("n1", "logs").also_ask_host("pg", "logs") => "critical pg | lacks",
            "the second is missing": s.also_ask_host("pg", "logs") => "critical pg | named logs",
            "Nomad has not tried again": s.refuse_host("pg", 99) => "critical pg | steps [evaluate-job]",
            "old Nomad takes like nodes for one": s.version("1.3.14").refuse_host("pg", 99) => "critical pg | node_class | steps [evaluate-job, advice]",
            "the node with it was refused too": s.refuse_host("pg", 99).evaluation("pg").failures.get_mut("main").unwrap().has_other_filters = true => "",
        );
    }

    #[test]
    fn it_says_which_check_a_dynamic_volume_fails() {
        let exclusive = |it: &mut VolumeRequest| {
            it.access_mode = AccessMode::Other("single-node-single-writer".into())
        };
        cases!(s = waiting().dynamic("n0", "data"), outline(&s);
            "none": () => "",
            "another namespace": s.record("n0").namespace = "other".into() => "critical pg | another namespace",
            "pending": s.record("n0").state = DynamicState::Pending => "critical pg | has not become ready",
            "no such capability": s.record("n0").capabilities = Some(Vec::new()) => "critical pg | single-node-writer with file-system",
            "another writer": s.host_job("other", "data").and_place("other", "n0").ask_host("pg", exclusive) => "critical pg | job other writes",
            "its node is gone": s.facts.nodes.remove(&"n0".into()) => "critical pg | Nomad no longer has",
            "its record was dropped": s.facts.dynamic_volumes.clear() => "critical pg | dropped its record",
            "its record is unread": s.hide(Source::HostVolumes).refuse_host("pg", 99) => "critical pg | host-volume-read",
            "nobody waits for it": s.stop_job("pg").facts.nodes.remove(&"n0".into()) => "warning data | volume delete",
        );
    }

    #[test]
    fn a_sticky_claim_is_named_with_its_node() {
        cases!(s = Scene::with_host_volumes().make_sticky().exit("a0", 99), outline(&s);
            "its node is drained": s.drained("n0", 99) => "critical pg | sticky claim claim-pg ties it to data on n0 | steps [enable-node, release-sticky-claim]",
            "its node is down": s.node_down("n0", 99) => "critical pg from node-down | steps [node status, release-sticky-claim]",
            "its volume was deleted": s.version("1.10.5").refuse_host("pg", 99).with(|s| s.node("n0").host_volumes.clear()).facts.dynamic_volumes.remove("dynamic-n0") => "critical pg | has been deleted | steps [release-sticky-claim]",
            "the claim has lapsed": s.drained("n0", 99).collect("a0") => "",
            "its node takes work": () => "",
        );
    }

    #[test]
    fn a_csi_volume_beside_it_is_not_blamed() {
        let mut scene = Scene::usual();
        scene
            .release("a2")
            .collect("a2")
            .offer("n0", "certs")
            .also_ask_host("db", "cert")
            .refuse_host("db", 99);
        let report = scene.report();
        let problems = report
            .findings
            .iter()
            .filter(|it| it.severity != Severity::Info);
        let codes: Vec<_> = problems.map(|it| it.code).collect();
        assert_eq!(codes, [Code::HostVolumeUnavailable]);
        assert_eq!(
            (scene.health(&job("db")), scene.health(&volume("db"))),
            ("down".into(), "healthy".into())
        );
        cases!(s = scene, outline(&s); "both are named": () => "critical db | named cert | Nodes have certs | db, is not to blame");
    }
}
