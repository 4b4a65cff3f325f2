//! The last word on a job that is down and that no other rule explains.

use std::cell::LazyCell;

use crate::code::{Code, Severity};
use crate::diagnosis::accounts::Accounts;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::health::Health;
use crate::names::{Key, Ref};
use crate::state::{AllocationReport, JobReport, Phase};
use crate::table::HashSet;

pub fn check(context: &Context) -> Vec<Finding> {
    let state = context.state;
    let accounts = LazyCell::new(|| {
        Accounts::new(
            state,
            context
                .found
                .values()
                .flat_map(|it| it.values())
                .map(|it| &**it),
        )
    });
    let with_down: HashSet<_> = state
        .allocations
        .iter()
        .filter(|it| it.health == Health::Down)
        .map(|it| &it.job)
        .collect();
    let unwell = state
        .jobs
        .iter()
        .filter(|job| job.health == Health::Down || with_down.contains(&job.this));
    let unexplained: Vec<_> = unwell.filter(|job| !accounts.covers_job(job)).collect();
    let waiting: HashSet<_> = if unexplained.is_empty() {
        HashSet::default()
    } else {
        accounts.left_over().into_iter().collect()
    };
    // Storage that is unwell is timed by its own rules, which will explain the job.
    let is_timed = |it: &Ref| {
        waiting.contains(it)
            || state
                .find(it)
                .is_some_and(|(_, health)| health == Health::Down)
    };
    let on_sound_storage = unexplained
        .into_iter()
        .filter(|job| !job.plugins.iter().chain(&job.volumes).any(is_timed));
    let mut findings: Vec<_> = on_sound_storage
        .filter_map(|job| finding(context, job))
        .collect();
    // Nomad's words show that these got their volumes or were refused for something else, so they are only degraded.
    let stalled = state
        .jobs
        .iter()
        .filter(|job| job.health == Health::Degraded && job.running == 0 && job.wanted > 0);
    let stalled = stalled.filter(|job| {
        !job.volumes.is_empty() && !with_down.contains(&job.this) && !accounts.covers_job(job)
    });
    findings.extend(stalled.filter_map(|job| past_its_volumes(context, job)));
    findings
}

/// It says whether storage can be the cause. It is only a note, unless a probe has seen a cause.
fn past_its_volumes(context: &Context, job: &JobReport) -> Option<Finding> {
    let newest = job
        .allocations
        .first()
        .and_then(|alloc| context.state.allocations.get(alloc));
    let refusal = context
        .index
        .evaluation_of(&job.this.key())
        .filter(|it| !it.failures.is_empty());
    let tried = newest.filter(|alloc| refusal.is_none() || !alloc.phase.has_ended());
    if newest.is_some_and(|alloc| alloc.phase == Phase::Stopping) {
        return None;
    }
    let began = match tried {
        Some(alloc) => context
            .index
            .failing_since(&alloc.facts)
            .or(Some(alloc.since)),
        None => Some(refusal?.created_at),
    };
    let since = context.overdue(Code::JobDown, &job.this, began)?;
    let note = |summary| Finding::new(Code::JobDown, Severity::Info, &job.this, since, summary);
    let Some(alloc) = tried else {
        let summary = say!(
            "Job {} is down. Nomad does not place it, for a reason that is not about its CSI volumes.",
            &job.this
        );
        let refusal =
            Evidence::new("No node has room for it, or meets its constraints.".into()).at(began);
        let status = Remedy::nomad("See what Nomad says of it.", "job status", &job.this);
        return Some(note(summary).evidence([refusal]).remedies([status]));
    };
    let mut writers = alloc
        .facts
        .volumes()
        .filter(|(_, request)| !request.read_only);
    let writer = writers.find_map(|(key, request)| Some((key, request.writes_as.as_ref()?)));
    let read_log = Remedy::nomad(
        say!("Read the log of {}.", &alloc.this),
        "alloc logs -stderr",
        &alloc.this,
    );
    let finding = match writer.filter(|_| alloc.facts.trouble().is_some()) {
        Some((key, user)) if is_roots_alone(context, alloc, &key) == Some(true) => {
            let text = "Job {} is down, and may not write to {}: its task runs as {}, and the volume's top folder is root's alone. \
                        That this is the cause is a guess, which its log can confirm.";
            let cure = say!(
                "Give that folder to {}, with a prestart task that runs as root and calls chown on it.",
                user
            );
            let summary = say!(text, &job.this, Ref::volume(&key), user);
            // An `exec` task can write anywhere unless its capabilities are dropped, which no fact tells.
            Finding {
                severity: Severity::Warning,
                ..note(summary)
            }
            .remedies([Remedy::with_file(cure, "job run", &job.this)])
        }
        Some((key, user)) if is_roots_alone(context, alloc, &key).is_none() => note(say!(
            "Job {} is down, though its volumes were mounted. Storage can still be the cause: its task runs as {}, and may not \
             write to {} if that is root's, as a new disk is. A probe would see that.",
            &job.this,
            user,
            Ref::volume(&key)
        )),
        _ => note(say!(
            "Job {} is down, though its volumes were mounted. Only its log can tell whether what is on them is the cause.",
            &job.this
        )),
    };
    Some(finding.evidence([last_word(alloc)]).remedies([read_log]))
}

