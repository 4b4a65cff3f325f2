//! A data folder belongs to one cluster. Restoring another cluster's volume would point at the wrong disk.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use super::cluster::Cluster;
use super::error::Error;
use super::folder::DataFolder;

impl DataFolder {
    /// Notes which cluster Nomad is now, and returns whether that has just turned out to be another one.
    pub fn meet_cluster(&self, region: Option<&str>, members: BTreeSet<String>) -> bool {
        // A token that may not read nodes cannot tell, and cannot act either.
        if members.is_empty() || self.is_foreign() {
            return false;
        }
        *self.watched.lock().unwrap() = Some(Cluster { region: region.map(String::from), members });
        // Other trouble is reported by the keeper, and this is tried again at the next read.
        matches!(self.check_cluster(), Err(Error::Foreign))
    }

    /// Holds the database against the cluster that was last met.
    pub fn check_cluster(&self) -> Result<(), Error> {
        let Some(met) = self.watched.lock().unwrap().clone() else { return Ok(()) };
        let known = self.entries::<Cluster>("SELECT entry FROM cluster", [])?.pop();
        if known.as_ref().is_some_and(|known| known.is_other_than(&met)) {
            tracing::warn!("Actions are off, and nothing is remembered: {}.", Error::Foreign);
            self.foreign.store(true, Ordering::SeqCst);
            return Err(Error::Foreign);
        }
        if known.as_ref() != Some(&met) {
            self.execute("INSERT OR REPLACE INTO cluster (id, entry) VALUES (1, ?1)", [serde_json::to_string(&met)?])?;
        }
        Ok(())
    }

    /// Makes it belong to whichever cluster is met next.
    pub fn adopt(&self) -> Result<(), Error> {
        self.execute("DELETE FROM cluster", []).map(drop)
    }
}
