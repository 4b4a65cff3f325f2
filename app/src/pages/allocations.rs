use domain::Health;
use domain::facts::TaskEvent;
use domain::report::AllocationReport;

use super::{Page, Past, volumes};
use crate::components::badge;
use crate::components::detail::{Detail, related, section};
use crate::components::list::{List, empty};
use crate::components::table::{Table, column};
use crate::components::text::{ago, copyable, link, links, plain};
use crate::frame::frame;

pub fn list() -> List<'static, AllocationReport> {
    List {
        title: "Allocations",
        path: "/allocations",
        about: "The allocations that run a CSI plugin or use a CSI volume.",
        when_empty: (
            "No allocation provides or uses CSI",
            "They appear here once Nomad places a plugin or a consumer.",
        ),
        has_namespaces: true,
        states: None,
        table: Table {
            identify: |it| (it.this.path(), it.health),
            columns: vec![
                column("Health", |it: &AllocationReport| badge::health(it.health)).sorts("health"),
                column("Allocation", |it: &AllocationReport| link(&it.this)).sorts("id"),
                column("Job", |it: &AllocationReport| link(&it.job)).sorts("job"),
                column("Node", |it: &AllocationReport| link(&it.node)).sorts("node").wide_only(),
                column("Status", |it: &AllocationReport| plain(it.phase)).sorts("status").wide_only(),
                column("Plugin or volume", |it: &AllocationReport| links(it.plugins.iter().chain(&it.volumes)))
                    .wide_only(),
                column("Since", |it: &AllocationReport| ago(it.since)).sorts("since").wide_only(),
            ],
        },
    }
}

pub fn detail(alloc: &AllocationReport, past: &Past) -> Page {
    let events = Table {
        identify: |it: &TaskEvent| (format!("{}{}{}", it.at, it.task, it.kind), Health::Healthy),
        columns: vec![
            column("When", |it: &TaskEvent| ago(it.at)),
            column("Task", |it: &TaskEvent| plain(&it.task)).wide_only(),
            column("Event", |it| plain(&it.kind)),
            column("Message", |it| plain(&it.message)),
        ],
    };
    let rows: Vec<_> = alloc.facts.events.iter().rev().collect();
    let events = if rows.is_empty() {
        empty("None yet", "Its client has not reported on it.")
    } else {
        events.draw("Task events", &rows, None)
    };
    Detail {
        this: &alloc.this,
        health: alloc.health,
        facts: vec![
            ("Job", link(&alloc.job)),
            ("Node", link(&alloc.node)),
            (
                "Status",
                plain(format!("{} (desired {}, client {})", alloc.phase, alloc.facts.desired, alloc.facts.client)),
            ),
            ("Since", ago(alloc.since)),
            if alloc.plugins.is_empty() {
                ("Uses volumes", links(&alloc.volumes))
            } else {
                ("Runs plugin", links(&alloc.plugins))
            },
            ("Name", plain(format!("{}, version {}", alloc.facts.name, alloc.facts.job_version))),
            ("ID", copyable(&alloc.this.id, "ID")),
        ],
        question: "Findings",
        sections: vec![
            related("Volumes", volumes::list().table, frame().view.volumes.pick(&alloc.volumes), &alloc.this),
            Some(section("Task events", events)),
        ],
        actions: &[],
        past,
    }
    .page()
}
