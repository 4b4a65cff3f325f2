//! A probe on real mounts, under tasks that write to them.

use std::fs;

use lab::{FileSystem, Signal};

use super::probe_job::run_shipped_job;
use super::run_all;
use crate::world::*;

fn plugin() -> Job {
    Job {
        node_only: true,
        mounts: Some(FileSystem::Ext4),
        ..Job::plugin("disk-nodes", "disk", "node")
    }
}

fn writer(id: &str) -> Job {
    Job {
        writes: true,
        ..Job::consumer(&id.replace(' ', "-"), id)
    }
}

/// Each volume with a job of its ID that writes to it.
fn run_writers(world: &World, volumes: &[(&str, &str)]) -> Result<()> {
    for (id, file_system) in volumes {
        world.lab.register(
            &Volume::new(id, "disk").with(json!({"Context": {"file_system": file_system}})),
        )?;
    }
    run_all(
        &world.lab,
        &volumes.iter().map(|(id, _)| writer(id)).collect::<Vec<_>>(),
    )?;
    volumes
        .iter()
        .try_for_each(|(id, _)| mount_in(world, id, "ok").map(drop))
}

/// Waits for that state of a volume's first mount, with its task's process. Returns the volume.
fn mount_in(world: &World, volume: &str, state: &str) -> Result<Value> {
    world.until(&format!("volumes/default/{}", lab::escape(volume)), |it| {
        it["verified"] == true
            && it["mounts"][0]["state"] == state
            && it["mounts"][0]["processes"][0]["name"] == "sh"
    })
}

fn replacement(finding: &Value) -> &str {
    let remedy = finding["remedies"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["action"] == "replace-allocation");
    text(&remedy.unwrap()["target"]["id"])
}

#[test]
fn each_kind_of_broken_mount_is_found_beside_one_that_hangs_and_is_cured() -> Result<()> {
    let world = World::around(Cluster::real(&["n1"])?, "0s")?;
    let (lab, probe) = (&world.lab, world.probe("n1")?);
    lab.run(&plugin())?;
    run_writers(
        &world,
        &[
            ("ext4", "ext4"),
            ("xfs", "xfs"),
            ("dead", "fuse"),
            ("hung", "fuse"),
            ("lost mount", "ext4"),
        ],
    )?;
    world.until("volumes/default/dead", |it| {
        it["usage"]["source"] == "probe" && it["mounts"][0]["fs_type"] == "fuse"
    })?;

    // First, because the tool for it looks at every mount.
    lab.damage("n1", "xfs")?;
    lab.signal_fuse("n1", "hung", Signal::STOP)?;
    assert_eq!(mount_in(&world, "hung", "hung")?["health"], "down");
    lab.damage("n1", "ext4")?;
    lab.signal_fuse("n1", "dead", Signal::KILL)?;
    lab.unmount(&lab.mounts("n1", "lost mount")[1..])?;
    for (volume, state) in [
        ("ext4", "read-only"),
        ("xfs", "failing"),
        ("dead", "failing"),
        ("lost mount", "missing"),
    ] {
        assert_eq!(
            mount_in(&world, volume, state)?["health"],
            "down",
            "{volume}"
        );
    }
    let once = Ran::from(lab.probe_command("n1")?.arg("--once").output()?).out;
    assert_mentions(
        &once,
        &[
            "read-only ext4: allocation",
            "hung      hung:",
            "Transport endpoint is not connected",
            "(sh)",
        ],
    );

    // A new probe knows nothing of what the old one saw, and must find the same.
    drop(probe);
    let _probe = world.probe("n1")?;
    let checked = world.run(&["check", "--json"])?.json();
    let codes = each(&checked["findings"], "code");
    assert_eq!(
        ["mount-broken", "mount-missing"]
            .map(|code| codes.iter().filter(|it| **it == code).count()),
        [4, 1],
        "{checked}"
    );

    lab.signal_fuse("n1", "hung", Signal::CONT)?;
    let missing = world.finding("mount-missing", "lost mount")?;
    assert_mentions(&missing["summary"], &["still has the disk"]);
    let mut repairs = vec![world.start("replace-allocation", replacement(&missing))?];
    for (volume, words) in [
        ("ext4", "e2fsck -fn /dev/loop"),
        ("xfs", "xfs_repair -n /dev/loop"),
        ("dead", "not connected"),
    ] {
        let broken = world.finding("mount-broken", volume)?;
        assert_mentions(&broken, &[words]);
        repairs.push(world.start("replace-allocation", replacement(&broken))?);
    }
    for repair in repairs {
        let run = world.outcome(&repair, &[])?;
        assert_eq!(run["state"], "succeeded", "{run}");
    }
    // The new mount works, and the disk remembers its error.
    mount_in(&world, "ext4", "ok")?;
    world.follow(&world.finding("fsck-needed", "ext4")?["remedies"][0], &[])?;
    world.all_well()?;

    let instance = lab.running("disk-nodes")?.remove(0);
    lab.nomad.put(
        &format!("/v1/client/allocation/{}/restart", text(&instance["ID"])),
        json!({}),
    )?;
    world.finding_that("mount-broken", "dead", |it| {
        text(&it["summary"]).contains("restarted under it")
    })?;
    mount_in(&world, "xfs", "ok").map(drop)
}

