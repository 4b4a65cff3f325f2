//! Finds out what a token may read and write. csiwatch never interprets ACL policies: it tries
//! harmless calls with the token, and sees which of them Nomad refuses.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use domain::{Access, Kind, Name, Ref, Rights, WriteRight};
use futures::{StreamExt, stream};

use crate::actions::Actor;
use crate::nomad::{self, Client};

/// How long an answer about a write right is kept. It is long, because Nomad logs each such check
/// as an error, and the answer only disables a button.
const WRITE_RIGHTS_TTL: Duration = Duration::from_secs(300);
const CONCURRENT_WRITE_CHECKS: usize = 4;
/// Each takes three of the client's parallel reads, and the watcher needs the rest.
const CONCURRENT_NAMESPACES: usize = 2;
/// The most namespaces without storage that are checked, because each costs three calls at every
/// check of a token.
const MAX_EXTRA_NAMESPACES: usize = 50;

/// The namespaces and logs that the dashboard could show. A token's rights are checked for each.
#[derive(Clone)]
pub struct Resources {
    pub namespaces: BTreeSet<String>,
    /// For each namespace in which a finding quotes a log, one allocation whose log is quoted.
    pub logs: BTreeMap<Name, Ref>,
}

impl Resources {
    /// Whether rights that were checked for `self` also answer for all of `other`.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.namespaces.is_superset(&other.namespaces)
            && other.logs.keys().all(|name| self.logs.contains_key(name))
    }

    /// Asks Nomad what the client's token may read.
    pub(super) async fn read_rights_of(&self, nomad: &Client) -> Result<Rights, nomad::Error> {
        let mut rights = Rights {
            plugins: nomad.may_read(Kind::Plugin, "").await?,
            nodes: nomad.may_read(Kind::Node, "").await?,
            ..Rights::default()
        };
        let mut checks = stream::iter(self.namespaces_to_check(nomad).await?)
            .map(|namespace| async move {
                let answers = futures::try_join!(
                    nomad.may_read_in(&namespace),
                    nomad.may_read_host_volumes_in(&namespace)
                );
                (namespace, answers)
            })
            .buffer_unordered(CONCURRENT_NAMESPACES);
        while let Some((namespace, answers)) = checks.next().await {
            let ((reads_jobs, reads_volumes), reads_host_volumes) = answers?;
            if reads_host_volumes {
                rights.host_volumes.insert(namespace.clone());
            }
            if reads_jobs {
                rights.jobs.insert(namespace.clone());
            }
            if reads_volumes {
                rights.volumes.insert(namespace);
            }
        }
        for (namespace, allocation) in &self.logs {
            if rights.jobs.contains(namespace.as_str()) && nomad.may_read_logs_of(allocation).await
            {
                rights.logs.insert(namespace.to_string());
            }
        }
        rights.agent = !rights.logs.is_empty() && nomad.may_read_agents().await;
        Ok(rights)
    }

    /// Adds the token's other namespaces, because a team can still have incidents and history in a
    /// namespace that has no storage left.
    async fn namespaces_to_check(&self, nomad: &Client) -> Result<BTreeSet<String>, nomad::Error> {
        let mut extra = nomad.namespaces().await?;
        extra.retain(|name| !self.namespaces.contains(name));
        extra.truncate(MAX_EXTRA_NAMESPACES);
        Ok(self.namespaces.iter().cloned().chain(extra).collect())
    }
}

/// A cache of Nomad's answers about write rights, by a token's accessor and the right.
#[derive(Default)]
pub struct WriteRights(Mutex<HashMap<(String, WriteRight), WriteCheck>>);

#[derive(Clone, Copy)]
struct WriteCheck {
    is_refused: bool,
    checked_at: Instant,
}

impl WriteRights {
    /// The write rights that Nomad refuses the actor, over the objects that the actor can see. If
    /// Nomad gives no answer the right does not count as refused, so the action may be tried.
    pub async fn refused(&self, actor: &Actor) -> HashSet<WriteRight> {
        let (Access::Only(rights), Some(accessor), Some(nomad)) =
            (&actor.access, &actor.accessor, &actor.nomad)
        else {
            return HashSet::new();
        };
        self.0
            .lock()
            .unwrap()
            .retain(|_, check| check.checked_at.elapsed() < WRITE_RIGHTS_TTL);
        let mut checks = stream::iter(write_rights_to_check(rights))
            .map(|right| async move { (self.is_refused(nomad, accessor, &right).await, right) })
            .buffer_unordered(CONCURRENT_WRITE_CHECKS);
        let mut refused = HashSet::new();
        while let Some((is_refused, right)) = checks.next().await {
            if is_refused {
                refused.insert(right);
            }
        }
        refused
    }

    async fn is_refused(&self, nomad: &Client, accessor: &str, right: &WriteRight) -> bool {
        let key = (accessor.to_owned(), right.clone());
        if let Some(check) = self.0.lock().unwrap().get(&key) {
            return check.is_refused;
        }
        let is_refused = matches!(nomad.may_write(right).await, Ok(false));
        let check = WriteCheck {
            is_refused,
            checked_at: Instant::now(),
        };
        self.0.lock().unwrap().insert(key, check);
        is_refused
    }
}

/// The write rights that the buttons on this reader's pages could need.
fn write_rights_to_check(rights: &Rights) -> Vec<WriteRight> {
    let mut all = Vec::new();
    for namespace in &rights.jobs {
        all.push(WriteRight::Jobs(namespace.into()));
    }
    let mut namespaces: BTreeSet<_> = rights
        .volumes
        .iter()
        .chain(&rights.jobs)
        .map(String::as_str)
        .collect();
    // Muting a finding on a plugin or a node needs the right to write volumes in `default`.
    namespaces.insert("default");
    for namespace in namespaces {
        all.push(WriteRight::Volumes(namespace.into()));
    }
    for namespace in rights.host_volumes.intersection(&rights.jobs) {
        all.push(WriteRight::StickyClaims(namespace.into()));
    }
    if rights.nodes {
        all.push(WriteRight::Nodes);
    }
    all
}
