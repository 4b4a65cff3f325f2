//! The providers' lists of volume snapshots, and csiwatch's own records of those that it took and
//! expects. Nomad stores nothing about volume snapshots, and a provider's list has no names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::volume::{Volume, VolumeSpec};
use crate::names::{Key, NodeId, PluginId};

/// A volume snapshot as its provider describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct VolumeSnapshot {
    pub id: String,
    pub created_at: Option<Timestamp>,
    pub size_bytes: Option<u64>,
    /// A volume can be restored from it.
    pub ready: bool,
}

/// A disk as a provider names it in a volume snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct SourceDisk {
    #[schema(value_type = String)]
    pub plugin: PluginId,
    pub external_id: String,
}

impl SourceDisk {
    pub fn of(spec: &VolumeSpec) -> Self {
        Self {
            plugin: spec.plugin.clone(),
            external_id: spec.external_id.clone(),
        }
    }
}

/// What came of asking one plugin's provider for its volume snapshots.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SnapshotList {
    /// When the latest attempt began.
    pub asked_at: Timestamp,
    /// Why that attempt failed. The other fields are then those of the last one that worked.
    pub error: Option<String>,
    pub listed_at: Option<Timestamp>,
    /// By the external ID of their source, which is blank where the provider gives none.
    pub by_disk: BTreeMap<String, Vec<VolumeSnapshot>>,
    /// A host's own controller answered, which may know only that host's disks.
    pub is_from_one_host: bool,
    /// That host, if no other had a controller. Otherwise Nomad does not say which one it asked.
    pub only_host: Option<NodeId>,
}

impl SnapshotList {
    /// `snapshots` are all pages of the list, each snapshot with the external ID of its source.
    pub fn new(
        snapshots: Vec<(String, VolumeSnapshot)>,
        asked_at: Timestamp,
        is_from_one_host: bool,
    ) -> Self {
        let mut by_disk = BTreeMap::<_, Vec<_>>::new();
        for (disk, snapshot) in snapshots {
            by_disk.entry(disk).or_default().push(snapshot);
        }
        // A list that grows while it is read can have an entry on two pages.
        for of_disk in by_disk.values_mut() {
            of_disk.sort_by(|a, b| a.id.cmp(&b.id));
            of_disk.dedup_by(|a, b| a.id == b.id);
        }
        Self {
            asked_at,
            error: None,
            listed_at: Some(asked_at),
            by_disk,
            is_from_one_host,
            only_host: None,
        }
    }

    /// What is left of `earlier` after an attempt that failed.
    pub fn failed(earlier: Option<Self>, error: String, asked_at: Timestamp) -> Self {
        Self {
            asked_at,
            error: Some(error),
            ..earlier.unwrap_or_default()
        }
    }

    pub fn of_disk(&self, external_id: &str) -> &[VolumeSnapshot] {
        match self.by_disk.get(external_id) {
            Some(snapshots) if !external_id.is_empty() => snapshots,
            _ => &[],
        }
    }
}

/// One life of a volume in Nomad. A driver that derives external IDs from names gives a new, empty
/// disk the ID of a deleted one, so only this tells their snapshots apart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    pub key: Key,
    pub create_index: u64,
}

impl Registration {
    pub fn of(volume: &Volume) -> Self {
        Self {
            key: volume.spec.key.clone(),
            create_index: volume.create_index,
        }
    }
}

/// A volume snapshot that csiwatch took, as the provider answered to that call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TakenSnapshot {
    pub disk: SourceDisk,
    /// The volume that it was taken of.
    #[serde(default)]
    pub volume: Option<Registration>,
    /// The name that csiwatch gave it, which ends in the ID of the action.
    pub name: String,
    pub snapshot: VolumeSnapshot,
    /// By csiwatch's clock.
    pub taken_at: Timestamp,
    /// It was taken with `--keep`, so a later `--keep` may remove it.
    pub rotates: bool,
}

impl TakenSnapshot {
    /// A provider may give the ID of a deleted snapshot to a new one, so the times must agree too.
    pub fn is(&self, listed: &VolumeSnapshot) -> bool {
        let own = &self.snapshot;
        own.id == listed.id && (own.created_at.is_none() || own.created_at == listed.created_at)
    }
}

/// How often a disk is expected to get a volume snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotSchedule {
    pub disk: SourceDisk,
    /// Zero ends the expectation.
    pub every: SignedDuration,
    pub since: Timestamp,
}

/// It is cheap to copy, because each report has a copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotCatalog(Arc<BTreeMap<PluginId, OfPlugin>>);

