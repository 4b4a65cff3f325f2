//! Follows one open incident from cause to cause, decides when a change is worth another alert, and
//! ends the incident when all of its causes are over.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::alert::{Alert, Event, SETTLING, Topic};
use super::harm::Harms;
use super::incident::Incident;
use super::problems::Problems;
use crate::code::Code;
use crate::diagnosis::causes::{self, Cause};
use crate::diagnosis::{Finding, Flag, mutes, rule_for};
use crate::names::{Kind, Name, Ref};

/// The most findings that an incident keeps track of.
const MAX_FINDINGS: usize = 300;
/// A cause that turns up behind the alerted one is worth an alert when it has this many times as
/// many findings.
const SPREAD_FACTOR: usize = 2;
/// A cause that comes within this time of the last one of its code is a part of the same event.
const JOIN_WINDOW: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct OpenIncident {
    pub incident: Incident,
    #[serde(rename = "told")]
    pub last_alert: Alert,
    /// The root causes that the incident has had and that are not over, by `trouble_id`.
    roots: BTreeMap<Name, Root>,
    /// The [`problem_key`] of each finding that the incident has had.
    #[serde(rename = "kin")]
    problem_keys: BTreeSet<Name>,
    #[serde(rename = "named")]
    alerted: Alerted,
    /// The writers, nodes and volumes that the alerts of its urgent causes have named. It is `None`
    /// in an incident that was stored without them, until a report shows who they are.
    alerted_parties: Option<BTreeSet<String>>,
    /// The largest number of findings so far. The incident's `impact` is from that moment.
    most_findings: usize,
    /// All of its causes were muted after the last alert, so it is alerted again when a mute ends.
    #[serde(rename = "was_muted")]
    pub is_paused_by_mute: bool,
    /// The change that will be alerted if it lasts, and when it was first seen.
    pending: Option<(Event, Timestamp)>,
    /// When the last cause joined that no alert has named yet.
    #[serde(default)]
    joined_at: Option<Timestamp>,
    #[serde(default)]
    pub harms: Harms,
}

/// What the last alert covered: the [`problem_key`] of each root cause that it named, and its
/// number of findings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Alerted(BTreeSet<Name>, usize);

impl Alerted {
    fn names(&self, finding: &Finding) -> bool {
        self.0.contains(&problem_key(finding))
    }

    fn is_much_smaller_than(&self, cause: &Cause) -> bool {
        cause.findings().count() > self.1.saturating_mul(SPREAD_FACTOR).saturating_add(2)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Root {
    code: Code,
    subject: Ref,
    seen_first: Timestamp,
    /// Since when fresh reports have lacked this cause.
    gone_since: Option<Timestamp>,
    /// When csiwatch lost sight of this cause, if it has not seen the cause since.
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

    /// Time in which a cause cannot be seen does not count towards its end.
    fn lose_sight(&mut self, at: Timestamp) {
        let gone_since = self.gone_since.take();
        self.last_seen.get_or_insert(gone_since.unwrap_or(at));
    }

    /// Notes whether the cause is in this report, and returns whether it has been gone for long
    /// enough to be over.
    fn update(&mut self, trouble_id: &Name, problems: &Problems) -> bool {
        let Problems {
            report, now, grace, ..
        } = *problems;
        if problems.findings.contains_key(trouble_id) {
            self.gone_since = None;
            self.last_seen = None;
            return false;
        }
        if report.cannot_tell(self.code, &self.subject) {
            self.lose_sight(now);
            return false;
        }
        let gone_since = *self.gone_since.get_or_insert(now);
        let wait = mutes::time_to_clear(report, &self.subject, grace).saturating_add(SETTLING);
        now.duration_since(gone_since) >= wait
    }
}

/// A key that is the same for findings that an operator sees as one problem. A claim that is not
/// released passes through several codes.
fn problem_key(finding: &Finding) -> Name {
    if rule_for(finding.code).has(Flag::StuckClaim) {
        Finding::id_of(Code::ClaimStale, &finding.subject)
    } else {
        finding.trouble_id.clone()
    }
}

/// The objects that the cause's urgent findings name in their summaries.
fn urgent_parties<'a>(cause: &'a Cause) -> impl Iterator<Item = String> + 'a {
    let urgent = cause.roots().filter(|it| rule_for(it.code).is_urgent());
    urgent.flat_map(|it| it.summary.refs()).map(Ref::stored_key)
}

