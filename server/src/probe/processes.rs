//! Which processes have which files in their mount namespace, and which allocation each belongs to. Their arguments and
//! their environment can hold secrets, and are never read.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::os::unix::fs::DirEntryExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use domain::AllocationId;
use domain::facts::{Process, ProcessState};
use procfs_core::FromRead;
use procfs_core::process::Stat;

use super::namespace::{Namespace, allocation_by_cgroup, has_exited, namespace_of};
use super::table::{Entry, Files};

const MOST_NAMED: usize = 5;
/// A younger process is named only if it is the oldest, or every shell script would be news to the dashboard.
const SETTLED_SECONDS: u64 = 30;
/// For this long a process is read at every look, since that is when it gets its namespace, its cgroup and its name.
const STARTING: Duration = Duration::from_secs(9);
/// Of the older ones, so many are read again at each look, in turns.
const READ_AGAIN: usize = 150;

/// A process that belongs to an allocation, or has a volume.
pub struct Found {
    pub allocation: Option<AllocationId>,
    namespace: Arc<Namespace>,
    process: Process,
    /// In seconds since the host started.
    started_at: u64,
}

pub struct Scan {
    pub found: Vec<Arc<Found>>,
    /// No process was out of sight.
    pub is_complete: bool,
    uptime: u64,
}

/// A PID is used again, but not with the same inode of its folder.
type Identity = (u32, u64);

/// What a process was like when it was last read.
struct Sighting {
    first_at: Instant,
    at: Instant,
    namespace: PathBuf,
    /// Any disk access passes through state D. Only a process that is in it twice in a row is blocked.
    is_waiting: bool,
    found: Option<Arc<Found>>,
}

#[derive(Default)]
pub struct Scanner {
    sightings: HashMap<Identity, Sighting>,
    /// The host's mounts at the last scan.
    own: Vec<Entry>,
}

/// The namespaces that one scan has read.
struct Reader<'a> {
    devices: &'a HashSet<&'a str>,
    own: &'a [Entry],
    now: Instant,
    namespaces: HashMap<PathBuf, Arc<Namespace>>,
}

impl Found {
    pub fn has(&self, volume: &Files) -> bool {
        self.namespace.files.iter().any(|files| volume.includes(files))
    }
}

pub fn files_of<'a>(found: &[&'a Found]) -> HashSet<&'a Files> {
    found.iter().flat_map(|it| &it.namespace.files).collect()
}

impl Scan {
    /// The few that tell most: those that are stuck, then the oldest.
    pub fn main<'a>(&self, found: impl Iterator<Item = &'a Found>) -> Vec<Process> {
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|it| (it.process.state, it.started_at, it.process.pid));
        let oldest = found.iter().map(|it| (it.started_at, it.process.pid)).min();
        found.retain(|it| {
            let is_settled = it.started_at + SETTLED_SECONDS < self.uptime;
            is_settled || it.process.state != ProcessState::Running || Some((it.started_at, it.process.pid)) == oldest
        });
        found.into_iter().take(MOST_NAMED).map(|it| it.process.clone()).collect()
    }
}

impl Scanner {
    /// `devices` are those that volumes are on, and `own` is what the host itself has mounted of them. Every scan lists
    /// all processes and reads the new ones. It reads all of them when those mounts have changed, or are in trouble.
    pub fn scan(&mut self, devices: &HashSet<&str>, own: &[Entry], has_trouble: bool) -> io::Result<Scan> {
        let uptime = fs::read_to_string("/proc/uptime")?.split('.').next().and_then(|it| it.parse().ok()).unwrap_or(0);
        let mut is_complete = rustix::process::geteuid().is_root();
        let not_due = if has_trouble || self.own != own { HashSet::new() } else { self.not_due() };
        let mut reader = Reader { devices, own, now: Instant::now(), namespaces: HashMap::new() };
        let mut earlier = std::mem::take(&mut self.sightings);
        own.clone_into(&mut self.own);
        for entry in fs::read_dir("/proc")? {
            let entry = entry?;
            let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok()) else { continue };
            let identity = (pid, entry.ino());
            let sighting = match earlier.remove(&identity) {
                Some(last) if not_due.contains(&identity) => Ok(last),
                last => reader.read(pid, entry.path(), last),
            };
            match sighting {
                Ok(sighting) => _ = self.sightings.insert(identity, sighting),
                Err(error) => is_complete &= has_exited(&error),
            }
        }
        Ok(Scan { found: self.sightings.values().filter_map(|it| it.found.clone()).collect(), is_complete, uptime })
    }

    fn not_due(&self) -> HashSet<Identity> {
        let mut queue: Vec<_> = self.sightings.iter().filter(|(_, it)| it.can_wait()).collect();
        // A namespace's table costs most, so its processes take their turn together.
        queue.sort_unstable_by_key(|(_, it)| (it.at, it.namespace.as_os_str()));
        queue.into_iter().skip(READ_AGAIN).map(|(identity, _)| *identity).collect()
    }
}

