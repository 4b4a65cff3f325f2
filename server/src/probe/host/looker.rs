//! One look at the host: its mounts, the state of each, who holds it, and what became of the former ones.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use domain::facts::{FormerMount, HostReport, IoReading, Machine, Mount, Reading, Release};
use domain::{AllocationId, NodeId};
use serde::Serialize;

use super::calls::Outcome;
use super::counters::Meter;
use super::followed::{Bookmark, Followed, Following};
use super::holders::Holders;
use super::kernel::{BlockDevice, Word};
use super::layout::Layout;
use super::processes::{Found, Scan, Scanner};
use super::release::{self, Traces};
use super::search::{self, Search};
use super::table::{self, Changes, OWN, Table};
use super::verdict::{self, Verdict};
use super::vitals::Vitals;
use super::{figures, machine, namespace};

/// udev opens a device for a moment after each change. That is no holder.
const PASSING_SECONDS: u64 = 3;

#[derive(Serialize)]
pub struct Look {
    #[serde(flatten)]
    pub report: HostReport,
    pub readings: Vec<Reading>,
    pub io: Vec<IoReading>,
    pub uptime_seconds: u64,
}

pub struct Looker {
    /// Without links, as the mount table spells it.
    state_folder: PathBuf,
    node: NodeId,
    machine: Machine,
    is_beside_the_client: bool,
    changes: Changes,
    table: Table,
    layout: Layout,
    following: Following,
    vitals: Vitals,
    search: Search,
    scanner: Scanner,
    /// Something has changed that no look has told of yet.
    is_outdated: bool,
    has_trouble: bool,
    /// The file systems that had left their paths and were still alive at the last look.
    held: Vec<Bookmark>,
}

impl Looker {
    pub fn new(state_dir: &Path) -> anyhow::Result<Self> {
        let unusable = || {
            format!(
                "{} is not a Nomad client's state folder, which has the file client-id",
                state_dir.display()
            )
        };
        let id = std::fs::read_to_string(state_dir.join("client-id")).with_context(unusable)?;
        ensure!(
            uuid::Uuid::try_parse(id.trim()).is_ok(),
            "the file client-id in {} holds no node ID",
            state_dir.display()
        );
        let state_folder = state_dir.canonicalize()?;
        let (table, layout, following, search, scanner) = Default::default();
        let mut looker = Self {
            node: id.trim().into(),
            machine: machine::identify(&state_folder)?,
            is_beside_the_client: namespace::is_beside_the_client(&state_folder)?,
            changes: Changes::new()?,
            vitals: Vitals::new(),
            is_outdated: false,
            has_trouble: false,
            held: Vec::new(),
            state_folder,
            table,
            layout,
            following,
            search,
            scanner,
        };
        looker.read_table()?;
        Ok(looker)
    }

    /// Goes on following what an earlier probe on this host followed.
    pub fn recall(&mut self, remembered: Vec<FormerMount>, has_rebooted: bool) {
        self.following.recall(remembered, has_rebooted);
        self.following.update(&self.layout, &self.table);
    }

    /// Whether a look would tell something new. This is far cheaper than one.
    pub fn has_news(&mut self) -> bool {
        // The look will meet the same error, and tell of it.
        if self.changes.any() && self.read_table().is_err() {
            return true;
        }
        self.vitals.has_news()
            || self.is_outdated
            || self.held.iter().any(|mark| mark.word() == Word::Released)
    }

    pub fn is_undecided(&self) -> bool {
        self.vitals.is_undecided()
    }

    fn read_table(&mut self) -> io::Result<()> {
        let table = Table::parse(&table::read(Path::new(OWN))?)?;
        let layout = Layout::of(&table, &self.state_folder);
        let is_replaced = |it: &Followed| {
            it.entry
                .as_ref()
                .is_some_and(|entry| it.is_mounted_anew(entry))
        };
        if layout.volumes != self.layout.volumes || self.following.0.iter().any(is_replaced) {
            self.following.update(&layout, &table);
            self.vitals.plan(&self.following.0);
            self.is_outdated = true;
        }
        (self.table, self.layout) = (table, layout);
        Ok(())
    }

    /// It blocks, for a quarter of a second at most unless it has to search every process.
    pub fn look(&mut self) -> io::Result<Look> {
        // Not every change of a mount's options is announced, so the table is read each time.
        self.read_table()?;
        self.vitals.ask()?;
        // A path that was unmounted meanwhile has answered for the disk beneath it.
        if self.changes.any() {
            self.read_table()?;
        }
        self.is_outdated = false;
        let word_on = |it: &mut Followed| match &mut it.mark {
            Some(mark) if it.entry.is_none() => search::ask_kernel(mark, &self.table),
            _ => Word::Alive,
        };
        let words: Vec<_> = self.following.0.iter_mut().map(word_on).collect();
        let all = &self.following.0;
        self.vitals.measure(
            all.iter()
                .zip(&words)
                .filter(|(it, word)| **word != Word::Released || it.release.is_none())
                .map(|(it, _)| it),
        );

        let (candidates, effort) =
            self.search
                .prepare(all, &words, (&self.layout, &self.table), self.has_trouble);
        let scan = self
            .scanner
            .scan(&self.search.wanted, &self.table, effort)?;
        let is_plugin = |id: &AllocationId| {
            self.state_folder
                .join("csi/plugins")
                .join(id.as_str())
                .exists()
        };
        let holders = Holders::of(
            &scan,
            &candidates,
            &self.layout.foreign_allocations,
            is_plugin,
        );
        self.held.clear();
        for (position, (followed, word)) in self.following.0.iter_mut().zip(words).enumerate() {
            if followed.entry.is_some() {
                judge_mounted(followed, &self.vitals, &scan, holders.users(position));
            } else {
                judge_former(followed, word, &self.table, &scan, &holders, position);
                if word == Word::Alive && followed.release <= Some(Release::KeptIdle) {
                    self.held.extend(followed.mark.clone());
                }
            }
        }
        self.has_trouble = self.following.0.iter().any(|it| it.mount.state.is_broken());
        let (readings, io) = figures::of(&self.following.0, &self.vitals);
        Ok(Look {
            report: self.report(&scan),
            readings,
            io,
            uptime_seconds: scan.uptime,
        })
    }

