//! Scans `/proc` for the processes that hold a volume or belong to an allocation. A process's
//! arguments and environment can hold secrets, and are never read.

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

use super::cgroups::Cgroups;
use super::helper::HELPER;
use super::machine;
use super::mount_table::{MountTable, PROC_SELF, Subtree};
use super::namespace::{Namespace, NamespaceKey, has_exited};
use super::open_files::{OpenFile, OpenFileSearch};
use super::scan_targets::ScanTargets;
use super::stale_folders::Folder;

/// The most processes that a report names for one mount or allocation.
const MAX_REPORTED: usize = 5;
/// A younger process is usually left out of a report. Otherwise every shell script that a task runs
/// would change the report.
const SETTLED_SECONDS: u64 = 30;
/// For this long a new process is read at every scan, because that is when it gets its namespace,
/// its cgroup and its name.
const STARTUP_TIME: Duration = Duration::from_secs(9);
/// Of the older processes that are running normally, each scan reads this many again, in turn.
const REREAD_PER_SCAN: usize = 100;

/// A process that belongs to an allocation, or that holds a volume.
#[derive(Default)]
pub struct FoundProcess {
    pub process: Process,
    pub allocation: Option<AllocationId>,
    /// The volumes that were mounted for it to use.
    pub mounted: Vec<Subtree>,
    /// The files that it has open on other volumes than those.
    pub open: Vec<OpenFile>,
    /// The devices of former mounts that its namespace keeps mounted.
    pub kept_devices: Vec<String>,
    /// The stale folders of host volumes that its namespace has mounted.
    pub stale_folders: Vec<Folder>,
    /// It waits for a frozen file system to thaw.
    pub awaits_thaw: bool,
    /// In seconds since the host booted.
    pub started_at: u64,
}

pub struct Scan {
    pub found: Vec<Arc<FoundProcess>>,
    /// Every process could be read.
    pub is_complete: bool,
    /// The seconds since the host booted.
    pub uptime: u64,
}

/// How much a scan reads. It always reads the processes that are new, stuck or due.
#[derive(Clone, Copy)]
pub struct Effort {
    /// Read every process again.
    pub reads_all: bool,
    /// Follow every open file of each process that is read.
    pub is_thorough: bool,
}

/// A PID, and the inode number of its folder in `/proc`. The kernel reuses a PID, but not with the
/// same inode number.
type ProcessKey = (u32, u64);

/// What a process was like when it was last read.
struct KnownProcess {
    first_read_at: Instant,
    read_at: Instant,
    namespace: PathBuf,
    /// The process was in state D. Any disk access passes through that state, so a process counts
    /// as blocked only if it is in it twice in a row.
    is_waiting: bool,
    found: Option<Arc<FoundProcess>>,
}

#[derive(Default)]
pub struct Scanner {
    known: HashMap<ProcessKey, KnownProcess>,
}

struct ProcessReader<'a> {
    targets: &'a ScanTargets,
    table: &'a MountTable,
    is_thorough: bool,
    now: Instant,
    /// The namespaces that this scan has read so far.
    namespaces: HashMap<NamespaceKey, Rc<Namespace>>,
}

impl Scan {
    pub fn stale_folders_in_tasks(&self) -> HashMap<&Folder, HashSet<AllocationId>> {
        let mut by_folder = HashMap::<_, HashSet<_>>::new();
        for process in &self.found {
            for folder in &process.stale_folders {
                by_folder
                    .entry(folder)
                    .or_default()
                    .extend(process.allocation.clone());
            }
        }
        by_folder
    }

    /// Chooses the few of these processes that a report names: first those that are stuck, then
    /// those that have a file open, then the oldest.
    pub fn choose_to_report<'a>(
        &self,
        processes: impl IntoIterator<Item = &'a FoundProcess>,
    ) -> Vec<Process> {
        let mut processes: Vec<_> = processes.into_iter().collect();
        processes.sort_by_key(|it| {
            (
                it.process.state,
                it.open.is_empty(),
                it.started_at,
                it.process.pid,
            )
        });
        processes.dedup_by_key(|it| it.process.pid);
        let oldest = processes
            .iter()
            .map(|it| (it.started_at, it.process.pid))
            .min();
        processes.retain(|it| {
            let is_settled = it.started_at + SETTLED_SECONDS < self.uptime;
            let is_stuck = it.process.state != ProcessState::Running;
            let is_oldest = Some((it.started_at, it.process.pid)) == oldest;
            // A holder outside any allocation is named however young, because no task stands for
            // it.
            let is_lone_holder = it.allocation.is_none() && !it.open.is_empty();
            is_settled || is_stuck || is_oldest || is_lone_holder
        });
        processes.truncate(MAX_REPORTED);
        processes.iter().map(|it| it.process.clone()).collect()
    }
}

