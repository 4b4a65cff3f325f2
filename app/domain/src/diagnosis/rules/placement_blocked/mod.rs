//! Nomad's reasons are as old as the evaluation that gave them, so the obstacle is looked for in the present, by the
//! scheduler's own checks. Where that finds none, the scheduler is believed.

mod in_nodes;
mod in_volume;
mod obstacle;
mod unconfirmed;

use self::obstacle::Obstacle;
use super::shared::Wait;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding};
use crate::facts::{Evaluation, Group, VolumeRequest};
use crate::health::Health;
use crate::names::{Key, Ref};
use crate::state::JobReport;

pub fn check(context: &Context) -> Vec<Finding> {
    let waiting = context
        .state
        .jobs
        .iter()
        .filter(|job| job.health != Health::Unknown && !job.waiting_for.is_empty());
    waiting.filter_map(|job| finding(context, job)).collect()
}

fn finding(context: &Context, job: &JobReport) -> Option<Finding> {
    let refusal = refusal(context, job);
    let quote = refusal.map(|(evaluation, reason)| {
        Evidence::new("Nomad's scheduler refused to place it.".into())
            .at(evaluation.created_at)
            .quoting(&job.this, Some(reason))
    });
    let symptoms: Vec<_> = pending_behind_claims(context, job).chain(quote).collect();
    let began = symptoms.iter().filter_map(|symptom| symptom.at).min()?;
    let since = context.overdue(Code::PlacementBlocked, &job.this, Some(began))?;
    let obstacle = obstacle(context, job).or_else(|| {
        refusal.map(|(evaluation, reason)| unconfirmed::obstacle(context, job, evaluation, reason))
    })?;
    let summary = say!(
        "Job {} cannot start{}: {}.",
        &job.this,
        if job.running > 0 {
            " all its allocations"
        } else {
            ""
        },
        obstacle.reason
    );
    let finding = Finding::new(
        Code::PlacementBlocked,
        Severity::critical_if(job.running == 0),
        &job.this,
        since,
        summary,
    );
    let plugins = context
        .state
        .volumes
        .pick(&job.waiting_for)
        .into_iter()
        .map(|volume| &volume.plugin);
    let finding = finding.related(
        job.waiting_for
            .iter()
            .chain(plugins.filter(|_| obstacle.is_about_plugin)),
    );
    Some(
        finding
            .because(obstacle.cause)
            .evidence(obstacle.evidence)
            .evidence(symptoms)
            .remedies(obstacle.remedies),
    )
}

/// No evaluation blocks for a reader, nor behind the job's own claim: it is placed, and waits in silence.
fn pending_behind_claims(context: &Context, job: &JobReport) -> impl Iterator<Item = Evidence> {
    context
        .state
        .allocations
        .pick(&job.allocations)
        .into_iter()
        .filter_map(|alloc| {
            let (volume, Wait::Behind(claim)) = context.wait_of(alloc)? else {
                return None;
            };
            let text = say!(
                "Allocation {} is pending on {}, behind the {} claim on {}.",
                &alloc.this,
                &alloc.node,
                claim.mode.to_string(),
                &volume.this
            );
            Some(
                Evidence::new(text)
                    .at(alloc.facts.created_at)
                    .about([&alloc.this, &alloc.node]),
            )
        })
}

fn refusal<'a>(context: &Context<'a>, job: &JobReport) -> Option<(&'a Evaluation, &'a String)> {
    // A system job's evaluation never blocks, and it may rightly skip some nodes.
    let is_unplaced = || {
        context
            .state
            .allocations
            .pick(&job.allocations)
            .iter()
            .all(|it| it.phase.has_ended())
    };
    let counts = |it: &&Evaluation| it.blocked || job.job_kind.runs_per_node() && is_unplaced();
    let evaluation = context
        .index
        .evaluation_of(&job.this.key())
        .filter(counts)?;
    // Where a node passed the CSI checks and had no room, storage is not what blocks.
    let failures = evaluation
        .failures
        .values()
        .filter(|failure| failure.nodes_exhausted == 0);
    // Nodes that simply lack the plugin are the least telling.
    let reason = failures
        .flat_map(|failure| &failure.csi_reasons)
        .min_by_key(|reason| reason.contains("is missing from client"))?;
    Some((evaluation, reason))
}

