//! A muted finding stays visible, and leaves the verdict and the alerts. So do its effects.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::clock::Clock;
use crate::finding::{Code, Finding, Severity};
use crate::list::Table;
use crate::{Health, Kind, Ref, Report, causes};

/// A finding that comes back later than this is a new incident.
const REPAIRED: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mute {
    #[serde(flatten)]
    pub muted: Muted,
    code: Code,
    subject: Ref,
    /// The objects that it touched when it was muted. One more, and it has got worse.
    extent: BTreeSet<String>,
}

/// What a finding says of its mute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Muted {
    /// The ID of the finding that was muted: this one, or a cause of it.
    pub finding: String,
    pub reason: String,
    pub by: String,
    pub until: Timestamp,
    /// The worst that was accepted.
    pub severity: Severity,
}

impl Mute {
    pub fn new(findings: &Table<Finding>, finding: &Finding, reason: String, by: String, until: Timestamp) -> Self {
        let covered = causes::with_effects(findings, &finding.thread);
        let severity = covered.iter().map(|it| it.severity).fold(finding.severity, Severity::min);
        Self {
            muted: Muted { finding: finding.id.clone(), reason, by, until, severity },
            code: finding.code,
            subject: finding.subject.clone(),
            extent: extent(&covered),
        }
    }

    fn holds_for(&self, covered: &[&Finding]) -> bool {
        covered.iter().all(|it| it.severity >= self.muted.severity) && extent(covered).is_subset(&self.extent)
    }
}

/// Allocations are left out, because a crash loop makes new ones of the same trouble.
fn extent(findings: &[&Finding]) -> BTreeSet<String> {
    findings.iter().flat_map(|it| it.touches()).filter(|it| it.kind != Kind::Allocation).map(Ref::path).collect()
}

/// Marks the muted findings, and returns the mutes that have not expired, got worse, or outlived their finding.
pub(crate) fn apply(report: &mut Report, mutes: &BTreeMap<String, Mute>, clock: &Clock) -> BTreeMap<String, Mute> {
    let (mut kept, mut marks) = (BTreeMap::new(), BTreeMap::new());
    for (thread, mute) in mutes.iter().filter(|(_, mute)| !clock.has_passed(mute.muted.until, SignedDuration::ZERO)) {
        let covered = causes::with_effects(&report.findings, thread);
        let is_gone = covered.is_empty() && !report.cannot_tell(mute.code, &mute.subject);
        if mute.holds_for(&covered)
            && !(is_gone && clock.has_passed(clock.since(format!("repaired/{thread}"), None), REPAIRED))
        {
            for finding in covered {
                let own = causes::chain(&report.findings, finding).find(|it| it.thread == *thread).unwrap_or(finding);
                marks.insert(finding.id.clone(), Muted { finding: own.id.clone(), ..mute.muted.clone() });
            }
            kept.insert(thread.clone(), mute.clone());
        }
    }
    report.findings.update(|finding| finding.muted = marks.remove(&finding.id));
    kept
}

/// The health of each plugin and volume, but for those whose trouble a muted finding accounts for.
pub(crate) fn unexcused(report: &Report) -> impl Iterator<Item = (&Ref, Health)> {
    let mut accepted = BTreeMap::<&Ref, Health>::new();
    for (finding, muted) in report.findings.iter().filter_map(|it| Some((it, it.muted.as_ref()?))) {
        // A volume's finding names its plugin without saying anything against it.
        for object in finding.touches().filter(|it| it.kind != Kind::Plugin || **it == finding.subject) {
            let worst = accepted.entry(object).or_insert(Health::Healthy);
            *worst = muted.severity.health().min(*worst);
        }
    }
    let plugins = report.plugins.iter().map(|it| (&it.this, it.health, None));
    // Degraded controllers degrade every volume, with no finding on any.
    let volumes = report.volumes.iter().map(|it| {
        let by_plugin_alone = it.health == Health::Degraded && it.claims.iter().all(|claim| claim.state.is_normal());
        (&it.this, it.health, by_plugin_alone.then_some(&it.plugin))
    });
    plugins.chain(volumes).filter_map(move |(object, health, plugin)| {
        let is_accepted = |it: &Ref| accepted.get(it).is_some_and(|worst| *worst <= health);
        let is_excused = health != Health::Unknown && (is_accepted(object) || plugin.is_some_and(is_accepted));
        (!is_excused).then_some((object, health))
    })
}
