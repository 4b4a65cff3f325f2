//! What a probe saw on its host. All of its text is the host's, and is not trusted.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::host_path::{FileSystemReading, HostPath, MOST_HOST_PATHS};
use super::io::IoReading;
use super::mount::{FormerMount, Mount, MountState};
use super::mount_path::MountPath;
use super::process::Process;
use super::usage::Reading;
use crate::names::{AllocationId, Key, Name, NodeId};
use crate::table::Lookup;

/// A report that is older than this verifies nothing.
pub const FRESH_FOR: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_PATH: usize = 4_096;
const LONGEST_WORD: usize = 256;
/// A host's boot time is worked out from its uptime, and can be wrong by this much.
const BOOT_SLACK: SignedDuration = SignedDuration::from_secs(2);

/// The latest report of a node's probe, with its figures and what the dashboard noted on receipt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    /// When the probe began to inspect its host for this report, by the dashboard's clock. It is
    /// not when the report arrived.
    pub heard_at: Timestamp,
    /// While the probe's reports do not change, they share one `Arc`, which makes comparing cheap.
    pub report: Arc<HostReport>,
    /// How full each mounted volume is.
    pub readings: Arc<[Reading]>,
    #[serde(default)]
    pub io: Arc<[IoReading]>,
    /// The figures of the file systems under the host volumes.
    #[serde(default)]
    pub file_systems: Arc<[FileSystemReading]>,
    /// When the host started, by the dashboard's clock.
    #[serde(default)]
    pub booted_at: Timestamp,
    /// The allocation whose identity the probe showed. `None` when it signed with the shared
    /// secret.
    #[serde(default)]
    pub probe_allocation: Option<AllocationId>,
    /// The other hosts that have reported under the same node ID in the last day, as cloned
    /// machines do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub twins: Vec<Host>,
}

/// The mounts and processes of a host. Figures that change all the time are in [`Host`] instead.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostReport {
    pub node: NodeId,
    /// Blank in a stored report from an older probe, which did not send it.
    #[serde(default)]
    pub machine: Machine,
    /// Whether the probe has the rights to see every process. If not, a missing process proves
    /// nothing.
    pub sees_processes: bool,
    pub mounts: Vec<Arc<Mount>>,
    #[serde(default)]
    pub former_mounts: Vec<FormerMount>,
    /// The paths of its node's host volumes, in the order of their text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<HostPath>,
    /// The main processes of each allocation, whether or not it has a volume.
    pub tasks: BTreeMap<AllocationId, Vec<Process>>,
    #[serde(skip)]
    pub by_volume: MountIndex,
}

/// Which host a report is from. The node ID does not tell, because cloned machines can share it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub hostname: Name,
    /// The machine's ID, which stays the same across reboots.
    pub id: Name,
    /// The boot ID, which is new after each reboot.
    pub boot: Name,
}

/// Finds a report's mounts by volume. It is derived from the report, so a clone starts empty and
/// equality ignores it.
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
    /// The age counts in either direction, because a report can be newer than the read of Nomad
    /// that it is judged with.
    pub fn is_fresh(&self, now: Timestamp) -> bool {
        now.duration_since(self.heard_at).abs() <= FRESH_FOR
    }

    /// Whether this is the only host with its node's ID. Otherwise, what it does not see may be on
    /// the other host.
    pub fn is_sole_host_of_node(&self) -> bool {
        self.twins.is_empty()
    }

    pub fn fresh_twins(&self, now: Timestamp) -> impl Iterator<Item = &Self> {
        self.twins.iter().filter(move |twin| twin.is_fresh(now))
    }

    /// Its own report, and those of the twins that reported at about the same time. A mount or a
    /// process in any of them counts as being on the node.
    pub fn reports(&self) -> impl Iterator<Item = &HostReport> {
        std::iter::once(self)
            .chain(self.fresh_twins(self.heard_at))
            .map(|host| &*host.report)
    }

    pub fn with_twins(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.twins)
    }

    /// Whether both reports are from one host. With the same machine ID and a new boot ID, this is
    /// either the same host after a reboot or a clone. It is a clone if it was already up when the
    /// earlier report was made.
    pub fn is_same_host_as(&self, earlier: &Self) -> bool {
        let (machine, earlier_machine) = (&self.report.machine, &earlier.report.machine);
        let booted_afterwards = earlier.heard_at.duration_since(self.booted_at) <= BOOT_SLACK;
        machine.boot == earlier_machine.boot
            || (machine.id == earlier_machine.id && booted_afterwards)
    }

    /// Validates the report and its figures, and returns what is wrong with them. This is about
    /// the data, and not about a fault on the host.
    pub fn fault(&self) -> Option<&'static str> {
        self.with_twins()
            .find_map(|host| host.report.fault().or_else(|| host.fault_in_figures()))
    }

    pub fn fault_in_figures(&self) -> Option<&'static str> {
        let are_possible = self.readings.iter().all(Reading::is_possible)
            && self.file_systems.iter().all(FileSystemReading::is_possible)
            && self.io.iter().all(|it| it.rates.are_possible());
        if are_possible {
            None
        } else {
            Some("a file system has impossible figures")
        }
    }
}

