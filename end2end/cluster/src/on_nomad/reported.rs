//! Situations that operators have reported. Each test follows the first remedy, and sees the
//! finding clear.

use crate::support::*;

const ONE_READER: &str = "single-node-reader-only";

/// Plugin `disk` on each node, and volume `data`.
fn with_volume(nodes: &[&str], volume: Volume) -> Result<(TestEnv, Vec<Value>)> {
    let env = TestEnv::with_nodes(nodes)?;
    let instances = env.lab.run(&Job::disk_nodes())?;
    env.lab.register(&volume)?;
    Ok((env, instances))
}

fn data() -> Volume {
    Volume::new("data", "disk")
}

#[test]
fn a_task_that_runs_without_its_claim_is_replaced() -> Result<()> {
    let (env, _) = with_volume(&["n1"], data())?;
    env.lab.submit(&Job::consumer("db", "data"))?;
    let alloc = env.lab.allocations("db")?.remove(0);
    env.lab
        .synthetic
        .report(&alloc, "running", &[("Started", "Task started by client")])?;
    let finding = env.await_finding("claim-missing", text(&alloc["ID"]))?;
    assert_mentions(
        &finding["summary"],
        &["with no claim on data", "local disk"],
    );
    assert_eq!(env.get("summary")?["health"], "down");

    env.follow_remedy(&finding["remedies"][0], &["db"])?;
    assert_eq!(env.lab.claims("data")?.len(), 1);
    env.await_healthy()
}

#[test]
fn a_second_reader_is_told_of_the_first() -> Result<()> {
    let (env, _) = with_volume(&["n1"], data().mode(ONE_READER))?;
    env.lab
        .run(&Job::consumer("first", "data").mode(ONE_READER))?;
    env.lab
        .submit(&Job::consumer("second", "data").mode(ONE_READER))?;
    let finding = env.await_finding("placement-blocked", "second")?;
    assert_mentions(
        &finding["summary"],
        &["is read by allocation", "of first on n1"],
    );

    env.follow_remedy(&finding["remedies"][0], &["first"])?;
    env.lab.running("second")?;
    env.await_healthy()
}

#[test]
fn a_dead_reader_bars_the_next_one() -> Result<()> {
    let (env, _) = with_volume(&["n1"], data().mode(ONE_READER))?;
    let reader = Job::consumer("report", "data")
        .mode(ONE_READER)
        .slow_to_reschedule();
    env.lab
        .synthetic
        .fail(&env.lab.run(&reader)?[0], "Exit Code: 1")?;
    let finding = env.await_finding("claim-stale", "data")?;
    assert_eq!(
        [
            &finding["severity"],
            &env.get("volumes/default/data")?["health"]
        ],
        ["critical", "down"]
    );
    env.follow_remedy(&finding["remedies"][0], &["report"])?;
    env.await_healthy()
}

#[test]
fn a_reader_that_fixed_the_mode_is_named_to_the_writer() -> Result<()> {
    let readers = "multi-node-reader-only";
    let capabilities = [MANY_WRITERS, readers]
        .map(|mode| json!({"AccessMode": mode, "AttachmentMode": "file-system"}));
    let (env, _) = with_volume(
        &["n1"],
        data().with(json!({"RequestedCapabilities": capabilities})),
    )?;
    env.lab
        .run(&Job::consumer("report", "data").mode(readers))?;
    env.lab
        .submit(&Job::consumer("db", "data").mode(MANY_WRITERS))?;
    let finding = env.await_finding_that("placement-blocked", "db", |it| {
        text(&it["summary"]).contains("held in mode multi-node-reader-only")
    })?;
    assert_mentions(&finding["summary"], &["of report on n1"]);

    env.follow_remedy(&finding["remedies"][0], &["report"])?;
    env.evaluate_and_await("db", 1)?;
    env.await_healthy()
}

#[test]
fn a_job_outside_its_volumes_zone_is_told_both_zones() -> Result<()> {
    let (env, instances) = with_volume(
        &["n1", "n2"],
        data().with(json!({"Topologies": [{"Segments": {"zone": "a"}}]})),
    )?;
    for (instance, zone) in instances.iter().zip(["a", "b"]) {
        env.lab.synthetic.fingerprint(
            instance,
            &json!({"NodeInfo": {"AccessibleTopology": {"Segments": {"zone": zone}}}}),
        )?;
    }
    env.lab.submit(&Job::consumer("db", "data").on("n2"))?;
    let both_zones = "data is in [zone=a], and the job may run only in [zone=b]";
    let finding = env.await_finding_that("placement-blocked", "db", |it| {
        text(&it["summary"]).contains(both_zones)
    })?;
    assert_mentions(
        &finding["remedies"][0],
        &["Change the datacenters or constraints of db"],
    );

    env.lab.run(&Job::consumer("db", "data").on("n1"))?;
    env.await_healthy()
}

