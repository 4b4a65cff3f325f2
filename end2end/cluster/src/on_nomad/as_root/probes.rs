//! A probe on real mounts, under tasks that write to them.

use std::fs;

use lab::{FileSystem, Signal};

use super::probe_job::run_shipped_job;
use super::run_all;
use crate::support::*;

fn plugin() -> Job {
    Job::disk_nodes().node_only().mounting(FileSystem::Ext4)
}

fn writer(id: &str) -> Job {
    Job::consumer(&id.replace(' ', "-"), id).writing()
}

/// Registers each volume with that file system, and runs a job of the same ID that writes to it.
fn run_writers(env: &TestEnv, volumes: &[(&str, &str)]) -> Result<()> {
    for (id, file_system) in volumes {
        env.lab.register(
            &Volume::new(id, "disk").with(json!({"Context": {"file_system": file_system}})),
        )?;
    }
    run_all(
        &env.lab,
        &volumes.iter().map(|(id, _)| writer(id)).collect::<Vec<_>>(),
    )?;
    for (id, _) in volumes {
        await_mount_state(env, id, "ok")?;
    }
    Ok(())
}

/// Waits for that state of a volume's first mount, with its task's process. Returns the volume.
fn await_mount_state(env: &TestEnv, volume: &str, state: &str) -> Result<Value> {
    env.get_until(&format!("volumes/default/{}", lab::escape(volume)), |it| {
        it["verified"] == true
            && it["mounts"][0]["state"] == state
            && it["mounts"][0]["processes"][0]["name"] == "sh"
    })
}

/// The ID of the allocation that the finding advises to replace.
fn allocation_to_replace(finding: &Value) -> &str {
    let remedy = finding["remedies"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["action"] == "replace-allocation");
    text(&remedy.unwrap()["target"]["id"])
}

#[test]
fn each_kind_of_broken_mount_is_found_beside_one_that_hangs_and_is_cured() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "0s")?;
    let lab = &env.lab;
    let probe = env.start_probe("n1")?;
    lab.run(&plugin())?;
    run_writers(
        &env,
        &[
            ("ext4", "ext4"),
            ("xfs", "xfs"),
            ("dead", "fuse"),
            ("hung", "fuse"),
            ("lost mount", "ext4"),
        ],
    )?;
    env.get_until("volumes/default/dead", |it| {
        it["usage"]["source"] == "probe" && it["mounts"][0]["fs_type"] == "fuse"
    })?;

    // The XFS is damaged before any mount hangs, because `xfs_io` looks at every mount.
    lab.host("n1").damage("xfs")?;
    lab.host("n1").signal_fuse("hung", Signal::STOP)?;
    assert_eq!(await_mount_state(&env, "hung", "hung")?["health"], "down");
    lab.host("n1").damage("ext4")?;
    lab.host("n1").signal_fuse("dead", Signal::KILL)?;
    lab.host("n1")
        .unmount(&lab.host("n1").mounts("lost mount")[1..])?;
    for (volume, state) in [
        ("ext4", "read-only"),
        ("xfs", "failing"),
        ("dead", "failing"),
        ("lost mount", "missing"),
    ] {
        assert_eq!(
            await_mount_state(&env, volume, state)?["health"],
            "down",
            "{volume}"
        );
    }
    let once = CommandOutput::from(Probe::command(lab, "n1")?.arg("--once").output()?).out;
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
    let _probe = env.start_probe("n1")?;
    let checked = env.run_csiwatch(&["check", "--json"])?.json();
    let codes = pluck(&checked["findings"], "code");
    assert_eq!(
        ["mount-broken", "mount-missing"]
            .map(|code| codes.iter().filter(|it| **it == code).count()),
        [4, 1],
        "{checked}"
    );

    lab.host("n1").signal_fuse("hung", Signal::CONT)?;
    let missing = env.await_finding("mount-missing", "lost mount")?;
    assert_mentions(&missing["summary"], &["still has the disk"]);
    // One at a time, because the next one's release could unmount under a task that is still stopping.
    let repair = |finding: &Value| -> Result<()> {
        let plan = env.start_action("replace-allocation", allocation_to_replace(finding))?;
        let run = env.await_outcome(&plan, &[])?;
        assert_eq!(run["state"], "succeeded", "{run}");
        Ok(())
    };
    repair(&missing)?;
    for (volume, words) in [
        ("ext4", "e2fsck -fn /dev/loop"),
        ("xfs", "xfs_repair -n /dev/loop"),
        ("dead", "not connected"),
    ] {
        let broken = env.await_finding("mount-broken", volume)?;
        assert_mentions(&broken, &[words]);
        repair(&broken)?;
    }
    // The new mount works, and the disk remembers its error.
    await_mount_state(&env, "ext4", "ok")?;
    env.follow_remedy(
        &env.await_finding("fsck-needed", "ext4")?["remedies"][0],
        &[],
    )?;
    env.await_healthy()?;

    let instance = lab.running("disk-nodes")?.remove(0);
    lab.nomad.put(
        &format!("/v1/client/allocation/{}/restart", text(&instance["ID"])),
        json!({}),
    )?;
    env.await_finding_that("mount-broken", "dead", |it| {
        text(&it["summary"]).contains("restarted under it")
    })?;
    await_mount_state(&env, "xfs", "ok")?;
    Ok(())
}

