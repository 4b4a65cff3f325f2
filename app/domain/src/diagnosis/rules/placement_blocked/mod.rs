//! `placement-blocked`: storage keeps a job from starting.
//!
//! Nomad's reasons are as old as the evaluation that gave them. So this rule repeats the scheduler's checks on the present
//! facts, and falls back on the scheduler's own reason only where those find no obstacle.

mod in_nodes;
mod in_volume;
mod obstacle;
mod unconfirmed;

use self::obstacle::Obstacle;
use super::shared::{Wait, volume_wait};
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::rule::{Flag, Impact, Rule};
use crate::facts::{Evaluation, Group, Source, VolumeRequest};
use crate::health::Health;
use crate::names::{Key, Ref};
use crate::state::JobReport;

pub const RULE: Rule = Rule {
    code: Code::PlacementBlocked,
    title: "Storage keeps {} from starting",
    needs: &[
        Source::Evaluations,
        Source::Volumes,
        Source::Jobs,
        Source::Allocations,
    ],
    caused_by: &[
        Code::NodeDown,
        Code::ControllerDown,
        Code::NodePluginDown,
        Code::AllocStuckStopping,
        Code::ClaimOrphaned,
        Code::ClaimStale,
        Code::ClaimUnreachable,
        Code::VolumeMissing,
        Code::SingleWriterConflict,
        Code::AttachLimit,
    ],
    impact: Some(Impact::JobBlocked),
    flags: &[Flag::SparesData],
    check,
};

/// The volumes that one allocation asks for, which one node must mount together.
type Requests<'a> = Vec<(Ref, &'a VolumeRequest)>;

fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .jobs
        .iter()
        .filter(|job| job.health != Health::Unknown && !job.waiting_for.is_empty())
        .filter_map(|job| finding(context, job))
        .collect()
}

fn finding(context: &Context, job: &JobReport) -> Option<Finding> {
    let refusal = refusal(context, job);
    let mut symptoms = pending_behind_claims(context, job);
    if let Some((evaluation, reason)) = refusal {
        let text = "Nomad's scheduler refused to place it.";
        symptoms.push(
            Evidence::new(text.into())
                .at(evaluation.created_at)
                .quoting(&job.this, Some(reason)),
        );
    }
    let began = symptoms
        .iter()
        .filter_map(|symptom| symptom.at)
        .min()
        .or_else(|| supposed_submission(context, job))?;
    let since = context.overdue(RULE.code, &job.this, Some(began))?;
    let obstacle = match (present_obstacle(context, job), refusal) {
        (Some(obstacle), _) => obstacle,
        (None, Some((evaluation, reason))) => {
            unconfirmed::obstacle(context, job, evaluation, reason)
        }
        (None, None) => return None,
    };
    let text = match job.running {
        0 => "Job {} cannot start: {}.",
        _ => "Job {} cannot start all its allocations: {}.",
    };
    let summary = say!(text, &job.this, obstacle.reason);
    let severity = Severity::critical_if(job.running == 0);
    let mut finding = RULE
        .finding(severity, &job.this, since, summary)
        .related(&job.waiting_for)
        .because(obstacle.cause)
        .evidence(obstacle.evidence)
        .evidence(symptoms)
        .remedies(obstacle.remedies);
    if obstacle.is_about_plugin {
        let volumes = context.state.volumes.pick(&job.waiting_for);
        finding = finding.related(volumes.iter().map(|volume| &volume.plugin));
    }
    Some(finding)
}

/// The time of a submission that the facts only suppose, and that therefore has no symptoms. `None` too if a volume cannot
/// be judged, because nothing then says that the job would wait.
fn supposed_submission(context: &Context, job: &JobReport) -> Option<jiff::Timestamp> {
    context.index.facts.submission_of(&job.this.key())?;
    for volume in context.state.volumes.pick(&job.waiting_for) {
        if !volume.claims_known || context.plugin_of(volume).is_none() {
            return None;
        }
    }
    job.submitted_at
}

