//! `restore-snapshot`: makes a new volume on a new disk from a volume snapshot. The old volume and
//! its disk are not touched.

use std::collections::BTreeSet;

use super::snapshot_source::{snapshot_of, source_spec};
use crate::diagnosis::Remedy;
use crate::facts::{Feature, Version, VolumeSnapshot, VolumeSpec};
use crate::names::{Key, Ref};
use crate::plans::blocker::Blocker;
use crate::plans::intent::Intent;
use crate::plans::plan::Plan;
use crate::plans::runs::{Outcome, Review};
use crate::plans::steps::{Call, Goal, NewDisk, Step};
use crate::report::Report;
use crate::text::{bytes, exact};

/// If the answer is lost, the provider may still be at work.
const CREATED_SECONDS: i64 = 20;

/// How much of the plan's random ID goes into the new volume's name.
const NAME_DIGITS: usize = 12;

/// Older versions refuse a minimum size without a maximum.
const TAKES_NO_MAXIMUM: Version = [1, 6, 3];

pub fn plan(plan: &mut Plan, report: &Report, intent: &Intent) {
    let Some(source) = source_spec(plan, report, intent) else {
        return;
    };
    let known = known_specs(report, intent);
    let id = intent.to.clone().unwrap_or_else(|| free_id(source, &known));
    plan.options.insert("to".into(), id.clone());
    if !plan.require_support(report, &Ref::plugin(&source.plugin), Feature::CreateDisks) {
        return;
    }
    let snapshots = report.facts.snapshots_of(source);
    let Some(found) = snapshot_of(
        plan,
        &snapshots,
        intent.snapshot.as_deref().unwrap_or_default(),
    ) else {
        return;
    };
    let snapshot = &found.snapshot;
    if !snapshot.ready {
        plan.block(Blocker::SnapshotNotReady { id: &snapshot.id });
    }
    plan.block_on_gaps(report.facts.gaps.iter().filter(|gap| gap.hides_volumes()));
    if let Some(other) = user_of(&id, &known) {
        plan.block(Blocker::IdInUse {
            id: &id,
            volume: Ref::volume(&other.key),
        });
    }
    let is_registered = report
        .volumes
        .get(&plan.target)
        .is_some_and(|it| it.spec() == source);
    if !is_registered && (source.has_masked_parameters() || source.capabilities.is_empty()) {
        plan.block(Blocker::SpecIncomplete);
    }
    let namespace = &source.key.namespace;
    if !is_registered && report.facts.namespaces.lacks(namespace) {
        plan.block(Blocker::NoSuchNamespace { namespace });
    }
    warn_of_secrets(plan, source);

    let spec = new_spec(report, source, snapshot, &id, &intent.resolved.plan_id);
    let volume = Ref::volume(&spec.key);
    plan.require_routable(&volume);
    let taken = found
        .taken_at
        .map(|at| format!(", of {}", exact(at)))
        .unwrap_or_default();
    let summary = "The new volume {} gets a new disk with the data of volume snapshot {}{}. {} and its disk stay as they are.";
    plan.summary = Some(say!(summary, &volume, &snapshot.id, taken, &plan.target));
    let mut step = create(spec, earlier_disks(report, intent, &known));
    if is_registered && source.has_masked_parameters() {
        step.work.parameters_of = Some(plan.target.clone());
    }
    step.work.afterwards = job_changes(report, &plan.target, &volume);
    plan.steps.push(step);
}

/// Every volume that Nomad has or csiwatch remembers, in any namespace.
fn known_specs<'a>(report: &'a Report, intent: &'a Intent) -> Vec<&'a VolumeSpec> {
    let present = report.facts.volumes.values().map(|it| &it.spec);
    present
        .chain(intent.resolved.former_volumes.iter().map(|it| &it.spec))
        .collect()
}

fn user_of<'a>(id: &str, known: &[&'a VolumeSpec]) -> Option<&'a VolumeSpec> {
    known
        .iter()
        .find(|it| *it.key.id == *id || it.name == id)
        .copied()
}

fn free_id(source: &VolumeSpec, known: &[&VolumeSpec]) -> String {
    // The index of a `per_alloc` volume must stay at the end.
    let id = &*source.key.id;
    let (stem, index) = id.split_at(id.find('[').unwrap_or(id.len()));
    let mut candidate = format!("{stem}-restored{index}");
    let mut number = 1;
    while user_of(&candidate, known).is_some() {
        number += 1;
        candidate = format!("{stem}-restored-{number}{index}");
    }
    candidate
}

fn earlier_disks(report: &Report, intent: &Intent, known: &[&VolumeSpec]) -> BTreeSet<String> {
    let of_volumes = known.iter().map(|it| &it.external_id);
    let at_provider = intent
        .resolved
        .listed_disks
        .iter()
        .chain(report.facts.disks.snapshots.source_ids());
    of_volumes.chain(at_provider).cloned().collect()
}