    fn report(&self, scan: &Scan) -> HostReport {
        let mut tasks = BTreeMap::<_, Vec<&Found>>::new();
        for found in &scan.found {
            found
                .allocation
                .iter()
                .for_each(|id| tasks.entry(id.clone()).or_default().push(found));
        }
        let mut report = HostReport {
            node: self.node.clone(),
            machine: self.machine.clone(),
            sees_processes: scan.is_complete && self.is_beside_the_client,
            tasks: tasks
                .into_iter()
                .map(|(id, found)| (id, scan.main(found)))
                .collect(),
            ..HostReport::default()
        };
        let files = |it: &Followed| it.mark.as_ref().map(|mark| mark.files.clone());
        let of_allocations = self
            .following
            .0
            .iter()
            .filter(|it| it.mount.of.allocation.is_some());
        let published: HashSet<_> = of_allocations.map(files).collect();
        for followed in &self.following.0 {
            let is_staging = followed.mount.of.allocation.is_none();
            match followed.release {
                None => report.mounts.push(followed.to_mount().into()),
                // Its allocation's mount tells of the same release.
                Some(Release::Confirmed) if is_staging && published.contains(&files(followed)) => {}
                Some(release) => report.former_mounts.push(FormerMount {
                    mount: followed.to_mount().into(),
                    release,
                }),
            }
        }
        report
    }
}

fn judge_mounted(followed: &mut Followed, vitals: &Vitals, scan: &Scan, users: &[&Found]) {
    let Some(entry) = &followed.entry else { return };
    let (mut signs, recorded_errors) = vitals.signs(followed, entry);
    signs.is_frozen = users.iter().any(|it| it.awaits_thaw)
        && vitals.meter(followed).is_some_and(Meter::has_paused);
    let Verdict {
        state,
        fault,
        error,
    } = verdict::judge(signs);
    followed
        .mark
        .iter_mut()
        .for_each(|mark| mark.has_opened |= signs.folder == Some(Outcome::Works));
    followed.lacks_holder = users.is_empty();
    followed.mount.is_roots_alone = vitals.is_roots_alone(entry);
    let (processes, other_paths) = (scan.main(users.iter().copied()), Vec::new());
    followed.mount = Mount {
        state,
        fault,
        error,
        recorded_errors,
        processes,
        other_paths,
        ..followed.mount.clone()
    };
}

fn judge_former(
    followed: &mut Followed,
    word: Word,
    table: &Table,
    scan: &Scan,
    holders: &Holders,
    position: usize,
) {
    let (Some(mark), Some(left_at)) = (&followed.mark, followed.left_at) else {
        return;
    };
    // Without the kernel's word, a number that a younger process holds may since have gone to another file system.
    let least_age = match word {
        Word::Alive => 0,
        Word::Silent if mark.disk.is_none() => left_at.elapsed().as_secs(),
        Word::Silent => 0,
        Word::Released => PASSING_SECONDS,
    };
    let mut users = holders.users(position).to_vec();
    users.retain(|it| it.started_at + least_age <= scan.uptime);
    let keepers = holders.keepers(&mark.files.device);
    let traces = Traces {
        is_used: !users.is_empty(),
        is_kept: !keepers.is_empty(),
        is_first: holders.is_first(position),
    };
    followed.release = match release::judge(mark, word, table, traces) {
        // What is kept mounted from a device that has gone can harm nothing.
        Some(Release::KeptIdle) if mark.disk.as_ref().is_some_and(BlockDevice::has_vanished) => {
            Some(Release::Unknown)
        }
        release => release,
    };
    let is_there = followed.release <= Some(Release::KeptIdle) && word == Word::Alive;
    let others = if is_there {
        release::other_mounts(mark, table)
    } else {
        Vec::new()
    };
    if followed.release == Some(Release::KeptIdle) && others.is_empty() {
        users = keepers.to_vec();
    }
    let Mount {
        path,
        of,
        device,
        fs_type,
        writable,
        is_roots_alone,
        ..
    } = std::mem::take(&mut followed.mount);
    followed.mount = Mount {
        processes: scan.main(users),
        other_paths: others.iter().rev().map(|it| it.point.clone()).collect(),
        writable: writable || others.iter().any(|it| !it.is_read_only),
        path,
        of,
        device,
        fs_type,
        is_roots_alone,
        ..Mount::default()
    };
}
