//! Every verdict and every action goes by the writers of the disk, whatever its volumes are called.

use crate::support::*;

fn twin() -> Volume {
    Volume::new("twin", "disk").with(json!({"ExternalID": "ext-default-data"}))
}

/// `blocked` with the codes of the blockers, or else `asks` with the codes of the acknowledgements.
fn plan_outline(env: &TestEnv, action: &str, id: &str) -> Result<String> {
    let plan = env.plan(action, id)?;
    let (word, list) = if plan["allowed"] == true {
        ("asks", "acknowledgements")
    } else {
        ("blocked", "blockers")
    };
    Ok(format!("{word} {}", pluck(&plan[list], "code").join(" ")))
}

fn free_dead_claims(env: &TestEnv, volume: &str) -> Result<()> {
    env.lab.register(&Volume::new("unrelated", "disk"))?;
    wait_until("the claim to go", || Ok(env.lab.claims(volume)?.is_empty()))
}

/// n1 is lost under the writer of `data`, whose claim Nomad has freed. The replacement has not
/// started.
fn with_lost_writer() -> Result<(TestEnv, Value)> {
    let (env, holder) = TestEnv::with_database()?;
    env.lose_n1()?;
    free_dead_claims(&env, "data")?;
    env.get_until("volumes/default/data", |it| {
        it["claims"] == json!([]) && it["writers"][0]["state"] == "in-doubt"
    })?;
    Ok((env, holder))
}

/// Stops a job, and ends its allocations on n2. Those on n1 are left as they are.
fn stop(env: &TestEnv, job: &str) -> Result<()> {
    env.lab.stop(job, false)?;
    for alloc in env.lab.allocations(job)? {
        if alloc["NodeName"] == "n2" {
            env.lab.synthetic.report(&alloc, "complete", &[])?;
        }
    }
    Ok(())
}

#[test]
fn nothing_goes_through_unasked_once_a_lost_writers_claim_is_freed() -> Result<()> {
    let (env, holder) = with_lost_writer()?;
    let volume = env.get_until("volumes/default/data", |it| it["health"] == "degraded")?;
    let writer = &volume["writers"][0];
    assert_eq!(
        (&writer["allocation"], &writer["node"]),
        (&holder["ID"], &holder["NodeID"])
    );
    assert!(writer["since"].is_string());
    assert_eq!(
        env.await_finding("writer-in-doubt", "data")?["remedies"][0]["action"],
        "stop-job"
    );
    // A harmless problem would read "1 problem, and no job's storage is affected yet".
    let overview = env.page("/")?;
    assert!(
        overview.contains("1 problem. It began") || overview.contains("problems. The oldest began")
    );
    let node_page = env.page(&format!("/nodes/{}", text(&holder["NodeID"])))?;
    let (_, safe_to_reboot) = node_page.split_once("Safe to reboot?").unwrap();
    assert_mentions(safe_to_reboot, &["<span>No</span>"]);

    let stopped = env.run_action("stop-job", "db", &["db"])?;
    assert_mentions(&stopped["outcome"], &["Nobody saw", "may still be writing"]);
    assert_eq!(
        plan_outline(&env, "purge-job", "db")?,
        "asks holder-has-stopped"
    );
    assert_eq!(
        plan_outline(&env, "force-deregister-volume", "data")?,
        "asks holder-has-stopped"
    );
    env.lab.nomad.delete("/v1/volume/csi/data")?;
    env.get_until("saved/volumes", |page| page["total"] == 1)?;
    assert_eq!(
        plan_outline(&env, "restore-volume", "data")?,
        "blocked writer-in-doubt"
    );

    env.run_action("confirm-stopped", "data", &[])?;
    env.run_action("restore-volume", "data", &[])?;
    env.follow_remedy(&stopped["next"][0], &[])?;
    env.lab.running("db")?;
    env.get_until("volumes/default/data", |it| {
        it["health"] == "healthy" && it["writers"][0]["state"] == "running"
    })?;
    Ok(())
}

