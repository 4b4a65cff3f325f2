//! Reads what the mirror knows of the cluster as a whole: its region, servers and versions, and its
//! namespaces with the task drivers that they allow.

use domain::facts::Cluster;

use super::state::Mirror;
use crate::nomad::{Error, wire};

/// A server that has just started refuses valid tokens here, so a refusal leaves the region and the
/// versions as they were.
pub async fn refresh_members(mirror: &mut Mirror) -> Result<(), Error> {
    let members = match mirror
        .nomad
        .detail::<wire::Members>("/v1/agent/members")
        .await
    {
        Err(Error::Refused { .. }) => None,
        members => members?,
    };
    let region = mirror.nomad.region();
    if let Some(members) = members {
        mirror.servers = Some(members.server_ids(region).into_iter().collect());
        mirror.cluster = members.to_fact(region);
        return Ok(());
    }
    mirror.servers = None;
    if mirror.cluster.region.is_none() {
        // The version stays unknown, and guards assume the oldest.
        mirror.cluster = Cluster {
            region: region.map(String::from),
            federated: region.is_some(),
            ..Cluster::default()
        };
    }
    Ok(())
}

/// A refusal is ignored. Only the placeholder job of a detach needs the drivers, and Nomad itself
/// says so if that job has the wrong one. Only a restore needs the names.
pub async fn refresh_namespaces(mirror: &mut Mirror) -> Result<(), Error> {
    let namespaces = match mirror
        .nomad
        .list::<wire::Namespace>("/v1/namespaces?prefix=")
        .await
    {
        Err(Error::Refused { .. }) => return Ok(()),
        listed => listed?,
    };
    mirror.namespaces.listed = Some(namespaces.iter().map(|it| it.name.clone()).collect());
    mirror.drivers = namespaces
        .into_iter()
        .filter_map(wire::Namespace::allowed_driver)
        .collect();
    Ok(())
}