#[test]
fn a_process_on_a_lost_node_blocks_by_name_and_a_clean_host_needs_no_vouching() -> Result<()> {
    let lab = Cluster::start(Options {
        clients: vec!["n1".into(), "n2".into()],
        keeps_dead_claims: true,
        ..Options::default()
    })?;
    let world = World::around(lab, "1s")?;
    let (lab, probe, _other) = (&world.lab, world.probe("n1")?, world.probe("n2")?);
    lab.run(&plugin())?;
    let n2 = format!("/v1/node/{}/eligibility", lab.node_id("n2")?);
    lab.nomad.put(&n2, json!({"Eligibility": "ineligible"}))?;
    run_writers(&world, &[("db", "ext4"), ("web", "ext4")])?;
    lab.nomad.put(&n2, json!({"Eligibility": "eligible"}))?;
    let pid = world.get("volumes/default/db")?["mounts"][0]["processes"][0]["pid"].to_string();

    lab.kill_agent("n1")?;
    world.finding("claim-stale", "db")?;
    for (action, id) in [
        ("detach-volume", "db"),
        ("detach-volume", "web"),
        ("force-deregister-volume", "db"),
        ("purge-job", "db"),
    ] {
        assert_mentions(
            world.blockers(action, id)?,
            &[
                "still-mounted",
                &format!("process {pid} (sh)"),
                &format!("kill -KILL {pid}"),
            ],
        );
    }
    let by_hand = world.run(&[
        "fix",
        "detach-volume",
        "db",
        "--confirm",
        "db",
        "--acknowledge",
        "holder-has-stopped",
    ])?;
    assert_eq!((by_hand.code, world.proxy.writes().len()), (1, 0));
    assert_mentions(by_hand.out, &[&format!("process {pid} (sh) has db")]);

    // The host's table is empty and the probe is new, while the task still writes.
    lab.unmount(&lab.mounts("n1", "db"))?;
    drop(probe);
    let _probe = world.probe("n1")?;
    world.until("volumes/default/db", |it| {
        it["mounts"].as_array().is_some_and(|all| all.len() == 1)
    })?;
    assert_mentions(
        world.blockers("force-deregister-volume", "db")?,
        &["still-mounted", &format!("process {pid} (sh)")],
    );
    lab.kill_task("db", "n1")?;
    world.until("volumes/default/db", |it| {
        it["claims"][0]["may_be_writing"] == false
    })?;
    let purge = world.plan("purge-job", "db")?;
    assert_eq!(
        (&purge["allowed"], &purge["acknowledgements"]),
        (&json!(true), &json!([])),
        "{purge}"
    );
    assert_mentions(
        &purge["affected"],
        &["UTC the probe on n1 saw that the kernel has released db"],
    );

    // Nomad itself asks nobody.
    lab.register(&Volume::new("unrelated", "disk"))?;
    wait_until("the release", || {
        Ok(!lab.nomad.get("/v1/volume/csi/web")?["Allocations"]
            .to_string()
            .contains("\"lost\""))
    })?;
    ["db", "web"].iter().try_for_each(|job| lab.evaluate(job))?;
    let both = world.finding_that("two-writers-possible", "web", |it| {
        text(&it["summary"]).contains("Two nodes have web now")
    })?;
    assert_mentions(
        &world.effect("mounted-twice", "web", &both)?["summary"],
        &["on n1 and n2 at once"],
    );
    assert_mentions(
        world.blockers("confirm-stopped", "web")?,
        &["still-mounted"],
    );
    assert_eq!(mount_in(&world, "db", "ok")?["health"], "healthy");
    assert!(
        world
            .findings()?
            .iter()
            .all(|it| it["severity"] == "info" || it["subject"]["id"] != "db")
    );

    lab.kill_task("web", "n1")?;
    let left = world.finding_that("mount-leftover", "web", |it| it["severity"] == "warning")?;
    let mounts = lab.mounts("n1", "web");
    assert_eq!(
        text(&left["remedies"][0]["command"]),
        format!(
            "sudo umount {} {}",
            mounts[1].display(),
            mounts[0].display()
        )
    );
    lab.unmount(&mounts)?;
    world.cleared("mounted-twice")?;
    world.finding_that("two-writers-possible", "web", |it| {
        text(&it["summary"]).contains("both ran from")
    })?;
    world.succeed("confirm-stopped", "web", &[])?;
    world.cleared("two-writers-possible")
}

