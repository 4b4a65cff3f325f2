//! The columns for applied actions, incidents, and the entries of a timeline.

use domain::alerts::Incident;
use domain::plans::{Closed, Run, RunState};
use domain::view::{Entry, EntryKind, incident_title};
use domain::{HasPage, Tone};
use leptos::prelude::*;

use crate::components::badge::Badge;
use crate::components::table::{Column, Tabular, column};
use crate::components::text::{Clock, Link, Muted, Prose, Quote, or_muted};
use crate::frame::{frame, href};

impl Tabular for Run {
    fn columns() -> Vec<Column<Self>> {
        let who = |it: &Self| view! { {it.actor.clone()}<Quote text=it.reason.as_deref() /> };
        vec![
            column("State", run_state).sorted_by("health"),
            column("Action", action_link).sorted_by("action"),
            column("Target", |it: &Self| view! { <Link to=&it.plan.target /> }),
            column("Who", who).wide_only(),
            column("When (UTC)", run_time)
                .sorted_by("newest")
                .wide_only(),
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

fn run_time(run: &Run) -> AnyView {
    view! { <Clock at=run.started_at.unwrap_or(run.planned_at) /> }.into_any()
}

/// A phone has no room for the time's column, so there the time is below the link.
fn action_link(run: &Run) -> AnyView {
    view! {
        <a class="name" href=href(format!("/plans/{}", run.id))>{run.plan.action.to_string()}</a>
        <span class="narrow muted"><br />{run_time(run)}</span>
    }
    .into_any()
}

fn outcome(run: &Run) -> AnyView {
    or_muted(
        run.outcome.as_ref().map(|of| view! { <Prose of /> }),
        "none yet",
    )
}

/// An interrupted action needs attention only until it is closed.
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
        vec![
            column("When (UTC)", entry_time),
            column("Event", entry_badge).wide_only(),
            column("What happened", entry_text),
        ]
    }

    fn key(&self) -> String {
        format!("{}{}", self.at, self.text)
    }
}

fn entry_time(entry: &Entry) -> AnyView {
    let earliest = entry
        .not_before
        .map(|at| view! { <Muted>"between "</Muted><Clock at /><br /><Muted>"and "</Muted> });
    view! { {earliest}<Clock at=entry.at /> }.into_any()
}

fn entry_badge(entry: &Entry) -> AnyView {
    let word = match entry.kind {
        EntryKind::Unwatched => "unknown",
        EntryKind::Health => "health",
        EntryKind::Action => "action",
        EntryKind::Size => "size",
        EntryKind::ClaimTaken => "claimed",
        EntryKind::ClaimReleased => "released",
        EntryKind::FindingOpened => "finding",
        EntryKind::FindingClosed => "cleared",
    };
    view! { <Badge tone=entry.tone word /> }.into_any()
}

fn entry_text(entry: &Entry) -> AnyView {
    let cause = entry
        .cause
        .as_ref()
        .map(|of| view! { " "<Muted><Prose of /></Muted> });
    view! { <Prose of=&entry.text />{cause} }.into_any()
}

impl Tabular for Incident {
    fn columns() -> Vec<Column<Self>> {
        let title =
            |it: &Self| view! { <a href=href(it.path())>{incident_title(&frame().view, it)}</a> };
        let lasted = |it: &Self| it.lasted(frame().now);
        vec![
            column("State", incident_state).sorted_by("health"),
            column("Incident", title).sorted_by("code"),
            column("Began (UTC)", |it: &Self| view! { <Clock at=it.since /> }).sorted_by("newest"),
            column("Lasted", lasted).wide_only(),
            column("At its worst", |it: &Self| match &it.impact {
                Some(impact) => format!("{}: {impact}", it.severity),
                None => it.severity.to_string(),
            })
            .wide_only(),
        ]
    }

    fn key(&self) -> String {
        self.id.clone()
    }
}

pub fn incident_state(incident: &Incident) -> AnyView {
    match incident.ended_at {
        Some(_) => view! { <Badge tone=Tone::Neutral word="over" /> }.into_any(),
        None => view! { <Badge tone=incident.severity word="open" /> }.into_any(),
    }
}
