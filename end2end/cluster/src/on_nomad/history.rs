use crate::world::*;

/// Oldest first, once it has an entry with those words.
fn timeline(world: &World, object: &str, awaited: &str) -> Result<Vec<String>> {
    let page = world.until(&format!("history/{object}?per_page=1000"), |page| {
        page.to_string().contains(awaited)
    })?;
    Ok(each(&page["items"], "text")
        .into_iter()
        .rev()
        .map(String::from)
        .collect())
}

#[track_caller]
fn assert_in_order(lines: &[String], wanted: &[&str]) {
    let mut rest = lines.iter();
    for words in wanted {
        assert!(
            rest.any(|line| line.contains(words)),
            "{words:?} is not in its place in {lines:#?}"
        );
    }
}

#[test]
fn a_timeline_outlives_nomads_memory_and_a_restart_and_shows_the_gap() -> Result<()> {
    let (mut world, holder) = World::with_database(false)?;
    let held = format!("allocation {} of db on n1", &text(&holder["ID"])[..8]);
    timeline(&world, "volumes/default/data", &held)?;
    world.lab.fleet.fail(&holder, "Exit Code: 1")?;
    timeline(&world, "volumes/default/data", "claim-stale")?;
    world.csiwatch.kill();
    world.lab.fleet.collect(&[holder])?;
    world.csiwatch.restart()?;
    timeline(&world, "volumes/default/data", "claim-orphaned")?;
    world.succeed("force-deregister-volume", "data", &[])?;

    let of_volume = timeline(&world, "volumes/default/data", "No longer found")?;
    let (taken, released) = (
        format!("write claim was taken by {held}"),
        format!("{held} is gone."),
    );
    assert_in_order(
        &of_volume,
        &[
            &taken,
            "down.",
            "not watching",
            "claim-orphaned:",
            "force-deregister-volume by",
            &released,
        ],
    );
    assert_eq!(
        of_volume
            .iter()
            .filter(|line| line.contains(&taken))
            .count(),
        1,
        "a restart repeats nothing"
    );
    let of_node = timeline(
        &world,
        &format!("nodes/{}", world.lab.node_id("n1")?),
        "is gone.",
    )?;
    assert_in_order(
        &of_node,
        &[
            "claim on data was taken by",
            "Changed to degraded.",
            &released,
        ],
    );
    assert_eq!(
        world
            .csiwatch
            .api
            .fetch("/api/v1/history/plugins/typo")?
            .status,
        404
    );
    Ok(())
}

#[test]
fn retention_prunes_history_and_never_the_audit_log_or_a_saved_spec() -> Result<()> {
    let (mut world, _) = World::with_database(false)?;
    world.lab.register(&Volume::new("spare", "disk"))?;
    world.csiwatch = Csiwatch::watch(&world.proxy.url, &["--retention", "5s"])?;
    wait_for("the first entry", || {
        world.get("history/volumes/default/spare")
    })?;
    world.succeed("force-deregister-volume", "spare", &[])?;
    let pruned = world.until("history/volumes/default/spare", |page| {
        !each(&page["items"], "kind").contains(&"health")
    })?;
    assert!(
        each(&pruned["items"], "kind").contains(&"action"),
        "{pruned}"
    );
    assert_eq!(world.get("audit")?["total"], 1);
    assert_eq!(
        world
            .csiwatch
            .api
            .fetch("/api/v1/saved/volumes/default/spare")?
            .status,
        200
    );
    assert_in_order(
        &timeline(&world, "volumes/default/data", "claim")?,
        &["write claim was taken by"],
    );
    Ok(())
}
