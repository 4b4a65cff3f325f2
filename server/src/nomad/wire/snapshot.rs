//! Nomad's JSON for volume snapshots: a page of a provider's list, and the answer to taking one.

use domain::facts::VolumeSnapshot;
use jiff::Timestamp;
use serde::Deserialize;

use super::fields::or_default;

/// A time before 2001 is a provider's way to say that it does not know.
const FIRST_CREDIBLE_SECOND: i64 = 1_000_000_000;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Snapshots {
    /// This field is required, if only as `null`, because an empty list says that there is no snapshot.
    #[serde(deserialize_with = "or_default")]
    snapshots: Vec<Snapshot>,
    #[serde(default, deserialize_with = "or_default")]
    pub next_token: String,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Snapshot {
    #[serde(rename = "ID")]
    id: String,
    #[serde(rename = "ExternalSourceVolumeID")]
    source: String,
    size_bytes: i64,
    create_time: i64,
    is_ready: bool,
}

impl Snapshots {
    /// Each snapshot with the external ID of its source.
    pub fn with_sources(&self) -> Vec<(String, VolumeSnapshot)> {
        self.snapshots
            .iter()
            .map(|it| (it.source.clone(), it.to_fact()))
            .collect()
    }
}

impl Snapshot {
    fn to_fact(&self) -> VolumeSnapshot {
        let created_at = match self.create_time {
            ..FIRST_CREDIBLE_SECOND => None,
            second => Timestamp::from_second(second).ok(),
        };
        VolumeSnapshot {
            id: self.id.clone(),
            created_at,
            size_bytes: u64::try_from(self.size_bytes)
                .ok()
                .filter(|bytes| *bytes > 0),
            ready: self.is_ready,
        }
    }
}
