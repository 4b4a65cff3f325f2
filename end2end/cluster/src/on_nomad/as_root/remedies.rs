//! Remedies that need a real client. Each test does what csiwatch prints, and sees the finding
//! clear.

use std::fs;

use lab::{Capability, FileSystem};

use super::{failed_mount, run_all};
use crate::support::*;

fn mounting_plugin() -> Job {
    Job::disk_nodes().mounting(FileSystem::Ext4)
}

#[test]
fn a_volume_that_is_deleted_is_not_offered_for_a_restore() -> Result<()> {
    let lab = Cluster::real(&["n1"])?;
    let env = TestEnv::with_flags(lab, &["--grace", "1s", "--provider-interval", "5s"])?;
    let lab = &env.lab;
    let list = env.lab.plugin_file("disk.list");
    lab.provider("disk").offer(&[Capability::Create])?;
    fs::write(&list, "ext-db\next-kept\next-deleted\n")?;
    run_all(lab, &[mounting_plugin(), Job::disk_controller()])?;
    lab.nomad
        .put("/v1/namespace/prod", json!({"Name": "prod"}))?;
    let create = json!({"command": "nomad volume create -namespace prod VOLUME_FILE"});
    let size = "capacity_min = \"32MiB\"\ncapacity_max = \"32MiB\"";
    for id in ["db", "kept", "deleted"] {
        env.follow_remedy_with_file(&create, &volume_file(id, size))?;
    }
    // csiwatch calls a disk deleted only if it has seen the provider list that disk before.
    env.get_until("volumes/prod/deleted", |volume| {
        volume["provider"].is_object()
    })?;
    // The dashboard stores its volumes once a second, and knows no former volume that it never stored.
    let database = rusqlite::Connection::open(env.csiwatch.data_dir().join("csiwatch.db"))?;
    wait_until("the three stored volumes", || {
        let count = "SELECT count(*) FROM latest WHERE topic = 'volume'";
        Ok(database.query_row(count, [], |row| row.get::<_, u32>(0))? == 3)
    })?;
    fs::write(&list, "ext-db\next-kept\n")?;
    env.run_nomad("nomad volume deregister -namespace prod kept")?;
    env.run_nomad("nomad volume delete -namespace prod deleted")?;
    env.get_until("saved/volumes?sort=id", |page| {
        pluck(&page["items"], "disk") == ["deleted", "kept"]
    })?;
    assert_mentions(
        env.page("/volumes/prod/kept")?,
        &[">Deregistered<", "restore-volume"],
    );
    let deleted = env.page("/volumes/prod/deleted")?;
    assert!(deleted.contains(">Deleted<") && !deleted.contains("restore-volume"));
    let plan = env
        .post(
            "plans",
            json!({"action": "restore-volume", "namespace": "prod", "id": "deleted"}),
        )?
        .json();
    assert_eq!(pluck(&plan["blockers"], "code"), ["disk-deleted"]);
    Ok(())
}

#[test]
fn a_task_that_cannot_use_its_volume_is_told_why() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "1s")?;
    let lab = &env.lab;
    lab.run(&mounting_plugin().node_only())?;
    for id in ["data", "raw"] {
        lab.register(&Volume::new(id, "disk"))?;
    }
    let _probe = env.start_probe("n1")?;

    let job = Job::consumer("script", "raw").slow_to_reschedule();
    let unasked = failed_mount(
        &env,
        &Job {
            task: json!({"Driver": "raw_exec"}),
            ..job.clone()
        },
    )?;
    assert_mentions(&unasked["summary"], &["no claim was asked for"]);
    assert_mentions(&unasked["remedies"][0], &["such as docker or exec"]);
    lab.run(&job)?;
    env.await_healthy()?;

    let script = "while [ -w /data ]; do /bin/sleep 1; done; exit 1";
    let restarts =
        json!({"Attempts": 100, "Interval": 3_600e9 as i64, "Delay": 5e9 as i64, "Mode": "delay"});
    let task = json!({"Config": {"args": ["-c", script], "cap_drop": ["all"]}});
    let group = json!({"RestartPolicy": restarts});
    lab.run(&Job {
        task,
        group,
        ..Job::consumer("db", "data").writing()
    })?;
    // The test plugin makes a disk writable for every user, which a real plugin does not.
    fs::set_permissions(
        lab.host("n1").mount("data")?,
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )?;
    let down = env.await_finding_that("job-down", "db", |it| it["severity"] == "warning")?;
    assert_mentions(
        &down["summary"],
        &["may not write to data", "runs as nobody"],
    );
    std::os::unix::fs::chown(lab.host("n1").mount("data")?, Some(65_534), None)?;
    lab.running("db")?;
    env.await_healthy()
}

#[test]
fn a_dead_agent_on_a_live_host_is_started() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "1s")?;
    env.lab.run(&mounting_plugin().node_only())?;
    env.lab.register(&Volume::new("data", "disk"))?;
    env.lab.run(&Job::consumer("db", "data").writing())?;
    let _probe = env.start_probe("n1")?;
    env.lab.kill_agent("n1")?;
    let node = env.lab.node_id("n1")?;
    let down = env.await_finding_that("node-down", &node, |it| {
        text(&it["summary"]).contains("Its host is up")
    })?;
    assert_eq!(
        remedy(&down, "start the Nomad agent")["command"],
        "sudo systemctl start nomad"
    );
    assert!(
        !pluck(&down["remedies"], "action").contains(&"detach-volume"),
        "{down}"
    );
    env.lab.start_agent("n1")?;
    env.await_cleared("node-down")
}

#[test]
fn namesakes_on_one_node_are_critical_only_where_they_share_a_staging_path() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "1s")?;
    env.lab.run(&mounting_plugin().node_only())?;
    for (namespace, job) in [("prod", "db"), ("default", "trial")] {
        env.lab
            .register(&Volume::new("data", "disk").in_namespace(namespace))?;
        env.lab
            .run(&Job::consumer(job, "data").in_namespace(namespace))?;
    }
    if env.lab.options.minor_version() < 8 {
        let shared = env.await_finding("staging-path-shared", "data")?;
        assert_eq!(shared["severity"], "critical");
        assert_mentions(
            &shared["summary"],
            &["namespace prod", "namespace default", "1.8.0"],
        );
        env.follow_remedy(&shared["remedies"][0], &[])?;
    }
    env.get_until("volumes/prod/data", |volume| {
        volume["claims"][0]["state"] == "live"
    })?;
    env.await_healthy()
}

#[test]
fn a_probe_that_fails_a_second_time_is_timed_from_then() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "1s")?;
    env.lab.run(&Job::disk_nodes().node_only())?;
    env.get_until("plugins/disk", |plugin| plugin["health"] == "healthy")?;
    env.await_healthy()?;
    for _ in 0..2 {
        let began = jiff::Timestamp::now();
        env.lab.fault("disk.Probe", Some("fail"))?;
        let since: jiff::Timestamp =
            text(&env.await_finding("node-plugin-down", "disk")?["since"]).parse()?;
        assert!(since >= began, "{since} is before {began}");
        env.lab.fault("disk.Probe", None)?;
        env.await_healthy()?;
    }
    Ok(())
}
