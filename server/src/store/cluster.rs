//! What tells one cluster from another.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Nomad's API has no cluster ID. Servers and nodes have random ones, and are never all replaced at once.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    region: Option<String>,
    /// Its servers and its nodes.
    members: BTreeSet<String>,
    #[serde(default)]
    servers: BTreeSet<String>,
}

/// What one read of Nomad showed of the cluster. `None` is what could not be read.
#[derive(Clone)]
pub struct Meeting {
    pub region: Option<String>,
    pub servers: Option<BTreeSet<String>>,
    pub nodes: Option<BTreeSet<String>>,
}

/// Whose the data folder is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    ThisCluster,
    Another,
    /// No member that it knows was met, but not all could be read.
    Unproven,
}

impl Meeting {
    pub(super) fn members(&self) -> impl Iterator<Item = &String> {
        self.servers.iter().chain(&self.nodes).flatten()
    }
}

impl Cluster {
    pub(super) fn judge(&self, met: &Meeting) -> Owner {
        if self
            .region
            .as_ref()
            .zip(met.region.as_ref())
            .is_some_and(|(own, other)| own != other)
        {
            Owner::Another
        } else if self.members.is_empty()
            || met.members().any(|member| self.members.contains(member))
        {
            Owner::ThisCluster
        } else if met.servers.is_some() && met.nodes.is_some() {
            Owner::Another
        } else {
            Owner::Unproven
        }
    }

    /// What could not be read stays as it was known.
    pub(super) fn after(&self, met: &Meeting) -> Self {
        let servers = met.servers.clone().unwrap_or_else(|| self.servers.clone());
        let nodes = met
            .nodes
            .clone()
            .unwrap_or_else(|| &self.members - &self.servers);
        Self {
            region: met.region.clone().or(self.region.clone()),
            members: &servers | &nodes,
            servers,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn met(region: &str, servers: &str, nodes: &str) -> Meeting {
        let ids =
            |text: &str| (text != "?").then(|| text.split_whitespace().map(String::from).collect());
        Meeting {
            region: (region != "?").then(|| region.into()),
            servers: ids(servers),
            nodes: ids(nodes),
        }
    }

    #[test]
    fn only_what_was_read_can_show_another_cluster() {
        let known = Cluster::default()
            .after(&met("eu", "s1 s2", "n1"))
            .after(&met("?", "?", "n1 n2"));
        for (meeting, owner) in [
            (met("eu", "s2", "n9"), Owner::ThisCluster),
            (met("?", "?", "n2"), Owner::ThisCluster),
            (met("eu", "s1", "?"), Owner::ThisCluster),
            (met("?", "?", "n9"), Owner::Unproven),
            (met("eu", "s9", "?"), Owner::Unproven),
            (met("eu", "s9", "n9"), Owner::Another),
            (met("us", "s1", "n1"), Owner::Another),
        ] {
            assert_eq!(
                known.judge(&meeting),
                owner,
                "{:?}",
                meeting.members().collect::<Vec<_>>()
            );
        }
        let nameless = Cluster::default().after(&met("?", "?", "n1"));
        assert_eq!(nameless.judge(&met("eu", "s1", "n1")), Owner::ThisCluster);
    }
}
