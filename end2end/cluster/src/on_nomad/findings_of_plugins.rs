//! Findings about plugins, and about drains that stop them.

use crate::support::*;

#[test]
fn plugin_never_healthy_is_found_though_nomad_lists_nothing() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1", "n2"])?;
    env.lab.submit(&Job::plugin("ceph-nodes", "ceph", "node"))?;
    for alloc in env.lab.allocations("ceph-nodes")? {
        env.lab.synthetic.fail(&alloc, "modprobe rbd failed")?;
    }
    let root = env.await_finding_that("plugin-never-healthy", "ceph", |it| {
        it["evidence"]
            .to_string()
            .matches("modprobe rbd failed")
            .count()
            == 2
    })?;
    assert_eq!(
        (text(&root["severity"]), &root["caused_by"]),
        ("critical", &Value::Null)
    );
    env.await_effect_of("node-plugin-down", "ceph", &root)?;

    env.evaluate_and_await("ceph-nodes", 2)?;
    env.await_healthy()
}

#[test]
fn a_plugin_whose_socket_never_appears_quotes_the_probe() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    env.lab.submit(&Job::plugin("nfs-nodes", "nfs", "node"))?;
    let events = [
        ("Started", "Task started by client"),
        ("Plugin became unhealthy", "failed to stat socket"),
    ];
    env.lab
        .synthetic
        .report(&env.lab.allocations("nfs-nodes")?[0], "running", &events)?;
    // The first piece of evidence is about the task's log, once csiwatch has tried to read that.
    env.await_finding_that("plugin-never-healthy", "nfs", |it| {
        it["evidence"][1]["quote"] == "failed to stat socket"
    })?;
    assert_eq!(
        env.get("plugins/nfs")?["nodes"]["instances"][0]["state"],
        "unregistered"
    );
    Ok(())
}

#[test]
fn node_plugin_down_names_the_node_and_is_the_cause_for_its_consumer() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1", "n2", "n3"])?;
    let instances = env
        .lab
        .run(&Job::plugin("nfs-nodes", "nfs", "node").in_namespace("storage"))?;
    env.lab.register(&Volume::new("data", "nfs"))?;
    let consumer = env
        .lab
        .run(&Job::consumer("db", "data").on("n2"))?
        .remove(0);
    env.await_healthy()?;

    env.lab.synthetic.fail(
        &instances[1],
        "did not become healthy before the health timeout",
    )?;
    let root = env.await_finding_that("node-plugin-down", "nfs", |it| {
        it["evidence"].to_string().contains("health timeout")
    })?;
    assert_mentions(&root["summary"], &["down on n2."]);
    assert_mentions(&root["evidence"], &["2 of 3"]);
    assert_mentions(
        &root["remedies"],
        &["nomad job eval -force-reschedule -namespace storage nfs-nodes"],
    );
    env.await_effect_of("consumer-without-plugin", text(&consumer["ID"]), &root)?;
    assert_eq!(env.get("volumes/default/data")?["health"], "down");

    env.lab.nomad.put(
        "/v1/job/nfs-nodes/evaluate?namespace=storage",
        json!({"JobID": "nfs-nodes"}),
    )?;
    wait_until("a replacement", || {
        Ok(env.lab.running("nfs-nodes")?.len() == 3)
    })?;
    env.await_healthy()
}

#[test]
fn a_dead_plugin_under_200_volumes_is_one_cause() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    let job = Job::plugin("nfs-nodes", "nfs", "node");
    let instance = env.lab.run(&job)?.remove(0);
    for n in 0..200 {
        env.lab.register(&Volume::new(&format!("v{n}"), "nfs"))?;
    }
    env.lab.synthetic.fail(&instance, "Exit Code: 1")?;
    let root = env.await_finding("node-plugin-down", "nfs")?;
    env.get_until("findings?q=volume-without-plugin", |page| {
        page["total"] == 200
    })?;
    env.await_effect_of("volume-without-plugin", "v7", &root)?;
    assert_eq!(
        env.findings()?
            .iter()
            .filter(|finding| finding["caused_by"].is_null())
            .count(),
        1
    );
    let overview = env.page("/")?;
    assert_eq!(overview.matches("<article").count(), 1);
    assert_mentions(overview, &["200 volumes have no working plugin"]);

    // With the plugin's job purged too, only the volumes still name the plugin.
    env.lab.stop("nfs-nodes", true)?;
    env.get_until("plugins/nfs", |plugin| {
        plugin["jobs"] == json!([]) && plugin["health"] == "down"
    })?;
    env.get_until("findings?per_page=1000", |page| {
        pluck(&page["items"], "caused_by")
            .iter()
            .filter(|it| it.is_empty())
            .count()
            == 1
    })?;

    env.lab.run(&job)?;
    env.await_healthy()
}

#[test]
fn controller_down_is_the_root_of_the_claim_and_the_job_that_it_blocks() -> Result<()> {
    let (env, _) = TestEnv::with_database_and_controller()?;
    env.lab.stop("disk-controller", false)?;
    env.lab.synthetic.sync_allocs("disk-controller")?;
    env.lose_n1()?;
    let root = env.await_finding("controller-down", "disk")?;
    let claim = env.await_effect_of("claim-stale", "data", &root)?;
    env.await_finding_that("claim-stale", "data", |it| {
        it["remedies"][0]["action"] == "stop-job"
            && text(&it["remedies"][1]["text"]).contains("disk-controller is stopped")
    })?;
    env.await_effect_of("placement-blocked", "db", &claim)?;
    assert_mentions(
        env.page("/")?,
        &["1 claim cannot be released, 1 volume has no working plugin, 1 job is blocked"],
    );

    env.lab.run(&Job::disk_controller())?;
    env.await_cleared("controller-down")
}

