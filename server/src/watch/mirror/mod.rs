//! A copy of what Nomad holds, brought up to date with as few calls as will do. An object whose index has
//! not moved is not fetched again.

mod allocations;
mod blind_spots;
mod cluster;
mod facts;
mod jobs;
mod nodes;
mod reading;
mod storage;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use domain::facts::{Allocation, Cluster, Evaluation, Job, JobSpec, Plugin, Scope, Source, Volume};
use domain::{Id, Key};
use jiff::Timestamp;
use reading::Detail;

use super::changes::Changes;
use crate::nomad::{AT_ONCE, Client, Error, Identity, detail_path, list_path, wire};

/// What is being read, in words.
pub type Progress = Arc<Mutex<String>>;

pub struct Mirror {
    nomad: Client,
    progress: Progress,
    observed_at: Timestamp,
    cluster: Cluster,
    servers: Vec<String>,
    /// `None` until Nomad has said.
    pub has_acls: Option<bool>,
    nodes: BTreeMap<Id, nodes::Entry>,
    jobs: BTreeMap<Key, Entry<Job>>,
    /// The specs of allocations whose job has changed or is gone.
    old_specs: BTreeMap<allocations::SpecId, Arc<JobSpec>>,
    allocations: BTreeMap<Id, Entry<Allocation>>,
    evaluations: BTreeMap<Key, Vec<Arc<Evaluation>>>,
    plugins: BTreeMap<Id, Entry<Plugin>>,
    volumes: BTreeMap<Key, Entry<Volume>>,
    gaps: BTreeMap<Scope, Error>,
    /// False at first, and after a refresh broke off: a list may then have been read, and its details not.
    is_whole: bool,
    /// The index of the nodes' list when every node's detail was last read.
    node_events_read_at: Option<u64>,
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

impl Mirror {
    pub fn new(nomad: Client, progress: Progress) -> Self {
        let (observed_at, cluster, servers, has_acls, gaps, indexes) = Default::default();
        let (nodes, jobs, old_specs, allocations, evaluations, plugins, volumes) = Default::default();
        Self {
            nomad,
            progress,
            is_whole: false,
            node_events_read_at: None,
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
        let is_sound = self.gaps.is_empty();
        // The plugins' index does not cover all that their list says.
        for (source, read_at) in self.indexes.iter().filter(|(it, _)| is_sound && **it != Source::Plugins) {
            if self.nomad.wait_for_change(list_path(*source), 0, AT_ONCE).await.is_ok_and(|index| index == *read_at) {
                changes.lists.remove(source);
            }
        }
        changes
    }

    /// Volumes are read last, so that no claim is older than what is known of its holder.
    pub async fn refresh(&mut self, changes: Changes) -> Result<(), Error> {
        let started = Timestamp::now();
        let changes = &if std::mem::take(&mut self.is_whole) { changes } else { Changes::unwatched() };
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
        self.is_whole = true;
        Ok(())
    }

    /// Records that Nomad had nothing newer at that time.
    pub fn confirm(&mut self, at: Timestamp) {
        self.observed_at = self.observed_at.max(at);
    }

    /// Whether something failed that may well work at the next try.
    pub fn is_incomplete(&self) -> bool {
        let may_pass =
            |error: &Error| !error.is_forbidden() && matches!(error, Error::Refused { .. } | Error::Unreachable(_));
        !self.is_whole || self.gaps.values().any(may_pass)
    }
}
