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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    List(Source),
    Namespace(Name),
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
    /// Whether it can hide a whole volume. Nomad's list has the ID, the name and the external ID
    /// even of a volume whose detail cannot be read.
    pub fn hides_volumes(&self) -> bool {
        self.scope.touches(Source::Volumes) && !matches!(self.scope, Scope::Object(_))
    }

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
        say!(
            "{} cannot be read: {}.",
            what,
            self.reason.trim_end_matches('.')
        )
    }
}
