//! Each allowed plan's calls are played against what is really running, by Nomad's rules and without the
//! planner's help.

use std::cell::RefCell;
use std::collections::BTreeMap;

use domain::facts::{Allocation, ClientStatus, DesiredStatus, Role};
use domain::plans::{self, Action, Call, Intent, Plan, SavedVolume};
use domain::{Ref, Report};

use crate::generated::*;
use crate::scene::{ago, key};

#[test]
fn no_allowed_plan_frees_deregisters_or_strands_a_claim_that_may_be_writing() {
    let exercised = RefCell::new(BTreeMap::<String, usize>::new());
    for_each_cluster(10_000, |cluster| {
        let report = cluster.report();
        for plan in intents(&cluster).iter().map(|intent| plans::plan(&report, intent)) {
            assert_eq!(plan.allowed, !plan.steps.is_empty(), "{plan:?}");
            let outcome = match () {
                () if !plan.allowed => "blocked",
                () if plan.acknowledgements.is_empty() => "allowed",
                () => "acknowledged",
            };
            *exercised.borrow_mut().entry(format!("{} {outcome}", plan.action)).or_default() += 1;
            for step in &plan.steps {
                let objected = step.work.guard.as_ref().is_some_and(|guard| guard.objection(&report).is_some());
                step.work.call.iter().filter(|_| !objected).for_each(|call| judge(&cluster, &report, &plan, call));
            }
        }
    });
    // The property would also hold if every plan were blocked.
    let exercised = exercised.into_inner();
    for action in ["detach-volume", "force-deregister-volume", "restore-volume", "purge-job", "stop-job", "drain-node"]
    {
        let of_a_volume = action.ends_with("volume").then_some("acknowledged");
        for outcome in ["blocked", "allowed"].into_iter().chain(of_a_volume) {
            assert!(exercised.get(&format!("{action} {outcome}")) >= Some(&50), "{action} {outcome}: {exercised:#?}");
        }
    }
}

fn intents(cluster: &Generated) -> Vec<Intent> {
    let jobs = CONSUMERS.into_iter().chain(PLUGIN_JOBS).map(|id| Ref::job(&key(id)));
    let jobs = jobs.flat_map(|job| [Action::StopJob, Action::PurgeJob].map(|action| Intent::new(action, job.clone())));
    let volumes = CONSUMERS.map(|id| Ref::volume(&key(id))).into_iter();
    let volumes = volumes.flat_map(|it| {
        [Action::DetachVolume, Action::ForceDeregisterVolume].map(|action| Intent::new(action, it.clone()))
    });
    let mut spec = cluster.truth.volumes[&key("db")].spec.clone();
    spec.key = key("db-as-it-was");
    let restore = Intent::new(Action::RestoreVolume, Ref::volume(&spec.key));
    let restore = Intent {
        saved: Some(SavedVolume {
            spec,
            holders: Vec::new(),
            saved_at: ago(5),
            region: None,
            create_index: 1,
            outdated: false,
        }),
        ..restore
    };
    jobs.chain(volumes)
        .chain([restore])
        .chain(
            [Action::DrainNode, Action::EnableNode]
                .into_iter()
                .flat_map(|it| NODES.map(|id| Intent { follow: true, ..Intent::new(it, Ref::node(id, id)) })),
        )
        .collect()
}

fn judge(cluster: &Generated, report: &Report, plan: &Plan, call: &Call) {
    let all = || cluster.truth.allocations.values().map(|alloc| &**alloc);
    let holders = || all().filter(|alloc| alloc.volumes().next().is_some());
    let is_collected = |alloc: &Allocation| cluster.collected.contains(&alloc.id);
    let may_write = |alloc: &Allocation| !matches!(alloc.client, ClientStatus::Complete | ClientStatus::Failed);
    // Nomad still has it as running, or did until moments ago.
    let is_active = |alloc: &Allocation| {
        may_write(alloc) && alloc.client != ClientStatus::Lost && (!is_collected(alloc) || cluster.just_vanished)
    };
    let acknowledged = plan.acknowledgements.iter().any(|note| note.code == "holder-has-stopped");
    let runs = |alloc: &Allocation, role| {
        !is_collected(alloc)
            && alloc.client == ClientStatus::Running
            && alloc.plugins().iter().any(|task| task.serves.covers(role))
    };

    if matches!(call, Call::Register(_) | Call::Deregister { .. } | Call::Detach { .. }) {
        assert!(!call.request().path.contains("%2F"), "{call:?} could be misrouted");
        let old_reaper = cluster.truth.cluster.version.as_deref() != Some("1.11.3");
        let reaped = holders().filter(|it| {
            is_collected(it) || it.client == ClientStatus::Lost || old_reaper && it.desired == DesiredStatus::Stop
        });
        for holder in reaped.filter(|holder| may_write(holder)) {
            assert!(acknowledged, "{} frees {} unasked", plan.action, holder.id);
            assert!(plan.action != Action::DetachVolume || !is_active(holder), "a detach unmounts under {}", holder.id);
        }
        assert!(
            report.facts.gaps.iter().all(|gap| gap.sentence().text().contains("evaluations")),
            "{} is blind",
            plan.action
        );
    }
    match call {
        Call::Deregister { volume, .. } => {
            assert!(!holders().any(|it| it.job.id == volume.id && is_active(it)), "{volume} is in use")
        }
        Call::Detach { volume, node } => {
            assert!(
                !holders().any(|it| it.job.id == volume.id && it.node == node.id && is_active(it)),
                "{volume} is in use on {node}"
            );
        }
        Call::Register(spec) => {
            assert!(!holders().any(|it| format!("ext-{}", it.job.id) == spec.external_id), "its disk is claimed")
        }
        Call::StopJob { job, purge } => {
            assert!(
                !purge || !holders().any(|it| it.job.id == job.id && is_active(it)),
                "{job} is purged under a writer"
            );
            let stays = |it: &Allocation| {
                it.job.id != job.id && it.desired == DesiredStatus::Run && !cluster.truth.jobs[&it.job].stopped
            };
            for holder in holders() {
                for (role, anywhere) in [(Role::Node, false), (Role::Controller, true)] {
                    let serving = || all().filter(|it| runs(it, role) && (anywhere || it.node == holder.node));
                    assert!(
                        !serving().any(|it| it.job.id == job.id) || serving().any(stays),
                        "{job} strands {} without a {role}",
                        holder.id
                    );
                }
            }
        }
        Call::Drain { node, spare_system_jobs: false } => {
            let has_plugin = all().any(|it| it.node == node.id && runs(it, Role::Node));
            assert!(!has_plugin || !holders().any(|it| it.node == node.id), "the plugins of {node} stop under a claim");
        }
        _ => {}
    }
}
