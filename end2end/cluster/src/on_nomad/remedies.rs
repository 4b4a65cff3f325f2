//! Each test stages a fault, does what is printed, and sees the finding clear.

use crate::world::*;

fn in_zone(zone: Value) -> Value {
    json!({"NodeInfo": {"AccessibleTopology": {"Segments": zone}}})
}

#[test]
fn a_plugin_whose_job_took_another_id_is_brought_back_by_a_revert() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    world.lab.run(&Job::plugin("driver", "disk", "node"))?;
    world.lab.register(&Volume::new("data", "disk"))?;
    world.all_well()?;
    world.lab.submit(&Job::plugin("driver", "disk2", "node"))?;
    world.lab.running("driver")?;
    let down = world.finding_that("node-plugin-down", "disk", |it| {
        it["remedies"].to_string().contains("job revert")
    })?;
    assert_mentions(
        &down["remedies"][0],
        &["Job driver now runs plugin disk2 in place of disk"],
    );
    world.follow(&down["remedies"][0], &[])?;
    world.lab.running("driver")?;
    world.cleared("node-plugin-down")
}

#[test]
fn a_missing_volume_is_registered_in_the_namespace_of_its_job() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    world
        .lab
        .register(&Volume::new("other", "disk").in_namespace("prod"))?;
    world
        .lab
        .submit(&Job::consumer("db", "data").in_namespace("prod"))?;
    let missing = world.finding("volume-missing", "db")?;
    world.follow_with(
        remedy(&missing, "volume register"),
        &volume_file("data", r#"external_id = "ext-data""#),
    )?;
    world.cleared("volume-missing")?;
    assert_eq!(
        each(&world.get("volumes")?["items"], "namespace"),
        ["prod", "prod"]
    );
    Ok(())
}

#[test]
fn a_job_that_is_edited_is_submitted_in_its_own_namespace() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    world
        .lab
        .register(&Volume::new("postgres", "disk").in_namespace("prod"))?;
    world
        .lab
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
    world.follow_with(
        remedy(
            &world.finding("volume-missing", "db")?,
            "If prod/postgres was meant",
        ),
        file,
    )?;
    world.lab.running("db")?;
    world.all_well()
}

#[test]
fn a_volume_gets_the_nodes_topology_only_by_a_deregistration() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    let instance = world
        .lab
        .run(&Job::plugin("disk-nodes", "disk", "node"))?
        .remove(0);
    world.lab.register(
        &Volume::new("data", "disk").with(json!({"Topologies": [{"Segments": {"zone": "a"}}]})),
    )?;
    // A newer Nomad takes a key that the volume lacks, so there the driver has renamed its key.
    let is_old = world.lab.options.minor_version() < 9;
    let (keys, segments) = match is_old {
        true => (
            json!({"zone": "a", "rack": "1"}),
            r#"zone = "a" rack = "1""#,
        ),
        false => (json!({"site": "a"}), r#"site = "a""#),
    };
    world.lab.fleet.fingerprint(&instance, &in_zone(keys))?;
    world.lab.submit(&Job::consumer("db", "data"))?;
    let blocked = world.finding_that("placement-blocked", "db", |it| {
        it["remedies"].to_string().contains("deregister")
    })?;
    assert_eq!(
        text(&blocked["summary"]).contains("Nomad before 1.9.4 wants an exact match"),
        is_old,
        "{blocked}"
    );
    world.follow(remedy(&blocked, "volume deregister"), &[])?;
    let topology =
        format!("topology_request {{ required {{ topology {{ segments {{ {segments} }} }} }} }}");
    world.follow_with(
        remedy(&blocked, "volume register"),
        &volume_file("data", &format!("external_id = \"ext-data\"\n{topology}")),
    )?;
    world.place("db", 1)?;
    world.all_well()
}

#[test]
fn the_only_node_of_a_topology_is_enabled_after_its_drain() -> Result<()> {
    let world = World::with_nodes(&["n1", "n2"])?;
    let instances = world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    for instance in &instances {
        world
            .lab
            .fleet
            .fingerprint(instance, &in_zone(json!({"zone": instance["NodeName"]})))?;
    }
    world.lab.register(
        &Volume::new("data", "disk").with(json!({"Topologies": [{"Segments": {"zone": "n1"}}]})),
    )?;
    world.lab.run(&Job::consumer("db", "data"))?;
    world.all_well()?;
    world.succeed("drain-node", "n1", &["db", "disk-nodes"])?;
    let blocked = world.finding_that("placement-blocked", "db", |it| {
        it["evidence"].to_string().contains("n1 is drained")
    })?;
    assert_eq!(blocked["remedies"][0]["action"], "enable-node");
    world.follow(&blocked["remedies"][0], &[])?;
    let back = world.place("disk-nodes", 2)?;
    back.iter().try_for_each(|it| {
        world
            .lab
            .fleet
            .fingerprint(it, &in_zone(json!({"zone": it["NodeName"]})))
    })?;
    world.place("db", 1)?;
    world.all_well()
}

#[test]
fn of_two_volumes_with_one_name_the_newer_gives_way() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    for (namespace, job) in [("prod", "db"), ("default", "trial")] {
        world.lab.register(
            &Volume::new("pg", "disk")
                .in_namespace(namespace)
                .with(json!({"ExternalID": "ext-pg"})),
        )?;
        world
            .lab
            .run(&Job::consumer(job, "pg").in_namespace(namespace))?;
    }
    let twice = world.finding_that("volume-duplicate", "pg", |it| it["severity"] == "critical")?;
    assert_mentions(&twice["evidence"], &["Both have the name pg"]);
    assert_eq!(twice["remedies"][0]["target"]["id"], "trial");
    world.follow(&twice["remedies"][0], &["trial"])?;
    assert_eq!(
        twice["remedies"][1]["command"],
        "nomad volume deregister -namespace default pg"
    );
    world.follow(&twice["remedies"][1], &[])?;
    world.cleared("volume-duplicate")
}

#[test]
fn a_plugin_that_is_killed_for_memory_names_the_setting() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    let controller = Job {
        group: slow_to_reschedule(),
        ..Job::plugin("disk-controller", "disk", "controller")
    };
    world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    world.lab.fleet.fail(
        &world.lab.run(&controller)?[0],
        r#"Exit Code: 137, Exit Message: "OOM Killed""#,
    )?;
    let down = world.finding("controller-down", "disk")?;
    assert_mentions(
        &down["remedies"][0],
        &["killed for want of memory", "memory = "],
    );
    assert!(
        !down["remedies"].to_string().contains("alloc logs"),
        "{down}"
    );
    world.lab.run(&Job {
        task: json!({"Resources": {"MemoryMB": 256}}),
        ..controller
    })?;
    world.all_well()
}
