//! `snapshot-volume`: has the provider take a volume snapshot, and waits until it is ready. With
//! `keep`, it then removes the oldest of those that csiwatch took of the same volume with `keep`.

use jiff::SignedDuration;

use super::{delete_snapshot, snapshot_source};
use crate::action::Action;
use crate::code::Code;
use crate::diagnosis::{Finding, Remedy};
use crate::facts::{
    DiskSnapshots, Feature, Registration, SnapshotSchedule, SourceDisk, VolumeSpec,
};
use crate::names::Ref;
use crate::plans::blocker::Blocker;
use crate::plans::intent::Intent;
use crate::plans::plan::Plan;
use crate::plans::runs::Review;
use crate::plans::steps::{Answer, Call, Goal, Guard, NewSnapshot, OldSnapshot, Rotation, Step};
use crate::report::Report;
use crate::state::VolumeReport;
use crate::text::{count, span};

/// The first snapshot of a large disk at a cloud provider can take hours.
const READY_SECONDS: i64 = 6 * 3_600;

/// With the rest of a name, this stays within the 63 characters that some providers allow.
const LONGEST_NAME_PART: usize = 20;

pub fn plan(plan: &mut Plan, report: &Report, intent: &Intent) {
    let Some((volume, plugin)) = plan.target_volume(report) else {
        return;
    };
    let spec = volume.spec();
    if !plan.require_support(report, &plugin.this, Feature::TakeSnapshots) {
        return;
    }
    if spec.external_id.is_empty() {
        return plan.block(Blocker::NoExternalId);
    }
    if intent.keep.is_some() {
        plan.require_support(report, &plugin.this, Feature::ListSnapshots);
    }
    if intent.keep.is_some() || intent.every.is_some() {
        // A former volume is no reason to refuse a backup, because `keep` never touches its snapshots.
        let on_disk = report.facts.volumes_on_disk_of(spec).map(|it| &it.key);
        snapshot_source::require_readable_owners(plan, on_disk);
    }
    warn_of_writers(plan, volume);
    let snapshots = report.facts.snapshots_of(spec);
    let Some(registration) = report.facts.registration(&spec.key) else {
        return plan.block(Blocker::TargetAbsent);
    };
    let name = name_for(spec, &intent.resolved.plan_id);
    plan.summary = Some(say!(
        "The provider takes a volume snapshot of {}. The volume stays as it is.",
        &volume.this
    ));
    plan.steps.push(take(
        spec,
        &registration,
        &snapshots,
        &name,
        intent.keep.is_some(),
    ));
    if let Some(keep) = intent.keep {
        rotate(plan, report, spec, &registration, keep, &name);
    }
    if let Ok(Some(every)) = intent.interval() {
        expect_next(plan, report, spec, every);
    }
}

/// Offers a snapshot before an action that could harm the volume's data, if one can be taken.
pub fn offer_first(plan: &mut Plan, report: &Report) {
    let is_risky = match plan.action {
        Action::ForceDeregisterVolume | Action::GrowVolume => true,
        Action::DetachVolume => !plan.vouches_for.is_empty(),
        _ => false,
    };
    if is_risky
        && let Some(volume) = report.volumes.get(&plan.target)
        && report
            .facts
            .supports(&volume.spec().plugin, Feature::TakeSnapshots)
    {
        let text = "Take a volume snapshot first, to have a way back. Then plan this again.";
        plan.offers
            .push(Remedy::action(text, Action::SnapshotVolume, &volume.this));
    }
}

/// A provider answers a name that it knows with the old snapshot, so the name has the plan's random ID.
fn name_for(spec: &VolumeSpec, plan_id: &str) -> String {
    let plain = |letter: char| {
        if letter.is_ascii_alphanumeric() {
            letter.to_ascii_lowercase()
        } else {
            '-'
        }
    };
    let volume: String = spec
        .key
        .id
        .chars()
        .map(plain)
        .take(LONGEST_NAME_PART)
        .collect();
    format!("csiwatch-{volume}-{plan_id}")
}

fn warn_of_writers(plan: &mut Plan, volume: &VolumeReport) {
    if !volume.disk.writers.is_empty() || volume.disk.has_unread_claims || !volume.claims.is_empty()
    {
        let text = "{} is in use, so the volume snapshot is crash-consistent only: it has what a power cut would leave. \
                    For more, have the application flush, or stop its job first.";
        plan.warn("crash-consistent", say!(text, &volume.this));
    }
}

