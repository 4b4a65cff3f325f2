//! Finds the programs that the lab runs.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};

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
    let mut conda = Command::new("micromamba");
    conda
        .args([
            "create",
            "-qy",
            "-c",
            "conda-forge",
            &format!("nomad={version}"),
            "-p",
        ])
        .arg(&prefix);
    let status = match conda.stdout(io::stderr()).status() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let arch = if cfg!(target_arch = "aarch64") {
                "arm64"
            } else {
                "amd64"
            };
            let mut download = Command::new("sh");
            download
                .args([
                    "-ec",
                    include_str!("download-nomad.sh"),
                    "sh",
                    version,
                    arch,
                ])
                .arg(prefix.join("bin"));
            download.stdout(io::stderr()).status()?
        }
        other => other?,
    };
    ensure!(
        status.success(),
        "could not install Nomad {version}; put its binary at {}",
        binary.display()
    );
    Ok(binary)
}

/// The one that LAB_CSIWATCH names, such as a release build, or else this workspace's.
pub fn csiwatch() -> Result<PathBuf> {
    env::var_os("LAB_CSIWATCH").map_or_else(
        || sibling("csiwatch"),
        |path| Ok(std::path::absolute(path)?),
    )
}

/// A binary of this workspace, which cargo puts beside the running one or beside a test's `deps` folder.
pub fn sibling(name: &str) -> Result<PathBuf> {
    let running = env::current_exe().context("where is this program?")?;
    match running
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
    {
        Some(path) => Ok(path),
        None => bail!("{name} is not built; run `cargo build --workspace`"),
    }
}
