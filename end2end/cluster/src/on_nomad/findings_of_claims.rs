//! Findings about claims and volumes.

use crate::support::*;

#[test]
fn claim_stale_names_the_dead_node_and_explains_the_pending_replacement() -> Result<()> {
    let (env, holder) = TestEnv::with_database()?;
    env.lose_n1()?;
    let root = env.await_finding("claim-stale", "data")?;
    assert_eq!(root["severity"], "critical");
    assert_mentions(&root["summary"], &["on n1", "lost"]);
    assert_eq!(
        pluck(&root["remedies"], "action"),
        ["stop-job", "", "detach-volume", "force-deregister-volume"]
    );
    let blocked = env.await_effect_of("placement-blocked", "db", &root)?;
    assert_mentions(
        &blocked["summary"],
        &["volume data", &text(&holder["ID"])[..8], "on n1"],
    );
    assert_mentions(&blocked["evidence"], &["is pending on n2"]);

    env.run_action("detach-volume", "data", &["db"])?;
    env.await_healthy()?;
    assert_mentions(
        &env.get("volumes/default/data")?["notes"],
        &["without proof of an unmount", "ext-default-data", "n1"],
    );
    Ok(())
}

#[test]
fn an_orphan_keeps_its_node_across_a_restart_and_is_named_on_the_blocked_job() -> Result<()> {
    let (mut env, holder) = TestEnv::with_database()?;
    env.lab.synthetic.fail(&holder, "Exit Code: 137")?;
    env.await_finding("claim-stale", "data")?;
    env.lab.synthetic.collect(&[holder])?;
    env.await_finding("claim-orphaned", "data")?;
    env.lab.evaluate("db")?;
    env.get_until("history/volumes/default/data", |it| {
        it.to_string().contains("claim-orphaned")
    })?;
    env.csiwatch.restart()?;

    let root = env.await_finding("claim-orphaned", "data")?;
    assert_mentions(
        &env.await_effect_of("placement-blocked", "db", &root)?["summary"],
        &["on n1", "garbage-collected"],
    );
    let page = env.page("/jobs/default/db")?;
    assert_mentions(page, &["Why is this not running?", ">n1</a>", ">data</a>"]);

    // csiwatch saw the holder fail, so nobody has to vouch that it stopped.
    assert_eq!(
        env.run_action("detach-volume", "data", &["db"])?["acknowledgements"],
        json!([])
    );
    env.await_healthy()
}

#[test]
fn orphans_on_a_shared_volume_are_a_warning() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1", "n2"])?;
    env.lab.run(&Job::plugin("efs-nodes", "efs", "node"))?;
    env.lab
        .register(&Volume::new("shared", "efs").mode(MANY_WRITERS))?;
    let holders = env
        .lab
        .run(&Job::consumer("web", "shared").mode(MANY_WRITERS).count(2))?;
    env.lab.stop("web", false)?;
    env.lab.synthetic.collect(&holders)?;
    let finding = env.await_finding_that("claim-orphaned", "shared", |it| {
        text(&it["summary"]).contains("2 claims")
    })?;
    assert_eq!(finding["severity"], "warning");
    let volume = env.get("volumes/default/shared")?;
    assert_eq!(
        (text(&volume["health"]), pluck(&volume["claims"], "state")),
        ("degraded", vec!["orphaned"; 2])
    );

    env.run_action("detach-volume", "shared", &[])?;
    env.await_healthy()
}

#[test]
fn a_claim_on_a_node_without_its_plugin_points_at_the_plugin() -> Result<()> {
    let (env, holder) = TestEnv::with_database()?;
    env.lab.synthetic.fail(&holder, "Exit Code: 1")?;
    env.lab
        .synthetic
        .fail(&env.lab.allocations("disk-nodes")?[0], "Exit Code: 2")?;
    let claim = env.await_effect_of(
        "claim-stale",
        "data",
        &env.await_finding("node-plugin-down", "disk")?,
    )?;
    assert_mentions(
        &claim["remedies"][0],
        &["Get the node plugin of disk running on n1"],
    );
    assert_eq!(
        env.blocker_codes("detach-volume", "data")?,
        ["node-plugin-down"]
    );
    Ok(())
}