#[test]
fn two_controllers_on_one_node_get_the_constraint_that_parts_them() -> Result<()> {
    let (env, _) = with_volume(&["n1"], data())?;
    let controllers = Job::disk_controller().count(2);
    env.lab.run(&controllers)?;
    let finding = env.await_finding_that("controller-down", "disk", |it| {
        text(&it["summary"]).contains("some share n1")
    })?;

    let file = format!(
        "job \"x\" {{\n{}\ngroup \"x\" {{\ntask \"x\" {{}}\n}}\n}}",
        text(&finding["remedies"][0]["snippet"])
    );
    let constraints = env
        .lab
        .nomad
        .put("/v1/jobs/parse", json!({"JobHCL": file}))?["Constraints"]
        .take();
    env.lab.synthetic.add_nodes(&["n2"])?;
    env.evaluate_and_await("disk-nodes", 2)?;
    env.lab.submit(&Job {
        job: json!({"Constraints": constraints}),
        ..controllers
    })?;
    env.evaluate_and_await("disk-controller", 2)?;
    env.await_healthy()
}

#[test]
fn a_controller_that_attaches_nothing_is_a_warning_when_it_dies() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    let lab = &env.lab;
    let optional = json!({"RequiresControllerPlugin": false});
    lab.submit(&Job::plugin("nfs-nodes", "nfs", "node"))?;
    lab.submit(&Job::plugin("nfs-controller", "nfs", "controller").slow_to_reschedule())?;
    let start = |job: &str| {
        let alloc = lab.allocations(job)?.remove(0);
        lab.synthetic
            .report(&alloc, "running", &[("Started", "Task started by client")])?;
        lab.synthetic.fingerprint(&alloc, &optional)?;
        anyhow::Ok(alloc)
    };
    start("nfs-nodes")?;
    lab.register(&Volume::new("data", "nfs"))?;
    let controller = start("nfs-controller")?;
    env.await_healthy()?;

    lab.synthetic.fail(&controller, "Exit Code: 1")?;
    let finding = env.await_finding("controller-down", "nfs")?;
    assert_eq!(finding["severity"], "warning");
    assert_mentions(&finding["summary"], &["Mounts and releases go on"]);
    assert_eq!(lab.run(&Job::consumer("db", "data"))?.len(), 1);
    assert_eq!(env.get("summary")?["health"], "degraded");

    env.run_action("evaluate-job", "nfs-controller", &["nfs-controller"])?;
    env.await_healthy()
}

#[test]
fn a_volume_named_twice_and_a_plugin_scaled_to_nothing_are_no_trouble() -> Result<()> {
    let (env, _) = with_volume(&["n1"], data())?;
    let again = json!({
        "Volumes": {
            "again": {
                "Name": "again",
                "Type": "csi",
                "Source": "data",
                "AccessMode": "single-node-writer",
                "AttachmentMode": "file-system",
            },
        },
    });
    env.lab.run(&Job {
        group: again,
        ..Job::consumer("db", "data")
    })?;
    // Older versions read a count of 0 in a system job as 1.
    if env.lab.options.minor_version() >= 9 {
        env.lab.run(&Job::plugin("idle-nodes", "idle", "node"))?;
        env.lab.nomad.put(
            "/v1/job/idle-nodes/scale",
            json!({"Count": 0, "Target": {"Group": "main"}}),
        )?;
        env.get_until("plugins/idle", |plugin| {
            env.lab.synthetic.sync_allocs("idle-nodes").is_ok() && plugin["health"] == "stopped"
        })?;
    }
    let check = env.run_csiwatch(&["check", "--grace", "0s"])?;
    assert_eq!(check.code, 0, "{}", check.out);
    Ok(())
}

#[test]
fn a_failed_unmount_is_not_put_down_to_a_namesake_that_is_in_use() -> Result<()> {
    let (env, _) = with_volume(&["n1"], data())?;
    let lab = &env.lab;
    lab.register(&data().in_namespace("shop"))?;
    lab.run(&Job::consumer("cart", "data").in_namespace("shop"))?;
    let leaving = lab.run(&Job::consumer("db", "data"))?.remove(0);
    env.await_healthy()?;
    lab.stop("db", false)?;
    lab.synthetic.report(
        &leaving,
        "complete",
        &[("Killed", "Task successfully killed")],
    )?;
    lab.synthetic
        .report_unmount(&leaving, &json!("data"), Some("device is busy"))?;

    assert_eq!(
        env.await_finding("unmount-failed", "data")?["subject"]["namespace"],
        "default"
    );
    assert_eq!(env.get("findings?q=unmount-failed")?["total"], 1);
    assert_eq!(env.get("volumes/shop/data")?["health"], "healthy");
    lab.synthetic.finish(&leaving)?;
    env.await_healthy()
}
