//! The volume snapshots of one disk, cut out of its provider's list by their source.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::gathered::Facts;
use super::snapshot_catalog::{Registration, SnapshotList, TakenSnapshot, VolumeSnapshot};
use super::support::{Feature, Support};
use super::volume::VolumeSpec;
use crate::names::{Key, PluginId};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct DiskSnapshots {
    pub external_id: String,
    pub state: SnapshotListState,
    /// Why the disk may have other snapshots than these.
    pub reason: Option<String>,
    /// When the provider last gave its list.
    pub listed_at: Option<Timestamp>,
    /// How often the disk is expected to get a snapshot.
    pub every_seconds: Option<i64>,
    /// Newest first.
    pub items: Vec<DiskSnapshot>,
}

/// Only with `listed` does an empty list mean that there is no snapshot.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SnapshotListState {
    Listed,
    /// The provider answered, and its list may lack snapshots of this disk.
    Partial,
    Failed,
    Unasked,
    /// The plugin cannot list snapshots.
    Unsupported,
    /// A volume that the viewer may not read names the disk too, or once did.
    Withheld,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct DiskSnapshot {
    #[serde(flatten)]
    pub snapshot: VolumeSnapshot,
    pub by_csiwatch: bool,
    /// csiwatch took it with `--keep`, so a later `--keep` may remove it.
    pub rotates: bool,
    /// When csiwatch took it, or else when the provider says that it was taken.
    #[serde(skip)]
    pub taken_at: Option<Timestamp>,
    /// The volume that csiwatch took it of.
    #[serde(skip)]
    pub volume: Option<Registration>,
    /// That volume has left Nomad, and its external ID may name another disk by now.
    #[serde(skip)]
    pub is_of_former_volume: bool,
}

/// What a list of volumes shows of each one's snapshots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct SnapshotSummary {
    /// `None` when it is not known.
    pub count: Option<usize>,
    /// When the newest one that is ready was taken.
    pub newest_at: Option<Timestamp>,
}

impl DiskSnapshot {
    fn new(facts: &Facts, snapshot: &VolumeSnapshot, record: Option<&TakenSnapshot>) -> Self {
        let volume = record.and_then(|it| it.volume.clone());
        let is_of_former_volume = volume
            .as_ref()
            .is_some_and(|it| facts.registration(&it.key).as_ref() != Some(it));
        Self {
            snapshot: snapshot.clone(),
            by_csiwatch: record.is_some(),
            rotates: record.is_some_and(|it| it.rotates) && !is_of_former_volume,
            taken_at: record.map(|it| it.taken_at).or(snapshot.created_at),
            volume,
            is_of_former_volume,
        }
    }
}

impl DiskSnapshots {
    pub fn withheld(external_id: &str) -> Self {
        Self {
            external_id: external_id.into(),
            state: SnapshotListState::Withheld,
            reason: Some(
                "A volume that your token may not read names this disk too, or once did.".into(),
            ),
            listed_at: None,
            every_seconds: None,
            items: Vec::new(),
        }
    }

    /// Whether the disk had no other snapshots than these at `listed_at`.
    pub fn is_known(&self) -> bool {
        self.state == SnapshotListState::Listed
    }

    /// Whether the provider answered when it was last asked, so that each of these existed then.
    pub fn is_from_provider(&self) -> bool {
        matches!(
            self.state,
            SnapshotListState::Listed | SnapshotListState::Partial
        )
    }

    pub fn get(&self, id: &str) -> Option<&DiskSnapshot> {
        self.items.iter().find(|it| it.snapshot.id == id)
    }

    /// Newest first.
    pub fn ready(&self) -> impl Iterator<Item = &DiskSnapshot> {
        self.items.iter().filter(|it| it.snapshot.ready)
    }

    /// The only ones that `--keep` on that volume counts or removes, newest first.
    pub fn rotating(&self, volume: &Registration) -> impl Iterator<Item = &DiskSnapshot> {
        self.ready()
            .filter(move |it| it.rotates && it.volume.as_ref() == Some(volume))
    }

    /// Those that count as backups of the disk as it is now, newest first.
    pub fn backups(&self) -> impl Iterator<Item = &DiskSnapshot> {
        self.ready().filter(|it| !it.is_of_former_volume)
    }

    pub fn newest_at(&self) -> Option<Timestamp> {
        self.backups().next()?.taken_at
    }
}

impl Facts {
    pub fn snapshots_of(&self, spec: &VolumeSpec) -> DiskSnapshots {
        self.snapshots_of_disk(&spec.plugin, &spec.external_id)
    }

