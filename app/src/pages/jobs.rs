use domain::plans::Action;
use domain::report::JobReport;
use leptos::prelude::*;

use super::{Page, Past, allocations, volumes};
use crate::components::badge;
use crate::components::detail::{Detail, related, section};
use crate::components::list::List;
use crate::components::table::{Table, column};
use crate::components::text::{ago, links, muted, plain, short_link};
use crate::frame::frame;

pub fn list() -> List<'static, JobReport> {
    List {
        title: "Jobs",
        path: "/jobs",
        about: "The jobs that run a CSI plugin or use a CSI volume.",
        when_empty: ("No job provides or uses CSI", "Jobs with a csi_plugin block or a csi volume appear here."),
        has_namespaces: true,
        states: None,
        table: Table {
            identify: |it| (it.this.path(), it.health),
            columns: vec![
                column("Health", |it: &JobReport| badge::health(it.health)).sorts("health"),
                column("Job", |it: &JobReport| short_link(&it.this)).sorts("id"),
                column("Namespace", |it: &JobReport| plain(it.this.key().namespace)).sorts("namespace").wide_only(),
                column("Status", |it: &JobReport| plain(&it.status)).sorts("status").wide_only(),
                column("Running", running),
                column("Runs plugin", |it: &JobReport| links(&it.plugins)).wide_only(),
                column("Uses volumes", |it: &JobReport| links(&it.volumes)).wide_only(),
            ],
        },
    }
}

fn running(job: &JobReport) -> AnyView {
    let stuck = if job.stuck > 0 { format!(", and {} stuck", job.stuck) } else { String::new() };
    plain(format!("{}/{}{stuck}", job.running, job.wanted))
}

pub fn detail(job: &JobReport, past: &Past) -> Page {
    let view = &frame().view;
    let is_explained = !view.findings_touching(&job.this).is_empty();
    let question = if job.running < job.wanted { "Why is this not running?" } else { "Findings" };
    let waiting = (!job.waiting_for.is_empty() && !is_explained).then(|| {
        let text = view! { "It is waiting to run with "{links(&job.waiting_for)}". If storage is the cause, a finding says so once the wait outlasts the grace period." };
        section("Waiting", view! { <p class="card related">{text}</p> })
    });
    Detail {
        this: &job.this,
        health: job.health,
        facts: vec![
            ("Namespace", plain(job.this.key().namespace)),
            ("Type", plain(job.job_kind)),
            ("Status", plain(&job.status)),
            ("Running", running(job)),
            ("Last changed", job.submitted_at.map_or_else(|| muted("unknown"), ago)),
            if job.plugins.is_empty() {
                ("Uses volumes", links(&job.volumes))
            } else {
                ("Runs plugin", links(&job.plugins))
            },
        ],
        question,
        sections: vec![
            waiting,
            related("Allocations", allocations::list().table, view.allocations.pick(&job.allocations), &job.this),
            related("Volumes", volumes::list().table, view.volumes.pick(&job.volumes), &job.this),
        ],
        actions: &[Action::StopJob, Action::PurgeJob],
        past,
    }
    .page()
}
