//! A volume's mounts, and the volumes that have left Nomad.

use domain::facts::{MountState, Process};
use domain::plans::DiskFate;
use domain::state::{MountReport, StrayMount};
use domain::view::Departed;
use domain::{Sentence, Tone, bytes};
use leptos::prelude::*;

use crate::components::badge::Badge;
use crate::components::table::{Column, Tabular, column};
use crate::components::text::{Ago, Code, Copyable, Link, Quote, or_muted};
use crate::frame::{frame, href};

fn processes(all: &[Process]) -> AnyView {
    let names = Sentence::all(
        all.iter()
            .map(|process| format!("{} ({})", process.name, process.pid)),
    );
    or_muted((!all.is_empty()).then(|| names.to_string()), "none").into_any()
}

impl Tabular for StrayMount {
    fn columns() -> Vec<Column<Self>> {
        let holder = |it: &Self| {
            it.mount
                .of
                .allocation
                .as_ref()
                .map(|id| format!("{:.8}", id.as_str()))
        };
        vec![
            column("Volume", |it: &Self| it.volume.id.to_string()),
            column("Allocation", move |it: &Self| {
                or_muted(holder(it), "staging")
            }),
            column("Processes", |it: &Self| processes(&it.mount.processes)),
            column("File system", |it: &Self| {
                format!("{} on {}", it.mount.fs_type, it.mount.device)
            })
            .wide_only(),
            column(
                "Path",
                |it: &Self| view! { <Copyable text=&it.mount.path what="path" /> },
            )
            .wide_only(),
        ]
    }

    fn key(&self) -> String {
        self.mount.path.clone()
    }
}

impl Tabular for MountReport {
    fn columns() -> Vec<Column<Self>> {
        let state = |it: &Self| {
            let tone = match it.state {
                _ if frame().view.stale => Tone::Unsure,
                MountState::Ok => Tone::Good,
                MountState::Unchecked => Tone::Unsure,
                MountState::Leftover => Tone::Warning,
                _ => Tone::Bad,
            };
            view! { <span class="verified"><Badge tone word=it.state.to_string() /></span> }
        };
        let users = |it: &Self| {
            let error = it.facts.as_ref().and_then(|it| it.error.as_deref());
            view! { {processes(it.processes())}<Quote text=error /> }
        };
        let device = |it: &Self| {
            or_muted(
                it.facts
                    .as_ref()
                    .map(|it| format!("{} on {}", it.fs_type, it.device)),
                "none",
            )
        };
        vec![
            column("Mount", state),
            column("Node", |it: &Self| view! { <Link to=&it.node /> }),
            column("Allocation", |it: &Self| {
                or_muted(
                    it.allocation.as_ref().map(|to| view! { <Link to /> }),
                    "staging",
                )
            })
            .wide_only(),
            column("Processes", users),
            column("File system", device).wide_only(),
            column("Seen on the host", |it: &Self| {
                it.seen_at.map(|at| view! { <Ago at /> })
            })
            .wide_only(),
        ]
    }

    fn key(&self) -> String {
        format!(
            "{}{}",
            self.node.id,
            self.allocation.as_ref().map_or("", |it| &it.id)
        )
    }
}

impl Tabular for Departed {
    fn columns() -> Vec<Column<Self>> {
        let name =
            |it: &Self| view! { <a class="name" href=href(&it.path)>{it.this.id.to_string()}</a> };
        vec![
            column("Left", |it: &Self| view! { <Ago at=it.left_at /> }).sorts("newest"),
            column("Volume", name).sorts("id"),
            column("Namespace", |it: &Self| it.this.key().namespace.to_string())
                .sorts("namespace")
                .wide_only(),
            column("Plugin", |it: &Self| view! { <Link to=&it.plugin /> })
                .sorts("plugin")
                .wide_only(),
            column(
                "External ID",
                |it: &Self| view! { <Code text=&it.external_id /> },
            )
            .wide_only(),
            column("Size", |it: &Self| {
                or_muted(it.capacity_bytes.map(bytes), "unknown")
            })
            .sorts("size")
            .wide_only(),
            column("Spec", |it: &Self| match (it.id_reused, it.restorable) {
                (true, _) => "ID reused",
                (_, true) => "whole",
                _ if it.disk == DiskFate::Deleted => "disk deleted",
                _ => "incomplete",
            }),
        ]
    }

    fn key(&self) -> String {
        self.path.clone()
    }
}
