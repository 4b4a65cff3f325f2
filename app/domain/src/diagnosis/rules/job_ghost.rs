use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::JobStatus;
use crate::health::Health;
use crate::state::JobReport;
use crate::text::count;

pub fn check(context: &Context) -> Vec<Finding> {
    let is_over = |job: &&JobReport| job.health != Health::Unknown && job.status.is_over();
    context
        .state
        .jobs
        .iter()
        .filter(is_over)
        .filter_map(|job| finding(context, job))
        .collect()
}

fn finding(context: &Context, job: &JobReport) -> Option<Finding> {
    let key = job.this.key();
    let ghosts: Vec<_> = context
        .index
        .allocations_of(&key)
        .iter()
        .filter(|alloc| alloc.is_wanted() && !alloc.client.is_terminal())
        .collect();
    let newest = ghosts.iter().map(|alloc| alloc.created_at).max()?;
    // The stop's own evaluation dates it, where Nomad does not.
    let stopped_at = job.submitted_at.max(
        context
            .index
            .evaluation_of(&key)
            .map(|evaluation| evaluation.created_at),
    );
    // A job that is submitted between the reads of the two lists looks purged, so it is never older than its allocations.
    let at_latest = stopped_at
        .or(context.index.clock.assumed_start())
        .map(|at| at.max(newest));
    let since = context.overdue(Code::JobGhost, &job.this, at_latest)?;
    let summary = say!(
        "Job {} was {}, yet Nomad still means to run {} of it. That keeps its plugins and volumes in use.",
        &job.this,
        job.status.to_string(),
        count(ghosts.len(), "allocation"),
    );
    let evidence = ghosts.iter().map(|alloc| {
        Evidence::new(say!(
            "Allocation {} on {} is meant to run, and is {}.",
            alloc.to_ref(),
            alloc.node_ref(),
            alloc.client.to_string()
        ))
        .at(alloc.created_at)
        .about([&alloc.to_ref(), &alloc.node_ref()])
    });
    let stops = ghosts.iter().map(|alloc| {
        Remedy::nomad(
            say!("Or stop {} by itself.", alloc.to_ref()),
            "alloc stop",
            &alloc.to_ref(),
        )
    });
    let stop = (job.status == JobStatus::Stopped).then(|| {
        Remedy::action(
            "Stop it again, and watch its allocations end.",
            Action::StopJob,
            &job.this,
        )
    });
    let purge = Remedy::action(
        "Purge it, and watch that it stays gone.",
        Action::PurgeJob,
        &job.this,
    );
    let finding = Finding::new(Code::JobGhost, Severity::Warning, &job.this, since, summary);
    Some(
        finding
            .evidence(evidence)
            .remedies(stop.into_iter().chain([purge]).chain(stops)),
    )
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