impl OpenIncident {
    pub fn new(incident: Incident, first_alert: Alert) -> Self {
        Self {
            incident,
            last_alert: first_alert,
            roots: BTreeMap::new(),
            problem_keys: BTreeSet::new(),
            alerted: Alerted::default(),
            alerted_parties: Some(BTreeSet::new()),
            most_findings: 0,
            is_paused_by_mute: false,
            pending: None,
            joined_at: None,
            harms: Harms::default(),
        }
    }

    pub fn has_root(&self, finding: &Finding) -> bool {
        self.roots.contains_key(&finding.trouble_id)
    }

    /// Whether that cause belongs to this incident: it has turned up behind one of the incident's
    /// root causes, or it is what is left now that they are all gone.
    pub fn continues_as(&self, cause: &Cause, problems: &Problems) -> bool {
        if cause.effects.iter().any(|it| self.has_root(it)) {
            return true;
        }
        let roots_are_gone = self
            .roots
            .keys()
            .all(|id| !problems.findings.contains_key(id));
        roots_are_gone
            && cause
                .findings()
                .take(MAX_FINDINGS)
                .any(|it| self.problem_keys.contains(&problem_key(it)))
    }

    pub fn add_roots(&mut self, cause: &Cause, now: Timestamp) {
        for finding in cause.roots() {
            let root = Root::new(finding.code, finding.subject.clone(), now);
            self.roots.entry(finding.trouble_id.clone()).or_insert(root);
        }
    }

    /// How many root causes of that code the incident has, if another could join them. That is so
    /// while the latest is recent and none is of another code, caused by something else or muted.
    /// Otherwise zero.
    pub fn joinable_roots(&self, code: Code, problems: &Problems) -> usize {
        let is_recent = |it: &Root| problems.now.duration_since(it.seen_first) < JOIN_WINDOW;
        if self.incident.code != Topic::Finding(code) || !self.roots.values().any(is_recent) {
            return 0;
        }
        let present: Vec<_> = self
            .roots
            .keys()
            .filter_map(|id| problems.findings.get(id))
            .collect();
        let are_alike = present
            .iter()
            .all(|it| it.code == code && it.caused_by.is_none() && it.muted.is_none());
        if are_alike { present.len() } else { 0 }
    }

    /// Takes in another cause of the same code, to be named in a later alert.
    pub fn join(&mut self, cause: &Cause, now: Timestamp) {
        self.add_roots(cause, now);
        self.joined_at = Some(now);
    }

    /// Notes that `last_alert` describes that cause.
    pub fn note_alerted(&mut self, cause: &Cause, problems: &Problems) {
        self.harms.note_alerted(cause, problems.report);
        self.last_alert
            .namespaces
            .extend(self.harms.by_namespace.keys().cloned());
        self.alerted = Alerted(
            cause.roots().map(problem_key).collect(),
            cause.findings().count(),
        );
        self.alerted_parties
            .get_or_insert_default()
            .extend(urgent_parties(cause));
        self.is_paused_by_mute = false;
        self.pending = None;
        self.joined_at = None;
        self.incident.causes = cause
            .roots()
            .take(MAX_FINDINGS)
            .map(|it| it.id.to_string())
            .collect();
        self.record(cause);
    }

    fn alert(&mut self, event: Event, cause: &Cause, problems: &Problems) -> Alert {
        self.last_alert = self
            .last_alert
            .followed_by(event, Alert::of_cause(cause, problems.now));
        self.incident.note_message(&self.last_alert);
        self.note_alerted(cause, problems);
        self.last_alert.clone()
    }

