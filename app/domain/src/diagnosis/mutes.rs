//! Applies mutes to findings, and ends the mutes that have expired or no longer fit.
//!
//! A muted finding and its effects stay visible, but count neither for the verdict nor for alerts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::causes;
use super::finding::Finding;
use super::rules::rule_for;
use crate::clock::Clock;
use crate::code::{Code, Severity};
use crate::health::Health;
use crate::memory::{EndedMute, Memory, Mute, MuteEnding, Muted};
use crate::names::{Kind, Name, Ref};
use crate::state::State;
use crate::table::Table;

/// How long the memory keeps an ended mute for the audit log, in case the data folder cannot be written.
const ENDING_KEPT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The mute of each muted finding, by the finding's ID.
type Marks = BTreeMap<Name, Arc<Muted>>;

/// How long a finding must be gone before it counts as cleared. If its subject is unhealthy again, the finding needs a
/// grace period to come back, so the wait is doubled.
pub(crate) fn time_to_clear(state: &State, subject: &Ref, grace: SignedDuration) -> SignedDuration {
    match state.find(subject) {
        Some((_, health)) if health < Health::Healthy => grace.saturating_mul(2),
        _ => grace,
    }
}

/// Makes a mute that accepts the finding and its effects as they are now.
pub fn new_mute(
    findings: &Table<Finding>,
    finding: &Finding,
    reason: String,
    by: String,
    until: Timestamp,
) -> Mute {
    let covered = causes::with_effects(findings, &finding.trouble_id);
    let severity = covered
        .iter()
        .map(|it| it.severity)
        .fold(finding.severity, Severity::min);
    Mute {
        muted: Muted {
            finding: finding.id.to_string(),
            reason,
            by,
            until,
            severity,
            maintenance: None,
        },
        code: finding.code,
        subject: finding.subject.clone(),
        extent: extent(&covered),
        has_whole_extent: true,
    }
}

/// The objects that the findings touch. A crash loop keeps making new allocations, so those count only where data is
/// being damaged. There each new allocation is a new writer.
fn extent(findings: &[&Finding]) -> BTreeSet<String> {
    let mut objects = BTreeSet::new();
    for finding in findings {
        let is_urgent = rule_for(finding.code).is_urgent();
        let touched = finding
            .touches()
            .filter(|it| is_urgent || it.kind != Kind::Allocation);
        objects.extend(touched.map(Ref::stored_key));
    }
    objects
}

/// Marks the muted findings. Returns the mutes that still hold, and those that have ended lately.
pub(crate) fn apply(
    findings: &mut Table<Finding>,
    state: &State,
    earlier: &Memory,
    clock: &Clock,
    cannot_tell: impl Fn(Code, &Ref) -> bool,
) -> (BTreeMap<String, Mute>, Vec<EndedMute>) {
    let mut kept = BTreeMap::new();
    let mut marks = Marks::new();
    let mut ended = earlier.ended_mutes.clone();
    ended.retain(|it| clock.now.duration_since(it.at) < ENDING_KEPT);
    for (id, mute) in &earlier.mutes {
        let covered = causes::with_effects(findings, id);
        let mut mute = mute.clone();
        if !mute.has_whole_extent && !covered.is_empty() {
            mute.extent.extend(extent(&covered));
            mute.has_whole_extent = true;
        }
        let why = if clock.has_passed(mute.muted.until, SignedDuration::ZERO) {
            MuteEnding::Expired
        } else if has_got_worse(&mute, &covered) {
            MuteEnding::Worse
        } else if is_gone(&mute, &covered)
            && !cannot_tell(mute.code, &mute.subject)
            && has_stayed_gone(id, &mute, state, clock)
        {
            MuteEnding::Cleared
        } else {
            mark(findings, id, &mute, &covered, &mut marks);
            kept.insert(id.clone(), mute);
            continue;
        };
        ended.push(EndedMute {
            id: format!("{:024x}{:08x}", clock.now.as_nanosecond(), ended.len()),
            code: Some(mute.code),
            subject: mute.subject,
            at: clock.now,
            why,
        });
    }
    if !marks.is_empty() {
        mark_nodes_with_only_muted_effects(findings, &mut marks);
    }
    findings.update_where(
        |it| marks.contains_key(&it.id),
        |it| it.muted = marks.get(&it.id).cloned(),
    );
    (kept, ended)
}

