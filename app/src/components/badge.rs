//! State as colour, icon and word together, never by colour alone.

use domain::Health;
use domain::finding::Severity;
use domain::report::{ClaimState, RoleReport};
use leptos::prelude::*;

use crate::frame::frame;

/// The one map from a health to its shape. `style/theme.css` gives each its colour.
pub fn icon(health: Health) -> AnyView {
    let shape = match health {
        Health::Healthy => "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8M5.3 8.2l1.9 1.9 3.5-4",
        Health::Degraded => "M8 2 1.6 13.5h12.8zM8 6.5v3M8 11.5v.1",
        Health::Down => "M5.4 1.8h5.2l3.6 3.6v5.2l-3.6 3.6H5.4l-3.6-3.6V5.4zM6 6l4 4M10 6l-4 4",
        Health::Unknown => "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8M6.3 6.4a1.8 1.8 0 1 1 1.7 2.2v.5M8 11.2v.1",
        Health::Stopped => "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8M5.5 8h5",
    };
    view! { <svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=shape /></svg> }.into_any()
}

pub fn labelled(health: Health, word: impl ToString) -> AnyView {
    view! { <span class="badge" data-health=health.to_string()>{icon(health)}<span>{word.to_string()}</span></span> }
        .into_any()
}

pub fn health(health: Health) -> AnyView {
    view! { <span class="verified">{labelled(health, health)}</span> }.into_any()
}

pub fn severity(severity: Severity) -> AnyView {
    labelled(severity.tone(), severity)
}

pub fn claim(state: ClaimState) -> AnyView {
    let tone = match state {
        _ if frame().view.stale => Health::Unknown,
        ClaimState::Live => Health::Healthy,
        ClaimState::Releasing => Health::Stopped,
        ClaimState::Stuck | ClaimState::Unreachable => Health::Degraded,
        ClaimState::Stale | ClaimState::Orphaned => Health::Down,
    };
    labelled(tone, state)
}

/// Healthy/Expected, with Nomad's figure beside it where that differs.
pub fn counts(role: &RoleReport) -> AnyView {
    let nomad =
        role.differs_from_nomad().then(|| format!(" Nomad says {}/{}", role.reported_healthy, role.reported_expected));
    let ours = if role.is_wanted() {
        view! { <span class="count" data-health=role.health.to_string()>{format!("{}/{}", role.healthy, role.expected)}</span> }.into_any()
    } else {
        view! { <span class="muted">"not required"</span> }.into_any()
    };
    view! { {ours} {nomad.map(|nomad| view! { <span class="reported">{nomad}</span> })} }.into_any()
}
