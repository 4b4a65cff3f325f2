//! Volume snapshots in a [`Scene`], and the intents that act on them.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::scene::{PLUGIN, Scene, ago, key, volume};
use crate::action::Action;
use crate::facts::*;
use crate::names::NodeId;
use crate::plans::Intent;

/// A ready snapshot of 1 MiB.
pub fn snapshot(id: &str, seconds_ago: i64) -> VolumeSnapshot {
    VolumeSnapshot {
        id: id.into(),
        created_at: Some(ago(seconds_ago)),
        size_bytes: Some(1 << 20),
        ready: true,
    }
}

pub fn source(external_id: &str) -> SourceDisk {
    SourceDisk {
        plugin: PLUGIN.into(),
        external_id: external_id.into(),
    }
}

/// The plan's ID is `x`, so the snapshot's name is `csiwatch-ID-x`.
pub fn take_snapshot(id: &str, keep: Option<usize>) -> Intent {
    let mut intent = Intent::new(Action::SnapshotVolume, volume(id));
    intent.keep = keep;
    intent.resolved.plan_id = "x".into();
    intent
}

pub fn on_snapshot(action: Action, id: &str, snapshot: &str) -> Intent {
    Intent {
        action,
        snapshot: Some(snapshot.into()),
        ..take_snapshot(id, None)
    }
}

/// What a provider has, and what csiwatch has recorded of it.
#[derive(Clone, Debug, Default)]
pub struct Snapshots {
    pub listed: Vec<(String, VolumeSnapshot)>,
    pub taken: Vec<TakenSnapshot>,
    pub schedules: Vec<SnapshotSchedule>,
    pub is_unasked: bool,
    pub error: Option<String>,
    pub is_from_one_host: bool,
    pub only_host: Option<NodeId>,
    pub former_volumes: Vec<VolumeSpec>,
}

impl Snapshots {
    /// Someone else took it.
    pub fn foreign(&mut self, disk: &str, id: &str, seconds_ago: i64) -> &mut Self {
        self.listed.push((disk.into(), snapshot(id, seconds_ago)));
        self
    }

    /// csiwatch took it in the run with the ID `id`.
    pub fn own(&mut self, disk: &str, id: &str, seconds_ago: i64, rotates: bool) -> &mut Self {
        self.taken.push(TakenSnapshot {
            disk: source(disk),
            volume: Some(Registration {
                key: key(disk.trim_start_matches("ext-")),
                create_index: 0,
            }),
            name: format!("csiwatch-db-{id}"),
            snapshot: snapshot(id, seconds_ago),
            taken_at: ago(seconds_ago),
            rotates,
        });
        self.foreign(disk, id, seconds_ago)
    }

    pub fn at_provider(&mut self, id: &str) -> &mut VolumeSnapshot {
        &mut self
            .listed
            .iter_mut()
            .find(|(_, it)| it.id == id)
            .unwrap()
            .1
    }

    pub fn delete(&mut self, id: &str) -> &mut Self {
        self.listed.retain(|(_, it)| it.id != id);
        self
    }

    pub fn fail(&mut self) -> &mut Self {
        self.error = Some("provider-words".into());
        self
    }

    /// The controller on that node gave the list, and no other host has one.
    pub fn listed_by(&mut self, node: &str) -> &mut Self {
        self.is_from_one_host = true;
        self.only_host = Some(node.into());
        self
    }

    pub fn expect(&mut self, disk: &str, every_seconds: i64, seconds_ago: i64) -> &mut Self {
        let every = SignedDuration::from_secs(every_seconds);
        self.schedules.push(SnapshotSchedule {
            disk: source(disk),
            every,
            since: ago(seconds_ago),
        });
        self
    }

    pub fn catalog(&self) -> SnapshotCatalog {
        let mut lists = BTreeMap::new();
        if !self.is_unasked {
            let list = SnapshotList::new(self.listed.clone(), ago(0), self.is_from_one_host);
            lists.insert(
                PLUGIN.into(),
                SnapshotList {
                    error: self.error.clone(),
                    only_host: self.only_host.clone(),
                    ..list
                },
            );
        }
        SnapshotCatalog::of(lists, self.taken.clone(), self.schedules.clone())
            .with_former_volumes(&self.former_volumes)
    }
}

impl Scene {
    /// The scene with a controller, which can create disks, and take and list snapshots.
    pub fn with_snapshots() -> Self {
        let mut scene = Self::with_controller();
        let driver = scene.controller_driver();
        driver.creates_disks = true;
        driver.takes_snapshots = true;
        driver.lists_snapshots = true;
        scene
    }

    pub fn controller_driver(&mut self) -> &mut Driver {
        &mut self.fingerprint(Role::Controller, "n1").driver
    }

    /// The plugin can list its disks, and was asked for them. Node `n1` has the disk of `db`.
    pub fn list_disks(&mut self, seconds_ago: i64, error: Option<&str>) -> &mut Self {
        self.controller_driver().lists_disks = true;
        let listing = DiskListing {
            asked_at: ago(seconds_ago),
            error: error.map(String::from),
            of_host: Some(("n1".into(), ["ext-db".into()].into())),
        };
        self.facts
            .disks
            .listings
            .insert(PLUGIN.into(), listing.into());
        self
    }

    /// A copy of the scene that has these snapshots.
    pub fn having(&self, snapshots: &Snapshots) -> Self {
        let mut scene = self.clone();
        scene.facts.disks.snapshots = snapshots.catalog();
        scene
    }
}
