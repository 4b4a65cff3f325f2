//! The columns for Nomad's own events, of a task and of a node.

use domain::facts::{NodeEvent, TaskEvent};
use leptos::prelude::*;

use crate::components::table::{Column, Tabular, column};
use crate::components::text::{Ago, Quote};

impl Tabular for TaskEvent {
    fn columns() -> Vec<Column<Self>> {
        vec![
            column("When", |it: &Self| view! { <Ago at=it.at /> }),
            column("Task", |it: &Self| it.task.to_string()).wide_only(),
            column("Event", |it: &Self| it.kind.to_string()),
            column("Message", |it: &Self| it.message.clone()),
        ]
    }

    fn key(&self) -> String {
        format!("{}{}{}", self.at, self.task, self.kind)
    }
}

impl Tabular for NodeEvent {
    fn columns() -> Vec<Column<Self>> {
        let result = |it: &Self| match it.error.as_deref() {
            None if it.volume.is_some() => "succeeded".into_any(),
            None => ().into_any(),
            text => view! { <strong>"failed"</strong><Quote text /> }.into_any(),
        };
        vec![
            column("When", |it: &Self| view! { <Ago at=it.at /> }),
            column("Event", |it: &Self| {
                format!("{} {}", it.kind, it.volume.as_deref().unwrap_or_default())
            }),
            column("Result", result),
        ]
    }

    fn key(&self) -> String {
        format!("{}{}{:?}", self.at, self.kind, self.volume)
    }
}