impl Scanner {
    /// Lists every process, and reads those that `effort` calls for. The others count as they were
    /// last read.
    pub fn scan(
        &mut self,
        targets: &ScanTargets,
        table: &MountTable,
        effort: Effort,
    ) -> io::Result<Scan> {
        let mut is_complete = rustix::process::geteuid().is_root();
        let not_due = if effort.reads_all {
            HashSet::new()
        } else {
            self.not_due()
        };
        // The probe's own namespace is the host's. It counts as empty, because the mounts in it
        // were not made for any process in it.
        let (own_namespace, _) = NamespaceKey::of(PROC_SELF.into())?;
        let namespaces = [(own_namespace, Rc::default())].into();
        let mut reader = ProcessReader {
            targets,
            table,
            is_thorough: effort.is_thorough,
            now: Instant::now(),
            namespaces,
        };
        let mut earlier = std::mem::take(&mut self.known);
        for entry in fs::read_dir("/proc")? {
            let entry = entry?;
            let Ok(pid) = entry.file_name().to_string_lossy().parse::<u32>() else {
                continue;
            };
            let key = (pid, entry.ino());
            let known = match earlier.remove(&key) {
                Some(last) if not_due.contains(&key) => Ok(last),
                last => reader.read(pid, entry.path(), last),
            };
            match known {
                Ok(known) => {
                    self.known.insert(key, known);
                }
                Err(error) if has_exited(&error) => {}
                Err(_) => is_complete = false,
            }
        }
        let found = self
            .known
            .values()
            .filter_map(|it| it.found.clone())
            .collect();
        Ok(Scan {
            found,
            is_complete,
            uptime: machine::uptime()?,
        })
    }

    /// The processes that this scan need not read again.
    fn not_due(&self) -> HashSet<ProcessKey> {
        let mut queue: Vec<_> = self.known.iter().filter(|(_, it)| it.can_wait()).collect();
        // Reading a namespace's mount table costs most, so the processes of one namespace take
        // their turn together.
        queue.sort_unstable_by_key(|(_, it)| (it.read_at, it.namespace.as_os_str()));
        queue
            .into_iter()
            .skip(REREAD_PER_SCAN)
            .map(|(key, _)| *key)
            .collect()
    }
}

impl KnownProcess {
    /// Whether the process may wait for its turn, rather than be read at every scan.
    fn can_wait(&self) -> bool {
        if let Some(found) = &self.found
            && (found.process.state != ProcessState::Running || !found.open.is_empty())
        {
            return false;
        }
        !self.is_waiting && self.read_at - self.first_read_at >= STARTUP_TIME
    }

    fn has_open_files(&self) -> bool {
        self.found.as_ref().is_some_and(|it| !it.open.is_empty())
    }
}

impl ProcessReader<'_> {
    /// `last` is what an earlier scan knew of the process.
    fn read(
        &mut self,
        pid: u32,
        process: PathBuf,
        last: Option<KnownProcess>,
    ) -> io::Result<KnownProcess> {
        let (key, folder) = NamespaceKey::of(process)?;
        let namespace = self.namespace(&key, &folder)?;
        let had_open_files = last.as_ref().is_some_and(KnownProcess::has_open_files);
        let mut open = self.open_files(&folder, &namespace, had_open_files);
        let cgroups = Cgroups::read(&folder);
        let allocation = namespace
            .allocation
            .clone()
            .or_else(|| cgroups.allocation());

        let mut known = KnownProcess {
            first_read_at: last.as_ref().map_or(self.now, |it| it.first_read_at),
            read_at: self.now,
            namespace: key.namespace,
            is_waiting: false,
            found: None,
        };
        let matters = allocation.is_some()
            || !namespace.volumes.is_empty()
            || !open.is_empty()
            || !namespace.kept_devices.is_empty();
        if pid == 1 || !matters {
            return Ok(known);
        }
        let stat = match Stat::from_file(folder.join("stat")) {
            Ok(stat) if !is_a_helper(pid, &stat) => stat,
            _ => return Ok(known),
        };
        known.is_waiting = stat.state == 'D';
        let was_waiting = last.is_some_and(|it| it.is_waiting);
        let state = match stat.state {
            'D' if was_waiting => ProcessState::Blocked,
            'T' | 't' => ProcessState::Suspended,
            _ => ProcessState::Running,
        };
        open.retain(|file| !namespace.volumes.contains(&file.volume));
        known.found = Some(Arc::new(FoundProcess {
            process: Process {
                pid,
                name: stat.comm.into(),
                state,
                container: cgroups.container(),
            },
            allocation,
            mounted: namespace.volumes.clone(),
            open,
            kept_devices: namespace.kept_devices.clone(),
            stale_folders: namespace.stale_folders.clone(),
            awaits_thaw: state == ProcessState::Blocked && awaits_thaw(&folder),
            started_at: stat.starttime / rustix::param::clock_ticks_per_second(),
        }));
        Ok(known)
    }

    fn namespace(&mut self, key: &NamespaceKey, process: &Path) -> io::Result<Rc<Namespace>> {
        if let Some(known) = self.namespaces.get(key) {
            return Ok(known.clone());
        }
        let namespace = Rc::new(Namespace::read(process, self.targets, self.table)?);
        self.namespaces.insert(key.clone(), namespace.clone());
        Ok(namespace)
    }

    fn open_files(
        &self,
        process: &Path,
        namespace: &Namespace,
        had_open_files: bool,
    ) -> Vec<OpenFile> {
        // A process that has a volume mounted for it is already known as a holder, and a database
        // has thousands of open files. So only a thorough scan reads them.
        let is_known_holder = !namespace.volumes.is_empty();
        if self.targets.is_empty() || is_known_holder && !self.is_thorough {
            return Vec::new();
        }
        let search = OpenFileSearch {
            targets: self.targets,
            table: self.table,
            namespace,
            is_thorough: self.is_thorough || had_open_files,
        };
        search.in_process(process)
    }
}