/// Nomad blocks no evaluation for a reader, or behind the job's own claim. It places the allocation, which then waits in silence.
fn pending_behind_claims(context: &Context, job: &JobReport) -> Vec<Evidence> {
    let mut evidence = Vec::new();
    for alloc in context.state.allocations.pick(&job.allocations) {
        if let Some((volume, Wait::Behind(claim))) = volume_wait(context, alloc) {
            let text = "Allocation {} is pending on {}, behind the {} claim on {}.";
            let text = say!(
                text,
                &alloc.this,
                &alloc.node,
                claim.mode.to_string(),
                &volume.this
            );
            evidence.push(
                Evidence::new(text)
                    .at(alloc.facts.created_at)
                    .about([&alloc.this, &alloc.node]),
            );
        }
    }
    evidence
}

/// The evaluation in which the scheduler refused the job because of its volumes, with the most telling of its reasons.
fn refusal<'a>(context: &Context<'a>, job: &JobReport) -> Option<(&'a Evaluation, &'a String)> {
    let evaluation = context.index.evaluation_of(&job.this.key())?;
    if !evaluation.blocked && !is_unplaced_system_job(context, job) {
        return None;
    }
    // If a node passed the CSI checks and had no room, storage is not what blocks the job.
    let failures = evaluation
        .failures
        .values()
        .filter(|failure| failure.nodes_exhausted == 0);
    // That some nodes simply lack the plugin is the least telling reason.
    let reason = failures
        .flat_map(|failure| &failure.csi_reasons)
        .min_by_key(|reason| reason.contains("is missing from client"))?;
    Some((evaluation, reason))
}

/// A system job's evaluation never blocks, and the job may rightly skip some nodes. It is refused only if it runs nowhere.
fn is_unplaced_system_job(context: &Context, job: &JobReport) -> bool {
    let allocations = context.state.allocations.pick(&job.allocations);
    job.job_kind.runs_per_node() && allocations.iter().all(|it| it.phase.has_ended())
}

/// What keeps the job from starting now. An obstacle in a volume comes before one in the nodes.
fn present_obstacle<'a>(context: &'a Context, job: &JobReport) -> Option<Obstacle<'a>> {
    let facts = context.job_facts(&job.this)?;
    let mut waiting = Vec::new();
    for group in facts.groups() {
        for requests in requests_by_allocation(&facts.key, group) {
            if requests
                .iter()
                .any(|(volume, _)| job.waiting_for.binary_search(volume).is_ok())
            {
                waiting.push((group, requests));
            }
        }
    }
    for (volume, request) in waiting.iter().flat_map(|(_, requests)| requests) {
        if let Some(obstacle) = in_volume::obstacle(context, job, volume, request) {
            return Some(obstacle);
        }
    }
    for (group, requests) in &waiting {
        let volumes = context
            .state
            .volumes
            .pick(requests.iter().map(|(volume, _)| volume));
        if let Some(obstacle) = in_nodes::obstacle(context, facts, group, &volumes) {
            return Some(obstacle);
        }
    }
    let mut groups = facts.groups().iter();
    groups.find_map(|group| {
        in_nodes::too_few_hosts(context, facts, group)
            .or_else(|| in_nodes::too_few_values(context, facts, group))
    })
}

