//! Applied actions, incidents, and the entries of a timeline.

use domain::alerts::Incident;
use domain::plans::{Closed, Run, RunState};
use domain::view::{Entry, EntryKind};
use domain::{HasPage, Tone};
use leptos::prelude::*;

use crate::components::badge::Badge;
use crate::components::table::{Column, Tabular, column};
use crate::components::text::{Clock, Link, Muted, Prose, Quote, or_muted};
use crate::frame::{frame, href};

impl Tabular for Run {
    fn columns() -> Vec<Column<Self>> {
        let when = |it: &Self| view! { <Clock at=it.started_at.unwrap_or(it.planned_at) /> };
        let action = move |it: &Self| {
            view! {
                <a class="name" href=href(format!("/plans/{}", it.id))>{it.plan.action.to_string()}</a>
                <span class="narrow muted"><br />{when(it)}</span>
            }
        };
        let who = |it: &Self| view! { {it.actor.clone()}<Quote text=it.reason.as_deref() /> };
        let outcome = |it: &Self| {
            or_muted(
                it.outcome.as_ref().map(|of| view! { <Prose of /> }),
                "none yet",
            )
        };
        vec![
            column("State", run_state).sorts("health"),
            column("Action", action).sorts("action"),
            column("Target", |it: &Self| view! { <Link to=&it.plan.target /> }),
            column("Who", who).wide_only(),
            column("When (UTC)", when).sorts("newest").wide_only(),
            column("Outcome", outcome).wide_only(),
        ]
    }

    fn key(&self) -> String {
        self.id.clone()
    }

    fn has_ended(&self) -> bool {
        Tone::from(self.state) == Tone::Neutral || self.closed.is_some()
    }
}

/// An interruption needs attention only until it is closed.
fn run_state(run: &Run) -> AnyView {
    let (tone, word) = match (run.state, &run.closed) {
        (RunState::Interrupted, None) => (Tone::Bad, "interrupted, open".into()),
        (RunState::Interrupted, Some(Closed { by: None, .. })) => {
            (Tone::Neutral, "interrupted, settled".into())
        }
        (RunState::Interrupted, Some(_)) => (Tone::Neutral, "interrupted, dismissed".into()),
        (state, _) => (state.into(), state.to_string()),
    };
    view! { <Badge tone word /> }.into_any()
}

impl Tabular for Entry {
    fn columns() -> Vec<Column<Self>> {
        let when = |it: &Self| view! { {it.not_before.map(|at| view! { <Muted>"between "</Muted><Clock at /><br /><Muted>"and "</Muted> })}<Clock at=it.at /> };
        let what = |it: &Self| view! { <Prose of=&it.text />{it.cause.as_ref().map(|of| view! { " "<Muted><Prose of /></Muted> })} };
        let kind = |it: &Self| {
            let word = match it.kind {
                EntryKind::Unwatched => "unknown",
                EntryKind::Health => "health",
                EntryKind::Action => "action",
                EntryKind::ClaimTaken => "claimed",
                EntryKind::ClaimReleased => "released",
                EntryKind::FindingOpened => "finding",
                EntryKind::FindingClosed => "cleared",
            };
            view! { <Badge tone=it.tone word /> }
        };
        vec![
            column("When (UTC)", when),
            column("Event", kind).wide_only(),
            column("What happened", what),
        ]
    }

    fn key(&self) -> String {
        format!("{}{}", self.at, self.text)
    }
}

impl Tabular for Incident {
    fn columns() -> Vec<Column<Self>> {
        let title =
            |it: &Self| view! { <a href=href(it.path())>{frame().view.title_of_incident(it)}</a> };
        let lasted = |it: &Self| it.lasted(frame().now);
        vec![
            column("State", state).sorts("health"),
            column("Incident", title).sorts("code"),
            column("Began (UTC)", |it: &Self| view! { <Clock at=it.since /> }).sorts("newest"),
            column("Lasted", lasted).wide_only(),
            column("At its worst", |it: &Self| {
                format!(
                    "{}{}",
                    it.severity,
                    it.impact
                        .as_ref()
                        .map(|it| format!(": {it}"))
                        .unwrap_or_default()
                )
            })
            .wide_only(),
        ]
    }

    fn key(&self) -> String {
        self.id.clone()
    }
}

pub fn state(incident: &Incident) -> AnyView {
    match incident.ended_at {
        Some(_) => view! { <Badge tone=Tone::Neutral word="over" /> }.into_any(),
        None => view! { <Badge tone=incident.severity word="open" /> }.into_any(),
    }
}
