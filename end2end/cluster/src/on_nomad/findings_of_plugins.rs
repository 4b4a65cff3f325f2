use crate::world::*;

#[test]
fn plugin_never_healthy_is_found_though_nomad_lists_nothing() -> Result<()> {
    let world = World::with_nodes(&["n1", "n2"])?;
    world
        .lab
        .submit(&Job::plugin("ceph-nodes", "ceph", "node"))?;
    for alloc in world.lab.allocations("ceph-nodes")? {
        world.lab.fleet.fail(&alloc, "modprobe rbd failed")?;
    }
    let root = world.finding_that("plugin-never-healthy", "ceph", |it| {
        it["evidence"]
            .to_string()
            .matches("modprobe rbd failed")
            .count()
            == 2
    })?;
    assert_eq!(
        (text(&root["severity"]), &root["caused_by"]),
        ("critical", &Value::Null)
    );
    world.effect("node-plugin-down", "ceph", &root)?;

    world.place("ceph-nodes", 2)?;
    world.all_well()
}

#[test]
fn a_plugin_whose_socket_never_appears_quotes_the_probe() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    world.lab.submit(&Job::plugin("nfs-nodes", "nfs", "node"))?;
    let events = [
        ("Started", "Task started by client"),
        ("Plugin became unhealthy", "failed to stat socket"),
    ];
    world
        .lab
        .fleet
        .report(&world.lab.allocations("nfs-nodes")?[0], "running", &events)?;
    // What became of its log goes first, once that has been asked for.
    world.finding_that("plugin-never-healthy", "nfs", |it| {
        it["evidence"][1]["quote"] == "failed to stat socket"
    })?;
    assert_eq!(
        world.get("plugins/nfs")?["nodes"]["instances"][0]["state"],
        "unregistered"
    );
    Ok(())
}

#[test]
fn node_plugin_down_names_the_node_and_is_the_cause_for_its_consumer() -> Result<()> {
    let world = World::with_nodes(&["n1", "n2", "n3"])?;
    let instances = world
        .lab
        .run(&Job::plugin("nfs-nodes", "nfs", "node").in_namespace("storage"))?;
    world.lab.register(&Volume::new("data", "nfs"))?;
    let consumer = world
        .lab
        .run(&Job::consumer("db", "data").on("n2"))?
        .remove(0);
    world.all_well()?;

    world.lab.fleet.fail(
        &instances[1],
        "did not become healthy before the health timeout",
    )?;
    let root = world.finding_that("node-plugin-down", "nfs", |it| {
        it["evidence"].to_string().contains("health timeout")
    })?;
    assert_mentions(&root["summary"], &["down on n2."]);
    assert_mentions(&root["evidence"], &["2 of 3"]);
    assert_mentions(
        &root["remedies"],
        &["nomad job eval -force-reschedule -namespace storage nfs-nodes"],
    );
    world.effect("consumer-without-plugin", text(&consumer["ID"]), &root)?;
    assert_eq!(world.get("volumes/default/data")?["health"], "down");

    world.lab.nomad.put(
        "/v1/job/nfs-nodes/evaluate?namespace=storage",
        json!({"JobID": "nfs-nodes"}),
    )?;
    wait_until("a replacement", || {
        Ok(world.lab.running("nfs-nodes")?.len() == 3)
    })?;
    world.all_well()
}

#[test]
fn a_dead_plugin_under_200_volumes_is_one_cause() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    let job = Job::plugin("nfs-nodes", "nfs", "node");
    let instance = world.lab.run(&job)?.remove(0);
    (0..200).try_for_each(|n| world.lab.register(&Volume::new(&format!("v{n}"), "nfs")))?;
    world.lab.fleet.fail(&instance, "Exit Code: 1")?;
    let root = world.finding("node-plugin-down", "nfs")?;
    world.until("findings?q=volume-without-plugin", |page| {
        page["total"] == 200
    })?;
    world.effect("volume-without-plugin", "v7", &root)?;
    assert_eq!(
        world
            .findings()?
            .iter()
            .filter(|finding| finding["caused_by"].is_null())
            .count(),
        1
    );
    let overview = world.csiwatch.api.fetch("/")?.body;
    assert_eq!(overview.matches("<article").count(), 1);
    assert_mentions(overview, &["200 volumes have no working plugin"]);

    // With its job purged too, only the volumes still name it.
    world.lab.stop("nfs-nodes", true)?;
    world.until("plugins/nfs", |plugin| {
        plugin["jobs"] == json!([]) && plugin["health"] == "down"
    })?;
    world.until("findings?per_page=1000", |page| {
        each(&page["items"], "caused_by")
            .iter()
            .filter(|it| it.is_empty())
            .count()
            == 1
    })?;

    world.lab.run(&job)?;
    world.all_well()
}

#[test]
fn controller_down_is_the_root_of_the_claim_and_the_job_that_it_blocks() -> Result<()> {
    let (world, _) = World::with_database(true)?;
    world.lab.stop("disk-controller", false)?;
    world.lab.fleet.tend("disk-controller")?;
    world.lose_n1()?;
    let root = world.finding("controller-down", "disk")?;
    let claim = world.effect("claim-stale", "data", &root)?;
    world.finding_that("claim-stale", "data", |it| {
        it["remedies"][0]["action"] == "stop-job"
            && text(&it["remedies"][1]["text"]).contains("disk-controller is stopped")
    })?;
    world.effect("placement-blocked", "db", &claim)?;
    assert_mentions(
        world.csiwatch.api.fetch("/")?.body,
        &["1 claim cannot be released, 1 volume has no working plugin, 1 job is blocked"],
    );

    world
        .lab
        .run(&Job::plugin("disk-controller", "disk", "controller"))?;
    world.cleared("controller-down")
}