#[test]
fn a_process_on_a_lost_node_blocks_by_name_and_a_clean_host_needs_no_vouching() -> Result<()> {
    let lab = Cluster::start(Options {
        clients: vec!["n1".into(), "n2".into()],
        keeps_dead_claims: true,
        ..Options::default()
    })?;
    let env = TestEnv::watching(lab, "1s")?;
    let lab = &env.lab;
    let probe = env.start_probe("n1")?;
    let _other = env.start_probe("n2")?;
    lab.run(&plugin())?;
    lab.set_eligibility("n2", "ineligible")?;
    run_writers(&env, &[("db", "ext4"), ("web", "ext4")])?;
    lab.set_eligibility("n2", "eligible")?;
    let pid = env.get("volumes/default/db")?["mounts"][0]["processes"][0]["pid"].to_string();

    lab.kill_agent("n1")?;
    env.await_finding("claim-stale", "db")?;
    for (action, id) in [
        ("detach-volume", "db"),
        ("detach-volume", "web"),
        ("force-deregister-volume", "db"),
        ("purge-job", "db"),
    ] {
        let plan = env.plan(action, id)?;
        assert_eq!(plan["allowed"], false, "{plan}\n{}", json!(env.findings()?));
        assert_mentions(
            &plan["blockers"],
            &[
                "still-mounted",
                &format!("process {pid} (sh)"),
                &format!("kill -KILL {pid}"),
            ],
        );
    }
    let by_hand = env.run_csiwatch(&[
        "fix",
        "detach-volume",
        "db",
        "--confirm",
        "db",
        "--acknowledge",
        "holder-has-stopped",
    ])?;
    assert_eq!((by_hand.code, env.proxy.writes().len()), (1, 0));
    assert_mentions(by_hand.out, &[&format!("process {pid} (sh) has db")]);

    // The host's mount table is now empty and the probe is new, while the task still writes.
    lab.host("n1").unmount(&lab.host("n1").mounts("db"))?;
    drop(probe);
    let _probe = env.start_probe("n1")?;
    env.get_until("volumes/default/db", |it| {
        it["mounts"].as_array().is_some_and(|all| all.len() == 1)
    })?;
    assert_mentions(
        env.blockers_text("force-deregister-volume", "db")?,
        &["still-mounted", &format!("process {pid} (sh)")],
    );
    lab.kill_task("db", "n1")?;
    env.get_until("volumes/default/db", |it| {
        it["claims"][0]["may_be_writing"] == false
    })?;
    let purge = env.plan("purge-job", "db")?;
    assert_eq!(
        (&purge["allowed"], &purge["acknowledgements"]),
        (&json!(true), &json!([])),
        "{purge}"
    );
    assert_mentions(
        &purge["affected"],
        &["UTC the probe on n1 saw that the kernel has released db"],
    );

    // Nomad frees the claims at the next write to any volume, without asking anyone.
    lab.register(&Volume::new("unrelated", "disk"))?;
    wait_until("the release", || {
        Ok(!lab.nomad.get("/v1/volume/csi/web")?["Allocations"]
            .to_string()
            .contains("\"lost\""))
    })?;
    for job in ["db", "web"] {
        lab.evaluate(job)?;
    }
    let both = env.await_finding_that("two-writers-possible", "web", |it| {
        text(&it["summary"]).contains("Two nodes have web now")
    })?;
    assert_mentions(
        &env.await_effect_of("mounted-twice", "web", &both)?["summary"],
        &["on n1 and n2 at once"],
    );
    assert_mentions(
        env.blockers_text("confirm-stopped", "web")?,
        &["still-mounted"],
    );
    assert_eq!(await_mount_state(&env, "db", "ok")?["health"], "healthy");
    assert!(
        env.findings()?
            .iter()
            .all(|it| it["severity"] == "info" || it["subject"]["id"] != "db")
    );

    lab.kill_task("web", "n1")?;
    let left = env.await_finding_that("mount-leftover", "web", |it| it["severity"] == "warning")?;
    let mounts = lab.host("n1").mounts("web");
    assert_eq!(
        text(&left["remedies"][0]["command"]),
        format!(
            "sudo umount {} {}",
            mounts[1].display(),
            mounts[0].display()
        )
    );
    lab.host("n1").unmount(&mounts)?;
    env.await_cleared("mounted-twice")?;
    env.await_finding_that("two-writers-possible", "web", |it| {
        text(&it["summary"]).contains("both ran from")
    })?;
    env.run_action("confirm-stopped", "web", &[])?;
    env.await_cleared("two-writers-possible")
}

