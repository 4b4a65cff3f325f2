//! A plan, and what it is put together with.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::blocker::{Blocked, Blocker};
use super::call;
use super::step::Step;
use crate::access::Access;
use crate::action::Action;
use crate::facts::{Gap, Source};
use crate::memory::Tenant;
use crate::names::{Name, Ref};
use crate::report::Report;
use crate::state::{ClaimReport, JobReport, OnHost, PluginReport, VolumeReport};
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
    /// A call of it may take a disk away, drop its record, or start a writer.
    #[serde(skip)]
    pub(crate) touches_disks: bool,
    /// The namespaces of the volumes whose writers it vouches for.
    #[serde(skip)]
    pub vouches_in: BTreeSet<Name>,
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
            touches_disks: false,
            vouches_in: BTreeSet::new(),
        }
    }

    /// For a plan that was made from Nomad's records alone, which leave out the writers that Nomad has forgotten.
    pub fn ask_to_go_without_dashboard(&mut self) {
        if self.allowed && self.touches_disks {
            let text = "I know that this plan rests on Nomad's records alone. It knows of no writer that Nomad has \
                        forgotten, and of nothing that a probe sees. With --server it would.";
            self.ask("no-dashboard", text.into());
        }
    }

    pub fn check_confirmation(
        &self,
        typed: &str,
        acknowledged: &[String],
    ) -> Result<(), Unconfirmed> {
        if typed != self.confirm && typed.trim() != self.confirm {
            return Err(Unconfirmed::Name(self.confirm.clone()));
        }
        let missing = self
            .acknowledgements
            .iter()
            .find(|note| !acknowledged.contains(&note.code));
        missing.map_or(Ok(()), |note| {
            Err(Unconfirmed::Acknowledgement(note.clone()))
        })
    }

    /// What makes `fresh` another decision than the one that the operator took, if anything does.
    pub fn difference(&self, fresh: &Self) -> Option<Sentence> {
        let codes = |notes: &[Note]| {
            notes
                .iter()
                .map(|note| note.code.clone())
                .collect::<BTreeSet<_>>()
        };
        let calls = |plan: &Self| {
            plan.steps
                .iter()
                .map(|step| step.work.call.clone())
                .collect::<Vec<_>>()
        };
        let known = codes(&self.warnings);
        if let Some(blocker) = fresh.blockers.first() {
            Some(say!("It is now blocked. {}", blocker.text.clone()))
        } else if let Some(warning) = fresh
            .warnings
            .iter()
            .find(|warning| !known.contains(&warning.code))
        {
            Some(say!("It has a new warning. {}", warning.text.clone()))
        } else if self.premises != fresh.premises
            || codes(&self.acknowledgements) != codes(&fresh.acknowledgements)
        {
            Some("Its target, or the claims that it touches, have changed.".into())
        } else {
            (calls(self) != calls(fresh)).then(|| "Its steps have changed.".into())
        }
    }

    pub(super) fn block(&mut self, blocker: Blocker) {
        if !self.has_failed_its_try() {
            let blocked = blocker.explain(&self.target);
            self.blockers
                .extend((!self.blockers.contains(&blocked)).then_some(blocked));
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

    pub(super) fn has_failed_its_try(&self) -> bool {
        self.is_only_tried && !self.blockers.is_empty()
    }

    pub(super) fn cite_sighting(
        &mut self,
        report: &Report,
        volume: &VolumeReport,
        claim: &ClaimReport,
    ) {
        if let Some(node) = claim
            .node
            .as_ref()
            .filter(|_| claim.on_host == OnHost::Gone)
        {
            self.cite_probe(
                report,
                node,
                say!(
                    "that the kernel has released {}, and no process of allocation {}",
                    &volume.this,
                    &claim.allocation
                ),
            );
        }
    }

    /// Says what stands in for a person's word.
    pub(super) fn cite_probe(&mut self, report: &Report, node: &Ref, saw: Sentence) {
        let host = report
            .facts
            .disks
            .hosts
            .get(&node.into())
            .filter(|host| host.is_fresh(report.judged_at));
        self.affected.extend(host.map(|host| {
            say!(
                "At {} the probe on {} saw {}.",
                exact(host.heard_at),
                node,
                saw
            )
        }));
    }

    /// The job that the plan is about, if it is one that csiwatch acts on.
    pub(super) fn target_job<'a>(&mut self, report: &'a Report) -> Option<&'a JobReport> {
        report.jobs.get(&self.target).or_else(|| {
            self.require(report.facts.gaps_in(&[Source::Jobs]));
            let exists = report.facts.jobs.contains_key(&self.target.key());
            self.block(if exists {
                Blocker::NotCsi
            } else {
                Blocker::TargetAbsent
            });
            None
        })
    }

    /// The volume that the plan is about, if Nomad has it and can be asked about it safely.
    pub(super) fn target_volume<'a>(
        &mut self,
        report: &'a Report,
    ) -> Option<(&'a VolumeReport, &'a PluginReport)> {
        if !call::is_routable(&self.target) {
            self.block(Blocker::UnsafeId);
        }
        self.require(report.doubts_about(&self.target.clone()));
        let Some(volume) = report.volumes.get(&self.target) else {
            self.block(Blocker::TargetAbsent);
            return None;
        };
        self.premises.insert(format!(
            "volume {} {}",
            volume.facts.create_index,
            volume.spec().external_id
        ));
        self.affected
            .extend(volume.jobs.iter().map(|job| say!("Job {} uses it.", job)));
        Some((volume, report.plugins.get(&volume.plugin)?))
    }

    pub(super) fn warn(&mut self, code: &str, text: impl Into<Sentence>) {
        self.warnings.push(Note {
            code: code.into(),
            text: text.into(),
        });
    }

    pub(super) fn ask(&mut self, code: &str, text: Sentence) {
        self.acknowledgements.push(Note {
            code: code.into(),
            text,
        });
    }

    /// Names every one of them, host by host. Nobody can vouch for "9 more". Each comes with its volume.
    pub(super) fn ask_whether_stopped(&mut self, writers: Vec<(Tenant, Ref)>) {
        let mut holders = Vec::new();
        for (holder, volume) in writers {
            self.require_sight_of(&volume);
            if !self.is_only_tried {
                self.premises
                    .insert(format!("vouch {}", holder.allocation.id));
                self.vouches_in.insert(volume.key().namespace);
                holders.push(holder);
            }
        }
        holders.sort_by_cached_key(|it| {
            (
                it.node
                    .as_ref()
                    .map(|node| (node.name.clone(), node.id.clone())),
                it.allocation.clone(),
            )
        });
        holders.dedup_by(|a, b| a.allocation == b.allocation);
        let hosts = holders.chunk_by(|a, b| a.node == b.node);
        let lines = hosts.map(|there| {
            say!(
                "\nOn {}: {}.",
                there[0].host(),
                Sentence::all(there.iter().map(Tenant::name))
            )
        });
        let lead = "I have checked that each host is off, or that these tasks are gone. Two writers would corrupt the disk.";
        self.ask(
            "holder-has-stopped",
            lines.fold(lead.into(), Sentence::then),
        );
        self.vouches_for = holders
            .into_iter()
            .map(|holder| holder.allocation)
            .collect();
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
        assert_eq!(
            [
                check("db", "holder-has-stopped"),
                check(" db\n", "holder-has-stopped")
            ],
            [Ok(()), Ok(())]
        );
        assert_eq!(
            check("DB", "holder-has-stopped"),
            Err(Unconfirmed::Name("db".into()))
        );
        assert_eq!(
            check("db", "yes"),
            Err(Unconfirmed::Acknowledgement(
                plan.acknowledgements[0].clone()
            ))
        );
    }

    #[test]
    fn a_plan_is_another_decision_once_what_it_rests_on_has_changed() {
        let outline = |before: &Scene, after: &Scene, intent: &Intent| {
            before
                .plan(intent)
                .difference(&after.plan(intent))
                .map_or("same".into(), |how| format!("changed | {how}"))
        };
        let before = Scene::with_controller()
            .end("a2", 99)
            .writer("web", "n1")
            .clone();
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
        assert!(
            plain.difference(&gone.plan(&restore(save))).is_some(),
            "it asks for more"
        );
    }
}