/// The records are by the external ID of their disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct OfPlugin {
    list: Option<Arc<SnapshotList>>,
    taken: BTreeMap<String, Vec<TakenSnapshot>>,
    schedules: BTreeMap<String, SnapshotSchedule>,
    /// The volumes that named the disk when they left Nomad.
    former_volumes: BTreeMap<String, BTreeSet<Key>>,
}

impl SnapshotCatalog {
    pub fn of(
        lists: BTreeMap<PluginId, SnapshotList>,
        taken: impl IntoIterator<Item = TakenSnapshot>,
        schedules: impl IntoIterator<Item = SnapshotSchedule>,
    ) -> Self {
        let mut plugins = BTreeMap::<_, OfPlugin>::new();
        for (plugin, list) in lists {
            plugins.entry(plugin).or_default().list = Some(list.into());
        }
        for record in taken {
            let of_plugin = plugins.entry(record.disk.plugin.clone()).or_default();
            of_plugin
                .taken
                .entry(record.disk.external_id.clone())
                .or_default()
                .push(record);
        }
        for schedule in schedules.into_iter().filter(|it| it.every.is_positive()) {
            let of_plugin = plugins.entry(schedule.disk.plugin.clone()).or_default();
            of_plugin
                .schedules
                .insert(schedule.disk.external_id.clone(), schedule);
        }
        Self(plugins.into())
    }

    /// Adds the volumes that have left Nomad, whose snapshots stay theirs.
    pub fn with_former_volumes<'a>(
        mut self,
        specs: impl IntoIterator<Item = &'a VolumeSpec>,
    ) -> Self {
        let plugins = Arc::make_mut(&mut self.0);
        for spec in specs {
            let of_plugin = plugins.entry(spec.plugin.clone()).or_default();
            of_plugin
                .former_volumes
                .entry(spec.external_id.clone())
                .or_default()
                .insert(spec.key.clone());
        }
        self
    }

    /// The volumes that are on record as having named the disk.
    pub fn volumes_on_record(&self, plugin: &PluginId, external_id: &str) -> Vec<&Key> {
        let former = self
            .0
            .get(plugin)
            .and_then(|it| it.former_volumes.get(external_id));
        let taken_of = self
            .taken(plugin, external_id)
            .iter()
            .filter_map(|it| it.volume.as_ref());
        former
            .into_iter()
            .flatten()
            .chain(taken_of.map(|it| &it.key))
            .collect()
    }

    /// `None` if the provider was never asked.
    pub fn list(&self, plugin: &PluginId) -> Option<&SnapshotList> {
        self.0.get(plugin)?.list.as_deref()
    }

    pub fn plugins(&self) -> impl Iterator<Item = &PluginId> {
        self.0.keys()
    }

    pub fn taken(&self, plugin: &PluginId, external_id: &str) -> &[TakenSnapshot] {
        let taken = self.0.get(plugin).and_then(|it| it.taken.get(external_id));
        taken.map_or(&[], Vec::as_slice)
    }

    pub fn all_taken(&self) -> impl Iterator<Item = &TakenSnapshot> {
        self.0.values().flat_map(|it| it.taken.values().flatten())
    }

    pub fn schedule(&self, plugin: &PluginId, external_id: &str) -> Option<&SnapshotSchedule> {
        self.0.get(plugin)?.schedules.get(external_id)
    }

    /// The external IDs of all disks that are known to have a snapshot.
    pub fn source_ids(&self) -> impl Iterator<Item = &String> {
        let lists = self.0.values().filter_map(|it| it.list.as_ref());
        lists.flat_map(|list| list.by_disk.keys())
    }

    /// Keeps the list unless a later one is here, since two can be on their way at once. A list
    /// from the future, which a clock that was set back leaves, is always replaced.
    pub fn add_list(&mut self, plugin: &PluginId, list: Arc<SnapshotList>, now: Timestamp) {
        if self
            .list(plugin)
            .is_some_and(|known| list.asked_at < known.asked_at && known.asked_at <= now)
        {
            return;
        }
        Arc::make_mut(&mut self.0)
            .entry(plugin.clone())
            .or_default()
            .list = Some(list);
    }

    /// Takes all of csiwatch's own records from `stored`, and the later of each two lists.
    pub fn take_in(&mut self, stored: Self, now: Timestamp) {
        let own = std::mem::replace(self, stored);
        for (plugin, of_plugin) in own.0.iter() {
            if let Some(list) = &of_plugin.list {
                self.add_list(plugin, list.clone(), now);
            }
        }
    }
}
