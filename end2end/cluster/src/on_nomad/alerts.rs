use std::time::Duration;

use lab::Receiver;

use crate::world::*;

/// Longer than a cause takes to be told, or a clear.
const SETTLED: Duration = Duration::from_secs(10);

fn watch_with(world: &mut World, receiver: &Receiver, flags: &[&str]) -> Result<()> {
    let webhook = format!("{}/PLANTED-path", receiver.url);
    world.csiwatch = Csiwatch::watch(&world.proxy.url, &[&["--grace", "1s", "--webhook", &webhook], flags].concat())?;
    world.all_well()
}

#[test]
fn a_plugin_that_dies_under_50_volumes_opens_once_and_clears_once_across_restarts() -> Result<()> {
    let (mut world, _) = World::with_database(false)?;
    (1..50).try_for_each(|n| world.lab.register(&Volume::new(&format!("v{n}"), "disk")))?;
    let receiver = Receiver::start()?;
    watch_with(&mut world, &receiver, &[])?;
    let instances = world.lab.running("disk-nodes")?;
    let probe =
        |healthy| instances.iter().try_for_each(|it| world.lab.fleet.fingerprint(it, &json!({"Healthy": healthy})));

    receiver.set_down(true);
    probe(false)?;
    wait_until("a retry", || Ok(receiver.refused() >= 2))?;
    assert_eq!(world.get("findings")?["total"], 52);
    world.csiwatch.restart()?;
    receiver.set_down(false);
    let opened = wait_for("the alert", || receiver.accepted().pop().ok_or(anyhow::anyhow!("none")))?;
    assert_eq!(
        [&opened["status"], &opened["finding"], &opened["severity"]],
        ["open", "node-plugin-down:disk", "critical"]
    );
    assert_mentions(&opened["impact"], &["50 volumes have no working plugin"]);
    assert_mentions(lab::Api::new(text(&opened["url"])).fetch("")?.body, &["node-plugin-down on disk"]);

    wait_until("it to be noted", || Ok(world.metrics()?.contains(r#"deliveries_total{outcome="delivered"} 1"#)))?;
    assert_eq!(world.csiwatch.terminate()?, Some(0));
    world.csiwatch.restart()?;
    std::thread::sleep(SETTLED);
    probe(true)?;
    wait_until("the clear", || Ok(receiver.accepted().len() > 1))?;
    std::thread::sleep(SETTLED);
    let all = json!(receiver.accepted());
    assert_eq!(
        (each(&all, "status"), each(&all, "finding")),
        (vec!["open", "cleared"], vec!["node-plugin-down:disk"; 2])
    );
    assert!(!(world.csiwatch.log() + &world.stored()?).contains("PLANTED"));
    Ok(())
}

#[test]
fn a_mute_leaves_the_verdict_outlives_a_restart_is_audited_and_ends_when_it_gets_worse() -> Result<()> {
    let (mut world, _) = World::with_database(false)?;
    let receiver = Receiver::start()?;
    watch_with(&mut world, &receiver, &["--webhook-format", "slack"])?;
    let instances = world.lab.running("disk-nodes")?;
    world.lab.fleet.fingerprint(&instances[1], &json!({"Healthy": false}))?;
    let id = world.finding("node-plugin-down", "disk")?["id"].clone();
    wait_until("the alert", || Ok(receiver.accepted().len() == 1))?;
    assert_mentions(text(&receiver.accepted()[0]["text"]), &["*CSI warning:* <http://127.0.0.1:", "is down on n2"]);

    for (finding, reason, duration, status, words) in [
        (text(&id), " ", "1h", 400, "needs a reason"),
        (text(&id), "known", "31d", 400, "between 1s and 30d"),
        (text(&id), "known", "soon", 400, "expected a duration"),
        ("other", "known", "1h", 404, "no such finding"),
    ] {
        let refused = world.post("mutes", json!({"finding": finding, "reason": reason, "duration": duration}))?;
        assert_eq!(refused.status, status, "{}", refused.body);
        assert_mentions(refused.body, &[words]);
    }
    assert_eq!(
        world.post("mutes", json!({"finding": id, "reason": "n2 is being rebuilt", "duration": "1h"}))?.status,
        200
    );
    world.csiwatch.restart()?;
    let summary = world.until("summary", |summary| summary["stale"] == false)?;
    assert_eq!((text(&summary["health"]), &summary["muted_findings"]), ("healthy", &json!(1)));
    assert_eq!(world.finding("node-plugin-down", "disk")?["muted"]["reason"], "n2 is being rebuilt");
    assert_eq!(world.get("plugins/disk")?["health"], "degraded");
    assert_eq!(world.run(&["check"])?.code, 0);
    let audited = &world.get("audit")?["items"][0];
    assert_eq!([&audited["action"], &audited["target"]["id"]], ["mute-finding", "disk"]);
    assert_mentions(&audited["outcome"], &["n2 is being rebuilt"]);

    std::thread::sleep(Duration::from_secs(3));
    world.lab.fleet.fingerprint(&instances[0], &json!({"Healthy": false}))?;
    world.finding_that("node-plugin-down", "disk", |finding| finding["muted"].is_null())?;
    wait_until("the second alert", || Ok(receiver.accepted().len() == 2))?;
    assert_mentions(text(&receiver.accepted()[1]["text"]), &["*CSI critical:*"]);
    assert_eq!(world.proxy.writes(), [""; 0]);
    Ok(())
}