#[test]
fn claim_unreachable_is_not_dead_and_clears_when_the_node_returns() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    env.lab.run(&Job::disk_nodes())?;
    env.lab.register(&Volume::new("data", "disk"))?;
    let hour = 3_600_000_000_000_i64;
    let group = if env.lab.options.minor_version() >= 8 {
        json!({"Disconnect": {"LostAfter": hour}})
    } else {
        json!({"MaxClientDisconnect": hour})
    };
    let holder = env
        .lab
        .run(&Job {
            group,
            ..Job::consumer("db", "data")
        })?
        .remove(0);
    let node = env.lab.node_id("n1")?;

    env.lab.synthetic.set_status(&node, "disconnected")?;
    let finding = env.await_finding("claim-unreachable", "data")?;
    assert!(!pluck(&finding["remedies"], "action").contains(&"detach-volume"));
    assert_eq!(
        env.blocker_codes("detach-volume", "data")?,
        ["no-dead-claim"]
    );
    assert_eq!(
        env.blocker_codes("force-deregister-volume", "data")?,
        ["claim-in-use"]
    );

    env.lab.synthetic.set_status(&node, "ready")?;
    env.lab
        .synthetic
        .report(&holder, "running", &[("Reconnected", "Client reconnected")])?;
    env.lab.synthetic.set_status(&node, "ready")?;
    env.await_cleared("claim-unreachable")
}

#[test]
fn release_failing_quotes_the_leaders_log_points_at_the_controller_and_offers_no_detach()
-> Result<()> {
    let (env, _) = TestEnv::with_database_and_controller()?;
    env.break_detaching(true)?;
    env.lose_n1()?;
    assert_eq!(env.proxy.count_calls("/agent/monitor"), 0);
    env.lab.run(&Job::plugin("nfs-nodes", "nfs", "node"))?;
    env.lab.register(&Volume::new("wakes-the-reaper", "nfs"))?;
    let root = env.await_finding_that("release-failing", "data", |it| {
        it["evidence"][0]["from_log"] == true
    })?;
    let error = "could not detach from controller";
    assert_mentions(&root["evidence"][0]["quote"], &[error]);
    assert_mentions(&root["summary"], &["controller of disk"]);
    let claim = env.await_effect_of("claim-stale", "data", &root)?;
    assert!(!pluck(&claim["remedies"], "action").contains(&"detach-volume"));
    assert_mentions(
        env.check_without_memory(&[])?.out,
        &["release-failing", error],
    );

    // The log is read only while a release fails, and what it says is never stored.
    assert_eq!(
        env.proxy.count_calls("/agent/monitor"),
        2,
        "once for the dashboard, and once for the check"
    );
    assert!(!(env.stored_text()? + &env.get("snapshot")?.to_string()).contains(error));

    env.break_detaching(false)?;
    env.await_cleared("release-failing")?;
    env.await_cleared("claim-stale")
}

#[test]
fn volume_duplicate_spans_namespaces_and_spares_shared_file_systems() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    env.lab.run(&Job::disk_nodes())?;
    for share in ["a", "b"] {
        env.lab.register(
            &Volume::new(share, "disk")
                .with(json!({"ExternalID": "fs-1", "Context": {"share": share}})),
        )?;
    }
    let disk = || Volume::new("data", "disk").with(json!({"ExternalID": "vol-1"}));
    env.lab.register(&disk())?;
    env.lab.register(&disk().in_namespace("team"))?;
    assert_mentions(
        &env.await_finding("volume-duplicate", "data")?["summary"],
        &["data and team/data"],
    );
    assert_eq!(
        pluck(&json!(env.findings()?), "id"),
        [
            "volume-duplicate:default:data",
            "volume-duplicate:team:data"
        ]
    );

    env.lab.nomad.delete("/v1/volume/csi/data?namespace=team")?;
    env.await_healthy()
}
