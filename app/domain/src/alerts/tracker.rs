//! When a root cause becomes an incident.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::alert::{Alert, SETTLING, Topic};
use super::blindness::Blindness;
use super::incident::{Delivery, Incident};
use super::ongoing::{Look, Ongoing};
use crate::diagnosis::causes::{self, Cause};
use crate::names::Name;
use crate::report::Report;

/// Causes that are alike are told together, once no more has come for this long.
const QUIET: SignedDuration = SignedDuration::from_secs(20);
/// Or after this long, however many keep coming.
const LONGEST_HOLD: SignedDuration = SignedDuration::from_secs(90);
/// What is urgent is told at once, but no more than twice in this time.
const URGENT_PERIOD: SignedDuration = SignedDuration::from_secs(60);

/// What has been said, and what is about to be. It is stored, so that a restart repeats nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alerts {
    /// By a finding's `trouble_id`, since when it has been a root cause that nobody was told of.
    rising: BTreeMap<Name, Timestamp>,
    /// Oldest first.
    ongoing: Vec<Ongoing>,
    blindness: Blindness,
    /// They wait here until they are filed.
    pub ended: Vec<Incident>,
    /// As database format 2 has them. The next step makes an incident of each.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    open: BTreeMap<Name, ToldInFormat2>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ToldInFormat2 {
    alert: Alert,
    muted: bool,
    gone_since: Option<Timestamp>,
}

