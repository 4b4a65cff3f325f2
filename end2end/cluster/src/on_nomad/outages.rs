//! A Nomad that refuses, is slow, sends garbage or goes back in time.

use std::process::Command;

use crate::support::*;

/// Injects the fault. csiwatch must name it in these words, keep the old view without calling it
/// healthy, and recover afterwards.
fn ride_out(env: &TestEnv, effect: Effect, words: &str) -> Result<()> {
    env.proxy.set([effect.on("GET /v1/(?:volumes|nodes)")])?;
    let before = env.proxy.calls().len();
    let summary = env.get_until("summary", |summary| {
        summary["stale"] == true && text(&summary["error"]).contains(words)
    })?;
    assert_eq!(
        (text(&summary["health"]), &summary["volumes"]["unknown"]),
        ("unknown", &json!(1))
    );
    assert_eq!(
        env.post("plans", json!({"action": "stop-job", "id": "db"}))?
            .status,
        503
    );
    assert!(
        env.proxy.calls().len() - before < 80,
        "it must back off: {:?}",
        env.proxy.calls()
    );
    env.proxy.set([])?;
    env.await_healthy()
}

#[test]
fn refusals_are_ridden_out() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    ride_out(
        &env,
        Effect::Answer(429, "too many connections".into()),
        "429",
    )?;
    ride_out(
        &env,
        Effect::Answer(500, "No cluster leader".into()),
        "No cluster leader",
    )
}

#[test]
fn garbage_is_ridden_out() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    ride_out(
        &env,
        Effect::Answer(200, "<html>Sign in to the VPN</html>".into()),
        "not from Nomad's API",
    )?;
    ride_out(&env, Effect::Truncate, "Cannot read Nomad")
}

#[test]
fn a_slow_nomad_is_followed_and_a_huge_reply_is_refused() -> Result<()> {
    let (env, holder) = TestEnv::with_database()?;
    env.proxy
        .set([Effect::Delay(700).on("GET /v1/(?:volume|alloc|node|job|plugin|eval)")])?;
    env.lab.synthetic.fail(&holder, "Exit Code: 1")?;
    env.await_finding("claim-stale", "data")?;

    env.proxy.set([
        Effect::Rewrite(r"^\[".into(), format!("[{}", " ".repeat(2 << 20))).on(r"GET /v1/nodes\?"),
    ])?;
    let output = env.run_csiwatch(&["check", "--reply-limit", "1"])?;
    assert_eq!(output.code, 3);
    assert_mentions(
        output.out,
        &["larger than the limit of 1 MB", "--reply-limit"],
    );
    Ok(())
}

#[test]
fn an_object_that_vanishes_between_list_and_detail_is_simply_gone() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.proxy
        .set([Effect::Answer(404, "volume not found".into()).on("GET /v1/volume/csi/brief")])?;
    env.lab.register(&Volume::new("brief", "disk"))?;
    let report = env.run_csiwatch(&["check", "--json"])?.json();
    assert_eq!(
        (text(&report["health"]), pluck(&report["volumes"], "id")),
        ("healthy", vec!["data"])
    );
    Ok(())
}

#[test]
fn a_restart_from_an_older_state_is_followed() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    env.lab.run(&Job::disk_nodes())?;
    let with_server_off = |script: &str| {
        env.lab.power_off("server")?;
        ensure!(
            Command::new("sh")
                .args(["-ec", script])
                .current_dir(env.lab.folder())
                .status()?
                .success()
        );
        env.lab.start_agent("server")
    };
    let lists = |ids: &[&str]| {
        env.get_until("volumes?sort=id", |page| {
            pluck(&page["items"], "id") == ids
                && !pluck(&page["items"], "health").contains(&"unknown")
        })
    };
    let register = |id: &str| wait_for("a leader", || env.lab.register(&Volume::new(id, "disk")));
    register("old")?;
    with_server_off("cp -a server backup")?;
    for id in ["new-1", "new-2", "new-3"] {
        register(id)?;
    }
    lists(&["new-1", "new-2", "new-3", "old"])?;

    with_server_off("rm -r server; mv backup server")?;
    lists(&["old"])?;
    register("after")?;
    lists(&["after", "old"])?;
    Ok(())
}

#[test]
fn sigterm_is_clean_and_keeps_what_was_learned() -> Result<()> {
    let (mut env, holder) = TestEnv::with_database()?;
    assert_eq!(env.csiwatch.terminate()?, Some(0));
    env.lab.synthetic.collect(&[holder])?;
    env.csiwatch.restart()?;
    env.get_until("volumes/default/data", |volume| {
        volume["claims"][0]["state"] == "orphaned" && volume["claims"][0]["node_name"] == "n1"
    })?;
    Ok(())
}

#[test]
fn before_nomad_has_answered_no_list_is_empty_and_no_counter_is_zero() -> Result<()> {
    let (mut env, _) = TestEnv::with_database()?;
    assert_mentions(env.metrics()?, &["csiwatch_actions_total"]);
    env.proxy
        .set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    env.csiwatch.restart()?;
    for route in [
        "findings?health=down",
        "volumes?format=csv",
        "audit",
        "plans/any",
    ] {
        let reply = env.csiwatch.api.fetch(&format!("/api/v1/{route}"))?;
        assert_eq!(reply.status, 503, "{route}: {}", reply.body);
    }
    assert_eq!(env.get("summary")?["health"], "unknown");
    assert_eq!(env.csiwatch.api.fetch("/volumes")?.status, 200);
    assert!(!env.metrics()?.contains("csiwatch_actions_total"));

    env.proxy.set([])?;
    env.await_healthy()?;
    assert_eq!(env.get("volumes")?["total"], 1);
    Ok(())
}
