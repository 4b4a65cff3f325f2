//! The columns for plugins, volumes, jobs, allocations and nodes.

use std::collections::BTreeSet;

use domain::state::{AllocationReport, JobReport, NodeReport, PluginReport, VolumeReport};
use domain::view::storage::{has_host_volumes, has_only_host_volumes};
use domain::{HasPage, Health, Ref, bytes, span};
use leptos::prelude::*;

use crate::components::badge::{Counts, HealthBadge};
use crate::components::space::UsageBar;
use crate::components::table::{Column, Tabular, column};
use crate::components::text::{Ago, Link, Links, Muted, or_muted};
use crate::frame::frame;

/// The parts of [`Tabular`] that are the same for all five kinds of object.
macro_rules! object_row_basics {
    () => {
        fn key(&self) -> String {
            self.this.path()
        }

        fn has_ended(&self) -> bool {
            self.health == Health::Stopped
        }
    };
}

impl Tabular for PluginReport {
    object_row_basics!();

    fn columns() -> Vec<Column<Self>> {
        vec![
            column(
                "Health",
                |it: &Self| view! { <HealthBadge health=it.health /> },
            )
            .sorted_by("health"),
            column("Plugin", |it: &Self| view! { <Link to=&it.this /> }).sorted_by("id"),
            column("Mode", |it: &Self| it.mode.to_string())
                .sorted_by("mode")
                .wide_only(),
            column(
                "Controllers",
                |it: &Self| view! { <Counts of=&it.controllers /> },
            ),
            column("Nodes", |it: &Self| view! { <Counts of=&it.nodes /> }),
            column("Volumes", |it: &Self| it.volumes)
                .sorted_by("volumes")
                .wide_only(),
            column("Jobs", |it: &Self| view! { <Links to=&it.jobs /> }).wide_only(),
        ]
    }
}

impl Tabular for VolumeReport {
    object_row_basics!();

    fn columns() -> Vec<Column<Self>> {
        let mut columns = vec![
            column(
                "Health",
                |it: &Self| view! { <HealthBadge health=it.health /> },
            )
            .sorted_by("health"),
            column("Volume", volume_id_and_name).sorted_by("id"),
            column("Namespace", |it: &Self| it.spec().key.namespace.to_string())
                .sorted_by("namespace")
                .wide_only(),
            column("Plugin", |it: &Self| view! { <Link to=&it.plugin /> })
                .sorted_by("plugin")
                .wide_only(),
            column("Size", |it: &Self| {
                or_muted(
                    it.size()
                        .map(|size| view! { <span class="more">{bytes(size)}</span> }),
                    "–",
                )
            })
            .sorted_by("size")
            .wide_only(),
            column("Use", usage).sorted_by("use").wide_only(),
            column("Claims", claims).sorted_by("claims"),
            column("Unclaimed", |it: &Self| {
                or_muted(
                    it.unclaimed_since
                        .map(|at| span(frame().now.duration_since(at))),
                    "–",
                )
            })
            .sorted_by("unclaimed")
            .wide_only(),
            column("Snapshot", newest_snapshot)
                .sorted_by("snapshot")
                .wide_only(),
            column("Nodes", claiming_nodes).wide_only(),
            column("Jobs", |it: &Self| view! { <Links to=&it.jobs /> }).wide_only(),
        ];
        // The table is wide already, and many clusters have no plugin that takes snapshots.
        if frame().view.volumes.iter().all(|it| it.snapshots.is_none()) {
            columns.retain(|column| !column.is_sorted_by("snapshot"));
        }
        columns
    }
}

/// A phone has no room for the Namespace column, so there the link is prefixed with it.
#[component]
fn NamespacedLink<'a>(object: &'a Ref) -> AnyView {
    view! { <span class="narrow muted">{format!("{}/", object.key().namespace)}</span><Link to=object text=&object.name /> }.into_any()
}

fn volume_id_and_name(volume: &VolumeReport) -> AnyView {
    let name = &volume.spec().name;
    let has_own_name = !name.is_empty() && *name != volume.this.id;
    view! { <NamespacedLink object=&volume.this />{has_own_name.then(|| view! { <br /><Muted>{name.clone()}</Muted> })} }.into_any()
}

fn usage(volume: &VolumeReport) -> AnyView {
    let bar = volume
        .usage
        .as_ref()
        .map(|usage| view! { <UsageBar volume=&volume.this usage /> });
    or_muted(bar, "–")
}

/// The age of the newest volume snapshot that is ready.
fn newest_snapshot(volume: &VolumeReport) -> AnyView {
    let Some(summary) = volume.snapshots else {
        return or_muted(None::<()>, "–");
    };
    let age = summary
        .newest_at
        .map(|at| span(frame().now.duration_since(at)));
    let otherwise = match summary.count {
        Some(0) => "none",
        Some(_) => "–",
        None => "unknown",
    };
    or_muted(age, otherwise)
}

fn claiming_nodes(volume: &VolumeReport) -> AnyView {
    let nodes = Ref::by_name(volume.claims.iter().flat_map(|claim| &claim.node));
    view! { <Links to=nodes /> }.into_any()
}

