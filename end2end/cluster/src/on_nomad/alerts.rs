//! What the webhook is sent as an incident opens, worsens, is muted and clears.

use std::time::Duration;

use lab::Receiver;

use crate::support::*;

/// Longer than csiwatch waits before it sends an alert that opens or clears.
const ALERT_DELAY: Duration = Duration::from_secs(10);

fn watch_with(env: &mut TestEnv, receiver: &Receiver, flags: &[&str]) -> Result<()> {
    let webhook = format!("{}/PLANTED-path", receiver.url);
    env.csiwatch = Csiwatch::watch(
        &env.proxy.url,
        &[&["--grace", "1s", "--webhook", &webhook], flags].concat(),
    )?;
    env.await_healthy()
}

#[test]
fn a_plugin_that_dies_under_50_volumes_opens_once_and_clears_once_across_restarts() -> Result<()> {
    let (mut env, _) = TestEnv::with_database()?;
    for n in 1..50 {
        env.lab.register(&Volume::new(&format!("v{n}"), "disk"))?;
    }
    let receiver = Receiver::start()?;
    watch_with(&mut env, &receiver, &[])?;
    let instances = env.lab.running("disk-nodes")?;
    let set_healthy = |healthy| {
        for instance in &instances {
            env.lab
                .synthetic
                .fingerprint(instance, &json!({"Healthy": healthy}))?;
        }
        anyhow::Ok(())
    };

    receiver.set_down(true);
    set_healthy(false)?;
    wait_until("a retry", || Ok(receiver.refused() >= 2))?;
    assert_eq!(
        env.findings()?
            .iter()
            .filter(|it| it["severity"] != "info")
            .count(),
        52
    );
    env.csiwatch.restart()?;
    receiver.set_down(false);
    let opened = await_alert(&receiver, 1)?;
    assert_eq!(
        [&opened["status"], &opened["finding"], &opened["severity"]],
        ["open", "node-plugin-down:disk", "critical"]
    );
    assert_mentions(&opened["impact"], &["50 volumes have no working plugin"]);
    assert_mentions(
        lab::Api::new(text(&opened["url"])).fetch("")?.body,
        &["Plugin disk is short of node instances"],
    );

    wait_until("the delivery to be counted", || {
        Ok(env
            .metrics()?
            .contains(r#"deliveries_total{outcome="delivered"} 1"#))
    })?;
    assert_eq!(env.csiwatch.terminate()?, Some(0));
    env.csiwatch.restart()?;
    holds_for(ALERT_DELAY, || expect_alerts(&receiver, 1))?;
    set_healthy(true)?;
    await_alert(&receiver, 2)?;
    holds_for(ALERT_DELAY, || expect_alerts(&receiver, 2))?;
    let all = json!(receiver.accepted());
    assert_eq!(
        (pluck(&all, "status"), pluck(&all, "finding")),
        (vec!["open", "cleared"], vec!["node-plugin-down:disk"; 2])
    );
    assert!(!(env.csiwatch.log() + &env.stored_text()?).contains("PLANTED"));
    Ok(())
}

#[test]
fn a_mute_leaves_the_verdict_outlives_a_restart_is_audited_and_ends_when_it_gets_worse()
-> Result<()> {
    let (mut env, _) = TestEnv::with_database()?;
    let receiver = Receiver::start()?;
    watch_with(&mut env, &receiver, &["--webhook-format", "slack"])?;
    let instances = env.lab.running("disk-nodes")?;
    env.lab
        .synthetic
        .fingerprint(&instances[1], &json!({"Healthy": false}))?;
    let id = env.await_finding("node-plugin-down", "disk")?["id"].clone();
    assert_mentions(
        text(&await_alert(&receiver, 1)?["text"]),
        &["*CSI warning:* <http://127.0.0.1:", "is down on n2"],
    );

    for (finding, reason, duration, status, words) in [
        (text(&id), " ", "1h", 400, "needs a reason"),
        (text(&id), "known", "31d", 400, "between 1s and 30d"),
        (text(&id), "known", "soon", 400, "expected a duration"),
        ("other", "known", "1h", 404, "no such finding"),
    ] {
        let refused = env.post(
            "mutes",
            json!({"finding": finding, "reason": reason, "duration": duration}),
        )?;
        assert_eq!(refused.status, status, "{}", refused.body);
        assert_mentions(refused.body, &[words]);
    }
    assert_eq!(
        env.post(
            "mutes",
            json!({"finding": id, "reason": "n2 is being rebuilt", "duration": "1h"})
        )?
        .status,
        200
    );
    env.csiwatch.terminate()?;
    env.csiwatch.restart()?;
    let summary = env.get_until("summary", |summary| summary["stale"] == false)?;
    assert_eq!(
        (text(&summary["health"]), &summary["muted_findings"]),
        ("healthy", &json!(1))
    );
    assert_eq!(
        env.await_finding("node-plugin-down", "disk")?["muted"]["reason"],
        "n2 is being rebuilt"
    );
    assert_eq!(env.get("plugins/disk")?["health"], "degraded");
    assert_eq!(env.run_csiwatch(&["check"])?.code, 0);
    let audited = &env.get("audit")?["items"][0];
    assert_eq!(
        [&audited["action"], &audited["target"]["id"]],
        ["mute-finding", "disk"]
    );
    assert_mentions(&audited["outcome"], &["n2 is being rebuilt"]);

    // The restart and the mute send nothing.
    holds_for(Duration::from_secs(3), || expect_alerts(&receiver, 1))?;
    env.lab
        .synthetic
        .fingerprint(&instances[0], &json!({"Healthy": false}))?;
    env.await_finding_that("node-plugin-down", "disk", |finding| {
        finding["muted"].is_null()
    })?;
    assert_mentions(
        text(&await_alert(&receiver, 2)?["text"]),
        &["*CSI critical:*"],
    );
    assert_eq!(env.proxy.writes(), [""; 0]);
    Ok(())
}

#[test]
fn an_outage_worsens_is_muted_clears_and_returns_and_all_of_it_is_on_record() -> Result<()> {
    let (mut env, _) = TestEnv::with_database()?;
    let receiver = Receiver::start()?;
    watch_with(&mut env, &receiver, &[])?;
    let instances = env.lab.running("disk-nodes")?;
    let set_healthy = |which: usize, healthy| {
        env.lab
            .synthetic
            .fingerprint(&instances[which], &json!({"Healthy": healthy}))
    };
    set_healthy(1, false)?;
    let opened = await_alert(&receiver, 1)?;
    set_healthy(0, false)?;
    let worse = await_alert(&receiver, 2)?;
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
    assert_eq!(env.post("mutes", mute)?.status, 200);
    assert_eq!(pluck(&env.get("mutes")?["items"], "reason"), ["on it"]);
    let incident = format!("incidents/{}", text(&opened["incident"]));
    assert_eq!(
        env.post(
            &format!("{incident}/notes"),
            json!({"text": "<b>DNS</b>, password=hunter2"})
        )?
        .status,
        201
    );
    assert_eq!(
        env.post(&format!("{incident}/notes"), json!({"text": " "}))?
            .status,
        400
    );
    set_healthy(0, true)?;
    set_healthy(1, true)?;
    let cleared = await_alert(&receiver, 3)?;
    assert_eq!(cleared["status"], "cleared");
    for earlier in [&opened, &worse] {
        assert_ne!(cleared["summary"], earlier["summary"]);
    }
    assert_eq!(env.get("mutes")?["total"], 0);
    env.get_until("audit", |log| {
        log["items"][0]
            .to_string()
            .contains("no longer muted: it has cleared")
    })?;

    env.csiwatch.restart()?;
    env.await_healthy()?;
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
    let by_finding = env
        .csiwatch
        .api
        .fetch("/findings/node-plugin-down%3Adisk")?;
    assert_eq!(by_finding.header("location"), format!("/{incident}"));
    let exported = env.page(&format!("/api/v1/{incident}/markdown"))?;
    assert_mentions(
        exported,
        &[
            "It ended at",
            "1 volume: data",
            "mute-finding on disk by Ana",
            "<b>DNS</b>",
        ],
    );

    env.lab
        .synthetic
        .fingerprint(&instances[1], &json!({"Healthy": false}))?;
    // The kill may have come before the last delivery was stored, which is then sent again.
    let is_new = |it: &Value| it["event"] == "opened" && it["incident"] != opened["incident"];
    wait_until("a second incident", || {
        Ok(receiver.accepted().iter().any(is_new))
    })?;
    env.get_until("incidents", |all| all["total"] == 2)?;
    Ok(())
}

#[test]
fn an_outage_of_nomad_is_told_and_a_failing_webhook_is_shown() -> Result<()> {
    let (mut env, _) = TestEnv::with_database()?;
    let receiver = Receiver::start()?;
    watch_with(
        &mut env,
        &receiver,
        &["--public-url", "https://csi.example", "--allow-mutes"],
    )?;
    assert_eq!(
        env.post("plans", json!({"action": "stop-job", "id": "db"}))?
            .status,
        403
    );
    receiver.set_down(true);
    assert_eq!(env.post("webhook/test", json!({}))?.status, 502);
    assert_mentions(
        &env.get("summary")?["webhook_error"],
        &["127.0.0.1 answered 503"],
    );
    assert_mentions(
        env.page("/")? + &env.metrics()?,
        &["Alerts are failing", "csiwatch_webhook_failing 1"],
    );
    receiver.set_down(false);
    assert_eq!(env.post("webhook/test", json!({}))?.status, 204);
    assert_eq!(env.get("summary")?["webhook_error"], Value::Null);

    env.proxy
        .set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    let blind = await_alert(&receiver, 3)?;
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
    env.proxy.set([])?;
    await_alert(&receiver, 4)?;
    let all = json!(receiver.accepted());
    assert_eq!(
        pluck(&all, "status"),
        ["open", "cleared", "open", "cleared"]
    );
    assert_eq!(
        pluck(&all, "code"),
        [
            "webhook-test",
            "webhook-test",
            "nomad-unreadable",
            "nomad-unreadable"
        ]
    );
    Ok(())
}