#[test]
fn the_shipped_job_names_a_stuck_process_and_sees_a_drain_to_its_last_unmount() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "1s")?;
    let lab = &env.lab;
    let node = format!("nodes/{}", env.lab.node_id("n1")?);
    run_shipped_job(&env)?;
    lab.run(&plugin())?;
    env.get_until(&node, |it| {
        it["probe"]["reporting"] == true && it["probe"]["sees_processes"] == true
    })?;
    run_writers(&env, &[("db", "ext4"), ("old", "ext4")])?;

    // A failed unmount leaves a mount that Nomad has forgotten.
    lab.fault("disk.NodeUnpublishVolume", Some("fail"))?;
    lab.stop("old", false)?;
    let failed = env.await_finding("unmount-failed", "old")?;
    wait_until("the release", || Ok(lab.claims("old")?.is_empty()))?;
    env.await_effect_of("mount-leftover", "old", &failed)?;
    assert_mentions(
        env.blockers_text("drain-node", "n1")?,
        &["still-mounted", "sudo umount"],
    );
    assert_mentions(env.page(&format!("/{node}"))?, &["The probe sees "]);
    lab.host("n1").unmount(&lab.host("n1").mounts("old"))?;
    lab.fault("disk.NodeUnpublishVolume", None)?;
    env.await_healthy()?;

    let once = json!({
        "RestartPolicy": {"Attempts": 0, "Mode": "fail"},
        "ReschedulePolicy": {"Attempts": 0, "Unlimited": false},
    });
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
    let stuck =
        env.await_finding_that("alloc-stuck-stopping", text(&holder["ID"]), names_its_shell)?;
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
    env.await_cleared("alloc-stuck-stopping")?;
    env.run_action("stop-job", "stuck", &[])?;
    env.get_until("volumes/default/stuck", |it| {
        it["claims"] == json!([]) && it["mounts"] == json!([])
    })?;

    let drained = env.run_action("drain-node", "n1", &[])?;
    assert_eq!(drained["acknowledgements"], json!([]));
    assert_mentions(&drained["affected"], &["the probe on n1 saw db mounted"]);
    assert_eq!(lab.host("n1").mounts("db").len(), 0);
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
    let big = Machine::new(&lab, "big", "")?;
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
    let env = TestEnv::watching(lab, "1s")?;
    let lab = &env.lab;
    lab.run(&plugin())?;
    lab.register(
        &Volume::new("rbd", "disk").with(json!({"Context": {"stages_below": "0001-ceph"}})),
    )?;
    lab.register(&Volume::new("db", "disk"))?;
    run_all(lab, &[writer("rbd").on("n1"), writer("db").on("n1")])?;
    let usage =
        env.get_until("volumes/default/rbd", |it| it["usage"]["source"] == "nomad")?["usage"]
            .take();
    assert_eq!(usage["shared"], false);

    let _probes = [env.start_probe("n1")?, env.start_probe("n2")?];
    assert_eq!(
        await_mount_state(&env, "rbd", "ok")?["mounts"]
            .as_array()
            .map(Vec::len),
        Some(1)
    );
    lab.fault("disk.n1.NodeUnstageVolume", Some("skip"))?;
    lab.stop("rbd", false)?;
    let left = env.await_finding("mount-leftover", "rbd")?;
    assert_mentions(
        &left["remedies"][0]["command"],
        &["sudo umount", "/0001-ceph"],
    );
    assert_mentions(env.blockers_text("drain-node", "n1")?, &["still-mounted"]);
    lab.run(&writer("rbd").on("n2"))?;
    env.await_finding("mounted-twice", "rbd")?;

    let pid = await_mount_state(&env, "db", "ok")?["mounts"][0]["processes"][0]["pid"].to_string();
    lab.kill_agent("n1")?;
    env.await_finding("claim-stale", "db")?;
    lab.host("n1").unmount(&lab.host("n1").mounts("db"))?;
    env.get_until("volumes/default/db", |it| {
        it["mounts"].as_array().is_some_and(|all| all.len() == 1)
    })?;
    let blockers = env.blockers_text("force-deregister-volume", "db")?;
    assert_mentions(blockers, &["still-mounted", &format!("process {pid} (sh)")]);
    Ok(())
}

