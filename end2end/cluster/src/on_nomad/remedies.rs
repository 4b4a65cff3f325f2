//! Each test stages a fault, does what csiwatch prints, and sees the finding clear.

use crate::support::*;

fn in_zone(zone: Value) -> Value {
    json!({"NodeInfo": {"AccessibleTopology": {"Segments": zone}}})
}

#[test]
fn a_plugin_whose_job_took_another_id_is_brought_back_by_a_revert() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    env.lab.run(&Job::plugin("driver", "disk", "node"))?;
    env.lab.register(&Volume::new("data", "disk"))?;
    env.await_healthy()?;
    env.lab.submit(&Job::plugin("driver", "disk2", "node"))?;
    env.lab.running("driver")?;
    let down = env.await_finding_that("node-plugin-down", "disk", |it| {
        it["remedies"].to_string().contains("job revert")
    })?;
    assert_mentions(
        &down["remedies"][0],
        &["Job driver now runs plugin disk2 in place of disk"],
    );
    env.follow_remedy(&down["remedies"][0], &[])?;
    env.lab.running("driver")?;
    env.await_cleared("node-plugin-down")
}

#[test]
fn a_missing_volume_is_registered_in_the_namespace_of_its_job() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    env.lab.run(&Job::disk_nodes())?;
    env.lab
        .register(&Volume::new("other", "disk").in_namespace("prod"))?;
    env.lab
        .submit(&Job::consumer("db", "data").in_namespace("prod"))?;
    let missing = env.await_finding("volume-missing", "db")?;
    env.follow_remedy_with_file(
        remedy(&missing, "volume register"),
        &volume_file("data", r#"external_id = "ext-data""#),
    )?;
    env.await_cleared("volume-missing")?;
    assert_eq!(
        pluck(&env.get("volumes")?["items"], "namespace"),
        ["prod", "prod"]
    );
    Ok(())
}

#[test]
fn a_job_that_is_edited_is_submitted_in_its_own_namespace() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    env.lab.run(&Job::disk_nodes())?;
    env.lab
        .register(&Volume::new("postgres", "disk").in_namespace("prod"))?;
    env.lab
        .submit(&Job::consumer("db", "postgers").in_namespace("prod"))?;
    let file = r#"job "db" {
      datacenters = ["dc1"]
      group "main" {
        update { max_parallel = 0 }
        volume "data" {
          type            = "csi"
          source          = "postgres"
          access_mode     = "single-node-writer"
          attachment_mode = "file-system"
        }
        task "app" {
          driver = "exec"
          config { command = "/bin/true" }
        }
      }
    }"#;
    env.follow_remedy_with_file(
        remedy(
            &env.await_finding("volume-missing", "db")?,
            "If prod/postgres was meant",
        ),
        file,
    )?;
    env.lab.running("db")?;
    env.await_healthy()
}

#[test]
fn a_volume_gets_the_nodes_topology_only_by_a_deregistration() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    let instance = env.lab.run(&Job::disk_nodes())?.remove(0);
    env.lab.register(
        &Volume::new("data", "disk").with(json!({"Topologies": [{"Segments": {"zone": "a"}}]})),
    )?;
    // Newer versions of Nomad accept a node that has more topology keys than the volume. So for
    // those, the mismatch is a key that the driver has renamed.
    let is_old = env.lab.options.minor_version() < 9;
    let (keys, segments) = if is_old {
        (
            json!({"zone": "a", "rack": "1"}),
            r#"zone = "a" rack = "1""#,
        )
    } else {
        (json!({"site": "a"}), r#"site = "a""#)
    };
    env.lab.synthetic.fingerprint(&instance, &in_zone(keys))?;
    env.lab.submit(&Job::consumer("db", "data"))?;
    let blocked = env.await_finding_that("placement-blocked", "db", |it| {
        it["remedies"].to_string().contains("deregister")
    })?;
    assert_eq!(
        text(&blocked["summary"]).contains("Nomad before 1.9.4 wants an exact match"),
        is_old,
        "{blocked}"
    );
    env.follow_remedy(remedy(&blocked, "volume deregister"), &[])?;
    let topology =
        format!("topology_request {{ required {{ topology {{ segments {{ {segments} }} }} }} }}");
    env.follow_remedy_with_file(
        remedy(&blocked, "volume register"),
        &volume_file("data", &format!("external_id = \"ext-data\"\n{topology}")),
    )?;
    env.evaluate_and_await("db", 1)?;
    env.await_healthy()
}

