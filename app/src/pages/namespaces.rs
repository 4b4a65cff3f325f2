//! What each namespace has. Each figure links to the list of what it counts.

use domain::view::list::{Listing, Query, QueryError};
use domain::view::namespaces::{FILLING_DAYS, NamespaceSummary, RECENT_SNAPSHOT_DAYS};
use domain::{Code, Kind, Ref, Tone, bytes, escape};
use leptos::prelude::*;

use crate::components::list::List;
use crate::components::table::{Column, Tabular, column};
use crate::components::volume_tabs::VolumeTabs;
use crate::frame::{frame, href};
use crate::page::Page;

const PATH: &str = "/namespaces";

pub fn list(namespaces: &Listing<NamespaceSummary>, query: &Query) -> Result<Page, QueryError> {
    let list = List {
        title: "Namespaces",
        path: PATH,
        about: "What each team has. A disk or a file system that several volumes share counts once.",
        when_empty: (
            "No namespace has storage",
            "A namespace is listed once it has a volume, or a job that uses one.",
        ),
        has_namespaces: false,
        states: Some(&[
            (Tone::Warning, "something at risk"),
            (Tone::Neutral, "no known risk"),
        ]),
    };
    Ok(Page {
        section: "/volumes".into(),
        ..list.page(namespaces, query, view! { <VolumeTabs current=PATH /> })?
    })
}

impl Tabular for NamespaceSummary {
    fn key(&self) -> String {
        self.namespace.clone()
    }

    fn columns() -> Vec<Column<Self>> {
        vec![
            column(
                "Namespace",
                |it: &Self| view! { <strong>{it.namespace.clone()}</strong> },
            )
            .sorted_by("namespace"),
            column("Volumes", volumes).sorted_by("volumes"),
            column("Provisioned", |it: &Self| {
                let text = it.provisioned_bytes.map(bytes);
                figure(
                    it,
                    Kind::Volume,
                    text,
                    by_bytes(it, "&sort=-size"),
                    it.unknown.provisioned,
                )
            })
            .sorted_by("provisioned"),
            column("Used", used).sorted_by("used"),
            column("Growth", growth).sorted_by("growth"),
            column("Idle", idle).sorted_by("idle"),
            column("Will fill", filling).sorted_by("filling"),
            column("No recent snapshot", |it: &Self| {
                let route = csi_list(it, &format!("&min_snapshot_age={RECENT_SNAPSHOT_DAYS}d"));
                figure(
                    it,
                    Kind::Volume,
                    number(it.without_recent_snapshot),
                    route,
                    it.unknown.snapshot,
                )
            })
            .sorted_by("snapshot"),
            column("Two-writer risk", |it: &Self| {
                jobs(it, Code::WriterUnfenced, it.jobs_open_to_second_writer)
            }),
            column("Could leave data", |it: &Self| {
                jobs(it, Code::DataUnpinned, it.jobs_open_to_leaving_data)
            }),
        ]
    }
}

fn number(count: Option<usize>) -> Option<String> {
    count.map(|it| it.to_string())
}

fn csi_list(row: &NamespaceSummary, more: &str) -> String {
    format!("/volumes?namespace={}{more}", escape(&row.namespace))
}

fn host_list(row: &NamespaceSummary, more: &str) -> String {
    format!(
        "/host-volumes?namespace={}&kind=dynamic{more}",
        escape(&row.namespace)
    )
}

/// Bytes are of both kinds of volume, and link to the CSI volumes if there are any.
fn by_bytes(row: &NamespaceSummary, sort: &str) -> String {
    if row.host_volumes > Some(0) && row.volumes.unwrap_or(0) == 0 {
        host_list(row, "&sort=-use")
    } else {
        csi_list(row, sort)
    }
}

/// `unknown` is how many volumes the figure leaves out.
fn figure(
    row: &NamespaceSummary,
    kind: Kind,
    text: Option<String>,
    route: String,
    unknown: usize,
) -> AnyView {
    let Some(text) = text else {
        let object = Ref::new(kind, Some(&row.namespace), "");
        let word = if frame().view.access().reads(&object) {
            "unknown"
        } else {
            "hidden"
        };
        return view! { <span class="muted">{word}</span> }.into_any();
    };
    let left_out = (unknown > 0).then(|| note(format!("{unknown} unknown")));
    view! { <a class="more" href=href(route)>{text}</a>{left_out} }.into_any()
}

fn note(text: String) -> AnyView {
    view! { <br /><span class="muted more">{text}</span> }.into_any()
}

/// The same count for host volumes, below that of the CSI volumes.
fn on_hosts(count: Option<usize>, route: String) -> Option<AnyView> {
    let count = count.filter(|it| *it > 0)?;
    Some(
        view! { <br /><a class="more" href=href(route)>{format!("+ {count} host")}</a> }.into_any(),
    )
}

fn volumes(row: &NamespaceSummary) -> AnyView {
    let csi = figure(row, Kind::Volume, number(row.volumes), csi_list(row, ""), 0);
    view! { {csi}{on_hosts(row.host_volumes, host_list(row, ""))} }.into_any()
}

fn used(row: &NamespaceSummary) -> AnyView {
    let all = figure(
        row,
        Kind::Volume,
        row.used_bytes.map(bytes),
        by_bytes(row, "&sort=-use"),
        row.unknown.used,
    );
    let shared = row.shared_used_bytes.filter(|it| *it > 0);
    view! { {all}{shared.map(|it| note(format!("{} shared", bytes(it))))} }.into_any()
}

fn growth(row: &NamespaceSummary) -> AnyView {
    let text = row.growth_bytes_per_day.map(|change| {
        let sign = if change < 0 { "−" } else { "+" };
        format!("{sign}{}/day", bytes(change.unsigned_abs()))
    });
    figure(
        row,
        Kind::Volume,
        text,
        by_bytes(row, "&sort=-use"),
        row.unknown.growth,
    )
}

fn idle(row: &NamespaceSummary) -> AnyView {
    let route = csi_list(row, "&min_unclaimed=0s&sort=-unclaimed");
    let count = figure(row, Kind::Volume, number(row.idle), route, row.unknown.idle);
    view! { {count}{row.idle_bytes.filter(|it| *it > 0).map(|it| note(bytes(it)))} }.into_any()
}

fn filling(row: &NamespaceSummary) -> AnyView {
    let filter = format!("&full_within={FILLING_DAYS}d&sort=-use");
    let csi = figure(
        row,
        Kind::Volume,
        number(row.filling),
        csi_list(row, &filter),
        row.unknown.filling,
    );
    view! { {csi}{on_hosts(row.filling_host_volumes, host_list(row, &filter))} }.into_any()
}

fn jobs(row: &NamespaceSummary, code: Code, count: Option<usize>) -> AnyView {
    // A finding's ID is its code, a colon and its subject.
    let route = format!("/findings?namespace={}&q={code}%3A", escape(&row.namespace));
    figure(
        row,
        Kind::Job,
        count.map(|it| domain::count(it, "job")),
        route,
        0,
    )
}
