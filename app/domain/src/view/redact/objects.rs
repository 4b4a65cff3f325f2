//! Redacts a report, and the plugins, volumes, disks, jobs, allocations and nodes in it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::findings::{findings, maintenance};
use super::host_volumes::host_volume;
use super::redactor::{Redactor, only_if};
use crate::access::Access;
use crate::diagnosis::Unchecked;
use crate::facts::{Facts, Gap, Scope};
use crate::memory::UnprovenRelease;
use crate::names::Ref;
use crate::report::Report;
use crate::state::{
    AllocationReport, ClaimReport, Disk, DiskUser, Instance, JobReport, MountReport, NodePlugin,
    NodeReport, PluginReport, RoleReport, State, VolumeReport,
};
use crate::table::HashMap;
use crate::table::{Identified, Table};

pub fn report(redactor: &Redactor, whole: &Report) -> Report {
    let mut volumes = readable_rows(redactor, &whole.volumes, |it| volume(redactor, it));
    withhold_shared_snapshots(redactor, whole, &mut volumes);
    // A node's event names a volume without its namespace, so it may be shown only if no hidden
    // volume has the same ID.
    let mut unambiguous_ids: BTreeSet<_> = volumes.iter().map(|it| &*it.this.id).collect();
    for volume in whole.volumes.iter() {
        if !redactor.access.reads(&volume.this) {
            unambiguous_ids.remove(&*volume.this.id);
        }
    }
    // Plugins must not go through `readable_rows`. Redaction can remove a node's name from an
    // instance, and equality ignores names, so the original row would be shared and leak the name.
    let plugins = whole
        .plugins
        .iter()
        .filter(|it| redactor.access.reads(&it.this))
        .map(|it| plugin(redactor, it, &volumes));
    let state = State {
        has_unknown_disks: false,
        silent_probes: BTreeSet::new(),
        waiting_for_unregistered: Default::default(),
        plugins: plugins.collect(),
        host_volumes: readable_rows(redactor, &whole.host_volumes, |it| {
            host_volume(redactor, it)
        }),
        data_homes: Default::default(),
        jobs: readable_rows(redactor, &whole.jobs, job),
        allocations: readable_rows(redactor, &whole.allocations, allocation),
        nodes: readable_rows(redactor, &whole.nodes, |it| {
            node(redactor, it, &volumes, &unambiguous_ids)
        }),
        // A viewer sees a disk only through its volumes and the list of writers in doubt.
        disks: Arc::default(),
        forgotten_writers: Default::default(),
        orphans_and_lost_writers: BTreeSet::new(),
        facts: Arc::new(facts(redactor, &whole.facts)),
        lookups: Arc::default(),
        volumes,
    };
    let unchecked = whole.unchecked.iter().map(|it| Unchecked {
        code: it.code,
        reason: redactor.sentence(&it.reason),
    });
    Report {
        findings: findings(redactor, whole),
        unchecked: unchecked.collect(),
        maintenance: maintenance(redactor, whole),
        stale: whole.stale,
        judged_at: whole.judged_at,
        changes_at: whole.changes_at,
        state,
    }
}

/// A disk's volume snapshots are shown only to a viewer who may read every volume that names it, or
/// once did.
fn withhold_shared_snapshots(
    redactor: &Redactor,
    whole: &Report,
    visible: &mut Table<VolumeReport>,
) {
    let mut hidden = HashMap::<&str, Vec<_>>::default();
    for volume in whole
        .volumes
        .iter()
        .filter(|it| !redactor.access.reads(&it.this))
    {
        hidden
            .entry(&volume.spec().external_id)
            .or_default()
            .push(volume.spec());
    }
    let is_shared = |volume: &VolumeReport| {
        let mut others = hidden
            .get(volume.spec().external_id.as_str())
            .into_iter()
            .flatten();
        if volume.snapshots.is_none() {
            return false;
        }
        let earlier = whole.facts.earlier_volumes_on_disk_of(volume.spec());
        others.any(|other| whole.facts.share_snapshots(volume.spec(), other))
            || earlier
                .iter()
                .any(|key| !redactor.access.reads(&Ref::volume(key)))
    };
    visible.update_where(is_shared, |volume| {
        volume.snapshots = Some(Default::default())
    });
}

