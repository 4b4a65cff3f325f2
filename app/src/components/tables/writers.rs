//! Who may be writing to a disk.

use domain::state::DiskUser;
use domain::view::Doubt;
use domain::{Action, Ref, Tone};
use leptos::prelude::*;

use crate::components::badge::Badge;
use crate::components::button::{Button, Hindrance};
use crate::components::table::{Column, Tabular, column};
use crate::components::text::{Ago, Code, Link, or_muted};
use crate::frame::frame;

fn link(object: &Option<Ref>) -> AnyView {
    or_muted(object.as_ref().map(|to| view! { <Link to /> }), "unknown").into_any()
}

fn writes(writer: &DiskUser) -> AnyView {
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
        let state = |it: &Self| {
            let tone = match it.is_running() {
                _ if frame().view.stale => Tone::Unsure,
                true => Tone::Neutral,
                false => Tone::Warning,
            };
            view! { <Badge tone word=it.state.to_string() />{writes(it)} }
        };
        vec![
            column("Writer", state),
            column("Allocation", |it: &Self| link(&it.allocation)),
            column("Job", |it: &Self| link(&it.job)).wide_only(),
            column("Node", |it: &Self| link(&it.node)),
            column("As volume", |it: &Self| link(&it.volume)).wide_only(),
            column("Since", |it: &Self| view! { <Ago at=it.since /> }).wide_only(),
        ]
    }

    fn key(&self) -> String {
        let ids = self
            .vouchee()
            .into_iter()
            .chain(&self.volume)
            .map(|it| it.id.as_str());
        ids.chain([self.since.to_string().as_str()]).collect()
    }
}

impl Tabular for Doubt {
    fn columns() -> Vec<Column<Self>> {
        let settle = |it: &Self| {
            let by_node = it
                .writer
                .node
                .as_ref()
                .map(|node| (Action::ConfirmNodeStopped, node));
            let (action, target) = by_node.or(it
                .writer
                .volume
                .as_ref()
                .map(|volume| (Action::ConfirmStopped, volume)))?;
            let hindrance = Hindrance::to(action, target);
            Some(
                view! { <Button action target label="Confirm".into() hindrance=hindrance.as_ref() /> },
            )
        };
        let disk = |it: &Self| {
            or_muted(
                Some(&it.external_id)
                    .filter(|id| !id.is_empty())
                    .map(|text| view! { <Code text /> }),
                "unknown",
            )
        };
        vec![
            column(
                "Node",
                |it: &Self| view! { {link(&it.writer.node)}{writes(&it.writer)} },
            )
            .sorts("node"),
            column("Volume", |it: &Self| link(&it.writer.volume)).sorts("volume"),
            column("External ID", disk).wide_only(),
            column("Allocation", |it: &Self| link(&it.writer.allocation)).wide_only(),
            column("Job", |it: &Self| link(&it.writer.job)).wide_only(),
            column(
                "In doubt since",
                |it: &Self| view! { <Ago at=it.writer.since /> },
            )
            .sorts("newest")
            .wide_only(),
            column("Node is clear", settle),
        ]
    }

    fn key(&self) -> String {
        self.writer.key()
    }
}
