//! The actions that end with something started.

use crate::support::*;

fn newest(env: &TestEnv, job: &str) -> Result<Value> {
    Ok(env.lab.allocations(job)?.pop().unwrap())
}

#[test]
fn evaluate_job_says_when_a_plugin_fails_again_and_when_it_is_healthy() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;

    env.lab.run(&Job::disk_nodes())?;
    let first = env
        .lab
        .run(&Job::disk_controller().slow_to_reschedule())?
        .remove(0);
    assert_eq!(
        env.blocker_codes("evaluate-job", "disk-controller")?,
        ["nothing-to-do"]
    );
    env.lab.synthetic.fail(&first, "Exit Code: 1")?;
    env.await_finding_that("controller-down", "disk", |it| {
        pluck(&it["remedies"], "action").contains(&"evaluate-job")
    })?;

    let plan = env.start_action("evaluate-job", "disk-controller")?;
    env.get_until(&format!("plans/{}", text(&plan["id"])), |run| {
        run["progress"].to_string().contains("is pending")
    })?;
    env.lab.synthetic.report(
        &newest(&env, "disk-controller")?,
        "failed",
        &[("Started", ""), ("Terminated", "Exit Code: 2")],
    )?;
    let run = env.await_outcome(&plan, &[])?;
    assert_eq!(run["state"], "failed");
    assert_mentions(
        &run["outcome"],
        &["started, and failed again: Exit Code: 2"],
    );

    assert_mentions(
        &env.run_action("evaluate-job", "disk-controller", &["disk-controller"])?["outcome"],
        &["is healthy"],
    );
    env.await_healthy()
}

#[test]
fn a_job_with_rescheduling_off_is_not_offered_an_evaluation_which_would_do_nothing() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let never = json!({"ReschedulePolicy": {"Attempts": 0, "Unlimited": false}});
    let job = Job {
        group: never,
        ..Job::disk_controller()
    };
    let first = env.lab.run(&job)?.remove(0);
    env.lab.synthetic.fail(&first, "Exit Code: 1")?;
    let has_failed = |it: &Value| it["evidence"].to_string().contains("Exit Code: 1");
    let remedies =
        env.await_finding_that("controller-down", "disk", has_failed)?["remedies"].take();
    assert!(!pluck(&remedies, "action").contains(&"evaluate-job"));
    assert_mentions(
        remedies,
        &["submit disk-controller with a change to a task"],
    );
    assert_eq!(
        env.blocker_codes("evaluate-job", "disk-controller")?,
        ["not-retried"]
    );
    env.lab.evaluate("disk-controller")?;
    assert_eq!(newest(&env, "disk-controller")?["ID"], first["ID"]);

    env.lab.run(&Job {
        task: json!({"Env": {"TRY": "2"}}),
        ..job
    })?;
    env.await_healthy()
}

#[test]
fn evaluate_job_quotes_a_refusal_and_places_a_job_whose_volume_has_come_free() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.lab.register(&Volume::new("free", "disk"))?;
    env.lab
        .submit(&Job::consumer("web", "free").on("nowhere"))?;
    env.await_stored()?;
    let refused = env.run_csiwatch(&["fix", "evaluate-job", "web", "--confirm", "web"])?;
    assert_eq!(refused.code, 1);
    assert_mentions(refused.out, &["found no node that suits web"]);
    env.lab.submit(&Job::consumer("web", "data"))?;
    assert_eq!(env.blocker_codes("evaluate-job", "web")?, ["claim-in-use"]);
    env.run_action("stop-job", "db", &["db"])?;
    // Nomad may place the job by itself at any moment, which leaves the action nothing to do.
    match env.run_action("evaluate-job", "web", &["web"]) {
        Ok(run) => assert_mentions(&run["outcome"], &["web has started"]),
        Err(refusal) => assert_mentions(refusal, &["has nothing that is blocked"]),
    }
    env.lab.running("web")?;
    env.await_healthy()
}

#[test]
fn a_sick_instance_under_a_claim_is_replaced_on_a_persons_word_and_a_working_one_never()
-> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let instance = env.lab.running("disk-nodes")?.remove(0);
    let id = &text(&instance["ID"])[..8];
    assert_eq!(
        env.blocker_codes("replace-allocation", id)?,
        ["mounts-may-die"]
    );
    env.lab.synthetic.fingerprint(
        &instance,
        &json!({"Healthy": false, "HealthDescription": "no answer"}),
    )?;
    env.await_finding_that("node-plugin-down", "disk", |it| {
        pluck(&it["remedies"], "action").contains(&"replace-allocation")
    })?;
    let run = env.run_action("replace-allocation", id, &["disk-nodes"])?;
    assert_eq!(pluck(&run["acknowledgements"], "code"), ["mounts-may-die"]);
    assert_mentions(&run["outcome"], &["disk-nodes is healthy", "on n1"]);
    env.await_healthy()
}

#[test]
fn a_detach_places_the_jobs_of_every_volume_that_it_frees() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    env.lab.run(&Job::disk_nodes())?;
    for id in ["data", "more"] {
        env.lab.register(&Volume::new(id, "disk"))?;
        env.lab.run(&Job::consumer(&format!("old-{id}"), id))?;
    }
    env.lab.synthetic.add_nodes(&["n2"])?;
    env.evaluate_and_await("disk-nodes", 2)?;
    env.lose_n1()?;
    for id in ["data", "more"] {
        env.lab.stop(&format!("old-{id}"), false)?;
        env.lab.submit(&Job::consumer(id, id))?;
        env.await_finding("placement-blocked", id)?;
    }
    assert_mentions(
        &env.run_action("detach-volume", "data", &["data", "more"])?["outcome"],
        &["data is running", "Running again: more"],
    );
    env.await_cleared("placement-blocked")
}
