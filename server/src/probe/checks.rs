//! Asks each mount whether it works. A call that hangs cannot be cancelled, so each mount has one at most.

use std::collections::HashMap;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{fs, io};

use domain::facts::{MountPath, MountState};
use rustix::fs::{FileType, Mode, OFlags, major, minor};
use rustix::io::Errno;

use super::table::Entry;

/// Mounts are asked in turn, so that a few threads do for all. One that takes longer than this is left to answer later.
const TURN: Duration = Duration::from_millis(5);
const STRAGGLERS: Duration = Duration::from_millis(200);
const HUNG_AFTER: Duration = Duration::from_secs(2);
/// A late answer brings on another look, which must not ask again.
const SLOW_REST: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub state: MountState,
    pub error: Option<String>,
    pub space: Option<Space>,
}

/// As `df` counts: what is used, and that with what is left to anyone but root.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub bytes: (u64, u64),
    pub inodes: (u64, u64),
}

#[derive(Default)]
struct Check {
    last: Answer,
    in_flight: Option<(Instant, Receiver<(Answer, Duration)>)>,
    rests_until: Option<Instant>,
}

/// By the mount's ID and path. The kernel uses an ID again.
#[derive(Default)]
pub struct Checks(HashMap<(i32, String), Check>);

impl Check {
    fn wait(&mut self, patience: Duration) {
        let Some((began, call)) = &self.in_flight else { return };
        match call.recv_timeout(patience) {
            Ok((answer, took)) => {
                self.rests_until = (took > STRAGGLERS).then_some(*began + SLOW_REST);
                // Or a mount that always answers late would be well and hung by turns.
                let state = if took >= HUNG_AFTER { answer.state.min(MountState::Hung) } else { answer.state };
                (self.last, self.in_flight) = (Answer { state, ..answer }, None);
            }
            Err(_) if began.elapsed() >= HUNG_AFTER => {
                self.last = Answer { state: MountState::Hung, ..Answer::default() }
            }
            Err(_) => {}
        }
    }
}

impl Checks {
    pub fn ask(&mut self, mounts: &[(Entry, MountPath)]) {
        let mut earlier = std::mem::take(&mut self.0);
        for (entry, path) in mounts {
            let key = (entry.id, entry.point.clone());
            let mut check = earlier.remove(&key).unwrap_or_default();
            check.wait(Duration::ZERO);
            if check.in_flight.is_none() && check.rests_until <= Some(Instant::now()) {
                let ((answer, call), entry, path) = (mpsc::channel(), entry.clone(), path.clone());
                let began = Instant::now();
                tokio::task::spawn_blocking(move || answer.send((ask(&entry, &path), began.elapsed())));
                check.in_flight = Some((began, call));
                check.wait(TURN);
            }
            self.0.insert(key, check);
        }
        let until = Instant::now() + STRAGGLERS;
        let awaited = self.0.values_mut().filter(|check| check.last.state != MountState::Hung);
        awaited.for_each(|check| check.wait(until.saturating_duration_since(Instant::now())));
    }

    /// Whether a call is out that is neither answered nor given up as hung.
    pub fn is_undecided(&self) -> bool {
        self.0.values().any(|check| check.in_flight.is_some() && check.last.state != MountState::Hung)
    }

    pub fn answer(&self, entry: &Entry) -> Answer {
        self.0.get(&(entry.id, entry.point.clone())).map(|check| check.last.clone()).unwrap_or_default()
    }
}

fn ask(entry: &Entry, path: &MountPath) -> Answer {
    let answer = |state, space| Answer { state, space, error: None };
    match measure(entry, path) {
        Ok(space) if path.is_for_writing && has_turned_read_only(entry) => answer(MountState::ReadOnly, space),
        Ok(space) => answer(MountState::Ok, space),
        // Root is a stranger to a squashing NFS server, and to a user's own FUSE mount.
        Err(Errno::ACCESS | Errno::PERM) => answer(MountState::Unchecked, None),
        Err(error) => {
            Answer { state: MountState::Failing, error: Some(io::Error::from(error).to_string()), space: None }
        }
    }
}

fn measure(entry: &Entry, path: &MountPath) -> Result<Option<Space>, Errno> {
    if path.is_block_device {
        return find_device(&entry.point).map(|()| None);
    }
    let it = rustix::fs::statvfs(&entry.point)?;
    // An XFS that has shut down passes that, and fails this.
    match rustix::fs::open(&entry.point, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
        Err(Errno::ACCESS | Errno::PERM) if it.f_blocks > 0 => {}
        opened => drop(opened?),
    }
    let [used, free] =
        [it.f_blocks.saturating_sub(it.f_bfree), it.f_bavail].map(|blocks| blocks.saturating_mul(it.f_frsize));
    let space =
        Space { bytes: (used, used.saturating_add(free)), inodes: (it.f_files.saturating_sub(it.f_ffree), it.f_files) };
    Ok(Some(space).filter(|space| space.bytes.1 > 0))
}

/// A device's file outlasts the device.
fn find_device(file: &str) -> Result<(), Errno> {
    let it = rustix::fs::stat(file)?;
    let sectors = || fs::read_to_string(format!("/sys/dev/block/{}:{}/size", major(it.st_rdev), minor(it.st_rdev)));
    let is_gone = FileType::from_raw_mode(it.st_mode).is_block_device() && !sectors().is_ok_and(|it| it.trim() != "0");
    if is_gone { Err(Errno::NODEV) } else { Ok(()) }
}

fn has_turned_read_only(entry: &Entry) -> bool {
    entry.is_read_only
        || entry.is_in_emergency
        || entry.fs_type == "ext4" && has_failed_since_mount(entry) == Some(true)
}

/// Some kernels show nothing in the table. The count of errors outlasts a remount, so this goes by their time.
fn has_failed_since_mount(entry: &Entry) -> Option<bool> {
    let device = fs::read_link(Path::new("/sys/dev/block").join(&entry.files.device)).ok()?;
    let read = |folder: &str, file| fs::read_to_string(Path::new(folder).join(device.file_name()?).join(file)).ok();
    let failed_at = read("/sys/fs/ext4", "last_error_time")?.trim().parse::<u64>().ok().filter(|at| *at > 0)?;
    // Nomad makes the folder above a mount just before it has that mounted.
    let mounted_at =
        Path::new(&entry.point).parent()?.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    let is_of_an_allocation = entry.point.contains("/per-alloc/");
    Some(
        is_of_an_allocation
            && failed_at > mounted_at.as_secs()
            && read("/proc/fs/ext4", "options")?.contains("errors=remount-ro"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_mount_gets_a_rest_and_a_late_answer_leaves_it_hung() {
        let after = |milliseconds| {
            let (answer, call) = mpsc::channel();
            answer
                .send((Answer { state: MountState::Ok, ..Answer::default() }, Duration::from_millis(milliseconds)))
                .unwrap();
            let mut check = Check { in_flight: Some((Instant::now(), call)), ..Check::default() };
            check.wait(Duration::ZERO);
            (check.last.state, check.rests_until.is_some())
        };
        assert_eq!(
            [200, 201, 2_000].map(after),
            [(MountState::Ok, false), (MountState::Ok, true), (MountState::Hung, true)]
        );
    }
}
