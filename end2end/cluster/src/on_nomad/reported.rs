//! Situations that operators have reported. Each test follows the first remedy, and sees the finding clear.

use crate::world::*;

const ONE_READER: &str = "single-node-reader-only";

/// Plugin `disk` on each node, and volume `data`.
fn with_volume(nodes: &[&str], volume: Volume) -> Result<(World, Vec<Value>)> {
    let world = World::with_nodes(nodes)?;
    let instances = world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    world.lab.register(&volume)?;
    Ok((world, instances))
}

fn data() -> Volume {
    Volume::new("data", "disk")
}

#[test]
fn a_task_that_runs_without_its_claim_is_replaced() -> Result<()> {
    let (world, _) = with_volume(&["n1"], data())?;
    world.lab.submit(&Job::consumer("db", "data"))?;
    let alloc = world.lab.allocations("db")?.remove(0);
    world
        .lab
        .fleet
        .report(&alloc, "running", &[("Started", "Task started by client")])?;
    let finding = world.finding("claim-missing", text(&alloc["ID"]))?;
    assert_mentions(
        &finding["summary"],
        &["with no claim on data", "local disk"],
    );
    assert_eq!(world.get("summary")?["health"], "down");

    world.follow(&finding["remedies"][0], &["db"])?;
    assert_eq!(world.lab.claims("data")?.len(), 1);
    world.all_well()
}

#[test]
fn a_second_reader_is_told_of_the_first() -> Result<()> {
    let (world, _) = with_volume(&["n1"], data().mode(ONE_READER))?;
    world
        .lab
        .run(&Job::consumer("first", "data").mode(ONE_READER))?;
    world
        .lab
        .submit(&Job::consumer("second", "data").mode(ONE_READER))?;
    let finding = world.finding("placement-blocked", "second")?;
    assert_mentions(
        &finding["summary"],
        &["is read by allocation", "of first on n1"],
    );

    world.follow(&finding["remedies"][0], &["first"])?;
    world.lab.running("second")?;
    world.all_well()
}

#[test]
fn a_dead_reader_bars_the_next_one() -> Result<()> {
    let (world, _) = with_volume(&["n1"], data().mode(ONE_READER))?;
    let reader = Job {
        group: slow_to_reschedule(),
        ..Job::consumer("report", "data").mode(ONE_READER)
    };
    world
        .lab
        .fleet
        .fail(&world.lab.run(&reader)?[0], "Exit Code: 1")?;
    let finding = world.finding("claim-stale", "data")?;
    assert_eq!(
        [
            &finding["severity"],
            &world.get("volumes/default/data")?["health"]
        ],
        ["critical", "down"]
    );
    world.follow(&finding["remedies"][0], &["report"])?;
    world.all_well()
}

#[test]
fn a_reader_that_fixed_the_mode_is_named_to_the_writer() -> Result<()> {
    let readers = "multi-node-reader-only";
    let capabilities = [MANY_WRITERS, readers]
        .map(|mode| json!({"AccessMode": mode, "AttachmentMode": "file-system"}));
    let (world, _) = with_volume(
        &["n1"],
        data().with(json!({"RequestedCapabilities": capabilities})),
    )?;
    world
        .lab
        .run(&Job::consumer("report", "data").mode(readers))?;
    world
        .lab
        .submit(&Job::consumer("db", "data").mode(MANY_WRITERS))?;
    let finding = world.finding("placement-blocked", "db")?;
    assert_mentions(
        &finding["summary"],
        &["held in mode multi-node-reader-only", "of report on n1"],
    );

    world.follow(&finding["remedies"][0], &["report"])?;
    world.place("db", 1)?;
    world.all_well()
}

#[test]
fn a_job_outside_its_volumes_zone_is_told_both_zones() -> Result<()> {
    let (world, instances) = with_volume(
        &["n1", "n2"],
        data().with(json!({"Topologies": [{"Segments": {"zone": "a"}}]})),
    )?;
    for (instance, zone) in instances.iter().zip(["a", "b"]) {
        world.lab.fleet.fingerprint(
            instance,
            &json!({"NodeInfo": {"AccessibleTopology": {"Segments": {"zone": zone}}}}),
        )?;
    }
    world.lab.submit(&Job::consumer("db", "data").on("n2"))?;
    let finding = world.finding("placement-blocked", "db")?;
    assert_mentions(
        &finding["summary"],
        &["data is in [zone=a], and the job may run only in [zone=b]"],
    );
    assert_mentions(
        &finding["remedies"][0],
        &["Change the datacenters or constraints of db"],
    );

    world.lab.run(&Job::consumer("db", "data").on("n1"))?;
    world.all_well()
}

