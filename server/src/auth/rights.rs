//! What a token may do, as far as it bears on what there is to see.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use domain::{Access, Kind, Name, Ref, Rights, WriteRight};
use futures::{StreamExt, stream};

use crate::actions::Actor;
use crate::nomad::{self, Client};

/// Nomad logs each such question as an error, and the answer only greys a button.
const WRITE_RIGHTS_LAST: Duration = Duration::from_secs(300);
const AT_ONCE: usize = 4;
/// Each namespace costs two calls at every check of a token.
const MOST_WITHOUT_STORAGE: usize = 50;

/// What there is to see.
#[derive(Clone)]
pub struct Sights {
    pub namespaces: BTreeSet<String>,
    /// For each namespace, an allocation whose log is quoted.
    pub logs: BTreeMap<Name, Ref>,
}

impl Sights {
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.namespaces.is_superset(&other.namespaces)
            && other.logs.keys().all(|name| self.logs.contains_key(name))
    }

    pub(super) async fn probe(&self, nomad: &Client) -> Result<Rights, nomad::Error> {
        let (plugins, nodes) = (
            nomad.may_read(Kind::Plugin, "").await?,
            nomad.may_read(Kind::Node, "").await?,
        );
        let mut rights = Rights {
            plugins,
            nodes,
            ..Rights::default()
        };
        // A team keeps its incidents and its history in a namespace that has no storage left.
        let mut namespaces = self.namespaces.clone();
        let own = nomad
            .namespaces()
            .await?
            .into_iter()
            .filter(|name| !self.namespaces.contains(name));
        namespaces.extend(own.take(MOST_WITHOUT_STORAGE));
        for namespace in &namespaces {
            let (jobs, volumes) = nomad.may_read_in(namespace).await?;
            rights.jobs.extend(jobs.then(|| namespace.clone()));
            rights.volumes.extend(volumes.then(|| namespace.clone()));
        }
        for (namespace, allocation) in self
            .logs
            .iter()
            .filter(|(namespace, _)| rights.jobs.contains(namespace.as_str()))
        {
            rights.logs.extend(
                nomad
                    .may_read_logs_of(allocation)
                    .await
                    .then(|| namespace.to_string()),
            );
        }
        rights.agent = !rights.logs.is_empty() && nomad.may_read_agents().await;
        Ok(rights)
    }
}

/// By accessor and right, whether Nomad refused it, and when.
#[derive(Default)]
pub struct WriteRights(Mutex<HashMap<(String, WriteRight), (bool, Instant)>>);

impl WriteRights {
    /// Those over what the actor sees that Nomad has refused them. Where it gives no answer, the action may be tried.
    pub async fn refused(&self, actor: &Actor) -> HashSet<WriteRight> {
        let (Access::Only(rights), Some(accessor), Some(nomad)) =
            (&actor.access, &actor.accessor, &actor.nomad)
        else {
            return HashSet::new();
        };
        self.0
            .lock()
            .unwrap()
            .retain(|_, (_, at)| at.elapsed() < WRITE_RIGHTS_LAST);
        let jobs = rights.jobs.iter().map(|name| WriteRight::Jobs(name.into()));
        // Muting a finding on a plugin or a node takes the right in `default`.
        let namespaces: BTreeSet<_> = rights
            .volumes
            .iter()
            .chain(&rights.jobs)
            .map(String::as_str)
            .chain(["default"])
            .collect();
        let volumes = namespaces
            .into_iter()
            .map(|name| WriteRight::Volumes(name.into()));
        let all: Vec<_> = jobs
            .chain(volumes)
            .chain(rights.nodes.then_some(WriteRight::Nodes))
            .collect();
        let answers = stream::iter(all).map(|right| async move {
            let key = (accessor.clone(), right);
            let known = self.0.lock().unwrap().get(&key).copied();
            let answer = match known {
                Some(answer) => answer,
                None => (
                    nomad.may_write(&key.1).await.is_ok_and(|may| !may),
                    Instant::now(),
                ),
            };
            self.0.lock().unwrap().insert(key.clone(), answer);
            answer.0.then_some(key.1)
        });
        answers
            .buffer_unordered(AT_ONCE)
            .filter_map(std::future::ready)
            .collect()
            .await
    }
}
