use super::run_all;
use crate::world::*;

/// Job `db`, which is slow to stop, holds `data` on n1. So does the controller, if `controller_on_n1`.
fn stage(controller_on_n1: bool) -> Result<World> {
    let world = World::around(Cluster::real(&["n1", "n2"])?, "60s")?;
    let lab = &world.lab;
    let prefer = |node: &str| json!({"Affinities": [{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node, "Weight": 100}]});
    let controller = Job {
        job: prefer(if controller_on_n1 { "n1" } else { "n2" }),
        ..Job::plugin("disk-controller", "disk", "controller")
    };
    run_all(
        lab,
        &[Job::plugin("disk-nodes", "disk", "node"), controller],
    )?;
    lab.register(&Volume::new("data", "disk"))?;
    let holder = lab
        .run(&Job {
            job: prefer("n1"),
            stop_seconds: 8,
            ..Job::consumer("db", "data")
        })?
        .remove(0);
    ensure!(holder["NodeName"] == "n1");
    Ok(world)
}

/// What the plugins were asked from now on.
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
    let world = stage(false)?;
    let calls = calls_from_now(&world.lab);
    let node = world.lab.node_id("n1")?;
    world.lab.drain("n1", json!({"Deadline": -1}))?;
    world.finding_that("drain-unsafe", &node, |it| {
        text(&it["summary"]).contains("forced drain of n1 stopped its node plugin before data")
    })?;
    world.until("allocations?q=db.main", |page| {
        each(&page["items"], "client_status").contains(&"complete")
    })?;
    assert!(
        calls().contains(&EXIT.into()) && !calls().contains(&UNMOUNT.into()),
        "{:#?}",
        calls()
    );
    assert_eq!(
        world.finding("drain-unsafe", &node)?["severity"],
        "critical"
    );
    Ok(())
}

#[test]
fn ours_unmounts_and_detaches_before_the_plugin_stops_and_covers_system_jobs() -> Result<()> {
    let world = stage(false)?;
    let lab = &world.lab;
    lab.register(&Volume::new("logs", "disk").mode(MANY_WRITERS))?;
    lab.register(&Volume::new("cache", "disk"))?;
    let shipper = Job {
        job: json!({"Type": "system"}),
        ..Job::consumer("shipper", "logs").mode(MANY_WRITERS)
    };
    run_all(lab, &[shipper, Job::consumer("pinned", "cache").on("n1")])?;
    let calls = calls_from_now(lab);

    let ran = world.run(&["fix", "drain-node", "n1", "--confirm", "n1"])?;
    assert_eq!(ran.code, 0, "{}", ran.out);
    assert_mentions(
        &ran.out,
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
    assert_eq!(each(&json!(lab.running("db")?), "NodeName"), ["n2"]);
    assert!(
        !node_plugin_runs_on_n1(lab)?
            && !json!(world.findings()?)
                .to_string()
                .contains("drain-unsafe")
    );

    world.succeed("enable-node", "n1", &[])?;
    wait_until("the plugin to return", || node_plugin_runs_on_n1(lab))
}

#[test]
fn the_only_controller_moves_first() -> Result<()> {
    let world = stage(true)?;
    let calls = calls_from_now(&world.lab);
    let run = world.succeed("drain-node", "n1", &[])?;
    assert_eq!(each(&run["warnings"], "code"), ["controller-gap"]);
    // The first exit is the controller's, and the second the node plugin's.
    assert_in_order(&calls(), &[EXIT, UNMOUNT, DETACH, EXIT]);
    for job in ["db", "disk-controller"] {
        assert_eq!(each(&json!(world.lab.running(job)?), "NodeName"), ["n2"]);
    }
    Ok(())
}

#[test]
fn a_failing_unmount_stops_it_with_the_plugins_running() -> Result<()> {
    let world = stage(false)?;
    world
        .lab
        .fault("disk.n1.NodeUnpublishVolume", Some("fail"))?;
    let ran = world.run(&[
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
        (ran.code, &ran.json()["state"]),
        (1, &json!("failed")),
        "{}",
        ran.err
    );
    assert_mentions(&ran.json()["outcome"], &["failed at step 3", "data"]);
    assert!(
        node_plugin_runs_on_n1(&world.lab)? && !world.lab.plugin_calls().contains(&EXIT.into())
    );

    // Nomad has freed the claim all the same, so going on needs the operator's word.
    let plan = wait_for("the failure to be reported", || {
        let plan = world.plan("drain-node", "n1")?;
        ensure!(
            each(&plan["acknowledgements"], "code") == ["unmounted-by-hand"],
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
    let mut world = stage(false)?;
    let earlier = world.lab.plugin_calls().len();
    world
        .lab
        .fault("disk.n1.NodeUnpublishVolume", Some("hang"))?;

    let plan = world.start("drain-node", "n1")?;
    world.reach(&plan, "Move the consumers", &[])?;
    world.cancel(&plan)?;
    assert_eq!(world.outcome(&plan, &[])?["state"], "cancelled");
    let node = world.lab.node("n1")?;
    assert_eq!(
        (&node["Drain"], text(&node["SchedulingEligibility"])),
        (&json!(false), "ineligible")
    );

    let plan = world.start("drain-node", "n1")?;
    world.reach(&plan, "every claim", &[])?;
    world.csiwatch.restart()?;
    world.until("summary", |summary| summary["stale"] == false)?;
    let run = world.outcome(&plan, &[])?;
    assert_eq!(
        (text(&run["state"]), each(&run["next"], "action")),
        ("interrupted", vec!["drain-node", "enable-node", ""])
    );
    assert_mentions(&run["next"][2], &["data"]);
    assert_eq!(
        each(&run["progress"], "state")[..4],
        ["done", "done", "interrupted", "skipped"]
    );
    assert!(node_plugin_runs_on_n1(&world.lab)?);

    world.lab.fault("disk.n1.NodeUnpublishVolume", None)?;
    world.until("volumes/default/data", |volume| {
        !each(&volume["claims"], "node_name").contains(&"n1")
    })?;
    world.succeed("drain-node", "n1", &[])?;
    assert_in_order(
        &world.lab.plugin_calls()[earlier..],
        &[UNMOUNT, DETACH, EXIT],
    );
    Ok(())
}