#[test]
fn plugin_count_drift_shows_both_figures() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1", "n2", "n3", "n4"])?;
    env.lab
        .run(&Job::plugin("second", "efs", "node").on("n[123]"))?;
    env.lab.run(&Job::plugin("first", "efs", "node"))?;
    let drift = env.await_finding_that("plugin-count-drift", "efs", |it| {
        text(&it["summary"]).contains("4/7 nodes where 4/4")
    })?;
    assert_eq!(drift["severity"], "info");
    assert_eq!(env.get("summary")?["health"], "healthy");

    env.lab.stop("second", false)?;
    env.lab.synthetic.sync_allocs("second")?;
    env.get_until("plugins/efs", |plugin| {
        plugin["nodes"]["instances"]
            .as_array()
            .is_some_and(|all| all.len() == 4)
    })?;
    env.lab.stop("second", true)?;
    env.get_until("plugins/efs", |plugin| {
        plugin["nodes"]["reported_expected"] == 4
    })?;
    env.await_cleared("plugin-count-drift")?;

    // Older versions could count more healthy than expected.
    env.proxy.set([
        Effect::Rewrite(r#""NodesHealthy":4"#.into(), r#""NodesHealthy":6"#.into())
            .on("GET /v1/plugin"),
    ])?;
    env.await_finding_that("plugin-count-drift", "efs", |it| {
        text(&it["summary"]).contains("6/4 nodes")
    })?;
    Ok(())
}

#[test]
fn plugin_ghost_follows_a_change_of_the_plugin_id() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    let old = env
        .lab
        .run(&Job::plugin("driver", "old-id", "node"))?
        .remove(0);
    env.lab.submit(&Job::plugin("driver", "new-id", "node"))?;
    // The client ends the old task and never withdraws its fingerprint.
    env.lab.synthetic.report(&old, "complete", &[])?;
    env.lab.running("driver")?;
    let ghost = env.await_finding("plugin-ghost", "old-id")?;
    assert_mentions(&ghost["summary"], &["No volume uses it"]);
    env.get_until("plugins/new-id", |plugin| plugin["health"] == "healthy")?;

    env.lab.run(&Job::plugin("old-driver", "old-id", "node"))?;
    env.await_cleared("plugin-ghost")
}

#[test]
fn a_forced_drain_is_flagged_at_once_with_its_victims() -> Result<()> {
    let env = TestEnv::watching(Cluster::synthetic(&["n1", "n2"])?, "1h")?;
    let instances = env.lab.run(&Job::disk_nodes())?;
    env.lab.register(&Volume::new("data", "disk"))?;
    let consumer = env
        .lab
        .run(&Job::consumer("db", "data").on("n1"))?
        .remove(0);
    let node = env.lab.node_id("n1")?;

    env.lab.drain("n1", json!({"Deadline": -1}))?;
    env.get_until(
        &format!("allocations/{}", text(&instances[0]["ID"])),
        |alloc| alloc["desired_status"] == "stop",
    )?;
    env.lab.synthetic.finish(&instances[0])?;
    let finding = env.await_finding_that("drain-unsafe", &node, |it| {
        text(&it["summary"]).starts_with("A forced drain of n1")
    })?;
    assert_mentions(
        &finding["evidence"],
        &[&text(&consumer["ID"])[..8], "data is still claimed"],
    );

    env.run_action(text(&finding["remedies"][0]["action"]), "n1", &[])?;
    env.evaluate_and_await("disk-nodes", 2)?;
    env.await_cleared("drain-unsafe")
}

#[test]
fn draining_the_only_controller_is_unsafe_and_the_detach_plan_says_so() -> Result<()> {
    let (env, _) = TestEnv::with_database_and_controller()?;
    env.lose_n1()?;
    // Pausing the scheduler freezes the moment in which the drain has begun and the controller
    // still runs.
    env.lab.pause_scheduler(true)?;
    env.lab
        .drain("n2", json!({"Deadline": 0, "IgnoreSystemJobs": true}))?;
    let finding = env.await_finding("drain-unsafe", &env.lab.node_id("n2")?)?;
    assert_mentions(&finding["evidence"], &["only healthy controller of disk"]);
    assert_eq!(env.get("plugins/disk")?["controllers"]["healthy"], 1);
    assert!(
        pluck(&env.plan("detach-volume", "data")?["warnings"], "code")
            .contains(&"controller-draining")
    );

    env.lab.drain("n2", Value::Null)?;
    env.await_cleared("drain-unsafe")
}

#[test]
fn attach_limit_is_the_cause_of_a_job_that_finds_no_node() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    let instance = env.lab.run(&Job::disk_nodes())?.remove(0);
    env.lab
        .synthetic
        .fingerprint(&instance, &json!({"NodeInfo": {"MaxVolumes": 2}}))?;
    for id in ["a", "b", "c"] {
        env.lab.register(&Volume::new(id, "disk"))?;
    }
    env.lab.run(&Job::consumer("a", "a"))?;
    env.lab.run(&Job::consumer("b", "b"))?;
    env.lab.submit(&Job::consumer("c", "c"))?;
    let node = env.lab.node_id("n1")?;
    env.await_effect_of(
        "placement-blocked",
        "c",
        &env.await_finding("attach-limit", &node)?,
    )?;
    assert_mentions(env.page(&format!("/nodes/{node}"))?, &[">2/2<"]);

    env.lab
        .synthetic
        .fingerprint(&instance, &json!({"NodeInfo": {"MaxVolumes": 20}}))?;
    env.evaluate_and_await("c", 1)?;
    env.await_healthy()
}