impl HostReport {
    /// The mounts whose path names the volume, or a volume of the same ID in another namespace.
    pub fn mounts_of(&self, volume: &Key) -> Vec<&Arc<Mount>> {
        find(
            &self.by_volume.mounts,
            &self.mounts,
            |mount| &mount.of,
            volume,
        )
    }

    pub fn path(&self, path: &str) -> Option<&HostPath> {
        let position = self.paths.binary_search_by(|it| it.path.as_str().cmp(path));
        Some(&self.paths[position.ok()?])
    }

    /// False for a probe of an earlier release, and for one that can reach none of the paths.
    pub fn watches_paths(&self) -> bool {
        self.paths.iter().any(HostPath::is_reached)
    }

    pub fn former_mounts_of(&self, volume: &Key) -> Vec<&FormerMount> {
        find(
            &self.by_volume.former_mounts,
            &self.former_mounts,
            |former| &former.mount.of,
            volume,
        )
    }

    /// Validates the report, and returns what no real probe would have sent.
    pub fn fault(&self) -> Option<&'static str> {
        if self.has_overlong_name() {
            Some("a name is too long")
        } else if !self.all_mounts().all(has_valid_paths) {
            Some("a mount's path is not one of Nomad's")
        } else if self
            .all_mounts()
            .any(|it| matches!(it.state, MountState::Missing | MountState::Leftover))
        {
            Some("a mount has a state that no host can tell")
        } else if !self.all_processes().all(Process::is_possible) {
            Some("a process has an impossible ID")
        } else if !self.has_possible_paths() {
            Some("a host volume's path cannot be right")
        } else {
            None
        }
    }

    fn all_mounts(&self) -> impl Iterator<Item = &Mount> {
        let former = self.former_mounts.iter().map(|former| &former.mount);
        self.mounts.iter().chain(former).map(AsRef::as_ref)
    }

    fn all_processes(&self) -> impl Iterator<Item = &Process> {
        let of_mounts = self.all_mounts().flat_map(|mount| &mount.processes);
        of_mounts.chain(self.tasks.values().flatten())
    }

    fn has_possible_paths(&self) -> bool {
        self.paths.len() <= MOST_HOST_PATHS
            && self.paths.is_sorted_by(|a, b| a.path < b.path)
            && self.paths.iter().all(HostPath::is_possible)
    }

    fn has_overlong_name(&self) -> bool {
        let is_too_long = |word: &str| word.len() > LONGEST_WORD;
        let Machine { hostname, id, boot } = &self.machine;
        [self.node.as_str(), hostname, id, boot]
            .into_iter()
            .any(is_too_long)
            || self.all_processes().any(|it| is_too_long(&it.name))
            || self.all_mounts().any(|mount| {
                is_too_long(&mount.device)
                    || is_too_long(&mount.fs_type)
                    || mount.error.as_deref().is_some_and(is_too_long)
                    || mount.bookmark.len() > 2 * LONGEST_PATH
            })
    }
}

/// Whether the mount's paths are absolute, and its own path names the same volume and allocation
/// as `mount.of`.
fn has_valid_paths(mount: &Mount) -> bool {
    let is_valid = |path: &String| path.starts_with('/') && path.len() <= LONGEST_PATH;
    is_valid(&mount.path)
        && MountPath::parse(&mount.path).as_ref() == Some(&mount.of)
        && mount.other_paths.iter().all(is_valid)
}

/// The rows whose path may be the volume's. An allocation's path has only the volume's ID, and a
/// staging path has `NAMESPACE/ID`.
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
    for row in named(&String::from(volume.clone())) {
        if path(row).may_be_of(volume) {
            found.push(row);
        }
    }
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
            "a negative rate": s.measure_io("n0", [io("a2", "db", -1.0, 0.001)]) => "a file system has impossible figures",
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
                survey.record_probe_report(Host {
                    heard_at: ago(1),
                    ..host
                });
                survey.reconcile(&scene.facts, ago(0));
                scene.facts.disks = survey.disks();
                scene.crash("n0", 9).plan(&detach("db"));
                accepted.set(accepted.get() + 1);
            },
        );
        assert!(accepted.get() > 100, "{accepted:?}");
    }
}
