use domain::Health;
use domain::list::{self, Query, QueryError};
use domain::plans::Run;
use leptos::prelude::*;

use super::Page;
use crate::components::badge;
use crate::components::list::List;
use crate::components::table::{Table, column};
use crate::components::text::{ago, link, muted, plain, sentence};
use crate::frame::href;

pub fn list(runs: &list::Table<Run>, query: &Query) -> Result<Page, QueryError> {
    let list = List {
        title: "Audit log",
        path: "/audit",
        about: "Every action that was applied: who, what and when. Open one for each call and Nomad's answer.",
        when_empty: ("No actions yet", "Actions are on the pages of volumes, jobs and nodes."),
        has_namespaces: true,
        states: Some(&[
            (Health::Healthy, "succeeded"),
            (Health::Down, "failed or interrupted"),
            (Health::Unknown, "running"),
            (Health::Stopped, "cancelled or refused"),
        ]),
        table: table(),
    };
    list.page(runs, query, None)
}

pub(crate) fn table() -> Table<Run> {
    let action = |it: &Run| {
        view! { <a class="name" href=href(format!("/plans/{}", it.id))>{it.plan.action.to_string()}</a> }.into_any()
    };
    Table {
        identify: |it| (it.id.clone(), it.state.health()),
        columns: vec![
            column("State", |it: &Run| badge::labelled(it.state.health(), it.state)).sorts("health"),
            column("Action", action).sorts("action"),
            column("Target", |it| link(&it.plan.target)),
            column("Who", |it: &Run| plain(&it.actor)).wide_only(),
            column("When", |it: &Run| ago(it.started_at.unwrap_or(it.planned_at))).sorts("newest").wide_only(),
            column("Outcome", |it: &Run| it.outcome.as_ref().map_or_else(|| muted("none yet"), sentence)).wide_only(),
        ],
    }
}
