//! What the actions on volume snapshots share: finding the disk that they are about, and a snapshot
//! of that disk. Nomad gives snapshots no namespace, so nothing else keeps teams apart.

use crate::action::Action;
use crate::facts::{DiskSnapshot, DiskSnapshots, SnapshotListState, SourceDisk, VolumeSpec};
use crate::names::{Key, Ref};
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
    if !require_readable_owners(plan, report.facts.snapshot_owners(spec)) {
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

/// Blocks the plan unless the operator may read all of these volumes of the disk. Returns whether
/// that is so.
pub fn require_readable_owners<'a>(
    plan: &mut Plan,
    mut volumes: impl Iterator<Item = &'a Key>,
) -> bool {
    if volumes.any(|key| !plan.access.reads(&Ref::volume(key))) {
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
    let found = snapshots.get(id);
    let mut can_be_trusted =
        snapshots.is_from_provider() || snapshots.state == SnapshotListState::Unsupported;
    // A restore harms nothing if the snapshot is gone, and is needed most when the provider is failing.
    if plan.action == Action::RestoreSnapshot
        && snapshots.state == SnapshotListState::Failed
        && found.is_some_and(|it| it.by_csiwatch && it.snapshot.ready)
    {
        let text = "{} csiwatch took {} of this disk, but cannot check that it still exists.";
        plan.warn(
            "snapshot-not-listed",
            say!(text, snapshots.reason.clone().unwrap_or_default(), id),
        );
        can_be_trusted = true;
    }
    match (found, &snapshots.reason) {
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
