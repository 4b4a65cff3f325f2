use std::time::Duration;

use lab::Receiver;

use crate::world::*;

/// Longer than a cause takes to be told, or a clear.
const SETTLED: Duration = Duration::from_secs(10);

fn watch_with(world: &mut World, receiver: &Receiver, flags: &[&str]) -> Result<()> {
    let webhook = format!("{}/PLANTED-path", receiver.url);
    world.csiwatch = Csiwatch::watch(
        &world.proxy.url,
        &[&["--grace", "1s", "--webhook", &webhook], flags].concat(),
    )?;
    world.all_well()
}

#[test]
fn a_plugin_that_dies_under_50_volumes_opens_once_and_clears_once_across_restarts() -> Result<()> {
    let (mut world, _) = World::with_database(false)?;
    (1..50).try_for_each(|n| world.lab.register(&Volume::new(&format!("v{n}"), "disk")))?;
    let receiver = Receiver::start()?;
    watch_with(&mut world, &receiver, &[])?;
    let instances = world.lab.running("disk-nodes")?;
    let probe = |healthy| {
        instances.iter().try_for_each(|it| {
            world
                .lab
                .fleet
                .fingerprint(it, &json!({"Healthy": healthy}))
        })
    };

    receiver.set_down(true);
    probe(false)?;
    wait_until("a retry", || Ok(receiver.refused() >= 2))?;
    assert_eq!(
        world
            .findings()?
            .iter()
            .filter(|it| it["severity"] != "info")
            .count(),
        52
    );
    world.csiwatch.restart()?;
    receiver.set_down(false);
    let opened = wait_for("the alert", || {
        receiver.accepted().pop().ok_or(anyhow::anyhow!("none"))
    })?;
    assert_eq!(
        [&opened["status"], &opened["finding"], &opened["severity"]],
        ["open", "node-plugin-down:disk", "critical"]
    );
    assert_mentions(&opened["impact"], &["50 volumes have no working plugin"]);
    assert_mentions(
        lab::Api::new(text(&opened["url"])).fetch("")?.body,
        &["Plugin disk is short of node instances"],
    );

    wait_until("it to be noted", || {
        Ok(world
            .metrics()?
            .contains(r#"deliveries_total{outcome="delivered"} 1"#))
    })?;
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
fn a_mute_leaves_the_verdict_outlives_a_restart_is_audited_and_ends_when_it_gets_worse()
-> Result<()> {
    let (mut world, _) = World::with_database(false)?;
    let receiver = Receiver::start()?;
    watch_with(&mut world, &receiver, &["--webhook-format", "slack"])?;
    let instances = world.lab.running("disk-nodes")?;
    world
        .lab
        .fleet
        .fingerprint(&instances[1], &json!({"Healthy": false}))?;
    let id = world.finding("node-plugin-down", "disk")?["id"].clone();
    wait_until("the alert", || Ok(receiver.accepted().len() == 1))?;
    assert_mentions(
        text(&receiver.accepted()[0]["text"]),
        &["*CSI warning:* <http://127.0.0.1:", "is down on n2"],
    );

    for (finding, reason, duration, status, words) in [
        (text(&id), " ", "1h", 400, "needs a reason"),
        (text(&id), "known", "31d", 400, "between 1s and 30d"),
        (text(&id), "known", "soon", 400, "expected a duration"),
        ("other", "known", "1h", 404, "no such finding"),
    ] {
        let refused = world.post(
            "mutes",
            json!({"finding": finding, "reason": reason, "duration": duration}),
        )?;
        assert_eq!(refused.status, status, "{}", refused.body);
        assert_mentions(refused.body, &[words]);
    }
    assert_eq!(
        world
            .post(
                "mutes",
                json!({"finding": id, "reason": "n2 is being rebuilt", "duration": "1h"})
            )?
            .status,
        200
    );
    world.csiwatch.restart()?;
    let summary = world.until("summary", |summary| summary["stale"] == false)?;
    assert_eq!(
        (text(&summary["health"]), &summary["muted_findings"]),
        ("healthy", &json!(1))
    );
    assert_eq!(
        world.finding("node-plugin-down", "disk")?["muted"]["reason"],
        "n2 is being rebuilt"
    );
    assert_eq!(world.get("plugins/disk")?["health"], "degraded");
    assert_eq!(world.run(&["check"])?.code, 0);
    let audited = &world.get("audit")?["items"][0];
    assert_eq!(
        [&audited["action"], &audited["target"]["id"]],
        ["mute-finding", "disk"]
    );
    assert_mentions(&audited["outcome"], &["n2 is being rebuilt"]);

    std::thread::sleep(Duration::from_secs(3));
    world
        .lab
        .fleet
        .fingerprint(&instances[0], &json!({"Healthy": false}))?;
    world.finding_that("node-plugin-down", "disk", |finding| {
        finding["muted"].is_null()
    })?;
    wait_until("the second alert", || Ok(receiver.accepted().len() == 2))?;
    assert_mentions(text(&receiver.accepted()[1]["text"]), &["*CSI critical:*"]);
    assert_eq!(world.proxy.writes(), [""; 0]);
    Ok(())
}

fn messages(receiver: &Receiver, count: usize) -> Result<Value> {
    wait_until("a message", || Ok(receiver.accepted().len() >= count))?;
    Ok(receiver.accepted().remove(count - 1))
}

#[test]
fn an_outage_worsens_is_muted_clears_and_returns_and_all_of_it_is_on_record() -> Result<()> {
    let (mut world, _) = World::with_database(false)?;
    let receiver = Receiver::start()?;
    watch_with(&mut world, &receiver, &[])?;
    let instances = world.lab.running("disk-nodes")?;
    let set = |which: usize, healthy| {
        world
            .lab
            .fleet
            .fingerprint(&instances[which], &json!({"Healthy": healthy}))
    };
    set(1, false)?;
    let opened = messages(&receiver, 1)?;
    set(0, false)?;
    let worse = messages(&receiver, 2)?;
    assert_eq!(
        [&worse["status"], &worse["event"], &worse["severity"]],
        ["open", "worsened", "critical"]
    );
    assert_eq!(
        [&worse["finding"], &worse["url"]],
        [&opened["finding"], &opened["url"]]
    );

    let mute =
        json!({"finding": opened["finding"], "reason": "on it", "duration": "8h", "name": "Ana"});
    assert_eq!(world.post("mutes", mute)?.status, 200);
    assert_eq!(each(&world.get("mutes")?["items"], "reason"), ["on it"]);
    let incident = format!("incidents/{}", text(&opened["incident"]));
    assert_eq!(
        world
            .post(
                &format!("{incident}/notes"),
                json!({"text": "<b>DNS</b>, password=hunter2"})
            )?
            .status,
        201
    );
    assert_eq!(
        world
            .post(&format!("{incident}/notes"), json!({"text": " "}))?
            .status,
        400
    );
    set(0, true).and(set(1, true))?;
    let cleared = messages(&receiver, 3)?;
    assert!(
        cleared["status"] == "cleared" && !text(&cleared["summary"]).contains("is down"),
        "{cleared}"
    );
    assert_eq!(world.get("mutes")?["total"], 0);
    world.until("audit", |log| {
        log["items"][0]
            .to_string()
            .contains("no longer muted: it has cleared")
    })?;

    world.csiwatch.restart()?;
    world.all_well()?;
    let page = lab::Api::new(text(&opened["url"])).fetch("")?.body;
    assert_mentions(
        page,
        &[
            "Ana",
            "mute-finding",
            "&lt;b&gt;DNS",
            "password=[masked]",
            "worsened",
            ">over<",
        ],
    );
    let by_finding = world
        .csiwatch
        .api
        .fetch("/findings/node-plugin-down%3Adisk")?;
    assert_eq!(by_finding.header("location"), format!("/{incident}"));
    let exported = world
        .csiwatch
        .api
        .fetch(&format!("/api/v1/{incident}/markdown"))?
        .body;
    assert_mentions(
        exported,
        &[
            "It ended at",
            "1 volume: data",
            "mute-finding on disk by Ana",
            "<b>DNS</b>",
        ],
    );

    world
        .lab
        .fleet
        .fingerprint(&instances[1], &json!({"Healthy": false}))?;
    let again = messages(&receiver, 4)?;
    assert!(
        again["event"] == "opened" && again["incident"] != opened["incident"],
        "{again}"
    );
    world.until("incidents", |all| all["total"] == 2).map(drop)
}

#[test]
fn an_outage_of_nomad_is_told_and_a_failing_webhook_is_shown() -> Result<()> {
    let (mut world, _) = World::with_database(false)?;
    let receiver = Receiver::start()?;
    watch_with(
        &mut world,
        &receiver,
        &["--public-url", "https://csi.example", "--allow-mutes"],
    )?;
    assert_eq!(
        world
            .post("plans", json!({"action": "stop-job", "id": "db"}))?
            .status,
        403
    );
    receiver.set_down(true);
    assert_eq!(world.post("webhook/test", json!({}))?.status, 502);
    assert_mentions(
        &world.get("summary")?["webhook_error"],
        &["127.0.0.1 answered 503"],
    );
    assert_mentions(
        world.csiwatch.api.fetch("/")?.body + &world.metrics()?,
        &["Alerts are failing", "csiwatch_webhook_failing 1"],
    );
    receiver.set_down(false);
    assert_eq!(world.post("webhook/test", json!({}))?.status, 204);
    assert_eq!(world.get("summary")?["webhook_error"], Value::Null);

    world
        .proxy
        .set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    let blind = messages(&receiver, 3)?;
    assert_mentions(
        &blind["summary"],
        &["health is unknown", "No cluster leader"],
    );
    assert!(
        ["kind", "id", "name"]
            .iter()
            .all(|field| blind["subject"][field].is_string()),
        "{blind}"
    );
    world.proxy.set([])?;
    messages(&receiver, 4)?;
    let all = json!(receiver.accepted());
    assert_eq!(each(&all, "status"), ["open", "cleared", "open", "cleared"]);
    assert_eq!(
        each(&all, "code"),
        [
            "webhook-test",
            "webhook-test",
            "nomad-unreadable",
            "nomad-unreadable"
        ]
    );
    Ok(())
}
