//! `job-down`: a job is down, and no other rule explains why. This rule runs after all that could.

use jiff::Timestamp;

use super::shared::volume_wait;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::coverage::FindingCoverage;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::Evaluation;
use crate::health::Health;
use crate::names::{Key, Ref};
use crate::state::{AllocationReport, JobReport, Phase, State};
use crate::table::HashSet;

pub const RULE: Rule = Rule {
    code: Code::JobDown,
    title: "{} is down",
    needs: Rule::STORAGE_FACTS,
    caused_by: &[],
    impact: None,
    flags: &[
        Flag::NeedsJobSpecs,
        Flag::QuotesAnError,
        Flag::BlamesJobUpdates,
        Flag::SparesData,
    ],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    let (mut down, mut not_running) = jobs_in_trouble(context.state);
    if down.is_empty() && not_running.is_empty() {
        return Vec::new();
    }
    let earlier = context
        .found
        .values()
        .flat_map(|by_subject| by_subject.values());
    let coverage = FindingCoverage::new(context.state, earlier.map(|it| &**it));
    down.retain(|job| !coverage.covers_job(job));
    not_running.retain(|job| !coverage.covers_job(job));

    let mut findings = Vec::new();
    if !down.is_empty() {
        let within_grace = coverage.uncovered().into_iter().collect();
        down.retain(|job| !has_unhealthy_storage(context.state, job, &within_grace));
        findings.extend(down.iter().filter_map(|job| unexplained(context, job)));
    }
    findings.extend(
        not_running
            .iter()
            .filter_map(|job| not_blocked_by_storage(context, job)),
    );
    findings
}

/// First the jobs that are down or have an allocation that is down. Then the jobs with volumes that run nothing, and are
/// only degraded because Nomad shows that they got their volumes or were refused for another reason.
fn jobs_in_trouble(state: &State) -> (Vec<&JobReport>, Vec<&JobReport>) {
    let with_down_allocation: HashSet<_> = state
        .allocations
        .iter()
        .filter(|alloc| alloc.health == Health::Down)
        .map(|alloc| &alloc.job)
        .collect();
    let mut down = Vec::new();
    let mut not_running = Vec::new();
    for job in state.jobs.iter() {
        let runs_nothing = job.running == 0 && job.wanted > 0;
        if job.health == Health::Down || with_down_allocation.contains(&job.this) {
            down.push(job);
        } else if job.health == Health::Degraded
            && runs_nothing
            && (job.plugins.is_empty() || !job.volumes.is_empty())
        {
            not_running.push(job);
        }
    }
    (down, not_running)
}

/// Unhealthy storage has rules of its own, which will explain the job once their grace period is over.
fn has_unhealthy_storage(state: &State, job: &JobReport, within_grace: &HashSet<&Ref>) -> bool {
    let mut storage = job
        .plugins
        .iter()
        .chain(&job.volumes)
        .chain(&job.host_volumes);
    !job.shortages.is_empty()
        || storage.any(|it| {
            within_grace.contains(it) || matches!(state.find(it), Some((_, Health::Down)))
        })
}

fn unexplained(context: &Context, job: &JobReport) -> Option<Finding> {
    let allocations = context.state.allocations.pick(&job.allocations);
    // While a holder is stopping within its allowed time, its successor is meant to wait. A wait for a volume has rules of
    // its own.
    let is_waiting = allocations
        .iter()
        .any(|alloc| alloc.phase == Phase::Stopping || volume_wait(context, alloc).is_some());
    if job.health == Health::Unknown || is_waiting {
        return None;
    }
    let since = context.overdue(RULE.code, &job.this, down_by(context, job, &allocations))?;

    let mut evidence = Vec::new();
    let mut remedies = Vec::new();
    if let Some(alloc) = most_telling(&allocations) {
        evidence.push(allocation_evidence(alloc));
        let text = say!("See what Nomad says of {}.", &alloc.this);
        remedies.push(Remedy::nomad(text, "alloc status", &alloc.this));
    }
    if let Some(evaluation) = context.index.evaluation_of(&job.this.key())
        && let Some(reason) = evaluation
            .failures
            .values()
            .find_map(|it| it.csi_reasons.first())
    {
        let text = "Nomad's scheduler refused to place it.";
        evidence.push(Evidence::new(text.into()).quoting(&job.this, Some(reason)));
    }
    if evidence.is_empty() {
        let text = "Nomad has no allocation of it, and gives no reason.";
        evidence.push(Evidence::new(text.into()));
    }
    let text = "See what it says of the job.";
    remedies.push(Remedy::nomad(text, "job status", &job.this));

    let is_down = job.health == Health::Down;
    let what = if is_down {
        "is down"
    } else {
        "has an allocation that is down"
    };
    let text = "Job {} {}, and csiwatch has no rule that says why. Its storage may be the cause.";
    let severity = Severity::critical_if(is_down && job.plugins.is_empty());
    Some(
        RULE.finding(severity, &job.this, since, say!(text, &job.this, what))
            .evidence(evidence)
            .remedies(remedies),
    )
}