fn obstacle<'a>(context: &'a Context, job: &JobReport) -> Option<Obstacle<'a>> {
    let facts = context.index.facts.jobs.get(&job.this.key())?;
    let slots = facts
        .groups()
        .iter()
        .flat_map(|group| slots(&facts.key, group).map(move |slot| (group, slot)));
    let waiting: Vec<_> = slots
        .filter(|(_, slot)| {
            slot.iter()
                .any(|(volume, _)| job.waiting_for.binary_search(volume).is_ok())
        })
        .collect();
    let mut wants = waiting.iter().flat_map(|(_, slot)| slot);
    wants
        .find_map(|(volume, request)| in_volume::obstacle(context, job, volume, request))
        .or_else(|| {
            waiting.iter().find_map(|(group, slot)| {
                in_nodes::obstacle(
                    context,
                    facts,
                    group,
                    &context.state.volumes.pick(slot.iter().map(|(it, _)| it)),
                )
            })
        })
}

/// The volumes of each allocation, which one node must mount together.
fn slots<'a>(
    job: &'a Key,
    group: &'a Group,
) -> impl Iterator<Item = Vec<(Ref, &'a VolumeRequest)>> {
    let count = if group.volumes.iter().any(|it| it.per_alloc) {
        group.count
    } else {
        1
    };
    (0..count).map(|index| {
        group
            .volumes
            .iter()
            .map(|it| (Ref::volume(&Key::new(&job.namespace, it.id_for(index))), it))
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_waits_for_a_refusal_or_a_pending_allocation() {
        cases!(s = Scene::usual().asker("web", "db"), s.findings(Code::PlacementBlocked);
            "no symptom": () => "",
            "just refused": s.refuse("web", "CSI words", 59) => "",
            "refused": s.refuse("web", "CSI words", 60)
                => "critical web | for 60 s | cannot start: volume db allows one writer \
                    | a2 of db on n0, which is running | CSI words | [stop-job db] | related [db, db, a2, n0]",
            "not blocked": s.refuse("web", "CSI words", 60).evaluation("web").blocked = false => "",
            "a system job":
                s.make("web", JobKind::System).refuse("web", "CSI words", 60).with(|s| s.evaluation("web").blocked = false).job("web").queued = [("main".into(), 1)].into()
                => "critical web",
            "no room":
                s.refuse("web", "CSI words", 60).evaluation("web").failures.values_mut().for_each(|it| it.nodes_exhausted = 1)
                => "",
            "pending": s.and("web", "n1").release("a3").set("a3", Run, Pending, 99)
                => "critical web | a3 is pending on n1, behind the write claim on db",
            "a second reader": s.read_in("db", AccessMode::SingleNodeReaderOnly).and("web", "n1").read_in("web", AccessMode::SingleNodeReaderOnly).release("a3").wait("a3", 99)
                => "critical web | read by allocation a2 of db on n0 | behind the read claim | [stop-job db]",
            "a reader behind a writer": s.and("web", "n1").read_in("web", AccessMode::SingleNodeWriter).release("a3").wait("a3", 99) => "critical web | allows one writer",
            "pending with the claim": s.stop_job("db").exit("a2", 99).and("web", "n1").set("a3", Run, Pending, 99)
                => "",
            "pending beside a claim": s.share("db").and("web", "n1").release("a3").set("a3", Run, Pending, 99) => "",
            "one too many": s.scale("db", 2).refuse("db", "CSI words", 99)
                => "warning db from single-writer-conflict | cannot start all its allocations | !It starts once",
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
        cases!(s = free, s.findings(Code::PlacementBlocked);
            "none is seen": () => "critical db | does not know why | CSI words | [evaluate-job db | !refuses again",
            "Nomad's reason stands": s.refuse("db", "CSI plugin x has the maximum number of volumes on client y", 99)
                => "critical db | says that the nodes that it may run on are at their limit | cannot confirm | refuses again: Add a node",
            "the volume has changed since": s.refuse("db", "missing CSI Volume db", 99).volume("db").modify_index = 6 => "critical db | may no longer hold",
            "it has not": s.refuse("db", "missing CSI Volume db", 99).volume("db").modify_index = 5 => "critical db | cannot confirm",
            "the plugin has": s.refuse("db", "x is unhealthy on client y", 99).event("a0", "Started", 98) => "critical db | may no longer hold",
            "Nomad miscounts": s.refuse("db", "CSI volume db is unschedulable", 99) => "critical db | counts no healthy node instance | [replace-allocation a0]",
            "it counts right": s.refuse("db", "CSI volume db is unschedulable", 99).plugin().nodes.healthy = 1 => "critical db | cannot confirm",
            "read-only": s.volume("db").spec.capabilities[0].access_mode = AccessMode::MultiNodeReaderOnly => "critical db | only for reading",
            "a reader has fixed the mode": s.asker("web", "db").and("web", "n1").read_in("web", AccessMode::MultiNodeReaderOnly)
                => "critical db | held in mode multi-node-reader-only | read by allocation a3 of web | [stop-job web] | To share it",
            "the job is kept out of its zone": s.with(zones).with(|s| s.node("n0").datacenter = "dc2".into()).spec("db").datacenters = vec!["dc1".into()]
                => "critical db | is in [kind=x, zone=a], and the job may run only in [kind=x, zone=b] | constraints of db",
            "its volumes are in two": s.with(zones).with(second) => "critical db | reaches both db and logs; they differ in zone",
            "the plugin is down in its zone": s.with(zones).fail("a0", 99) => "critical db from node-plugin-down | that reaches volume db",
            "it runs elsewhere": s.keep_off("nodes", "n0").end("a0", 99).close("n1").with(|s| s.node("n1").datacenter = "dc2".into()).spec("db").datacenters = vec!["dc1".into()]
                => "critical db | has a healthy instance of disk | Let nodes run",
            "its own start": s.and("db", "n0").set("a3", Run, Pending, 5) => "critical db | does not know",
            "a dead claim": s.and("db", "n0").end("a3", 99)
                => "critical db from claim-stale | [detach-volume db] | !It starts once",
            "a vanished holder": s.and("db", "n0").collect("a3") => "critical db from claim-orphaned",
            "a stuck holder": s.and("db", "n0").signal("a3", 99) => "critical db from alloc-stuck-stopping",
            "a holder out of reach": s.and("db", "n0").node_down("n0", 99) => "critical db from claim-unreachable",
            "no volume": s.deregister("db") => "critical db from volume-missing | db is not registered",
            "unread claims": s.hide_claims("db") => "critical db | cannot read enough",
            "no plugin": s.fail("a0", 99).fail("a1", 99)
                => "critical db from node-plugin-down | the plugin of volume db, is down | related [disk, db]",
            "another zone": s.with(zoned).fingerprint(Role::Node, "n0").topology = topology("zone=b kind=x")
                => "critical db | they differ in zone. | Volume db has [kind=x, zone=a]",
            "one key more, on an old Nomad": s.with(zoned).version("1.6.3").fingerprint(Role::Node, "n0").topology = topology("zone=a kind=x rack=1")
                => "critical db | key that volume db lacks, rack | Upgrade Nomad to 1.9.4 | volume deregister -namespace default db | volume register",
            "its zone is drained": s.with(zones).event("a2", "Started", 500).drained("n0", 99).end("a0", 99).fingerprint(Role::Node, "n0").topology.clear()
                => "critical db | only on n0 | n0 is drained | [enable-node n0] | !keys",
            "its zone": s.with(zoned).fingerprint(Role::Node, "n0").topology = topology("zone=a kind=x")
                => "critical db | does not know",
            "its zone is closed":
                s.with(zoned).close("n0").fingerprint(Role::Node, "n0").topology = topology("zone=a kind=x")
                => "critical db | only on n0, where Nomad places nothing | n0 is ineligible | [enable-node n0]",
            "another datacenter": s.spec("db").datacenters = vec!["dc2".into()]
                => "critical db | no eligible node meets",
            "one node is full": s.writer("x", "n0").limit("n0", 1) => "critical db | does not know",
            "all are full": s.writer("x", "n0").limit("n0", 1).writer("y", "n1").limit("n1", 1)
                => "critical db from attach-limit | at its limit of volumes",
        );
    }
}
