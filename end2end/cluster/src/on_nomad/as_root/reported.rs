//! Mounts that fail or hang as operators have reported. Each test does what the first remedy leads to.

use super::{failed_mount, run_all};
use crate::world::*;

/// Plugin `disk` with a controller on n1, and these volumes. Returns the controller too.
fn with_controller(volumes: &[&str]) -> Result<(World, Value)> {
    let world = World::around(Cluster::real(&["n1"])?, "1s")?;
    run_all(
        &world.lab,
        &[
            Job::plugin("disk-nodes", "disk", "node"),
            Job::plugin("disk-controller", "disk", "controller"),
        ],
    )?;
    volumes
        .iter()
        .try_for_each(|id| world.lab.register(&Volume::new(id, "disk")))?;
    let controller = world.lab.running("disk-controller")?.remove(0);
    Ok((world, controller))
}

fn consumer(id: &str, volume: &str) -> Job {
    Job {
        group: slow_to_reschedule(),
        ..Job::consumer(id, volume)
    }
}

fn submit(world: &World, job: &Job) -> Result<String> {
    world.lab.submit(job)?;
    Ok(text(&world.lab.allocations(&job.id)?[0]["ID"]).into())
}

#[test]
fn an_attach_that_is_refused_or_fails_leads_to_the_controllers_log() -> Result<()> {
    let (world, controller) = with_controller(&["data", "logs"])?;
    world
        .lab
        .fault("disk.ControllerPublishVolume", Some("refuse"))?;
    let waiting = submit(&world, &consumer("db", "data"))?;
    let stalled = world.finding_that("mount-stalled", &waiting, |it| {
        text(&it["summary"]).contains("holds its claim")
    })?;
    assert_mentions(
        &stalled["summary"],
        &["Job db waits for data", "stuck in the attach or the mount"],
    );
    assert_eq!(stalled["remedies"][0]["target"]["id"], controller["ID"]);
    assert_eq!(world.run(&["check"])?.code, 2);
    world.lab.fault("disk.ControllerPublishVolume", None)?;
    world.lab.running("db")?;
    world.all_well()?;

    world
        .lab
        .fault("disk.ControllerPublishVolume", Some("fail"))?;
    let failed = failed_mount(&world, &consumer("shipper", "logs"))?;
    assert_mentions(
        &failed["summary"],
        &["the controller failed to attach the disk"],
    );
    assert_eq!(failed["remedies"][0]["target"]["id"], controller["ID"]);
    world.lab.fault("disk.ControllerPublishVolume", None)?;
    // Older versions keep the claim of an attach that failed.
    if world.lab.options.minor_version() < 6 {
        world.finding_that("mount-failed", text(&failed["subject"]["id"]), |it| {
            each(&it["remedies"], "action").contains(&"detach-volume")
        })?;
        world.succeed("detach-volume", "logs", &[])?;
    } else {
        world.succeed("evaluate-job", "shipper", &[])?;
    }
    world.all_well()
}