#[test]
fn the_shipped_job_names_a_stuck_process_and_sees_a_drain_to_its_last_unmount() -> Result<()> {
    let world = World::around(Cluster::real(&["n1"])?, "1s")?;
    let (lab, node) = (&world.lab, format!("nodes/{}", world.lab.node_id("n1")?));
    run_shipped_job(&world)?;
    lab.run(&plugin())?;
    world.until(&node, |it| {
        it["probe"]["reporting"] == true && it["probe"]["sees_processes"] == true
    })?;
    run_writers(&world, &[("db", "ext4"), ("old", "ext4")])?;

    // A failed unmount leaves a mount that Nomad has forgotten.
    lab.fault("disk.NodeUnpublishVolume", Some("fail"))?;
    lab.stop("old", false)?;
    let failed = world.finding("unmount-failed", "old")?;
    wait_until("the release", || Ok(lab.claims("old")?.is_empty()))?;
    world.effect("mount-leftover", "old", &failed)?;
    assert_mentions(
        world.blockers("drain-node", "n1")?,
        &["still-mounted", "sudo umount"],
    );
    assert_mentions(
        world.csiwatch.api.fetch(&format!("/{node}"))?.body,
        &["The probe sees "],
    );
    lab.unmount(&lab.mounts("n1", "old"))?;
    lab.fault("disk.NodeUnpublishVolume", None)?;
    world.all_well()?;

    let once = json!({"RestartPolicy": {"Attempts": 0, "Mode": "fail"}, "ReschedulePolicy": {"Attempts": 0, "Unlimited": false}});
    lab.register(&Volume::new("stuck", "disk"))?;
    let holder = lab
        .run(&Job {
            group: once,
            poststop: true,
            ..writer("stuck")
        })?
        .remove(0);
    lab.kill_task("stuck", "n1")?;
    wait_for("the poststop task", || {
        let tasks = &lab.allocations("stuck")?[0]["TaskStates"];
        ensure!(tasks["after"]["State"] == "running", "{tasks}");
        Ok(())
    })?;
    let names_its_shell = |it: &Value| {
        let pid = text(&it["remedies"][0]["command"])
            .split(' ')
            .nth(3)
            .unwrap_or("none");
        fs::read_to_string(format!("/proc/{pid}/environ"))
            .is_ok_and(|it| it.contains(text(&holder["ID"])))
    };
    let stuck = world.finding_that("alloc-stuck-stopping", text(&holder["ID"]), names_its_shell)?;
    assert_mentions(&stuck, &["(sh) runs", "On n1 (127.0.0.1), end process"]);
    // The first process of a container takes no notice of a signal that it does not handle.
    assert_mentions(&stuck["remedies"][0]["command"], &["sudo kill -TERM"]);
    let command = text(&stuck["remedies"][1]["command"])
        .strip_prefix("sudo ")
        .unwrap();
    ensure!(
        std::process::Command::new("/bin/sh")
            .args(["-c", command])
            .status()?
            .success()
    );
    world.cleared("alloc-stuck-stopping")?;
    world.succeed("stop-job", "stuck", &[])?;
    world.until("volumes/default/stuck", |it| {
        it["claims"] == json!([]) && it["mounts"] == json!([])
    })?;

    let drained = world.succeed("drain-node", "n1", &[])?;
    assert_eq!(drained["acknowledgements"], json!([]));
    assert_mentions(&drained["affected"], &["the probe on n1 saw db mounted"]);
    assert_eq!(lab.mounts("n1", "db").len(), 0);
    wait_until("the probe to stop", || {
        Ok(lab.allocations("csiwatch-probe")?[0]["ClientStatus"] == "complete")
    })
}

