use std::process::Command;

use crate::world::*;

/// csiwatch says what is wrong, keeps the old view without calling it healthy, and recovers.
fn ride_out(world: &World, effect: Effect, words: &str) -> Result<()> {
    world.proxy.set([effect.on("GET /v1/(?:volumes|nodes)")])?;
    let before = world.proxy.calls().len();
    let summary = world.until("summary", |summary| {
        summary["stale"] == true && text(&summary["error"]).contains(words)
    })?;
    assert_eq!(
        (text(&summary["health"]), &summary["volumes"]["unknown"]),
        ("unknown", &json!(1))
    );
    assert_eq!(
        world
            .post("plans", json!({"action": "stop-job", "id": "db"}))?
            .status,
        503
    );
    assert!(
        world.proxy.calls().len() - before < 80,
        "it must back off: {:?}",
        world.proxy.calls()
    );
    world.proxy.set([])?;
    world.all_well()
}

#[test]
fn refusals_are_ridden_out() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    ride_out(
        &world,
        Effect::Answer(429, "too many connections".into()),
        "429",
    )?;
    ride_out(
        &world,
        Effect::Answer(500, "No cluster leader".into()),
        "No cluster leader",
    )
}

#[test]
fn garbage_is_ridden_out() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    ride_out(
        &world,
        Effect::Answer(200, "<html>Sign in to the VPN</html>".into()),
        "not from Nomad's API",
    )?;
    ride_out(&world, Effect::Truncate, "Cannot read Nomad")
}

#[test]
fn a_slow_nomad_is_followed_and_a_huge_reply_is_refused() -> Result<()> {
    let (world, holder) = World::with_database(false)?;
    world
        .proxy
        .set([Effect::Delay(700).on("GET /v1/(?:volume|alloc|node|job|plugin|eval)")])?;
    world.lab.fleet.fail(&holder, "Exit Code: 1")?;
    world.finding("claim-stale", "data")?;

    world.proxy.set([
        Effect::Rewrite(r"^\[".into(), format!("[{}", " ".repeat(2 << 20))).on(r"GET /v1/nodes\?"),
    ])?;
    let ran = world.run(&["check", "--reply-limit", "1"])?;
    assert_eq!(ran.code, 3);
    assert_mentions(ran.out, &["larger than the limit of 1 MB", "--reply-limit"]);
    Ok(())
}

#[test]
fn an_object_that_vanishes_between_list_and_detail_is_simply_gone() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world
        .proxy
        .set([Effect::Answer(404, "volume not found".into()).on("GET /v1/volume/csi/brief")])?;
    world.lab.register(&Volume::new("brief", "disk"))?;
    let report = world.run(&["check", "--json"])?.json();
    assert_eq!(
        (text(&report["health"]), each(&report["volumes"], "id")),
        ("healthy", vec!["data"])
    );
    Ok(())
}

#[test]
fn a_restart_from_an_older_state_is_followed() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    let with_server_off = |script: &str| {
        world.lab.power_off("server")?;
        ensure!(
            Command::new("sh")
                .args(["-ec", script])
                .current_dir(world.lab.folder())
                .status()?
                .success()
        );
        world.lab.start_agent("server")
    };
    let lists = |ids: &[&str]| {
        world.until("volumes?sort=id", |page| {
            each(&page["items"], "id") == ids
                && !each(&page["items"], "health").contains(&"unknown")
        })
    };
    let register = |id: &str| wait_for("a leader", || world.lab.register(&Volume::new(id, "disk")));
    register("old")?;
    with_server_off("cp -a server backup")?;
    ["new-1", "new-2", "new-3"]
        .into_iter()
        .try_for_each(register)?;
    lists(&["new-1", "new-2", "new-3", "old"])?;

    with_server_off("rm -r server; mv backup server")?;
    lists(&["old"])?;
    register("after")?;
    lists(&["after", "old"]).map(drop)
}

#[test]
fn sigterm_is_clean_and_keeps_what_was_learned() -> Result<()> {
    let (mut world, holder) = World::with_database(false)?;
    assert_eq!(world.csiwatch.terminate()?, Some(0));
    world.lab.fleet.collect(&[holder])?;
    world.csiwatch.restart()?;
    world
        .until("volumes/default/data", |volume| {
            volume["claims"][0]["state"] == "orphaned" && volume["claims"][0]["node_name"] == "n1"
        })
        .map(drop)
}
