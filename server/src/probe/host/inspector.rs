//! Runs one inspection of the host: which volumes are mounted, the state of each mount, which
//! processes hold it, and what became of the former mounts.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use domain::facts::{
    FileSystemReading, FormerMount, HostPath, HostReport, IoReading, Machine, Mount, Reading,
    Release,
};
use domain::{AllocationId, Name, NodeId};
use serde::Serialize;

use super::counters::IoMeter;
use super::helper::Outcome;
use super::holders::Holders;
use super::kernel::{BlockDevice, Liveness};
use super::layout::Layout;
use super::monitor::{IoSource, Monitor};
use super::mount_table::{self, MountChanges, MountTable, PROC_SELF};
use super::paths::HostPaths;
use super::processes::{FoundProcess, Scan, Scanner};
use super::release::{self, Evidence};
use super::scan_planner::ScanPlanner;
use super::tracker::{Bookmark, TrackedMount, Tracker, identity_of};
use super::{machine, namespace, readings, verdict};

/// udev opens a device for a moment after each change. So a process counts as holding a released
/// device only once the process is this old.
const MIN_DEVICE_HOLDER_SECONDS: u64 = 3;

#[derive(Serialize)]
pub struct Inspection {
    #[serde(flatten)]
    pub report: HostReport,
    pub readings: Vec<Reading>,
    pub io: Vec<IoReading>,
    pub file_systems: Vec<FileSystemReading>,
    pub uptime_seconds: u64,
}

pub struct Inspector {
    /// The Nomad client's state folder, with symbolic links resolved as in the mount table.
    state_folder: PathBuf,
    node: NodeId,
    machine: Machine,
    shares_clients_view: bool,
    changes: MountChanges,
    table: MountTable,
    layout: Layout,
    tracker: Tracker,
    paths: HostPaths,
    monitor: Monitor,
    planner: ScanPlanner,
    scanner: Scanner,
    /// The mounts have changed since the last inspection.
    is_outdated: bool,
    /// The last inspection found a broken mount.
    has_broken_mount: bool,
    /// The file systems that were unmounted but still alive at the last inspection.
    held: Vec<Bookmark>,
}

impl Inspector {
    pub fn new(state_dir: &Path) -> anyhow::Result<Self> {
        let node = read_node_id(state_dir)?;
        let state_folder = state_dir.canonicalize()?;
        let mut inspector = Self {
            node,
            machine: machine::identify(&state_folder)?,
            shares_clients_view: namespace::shares_clients_view(&state_folder)?,
            state_folder,
            changes: MountChanges::new()?,
            table: MountTable::default(),
            layout: Layout::default(),
            tracker: Tracker::default(),
            paths: HostPaths::default(),
            monitor: Monitor::new(),
            planner: ScanPlanner::default(),
            scanner: Scanner::default(),
            is_outdated: false,
            has_broken_mount: false,
            held: Vec::new(),
        };
        inspector.read_table()?;
        Ok(inspector)
    }

    /// Goes on tracking the mounts that an earlier probe on this host tracked.
    pub fn restore(&mut self, remembered: Vec<FormerMount>, has_rebooted: bool) {
        self.tracker.restore(remembered, has_rebooted);
        self.tracker.update(&self.layout, &self.table);
    }

    /// Sets the paths of the host volumes to watch. A probe that does not see the client's mounts
    /// would find other folders at those paths, so it watches none.
    pub fn watch_paths(&mut self, paths: Vec<Name>) {
        if self.shares_clients_view {
            self.is_outdated |= self.paths.set(paths);
        }
    }

    /// Takes over what an earlier probe on this host knew of the paths that are watched.
    pub fn restore_paths(&mut self, earlier: &[HostPath], has_rebooted: bool) {
        self.paths.restore(earlier, has_rebooted);
    }

    /// Whether an inspection would find something new. Asking is far cheaper than inspecting.
    pub fn has_news(&mut self) -> bool {
        // An error is news: the inspection will meet it too, and report it.
        if self.changes.any() && self.read_table().is_err() {
            return true;
        }
        self.monitor.has_news()
            || self.is_outdated
            || self
                .held
                .iter()
                .any(|it| it.liveness() == Liveness::Released)
    }

    /// Whether some mount may be hanging, and has not been watched for long enough to tell.
    pub fn is_undecided(&self) -> bool {
        self.monitor.is_undecided()
    }

    fn read_table(&mut self) -> io::Result<()> {
        let table = MountTable::parse(&mount_table::read(Path::new(PROC_SELF))?)?;
        let layout = Layout::of(&table, &self.state_folder);
        if layout.volumes != self.layout.volumes || self.is_any_mounted_anew() {
            self.tracker.update(&layout, &table);
            self.monitor.plan_checks(&self.tracker.mounts);
            self.is_outdated = true;
        }
        self.table = table;
        self.layout = layout;
        Ok(())
    }