#[test]
fn a_writer_that_was_purged_a_moment_ago_blocks_a_start_and_is_a_second_writer_on_its_own_node()
-> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.lab.stop("db", true)?;
    if env.lab.options.minor_version() < 8 {
        env.lab.synthetic.collect(&env.lab.allocations("db")?)?;
    }
    env.lab.submit(&Job::consumer("web", "data").on("n2"))?;
    free_dead_claims(&env, "data")?;
    assert_eq!(
        plan_outline(&env, "evaluate-job", "web")?,
        "blocked writer-in-doubt"
    );
    stop(&env, "web")?;

    env.lab.run(&Job::consumer("db", "data").on("n1"))?;
    assert_eq!(
        env.await_finding("two-writers-possible", "data")?["severity"],
        "critical"
    );
    let volume = env.get("volumes/default/data")?;
    assert_eq!(
        (text(&volume["health"]), pluck(&volume["writers"], "state")),
        ("down", vec!["in-doubt", "running"])
    );
    assert_eq!(env.get("jobs/default/db")?["health"], "down");
    Ok(())
}

#[test]
fn a_disk_with_a_lost_writer_is_down_under_a_new_id_and_no_restore_starts_anything_on_it()
-> Result<()> {
    let (env, holder) = with_lost_writer()?;
    stop(&env, "db")?;
    env.lab.register(&twin())?;
    env.get_until("volumes/default/twin", |it| {
        it["writers"][0]["allocation"] == holder["ID"]
    })?;
    env.get_until("history/volumes/default/twin", |page| page["total"] != 0)?;
    env.lab.nomad.delete("/v1/volume/csi/twin")?;
    env.lab.nomad.delete("/v1/volume/csi/data")?;
    env.get_until("saved/volumes", |page| page["total"] == 2)?;
    env.lab.submit(&Job::consumer("web", "twin"))?;
    assert_eq!(
        plan_outline(&env, "restore-volume", "twin")?,
        "blocked writer-in-doubt"
    );

    env.lab.register(&twin())?;
    let successor = env.evaluate_and_await("web", 1)?.remove(0);
    let finding = env.await_finding("two-writers-possible", "twin")?;
    assert_mentions(
        &finding["summary"],
        &[&text(&successor["ID"])[..8], &text(&holder["ID"])[..8]],
    );
    assert_eq!(env.get("volumes/default/twin")?["health"], "down");
    Ok(())
}

#[test]
fn a_job_does_not_make_a_disk_shared_by_asking_for_that() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.lab.register(&Volume::new("lone", "disk"))?;
    let apart = json!({"Constraints": [{"Operand": "distinct_hosts", "RTarget": "true"}]});
    env.lab.run(
        &Job {
            group: apart,
            ..Job::consumer("web", "lone").mode(MANY_WRITERS)
        }
        .count(2),
    )?;
    assert_eq!(
        env.await_finding("two-writers-possible", "lone")?["severity"],
        "critical"
    );
    let volume = env.get("volumes/default/lone")?;
    assert_eq!(
        (text(&volume["health"]), pluck(&volume["writers"], "state")),
        ("down", vec!["running"; 2])
    );
    assert_eq!(env.check_without_memory(&[])?.code, 2);
    Ok(())
}