#[test]
fn failed_mounts_are_explained_by_what_differs_and_outlast_a_dead_job() -> Result<()> {
    let world = World::around(Cluster::real(&["n1"])?, "1s")?;
    let lab = &world.lab;
    lab.run(&Job {
        node_only: true,
        ..Job::plugin("disk-nodes", "disk", "node")
    })?;
    let whole = |id| Volume::new(id, "disk").with(json!({"Context": {"share": "/export"}}));
    [whole("web"), whole("backup"), Volume::new("data", "disk")]
        .iter()
        .try_for_each(|it| lab.register(it))?;
    lab.fault("disk.NodePublishVolume", Some("needs-context"))?;
    lab.run(&Job::consumer("web", "web"))?;
    let failed = failed_mount(&world, &consumer("db", "data"))?;
    assert!(failed["caused_by"].is_null(), "{failed}");
    assert_mentions(
        &failed["evidence"],
        &["data lacks context share, unlike web", "is a guess"],
    );
    assert_mentions(&failed["remedies"][0], &["Register data again"]);
    wait_until("the release", || Ok(lab.claims("data")?.is_empty()))?;
    lab.register(&whole("data"))?;
    world.succeed("evaluate-job", "db", &[])?;
    world.all_well()?;

    lab.fault("disk.NodePublishVolume", Some("fail"))?;
    let backup = Job {
        job: json!({"Type": "sysbatch"}),
        task: json!({"Config": {"args": ["1"]}}),
        ..Job::consumer("backup", "backup")
    };
    let run = submit(&world, &backup)?;
    wait_until("its end", || {
        Ok(lab.nomad.get("/v1/job/backup")?["Status"] == "dead")
    })?;
    world.finding_that("mount-failed", &run, |it| {
        it["remedies"]
            .to_string()
            .contains("submit backup with a change to a task")
    })?;
    lab.fault("disk.NodePublishVolume", None)?;
    lab.submit(&Job {
        task: json!({"Config": {"args": ["2"]}}),
        ..backup
    })?;
    wait_until("a good run", || {
        Ok(lab
            .allocations("backup")?
            .iter()
            .any(|it| it["ClientStatus"] == "complete"))
    })?;
    world.all_well()?;

    // This plugin answers every publish, and makes no directory.
    lab.register(&whole("files"))?;
    let mut files = Job {
        writes: true,
        ..consumer("files", "files")
    };
    files.group["RestartPolicy"] = json!({"Attempts": 0, "Mode": "fail"});
    let failed = failed_mount(&world, &files)?;
    assert_mentions(
        &failed["summary"],
        &["could not mount files", "the task found no mount"],
    );
    assert_mentions(&failed["evidence"][0]["quote"], &["per-alloc"]);
    assert_mentions(&failed["remedies"], &["stage_publish_base_dir"]);
    wait_until("the release", || Ok(lab.claims("files")?.is_empty()))?;
    let mounting = Job {
        node_only: true,
        mounts: Some(lab::FileSystem::Ext4),
        ..Job::plugin("disk-nodes", "disk", "node")
    };
    lab.submit(&mounting)?;
    world.until("plugins/disk", |plugin| {
        let newest = lab.allocations("disk-nodes").unwrap().pop().unwrap();
        plugin["health"] == "healthy"
            && newest["JobVersion"] == 1
            && plugin["nodes"]["instances"][0]["allocation"]["id"] == newest["ID"]
    })?;
    world.succeed("evaluate-job", "files", &[])?;
    world.cleared("mount-failed")
}

#[test]
fn a_plugin_that_restarts_for_ever_is_timed_from_its_first_failure() -> Result<()> {
    let world = World::around(Cluster::real(&["n1"])?, "30s")?;
    let lab = &world.lab;
    let good = Job {
        node_only: true,
        ..Job::plugin("disk-nodes", "disk", "node")
    };
    lab.run(&good)?;
    lab.register(&Volume::new("data", "disk"))?;
    world.all_well()?;
    // Each life is far shorter than the grace period.
    let second = 1_000_000_000_i64;
    lab.submit(&Job {
        task: json!({"Config": {"command": "/bin/sleep", "args": ["4"]}}),
        group: json!({"RestartPolicy": {"Attempts": 100, "Interval": 600 * second, "Delay": 2 * second}}),
        ..good
    })?;
    let finding = world.finding_that("node-plugin-down", "disk", |it| {
        it["severity"] == "critical"
    })?;
    assert_mentions(
        &finding["summary"],
        &["It began with version 1 of disk-nodes"],
    );
    wait_until("a check that remembers nothing", || {
        Ok(world.check_afresh(&["--grace", "30s"])?.code == 2)
    })?;

    let revert = &finding["remedies"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| !text(&it["command"]).contains("alloc logs"))
        .unwrap();
    assert_mentions(revert, &["nomad job revert"]);
    world.follow(revert, &[])?;
    world.all_well()
}

#[test]
fn a_controller_on_an_ineligible_node_is_blamed_only_where_nomad_shuns_it() -> Result<()> {
    let world = World::around(Cluster::real(&["n1", "n2"])?, "1s")?;
    let lab = &world.lab;
    run_all(
        lab,
        &[
            Job::plugin("disk-nodes", "disk", "node"),
            Job::plugin("disk-controller", "disk", "controller").on("n2"),
        ],
    )?;
    lab.register(&Volume::new("data", "disk"))?;
    lab.nomad.put(
        &format!("/v1/node/{}/eligibility", lab.node_id("n2")?),
        json!({"Eligibility": "ineligible"}),
    )?;
    if lab.options.minor_version() < 6 {
        let finding = world.finding_that("controller-down", "disk", |it| {
            text(&it["summary"]).contains("n2, which is ineligible")
        })?;
        world.follow(&finding["remedies"][0], &[])?;
    }
    lab.run(&Job::consumer("db", "data").on("n1"))?;
    world.all_well()
}
