//! `job-ghost`: a job was stopped or purged, and Nomad still means to run allocations of it.

use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::{Allocation, JobStatus, Source};
use crate::health::Health;
use crate::state::JobReport;
use crate::text::count;

pub const RULE: Rule = Rule {
    code: Code::JobGhost,
    title: "{} was stopped, and Nomad still means to run it",
    needs: &[Source::Jobs, Source::Allocations],
    caused_by: &[],
    impact: None,
    flags: &[],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .jobs
        .iter()
        .filter(|job| job.health != Health::Unknown && job.status.is_over())
        .filter_map(|job| finding(context, job))
        .collect()
}

fn finding(context: &Context, job: &JobReport) -> Option<Finding> {
    let key = job.this.key();
    let mut ghosts = context.index.allocations_of(&key).to_vec();
    ghosts.retain(|alloc| alloc.is_wanted() && !alloc.client.is_terminal());
    let newest_placed_at = ghosts.iter().map(|alloc| alloc.created_at).max()?;
    // Where Nomad gives no time for the stop, the evaluation that the stop made does.
    let evaluated_at = context.index.evaluation_of(&key).map(|it| it.created_at);
    let stopped_at = job
        .submitted_at
        .max(evaluated_at)
        .or(context.index.clock.assumed_start());
    // A job that is submitted between the reads of the jobs and of the allocations looks purged. So the finding is never
    // older than the job's newest allocation.
    let at_latest = stopped_at.map(|at| at.max(newest_placed_at));
    let since = context.overdue(RULE.code, &job.this, at_latest)?;
    let summary = say!(
        "Job {} was {}, yet Nomad still means to run {} of it. That keeps its plugins and volumes in use.",
        &job.this,
        job.status.to_string(),
        count(ghosts.len(), "allocation"),
    );
    Some(
        RULE.finding(Severity::Warning, &job.this, since, summary)
            .evidence(ghosts.iter().map(|alloc| ghost_evidence(alloc)))
            .remedies(remedies(job, &ghosts)),
    )
}

fn ghost_evidence(alloc: &Allocation) -> Evidence {
    let (this, node) = (alloc.to_ref(), alloc.node_ref());
    let text = "Allocation {} on {} is meant to run, and is {}.";
    Evidence::new(say!(text, &this, &node, alloc.client.to_string()))
        .at(alloc.created_at)
        .about([&this, &node])
}

fn remedies(job: &JobReport, ghosts: &[&Allocation]) -> Vec<Remedy> {
    let mut steps = Vec::new();
    if job.status == JobStatus::Stopped {
        let text = "Stop it again, and watch its allocations end.";
        steps.push(Remedy::action(text, Action::StopJob, &job.this));
    }
    let text = "Purge it, and watch that it stays gone.";
    steps.push(Remedy::action(text, Action::PurgeJob, &job.this));
    for alloc in ghosts.iter().map(|alloc| alloc.to_ref()) {
        let text = say!("Or stop {} by itself.", &alloc);
        steps.push(Remedy::nomad(text, "alloc stop", &alloc));
    }
    steps
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_when_nomad_still_wants_allocations_of_an_ended_job() {
        cases!(s = Scene::usual(), s.findings(Code::JobGhost);
            "just stopped": s.stop_job("db").submit("db", 59) => "",
            "stopped": s.stop_job("db").submit("db", 60)
                => "warning db | for 60 s | was stopped | 1 allocation | [stop-job db] | [purge-job db] \
                    | related [a2, n0]",
            "just placed": s.stop_job("db").alloc("a2").created_at = ago(59) => "",
            "purged": s.purge("db") => "warning db | was purged | !stop-job",
            "submitted while the lists were read": s.purge("db").alloc("a2").created_at = ago(1) => "",
            "told to stop": s.stop_job("db").signal("a2", 99) => "",
            "failed": s.stop_job("db").fail("a2", 99) => "",
            "out of sight": s.purge("db").gap(Scope::Namespace("default".into())) => "",
        );
    }
}
