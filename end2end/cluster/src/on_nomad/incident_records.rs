//! Incidents and timelines say what really happened, and name the real cause.

use lab::Receiver;

use crate::support::*;

#[test]
fn an_end_that_nobody_saw_has_a_range_and_an_alert_that_was_dropped_says_so() -> Result<()> {
    let (mut env, _) = TestEnv::with_database()?;
    let receiver = Receiver::start()?;
    env.csiwatch = Csiwatch::watch(
        &env.proxy.url,
        &["--grace", "1s", "--webhook", &receiver.url],
    )?;
    let instance = env.lab.running("disk-nodes")?.remove(0);
    env.lab
        .synthetic
        .fingerprint(&instance, &json!({"Healthy": false}))?;
    let path = format!(
        "incidents/{}",
        text(&env.get_until("incidents", |page| page["total"] == 1)?["items"][0]["id"])
    );
    env.get_until(&path, |it| pluck(&it["turns"], "delivery") == ["delivered"])?;

    env.csiwatch.terminate()?;
    let healed_at = jiff::Timestamp::now();
    env.lab
        .synthetic
        .fingerprint(&instance, &json!({"Healthy": true}))?;
    receiver.reject();
    env.csiwatch.restart()?;
    let over = env.get_until(&path, |it| {
        pluck(&it["turns"], "delivery") == ["delivered", "dropped"]
    })?;
    let [from, to] =
        ["ended_not_before", "ended_at"].map(|field| text(&over[field]).parse::<jiff::Timestamp>());
    assert!((from?..to?).contains(&healed_at), "{over}");
    for route in [format!("/{path}"), format!("/api/v1/{path}/markdown")] {
        assert_mentions(
            env.page(&route)?,
            &["while csiwatch could not see it", "dropped"],
        );
    }
    Ok(())
}

#[test]
fn an_outage_of_nomad_is_not_put_down_to_csiwatch() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let timeline = "history/volumes/default/data";
    env.get_until(timeline, |page| page["total"] != 0)?;
    env.proxy.set([Effect::Answer(503, "away".into()).on("")])?;
    env.get_until("summary", |summary| summary["stale"] == true)?;
    env.get_until(timeline, |page| {
        page.to_string().contains("Nomad could not be read for")
    })?;
    env.proxy.set([])?;
    env.await_healthy()?;
    // A gap that blamed csiwatch as well would say so in a second clause.
    let blames_only_nomad = |gap: &Value| {
        let words = text(&gap["text"]);
        words.starts_with("Nomad could not be read for") && words.split(", ").count() == 1
    };
    env.get_until(timeline, |page| {
        let entries = page["items"].as_array().unwrap();
        let gaps: Vec<_> = entries
            .iter()
            .filter(|it| it["kind"] == "unwatched")
            .collect();
        !gaps.is_empty() && gaps.into_iter().all(blames_only_nomad)
    })?;
    Ok(())
}

#[test]
fn nomads_limit_of_connections_is_named() -> Result<()> {
    let lab = Cluster::start(Options {
        server: json!({"limits": {"http_max_conns_per_client": 100}}),
        ..Options::default()
    })?;
    // Each client keeps its connection open, and counts only once Nomad has answered it. A
    // connection from the cluster's start may still have a place, which it would later leave free.
    let clients: Vec<_> = (0..100).map(|_| lab::Api::new(&lab.nomad.url)).collect();
    for client in &clients {
        wait_for("a place for a connection", || client.get("/v1/nodes"))?;
    }
    let output = CommandOutput::from(
        Csiwatch::bare()?
            .args(["check", "--address", &lab.nomad.url])
            .output()?,
    );
    let said = output.out + &output.err;
    assert_eq!(output.code, 3, "{said}");
    assert_mentions(said, &["http_max_conns_per_client"]);
    Ok(())
}
