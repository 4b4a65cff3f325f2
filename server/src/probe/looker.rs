//! One look at the host: its mount table, each mount's answer, and who has it.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use domain::NodeId;
use domain::facts::{HostReport, Mount, MountPath, Reading};
use serde::Serialize;

use super::checks::{Answer, Checks, Space};
use super::namespace;
use super::processes::{self, Found, Scanner};
use super::table::{self, Changes, Entry, OWN};

type Seen = (Entry, MountPath);

#[derive(Serialize)]
pub struct Look {
    #[serde(flatten)]
    pub report: HostReport,
    pub readings: Vec<Reading>,
}

pub struct Looker {
    /// The client's `csi` folder, as the mount table spells it.
    folder: PathBuf,
    node: NodeId,
    is_beside_the_client: bool,
    changes: Changes,
    checks: Checks,
    scanner: Scanner,
    on_host: Vec<Seen>,
    /// Those that have left the host's table, for as long as a task still has them.
    in_tasks: Vec<Seen>,
}

impl Looker {
    pub fn new(state_dir: &Path) -> anyhow::Result<Self> {
        let unusable =
            || format!("{} is not a Nomad client's state folder, which has the file client-id", state_dir.display());
        let id = std::fs::read_to_string(state_dir.join("client-id")).with_context(unusable)?;
        ensure!(
            uuid::Uuid::try_parse(id.trim()).is_ok(),
            "the file client-id in {} holds no node ID",
            state_dir.display()
        );
        let (checks, scanner, on_host, in_tasks) = Default::default();
        let state_dir = state_dir.canonicalize()?;
        Ok(Self {
            folder: state_dir.join("csi"),
            is_beside_the_client: namespace::is_beside_the_client(&state_dir)?,
            node: id.trim().into(),
            changes: Changes::new()?,
            checks,
            scanner,
            on_host,
            in_tasks,
        })
    }

    /// Whether a look would tell something new. This is far cheaper than one.
    pub fn has_news(&self) -> bool {
        let volumes = || self.volumes(&table::read(Path::new(OWN))?);
        self.checks.is_undecided() || self.changes.any() && volumes().ok().is_none_or(|it| it != self.on_host)
    }

    pub fn is_undecided(&self) -> bool {
        self.checks.is_undecided()
    }

    /// Of several mounts on one path, only the last can be seen.
    fn volumes(&self, table: &str) -> io::Result<Vec<Seen>> {
        let entries = table::parse(table, |line| line.contains("/csi/"))?;
        let own = entries.into_iter().filter(|entry| Path::new(&entry.point).starts_with(&self.folder));
        let by_path: BTreeMap<_, _> =
            own.filter_map(|it| Some((it.point.clone(), (MountPath::parse(&it.point)?, it)))).collect();
        Ok(by_path.into_values().map(|(path, entry)| (entry, path)).collect())
    }

