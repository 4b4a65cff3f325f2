//! Turns the mirror into facts, which share its objects and copy none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use domain::facts::{Constraint, Facts, Gap, Namespaces, Scope, Source};
use domain::{Kind, NodeId};

use super::state::{Entry, Mirror};
use crate::clock;
use crate::nomad::Error;

pub fn facts(mirror: &Mirror) -> Facts {
    let nodes = mirror
        .nodes
        .iter()
        .map(|(id, node)| (id.clone(), node.fact.clone()));
    let evaluations = mirror
        .evaluations
        .values()
        .flatten()
        .map(|it| (it.id.clone(), it.clone()));
    let mut gaps = failed_reads(mirror);
    let claims = Scope::List(Source::StickyClaims);
    if mirror.namespaces.reads_claims.values().any(|may| !may) && !mirror.gaps.contains_key(&claims)
    {
        let reason = Error::Lacks("host-volume-read in a namespace that has some").to_string();
        gaps.push(Gap {
            scope: claims,
            reason,
        });
    }
    if !mirror.is_whole {
        gaps.extend(postponed_nodes(mirror));
    }
    Facts {
        observed_at: mirror.confirmed_at.map(clock::at).unwrap_or_default(),
        drivers: mirror.drivers.clone(),
        namespaces: Namespaces {
            listed: mirror.namespaces.listed.clone(),
            may_be_more: !mirror.namespaces.is_unlimited && !mirror.namespaces.reads_any,
        },
        submission: None,
        disks: Default::default(),
        cluster: mirror.cluster.clone(),
        nodes: nodes.collect(),
        attributes: attributes(mirror),
        jobs: facts_of(&mirror.jobs),
        allocations: facts_of(&mirror.allocations),
        evaluations: evaluations.collect(),
        plugins: facts_of(&mirror.plugins),
        volumes: facts_of(&mirror.volumes),
        dynamic_volumes: facts_of(&mirror.dynamic_volumes),
        sticky_claims: mirror.sticky_claims.clone(),
        gaps,
    }
}

fn facts_of<K: Ord + Clone, T>(entries: &BTreeMap<K, Entry<T>>) -> BTreeMap<K, Arc<T>> {
    entries
        .iter()
        .map(|(key, entry)| (key.clone(), entry.fact.clone()))
        .collect()
}

/// Of each node's attributes, only those that some job's constraints refer to.
fn attributes(mirror: &Mirror) -> BTreeMap<NodeId, BTreeMap<String, String>> {
    let variables: BTreeSet<_> = mirror
        .jobs
        .values()
        .flat_map(|job| job.fact.groups())
        .flat_map(|group| &group.constraints)
        .flat_map(Constraint::variables)
        .collect();
    node_attributes(mirror, &variables)
}

/// The values of those variables on each node whose detail is known.
pub fn node_attributes(
    mirror: &Mirror,
    variables: &BTreeSet<&String>,
) -> BTreeMap<NodeId, BTreeMap<String, String>> {
    mirror
        .nodes
        .iter()
        .filter_map(|(id, node)| Some((id.clone(), node.values_of(variables)?)))
        .collect()
}

fn failed_reads(mirror: &Mirror) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for (scope, error) in &mirror.gaps {
        // The gap of a namespace covers every object in it.
        if let Scope::Object(object) = scope
            && let Some(namespace) = &object.namespace
            && mirror
                .gaps
                .contains_key(&Scope::Namespace(namespace.clone()))
        {
            continue;
        }
        gaps.push(Gap {
            scope: scope.clone(),
            reason: reason(scope, error),
        });
    }
    gaps
}

/// A gap for each node whose detail or allocations the first read has not reached. Jobs and volumes
/// need none, because their facts show that they are unread.
fn postponed_nodes(mirror: &Mirror) -> impl Iterator<Item = Gap> {
    let lacks_allocations = mirror
        .last_pass
        .as_ref()
        .is_some_and(|it| it.unfinished.contains(&Source::Jobs));
    let postponed = mirror
        .nodes
        .values()
        .filter(move |node| node.detail.is_none() || lacks_allocations);
    postponed.map(|node| Gap {
        scope: Scope::Object(node.fact.to_ref()),
        reason: "its turn has not come".into(),
    })
}

/// For a read that Nomad forbade, the reason names the capability that the token lacks.
fn reason(scope: &Scope, error: &Error) -> String {
    if !error.is_forbidden() {
        return error.to_string();
    }
    let capability = match scope {
        _ if scope.touches(Source::Nodes) => "node read",
        _ if scope.touches(Source::Plugins) => "plugin read",
        Scope::List(Source::HostVolumes | Source::StickyClaims) => "host-volume-read",
        Scope::Object(object) if object.kind == Kind::HostVolume => "host-volume-read",
        Scope::List(Source::Volumes) => "csi-list-volume",
        Scope::List(Source::Jobs) => "list-jobs",
        _ if scope.touches(Source::Volumes) => "csi-read-volume",
        _ => "read-job",
    };
    Error::Lacks(capability).to_string()
}
