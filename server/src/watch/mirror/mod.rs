//! A copy of what Nomad holds, brought up to date with as few calls as will do. An object whose index has
//! not moved is not fetched again.

mod allocations;
mod blind_spots;
mod jobs;
mod nodes;
mod storage;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use domain::facts::{self, Facts, Gap, JobSpec, Scope, Source};
use domain::{Id, Key, Ref};
use futures::StreamExt;
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::changes::Changes;
use crate::nomad::{Client, Error, Identity, detail_path, wire};

/// So many details failing is an outage, and not a few bad objects.
const MOST_FAILED_DETAILS: usize = 8;
const DETAILS_IN_FLIGHT: usize = 16;
/// As the wait of a blocking query that only asks for the index.
pub const AT_ONCE: Duration = Duration::from_millis(1);

/// What is being read, in words.
pub type Progress = Arc<Mutex<String>>;

pub struct Mirror {
    nomad: Client,
    progress: Progress,
    observed_at: Timestamp,
    cluster: facts::Cluster,
    servers: Vec<String>,
    /// `None` until Nomad has said.
    pub has_acls: Option<bool>,
    nodes: BTreeMap<Id, nodes::Entry>,
    jobs: BTreeMap<Key, Entry<facts::Job>>,
    /// The specs of allocations whose job has changed or is gone.
    old_specs: BTreeMap<allocations::SpecId, Arc<JobSpec>>,
    allocations: BTreeMap<Id, Entry<facts::Allocation>>,
    evaluations: BTreeMap<Key, Vec<Arc<facts::Evaluation>>>,
    plugins: BTreeMap<Id, Entry<facts::Plugin>>,
    volumes: BTreeMap<Key, Entry<facts::Volume>>,
    gaps: BTreeMap<Scope, Error>,
    /// A refresh broke off, so a list may have been read and its details not.
    is_torn: bool,
    node_events: nodes::Events,
    /// Of the lists that could be read.
    pub indexes: BTreeMap<Source, u64>,
}

/// A fact, and Nomad's index for it. `None` while its detail is still to be read.
struct Entry<T> {
    index: Option<u64>,
    fact: Arc<T>,
}

impl<T> Entry<T> {
    fn new(index: Option<u64>, fact: T) -> Self {
        Self { index, fact: Arc::new(fact) }
    }
}

pub fn list_path(source: Source) -> &'static str {
    match source {
        Source::Nodes => "/v1/nodes?resources=false",
        Source::Jobs => "/v1/jobs?namespace=*",
        Source::Allocations => "/v1/allocations?namespace=*",
        Source::Evaluations => "/v1/evaluations?namespace=*",
        Source::Plugins => "/v1/plugins?type=csi",
        Source::Volumes => "/v1/volumes?type=csi&namespace=*",
    }
}

impl Mirror {
    pub fn new(nomad: Client, progress: Progress) -> Self {
        let (observed_at, cluster, servers, has_acls, gaps, indexes) = Default::default();
        let (nodes, jobs, old_specs, allocations, evaluations, plugins, volumes) = Default::default();
        Self {
            nomad,
            progress,
            is_torn: false,
            node_events: nodes::Events::default(),
            observed_at,
            cluster,
            servers,
            has_acls,
            gaps,
            indexes,
            nodes,
            jobs,
            old_specs,
            allocations,
            evaluations,
            plugins,
            volumes,
        }
    }

    /// Everything, but for the long lists whose index has not moved since they were read.
    pub async fn what_moved(&self) -> Changes {
        let mut changes = Changes::everything();
        // A gap can close with no change to any list.
        let is_sound = self.gaps.is_empty() && !self.is_torn;
        // The plugins' index does not cover all that their list says.
        for (source, read_at) in self.indexes.iter().filter(|(it, _)| is_sound && **it != Source::Plugins) {
            if self.nomad.wait_for_change(list_path(*source), 0, AT_ONCE).await.is_ok_and(|index| index == *read_at) {
                changes.lists.remove(source);
            }
        }
        changes
    }

