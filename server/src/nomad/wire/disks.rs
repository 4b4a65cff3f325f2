//! Nomad's JSON for a client's disk statistics, and for a storage provider's list of disks.

use domain::facts::ProviderWord;
use domain::survey::DiskStatistics;
use domain::{Name, redact};
use serde::Deserialize;

use super::fields::or_default;

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ClientStatistics {
    disk_stats: Vec<Disk>,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Disk {
    device: Name,
    mountpoint: String,
    used: u64,
    available: u64,
    inodes_used_percent: f32,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ExternalVolumes {
    /// This field is required, if only as `null`, because an empty list says that every disk is
    /// gone.
    #[serde(deserialize_with = "or_default")]
    volumes: Vec<ExternalVolume>,
    #[serde(default, deserialize_with = "or_default")]
    pub next_token: String,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ExternalVolume {
    #[serde(rename = "ExternalID")]
    external_id: String,
    capacity_bytes: i64,
    #[serde(rename = "PublishedExternalNodeIDs")]
    attached_to: Vec<String>,
    is_abnormal: bool,
    status: String,
}

impl ClientStatistics {
    pub fn disks(self) -> Vec<DiskStatistics> {
        let disk = |disk: Disk| DiskStatistics {
            device: disk.device,
            path: disk.mountpoint,
            used: disk.used,
            available: disk.available,
            inodes_percent: disk.inodes_used_percent,
        };
        self.disk_stats.into_iter().map(disk).collect()
    }
}

impl ExternalVolumes {
    pub fn words(&self) -> impl Iterator<Item = ProviderWord> {
        self.volumes.iter().map(|it| ProviderWord {
            external_id: it.external_id.clone(),
            abnormal: it.is_abnormal,
            status: redact::text(&it.status).chars().take(500).collect(),
            attached_to: it.attached_to.clone(),
            capacity_bytes: u64::try_from(it.capacity_bytes)
                .ok()
                .filter(|bytes| *bytes > 0),
            ..ProviderWord::default()
        })
    }
}