    pub fn snapshots_of_disk(&self, plugin: &PluginId, external_id: &str) -> DiskSnapshots {
        let list = self.disks.snapshots.list(plugin);
        let records = self.disks.snapshots.taken(plugin, external_id);
        let listed = list.map_or(&[][..], |list| list.of_disk(external_id));
        let listed_at = list.and_then(|list| list.listed_at);
        let mut items = Vec::new();
        for snapshot in listed {
            let record = records.iter().find(|record| record.is(snapshot));
            items.push(DiskSnapshot::new(self, snapshot, record));
        }
        // A list says nothing about what csiwatch has taken since.
        for record in records {
            let is_listed = listed.iter().any(|it| it.id == record.snapshot.id);
            if !is_listed && listed_at.is_none_or(|at| at < record.taken_at) {
                items.push(DiskSnapshot::new(self, &record.snapshot, Some(record)));
            }
        }
        items.sort_by_key(|it| Reverse(it.taken_at));
        let (state, reason) = match list {
            Some(list) => state_in(
                list,
                external_id,
                self.is_on_host_of(list, plugin, external_id),
            ),
            None => self.state_without_list(plugin),
        };
        let every_seconds = self
            .disks
            .snapshots
            .schedule(plugin, external_id)
            .map(|it| it.every.as_secs());
        DiskSnapshots {
            external_id: external_id.into(),
            state,
            reason,
            listed_at,
            every_seconds,
            items,
        }
    }

    /// The volumes whose snapshots are also this one's. A provider knows a source by its external ID
    /// alone, so this includes the volumes that name other folders of the same storage.
    pub fn volumes_on_disk_of<'a>(
        &'a self,
        spec: &'a VolumeSpec,
    ) -> impl Iterator<Item = &'a VolumeSpec> {
        self.volumes
            .values()
            .map(|it| &it.spec)
            .filter(|other| self.share_snapshots(spec, other))
    }

    /// The volumes that once named the disk. Its snapshots may be theirs, even if its external ID has
    /// been given to a new disk since.
    pub(crate) fn earlier_volumes_on_disk_of(&self, spec: &VolumeSpec) -> Vec<&Key> {
        let catalog = &self.disks.snapshots;
        let mut volumes = Vec::new();
        for plugin in catalog.plugins() {
            let on_record = catalog.volumes_on_record(plugin, &spec.external_id);
            if !on_record.is_empty()
                && self.share_snapshots(
                    spec,
                    &VolumeSpec {
                        plugin: plugin.clone(),
                        ..spec.clone()
                    },
                )
            {
                volumes.extend(on_record);
            }
        }
        volumes
    }

    /// Every present or former volume whose data the disk's snapshots may hold.
    pub(crate) fn snapshot_owners<'a>(
        &'a self,
        spec: &'a VolumeSpec,
    ) -> impl Iterator<Item = &'a Key> {
        self.volumes_on_disk_of(spec)
            .map(|it| &it.key)
            .chain(self.earlier_volumes_on_disk_of(spec))
    }

    pub fn registration(&self, volume: &Key) -> Option<Registration> {
        self.volumes.get(volume).map(|it| Registration::of(it))
    }

    /// Whether the host that gave the list is known to have the disk.
    fn is_on_host_of(&self, list: &SnapshotList, plugin: &PluginId, external_id: &str) -> bool {
        if !list.of_disk(external_id).is_empty() {
            return true;
        }
        match (&list.only_host, self.disks.listings.get(plugin)) {
            (Some(host), Some(listing)) => listing.shows_on(host, external_id),
            _ => false,
        }
    }

    pub(crate) fn share_snapshots(&self, one: &VolumeSpec, other: &VolumeSpec) -> bool {
        let has_same_id = !one.external_id.is_empty() && one.external_id == other.external_id;
        has_same_id && (one.plugin == other.plugin || self.is_one_disk(one, other))
    }

    /// `None` where neither the provider nor csiwatch has said anything about snapshots.
    pub(crate) fn snapshot_summary(&self, spec: &VolumeSpec) -> Option<SnapshotSummary> {
        let catalog = &self.disks.snapshots;
        if catalog.list(&spec.plugin).is_none()
            && catalog.taken(&spec.plugin, &spec.external_id).is_empty()
        {
            return None;
        }
        let snapshots = self.snapshots_of(spec);
        Some(SnapshotSummary {
            count: snapshots.is_known().then_some(snapshots.items.len()),
            newest_at: snapshots.newest_at(),
        })
    }

    fn state_without_list(&self, plugin: &PluginId) -> (SnapshotListState, Option<String>) {
        let (state, reason) = match self.support(plugin, Feature::ListSnapshots) {
            Support::Yes => (
                SnapshotListState::Unasked,
                "The provider has not been asked yet.",
            ),
            Support::PluginLacks => (
                SnapshotListState::Unsupported,
                "Its plugin cannot list volume snapshots.",
            ),
            _ => (
                SnapshotListState::Unasked,
                "No controller of its plugin can be asked.",
            ),
        };
        (state, Some(reason.into()))
    }
}

fn state_in(
    list: &SnapshotList,
    external_id: &str,
    is_on_its_host: bool,
) -> (SnapshotListState, Option<String>) {
    if let Some(error) = &list.error {
        let reason = format!(
            "The provider's list cannot be read: {}.",
            error.trim_end_matches('.')
        );
        return (SnapshotListState::Failed, Some(reason));
    }
    let reason = if external_id.is_empty() {
        "The volume has no external ID to find its snapshots by."
    } else if list.by_disk.contains_key("") {
        "The provider lists snapshots without saying which disk they are of."
    } else if list.is_from_one_host && !is_on_its_host {
        "One host's controller answered, and it may know only that host's disks."
    } else {
        return (SnapshotListState::Listed, None);
    };
    (SnapshotListState::Partial, Some(reason.into()))
}
