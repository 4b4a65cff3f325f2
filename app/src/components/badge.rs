//! Badges, which show a state by colour, icon and word together, and never by colour alone.

use domain::state::{ClaimState, RoleReport};
use domain::{Health, Severity, Tone};
use leptos::prelude::*;

use crate::frame::frame;

/// The icon for a tone. `style/theme.css` gives each tone its colour.
#[component]
pub fn Icon(#[prop(into)] tone: Tone) -> AnyView {
    let shape = match tone {
        Tone::Good => "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8M5.3 8.2l1.9 1.9 3.5-4",
        Tone::Warning => "M8 2 1.6 13.5h12.8zM8 6.5v3M8 11.5v.1",
        Tone::Bad => "M5.4 1.8h5.2l3.6 3.6v5.2l-3.6 3.6H5.4l-3.6-3.6V5.4zM6 6l4 4M10 6l-4 4",
        Tone::Unsure => {
            "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8M6.3 6.4a1.8 1.8 0 1 1 1.7 2.2v.5M8 11.2v.1"
        }
        Tone::Neutral => "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8M5.5 8h5",
    };
    view! { <svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=shape /></svg> }
        .into_any()
}

#[component]
pub fn Badge(#[prop(into)] tone: Tone, #[prop(into)] word: String) -> AnyView {
    view! { <span class="badge" data-health=tone.to_string()><Icon tone /><span>{word}</span></span> }.into_any()
}

/// The stylesheet makes anything in the class `verified` read "unknown" while the page has lost
/// contact with csiwatch.
#[component]
pub fn HealthBadge(health: Health) -> AnyView {
    view! { <span class="verified"><Badge tone=health word=health.to_string() /></span> }.into_any()
}

#[component]
pub fn SeverityBadge(severity: Severity) -> AnyView {
    view! { <Badge tone=severity word=severity.to_string() /> }.into_any()
}

#[component]
pub fn ClaimBadge(state: ClaimState) -> AnyView {
    let tone = match state {
        _ if frame().view.stale => Tone::Unsure,
        ClaimState::Live => Tone::Good,
        ClaimState::Releasing => Tone::Neutral,
        ClaimState::Stuck | ClaimState::Unreachable => Tone::Warning,
        ClaimState::Stale | ClaimState::Orphaned => Tone::Bad,
    };
    view! { <span class="verified"><Badge tone word=state.to_string() /></span> }.into_any()
}

/// Healthy/Expected, with Nomad's figure beside it where that differs.
#[component]
pub fn Counts<'a>(of: &'a RoleReport) -> AnyView {
    let ours = if of.is_wanted() {
        let figures = format!("{}/{}", of.healthy, of.expected);
        view! { <span class="count" data-health=of.health.to_string()>{figures}</span> }.into_any()
    } else {
        view! { <span class="muted">"not required"</span> }.into_any()
    };
    let nomads = of.differs_from_nomad().then(|| {
        let text = format!(
            " Nomad says {}/{}",
            of.reported_healthy, of.reported_expected
        );
        view! { <span class="reported">{text}</span> }
    });
    view! { {ours} {nomads} }.into_any()
}
