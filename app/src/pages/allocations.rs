//! The list of allocations, and an allocation's page.

use domain::Action;
use domain::state::AllocationReport;
use domain::view::log_path;
use leptos::prelude::*;

use crate::components::detail::{Detail, Fact, Facts, MainColumn, Rows};
use crate::components::layout::{Empty, Section};
use crate::components::list::List;
use crate::components::table::Table;
use crate::components::text::{Ago, Copyable, Link, Links};
use crate::frame::{frame, href};
use crate::page::Past;

pub const LIST: List = List {
    title: "Allocations",
    path: "/allocations",
    about: "The allocations that run a CSI plugin or use a volume.",
    when_empty: (
        "No allocation provides or uses storage",
        "They appear here once Nomad places a plugin or a consumer.",
    ),
    has_namespaces: true,
    states: None,
};

#[component]
pub fn AllocationDetail<'a>(alloc: &'a AllocationReport, past: &'a Past) -> AnyView {
    let (view, facts) = (&frame().view, &alloc.facts);
    let (name, to) = if alloc.plugins.is_empty() {
        (
            "Uses volumes",
            Vec::from_iter(alloc.volumes.iter().chain(&alloc.host_volumes)),
        )
    } else {
        ("Runs plugin", Vec::from_iter(&alloc.plugins))
    };
    let actions: &[_] = if alloc.phase.has_ended() {
        &[]
    } else {
        &[Action::ReplaceAllocation]
    };
    let log = (!alloc.plugins.is_empty() && frame().has_log_of(&alloc.this)).then(
        || view! { <Fact name="Log"><a href=href(log_path(&alloc.this))>"Open the log"</a></Fact> },
    );
    let rows: Vec<_> = facts.events.iter().rev().collect();
    let events = if rows.is_empty() {
        view! { <Empty title="None yet">"Its client has not reported on it."</Empty> }.into_any()
    } else {
        view! { <Table label="Task events" rows /> }.into_any()
    };
    view! {
        <Detail this=&alloc.this health=alloc.health actions past>
            <Facts slot>
                <Fact name="Job"><Link to=&alloc.job /></Fact>
                <Fact name="Node"><Link to=&alloc.node /></Fact>
                <Fact name="Status">{format!("{} (desired {}, client {})", alloc.phase, facts.desired, facts.client)}</Fact>
                <Fact name="Since"><Ago at=alloc.since /></Fact>
                <Fact name><Links to /></Fact>
                <Fact name="Name">{format!("{}, version {}", facts.name, facts.job_version)}</Fact>
                {log}
                <Fact name="ID"><Copyable text=&alloc.this.id what="ID" /></Fact>
            </Facts>
            <MainColumn slot><Section title="Task events">{events}</Section></MainColumn>
            <Rows title="Volumes" rows=view.volumes.pick(&alloc.volumes) />
            <Rows title="Host volumes" rows=view.host_volumes.pick(&alloc.host_volumes) />
        </Detail>
    }
    .into_any()
}
