//! A mute sends nothing to Nomad, so it needs no plan. Its start and its end still get an entry in the audit log.

use jiff::Timestamp;

use super::plan::Plan;
use super::run::{Run, RunState};
use crate::access::Access;
use crate::action::Action;
use crate::memory::{EndedMute, Mute, Muted};
use crate::names::Ref;
use crate::text::Sentence;

impl Run {
    pub fn of_mute(
        id: String,
        Mute {
            muted,
            code,
            subject,
            ..
        }: &Mute,
        now: Timestamp,
    ) -> Self {
        let Muted {
            until, reason, by, ..
        } = muted;
        let outcome = say!(
            "{} on {} is muted until {}: {}",
            code.to_string(),
            subject,
            format!("{until:.0}"),
            reason
        );
        Self::done(id, Action::MuteFinding, subject, by.clone(), outcome, now)
    }

    pub fn of_unmute(
        id: String,
        Mute { code, subject, .. }: &Mute,
        actor: String,
        now: Timestamp,
    ) -> Self {
        let outcome = say!("{} on {} is no longer muted.", code.to_string(), subject);
        Self::done(id, Action::UnmuteFinding, subject, actor, outcome, now)
    }

    pub fn of_ended_mute(
        EndedMute {
            id,
            code,
            subject,
            at,
            why,
        }: &EndedMute,
    ) -> Self {
        let outcome = say!(
            "{} on {} is no longer muted: {}.",
            code.to_string(),
            subject,
            why.to_string()
        );
        Self::done(
            id.clone(),
            Action::UnmuteFinding,
            subject,
            "csiwatch".into(),
            outcome,
            *at,
        )
    }

    fn done(
        id: String,
        action: Action,
        subject: &Ref,
        actor: String,
        outcome: Sentence,
        at: Timestamp,
    ) -> Self {
        let plan = Plan {
            allowed: true,
            ..Plan::blank(action, subject, &Access::Everything)
        };
        let mut run = Self {
            started_at: Some(at),
            ..Self::new(id, plan, actor, None, at)
        };
        run.finish(RunState::Succeeded, outcome, at);
        run
    }
}