    fn is_any_mounted_anew(&self) -> bool {
        self.tracker
            .mounts
            .iter()
            .any(|tracked| match &tracked.entry {
                Some(entry) => tracked.is_mounted_anew(entry),
                None => false,
            })
    }

    /// It blocks for at most half a second, unless it has to search every process.
    pub fn inspect(&mut self) -> io::Result<Inspection> {
        // The kernel does not announce every change of a mount's options, so read the table each
        // time.
        self.read_table()?;
        self.paths.plan_checks(&mut self.monitor);
        self.monitor.run_checks()?;
        // If a path was unmounted during its check, the reply was about the file system beneath it.
        // Reading the table again discards that reply.
        if self.changes.any() {
            self.read_table()?;
        }
        // Only a path's reply tells which disk it is on, so a new disk is checked in a second round.
        if self.paths.locate(&self.monitor, &self.table) {
            self.paths.plan_checks(&mut self.monitor);
            self.monitor.run_checks()?;
        }
        self.is_outdated = false;

        // The kernel is asked before the processes are scanned, so a release is confirmed only by a
        // scan that came after it.
        let livenesses = self.ask_kernel();
        let mounts = &self.tracker.mounts;
        let may_do_io = mounts
            .iter()
            .zip(&livenesses)
            .filter(|(tracked, liveness)| {
                **liveness != Liveness::Released || tracked.release.is_none()
            });
        let sources = may_do_io
            .filter_map(|(tracked, _)| Some((IoSource::of(tracked)?, tracked.entry.as_ref())));
        self.monitor.measure(sources.chain(self.paths.io_sources()));

        let (candidates, effort) = self.planner.plan(
            mounts,
            &livenesses,
            &self.layout,
            &self.paths,
            &self.table,
            self.has_broken_mount,
        );
        let scan = self
            .scanner
            .scan(&self.planner.targets, &self.table, effort)?;
        let plugins_folder = self.state_folder.join("csi/plugins");
        let is_plugin = |id: &AllocationId| plugins_folder.join(id.as_str()).exists();
        let holders = Holders::of(
            &scan,
            &candidates,
            &self.layout.foreign_allocations,
            is_plugin,
        );

        self.judge_mounts(&livenesses, &scan, &holders);
        let (readings, io) = readings::collect(&self.tracker.mounts, &self.monitor);
        let (paths, file_systems) = self
            .paths
            .report(&self.monitor, &scan.stale_folders_in_tasks());
        Ok(Inspection {
            report: HostReport {
                paths,
                ..self.report(&scan)
            },
            readings,
            io,
            file_systems,
            uptime_seconds: scan.uptime,
        })
    }

    /// The liveness of each tracked mount's file system, in the tracker's order.
    fn ask_kernel(&mut self) -> Vec<Liveness> {
        let mut livenesses = Vec::new();
        for tracked in &mut self.tracker.mounts {
            livenesses.push(match &mut tracked.bookmark {
                Some(bookmark) if tracked.entry.is_none() => {
                    release::ask_kernel(bookmark, &self.table)
                }
                _ => Liveness::Alive,
            });
        }
        livenesses
    }

    fn judge_mounts(&mut self, livenesses: &[Liveness], scan: &Scan, holders: &Holders) {
        self.held.clear();
        for (position, tracked) in self.tracker.mounts.iter_mut().enumerate() {
            if tracked.entry.is_some() {
                judge_mounted(tracked, &self.monitor, scan, holders.users(position));
                continue;
            }
            let liveness = livenesses[position];
            judge_former(tracked, liveness, &self.table, scan, holders, position);
            if liveness == Liveness::Alive
                && tracked.is_still_present()
                && let Some(bookmark) = &tracked.bookmark
            {
                self.held.push(bookmark.clone());
            }
        }
        self.has_broken_mount = self
            .tracker
            .mounts
            .iter()
            .any(|it| it.mount.state.is_broken());
    }

