//! Records what could not be read, so that its absence is not taken for a fact.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};

use crate::names::{Kind, Name, Ref};
use crate::text::Sentence;

/// Something that could not be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub scope: Scope,
    pub reason: String,
}

/// What a gap hides.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// One of Nomad's lists, as a whole.
    List(Source),
    /// The jobs, allocations, evaluations and volumes of one namespace.
    Namespace(Name),
    /// The detail of one object.
    Object(Ref),
    /// What no `nomad operator debug` archive has: job specs, and nodes' details.
    Archive,
    /// The jobs of this plugin. An archive may have no trace of some of them.
    JobsOf(Ref),
    /// The rest of an archive that was cut short. It hides no particular list.
    Remainder,
    /// Replaces, in a viewer's copy of the report, a gap in something that the viewer may not read.
    Withheld,
}

/// One of the lists that csiwatch reads from Nomad.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    Nodes,
    Jobs,
    Allocations,
    Evaluations,
    Plugins,
    Volumes,
    /// The records of dynamic host volumes. Static ones come with their nodes.
    #[strum(to_string = "dynamic host volumes")]
    HostVolumes,
    #[strum(to_string = "sticky claims")]
    StickyClaims,
}

impl Source {
    /// Whether only a cluster with dynamic host volumes has this list.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::HostVolumes | Self::StickyClaims)
    }
}

impl From<Kind> for Source {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Plugin => Self::Plugins,
            Kind::Volume => Self::Volumes,
            Kind::HostVolume => Self::HostVolumes,
            Kind::Job => Self::Jobs,
            Kind::Allocation => Self::Allocations,
            Kind::Node => Self::Nodes,
        }
    }
}

impl Scope {
    /// Whether it hides nothing but host volumes or sticky claims.
    pub fn is_of_host_volumes(&self) -> bool {
        match self {
            Scope::List(source) => source.is_optional(),
            Scope::Object(object) => object.kind == Kind::HostVolume,
            _ => false,
        }
    }

    /// Whether the gap may hide something of that list.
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
    /// Whether it can hide a whole volume. Nomad's list has the ID, the name and the external ID
    /// even of a volume whose detail cannot be read.
    pub fn hides_volumes(&self) -> bool {
        self.scope.touches(Source::Volumes) && !matches!(self.scope, Scope::Object(_))
    }

    pub fn sentence(&self) -> Sentence {
        let what = match &self.scope {
            Scope::List(source) => say!("The list of {}", source.to_string()),
            Scope::Archive => say!("Job specs, node events and host volumes"),
            Scope::JobsOf(plugin) => say!("Some jobs of plugin {}", plugin),
            Scope::Remainder => say!("The end of the archive"),
            Scope::Namespace(namespace) => say!("Namespace {}", Sentence::namespace(namespace)),
            Scope::Withheld => say!("Something that you may not read"),
            Scope::Object(object) => say!("The detail of {} {}", object.kind.noun(), object),
        };
        say!(
            "{} cannot be read: {}.",
            what,
            self.reason.trim_end_matches('.')
        )
    }
}