#[test]
fn neither_a_drivers_own_layout_nor_a_data_folder_that_is_a_bind_mount_hides_a_disk() -> Result<()>
{
    let lab = Cluster::start(Options {
        clients: vec!["n2".into()],
        keeps_dead_claims: true,
        ..Options::default()
    })?;
    // Each of n1's mounts then has a second path, below `big`.
    let big = lab.machine("big", "")?;
    let paths = [
        &*big.folder("")?,
        &big.folder("nomad")?,
        &big.folder("../n1")?,
    ];
    big.run(
        "mount --bind $1 $1; mount --make-shared $1; mount --bind $2 $3",
        &paths,
    )?;
    lab.add_clients(&["n1".into()])?;
    let world = World::around(lab, "1s")?;
    let lab = &world.lab;
    lab.run(&plugin())?;
    lab.register(
        &Volume::new("rbd", "disk").with(json!({"Context": {"stages_below": "0001-ceph"}})),
    )?;
    lab.register(&Volume::new("db", "disk"))?;
    run_all(lab, &[writer("rbd").on("n1"), writer("db").on("n1")])?;
    let usage =
        world.until("volumes/default/rbd", |it| it["usage"]["source"] == "nomad")?["usage"].take();
    assert_eq!(usage["shared"], false);

    let _probes = [world.probe("n1")?, world.probe("n2")?];
    assert_eq!(
        mount_in(&world, "rbd", "ok")?["mounts"]
            .as_array()
            .map(Vec::len),
        Some(1)
    );
    lab.fault("disk.n1.NodeUnstageVolume", Some("skip"))?;
    lab.stop("rbd", false)?;
    let left = world.finding("mount-leftover", "rbd")?;
    assert_mentions(
        &left["remedies"][0]["command"],
        &["sudo umount", "/0001-ceph"],
    );
    assert_mentions(world.blockers("drain-node", "n1")?, &["still-mounted"]);
    lab.run(&writer("rbd").on("n2"))?;
    world.finding("mounted-twice", "rbd")?;

    let pid = mount_in(&world, "db", "ok")?["mounts"][0]["processes"][0]["pid"].to_string();
    lab.kill_agent("n1")?;
    world.finding("claim-stale", "db")?;
    lab.unmount(&lab.mounts("n1", "db"))?;
    world.until("volumes/default/db", |it| {
        it["mounts"].as_array().is_some_and(|all| all.len() == 1)
    })?;
    let blockers = world.blockers("force-deregister-volume", "db")?;
    assert_mentions(blockers, &["still-mounted", &format!("process {pid} (sh)")]);
    Ok(())
}

#[test]
fn the_probe_does_not_keep_a_plugin_from_unmounting_what_hangs() -> Result<()> {
    let world = World::around(Cluster::real(&["n1"])?, "0s")?;
    let (lab, _probe) = (&world.lab, world.probe("n1")?);
    lab.run(&Job {
        mounts: Some(FileSystem::Fuse),
        ..plugin()
    })?;
    lab.register(&Volume::new("data", "disk"))?;
    lab.run(&Job::consumer("db", "data"))?;
    world.until("volumes/default/data", |it| it["verified"] == true)?;
    lab.signal_fuse("n1", "data", Signal::STOP)?;
    world.finding("mount-broken", "data")?;

    // The unmount comes just while a call of the probe's waits.
    wait_until("a call that hangs", || Ok(lab.probe_is_asking()))?;
    lab.stop("db", false)?;
    let unmounts = || {
        lab.plugin_calls()
            .into_iter()
            .filter(|call| call.contains("NodeUnpublishVolume"))
    };
    wait_until("the unmount", || Ok(unmounts().next().is_some()))?;
    assert_eq!(
        unmounts().collect::<Vec<_>>(),
        ["disk n1 NodeUnpublishVolume ext-default-data ok"]
    );
    // Nomad itself looks at the staging mount before it has that unmounted, and hangs there.
    lab.signal_fuse("n1", "data", Signal::CONT)?;
    wait_until("the release", || {
        Ok(lab.claims("data")?.is_empty() && lab.mounts("n1", "data").is_empty())
    })?;
    world.all_well()
}
