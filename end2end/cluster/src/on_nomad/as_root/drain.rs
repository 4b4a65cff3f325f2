//! The order in which a drain unmounts, detaches and stops plugins, by the test plugin's log of
//! calls.

use super::run_all;
use crate::support::*;

/// Job `db`, which is slow to stop, holds `data` on n1. The controller runs on n1 or on n2.
fn with_slow_consumer(controller_on_n1: bool) -> Result<TestEnv> {
    let env = TestEnv::watching(Cluster::real(&["n1", "n2"])?, "60s")?;
    let lab = &env.lab;
    let prefer = |node: &str| {
        json!({
            "Affinities": [
                {"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node, "Weight": 100},
            ],
        })
    };
    let controller = Job {
        job: prefer(if controller_on_n1 { "n1" } else { "n2" }),
        ..Job::disk_controller()
    };
    run_all(lab, &[Job::disk_nodes(), controller])?;
    lab.register(&Volume::new("data", "disk"))?;
    let holder = lab
        .run(&Job {
            job: prefer("n1"),
            stop_seconds: 8,
            ..Job::consumer("db", "data")
        })?
        .remove(0);
    ensure!(holder["NodeName"] == "n1");
    Ok(env)
}

/// Returns a function that lists the calls that the plugins have had since now.
fn calls_from_now(lab: &Cluster) -> impl Fn() -> Vec<String> {
    let earlier = lab.plugin_calls().len();
    move || lab.plugin_calls().split_off(earlier)
}

#[track_caller]
fn assert_in_order(calls: &[String], expected: &[&str]) {
    let mut rest = calls.iter();
    assert!(
        expected
            .iter()
            .all(|wanted| rest.any(|call| call == wanted)),
        "{expected:#?} is not the order of {calls:#?}"
    );
}

const UNMOUNT: &str = "disk n1 NodeUnpublishVolume ext-default-data ok";
const DETACH: &str = "disk n2 ControllerUnpublishVolume ext-default-data ok";
const EXIT: &str = "disk n1 Exit ok";

fn node_plugin_runs_on_n1(lab: &Cluster) -> Result<bool> {
    Ok(lab.allocations("disk-nodes")?.iter().any(|it| {
        it["NodeName"] == "n1" && it["DesiredStatus"] == "run" && it["ClientStatus"] == "running"
    }))
}

#[test]
fn nomads_forced_drain_stops_the_plugin_before_the_unmount_and_is_flagged() -> Result<()> {
    let env = with_slow_consumer(false)?;
    let calls = calls_from_now(&env.lab);
    let node = env.lab.node_id("n1")?;
    env.lab.drain("n1", json!({"Deadline": -1}))?;
    env.await_finding_that("drain-unsafe", &node, |it| {
        text(&it["summary"]).contains("forced drain of n1 stopped its node plugin before data")
    })?;
    env.get_until("allocations?q=db.main", |page| {
        pluck(&page["items"], "client_status").contains(&"complete")
    })?;
    assert!(
        calls().contains(&EXIT.into()) && !calls().contains(&UNMOUNT.into()),
        "{:#?}",
        calls()
    );
    assert_eq!(
        env.await_finding("drain-unsafe", &node)?["severity"],
        "critical"
    );
    Ok(())
}

#[test]
fn csiwatchs_drain_unmounts_and_detaches_before_the_plugin_stops_and_covers_system_jobs()
-> Result<()> {
    let env = with_slow_consumer(false)?;
    let lab = &env.lab;
    lab.register(&Volume::new("logs", "disk").mode(MANY_WRITERS))?;
    lab.register(&Volume::new("cache", "disk"))?;
    let shipper = Job {
        job: json!({"Type": "system"}),
        ..Job::consumer("shipper", "logs").mode(MANY_WRITERS)
    };
    run_all(lab, &[shipper, Job::consumer("pinned", "cache").on("n1")])?;
    let calls = calls_from_now(lab);

    let output = env.run_csiwatch(&["fix", "drain-node", "n1", "--confirm", "n1"])?;
    assert_eq!(output.code, 0, "{}", output.out);
    assert_mentions(
        &output.out,
        &[
            "with data) moves to another node",
            "with cache) has nowhere to go",
            "shipper is a system job that uses logs",
        ],
    );
    for disk in ["data", "logs", "cache"] {
        assert_in_order(
            &calls(),
            &[
                &UNMOUNT.replace("data", disk),
                &DETACH.replace("data", disk),
                EXIT,
            ],
        );
    }
    assert_eq!(pluck(&json!(lab.running("db")?), "NodeName"), ["n2"]);
    assert!(!node_plugin_runs_on_n1(lab)?);
    assert!(!pluck(&json!(env.findings()?), "code").contains(&"drain-unsafe"));

    env.run_action("enable-node", "n1", &[])?;
    wait_until("the plugin to return", || node_plugin_runs_on_n1(lab))
}

#[test]
fn the_only_controller_moves_first() -> Result<()> {
    let env = with_slow_consumer(true)?;
    let calls = calls_from_now(&env.lab);
    let run = env.run_action("drain-node", "n1", &[])?;
    assert_eq!(pluck(&run["warnings"], "code"), ["controller-gap"]);
    // The first exit is the controller's, and the second the node plugin's.
    assert_in_order(&calls(), &[EXIT, UNMOUNT, DETACH, EXIT]);
    for job in ["db", "disk-controller"] {
        assert_eq!(pluck(&json!(env.lab.running(job)?), "NodeName"), ["n2"]);
    }
    Ok(())
}

#[test]
fn a_failing_unmount_stops_it_with_the_plugins_running() -> Result<()> {
    let env = with_slow_consumer(false)?;
    env.lab.fault("disk.n1.NodeUnpublishVolume", Some("fail"))?;
    let output = env.run_csiwatch(&[
        "fix",
        "drain-node",
        "n1",
        "--confirm",
        "n1",
        "--deadline",
        "30s",
        "--json",
    ])?;
    assert_eq!(
        (output.code, &output.json()["state"]),
        (1, &json!("failed")),
        "{}",
        output.err
    );
    assert_mentions(&output.json()["outcome"], &["failed at step 3", "data"]);
    assert!(node_plugin_runs_on_n1(&env.lab)? && !env.lab.plugin_calls().contains(&EXIT.into()));

    // Nomad has freed the claim all the same, so going on needs the operator's word.
    let plan = wait_for("the failure to be reported", || {
        let plan = env.plan("drain-node", "n1")?;
        ensure!(
            pluck(&plan["acknowledgements"], "code") == ["unmounted-by-hand"],
            "{plan}"
        );
        Ok(plan)
    })?;
    assert_mentions(
        &plan["acknowledgements"],
        &["data is no longer mounted on n1"],
    );
    Ok(())
}

#[test]
fn a_cancel_and_then_kill_9_leave_the_plugins_running_and_it_can_be_continued() -> Result<()> {
    let mut env = with_slow_consumer(false)?;
    let earlier = env.lab.plugin_calls().len();
    env.lab.fault("disk.n1.NodeUnpublishVolume", Some("hang"))?;

    let plan = env.start_action("drain-node", "n1")?;
    env.await_step(&plan, "Move the consumers", &[])?;
    env.cancel(&plan)?;
    assert_eq!(env.await_outcome(&plan, &[])?["state"], "cancelled");
    let node = env.lab.node("n1")?;
    assert_eq!(
        (&node["Drain"], text(&node["SchedulingEligibility"])),
        (&json!(false), "ineligible")
    );

    let plan = env.start_action("drain-node", "n1")?;
    env.await_step(&plan, "every claim", &[])?;
    env.csiwatch.restart()?;
    env.get_until("summary", |summary| summary["stale"] == false)?;
    let run = env.await_outcome(&plan, &[])?;
    assert_eq!(
        (text(&run["state"]), pluck(&run["next"], "action")),
        ("interrupted", vec!["drain-node", "enable-node", ""])
    );
    assert_mentions(&run["next"][2], &["data"]);
    assert_eq!(
        pluck(&run["progress"], "state")[..4],
        ["done", "done", "interrupted", "skipped"]
    );
    assert!(node_plugin_runs_on_n1(&env.lab)?);

    env.lab.fault("disk.n1.NodeUnpublishVolume", None)?;
    env.get_until("volumes/default/data", |volume| {
        !pluck(&volume["claims"], "node_name").contains(&"n1")
    })?;
    env.run_action("drain-node", "n1", &[])?;
    assert_in_order(&env.lab.plugin_calls()[earlier..], &[UNMOUNT, DETACH, EXIT]);
    Ok(())
}
