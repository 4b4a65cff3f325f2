//! Keeps track of all incidents, and decides when a root cause opens a new one.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::alert::{Alert, SETTLING, Topic};
use super::harm::Harms;
use super::incident::{Delivery, Incident};
use super::nomad_outage::NomadOutage;
use super::open_incident::OpenIncident;
use super::problems::Problems;
use crate::code::Code;
use crate::diagnosis::causes::{self, Cause};
use crate::diagnosis::rule_for;
use crate::names::Name;
use crate::report::Report;

/// Causes of one code, such as several dead nodes, share an alert. It waits until this long has
/// passed without a new one.
const GROUP_WAIT: SignedDuration = SignedDuration::from_secs(20);
/// The alert waits no longer than this, however many causes keep coming.
const MAX_GROUP_WAIT: SignedDuration = SignedDuration::from_secs(90);
/// Urgent causes of one code are alerted at once, but at most twice in this time.
const URGENT_PERIOD: SignedDuration = SignedDuration::from_secs(60);

/// What has been alerted, and what is about to be. It is stored, so that a restart repeats no
/// alert.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alerts {
    /// The root causes that have no incident yet, by `trouble_id`, and since when.
    #[serde(rename = "rising")]
    pending: BTreeMap<Name, Timestamp>,
    /// The open incidents, oldest first.
    ongoing: Vec<OpenIncident>,
    #[serde(rename = "blindness")]
    nomad_outage: NomadOutage,
    /// Incidents that have ended wait here until the server has stored them.
    pub ended: Vec<Incident>,
}

