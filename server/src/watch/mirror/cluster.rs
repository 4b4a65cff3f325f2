//! Which cluster this is, and who csiwatch is in it.

use std::collections::BTreeSet;

use domain::facts;

use super::held::Mirror;
use crate::nomad::{Error, Identity, wire};

impl Mirror {
    pub(super) async fn identify(&mut self) -> Result<Identity, Error> {
        let identity = self.nomad.identity().await?;
        self.has_acls = Some(!matches!(identity, Identity::AclsOff));
        Ok(identity)
    }

    /// The IDs of its servers and nodes, which tell this cluster from any other.
    pub fn member_ids(&self) -> BTreeSet<String> {
        self.servers.iter().cloned().chain(self.nodes.keys().map(ToString::to_string)).collect()
    }

    pub(super) async fn refresh_cluster(&mut self) -> Result<(), Error> {
        // Without the right to it the version stays unknown, and guards assume the oldest.
        let members = match self.nomad.detail::<wire::Members>("/v1/agent/members").await {
            Err(Error::Refused { .. }) => None,
            members => members?,
        };
        self.servers = members.iter().flat_map(|members| members.server_ids(self.nomad.region())).collect();
        self.cluster = match members {
            Some(members) => members.to_fact(self.nomad.region()),
            None => {
                let region = self.nomad.region().map(String::from);
                facts::Cluster { federated: region.is_some(), region, ..Default::default() }
            }
        };
        Ok(())
    }

    /// Only the placeholder of a detach needs these, and it fails with Nomad's own words if they are wrong.
    pub(super) async fn refresh_drivers(&mut self) -> Result<(), Error> {
        let namespaces = match self.nomad.list::<wire::Namespace>("/v1/namespaces?prefix=").await {
            Err(Error::Refused { .. }) => Vec::new(),
            listed => listed?,
        };
        self.drivers = namespaces.into_iter().filter_map(wire::Namespace::allowed_driver).collect();
        Ok(())
    }
}
