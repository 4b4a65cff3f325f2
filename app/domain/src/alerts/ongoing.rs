//! One open incident, followed from cause to cause until all of them are over.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::alert::{Alert, Event, SETTLING, Topic};
use super::incident::Incident;
use crate::code::{Code, Severity};
use crate::diagnosis::causes::{self, Cause};
use crate::diagnosis::{Finding, mutes};
use crate::names::{Kind, Name, Ref};
use crate::report::Report;
use crate::table::HashMap;

const MOST_KIN: usize = 300;
/// A cause that turns up behind what was told is news when this many times as much follows from it.
const SPREAD: usize = 2;
/// A cause that comes within this time of the last that was alike is a part of the same event.
const JOINING: SignedDuration = SignedDuration::from_secs(60);

/// One step's view of the cluster.
pub(super) struct Look<'a> {
    pub report: &'a Report,
    /// Those that are or could be problems, worst first.
    pub causes: Vec<Cause<'a>>,
    /// By `trouble_id`, each finding under one of them.
    findings: HashMap<&'a Name, &'a Finding>,
    pub now: Timestamp,
    pub grace: SignedDuration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Ongoing {
    pub incident: Incident,
    pub told: Alert,
    /// By `trouble_id`, the root causes that it has had, and that are not over.
    roots: BTreeMap<Name, Root>,
    /// The [`kin`] of what it has had among its findings.
    kin: BTreeSet<Name>,
    /// That of the root causes that the last message named, and how many findings it stood for.
    named: (BTreeSet<Name>, usize),
    most_findings: usize,
    /// It is news again when it comes back.
    was_muted: bool,
    /// What is to be told if it lasts, and since when that is so.
    pending: Option<(Event, Timestamp)>,
    /// When the last cause joined it that no message has named yet.
    #[serde(default)]
    joined_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Root {
    code: Code,
    subject: Ref,
    seen_first: Timestamp,
    gone_since: Option<Timestamp>,
    /// csiwatch lost sight of the cluster then, and has not seen this cause since.
    #[serde(default)]
    last_seen: Option<Timestamp>,
}

impl Root {
    fn new(code: Code, subject: Ref, seen_first: Timestamp) -> Self {
        Self {
            code,
            subject,
            seen_first,
            gone_since: None,
            last_seen: None,
        }
    }
}

/// The same for findings that are one trouble to an operator. A claim that stays goes by several codes.
fn kin(finding: &Finding) -> Name {
    use Code::*;
    match finding.code {
        UnmountFailed | ReleaseFailing | ClaimOrphaned | ClaimStale | ClaimUnreachable => {
            Finding::id_of(ClaimStale, &finding.subject)
        }
        _ => finding.trouble_id.clone(),
    }
}

impl<'a> Look<'a> {
    pub fn new(report: &'a Report, now: Timestamp, grace: SignedDuration) -> Self {
        let is_calm = report
            .findings
            .iter()
            .all(|it| it.severity == Severity::Info);
        let mut causes = if is_calm {
            Vec::new()
        } else {
            causes::roots(&report.findings)
        };
        causes.retain(|it| it.severity() != Severity::Info);
        let findings = causes
            .iter()
            .flat_map(Cause::findings)
            .map(|it| (&it.trouble_id, it))
            .collect();
        Self {
            report,
            causes,
            findings,
            now,
            grace,
        }
    }
}

impl Ongoing {
    pub fn new(incident: Incident, told: Alert) -> Self {
        let (roots, kin, named, most_findings, was_muted, pending, joined_at) = Default::default();
        Self {
            incident,
            told,
            roots,
            kin,
            named,
            most_findings,
            was_muted,
            pending,
            joined_at,
        }
    }

    /// For one that an earlier version told of.
    pub fn resume(&mut self, trouble_id: Name, code: Code, subject: Ref, was_muted: bool) {
        self.named = (
            [
                trouble_id.clone(),
                Finding::id_of(Code::ClaimStale, &subject),
            ]
            .into(),
            usize::MAX,
        );
        self.roots
            .insert(trouble_id, Root::new(code, subject, self.told.at));
        self.was_muted = was_muted;
    }

    pub fn has_root(&self, finding: &Finding) -> bool {
        self.roots.contains_key(&finding.trouble_id)
    }

    /// Whether that cause has turned up behind it, or is what is left of it.
    pub fn goes_on_as(&self, cause: &Cause, look: &Look) -> bool {
        let is_orphaned = || self.roots.keys().all(|it| !look.findings.contains_key(it));
        cause.effects.iter().any(|it| self.has_root(it))
            || is_orphaned()
                && cause
                    .findings()
                    .take(MOST_KIN)
                    .any(|it| self.kin.contains(&kin(it)))
    }

    pub fn adopt(&mut self, cause: &Cause, now: Timestamp) {
        for it in cause.roots() {
            self.roots.entry(it.trouble_id.clone()).or_insert(Root::new(
                it.code,
                it.subject.clone(),
                now,
            ));
        }
    }

    /// How many root causes of that code it has, if it has no others and more may still be coming.
    pub fn recent_alike(&self, code: Code, look: &Look) -> usize {
        let is_recent = |it: &Root| look.now.duration_since(it.seen_first) < JOINING;
        if self.incident.code != Topic::Finding(code) || !self.roots.values().any(is_recent) {
            return 0;
        }
        let present: Vec<_> = self
            .roots
            .keys()
            .filter_map(|id| look.findings.get(id))
            .collect();
        let are_alike = present
            .iter()
            .all(|it| it.code == code && it.caused_by.is_none() && it.muted.is_none());
        if are_alike { present.len() } else { 0 }
    }

    pub fn join(&mut self, cause: &Cause, now: Timestamp) {
        self.adopt(cause, now);
        self.joined_at = Some(now);
    }

    /// Notes that `told` speaks of that cause.
    pub fn stand_for(&mut self, cause: &Cause) {
        self.named = (cause.roots().map(kin).collect(), cause.findings().count());
        (self.was_muted, self.pending, self.joined_at) = (false, None, None);
        self.incident.causes = cause
            .roots()
            .take(MOST_KIN)
            .map(|it| it.id.to_string())
            .collect();
        self.record(cause);
    }

    fn tell(&mut self, event: Event, cause: &Cause, now: Timestamp) -> Alert {
        self.told = self.told.followed_by(event, Alert::of_cause(cause, now));
        self.incident.note_message(&self.told);
        self.stand_for(cause);
        self.told.clone()
    }

    /// Nothing has lasted through a time in which it could not be seen.
    pub fn lose_sight(&mut self, last_look: Timestamp) {
        self.pending = None;
        for root in self.roots.values_mut() {
            root.last_seen = root
                .last_seen
                .or(root.gone_since.take())
                .or(Some(last_look.max(root.seen_first)));
        }
    }

    /// Whether time alone can make it say something.
    pub fn is_waiting(&self, now: Timestamp) -> bool {
        let is_unsettled = |it: &Root| {
            it.gone_since.is_some() || now.duration_since(it.seen_first) <= SETTLING * 2
        };
        self.pending.is_some() || self.joined_at.is_some() || self.roots.values().any(is_unsettled)
    }

    /// The message that is due. After a `cleared`, the incident has its end.
    pub fn follow(&mut self, look: &Look) -> Option<Alert> {
        let now = look.now;
        let over = self.drop_what_is_over(look);
        if self.roots.is_empty() {
            let at = over
                .iter()
                .filter_map(|it| it.gone_since)
                .max()
                .unwrap_or(now);
            let not_before = over
                .iter()
                .filter_map(|it| it.last_seen.or(it.gone_since))
                .max()
                .filter(|it| *it < at);
            return Some(self.incident.end(&self.told, at, not_before, now));
        }
        let present = self.roots.keys().filter_map(|it| look.findings.get(it));
        let roots: BTreeSet<_> = present
            .map(|it| &causes::root_of(&look.report.findings, it).id)
            .collect();
        self.incident.causes = roots
            .into_iter()
            .take(MOST_KIN)
            .map(Name::to_string)
            .collect();

        let own = self.own(look);
        for cause in &own {
            if now.duration_since(self.roots[&cause.root.trouble_id].seen_first) >= SETTLING {
                self.record(cause);
            }
        }
        let worst = own
            .iter()
            .filter(|it| it.is_problem())
            .min_by_key(|it| it.severity());
        self.was_muted |= worst.is_none() && !own.is_empty();
        let news = worst.and_then(|worst| Some((worst, self.news(worst, &own, look)?)));
        let earlier = self.pending.take();
        if news.is_none() {
            self.joined_at
                .take_if(|at| now.duration_since(*at) >= JOINING);
        }
        let (worst, (event, delay)) = news?;
        let since = earlier
            .filter(|(it, _)| *it == event)
            .map_or(now, |(_, since)| since);
        self.pending = Some((event, since));
        (now.duration_since(since) >= delay).then(|| self.tell(event, worst, now))
    }

    /// The cause that it is named for is back. The message must not make it seem better than the rest of it is.
    pub fn take_back(&mut self, cause: &Cause, look: &Look) -> Alert {
        self.adopt(cause, look.now);
        let own = self.own(look);
        let worse = own
            .iter()
            .filter(|it| it.is_problem() && it.severity() < cause.severity());
        self.tell(
            Event::Worsened,
            worse.min_by_key(|it| it.severity()).unwrap_or(cause),
            look.now,
        )
    }

    fn own<'a>(&self, look: &Look<'a>) -> Vec<Cause<'a>> {
        causes::fold_all(
            look.causes
                .iter()
                .filter(|it| self.has_root(it.root))
                .cloned()
                .collect(),
        )
    }

    /// With how long it must be so. What only a repair in progress would say is not worth a message.
    fn news(&self, worst: &Cause, own: &[Cause], look: &Look) -> Option<(Event, SignedDuration)> {
        let (is_named, calm) = (
            |it: &Finding| self.named.0.contains(&kin(it)),
            look.grace.saturating_add(SETTLING),
        );
        let has_spread =
            || worst.findings().count() > self.named.1.saturating_mul(SPREAD).saturating_add(2);
        // It threatens more than what was told, however little follows from it so far.
        let is_shared = matches!(worst.root.subject.kind, Kind::Plugin | Kind::Node)
            && worst.findings().any(is_named);
        // Those that have joined are told when no more come, and while they keep coming each time that they double.
        let has_grown = self
            .joined_at
            .is_some_and(|at| look.now.duration_since(at) >= JOINING || has_spread());
        match () {
            () if self.was_muted => Some((Event::Unmuted, SETTLING)),
            () if worst.severity() < self.told.severity => Some((Event::Worsened, SETTLING)),
            () if !worst.roots().any(is_named) && (is_shared || has_spread()) => {
                Some((Event::Changed, SETTLING))
            }
            () if has_grown && !worst.roots().all(is_named) => Some((Event::Changed, SETTLING)),
            // What cannot be seen now may be as bad as it was.
            () if self
                .roots
                .values()
                .any(|it| look.report.cannot_tell(it.code, &it.subject)) =>
            {
                None
            }
            () if worst.severity() > self.told.severity => Some((Event::Eased, calm)),
            () if !own.iter().flat_map(Cause::findings).any(is_named) => {
                Some((Event::Changed, calm))
            }
            () => None,
        }
    }

    /// Returns those that it has dropped.
    fn drop_what_is_over(
        &mut self,
        Look {
            report,
            findings,
            now,
            grace,
            ..
        }: &Look,
    ) -> Vec<Root> {
        let mut over = Vec::new();
        self.roots.retain(|trouble_id, root| {
            if findings.contains_key(trouble_id) {
                (root.gone_since, root.last_seen) = (None, None);
                return true;
            } else if report.cannot_tell(root.code, &root.subject) {
                root.last_seen = root.last_seen.or(root.gone_since.take()).or(Some(*now));
                return true;
            }
            let calm = mutes::calm(report, &root.subject, *grace).saturating_add(SETTLING);
            let is_over = now.duration_since(*root.gone_since.get_or_insert(*now)) >= calm;
            if is_over {
                over.push(root.clone());
            }
            !is_over
        });
        over
    }

    fn record(&mut self, cause: &Cause) {
        self.incident.note_cause(cause);
        self.kin.extend(
            cause
                .findings()
                .take(MOST_KIN.saturating_sub(self.kin.len()))
                .map(kin),
        );
        let findings = cause.findings().count();
        if findings > self.most_findings {
            (self.most_findings, self.incident.impact) = (findings, cause.impact());
        }
    }
}