    /// For when Nomad has not been read since `last_read`. No change counts as having lasted
    /// through that time.
    pub fn lose_sight(&mut self, last_read: Timestamp) {
        self.harms.lose_sight();
        self.pending = None;
        for root in self.roots.values_mut() {
            root.lose_sight(last_read.max(root.seen_first));
        }
    }

    /// Whether the passing of time alone could make an alert due.
    pub fn is_waiting(&self, now: Timestamp) -> bool {
        let is_unsettled = |it: &Root| {
            it.gone_since.is_some() || now.duration_since(it.seen_first) <= SETTLING * 2
        };
        self.pending.is_some()
            || self.harms.is_waiting()
            || self.joined_at.is_some()
            || self.roots.values().any(is_unsettled)
    }

    /// Brings the incident up to date, and returns the alert that is due. If that is `cleared`, the
    /// incident has ended.
    pub fn step(&mut self, problems: &Problems) -> Option<Alert> {
        let now = problems.now;
        let over = self.remove_roots_that_are_over(problems);
        if self.roots.is_empty() {
            return Some(self.end(&over, now));
        }
        self.incident.causes = self.present_root_causes(problems);
        let causes = self.own_causes(problems);
        self.harms.update(&causes, problems);
        if self.alerted_parties.is_none() {
            self.alerted_parties = Some(causes.iter().flat_map(urgent_parties).collect());
        }
        for cause in &causes {
            if now.duration_since(self.roots[&cause.root.trouble_id].seen_first) >= SETTLING {
                self.record(cause);
            }
        }

        let worst = causes
            .iter()
            .filter(|it| it.is_problem())
            .min_by_key(|it| (it.severity(), !self.has_new_party(it)));
        if worst.is_none() && !causes.is_empty() {
            self.is_paused_by_mute = true;
        }
        if let Some(worst) = worst
            && let Some((event, delay)) = self.change(worst, &causes, problems)
        {
            return self.alert_once_lasted(event, delay, worst, problems);
        }
        self.pending = None;
        self.joined_at
            .take_if(|at| now.duration_since(*at) >= JOIN_WINDOW);
        None
    }

    fn remove_roots_that_are_over(&mut self, problems: &Problems) -> Vec<Root> {
        let mut over = Vec::new();
        self.roots.retain(|trouble_id, root| {
            let is_over = root.update(trouble_id, problems);
            if is_over {
                over.push(root.clone());
            }
            !is_over
        });
        over
    }

    fn alert_once_lasted(
        &mut self,
        event: Event,
        delay: SignedDuration,
        cause: &Cause,
        problems: &Problems,
    ) -> Option<Alert> {
        let now = problems.now;
        let since = match self.pending {
            Some((pending, since)) if pending == event => since,
            _ => now,
        };
        if now.duration_since(since) < delay {
            self.pending = Some((event, since));
            return None;
        }
        Some(self.alert(event, cause, problems))
    }

    /// Ends the incident at the time when the last of those root causes went.
    fn end(&mut self, over: &[Root], now: Timestamp) -> Alert {
        let ended_at = over
            .iter()
            .filter_map(|it| it.gone_since)
            .max()
            .unwrap_or(now);
        let last_seen = over
            .iter()
            .filter_map(|it| it.last_seen.or(it.gone_since))
            .max();
        let not_before = last_seen.filter(|at| *at < ended_at);
        self.incident
            .end(&self.last_alert, ended_at, not_before, now)
    }

    /// Alerts that the cause after which the incident is named has come back. If another of the
    /// incident's causes is worse, the alert describes that one, so that the incident does not seem
    /// to have eased.
    pub fn alert_recurrence(&mut self, cause: &Cause, problems: &Problems) -> Alert {
        self.add_roots(cause, problems.now);
        let causes = self.own_causes(problems);
        let worse = causes
            .iter()
            .filter(|it| it.is_problem() && it.severity() < cause.severity())
            .min_by_key(|it| it.severity());
        self.alert(Event::Worsened, worse.unwrap_or(cause), problems)
    }

