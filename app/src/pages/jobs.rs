//! The list of jobs, and a job's page.

use domain::state::JobReport;
use domain::{Action, Health, Severity};
use leptos::prelude::*;

use crate::components::detail::{Detail, Fact, Facts, MainColumn, Related};
use crate::components::layout::{Panel, Section};
use crate::components::list::List;
use crate::components::tables::running_count;
use crate::components::text::{Ago, Links, or_muted};
use crate::frame::frame;
use crate::page::Past;

pub const LIST: List = List {
    title: "Jobs",
    path: "/jobs",
    about: "The jobs that run a CSI plugin or use a CSI volume.",
    when_empty: (
        "No job provides or uses CSI",
        "Jobs with a csi_plugin block or a csi volume appear here.",
    ),
    has_namespaces: true,
    states: None,
};

#[component]
pub fn JobDetail<'a>(job: &'a JobReport, past: &'a Past) -> AnyView {
    let view = &frame().view;
    let is_explained = view
        .findings_touching(&job.this)
        .iter()
        .any(|finding| finding.severity != Severity::Info);
    let is_failing = matches!(job.health, Health::Down | Health::Degraded) && !job.status.is_over();
    let actions: &[_] = if is_failing {
        &[Action::EvaluateJob, Action::StopJob, Action::PurgeJob]
    } else {
        &[Action::StopJob, Action::PurgeJob]
    };
    let findings_title = if job.running < job.wanted && is_explained {
        "Why is this not running?"
    } else {
        "Findings"
    };
    let (name, to) = if job.plugins.is_empty() {
        ("Uses volumes", &job.volumes)
    } else {
        ("Runs plugin", &job.plugins)
    };
    let waiting = (!job.waiting_for.is_empty() && !is_explained).then(|| {
        view! {
            <Section title="Waiting">
                <Panel>
                    <p>
                        "It is waiting to run with "<Links to=&job.waiting_for />
                        ". If storage is the cause, a finding says so once the wait outlasts the grace period."
                    </p>
                </Panel>
            </Section>
        }
    });
    view! {
        <Detail this=&job.this health=job.health findings_title actions past>
            <Facts slot>
                <Fact name="Type">{job.job_kind.to_string()}</Fact>
                <Fact name="Status">{job.status.to_string()}</Fact>
                <Fact name="Running">{running_count(job)}</Fact>
                <Fact name="Last changed">{or_muted(job.submitted_at.map(|at| view! { <Ago at /> }), "unknown")}</Fact>
                <Fact name><Links to /></Fact>
            </Facts>
            <MainColumn slot>{waiting}<Related title="Allocations" rows=view.allocations.pick(&job.allocations) to=&job.this /></MainColumn>
            <Related title="Volumes" rows=view.volumes.pick(&job.volumes) to=&job.this />
        </Detail>
    }
    .into_any()
}
