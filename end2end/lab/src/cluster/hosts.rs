//! What happens on a real client's host: its probe, and the faults of its mounts.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::Cluster;
use crate::Csiwatch;
use crate::processes::{self, MARKER};

pub const PROBE_SECRET: &str = "lab-probe-secret";

/// It is ended on drop.
pub struct Probe {
    pub process: Child,
    log: PathBuf,
}

impl Probe {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Cluster {
    /// `csiwatch probe` for that client.
    pub fn probe_command(&self, node: &str) -> Result<Command> {
        let mut probe = Csiwatch::bare()?;
        probe
            .args(["probe", "--state-dir"])
            .arg(self.folder().join(node).join("client"));
        probe
            .env("CSIWATCH_PROBE_SECRET", PROBE_SECRET)
            .env(MARKER, self.folder().join("probe"));
        Ok(probe)
    }

    pub fn start_probe(
        &self,
        node: &str,
        dashboard: &str,
        environment: &[(&str, &str)],
    ) -> Result<Probe> {
        let log = self
            .folder()
            .join(format!("probe-{}.log", uuid::Uuid::new_v4()));
        let mut probe = self.probe_command(node)?;
        let process = probe
            .args(["--to", dashboard])
            .envs(environment.iter().copied())
            .stderr(File::create(&log)?)
            .spawn()?;
        Ok(Probe { process, log })
    }

    /// Whether the helper of any of this lab's probes runs.
    pub fn probe_is_asking(&self) -> bool {
        let is_a_helper = |pid: &Pid| {
            fs::read_to_string(format!("/proc/{}/comm", pid.as_raw_nonzero()))
                .is_ok_and(|it| it == "csiwatch-check\n")
        };
        processes::marked(&[format!(
            "{MARKER}={}",
            self.folder().join("probe").display()
        )])
        .iter()
        .any(is_a_helper)
    }

    /// The volume's mounts on that node: the staging mount, then those of its allocations.
    pub fn mounts(&self, node: &str, volume: &str) -> Vec<PathBuf> {
        let all = processes::mounts_below(&self.folder().join(node).join("client/csi"));
        all.into_iter()
            .filter(|path| path.to_string_lossy().contains(&format!("/{volume}/r")))
            .collect()
    }

    pub fn mount(&self, node: &str, volume: &str) -> Result<PathBuf> {
        self.mounts(node, volume)
            .pop()
            .with_context(|| format!("{volume} is not mounted on {node}"))
    }

    /// Writes a file `filler` until that share of what `df` counts is used.
    pub fn fill(&self, node: &str, volume: &str, percent: u64) -> Result<()> {
        let mount = self.mount(node, volume)?;
        let mut filler = File::create(mount.join("filler"))?;
        let it = rustix::fs::statvfs(&mount)?;
        let (used, free) = (it.f_blocks - it.f_bfree, it.f_bavail);
        let wanted = ((used + free) * percent / 100).saturating_sub(used) * it.f_frsize;
        filler.write_all(&vec![1; wanted as usize])?;
        Ok(filler.sync_all()?)
    }

    /// Has the kernel find an error in an ext4, or shut an XFS down.
    pub fn damage(&self, node: &str, volume: &str) -> Result<()> {
        let mount = self.mount(node, volume)?;
        let device = mount.metadata()?.dev();
        let name = fs::read_link(format!(
            "/sys/dev/block/{}:{}",
            rustix::fs::major(device),
            rustix::fs::minor(device)
        ))?;
        let ext4 = PathBuf::from("/sys/fs/ext4").join(name.file_name().context("no device")?);
        if ext4.exists() {
            return Ok(fs::write(ext4.join("trigger_fs_error"), "lab")?);
        }
        ensure!(
            Command::new("/sbin/xfs_io")
                .args(["-xc", "shutdown"])
                .arg(mount)
                .status()?
                .success()
        );
        Ok(())
    }

    /// `STOP` makes a FUSE mount hang, `CONT` heals that, and `KILL` ends it.
    pub fn signal_fuse(&self, node: &str, volume: &str, signal: Signal) -> Result<()> {
        let staging = self
            .mounts(node, volume)
            .into_iter()
            .next()
            .context("it is not mounted")?;
        let serves_it = |pid: &Pid| {
            let arguments = fs::read_to_string(format!("/proc/{}/cmdline", pid.as_raw_nonzero()))
                .unwrap_or_default();
            arguments.starts_with("bindfs\0")
                && arguments.ends_with(&format!("\0{}\0", staging.display()))
        };
        let own = processes::marked(&[format!("{MARKER}={}", self.folder().join(node).display())]);
        Ok(kill_process(
            own.into_iter()
                .find(serves_it)
                .context("no daemon serves it")?,
            signal,
        )?)
    }

    /// As by hand, on the host. A task that has it keeps it.
    pub fn unmount(&self, mounts: &[PathBuf]) -> Result<()> {
        for mount in mounts.iter().rev() {
            ensure!(
                mount.starts_with(self.folder())
                    && Command::new("umount").arg(mount).status()?.success()
            );
        }
        Ok(())
    }
}