#[test]
fn two_controllers_on_one_node_get_the_constraint_that_parts_them() -> Result<()> {
    let (world, _) = with_volume(&["n1"], data())?;
    let controllers = Job::plugin("disk-controller", "disk", "controller").count(2);
    world.lab.run(&controllers)?;
    let finding = world.finding_that("controller-down", "disk", |it| {
        text(&it["summary"]).contains("some share n1")
    })?;

    let file = format!(
        "job \"x\" {{\n{}\ngroup \"x\" {{\ntask \"x\" {{}}\n}}\n}}",
        text(&finding["remedies"][0]["snippet"])
    );
    let constraints = world
        .lab
        .nomad
        .put("/v1/jobs/parse", json!({"JobHCL": file}))?["Constraints"]
        .take();
    world.lab.fleet.add_nodes(&["n2"])?;
    world.place("disk-nodes", 2)?;
    world.lab.submit(&Job {
        job: json!({"Constraints": constraints}),
        ..controllers
    })?;
    world.place("disk-controller", 2)?;
    world.all_well()
}

#[test]
fn a_controller_that_attaches_nothing_is_a_warning_when_it_dies() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    let (lab, optional) = (&world.lab, json!({"RequiresControllerPlugin": false}));
    lab.submit(&Job::plugin("nfs-nodes", "nfs", "node"))?;
    lab.submit(&Job {
        group: slow_to_reschedule(),
        ..Job::plugin("nfs-controller", "nfs", "controller")
    })?;
    let start = |job: &str| {
        let alloc = lab.allocations(job)?.remove(0);
        lab.fleet
            .report(&alloc, "running", &[("Started", "Task started by client")])?;
        lab.fleet.fingerprint(&alloc, &optional).map(|()| alloc)
    };
    start("nfs-nodes")?;
    lab.register(&Volume::new("data", "nfs"))?;
    let controller = start("nfs-controller")?;
    world.all_well()?;

    lab.fleet.fail(&controller, "Exit Code: 1")?;
    let finding = world.finding("controller-down", "nfs")?;
    assert_eq!(finding["severity"], "warning");
    assert_mentions(&finding["summary"], &["Mounts and releases go on"]);
    assert_eq!(lab.run(&Job::consumer("db", "data"))?.len(), 1);
    assert_eq!(world.get("summary")?["health"], "degraded");

    world.succeed("evaluate-job", "nfs-controller", &["nfs-controller"])?;
    world.all_well()
}

#[test]
fn a_volume_named_twice_and_a_plugin_scaled_to_nothing_are_no_trouble() -> Result<()> {
    let (world, _) = with_volume(&["n1"], data())?;
    let again = json!({"Volumes": {"again": {
        "Name": "again", "Type": "csi", "Source": "data", "AccessMode": "single-node-writer", "AttachmentMode": "file-system",
    }}});
    world.lab.run(&Job {
        group: again,
        ..Job::consumer("db", "data")
    })?;
    // Older versions read a count of 0 in a system job as 1.
    if world.lab.options.minor_version() >= 9 {
        world.lab.run(&Job::plugin("idle-nodes", "idle", "node"))?;
        world.lab.nomad.put(
            "/v1/job/idle-nodes/scale",
            json!({"Count": 0, "Target": {"Group": "main"}}),
        )?;
        world.until("plugins/idle", |plugin| {
            world.lab.fleet.tend("idle-nodes").is_ok() && plugin["health"] == "stopped"
        })?;
    }
    let check = world.run(&["check", "--grace", "0s"])?;
    assert_eq!(check.code, 0, "{}", check.out);
    Ok(())
}

#[test]
fn a_failed_unmount_is_not_put_down_to_a_namesake_that_is_in_use() -> Result<()> {
    let (world, _) = with_volume(&["n1"], data())?;
    let lab = &world.lab;
    lab.register(&data().in_namespace("shop"))?;
    lab.run(&Job::consumer("cart", "data").in_namespace("shop"))?;
    let leaving = lab.run(&Job::consumer("db", "data"))?.remove(0);
    world.all_well()?;
    lab.stop("db", false)?;
    lab.fleet.report(
        &leaving,
        "complete",
        &[("Killed", "Task successfully killed")],
    )?;
    lab.fleet
        .report_unmount(&leaving, &json!("data"), Some("device is busy"))?;

    assert_eq!(
        world.finding("unmount-failed", "data")?["subject"]["namespace"],
        "default"
    );
    assert_eq!(world.get("findings?q=unmount-failed")?["total"], 1);
    assert_eq!(world.get("volumes/shop/data")?["health"], "healthy");
    lab.fleet.finish(&leaving)?;
    world.all_well()
}
