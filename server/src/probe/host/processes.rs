//! Which processes hold which volumes, and which allocation each belongs to. Their arguments and their environment can
//! hold secrets, and are never read.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use domain::AllocationId;
use domain::facts::{Process, ProcessState};
use procfs_core::FromRead;
use procfs_core::process::Stat;

use super::calls::HELPER;
use super::machine;
use super::namespace::{Cgroups, Namespace, has_exited, view_of};
use super::open_files::{OpenFile, Search};
use super::table::{Files, OWN, Table};
use super::wanted::Wanted;

const MOST_NAMED: usize = 5;
/// A younger process is named only if it is the oldest, or every shell script would be news to the dashboard.
const SETTLED_SECONDS: u64 = 30;
/// For this long a process is read at every look, since that is when it gets its namespace, its cgroup and its name.
const STARTING: Duration = Duration::from_secs(9);
/// Of the older ones, so many are read again at each look, in turns.
const READ_AGAIN: usize = 100;

/// A process that belongs to an allocation, or has a volume.
#[derive(Default)]
pub struct Found {
    pub process: Process,
    pub allocation: Option<AllocationId>,
    /// The volumes that were mounted for it.
    pub mounted: Vec<Files>,
    pub open: Vec<OpenFile>,
    /// The devices of former mounts that its namespace keeps mounted.
    pub kept_devices: Vec<String>,
    /// It waits for a frozen file system to thaw.
    pub awaits_thaw: bool,
    /// In seconds since the host started.
    pub started_at: u64,
}

pub struct Scan {
    pub found: Vec<Arc<Found>>,
    /// No process was out of sight.
    pub is_complete: bool,
    /// In seconds.
    pub uptime: u64,
}

/// How much a scan reads, beyond the processes that are new, stuck or due.
#[derive(Clone, Copy)]
pub struct Effort {
    pub reads_all: bool,
    /// It follows every file of the processes that it reads.
    pub is_thorough: bool,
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
}

struct Reader<'a> {
    wanted: &'a Wanted,
    table: &'a Table,
    is_thorough: bool,
    now: Instant,
    /// Those that this scan has read, by the namespace and the root from which it is seen.
    namespaces: HashMap<(PathBuf, PathBuf), Rc<Namespace>>,
}

impl Scan {
    /// The few that tell most: those that are stuck, then the oldest. One that holds a volume by a file is never left out
    /// for being young, because no task stands for it.
    pub fn main<'a>(&self, found: impl IntoIterator<Item = &'a Found>) -> Vec<Process> {
        let mut found: Vec<_> = found.into_iter().collect();
        found.sort_by_key(|it| {
            (
                it.process.state,
                it.open.is_empty(),
                it.started_at,
                it.process.pid,
            )
        });
        found.dedup_by_key(|it| it.process.pid);
        let oldest = found.iter().map(|it| (it.started_at, it.process.pid)).min();
        found.retain(|it| {
            it.started_at + SETTLED_SECONDS < self.uptime
                || it.process.state != ProcessState::Running
                || Some((it.started_at, it.process.pid)) == oldest
                || it.allocation.is_none() && !it.open.is_empty()
        });
        found
            .into_iter()
            .take(MOST_NAMED)
            .map(|it| it.process.clone())
            .collect()
    }
}

impl Scanner {
    /// Every scan lists all processes.
    pub fn scan(&mut self, wanted: &Wanted, table: &Table, effort: Effort) -> io::Result<Scan> {
        let mut is_complete = rustix::process::geteuid().is_root();
        let not_due = if effort.reads_all {
            HashSet::new()
        } else {
            self.not_due()
        };
        // Nothing is mounted for a process that sees what the probe sees.
        let namespaces = [(view_of(OWN.into())?.1, Rc::default())].into();
        let mut reader = Reader {
            wanted,
            table,
            is_thorough: effort.is_thorough,
            now: Instant::now(),
            namespaces,
        };
        let mut earlier = std::mem::take(&mut self.sightings);
        for entry in fs::read_dir("/proc")? {
            let entry = entry?;
            let Some(pid) = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse::<u32>().ok())
            else {
                continue;
            };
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
        let found = self
            .sightings
            .values()
            .filter_map(|it| it.found.clone())
            .collect();
        Ok(Scan {
            found,
            is_complete,
            uptime: machine::uptime()?,
        })
    }

    fn not_due(&self) -> HashSet<Identity> {
        let mut queue: Vec<_> = self
            .sightings
            .iter()
            .filter(|(_, it)| it.can_wait())
            .collect();
        // A namespace's table costs most, so its processes take their turn together.
        queue.sort_unstable_by_key(|(_, it)| (it.at, it.namespace.as_os_str()));
        queue
            .into_iter()
            .skip(READ_AGAIN)
            .map(|(identity, _)| *identity)
            .collect()
    }
}

impl Sighting {
    fn can_wait(&self) -> bool {
        let is_calm = |found: &Arc<Found>| {
            found.process.state == ProcessState::Running && found.open.is_empty()
        };
        self.found.as_ref().is_none_or(is_calm)
            && !self.is_waiting
            && self.at - self.first_at >= STARTING
    }
}