fn warn_of_secrets(plan: &mut Plan, source: &VolumeSpec) {
    let what = if source.has_mount_flags {
        "has mount flags, and may have secrets"
    } else {
        "may have secrets"
    };
    let text =
        "{} {}. Nomad never returns those, so the new volume gets only the ones that you give.";
    plan.warn("secrets-not-copied", say!(text, &plan.target, what));
}

/// A provider answers a name that it knows with the old disk, and csiwatch cannot see the names of
/// deregistered disks or of other clusters. So the name has a random part.
fn new_spec(
    report: &Report,
    source: &VolumeSpec,
    snapshot: &VolumeSnapshot,
    id: &str,
    plan_id: &str,
) -> VolumeSpec {
    let plain = id.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    let random: String = plan_id.chars().take(NAME_DIGITS).collect();
    let snapshot_size = snapshot
        .size_bytes
        .and_then(|size| i64::try_from(size).ok())
        .unwrap_or(0);
    let size = snapshot_size.max(source.capacity).max(source.capacity_min);
    let has_maximum = source.capacity_max > 0 || report.facts.cluster.is_before(TAKES_NO_MAXIMUM);
    VolumeSpec {
        key: Key::new(&source.key.namespace, id),
        name: format!("{plain}-{random}"),
        plugin: source.plugin.clone(),
        capabilities: source.capabilities.clone(),
        required_topologies: source.required_topologies.clone(),
        preferred_topologies: source.preferred_topologies.clone(),
        parameters: source.parameters.clone(),
        fs_type: source.fs_type.clone(),
        capacity_min: size,
        capacity_max: if has_maximum {
            size.max(source.capacity_max)
        } else {
            0
        },
        snapshot_id: snapshot.id.clone(),
        ..VolumeSpec::default()
    }
}

fn create(spec: VolumeSpec, earlier: BTreeSet<String>) -> Step {
    let volume = Ref::volume(&spec.key);
    let size = u64::try_from(spec.capacity_min)
        .ok()
        .filter(|size| *size > 0);
    let of_size = size
        .map(|size| format!(" of {}", bytes(size)))
        .unwrap_or_default();
    let leak = "If Nomad does not list {}, check the secrets and the controller's log. The provider may have kept a disk named {}.";
    let twin = "If Nomad lists it on a disk that is not new, deregister it. Deleting it would destroy that disk.";
    Step::new(say!(
        "Create {}{}, and prove that its disk is new",
        &volume,
        of_size
    ))
    .calling(Call::Create(Box::new(spec.clone())))
    .with_secrets()
    .or_try(Remedy::advice(say!(leak, &volume, &spec.name)))
    .or_try(Remedy::advice(twin))
    .until(
        Goal::DiskCreated(Box::new(NewDisk { spec, earlier })),
        CREATED_SECONDS,
    )
}

/// How to move each job from the old volume to the new one.
fn job_changes(report: &Report, old: &Ref, new: &Ref) -> Vec<Remedy> {
    let mut changes = Vec::new();
    for job in report.jobs.iter().filter(|job| job.volumes.contains(old)) {
        let groups = report
            .facts
            .jobs
            .get(&job.this.key())
            .map_or(&[][..], |it| it.groups());
        let mut requests = groups.iter().flat_map(|group| &group.volumes);
        let change = if requests.any(|it| !it.per_alloc && it.source == *old.id) {
            let text = say!(
                "To use {}, change the source of the volume block in {}, and run the job.",
                new,
                &job.this
            );
            Remedy::nomad_on_file(text, "job run", &job.this).with_snippet(source_line(&new.id))
        } else {
            let text = "{} has a volume for each allocation. To use {}, restore the others under the same ID with their own index, and change the source.";
            let stem = new.id.split('[').next().unwrap_or_default();
            Remedy::nomad_on_file(say!(text, &job.this, new), "job run", &job.this)
                .with_snippet(source_line(stem))
        };
        changes.push(change);
    }
    if changes.is_empty() {
        let text = say!(
            "To use {}, make it the source of a job's volume block.",
            new
        );
        changes.push(Remedy::advice(text).with_snippet(source_line(&new.id)));
    }
    changes
}

fn source_line(id: &str) -> String {
    format!("source = {id:?}")
}

pub fn review(review: &mut Review) {
    let (report, plan) = (review.report, &review.run.plan);
    let Some(volume) = plan.steps.first().and_then(|step| step.object.as_ref()) else {
        return;
    };
    let Some(made) = report.volumes.get(volume) else {
        review.offer_again(say!(
            "Nomad does not list {}. The provider may have kept a disk for it.",
            volume
        ));
        return;
    };
    let earlier = plan
        .source_disk
        .iter()
        .map(|it| it.external_id.clone())
        .collect();
    let spec = VolumeSpec {
        snapshot_id: plan.options.get("snapshot").cloned().unwrap_or_default(),
        ..made.spec().clone()
    };
    let outcome = review.expect(&Goal::DiskCreated(Box::new(NewDisk { spec, earlier })));
    if outcome == Outcome::Reached {
        review.done(say!(
            "To use it, give a job's volume block {}.",
            source_line(&volume.id)
        ));
    }
}
