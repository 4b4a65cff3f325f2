//! Every verdict and every action goes by the writers of the disk, whatever its volumes are called.

use crate::world::*;

fn twin() -> Volume {
    Volume::new("twin", "disk").with(json!({"ExternalID": "ext-default-data"}))
}

/// The codes of its blockers, or else of its acknowledgements.
fn verdict(world: &World, action: &str, id: &str) -> Result<String> {
    let plan = world.plan(action, id)?;
    let (word, list) = if plan["allowed"] == true {
        ("asks", "acknowledgements")
    } else {
        ("blocked", "blockers")
    };
    Ok(format!("{word} {}", each(&plan[list], "code").join(" ")))
}

fn free_dead_claims(world: &World, volume: &str) -> Result<()> {
    world.lab.register(&Volume::new("unrelated", "disk"))?;
    wait_until("the claim to go", || {
        Ok(world.lab.claims(volume)?.is_empty())
    })
}

/// n1 is lost under the writer of `data`, whose claim Nomad has freed. The replacement has not started.
fn with_lost_writer() -> Result<(World, Value)> {
    let (world, holder) = World::with_database(false)?;
    world.lose_n1()?;
    free_dead_claims(&world, "data")?;
    world.until("volumes/default/data", |it| {
        it["claims"] == json!([]) && it["writers"][0]["state"] == "in-doubt"
    })?;
    Ok((world, holder))
}

fn stop(world: &World, job: &str) -> Result<()> {
    world.lab.stop(job, false)?;
    let on_n2 = world
        .lab
        .allocations(job)?
        .into_iter()
        .filter(|it| it["NodeName"] == "n2");
    on_n2
        .into_iter()
        .try_for_each(|it| world.lab.fleet.report(&it, "complete", &[]))
}

#[test]
fn nothing_goes_through_unasked_once_a_lost_writers_claim_is_freed() -> Result<()> {
    let (world, holder) = with_lost_writer()?;
    let volume = world.until("volumes/default/data", |it| it["health"] == "degraded")?;
    let writer = &volume["writers"][0];
    assert_eq!(
        (&writer["allocation"], &writer["node"]),
        (&holder["ID"], &holder["NodeID"])
    );
    assert!(writer["since"].is_string());
    assert_eq!(
        world.finding("writer-in-doubt", "data")?["remedies"][0]["action"],
        "stop-job"
    );
    let page = |path: &str| anyhow::Ok(world.csiwatch.api.fetch(path)?.body);
    assert!(!page("/")?.contains("storage is affected yet"));
    assert!(!page(&format!("/nodes/{}", text(&holder["NodeID"])))?.contains("Safe to reboot? Yes"));

    let stopped = world.succeed("stop-job", "db", &["db"])?;
    assert_mentions(&stopped["outcome"], &["Nobody saw", "may still be writing"]);
    assert_eq!(
        verdict(&world, "purge-job", "db")?,
        "asks holder-has-stopped"
    );
    assert_eq!(
        verdict(&world, "force-deregister-volume", "data")?,
        "asks holder-has-stopped"
    );
    world.lab.nomad.delete("/v1/volume/csi/data")?;
    world.until("saved/volumes", |page| page["total"] == 1)?;
    assert_eq!(
        verdict(&world, "restore-volume", "data")?,
        "blocked writer-in-doubt"
    );

    world.succeed("confirm-stopped", "data", &[])?;
    world.succeed("restore-volume", "data", &[])?;
    world.follow(&stopped["next"][0], &[])?;
    world.lab.running("db")?;
    world
        .until("volumes/default/data", |it| {
            it["health"] == "healthy" && it["writers"][0]["state"] == "running"
        })
        .map(drop)
}

#[test]
fn a_writer_that_was_purged_a_moment_ago_blocks_a_start_and_is_a_second_writer_on_its_own_node()
-> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.lab.stop("db", true)?;
    if world.lab.options.minor_version() < 8 {
        world.lab.fleet.collect(&world.lab.allocations("db")?)?;
    }
    world.lab.submit(&Job::consumer("web", "data").on("n2"))?;
    free_dead_claims(&world, "data")?;
    assert_eq!(
        verdict(&world, "evaluate-job", "web")?,
        "blocked writer-in-doubt"
    );
    stop(&world, "web")?;

    world.lab.run(&Job::consumer("db", "data").on("n1"))?;
    assert_eq!(
        world.finding("two-writers-possible", "data")?["severity"],
        "critical"
    );
    let volume = world.get("volumes/default/data")?;
    assert_eq!(
        (text(&volume["health"]), each(&volume["writers"], "state")),
        ("down", vec!["in-doubt", "running"])
    );
    assert_eq!(world.get("jobs/default/db")?["health"], "down");
    Ok(())
}

#[test]
fn a_disk_with_a_lost_writer_is_down_under_a_new_id_and_no_restore_starts_anything_on_it()
-> Result<()> {
    let (world, holder) = with_lost_writer()?;
    stop(&world, "db")?;
    world.lab.register(&twin())?;
    world.until("volumes/default/twin", |it| {
        it["writers"][0]["allocation"] == holder["ID"]
    })?;
    world.until("history/volumes/default/twin", |page| page["total"] != 0)?;
    world.lab.nomad.delete("/v1/volume/csi/twin")?;
    world.lab.nomad.delete("/v1/volume/csi/data")?;
    world.until("saved/volumes", |page| page["total"] == 2)?;
    world.lab.submit(&Job::consumer("web", "twin"))?;
    assert_eq!(
        verdict(&world, "restore-volume", "twin")?,
        "blocked writer-in-doubt"
    );

    world.lab.register(&twin())?;
    let successor = world.place("web", 1)?.remove(0);
    let finding = world.finding("two-writers-possible", "twin")?;
    assert_mentions(
        &finding["summary"],
        &[&text(&successor["ID"])[..8], &text(&holder["ID"])[..8]],
    );
    assert_eq!(world.get("volumes/default/twin")?["health"], "down");
    Ok(())
}

