//! What tells one cluster from another.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Nomad's API has no cluster ID. Servers and nodes have random ones, and are never all replaced at once.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    pub region: Option<String>,
    pub members: BTreeSet<String>,
}

impl Cluster {
    pub fn is_other_than(&self, other: &Self) -> bool {
        self.region != other.region || self.members.is_disjoint(&other.members)
    }
}
