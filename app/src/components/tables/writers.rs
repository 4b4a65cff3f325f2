//! The columns for those who may be writing to a disk.

use domain::state::DiskUser;
use domain::view::Doubt;
use domain::{Action, Ref, Tone};
use leptos::prelude::*;

use crate::components::badge::Badge;
use crate::components::button::{Button, DisabledReason};
use crate::components::table::{Column, Tabular, column};
use crate::components::text::{Ago, Code, Muted, link_or};
use crate::frame::frame;

fn link(object: &Option<Ref>) -> AnyView {
    link_or(object, "unknown")
}

pub(super) fn writer_state(writer: &DiskUser) -> AnyView {
    let tone = if frame().view.stale {
        Tone::Unsure
    } else if writer.is_running() {
        Tone::Neutral
    } else {
        Tone::Warning
    };
    view! { <Badge tone word=writer.state.to_string() />{host_writes(writer)} }.into_any()
}

fn host_writes(writer: &DiskUser) -> AnyView {
    match writer.host_is_writing {
        Some(true) => view! { " "<Badge tone=Tone::Bad word="host is writing" /> }.into_any(),
        Some(false) => {
            view! { " "<span class="muted small-print">"no write in 40 s"</span> }.into_any()
        }
        None => ().into_any(),
    }
}

impl Tabular for DiskUser {
    fn columns() -> Vec<Column<Self>> {
        vec![
            column("Writer", writer_state),
            column("Allocation", |it: &Self| link(&it.allocation)),
            column("Job", |it: &Self| link(&it.job)).wide_only(),
            column("Node", |it: &Self| link(&it.node)),
            column("As volume", |it: &Self| link(&it.volume)).wide_only(),
            column("Since", |it: &Self| view! { <Ago at=it.since /> }).wide_only(),
        ]
    }

    fn key(&self) -> String {
        let writer = self.vouch_target().map_or("", |it| it.id.as_str());
        let volume = self.volume.as_ref().map_or("", |it| it.id.as_str());
        format!("{writer}{volume}{}", self.since)
    }
}

fn external_id(doubt: &Doubt) -> AnyView {
    if doubt.external_id.is_empty() {
        return view! { <Muted>"unknown"</Muted> }.into_any();
    }
    view! { <Code text=&doubt.external_id /> }.into_any()
}

/// Confirms every writer on the node at once. If the node is unknown, it confirms by volume.
fn confirm_button(doubt: &Doubt) -> AnyView {
    let (action, target) = match (&doubt.writer.node, &doubt.writer.volume) {
        (Some(node), _) => (Action::ConfirmNodeStopped, node),
        (None, Some(volume)) => (Action::ConfirmStopped, volume),
        (None, None) => return ().into_any(),
    };
    let disabled_reason = DisabledReason::of(action, target);
    view! { <Button action target label="Confirm".into() disabled_reason=disabled_reason.as_ref() /> }
        .into_any()
}

impl Tabular for Doubt {
    fn columns() -> Vec<Column<Self>> {
        vec![
            column(
                "Node",
                |it: &Self| view! { {link(&it.writer.node)}{host_writes(&it.writer)} },
            )
            .sorted_by("node"),
            column("Volume", |it: &Self| link(&it.writer.volume)).sorted_by("volume"),
            column("External ID", external_id).wide_only(),
            column("Allocation", |it: &Self| link(&it.writer.allocation)).wide_only(),
            column("Job", |it: &Self| link(&it.writer.job)).wide_only(),
            column(
                "In doubt since",
                |it: &Self| view! { <Ago at=it.writer.since /> },
            )
            .sorted_by("newest")
            .wide_only(),
            column("Node is clear", confirm_button),
        ]
    }

    fn key(&self) -> String {
        self.writer.key()
    }
}
