//! Finds the programs that the lab runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, io};

use anyhow::{Context, Result, ensure};

/// A Nomad of that version: from the cache, else from conda-forge, else from HashiCorp's releases.
pub fn nomad(version: &str) -> Result<PathBuf> {
    let cache = PathBuf::from(env::var("HOME")?).join(".cache/csiwatch-lab");
    fs::create_dir_all(&cache)?;
    let one_at_a_time = File::create(cache.join("install.lock"))?;
    one_at_a_time.lock()?;
    let prefix = cache.join(format!("nomad-{version}"));
    let binary = prefix.join("bin/nomad");
    if binary.exists() {
        return Ok(binary);
    }
    eprintln!("lab: installing Nomad {version} in {}", prefix.display());
    let status = match from_conda_forge(version, &prefix) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => from_releases(version, &prefix)?,
        status => status?,
    };
    ensure!(
        status.success(),
        "could not install Nomad {version}; put its binary at {}",
        binary.display()
    );
    Ok(binary)
}

/// Fails with `NotFound` if micromamba is not installed.
fn from_conda_forge(version: &str, prefix: &Path) -> io::Result<ExitStatus> {
    Command::new("micromamba")
        .args(["create", "-qy", "-c", "conda-forge"])
        .arg(format!("nomad={version}"))
        .arg("-p")
        .arg(prefix)
        .stdout(io::stderr())
        .status()
}

fn from_releases(version: &str, prefix: &Path) -> io::Result<ExitStatus> {
    let arch = if cfg!(target_arch = "aarch64") {
        "arm64"
    } else {
        "amd64"
    };
    let script = include_str!("download-nomad.sh");
    Command::new("sh")
        .args(["-ec", script, "sh", version, arch])
        .arg(prefix.join("bin"))
        .stdout(io::stderr())
        .status()
}

/// The csiwatch binary that LAB_CSIWATCH names, such as a release build, or else this workspace's.
pub fn csiwatch() -> Result<PathBuf> {
    match env::var_os("LAB_CSIWATCH") {
        Some(path) => Ok(std::path::absolute(path)?),
        None => sibling("csiwatch"),
    }
}

/// A binary of this workspace, which cargo puts beside the running one or beside a test's `deps`
/// folder.
pub fn sibling(name: &str) -> Result<PathBuf> {
    let running = env::current_exe().context("where is this program?")?;
    let folders = running.ancestors().skip(1).take(2);
    folders
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .with_context(|| format!("{name} is not built; run `cargo build --workspace`"))
}
