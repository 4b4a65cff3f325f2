//! What Nomad said, reduced to an allowlist of fields.
//!
//! Task config, environment, templates, secrets and mount flags have no field here, so they cannot leak later.

mod allocation;
mod constraints;
mod job;
mod node;
mod plugin;
mod volume;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use allocation::*;
use jiff::Timestamp;
pub use job::*;
pub use node::*;
pub use plugin::*;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};
use utoipa::ToSchema;
pub use volume::*;

use crate::{Id, Key, Kind, Ref, Sentence};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    /// When all of this was last known to be current.
    pub observed_at: Timestamp,
    pub cluster: Cluster,
    pub nodes: BTreeMap<Id, Arc<Node>>,
    pub jobs: BTreeMap<Key, Arc<Job>>,
    /// Those that provide or use CSI, or might.
    pub allocations: BTreeMap<Id, Arc<Allocation>>,
    pub evaluations: BTreeMap<String, Arc<Evaluation>>,
    pub plugins: BTreeMap<Id, Arc<Plugin>>,
    pub volumes: BTreeMap<Key, Arc<Volume>>,
    /// By node, the attributes that the constraints of CSI jobs mention.
    pub attributes: BTreeMap<Id, BTreeMap<String, String>>,
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cluster {
    pub region: Option<String>,
    /// That of the region's oldest server.
    pub version: Option<String>,
    /// There are other regions, so a command must name this one.
    #[serde(default)]
    pub federated: bool,
}

impl Cluster {
    pub fn parse_version(version: &str) -> Option<[u32; 3]> {
        let mut numbers = version.split(['.', '-', '+']).map(|number| number.parse().ok());
        Some([numbers.next()??, numbers.next()??, numbers.next()??])
    }

    /// Not knowing counts as old.
    pub fn is_before(&self, release: [u32; 3]) -> bool {
        self.version.as_deref().and_then(Self::parse_version).is_none_or(|version| version < release)
    }

    /// Whether a node of that topology can mount the volume. Before 1.9.4 an extra key on the node rules it out.
    pub fn reaches(&self, node: &Topology, volume: &VolumeSpec) -> bool {
        let within = |wanted: &Topology| wanted.iter().all(|(key, value)| node.get(key) == Some(value));
        volume.topologies.is_empty()
            || volume
                .topologies
                .iter()
                .any(|wanted| if self.is_before([1, 9, 4]) { wanted == node } else { within(wanted) })
    }

    /// Before 1.11 Nomad's reaper unmounts under a task that is still stopping.
    pub fn reaps_stopping_holders(&self) -> bool {
        self.is_before([1, 11, 0])
    }
}

/// Something that could not be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub scope: Scope,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    List(Source),
    Namespace(Id),
    Object(Ref),
    /// What no `nomad operator debug` archive has: job specs, and nodes' details.
    Archive,
    /// A plugin in an archive, which may have jobs that left no trace.
    JobsOf(Ref),
    /// The part of a file after the place where it breaks off.
    Remainder,
    /// In a view, what stands for a gap that the viewer may not know of.
    Withheld,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    Nodes,
    Jobs,
    Allocations,
    Evaluations,
    Plugins,
    Volumes,
}

impl From<Kind> for Source {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Plugin => Self::Plugins,
            Kind::Volume => Self::Volumes,
            Kind::Job => Self::Jobs,
            Kind::Allocation => Self::Allocations,
            Kind::Node => Self::Nodes,
        }
    }
}

impl Scope {
    pub fn touches(&self, source: Source) -> bool {
        match self {
            Scope::List(list) => *list == source,
            Scope::Withheld => true,
            Scope::Archive => matches!(source, Source::Jobs | Source::Nodes),
            Scope::JobsOf(_) => source == Source::Jobs,
            Scope::Remainder => false,
            Scope::Namespace(_) => !matches!(source, Source::Nodes | Source::Plugins),
            Scope::Object(object) => source == object.kind.into(),
        }
    }
}

impl Gap {
    pub fn sentence(&self) -> Sentence {
        let what = match &self.scope {
            Scope::List(source) => say!("The list of {}", source.to_string()),
            Scope::Archive => say!("Job specs and node events"),
            Scope::JobsOf(plugin) => say!("Some jobs of plugin {}", plugin),
            Scope::Remainder => say!("The end of the archive"),
            Scope::Namespace(namespace) => say!("Namespace {}", Sentence::namespace(namespace)),
            Scope::Withheld => say!("Something that you may not read"),
            Scope::Object(object) => say!("The detail of {} {}", object.kind.to_string(), object),
        };
        say!("{} cannot be read: {}.", what, self.reason.trim_end_matches('.'))
    }
}

impl Facts {
    /// Whether any of these lists is missing as a whole.
    pub fn lacks(&self, sources: &[Source]) -> bool {
        self.gaps.iter().any(|gap| matches!(gap.scope, Scope::List(source) if sources.contains(&source)))
    }

    /// The gaps, large or small, in any of these sources.
    pub fn gaps_in(&self, sources: &[Source]) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().filter(|gap| sources.iter().any(|source| gap.scope.touches(*source)))
    }

    pub fn is_blind_to(&self, namespace: &str) -> bool {
        self.gaps.iter().any(|gap| matches!(&gap.scope, Scope::Namespace(name) if name == namespace))
    }

    pub fn has_gap(&self, scope: &Scope) -> bool {
        self.gaps.iter().any(|gap| gap.scope == *scope)
    }

    /// Its specs are then inferred from what ran, and a job that left no trace is not known at all.
    pub fn is_from_archive(&self) -> bool {
        self.has_gap(&Scope::Archive)
    }

    /// Whether the object can exist without being here.
    pub fn may_hide(&self, object: &Ref) -> bool {
        self.lacks(&[object.kind.into()]) || object.namespace.as_ref().is_some_and(|it| self.is_blind_to(it))
    }

    pub fn may_hide_jobs_of(&self, plugin: &Ref) -> bool {
        self.gaps.iter().any(|gap| matches!(&gap.scope, Scope::JobsOf(it) if it == plugin))
    }

    /// Whether a claim that is not there is really gone.
    pub fn shows_claims_of(&self, volume: &Key) -> bool {
        match self.volumes.get(volume) {
            Some(volume) => volume.claims.is_some(),
            None => !self.may_hide(&Ref::volume(volume)),
        }
    }

    pub fn node_is_ready(&self, id: &str) -> bool {
        self.nodes.get(id).is_some_and(|node| node.is_ready())
    }
}
