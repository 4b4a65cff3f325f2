//! The mirror as facts, which share its objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use domain::Ref;
use domain::facts::{self, Facts, Gap, Scope, Source};

use super::held::{Entry, Mirror};
use crate::clock;
use crate::nomad::Error;

impl Mirror {
    pub fn facts(&self) -> Facts {
        fn facts_of<K: Ord + Clone, T>(entries: &BTreeMap<K, Entry<T>>) -> BTreeMap<K, Arc<T>> {
            entries
                .iter()
                .map(|(key, entry)| (key.clone(), entry.fact.clone()))
                .collect()
        }
        let constraints = self
            .jobs
            .values()
            .flat_map(|job| job.fact.groups())
            .flat_map(|group| &group.constraints);
        let variables: BTreeSet<_> = constraints.flat_map(facts::Constraint::variables).collect();
        // One gap for a namespace says it for every object in it.
        let in_blind_namespace = |object: &Ref| {
            object
                .namespace
                .clone()
                .is_some_and(|it| self.gaps.contains_key(&Scope::Namespace(it)))
        };
        let gaps = self.gaps.iter().filter(
            |(scope, _)| !matches!(scope, Scope::Object(object) if in_blind_namespace(object)),
        );
        // Jobs and volumes show by themselves that they are unread.
        let lacks_allocations = self
            .last_stretch
            .as_ref()
            .is_some_and(|it| it.behind.contains(&Source::Jobs));
        let nodes = self
            .nodes
            .values()
            .filter(|it| it.detail.is_none() || lacks_allocations)
            .map(|it| it.fact.to_ref());
        let awaited = nodes.take_while(|_| !self.is_whole).map(|it| Gap {
            scope: Scope::Object(it),
            reason: "its turn has not come".into(),
        });
        Facts {
            observed_at: self.confirmed_at.map(clock::at).unwrap_or_default(),
            drivers: self.drivers.clone(),
            disks: Default::default(),
            cluster: self.cluster.clone(),
            nodes: self
                .nodes
                .iter()
                .map(|(id, node)| (id.clone(), node.fact.clone()))
                .collect(),
            attributes: self
                .nodes
                .iter()
                .filter_map(|(id, node)| Some((id.clone(), node.values_of(&variables)?)))
                .collect(),
            jobs: facts_of(&self.jobs),
            allocations: facts_of(&self.allocations),
            evaluations: self
                .evaluations
                .values()
                .flatten()
                .map(|it| (it.id.clone(), it.clone()))
                .collect(),
            plugins: facts_of(&self.plugins),
            volumes: facts_of(&self.volumes),
            gaps: gaps
                .map(|(scope, error)| Gap {
                    scope: scope.clone(),
                    reason: reason(scope, error),
                })
                .chain(awaited)
                .collect(),
        }
    }
}

fn reason(scope: &Scope, error: &Error) -> String {
    let capability = match scope {
        _ if !error.is_forbidden() => return error.to_string(),
        _ if scope.touches(Source::Nodes) => "node read",
        _ if scope.touches(Source::Plugins) => "plugin read",
        Scope::List(Source::Volumes) => "csi-list-volume",
        Scope::List(Source::Jobs) => "list-jobs",
        _ if scope.touches(Source::Volumes) => "csi-read-volume",
        _ => "read-job",
    };
    Error::Lacks(capability).to_string()
}
