//! Lays the stored plugin outages over the spans of one volume or node, when its timeline is read.

use std::cmp::min_by_key;
use std::collections::BTreeSet;

use jiff::Timestamp;

use super::reasons;
use super::span::{Condition, Span};
use crate::code::{Code, Severity};
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::text::Sentence;

/// Which stored outages can have affected an object.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Exposure<'a> {
    /// The plugin or node under which the outages are stored.
    pub place: &'a Ref,
    /// `None` for the outages of any plugin.
    pub plugin: Option<&'a Ref>,
    pub since: Timestamp,
    pub until: Timestamp,
}

/// Says which outages the store must load for an object with these spans. A volume is exposed to
/// its plugin, and to each node for as long as it was claimed there.
pub fn exposures<'a>(object: &'a Ref, spans: &'a [Span]) -> BTreeSet<Exposure<'a>> {
    let always = |place, plugin| Exposure {
        place,
        plugin,
        since: Timestamp::MIN,
        until: Timestamp::MAX,
    };
    let mut exposures = BTreeSet::new();
    if object.kind == Kind::Node {
        exposures.insert(always(object, None));
    }
    for plugin in spans.iter().filter_map(plugin_of).collect::<BTreeSet<_>>() {
        exposures.insert(always(plugin, Some(plugin)));
        for span in spans {
            if let Condition::Claim {
                node: Some(node), ..
            } = &span.condition
            {
                exposures.insert(Exposure {
                    place: node,
                    plugin: Some(plugin),
                    since: span.since,
                    until: end(span),
                });
            }
        }
    }
    exposures
}

/// The plugin that a volume's span of health names.
fn plugin_of(span: &Span) -> Option<&Ref> {
    match &span.condition {
        Condition::Health { plugin, .. } => plugin.as_ref(),
        _ => None,
    }
}

/// A time in which an outage affected an object.
#[derive(Clone, Copy)]
struct Overlap<'a> {
    since: Timestamp,
    /// `Timestamp::MAX` while it lasts.
    until: Timestamp,
    plugin: &'a Ref,
    node: Option<&'a Ref>,
    health: Health,
    found_at: Option<Timestamp>,
    /// The allocation that had the volume on that node.
    holder: Option<&'a Ref>,
}

/// The object's spans as they would be if each outage had been stored for this object.
pub fn with_outages_applied(object: &Ref, spans: Vec<Span>) -> Vec<Span> {
    let (outages, own): (Vec<_>, Vec<_>) = spans
        .into_iter()
        .partition(|it| matches!(it.condition, Condition::Outage { .. }));
    let mut overlaps: Vec<_> = outages
        .iter()
        .flat_map(|outage| overlaps(object, &own, outage))
        .collect();
    overlaps.retain(|it| it.since < it.until);

    let mut applied: Vec<_> = overlaps
        .iter()
        .filter_map(|overlap| finding_span(object, &own, overlap))
        .collect();
    let mut healths = Vec::new();
    for span in &own {
        match &span.condition {
            Condition::Health {
                health: Health::Healthy,
                plugin,
                ..
            } if plugin.is_some() || object.kind == Kind::Node => {
                healths.extend(split_healthy_span(object, span, &overlaps));
            }
            Condition::Health { .. } => healths.push(span.clone()),
            _ => applied.push(span.clone()),
        }
    }
    applied.extend(join_adjacent(healths));
    applied
}

/// Sorts the spans, and joins each to the one before it if it only continues that one.
fn join_adjacent(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| span.since);
    spans.dedup_by(|later, earlier| {
        let continues =
            earlier.until == Some(later.since) && earlier.condition.key() == later.condition.key();
        if continues {
            earlier.until = later.until;
        }
        continues
    });
    spans
}

/// When an outage affected the object, whose spans are `own`. Some of the overlaps can be empty.
fn overlaps<'a>(object: &Ref, own: &'a [Span], outage: &'a Span) -> Vec<Overlap<'a>> {
    let Condition::Outage {
        plugin,
        node,
        health,
        found_at,
    } = &outage.condition
    else {
        return Vec::new();
    };
    let whole = Overlap {
        since: outage.since,
        until: end(outage),
        plugin,
        node: node.as_ref(),
        health: *health,
        found_at: *found_at,
        holder: None,
    };
    match object.kind {
        Kind::Node if whole.node == Some(object) => vec![whole],
        Kind::Volume if own.iter().any(|span| plugin_of(span) == Some(plugin)) => match node {
            Some(_) => while_claimed_on_node(whole, own),
            None => vec![while_registered(whole, own)],
        },
        _ => Vec::new(),
    }
}

