//! The list of jobs, and a job's page.

use domain::state::JobReport;
use domain::view::storage::sticky_claims_of;
use domain::{Action, Code, Health, Severity};
use leptos::prelude::*;

use crate::components::detail::{Detail, Fact, Facts, MainColumn, Related, Rows};
use crate::components::layout::{Panel, Section};
use crate::components::list::List;
use crate::components::tables::{StickyClaimRow, running_count};
use crate::components::text::{Ago, Links, or_muted};
use crate::frame::frame;
use crate::page::Past;

pub const LIST: List = List {
    title: "Jobs",
    path: "/jobs",
    about: "The jobs that run a CSI plugin or use a volume.",
    when_empty: (
        "No job provides or uses storage",
        "Jobs with a csi_plugin block or a volume block appear here.",
    ),
    has_namespaces: true,
    states: None,
};

#[component]
pub fn JobDetail<'a>(job: &'a JobReport, past: &'a Past) -> AnyView {
    let view = &frame().view;
    let touching = view.findings_touching(&job.this);
    let is_explained = touching
        .iter()
        .any(|finding| finding.severity != Severity::Info);
    let is_failing = matches!(job.health, Health::Down | Health::Degraded) && !job.status.is_over();
    let claims: Vec<_> = sticky_claims_of(view, &job.this)
        .into_iter()
        .map(|(volume, claim)| StickyClaimRow::new(volume, claim))
        .collect();
    let mut actions = Vec::new();
    if is_failing {
        actions.push(Action::EvaluateJob);
    }
    if touching
        .iter()
        .any(|it| it.code == Code::DataLeftBehind && it.subject == job.this)
    {
        actions.push(Action::AcceptNewCopy);
    }
    if !claims.is_empty() {
        actions.push(Action::ReleaseStickyClaim);
    }
    actions.extend([Action::StopJob, Action::PurgeJob]);
    let findings_title = if job.running < job.wanted && is_explained {
        "Why is this not running?"
    } else {
        "Findings"
    };
    let (name, to) = if job.plugins.is_empty() {
        (
            "Uses volumes",
            Vec::from_iter(job.volumes.iter().chain(&job.host_volumes)),
        )
    } else {
        ("Runs plugin", Vec::from_iter(&job.plugins))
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
        <Detail this=&job.this health=job.health findings_title actions=&actions past>
            <Facts slot>
                <Fact name="Type">{job.job_kind.to_string()}</Fact>
                <Fact name="Status">{job.status.to_string()}</Fact>
                <Fact name="Running">{running_count(job)}</Fact>
                <Fact name="Last changed">{or_muted(job.submitted_at.map(|at| view! { <Ago at /> }), "unknown")}</Fact>
                <Fact name><Links to /></Fact>
            </Facts>
            <MainColumn slot>{waiting}<Related title="Allocations" rows=view.allocations.pick(&job.allocations) to=&job.this /></MainColumn>
            <Related title="Volumes" rows=view.volumes.pick(&job.volumes) to=&job.this />
            <Related title="Host volumes" rows=view.host_volumes.pick(&job.host_volumes) to=&job.this />
            <Rows title="Sticky claims" rows=claims.iter().collect() />
        </Detail>
    }
    .into_any()
}