#[test]
fn plugin_count_drift_shows_both_figures() -> Result<()> {
    let world = World::with_nodes(&["n1", "n2", "n3", "n4"])?;
    world
        .lab
        .run(&Job::plugin("second", "efs", "node").on("n[123]"))?;
    world.lab.run(&Job::plugin("first", "efs", "node"))?;
    let drift = world.finding_that("plugin-count-drift", "efs", |it| {
        text(&it["summary"]).contains("4/7 nodes where 4/4")
    })?;
    assert_eq!(drift["severity"], "info");
    assert_eq!(world.get("summary")?["health"], "healthy");

    world.lab.stop("second", false)?;
    world.lab.fleet.tend("second")?;
    world.until("plugins/efs", |plugin| {
        plugin["nodes"]["instances"]
            .as_array()
            .is_some_and(|all| all.len() == 4)
    })?;
    world.lab.stop("second", true)?;
    world.until("plugins/efs", |plugin| {
        plugin["nodes"]["reported_expected"] == 4
    })?;
    world.cleared("plugin-count-drift")?;

    // Older versions could count more healthy than expected.
    world.proxy.set([Effect::Rewrite(
        r#""NodesHealthy":4"#.into(),
        r#""NodesHealthy":6"#.into(),
    )
    .on("GET /v1/plugin")])?;
    world
        .finding_that("plugin-count-drift", "efs", |it| {
            text(&it["summary"]).contains("6/4 nodes")
        })
        .map(drop)
}

#[test]
fn plugin_ghost_follows_a_change_of_the_plugin_id() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    let old = world
        .lab
        .run(&Job::plugin("driver", "old-id", "node"))?
        .remove(0);
    world.lab.submit(&Job::plugin("driver", "new-id", "node"))?;
    // The client ends the old task and never withdraws its fingerprint.
    world.lab.fleet.report(&old, "complete", &[])?;
    world.lab.running("driver")?;
    let ghost = world.finding("plugin-ghost", "old-id")?;
    assert_mentions(&ghost["summary"], &["No volume uses it"]);
    world.until("plugins/new-id", |plugin| plugin["health"] == "healthy")?;

    world
        .lab
        .run(&Job::plugin("old-driver", "old-id", "node"))?;
    world.cleared("plugin-ghost")
}

#[test]
fn a_forced_drain_is_flagged_at_once_with_its_victims() -> Result<()> {
    let world = World::around(Cluster::synthetic(&["n1", "n2"])?, "1h")?;
    let instances = world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    world.lab.register(&Volume::new("data", "disk"))?;
    let consumer = world
        .lab
        .run(&Job::consumer("db", "data").on("n1"))?
        .remove(0);
    let node = world.lab.node_id("n1")?;

    world.lab.drain("n1", json!({"Deadline": -1}))?;
    world.until(
        &format!("allocations/{}", text(&instances[0]["ID"])),
        |alloc| alloc["desired_status"] == "stop",
    )?;
    world.lab.fleet.finish(&instances[0])?;
    let finding = world.finding_that("drain-unsafe", &node, |it| {
        text(&it["summary"]).starts_with("A forced drain of n1")
    })?;
    assert_mentions(
        &finding["evidence"],
        &[&text(&consumer["ID"])[..8], "data is still claimed"],
    );

    world.succeed(text(&finding["remedies"][0]["action"]), "n1", &[])?;
    world.place("disk-nodes", 2)?;
    world.cleared("drain-unsafe")
}

#[test]
fn draining_the_only_controller_is_unsafe_and_the_detach_plan_says_so() -> Result<()> {
    let (world, _) = World::with_database(true)?;
    world.lose_n1()?;
    // This holds the moment in which the drain has begun and the controller still runs.
    world.lab.pause_scheduler(true)?;
    world
        .lab
        .drain("n2", json!({"Deadline": 0, "IgnoreSystemJobs": true}))?;
    let finding = world.finding("drain-unsafe", &world.lab.node_id("n2")?)?;
    assert_mentions(&finding["evidence"], &["only healthy controller of disk"]);
    assert_eq!(world.get("plugins/disk")?["controllers"]["healthy"], 1);
    assert!(
        each(&world.plan("detach-volume", "data")?["warnings"], "code")
            .contains(&"controller-draining")
    );

    world.lab.drain("n2", Value::Null)?;
    world.cleared("drain-unsafe")
}

#[test]
fn attach_limit_is_the_cause_of_a_job_that_finds_no_node() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    let instance = world
        .lab
        .run(&Job::plugin("disk-nodes", "disk", "node"))?
        .remove(0);
    world
        .lab
        .fleet
        .fingerprint(&instance, &json!({"NodeInfo": {"MaxVolumes": 2}}))?;
    ["a", "b", "c"]
        .iter()
        .try_for_each(|id| world.lab.register(&Volume::new(id, "disk")))?;
    world.lab.run(&Job::consumer("a", "a"))?;
    world.lab.run(&Job::consumer("b", "b"))?;
    world.lab.submit(&Job::consumer("c", "c"))?;
    let node = world.lab.node_id("n1")?;
    world.effect(
        "placement-blocked",
        "c",
        &world.finding("attach-limit", &node)?,
    )?;
    assert_mentions(
        world.csiwatch.api.fetch(&format!("/nodes/{node}"))?.body,
        &[">2/2<"],
    );

    world
        .lab
        .fleet
        .fingerprint(&instance, &json!({"NodeInfo": {"MaxVolumes": 20}}))?;
    world.place("c", 1)?;
    world.all_well()
}
