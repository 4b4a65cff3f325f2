//! When a root cause becomes an incident.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::alert::{Alert, SETTLING, Topic};
use super::blindness::Blindness;
use super::incident::Incident;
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
        self.ongoing.iter().map(|it| &it.incident).chain(of_nomad).chain(&self.ended)
    }

    /// Whether the same report could give another message later.
    pub fn is_waiting(&self, now: Timestamp) -> bool {
        !self.rising.is_empty()
            || !self.open.is_empty()
            || self.blindness.is_waiting()
            || self.ongoing.iter().any(|it| it.is_waiting(now))
    }

    /// Takes in what an earlier run has told, so that its end is told too. Of two under one key, the later has the last word.
    pub fn recall(&mut self, earlier: Self) {
        let Self { rising, ongoing, blindness, ended, open } = earlier;
        let (superseded, kept): (Vec<_>, Vec<_>) =
            ongoing.into_iter().partition(|it| self.ongoing.iter().any(|own| own.told.finding == it.told.finding));
        let mut superseded: Vec<_> = superseded.into_iter().map(|it| it.incident).collect();
        match self.blindness.open {
            Some(_) => superseded.extend(blindness.open.map(|(incident, _)| incident)),
            None => self.blindness = blindness,
        }
        let end = |it: Incident| Incident { ended_at: it.turns.last().map(|last| last.at), causes: Vec::new(), ..it };
        self.ended.extend(superseded.into_iter().map(end).chain(ended));
        self.ongoing.splice(..0, kept);
        self.rising.extend(rising);
        self.open.extend(open);
    }

    /// What to send now. `outage` says why Nomad cannot be read. Old data opens no finding's alert, and clears none.
    pub fn step(&mut self, report: &Report, outage: Option<&str>, now: Timestamp, grace: SignedDuration) -> Vec<Alert> {
        self.resume_format_2();
        let mut due = Vec::new();
        let taken: Vec<_> = self.incidents().map(|it| it.id.clone()).collect();
        let is_taken = |id: &str| taken.iter().any(|it| it == id);
        if let Some((alert, ended)) = self.blindness.follow((report, outage), (now, grace), is_taken) {
            due.push(alert);
            self.ended.extend(ended);
        }
        if report.stale {
            self.rising.clear();
            self.ongoing.iter_mut().for_each(Ongoing::lose_sight);
            return due;
        }
        let look = Look::new(report, now, grace);
        let news = self.unclaimed(&look);
        due.extend(self.ongoing.iter_mut().filter_map(|it| it.follow(&look)));
        self.ended.extend(self.ongoing.extract_if(.., |it| it.incident.ended_at.is_some()).map(|it| it.incident));

        let trouble_ids: BTreeSet<_> = news.iter().map(|it| &it.root.trouble_id).collect();
        self.rising.retain(|trouble_id, _| trouble_ids.contains(trouble_id));
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for cause in news {
            self.rising.entry(cause.root.trouble_id.clone()).or_insert(now);
            let alone = cause.folds_from().is_none().then_some(&cause.root.id);
            by_kind.entry((cause.root.code, alone)).or_default().push(cause);
        }
        for alike in by_kind.into_values() {
            let ripe = self.ripe(alike, now, grace);
            due.extend(causes::fold(ripe).iter().map(|cause| self.tell(cause, &look)));
        }
        due
    }

    /// The problems that belong to no incident. What is urgent never joins one in silence.
    fn unclaimed<'a>(&mut self, look: &Look<'a>) -> Vec<Cause<'a>> {
        let (mut news, mut trouble_ids) = (Vec::new(), BTreeSet::new());
        for cause in look.causes.iter().filter(|it| it.is_problem() && trouble_ids.insert(&it.root.trouble_id)) {
            if self.ongoing.iter().all(|it| !it.has_root(cause.root)) {
                match self.ongoing.iter_mut().find(|it| !cause.root.code.is_urgent() && it.goes_on_as(cause, look)) {
                    Some(ongoing) => ongoing.adopt(cause, look.now),
                    None => news.push(cause.clone()),
                }
            }
        }
        news
    }

    /// Those of one kind that are to be told now.
    fn ripe<'a>(&self, mut alike: Vec<Cause<'a>>, now: Timestamp, grace: SignedDuration) -> Vec<Cause<'a>> {
        let Some((code, least)) = alike.first().map(|it| (it.root.code, it.folds_from())) else { return alike };
        let risen = |cause: &Cause| now.duration_since(self.rising[&cause.root.trouble_id]);
        // A few rules apply no grace of their own.
        let has_lasted = |cause: &Cause| risen(cause) >= SETTLING && now.duration_since(cause.root.since) >= grace;
        let is_due = if code.is_urgent() {
            let is_recent = |it: &&Alert| it.code == Topic::Finding(code) && now.duration_since(it.at) < URGENT_PERIOD;
            self.ongoing.iter().map(|it| &it.told).filter(is_recent).map(|it| it.at).collect::<BTreeSet<_>>().len() < 2
        } else {
            // One more would make them one event.
            let may_grow = least.is_some_and(|least| alike.len() + 1 >= least);
            let is_quiet =
                alike.iter().all(|it| risen(it) >= QUIET) || alike.iter().any(|it| risen(it) >= LONGEST_HOLD);
            let is_one_event = least.is_some_and(|least| alike.len() >= least);
            alike.retain(|it| is_one_event || has_lasted(it));
            alike.iter().any(has_lasted) && (is_quiet || !may_grow)
        };
        if is_due { alike } else { Vec::new() }
    }

    fn tell(&mut self, cause: &Cause, look: &Look) -> Alert {
        cause.roots().for_each(|it| _ = self.rising.remove(&it.trouble_id));
        // Two under one key would look like one to a receiver, and the first to clear would clear both.
        if let Some(namesake) = self.ongoing.iter_mut().find(|it| it.told.finding == cause.root.id) {
            return namesake.take_back(cause, look);
        }
        let ongoing = self.begin(Alert::of_cause(cause, look.now));
        ongoing.incident.note_alike(cause);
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
