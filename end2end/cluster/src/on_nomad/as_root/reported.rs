//! Mounts that fail or hang as operators have reported. Each test does what the first remedy leads
//! to.

use super::{failed_mount, run_all};
use crate::support::*;

/// Plugin `disk` with a controller on n1, and these volumes. Returns the controller too.
fn with_controller(volumes: &[&str]) -> Result<(TestEnv, Value)> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "1s")?;
    run_all(&env.lab, &[Job::disk_nodes(), Job::disk_controller()])?;
    for id in volumes {
        env.lab.register(&Volume::new(id, "disk"))?;
    }
    let controller = env.lab.running("disk-controller")?.remove(0);
    Ok((env, controller))
}

fn consumer(id: &str, volume: &str) -> Job {
    Job::consumer(id, volume).slow_to_reschedule()
}

fn submit(env: &TestEnv, job: &Job) -> Result<String> {
    env.lab.submit(job)?;
    Ok(text(&env.lab.allocations(&job.id)?[0]["ID"]).into())
}

#[test]
fn an_attach_that_is_refused_or_fails_leads_to_the_controllers_log() -> Result<()> {
    let (env, controller) = with_controller(&["data", "logs"])?;
    env.lab
        .fault("disk.ControllerPublishVolume", Some("refuse"))?;
    let waiting = submit(&env, &consumer("db", "data"))?;
    let stalled = env.await_finding_that("mount-stalled", &waiting, |it| {
        text(&it["summary"]).contains("holds its claim")
    })?;
    assert_mentions(
        &stalled["summary"],
        &["Job db waits for data", "stuck in the attach or the mount"],
    );
    assert_eq!(stalled["remedies"][0]["target"]["id"], controller["ID"]);
    assert_eq!(env.run_csiwatch(&["check"])?.code, 2);
    env.lab.fault("disk.ControllerPublishVolume", None)?;
    env.lab.running("db")?;
    env.await_healthy()?;

    env.lab
        .fault("disk.ControllerPublishVolume", Some("fail"))?;
    let failed = failed_mount(&env, &consumer("shipper", "logs"))?;
    assert_mentions(
        &failed["summary"],
        &["the controller failed to attach the disk"],
    );
    assert_eq!(failed["remedies"][0]["target"]["id"], controller["ID"]);
    env.lab.fault("disk.ControllerPublishVolume", None)?;
    // Older versions keep the claim of an attach that failed.
    if env.lab.options.minor_version() < 6 {
        env.await_finding_that("mount-failed", text(&failed["subject"]["id"]), |it| {
            pluck(&it["remedies"], "action").contains(&"detach-volume")
        })?;
        env.run_action("detach-volume", "logs", &[])?;
    } else {
        env.run_action("evaluate-job", "shipper", &[])?;
    }
    env.await_healthy()
}

