//! Which host this is. Nomad's node ID does not tell, because machines get cloned with it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use domain::Name;
use domain::facts::Machine;
use sha2::{Digest, Sha256};

/// Two clients on one kernel count as two hosts, so the state folder is a part of both IDs.
pub fn identify(state_folder: &Path) -> io::Result<Machine> {
    let folder = state_folder.metadata()?.ino().to_string();
    let hostname = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    // Not every host has both.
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

/// In seconds.
pub fn uptime() -> io::Result<u64> {
    let text = fs::read_to_string("/proc/uptime")?;
    text.split('.')
        .next()
        .unwrap_or_default()
        .parse()
        .map_err(io::Error::other)
}

/// A machine's own IDs are confidential, so only this leaves it.
fn digest(parts: &[&str]) -> Name {
    hex::encode(&Sha256::digest(parts.join("\0"))[..8]).into()
}
