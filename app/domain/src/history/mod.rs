//! What held, and from when until when. Timelines and the status page's strips are both read from these spans.

mod ledger;
mod strip;
mod timeline;

use std::collections::BTreeSet;

use jiff::Timestamp;
pub use ledger::Ledger;
use serde::{Deserialize, Serialize};
pub use strip::Strip;
pub(crate) use timeline::timeline;
pub use timeline::{Entry, EntryKind};

use crate::facts::ClaimMode;
use crate::finding::{Code, Finding, Severity};
use crate::{Health, Kind, Ref, Sentence};

/// The kinds of object that have a timeline.
pub const KINDS: [Kind; 3] = [Kind::Plugin, Kind::Volume, Kind::Node];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    #[serde(flatten)]
    pub condition: Condition,
    pub since: Timestamp,
    /// `None` while it holds.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Condition {
    /// Nomad was being read. Outside these spans, no other span proves anything. It always has an end, so that a
    /// crash cannot leave it open.
    Watched,
    Health {
        object: Ref,
        health: Health,
    },
    Claim {
        volume: Ref,
        mode: ClaimMode,
        allocation: Ref,
        job: Option<Ref>,
        node: Option<Ref>,
    },
    Finding {
        code: Code,
        /// As it was at the start, like the summary.
        severity: Severity,
        subject: Ref,
        summary: Sentence,
    },
}

impl Condition {
    /// The same for as long as it holds.
    pub fn key(&self) -> String {
        match self {
            Self::Watched => "watched".into(),
            Self::Health { object, health } => format!("{health} {}", object.path()),
            Self::Claim { volume, allocation, .. } => format!("claim {} {}", volume.path(), allocation.id),
            Self::Finding { code, subject, .. } => Finding::id_of(*code, subject),
        }
    }

    /// The objects on whose timelines it stands.
    pub fn objects(&self) -> BTreeSet<&Ref> {
        let named: Vec<_> = match self {
            Self::Watched => Vec::new(),
            Self::Health { object, .. } => vec![object],
            Self::Claim { volume, node, .. } => node.iter().chain([volume]).collect(),
            // Hundreds of volumes can name one plugin, whose own finding says it all.
            Self::Finding { subject, summary, .. } => {
                summary.refs().filter(|it| it.kind != Kind::Plugin).chain([subject]).collect()
            }
        };
        named.into_iter().filter(|object| KINDS.contains(&object.kind)).collect()
    }
}

impl Span {
    /// A later span with the same identity replaces this one.
    pub fn identity(&self) -> (Timestamp, String) {
        (self.since, self.condition.key())
    }

    /// Whether it is needed for that object's timeline.
    pub fn concerns(&self, object: &Ref) -> bool {
        self.condition == Condition::Watched || self.condition.objects().contains(object)
    }
}

/// The stretches in which Nomad was being read, oldest first.
fn watched(spans: &[Span]) -> Vec<(Timestamp, Timestamp)> {
    let watched = spans.iter().filter(|span| span.condition == Condition::Watched);
    let mut stretches: Vec<_> = watched.map(|span| (span.since, span.until.unwrap_or(span.since))).collect();
    stretches.sort();
    stretches
}