/// Counts the claims by state, as in "1 stale, 2 live". It is bold if any claim is in trouble.
fn claims(volume: &VolumeReport) -> AnyView {
    if !volume.claims_known {
        return view! { <Muted>"unknown"</Muted> }.into_any();
    }
    if volume.claims.is_empty() {
        return view! { <Muted>"none"</Muted> }.into_any();
    }
    let counts: Vec<_> = volume
        .claims
        .chunk_by(|a, b| a.state == b.state)
        .map(|same| format!("{} {}", same.len(), same[0].state))
        .collect();
    let text = counts.join(", ");
    if volume.claims.iter().all(|claim| claim.state.is_normal()) {
        text.into_any()
    } else {
        view! { <strong>{text}</strong> }.into_any()
    }
}

impl Tabular for JobReport {
    object_row_basics!();

    fn columns() -> Vec<Column<Self>> {
        vec![
            column(
                "Health",
                |it: &Self| view! { <HealthBadge health=it.health /> },
            )
            .sorted_by("health"),
            column(
                "Job",
                |it: &Self| view! { <NamespacedLink object=&it.this /> },
            )
            .sorted_by("id"),
            column("Namespace", |it: &Self| it.this.key().namespace.to_string())
                .sorted_by("namespace")
                .wide_only(),
            column("Status", |it: &Self| it.status.to_string())
                .sorted_by("status")
                .wide_only(),
            column("Running", running_count),
            column(
                "Runs plugin",
                |it: &Self| view! { <Links to=&it.plugins /> },
            )
            .wide_only(),
            column(
                "Uses volumes",
                |it: &Self| view! { <Links to=it.volumes.iter().chain(&it.host_volumes) /> },
            )
            .wide_only(),
        ]
    }
}

pub fn running_count(job: &JobReport) -> String {
    let stuck = if job.stuck > 0 {
        format!(", and {} stuck", job.stuck)
    } else {
        String::new()
    };
    format!("{}/{}{stuck}", job.running, job.wanted)
}

impl Tabular for AllocationReport {
    object_row_basics!();

    fn columns() -> Vec<Column<Self>> {
        let storage = |it: &Self| view! { <Links to=it.plugins.iter().chain(&it.volumes).chain(&it.host_volumes) /> };
        vec![
            column(
                "Health",
                |it: &Self| view! { <HealthBadge health=it.health /> },
            )
            .sorted_by("health"),
            column("Allocation", |it: &Self| view! { <Link to=&it.this /> }).sorted_by("id"),
            column("Job", |it: &Self| view! { <Link to=&it.job /> }).sorted_by("job"),
            column("Node", |it: &Self| view! { <Link to=&it.node /> })
                .sorted_by("node")
                .wide_only(),
            column("Status", |it: &Self| it.phase.to_string())
                .sorted_by("status")
                .wide_only(),
            column("Plugin or volume", storage).wide_only(),
            column("Since", |it: &Self| view! { <Ago at=it.since /> })
                .sorted_by("since")
                .wide_only(),
        ]
    }
}

impl Tabular for NodeReport {
    object_row_basics!();

    fn columns() -> Vec<Column<Self>> {
        let plugins = |it: &Self| {
            let distinct: BTreeSet<_> = it.plugins.iter().map(|it| &it.plugin).collect();
            view! { <Links to=distinct /> }
        };
        let mut columns = vec![
            column(
                "Storage",
                |it: &Self| view! { <HealthBadge health=it.health /> },
            )
            .sorted_by("health"),
            column("Node", |it: &Self| view! { <Link to=&it.this /> }).sorted_by("name"),
            column("In Nomad", nomad_status),
            column("Datacenter", |it: &Self| it.datacenter.clone())
                .sorted_by("datacenter")
                .wide_only(),
        ];
        let view = &frame().view;
        if !has_only_host_volumes(view) {
            columns.push(column("Plugins", plugins).wide_only());
            columns.push(
                column("Volumes", |it: &Self| it.volumes.len())
                    .sorted_by("volumes")
                    .wide_only(),
            );
        }
        if has_host_volumes(view) {
            columns.push(column("Host volumes", |it: &Self| it.host_volumes.len()).wide_only());
        }
        columns.push(column("Probe", probe_status).sorted_by("probe").wide_only());
        columns
    }
}

pub fn probe_status(node: &NodeReport) -> AnyView {
    match &node.probe {
        None => view! { <Muted>"none"</Muted> }.into_any(),
        Some(it) if it.wrong_version => {
            view! { <strong>"refused, wrong version"</strong> }.into_any()
        }
        Some(it) if it.reporting && it.several_hosts => {
            view! { <strong>"reports from several hosts"</strong> }.into_any()
        }
        Some(it) if !it.reporting => view! { <strong>"silent"</strong> }.into_any(),
        Some(it) if !it.sees_processes => "reports, without processes".into_any(),
        Some(_) => "reports".into_any(),
    }
}

pub fn nomad_status(node: &NodeReport) -> String {
    match (&node.drain, node.eligible) {
        (Some(_), _) => format!("{}, draining", node.status),
        (None, false) => format!("{}, ineligible", node.status),
        (None, true) => node.status.to_string(),
    }
}