#[test]
fn the_probe_does_not_keep_a_plugin_from_unmounting_what_hangs() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "0s")?;
    let lab = &env.lab;
    let _probe = env.start_probe("n1")?;
    lab.run(&plugin().mounting(FileSystem::Fuse))?;
    lab.register(&Volume::new("data", "disk"))?;
    lab.run(&Job::consumer("db", "data"))?;
    env.get_until("volumes/default/data", |it| it["verified"] == true)?;
    lab.host("n1").signal_fuse("data", Signal::STOP)?;
    env.await_finding("mount-broken", "data")?;

    // The plugin's unmount must come while a call of the probe hangs on the mount.
    wait_until("a call that hangs", || {
        Ok(Probe::is_any_helper_running(lab))
    })?;
    lab.stop("db", false)?;
    let unmounts = || {
        lab.plugin_calls()
            .into_iter()
            .filter(|call| call.contains("NodeUnpublishVolume"))
    };
    wait_until("the unmount", || Ok(unmounts().next().is_some()))?;
    // Nomad 1.6 can make the call twice.
    for call in unmounts() {
        assert_eq!(call, "disk n1 NodeUnpublishVolume ext-default-data ok");
    }
    // Nomad itself looks at the staging mount before it has the plugin unmount that, and would hang
    // there. Nomad 1.6 and earlier do not look.
    if lab.options.minor_version() > 6 {
        lab.host("n1").signal_fuse("data", Signal::CONT)?;
    }
    wait_until("the release", || {
        Ok(lab.claims("data")?.is_empty() && lab.host("n1").mounts("data").is_empty())
    })?;
    env.await_healthy()
}
