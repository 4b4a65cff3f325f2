//! What guards must see, and must not be stopped by.

use crate::world::*;

fn blockers(world: &World, action: &str, id: &str) -> Result<Vec<String>> {
    Ok(each(&world.plan(action, id)?["blockers"], "code")
        .into_iter()
        .map(String::from)
        .collect())
}

#[test]
fn a_detach_waits_for_a_task_that_has_the_same_disk_under_another_id() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    let lab = &world.lab;
    lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    for id in ["data", "twin"] {
        lab.register(&Volume::new(id, "disk").with(json!({"ExternalID": "vol-1"})))?;
    }
    let holder = lab.run(&Job::consumer("db", "data"))?.remove(0);
    lab.run(&Job::consumer("other", "twin"))?;
    lab.run(&Job::plugin("disk-controller", "disk", "controller"))?;
    lab.fleet.fail(&holder, "Exit Code: 1")?;
    world.finding("claim-stale", "data")?;
    assert_eq!(
        blockers(&world, "detach-volume", "data")?,
        ["disk-claimed"],
        "db would start beside the other"
    );
    lab.stop("db", false)?;
    assert_eq!(
        blockers(&world, "detach-volume", "data")?,
        [""; 0],
        "this controller detaches nothing"
    );
    world.break_detaching(true)?;
    assert_eq!(
        blockers(&world, "detach-volume", "data")?,
        ["detach-would-cut-off"]
    );
    Ok(())
}

#[test]
fn a_claimed_volume_with_a_slash_puts_only_its_own_node_in_doubt() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.lab.register(&Volume::new("odd/id", "disk"))?;
    let odd = world
        .lab
        .run(&Job::consumer("odd", "odd/id").on("n2"))?
        .remove(0);
    world.until("nodes?sort=name", |page| {
        each(&page["items"], "health") == ["healthy", "unknown"]
    })?;
    assert_eq!(blockers(&world, "drain-node", "n1")?, [""; 0]);
    assert_eq!(blockers(&world, "drain-node", "n2")?, ["unreadable"]);
    assert_eq!(world.run(&["check", "--node", "n1"])?.code, 0);
    world.lose_n1()?;
    world.succeed("detach-volume", "data", &["db"])?;

    // Its claim may now be a dead one that nobody could vouch for.
    world.lab.register(&Volume::new("spare", "disk"))?;
    world.lab.fleet.fail(&odd, "Exit Code: 1")?;
    assert_eq!(
        blockers(&world, "force-deregister-volume", "spare")?,
        ["unreadable"]
    );
    Ok(())
}

#[test]
fn the_placeholder_takes_a_driver_that_the_namespace_allows() -> Result<()> {
    for capabilities in [
        json!({"DisabledTaskDrivers": ["exec"]}),
        json!({"EnabledTaskDrivers": ["docker"]}),
    ] {
        let (world, _) = World::with_database(true)?;
        world.lab.nomad.put(
            "/v1/namespace",
            json!({"Name": "default", "Capabilities": capabilities}),
        )?;
        world.lose_n1()?;
        assert_mentions(
            &world.succeed("detach-volume", "data", &["db"])?["steps"],
            &["PUT /v1/jobs"],
        );
    }
    Ok(())
}

#[test]
fn fix_works_where_the_first_read_outlasts_what_counts_as_fresh() -> Result<()> {
    let (mut world, _) = World::with_database(false)?;
    (0..40).try_for_each(|n| world.lab.register(&Volume::new(&format!("v{n}"), "disk")))?;
    world.csiwatch.kill();
    world
        .proxy
        .set([Effect::Delay(2_600).on("GET /v1/volume/csi/v")])?;
    let ran = world.run(&["fix", "drain-node", "n2", "--dry-run"])?;
    assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
    Ok(())
}

#[test]
fn a_word_given_in_a_terminal_counts_in_the_dashboard() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.lose_n1()?;
    world
        .lab
        .register(&Volume::new("wakes-the-reaper", "disk"))?;
    wait_for("the replacement", || world.lab.fleet.tend("db"))?;
    world.finding("two-writers-possible", "data")?;
    let confirm = [
        "fix",
        "confirm-stopped",
        "data",
        "--confirm",
        "data",
        "--acknowledge",
        "holder-has-stopped",
    ];
    assert_eq!(world.run(&confirm[..5])?.code, 1);
    assert_eq!(world.run(&confirm)?.code, 0);
    world.all_well()?;
    assert_eq!(world.proxy.writes(), [""; 0]);
    Ok(())
}