/// Redacts the rows that the viewer may read, and drops the rest. Unchanged rows stay shared.
fn readable_rows<T: Identified<Id = Ref> + Clone + PartialEq>(
    redactor: &Redactor,
    whole: &Table<T>,
    redact: impl Fn(&T) -> T,
) -> Table<T> {
    whole.copy_with(|row| {
        if redactor.access.reads(row.id()) {
            Some(redact(row))
        } else {
            None
        }
    })
}

/// The copy holds no objects, because a viewer gets those only as rows of the report.
fn facts(redactor: &Redactor, whole: &Facts) -> Facts {
    Facts {
        observed_at: whole.observed_at,
        cluster: whole.cluster.clone(),
        nodes: Default::default(),
        jobs: Default::default(),
        allocations: Default::default(),
        evaluations: Default::default(),
        plugins: Default::default(),
        volumes: Default::default(),
        dynamic_volumes: Default::default(),
        sticky_claims: Vec::new(),
        attributes: Default::default(),
        drivers: Default::default(),
        namespaces: Default::default(),
        submission: None,
        disks: Default::default(),
        gaps: gaps(redactor, &whole.gaps),
    }
}

/// All hidden gaps become one, so that health stays unknown and the viewer cannot count them.
fn gaps(redactor: &Redactor, whole: &[Gap]) -> Vec<Gap> {
    if redactor.access == Access::nothing() {
        return Vec::new();
    }
    let is_visible = |gap: &&Gap| match &gap.scope {
        Scope::Namespace(name) => redactor.access.knows_namespace(name),
        Scope::Object(object) | Scope::JobsOf(object) => redactor.may_name(object),
        Scope::List(_) | Scope::Archive | Scope::Remainder | Scope::Withheld => true,
    };
    let mut gaps: Vec<_> = whole.iter().filter(is_visible).cloned().collect();
    if gaps.len() < whole.len() {
        gaps.push(Gap {
            scope: Scope::Withheld,
            reason: "csiwatch has a blind spot there".into(),
        });
    }
    gaps
}

fn unproven_release(redactor: &Redactor, it: &UnprovenRelease) -> UnprovenRelease {
    UnprovenRelease {
        claimed_at: it.claimed_at,
        released_at: it.released_at,
        allocation: it.allocation.clone(),
        external_id: it.external_id.clone(),
        node: it.node.clone().filter(|node| redactor.may_name(node)),
    }
}

fn claim(redactor: &Redactor, it: &ClaimReport) -> ClaimReport {
    let reads_node = it
        .node
        .as_ref()
        .is_some_and(|node| redactor.access.reads(node));
    ClaimReport {
        mode: it.mode,
        state: it.state,
        since: it.since,
        holder_status: it.holder_status,
        holder_exists: it.holder_exists,
        holder_exited: it.holder_exited,
        may_be_writing: it.may_be_writing,
        on_host: it.on_host.clone(),
        allocation: it.allocation.clone(),
        node: it.node.clone(),
        job: it.job.clone(),
        address: only_if(reads_node, &it.address),
    }
}

/// Whoever may read a volume may also read what a host reports of its mounts.
fn mount(it: &MountReport) -> MountReport {
    MountReport {
        state: it.state,
        seen_at: it.seen_at,
        fresh: it.fresh,
        since: it.since,
        is_idle: it.is_idle,
        node: it.node.clone(),
        allocation: it.allocation.clone(),
        facts: it.facts.clone(),
    }
}

