//! Applied actions, for the audit log and for their target's page.

use domain::plans::Run;
use leptos::prelude::*;

use super::badge;
use super::table::{Table, column};
use super::text::{ago, link, muted, plain, sentence};
use crate::frame::href;

fn when(run: &Run) -> AnyView {
    ago(run.started_at.unwrap_or(run.planned_at))
}

pub fn table() -> Table<Run> {
    let action = |it: &Run| {
        view! { <a class="name" href=href(format!("/plans/{}", it.id))>{it.plan.action.to_string()}</a><span class="narrow muted"><br />{when(it)}</span> }.into_any()
    };
    Table {
        identify: |it| (it.id.clone(), it.state.health()),
        columns: vec![
            column("State", |it: &Run| badge::labelled(it.state.health(), it.state)).sorts("health"),
            column("Action", action).sorts("action"),
            column("Target", |it| link(&it.plan.target)),
            column("Who", |it: &Run| plain(&it.actor)).wide_only(),
            column("When", when).sorts("newest").wide_only(),
            column("Outcome", |it: &Run| it.outcome.as_ref().map_or_else(|| muted("none yet"), sentence)).wide_only(),
        ],
    }
}
