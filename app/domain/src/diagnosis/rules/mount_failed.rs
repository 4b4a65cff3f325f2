//! `mount-failed`: an allocation could not mount a volume, and its job still lacks what that allocation should run.

use jiff::Timestamp;

use super::shared::{
    Clues, Stage, claim_cause, gather_clues, node_plugin_cause, place_again, plugin_down_cause,
    read_plugin_logs, requested_volumes,
};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Impact, Rule};
use crate::facts::{Allocation, Job, Source};
use crate::names::Ref;
use crate::state::{AllocationReport, JobReport, VolumeReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::MountFailed,
    title: "{} failed to mount its volume",
    needs: &[Source::Jobs, Source::Allocations],
    caused_by: &[
        Code::DrainUnsafe,
        Code::PluginNeverHealthy,
        Code::ControllerDown,
        Code::NodePluginDown,
        Code::AllocStuckStopping,
        Code::ClaimOrphaned,
        Code::ClaimStale,
        Code::ClaimUnreachable,
    ],
    impact: Some(Impact::MountFailed),
    flags: &[
        Flag::QuotesAnError,
        Flag::BlamesJobUpdates,
        Flag::SparesData,
    ],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .allocations
        .iter()
        .filter_map(|alloc| finding(context, alloc))
        .collect()
}

fn finding(context: &Context, alloc: &AllocationReport) -> Option<Finding> {
    let index = context.index;
    let failure = alloc.facts.mount_failure()?;
    // Nomad marks a failed allocation `stop` as soon as it plans to reschedule it. So the desired status says nothing, and
    // the failure matters until another allocation has taken its place.
    let job_facts = index.job_of(&alloc.facts)?;
    if !index.is_due(job_facts) || index.is_replaced(&alloc.facts) {
        return None;
    }
    let job = context.state.jobs.get(&alloc.job)?;
    let is_short = job.running < job.wanted;
    if !is_short && !is_canary(context, job_facts, &alloc.facts) {
        return None;
    }
    let began = first_failure(context, job_facts, &alloc.facts);
    let since = context.overdue(RULE.code, &alloc.this, began)?;

    let stage = Stage::of(failure);
    let volumes = blamed_volumes(context, alloc, &failure.message);
    let mut cause = None;
    let mut clues = Clues::default();
    if !stage.is_the_jobs_fault() {
        cause = volumes
            .iter()
            .find_map(|volume| storage_cause(context, alloc, volume));
        if cause.is_none() {
            clues = gather_clues(context, alloc, &volumes, alloc.facts.bounded(failure.at));
        }
    }
    // A guess from the error is shown only if no clue is certain.
    let meaning = if clues.are_certain {
        None
    } else {
        stage.meaning(&failure.message, &ids_of(&volumes))
    };

    let text = say!("Its task's event is {}.", &failure.kind);
    let mut evidence = vec![
        Evidence::new(text)
            .at(failure.at)
            .quoting(&alloc.this, Some(&failure.message)),
    ];
    if let Some(meaning) = meaning {
        let text = say!("A guess from that error: {}.", meaning.says);
        evidence.push(Evidence::new(text));
    }
    evidence.extend(clues.evidence);

    let mut remedies = cause.map_or(Vec::new(), |cause| cause.remedies.to_vec());
    remedies.extend(clues.remedies);
    if let Some(advice) = stage.remedy().or(meaning.and_then(|it| it.remedy)) {
        remedies.push(Remedy::advice(advice));
    }
    if let Some(role) = stage.role() {
        for plugin in volumes.iter().filter_map(|it| context.plugin_of(it)) {
            remedies.extend(read_plugin_logs(context, plugin, role, &alloc.node));
        }
    }
    remedies.extend(retry(context, job, alloc, &volumes));

    let summary = summary(alloc, &volumes, stage);
    let mut finding = RULE
        .finding(Severity::critical_if(is_short), &alloc.this, since, summary)
        .related([&alloc.job, &alloc.node])
        .related(&alloc.volumes)
        .because(cause)
        .evidence(evidence)
        .remedies(remedies);
    // Each retry is a new allocation, so alerts and mutes follow the job, or the parent of a periodic or dispatched one.
    finding.trouble_id = Finding::id_of(RULE.code, &Ref::job(&job_facts.family()));
    Some(finding)
}

/// Whether the allocation is of the job's current version, while one of an older version is still meant to run.
fn is_canary(context: &Context, job: &Job, alloc: &Allocation) -> bool {
    let others = context.index.allocations_of(&job.key);
    job.has_version(alloc.job_version)
        && others.iter().any(|it| {
            it.is_wanted() && !it.client.is_terminal() && it.job_version < alloc.job_version
        })
}

/// When the unbroken run of failed mounts began. It spans allocations, because each retry is a new one, and jobs, because
/// each run of a periodic job is a new one.
fn first_failure(context: &Context, job: &Job, alloc: &Allocation) -> Option<Timestamp> {
    let index = context.index;
    let earlier_runs = index
        .runs(index.facts.jobs.get(&job.key)?)
        .skip(1)
        .flat_map(|run| index.allocations_of(&run.key).iter().rev().copied());
    index
        .attempts(alloc)
        .chain(earlier_runs)
        .map_while(Allocation::mount_failure)
        .last()
        .map(|event| event.at)
}

