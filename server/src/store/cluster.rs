//! A data folder belongs to one cluster. Restoring another cluster's volume would point at the wrong disk.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::{Error, Store};

/// Nomad's API has no cluster ID. Servers and nodes have random ones, and are never all replaced at once.
#[derive(PartialEq, Serialize, Deserialize)]
struct Cluster {
    region: Option<String>,
    members: BTreeSet<String>,
}

impl Store {
    /// Notes which cluster Nomad is now, and returns whether that has just turned out to be another one.
    pub fn meet_cluster(&self, region: Option<&str>, members: BTreeSet<String>) -> bool {
        // A token that may not read nodes cannot tell, and cannot act either.
        if members.is_empty() || self.is_foreign() {
            return false;
        }
        let met = Cluster { region: region.map(String::from), members };
        let known = self.entries::<Cluster>("SELECT entry FROM cluster", []).unwrap_or_default().pop();
        if known.as_ref().is_some_and(|known| known.region != met.region || known.members.is_disjoint(&met.members)) {
            tracing::warn!("Actions are off, and nothing is remembered: {}.", Error::Foreign);
            return !self.foreign.swap(true, Ordering::SeqCst);
        }
        if known.as_ref() != Some(&met) {
            // A full disk is reported where it matters, and this is tried again at the next read.
            let _ = self.execute(
                "INSERT OR REPLACE INTO cluster (id, entry) VALUES (1, ?1)",
                [serde_json::json!(met).to_string()],
            );
        }
        false
    }

    pub fn is_foreign(&self) -> bool {
        self.foreign.load(Ordering::SeqCst)
    }

    /// Makes the folder belong to whichever cluster is met next.
    pub fn adopt(&self) -> Result<(), Error> {
        self.execute("DELETE FROM cluster", []).map(drop)
    }
}
