//! Each team gets its own alerts through a real Alertmanager, and each webhook has its own queue.

use std::net::TcpListener;

use lab::Receiver;

use crate::support::alertmanager::Alertmanager;
use crate::support::*;

/// Plugin `disk` on n1, with a job on a volume in each of the namespaces `shop` and `billing`.
fn two_teams() -> Result<Cluster> {
    let lab = Cluster::synthetic(&["n1"])?;
    lab.run(&Job::disk_nodes())?;
    for (namespace, id) in [("shop", "carts"), ("billing", "ledger")] {
        lab.register(&Volume::new(id, "disk").in_namespace(namespace))?;
        lab.run(&Job::consumer(id, id).in_namespace(namespace))?;
    }
    Ok(lab)
}

fn set_plugin_healthy(env: &TestEnv, healthy: bool) -> Result<()> {
    let instance = &env.lab.running("disk-nodes")?[0];
    env.lab
        .synthetic
        .fingerprint(instance, &json!({"Healthy": healthy}))
}

#[test]
fn two_teams_each_get_their_own_alert_which_outlives_restarts_and_is_resolved() -> Result<()> {
    let lab = two_teams()?;
    let mut alertmanager = Alertmanager::start(lab.folder())?;
    let url = alertmanager.api.url.clone();
    let flags = [
        "--grace",
        "1s",
        "--webhook",
        &url,
        "--webhook-format",
        "alertmanager",
    ];
    let mut env = TestEnv::with_flags(lab, &flags)?;
    env.await_healthy()?;

    set_plugin_healthy(&env, false)?;
    let whole = alertmanager.await_page("platform", "firing")?;
    let incident = env.get("incidents")?["items"][0]["id"].take();
    let mut labels = json!({
        "alertname": "node-plugin-down", "severity": "critical", "region": "global", "plugin": "disk",
        "incident": incident,
    });
    assert_eq!((&whole[0]["labels"], &whole[1]), (&labels, &Value::Null));
    assert_mentions(&whole[0]["annotations"], &["down on n1", "2 volumes"]);
    for (team, own, others) in [
        ("shop", "carts", ["ledger", "billing"]),
        ("billing", "ledger", ["carts", "shop"]),
    ] {
        let alerts = alertmanager.await_page(team, "firing")?;
        labels["namespace"] = json!(team);
        assert_eq!((&alerts[0]["labels"], &alerts[1]), (&labels, &Value::Null));
        assert_mentions(&alerts[0]["annotations"]["summary"], &[own]);
        assert!(
            !others.iter().any(|it| alerts.to_string().contains(it)),
            "{alerts}"
        );
        assert_eq!(
            lab::Api::new(text(&alerts[0]["generatorURL"]))
                .fetch("")?
                .status,
            200
        );
    }
    let record = format!("incidents/{}", text(&incident));
    env.get_until(&record, |it| it["turns"][0]["delivery"] == "delivered")?;

    // Only a repeat can tell an Alertmanager that has forgotten its alerts.
    alertmanager.restart()?;
    wait_until("a repeat", || Ok(alertmanager.firing()?.len() == 3))?;
    let renewed_at = || anyhow::Ok(alertmanager.firing()?[0]["updatedAt"].take());
    env.csiwatch.kill();
    let before = renewed_at()?;
    env.csiwatch.restart()?;
    wait_until("a renewal", || Ok(renewed_at()? != before))?;
    env.await_finding("node-plugin-down", "disk")?;
    assert_eq!(alertmanager.firing()?.len(), 3);
    assert_eq!(alertmanager.pages("shop", "resolved").len(), 0);

    set_plugin_healthy(&env, true)?;
    for team in ["shop", "billing", "platform"] {
        alertmanager.await_page(team, "resolved")?;
    }
    assert_eq!(alertmanager.firing()?.len(), 0);

    assert_eq!(env.post("webhook/test", json!({}))?.status, 204);
    assert_eq!(
        alertmanager.firing()?[0]["labels"]["alertname"],
        "webhook-test"
    );
    Ok(())
}

#[test]
fn a_webhook_that_hangs_or_is_down_delays_no_other_and_gets_its_own_queue_later() -> Result<()> {
    // It takes connections, and never answers.
    let hanging = TcpListener::bind("127.0.0.1:0")?;
    let (down, working) = (Receiver::start()?, Receiver::start()?);
    down.set_down(true);
    let flags = format!(
        "--grace 1s --webhook http://{}/PLANTED --webhook {} --webhook-format slack --webhook {}",
        hanging.local_addr()?,
        down.url,
        working.url
    );
    let mut env = TestEnv::with_flags(two_teams()?, &Vec::from_iter(flags.split(' ')))?;
    env.await_healthy()?;

    set_plugin_healthy(&env, false)?;
    assert_eq!(
        await_alert(&working, 1)?["namespaces"],
        json!(["billing", "shop"])
    );
    set_plugin_healthy(&env, true)?;
    let cleared = await_alert(&working, 2)?;
    assert_eq!(
        (&cleared["status"], &cleared["namespaces"]),
        (&json!("cleared"), &json!(["billing", "shop"]))
    );
    env.get_until("summary", |it| {
        let error = it["webhook_error"].to_string();
        error.contains("webhook 1 at") && error.contains("webhook 2 at 127.0.0.1 answered 503")
    })?;
    wait_until("four messages to wait", || {
        Ok(env.metrics()?.contains("csiwatch_webhook_undelivered 4"))
    })?;

    env.csiwatch.terminate()?;
    down.set_down(false);
    env.csiwatch.restart()?;
    assert_mentions(&await_alert(&down, 1)?["text"], &["*CSI critical:*"]);
    assert_mentions(&await_alert(&down, 2)?["text"], &["*Cleared:*"]);
    expect_alerts(&working, 2)?;
    assert!(!(env.csiwatch.log() + &env.stored_text()?).contains("PLANTED"));
    Ok(())
}