/// Whether the process is the helper of this probe or of another. Once a helper has been killed,
/// only threads that are named after their calls are left. If `stat` is of such a thread, the name
/// is read from the process.
fn is_a_helper(pid: u32, stat: &Stat) -> bool {
    let is_a_thread = stat.pid as u32 != pid;
    let name = if is_a_thread {
        fs::read_to_string(format!("/proc/{pid}/comm")).ok()
    } else {
        None
    };
    name.as_deref().unwrap_or(&stat.comm).trim_end() == HELPER
}

/// A frozen file system answers every call that does not write. So the only sign of it is the
/// kernel function in which a writer waits.
fn awaits_thaw(process: &Path) -> bool {
    let place = fs::read_to_string(process.join("wchan")).unwrap_or_default();
    place.contains("sb_start_write") || place.contains("percpu_rwsem_wait")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found((pid, started_at, state): (u32, u64, ProcessState)) -> FoundProcess {
        FoundProcess {
            process: Process {
                pid,
                state,
                ..Process::default()
            },
            started_at,
            ..FoundProcess::default()
        }
    }

    #[test]
    fn only_an_old_and_running_process_waits_for_its_turn_and_every_turn_comes() {
        let first_read_at = Instant::now();
        let known = |age: u64, is_waiting, state| KnownProcess {
            read_at: first_read_at + Duration::from_secs(age),
            found: Some(Arc::new(found((2, 0, state)))),
            namespace: PathBuf::new(),
            first_read_at,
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
            cases.map(|(age, waits, state)| known(age, waits, state).can_wait()),
            [true, false, false, false]
        );

        let waiting = |count: u32| {
            let known = (0..count).map(|pid| ((pid, 0), known(9 + u64::from(pid), false, Running)));
            let scanner = Scanner {
                known: known.collect(),
            };
            let mut pids: Vec<_> = scanner.not_due().into_iter().map(|(pid, _)| pid).collect();
            pids.sort();
            pids
        };
        assert_eq!((waiting(100), waiting(102)), (vec![], vec![100, 101]));
    }

    #[test]
    fn the_stuck_and_the_oldest_are_named_and_a_passing_child_is_not() {
        let choose_to_report = |all: &[(u32, u64, ProcessState)]| {
            let scan = Scan {
                found: all.iter().copied().map(found).map(Arc::new).collect(),
                is_complete: true,
                uptime: 100,
            };
            scan.choose_to_report(scan.found.iter().map(Arc::as_ref))
                .iter()
                .map(|it| it.pid)
                .collect::<Vec<_>>()
        };
        use ProcessState::*;
        assert_eq!(choose_to_report(&[(9, 99, Running), (7, 99, Running)]), [7]);
        assert_eq!(
            choose_to_report(&[
                (2, 70, Running),
                (3, 69, Running),
                (4, 10, Running),
                (5, 99, Blocked)
            ]),
            [5, 4, 3]
        );
        assert_eq!(
            choose_to_report(&(2..9).map(|pid| (pid, 1, Running)).collect::<Vec<_>>()),
            [2, 3, 4, 5, 6]
        );
    }
}