/// The allocation's volumes that the error names, or all of them if it names none.
fn blamed_volumes<'a>(
    context: &Context<'a>,
    alloc: &AllocationReport,
    error: &str,
) -> Vec<&'a VolumeReport> {
    let words: Vec<_> = error.split([' ', '/', '"', ':', ',']).collect();
    let all: Vec<_> = requested_volumes(context, alloc)
        .into_iter()
        .map(|(volume, _)| volume)
        .collect();
    let is_named = |it: &&VolumeReport| {
        [&*it.this.id, &it.spec().external_id]
            .iter()
            .any(|id| !id.is_empty() && words.contains(id))
    };
    let named: Vec<_> = all.iter().copied().filter(is_named).collect();
    if named.is_empty() { all } else { named }
}

/// The volumes' IDs in Nomad and at the storage provider.
fn ids_of<'a>(volumes: &[&'a VolumeReport]) -> Vec<&'a str> {
    volumes
        .iter()
        .flat_map(|it| [&*it.this.id, &it.spec().external_id])
        .collect()
}

fn summary(alloc: &AllocationReport, volumes: &[&VolumeReport], stage: Stage) -> Sentence {
    let names = if !volumes.is_empty() {
        Sentence::list(volumes.iter().map(|it| &it.this))
    } else if !alloc.volumes.is_empty() {
        Sentence::list(&alloc.volumes)
    } else {
        "a volume".into()
    };
    let text = "Allocation {} of {} could not mount {} on {}: {}.";
    say!(
        text,
        &alloc.this,
        &alloc.job,
        names,
        &alloc.node,
        stage.outcome()
    )
}

/// The finding that explains the failure: the volume's plugin is down, or another allocation's claim is in the way.
fn storage_cause<'a>(
    context: &'a Context,
    alloc: &AllocationReport,
    volume: &VolumeReport,
) -> Option<&'a Finding> {
    let plugin = context.plugin_of(volume)?;
    let by_claim = volume
        .claims
        .iter()
        .filter(|claim| claim.allocation != alloc.this && volume.is_locked_by(claim))
        .find_map(|claim| claim_cause(context, volume, claim));
    plugin_down_cause(context, plugin)
        .or(node_plugin_cause(context, plugin, &alloc.node))
        .or(by_claim)
}