impl Reader<'_> {
    fn read(&mut self, pid: u32, process: PathBuf, last: Option<Sighting>) -> io::Result<Sighting> {
        let (folder, view) = view_of(process)?;
        let namespace = match self.namespaces.get(&view) {
            Some(known) => known.clone(),
            None => Rc::new(Namespace::read(&folder, self.wanted, self.table)?),
        };
        self.namespaces.insert(view.clone(), namespace.clone());
        // A process with a volume mounted for it is named for that, and a database has thousands of files.
        let has_volumes = !namespace.volumes.is_empty();
        let had_files = last
            .as_ref()
            .and_then(|it| it.found.as_ref())
            .is_some_and(|it| !it.open.is_empty());
        let search = Search {
            wanted: self.wanted,
            table: self.table,
            namespace: &namespace,
            is_thorough: self.is_thorough || had_files,
        };
        let is_searched = (self.is_thorough || !has_volumes) && !self.wanted.is_empty();
        let open = if is_searched {
            search.of(&folder)
        } else {
            Vec::new()
        };
        let cgroups = Cgroups::read(&folder);
        let allocation = namespace
            .allocation
            .clone()
            .or_else(|| cgroups.allocation());

        let (first_at, was_waiting) =
            last.map_or((self.now, false), |it| (it.first_at, it.is_waiting));
        let mut sighting = Sighting {
            at: self.now,
            namespace: view.0,
            first_at,
            is_waiting: false,
            found: None,
        };
        let matters = allocation.is_some()
            || has_volumes
            || !open.is_empty()
            || !namespace.kept_devices.is_empty();
        if pid == 1 || !matters {
            return Ok(sighting);
        }
        let Some(stat) = Stat::from_file(folder.join("stat"))
            .ok()
            .filter(|stat| !is_a_helper(pid, stat))
        else {
            return Ok(sighting);
        };
        sighting.is_waiting = stat.state == 'D';
        let state = match stat.state {
            'D' if was_waiting => ProcessState::Blocked,
            'T' | 't' => ProcessState::Suspended,
            _ => ProcessState::Running,
        };
        sighting.found = Some(Arc::new(Found {
            process: Process {
                pid,
                name: stat.comm.into(),
                state,
                container: cgroups.container(),
            },
            mounted: namespace.volumes.clone(),
            kept_devices: namespace.kept_devices.clone(),
            awaits_thaw: state == ProcessState::Blocked && awaits_thaw(&folder),
            started_at: stat.starttime / rustix::param::clock_ticks_per_second(),
            open: open
                .into_iter()
                .filter(|(volume, _)| !namespace.volumes.contains(volume))
                .collect(),
            allocation,
        }));
        Ok(sighting)
    }
}

/// Of this probe or of another. Once it has been killed, only threads that are named after their calls are left of it.
fn is_a_helper(pid: u32, stat: &Stat) -> bool {
    let is_a_thread = stat.pid as u32 != pid;
    let name = if is_a_thread {
        fs::read_to_string(format!("/proc/{pid}/comm")).ok()
    } else {
        None
    };
    name.as_deref().unwrap_or(&stat.comm).trim_end() == HELPER
}

/// A frozen file system answers every call that does not write, so only the place where a writer waits tells of it.
fn awaits_thaw(process: &Path) -> bool {
    let place = fs::read_to_string(process.join("wchan")).unwrap_or_default();
    place.contains("sb_start_write") || place.contains("percpu_rwsem_wait")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found((pid, started_at, state): (u32, u64, ProcessState)) -> Found {
        Found {
            process: Process {
                pid,
                state,
                ..Process::default()
            },
            started_at,
            ..Found::default()
        }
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
        let cases = [
            (9, false, Running),
            (8, false, Running),
            (9, true, Running),
            (9, false, Suspended),
        ];
        assert_eq!(
            cases.map(|(age, waits, state)| sighting(age, waits, state).can_wait()),
            [true, false, false, false]
        );

        let waiting = |count: u32| {
            let sightings =
                (0..count).map(|pid| ((pid, 0), sighting(9 + u64::from(pid), false, Running)));
            let scanner = Scanner {
                sightings: sightings.collect(),
            };
            let mut pids: Vec<_> = scanner.not_due().into_iter().map(|(pid, _)| pid).collect();
            pids.sort();
            pids
        };
        assert_eq!((waiting(100), waiting(102)), (vec![], vec![100, 101]));
    }

    #[test]
    fn the_stuck_and_the_oldest_are_named_and_a_passing_child_is_not() {
        let main = |all: &[(u32, u64, ProcessState)]| {
            let scan = Scan {
                found: all.iter().copied().map(found).map(Arc::new).collect(),
                is_complete: true,
                uptime: 100,
            };
            scan.main(scan.found.iter().map(Arc::as_ref))
                .iter()
                .map(|it| it.pid)
                .collect::<Vec<_>>()
        };
        use ProcessState::*;
        assert_eq!(main(&[(9, 99, Running), (7, 99, Running)]), [7]);
        assert_eq!(
            main(&[
                (2, 70, Running),
                (3, 69, Running),
                (4, 10, Running),
                (5, 99, Blocked)
            ]),
            [5, 4, 3]
        );
        assert_eq!(
            main(&(2..9).map(|pid| (pid, 1, Running)).collect::<Vec<_>>()),
            [2, 3, 4, 5, 6]
        );
    }
}