/// An outage of a whole plugin affects a volume from its first span of health to its last.
fn while_registered<'a>(outage: Overlap<'a>, own: &[Span]) -> Overlap<'a> {
    let healths = own
        .iter()
        .filter(|it| matches!(it.condition, Condition::Health { .. }));
    let first = healths
        .clone()
        .map(|it| it.since)
        .min()
        .unwrap_or(outage.since);
    let last = healths.map(end).max().unwrap_or(first);
    Overlap {
        since: first.max(outage.since),
        until: last.min(outage.until),
        ..outage
    }
}

/// An outage on one node affects a volume during each claim on that node.
fn while_claimed_on_node<'a>(outage: Overlap<'a>, own: &'a [Span]) -> Vec<Overlap<'a>> {
    let mut overlaps = Vec::new();
    for span in own {
        if let Condition::Claim {
            allocation, node, ..
        } = &span.condition
            && node.as_ref() == outage.node
        {
            overlaps.push(Overlap {
                since: span.since.max(outage.since),
                until: end(span).min(outage.until),
                holder: Some(allocation),
                ..outage
            });
        }
    }
    overlaps
}

/// Splits a span that was stored as healthy wherever an outage begins or ends, and gives each piece
/// the worst health of that time.
fn split_healthy_span(object: &Ref, healthy: &Span, overlaps: &[Overlap]) -> Vec<Span> {
    let mut boundaries: Vec<_> = overlaps
        .iter()
        .flat_map(|it| [it.since, it.until])
        .filter(|at| (healthy.since..end(healthy)).contains(at))
        .collect();
    boundaries.extend([healthy.since, end(healthy)]);
    boundaries.sort();
    boundaries.dedup();

    // The health of each piece, and the outage that caused it.
    let mut pieces = vec![(Health::Healthy, None); boundaries.len() - 1];
    for overlap in overlaps {
        let [from, to] = [overlap.since, overlap.until]
            .map(|at| boundaries.partition_point(|it| *it < at).min(pieces.len()));
        for piece in &mut pieces[from..to] {
            // Unknown wins, because an earlier outage stays open while its plugin cannot be read.
            *piece = min_by_key(*piece, (overlap.health, Some(overlap)), |(health, _)| {
                (*health != Health::Unknown, *health)
            });
        }
    }

    let mut spans = Vec::new();
    for (ends, (health, cause)) in boundaries.windows(2).zip(pieces) {
        let reason = cause.map(|it| reasons::of_outage(it.plugin, it.node, health));
        let condition = Condition::Health {
            object: object.clone(),
            health,
            plugin: None,
            reason,
        };
        spans.push(span_between(condition, ends[0], ends[1]));
    }
    spans
}

/// The span of the finding that the object had for an outage, if it had one.
fn finding_span(object: &Ref, own: &[Span], overlap: &Overlap) -> Option<Span> {
    let found_at = overlap.found_at.filter(|at| *at < overlap.until)?;
    let was_claimed = || {
        own.iter().any(|span| {
            matches!(span.condition, Condition::Claim { .. })
                && span.since < overlap.until
                && overlap.since < end(span)
        })
    };
    let (code, severity) = match overlap.node {
        Some(_) => (Code::ConsumerWithoutPlugin, Severity::Critical),
        None => (
            Code::VolumeWithoutPlugin,
            Severity::critical_if(was_claimed()),
        ),
    };
    let condition = Condition::Finding {
        code,
        severity,
        subject: overlap.holder.unwrap_or(object).clone(),
        summary: finding_summary(object, overlap),
        related: Vec::new(),
    };
    Some(span_between(
        condition,
        overlap.since.max(found_at),
        overlap.until,
    ))
}

fn finding_summary(object: &Ref, overlap: &Overlap) -> Sentence {
    let plugin = overlap.plugin;
    match (overlap.node, overlap.holder) {
        (Some(node), Some(holder)) => say!(
            "Allocation {} holds {} on {}, where {} has no healthy instance.",
            holder,
            object,
            node,
            plugin
        ),
        (Some(node), None) => say!(
            "Volumes are held on {}, where {} has no healthy instance.",
            node,
            plugin
        ),
        (None, _) => say!(
            "Volume {} cannot be mounted or released, because its plugin {} is down.",
            object,
            plugin
        ),
    }
}

fn end(span: &Span) -> Timestamp {
    span.until.unwrap_or(Timestamp::MAX)
}

fn span_between(condition: Condition, since: Timestamp, until: Timestamp) -> Span {
    let until = if until == Timestamp::MAX {
        None
    } else {
        Some(until)
    };
    Span {
        condition,
        since,
        until,
    }
}
