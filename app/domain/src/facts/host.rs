//! What a probe saw on its host. All of its text is the host's, and is not trusted.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::io::IoReading;
use super::mount::{FormerMount, Mount, MountState};
use super::mount_path::MountPath;
use super::process::Process;
use super::usage::Reading;
use crate::names::{AllocationId, Key, Name, NodeId};
use crate::table::Lookup;

/// An older report verifies nothing.
pub const FRESH_FOR: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_PATH: usize = 4_096;
const LONGEST_WORD: usize = 256;
/// A host's start is worked out from its uptime, and is only this exact.
const BOOT_SLACK: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    /// When the probe began the look, by the dashboard's clock.
    pub heard_at: Timestamp,
    /// The same one, for as long as the probe says the same.
    pub report: Arc<HostReport>,
    pub readings: Arc<[Reading]>,
    #[serde(default)]
    pub io: Arc<[IoReading]>,
    /// When the host started, by the dashboard's clock.
    #[serde(default)]
    pub booted_at: Timestamp,
    /// The allocation whose identity the probe showed. `None` when it signed with the shared secret.
    #[serde(default)]
    pub probe_allocation: Option<AllocationId>,
    /// The other hosts that have reported as the same node in the last day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub twins: Vec<Host>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostReport {
    pub node: NodeId,
    /// Blank in a stored report of a probe that did not tell.
    #[serde(default)]
    pub machine: Machine,
    /// Otherwise the lack of a process proves nothing.
    pub sees_processes: bool,
    pub mounts: Vec<Arc<Mount>>,
    #[serde(default)]
    pub former_mounts: Vec<FormerMount>,
    /// The main processes of each allocation, whether or not it has a volume.
    pub tasks: BTreeMap<AllocationId, Vec<Process>>,
    #[serde(skip)]
    pub by_volume: MountIndex,
}

/// Which host a report is from. Cloned machines can share a node's ID, so that does not tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub hostname: Name,
    /// It stays the same across reboots.
    pub id: Name,
    /// It is new after each reboot.
    pub boot: Name,
}

/// It follows from the report, so a copy starts without it and it makes no difference to equality.
#[derive(Debug, Default)]
pub struct MountIndex {
    mounts: Lookup,
    former_mounts: Lookup,
}

impl Clone for MountIndex {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for MountIndex {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Host {
    /// Either way, because a report can be newer than the read of Nomad that it is judged with.
    pub fn is_fresh(&self, now: Timestamp) -> bool {
        now.duration_since(self.heard_at).abs() <= FRESH_FOR
    }

    /// Whether what it does not see can count as absent from its node. A twin may be the host that has it.
    pub fn speaks_for_its_node(&self) -> bool {
        self.twins.is_empty()
    }

    pub fn fresh_twins(&self, now: Timestamp) -> impl Iterator<Item = &Self> {
        self.twins.iter().filter(move |twin| twin.is_fresh(now))
    }

    /// Its own report, and those of the twins that are as recent. What any of them sees is there.
    pub fn reports(&self) -> impl Iterator<Item = &HostReport> {
        [self]
            .into_iter()
            .chain(self.fresh_twins(self.heard_at))
            .map(|host| &*host.report)
    }

    pub fn with_twins(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.twins)
    }

    /// Whether both reports are from one host. A clone can look like its original after a reboot, but a host that was
    /// already up at the other's last report has not rebooted since.
    pub fn is_same_host_as(&self, earlier: &Self) -> bool {
        let (own, its) = (&self.report.machine, &earlier.report.machine);
        own.boot == its.boot
            || own.id == its.id && earlier.heard_at.duration_since(self.booted_at) <= BOOT_SLACK
    }

    /// Why no probe can have written it, if none can.
    pub fn fault(&self) -> Option<&'static str> {
        self.with_twins()
            .find_map(|host| host.report.fault().or_else(|| host.fault_in_figures()))
    }

    pub fn fault_in_figures(&self) -> Option<&'static str> {
        let are_possible = self.readings.iter().all(Reading::is_possible)
            && self.io.iter().all(|it| it.rates.are_possible());
        (!are_possible).then_some("a file system has impossible figures")
    }
}

impl HostReport {
    /// Those whose path names the volume, or a namesake in another namespace.
    pub fn mounts_of(&self, volume: &Key) -> Vec<&Arc<Mount>> {
        find(
            &self.by_volume.mounts,
            &self.mounts,
            |mount| &mount.of,
            volume,
        )
    }

    pub fn former_mounts_of(&self, volume: &Key) -> Vec<&FormerMount> {
        find(
            &self.by_volume.former_mounts,
            &self.former_mounts,
            |former| &former.mount.of,
            volume,
        )
    }

