//! Identifies the host. Nomad's node ID cannot do that, because machines get cloned together with
//! it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use domain::Name;
use domain::facts::Machine;
use sha2::{Digest, Sha256};

/// The state folder is a part of both IDs, so that two Nomad clients on one kernel count as two
/// hosts.
pub fn identify(state_folder: &Path) -> io::Result<Machine> {
    let folder = state_folder.metadata()?.ino().to_string();
    let hostname = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    // Not every host has both of these files.
    let [hardware, system] = ["/sys/class/dmi/id/product_uuid", "/etc/machine-id"]
        .map(|file| fs::read_to_string(file).unwrap_or_default());
    Ok(Machine {
        id: digest(&[&hardware, &system, &hostname, &folder]),
        boot: digest(&[
            &fs::read_to_string("/proc/sys/kernel/random/boot_id")?,
            &folder,
        ]),
        hostname: hostname.into(),
    })
}

/// The seconds since the host booted.
pub fn uptime() -> io::Result<u64> {
    let text = fs::read_to_string("/proc/uptime")?;
    text.split('.')
        .next()
        .unwrap_or_default()
        .parse()
        .map_err(io::Error::other)
}

/// A machine's own IDs are confidential, so only a digest of them leaves the host.
fn digest(parts: &[&str]) -> Name {
    hex::encode(&Sha256::digest(parts.join("\0"))[..8]).into()
}
