//! A data folder belongs to one cluster. Restoring another cluster's volume would point at the wrong disk.

use std::sync::atomic::Ordering;

use super::cluster::{Cluster, Meeting, Owner};
use super::error::Error;
use super::folder::{DataFolder, rows};

impl DataFolder {
    /// Notes which cluster Nomad is now, and returns whose the folder is, if that can be told. It is asked anew each time.
    pub fn meet_cluster(&self, met: Meeting) -> Option<Owner> {
        // A token that may not read nodes cannot tell, and cannot act either.
        met.members().next()?;
        *self.watched.lock().unwrap() = Some(met);
        // Trouble with the folder is reported by the keeper, and this is tried again at the next read.
        self.find_owner().ok()
    }

    /// Holds the database against the cluster that was last met.
    pub fn check_cluster(&self) -> Result<(), Error> {
        if self.find_owner()? == Owner::ThisCluster {
            Ok(())
        } else {
            Err(Error::Foreign)
        }
    }

    fn find_owner(&self) -> Result<Owner, Error> {
        let Some(met) = self.watched.lock().unwrap().clone() else {
            return Ok(Owner::ThisCluster);
        };
        let parse = |entry: &str| Ok(serde_json::from_str::<Cluster>(entry)?);
        let known = self
            .read_whoever_owns(|database| rows(database, "SELECT entry FROM cluster", [], parse))?
            .pop();
        let known = known.unwrap_or_default();
        let owner = known.judge(&met);
        let is_foreign = owner != Owner::ThisCluster;
        match (self.foreign.swap(is_foreign, Ordering::SeqCst), is_foreign) {
            (false, true) => tracing::warn!(
                "Actions are off, and nothing is remembered: {}.",
                Error::Foreign
            ),
            // Opening it again has the server take stock of it before anything is written.
            (true, false) => self.close(),
            _ => {}
        }
        let cluster = known.after(&met);
        if !is_foreign && cluster != known {
            // A folder that takes no write is no less this cluster's.
            let replace = "INSERT OR REPLACE INTO cluster (id, entry) VALUES (1, ?1)";
            let _ = self.execute(replace, [serde_json::to_string(&cluster)?]);
        }
        Ok(owner)
    }

    /// Makes it belong to whichever cluster is met next.
    pub fn adopt(&self) -> Result<(), Error> {
        self.execute("DELETE FROM cluster", []).map(drop)
    }
}
