//! Real mounts for the test plugin. A disk is staged once on a node, and bound from there for each
//! allocation.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use prost::Message;
use serde::Deserialize;
use strum::Display;

use crate::wait_until;

/// `raw_exec` mounts nothing into a task, so Nomad is told to hand out paths below this link in the
/// task's folder.
pub(crate) const BASE: &str = "mounts";

#[derive(Clone, Copy, Debug, Display, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FileSystem {
    /// An image file on a loop device. The kernel gives every node the same device, so two writers
    /// do no harm.
    Ext4,
    /// An image file like that of `Ext4`. It is sparse, and large because XFS refuses to be small.
    Xfs,
    /// A folder behind `bindfs`, whose daemon dies with the plugin as a real driver's does.
    Fuse,
}

#[derive(Message)]
struct Stage {
    #[prost(string, tag = "3")]
    staging: String,
    /// The key `file_system` overrides the plugin's file system. The key `stages_below` names a
    /// folder below the staging path in which to mount, as Ceph's driver does.
    #[prost(map = "string, string", tag = "6")]
    volume_context: HashMap<String, String>,
}

#[derive(Message)]
struct Publish {
    #[prost(string, tag = "3")]
    staging: String,
    #[prost(string, tag = "4")]
    target: String,
    #[prost(map = "string, string", tag = "8")]
    volume_context: HashMap<String, String>,
}

/// A request to unmount or to grow what is mounted at a path.
#[derive(Message)]
struct Mounted {
    #[prost(string, tag = "2")]
    path: String,
}

/// Points [`BASE`] at `mounts`, which is the client's folder for this plugin.
pub(super) fn link_base(mounts: &Path) -> Result<()> {
    let _ = fs::remove_file(BASE);
    Ok(symlink(mounts, BASE)?)
}

impl FileSystem {
    /// Does what that call asks of a node. `disk` is where the provider keeps the data.
    pub(super) fn handle(self, method: &str, request: &[u8], disk: &Path) -> Result<()> {
        match method {
            "NodeStageVolume" => {
                let Stage {
                    staging,
                    volume_context,
                } = Stage::decode(request)?;
                let named = volume_context
                    .get("file_system")
                    .and_then(|name| clap::ValueEnum::from_str(name, true).ok());
                mount_once(&staged_at(staging, &volume_context), |at| {
                    named.unwrap_or(self).stage(disk, at)
                })
            }
            "NodePublishVolume" => {
                let Publish {
                    staging,
                    target,
                    volume_context,
                } = Publish::decode(request)?;
                let staging = staged_at(staging, &volume_context);
                mount_once(&target, |at| {
                    run(Command::new("mount").arg("--bind").arg(staging).arg(at))
                })
            }
            "NodeUnpublishVolume" | "NodeUnstageVolume" => {
                let path = PathBuf::from(Mounted::decode(request)?.path);
                for point in mounts_at_and_below(&path).iter().rev() {
                    // With these flags, umount does not look at the mount itself, which may hang.
                    run(Command::new("umount")
                        .args(["--no-canonicalize", "--internal-only"])
                        .arg(point))?;
                    // Real drivers remove the folder too. That also ends the copies of the mount in
                    // other mount namespaces.
                    let _ = fs::remove_dir(point);
                }
                Ok(())
            }
            "NodeExpandVolume" => grow(Path::new(&Mounted::decode(request)?.path)),
            _ => Ok(()),
        }
    }

    fn stage(self, disk: &Path, at: &Path) -> Result<()> {
        match self {
            Self::Ext4 | Self::Xfs => {
                let (megabytes, options) = if let Self::Xfs = self {
                    // A disk that was restored from a snapshot has the UUID of its source.
                    (300, "loop,nouuid")
                } else {
                    (32, "loop,errors=remount-ro")
                };
                // A volume that was only registered gets its disk here.
                if let Ok(image) = File::create_new(disk) {
                    image.set_len(megabytes << 20)?;
                }
                if run(Command::new("/sbin/blkid").arg("--probe").arg(disk)).is_err() {
                    run(Command::new(format!("/sbin/mkfs.{self}"))
                        .arg("-q")
                        .arg(disk))?;
                }
                run(Command::new("mount")
                    .args(["-o", options])
                    .arg(disk)
                    .arg(at))?;
            }
            Self::Fuse => {
                fs::create_dir_all(disk)?;
                let mut daemon = Command::new("bindfs").arg("-f").arg(disk).arg(at).spawn()?;
                std::thread::spawn(move || daemon.wait());
                wait_until("bindfs", || Ok(is_mounted(at)))?;
            }
        }
        // Consumers run as `nobody`.
        Ok(fs::set_permissions(at, Permissions::from_mode(0o777))?)
    }
}

/// Has the loop device see the new size of its image, and grows the file system to fill it. For a
/// mounted ext4 that needs `CAP_SYS_RESOURCE`, which some containers withhold even from root.
fn grow(mount: &Path) -> Result<()> {
    let mut find = Command::new("findmnt");
    find.args([
        "--noheadings",
        "--raw",
        "--output=SOURCE,FSTYPE",
        "--mountpoint",
    ]);
    let found = String::from_utf8(find.arg(mount).output()?.stdout)?;
    let (device, kind) = found
        .trim()
        .split_once(' ')
        .context("nothing is mounted there")?;
    run(Command::new("/sbin/losetup").args(["--set-capacity", device]))?;
    match kind {
        "xfs" => run(Command::new("/sbin/xfs_growfs").arg(mount)),
        _ => run(Command::new("/sbin/resize2fs").arg(device)),
    }
}

/// Calls `mount` unless the path is mounted already, since a repeated CSI call must do nothing.
fn mount_once(path: &str, mount: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    fs::create_dir_all(path)?;
    let path = fs::canonicalize(path)?;
    if is_mounted(&path) {
        Ok(())
    } else {
        mount(&path)
    }
}

fn staged_at(staging: String, context: &HashMap<String, String>) -> String {
    match context.get("stages_below") {
        Some(folder) => format!("{staging}/{folder}"),
        None => staging,
    }
}

fn is_mounted(path: &Path) -> bool {
    !mounts_at_and_below(path).is_empty()
}

/// This reads the mount table and resolves only the parent folder, because a dead FUSE mount
/// answers no call.
fn mounts_at_and_below(path: &Path) -> Vec<PathBuf> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Vec::new();
    };
    match fs::canonicalize(parent) {
        Ok(parent) => crate::processes::mounts_below(&parent.join(name)),
        Err(_) => Vec::new(),
    }
}

pub(super) fn run(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}
