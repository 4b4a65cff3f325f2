use std::collections::BTreeMap;

use super::Context;
use super::shared::claim_evidence;
use crate::facts::{AccessMode, Job};
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::{Key, Ref, count};

pub fn check(context: &Context) -> Vec<Finding> {
    context.index.facts.jobs.values().filter(|job| job.wants_to_run()).filter_map(|job| finding(context, job)).collect()
}

#[derive(Default)]
struct Demand {
    writers: usize,
    canaries: usize,
}

fn finding(context: &Context, job: &Job) -> Option<Finding> {
    let mut demands = BTreeMap::<Ref, Demand>::new();
    for group in job.groups() {
        for request in group.volumes.iter().filter(|request| !request.read_only && !request.per_alloc) {
            let volume = Ref::volume(&Key::new(&job.key.namespace, &request.source));
            let asks_to_be_alone =
                matches!(request.access_mode, AccessMode::SingleNodeWriter | AccessMode::MultiNodeSingleWriter);
            if context
                .report
                .volumes
                .get(&volume)
                .is_some_and(|volume| asks_to_be_alone || volume.claims_known && volume.single_writer)
            {
                let demand = demands.entry(volume).or_default();
                demand.writers += context.index.wanted(job, group);
                demand.canaries += group.canaries.min(group.count);
            }
        }
    }
    let (volume, demand) =
        demands.iter().filter(|(_, it)| it.writers + it.canaries > 1).max_by_key(|(_, it)| it.writers)?;
    let this = Ref::job(&job.key);
    let since = context.overdue(Code::SingleWriterConflict, &this, job.submitted_at)?;
    let waiting = context.report.jobs.get(&this).is_some_and(|job| job.waiting_for.contains(volume));
    let (severity, summary, remedy) = if demand.writers > 1 {
        (
            Severity::Warning,
            say!(
                "Job {} wants {} on {}, which allows one. The rest can never start.",
                &this,
                count(demand.writers, "writer"),
                volume
            ),
            "Set count to 1, or give each allocation its own volume with per_alloc.",
        )
    } else {
        (
            if waiting { Severity::Warning } else { Severity::Info },
            say!(
                "Job {} updates by canary, but {} allows one writer. A canary waits for the old version until the deployment fails.",
                &this,
                volume
            ),
            "Set canary to 0, so that the old allocation stops before the new one starts.",
        )
    };
    let holders = context.report.volumes.get(volume).into_iter().flat_map(|volume| &volume.claims).map(claim_evidence);
    let asked =
        Evidence::new(format!("The job asks for count {} and canary {}.", demand.writers, demand.canaries).into());
    let finding = Finding::new(Code::SingleWriterConflict, severity, &this, since, summary)
        .evidence([asked].into_iter().chain(holders));
    Some(finding.remedies([Remedy::command(format!("{remedy} Then submit the job."), "nomad job run JOB_FILE".into())]))
}