    /// Why no probe can have written it, if none can.
    pub fn fault(&self) -> Option<&'static str> {
        let mounts = || {
            self.mounts
                .iter()
                .chain(self.former_mounts.iter().map(|former| &former.mount))
        };
        let processes = || {
            mounts()
                .flat_map(|it| &it.processes)
                .chain(self.tasks.values().flatten())
        };
        let Machine { hostname, id, boot } = &self.machine;
        let mut words = mounts()
            .flat_map(|it| {
                [
                    &*it.device,
                    &it.fs_type,
                    it.error.as_deref().unwrap_or_default(),
                ]
            })
            .chain(processes().map(|it| &*it.name))
            .chain([self.node.as_str(), hostname, id, boot]);
        let is_a_path = |path: &String| path.starts_with('/') && path.len() <= LONGEST_PATH;
        let is_misnamed = |it: &Mount| {
            !is_a_path(&it.path) || MountPath::parse(&it.path).as_ref() != Some(&it.of)
        };
        if words.any(|word| word.len() > LONGEST_WORD)
            || mounts().any(|it| it.bookmark.len() > 2 * LONGEST_PATH)
        {
            Some("a name is too long")
        } else if mounts().any(|it| is_misnamed(it) || !it.other_paths.iter().all(is_a_path)) {
            Some("a mount's path is not one of Nomad's")
        } else if mounts().any(|it| matches!(it.state, MountState::Missing | MountState::Leftover))
        {
            Some("a mount has a state that no host can tell")
        } else if !processes().all(Process::is_possible) {
            Some("a process has an impossible ID")
        } else {
            None
        }
    }
}

/// A staging path has the volume's namespace before its ID, and an allocation's path has only the ID.
fn find<'a, T>(
    index: &'a Lookup,
    rows: &'a [T],
    path: fn(&T) -> &MountPath,
    volume: &Key,
) -> Vec<&'a T> {
    let named = |name: &str| {
        index.find(
            rows.len(),
            |position| &rows[position],
            |row| [&*path(row).volume],
            name,
        )
    };
    let mut found = named(&volume.id);
    found.extend(
        named(&String::from(volume.clone()))
            .into_iter()
            .filter(|row| path(row).may_be_of(volume)),
    );
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::testing::*;

    fn probed() -> Scene {
        Scene::usual().probe("n0", 1).clone()
    }

    #[test]
    fn a_report_that_no_probe_would_write_is_refused() {
        cases!(s = probed(), s.facts.disks.hosts[&"n0".into()].fault().unwrap_or("none");
            "as it is": () => "none",
            "a name": s.mount("a2").processes[0].name = "x".repeat(257).into() => "a name is too long",
            "another path": s.mount("a2").path = "/".into() => "a mount's path is not one of Nomad's",
            "another volume": s.mount("a2").of.volume = "web".into() => "a mount's path is not one of Nomad's",
            "a state": s.mount("a2").state = MountState::Missing => "a mount has a state that no host can tell",
            "init": s.mount("a2").processes[0].pid = 1 => "a process has an impossible ID",
            "a negative ID": s.mount("a2").processes[0].pid = u32::MAX => "a process has an impossible ID",
            "a flag for a container": s.mount("a2").processes[0].container = Some(container("--help=12345")) => "a process has an impossible ID",
            "a flag for a path": s.mount("a2").other_paths = vec!["--all".into()] => "a mount's path is not one of Nomad's",
            "a negative rate": s.work("n0", [io("a2", "db", -1.0, 0.001)]) => "a file system has impossible figures",
            "overfull": s.measure("n0", [Reading { bytes_used: 2, bytes_total: 1, ..Reading::default() }])
                => "a file system has impossible figures",
        );
    }

    #[test]
    fn no_damage_to_a_report_makes_anything_panic() {
        let mut scene = probed();
        scene.measure("n0", [reading("a2", "db", 90)]);
        let whole = serde_json::to_vec(&scene.facts.disks.hosts[&"n0".into()]).unwrap();
        let patch = prop_oneof![
            "[0-9]{1,20}",
            "(null|-1|1e999|\\[\\]|\\{\\}|\"\"|/|\\\\u0000)",
            "\\PC{0,4}"
        ];
        let accepted = std::cell::Cell::new(0);
        for_each(
            2_000,
            (0..whole.len(), 0..4usize, patch),
            |(at, length, patch)| {
                let mut damaged = whole.clone();
                damaged.splice(at..whole.len().min(at + length), patch.bytes());
                let parsed = serde_json::from_slice::<Host>(&damaged)
                    .ok()
                    .filter(|it| it.fault().is_none());
                let Some(host) = parsed else { return };
                let (mut survey, mut scene) = (survey::Survey::default(), scene.clone());
                survey.hear(Host {
                    heard_at: ago(1),
                    ..host
                });
                survey.settle(&scene.facts, ago(0));
                scene.facts.disks = survey.disks();
                scene.crash("n0", 9).plan(&detach("db"));
                accepted.set(accepted.get() + 1);
            },
        );
        assert!(accepted.get() > 100, "{accepted:?}");
    }
}
