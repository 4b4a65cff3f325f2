//! The latest that is known of each host, gauge and volume.

use std::collections::BTreeMap;

use domain::NodeId;
use domain::facts::Host;
use domain::survey::Survey;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::Error;
use super::folder::{DataFolder, rows};

/// Databases hold these names.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Topic {
    /// By node, its probe's report.
    Host,
    /// One entry: by node, when its probe last said the same again.
    Heard,
    /// By volume.
    Gauge,
    /// By volume.
    Io,
    /// One entry: by volume, its provider's word.
    Provider,
    /// By volume, as Nomad last had it.
    Volume,
}

/// Entries that are stored together or not at all. `None` removes one.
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

impl DataFolder {
    pub fn store_latest(&self, batch: &Batch) -> Result<(), Error> {
        if batch.0.is_empty() {
            return Ok(());
        }
        self.write(|database| {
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

    /// A damaged entry is left out, so that it does not take the others with it. The next report or read replaces it.
    pub fn latest<K: DeserializeOwned + Ord, T: DeserializeOwned>(
        &self,
        topic: Topic,
    ) -> Result<BTreeMap<K, T>, Error> {
        let query =
            "SELECT '[' || json_quote(key) || ',' || entry || ']' FROM latest WHERE topic = ?1";
        let topic = <&str>::from(topic);
        let warn = |error: &serde_json::Error| {
            tracing::warn!("A stored {topic} is damaged, and left out: {error}")
        };
        let parse = |entry: &str| Ok(serde_json::from_str::<(K, T)>(entry).inspect_err(warn).ok());
        Ok(self
            .read(|database| rows(database, query, [topic], parse))?
            .into_iter()
            .flatten()
            .collect())
    }

    /// Each report, with when its probe last said the same.
    pub fn hosts(&self) -> Result<Vec<(Host, Timestamp)>, Error> {
        // In this order, a write in between can only make a report seem older than it is.
        let heard: BTreeMap<NodeId, Timestamp> = self.single(Topic::Heard)?;
        let hosts = self.latest::<NodeId, Host>(Topic::Host)?.into_iter();
        Ok(hosts
            .map(|(node, host)| {
                (
                    heard
                        .get(&node)
                        .map_or(host.heard_at, |at| host.heard_at.max(*at)),
                    host,
                )
            })
            .map(|(at, host)| (host, at))
            .collect())
    }

    pub fn survey(&self) -> Result<Survey, Error> {
        let (gauges, io_gauges) = (self.latest(Topic::Gauge)?, self.latest(Topic::Io)?);
        let mut survey = Survey::of(
            BTreeMap::new(),
            gauges,
            io_gauges,
            self.single(Topic::Provider)?,
        );
        self.hosts()?
            .into_iter()
            .for_each(|(host, heard_at)| survey.recall(host, heard_at));
        Ok(survey)
    }

    fn single<T: DeserializeOwned + Default>(&self, topic: Topic) -> Result<T, Error> {
        Ok(self
            .latest::<String, T>(topic)?
            .into_values()
            .next()
            .unwrap_or_default())
    }
}