fn volume(redactor: &Redactor, it: &VolumeReport) -> VolumeReport {
    VolumeReport {
        verified: it.verified,
        unclaimed_since: it.unclaimed_since,
        mounts: it.mounts.iter().map(mount).collect(),
        usage: it.usage.clone(),
        io: it.io.clone(),
        provider: it.provider.clone(),
        health: it.health,
        snapshots: it.snapshots,
        claims_known: it.claims_known,
        disk: disk(redactor, &it.disk),
        release_failing_since: it.release_failing_since,
        this: it.this.clone(),
        plugin: it.plugin.clone(),
        facts: it.facts.clone(),
        claims: it.claims.iter().map(|it| claim(redactor, it)).collect(),
        unread_claims: None,
        jobs: redactor.readable(&it.jobs),
        unproven_releases: it
            .unproven_releases
            .iter()
            .map(|it| unproven_release(redactor, it))
            .collect(),
        notes: it
            .notes
            .iter()
            .map(|note| redactor.sentence(note))
            .collect(),
    }
}

/// Whoever may read a volume learns that its disk has a writer in another namespace, but not who
/// that writer is.
fn disk(redactor: &Redactor, it: &Arc<Disk>) -> Arc<Disk> {
    let redacted = Disk {
        name: it.name.clone(),
        volumes: redactor.readable(&it.volumes),
        one_writer: it.one_writer,
        has_unread_claims: it.has_unread_claims,
        writers: it
            .writers
            .iter()
            .map(|user| disk_user(redactor, user))
            .collect(),
        readers: Vec::new(),
        overlaps: Vec::new(),
        waiting: Vec::new(),
    };
    if redacted == **it {
        it.clone()
    } else {
        redacted.into()
    }
}

/// Says who the user is only if the viewer may read the volume through which it has the disk.
pub fn disk_user(redactor: &Redactor, it: &DiskUser) -> DiskUser {
    let reads_volume = it
        .volume
        .as_ref()
        .is_some_and(|volume| redactor.access.reads(volume));
    let reads_node = it
        .node
        .as_ref()
        .is_some_and(|node| redactor.access.reads(node));
    DiskUser {
        state: it.state,
        since: it.since,
        host_is_writing: it.host_is_writing,
        claim: it.claim,
        is_left_mounted: it.is_left_mounted,
        is_wanted: it.is_wanted,
        may_be_leaving: it.may_be_leaving,
        allocation: only_if(reads_volume, &it.allocation),
        node: only_if(reads_volume, &it.node),
        job: only_if(reads_volume, &it.job),
        volume: only_if(reads_volume, &it.volume),
        process: only_if(reads_volume, &it.process),
        address: only_if(reads_volume && reads_node, &it.address),
    }
}

/// `volumes` are the visible ones. The counts are made again from them, so that they reveal
/// nothing.
fn plugin(redactor: &Redactor, it: &PluginReport, volumes: &Table<VolumeReport>) -> PluginReport {
    let its_volumes = || volumes.iter().filter(|volume| volume.plugin == it.this);
    PluginReport {
        mode: it.mode,
        health: it.health,
        listed: it.listed,
        has_registered: it.has_registered,
        detaches: it.detaches,
        this: it.this.clone(),
        provider: it.provider.clone(),
        version: it.version.clone(),
        controllers: role(redactor, &it.controllers),
        nodes: role(redactor, &it.nodes),
        jobs: redactor.readable(&it.jobs),
        volumes: its_volumes().count(),
        claims: its_volumes().map(|volume| volume.claims.len()).sum(),
    }
}

fn role(redactor: &Redactor, it: &RoleReport) -> RoleReport {
    RoleReport {
        healthy: it.healthy,
        expected: it.expected,
        reported_healthy: it.reported_healthy,
        reported_expected: it.reported_expected,
        required: it.required,
        essential: it.essential,
        is_out_of_use: it.is_out_of_use,
        awaited: it.awaited.clone(),
        health: it.health,
        is_reported: it.is_reported,
        changed_at: it.changed_at,
        serving: it.serving.clone(),
        by_node: it.by_node.clone(),
        instances: it
            .instances
            .iter()
            .map(|it| instance(redactor, it))
            .collect(),
    }
}