    /// It blocks, for a quarter of a second at most unless many mounts have just begun to hang.
    pub fn look(&mut self) -> io::Result<Look> {
        self.checks.ask(&self.volumes(&table::read(Path::new(OWN))?)?);
        // Read again, because a path that was unmounted meanwhile has answered for the disk beneath it.
        let table = table::read(Path::new(OWN))?;
        let volumes = self.volumes(&table)?;
        let mut gone = std::mem::replace(&mut self.on_host, volumes);
        gone.append(&mut self.in_tasks);
        gone.retain(|(entry, _)| self.on_host.iter().all(|(it, _)| it.point != entry.point));

        let devices: HashSet<_> = self.on_host.iter().chain(&gone).map(|(entry, _)| &*entry.files.device).collect();
        let own = table::parse(&table, |line| devices.contains(table::place(line).0))?;
        let has_trouble = !gone.is_empty() || self.on_host.iter().any(|it| self.checks.answer(&it.0).state.is_broken());
        let scan = self.scanner.scan(&devices, &own, has_trouble)?;
        let mut tasks = BTreeMap::<_, Vec<_>>::new();
        scan.found.iter().for_each(|it| tasks.entry(it.allocation.as_ref()).or_default().push(&**it));
        // A plugin may keep a mount of its own, from which it makes the others.
        let is_plugin = |id: &domain::AllocationId| self.folder.join("plugins").join(id.as_str()).exists();
        let of_other_clients = own.iter().filter(|it| !Path::new(&it.point).starts_with(&self.folder));
        let strangers: HashSet<_> = of_other_clients.filter_map(|it| MountPath::parse(&it.point)?.allocation).collect();
        let groups = tasks.iter().filter(|(id, _)| !id.is_some_and(|id| is_plugin(id) || strangers.contains(id)));
        let groups: Vec<_> = groups.map(|(id, found)| (id, found, processes::files_of(found))).collect();
        let all = || self.on_host.iter().chain(&gone);
        let users = |(entry, path): &Seen| {
            let has_its_own =
                |id| all().any(|(other, of)| of.allocation.as_ref() == Some(id) && other.files == entry.files);
            // Who has the files without a mount of their own goes with the first mount of them.
            let is_first =
                || all().find(|(other, _)| other.files == entry.files).is_some_and(|(first, _)| first == entry);
            let having = groups.iter().filter(|(.., files)| files.iter().any(|it| entry.files.includes(it)));
            let its = having.filter(|(id, ..)| {
                id.is_some() && **id == path.allocation.as_ref() || !id.is_some_and(has_its_own) && is_first()
            });
            scan.main(its.flat_map(|(_, found, _)| found.iter().copied()).filter(|it: &&Found| it.has(&entry.files)))
        };

        let on_host = self.on_host.iter().map(|seen| mount(seen, true, self.checks.answer(&seen.0), users(seen)));
        let in_tasks = gone.iter().map(|seen| mount(seen, false, Answer::default(), users(seen)));
        let mounts: Vec<_> = on_host.chain(in_tasks.filter(|it| !it.processes.is_empty())).map(Arc::new).collect();
        gone.retain(|(entry, _)| mounts.iter().any(|it| it.path == entry.point));
        self.in_tasks = gone;
        let report = HostReport {
            node: self.node.clone(),
            sees_processes: scan.is_complete && self.is_beside_the_client,
            tasks: tasks
                .iter()
                .filter_map(|(id, found)| Some(((*id)?.clone(), scan.main(found.iter().copied()))))
                .collect(),
            mounts,
        };
        Ok(Look { report, readings: self.on_host.iter().filter_map(|seen| self.reading(seen)).collect() })
    }

    fn reading(&self, (entry, path): &Seen) -> Option<Reading> {
        let Space { bytes: (bytes_used, bytes_total), inodes } = self.checks.answer(entry).space?;
        let is_another_volume = |(other, of): &Seen| {
            other.files.device == entry.files.device && of.allocation.is_some() && of.volume != path.volume
        };
        Some(Reading {
            allocation: path.allocation.clone()?,
            volume: path.volume.clone(),
            device: device(entry),
            server: entry.files.server().map(Into::into),
            is_shared: entry.files.root != "/" || self.on_host.iter().any(is_another_volume),
            inodes: Some(inodes).filter(|(_, total)| *total > 0),
            inodes_share: inodes.0 as f32 / inodes.1.max(1) as f32,
            bytes_used,
            bytes_total,
        })
    }
}

fn mount((entry, path): &Seen, is_on_host: bool, answer: Answer, processes: Vec<domain::facts::Process>) -> Mount {
    Mount {
        path: entry.point.clone(),
        of: path.clone(),
        device: device(entry),
        fs_type: entry.fs_type.as_str().into(),
        writable: !entry.is_read_only && !entry.is_in_emergency,
        state: answer.state,
        error: answer.error,
        is_on_host,
        processes,
    }
}

/// Only a block device's source is sent. Any other can hold a password, or be the same for every mount.
fn device(entry: &Entry) -> domain::Name {
    let is_block_device = entry.files.source.starts_with("/dev/") && !entry.fs_type.starts_with("fuse");
    if is_block_device { &entry.files.source } else { &entry.files.device }.into()
}
