//! The survey: the latest report of each probe, and the measurements of each volume.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::cloned_hosts;
use super::figures::{Figures, HostWrites};
use super::filling::{Thresholds, filling_volumes};
use super::io_gauge::IoGauge;
use super::provider::{Providers, may_still_name};
use super::usage_gauge::UsageGauge;
use crate::facts::{
    Disks, FRESH_FOR, Facts, FileSystem, Filling, Host, HostReport, IoReading, Meter, ProviderWord,
    Reading, Slowness, SnapshotCatalog, VolumeSpec,
};
use crate::names::{AllocationId, Key, Name, NodeId};
use crate::report::Report;

/// A probe that has been silent for this long is taken to have been removed.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub thresholds: Thresholds,
    /// The latest report of each node's probe.
    pub hosts: BTreeMap<NodeId, Host>,
    pub gauges: BTreeMap<Key, UsageGauge>,
    pub io_gauges: BTreeMap<Key, IoGauge>,
    pub providers: Providers,
    pub snapshots: SnapshotCatalog,
    /// When a report from each node was last refused because its probe is of another version.
    pub mismatched_probes: BTreeMap<NodeId, Timestamp>,
    /// Readings wait here for [`Self::evaluate`], because only the facts say which volume a mount
    /// belongs to.
    pending_usage: BTreeMap<NodeId, (Meter, Timestamp, Arc<[Reading]>)>,
    pending_io: BTreeMap<NodeId, (Timestamp, Arc<[IoReading]>)>,
    filling: BTreeMap<Key, Filling>,
    file_systems: Arc<BTreeMap<Key, FileSystem>>,
    slow: BTreeMap<Key, Slowness>,
}

impl Survey {
    /// Restores a survey from a snapshot or from the data folder.
    pub fn of(
        hosts: BTreeMap<NodeId, Host>,
        gauges: BTreeMap<Key, UsageGauge>,
        io_gauges: BTreeMap<Key, IoGauge>,
        provider: Arc<BTreeMap<Key, Arc<ProviderWord>>>,
    ) -> Self {
        Self {
            hosts,
            gauges,
            io_gauges,
            providers: Providers::new(provider),
            ..Self::default()
        }
    }

    /// A copy of the usage gauges, without their samples from before `start`.
    pub fn gauges_since(&self, start: Timestamp) -> BTreeMap<Key, UsageGauge> {
        let mut gauges = BTreeMap::new();
        for (key, gauge) in &self.gauges {
            let series = gauge.series.since(start);
            gauges.insert(
                key.clone(),
                UsageGauge {
                    series,
                    ..gauge.clone()
                },
            );
        }
        gauges
    }

    /// Takes in a report that a probe has just sent.
    pub fn record_probe_report(&mut self, host: Host) {
        let node = host.report.node.clone();
        cloned_hosts::insert(&mut self.hosts, host);
        self.queue_readings_of(&node);
    }

    /// Takes in a stored report. Its probe repeated it until `heard_at`, but its figures date from
    /// when it was stored.
    pub fn restore_probe_report(&mut self, stored: Host, heard_at: Timestamp) {
        let node = stored.report.node.clone();
        self.hosts.insert(node.clone(), stored);
        self.queue_readings_of(&node);
        self.hosts
            .entry(node)
            .and_modify(|host| host.heard_at = heard_at);
    }

    fn queue_readings_of(&mut self, node: &NodeId) {
        let host = &self.hosts[node];
        self.pending_io
            .insert(node.clone(), (host.heard_at, host.io.clone()));
        self.pending_usage.insert(
            node.clone(),
            (Meter::Probe, host.heard_at, host.readings.clone()),
        );
    }

    /// Takes in the space that is used on each of a node's mounts.
    pub fn record_usage(
        &mut self,
        node: NodeId,
        meter: Meter,
        at: Timestamp,
        readings: Arc<[Reading]>,
    ) {
        self.pending_usage.insert(node, (meter, at, readings));
    }

    /// Brings the survey in line with new facts: forgets the probes and volumes that are gone, and
    /// then calls [`Self::evaluate`].
    pub fn reconcile(&mut self, facts: &Facts, now: Timestamp) {
        let is_recent = |at: Timestamp| now.duration_since(at).abs() < FORGOTTEN_AFTER;
        self.hosts.retain(|_, host| is_recent(host.heard_at));
        for host in self.hosts.values_mut() {
            host.twins.retain(|twin| is_recent(twin.heard_at));
        }
        self.gauges
            .retain(|key, gauge| may_still_name(facts, key, &gauge.external_id));
        self.io_gauges.retain(|key, gauge| {
            may_still_name(facts, key, &gauge.external_id) && is_recent(gauge.measured_at)
        });
        self.providers.note_departures(facts, now);
        self.evaluate(facts, now);
    }

    /// Adds the pending readings to their volumes' gauges, and works out which volumes are filling
    /// or slow.
    pub fn evaluate(&mut self, facts: &Facts, now: Timestamp) {
        self.add_pending_usage(facts, now);
        self.add_pending_io(facts, now);
        self.filling = filling_volumes(&self.gauges, &self.thresholds, &self.filling, facts, now);
        self.note_file_systems();
        self.slow.clear();
        for (key, gauge) in &self.io_gauges {
            if let Some(slowness) = gauge.slowness(now) {
                self.slow.insert(key.clone(), slowness);
            }
        }
        self.mismatched_probes
            .retain(|_, at| now.duration_since(*at).abs() <= FRESH_FOR);
    }

