//! One outage is one cause, wherever causes are counted.

use std::time::Duration;

use lab::Receiver;

use crate::world::*;

#[test]
fn nodes_that_die_one_after_another_are_one_card_one_message_and_one_paragraph() -> Result<()> {
    let (lab, receiver) = (Cluster::synthetic(&[])?, Receiver::start()?);
    lab::crowd::fill(&lab, 6)?;
    let doomed =
        ["node-001", "node-002", "node-003", "node-004"].map(|name| lab.node_id(name).unwrap());
    doomed
        .iter()
        .try_for_each(|node| lab.fleet.describe(node, &json!({"NodeClass": "spot"})))?;
    let proxy = Proxy::start(&lab.nomad.url)?;
    let csiwatch = Csiwatch::watch(&proxy.url, &["--grace", "1s", "--webhook", &receiver.url])?;
    let world = World {
        csiwatch,
        proxy,
        lab,
    };
    world.all_well()?;

    for node in &doomed {
        world.lab.fleet.set_status(node, "down")?;
        let root = world.finding("node-down", node)?;
        world.until("findings?per_page=1000", |page| {
            each(&page["items"], "caused_by").contains(&text(&root["id"]))
        })?;
        std::thread::sleep(Duration::from_secs(6));
    }
    let story = [
        "4 nodes are down or cut off",
        "All are in datacenter dc1 and class spot",
    ];
    let message = wait_for("the alert", || {
        receiver.accepted().pop().ok_or(anyhow::anyhow!("none"))
    })?;
    assert_mentions(&message["summary"], &story);
    assert_mentions(&message["impact"], &["40 claims cannot be released"]);

    assert_eq!(world.get("summary")?["root_causes"], 1);
    let overview = world.csiwatch.api.fetch("/")?.body;
    assert_eq!(overview.matches(r#"aria-label="node-down on"#).count(), 1);
    assert!(!overview.contains(r#"data-key="claim-stale:"#));
    let metrics = world.metrics()?;
    let causes: Vec<_> = metrics
        .lines()
        .filter(|line| line.starts_with("csiwatch_root_causes{"))
        .collect();
    assert_eq!(
        causes,
        [r#"csiwatch_root_causes{code="node-down",severity="critical"} 1"#]
    );
    let check = world.check_afresh(&["--grace", "1s"])?.out;
    assert_mentions(&check, &["1 root cause.", story[0], story[1]]);
    assert!(check.lines().count() < 40, "{check}");
    assert_eq!(receiver.accepted().len(), 1);
    Ok(())
}

#[test]
fn a_dead_node_that_held_nothing_raises_nothing() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world
        .lab
        .fleet
        .set_status(&world.lab.node_id("n2")?, "down")?;
    world.until("plugins/disk", |plugin| plugin["nodes"]["expected"] == 1)?;
    let check = world.run(&["check", "--grace", "0s"])?;
    assert_eq!(check.code, 0, "{}", check.out);
    assert!(!check.out.contains("node-down"));
    Ok(())
}
