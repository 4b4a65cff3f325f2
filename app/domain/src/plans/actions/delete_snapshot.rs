//! `delete-snapshot`: removes one volume snapshot of the volume's disk at the provider.

use super::snapshot_source::{snapshot_of, source_spec};
use crate::diagnosis::Remedy;
use crate::facts::{DiskSnapshot, DiskSnapshots, Feature, VolumeSpec};
use crate::names::Ref;
use crate::plans::intent::Intent;
use crate::plans::plan::Plan;
use crate::plans::runs::Review;
use crate::plans::steps::{Call, Goal, OldSnapshot, Step};
use crate::report::Report;
use crate::text::exact;

const GONE_SECONDS: i64 = 30;

pub fn plan(plan: &mut Plan, report: &Report, intent: &Intent) {
    let id = intent.snapshot.as_deref().unwrap_or_default();
    plan.confirm = id.into();
    let Some(spec) = source_spec(plan, report, intent) else {
        return;
    };
    let plugin = Ref::plugin(&spec.plugin);
    if !plan.require_support(report, &plugin, Feature::TakeSnapshots)
        || !plan.require_support(report, &plugin, Feature::ListSnapshots)
    {
        return;
    }
    let snapshots = report.facts.snapshots_of(spec);
    let Some(snapshot) = snapshot_of(plan, &snapshots, id) else {
        return;
    };
    warn_if_last(plan, &snapshots, id);
    for volume in report.facts.volumes.values() {
        if volume.spec.plugin == spec.plugin && volume.spec.snapshot_id == id {
            let text = "{} was made from it. Some providers refuse to delete a snapshot that a disk was made from.";
            plan.affected
                .push(say!(text, Ref::volume(&volume.spec.key)));
        }
    }
    plan.summary = Some(say!(
        "The provider deletes volume snapshot {} of {} for good. The disk stays as it is.",
        id,
        &plan.target
    ));
    plan.steps.push(delete(report, spec, snapshot));
}

/// A snapshot that is not ready may never be, so it does not count as another. Nor does a snapshot
/// of a former volume stand in for one of the present volume, or the other way round.
fn warn_if_last(plan: &mut Plan, snapshots: &DiskSnapshots, id: &str) {
    let is_of_former_volume = snapshots.get(id).is_some_and(|it| it.is_of_former_volume);
    let mut others = snapshots.ready().filter(|it| it.snapshot.id != id);
    if !others.any(|it| it.is_of_former_volume == is_of_former_volume) {
        let text = "This is the last volume snapshot of disk {} that could be restored.";
        plan.warn("last-snapshot", say!(text, &snapshots.external_id));
    }
}

pub(super) fn delete(report: &Report, spec: &VolumeSpec, snapshot: &DiskSnapshot) -> Step {
    let id = &snapshot.snapshot.id;
    let age = snapshot.taken_at.map(|at| format!(", of {}", exact(at)));
    let call = Call::DeleteSnapshot {
        volume: Ref::volume(&spec.key),
        plugin: spec.plugin.clone(),
        id: id.clone(),
    };
    let old = OldSnapshot::listed(report, spec, id);
    let advice = "Read the log of the controller of {}. Nomad sends it none of the volume's secrets for this call.";
    Step::new(say!(
        "Delete volume snapshot {}{}",
        id,
        age.unwrap_or_default()
    ))
    .calling(call)
    .with_secrets()
    .listing_snapshots(&spec.plugin)
    .until(Goal::SnapshotGone(old), GONE_SECONDS)
    .or_try(Remedy::advice(say!(advice, Ref::plugin(&spec.plugin))))
}

pub fn review(review: &mut Review) {
    let plan = &review.run.plan;
    // The volume may have left Nomad, so the disk is the one that the plan recorded.
    if let Some(disk) = plan.source_disk.clone() {
        review.expect(&Goal::SnapshotGone(OldSnapshot {
            disk,
            id: plan.confirm.clone(),
            listed_by: None,
        }));
    }
}
