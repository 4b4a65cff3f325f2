use super::Context;
use crate::Sentence;
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::report::AllocationReport;

pub fn check(context: &Context) -> Vec<Finding> {
    context.report.allocations.iter().filter_map(|alloc| finding(context, alloc)).collect()
}

fn finding(context: &Context, alloc: &AllocationReport) -> Option<Finding> {
    let index = context.index;
    let failure = alloc.facts.mount_failure()?;
    // Nomad marks a failed allocation `stop` as soon as it plans to reschedule it, so that says nothing.
    index.job_of(&alloc.facts).filter(|job| job.wants_to_run() && !index.is_replaced(&alloc.facts))?;
    context.report.jobs.get(&alloc.job).filter(|job| job.running < job.wanted)?;
    // Each retry is a new allocation, so time the whole run of failures.
    let first_failure =
        index.attempts(&alloc.facts).map_while(|attempt| attempt.mount_failure()).last().map(|event| event.at);
    let since = context.overdue(Code::MountFailed, &alloc.this, first_failure)?;

    let summary = say!(
        "Allocation {} of {} could not mount {} on {}, so it never started.",
        &alloc.this,
        &alloc.job,
        if alloc.volumes.is_empty() { "a volume".into() } else { Sentence::list(&alloc.volumes) },
        &alloc.node
    );
    let volumes = context.report.volumes.pick(&alloc.volumes);
    let cause = volumes.iter().find_map(|volume| {
        let plugin = context.plugin_of(volume)?;
        let barring = volume.claims.iter().filter(|claim| claim.allocation != alloc.this && volume.is_barred_by(claim));
        let held = barring.filter_map(|claim| context.why_held(volume, claim)).next();
        context.why_down(plugin).or(context.why_unserved(plugin, &alloc.node)).or(held)
    });
    let instances = volumes
        .iter()
        .filter_map(|volume| context.plugin_of(volume)?.nodes.on(&alloc.node).find_map(|it| it.allocation.as_ref()));
    let logs =
        instances.map(|it| Remedy::nomad(say!("Read the log of the node plugin, {}.", it), "alloc logs -stderr", it));
    let retry =
        Remedy::nomad("Once the cause is fixed, have Nomad try again.", "job eval -force-reschedule", &alloc.job);
    let evidence =
        Evidence::new("It failed in Nomad's CSI hook.".into()).at(failure.at).quoting(Some(&failure.message));
    let finding = Finding::new(Code::MountFailed, Severity::Critical, &alloc.this, since, summary);
    let finding = Finding { thread: Finding::id_of(Code::MountFailed, &alloc.job), ..finding };
    Some(finding.because(cause).evidence([evidence]).remedies(logs.chain([retry])))
}
