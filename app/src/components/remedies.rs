//! What to do about a finding, or after an action.

use domain::diagnosis::Remedy;
use domain::view::log_path;
use leptos::prelude::*;

use super::button::{Button, Hindrance, Why, label};
use super::paging::paged;
use super::text::{Command, Prose};
use crate::frame::{frame, href};

pub const MOST_REMEDIES: usize = 10;

#[component]
pub fn Remedies<'a>(
    of: &'a [Remedy],
    /// How many stand before these.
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
        MOST_REMEDIES,
        |of, before| view! { <Remedies of before /> },
    )
}

#[component]
pub fn RemedyItem<'a>(
    remedy: &'a Remedy,
    /// Without it, a blocked button leads to the plan, which says why.
    #[prop(optional)]
    explains_block: bool,
) -> AnyView {
    let offered = remedy.action.zip(remedy.target.as_ref()).map(|(action, target)| {
        let hindrance = if explains_block { Hindrance::to(action, target) } else { Hindrance::by_rights(target) };
        let hindrance = hindrance.as_ref();
        view! { <Button action target label=label(action, target) hindrance /><Why hindrance /> }
    });
    let log = remedy
        .target
        .as_ref()
        .filter(|it| remedy.opens_log && frame().has_log_of(it))
        .map(|it| href(log_path(it)));
    view! {
        <div class="grid justify-items-start gap-1.5">
            <p><Prose of=&remedy.text /></p>
            {offered}
            {log.map(|url| view! { <a class="button" href=url>"Open the log"</a> })}
            {remedy.command.iter().chain(&remedy.snippet).map(|text| view! { <Command text /> }).collect_view()}
        </div>
    }
    .into_any()
}
