//! The latest known state of each host, gauge and volume. A new entry replaces the old one.

use std::collections::BTreeMap;

use domain::NodeId;
use domain::facts::{Host, SnapshotCatalog};
use domain::survey::Survey;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::Error;
use super::folder::{DataFolder, rows};

/// The kinds of entry. Their names are stored, so they must not change.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Topic {
    /// For each node, its probe's report.
    Host,
    /// A single entry that has, for each node, when its probe last repeated its report.
    Heard,
    /// A single entry that has, for each node, when its probe was last refused for its version.
    Mismatched,
    /// A single entry with the server's thresholds for a filling volume.
    Thresholds,
    /// For each volume, how full it is and was.
    Gauge,
    /// For each volume, its I/O figures.
    Io,
    /// A single entry that has, for each volume, what its provider last said.
    Provider,
    /// Each volume as Nomad last had it.
    Volume,
    /// For each plugin, its provider's list of volume snapshots.
    SnapshotList,
    /// Each volume snapshot that csiwatch took and has not deleted.
    TakenSnapshot,
    /// For each disk, how often it is expected to get a volume snapshot.
    SnapshotSchedule,
}

/// Changes that are stored together or not at all: a topic, a key, and the entry or `None` to
/// remove it.
#[derive(Default)]
pub struct Batch(Vec<(&'static str, String, Option<String>)>);

impl Batch {
    pub fn put(&mut self, topic: Topic, key: impl ToString, entry: &impl Serialize) {
        self.0.push((
            topic.into(),
            key.to_string(),
            Some(serde_json::to_string(entry).expect("its keys are text")),
        ));
    }

    pub fn remove(&mut self, topic: Topic, key: impl ToString) {
        self.0.push((topic.into(), key.to_string(), None));
    }
}

pub fn save(folder: &DataFolder, batch: &Batch) -> Result<(), Error> {
    if batch.0.is_empty() {
        return Ok(());
    }
    folder.write(|database| {
        let transaction = database.unchecked_transaction()?;
        for (topic, key, entry) in &batch.0 {
            match entry {
                Some(entry) => database
                    .prepare_cached("INSERT INTO latest VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET entry = ?3")?
                    .execute((topic, key, entry))?,
                None => database
                    .prepare_cached("DELETE FROM latest WHERE topic = ?1 AND key = ?2")?
                    .execute((topic, key))?,
            };
        }
        Ok(transaction.commit()?)
    })
}

/// Every entry of a topic. A damaged entry is left out, so that it does not take the others with
/// it. The next report or read replaces it.
pub fn load<K: DeserializeOwned + Ord, T: DeserializeOwned>(
    folder: &DataFolder,
    topic: Topic,
) -> Result<BTreeMap<K, T>, Error> {
    let query = "SELECT '[' || json_quote(key) || ',' || entry || ']' FROM latest WHERE topic = ?1";
    let topic = <&str>::from(topic);
    let parse = |entry: &str| Ok(serde_json::from_str::<(K, T)>(entry));
    let mut entries = BTreeMap::new();
    for parsed in folder.read(|database| rows(database, query, [topic], parse))? {
        match parsed {
            Ok((key, entry)) => {
                entries.insert(key, entry);
            }
            Err(error) => tracing::warn!("A stored {topic} is damaged, and left out: {error}"),
        }
    }
    Ok(entries)
}

/// Each probe's report, and when the probe last repeated it.
pub fn hosts(folder: &DataFolder) -> Result<Vec<(Host, Timestamp)>, Error> {
    // The times are read first, so a write in between can only make a report seem older than it is.
    let repeated_at: BTreeMap<NodeId, Timestamp> = single(folder, Topic::Heard)?;
    let mut hosts = Vec::new();
    for (node, host) in load::<NodeId, Host>(folder, Topic::Host)? {
        let heard_at = match repeated_at.get(&node) {
            Some(at) => host.heard_at.max(*at),
            None => host.heard_at,
        };
        hosts.push((host, heard_at));
    }
    Ok(hosts)
}

pub fn survey(folder: &DataFolder) -> Result<Survey, Error> {
    let (gauges, io_gauges) = (load(folder, Topic::Gauge)?, load(folder, Topic::Io)?);
    let mut survey = Survey::of(
        BTreeMap::new(),
        gauges,
        io_gauges,
        single(folder, Topic::Provider)?,
    );
    for (host, heard_at) in hosts(folder)? {
        survey.restore_probe_report(host, heard_at);
    }
    survey.mismatched_probes = single(folder, Topic::Mismatched)?;
    survey.thresholds = single(folder, Topic::Thresholds)?;
    survey.snapshots = snapshot_catalog(folder)?;
    Ok(survey)
}

pub fn snapshot_catalog(folder: &DataFolder) -> Result<SnapshotCatalog, Error> {
    let saves = super::volumes::saved_volumes(folder, u32::MAX)?;
    Ok(SnapshotCatalog::of(
        load(folder, Topic::SnapshotList)?,
        load::<String, _>(folder, Topic::TakenSnapshot)?.into_values(),
        load::<String, _>(folder, Topic::SnapshotSchedule)?.into_values(),
    )
    .with_former_volumes(saves.iter().map(|it| &it.spec)))
}

/// The entry of a topic that has only one.
fn single<T: DeserializeOwned + Default>(folder: &DataFolder, topic: Topic) -> Result<T, Error> {
    Ok(load::<String, T>(folder, topic)?
        .into_values()
        .next()
        .unwrap_or_default())
}