/// As a probe last saw the allocation's mount, which is gone once it has failed for good.
fn is_roots_alone(context: &Context, alloc: &AllocationReport, volume: &Key) -> Option<bool> {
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

fn finding(context: &Context, job: &JobReport) -> Option<Finding> {
    let own: Vec<_> = job
        .allocations
        .iter()
        .filter_map(|alloc| context.state.allocations.get(alloc))
        .collect();
    let down = own.iter().find(|alloc| alloc.health == Health::Down);
    // While a holder is stopping within its allowed time, its successor is meant to wait.
    // And a wait for a volume is timed by its own rules.
    let is_waiting = |alloc: &&AllocationReport| {
        alloc.phase == Phase::Stopping || context.wait_of(alloc).is_some()
    };
    if job.health == Health::Unknown || own.iter().any(is_waiting) {
        return None;
    }
    let evaluation = context.index.evaluation_of(&job.this.key());
    let changes = own
        .iter()
        .map(|alloc| alloc.since)
        .chain(job.submitted_at)
        .chain(evaluation.map(|it| it.created_at));
    let nodes = own
        .iter()
        .filter_map(|alloc| context.index.node(&alloc.node)?.status_since);
    let since = context.overdue(
        Code::JobDown,
        &job.this,
        own.first()
            .and_then(|it| context.index.failing_since(&it.facts))
            .or(changes.chain(nodes).max()),
    )?;

    let alloc = down
        .or(own.iter().find(|alloc| alloc.phase == Phase::Pending))
        .or(own.first());
    let reason = evaluation.and_then(|it| {
        it.failures
            .values()
            .flat_map(|failure| &failure.csi_reasons)
            .next()
    });
    let refusal = reason.map(|reason| {
        Evidence::new("Nomad's scheduler refused to place it.".into())
            .quoting(&job.this, Some(reason))
    });
    let mut evidence: Vec<_> = alloc
        .map(|alloc| last_word(alloc))
        .into_iter()
        .chain(refusal)
        .collect();
    if evidence.is_empty() {
        evidence.push(Evidence::new(
            "Nomad has no allocation of it, and gives no reason.".into(),
        ));
    }
    let summary = say!(
        "Job {} {}, and csiwatch has no rule that says why. Its storage may be the cause.",
        &job.this,
        if job.health == Health::Down {
            "is down"
        } else {
            "has an allocation that is down"
        },
    );
    let status = alloc.map(|alloc| {
        Remedy::nomad(
            say!("See what Nomad says of {}.", &alloc.this),
            "alloc status",
            &alloc.this,
        )
    });
    let remedies = status.into_iter().chain([Remedy::nomad(
        "See what it says of the job.",
        "job status",
        &job.this,
    )]);
    let severity = Severity::critical_if(job.health == Health::Down && job.plugins.is_empty());
    Some(
        Finding::new(Code::JobDown, severity, &job.this, since, summary)
            .evidence(evidence)
            .remedies(remedies),
    )
}

fn last_word(alloc: &AllocationReport) -> Evidence {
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
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_a_job_that_is_down_with_no_explanation() {
        cases!(s = Scene::usual().release("a2"), s.findings(Code::JobDown);
            "just failed": s.event("a2", "Setup Failure", 59).fail("a2", 59) => "",
            "again and again": s.event("a2", "Setup Failure", 99).fail("a2", 99).replace("a2", "n0").release("a3").event("a3", "Setup Failure", 5).fail("a3", 5)
                => "critical db | for 99 s",
            "it waits for its volume": s.wait("a2", 99) => "",
            "failed": s.event("a2", "Setup Failure: task-words", 60).fail("a2", 60)
                => "critical db | for 60 s | Job db is down | a2 on n0 is failed. task-words | alloc status \
                    | !gives no reason",
            "never placed": s.collect("a2") => "critical db | Nomad has no allocation of it",
            "refused": s.collect("a2").refuse("db", "CSI words", 99).evaluation("db").blocked = false
                => "critical db | refused to place it. CSI words",
            "one of two": s.share("db").scale("db", 2).fail("a2", 99).and("db", "n1")
                => "warning db | has an allocation that is down | a2 on n0 is failed",
            "another rule says why": s.collect("a2").refuse("db", "CSI words", 99) => "",
            "its plugin is being timed": s.collect("a2").fail("a0", 5).fail("a1", 5) => "",
            "its plugin is only short": s.collect("a2").fail("a1", 5) => "critical db",
            "it crashed with its volume": s.event("a2", "Started", 500).fail("a2", 99) => "info db | though its volumes were mounted | alloc logs",
            "it has no room":
                s.collect("a2").refuse("db", "CSI words", 99).evaluation("db").failures.values_mut().for_each(|it| it.nodes_exhausted = 1)
                => "info db | not about its CSI volumes",
            "it is stopping":
                s.and("db", "n0").signal("a3", 5).set("a2", Run, Pending, 99).alloc("a2").created_at = ago(5)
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
        cases!(s = scene, s.with(crash).findings(Code::JobDown);
            "no probe": () => "info db | Storage can still be the cause: its task runs as nobody",
            "the folder is root's": s.probe("n0", 1).mount("a2").is_roots_alone = true => "warning db | may not write to db | chown",
            "it is not": s.probe("n0", 1) => "info db | Only its log | !nobody",
        );
    }
}
