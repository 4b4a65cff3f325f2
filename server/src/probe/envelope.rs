//! A report on the wire. It is dated by the dashboard's own clock, so a host's clock decides nothing and a copy is worth
//! nothing later. A shared secret only signs it, and so never travels.

use std::fmt;
use std::str::FromStr;

use domain::Name;
use domain::facts::{FormerMount, IoReading, Reading};
use hmac::{Hmac, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

pub const PATH: &str = "/api/v1/probes";
pub const SIGNATURE_HEADER: &str = "x-csiwatch-signature";
/// Of every answer.
pub const CLOCK_HEADER: &str = "x-csiwatch-clock";
pub const MOST_BYTES: usize = 4 << 20;
/// It changes whenever a report's words come to mean something else.
pub const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Envelope<Report> {
    pub format: u32,
    /// When the look began. A probe that has just started sends none, and is answered with a `Recollection`.
    pub looked_at: Option<Moment>,
    pub uptime_seconds: u64,
    pub report: Report,
    /// Apart from the report, which then is nearly always the same as the last.
    pub readings: Vec<Reading>,
    pub io: Vec<IoReading>,
}

/// What the dashboard last heard from a host, for a probe there that has just started.
#[derive(Serialize, Deserialize)]
pub struct Recollection {
    /// Of the host that asked, so that no answer to another can pass for this one.
    pub boot: Name,
    pub has_rebooted: bool,
    pub mounts: Vec<FormerMount>,
}

/// Milliseconds since one run of the dashboard began.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub run: uuid::Uuid,
    pub milliseconds: u64,
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.run, self.milliseconds)
    }
}

impl FromStr for Moment {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (run, milliseconds) = text.split_once(' ').ok_or(())?;
        Ok(Self {
            run: run.parse().map_err(drop)?,
            milliseconds: milliseconds.parse().map_err(drop)?,
        })
    }
}

#[derive(Clone)]
pub struct Secret(Hmac<Sha256>);

impl Secret {
    /// `None` when it is blank.
    pub fn new(text: &str) -> Option<Self> {
        let key = Some(text.trim_start_matches('\u{feff}').trim()).filter(|key| !key.is_empty())?;
        Hmac::new_from_slice(key.as_bytes()).ok().map(Self)
    }

    pub fn sign(&self, body: &[u8]) -> String {
        hex::encode(self.0.clone().chain_update(body).finalize().into_bytes())
    }

    pub fn has_signed(&self, body: &[u8], signature: &str) -> bool {
        hex::decode(signature).is_ok_and(|signature| {
            self.0
                .clone()
                .chain_update(body)
                .verify_slice(&signature)
                .is_ok()
        })
    }
}
