//! What the actions on volume snapshots share: finding the disk that they are about, and a snapshot
//! of that disk. Nomad gives snapshots no namespace, so nothing else keeps teams apart.

use crate::facts::{DiskSnapshot, DiskSnapshots, SnapshotListState, SourceDisk, VolumeSpec};
use crate::names::Ref;
use crate::plans::blocker::Blocker;
use crate::plans::intent::Intent;
use crate::plans::plan::Plan;
use crate::report::Report;

/// The spec of the present or former volume that the intent means. Blocks the plan if there is none.
pub fn source_spec<'a>(
    plan: &mut Plan,
    report: &'a Report,
    intent: &'a Intent,
) -> Option<&'a VolumeSpec> {
    let target = plan.target.clone();
    plan.block_on_gaps(report.gaps_affecting(&target));
    let Some(spec) = intent.source_spec(report) else {
        plan.block(match &intent.disk {
            Some(disk) => Blocker::NoSuchDisk { disk },
            None => Blocker::TargetAbsent,
        });
        return None;
    };
    if !require_sole_access(plan, report, spec) {
        return None;
    }
    plan.premises.insert(format!(
        "disk {} {}",
        spec.plugin.as_str(),
        spec.external_id
    ));
    plan.source_disk = Some(SourceDisk::of(spec));
    Some(spec)
}

/// Blocks the plan if the disk's snapshots may also be those of a volume that the operator may not
/// read. Returns whether they are the operator's alone.
pub fn require_sole_access(plan: &mut Plan, report: &Report, spec: &VolumeSpec) -> bool {
    if report
        .facts
        .volumes_on_disk_of(spec)
        .any(|other| !plan.access.reads(&Ref::volume(&other.key)))
    {
        plan.block(Blocker::DiskShared);
        return false;
    }
    true
}

/// The snapshot with that ID, if it is one of this disk's. A snapshot of another disk reads just
/// like one that does not exist. Where the plugin cannot list, csiwatch's own record has to do.
pub fn snapshot_of<'a>(
    plan: &mut Plan,
    snapshots: &'a DiskSnapshots,
    id: &str,
) -> Option<&'a DiskSnapshot> {
    let can_be_trusted =
        snapshots.is_from_provider() || snapshots.state == SnapshotListState::Unsupported;
    match (snapshots.get(id), &snapshots.reason) {
        (Some(found), _) if can_be_trusted => {
            plan.premises
                .insert(format!("snapshot {id} {:?}", found.snapshot.created_at));
            return Some(found);
        }
        (_, Some(why)) => plan.block(Blocker::SnapshotsUnknown { why }),
        (_, None) => plan.block(Blocker::NoSuchSnapshot { id }),
    }
    None
}
