use crate::world::*;

#[test]
fn job_ghost_is_a_stopped_job_that_nomad_still_means_to_run() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.lab.pause_scheduler(true)?;
    world.lab.nomad.delete("/v1/job/db")?;
    assert_mentions(
        &world.finding("job-ghost", "db")?["evidence"],
        &["on n1 is meant to run"],
    );

    world.lab.pause_scheduler(false)?;
    world.cleared("job-ghost")?;
    world.lab.fleet.tend("db")?;
    world.all_well()
}

#[test]
fn alloc_stuck_stopping_says_since_when_and_where() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    let alloc = world
        .lab
        .run(&Job::plugin("do-csi", "do", "monolith"))?
        .remove(0);
    world.lab.stop("do-csi", false)?;
    world.lab.fleet.hang(&alloc)?;
    let finding = world.finding("alloc-stuck-stopping", text(&alloc["ID"]))?;
    assert_mentions(
        &finding["summary"],
        &["of do-csi on n1", "no longer counts as serving do"],
    );

    // Its modify time keeps moving, and the start of the stop must not.
    world
        .lab
        .fleet
        .report(&alloc, "running", &[("Driver", "still trying")])?;
    let later = world.finding_that("alloc-stuck-stopping", text(&alloc["ID"]), |it| {
        it["evidence"].to_string().contains("still trying")
    })?;
    assert_eq!(later["since"], finding["since"]);

    world.lab.fleet.finish(&alloc)?;
    world.all_well()
}

#[test]
fn volume_missing_names_what_is_absent_and_then_gives_way_to_the_blocked_evaluation() -> Result<()>
{
    let world = World::with_nodes(&["n1"])?;
    world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    for id in ["x", "x[1]"] {
        world.lab.register(&Volume::new(id, "disk"))?;
    }
    world.lab.submit(&Job {
        per_alloc: true,
        ..Job::consumer("db", "x").count(2)
    })?;
    let missing = world.finding("volume-missing", "db")?;
    assert_mentions(&missing["summary"], &["asks for x[0], which"]);
    assert_mentions(
        &missing["evidence"],
        &["x[1] exists, but per_alloc needs one for each index"],
    );
    world.effect("placement-blocked", "db", &missing)?;

    // Nomad 1.11 looks again by itself, so hold its scheduler as older versions do.
    world.lab.pause_scheduler(true)?;
    world.lab.register(&Volume::new("x[0]", "disk"))?;
    world.cleared("volume-missing")?;
    let blocked = world.finding_that("placement-blocked", "db", |it| it["caused_by"].is_null())?;
    assert_eq!(blocked["remedies"][0]["action"], "evaluate-job");

    world.lab.pause_scheduler(false)?;
    world.place("db", 2)?;
    world.all_well()
}

#[test]
fn single_writer_conflict_by_count_and_by_canary_never_offers_detach() -> Result<()> {
    let world = World::with_nodes(&["n1", "n2"])?;
    world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    for id in ["data", "logs"] {
        world.lab.register(&Volume::new(id, "disk"))?;
    }
    // Nomad itself refuses a count above one, but not a system job on two nodes.
    let shipper = Job {
        job: json!({"Type": "system"}),
        ..Job::consumer("shipper", "logs")
    };
    world.lab.submit(&shipper)?;
    world
        .lab
        .fleet
        .start(&world.lab.allocations("shipper")?[0])?;
    let conflict = world.finding("single-writer-conflict", "shipper")?;
    assert_mentions(
        &conflict["summary"],
        &["wants 2 writers on logs, as a system job runs on every node"],
    );
    assert_mentions(&conflict["remedies"][0], &["Make it a service job"]);
    world.effect("placement-blocked", "shipper", &conflict)?;
    world.lab.stop("shipper", false)?;
    world.lab.fleet.tend("shipper")?;
    world.lab.stop("shipper", true)?;
    world.lab.run(&Job::consumer("shipper", "logs"))?;
    let db = Job::consumer("db", "data");
    world.lab.run(&db)?;
    world.all_well()?;

    let (group, task) = (
        json!({"Update": {"Canary": 1, "MaxParallel": 1}}),
        json!({"Env": {"VERSION": "2"}}),
    );
    world.lab.submit(&Job {
        group,
        task,
        ..db.clone()
    })?;
    let conflict = world.finding_that("single-writer-conflict", "db", |it| {
        it["severity"] == "warning"
    })?;
    assert_mentions(&conflict["summary"], &["canary"]);
    world.effect("placement-blocked", "db", &conflict)?;
    assert!(
        !json!(world.findings()?)
            .to_string()
            .contains("detach-volume")
    );

    world.lab.run(&db)?;
    world.all_well()
}

#[test]
fn placement_blocked_by_topology_shows_both_and_the_key_that_differs() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    let instance = world
        .lab
        .run(&Job::plugin("disk-nodes", "disk", "node"))?
        .remove(0);
    let topology = |segments| json!({"NodeInfo": {"AccessibleTopology": {"Segments": segments}}});
    world.lab.fleet.fingerprint(
        &instance,
        &topology(json!({"region": "eu", "topology/zone": "a"})),
    )?;
    world.lab.register(
        &Volume::new("data", "disk")
            .with(json!({"Topologies": [{"Segments": {"region": "eu", "zone": "a"}}]})),
    )?;
    world.proxy.set([Effect::Rewrite(
        r#""Topologies":\[\{"#.into(),
        r#""Topologies":[null,{"#.into(),
    )
    .on("GET /v1/volume")])?;
    world.lab.submit(&Job::consumer("db", "data"))?;
    let blocked = world.finding("placement-blocked", "db")?;
    assert_mentions(&blocked["summary"], &["differ in topology/zone and zone."]);
    assert_mentions(
        &blocked["evidence"],
        &["[region=eu, zone=a]", "[region=eu, topology/zone=a]"],
    );

    world
        .lab
        .fleet
        .fingerprint(&instance, &topology(json!({"region": "eu", "zone": "a"})))?;
    world.place("db", 1)?;
    world.all_well()
}

#[test]
fn a_job_behind_another_jobs_live_claim_is_told_who_holds_it() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.lab.submit(&Job::consumer("backup", "data"))?;
    let blocked = world.finding("placement-blocked", "backup")?;
    assert_mentions(&blocked["summary"], &["of db on n1, which is running"]);
    assert_eq!(each(&blocked["remedies"], "action"), ["stop-job"]);
    Ok(())
}

#[test]
fn a_job_that_no_rule_explains_counts_against_the_verdict_and_then_gets_nomads_words() -> Result<()>
{
    let (world, _) = World::with_database(false)?;
    world.lab.register(&Volume::new("logs", "disk"))?;
    world.lab.submit(&Job {
        group: slow_to_reschedule(),
        ..Job::consumer("shipper", "logs")
    })?;
    let alloc = world.lab.allocations("shipper")?.remove(0);
    world.lab.fleet.report(
        &alloc,
        "failed",
        &[("Setup Failure", "failed to setup alloc: no room")],
    )?;
    let early = world.run(&["check", "--grace", "1h"])?;
    assert_eq!(early.code, 0);
    assert_mentions(
        early.out,
        &[
            "Some storage is degraded",
            "still within the grace period: job shipper",
        ],
    );

    let finding = world.finding("job-down", "shipper")?;
    assert_mentions(&finding, &["no rule that says why", "no room"]);
    assert_eq!(world.get("summary")?["health"], "down");
    world.place("shipper", 1)?;
    world.all_well()
}
