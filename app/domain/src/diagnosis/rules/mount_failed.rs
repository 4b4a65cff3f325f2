use jiff::Timestamp;

use super::shared::{Clues, Stage};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::{Allocation, Job};
use crate::names::Ref;
use crate::state::{AllocationReport, VolumeReport};
use crate::text::Sentence;

pub fn check(context: &Context) -> Vec<Finding> {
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
    // Nomad marks a failed allocation `stop` as soon as it plans to reschedule it, so that says nothing.
    let job = index
        .job_of(&alloc.facts)
        .filter(|job| index.is_due(job) && !index.is_replaced(&alloc.facts))?;
    let is_older = |it: &&Allocation| {
        it.is_wanted() && !it.client.is_terminal() && it.job_version < alloc.facts.job_version
    };
    let is_canary = || {
        job.has_version(alloc.facts.job_version)
            && index.allocations_of(&job.key).iter().any(is_older)
    };
    let report = context
        .state
        .jobs
        .get(&alloc.job)
        .filter(|job| job.running < job.wanted || is_canary())?;
    let is_short = report.running < report.wanted;
    let since = context.overdue(
        Code::MountFailed,
        &alloc.this,
        first_failure(context, job, &alloc.facts),
    )?;
    let (stage, volumes) = (Stage::of(failure), blamed(context, alloc, &failure.message));
    let named = if volumes.is_empty() {
        alloc.volumes.iter().collect()
    } else {
        volumes.iter().map(|it| &it.this).collect::<Vec<_>>()
    };
    let summary = say!(
        "Allocation {} of {} could not mount {} on {}: {}.",
        &alloc.this,
        &alloc.job,
        if named.is_empty() {
            "a volume".into()
        } else {
            Sentence::list(named)
        },
        &alloc.node,
        stage.outcome(),
    );
    let cause = volumes
        .iter()
        .filter(|_| !stage.is_the_jobs_own())
        .find_map(|volume| {
            let plugin = context.plugin_of(volume)?;
            let barring = volume
                .claims
                .iter()
                .filter(|claim| claim.allocation != alloc.this && volume.is_shut_by(claim));
            let held = barring
                .filter_map(|claim| context.why_held(volume, claim))
                .next();
            context
                .why_down(plugin)
                .or(context.why_unserved(plugin, &alloc.node))
                .or(held)
        });
    let quote = Evidence::new(say!("Its task's event is {}.", &failure.kind))
        .at(failure.at)
        .quoting(&alloc.this, Some(&failure.message));
    let clues = match cause.is_some() || stage.is_the_jobs_own() {
        true => Clues::default(),
        false => context.clues(alloc, &volumes, alloc.facts.bounded(failure.at)),
    };
    let names: Vec<_> = volumes
        .iter()
        .flat_map(|it| [&*it.this.id, &it.spec().external_id])
        .collect();
    // A guess stands only where nothing is known.
    let meaning = stage
        .meaning(&failure.message, &names)
        .filter(|_| !clues.are_certain);
    let guess = meaning.map(|it| Evidence::new(say!("A guess from that error: {}.", it.says)));
    let family = Ref::job(&job.family());
    let finding = Finding {
        trouble_id: Finding::id_of(Code::MountFailed, &family),
        ..Finding::new(
            Code::MountFailed,
            Severity::critical_if(is_short),
            &alloc.this,
            since,
            summary,
        )
    }
    .related([&alloc.job, &alloc.node].into_iter().chain(&alloc.volumes))
    .because(cause)
    .evidence([quote].into_iter().chain(guess))
    .evidence(clues.evidence)
    .remedies(cause.into_iter().flat_map(|it| it.remedies.to_vec()))
    .remedies(clues.cures);
    let plugins = volumes
        .iter()
        .filter_map(|volume| context.plugin_of(volume).zip(stage.role()));
    let logs = plugins.flat_map(|(plugin, role)| context.logs_of(plugin, role, &alloc.node));
    // The claim of the failed attempt can stay behind, and would bar the next.
    let held = volumes.iter().filter(|it| {
        it.claim_of(&alloc.this)
            .is_some_and(|claim| claim.state.is_dead() && it.is_shut_by(claim))
    });
    let mut again: Vec<_> = held
        .map(|it| {
            Remedy::action(
                say!(
                    "Once the cause is fixed, release {} and place the job again.",
                    &it.this
                ),
                Action::DetachVolume,
                &it.this,
            )
        })
        .collect();
    if !is_short {
        again.push(Remedy::advice(
            "Nomad retries a canary. If its deployment fails first, submit the job again.",
        ));
    } else if !alloc.phase.has_ended() {
        // An evaluation places nothing beside it, and its restarts mount nothing.
        let text = say!(
            "Once the cause is fixed, replace {}, unless it has ended by then.",
            &alloc.this
        );
        again.push(Remedy::action(text, Action::ReplaceAllocation, &alloc.this));
    } else if again.is_empty() {
        again = context.try_again(report, "Once the cause is fixed");
    }
    Some(
        finding
            .remedies(
                stage
                    .cure()
                    .or(meaning.and_then(|it| it.cure))
                    .map(Remedy::advice),
            )
            .remedies(logs)
            .remedies(again),
    )
}

/// Each retry is a new allocation, and each run of a periodic job a new job, so this times the whole streak.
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

