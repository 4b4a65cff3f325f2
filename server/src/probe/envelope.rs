//! The format in which a probe sends its report. A report is dated by the dashboard's own clock, so
//! the host's clock decides nothing and a replayed copy is refused. The shared secret only signs a
//! report, and is never sent.

use std::fmt;
use std::str::FromStr;

use domain::Name;
use domain::facts::{FileSystemReading, FormerMount, HostPath, IoReading, Reading};
use hmac::{Hmac, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

pub const PATH: &str = "/api/v1/probes";
pub const SIGNATURE_HEADER: &str = "x-csiwatch-signature";
/// Every answer of the dashboard has its [`DashboardTime`] in this header.
pub const CLOCK_HEADER: &str = "x-csiwatch-clock";
pub const MAX_REPORT_BYTES: usize = 4 << 20;
/// Increase it whenever a field of a report comes to mean something else.
pub const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Envelope<Report> {
    pub format: u32,
    /// When the inspection began. A probe that has just started sends `None`, and the dashboard
    /// answers with [`KnownMounts`].
    pub looked_at: Option<DashboardTime>,
    pub uptime_seconds: u64,
    pub report: Report,
    /// The figures are sent beside the report, so that the report itself is nearly always the same
    /// as the last one.
    pub readings: Vec<Reading>,
    pub io: Vec<IoReading>,
    /// The figures of the file systems under the host volumes.
    #[serde(default)]
    pub file_systems: Vec<FileSystemReading>,
    /// The probe wants to be sent [`PathsToWatch`]. One of an earlier release does not know them.
    #[serde(default)]
    pub takes_paths: bool,
}

/// The mounts that a host last reported. The dashboard gives them to a probe that has just started
/// on that host.
#[derive(Serialize, Deserialize)]
pub struct KnownMounts {
    /// The boot ID of the host that asked, so that an answer to another host cannot pass for this
    /// one.
    pub boot: Name,
    pub has_rebooted: bool,
    pub mounts: Vec<FormerMount>,
    /// What the host last reported of its host volumes' paths.
    #[serde(default)]
    pub paths: Vec<HostPath>,
    /// The paths of the node's host volumes now.
    #[serde(default)]
    pub paths_to_watch: Vec<Name>,
}

/// The dashboard's answer to a report whose paths are not those of the node's host volumes.
#[derive(Serialize, Deserialize)]
pub struct PathsToWatch {
    /// The boot ID of the host that reported, as in [`KnownMounts`].
    pub boot: Name,
    pub paths_to_watch: Vec<Name>,
}

/// The milliseconds since the dashboard started. `run` is new at each start, so that no time of an
/// earlier run is accepted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DashboardTime {
    pub run: uuid::Uuid,
    pub milliseconds: u64,
}

impl fmt::Display for DashboardTime {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.run, self.milliseconds)
    }
}

impl FromStr for DashboardTime {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (run, milliseconds) = text.split_once(' ').ok_or(())?;
        Ok(Self {
            run: run.parse().map_err(drop)?,
            milliseconds: milliseconds.parse().map_err(drop)?,
        })
    }
}

/// The secret that the dashboard shares with probes that have no workload identity.
#[derive(Clone)]
pub struct Secret(Hmac<Sha256>);

impl Secret {
    /// Returns `None` if the text is blank.
    pub fn new(text: &str) -> Option<Self> {
        let key = text.trim_start_matches('\u{feff}').trim();
        if key.is_empty() {
            return None;
        }
        Hmac::new_from_slice(key.as_bytes()).ok().map(Self)
    }

    pub fn sign(&self, body: &[u8]) -> String {
        hex::encode(self.0.clone().chain_update(body).finalize().into_bytes())
    }

    pub fn has_signed(&self, body: &[u8], signature: &str) -> bool {
        let Ok(signature) = hex::decode(signature) else {
            return false;
        };
        let mac = self.0.clone().chain_update(body);
        mac.verify_slice(&signature).is_ok()
    }
}
