//! Which cluster this is, and who csiwatch is in it.

use domain::facts::{self, Source};

use super::held::Mirror;
use crate::nomad::{Error, Identity, wire};
use crate::store::Meeting;

impl Mirror {
    pub(super) async fn identify(&mut self) -> Result<Identity, Error> {
        let identity = self.nomad.identity().await?;
        self.has_acls = Some(!matches!(identity, Identity::AclsOff));
        Ok(identity)
    }

    /// The IDs of its servers and nodes, which tell this cluster from any other.
    pub fn meeting(&self) -> Meeting {
        let has_nodes = self.indexes.contains_key(&Source::Nodes);
        Meeting {
            region: self
                .cluster
                .region
                .clone()
                .filter(|_| self.servers.is_some())
                .or(self.nomad.region().map(String::from)),
            servers: self.servers.clone(),
            nodes: has_nodes.then(|| self.nodes.keys().map(ToString::to_string).collect()),
        }
    }

    /// A server that has just started refuses good tokens here, so even a refusal leaves what was known as it was.
    pub(super) async fn refresh_cluster(&mut self) -> Result<(), Error> {
        let members = match self
            .nomad
            .detail::<wire::Members>("/v1/agent/members")
            .await
        {
            Err(Error::Refused { .. }) => None,
            members => members?,
        };
        let asked = self.nomad.region();
        self.servers = members
            .as_ref()
            .map(|members| members.server_ids(asked).into_iter().collect());
        match members {
            Some(members) => self.cluster = members.to_fact(asked),
            // The version stays unknown, and guards assume the oldest.
            None if self.cluster.region.is_none() => {
                let region = asked.map(String::from);
                self.cluster = facts::Cluster {
                    federated: region.is_some(),
                    region,
                    ..Default::default()
                };
            }
            None => {}
        }
        Ok(())
    }

    /// Only the placeholder of a detach needs these, and it fails with Nomad's own words if they are wrong.
    pub(super) async fn refresh_drivers(&mut self) -> Result<(), Error> {
        match self
            .nomad
            .list::<wire::Namespace>("/v1/namespaces?prefix=")
            .await
        {
            Err(Error::Refused { .. }) => {}
            listed => {
                self.drivers = listed?
                    .into_iter()
                    .filter_map(wire::Namespace::allowed_driver)
                    .collect()
            }
        }
        Ok(())
    }
}