#[test]
fn failed_mounts_are_explained_by_what_differs_and_outlast_a_dead_job() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "1s")?;
    let lab = &env.lab;
    lab.run(&Job::disk_nodes().node_only())?;
    let with_context = |id| Volume::new(id, "disk").with(json!({"Context": {"share": "/export"}}));
    for it in [
        with_context("web"),
        with_context("backup"),
        Volume::new("data", "disk"),
    ]
    .iter()
    {
        lab.register(it)?;
    }
    lab.fault("disk.NodePublishVolume", Some("needs-context"))?;
    lab.run(&Job::consumer("web", "web"))?;
    let failed = failed_mount(&env, &consumer("db", "data"))?;
    assert!(failed["caused_by"].is_null(), "{failed}");
    assert_mentions(
        &failed["evidence"],
        &["data lacks context share, unlike web", "is a guess"],
    );
    assert_mentions(&failed["remedies"][0], &["Register data again"]);
    wait_until("the release", || Ok(lab.claims("data")?.is_empty()))?;
    lab.register(&with_context("data"))?;
    env.run_action("evaluate-job", "db", &[])?;
    env.await_healthy()?;

    lab.fault("disk.NodePublishVolume", Some("fail"))?;
    let backup = Job {
        job: json!({"Type": "sysbatch"}),
        task: json!({"Config": {"args": ["1"]}}),
        ..Job::consumer("backup", "backup")
    };
    let run = submit(&env, &backup)?;
    wait_until("its end", || {
        Ok(lab.nomad.get("/v1/job/backup")?["Status"] == "dead")
    })?;
    env.await_finding_that("mount-failed", &run, |it| {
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
    env.await_healthy()?;

    // The plugin answers that each publish succeeded, but mounts nothing and makes no directory.
    lab.register(&with_context("files"))?;
    let mut files = consumer("files", "files").writing();
    files.group["RestartPolicy"] = json!({"Attempts": 0, "Mode": "fail"});
    let failed = failed_mount(&env, &files)?;
    assert_mentions(
        &failed["summary"],
        &["could not mount files", "the task found no mount"],
    );
    assert_mentions(&failed["evidence"][0]["quote"], &["per-alloc"]);
    assert_mentions(&failed["remedies"], &["stage_publish_base_dir"]);
    wait_until("the release", || Ok(lab.claims("files")?.is_empty()))?;
    let mounting = Job::disk_nodes()
        .node_only()
        .mounting(lab::FileSystem::Ext4);
    lab.submit(&mounting)?;
    env.get_until("plugins/disk", |plugin| {
        let newest = lab.allocations("disk-nodes").unwrap().pop().unwrap();
        plugin["health"] == "healthy"
            && newest["JobVersion"] == 1
            && plugin["nodes"]["instances"][0]["allocation"]["id"] == newest["ID"]
    })?;
    env.run_action("evaluate-job", "files", &[])?;
    env.await_cleared("mount-failed")
}

#[test]
fn a_plugin_that_restarts_for_ever_is_timed_from_its_first_failure() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "30s")?;
    let lab = &env.lab;
    let good = Job::disk_nodes().node_only();
    lab.run(&good)?;
    lab.register(&Volume::new("data", "disk"))?;
    env.await_healthy()?;
    // The task runs for far less than the grace period before each restart.
    let second = 1_000_000_000_i64;
    lab.submit(&Job {
        task: json!({"Config": {"command": "/bin/sleep", "args": ["4"]}}),
        group: json!({
            "RestartPolicy": {"Attempts": 100, "Interval": 600 * second, "Delay": 2 * second},
        }),
        ..good
    })?;
    let finding = env.await_finding_that("node-plugin-down", "disk", |it| {
        it["severity"] == "critical"
    })?;
    assert_mentions(
        &finding["summary"],
        &["It began with version 1 of disk-nodes"],
    );
    wait_until("a check that remembers nothing", || {
        Ok(env.check_without_memory(&["--grace", "30s"])?.code == 2)
    })?;

    let revert = &finding["remedies"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| !text(&it["command"]).contains("alloc logs"))
        .unwrap();
    assert_mentions(revert, &["nomad job revert"]);
    env.follow_remedy(revert, &[])?;
    env.await_healthy()
}

#[test]
fn a_controller_on_an_ineligible_node_is_blamed_only_where_nomad_will_not_call_it() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1", "n2"])?, "1s")?;
    let lab = &env.lab;
    run_all(lab, &[Job::disk_nodes(), Job::disk_controller().on("n2")])?;
    lab.register(&Volume::new("data", "disk"))?;
    lab.set_eligibility("n2", "ineligible")?;
    if lab.options.minor_version() < 6 {
        let finding = env.await_finding_that("controller-down", "disk", |it| {
            text(&it["summary"]).contains("n2, which is ineligible")
        })?;
        env.follow_remedy(&finding["remedies"][0], &[])?;
    }
    lab.run(&Job::consumer("db", "data").on("n1"))?;
    env.await_healthy()
}
