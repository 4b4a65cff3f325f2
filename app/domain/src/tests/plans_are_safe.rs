//! Each allowed plan's calls are played against what is really running, by Nomad's rules and without the
//! planner's help.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::plans::{self, Call, Plan};
use crate::testing::*;

#[test]
fn no_allowed_plan_frees_deregisters_or_strands_a_claim_that_may_be_writing() {
    let exercised = RefCell::new(BTreeMap::<String, usize>::new());
    for_each_cluster(400, |cluster| {
        let report = cluster.report();
        for plan in intents(&cluster).iter().map(|intent| plans::plan(&report, intent, &Access::Everything)) {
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
    for action in [
        "detach-volume",
        "force-deregister-volume",
        "restore-volume",
        "purge-job",
        "stop-job",
        "drain-node",
        "evaluate-job",
        "replace-allocation",
    ] {
        let of_a_volume = action.ends_with("volume").then_some("acknowledged");
        for outcome in ["blocked", "allowed"].into_iter().chain(of_a_volume) {
            assert!(exercised.get(&format!("{action} {outcome}")) >= Some(&3), "{action} {outcome}: {exercised:#?}");
        }
    }
}

#[test]
fn a_button_shows_the_first_blocker_of_its_plan() {
    for_each_cluster(100, |cluster| {
        let report = cluster.report();
        for (intent, access) in intents(&cluster).iter().flat_map(|it| [(it, Access::Everything), (it, default_only())])
        {
            let whole = plans::plan(&report, intent, &access);
            assert_eq!(plans::first_blocker(&report, intent, &access).as_ref(), whole.blockers.first());
        }
    });
}

fn judge(cluster: &Generated, report: &Report, plan: &Plan, call: &Call) {
    let all = || cluster.truth.allocations.values().map(|alloc| &**alloc);
    let holders = || all().filter(|alloc| alloc.volumes().next().is_some());
    let is_collected = |alloc: &Allocation| cluster.collected.contains(&alloc.id.to_string());
    let is_seen = |alloc: &Allocation| {
        cluster.scene.facts.disks.hosts.get(&alloc.node).map(|host| host.report.tasks.contains_key(&alloc.id))
    };
    let may_write = |alloc: &Allocation| {
        is_seen(alloc).unwrap_or(!matches!(alloc.client, ClientStatus::Complete | ClientStatus::Failed))
    };
    // Nomad still has it as running, or did until moments ago, or a probe sees it.
    let is_active = |alloc: &Allocation| {
        let by_nomad = alloc.client != ClientStatus::Lost && (!is_collected(alloc) || cluster.just_vanished);
        may_write(alloc) && (by_nomad || is_seen(alloc).is_some())
    };
    let runs = |alloc: &Allocation, role| {
        !is_collected(alloc)
            && alloc.client == ClientStatus::Running
            && alloc.plugins().iter().any(|task| task.serves.covers(role))
    };

    if matches!(call, Call::Register(_) | Call::Deregister { .. }) {
        assert!(!call.object().id.contains('/'), "{call:?} could be misrouted");
        let old_reaper = cluster.truth.cluster.version.as_deref() != Some("1.11.3");
        let reaped = holders().filter(|it| {
            is_collected(it) || it.client == ClientStatus::Lost || old_reaper && it.desired == DesiredStatus::Stop
        });
        for holder in reaped.filter(|holder| may_write(holder)) {
            assert!(plan.vouches_for.contains(&holder.to_ref()), "{} frees {} unasked", plan.action, holder.id);
            assert!(!is_active(holder), "{} unmounts under {}", plan.action, holder.id);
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
            let has_plugin = all().any(|it| *node == it.node && runs(it, Role::Node));
            assert!(!has_plugin || !holders().any(|it| *node == it.node), "the plugins of {node} stop under a claim");
        }
        Call::StopAllocation(stopped) => {
            let is_node_plugin = all().any(|it| *stopped == it.id && runs(it, Role::Node));
            let is_there = |holder: &Allocation| all().any(|it| *stopped == it.id && it.node == holder.node);
            let is_vouched_for = plan.acknowledgements.iter().any(|it| it.code == "mounts-may-die");
            let cuts_off = is_node_plugin && holders().any(|it| is_there(it) && may_write(it));
            assert!(!cuts_off || is_vouched_for, "{stopped} stops under a mount");
        }
        // Nomad spares a system job, so no node plugin may be anything else.
        Call::Drain { node, spare_system_jobs: true } => {
            assert!(all().all(|it| *node != it.node || !runs(it, Role::Node) || it.job_kind.runs_per_node()));
        }
        Call::SubmitPlaceholderJob { key, .. } => assert!(!cluster.truth.jobs.contains_key(key), "it replaces a job"),
        Call::EvaluateJob(job) => {
            let is_unaccounted = |it: &Allocation| {
                may_write(it)
                    && (is_collected(it) || it.client != ClientStatus::Running && it.client != ClientStatus::Pending)
            };
            let unvouched = holders().filter(|it| is_unaccounted(it) && !plan.vouches_for.contains(&it.to_ref()));
            let single_writers: Vec<_> =
                unvouched.filter(|it| it.job.id == "db" && job.id == "db").map(|it| &it.id).collect();
            assert!(single_writers.is_empty(), "{} places {job} beside {single_writers:?}", plan.action);
        }
        // These end no task and free no claim.
        Call::SetEligible { .. } | Call::CancelDrain(_) => {}
    }
}