impl Sighting {
    fn can_wait(&self) -> bool {
        let runs = self.found.as_ref().is_none_or(|it| it.process.state == ProcessState::Running);
        runs && !self.is_waiting && self.at - self.first_at >= STARTING
    }
}

impl Reader<'_> {
    fn read(&mut self, pid: u32, process: PathBuf, last: Option<Sighting>) -> io::Result<Sighting> {
        let (folder, id) = namespace_of(process)?;
        let namespace = match self.namespaces.get(&id) {
            Some(known) => known.clone(),
            None => Arc::new(Namespace::read(&folder, self.devices, self.own)?),
        };
        self.namespaces.insert(id.clone(), namespace.clone());
        let allocation = namespace.allocation.clone().or_else(|| allocation_by_cgroup(&folder));
        let matters = pid != 1 && (allocation.is_some() || !namespace.files.is_empty());
        let stat = matters.then(|| Stat::from_file(folder.join("stat")).ok()).flatten();
        let (first_at, was_waiting) = last.map_or((self.now, false), |it| (it.first_at, it.is_waiting));
        let is_waiting = stat.as_ref().is_some_and(|it| it.state == 'D');
        let found = stat.map(|stat| {
            let state = match stat.state {
                'D' if was_waiting => ProcessState::Blocked,
                'T' | 't' => ProcessState::Suspended,
                _ => ProcessState::Running,
            };
            let started_at = stat.starttime / rustix::param::clock_ticks_per_second();
            Found { process: Process { pid, name: stat.comm.into(), state }, allocation, namespace, started_at }.into()
        });
        Ok(Sighting { at: self.now, namespace: id, first_at, is_waiting, found })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found((pid, started_at, state): (u32, u64, ProcessState)) -> Found {
        let process = Process { pid, state, ..Process::default() };
        Found { allocation: None, namespace: Arc::default(), process, started_at }
    }

    #[test]
    fn only_an_old_and_running_process_waits_for_its_turn_and_every_turn_comes() {
        let first_at = Instant::now();
        let sighting = |age: u64, is_waiting, state| Sighting {
            at: first_at + Duration::from_secs(age),
            found: Some(Arc::new(found((2, 0, state)))),
            namespace: PathBuf::new(),
            first_at,
            is_waiting,
        };
        use ProcessState::*;
        let cases = [(9, false, Running), (8, false, Running), (9, true, Running), (9, false, Suspended)];
        assert_eq!(
            cases.map(|(age, waits, state)| sighting(age, waits, state).can_wait()),
            [true, false, false, false]
        );

        let waiting = |count: u32| {
            let sightings = (0..count).map(|pid| ((pid, 0), sighting(9 + u64::from(pid), false, Running)));
            let scanner = Scanner { sightings: sightings.collect(), own: Vec::new() };
            let mut pids: Vec<_> = scanner.not_due().into_iter().map(|(pid, _)| pid).collect();
            pids.sort();
            pids
        };
        assert_eq!((waiting(150), waiting(152)), (vec![], vec![150, 151]));
    }

    #[test]
    fn the_stuck_and_the_oldest_are_named_and_a_passing_child_is_not() {
        let main = |all: &[(u32, u64, ProcessState)]| {
            let scan =
                Scan { found: all.iter().copied().map(found).map(Arc::new).collect(), is_complete: true, uptime: 100 };
            scan.main(scan.found.iter().map(Arc::as_ref)).iter().map(|it| it.pid).collect::<Vec<_>>()
        };
        use ProcessState::*;
        assert_eq!(main(&[(9, 99, Running), (7, 99, Running)]), [7]);
        assert_eq!(main(&[(2, 70, Running), (3, 69, Running), (4, 10, Running), (5, 99, Blocked)]), [5, 4, 3]);
        assert_eq!(main(&(2..9).map(|pid| (pid, 1, Running)).collect::<Vec<_>>()), [2, 3, 4, 5, 6]);
    }
}
