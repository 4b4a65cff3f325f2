//! The columns for mounts, and for the volumes that have left Nomad.

use domain::facts::{MountState, Process};
use domain::plans::DiskFate;
use domain::state::{MountReport, StrayMount};
use domain::view::{Departed, UnregisteredDisk};
use domain::{Sentence, Tone, bytes};
use leptos::prelude::*;

use crate::components::badge::Badge;
use crate::components::table::{Column, Tabular, column};
use crate::components::text::{Ago, Code, Copyable, Link, Muted, Quote, link_or, or_muted};
use crate::frame::{frame, href};

fn processes(all: &[Process]) -> AnyView {
    if all.is_empty() {
        return view! { <Muted>"none"</Muted> }.into_any();
    }
    let names = all.iter().map(|it| format!("{} ({})", it.name, it.pid));
    Sentence::all(names).to_string().into_any()
}

impl Tabular for StrayMount {
    fn columns() -> Vec<Column<Self>> {
        vec![
            column("Volume", |it: &Self| it.volume.id.to_string()),
            column("Allocation", |it: &Self| {
                let id = it.mount.of.allocation.as_ref();
                or_muted(id.map(|id| format!("{:.8}", id.as_str())), "staging")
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
        vec![
            column("Mount", mount_state),
            column("Node", |it: &Self| view! { <Link to=&it.node /> }),
            column("Allocation", |it: &Self| link_or(&it.allocation, "staging")).wide_only(),
            column("Processes", processes_and_error),
            column("File system", file_system).wide_only(),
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

fn mount_state(mount: &MountReport) -> AnyView {
    let tone = match mount.state {
        _ if frame().view.stale => Tone::Unsure,
        MountState::Ok => Tone::Good,
        MountState::Unchecked => Tone::Unsure,
        MountState::Leftover => Tone::Warning,
        _ => Tone::Bad,
    };
    view! { <span class="verified"><Badge tone word=mount.state.to_string() /></span> }.into_any()
}

fn processes_and_error(mount: &MountReport) -> AnyView {
    let error = mount.facts.as_ref().and_then(|it| it.error.as_deref());
    view! { {processes(mount.processes())}<Quote text=error /> }.into_any()
}

fn file_system(mount: &MountReport) -> AnyView {
    let text = mount
        .facts
        .as_ref()
        .map(|it| format!("{} on {}", it.fs_type, it.device));
    or_muted(text, "none")
}

impl Tabular for Departed {
    fn columns() -> Vec<Column<Self>> {
        let name =
            |it: &Self| view! { <a class="name" href=href(&it.path)>{it.this.id.to_string()}</a> };
        vec![
            column("Left", |it: &Self| view! { <Ago at=it.left_at /> }).sorted_by("newest"),
            column("Volume", name).sorted_by("id"),
            column("Namespace", |it: &Self| it.this.key().namespace.to_string())
                .sorted_by("namespace")
                .wide_only(),
            column("Plugin", |it: &Self| view! { <Link to=&it.plugin /> })
                .sorted_by("plugin")
                .wide_only(),
            column(
                "External ID",
                |it: &Self| view! { <Code text=&it.external_id /> },
            )
            .wide_only(),
            column("Size", |it: &Self| {
                or_muted(it.capacity_bytes.map(bytes), "unknown")
            })
            .sorted_by("size")
            .wide_only(),
            column("Spec", |it: &Self| {
                if it.id_reused {
                    "ID reused"
                } else if it.restorable {
                    "whole"
                } else if it.disk == DiskFate::Deleted {
                    "disk deleted"
                } else {
                    "incomplete"
                }
            }),
        ]
    }

    fn key(&self) -> String {
        self.path.clone()
    }
}

fn former_volume(disk: &UnregisteredDisk) -> AnyView {
    let link = disk.was.as_ref().map(|was| {
        view! { <a class="name" href=href(&was.path)>{was.this.to_string()}</a><Muted>", until "<Ago at=was.left_at /></Muted> }
    });
    or_muted(link, "unknown")
}

fn sign_of_use(disk: &UnregisteredDisk) -> AnyView {
    if !disk.attached_to.is_empty() {
        return view! { <Badge tone=Tone::Warning word="attached" />{format!(" to {}", Sentence::list(&disk.attached_to))} }.into_any();
    }
    or_muted(
        disk.may_be_in_use
            .then(|| view! { <Badge tone=Tone::Warning word="may be in use" /> }),
        "none",
    )
}

impl Tabular for UnregisteredDisk {
    fn columns() -> Vec<Column<Self>> {
        vec![
            column(
                "External ID",
                |it: &Self| view! { <Copyable text=&it.external_id what="external ID" /> },
            )
            .sorted_by("id"),
            column("Plugin", |it: &Self| view! { <Link to=&it.plugin /> })
                .sorted_by("plugin")
                .wide_only(),
            column("Size", |it: &Self| {
                or_muted(it.capacity_bytes.map(bytes), "unknown")
            })
            .sorted_by("size"),
            column("Was", former_volume).wide_only(),
            column("Sign of use", sign_of_use),
            column("Listed", |it: &Self| view! { <Ago at=it.listed_at /> }).wide_only(),
        ]
    }

    fn key(&self) -> String {
        format!("{} {}", self.plugin.id, self.external_id)
    }
}