/// The steps that make Nomad try the mount again.
fn retry(
    context: &Context,
    job: &JobReport,
    alloc: &AllocationReport,
    volumes: &[&VolumeReport],
) -> Vec<Remedy> {
    let mut steps = Vec::new();
    for volume in volumes {
        // The claim of the failed attempt can stay behind, and would bar the next attempt.
        if let Some(claim) = volume.claim_of(&alloc.this)
            && claim.state.is_dead()
            && volume.is_locked_by(claim)
        {
            let text = "Once the cause is fixed, release {} and place the job again.";
            let text = say!(text, &volume.this);
            steps.push(Remedy::action(text, Action::DetachVolume, &volume.this));
        }
    }
    if job.running >= job.wanted {
        let text = "Nomad retries a canary. If its deployment fails first, submit the job again.";
        steps.push(Remedy::advice(text));
    } else if !alloc.phase.has_ended() {
        // An evaluation places nothing beside an allocation that has not ended, and a restart of its tasks mounts nothing.
        let text = "Once the cause is fixed, replace {}, unless it has ended by then.";
        let text = say!(text, &alloc.this);
        steps.push(Remedy::action(text, Action::ReplaceAllocation, &alloc.this));
    } else if steps.is_empty() {
        steps.push(place_again(context, job, "Once the cause is fixed"));
    }
    steps
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_while_the_job_lacks_what_could_not_mount() {
        let canary = |s: &mut Scene| {
            s.alloc("a3").job_version = 1;
            s.spec("db").version = 1;
        };
        cases!(s = Scene::usual(), describe_findings(&s, Code::MountFailed);
            "just now": s.fail_mount("a2", "no disk", 59) => "",
            "failed": s.fail_mount("a2", "no disk", 60)
                => "critical a2 | for 60 s | could not mount db on n0: the node plugin failed | no disk \
                    | alloc logs -stderr -namespace default a0 | [evaluate-job db | related [db, db, n0] | evidence [1]",
            "again": s.fail_mount("a2", "no disk", 99).replace("a2", "n0").fail_mount("a3", "no disk", 5) => "critical a3 | for 99 s",
            "replaced": s.fail_mount("a2", "no disk", 99).replace("a2", "n0") => "",
            "the job has enough": s.fail_mount("a2", "no disk", 99).and_place("db", "n1") => "",
            "a canary": s.share("db").and_place("db", "n1").fail_mount("a3", "no disk", 99).with(canary) => "warning a3 | retries a canary",
            "since reverted": s.share("db").and_place("db", "n1").fail_mount("a3", "no disk", 99).with(canary).spec("db").version = 2 => "",
            "the job is stopped": s.fail_mount("a2", "no disk", 99).stop_job("db") => "",
            "another failure": s.event("a2", "Setup Failure: no image", 99).fail("a2", 99) => "",
            "the task finds no mount": s.event("a2", "Driver Failure: stat /csi/per-alloc/a2/db/rw: no such file", 99).fail("a2", 99).release("a2")
                => "critical a2 | the task found no mount | stage_publish_base_dir | node plugin, a0",
            "its driver cannot use it": s.event("a2", "Driver Failure: lsetxattr /csi/per-alloc/a2/db/rw: operation not supported", 99).fail("a2", 99).release("a2")
                => "critical a2 | the task's driver could not use the mount | selinux_label | steps [advice, evaluate-job]",
            "nor a file in place of a folder": s.event("a2", "Driver Failure: mounting /csi/per-alloc/a2/db/rw: not a directory", 99).fail("a2", 99).release("a2")
                => "critical a2 | could not use the mount | attachment_mode | steps [advice, evaluate-job]",
            "its driver mounts nothing": s.fail_mount("a2", "no task supports CSI", 99)
                => "critical a2 | no claim was asked for | docker or exec | evidence [1]",
            "and is restarted": s.event("a2", "Task Setup", 99).event("a2", "Driver Failure: /per-alloc/a2/db/", 99).wait("a2", 99)
                => "critical a2 | [replace-allocation a2] | steps [replace-allocation]",
            "its claim stays": s.event("a2", "Setup Failure: csi_hook: no disk", 99).fail("a2", 99) => "critical a2 | [detach-volume db \
                    | steps [alloc logs, alloc logs, detach-volume]",
            "its driver fails otherwise": s.event("a2", "Driver Failure: no image", 99).fail("a2", 99) => "",
            "no node plugin": s.fail_mount("a2", "no disk", 99).fail("a0", 99) => "critical a2 from node-plugin-down | place nodes again",
            "behind a claim": s.fail_mount("a2", "no disk", 99).and_place("db", "n1").end("a3", 99) => "critical a2 from claim-stale",
            "beside a claim": s.fail_mount("a2", "no disk", 99).share("db").and_place("db", "n1").end("a3", 99) => "critical a2",
        );
    }

    #[test]
    fn a_batch_has_it_until_a_later_run_mounts() {
        let mut failed = Scene::usual();
        failed
            .fail_mount("a2", "no disk", 500)
            .set_job_kind("db", JobKind::Sysbatch)
            .job("db")
            .status = JobStatus::Dead;
        let next = |s: &mut Scene| {
            _ = s
                .run_of("db", "x", 0)
                .job_asking_for("x/periodic-2", "db")
                .run_of("x/periodic-2", "x", 3)
                .and_place("x/periodic-2", "n0")
        };
        cases!(s = failed, describe_findings(&s, Code::MountFailed);
            "sysbatch": () => "critical a2 | a change to a task | job run | steps [alloc logs, alloc logs, job run]",
            "the next run mounts": s.with(next).exit("a3", 5) => "",
            "it fails too": s.with(next).fail_mount("a3", "no disk", 5) => "critical a3 | for 500 s | [nomad job periodic force -namespace default x]",
            "dispatched": s.run_of("db", "x", 0) => "critical a2 | dispatch x again",
        );
    }

    #[test]
    fn the_error_says_whom_to_blame() {
        let mut two = Scene::with_controller();
        two.consumer("logs", AccessMode::SingleNodeWriter)
            .purge("logs")
            .group("db")
            .volumes
            .push(VolumeRequest {
                source: "logs".into(),
                ..Default::default()
            });
        two.alloc("a2").group = Some(two.group("db").clone().into());
        cases!(error = "", describe_findings(two.clone().fail_mount("a2", error, 99), Code::MountFailed);
            "the controller": error = "could not claim volume db: controller publish: code = Internal"
                => "critical a2 | mount db on n0: the controller failed | controller, a3 | steps [alloc logs, alloc logs, evaluate-job] | evidence [1]",
            "attached elsewhere": error = "controller publish: code = FailedPrecondition" => "critical a2 | mount db and logs | A guess from that error: the disk is attached to another",
            "the same code on a node": error = "volume \"ext-logs\": code = FailedPrecondition" => "critical a2 | mount logs on | not attached or staged",
            "Nomad": error = "could not claim volume db: volume max claims reached" => "critical a2 | Nomad refused the claim | no further claim \
                    | steps [evaluate-job]",
            "the kernel's words come first": error = "code = InvalidArgument: wrong fs type" => "critical a2 | Never format \
                    | steps [advice, alloc logs, alloc logs, evaluate-job]",
            "a word of a path": error = "cannot open /srv/fsck/db" => "critical a2 | evidence [1]",
            "a code": error = "rpc error: code = NotFound desc = x" => "critical a2 | knows no such disk | external ID at your",
        );
    }
}
