use std::collections::{BTreeMap, BTreeSet};

use super::shared::claim_evidence;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::Job;
use crate::names::{Key, Ref};
use crate::state::VolumeReport;
use crate::text::count;

pub fn check(context: &Context) -> Vec<Finding> {
    context
        .index
        .facts
        .jobs
        .values()
        .filter(|job| job.wants_to_run())
        .filter_map(|job| finding(context, job))
        .collect()
}

#[derive(Default)]
struct Demand {
    users: usize,
    canaries: usize,
    writes: bool,
}

/// By volume that admits one user, how many of them the job wants.
fn demands(context: &Context, job: &Job) -> BTreeMap<Ref, Demand> {
    let mut demands = BTreeMap::<Ref, Demand>::new();
    for group in job.groups() {
        // An allocation has one claim, however often it names the volume.
        let mut counted = BTreeSet::new();
        for request in group.volumes.iter().filter(|request| !request.per_alloc) {
            let (volume, mode) = (
                Ref::volume(&Key::new(&job.key.namespace, &request.source)),
                request.claim_mode(),
            );
            let is_alone = |it: &VolumeReport| {
                request.access_mode.excludes(mode, mode)
                    || !request.read_only && it.claims_known && it.facts.takes_one_write_claim()
            };
            if context.state.volumes.get(&volume).is_some_and(is_alone)
                && counted.insert(&request.source)
            {
                let demand = demands.entry(volume).or_default();
                demand.users += context.index.wanted(job, group);
                demand.canaries += group.canaries.min(group.count);
                demand.writes |= !request.read_only;
            }
        }
    }
    demands
}

fn finding(context: &Context, job: &Job) -> Option<Finding> {
    let demands = demands(context, job);
    let (volume, demand) = demands
        .iter()
        .filter(|(_, it)| it.users + it.canaries > 1)
        .max_by_key(|(_, it)| it.users)?;
    let this = Ref::job(&job.key);
    let since = context.overdue(Code::SingleWriterConflict, &this, job.submitted_at)?;
    let waiting = context
        .state
        .jobs
        .get(&this)
        .is_some_and(|job| job.waiting_for.contains(volume));
    let (user, per_node) = (
        if demand.writes { "writer" } else { "reader" },
        job.kind.runs_per_node(),
    );
    let (severity, summary, remedy) = if demand.users > 1 {
        let why = if per_node {
            ", as a system job runs on every node"
        } else {
            ""
        };
        (
            Severity::Warning,
            say!(
                "Job {} wants {} on {}{}. The volume allows one, so the rest can never start.",
                &this,
                count(demand.users, user),
                volume,
                why
            ),
            match () {
                () if per_node => {
                    "Make it a service job, which takes a purge first, or constrain it to one node."
                }
                () if job.groups().len() > 1 => {
                    "Leave the volume to one group with count 1, or give each its own."
                }
                () => "Set count to 1, or give each allocation its own volume with per_alloc.",
            },
        )
    } else {
        (
            if waiting {
                Severity::Warning
            } else {
                Severity::Info
            },
            say!(
                "Job {} updates by canary, but {} allows one {}. A canary waits for the old version until the deployment fails.",
                &this,
                volume,
                user
            ),
            "Set canary to 0, so that the old allocation stops before the new one starts.",
        )
    };
    let holders = context
        .state
        .volumes
        .get(volume)
        .into_iter()
        .flat_map(|volume| &volume.claims)
        .map(claim_evidence);
    let asked = Evidence::new(match per_node {
        true => say!("It fits {} nodes.", demand.users),
        false => say!(
            "The job asks for count {} and canary {}.",
            demand.users,
            demand.canaries
        ),
    });
    let finding = Finding::new(Code::SingleWriterConflict, severity, &this, since, summary)
        .related([volume])
        .evidence([asked].into_iter().chain(holders));
    Some(finding.remedies([Remedy::with_file(
        format!("{remedy} Then submit the job."),
        "job run",
        &this,
    )]))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_a_job_that_wants_more_writers_than_its_volume_allows() {
        cases!(s = Scene::usual(), s.findings(Code::SingleWriterConflict);
            "one": () => "",
            "just submitted": s.scale("db", 2).submit("db", 59) => "",
            "two": s.scale("db", 2).submit("db", 60) => "warning db | wants 2 writers on db | count 2 and canary 0",
            "readers": s.scale("db", 2).group("db").volumes[0].read_only = true => "",
            "that must be alone": s.scale("db", 2).read_in("db", AccessMode::SingleNodeReaderOnly) => "warning db | wants 2 readers",
            "named twice": s.group("db").volumes.extend_from_within(..) => "",
            "a system job": s.make("db", JobKind::System).and("db", "n1") => "warning db | runs on every node | fits 2 nodes | Make it a service | !per_alloc",
            "two groups": s.spec("db").groups.extend_from_within(..) => "warning db | one group",
            "one each": s.scale("db", 2).group("db").volumes[0].per_alloc = true => "",
            "many are allowed": s.scale("db", 2).share("db") => "",
            "it asks to be alone":
                s.scale("db", 2).share("db").group("db").volumes[0].access_mode = AccessMode::SingleNodeWriter
                => "warning db",
            "its mode is unread": s.scale("db", 2).hide_claims("db") => "",
            "stopped": s.scale("db", 2).stop_job("db") => "",
            "a canary": s.group("db").canaries = 3 => "info db | updates by canary | count 1 and canary 1",
            "a canary that waits": s.and("db", "n1").release("a3").set("a3", Run, Pending, 5).group("db").canaries = 1
                => "warning db | Set canary to 0",
        );
    }
}