/// Those that the error names, or else all.
fn blamed<'a>(
    context: &Context<'a>,
    alloc: &AllocationReport,
    error: &str,
) -> Vec<&'a VolumeReport> {
    let words: Vec<_> = error.split([' ', '/', '"', ':', ',']).collect();
    let all: Vec<_> = context
        .wants_of(alloc)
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

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_while_the_job_lacks_what_could_not_mount() {
        let canary = |s: &mut Scene| {
            s.alloc("a3").job_version = 1;
            s.spec("db").version = 1;
        };
        cases!(s = Scene::usual(), s.findings(Code::MountFailed);
            "just now": s.fail_mount("a2", "no disk", 59) => "",
            "failed": s.fail_mount("a2", "no disk", 60)
                => "critical a2 | for 60 s | could not mount db on n0: the node plugin failed | no disk | !guess \
                    | alloc logs -stderr -namespace default a0 | [evaluate-job db | related [db, db, n0]",
            "again": s.fail_mount("a2", "no disk", 99).replace("a2", "n0").fail_mount("a3", "no disk", 5) => "critical a3 | for 99 s",
            "replaced": s.fail_mount("a2", "no disk", 99).replace("a2", "n0") => "",
            "the job has enough": s.fail_mount("a2", "no disk", 99).and("db", "n1") => "",
            "a canary": s.share("db").and("db", "n1").fail_mount("a3", "no disk", 99).with(canary) => "warning a3 | retries a canary",
            "since reverted": s.share("db").and("db", "n1").fail_mount("a3", "no disk", 99).with(canary).spec("db").version = 2 => "",
            "the job is stopped": s.fail_mount("a2", "no disk", 99).stop_job("db") => "",
            "another failure": s.event("a2", "Setup Failure: no image", 99).fail("a2", 99) => "",
            "the task finds no mount": s.event("a2", "Driver Failure: stat /csi/per-alloc/a2/db/rw: no such file", 99).fail("a2", 99).release("a2")
                => "critical a2 | the task found no mount | stage_publish_base_dir | node plugin, a0",
            "its driver cannot use it": s.event("a2", "Driver Failure: lsetxattr /csi/per-alloc/a2/db/rw: operation not supported", 99).fail("a2", 99).release("a2")
                => "critical a2 | the task's driver could not use the mount | selinux_label | !node plugin | !stage_publish",
            "nor a file in place of a folder": s.event("a2", "Driver Failure: mounting /csi/per-alloc/a2/db/rw: not a directory", 99).fail("a2", 99).release("a2")
                => "critical a2 | could not use the mount | attachment_mode | !node plugin",
            "its driver mounts nothing": s.fail_mount("a2", "no task supports CSI", 99)
                => "critical a2 | no claim was asked for | docker or exec | !refused | !guess",
            "and is restarted": s.event("a2", "Task Setup", 99).event("a2", "Driver Failure: /per-alloc/a2/db/", 99).wait("a2", 99)
                => "critical a2 | [replace-allocation a2] | !evaluate-job",
            "its claim stays": s.event("a2", "Setup Failure: csi_hook: no disk", 99).fail("a2", 99) => "critical a2 | [detach-volume db | !evaluate-job",
            "its driver fails otherwise": s.event("a2", "Driver Failure: no image", 99).fail("a2", 99) => "",
            "no node plugin": s.fail_mount("a2", "no disk", 99).fail("a0", 99) => "critical a2 from node-plugin-down | place nodes again",
            "behind a claim": s.fail_mount("a2", "no disk", 99).and("db", "n1").end("a3", 99) => "critical a2 from claim-stale",
            "beside a claim": s.fail_mount("a2", "no disk", 99).share("db").and("db", "n1").end("a3", 99) => "critical a2",
        );
    }

    #[test]
    fn a_batch_has_it_until_a_later_run_mounts() {
        let mut failed = Scene::usual();
        failed
            .fail_mount("a2", "no disk", 500)
            .make("db", JobKind::Sysbatch)
            .job("db")
            .status = JobStatus::Dead;
        let next = |s: &mut Scene| {
            _ = s
                .run_of("db", "x", 0)
                .asker("x/periodic-2", "db")
                .run_of("x/periodic-2", "x", 3)
                .and("x/periodic-2", "n0")
        };
        cases!(s = failed, s.findings(Code::MountFailed);
            "sysbatch": () => "critical a2 | a change to a task | job run | !evaluate-job",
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
        cases!(error = "", two.clone().fail_mount("a2", error, 99).findings(Code::MountFailed);
            "the controller": error = "could not claim volume db: controller publish: code = Internal"
                => "critical a2 | mount db on n0: the controller failed | controller, a3 | !node plugin | !guess",
            "attached elsewhere": error = "controller publish: code = FailedPrecondition" => "critical a2 | mount db and logs | A guess from that error: the disk is attached to another",
            "the same code on a node": error = "volume \"ext-logs\": code = FailedPrecondition" => "critical a2 | mount logs on | not attached or staged",
            "Nomad": error = "could not claim volume db: volume max claims reached" => "critical a2 | Nomad refused the claim | no further claim | !alloc logs",
            "the kernel's words come first": error = "code = InvalidArgument: wrong fs type" => "critical a2 | Never format | !register it again",
            "a word of a path": error = "cannot open /srv/fsck/db" => "critical a2 | !guess",
            "a code": error = "rpc error: code = NotFound desc = x" => "critical a2 | knows no such disk | external ID at your",
        );
    }
}