#[test]
fn an_id_that_is_given_to_another_disk_leaves_each_disk_its_own_past() -> Result<()> {
    for is_csiwatch_down in [false, true] {
        let (mut env, holder) = TestEnv::with_database()?;
        let holder_id = &text(&holder["ID"])[..8];
        env.lose_n1()?;
        stop(&env, "db")?;
        env.get_until("history/volumes/default/data", |it| {
            it.to_string().contains("claim-stale")
        })?;
        if is_csiwatch_down {
            env.csiwatch.terminate()?;
        }
        env.lab.nomad.delete("/v1/volume/csi/data?force=true")?;
        env.lab
            .register(&Volume::new("data", "disk").with(json!({"ExternalID": "ext-second"})))?;
        if is_csiwatch_down {
            env.csiwatch.restart()?;
        }
        let former = env.get_until("saved/volumes", |page| {
            page["total"] == 1 && page["items"][0]["id_reused"] == true
        })?["items"][0]
            .take();
        assert_eq!(former["external_id"], "ext-default-data");
        let volume = env.get_until("volumes/default/data", |it| {
            it["external_id"] == "ext-second" && it["health"] == "healthy"
        })?;
        assert_eq!(volume["writers"], json!([]));
        let doubts = env.get("writers-in-doubt")?;
        assert_eq!(pluck(&doubts["items"], "external_id"), ["ext-default-data"]);

        assert!(
            !env.get("history/volumes/default/data")?
                .to_string()
                .contains(holder_id)
        );
        assert_mentions(
            env.get("history/volumes/default/data?disk=ext-default-data")?,
            &[holder_id],
        );
        assert_mentions(
            env.page(text(&former["path"]))?,
            &["has named another disk", holder_id],
        );

        env.lab.nomad.delete("/v1/volume/csi/data")?;
        env.get_until("saved/volumes", |page| {
            pluck(&page["items"], "external_id") == ["ext-second", "ext-default-data"]
        })?;
        let spec = env
            .csiwatch
            .api
            .fetch("/api/v1/saved/volumes/default/data?disk=ext-default-data")?;
        assert_mentions(spec.body, &["ext-default-data"]);
    }
    Ok(())
}

#[test]
fn doubts_are_listed_when_all_else_is_gone_and_one_confirmation_settles_all_of_a_node() -> Result<()>
{
    let (env, _) = TestEnv::with_database()?;
    env.lab.register(&Volume::new("logs", "disk"))?;
    env.lab.run(&Job::consumer("web", "logs").on("n1"))?;
    env.get_until("volumes/default/logs", |it| {
        it["writers"][0]["state"] == "running"
    })?;
    env.lose_n1()?;
    for (job, volume) in [("db", "data"), ("web", "logs")] {
        stop(&env, job)?;
        env.lab.stop(job, true)?;
        env.lab
            .nomad
            .delete(&format!("/v1/volume/csi/{volume}?force=true"))?;
    }
    env.lab.nomad.put("/v1/system/gc", json!({}))?;
    env.get_until("nodes", |page| pluck(&page["items"], "name") == ["n2"])?;
    env.get_until("writers-in-doubt", |page| page["total"] == 2)?;
    assert_mentions(env.page("/")?, &["In doubt: 2 former writers"]);
    assert_mentions(
        env.run_csiwatch(&["check"])?.out,
        &["In doubt: 2 former writers on n1"],
    );

    let confirmed = env.run_action("confirm-node-stopped", "n1", &[])?;
    assert_eq!(confirmed["vouches_for"].as_array().map(Vec::len), Some(2));
    env.get_until("writers-in-doubt", |page| page["total"] == 0)?;
    Ok(())
}

#[test]
fn a_plugin_is_not_whole_once_nomad_has_collected_its_failed_instance() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let instance = env
        .lab
        .running("disk-nodes")?
        .into_iter()
        .find(|it| it["NodeName"] == "n2")
        .unwrap();
    env.lab.pause_scheduler(true)?;
    env.lab.synthetic.fail(&instance, "Exit Code: 1")?;
    env.lab.synthetic.collect(&[instance])?;
    let check = env.check_without_memory(&["--json", "--grace", "0s"])?;
    let nodes = &check.json()["plugins"][0]["nodes"];
    assert_eq!(
        (check.code, &nodes["healthy"], &nodes["expected"]),
        (1, &json!(1), &json!(2))
    );

    env.lab.synthetic.update_node(
        &env.lab.node_id("n2")?,
        &json!({"Drivers": {"raw_exec": {"Detected": false}}}),
    )?;
    assert_eq!(
        env.check_without_memory(&["--json"])?.json()["plugins"][0]["nodes"]["expected"],
        1,
        "it lacks the driver"
    );
    Ok(())
}
