//! What a probe saw on its host. All of its text is the host's, and is not trusted.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::mount_path::MountPath;
use crate::names::{AllocationId, Name, NodeId};

/// An older report verifies nothing.
pub const FRESH_FOR: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_PATH: usize = 4_096;
const LONGEST_WORD: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host {
    /// When the probe began the look, by the dashboard's clock.
    pub heard_at: Timestamp,
    /// The same one, for as long as the probe says the same.
    pub report: Arc<HostReport>,
    pub readings: Arc<[Reading]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostReport {
    pub node: NodeId,
    /// Otherwise the lack of a process proves nothing.
    pub sees_processes: bool,
    pub mounts: Vec<Arc<Mount>>,
    /// The main processes of each allocation, whether or not it has a volume.
    pub tasks: BTreeMap<AllocationId, Vec<Process>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub path: String,
    pub of: MountPath,
    /// The block device, or else the kernel's number for the file system.
    pub device: Name,
    pub fs_type: Name,
    pub writable: bool,
    /// When false, it is left only in the namespace of a task.
    pub is_on_host: bool,
    pub state: MountState,
    /// The kernel's words.
    pub error: Option<String>,
    /// The main ones of those that have it in their namespace.
    pub processes: Vec<Process>,
}

/// Ordered worst first. A probe cannot tell `missing` and `leftover`, which take Nomad's claims.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum MountState {
    Failing,
    Hung,
    ReadOnly,
    Missing,
    Leftover,
    /// It has not answered yet, or does not answer to root.
    #[default]
    Unchecked,
    Ok,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Process {
    pub pid: u32,
    #[schema(value_type = String)]
    pub name: Name,
    pub state: ProcessState,
}

/// Ordered by how much it explains of a task that will not end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProcessState {
    #[strum(to_string = "waits in the kernel (state D)")]
    Blocked,
    #[strum(to_string = "is suspended (state T)")]
    Suspended,
    #[default]
    #[strum(to_string = "runs")]
    Running,
}

/// How full the file system under an allocation's mount is. It is counted as `df` does, without root's reserve.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub allocation: AllocationId,
    pub volume: Name,
    pub device: Name,
    /// Of a network file system.
    pub server: Option<Name>,
    /// The volume is one folder of it.
    pub is_shared: bool,
    pub bytes_used: u64,
    pub bytes_total: u64,
    /// Used, and in all. Nomad's statistics give only the share.
    pub inodes: Option<(u64, u64)>,
    pub inodes_share: f32,
}

impl Host {
    /// Either way, because a report can be newer than the read of Nomad that it is judged with.
    pub fn is_fresh(&self, now: Timestamp) -> bool {
        now.duration_since(self.heard_at).abs() <= FRESH_FOR
    }

    pub fn fault(&self) -> Option<&'static str> {
        self.report.fault().or_else(|| self.readings.iter().find_map(Reading::fault))
    }
}

impl Reading {
    /// Why no probe can have measured it, if none can.
    pub fn fault(&self) -> Option<&'static str> {
        let is_possible =
            self.bytes_total > 0 && self.bytes_used <= self.bytes_total && (0.0..=1.0).contains(&self.inodes_share);
        (!is_possible).then_some("a file system has impossible figures")
    }
}

impl MountState {
    pub fn is_broken(self) -> bool {
        self <= Self::ReadOnly
    }

    /// Whether its holder is without a working volume.
    pub fn is_down(self) -> bool {
        self <= Self::Missing
    }
}

impl HostReport {
    /// Why no probe can have written it, if none can.
    pub fn fault(&self) -> Option<&'static str> {
        let processes = || self.mounts.iter().flat_map(|it| &it.processes).chain(self.tasks.values().flatten());
        let words =
            self.mounts.iter().flat_map(|it| [&*it.device, &it.fs_type, it.error.as_deref().unwrap_or_default()]);
        let mut words = words.chain(processes().map(|it| &*it.name)).chain([self.node.as_str()]);
        let is_misnamed =
            |it: &Mount| it.path.len() > LONGEST_PATH || MountPath::parse(&it.path).as_ref() != Some(&it.of);
        let faults = [
            (words.any(|word| word.len() > LONGEST_WORD), "a name is too long"),
            (self.mounts.iter().any(|it| is_misnamed(it)), "a mount's path is not one of Nomad's"),
            (
                self.mounts.iter().any(|it| matches!(it.state, MountState::Missing | MountState::Leftover)),
                "a mount has a state that no host can tell",
            ),
            // A remedy would otherwise offer to kill every process.
            (processes().any(|it| it.pid < 2 || it.pid > i32::MAX as u32), "a process has an impossible ID"),
        ];
        faults.into_iter().find_map(|(is_there, fault)| is_there.then_some(fault))
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "process {} ({})", self.pid, self.name)
    }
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
            "overfull": s.measure("n0", [Reading { bytes_used: 2, bytes_total: 1, ..Reading::default() }])
                => "a file system has impossible figures",
        );
    }

    #[test]
    fn no_damage_to_a_report_makes_anything_panic() {
        let mut scene = probed();
        scene.measure("n0", [reading("a2", "db", 90)]);
        let whole = serde_json::to_vec(&scene.facts.disks.hosts[&"n0".into()]).unwrap();
        let patch = prop_oneof!["[0-9]{1,20}", "(null|-1|1e999|\\[\\]|\\{\\}|\"\"|/|\\\\u0000)", "\\PC{0,4}"];
        let accepted = std::cell::Cell::new(0);
        for_each(2_000, (0..whole.len(), 0..4usize, patch), |(at, length, patch)| {
            let mut damaged = whole.clone();
            damaged.splice(at..whole.len().min(at + length), patch.bytes());
            let parsed = serde_json::from_slice::<Host>(&damaged).ok().filter(|it| it.fault().is_none());
            let Some(host) = parsed else { return };
            let (mut survey, mut scene) = (survey::Survey::default(), scene.clone());
            survey.hear(Host { heard_at: ago(1), ..host });
            survey.settle(&scene.facts, ago(0));
            scene.facts.disks = survey.disks();
            scene.crash("n0", 9).plan(&detach("db"));
            accepted.set(accepted.get() + 1);
        });
        assert!(accepted.get() > 100, "{accepted:?}");
    }
}