/// Whether the findings are more severe, or touch more objects, than the mute accepted.
fn has_got_worse(mute: &Mute, covered: &[&Finding]) -> bool {
    covered.iter().any(|it| it.severity < mute.muted.severity)
        || !extent(covered).is_subset(&mute.extent)
}

/// Whether nothing is left of what was muted. A problem that has shrunk to a note is gone too.
fn is_gone(mute: &Mute, covered: &[&Finding]) -> bool {
    if mute.muted.severity == Severity::Info {
        return covered.is_empty();
    }
    covered.iter().all(|it| it.severity == Severity::Info)
}

/// The finding's alert waits a moment longer than this, so no mute outlives the message that says it has cleared.
fn has_stayed_gone(id: &str, mute: &Mute, state: &State, clock: &Clock) -> bool {
    let gone_since = clock.since(format!("repaired/{id}"), None);
    clock.has_passed(gone_since, time_to_clear(state, &mute.subject, clock.grace))
}

/// Marks each covered finding with the ID of the muted finding that it follows from. That can differ from the ID that
/// was first muted, because one trouble can come back under new IDs.
fn mark(
    findings: &Table<Finding>,
    trouble_id: &str,
    mute: &Mute,
    covered: &[&Finding],
    marks: &mut Marks,
) {
    let mut shared = BTreeMap::new();
    for finding in covered {
        let muted = causes::chain(findings, finding)
            .find(|it| it.trouble_id == trouble_id)
            .unwrap_or(finding);
        let mark = shared.entry(&muted.id).or_insert_with(|| {
            Arc::new(Muted {
                finding: muted.id.to_string(),
                ..mute.muted.clone()
            })
        });
        marks.insert(finding.id.clone(), mark.clone());
    }
}

/// A dead node is muted once all its effects are, unless it has host volumes, which have no finding but the node's.
fn mark_nodes_with_only_muted_effects(findings: &Table<Finding>, marks: &mut Marks) {
    let mut effects_by_node = BTreeMap::<&Name, Vec<&Name>>::new();
    for effect in findings.iter() {
        if let Some(cause) = &effect.caused_by
            && findings
                .get(cause)
                .is_some_and(|it| it.code == Code::NodeDown && !it.is_related_to(Kind::HostVolume))
        {
            effects_by_node.entry(cause).or_default().push(&effect.id);
        }
    }
    for (node, effects) in effects_by_node {
        if effects.iter().all(|id| marks.contains_key(*id))
            && let Some(last) = effects.last()
        {
            let mark = marks[*last].clone();
            marks.entry(node.clone()).or_insert(mark);
        }
    }
}

/// The health of each plugin and volume, except those whose bad health a mute has accepted. No mute accepts `unknown`.
pub(crate) fn unmuted_health<'a>(
    state: &'a State,
    findings: &'a Table<Finding>,
) -> impl Iterator<Item = (&'a Ref, Health)> {
    let accepted = worst_accepted_health(findings);
    let is_accepted = |object: &Ref, health: Health| {
        health != Health::Unknown && accepted.get(object).is_some_and(|worst| *worst <= health)
    };
    let mut healths = Vec::new();
    for plugin in state.plugins.iter() {
        if !is_accepted(&plugin.this, plugin.health) {
            healths.push((&plugin.this, plugin.health));
        }
    }
    for volume in state.volumes.iter() {
        // Degraded controllers degrade every volume of their plugin, and only the plugin has a finding to mute.
        let is_degraded_by_plugin = volume.health == Health::Degraded
            && volume.claims.iter().all(|claim| claim.state.is_normal());
        let is_muted = is_accepted(&volume.this, volume.health)
            || (is_degraded_by_plugin && is_accepted(&volume.plugin, volume.health));
        if !is_muted {
            healths.push((&volume.this, volume.health));
        }
    }
    healths.into_iter()
}

fn worst_accepted_health(findings: &Table<Finding>) -> BTreeMap<&Ref, Health> {
    let mut accepted = BTreeMap::new();
    for finding in findings.iter() {
        let Some(muted) = &finding.muted else {
            continue;
        };
        for object in finding.affected() {
            let worst = accepted.entry(object).or_insert(Health::Healthy);
            *worst = muted.severity.ceiling().min(*worst);
        }
    }
    accepted
}