fn take(
    spec: &VolumeSpec,
    volume: &Registration,
    snapshots: &DiskSnapshots,
    name: &str,
    rotates: bool,
) -> Step {
    let new = NewSnapshot {
        disk: SourceDisk::of(spec),
        volume: volume.clone(),
        name: name.into(),
        rotates,
        earlier: snapshots
            .items
            .iter()
            .map(|it| it.snapshot.id.clone())
            .collect(),
        can_be_listed: snapshots.is_from_provider(),
        answer: Answer::None,
    };
    let advice = say!(
        "Read the log of the controller of {}. No older volume snapshot was removed.",
        Ref::plugin(&spec.plugin)
    );
    let step = Step::new(say!(
        "Take a volume snapshot of disk {}, and wait until it is ready",
        &spec.external_id
    ))
    .calling(Call::CreateSnapshot {
        volume: Ref::volume(&spec.key),
        name: name.into(),
    })
    .until(Goal::SnapshotReady(Box::new(new)), READY_SECONDS)
    .leading_the_outcome()
    .or_try(Remedy::advice(advice));
    if snapshots.is_from_provider() {
        step.listing_snapshots(&spec.plugin)
    } else {
        step
    }
}

/// The surplus is removed newest first, so that an old snapshot which the provider will not delete
/// does not stop the removal of newer ones.
fn rotate(
    plan: &mut Plan,
    report: &Report,
    spec: &VolumeSpec,
    volume: &Registration,
    keep: usize,
    new_name: &str,
) {
    let snapshots = report.facts.snapshots_of(spec);
    // A backup that is taken matters more than one that is removed, so this does not block.
    if !snapshots.is_from_provider() {
        let why = snapshots.reason.clone().unwrap_or_default();
        return plan.warn(
            "nothing-removed",
            say!("{} So no older volume snapshot is removed this time.", why),
        );
    }
    let kept = count(keep, "volume snapshot");
    plan.affected.push(say!(
        "It keeps the newest {} that csiwatch took of this volume with keep, and touches no other.",
        kept
    ));
    // The new snapshot is the first of those that are kept.
    for surplus in snapshots.rotating(volume).skip(keep.saturating_sub(1)) {
        let rotation = Rotation {
            old: OldSnapshot::listed(report, spec, &surplus.snapshot.id),
            volume: volume.clone(),
            taken_at: surplus.taken_at,
            keep,
            new_name: new_name.into(),
        };
        plan.steps.push(
            delete_snapshot::delete(report, spec, surplus)
                .guarded(Guard::SnapshotSurplus(Box::new(rotation))),
        );
    }
}

fn expect_next(plan: &mut Plan, report: &Report, spec: &VolumeSpec, every: SignedDuration) {
    plan.affected.push(if every.is_zero() {
        "csiwatch no longer expects volume snapshots of this disk.".into()
    } else {
        say!("csiwatch expects a volume snapshot every {}, and raises snapshot-overdue when none comes.", span(every))
    });
    // An unchanged schedule keeps its start, so that runs which keep failing do not put the alarm off.
    let present = report
        .facts
        .disks
        .snapshots
        .schedule(&spec.plugin, &spec.external_id);
    if present.map_or(SignedDuration::ZERO, |it| it.every) == every {
        return;
    }
    // So does a schedule that is overdue, because the new interval is stored even if this run fails.
    let overdue = Finding::id_of(Code::SnapshotOverdue, &Ref::volume(&spec.key));
    let is_overdue = report.findings.get(&overdue).is_some();
    plan.new_schedule = Some(SnapshotSchedule {
        disk: SourceDisk::of(spec),
        every,
        since: match present {
            Some(present) if is_overdue => present.since,
            _ => report.judged_at,
        },
    });
}

/// Surplus snapshots are no work that is left, because the next run with `keep` removes them.
pub fn review(review: &mut Review) {
    let (facts, run) = (&review.report.facts, review.run);
    let Some(own) = facts
        .disks
        .snapshots
        .all_taken()
        .find(|it| it.name.ends_with(&run.id))
    else {
        return review_without_answer(review);
    };
    let id = &own.snapshot.id;
    match facts
        .snapshots_of_disk(&own.disk.plugin, &own.disk.external_id)
        .get(id)
    {
        Some(found) if found.snapshot.ready => {
            review.done(say!("Volume snapshot {} is ready.", id))
        }
        Some(_) => review.wait_for(say!(
            "Volume snapshot {} was not ready when the provider was last asked.",
            id
        )),
        None => review.offer_again(say!("The provider does not list volume snapshot {}.", id)),
    }
}

/// Nothing says which snapshot the run made, if it made one. Any that is newer serves its purpose.
fn review_without_answer(review: &mut Review) {
    let Some(volume) = review.report.volumes.get(review.target) else {
        review.target_is_gone();
        return;
    };
    let snapshots = review.report.facts.snapshots_of(volume.spec());
    // Nomad gives a snapshot's time in whole seconds.
    let began = review
        .run
        .started_at
        .unwrap_or(review.run.planned_at)
        .as_second();
    if let Some(newest) = snapshots.ready().next()
        && newest.taken_at.is_some_and(|at| {
            at.as_second() > began || !newest.by_csiwatch && at.as_second() == began
        })
    {
        review.done(say!(
            "Volume snapshot {} was taken since, and is ready.",
            &newest.snapshot.id
        ));
        return;
    }
    review.offer_again(say!(
        "No volume snapshot of {} is known to have been taken since.",
        review.target
    ));
}