    /// Volumes are read last, so that no claim is older than what is known of its holder.
    pub async fn refresh(&mut self, changes: &Changes) -> Result<(), Error> {
        let started = Timestamp::now();
        let was_torn = std::mem::replace(&mut self.is_torn, true);
        let identity = if changes.are_all { Some(self.identify().await?) } else { None };
        self.refresh_nodes(changes).await?;
        self.refresh_jobs(changes).await?;
        self.refresh_allocations(changes).await?;
        self.refresh_evaluations(changes).await?;
        self.refresh_plugins(changes).await?;
        self.refresh_volumes(changes).await?;
        if self.indexes.is_empty() {
            return Err(Error::Token(match identity {
                _ if !self.nomad.has_token() => "ACLs are on, and there is no token",
                Some(Identity::Invalid) => "the token has expired, or Nomad does not know it",
                // Older versions answer alike for a token that they do not know and for a workload identity.
                Some(Identity::Nameless) => "the token has expired, or Nomad does not know it, or it has no policy",
                _ => "the token has expired, or may read nothing",
            }));
        }
        if let Some(identity) = identity {
            self.refresh_cluster().await?;
            self.find_blind_spots(matches!(identity, Identity::AclsOff | Identity::Token { is_management: true, .. }))
                .await?;
            self.observed_at = started;
        }
        self.is_torn = was_torn && !changes.are_all;
        Ok(())
    }

    async fn identify(&mut self) -> Result<Identity, Error> {
        let identity = self.nomad.identity().await?;
        self.has_acls = Some(!matches!(identity, Identity::AclsOff));
        Ok(identity)
    }

    /// The IDs of its servers and nodes, which tell this cluster from any other.
    pub fn member_ids(&self) -> BTreeSet<String> {
        self.servers.iter().cloned().chain(self.nodes.keys().map(Id::to_string)).collect()
    }

    /// Records that Nomad had nothing newer at that time.
    pub fn confirm(&mut self, at: Timestamp) {
        self.observed_at = self.observed_at.max(at);
    }

    /// Whether something failed that may well work at the next try.
    pub fn has_passing_gaps(&self) -> bool {
        self.gaps
            .values()
            .any(|error| !error.is_forbidden() && matches!(error, Error::Refused { .. } | Error::Unreachable(_)))
    }

    pub fn facts(&self) -> Facts {
        fn facts_of<K: Ord + Clone, T>(entries: &BTreeMap<K, Entry<T>>) -> BTreeMap<K, Arc<T>> {
            entries.iter().map(|(key, entry)| (key.clone(), entry.fact.clone())).collect()
        }
        let constraints = self.jobs.values().flat_map(|job| job.fact.groups()).flat_map(|group| &group.constraints);
        let variables: BTreeSet<_> = constraints.flat_map(facts::Constraint::variables).collect();
        // One gap for a namespace says it for every object in it.
        let in_blind_namespace =
            |object: &Ref| object.namespace.clone().is_some_and(|it| self.gaps.contains_key(&Scope::Namespace(it)));
        let gaps =
            self.gaps.iter().filter(|(scope, _)| !matches!(scope, Scope::Object(object) if in_blind_namespace(object)));
        Facts {
            observed_at: self.observed_at,
            cluster: self.cluster.clone(),
            nodes: self.nodes.iter().map(|(id, node)| (id.clone(), node.fact.clone())).collect(),
            attributes: self
                .nodes
                .iter()
                .filter_map(|(id, node)| Some((id.clone(), node.values_of(&variables)?)))
                .collect(),
            jobs: facts_of(&self.jobs),
            allocations: facts_of(&self.allocations),
            evaluations: self.evaluations.values().flatten().map(|it| (it.id.clone(), it.clone())).collect(),
            plugins: facts_of(&self.plugins),
            volumes: facts_of(&self.volumes),
            gaps: gaps.map(|(scope, error)| Gap { scope: scope.clone(), reason: reason(scope, error) }).collect(),
        }
    }