/// A time by which the job was down: the start of its run of failures, or else the last time that anything about it changed.
fn down_by(
    context: &Context,
    job: &JobReport,
    allocations: &[&AllocationReport],
) -> Option<Timestamp> {
    let index = context.index;
    if let Some(newest) = allocations.first()
        && let Some(at) = index.failing_since(&newest.facts)
    {
        return Some(at);
    }
    let evaluated_at = index.evaluation_of(&job.this.key()).map(|it| it.created_at);
    let mut last_change = job.submitted_at.max(evaluated_at);
    for alloc in allocations {
        let node_changed_at = index.node(&alloc.node).and_then(|node| node.status_since);
        last_change = last_change.max(Some(alloc.since)).max(node_changed_at);
    }
    last_change
}

/// An allocation that is down, or else one that is pending, or else the newest.
fn most_telling<'a>(allocations: &[&'a AllocationReport]) -> Option<&'a AllocationReport> {
    let down = allocations.iter().find(|it| it.health == Health::Down);
    let pending = allocations.iter().find(|it| it.phase == Phase::Pending);
    down.or(pending).or(allocations.first()).copied()
}

/// The finding for a job that got its volumes, or that Nomad refused for another reason.
fn not_blocked_by_storage(context: &Context, job: &JobReport) -> Option<Finding> {
    let newest = job
        .allocations
        .first()
        .and_then(|alloc| context.state.allocations.get(alloc));
    let refusal = context
        .index
        .evaluation_of(&job.this.key())
        .filter(|it| !it.failures.is_empty());
    match (newest, refusal) {
        (Some(alloc), _) if alloc.phase == Phase::Stopping => None,
        (Some(alloc), Some(refusal)) if alloc.phase.has_ended() => refused(context, job, refusal),
        (Some(alloc), _) => failed_after_mount(context, job, alloc),
        (None, Some(refusal)) => refused(context, job, refusal),
        (None, None) => None,
    }
}

fn refused(context: &Context, job: &JobReport, refusal: &Evaluation) -> Option<Finding> {
    let since = context.overdue(RULE.code, &job.this, Some(refusal.created_at))?;
    let text =
        "Job {} is down. Nomad does not place it, for a reason that is not about its volumes.";
    let summary = say!(text, &job.this);
    let text = "No node has room for it, or meets its constraints.";
    let evidence = Evidence::new(text.into()).at(refusal.created_at);
    let status = Remedy::nomad("See what Nomad says of it.", "job status", &job.this);
    Some(
        RULE.finding(Severity::Info, &job.this, since, summary)
            .evidence([evidence])
            .remedies([status]),
    )
}

/// This is only a note, unless a probe has seen that the task may not write to its volume.
fn failed_after_mount(
    context: &Context,
    job: &JobReport,
    alloc: &AllocationReport,
) -> Option<Finding> {
    let began = context
        .index
        .failing_since(&alloc.facts)
        .unwrap_or(alloc.since);
    let since = context.overdue(RULE.code, &job.this, Some(began))?;
    let mut severity = Severity::Info;
    let mut remedies = Vec::new();
    let text = "Job {} is down, though its volumes were mounted. Only its log can tell whether what is on them is the cause.";
    let mut summary = say!(text, &job.this);
    if alloc.facts.has_only_host_volumes() {
        let text = "Job {} is down, and nothing points to its host volumes. Only its log can tell whether what is on them is the cause.";
        summary = say!(text, &job.this);
    }
    if alloc.facts.trouble().is_some()
        && let Some((volume, user)) = unprivileged_writer(alloc)
    {
        match only_root_may_write(context, alloc, &volume) {
            Some(true) => {
                // This stays a guess. An `exec` task can write anywhere unless its capabilities are dropped, and no fact
                // tells whether they are.
                severity = Severity::Warning;
                let text = "Job {} is down, and may not write to {}: its task runs as {}, and the volume's top folder is root's alone. \
                            That this is the cause is a guess, which its log can confirm.";
                summary = say!(text, &job.this, Ref::volume(&volume), user);
                let text = "Give that folder to {}, with a prestart task that runs as root and calls chown on it.";
                remedies.push(Remedy::nomad_on_file(
                    say!(text, user),
                    "job run",
                    &job.this,
                ));
            }
            Some(false) => {}
            None => {
                let text = "Job {} is down, though its volumes were mounted. Storage can still be the cause: its task runs as {}, and may not \
                            write to {} if that is root's, as a new disk is. A probe would see that.";
                summary = say!(text, &job.this, user, Ref::volume(&volume));
            }
        }
    }
    let text = say!("Read the log of {}.", &alloc.this);
    remedies.push(Remedy::nomad(text, "alloc logs -stderr", &alloc.this));
    Some(
        RULE.finding(severity, &job.this, since, summary)
            .evidence([allocation_evidence(alloc)])
            .remedies(remedies),
    )
}

