//! `single-writer-conflict`: a job's count or its canaries need more claims on a volume than the volume allows.

use std::collections::{BTreeMap, BTreeSet};

use super::shared::claim_evidence;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::{Job, Source, VolumeRequest};
use crate::names::{Key, Ref};
use crate::state::VolumeReport;
use crate::text::count;

pub const RULE: Rule = Rule {
    code: Code::SingleWriterConflict,
    title: "{} wants more users than its volume allows",
    needs: &[Source::Volumes, Source::Jobs, Source::Allocations],
    caused_by: &[],
    impact: None,
    flags: &[Flag::NeedsJobSpecs],
    check,
};

/// What a job wants of one volume.
#[derive(Default)]
struct Demand {
    allocations: usize,
    canaries: usize,
    writes: bool,
}

fn check(context: &Context) -> Vec<Finding> {
    context
        .index
        .facts
        .jobs
        .values()
        .filter(|job| job.wants_to_run())
        .filter_map(|job| finding(context, job))
        .collect()
}

fn finding(context: &Context, job: &Job) -> Option<Finding> {
    let demands = demands(context, job);
    let (volume, demand) = demands
        .iter()
        .filter(|(_, it)| it.allocations + it.canaries > 1)
        .max_by_key(|(_, it)| it.allocations)?;
    let this = Ref::job(&job.key);
    let since = context.overdue(RULE.code, &this, job.submitted_at)?;
    let user = if demand.writes { "writer" } else { "reader" };

    let (severity, summary, advice) = if demand.allocations > 1 {
        let why = if job.kind.runs_per_node() {
            ", as a system job runs on every node"
        } else {
            ""
        };
        let text = "Job {} wants {} on {}{}. The volume allows one, so the rest can never start.";
        let summary = say!(text, &this, count(demand.allocations, user), volume, why);
        (Severity::Warning, summary, how_to_run_one(job))
    } else {
        let report = context.state.jobs.get(&this);
        let is_waiting = report.is_some_and(|it| it.waiting_for.contains(volume));
        let severity = if is_waiting {
            Severity::Warning
        } else {
            Severity::Info
        };
        let text = "Job {} updates by canary, but {} allows one {}. A canary waits for the old version until the deployment fails.";
        let advice = "Set canary to 0, so that the old allocation stops before the new one starts.";
        (severity, say!(text, &this, volume, user), advice)
    };

    let asked = if job.kind.runs_per_node() {
        say!("It fits {} nodes.", demand.allocations)
    } else {
        say!(
            "The job asks for count {} and canary {}.",
            demand.allocations,
            demand.canaries
        )
    };
    let mut evidence = vec![Evidence::new(asked)];
    if let Some(volume) = context.state.volumes.get(volume) {
        evidence.extend(volume.claims.iter().map(claim_evidence));
    }
    let remedy = Remedy::with_file(format!("{advice} Then submit the job."), "job run", &this);
    Some(
        RULE.finding(severity, &this, since, summary)
            .related([volume])
            .evidence(evidence)
            .remedies([remedy]),
    )
}

/// What the job wants of each volume that allows only one of its claims at a time.
fn demands(context: &Context, job: &Job) -> BTreeMap<Ref, Demand> {
    let mut demands = BTreeMap::<Ref, Demand>::new();
    for group in job.groups() {
        // An allocation has one claim on a volume, however often its group names the volume.
        let mut counted = BTreeSet::new();
        for request in group.volumes.iter().filter(|request| !request.per_alloc) {
            let volume = Ref::volume(&Key::new(&job.key.namespace, &request.source));
            let report = context.state.volumes.get(&volume);
            if report.is_some_and(|it| is_exclusive(request, it)) && counted.insert(&request.source)
            {
                let demand = demands.entry(volume).or_default();
                demand.allocations += context.index.wanted(job, group);
                demand.canaries += group.canaries.min(group.count);
                demand.writes |= !request.read_only;
            }
        }
    }
    demands
}

/// Whether a claim for this request keeps out a second one, by the mode that it asks for or by the volume's own.
fn is_exclusive(request: &VolumeRequest, volume: &VolumeReport) -> bool {
    let mode = request.claim_mode();
    let takes_one_writer = volume.claims_known && volume.facts.takes_one_write_claim();
    request.access_mode.excludes(mode, mode) || (!request.read_only && takes_one_writer)
}

fn how_to_run_one(job: &Job) -> &'static str {
    if job.kind.runs_per_node() {
        "Make it a service job, which takes a purge first, or constrain it to one node."
    } else if job.groups().len() > 1 {
        "Leave the volume to one group with count 1, or give each its own."
    } else {
        "Set count to 1, or give each allocation its own volume with per_alloc."
    }
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_a_job_that_wants_more_writers_than_its_volume_allows() {
        cases!(s = Scene::usual(), describe_findings(&s, Code::SingleWriterConflict);
            "one": () => "",
            "just submitted": s.scale("db", 2).submit("db", 59) => "",
            "two": s.scale("db", 2).submit("db", 60) => "warning db | wants 2 writers on db | count 2 and canary 0",
            "readers": s.scale("db", 2).group("db").volumes[0].read_only = true => "",
            "that must be alone": s.scale("db", 2).read_in("db", AccessMode::SingleNodeReaderOnly) => "warning db | wants 2 readers",
            "named twice": s.group("db").volumes.extend_from_within(..) => "",
            "a system job": s.set_job_kind("db", JobKind::System).and_place("db", "n1") => "warning db | runs on every node | fits 2 nodes | Make it a service",
            "two groups": s.spec("db").groups.extend_from_within(..) => "warning db | one group",
            "one each": s.scale("db", 2).group("db").volumes[0].per_alloc = true => "",
            "many are allowed": s.scale("db", 2).share("db") => "",
            "it asks to be alone":
                s.scale("db", 2).share("db").group("db").volumes[0].access_mode = AccessMode::SingleNodeWriter
                => "warning db",
            "its mode is unread": s.scale("db", 2).hide_claims("db") => "",
            "stopped": s.scale("db", 2).stop_job("db") => "",
            "a canary": s.group("db").canaries = 3 => "info db | updates by canary | count 1 and canary 1",
            "a canary that waits": s.and_place("db", "n1").release("a3").set("a3", Run, Pending, 5).group("db").canaries = 1
                => "warning db | Set canary to 0",
        );
    }
}
