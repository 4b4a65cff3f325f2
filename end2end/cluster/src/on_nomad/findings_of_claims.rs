use crate::world::*;

#[test]
fn claim_stale_names_the_dead_node_and_explains_the_pending_replacement() -> Result<()> {
    let (world, holder) = World::with_database(false)?;
    world.lose_n1()?;
    let root = world.finding("claim-stale", "data")?;
    assert_eq!(root["severity"], "critical");
    assert_mentions(&root["summary"], &["on n1", "lost"]);
    assert_eq!(
        each(&root["remedies"], "action"),
        ["stop-job", "", "detach-volume", "force-deregister-volume"]
    );
    let blocked = world.effect("placement-blocked", "db", &root)?;
    assert_mentions(
        &blocked["summary"],
        &["volume data", &text(&holder["ID"])[..8], "on n1"],
    );
    assert_mentions(&blocked["evidence"], &["is pending on n2"]);

    world.succeed("detach-volume", "data", &["db"])?;
    world.all_well()?;
    assert_mentions(
        &world.get("volumes/default/data")?["notes"],
        &["without proof of an unmount", "ext-default-data", "n1"],
    );
    Ok(())
}

#[test]
fn an_orphan_keeps_its_node_across_a_restart_and_is_named_on_the_blocked_job() -> Result<()> {
    let (mut world, holder) = World::with_database(false)?;
    world.lab.fleet.fail(&holder, "Exit Code: 137")?;
    world.finding("claim-stale", "data")?;
    world.lab.fleet.collect(&[holder])?;
    world.finding("claim-orphaned", "data")?;
    world.lab.evaluate("db")?;
    world.csiwatch.restart()?;

    let root = world.finding("claim-orphaned", "data")?;
    assert_mentions(
        &world.effect("placement-blocked", "db", &root)?["summary"],
        &["on n1", "garbage-collected"],
    );
    let page = world.csiwatch.api.fetch("/jobs/default/db")?.body;
    assert_mentions(page, &["Why is this not running?", ">n1</a>", ">data</a>"]);

    // It was seen to fail, so nobody has to vouch that it stopped.
    assert_eq!(
        world.succeed("detach-volume", "data", &["db"])?["acknowledgements"],
        json!([])
    );
    world.all_well()
}

#[test]
fn orphans_on_a_shared_volume_are_a_warning() -> Result<()> {
    let world = World::with_nodes(&["n1", "n2"])?;
    world.lab.run(&Job::plugin("efs-nodes", "efs", "node"))?;
    world
        .lab
        .register(&Volume::new("shared", "efs").mode(MANY_WRITERS))?;
    let holders = world
        .lab
        .run(&Job::consumer("web", "shared").mode(MANY_WRITERS).count(2))?;
    world.lab.stop("web", false)?;
    world.lab.fleet.collect(&holders)?;
    let finding = world.finding_that("claim-orphaned", "shared", |it| {
        text(&it["summary"]).contains("2 claims")
    })?;
    assert_eq!(finding["severity"], "warning");
    let volume = world.get("volumes/default/shared")?;
    assert_eq!(
        (text(&volume["health"]), each(&volume["claims"], "state")),
        ("degraded", vec!["orphaned"; 2])
    );

    world.succeed("detach-volume", "shared", &[])?;
    world.all_well()
}

#[test]
fn a_claim_on_a_node_without_its_plugin_points_at_the_plugin() -> Result<()> {
    let (world, holder) = World::with_database(false)?;
    world.lab.fleet.fail(&holder, "Exit Code: 1")?;
    world
        .lab
        .fleet
        .fail(&world.lab.allocations("disk-nodes")?[0], "Exit Code: 2")?;
    let claim = world.effect(
        "claim-stale",
        "data",
        &world.finding("node-plugin-down", "disk")?,
    )?;
    assert_mentions(
        &claim["remedies"][0],
        &["Get the node plugin of disk running on n1"],
    );
    assert_eq!(
        each(&world.plan("detach-volume", "data")?["blockers"], "code"),
        ["node-plugin-down"]
    );
    Ok(())
}

#[test]
fn claim_unreachable_is_not_dead_and_clears_when_the_node_returns() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    world.lab.register(&Volume::new("data", "disk"))?;
    let hour = 3_600_000_000_000_i64;
    let group = if world.lab.options.minor_version() >= 8 {
        json!({"Disconnect": {"LostAfter": hour}})
    } else {
        json!({"MaxClientDisconnect": hour})
    };
    let holder = world
        .lab
        .run(&Job {
            group,
            ..Job::consumer("db", "data")
        })?
        .remove(0);
    let node = world.lab.node_id("n1")?;

    world.lab.fleet.set_status(&node, "disconnected")?;
    let finding = world.finding("claim-unreachable", "data")?;
    assert!(!finding["remedies"].to_string().contains("detach-volume"));
    assert_eq!(
        each(&world.plan("detach-volume", "data")?["blockers"], "code"),
        ["no-dead-claim"]
    );
    assert_eq!(
        each(
            &world.plan("force-deregister-volume", "data")?["blockers"],
            "code"
        ),
        ["claim-in-use"]
    );

    world.lab.fleet.set_status(&node, "ready")?;
    world
        .lab
        .fleet
        .report(&holder, "running", &[("Reconnected", "Client reconnected")])?;
    world.lab.fleet.set_status(&node, "ready")?;
    world.cleared("claim-unreachable")
}

#[test]
fn release_failing_points_at_the_controller_and_offers_no_detach() -> Result<()> {
    let (world, _) = World::with_database(true)?;
    world.break_detaching(true)?;
    world.lose_n1()?;
    world.lab.run(&Job::plugin("nfs-nodes", "nfs", "node"))?;
    world
        .lab
        .register(&Volume::new("wakes-the-reaper", "nfs"))?;
    let root = world.finding("release-failing", "data")?;
    assert_mentions(&root["summary"], &["controller of disk"]);
    assert!(
        !world.effect("claim-stale", "data", &root)?["remedies"]
            .to_string()
            .contains("detach-volume")
    );
    let unaided = world.check_afresh(&["--json"])?;
    assert!(each(&unaided.json()["findings"], "code").contains(&"release-failing"));

    world.break_detaching(false)?;
    world.cleared("release-failing")?;
    world.cleared("claim-stale")
}

#[test]
fn volume_duplicate_spans_namespaces_and_spares_shared_file_systems() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    for share in ["a", "b"] {
        world.lab.register(
            &Volume::new(share, "disk")
                .with(json!({"ExternalID": "fs-1", "Context": {"share": share}})),
        )?;
    }
    let disk = || Volume::new("data", "disk").with(json!({"ExternalID": "vol-1"}));
    world.lab.register(&disk())?;
    world.lab.register(&disk().in_namespace("team"))?;
    assert_mentions(
        &world.finding("volume-duplicate", "data")?["summary"],
        &["data and team/data"],
    );
    assert_eq!(
        each(&json!(world.findings()?), "id"),
        [
            "volume-duplicate:default:data",
            "volume-duplicate:team:data"
        ]
    );

    world
        .lab
        .nomad
        .delete("/v1/volume/csi/data?namespace=team")?;
    world.all_well()
}
