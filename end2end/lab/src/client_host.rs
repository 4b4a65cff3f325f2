//! The host of a real client: the mounts of its volumes, and ways to fill and break them.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::fs::{major, minor, statvfs};
use rustix::process::{Signal, kill_process};

use crate::processes::{self, MARKER};

pub struct ClientHost {
    /// The client's data folder. Only mounts below it are ever touched.
    folder: PathBuf,
}

impl ClientHost {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// The volume's mounts: first the staging mount, and then those of its allocations.
    pub fn mounts(&self, volume: &str) -> Vec<PathBuf> {
        let mut mounts = processes::mounts_below(&self.folder.join("client/csi"));
        // The folder after the volume's ID names the usage, and starts with `ro` or `rw`.
        mounts.retain(|path| path.to_string_lossy().contains(&format!("/{volume}/r")));
        mounts
    }

    /// The volume's newest mount.
    pub fn mount(&self, volume: &str) -> Result<PathBuf> {
        self.mounts(volume)
            .pop()
            .with_context(|| format!("{volume} is not mounted below {}", self.folder.display()))
    }

    /// Writes a file on the volume, through to its disk.
    pub fn write(&self, volume: &str, name: &str, content: &str) -> Result<()> {
        let mut file = File::create(self.mount(volume)?.join(name))?;
        file.write_all(content.as_bytes())?;
        Ok(file.sync_all()?)
    }

    pub fn read(&self, volume: &str, name: &str) -> Result<String> {
        Ok(fs::read_to_string(self.mount(volume)?.join(name))?)
    }

    /// The size of the volume's file system in bytes, as `df` counts it.
    pub fn size(&self, volume: &str) -> Result<u64> {
        let stats = statvfs(self.mount(volume)?)?;
        Ok(stats.f_blocks * stats.f_frsize)
    }

    /// [Fills](fill) the volume to that percentage.
    pub fn fill(&self, volume: &str, percent: u64) -> Result<()> {
        fill(&self.mount(volume)?, percent)
    }

    /// Has the kernel find an error in an ext4, or shut an XFS down.
    pub fn damage(&self, volume: &str) -> Result<()> {
        let mount = self.mount(volume)?;
        let device = mount.metadata()?.dev();
        let name = fs::read_link(format!(
            "/sys/dev/block/{}:{}",
            major(device),
            minor(device)
        ))?;
        let ext4 = PathBuf::from("/sys/fs/ext4").join(name.file_name().context("no device")?);
        if ext4.exists() {
            return Ok(fs::write(ext4.join("trigger_fs_error"), "lab")?);
        }
        let status = Command::new("/sbin/xfs_io")
            .args(["-xc", "shutdown"])
            .arg(mount)
            .status()?;
        ensure!(status.success(), "xfs_io could not shut {volume} down");
        Ok(())
    }

    /// Signals the daemon of a FUSE mount. `STOP` makes the mount hang, `CONT` heals that, and
    /// `KILL` breaks the mount for good.
    pub fn signal_fuse(&self, volume: &str, signal: Signal) -> Result<()> {
        let mounts = self.mounts(volume);
        let staging = mounts.first().context("the volume is not mounted")?;
        let last_argument = format!("\0{}\0", staging.display());
        let on_this_host = processes::marked(&[format!("{MARKER}={}", self.folder.display())]);
        let daemon = on_this_host.into_iter().find(|pid| {
            let arguments = processes::proc_file(*pid, "cmdline");
            arguments.starts_with("bindfs\0") && arguments.ends_with(&last_argument)
        });
        Ok(kill_process(
            daemon.context("no daemon serves the mount")?,
            signal,
        )?)
    }

    /// Unmounts as an operator would on the host. A task keeps its own copy of a mount.
    pub fn unmount(&self, mounts: &[PathBuf]) -> Result<()> {
        for mount in mounts.iter().rev() {
            ensure!(
                mount.starts_with(&self.folder),
                "{mount:?} is not a mount of this client"
            );
            // A probe has a mount open for a moment at each look.
            crate::wait_while_refused("an unmount", &["target is busy"], || {
                // Once an allocation's mount is gone, Nomad may remove the staging mount before we do.
                let umount = Command::new("umount").arg(mount).output()?;
                ensure!(
                    !processes::mounts_below(&self.folder).contains(mount),
                    "{}",
                    String::from_utf8_lossy(&umount.stderr)
                );
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// Writes a file `filler` until that percentage of the space is used, as `df` counts it.
pub fn fill(folder: &Path, percent: u64) -> Result<()> {
    let mut filler = File::create(folder.join("filler"))?;
    let stats = statvfs(folder)?;
    let used_blocks = stats.f_blocks - stats.f_bfree;
    let wanted_blocks = (used_blocks + stats.f_bavail) * percent / 100;
    let missing_bytes = wanted_blocks.saturating_sub(used_blocks) * stats.f_frsize;
    filler.write_all(&vec![1; missing_bytes as usize])?;
    Ok(filler.sync_all()?)
}
