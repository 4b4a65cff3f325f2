//! Real mounts and processes for a synthetic node, so that a real probe can look at them. It needs
//! root.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Result, ensure};

use crate::Cluster;
use crate::processes::{self, MARKER};

/// The last folder of a mount's path, in which Nomad spells out how the volume is used.
const USAGE: &str = "rw-file-system-single-node-writer";

/// Everything that a machine mounts is below the cluster's folder, and every process that it starts
/// is marked, so dropping the cluster removes both.
pub struct Machine {
    folder: PathBuf,
}

/// A process on a machine, which is killed on drop.
pub struct Process(Child);

impl Process {
    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        processes::kill_and_wait(&mut self.0);
    }
}

impl Machine {
    /// Makes a client's state folder under that name, for the node with that ID.
    pub fn new(lab: &Cluster, name: &str, node_id: &str) -> Result<Self> {
        let folder = lab.folder().join(name);
        fs::create_dir_all(folder.join("client"))?;
        fs::write(folder.join("client/client-id"), format!("{node_id}\n"))?;
        Ok(Self { folder })
    }

    /// A folder on this machine, which is made if it does not exist.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join(name);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// Where Nomad has plugin `disk` mount a volume for an allocation.
    pub fn mount_point(&self, allocation: &str, volume: &str) -> Result<PathBuf> {
        self.folder(&format!(
            "client/csi/node/disk/per-alloc/{allocation}/{volume}/{USAGE}"
        ))
    }

    /// A sparse file with that kind of file system, made when it is first asked for.
    pub fn image(&self, name: &str, kind: &str) -> Result<PathBuf> {
        let image = self.folder.join(name).with_extension("img");
        // XFS and btrfs refuse to make a smaller file system.
        let megabytes = if kind == "ext4" { 16 } else { 300 };
        if let Ok(file) = fs::File::create_new(&image) {
            file.set_len(megabytes << 20)?;
            self.run(&format!("mkfs.{kind} -q $1"), &[&image])?;
        }
        Ok(image)
    }

    /// Runs a shell script, which has the paths as `$1` and so on. Returns what it printed.
    pub fn run(&self, script: &str, paths: &[&Path]) -> Result<String> {
        let output = self.shell(script, paths).output()?;
        ensure!(
            output.status.success(),
            "{script}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }

    /// Unmounts without `-l`. A probe has a mount open for a moment at each look, and this waits
    /// for that to pass.
    pub fn unmount(&self, mount: &Path) -> Result<()> {
        crate::wait_while_refused("an unmount", &["target is busy"], || {
            self.run("umount $1", &[mount])
        })?;
        Ok(())
    }

    /// Starts a shell script, and waits until its process has that name, which it takes by `exec`.
    pub fn start(&self, name: &str, script: &str, paths: &[&Path]) -> Result<Process> {
        let process = Process(self.shell(script, paths).spawn()?);
        let comm = format!("/proc/{}/comm", process.pid());
        crate::wait_until(script, || Ok(fs::read_to_string(&comm)?.trim() == name))?;
        Ok(process)
    }

    /// Starts a process that keeps a file in that folder open for writing.
    pub fn start_writer(&self, folder: &Path) -> Result<Process> {
        self.start("sleep", "exec sleep 86400 >>$1/log", &[folder])
    }

    fn shell(&self, script: &str, paths: &[&Path]) -> Command {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-ec", script, "sh"])
            .args(paths)
            .current_dir("/");
        shell
            .env(MARKER, &self.folder)
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        shell
    }
}