impl Alerts {
    /// Those that are open, and those that are not filed yet.
    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        let of_nomad = self.blindness.open.iter().map(|(incident, _)| incident);
        self.ongoing
            .iter()
            .map(|it| &it.incident)
            .chain(of_nomad)
            .chain(&self.ended)
    }

    /// Returns whether its incident is one of these, and not filed away.
    pub fn note_delivery(&mut self, alert: &Alert, delivery: Delivery) -> bool {
        let of_nomad = self.blindness.open.iter_mut().map(|(incident, _)| incident);
        let mut all = self
            .ongoing
            .iter_mut()
            .map(|it| &mut it.incident)
            .chain(of_nomad)
            .chain(&mut self.ended);
        all.find(|it| Some(&it.id) == alert.incident.as_ref())
            .map(|it| it.note_delivery(alert, delivery))
            .is_some()
    }

    /// Whether the same report could give another message later.
    pub fn is_waiting(&self, now: Timestamp) -> bool {
        !self.rising.is_empty()
            || !self.open.is_empty()
            || self.blindness.is_waiting()
            || self.ongoing.iter().any(|it| it.is_waiting(now))
    }

    /// Takes in what an earlier run has told, so that its end is told too. Of two under one key, the later has the last word.
    /// `last_look` is when that run last saw the cluster.
    pub fn recall(&mut self, earlier: Self, last_look: Timestamp) {
        let Self {
            rising,
            mut ongoing,
            mut blindness,
            ended,
            open,
        } = earlier;
        ongoing.iter_mut().for_each(|it| it.lose_sight(last_look));
        blindness.last_seen = blindness.open.as_ref().map(|_| last_look);
        let (superseded, kept): (Vec<_>, Vec<_>) = ongoing.into_iter().partition(|it| {
            self.ongoing
                .iter()
                .any(|own| own.told.finding == it.told.finding)
        });
        let mut superseded: Vec<_> = superseded.into_iter().map(|it| it.incident).collect();
        match self.blindness.open {
            Some(_) => superseded.extend(blindness.open.map(|(incident, _)| incident)),
            None => self.blindness = blindness,
        }
        let end = |it: Incident| Incident {
            ended_at: it.turns.last().map(|last| last.at),
            causes: Vec::new(),
            ..it
        };
        self.ended
            .extend(superseded.into_iter().map(end).chain(ended));
        self.ongoing.splice(..0, kept);
        self.rising.extend(rising);
        self.open.extend(open);
    }

    /// What to send now. `outage` says why Nomad cannot be read. Old data opens no finding's alert, and clears none.
    pub fn step(
        &mut self,
        report: &Report,
        outage: Option<&str>,
        now: Timestamp,
        grace: SignedDuration,
    ) -> Vec<Alert> {
        self.resume_format_2();
        let mut due = Vec::new();
        let taken: Vec<_> = self.incidents().map(|it| it.id.clone()).collect();
        let is_taken = |id: &str| taken.iter().any(|it| it == id);
        if let Some((alert, ended)) =
            self.blindness
                .follow((report, outage), (now, grace), is_taken)
        {
            due.push(alert);
            self.ended.extend(ended);
        }
        if report.stale {
            self.rising.clear();
            self.ongoing
                .iter_mut()
                .for_each(|it| it.lose_sight(report.facts.observed_at));
            return due;
        }
        let look = Look::new(report, now, grace);
        let news = self.unclaimed(&look);
        due.extend(self.ongoing.iter_mut().filter_map(|it| it.follow(&look)));
        self.ended.extend(
            self.ongoing
                .extract_if(.., |it| it.incident.ended_at.is_some())
                .map(|it| it.incident),
        );

        let trouble_ids: BTreeSet<_> = news.iter().map(|it| &it.root.trouble_id).collect();
        self.rising
            .retain(|trouble_id, _| trouble_ids.contains(trouble_id));
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for cause in news {
            self.rising
                .entry(cause.root.trouble_id.clone())
                .or_insert(now);
            let alone = cause.folds_from().is_none().then_some(&cause.root.id);
            by_kind
                .entry((cause.root.code, alone))
                .or_default()
                .push(cause);
        }
        for alike in by_kind.into_values() {
            let ripe = self.ripe(alike, now, grace);
            due.extend(
                causes::fold(ripe)
                    .iter()
                    .map(|cause| self.tell(cause, &look)),
            );
        }
        due
    }

    /// The problems that belong to no incident. What is urgent never joins one in silence.
    fn unclaimed<'a>(&mut self, look: &Look<'a>) -> Vec<Cause<'a>> {
        let (mut news, mut trouble_ids) = (Vec::new(), BTreeSet::new());
        for cause in look
            .causes
            .iter()
            .filter(|it| it.is_problem() && trouble_ids.insert(&it.root.trouble_id))
        {
            if self.ongoing.iter().all(|it| !it.has_root(cause.root)) {
                if cause.root.code.is_urgent() {
                    news.push(cause.clone());
                } else if let Some(ongoing) = self
                    .ongoing
                    .iter_mut()
                    .find(|it| it.goes_on_as(cause, look))
                {
                    ongoing.adopt(cause, look.now);
                } else if let Some(ongoing) = self.event_of(cause, look) {
                    ongoing.join(cause, look.now);
                } else {
                    news.push(cause.clone());
                }
            }
        }
        news
    }

    /// The latest incident of causes like this one, if enough of them have just come to make them one event.
    fn event_of(&mut self, cause: &Cause, look: &Look) -> Option<&mut Ongoing> {
        let code = cause.root.code;
        let recent: usize = self
            .ongoing
            .iter()
            .map(|it| it.recent_alike(code, look))
            .sum();
        if recent + 1 < cause.folds_from()? {
            return None;
        }
        self.ongoing
            .iter_mut()
            .rfind(|it| it.recent_alike(code, look) > 0)
    }

    /// Those of one kind that are to be told now.
    fn ripe<'a>(
        &self,
        mut alike: Vec<Cause<'a>>,
        now: Timestamp,
        grace: SignedDuration,
    ) -> Vec<Cause<'a>> {
        let Some((code, least)) = alike.first().map(|it| (it.root.code, it.folds_from())) else {
            return alike;
        };
        let risen = |cause: &Cause| now.duration_since(self.rising[&cause.root.trouble_id]);
        // A few rules apply no grace of their own.
        let has_lasted = |cause: &Cause| {
            risen(cause) >= SETTLING && now.duration_since(cause.root.since) >= grace
        };
        let is_due = if code.is_urgent() {
            let is_recent = |it: &&Alert| {
                it.code == Topic::Finding(code) && now.duration_since(it.at) < URGENT_PERIOD
            };
            self.ongoing
                .iter()
                .map(|it| &it.told)
                .filter(is_recent)
                .map(|it| it.at)
                .collect::<BTreeSet<_>>()
                .len()
                < 2
        } else {
            // One more would make them one event.
            let may_grow = least.is_some_and(|least| alike.len() + 1 >= least);
            let is_quiet = alike.iter().all(|it| risen(it) >= QUIET)
                || alike.iter().any(|it| risen(it) >= LONGEST_HOLD);
            let is_one_event = least.is_some_and(|least| alike.len() >= least);
            alike.retain(|it| is_one_event || has_lasted(it));
            alike.iter().any(has_lasted) && (is_quiet || !may_grow)
        };
        if is_due { alike } else { Vec::new() }
    }

    fn tell(&mut self, cause: &Cause, look: &Look) -> Alert {
        cause
            .roots()
            .for_each(|it| _ = self.rising.remove(&it.trouble_id));
        // Two under one key would look like one to a receiver, and the first to clear would clear both.
        if let Some(namesake) = self
            .ongoing
            .iter_mut()
            .find(|it| it.told.finding == cause.root.id)
        {
            return namesake.take_back(cause, look);
        }
        let ongoing = self.begin(Alert::of_cause(cause, look.now));
        ongoing.adopt(cause, look.now);
        ongoing.stand_for(cause);
        ongoing.told.clone()
    }

    fn begin(&mut self, mut first: Alert) -> &mut Ongoing {
        let incident = Incident::opened_by(&mut first, |id| self.incidents().any(|it| it.id == id));
        self.ongoing.push(Ongoing::new(incident, first));
        self.ongoing.last_mut().expect("it was just added")
    }

    fn resume_format_2(&mut self) {
        for (trouble_id, ToldInFormat2 { alert, muted, .. }) in std::mem::take(&mut self.open) {
            if let (Topic::Finding(code), Some(subject)) = (alert.code, alert.subject.clone()) {
                self.begin(alert).resume(trouble_id, code, subject, muted);
            }
        }
    }
}
