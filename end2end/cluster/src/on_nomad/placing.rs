//! The actions that end with something started.

use crate::world::*;

fn newest(world: &World, job: &str) -> Result<Value> {
    Ok(world.lab.allocations(job)?.pop().unwrap())
}

#[test]
fn evaluate_job_says_when_a_plugin_fails_again_and_when_it_is_healthy() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;

    world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    let first = world
        .lab
        .run(&Job {
            group: slow_to_reschedule(),
            ..Job::plugin("disk-controller", "disk", "controller")
        })?
        .remove(0);
    assert_eq!(
        each(
            &world.plan("evaluate-job", "disk-controller")?["blockers"],
            "code"
        ),
        ["nothing-to-do"]
    );
    world.lab.fleet.fail(&first, "Exit Code: 1")?;
    world.finding_that("controller-down", "disk", |it| {
        each(&it["remedies"], "action").contains(&"evaluate-job")
    })?;

    let plan = world.start("evaluate-job", "disk-controller")?;
    world.until(&format!("plans/{}", text(&plan["id"])), |run| {
        run["progress"].to_string().contains("is pending")
    })?;
    world.lab.fleet.report(
        &newest(&world, "disk-controller")?,
        "failed",
        &[("Started", ""), ("Terminated", "Exit Code: 2")],
    )?;
    let run = world.outcome(&plan, &[])?;
    assert_eq!(run["state"], "failed");
    assert_mentions(
        &run["outcome"],
        &["started, and failed again: Exit Code: 2"],
    );

    assert_mentions(
        &world.succeed("evaluate-job", "disk-controller", &["disk-controller"])?["outcome"],
        &["is healthy"],
    );
    world.all_well()
}

#[test]
fn a_job_with_rescheduling_off_is_not_offered_an_evaluation_which_would_do_nothing() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    let never = json!({"ReschedulePolicy": {"Attempts": 0, "Unlimited": false}});
    let job = Job {
        group: never,
        ..Job::plugin("disk-controller", "disk", "controller")
    };
    let first = world.lab.run(&job)?.remove(0);
    world.lab.fleet.fail(&first, "Exit Code: 1")?;
    let has_failed = |it: &Value| it["evidence"].to_string().contains("Exit Code: 1");
    let remedies = world.finding_that("controller-down", "disk", has_failed)?["remedies"].take();
    assert!(!each(&remedies, "action").contains(&"evaluate-job"));
    assert_mentions(
        remedies,
        &["submit disk-controller with a change to a task"],
    );
    assert_eq!(
        each(
            &world.plan("evaluate-job", "disk-controller")?["blockers"],
            "code"
        ),
        ["not-retried"]
    );
    world.lab.evaluate("disk-controller")?;
    assert_eq!(newest(&world, "disk-controller")?["ID"], first["ID"]);

    world.lab.run(&Job {
        task: json!({"Env": {"TRY": "2"}}),
        ..job
    })?;
    world.all_well()
}

#[test]
fn evaluate_job_quotes_a_refusal_and_places_a_job_whose_volume_has_come_free() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.lab.register(&Volume::new("free", "disk"))?;
    world
        .lab
        .submit(&Job::consumer("web", "free").on("nowhere"))?;
    world.await_stored()?;
    let refused = world.run(&["fix", "evaluate-job", "web", "--confirm", "web"])?;
    assert_eq!(refused.code, 1);
    assert_mentions(refused.out, &["found no node that suits web"]);
    world.lab.submit(&Job::consumer("web", "data"))?;
    assert_eq!(
        each(&world.plan("evaluate-job", "web")?["blockers"], "code"),
        ["claim-in-use"]
    );
    world.succeed("stop-job", "db", &["db"])?;
    world.lab.fleet.tend("web")?;
    if world.lab.allocations("web")?.is_empty() {
        assert_mentions(
            &world.succeed("evaluate-job", "web", &["web"])?["outcome"],
            &["web has started"],
        );
    }
    world.all_well()
}

#[test]
fn a_sick_instance_under_a_claim_is_replaced_on_a_persons_word_and_a_working_one_never()
-> Result<()> {
    let (world, _) = World::with_database(false)?;
    let instance = world.lab.running("disk-nodes")?.remove(0);
    let id = &text(&instance["ID"])[..8];
    assert_eq!(
        each(&world.plan("replace-allocation", id)?["blockers"], "code"),
        ["mounts-may-die"]
    );
    world.lab.fleet.fingerprint(
        &instance,
        &json!({"Healthy": false, "HealthDescription": "no answer"}),
    )?;
    world.finding_that("node-plugin-down", "disk", |it| {
        each(&it["remedies"], "action").contains(&"replace-allocation")
    })?;
    let run = world.succeed("replace-allocation", id, &["disk-nodes"])?;
    assert_eq!(each(&run["acknowledgements"], "code"), ["mounts-may-die"]);
    assert_mentions(&run["outcome"], &["disk-nodes is healthy", "on n1"]);
    world.all_well()
}

#[test]
fn a_detach_places_the_jobs_of_every_volume_that_it_frees() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    for id in ["data", "more"] {
        world.lab.register(&Volume::new(id, "disk"))?;
        world.lab.run(&Job::consumer(&format!("old-{id}"), id))?;
    }
    world.lab.fleet.add_nodes(&["n2"])?;
    world.place("disk-nodes", 2)?;
    world.lose_n1()?;
    for id in ["data", "more"] {
        world.lab.stop(&format!("old-{id}"), false)?;
        world.lab.submit(&Job::consumer(id, id))?;
        world.finding("placement-blocked", id)?;
    }
    assert_mentions(
        &world.succeed("detach-volume", "data", &["data", "more"])?["outcome"],
        &["data is running", "Running again: more"],
    );
    world.cleared("placement-blocked")
}

#[test]
fn a_failing_release_is_quoted_from_the_leader_who_is_heard_only_meanwhile() -> Result<()> {
    let (world, _) = World::with_database(true)?;
    let listens = || {
        world
            .proxy
            .calls()
            .iter()
            .filter(|call| call.contains("/agent/monitor"))
            .count()
    };
    world.break_detaching(true)?;
    world.lose_n1()?;
    assert_eq!(listens(), 0);
    world.lab.run(&Job::plugin("nfs-nodes", "nfs", "node"))?;
    world
        .lab
        .register(&Volume::new("wakes-the-reaper", "nfs"))?;
    let finding = world.finding_that("release-failing", "data", |it| {
        it["evidence"][0]["from_log"] == true
    })?;
    let error = "could not detach from controller";
    assert_mentions(&finding["evidence"][0]["quote"], &[error]);
    assert_mentions(world.run(&["check"])?.out, &[error]);
    assert!(!(world.stored()? + &world.get("snapshot")?.to_string()).contains(error));
    assert_eq!(
        listens(),
        2,
        "once for the dashboard, and once for the check"
    );
    Ok(())
}
