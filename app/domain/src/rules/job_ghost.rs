use super::Context;
use crate::action::Action;
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::report::JobReport;
use crate::{Health, count};

pub fn check(context: &Context) -> Vec<Finding> {
    let is_over = |job: &&JobReport| job.health != Health::Unknown && ["stopped", "purged"].contains(&&*job.status);
    context.report.jobs.iter().filter(is_over).filter_map(|job| finding(context, job)).collect()
}

fn finding(context: &Context, job: &JobReport) -> Option<Finding> {
    let key = job.this.key();
    let ghosts: Vec<_> = context
        .index
        .allocations_of(&key)
        .iter()
        .filter(|alloc| alloc.is_wanted() && !alloc.client.has_ended())
        .collect();
    let newest = ghosts.iter().map(|alloc| alloc.created_at).max()?;
    // The stop's own evaluation dates it, where Nomad does not.
    let stopped_at = job.submitted_at.max(context.index.evaluation_of(&key).map(|evaluation| evaluation.created_at));
    let since = context.overdue(Code::JobGhost, &job.this, stopped_at.map(|at| at.max(newest)))?;
    let summary = say!(
        "Job {} was {}, yet Nomad still means to run {} of it. That keeps its plugins and volumes in use.",
        &job.this,
        &job.status,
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
    });
    let stops = ghosts
        .iter()
        .map(|alloc| Remedy::nomad(say!("Or stop {} by itself.", alloc.to_ref()), "alloc stop", &alloc.to_ref()));
    let stop = (job.status == "stopped")
        .then(|| Remedy::action("Stop it again, and watch its allocations end.", Action::StopJob, &job.this));
    let purge = Remedy::action("Purge it, and watch that it stays gone.", Action::PurgeJob, &job.this);
    let finding = Finding::new(Code::JobGhost, Severity::Warning, &job.this, since, summary);
    Some(finding.evidence(evidence).remedies(stop.into_iter().chain([purge]).chain(stops)))
}
