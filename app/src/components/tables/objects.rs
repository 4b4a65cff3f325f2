//! Plugins, volumes, jobs, allocations and nodes.

use std::collections::BTreeSet;

use domain::state::{AllocationReport, JobReport, NodeReport, PluginReport, VolumeReport};
use domain::{HasPage, Health, Ref, bytes, span};
use leptos::prelude::*;

use crate::components::badge::{Counts, HealthBadge};
use crate::components::space::Bar;
use crate::components::table::{Column, Tabular, column};
use crate::components::text::{Ago, Link, Links, Muted, or_muted};
use crate::frame::frame;

macro_rules! an_object {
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
    an_object!();

    fn columns() -> Vec<Column<Self>> {
        vec![
            column(
                "Health",
                |it: &Self| view! { <HealthBadge health=it.health /> },
            )
            .sorts("health"),
            column("Plugin", |it: &Self| view! { <Link to=&it.this /> }).sorts("id"),
            column("Mode", |it: &Self| it.mode.to_string())
                .sorts("mode")
                .wide_only(),
            column(
                "Controllers",
                |it: &Self| view! { <Counts of=&it.controllers /> },
            ),
            column("Nodes", |it: &Self| view! { <Counts of=&it.nodes /> }),
            column("Volumes", |it: &Self| it.volumes)
                .sorts("volumes")
                .wide_only(),
            column("Jobs", |it: &Self| view! { <Links to=&it.jobs /> }).wide_only(),
        ]
    }
}

impl Tabular for VolumeReport {
    an_object!();

    fn columns() -> Vec<Column<Self>> {
        let nodes = |it: &Self| view! { <Links to=Ref::by_name(it.claims.iter().flat_map(|claim| &claim.node)) /> };
        let named = |it: &Self| {
            let name =
                Some(it.spec().name.clone()).filter(|name| !name.is_empty() && *name != it.this.id);
            view! { <Named object=&it.this />{name.map(|name| view! { <br /><Muted>{name}</Muted> })} }
        };
        let used = |it: &Self| {
            or_muted(
                it.usage
                    .as_ref()
                    .map(|usage| view! { <Bar volume=&it.this usage /> }),
                "–",
            )
        };
        vec![
            column(
                "Health",
                |it: &Self| view! { <HealthBadge health=it.health /> },
            )
            .sorts("health"),
            column("Volume", named).sorts("id"),
            column("Namespace", |it: &Self| it.spec().key.namespace.to_string())
                .sorts("namespace")
                .wide_only(),
            column("Plugin", |it: &Self| view! { <Link to=&it.plugin /> })
                .sorts("plugin")
                .wide_only(),
            column("Size", |it: &Self| {
                or_muted(
                    it.size()
                        .map(|size| view! { <span class="more">{bytes(size)}</span> }),
                    "–",
                )
            })
            .sorts("size")
            .wide_only(),
            column("Use", used).sorts("use").wide_only(),
            column("Claims", claims).sorts("claims"),
            column("Unclaimed", |it: &Self| {
                or_muted(
                    it.unclaimed_since
                        .map(|at| span(frame().now.duration_since(at))),
                    "–",
                )
            })
            .sorts("unclaimed")
            .wide_only(),
            column("Nodes", nodes).wide_only(),
            column("Jobs", |it: &Self| view! { <Links to=&it.jobs /> }).wide_only(),
        ]
    }
}

/// A phone has no room for the namespace's column.
#[component]
fn Named<'a>(object: &'a Ref) -> AnyView {
    view! { <span class="narrow muted">{format!("{}/", object.key().namespace)}</span><Link to=object text=&object.name /> }.into_any()
}

fn claims(volume: &VolumeReport) -> AnyView {
    let by_state = volume.claims.chunk_by(|a, b| a.state == b.state);
    match by_state
        .map(|same| format!("{} {}", same.len(), same[0].state))
        .collect::<Vec<_>>()
        .join(", ")
    {
        _ if !volume.claims_known => view! { <Muted>"unknown"</Muted> }.into_any(),
        none if none.is_empty() => view! { <Muted>"none"</Muted> }.into_any(),
        text if volume.claims.iter().all(|claim| claim.state.is_normal()) => text.into_any(),
        text => view! { <strong>{text}</strong> }.into_any(),
    }
}

impl Tabular for JobReport {
    an_object!();

    fn columns() -> Vec<Column<Self>> {
        vec![
            column(
                "Health",
                |it: &Self| view! { <HealthBadge health=it.health /> },
            )
            .sorts("health"),
            column("Job", |it: &Self| view! { <Named object=&it.this /> }).sorts("id"),
            column("Namespace", |it: &Self| it.this.key().namespace.to_string())
                .sorts("namespace")
                .wide_only(),
            column("Status", |it: &Self| it.status.to_string())
                .sorts("status")
                .wide_only(),
            column("Running", running),
            column(
                "Runs plugin",
                |it: &Self| view! { <Links to=&it.plugins /> },
            )
            .wide_only(),
            column(
                "Uses volumes",
                |it: &Self| view! { <Links to=&it.volumes /> },
            )
            .wide_only(),
        ]
    }
}

pub fn running(job: &JobReport) -> String {
    let stuck = if job.stuck > 0 {
        format!(", and {} stuck", job.stuck)
    } else {
        String::new()
    };
    format!("{}/{}{stuck}", job.running, job.wanted)
}

impl Tabular for AllocationReport {
    an_object!();

    fn columns() -> Vec<Column<Self>> {
        let storage = |it: &Self| view! { <Links to=it.plugins.iter().chain(&it.volumes) /> };
        vec![
            column(
                "Health",
                |it: &Self| view! { <HealthBadge health=it.health /> },
            )
            .sorts("health"),
            column("Allocation", |it: &Self| view! { <Link to=&it.this /> }).sorts("id"),
            column("Job", |it: &Self| view! { <Link to=&it.job /> }).sorts("job"),
            column("Node", |it: &Self| view! { <Link to=&it.node /> })
                .sorts("node")
                .wide_only(),
            column("Status", |it: &Self| it.phase.to_string())
                .sorts("status")
                .wide_only(),
            column("Plugin or volume", storage).wide_only(),
            column("Since", |it: &Self| view! { <Ago at=it.since /> })
                .sorts("since")
                .wide_only(),
        ]
    }
}

impl Tabular for NodeReport {
    an_object!();

    fn columns() -> Vec<Column<Self>> {
        let plugins = |it: &Self| {
            let distinct: BTreeSet<_> = it.plugins.iter().map(|it| &it.plugin).collect();
            view! { <Links to=distinct /> }
        };
        vec![
            column(
                "Storage",
                |it: &Self| view! { <HealthBadge health=it.health /> },
            )
            .sorts("health"),
            column("Node", |it: &Self| view! { <Link to=&it.this /> }).sorts("name"),
            column("In Nomad", standing),
            column("Datacenter", |it: &Self| it.datacenter.clone())
                .sorts("datacenter")
                .wide_only(),
            column("Plugins", plugins).wide_only(),
            column("Volumes", |it: &Self| it.volumes.len())
                .sorts("volumes")
                .wide_only(),
            column("Probe", probe).sorts("probe").wide_only(),
        ]
    }
}

pub fn probe(node: &NodeReport) -> AnyView {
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

pub fn standing(node: &NodeReport) -> String {
    match (&node.drain, node.eligible) {
        (Some(_), _) => format!("{}, draining", node.status),
        (None, false) => format!("{}, ineligible", node.status),
        (None, true) => node.status.to_string(),
    }
}