#[test]
fn a_job_does_not_make_a_disk_shared_by_asking_for_that() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.lab.register(&Volume::new("lone", "disk"))?;
    let apart = json!({"Constraints": [{"Operand": "distinct_hosts", "RTarget": "true"}]});
    world.lab.run(
        &Job {
            group: apart,
            ..Job::consumer("web", "lone").mode(MANY_WRITERS)
        }
        .count(2),
    )?;
    assert_eq!(
        world.finding("two-writers-possible", "lone")?["severity"],
        "critical"
    );
    let volume = world.get("volumes/default/lone")?;
    assert_eq!(
        (text(&volume["health"]), each(&volume["writers"], "state")),
        ("down", vec!["running"; 2])
    );
    assert_eq!(world.check_afresh(&[])?.code, 2);
    Ok(())
}

#[test]
fn an_id_that_is_given_to_another_disk_leaves_each_disk_its_own_past() -> Result<()> {
    for is_away in [false, true] {
        let (mut world, holder) = World::with_database(false)?;
        let holder_id = &text(&holder["ID"])[..8];
        world.lose_n1()?;
        stop(&world, "db")?;
        world.until("history/volumes/default/data", |it| {
            it.to_string().contains("claim-stale")
        })?;
        if is_away {
            world.csiwatch.terminate()?;
        }
        world.lab.nomad.delete("/v1/volume/csi/data?force=true")?;
        world
            .lab
            .register(&Volume::new("data", "disk").with(json!({"ExternalID": "ext-second"})))?;
        if is_away {
            world.csiwatch.restart()?;
        }
        let former = world.until("saved/volumes", |page| page["total"] == 1)?["items"][0].take();
        assert_eq!(
            (text(&former["external_id"]), &former["id_reused"]),
            ("ext-default-data", &json!(true))
        );
        let volume = world.until("volumes/default/data", |it| {
            it["external_id"] == "ext-second" && it["health"] == "healthy"
        })?;
        assert_eq!(volume["writers"], json!([]));
        let doubts = world.get("writers-in-doubt")?;
        assert_eq!(each(&doubts["items"], "external_id"), ["ext-default-data"]);

        assert!(
            !world
                .get("history/volumes/default/data")?
                .to_string()
                .contains(holder_id)
        );
        assert_mentions(
            world.get("history/volumes/default/data?disk=ext-default-data")?,
            &[holder_id],
        );
        assert_mentions(
            world.csiwatch.api.fetch(text(&former["path"]))?.body,
            &["has named another disk", holder_id],
        );

        world.lab.nomad.delete("/v1/volume/csi/data")?;
        world.until("saved/volumes", |page| {
            each(&page["items"], "external_id") == ["ext-second", "ext-default-data"]
        })?;
        let spec = world
            .csiwatch
            .api
            .fetch("/api/v1/saved/volumes/default/data?disk=ext-default-data")?;
        assert_mentions(spec.body, &["ext-default-data"]);
    }
    Ok(())
}

#[test]
fn doubts_are_listed_when_all_else_is_gone_and_one_word_settles_a_nodes() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.lab.register(&Volume::new("logs", "disk"))?;
    world.lab.run(&Job::consumer("web", "logs").on("n1"))?;
    world.until("volumes/default/logs", |it| {
        it["writers"][0]["state"] == "running"
    })?;
    world.lose_n1()?;
    for (job, volume) in [("db", "data"), ("web", "logs")] {
        stop(&world, job)?;
        world.lab.stop(job, true)?;
        world
            .lab
            .nomad
            .delete(&format!("/v1/volume/csi/{volume}?force=true"))?;
    }
    world.lab.nomad.put("/v1/system/gc", json!({}))?;
    world.until("nodes", |page| each(&page["items"], "name") == ["n2"])?;
    world.until("writers-in-doubt", |page| page["total"] == 2)?;
    assert_mentions(
        world.csiwatch.api.fetch("/")?.body,
        &["In doubt: 2 former writers"],
    );
    assert_mentions(
        world.run(&["check"])?.out,
        &["In doubt: 2 former writers on n1"],
    );

    let confirmed = world.succeed("confirm-node-stopped", "n1", &[])?;
    assert_eq!(confirmed["vouches_for"].as_array().map(Vec::len), Some(2));
    world
        .until("writers-in-doubt", |page| page["total"] == 0)
        .map(drop)
}

#[test]
fn a_plugin_is_not_whole_once_nomad_has_collected_its_failed_instance() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    let instance = world
        .lab
        .running("disk-nodes")?
        .into_iter()
        .find(|it| it["NodeName"] == "n2")
        .unwrap();
    world.lab.pause_scheduler(true)?;
    world.lab.fleet.fail(&instance, "Exit Code: 1")?;
    world.lab.fleet.collect(&[instance])?;
    let check = world.check_afresh(&["--json", "--grace", "0s"])?;
    let nodes = &check.json()["plugins"][0]["nodes"];
    assert_eq!(
        (check.code, &nodes["healthy"], &nodes["expected"]),
        (1, &json!(1), &json!(2))
    );

    world.lab.fleet.describe(
        &world.lab.node_id("n2")?,
        &json!({"Drivers": {"raw_exec": {"Detected": false}}}),
    )?;
    assert_eq!(
        world.check_afresh(&["--json"])?.json()["plugins"][0]["nodes"]["expected"],
        1,
        "it lacks the driver"
    );
    Ok(())
}
