//! Tells whether two reads of Nomad are of the same cluster.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The stored identity of a cluster. Nomad's API has no cluster ID, but servers and nodes have
/// random IDs, and are never all replaced at once.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    region: Option<String>,
    /// The IDs of its servers and its nodes.
    members: BTreeSet<String>,
    #[serde(default)]
    servers: BTreeSet<String>,
}

/// What one read of Nomad showed of the cluster's identity. A field is `None` when it could not be
/// read.
#[derive(Clone)]
pub struct SeenCluster {
    pub region: Option<String>,
    pub servers: Option<BTreeSet<String>>,
    pub nodes: Option<BTreeSet<String>>,
}

/// Which cluster the data folder belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    ThisCluster,
    Another,
    /// None of the stored members was seen, but some members could not be read.
    Unproven,
}

impl SeenCluster {
    pub(super) fn members(&self) -> impl Iterator<Item = &String> {
        let servers = self.servers.iter().flatten();
        servers.chain(self.nodes.iter().flatten())
    }
}

impl Cluster {
    pub(super) fn compare(&self, seen: &SeenCluster) -> Owner {
        if let (Some(stored), Some(region)) = (&self.region, &seen.region)
            && stored != region
        {
            return Owner::Another;
        }
        if self.members.is_empty() || seen.members().any(|member| self.members.contains(member)) {
            Owner::ThisCluster
        } else if seen.servers.is_some() && seen.nodes.is_some() {
            Owner::Another
        } else {
            Owner::Unproven
        }
    }

    /// Takes in a read of the same cluster. What could not be read keeps its stored value.
    pub(super) fn updated(&self, seen: &SeenCluster) -> Self {
        let servers = seen.servers.clone().unwrap_or_else(|| self.servers.clone());
        let nodes = seen
            .nodes
            .clone()
            .unwrap_or_else(|| &self.members - &self.servers);
        Self {
            region: seen.region.clone().or(self.region.clone()),
            members: &servers | &nodes,
            servers,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(region: &str, servers: &str, nodes: &str) -> SeenCluster {
        let ids =
            |text: &str| (text != "?").then(|| text.split_whitespace().map(String::from).collect());
        SeenCluster {
            region: (region != "?").then(|| region.into()),
            servers: ids(servers),
            nodes: ids(nodes),
        }
    }

    #[test]
    fn only_what_was_read_can_show_another_cluster() {
        let known = Cluster::default()
            .updated(&seen("eu", "s1 s2", "n1"))
            .updated(&seen("?", "?", "n1 n2"));
        for (identity, owner) in [
            (seen("eu", "s2", "n9"), Owner::ThisCluster),
            (seen("?", "?", "n2"), Owner::ThisCluster),
            (seen("eu", "s1", "?"), Owner::ThisCluster),
            (seen("?", "?", "n9"), Owner::Unproven),
            (seen("eu", "s9", "?"), Owner::Unproven),
            (seen("eu", "s9", "n9"), Owner::Another),
            (seen("us", "s1", "n1"), Owner::Another),
        ] {
            assert_eq!(
                known.compare(&identity),
                owner,
                "{:?}",
                identity.members().collect::<Vec<_>>()
            );
        }
        let nameless = Cluster::default().updated(&seen("?", "?", "n1"));
        assert_eq!(
            nameless.compare(&seen("eu", "s1", "n1")),
            Owner::ThisCluster
        );
    }
}
