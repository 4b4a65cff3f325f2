//! A plan, and what it is put together with.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::blocker::{Blocked, Blocker};
use super::step::Step;
use crate::access::Access;
use crate::action::Action;
use crate::facts::{Gap, Source};
use crate::memory::Tenant;
use crate::names::Ref;
use crate::report::Report;
use crate::state::{ClaimReport, JobReport, OnHost, VolumeReport};
use crate::text::{Sentence, exact};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub action: Action,
    pub target: Ref,
    /// What the operator must type.
    pub confirm: String,
    pub allowed: bool,
    /// What will happen, in words. None when it is blocked.
    #[serde(default)]
    pub summary: Option<Sentence>,
    pub blockers: Vec<Blocked>,
    pub warnings: Vec<Note>,
    pub acknowledgements: Vec<Note>,
    /// The allocations that `holder-has-stopped` is about.
    #[serde(default)]
    pub vouches_for: Vec<Ref>,
    /// What depends on the target, and what else the action touches.
    pub affected: Vec<Sentence>,
    /// None when it is blocked.
    pub steps: Vec<Step>,
    /// The identities and claims that the operator's decision rests on.
    #[serde(skip)]
    pub(crate) premises: BTreeSet<String>,
    #[serde(skip)]
    pub(crate) access: Access,
    /// All that is wanted of it is its first blocker, for a button. What only describes it may then be left out.
    #[serde(skip)]
    pub(crate) is_only_tried: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Note {
    pub code: String,
    #[serde(flatten)]
    pub text: Sentence,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unconfirmed {
    #[error("The confirmation must be exactly {0:?}.")]
    Name(String),
    #[error("This plan needs the acknowledgement {}: {}", .0.code, .0.text)]
    Acknowledgement(Note),
}

impl Plan {
    pub(super) fn blank(action: Action, target: &Ref, access: &Access) -> Self {
        Self {
            action,
            target: target.clone(),
            confirm: target.name.to_string(),
            allowed: false,
            summary: None,
            blockers: Vec::new(),
            warnings: Vec::new(),
            acknowledgements: Vec::new(),
            vouches_for: Vec::new(),
            affected: Vec::new(),
            steps: Vec::new(),
            premises: BTreeSet::new(),
            access: access.clone(),
            is_only_tried: false,
        }
    }

    pub fn check_confirmation(&self, typed: &str, acknowledged: &[String]) -> Result<(), Unconfirmed> {
        if typed != self.confirm && typed.trim() != self.confirm {
            return Err(Unconfirmed::Name(self.confirm.clone()));
        }
        let missing = self.acknowledgements.iter().find(|note| !acknowledged.contains(&note.code));
        missing.map_or(Ok(()), |note| Err(Unconfirmed::Acknowledgement(note.clone())))
    }

    /// What makes `fresh` another decision than the one that the operator took, if anything does.
    pub fn difference(&self, fresh: &Self) -> Option<Sentence> {
        let codes = |notes: &[Note]| notes.iter().map(|note| note.code.clone()).collect::<BTreeSet<_>>();
        let calls = |plan: &Self| plan.steps.iter().map(|step| step.work.call.clone()).collect::<Vec<_>>();
        let known = codes(&self.warnings);
        if let Some(blocker) = fresh.blockers.first() {
            Some(say!("It is now blocked. {}", blocker.text.clone()))
        } else if let Some(warning) = fresh.warnings.iter().find(|warning| !known.contains(&warning.code)) {
            Some(say!("It has a new warning. {}", warning.text.clone()))
        } else if self.premises != fresh.premises || codes(&self.acknowledgements) != codes(&fresh.acknowledgements) {
            Some("Its target, or the claims that it touches, have changed.".into())
        } else {
            (calls(self) != calls(fresh)).then(|| "Its steps have changed.".into())
        }
    }

    pub(super) fn block(&mut self, blocker: Blocker) {
        if !self.has_failed_its_try() {
            let blocked = blocker.explain(&self.target);
            self.blockers.extend((!self.blockers.contains(&blocked)).then_some(blocked));
        }
    }

    pub(super) fn block_all<'a>(&mut self, blockers: impl IntoIterator<Item = Blocker<'a>>) {
        let mut blockers = blockers.into_iter();
        while !self.has_failed_its_try()
            && let Some(blocker) = blockers.next()
        {
            self.block(blocker);
        }
    }

    fn has_failed_its_try(&self) -> bool {
        self.is_only_tried && !self.blockers.is_empty()
    }

    pub(super) fn cite_sighting(&mut self, report: &Report, volume: &VolumeReport, claim: &ClaimReport) {
        if let Some(node) = claim.node.as_ref().filter(|_| claim.on_host == OnHost::Gone) {
            self.cite_probe(
                report,
                node,
                say!("no mount of {}, and no process of allocation {}", &volume.this, &claim.allocation),
            );
        }
    }

    /// Says what stands in for a person's word.
    pub(super) fn cite_probe(&mut self, report: &Report, node: &Ref, saw: Sentence) {
        let host = report.facts.disks.hosts.get(&node.into()).filter(|host| host.is_fresh(report.judged_at));
        self.affected.extend(host.map(|host| say!("At {} the probe on {} saw {}.", exact(host.heard_at), node, saw)));
    }

    /// The job that the plan is about, if it is one that csiwatch acts on.
    pub(super) fn target_job<'a>(&mut self, report: &'a Report) -> Option<&'a JobReport> {
        report.jobs.get(&self.target).or_else(|| {
            self.require(report.facts.gaps_in(&[Source::Jobs]));
            let exists = report.facts.jobs.contains_key(&self.target.key());
            self.block(if exists { Blocker::NotCsi } else { Blocker::TargetAbsent });
            None
        })
    }

    pub(super) fn warn(&mut self, code: &str, text: impl Into<Sentence>) {
        self.warnings.push(Note { code: code.into(), text: text.into() });
    }

    pub(super) fn ask(&mut self, code: &str, text: Sentence) {
        self.acknowledgements.push(Note { code: code.into(), text });
    }

    /// Names every one of them, host by host. Nobody can vouch for "9 more".
    pub(super) fn ask_whether_stopped(&mut self, mut holders: Vec<Tenant>) {
        holders.sort_by_cached_key(|it| {
            (it.node.as_ref().map(|node| (node.name.clone(), node.id.clone())), it.allocation.clone())
        });
        holders.dedup_by(|a, b| a.allocation == b.allocation);
        let name = |it: &Tenant| {
            say!("{}{}", &it.allocation, it.job.as_ref().map(|job| say!(" of {}", job)).unwrap_or_default())
        };
        let hosts = holders.chunk_by(|a, b| a.node == b.node);
        let lines =
            hosts.map(|there| say!("\nOn {}: allocation {}.", there[0].host(), Sentence::all(there.iter().map(name))));
        let lead =
            "I have checked that each host is off, or that these tasks are gone. Two writers would corrupt the disk.";
        if !holders.is_empty() {
            self.ask("holder-has-stopped", lines.fold(lead.into(), Sentence::then));
        }
        self.vouches_for = holders.into_iter().map(|holder| holder.allocation).collect();
    }

    /// Blocks for each allocation of that volume or job that runs with a volume whose claim has already gone.
    pub(super) fn forbid_unclaimed_users(&mut self, report: &Report, object: &Ref) {
        for (volume, user) in report.users_of(object) {
            // Its target is stopped first, and a successor waits for that.
            if !user.phase.has_ended() && volume.claim_of(&user.this).is_none() && user.this != self.target {
                self.block(Blocker::StillRuns { volume: &volume.this, allocation: &user.this, node: &user.node });
            }
        }
    }

    /// Nobody can vouch for what they cannot see.
    pub(super) fn require_sight_of(&mut self, volume: &Ref) {
        if !self.access.reads(volume) {
            self.block(Blocker::HiddenRisk);
        }
    }

    /// A fact that a guard needs and cannot read is a blocker.
    pub(super) fn require<'a>(&mut self, gaps: impl Iterator<Item = &'a Gap>) {
        self.block_all(gaps.map(|gap| Blocker::Unreadable(gap.sentence())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_confirmation_needs_the_name_and_every_acknowledgement() {
        let plan = Scene::usual().crash("n0", 5).plan(&detach("db"));
        let check = |typed, code: &str| plan.check_confirmation(typed, &[code.into()]);
        assert_eq!([check("db", "holder-has-stopped"), check(" db\n", "holder-has-stopped")], [Ok(()), Ok(())]);
        assert_eq!(check("DB", "holder-has-stopped"), Err(Unconfirmed::Name("db".into())));
        assert_eq!(check("db", "yes"), Err(Unconfirmed::Acknowledgement(plan.acknowledgements[0].clone())));
    }

    #[test]
    fn a_plan_is_another_decision_once_what_it_rests_on_has_changed() {
        let outline = |before: &Scene, after: &Scene, intent: &Intent| {
            before.plan(intent).difference(&after.plan(intent)).map_or("same".into(), |how| format!("changed | {how}"))
        };
        let before = Scene::with_controller().end("a2", 99).writer("web", "n1").clone();
        cases!(s = before, outline(&before, &s, &detach("db"));
            "something else": s.fail("a1", 5) => "same",
            "blocked": s.fail("a3", 5) => "changed | now blocked",
            "a new warning": s.drain("n1", Drain::default()) => "changed | new warning",
            "another dead claim": s.end("a4", 99) => "changed | claims that it touches",
            "registered anew": s.volume("db").create_index = 9 => "changed | Its target",
            "nobody waits": s.stop_job("db") => "changed | Its steps",
        );
        cases!(s = before, outline(&before, &s, &Intent::StopJob(job("web")));
            "a new version": s.spec("web").version = 1 => "changed",
        );
        cases!(s = before, outline(&before, &s, &drain("n1"));
            "another claim": s.and("web", "n1") => "changed",
        );
        let mut gone = Scene::usual();
        let mut save = saved(gone.volume("db").spec.clone());
        gone.exit("a2", 99).deregister("db");
        let plain = gone.plan(&restore(save.clone()));
        save.holders.push("a2".into());
        assert!(plain.difference(&gone.plan(&restore(save))).is_some(), "it asks for more");
    }
}
