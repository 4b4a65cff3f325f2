//! The survey: the latest report of each probe, and the measurements of each volume.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::client_stats::{DiskStatistics, readings_of};
use super::cloned_hosts;
use super::figures::{Figures, HostWrites};
use super::file_systems::{self, Measured};
use super::filling::{Thresholds, filling_gauges};
use super::io_gauge::IoGauge;
use super::io_series::IoPoint;
use super::numbering::number_file_systems;
use super::provider::{Providers, may_still_name};
use super::usage_gauge::UsageGauge;
use super::usage_series::Point;
use crate::facts::{
    Disks, FRESH_FOR, Facts, FileSystem, Filling, Host, HostReport, IoReading, Meter, ProviderWord,
    Reading, Slowness, SnapshotCatalog, Source, Usage, VolumeSpec,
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
    /// Both kinds of gauge are kept for each CSI volume, and for each file system under host volumes.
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
    pending_file_systems: BTreeMap<NodeId, (Timestamp, Measured)>,
    filling_gauges: BTreeMap<Key, Filling>,
    /// These two are by volume.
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
        if host.report.watches_paths() {
            let measured = Measured::ByProbe(host.report.clone(), host.file_systems.clone());
            self.pending_file_systems
                .insert(node.clone(), (host.heard_at, measured));
        }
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

    /// Takes in the disk statistics of a node's client.
    pub fn record_statistics(&mut self, node: &NodeId, at: Timestamp, disks: Vec<DiskStatistics>) {
        let host = self.hosts.get(node);
        let report = host.map(|it| it.report.clone());
        // A probe of an earlier release measures the CSI volumes, and no host volume.
        if !host.is_some_and(|it| it.is_fresh(at)) {
            self.record_usage(node.clone(), Meter::Nomad, at, readings_of(&disks).into());
        }
        self.pending_file_systems
            .insert(node.clone(), (at, Measured::ByClient(disks, report)));
    }

    /// Brings the survey in line with new facts: forgets the probes and volumes that are gone, and
    /// then calls [`Self::evaluate`].
    pub fn reconcile(&mut self, facts: &Facts, now: Timestamp) {
        let is_recent = |at: Timestamp| now.duration_since(at).abs() < FORGOTTEN_AFTER;
        self.hosts.retain(|_, host| is_recent(host.heard_at));
        for host in self.hosts.values_mut() {
            host.twins.retain(|twin| is_recent(twin.heard_at));
        }
        file_systems::forget_departed(&mut self.gauges, facts);
        self.gauges.retain(|key, gauge| {
            // A file system keeps its series for a while without volumes, as over an unmount.
            let is_in_use = !gauge.volumes(key).is_empty() || is_recent(gauge.measured_at);
            is_in_use && may_still_exist(facts, key, &gauge.external_id)
        });
        self.io_gauges.retain(|key, gauge| {
            may_still_exist(facts, key, &gauge.external_id) && is_recent(gauge.measured_at)
        });
        self.providers.note_departures(facts, now);
        self.evaluate(facts, now);
    }

    /// Adds the pending readings to their volumes' gauges, and works out which volumes are filling
    /// or slow.
    pub fn evaluate(&mut self, facts: &Facts, now: Timestamp) {
        self.add_pending_usage(facts, now);
        self.add_pending_io(facts, now);
        self.add_pending_file_systems(facts, now);
        self.filling_gauges = filling_gauges(
            &self.gauges,
            &self.thresholds,
            &self.filling_gauges,
            facts,
            now,
        );
        self.filling = self.by_volume(
            self.filling_gauges
                .iter()
                .map(|(key, it)| (key, it.clone())),
        );
        self.slow = self.by_volume(
            self.io_gauges
                .iter()
                .filter_map(|(key, it)| Some((key, it.slowness(now)?))),
        );
        self.note_file_systems();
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

    fn add_pending_file_systems(&mut self, facts: &Facts, now: Timestamp) {
        for (node, (at, measured)) in std::mem::take(&mut self.pending_file_systems) {
            // A report from the data folder can be older than what was measured since.
            if let Some(node) = facts.node(&node)
                && !file_systems::was_measured_between(&mut self.gauges, &node.id, at, now)
            {
                measured.add_to(&mut self.gauges, &mut self.io_gauges, facts, node, at);
            }
        }
    }

    /// Takes a value for each of some gauges, and gives it to each volume that the gauge is of.
    fn by_volume<'a, T: Clone>(
        &self,
        by_gauge: impl Iterator<Item = (&'a Key, T)>,
    ) -> BTreeMap<Key, T> {
        let mut by_volume = BTreeMap::new();
        for (key, value) in by_gauge {
            let volumes = match self.gauges.get(key) {
                Some(gauge) => gauge.volumes(key),
                None => std::slice::from_ref(key),
            };
            for volume in volumes {
                by_volume.insert(volume.clone(), value.clone());
            }
        }
        by_volume
    }

    /// The key of the gauges that measure the volume with that disk key.
    fn gauge_key<'a>(&'a self, volume: &'a Key) -> &'a Key {
        if volume.namespace != Key::HOST_VOLUMES {
            return volume;
        }
        let found = self
            .gauges
            .iter()
            .find(|(_, gauge)| gauge.host_volumes.contains(volume));
        found.map_or(volume, |(key, _)| key)
    }

    /// How full the volume with that disk key has been, oldest first.
    pub fn usage_points(&self, volume: &Key) -> Vec<Point> {
        self.gauges
            .get(self.gauge_key(volume))
            .map_or(Vec::new(), UsageGauge::points)
    }

    /// The I/O of the volume with that disk key, oldest first.
    pub fn io_points(&self, volume: &Key) -> Vec<IoPoint> {
        self.io_gauges
            .get(self.gauge_key(volume))
            .map_or(Vec::new(), IoGauge::points)
    }

    /// How many volumes have a usage.
    pub fn measured_volumes(&self) -> usize {
        self.gauges
            .iter()
            .map(|(key, gauge)| gauge.volumes(key).len())
            .sum()
    }

    pub fn filling_of_gauge(&self, key: &Key) -> Option<&Filling> {
        self.filling_gauges.get(key)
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
            listings: self.providers.listings.clone(),
            snapshots: self.snapshots.clone(),
            mismatched_probes: self.mismatched_nodes(),
        }
    }

    fn mismatched_nodes(&self) -> BTreeSet<NodeId> {
        self.mismatched_probes.keys().cloned().collect()
    }

    /// The part of the survey that goes straight into views.
    pub fn figures(&self, now: Timestamp) -> Figures {
        let gauges: Vec<_> = self.gauges.values().collect();
        let numbered = self.gauges.iter().zip(number_file_systems(&gauges));
        let usage = numbered.map(|((key, gauge), file_system)| {
            let usage = Usage {
                is_filling: self.filling_gauges.contains_key(key),
                file_system,
                ..gauge.usage(now)
            };
            (key, Arc::new(usage))
        });
        let io = self
            .io_gauges
            .iter()
            .filter_map(|(key, gauge)| Some((key, gauge.io(now)?.into())));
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
            usage: self.by_volume(usage),
            io: self.by_volume(io),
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
            || known.listings != self.providers.listings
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

/// Whether the CSI volume or the node that a gauge is of may still be there.
fn may_still_exist(facts: &Facts, key: &Key, external_id: &str) -> bool {
    match file_systems::node_of(key) {
        Some(node) => facts.nodes.contains_key(&node) || facts.lacks(&[Source::Nodes]),
        None => may_still_name(facts, key, external_id),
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
        || old.paths != new.paths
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