/// Without `per_alloc` every allocation of a group asks for the same volumes, so one entry stands for all.
fn requests_by_allocation<'a>(job: &Key, group: &'a Group) -> Vec<Requests<'a>> {
    let mut all = Vec::new();
    for index in 0..group.volume_sets() {
        let mut requests = Requests::new();
        for request in &group.volumes {
            let key = Key::new(&job.namespace, request.id_for(index));
            requests.push((Ref::volume(&key), request));
        }
        all.push(requests);
    }
    all
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_waits_for_a_refusal_or_a_pending_allocation() {
        cases!(s = Scene::usual().job_asking_for("web", "db"), describe_findings(&s, Code::PlacementBlocked);
            "no symptom": () => "",
            "just refused": s.refuse("web", "CSI words", 59) => "",
            "refused": s.refuse("web", "CSI words", 60)
                => "critical web | for 60 s | cannot start: volume db allows one writer \
                    | a2 of db on n0, which is running | CSI words | [stop-job db] | related [db, db, a2, n0]",
            "not blocked": s.refuse("web", "CSI words", 60).evaluation("web").blocked = false => "",
            "a system job":
                s.set_job_kind("web", JobKind::System).refuse("web", "CSI words", 60).with(|s| s.evaluation("web").blocked = false).job("web").queued = [("main".into(), 1)].into()
                => "critical web",
            "no room":
                s.refuse("web", "CSI words", 60).evaluation("web").failures.values_mut().for_each(|it| it.nodes_exhausted = 1)
                => "",
            "pending": s.and_place("web", "n1").release("a3").set("a3", Run, Pending, 99)
                => "critical web | a3 is pending on n1, behind the write claim on db",
            "a second reader": s.read_in("db", AccessMode::SingleNodeReaderOnly).and_place("web", "n1").read_in("web", AccessMode::SingleNodeReaderOnly).release("a3").wait("a3", 99)
                => "critical web | read by allocation a2 of db on n0 | behind the read claim | [stop-job db]",
            "a reader behind a writer": s.and_place("web", "n1").read_in("web", AccessMode::SingleNodeWriter).release("a3").wait("a3", 99) => "critical web | allows one writer",
            "pending with the claim": s.stop_job("db").exit("a2", 99).and_place("web", "n1").set("a3", Run, Pending, 99)
                => "",
            "pending beside a claim": s.share("db").and_place("web", "n1").release("a3").set("a3", Run, Pending, 99) => "",
            "one too many": s.scale("db", 2).refuse("db", "CSI words", 99)
                => "warning db from single-writer-conflict | cannot start all its allocations | steps [job run]",
            "behind itself": s.signal("a2", 5).refuse("db", "CSI words", 99)
                => "critical db | It starts once a2 has let go",
        );
    }

    #[test]
    fn it_looks_for_the_obstacle_in_the_present() {
        let mut free = Scene::usual();
        free.exit("a2", 99).refuse("db", "CSI words", 99);
        let zoned =
            |s: &mut Scene| s.volume("db").spec.topologies = vec![topology("zone=a kind=x")];
        let zones = |s: &mut Scene| {
            s.with(zoned).fingerprint(Role::Node, "n0").topology = topology("zone=a kind=x");
            s.fingerprint(Role::Node, "n1").topology = topology("zone=b kind=x");
        };
        let second = |s: &mut Scene| {
            s.consumer("logs", AccessMode::SingleNodeWriter)
                .purge("logs")
                .volume("logs")
                .spec
                .topologies = vec![topology("zone=b kind=x")];
            s.group("db").volumes.push(VolumeRequest {
                source: "logs".into(),
                ..Default::default()
            });
        };
        cases!(s = free, describe_findings(&s, Code::PlacementBlocked);
            "none is seen": () => "critical db | does not know why | CSI words | [evaluate-job db | steps [evaluate-job]",
            "Nomad's reason stands": s.refuse("db", "CSI plugin x has the maximum number of volumes on client y", 99)
                => "critical db | says that the nodes that it may run on are at their limit | cannot confirm | refuses again: Add a node",
            "the volume has changed since": s.refuse("db", "missing CSI Volume db", 99).volume("db").modify_index = 6 => "critical db | may no longer hold",
            "it has not": s.refuse("db", "missing CSI Volume db", 99).volume("db").modify_index = 5 => "critical db | cannot confirm",
            "the plugin has": s.refuse("db", "x is unhealthy on client y", 99).event("a0", "Started", 98) => "critical db | may no longer hold",
            "Nomad miscounts": s.refuse("db", "CSI volume db is unschedulable", 99) => "critical db | counts no healthy node instance | [replace-allocation a0]",
            "it counts right": s.refuse("db", "CSI volume db is unschedulable", 99).plugin().nodes.healthy = 1 => "critical db | cannot confirm",
            "read-only": s.volume("db").spec.capabilities[0].access_mode = AccessMode::MultiNodeReaderOnly => "critical db | only for reading",
            "a reader has fixed the mode": s.job_asking_for("web", "db").and_place("web", "n1").read_in("web", AccessMode::MultiNodeReaderOnly)
                => "critical db | held in mode multi-node-reader-only | read by allocation a3 of web | [stop-job web] | To share it",
            "the job is kept out of its zone": s.with(zones).with(|s| s.node("n0").datacenter = "dc2".into()).spec("db").datacenters = vec!["dc1".into()]
                => "critical db | is in [kind=x, zone=a], and the job may run only in [kind=x, zone=b] | constraints of db",
            "its volumes are in two": s.with(zones).with(second) => "critical db | reaches both db and logs; they differ in zone",
            "the plugin is down in its zone": s.with(zones).fail("a0", 99) => "critical db from node-plugin-down | that reaches volume db",
            "it runs elsewhere": s.keep_off("nodes", "n0").end("a0", 99).make_ineligible("n1").with(|s| s.node("n1").datacenter = "dc2".into()).spec("db").datacenters = vec!["dc1".into()]
                => "critical db | has a healthy instance of disk | Let nodes run",
            "its own start": s.and_place("db", "n0").set("a3", Run, Pending, 5) => "critical db | does not know",
            "a dead claim": s.and_place("db", "n0").end("a3", 99)
                => "critical db from claim-stale | [detach-volume db] | steps [detach-volume, force-deregister-volume]",
            "a vanished holder": s.and_place("db", "n0").collect("a3") => "critical db from claim-orphaned",
            "a stuck holder": s.and_place("db", "n0").signal("a3", 99) => "critical db from alloc-stuck-stopping",
            "a holder out of reach": s.and_place("db", "n0").node_down("n0", 99) => "critical db from claim-unreachable",
            "no volume": s.deregister("db") => "critical db from volume-missing | db is not registered",
            "unread claims": s.hide_claims("db") => "critical db | cannot read enough",
            "no plugin": s.fail("a0", 99).fail("a1", 99)
                => "critical db from node-plugin-down | the plugin of volume db, is down | related [disk, db]",
            "another zone": s.with(zoned).fingerprint(Role::Node, "n0").topology = topology("zone=b kind=x")
                => "critical db | they differ in zone. | Volume db has [kind=x, zone=a]",
            "one key more, on an old Nomad": s.with(zoned).version("1.6.3").fingerprint(Role::Node, "n0").topology = topology("zone=a kind=x rack=1")
                => "critical db | key that volume db lacks, rack | Upgrade Nomad to 1.9.4 | volume deregister -namespace default db | volume register",
            "its zone is drained": s.with(zones).event("a2", "Started", 500).drained("n0", 99).end("a0", 99).fingerprint(Role::Node, "n0").topology.clear()
                => "critical db | only on n0 | n0 is drained | [enable-node n0] | evidence [2]",
            "its zone": s.with(zoned).fingerprint(Role::Node, "n0").topology = topology("zone=a kind=x")
                => "critical db | does not know",
            "its zone is closed":
                s.with(zoned).make_ineligible("n0").fingerprint(Role::Node, "n0").topology = topology("zone=a kind=x")
                => "critical db | only on n0, where Nomad places nothing | n0 is ineligible | [enable-node n0]",
            "another datacenter": s.spec("db").datacenters = vec!["dc2".into()]
                => "critical db | no eligible node meets",
            "one node is full": s.writer("x", "n0").limit("n0", 1) => "critical db | does not know",
            "all are full": s.writer("x", "n0").limit("n0", 1).writer("y", "n1").limit("n1", 1)
                => "critical db from attach-limit | at its limit of volumes",
        );
    }
}
