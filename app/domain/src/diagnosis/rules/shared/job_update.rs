//! Tells whether a problem began with a new version of a job, and offers to go back to the version that worked.

use jiff::{SignedDuration, Timestamp};

use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::facts::{Allocation, ClientStatus};
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::text::Sentence;

/// A version that worked for this long is not to blame for what came later.
const PROVEN_AFTER: SignedDuration = SignedDuration::from_mins(10);

/// A job whose current version has never worked, and whose earlier version worked until it was replaced.
struct BadUpdate {
    job: Ref,
    good_version: u64,
    bad_version: u64,
}

/// Adds the update to the summary and a revert to the remedies, unless the finding has a cause or a revert already.
pub fn blame_job_update(context: &Context, mut finding: Finding) -> Finding {
    if finding.caused_by.is_some() || finding.remedies.iter().any(is_revert) {
        return finding;
    }
    let jobs = finding.touches().filter_map(|object| match object.kind {
        Kind::Job => Some(object),
        _ => context.state.allocations.get(object).map(|it| &it.job),
    });
    let Some(update) = Ref::by_name(jobs)
        .into_iter()
        .find_map(|job| bad_update(context, job))
    else {
        return finding;
    };
    let job = &update.job;
    let text = "Go back to version {} of {}, which worked.";
    let text = say!(text, update.good_version.to_string(), job);
    // The revert comes after the steps that only read, and before the first action.
    let mut remedies = finding.remedies.to_vec();
    let first_action = remedies.iter().position(|it| it.action.is_some());
    let revert = Remedy::revert(text, job, update.good_version);
    remedies.insert(first_action.unwrap_or(remedies.len()), revert);
    finding.remedies = remedies.into();

    let text = " It began with version {} of {}.";
    let blame = say!(text, update.bad_version.to_string(), job);
    finding.summary = Sentence::clone(&finding.summary).then(blame).into();
    finding.related([job])
}

fn is_revert(remedy: &Remedy) -> bool {
    remedy
        .command
        .as_ref()
        .is_some_and(|it| it.starts_with("nomad job revert"))
}

fn bad_update(context: &Context, job: &Ref) -> Option<BadUpdate> {
    let facts = context.job_facts(job).filter(|it| it.wants_to_run())?;
    let current = facts.spec.as_ref()?.version;
    let submitted_at = facts.submitted_at?;
    let mut good_version = None;
    for alloc in context.index.allocations_of(&facts.key) {
        // An allocation of a purged job with the same ID says nothing about this one.
        if context.index.job_of(alloc).is_none() {
            continue;
        }
        if alloc.job_version == current {
            if is_healthy(context, alloc) || worked_for_long(context, alloc) {
                return None;
            }
        } else if is_healthy(context, alloc) || worked_until(alloc, submitted_at) {
            good_version = good_version.max(Some(alloc.job_version));
        }
    }
    Some(BadUpdate {
        job: job.clone(),
        good_version: good_version?,
        bad_version: current,
    })
}

fn is_healthy(context: &Context, alloc: &Allocation) -> bool {
    matches!(
        context.state.find(&alloc.to_ref()),
        Some((_, Health::Healthy))
    )
}

fn worked_for_long(context: &Context, alloc: &Allocation) -> bool {
    let changed_at = context.index.changed_at(alloc);
    came_up_at(alloc).is_some_and(|at| changed_at.duration_since(at) >= PROVEN_AFTER)
}

/// Whether the allocation came up, stayed healthy until the update, and was then stopped cleanly.
fn worked_until(alloc: &Allocation, update_at: Timestamp) -> bool {
    let was_stopped_for_update =
        alloc.client == ClientStatus::Complete && alloc.modified_at >= update_at;
    let was_unhealthy_before = alloc
        .last_event("Plugin became unhealthy")
        .is_some_and(|event| event.at < update_at);
    came_up_at(alloc).is_some() && was_stopped_for_update && !was_unhealthy_before
}

/// A plugin's allocation is up once the plugin is healthy. Any other is up once it has started.
fn came_up_at(alloc: &Allocation) -> Option<Timestamp> {
    match alloc.plugins() {
        [] => alloc.started_at(),
        _ => alloc
            .last_event("Plugin became healthy")
            .map(|event| event.at),
    }
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn a_version_is_blamed_when_the_one_before_worked_until_it_came() {
        let mut updated = Scene::with_controller();
        updated
            .event("a3", "Plugin became healthy", 8_000)
            .end("a3", 990)
            .submit("controller", 1_000)
            .replace("a3", "n1");
        updated.spec("controller").version = 2;
        updated.alloc("a4").job_version = 2;
        let crash = |s: &mut Scene| _ = s.event("a4", "Terminated", 99).fail("a4", 99);
        cases!(s = updated, describe_findings(s.with(crash), Code::ControllerDown);
            "it never came up": ()
                => "critical disk | It began with version 2 of controller. \
                    | [nomad job revert -namespace default controller 0], Once the cause is fixed",
            "it worked briefly": s.event("a4", "Plugin became healthy", 698) => "critical disk | job revert",
            "it worked for long": s.event("a4", "Plugin became healthy", 699) => "critical disk | have theirs can go on.]",
            "another of it works": s.scale("controller", 2).and_place("controller", "n0").alloc("a5").job_version = 2
                => "warning disk | 2 controllers of disk work.]",
            "the old one still works": s.collect("a3").scale("controller", 2).and_place("controller", "n0") => "warning disk | job revert",
            "the old one had failed": s.fail("a3", 990) => "critical disk | have theirs can go on.]",
            "it was sick": s.event("a3", "Plugin became unhealthy", 1_001) => "critical disk | have theirs can go on.]",
            "it never came up either": s.alloc("a3").events.clear() => "critical disk | have theirs can go on.]",
            "it had been stopped": s.end("a3", 1_001) => "critical disk | have theirs can go on.]",
            "it was a purged namesake's": s.job("controller").create_index = 4 => "critical disk | have theirs can go on.]",
        );
        let mut renamed = Scene::usual();
        renamed.exit("a2", 99).submit("db", 99).group("db").volumes[0].source = "typo".into();
        cases!(s = renamed, describe_findings(&s, Code::VolumeMissing);
            "a consumer": s.spec("db").version = 1 => "critical db | began with version 1 of db",
            "no update": () => "critical db | have. It cannot be placed.]",
        );
    }
}
