//! One condition, and from when until when it held.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::code::{Code, Severity};
use crate::diagnosis::Finding;
use crate::facts::ClaimMode;
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::text::Sentence;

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
    /// csiwatch was running, and could not read Nomad. It always has an end, too.
    Unreadable,
    /// Where it names a plugin, or is a node's, `healthy` holds but for the outages of that time.
    Health {
        object: Ref,
        health: Health,
        /// A volume's.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        plugin: Option<Ref>,
        /// Why it turned so. It completes "because …".
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<Sentence>,
    },
    /// The health that a plugin leaves all of its volumes, or those in use on one node. It stands for a span on each.
    Outage {
        plugin: Ref,
        node: Option<Ref>,
        health: Health,
        /// When they got a finding for it.
        found_at: Option<Timestamp>,
    },
    Claim {
        volume: Ref,
        mode: ClaimMode,
        allocation: Ref,
        job: Option<Ref>,
        node: Option<Ref>,
        /// Its holder's creation. It was taken between then and the start of its span.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        placed_at: Option<Timestamp>,
    },
    Finding {
        code: Code,
        /// As it was at the start, like the summary.
        severity: Severity,
        subject: Ref,
        summary: Sentence,
        /// The other volumes and nodes on whose timelines it stands. `None` in a span of an earlier version.
        #[serde(default)]
        related: Option<Vec<Ref>>,
    },
}

impl Condition {
    pub fn health(object: &Ref, health: Health, plugin: Option<&Ref>) -> Self {
        Self::Health {
            object: object.clone(),
            health,
            plugin: plugin.cloned(),
            reason: None,
        }
    }

    /// Whether it says if csiwatch could see the cluster, and nothing of what it saw.
    pub fn is_of_the_watch(&self) -> bool {
        matches!(self, Self::Watched | Self::Unreadable)
    }

    /// The same for as long as it holds.
    pub fn key(&self) -> String {
        match self {
            Self::Watched => "watched".into(),
            Self::Unreadable => "unreadable".into(),
            Self::Health { object, health, .. } => format!("{health} {}", object.stored_key()),
            Self::Outage {
                plugin,
                node,
                health,
                ..
            } => {
                format!(
                    "outage {health} {} {}",
                    plugin.stored_key(),
                    node.as_ref().map_or("", |it| &it.id)
                )
            }
            Self::Claim {
                volume, allocation, ..
            } => format!("claim {} {}", volume.stored_key(), allocation.id),
            Self::Finding { code, subject, .. } => Finding::id_of(*code, subject).into(),
        }
    }

    /// The objects on whose timelines it stands.
    pub fn objects(&self) -> BTreeSet<&Ref> {
        let named: Vec<_> = match self {
            Self::Watched | Self::Unreadable => Vec::new(),
            Self::Health { object, .. } => vec![object],
            Self::Outage { plugin, node, .. } => vec![node.as_ref().unwrap_or(plugin)],
            Self::Claim { volume, node, .. } => node.iter().chain([volume]).collect(),
            Self::Finding {
                subject,
                related: Some(related),
                ..
            } => related.iter().chain([subject]).collect(),
            // An earlier version filed it under what its summary names.
            Self::Finding {
                subject,
                summary,
                related: None,
                ..
            } => summary
                .refs()
                .filter(|it| it.kind != Kind::Plugin)
                .chain([subject])
                .collect(),
        };
        named
            .into_iter()
            .filter(|object| KINDS.contains(&object.kind))
            .collect()
    }
}

impl Span {
    /// A later span with the same identity replaces this one.
    pub fn identity(&self) -> (Timestamp, String) {
        (self.since, self.condition.key())
    }

    /// Whether it may be needed for that object's timeline.
    pub fn concerns(&self, object: &Ref) -> bool {
        matches!(
            self.condition,
            Condition::Watched | Condition::Unreadable | Condition::Outage { .. }
        ) || self.condition.objects().contains(object)
    }
}

/// The stretches in which Nomad was being read, oldest first.
pub(crate) fn watched(spans: &[Span]) -> Vec<(Timestamp, Timestamp)> {
    let watched = spans
        .iter()
        .filter(|span| span.condition == Condition::Watched);
    let mut stretches: Vec<_> = watched
        .map(|span| (span.since, span.until.unwrap_or(span.since)))
        .collect();
    stretches.sort();
    stretches
}
