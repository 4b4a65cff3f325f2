//! `evaluate-job`: has Nomad place what a job lacks, and waits for it to come up.

use super::placement;
use crate::plans::blocker::Blocker;
use crate::plans::plan::Plan;
use crate::plans::steps::{Call, Startup, Step};
use crate::report::Report;
use crate::text::Sentence;

pub fn plan(plan: &mut Plan, report: &Report) {
    let Some(job) = plan.target_job(report) else {
        return;
    };
    if job.status.is_over() {
        return plan.block(Blocker::JobStopped { job: &job.this });
    }
    plan.require_routable(&job.this);
    plan.block_on_gaps(report.gaps_affecting(&job.this));
    if plan.blockers.is_empty() && !placement::lacks_allocations(report, job) {
        return plan.block(Blocker::NothingToDo(
            "has nothing that is blocked or has failed",
        ));
    }
    let lacks_only_what_nomad_gave_up =
        job.given_up > 0 && job.running + job.given_up >= job.wanted;
    if lacks_only_what_nomad_gave_up {
        plan.block(Blocker::NotRetried { job: &job.this });
    }
    plan.premises.insert(format!("job {:?}", job.version));
    let volumes = if job.job_kind.runs_per_node() {
        &job.volumes
    } else {
        &job.waiting_for
    };
    placement::require_no_dead_claim(plan, report, volumes);
    if let Some(volume) = volumes.first()
        && report.volumes.pick(volumes).is_empty()
    {
        plan.block(Blocker::VolumeAbsent { volume });
    }

    if let Some(shortage) = job.shortages.first() {
        let text = "No node that takes work can give it host volume {}, so Nomad is likely to place nothing.";
        plan.warn("nowhere-to-go", say!(text, &shortage.name));
    }
    let summary =
        "Nomad places what {} lacks, and tries again what has failed. What runs now is left alone.";
    plan.summary = Some(say!(summary, &job.this));
    if !volumes.is_empty() {
        plan.affected
            .push(say!("It mounts {}.", Sentence::list(volumes)));
    }
    for plugin in &job.plugins {
        plan.affected.push(say!("It runs plugin {}.", plugin));
    }
    let until = if job.plugins.is_empty() {
        "it runs"
    } else {
        "it is healthy"
    };
    let step = Step::new(format!("Have Nomad place it, and wait until {until}"))
        .calling(Call::EvaluateJob(job.this.clone()));
    let startup = Startup::of(report, job, None);
    plan.steps
        .push(placement::until_started(step, &job.this, startup));
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_places_a_consumer_unless_that_could_be_a_second_writer() {
        let never = |s: &mut Scene| {
            s.alloc("a2").group = Some(
                Group {
                    never_rescheduled: true,
                    ..s.group("db").clone()
                }
                .into(),
            )
        };
        cases!(s = Scene::usual().fail("a2", 99).release("a2"), s.planned(&Intent::new(Action::EvaluateJob, job("db")));
            "failed": () => "allowed | It mounts db | until it runs [nomad job eval -force-reschedule -namespace default db] in 180 s",
            "running": s.and_place("db", "n1") => "nothing-to-do",
            "starting": s.and_place("db", "n1").set("a3", Run, Pending, 5) => "nothing-to-do",
            "stopping": s.and_place("db", "n1").signal("a3", 5) => "claim-in-use",
            "just exited": s.and_place("db", "n1").end("a3", 5) => "allowed",
            "just vanished": s.and_place("db", "n1").seen(9).collect("a3").seen(5) => "writer-in-doubt",
            "stopped": s.stop_job("db") => "job-stopped",
            "a template": s.job("db").template = true => "nothing-to-do",
            "rescheduling is off": s.with(never) => "not-retried | a new env value",
            "and another is unplaced": s.with(never).share("db").scale("db", 2) => "allowed",
            "and another runs": s.with(never).share("db").scale("db", 2).and_place("db", "n1") => "not-retried",
            "a system job is always retried": s.with(never).set_job_kind("db", JobKind::System) => "allowed",
            "a sysbatch job never": s.set_job_kind("db", JobKind::Sysbatch) => "not-retried",
            "a batch that could not mount": s.fail_mount("a2", "no disk", 99).set_job_kind("db", JobKind::Batch).job("db").status = JobStatus::Dead => "allowed",
            "absent": s.collect("a2").purge("db") => "target-absent",
            "no volume": s.deregister("db") => "volume-absent",
            "a dead claim": s.and_place("db", "n1").end("a3", 99) => "claim-in-use | [detach-volume db]",
            "a dead reader": s.and_place("db", "n1").end("a3", 99).claims("db")[0].mode = ClaimMode::Read => "allowed",
            "a stuck holder": s.and_place("db", "n1").signal("a3", 99) => "claim-in-use | Wait for a3 to end",
            "one of many": s.share("db").and_place("db", "n1").lose("a3", 99) => "allowed",
            "a task without its claim": s.job_asking_for("web", "db").and_place("web", "n1").event("a3", "Started", 500).release("a3")
                => "still-runs",
            "one of another volume": s.writer("web", "n1").event("a3", "Started", 500).release("a3") => "allowed",
            "an idle twin": s.twin("twin") => "allowed",
            "a written twin": s.twin("twin").and_place("twin", "n1") => "disk-claimed",
            "a read twin": s.twin("twin").and_place("twin", "n1").claims("twin")[0].mode = ClaimMode::Read => "allowed",
            "unread claims": s.hide_claims("db") => "unreadable",
        );
        cases!(s = Scene::with_lost_writer().twin("twin"), s.planned(&Intent::new(Action::EvaluateJob, job("twin")));
            "the disk's writer is in doubt": () => "writer-in-doubt | allocation a2 of db on n0 | [confirm-stopped db]",
            "vouched for": s.vouch("a2", 5) => "allowed",
            "another disk": s.volume("twin").spec.external_id = "other".into() => "allowed",
        );
        cases!(s = Scene::with_lost_writer(), s.planned(&Intent::new(Action::EvaluateJob, job("db")));
            "it could also be shared": s.share("db") => "writer-in-doubt",
            "its own is": s.volume("db").spec.context = topology("new=1") => "writer-in-doubt",
        );
        cases!(s = Scene::usual().share("db"), s.planned(&Intent::new(Action::EvaluateJob, job("db/scale")));
            "a route": s.job_asking_for("db/scale", "db") => "unsafe-id",
        );
    }

    #[test]
    fn a_system_job_has_a_place_on_each_node_that_takes_it() {
        cases!(s = Scene::usual(), s.planned(&Intent::new(Action::EvaluateJob, job("nodes")));
            "whole": () => "nothing-to-do",
            "failed": s.fail("a1", 5) => "allowed | until it is healthy | It runs plugin disk",
            "stopped there": s.end("a1", 5) => "allowed",
            "scaled to nothing": s.end("a1", 5).scale("nodes", 0) => "nothing-to-do",
            "the node is ineligible": s.end("a1", 5).make_ineligible("n1") => "nothing-to-do",
            "it does not fit there": s.end("a1", 5).spec("nodes").datacenters = vec!["dc2".into()] => "nothing-to-do",
            "a batch has run there": s.set_job_kind("nodes", JobKind::Sysbatch).set("a1", Run, Complete, 5) => "nothing-to-do",
        );
    }

    #[test]
    fn it_names_the_volumes_of_a_consumer_and_the_plugins_of_a_plugins_job() {
        let scene = Scene::usual()
            .fail("a1", 5)
            .fail("a2", 99)
            .release("a2")
            .clone();
        cases!(id = "db", outline_affected(&scene.plan(&Intent::new(Action::EvaluateJob, job(id))));
            "a consumer": () => "db",
            "a plugin's job": id = "nodes" => "disk",
        );
    }
}