    async fn refresh_cluster(&mut self) -> Result<(), Error> {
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
                facts::Cluster { federated: region.is_some(), region, version: None }
            }
        };
        Ok(())
    }

    async fn list<T: DeserializeOwned>(&mut self, source: Source) -> Result<Vec<T>, Error> {
        self.list_some(source, |_, _| true).await
    }

    /// The items of a list that `is_wanted` picks as they arrive. One that is forbidden reads as empty, and leaves a gap.
    async fn list_some<T: DeserializeOwned>(
        &mut self,
        source: Source,
        mut is_wanted: impl FnMut(&Self, &T) -> bool,
    ) -> Result<Vec<T>, Error> {
        *self.progress.lock().unwrap() = format!("the list of {source}");
        let mut items = Vec::new();
        let listed =
            self.nomad.each(list_path(source), |item| items.extend(Some(item).filter(|it| is_wanted(self, it)))).await;
        self.gaps.retain(|scope, _| matches!(scope, Scope::Namespace(_)) || !scope.touches(source));
        match listed {
            // After a restore the same index can mean another state, so nothing that is held can be trusted.
            Ok(index) if self.indexes.get(&source).is_some_and(|seen| index < *seen) => {
                *self = Self { has_acls: self.has_acls, ..Self::new(self.nomad.clone(), self.progress.clone()) };
                Err(Error::Rewound)
            }
            Ok(index) => {
                self.indexes.insert(source, index);
                Ok(items)
            }
            Err(error) if error.is_forbidden() => {
                self.indexes.remove(&source);
                self.gaps.insert(Scope::List(source), error);
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }

    async fn details<T: DeserializeOwned>(
        &mut self,
        objects: Vec<Ref>,
        path: fn(&Ref) -> String,
    ) -> Result<Vec<(Ref, Detail<T>)>, Error> {
        self.details_as(objects, path, std::convert::identity).await
    }

    /// Reads details side by side. One that fails leaves a gap, and does not spoil the rest.
    async fn details_as<T: DeserializeOwned, U>(
        &mut self,
        objects: Vec<Ref>,
        path: fn(&Ref) -> String,
        reduce: impl Fn(T) -> U,
    ) -> Result<Vec<(Ref, Detail<U>)>, Error> {
        let nomad = self.nomad.clone();
        let total = objects.len();
        let fetch = async |object: Ref| (nomad.detail(&path(&object)).await, object);
        let mut replies =
            futures::stream::iter(objects).map(|object| fetch(object)).buffer_unordered(DETAILS_IN_FLIGHT);
        let (mut details, mut failures) = (Vec::new(), 0);
        while let Some((reply, object)) = replies.next().await {
            *self.progress.lock().unwrap() = format!("{} {} of {total}", object.kind, details.len() + 1);
            let scope = Scope::Object(object.clone());
            self.gaps.remove(&scope);
            let detail = match reply {
                Ok(found) => found.map(&reduce).map_or(Detail::Gone, Detail::Read),
                Err(error) => {
                    failures += usize::from(!error.is_forbidden());
                    if failures > MOST_FAILED_DETAILS {
                        return Err(error);
                    }
                    self.gaps.insert(scope, error);
                    Detail::Unreadable
                }
            };
            details.push((object, detail));
        }
        Ok(details)
    }
}

enum Detail<T> {
    Read(T),
    /// It vanished between the list and the detail.
    Gone,
    Unreadable,
}

fn reason(scope: &Scope, error: &Error) -> String {
    let capability = match scope {
        _ if !error.is_forbidden() => return error.to_string(),
        _ if scope.touches(Source::Nodes) => "node read",
        _ if scope.touches(Source::Plugins) => "plugin read",
        Scope::Namespace(_) => "read-job or csi-read-volume there",
        Scope::List(Source::Volumes) => "csi-list-volume",
        Scope::List(Source::Jobs) => "list-jobs",
        _ if scope.touches(Source::Volumes) => "csi-read-volume",
        _ => "read-job",
    };
    format!("csiwatch's token lacks {capability}")
}