impl Alerts {
    /// The incidents that are open, and those that have ended and are not stored yet.
    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        let of_findings = self.ongoing.iter().map(|it| &it.incident);
        let of_nomad = self.nomad_outage.open.iter().map(|(incident, _)| incident);
        of_findings.chain(of_nomad).chain(&self.ended)
    }

    /// The last alert of each open incident that is not muted, with its harm to namespaces.
    pub fn firing(&self) -> impl Iterator<Item = (&Alert, Option<&Harms>)> {
        let unmuted = self.ongoing.iter().filter(|it| !it.is_paused_by_mute);
        let of_nomad = self
            .nomad_outage
            .open
            .iter()
            .map(|(_, alert)| (alert, None));
        unmuted
            .map(|it| (&it.last_alert, Some(&it.harms)))
            .chain(of_nomad)
    }

    fn incidents_mut(&mut self) -> impl Iterator<Item = &mut Incident> {
        let of_findings = self.ongoing.iter_mut().map(|it| &mut it.incident);
        let of_nomad = self
            .nomad_outage
            .open
            .iter_mut()
            .map(|(incident, _)| incident);
        of_findings.chain(of_nomad).chain(&mut self.ended)
    }

    /// Notes what became of an alert. Returns false if its incident is no longer here, so that the
    /// stored one must be changed.
    pub fn note_delivery(&mut self, alert: &Alert, delivery: Delivery) -> bool {
        let Some(incident) = self
            .incidents_mut()
            .find(|it| Some(&it.id) == alert.incident.as_ref())
        else {
            return false;
        };
        incident.note_delivery(alert, delivery);
        true
    }

    /// Whether a later step could give an alert although the report has not changed.
    pub fn is_waiting(&self, now: Timestamp) -> bool {
        !self.pending.is_empty()
            || self.nomad_outage.is_waiting()
            || self.ongoing.iter().any(|it| it.is_waiting(now))
    }

    /// Takes in the state that an earlier run stored, so that its alerts are cleared too.
    /// `last_read` is when that run last read Nomad. Where both runs have an incident under one
    /// key, the earlier run's ends without an alert.
    pub fn restore(&mut self, earlier: Self, last_read: Timestamp) {
        let mut resumed = Vec::new();
        for mut open in earlier.ongoing {
            if self
                .ongoing
                .iter()
                .any(|own| own.last_alert.finding == open.last_alert.finding)
            {
                self.ended.push(superseded(open.incident));
            } else {
                open.lose_sight(last_read);
                resumed.push(open);
            }
        }
        self.ongoing.splice(..0, resumed);
        if self.nomad_outage.open.is_none() {
            self.nomad_outage = earlier.nomad_outage.resumed(last_read);
        } else if let Some((incident, _)) = earlier.nomad_outage.open {
            self.ended.push(superseded(incident));
        }
        self.ended.extend(earlier.ended);
        self.pending.extend(earlier.pending);
    }

    /// Returns the alerts to send now. `outage` says why Nomad cannot be read. A stale report
    /// neither opens nor clears the alert of a finding.
    pub fn step(
        &mut self,
        report: &Report,
        outage: Option<&str>,
        now: Timestamp,
        grace: SignedDuration,
    ) -> Vec<Alert> {
        let mut due = Vec::new();
        let taken_ids: Vec<_> = self.incidents().map(|it| it.id.clone()).collect();
        if let Some((alert, ended)) = self
            .nomad_outage
            .step(report, outage, now, grace, &taken_ids)
        {
            due.push(alert);
            self.ended.extend(ended);
        }
        if report.stale {
            self.pending.clear();
            for open in &mut self.ongoing {
                open.lose_sight(report.facts.observed_at);
            }
            return due;
        }

        let problems = Problems::of(report, now, grace);
        let new_causes = self.assign_to_incidents(&problems);
        due.extend(
            self.ongoing
                .iter_mut()
                .filter_map(|open| open.step(&problems)),
        );
        let ended = self
            .ongoing
            .extract_if(.., |open| open.incident.ended_at.is_some());
        self.ended.extend(ended.map(|open| open.incident));

        self.note_pending(&new_causes, now);
        for group in group_by_code(new_causes) {
            for cause in causes::fold(self.due_of(group, &problems)) {
                due.push(self.open_or_recur(&cause, &problems));
            }
        }
        due
    }

    /// Adds each new root cause to the open incident that it belongs to, and returns those that
    /// belong to none. An urgent cause always gets an alert of its own.
    fn assign_to_incidents<'a>(&mut self, problems: &Problems<'a>) -> Vec<Cause<'a>> {
        let mut unassigned = Vec::new();
        let mut seen = BTreeSet::new();
        for cause in problems.causes.iter().filter(|it| it.is_problem()) {
            let is_repeated = !seen.insert(&cause.root.trouble_id);
            if is_repeated || self.ongoing.iter().any(|open| open.has_root(cause.root)) {
                continue;
            }
            if rule_for(cause.root.code).is_urgent() {
                unassigned.push(cause.clone());
            } else if let Some(open) = self
                .ongoing
                .iter_mut()
                .find(|open| open.continues_as(cause, problems))
            {
                open.add_roots(cause, problems.now);
            } else if let Some(open) = self.incident_to_join(cause, problems) {
                open.join(cause, problems.now);
            } else {
                unassigned.push(cause.clone());
            }
        }
        unassigned
    }

    /// The latest incident with causes of the same code, if enough of them have just come to count
    /// as one event.
    fn incident_to_join(
        &mut self,
        cause: &Cause,
        problems: &Problems,
    ) -> Option<&mut OpenIncident> {
        let code = cause.root.code;
        let recent: usize = self
            .ongoing
            .iter()
            .map(|open| open.joinable_roots(code, problems))
            .sum();
        if recent + 1 < cause.fold_threshold()? {
            return None;
        }
        self.ongoing
            .iter_mut()
            .rfind(|open| open.joinable_roots(code, problems) > 0)
    }

    /// Starts the wait for each of these causes that has none, and ends it for those that are gone.
    fn note_pending(&mut self, causes: &[Cause], now: Timestamp) {
        let earlier = std::mem::take(&mut self.pending);
        for cause in causes {
            let id = &cause.root.trouble_id;
            self.pending
                .insert(id.clone(), earlier.get(id).copied().unwrap_or(now));
        }
    }

    /// The causes of one group that are to be alerted now.
    fn due_of<'a>(&self, mut group: Vec<Cause<'a>>, problems: &Problems) -> Vec<Cause<'a>> {
        let Problems { now, grace, .. } = *problems;
        let code = group[0].root.code;
        if rule_for(code).is_urgent() {
            return if self.recent_alerts(code, now) < 2 {
                group
            } else {
                Vec::new()
            };
        }
        // From this size on, the group is one event with one alert.
        let event_size = group[0].fold_threshold().unwrap_or(usize::MAX);
        let waited = |cause: &Cause| now.duration_since(self.pending[&cause.root.trouble_id]);
        let has_stopped_growing = group.iter().all(|it| waited(it) >= GROUP_WAIT)
            || group.iter().any(|it| waited(it) >= MAX_GROUP_WAIT);
        // A group also waits when one more cause would make it an event.
        if group.len() + 1 >= event_size && !has_stopped_growing {
            return Vec::new();
        }
        // The grace period is checked here too, because a few rules apply none of their own.
        let has_lasted = |cause: &Cause| {
            waited(cause) >= SETTLING && now.duration_since(cause.root.since) >= grace
        };
        if group.len() < event_size || !group.iter().any(has_lasted) {
            group.retain(has_lasted);
        }
        group
    }

    /// At how many moments within [`URGENT_PERIOD`] alerts of that code were sent.
    fn recent_alerts(&self, code: Code, now: Timestamp) -> usize {
        let moments: BTreeSet<_> = self
            .ongoing
            .iter()
            .map(|open| &open.last_alert)
            .filter(|it| {
                it.code == Topic::Finding(code) && now.duration_since(it.at) < URGENT_PERIOD
            })
            .map(|it| it.at)
            .collect();
        moments.len()
    }

    fn open_or_recur(&mut self, cause: &Cause, problems: &Problems) -> Alert {
        for root in cause.roots() {
            self.pending.remove(&root.trouble_id);
        }
        // A receiver would take two incidents under one key for one, and the first to clear would
        // clear both.
        if let Some(open) = self
            .ongoing
            .iter_mut()
            .find(|open| open.last_alert.finding == cause.root.id)
        {
            return open.alert_recurrence(cause, problems);
        }
        let open = self.open_incident(Alert::of_cause(cause, problems.now));
        open.add_roots(cause, problems.now);
        open.note_alerted(cause, problems);
        open.last_alert.clone()
    }

    fn open_incident(&mut self, mut first: Alert) -> &mut OpenIncident {
        let incident = Incident::opened_by(&mut first, |id| self.incidents().any(|it| it.id == id));
        self.ongoing.push(OpenIncident::new(incident, first));
        self.ongoing.last_mut().expect("it was just added")
    }
}

/// Groups the causes that could share an alert. A cause that never shares one is a group of its
/// own. No group is empty.
fn group_by_code(causes: Vec<Cause<'_>>) -> Vec<Vec<Cause<'_>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for cause in causes {
        let key = match cause.fold_threshold() {
            Some(_) => (cause.root.code, None),
            None => (cause.root.code, Some(&cause.root.id)),
        };
        groups.entry(key).or_default().push(cause);
    }
    groups.into_values().collect()
}

/// Ends an incident at its last alert, because a later incident has taken over its key.
fn superseded(incident: Incident) -> Incident {
    Incident {
        ended_at: incident.turns.last().map(|last| last.at),
        causes: Vec::new(),
        ..incident
    }
}