/// The first volume that a task writes to as another user than root, and that user.
fn unprivileged_writer(alloc: &AllocationReport) -> Option<(Key, &str)> {
    alloc
        .facts
        .volumes()
        .filter(|(_, request)| !request.read_only)
        .find_map(|(key, request)| Some((key, request.writes_as.as_deref()?)))
}

/// Whether only root may write to the top folder of the allocation's mount, or `None` if no probe saw it. Former mounts
/// count too, because the mount goes once the allocation has failed for good.
fn only_root_may_write(context: &Context, alloc: &AllocationReport, volume: &Key) -> Option<bool> {
    let report = &context.index.hosts.get(&alloc.node)?.report;
    let former = report
        .former_mounts_of(volume)
        .into_iter()
        .map(|it| &it.mount);
    let mut mounts = report.mounts_of(volume).into_iter().chain(former);
    mounts
        .find(|mount| mount.of.allocation.as_ref() == Some(&alloc.facts.id))
        .map(|mount| mount.is_roots_alone)
}

fn allocation_evidence(alloc: &AllocationReport) -> Evidence {
    let event = alloc.facts.trouble().or(alloc.facts.events.last());
    let text = say!(
        "Allocation {} on {} is {}.",
        &alloc.this,
        &alloc.node,
        alloc.phase.to_string()
    );
    Evidence::new(text)
        .at(alloc.since)
        .quoting(&alloc.this, event.map(|event| &event.message))
        .about([&alloc.this, &alloc.node])
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_a_job_that_is_down_with_no_explanation() {
        cases!(s = Scene::usual().release("a2"), describe_findings(&s, Code::JobDown);
            "just failed": s.event("a2", "Setup Failure", 59).fail("a2", 59) => "",
            "again and again": s.event("a2", "Setup Failure", 99).fail("a2", 99).replace("a2", "n0").release("a3").event("a3", "Setup Failure", 5).fail("a3", 5)
                => "critical db | for 99 s",
            "it waits for its volume": s.wait("a2", 99) => "",
            "failed": s.event("a2", "Setup Failure: task-words", 60).fail("a2", 60)
                => "critical db | for 60 s | Job db is down | a2 on n0 is failed. task-words | alloc status | evidence [1]",
            "never placed": s.collect("a2") => "critical db | Nomad has no allocation of it",
            "refused": s.collect("a2").refuse("db", "CSI words", 99).evaluation("db").blocked = false
                => "critical db | refused to place it. CSI words",
            "one of two": s.share("db").scale("db", 2).fail("a2", 99).and_place("db", "n1")
                => "warning db | has an allocation that is down | a2 on n0 is failed",
            "another rule says why": s.collect("a2").refuse("db", "CSI words", 99) => "",
            "its plugin is being timed": s.collect("a2").fail("a0", 5).fail("a1", 5) => "",
            "its plugin is only short": s.collect("a2").fail("a1", 5) => "critical db",
            "it crashed with its volume": s.event("a2", "Started", 500).fail("a2", 99) => "info db | though its volumes were mounted | alloc logs",
            "it has no room":
                s.collect("a2").refuse("db", "CSI words", 99).evaluation("db").failures.values_mut().for_each(|it| it.nodes_exhausted = 1)
                => "info db | not about its volumes",
            "it is stopping":
                s.and_place("db", "n0").signal("a3", 5).set("a2", Run, Pending, 99).alloc("a2").created_at = ago(5)
                => "",
        );
    }

    #[test]
    fn a_task_that_may_not_write_to_its_volume_is_told_of() {
        let mut scene = Scene::usual();
        scene.group("db").volumes[0].writes_as = Some("nobody".into());
        scene.alloc("a2").group = Some(scene.group("db").clone().into());
        let crash = |s: &mut Scene| {
            _ = s
                .event("a2", "Started", 100)
                .event("a2", "Terminated", 99)
                .set("a2", Run, Pending, 99)
        };
        cases!(s = scene, describe_findings(s.with(crash), Code::JobDown);
            "no probe": () => "info db | Storage can still be the cause: its task runs as nobody",
            "the folder is root's": s.probe("n0", 1).mount("a2").is_roots_alone = true => "warning db | may not write to db | chown",
            "it is not": s.probe("n0", 1) => "info db | Only its log | on them is the cause.]",
        );
    }
}
