//! The unit of history: a condition, and the time from which and until which it held.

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
pub const KINDS: [Kind; 4] = [Kind::Plugin, Kind::Volume, Kind::HostVolume, Kind::Node];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    #[serde(flatten)]
    pub condition: Condition,
    pub since: Timestamp,
    /// `None` while the condition still holds.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Condition {
    /// Nomad was being read. Outside these spans, no other span proves anything. Such a span always
    /// has an end, which is moved forward, so that a crash cannot leave it open.
    Watched,
    /// csiwatch was running, and could not read Nomad. Such a span always has an end, too.
    Unreadable,
    /// An object's health. For a node, and for a volume whose span names its plugin, `healthy`
    /// means healthy apart from the `Outage` spans of that time.
    Health {
        object: Ref,
        health: Health,
        /// The plugin, if the object is a volume.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        plugin: Option<Ref>,
        /// Why the health changed to this. It completes "because …".
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<Sentence>,
    },
    /// The health that a failed plugin leaves all of its volumes with, or those that are in use on
    /// one node. This one span replaces a span on each of those volumes.
    Outage {
        plugin: Ref,
        node: Option<Ref>,
        health: Health,
        /// When the volumes got a finding for the outage.
        found_at: Option<Timestamp>,
    },
    /// A claim on a CSI volume, or an allocation's use of a host volume.
    Claim {
        volume: Ref,
        mode: ClaimMode,
        allocation: Ref,
        job: Option<Ref>,
        node: Option<Ref>,
        /// When the allocation was created. The claim was taken between then and the start of the
        /// span.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        placed_at: Option<Timestamp>,
    },
    /// The size of a volume's disk, by Nomad or the provider.
    Size {
        volume: Ref,
        /// The volume's registration. A volume that is registered anew may be another disk.
        create_index: u64,
        bytes: u64,
    },
    Finding {
        code: Code,
        /// The severity and the summary are those from the start of the span.
        severity: Severity,
        subject: Ref,
        summary: Sentence,
        /// The other volumes and nodes on whose timelines it is shown.
        related: Vec<Ref>,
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

    /// Whether the condition is about csiwatch's own sight of Nomad, and not about an object.
    pub fn is_of_the_watch(&self) -> bool {
        matches!(self, Self::Watched | Self::Unreadable)
    }

    /// Identifies the condition, and stays the same for as long as it holds. It is stored.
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
            Self::Size {
                volume,
                create_index,
                bytes,
            } => format!("size {} {create_index} {bytes}", volume.stored_key()),
            Self::Finding { code, subject, .. } => Finding::id_of(*code, subject).into(),
        }
    }

    /// The objects whose timelines show the condition.
    pub fn objects(&self) -> BTreeSet<&Ref> {
        let named: Vec<_> = match self {
            Self::Watched | Self::Unreadable => Vec::new(),
            Self::Health { object, .. } | Self::Size { volume: object, .. } => vec![object],
            Self::Outage { plugin, node, .. } => vec![node.as_ref().unwrap_or(plugin)],
            Self::Claim {
                volume,
                node: Some(node),
                ..
            } => vec![volume, node],
            Self::Claim {
                volume, node: None, ..
            } => vec![volume],
            Self::Finding {
                subject, related, ..
            } => related.iter().chain([subject]).collect(),
        };
        named
            .into_iter()
            .filter(|object| KINDS.contains(&object.kind))
            .collect()
    }
}

impl Span {
    /// Storing a span replaces the stored one with the same identity.
    pub fn identity(&self) -> (Timestamp, String) {
        (self.since, self.condition.key())
    }

    /// Whether the span may be needed for that object's timeline.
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

/// The object as its latest span of health names it, with its name and namespace.
pub(crate) fn last_recorded<'a>(object: &'a Ref, spans: &'a [Span]) -> &'a Ref {
    let recorded = spans.iter().filter_map(|span| match &span.condition {
        Condition::Health { object: named, .. } if named == object => Some((span.since, named)),
        _ => None,
    });
    recorded.max().map_or(object, |(_, named)| named)
}