    /// The map is replaced only when it differs, so that [`Self::would_change`] can compare pointers.
    fn note_file_systems(&mut self) {
        let measured = self
            .gauges
            .iter()
            .filter_map(|(key, gauge)| Some((key, gauge.sizes.present.as_ref()?)));
        if !measured.clone().eq(self.file_systems.iter()) {
            self.file_systems = Arc::new(measured.map(|(key, it)| (key.clone(), *it)).collect());
        }
    }

    fn add_pending_usage(&mut self, facts: &Facts, now: Timestamp) {
        for (node, (meter, at, readings)) in std::mem::take(&mut self.pending_usage) {
            for reading in &*readings {
                let Some(spec) = volume_of(facts, &node, &reading.allocation, &reading.volume)
                else {
                    continue;
                };
                let earlier = self.gauges.get_mut(&spec.key);
                // A report from the data folder can be older than what was measured since.
                if let Some(gauge) = &earlier
                    && at < gauge.measured_at
                    && gauge.measured_at <= now
                {
                    continue;
                }
                let at_provider = self
                    .providers
                    .words()
                    .get(&spec.key)
                    .and_then(|word| word.capacity_bytes);
                let gauge =
                    UsageGauge::after(earlier, spec, at_provider, &node, meter, at, reading);
                self.gauges.insert(spec.key.clone(), gauge);
            }
        }
    }

    fn add_pending_io(&mut self, facts: &Facts, now: Timestamp) {
        for (node, (at, readings)) in std::mem::take(&mut self.pending_io) {
            for reading in &*readings {
                let Some(holder) = &reading.allocation else {
                    continue;
                };
                let Some(spec) = volume_of(facts, &node, holder, &reading.volume) else {
                    continue;
                };
                let gauge = self
                    .io_gauges
                    .entry(spec.key.clone())
                    .or_insert_with(|| IoGauge::new(&spec.external_id));
                // A report from the data folder can be older than what was measured since.
                if gauge.measured_at.duration_since(at) <= FRESH_FOR || gauge.measured_at > now {
                    gauge.add(&node, at, reading);
                }
            }
        }
    }

    pub fn filling(&self) -> &BTreeMap<Key, Filling> {
        &self.filling
    }

    /// The part of the survey that goes into the facts.
    pub fn disks(&self) -> Disks {
        Disks {
            hosts: self.hosts.clone(),
            filling: self.filling.clone(),
            file_systems: self.file_systems.clone(),
            slow: self.slow.clone(),
            provider: self.providers.words().clone(),
            snapshots: self.snapshots.clone(),
            mismatched_probes: self.mismatched_nodes(),
        }
    }

    fn mismatched_nodes(&self) -> BTreeSet<NodeId> {
        self.mismatched_probes.keys().cloned().collect()
    }

    /// The part of the survey that goes straight into views.
    pub fn figures(&self, now: Timestamp) -> Figures {
        let usage = self
            .gauges
            .iter()
            .map(|(key, gauge)| (key.clone(), gauge.usage().into()));
        let io = self
            .io_gauges
            .iter()
            .filter_map(|(key, gauge)| Some((key.clone(), gauge.io(now)?.into())));
        let heard_at = self
            .hosts
            .iter()
            .map(|(node, host)| (node.clone(), host.heard_at));
        let host_writes = self
            .hosts
            .iter()
            .filter(|(_, host)| host.is_fresh(now) && host.is_sole_host_of_node())
            .map(|(node, host)| (node.clone(), host.io.clone()));
        Figures {
            usage: usage.collect(),
            io: io.collect(),
            heard_at: heard_at.collect(),
            host_writes: HostWrites(Arc::new(host_writes.collect())),
        }
    }

    /// Whether deriving the report again would give a different one. New figures alone do not
    /// change a report, and neither does a task that has nothing to do with CSI.
    pub fn would_change(&self, report: &Report, now: Timestamp) -> bool {
        let known = &report.facts.disks;
        known.filling != self.filling
            || !Arc::ptr_eq(&known.file_systems, &self.file_systems)
            || known.slow != self.slow
            || known.snapshots != self.snapshots
            || known.mismatched_probes != self.mismatched_nodes()
            || !Arc::ptr_eq(&known.provider, self.providers.words())
            || !known.hosts.keys().eq(self.hosts.keys())
            || known
                .hosts
                .values()
                .zip(self.hosts.values())
                .any(|(old, new)| host_has_changed(old, new, report, now))
    }
}

/// Whether a probe has fallen silent, come back or reported something new since `report` was
/// derived from `old`.
fn host_has_changed(old: &Host, new: &Host, report: &Report, now: Timestamp) -> bool {
    let was_fresh = old.with_twins().map(|it| it.is_fresh(report.judged_at));
    let is_fresh = new.with_twins().map(|it| it.is_fresh(now));
    if !was_fresh.eq(is_fresh) {
        return true;
    }
    !Arc::ptr_eq(&old.report, &new.report) && differ_in_storage(&old.report, &new.report, report)
}

fn differ_in_storage(old: &HostReport, new: &HostReport, report: &Report) -> bool {
    let mut changed_tasks = old
        .tasks
        .keys()
        .chain(new.tasks.keys())
        .filter(|id| old.tasks.get(id) != new.tasks.get(id));
    old.sees_processes != new.sees_processes
        || old.mounts != new.mounts
        || old.former_mounts != new.former_mounts
        || changed_tasks.any(|id| report.follows(id))
}

/// A mount's path has the volume's ID but not its namespace. The allocation gives the namespace,
/// and must be on the node that reports.
fn volume_of<'a>(
    facts: &'a Facts,
    node: &NodeId,
    allocation: &AllocationId,
    id: &Name,
) -> Option<&'a VolumeSpec> {
    let holder = facts.allocation(allocation).filter(|it| it.node == *node)?;
    let volume = facts.volumes.get(&Key::new(&holder.job.namespace, id))?;
    Some(&volume.spec)
}
