//! A muted finding stays visible, and leaves the verdict and the alerts. So do its effects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::causes;
use super::finding::Finding;
use crate::clock::Clock;
use crate::code::{Code, Severity};
use crate::health::Health;
use crate::memory::{EndedMute, Memory, Mute, MuteEnding, Muted};
use crate::names::{Kind, Ref};
use crate::state::State;
use crate::table::Table;

/// How long the end of a mute waits for a data folder that cannot be written.
const ENDING_KEPT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// How long a finding must be gone to have cleared. If its subject has broken again, it needs a grace period to come back.
pub(crate) fn calm(state: &State, subject: &Ref, grace: SignedDuration) -> SignedDuration {
    let is_ill = state
        .find(subject)
        .is_some_and(|(_, health)| health < Health::Healthy);
    if is_ill {
        grace.saturating_mul(2)
    } else {
        grace
    }
}

/// A mute of the finding as it is now.
pub fn cover(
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
        },
        code: finding.code,
        subject: finding.subject.clone(),
        extent: extent(&covered),
        has_whole_extent: true,
    }
}

/// Allocations are left out, because a crash loop makes new ones of the same trouble.
fn extent(findings: &[&Finding]) -> BTreeSet<String> {
    findings
        .iter()
        .flat_map(|it| it.touches())
        .filter(|it| it.kind != Kind::Allocation)
        .map(Ref::stored_key)
        .collect()
}

/// Marks the muted findings. Returns the mutes that hold, and those that have lately ended.
pub(crate) fn apply(
    findings: &mut Table<Finding>,
    state: &State,
    earlier: &Memory,
    clock: &Clock,
    cannot_tell: impl Fn(Code, &Ref) -> bool,
) -> (BTreeMap<String, Mute>, Vec<EndedMute>) {
    let (mut kept, mut marks, mut ended) = (
        BTreeMap::new(),
        BTreeMap::new(),
        earlier.ended_mutes.clone(),
    );
    ended.retain(|it| clock.now.duration_since(it.at) < ENDING_KEPT);
    for (id, mute) in &earlier.mutes {
        let (covered, mut mute) = (causes::with_effects(findings, id), mute.clone());
        if !mute.has_whole_extent && !covered.is_empty() {
            mute.extent.extend(extent(&covered));
            mute.has_whole_extent = true;
        }
        let accepted = mute.muted.severity;
        let is_gone = covered
            .iter()
            .all(|it| it.severity == Severity::Info && accepted != Severity::Info)
            && !cannot_tell(mute.code, &mute.subject);
        // Its alert waits a moment longer, so no mute outlives the message that says it has cleared.
        let has_cleared = || {
            clock.has_passed(
                clock.since(format!("repaired/{id}"), None),
                calm(state, &mute.subject, clock.grace),
            )
        };
        let ending = match () {
            () if clock.has_passed(mute.muted.until, SignedDuration::ZERO) => {
                Some(MuteEnding::Expired)
            }
            () if covered.iter().any(|it| it.severity < accepted)
                || !extent(&covered).is_subset(&mute.extent) =>
            {
                Some(MuteEnding::Worse)
            }
            () => (is_gone && has_cleared()).then_some(MuteEnding::Cleared),
        };
        if let Some(why) = ending {
            let id = format!("{:024x}{:08x}", clock.now.as_nanosecond(), ended.len());
            ended.push(EndedMute {
                id,
                code: mute.code,
                subject: mute.subject,
                at: clock.now,
                why,
            });
            continue;
        }
        let mut shared = BTreeMap::new();
        for finding in covered {
            let own = causes::chain(findings, finding)
                .find(|it| it.trouble_id == *id)
                .unwrap_or(finding);
            let mark = shared.entry(&own.id).or_insert_with(|| {
                Arc::new(Muted {
                    finding: own.id.to_string(),
                    ..mute.muted.clone()
                })
            });
            marks.insert(finding.id.clone(), mark.clone());
        }
        kept.insert(id.clone(), mute);
    }
    // A node that is down is a finding only for what follows from it, so it is accepted once all of that is.
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for effect in findings.iter().filter(|_| !marks.is_empty()) {
        let node = effect
            .caused_by
            .as_ref()
            .and_then(|id| findings.get(id))
            .filter(|it| it.code == Code::NodeDown);
        node.into_iter().for_each(|node| {
            by_node
                .entry(&node.id)
                .or_default()
                .push(marks.get(&effect.id).cloned())
        });
    }
    for (node, effects) in by_node {
        if let Some(muted) = effects
            .into_iter()
            .collect::<Option<Vec<_>>>()
            .and_then(|mut all| all.pop())
        {
            marks.entry(node.clone()).or_insert(muted);
        }
    }
    findings.update_where(
        |it| marks.contains_key(&it.id),
        |it| it.muted = marks.get(&it.id).cloned(),
    );
    (kept, ended)
}

/// The health of each plugin and volume, but for those whose trouble a muted finding accounts for.
pub(crate) fn unexcused<'a>(
    state: &'a State,
    findings: &'a Table<Finding>,
) -> impl Iterator<Item = (&'a Ref, Health)> {
    let mut accepted = BTreeMap::<&Ref, Health>::new();
    for (finding, muted) in findings
        .iter()
        .filter_map(|it| Some((it, it.muted.as_ref()?)))
    {
        for object in finding.afflicts() {
            let worst = accepted.entry(object).or_insert(Health::Healthy);
            *worst = muted.severity.ceiling().min(*worst);
        }
    }
    let plugins = state.plugins.iter().map(|it| (&it.this, it.health, None));
    // Degraded controllers degrade every volume, with no finding on any.
    let volumes = state.volumes.iter().map(|it| {
        let by_plugin_alone =
            it.health == Health::Degraded && it.claims.iter().all(|claim| claim.state.is_normal());
        (&it.this, it.health, by_plugin_alone.then_some(&it.plugin))
    });
    plugins
        .chain(volumes)
        .filter_map(move |(object, health, plugin)| {
            let is_accepted = |it: &Ref| accepted.get(it).is_some_and(|worst| *worst <= health);
            let is_excused = health != Health::Unknown
                && (is_accepted(object) || plugin.is_some_and(is_accepted));
            (!is_excused).then_some((object, health))
        })
}