    fn report(&self, scan: &Scan) -> HostReport {
        let mut by_allocation = BTreeMap::<_, Vec<&FoundProcess>>::new();
        for process in &scan.found {
            if let Some(id) = &process.allocation {
                by_allocation.entry(id.clone()).or_default().push(process);
            }
        }
        let mut report = HostReport {
            node: self.node.clone(),
            machine: self.machine.clone(),
            sees_processes: scan.is_complete && self.shares_clients_view,
            tasks: by_allocation
                .into_iter()
                .map(|(id, processes)| (id, scan.choose_to_report(processes)))
                .collect(),
            ..HostReport::default()
        };
        let mounts = &self.tracker.mounts;
        let of_allocations: HashSet<_> = mounts
            .iter()
            .filter(|it| !it.is_staging())
            .map(TrackedMount::subtree)
            .collect();
        for tracked in mounts {
            match tracked.release {
                None => report.mounts.push(tracked.to_mount().into()),
                // A released staging mount is left out if an allocation's mount reports the same
                // release.
                Some(Release::Confirmed)
                    if tracked.is_staging() && of_allocations.contains(&tracked.subtree()) => {}
                Some(release) => report.former_mounts.push(FormerMount {
                    mount: tracked.to_mount().into(),
                    release,
                }),
            }
        }
        report
    }
}

fn read_node_id(state_dir: &Path) -> anyhow::Result<NodeId> {
    let id = std::fs::read_to_string(state_dir.join("client-id")).with_context(|| {
        format!(
            "{} is not a Nomad client's state folder, which has the file client-id",
            state_dir.display()
        )
    })?;
    ensure!(
        uuid::Uuid::try_parse(id.trim()).is_ok(),
        "the file client-id in {} holds no node ID",
        state_dir.display()
    );
    Ok(id.trim().into())
}

/// Sets the state and the processes of a mount that is in place.
fn judge_mounted(
    tracked: &mut TrackedMount,
    monitor: &Monitor,
    scan: &Scan,
    users: &[&FoundProcess],
) {
    let Some(entry) = &tracked.entry else { return };
    let (mut signs, recorded_errors) = monitor.signs(tracked, entry);
    signs.is_frozen = users.iter().any(|it| it.awaits_thaw)
        && monitor.meter(tracked).is_some_and(IoMeter::has_paused);
    let verdict = verdict::judge(signs);
    if signs.folder == Some(Outcome::Works)
        && let Some(bookmark) = &mut tracked.bookmark
    {
        bookmark.has_opened = true;
    }
    tracked.lacks_holder = users.is_empty();

    let mount = &mut tracked.mount;
    mount.state = verdict.state;
    mount.fault = verdict.fault;
    mount.error = verdict.error;
    mount.recorded_errors = recorded_errors;
    mount.is_roots_alone = monitor.is_roots_alone(entry);
    mount.processes = scan.choose_to_report(users.iter().copied());
    mount.other_paths = Vec::new();
}

/// Decides whether the file system of a former mount is released, and names what still holds it.
fn judge_former(
    tracked: &mut TrackedMount,
    liveness: Liveness,
    table: &MountTable,
    scan: &Scan,
    holders: &Holders,
    position: usize,
) {
    let (Some(bookmark), Some(left_at)) = (&tracked.bookmark, tracked.left_at) else {
        return;
    };
    let min_user_age = match liveness {
        Liveness::Alive => 0,
        // Only the device number identifies this file system. A process that started after the
        // unmount may hold another file system that has been given the same number.
        Liveness::NotReported if bookmark.disk.is_none() => left_at.elapsed().as_secs(),
        Liveness::NotReported => 0,
        Liveness::Released => MIN_DEVICE_HOLDER_SECONDS,
    };
    let mut users = holders.users(position).to_vec();
    users.retain(|it| it.started_at + min_user_age <= scan.uptime);
    let keepers = holders.keepers(&bookmark.subtree.device);
    let evidence = Evidence {
        is_used: !users.is_empty(),
        is_kept: !keepers.is_empty(),
        is_first: holders.is_first(position),
    };
    tracked.release = match release::judge(bookmark, liveness, table, evidence) {
        // An idle mount of a device that has vanished can do no harm, so it is not reported as
        // kept.
        Some(Release::KeptIdle)
            if bookmark
                .disk
                .as_ref()
                .is_some_and(BlockDevice::has_vanished) =>
        {
            Some(Release::Unknown)
        }
        release => release,
    };

    let other_mounts = if liveness == Liveness::Alive && tracked.is_still_present() {
        release::other_mounts(bookmark, table)
    } else {
        Vec::new()
    };
    // If no mount on the host explains why it is kept, name the processes whose namespaces do.
    if tracked.release == Some(Release::KeptIdle) && other_mounts.is_empty() {
        users = keepers.to_vec();
    }
    tracked.mount = Mount {
        processes: scan.choose_to_report(users),
        other_paths: other_mounts
            .iter()
            .rev()
            .map(|it| it.point.clone())
            .collect(),
        writable: tracked.mount.writable || other_mounts.iter().any(|it| !it.is_read_only),
        is_roots_alone: tracked.mount.is_roots_alone,
        ..identity_of(&tracked.mount)
    };
}