#[test]
fn the_only_node_of_a_topology_is_enabled_after_its_drain() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1", "n2"])?;
    let instances = env.lab.run(&Job::disk_nodes())?;
    for instance in &instances {
        env.lab
            .synthetic
            .fingerprint(instance, &in_zone(json!({"zone": instance["NodeName"]})))?;
    }
    env.lab.register(
        &Volume::new("data", "disk").with(json!({"Topologies": [{"Segments": {"zone": "n1"}}]})),
    )?;
    env.lab.run(&Job::consumer("db", "data"))?;
    env.await_healthy()?;
    env.run_action("drain-node", "n1", &["db", "disk-nodes"])?;
    let blocked = env.await_finding_that("placement-blocked", "db", |it| {
        it["evidence"].to_string().contains("n1 is drained")
    })?;
    assert_eq!(blocked["remedies"][0]["action"], "enable-node");
    env.follow_remedy(&blocked["remedies"][0], &[])?;
    let back = env.evaluate_and_await("disk-nodes", 2)?;
    for it in &back {
        env.lab
            .synthetic
            .fingerprint(it, &in_zone(json!({"zone": it["NodeName"]})))?;
    }
    env.evaluate_and_await("db", 1)?;
    env.await_healthy()
}

#[test]
fn of_two_volumes_with_one_name_the_newer_gives_way() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    env.lab.run(&Job::disk_nodes())?;
    for (namespace, job) in [("prod", "db"), ("default", "trial")] {
        env.lab.register(
            &Volume::new("pg", "disk")
                .in_namespace(namespace)
                .with(json!({"ExternalID": "ext-pg"})),
        )?;
        env.lab
            .run(&Job::consumer(job, "pg").in_namespace(namespace))?;
    }
    let twice =
        env.await_finding_that("volume-duplicate", "pg", |it| it["severity"] == "critical")?;
    assert_mentions(&twice["evidence"], &["Both have the name pg"]);
    assert_eq!(twice["remedies"][0]["target"]["id"], "trial");
    env.follow_remedy(&twice["remedies"][0], &["trial"])?;
    assert_eq!(
        twice["remedies"][1]["command"],
        "nomad volume deregister -namespace default pg"
    );
    env.follow_remedy(&twice["remedies"][1], &[])?;
    env.await_cleared("volume-duplicate")
}

#[test]
fn a_plugin_that_is_killed_for_memory_names_the_setting() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    let controller = Job::disk_controller().slow_to_reschedule();
    env.lab.run(&Job::disk_nodes())?;
    env.lab.synthetic.fail(
        &env.lab.run(&controller)?[0],
        r#"Exit Code: 137, Exit Message: "OOM Killed""#,
    )?;
    let down = env.await_finding_that("controller-down", "disk", |it| {
        it["evidence"].to_string().contains("OOM Killed")
    })?;
    assert_mentions(
        &down["remedies"][0],
        &["killed for want of memory", "memory = "],
    );
    let reads_logs = |command: &&str| command.starts_with("nomad alloc logs");
    assert!(
        !pluck(&down["remedies"], "command").iter().any(reads_logs),
        "{down}"
    );
    env.lab.run(&Job {
        task: json!({"Resources": {"MemoryMB": 256}}),
        ..controller
    })?;
    env.await_healthy()
}
