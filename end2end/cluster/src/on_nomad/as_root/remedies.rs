//! Remedies that take a real client. Each test does what is printed, and sees the finding clear.

use std::fs;

use lab::FileSystem;

use super::{failed_mount, run_all};
use crate::world::*;

fn mounting() -> Job {
    Job {
        mounts: Some(FileSystem::Ext4),
        ..Job::plugin("disk-nodes", "disk", "node")
    }
}

#[test]
fn a_volume_in_use_is_grown_as_printed_and_one_that_is_deleted_is_not_offered_for_a_restore()
-> Result<()> {
    let lab = Cluster::real(&["n1"])?;
    let proxy = Proxy::start(&lab.nomad.url)?;
    let world = World {
        csiwatch: Csiwatch::watch(&proxy.url, &["--grace", "1s", "--provider-interval", "5s"])?,
        proxy,
        lab,
    };
    let (lab, list) = (&world.lab, world.lab.folder().join("plugins/disk.list"));
    fs::write(lab.folder().join("plugins/disk.provisions"), "")?;
    fs::write(&list, "ext-db\next-kept\next-deleted\n")?;
    run_all(
        lab,
        &[
            mounting(),
            Job::plugin("disk-controller", "disk", "controller"),
        ],
    )?;
    lab.nomad
        .put("/v1/namespace/prod", json!({"Name": "prod"}))?;
    let create = json!({"command": "nomad volume create -namespace prod VOLUME_FILE"});
    for id in ["db", "kept", "deleted"] {
        world.follow_with(&create, &volume_file(id, r#"capacity_min = "1GiB""#))?;
    }
    lab.run(&Job::consumer("db", "db").in_namespace("prod"))?;
    lab.fill("n1", "db", 90)?;
    let filling = world.finding("volume-filling", "db")?;
    world.follow_with(
        &filling["remedies"][1],
        &volume_file("db", text(&filling["remedies"][0]["snippet"])),
    )?;
    let volumes = world.until("volumes?q=db", |page| {
        page["items"][0]["capacity_bytes"] == 2_u64 << 30
    })?;
    assert_eq!(each(&volumes["items"], "namespace"), ["prod"]);

    world.until("volumes/prod/deleted", |volume| {
        volume["provider"].is_object()
    })?;
    // csiwatch notes every five seconds which disks are listed, and nothing shows that it has.
    std::thread::sleep(std::time::Duration::from_secs(11));
    world.await_stored()?;
    fs::write(&list, "ext-db\next-kept\n")?;
    world.nomad("nomad volume deregister -namespace prod kept")?;
    world.nomad("nomad volume delete -namespace prod deleted")?;
    world.until("saved/volumes?sort=id", |page| {
        each(&page["items"], "disk") == ["deleted", "kept"]
    })?;
    let page = |id: &str| {
        anyhow::Ok(
            world
                .csiwatch
                .api
                .fetch(&format!("/volumes/prod/{id}"))?
                .body,
        )
    };
    assert_mentions(page("kept")?, &[">Deregistered<", "restore-volume"]);
    assert!(page("deleted")?.contains(">Deleted<") && !page("deleted")?.contains("restore-volume"));
    let plan = world
        .post(
            "plans",
            json!({"action": "restore-volume", "namespace": "prod", "id": "deleted"}),
        )?
        .json();
    assert_eq!(each(&plan["blockers"], "code"), ["disk-deleted"]);
    Ok(())
}

#[test]
fn a_task_that_cannot_use_its_volume_is_told_why() -> Result<()> {
    let world = World::around(Cluster::real(&["n1"])?, "1s")?;
    let lab = &world.lab;
    lab.run(&Job {
        node_only: true,
        ..mounting()
    })?;
    ["data", "raw"]
        .iter()
        .try_for_each(|id| lab.register(&Volume::new(id, "disk")))?;
    let _probe = world.probe("n1")?;

    let job = Job {
        group: slow_to_reschedule(),
        ..Job::consumer("script", "raw")
    };
    let unasked = failed_mount(
        &world,
        &Job {
            task: json!({"Driver": "raw_exec"}),
            ..job.clone()
        },
    )?;
    assert_mentions(&unasked["summary"], &["no claim was asked for"]);
    assert_mentions(&unasked["remedies"][0], &["such as docker or exec"]);
    lab.run(&job)?;
    world.all_well()?;

    let script = "while [ -w /data ]; do /bin/sleep 1; done; exit 1";
    let restarts =
        json!({"Attempts": 100, "Interval": 3_600e9 as i64, "Delay": 5e9 as i64, "Mode": "delay"});
    let (task, group) = (
        json!({"Config": {"args": ["-c", script], "cap_drop": ["all"]}}),
        json!({"RestartPolicy": restarts}),
    );
    lab.run(&Job {
        writes: true,
        task,
        group,
        ..Job::consumer("db", "data")
    })?;
    // The test plugin opens a disk to all, which a real one does not.
    fs::set_permissions(
        lab.mount("n1", "data")?,
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )?;
    let down = world.finding_that("job-down", "db", |it| it["severity"] == "warning")?;
    assert_mentions(
        &down["summary"],
        &["may not write to data", "runs as nobody"],
    );
    std::os::unix::fs::chown(lab.mount("n1", "data")?, Some(65_534), None)?;
    lab.running("db")?;
    world.all_well()
}

#[test]
fn a_dead_agent_on_a_live_host_is_started() -> Result<()> {
    let world = World::around(Cluster::real(&["n1"])?, "1s")?;
    world.lab.run(&Job {
        node_only: true,
        ..mounting()
    })?;
    world.lab.register(&Volume::new("data", "disk"))?;
    world.lab.run(&Job {
        writes: true,
        ..Job::consumer("db", "data")
    })?;
    let _probe = world.probe("n1")?;
    world.lab.kill_agent("n1")?;
    let node = world.lab.node_id("n1")?;
    let down = world.finding_that("node-down", &node, |it| {
        text(&it["summary"]).contains("Its host is up")
    })?;
    assert_eq!(
        remedy(&down, "start the Nomad agent")["command"],
        "sudo systemctl start nomad"
    );
    assert!(
        !each(&down["remedies"], "action").contains(&"detach-volume"),
        "{down}"
    );
    world.lab.start_agent("n1")?;
    world.cleared("node-down")
}

#[test]
fn namesakes_on_one_node_are_critical_only_where_they_share_a_staging_path() -> Result<()> {
    let world = World::around(Cluster::real(&["n1"])?, "1s")?;
    world.lab.run(&Job {
        node_only: true,
        ..mounting()
    })?;
    for (namespace, job) in [("prod", "db"), ("default", "trial")] {
        world
            .lab
            .register(&Volume::new("data", "disk").in_namespace(namespace))?;
        world
            .lab
            .run(&Job::consumer(job, "data").in_namespace(namespace))?;
    }
    if world.lab.options.minor_version() < 8 {
        let shared = world.finding("staging-path-shared", "data")?;
        assert_eq!(shared["severity"], "critical");
        assert_mentions(
            &shared["summary"],
            &["namespace prod", "namespace default", "1.8.0"],
        );
        world.follow(&shared["remedies"][0], &[])?;
    }
    world.until("volumes/prod/data", |volume| {
        volume["claims"][0]["state"] == "live"
    })?;
    world.all_well()
}

#[test]
fn a_probe_that_fails_a_second_time_is_timed_from_then() -> Result<()> {
    let world = World::around(Cluster::real(&["n1"])?, "1s")?;
    world.lab.run(&Job {
        node_only: true,
        ..Job::plugin("disk-nodes", "disk", "node")
    })?;
    world.until("plugins/disk", |plugin| plugin["health"] == "healthy")?;
    world.all_well()?;
    for _ in 0..2 {
        let began = jiff::Timestamp::now();
        world.lab.fault("disk.Probe", Some("fail"))?;
        let since: jiff::Timestamp =
            text(&world.finding("node-plugin-down", "disk")?["since"]).parse()?;
        assert!(since >= began, "{since} is before {began}");
        world.lab.fault("disk.Probe", None)?;
        world.all_well()?;
    }
    Ok(())
}