    /// The IDs of the findings that are now at the root of the incident's own.
    fn present_root_causes(&self, problems: &Problems) -> Vec<String> {
        let present = self.roots.keys().filter_map(|id| problems.findings.get(id));
        let roots: BTreeSet<_> = present
            .map(|it| &causes::root_of(&problems.report.findings, it).id)
            .collect();
        roots
            .into_iter()
            .take(MAX_FINDINGS)
            .map(Name::to_string)
            .collect()
    }

    fn own_causes<'a>(&self, problems: &Problems<'a>) -> Vec<Cause<'a>> {
        let own = problems.causes.iter().filter(|it| self.has_root(it.root));
        causes::fold_all(own.cloned().collect())
    }

    /// How the incident differs from its last alert, and how long that must last to be worth
    /// another.
    fn change(
        &self,
        worst: &Cause,
        causes: &[Cause],
        problems: &Problems,
    ) -> Option<(Event, SignedDuration)> {
        if self.is_paused_by_mute {
            return Some((Event::Unmuted, SETTLING));
        }
        if worst.severity() < self.last_alert.severity {
            return Some((Event::Worsened, SETTLING));
        }
        if self.is_larger_cause(worst)
            || self.joined_causes_are_due(worst, problems.now)
            || self.has_new_party(worst)
        {
            return Some((Event::Changed, SETTLING));
        }
        // A cause that cannot be seen now may be as bad as it was.
        if self
            .roots
            .values()
            .any(|it| problems.report.cannot_tell(it.code, &it.subject))
        {
            return None;
        }
        // An improvement waits for a grace period, so that a repair in progress sends no alerts.
        let delay = problems.grace.saturating_add(SETTLING);
        // An incident can be critical through an effect alone, which a gap would hide.
        if worst.severity() > self.last_alert.severity && !problems.report.may_lack_findings() {
            return Some((Event::Eased, delay));
        }
        if !causes
            .iter()
            .flat_map(Cause::findings)
            .any(|it| self.alerted.names(it))
        {
            return Some((Event::Changed, delay));
        }
        // A receiver that routes by namespace must hear of each. Those of one minute share a message.
        let mut affected = self.harms.by_namespace.keys();
        if affected.any(|it| !self.last_alert.namespaces.contains(it)) {
            return Some((Event::Changed, JOIN_WINDOW));
        }
        None
    }

    /// Whether the last alert turns out to have named only a small part of that cause.
    fn is_larger_cause(&self, cause: &Cause) -> bool {
        if cause.roots().any(|it| self.alerted.names(it)) {
            return false;
        }
        // A plugin or a node threatens more than was alerted, however little follows from it so
        // far.
        let is_shared = matches!(cause.root.subject.kind, Kind::Plugin | Kind::Node)
            && cause.findings().any(|it| self.alerted.names(it));
        is_shared || self.alerted.is_much_smaller_than(cause)
    }

    /// An urgent finding stays until someone answers for it. If it names another writer or node
    /// meanwhile, data is being damaged anew.
    fn has_new_party(&self, cause: &Cause) -> bool {
        let Some(alerted) = &self.alerted_parties else {
            return false;
        };
        urgent_parties(cause).any(|it| !alerted.contains(&it))
    }

    /// Causes that have joined are alerted when no more come. While they keep coming, they are
    /// alerted each time that they double.
    fn joined_causes_are_due(&self, cause: &Cause, now: Timestamp) -> bool {
        let Some(joined_at) = self.joined_at else {
            return false;
        };
        let is_due = now.duration_since(joined_at) >= JOIN_WINDOW
            || self.alerted.is_much_smaller_than(cause);
        is_due && !cause.roots().all(|it| self.alerted.names(it))
    }

    /// Adds the cause to the incident's record.
    fn record(&mut self, cause: &Cause) {
        self.incident.note_cause(cause);
        let room = MAX_FINDINGS.saturating_sub(self.problem_keys.len());
        self.problem_keys
            .extend(cause.findings().take(room).map(problem_key));
        let findings = cause.findings().count();
        if findings > self.most_findings {
            self.most_findings = findings;
            self.incident.impact = cause.impact();
        }
    }
}
