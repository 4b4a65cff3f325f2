//! Plans: what an action would do, and every reason not to. The server carries them out and decides nothing.

mod blocker;
mod call;
mod detach_volume;
mod drain_node;
mod enable_node;
mod end_job;
mod force_deregister_volume;
mod goal;
mod guard;
mod intent;
mod muting;
mod placeholder;
mod reaper;
mod restore_volume;
mod run;
mod step;
mod volume_file;

use std::collections::BTreeSet;

pub use blocker::{Blocked, Blocker};
pub use call::{Call, Request};
pub use goal::{Goal, Progress};
pub use guard::Guard;
pub use intent::Intent;
pub use restore_volume::SavedVolume;
pub use run::{Exchange, Run, RunState, StepRun, StepState};
use serde::{Deserialize, Serialize};
pub use step::{Step, Work};
use utoipa::ToSchema;
pub use volume_file::volume_file;

pub use crate::action::Action;
use crate::facts::Source;
use crate::text::shell;
use crate::{Access, Ref, Report, Sentence};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub action: Action,
    pub target: Ref,
    /// What the operator must type.
    pub confirm: String,
    pub allowed: bool,
    pub blockers: Vec<Blocked>,
    pub warnings: Vec<Note>,
    pub acknowledgements: Vec<Note>,
    /// What depends on the target, and what else the action touches.
    pub affected: Vec<Sentence>,
    /// None when it is blocked.
    pub steps: Vec<Step>,
    /// The identities and claims that the operator's decision rests on.
    #[serde(skip)]
    premises: BTreeSet<String>,
    #[serde(skip)]
    access: Access,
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

pub fn plan(report: &Report, intent: &Intent) -> Plan {
    let target = report.find(&intent.target).map_or(&intent.target, |(named, _)| named);
    let mut plan = Plan::blank(intent, target);
    if report.stale {
        plan.block(Blocker::Stale);
    } else {
        match intent.action {
            Action::StopJob | Action::PurgeJob => end_job::plan(&mut plan, report),
            Action::DetachVolume => detach_volume::plan(&mut plan, report, &intent.nonce),
            Action::ForceDeregisterVolume => force_deregister_volume::plan(&mut plan, report),
            Action::RestoreVolume => restore_volume::plan(&mut plan, report, intent.saved.as_ref()),
            Action::RemovePlaceholder => placeholder::plan_removal(&mut plan, report),
            Action::DrainNode => drain_node::plan(&mut plan, report, intent.deadline),
            Action::EnableNode => enable_node::plan(&mut plan, report, intent.follow),
            Action::MuteFinding | Action::UnmuteFinding => plan.block(Blocker::NothingToDo("A mute needs no plan.")),
        }
    }
    plan.allowed = plan.blockers.is_empty();
    if !plan.allowed {
        plan.steps.clear();
        plan.acknowledgements.clear();
    }
    let lifts = plan.blockers.iter_mut().map(|blocked| &mut blocked.lift.command);
    let steps = plan
        .steps
        .iter_mut()
        .flat_map(|step| step.work.advice.iter_mut().map(|advice| &mut advice.command).chain([&mut step.command]));
    shell::name_region(lifts.chain(steps).flatten(), &report.facts.cluster);
    plan
}

impl Plan {
    fn blank(intent: &Intent, target: &Ref) -> Self {
        Self {
            action: intent.action,
            target: target.clone(),
            confirm: target.name.to_string(),
            allowed: false,
            blockers: Vec::new(),
            warnings: Vec::new(),
            acknowledgements: Vec::new(),
            affected: Vec::new(),
            steps: Vec::new(),
            premises: BTreeSet::new(),
            access: intent.access.clone(),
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

    fn block(&mut self, blocker: Blocker) {
        let blocked = blocker.explain(&self.target);
        if !self.blockers.contains(&blocked) {
            self.blockers.push(blocked);
        }
    }

    fn warn(&mut self, code: &str, text: impl Into<Sentence>) {
        self.warnings.push(Note { code: code.into(), text: text.into() });
    }

    fn ask(&mut self, code: &str, text: Sentence) {
        self.acknowledgements.push(Note { code: code.into(), text });
    }

    /// Nobody can vouch for what they cannot see.
    fn require_sight_of(&mut self, volume: &Ref) {
        if !self.access.reads(volume) {
            self.block(Blocker::HiddenRisk);
        }
    }

    /// A fact that a guard needs and cannot read is a blocker.
    fn require(&mut self, report: &Report, sources: &[Source]) {
        report.facts.gaps_in(sources).for_each(|gap| self.block(Blocker::Unreadable(gap.sentence())));
    }
}

/// What a guard needs to know who holds which claim, and which instance serves it.
const CLAIM_FACTS: &[Source] = &[Source::Volumes, Source::Allocations, Source::Nodes, Source::Plugins, Source::Jobs];
