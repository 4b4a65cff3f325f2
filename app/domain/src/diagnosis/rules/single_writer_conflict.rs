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
use crate::state::{DiskUser, HostVolumeKind, VolumeReport, Wanted};
use crate::text::{Sentence, count};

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
        .filter_map(|job| {
            of_job_file(context, job)
                .or_else(|| finding(context, job))
                .or_else(|| on_host_volumes(context, job))
        })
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
        let severity = if is_waiting || gets_its_first_canary(context, job) {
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
    let remedy = Remedy::nomad_on_file(format!("{advice} Then submit the job."), "job run", &this);
    Some(
        RULE.finding(severity, &this, since, summary)
            .related([volume])
            .evidence(evidence)
            .remedies([remedy]),
    )
}

/// The conflicts that only a job's file can have, because Nomad refuses the job or another rule takes over once it runs.
fn of_job_file(context: &Context, job: &Job) -> Option<Finding> {
    context.index.facts.submission_of(&job.key)?;
    let this = Ref::job(&job.key);
    let critical =
        |summary| RULE.finding(Severity::Critical, &this, context.index.clock.now, summary);
    let waiting_for = &context.state.jobs.get(&this)?.waiting_for;
    if let Some(summary) = groups_on_one_disk(context, job) {
        return Some(
            critical(summary).remedies([Remedy::advice("Give each group a disk of its own.")]),
        );
    }
    for group in job.groups() {
        let is_per_alloc = group
            .volumes
            .iter()
            .chain(&group.host_volumes)
            .any(|it| it.per_alloc);
        if is_per_alloc && (group.canaries > 0 || job.kind.runs_per_node()) {
            let text = "Nomad would refuse job {}: group {} sets per_alloc, which rules out canaries and system jobs.";
            let advice = Remedy::advice("Make it a service job with canary 0, or drop per_alloc.");
            return Some(critical(say!(text, &this, &group.name)).remedies([advice]));
        }
        let written = group
            .volumes
            .iter()
            .filter(|it| !it.read_only)
            .flat_map(|it| it.ids(group.count));
        for id in written {
            let wanted = Ref::volume(&Key::new(&job.key.namespace, id));
            if waiting_for.binary_search(&wanted).is_ok()
                && let Some(volume) = context.state.volumes.get(&wanted)
                && let Some(writer) = other_writer(context, job, volume)
            {
                let text = "Job {} would write to {}, whose disk allows one writer. {}";
                let advice = "Give the job a volume of its own, or first make sure that the other writer has stopped.";
                let finding = critical(say!(text, &this, &wanted, writer.still_there()));
                return Some(
                    finding
                        .related(writer.parties().chain([&wanted]))
                        .remedies([Remedy::advice(advice)]),
                );
            }
        }
    }
    None
}

/// Finds two groups that would write to one disk through two volumes, or through one with
/// `per_alloc`. Counting the requests for each volume shows neither.
fn groups_on_one_disk(context: &Context, job: &Job) -> Option<Sentence> {
    let mut writers = BTreeMap::new();
    for group in job.groups() {
        for request in group.volumes.iter().filter(|it| !it.read_only) {
            for id in request.ids(group.count) {
                let wanted = Ref::volume(&Key::new(&job.key.namespace, id));
                let Some(volume) = context
                    .state
                    .volumes
                    .get(&wanted)
                    .filter(|it| it.disk.one_writer)
                else {
                    continue;
                };
                let disk = volume.disk.volumes.first().unwrap_or(&volume.this);
                if let Some((other, named, per_alloc)) =
                    writers.insert(disk, (&group.name, &volume.this, request.per_alloc))
                    && *other != group.name
                    && (*named != wanted || per_alloc || request.per_alloc)
                {
                    let text = "Groups {} and {} of job {} would both write to the disk of {}, which allows one writer.";
                    return Some(say!(text, other, &group.name, Ref::job(&job.key), &wanted));
                }
            }
        }
    }
    None
}

/// A job's file that asks to be the only writer of a host volume needs one for each allocation.
fn on_host_volumes(context: &Context, job: &Job) -> Option<Finding> {
    context.index.facts.submission_of(&job.key)?;
    if job.kind.runs_per_node() {
        return None;
    }
    let placement = context.state.host_placement();
    for group in job.groups() {
        for request in &group.host_volumes {
            if request.per_alloc || request.access_mode.to_string() != "single-node-single-writer" {
                continue;
            }
            let wanted = Wanted {
                job,
                group,
                index: 0,
            };
            let mut offered = placement.named(&request.source);
            offered.retain(|it| {
                let is_own = it.jobs.contains(&Ref::job(&job.key));
                is_own || placement.lasting_refusal(wanted, request, it).is_none()
            });
            let are_dynamic = offered.iter().all(|it| it.kind == HostVolumeKind::Dynamic);
            let writers = group.count + group.canaries.min(group.count);
            if are_dynamic && !offered.is_empty() && offered.len() < writers {
                let this = Ref::job(&job.key);
                let text = "Job {} wants {} on host volume {}, canaries included, and too few nodes have one for each.";
                let summary = say!(text, &this, count(writers, "sole writer"), &request.source);
                let advice = Remedy::advice(
                    "Lower the count and the canaries, or create the volume on more nodes.",
                );
                return Some(
                    RULE.finding(Severity::Warning, &this, context.index.clock.now, summary)
                        .remedies([advice]),
                );
            }
        }
    }
    None
}

/// A writer that the submission would leave on a disk that allows one, under any of the disk's volumes.
fn other_writer<'a>(
    context: &Context,
    job: &Job,
    volume: &'a VolumeReport,
) -> Option<&'a DiskUser> {
    if !volume.disk.one_writer {
        return None;
    }
    let stopped = &context.index.facts.submission_of(&job.key)?.stopped;
    volume.disk.lasting_writers().find(|writer| {
        let Some(alloc) = writer
            .allocation
            .as_ref()
            .and_then(|it| context.index.allocation(it))
        else {
            return true;
        };
        let stays_in_the_job = alloc.job == job.key && alloc.is_placed();
        !stays_in_the_job && stopped.iter().all(|it| it.id != alloc.id)
    })
}

fn gets_its_first_canary(context: &Context, job: &Job) -> bool {
    let Some(submission) = context.index.facts.submission_of(&job.key) else {
        return false;
    };
    let mut earlier_groups = submission.earlier.iter().flat_map(|it| it.groups());
    earlier_groups.all(|group| group.canaries == 0)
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