fn instance(redactor: &Redactor, it: &Instance) -> Instance {
    let reads_job = it.job.as_ref().is_none_or(|job| redactor.access.reads(job));
    // Nomad's record of a plugin gives its nodes' IDs, but not their names.
    let node = if redactor.may_name(it.node()) {
        it.node().clone()
    } else {
        Ref::node(it.node(), "")
    };
    Instance {
        health: it.health,
        state: it.state,
        since: it.since,
        expected: it.expected,
        running: it.running,
        is_coming_up: it.is_coming_up,
        follows_failures: it.follows_failures,
        per_node: it.per_node,
        max_volumes: it.max_volumes,
        version: it.version.clone(),
        job_version: only_if(reads_job, &it.job_version),
        topology: it.topology.clone(),
        node: Some(node),
        allocation: only_if(reads_job, &it.allocation),
        job: only_if(reads_job, &it.job),
        message: only_if(reads_job, &it.message),
    }
}

fn node(
    redactor: &Redactor,
    it: &NodeReport,
    volumes: &Table<VolumeReport>,
    unambiguous_ids: &BTreeSet<&str>,
) -> NodeReport {
    let held = volumes.pick(&it.volumes);
    let node_plugin = |it: &NodePlugin| NodePlugin {
        role: it.role,
        plugin: it.plugin.clone(),
        instance: instance(redactor, &it.instance),
        used_volumes: held
            .iter()
            .filter(|volume| volume.plugin == it.plugin)
            .count(),
    };
    let events = it.events.iter().filter(|event| {
        event
            .volume
            .as_deref()
            .is_none_or(|id| unambiguous_ids.contains(id))
    });
    NodeReport {
        health: it.health,
        status: it.status,
        eligible: it.eligible,
        this: it.this.clone(),
        address: it.address.clone(),
        datacenter: it.datacenter.clone(),
        drain: it.drain.clone(),
        probe: it.probe.clone(),
        strays: it
            .strays
            .iter()
            .filter(|stray| redactor.access.reads(&stray.volume))
            .cloned()
            .collect(),
        plugins: it.plugins.iter().map(node_plugin).collect(),
        volumes: redactor.readable(&it.volumes),
        allocations: redactor.readable(&it.allocations),
        host_volumes: redactor.readable(&it.host_volumes),
        events: events.cloned().collect(),
        failed_unmounts: it
            .failed_unmounts
            .iter()
            .filter(|it| redactor.access.reads(&it.volume))
            .cloned()
            .collect(),
        unreported_unmounts: it
            .unreported_unmounts
            .iter()
            .filter(|it| redactor.access.reads(&it.volume))
            .cloned()
            .collect(),
        notes: it
            .notes
            .iter()
            .filter(|note| redactor.may_say(note))
            .cloned()
            .collect(),
    }
}

/// Nomad shows all of this to whoever may read the job, but for the shortages, which name nodes.
fn job(it: &JobReport) -> JobReport {
    JobReport {
        health: it.health,
        job_kind: it.job_kind,
        version: it.version,
        submitted_at: it.submitted_at,
        running: it.running,
        wanted: it.wanted,
        stuck: it.stuck,
        given_up: it.given_up,
        this: it.this.clone(),
        status: it.status.clone(),
        plugins: it.plugins.clone(),
        volumes: it.volumes.clone(),
        waiting_for: it.waiting_for.clone(),
        host_volumes: it.host_volumes.clone(),
        shortages: Vec::new(),
        allocations: it.allocations.clone(),
    }
}

/// Nomad shows all of this to whoever may read the allocation's job, so nothing is removed.
fn allocation(it: &AllocationReport) -> AllocationReport {
    AllocationReport {
        health: it.health,
        phase: it.phase,
        since: it.since,
        this: it.this.clone(),
        job: it.job.clone(),
        node: it.node.clone(),
        plugins: it.plugins.clone(),
        volumes: it.volumes.clone(),
        host_volumes: it.host_volumes.clone(),
        facts: it.facts.clone(),
    }
}
