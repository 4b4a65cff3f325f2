//! The forms that fields have throughout Nomad's JSON.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

/// Reads `null` as the default.
pub fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Nomad writes a time that was never set as 0.
pub fn nanoseconds(since_epoch: i64) -> Option<Timestamp> {
    if since_epoch <= 0 {
        return None;
    }
    Timestamp::from_nanosecond(since_epoch.into()).ok()
}

/// Go writes a time that was never set as the year 1.
pub fn time(text: &str) -> Option<Timestamp> {
    text.parse()
        .ok()
        .filter(|time| *time > Timestamp::UNIX_EPOCH)
}

#[derive(Deserialize)]
pub struct Topology {
    #[serde(rename = "Segments", default, deserialize_with = "or_default")]
    pub segments: BTreeMap<String, String>,
}
