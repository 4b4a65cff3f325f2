use super::blocker::{Blocked, Blocker};
use super::intent::Intent;
use super::plan::Plan;
use super::{
    confirm_stopped, detach_volume, drain_node, enable_node, end_job, evaluate_job,
    force_deregister_volume, placeholder, replace_allocation, restore_volume, safety,
};
use crate::access::Access;
use crate::report::Report;
use crate::text::shell;

/// `access` is what the operator can see, and so vouch for.
pub fn plan(report: &Report, intent: &Intent, access: &Access) -> Plan {
    draw_up(report, intent, access, false)
}

/// That of [`plan`], at a cost that does not grow with all that the action would touch.
pub(crate) fn first_blocker(report: &Report, intent: &Intent, access: &Access) -> Option<Blocked> {
    draw_up(report, intent, access, true).blockers.pop()
}

fn draw_up(report: &Report, intent: &Intent, access: &Access, is_only_tried: bool) -> Plan {
    let (action, target) = intent.action_and_target();
    let target = report.find(target).map_or(target, |(named, _)| named);
    let mut plan = Plan {
        is_only_tried,
        ..Plan::blank(action, target, access)
    };
    match intent {
        _ if report.stale => plan.block(Blocker::Stale),
        Intent::StopJob(_) | Intent::PurgeJob(_) => end_job::plan(&mut plan, report),
        Intent::DetachVolume { nonce, .. } => detach_volume::plan(&mut plan, report, nonce),
        Intent::ForceDeregisterVolume(_) => force_deregister_volume::plan(&mut plan, report),
        Intent::RestoreVolume { saved, .. } => {
            restore_volume::plan(&mut plan, report, saved.as_deref())
        }
        Intent::RemovePlaceholder(_) => placeholder::plan_removal(&mut plan, report),
        Intent::ConfirmStopped(_) => confirm_stopped::plan(&mut plan, report),
        Intent::EvaluateJob(_) => evaluate_job::plan(&mut plan, report),
        Intent::ReplaceAllocation(_) => replace_allocation::plan(&mut plan, report),
        Intent::DrainNode { deadline, .. } => drain_node::plan(&mut plan, report, *deadline),
        Intent::EnableNode { follow, .. } => enable_node::plan(&mut plan, report, *follow),
    }
    safety::guard(&mut plan, report);
    plan.allowed = plan.blockers.is_empty();
    if !plan.allowed {
        plan.summary = None;
        plan.steps.clear();
        plan.acknowledgements.clear();
        plan.vouches_for.clear();
    }
    let lifts = plan
        .blockers
        .iter_mut()
        .map(|blocked| &mut blocked.lift.command);
    let steps = plan.steps.iter_mut().flat_map(|step| {
        let remedies = step.work.advice.iter_mut().chain(&mut step.work.afterwards);
        remedies
            .map(|remedy| &mut remedy.command)
            .chain([&mut step.command])
    });
    shell::name_region(
        lifts.chain(steps).flatten(),
        report.facts.cluster.region_to_name(),
    );
    plan
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn every_action_but_a_mute_has_a_plan_under_its_own_name() {
        for action in <Action as strum::IntoEnumIterator>::iter() {
            let planned = Intent::plain(
                action,
                Ref::new(action.target_kind().unwrap_or(Kind::Node), None, "x"),
            )
            .map(|intent| intent.action_and_target().0);
            assert_eq!(planned, action.target_kind().map(|_| action));
        }
    }

    #[test]
    fn a_command_names_its_region_in_a_federation() {
        cases!(s = Scene::usual().with(|s| s.facts.cluster.region = Some("eu".into())), s.planned(&Intent::StopJob(job("db")));
            "alone": () => "allowed | [nomad job stop",
            "federated": s.facts.cluster.federated = true => "allowed | [NOMAD_REGION=eu nomad job stop",
        );
        assert_eq!(
            Action::StopJob.command(&job("db"), Some("eu")),
            "NOMAD_REGION=eu csiwatch fix stop-job --namespace default db"
        );
    }
}
