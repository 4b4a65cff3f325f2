//! What to do about a finding, or after an action.

use domain::diagnosis::Remedy;
use domain::view::log_path;
use leptos::prelude::*;

use super::button::{Button, DisabledReason, WhyDisabled, label};
use super::paging::paged;
use super::text::{Command, Prose};
use crate::frame::{frame, href};

pub const MAX_REMEDIES: usize = 10;

#[component]
pub fn Remedies<'a>(
    of: &'a [Remedy],
    /// How many remedies are on earlier pages, so that the numbering goes on from there.
    #[prop(optional)]
    before: usize,
) -> AnyView {
    let items = of
        .iter()
        .map(|remedy| view! { <li><RemedyItem remedy explains_block=true /></li> })
        .collect_view();
    view! { <ol class="remedies" start=(before > 0).then_some(before + 1)>{items}</ol> }.into_any()
}

#[component]
pub fn PagedRemedies<'a>(of: &'a [Remedy]) -> AnyView {
    paged(
        "Remedies",
        of,
        MAX_REMEDIES,
        |of, before| view! { <Remedies of before /> },
    )
}

#[component]
pub fn RemedyItem<'a>(
    remedy: &'a Remedy,
    /// Whether a blocked action's button is disabled and says why. Otherwise the button opens the
    /// plan, which says why.
    #[prop(optional)]
    explains_block: bool,
) -> AnyView {
    let button = match (remedy.action, &remedy.target) {
        (Some(action), Some(target)) => {
            let disabled_reason = if explains_block && !action.needs_snapshot() {
                DisabledReason::of(action, target)
            } else {
                DisabledReason::by_rights(action, target)
            };
            let disabled_reason = disabled_reason.as_ref();
            Some(
                view! { <Button action target options=&remedy.options label=label(action, target) disabled_reason /><WhyDisabled disabled_reason /> },
            )
        }
        _ => None,
    };
    let log = match &remedy.target {
        Some(alloc) if remedy.opens_log && frame().has_log_of(alloc) => Some(href(log_path(alloc))),
        _ => None,
    };
    let mut commands = Vec::new();
    if let Some(text) = &remedy.command {
        commands.push(view! { <Command text /> }.into_any());
    }
    if let Some(text) = &remedy.snippet {
        commands.push(view! { <Command text /> }.into_any());
    }
    view! {
        <div class="grid justify-items-start gap-1.5">
            <p><Prose of=&remedy.text /></p>
            {button}
            {log.map(|url| view! { <a class="button" href=url>"Open the log"</a> })}
            {commands}
        </div>
    }
    .into_any()
}
