//! A plan: its steps, blockers, warnings and acknowledgements, and the methods with which an action
//! writes them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::blocker::{Blocked, Blocker};
use super::steps::{CallResult, Step, is_routable};
use crate::access::Access;
use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::facts::{Feature, Gap, SnapshotSchedule, Source, SourceDisk, Support};
use crate::memory::{Foretold, HolderIdentity};
use crate::names::{AllocationId, Name, Ref};
use crate::report::Report;
use crate::state::{ClaimReport, JobReport, OnHost, PluginReport, VolumeReport};
use crate::text::{Sentence, exact};

/// The acknowledgement that a volume has no secrets. Giving its secrets stands in for it.
pub const NO_SECRETS: &str = "no-secrets";

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub action: Action,
    pub target: Ref,
    /// The options that it was planned with, defaults included, named as in the request.
    #[serde(default)]
    pub options: BTreeMap<String, String>,
    /// For an action on one volume snapshot: the disk that the snapshot is of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_disk: Option<SourceDisk>,
    /// What the operator must type.
    pub confirm: String,
    pub allowed: bool,
    /// What will happen, in words. None when it is blocked.
    #[serde(default)]
    pub summary: Option<Sentence>,
    pub blockers: Vec<Blocked>,
    pub warnings: Vec<Note>,
    pub acknowledgements: Vec<Note>,
    /// What the operator may want to do first.
    #[serde(default)]
    pub offers: Vec<Remedy>,
    /// The allocations that `holder-has-stopped` is about.
    #[serde(default)]
    pub vouches_for: Vec<Ref>,
    /// The size that a grow is to reach.
    #[serde(default)]
    pub size_bytes: Option<u64>,
    /// Whether the confirmation must have mount flags, or must have none. `null` if either will do.
    #[serde(default)]
    pub needs_mount_flags: Option<bool>,
    /// For a grow: it is done only once the file system has been seen to have more bytes than this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_system_above: Option<u64>,
    /// What depends on the target, and what else the action touches.
    pub affected: Vec<Sentence>,
    /// None when it is blocked.
    pub steps: Vec<Step>,
    /// The identities and claims that the operator's decision rests on. If they differ when the
    /// plan is made again just before applying, nothing is sent.
    #[serde(skip)]
    pub(crate) premises: BTreeSet<String>,
    #[serde(skip)]
    pub(crate) access: Access,
    /// A button needs only the first blocker, so a planner may leave out whatever only describes
    /// the plan.
    #[serde(skip)]
    pub(crate) first_blocker_only: bool,
    /// One of its calls may take a disk away, drop its record, or start a writer.
    #[serde(skip)]
    pub(crate) touches_disks: bool,
    /// The namespaces of the volumes whose writers it vouches for.
    #[serde(skip)]
    pub vouches_in: BTreeSet<Name>,
    /// The keys under which applying it records that a job may keep the new copy of its data.
    #[serde(skip)]
    pub accepted_copies: Vec<AllocationId>,
    /// It changes how often a disk is expected to get a volume snapshot.
    #[serde(skip)]
    pub new_schedule: Option<SnapshotSchedule>,
    /// For a drain: the outages that it announces, which applying it mutes.
    #[serde(skip)]
    pub(crate) foretold: Foretold,
    /// How long those stay muted at most. Zero if nothing is muted.
    #[serde(skip)]
    pub(crate) quiet: SignedDuration,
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
    #[error(
        "This volume has mount flags, which Nomad never returns. Give them again, as they are in the volume's file."
    )]
    MountFlagsNeeded,
    #[error("This volume has no mount flags, and this action does not change that. Give none.")]
    UnwantedMountFlags,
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
            size_bytes: None,
            needs_mount_flags: None,
            file_system_above: None,
            affected: Vec::new(),
            steps: Vec::new(),
            premises: BTreeSet::new(),
            access: access.clone(),
            first_blocker_only: false,
            touches_disks: false,
            vouches_in: BTreeSet::new(),
            accepted_copies: Vec::new(),
            options: BTreeMap::new(),
            source_disk: None,
            offers: Vec::new(),
            new_schedule: None,
            foretold: Foretold::default(),
            quiet: SignedDuration::ZERO,
        }
    }

    /// Adds the acknowledgement for a plan that was made from Nomad's records alone, without a
    /// dashboard's memory of the writers that Nomad has forgotten.
    pub fn ask_to_go_without_dashboard(&mut self) {
        if self.allowed && self.touches_disks {
            let text = "I know that this plan rests on Nomad's records alone. It knows of no writer that Nomad has \
                        forgotten, and of nothing that a probe sees. With --server it would.";
            self.ask("no-dashboard", text.into());
        }
    }

    /// Adds the warning for a plan whose records go into a data folder that no dashboard reads.
    pub fn warn_of_own_folder(&mut self) {
        let keeps_records = self.options.contains_key("keep") || self.options.contains_key("every");
        if self.allowed && self.action == Action::SnapshotVolume && keeps_records {
            let text = "No dashboard uses this data folder. --keep removes only what it took with this folder, and \
                        no dashboard expects the next volume snapshot. Give --server for both.";
            self.warn("own-folder", text);
        }
    }

    /// Offers to plan the same action again, with the same options.
    pub fn again(&self, why: impl Into<Sentence>) -> Remedy {
        Remedy::action(why, self.action, &self.target).with_options(self.options.clone())
    }

    pub fn check_confirmation(
        &self,
        typed: &str,
        acknowledged: &[String],
    ) -> Result<(), Unconfirmed> {
        if typed != self.confirm && typed.trim() != self.confirm {
            return Err(Unconfirmed::Name(self.confirm.clone()));
        }
        for note in &self.acknowledgements {
            if !acknowledged.contains(&note.code) {
                return Err(Unconfirmed::Acknowledgement(note.clone()));
            }
        }
        Ok(())
    }

    pub fn check_mount_flags(&self, given: &[&str]) -> Result<(), Unconfirmed> {
        // Nomad shows `[REDACTED]` in place of the flags, and would store that word if it were sent back.
        let are_real = !given.is_empty()
            && given
                .iter()
                .all(|flag| !["", "[REDACTED]"].contains(&flag.trim()));
        match self.needs_mount_flags {
            Some(true) if !are_real => Err(Unconfirmed::MountFlagsNeeded),
            Some(false) if !given.is_empty() => Err(Unconfirmed::UnwantedMountFlags),
            _ => Ok(()),
        }
    }

    /// An operator who gives secrets is not asked to vouch that there are none.
    pub fn note_secrets_given(&mut self) {
        self.acknowledgements.retain(|note| note.code != NO_SECRETS);
    }

    /// How `fresh` differs in substance from this plan, which the operator confirmed. `None` if it
    /// does not.
    pub fn difference(&self, fresh: &Self) -> Option<Sentence> {
        if let Some(blocker) = fresh.blockers.first() {
            return Some(say!("It is now blocked. {}", blocker.text.clone()));
        }
        let known_warnings = codes(&self.warnings);
        for warning in &fresh.warnings {
            if !known_warnings.contains(&warning.code) {
                return Some(say!("It has a new warning. {}", warning.text.clone()));
            }
        }
        if self.premises != fresh.premises
            || codes(&self.acknowledgements) != codes(&fresh.acknowledgements)
        {
            return Some("Its target, or the claims that it touches, have changed.".into());
        }
        let calls = self.steps.iter().map(|step| &step.work.call);
        let fresh_calls = fresh.steps.iter().map(|step| &step.work.call);
        if !calls.eq(fresh_calls) {
            return Some("Its steps have changed.".into());
        }
        None
    }

    /// Hands the result of the call of the step at `index` to that step and to every later one.
    pub fn pass_on(&mut self, index: usize, result: &CallResult) {
        for step in &mut self.steps[index..] {
            if let Some(goal) = &mut step.work.goal {
                goal.receive(result);
            }
        }
    }

    pub(super) fn block(&mut self, blocker: Blocker) {
        if self.has_enough_blockers() {
            return;
        }
        let blocked = blocker.explain(&self.target);
        if !self.blockers.contains(&blocked) {
            self.blockers.push(blocked);
        }
    }

    pub(super) fn block_all<'a>(&mut self, blockers: impl IntoIterator<Item = Blocker<'a>>) {
        let mut blockers = blockers.into_iter();
        while !self.has_enough_blockers()
            && let Some(blocker) = blockers.next()
        {
            self.block(blocker);
        }
    }

    /// Blocks the plan if Nomad would route a call about `object` to another object.
    pub(super) fn require_routable(&mut self, object: &Ref) {
        if !is_routable(object) {
            self.block(Blocker::UnsafeId);
        }
    }

    /// Whether only the first blocker is wanted, and has been found.
    pub(super) fn has_enough_blockers(&self) -> bool {
        self.first_blocker_only && !self.blockers.is_empty()
    }

    /// Tells the operator if a probe has seen that the claim's holder is gone. That stands in for
    /// their word.
    pub(super) fn cite_release(
        &mut self,
        report: &Report,
        volume: &VolumeReport,
        claim: &ClaimReport,
    ) {
        if claim.on_host == OnHost::Gone
            && let Some(node) = &claim.node
        {
            let saw = say!(
                "that the kernel has released {}, and no process of allocation {}",
                &volume.this,
                &claim.allocation
            );
            self.cite_probe(report, node, saw);
        }
    }

    /// Tells the operator what the node's probe saw, if its report is fresh.
    pub(super) fn cite_probe(&mut self, report: &Report, node: &Ref, saw: Sentence) {
        if let Some(host) = report.facts.disks.hosts.get(&node.into())
            && host.is_fresh(report.judged_at)
        {
            self.affected.push(say!(
                "At {} the probe on {} saw {}.",
                exact(host.heard_at),
                node,
                saw
            ));
        }
    }

    /// The job that the plan is about. Blocks the plan if the job is absent or has nothing to do
    /// with CSI.
    pub(super) fn target_job<'a>(&mut self, report: &'a Report) -> Option<&'a JobReport> {
        if let Some(job) = report.jobs.get(&self.target) {
            return Some(job);
        }
        self.block_on_gaps(report.facts.gaps_in(&[Source::Jobs]));
        if report.facts.jobs.contains_key(&self.target.key()) {
            self.block(Blocker::NotCsi);
        } else {
            self.block(Blocker::TargetAbsent);
        }
        None
    }

    /// The volume that the plan is about, with its plugin. Blocks the plan if the volume is absent
    /// or unread, or if its ID is unsafe in a URL.
    pub(super) fn target_volume<'a>(
        &mut self,
        report: &'a Report,
    ) -> Option<(&'a VolumeReport, &'a PluginReport)> {
        let target = self.target.clone();
        self.require_routable(&target);
        self.block_on_gaps(report.gaps_affecting(&target));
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

    /// Blocks the plan unless both the plugin and the version of Nomad have the feature. Returns
    /// whether they do.
    pub(super) fn require_support(
        &mut self,
        report: &Report,
        plugin: &Ref,
        feature: Feature,
    ) -> bool {
        let lacking = |needs| Blocker::NotSupported {
            plugin,
            feature,
            needs,
        };
        self.block(match report.facts.support(&plugin.into(), feature) {
            Support::Yes => return true,
            Support::NomadTooOld(release) => lacking(Some(release)),
            Support::PluginLacks => lacking(None),
            Support::NoController => Blocker::ControllerDown { plugin },
            Support::PluginAbsent => Blocker::PluginAbsent { plugin },
            Support::NomadUnknown => {
                Blocker::Unreadable("Nomad's version could not be read.".into())
            }
            Support::PluginUnread => {
                Blocker::Unreadable(say!("Plugin {} could not be read.", plugin))
            }
        });
        false
    }

    pub(super) fn warn(&mut self, code: &str, text: impl Into<Sentence>) {
        self.warnings.push(Note {
            code: code.into(),
            text: text.into(),
        });
    }

    /// Adds an acknowledgement that the operator must give.
    pub(super) fn ask(&mut self, code: &str, text: Sentence) {
        self.acknowledgements.push(Note {
            code: code.into(),
            text,
        });
    }

    /// Asks the operator to vouch that these writers have stopped. Each writer comes with the
    /// volume that it had. The text names all of them, host by host, because nobody can vouch for
    /// "9 more".
    pub(super) fn ask_whether_stopped(&mut self, writers: Vec<(HolderIdentity, Ref)>) {
        let mut holders = Vec::new();
        for (holder, volume) in writers {
            self.require_access_to(&volume);
            if !self.first_blocker_only {
                self.premises
                    .insert(format!("vouch {}", holder.allocation.id));
                self.vouches_in.insert(volume.key().namespace);
                holders.push(holder);
            }
        }
        holders.sort_by_cached_key(|holder| {
            let node = holder.node.as_ref();
            let by_node = node.map(|node| (node.name.clone(), node.id.clone()));
            (by_node, holder.allocation.clone())
        });
        holders.dedup_by(|a, b| a.allocation == b.allocation);
        let mut text = say!(
            "I have checked that each host is off, or that these tasks are gone. Two writers would corrupt the disk."
        );
        for on_host in holders.chunk_by(|a, b| a.node == b.node) {
            let names = Sentence::all(on_host.iter().map(HolderIdentity::name));
            text = text.then(say!("\nOn {}: {}.", on_host[0].host(), names));
        }
        self.ask("holder-has-stopped", text);
        self.vouches_for = holders
            .into_iter()
            .map(|holder| holder.allocation)
            .collect();
    }

    /// Blocks the plan if the operator may not read the volume, because nobody can vouch for what
    /// they cannot see.
    pub(super) fn require_access_to(&mut self, volume: &Ref) {
        if !self.access.reads(volume) {
            self.block(Blocker::HiddenRisk);
        }
    }

    /// A fact that a guard needs and cannot read is a blocker.
    pub(super) fn block_on_gaps<'a>(&mut self, gaps: impl Iterator<Item = &'a Gap>) {
        self.block_all(gaps.map(|gap| Blocker::Unreadable(gap.sentence())));
    }
}

fn codes(notes: &[Note]) -> BTreeSet<&String> {
    notes.iter().map(|note| &note.code).collect()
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
        cases!(s = before, outline(&before, &s, &Intent::new(Action::StopJob, job("web")));
            "a new version": s.spec("web").version = 1 => "changed",
        );
        cases!(s = before, outline(&before, &s, &drain("n1"));
            "another claim": s.and_place("web", "n1") => "changed",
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
