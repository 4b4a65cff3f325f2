use super::run_all;
use crate::world::*;

#[test]
fn failed_mounts_and_unmounts_quote_the_plugin_and_clear_after_the_repair() -> Result<()> {
    let world = World::around(Cluster::real(&["n1"])?, "1s")?;
    let lab = &world.lab;
    run_all(lab, &[Job { node_only: true, ..Job::plugin("disk-nodes", "disk", "node") }])?;
    lab.register(&Volume::new("data", "disk"))?;
    let job =
        Job { group: json!({"ReschedulePolicy": {"Attempts": 0, "Unlimited": false}}), ..Job::consumer("db", "data") };

    lab.fault("disk.NodePublishVolume", Some("fail"))?;
    lab.submit(&job)?;
    let failed = world.finding("mount-failed", text(&lab.allocations("db")?[0]["ID"]))?;
    assert_mentions(&failed["evidence"][0]["quote"], &["csi_hook", "NodePublishVolume failed in the storage backend"]);
    lab.fault("disk.NodePublishVolume", None)?;
    lab.run(&Job { task: json!({"Env": {"ATTEMPT": "2"}}), ..job.clone() })?;
    world.all_well()?;

    lab.fault("disk.NodeUnpublishVolume", Some("fail"))?;
    lab.stop("db", false)?;
    let failed = world.finding("unmount-failed", "data")?;
    assert_mentions(&failed["summary"], &["failed on n1"]);
    assert_mentions(&failed["evidence"][0]["quote"], &["NodeUnpublishVolume failed in the storage backend"]);
    lab.fault("disk.NodeUnpublishVolume", None)?;
    lab.run(&job)?;
    lab.stop("db", false)?;
    world.all_well()
}

#[test]
fn a_hanging_unmount_blames_the_plugin_and_a_restart_under_a_consumer_is_noted() -> Result<()> {
    let world = World::around(Cluster::real(&["n1"])?, "1s")?;
    let lab = &world.lab;
    let plugin = lab.run(&Job { node_only: true, ..Job::plugin("disk-nodes", "disk", "node") })?.remove(0);
    for id in ["data", "fuse"] {
        lab.register(&Volume::new(id, "disk"))?;
    }
    run_all(lab, &[Job::consumer("db", "data"), Job::consumer("reader", "fuse")])?;
    world.until(&format!("nodes/{}", lab.node_id("n1")?), |node| each(&node["events"], "kind") == ["mount"; 2])?;

    lab.fault("disk.NodeUnpublishVolume", Some("hang"))?;
    lab.stop("db", false)?;
    let stale = world.finding("claim-stale", "data")?;
    assert_mentions(&stale["evidence"], &["node plugin of disk on n1 has not answered the unmount"]);
    assert_mentions(&stale["remedies"][0]["command"], &["nomad alloc restart", text(&plugin["ID"])]);
    lab.fault("disk.NodeUnpublishVolume", None)?;
    world.all_well()?;

    assert_eq!(world.get("volumes/default/fuse")?["notes"], json!([]));
    lab.nomad.put(&format!("/v1/client/allocation/{}/restart", text(&plugin["ID"])), json!({}))?;
    world.until("volumes/default/fuse", |volume| volume["notes"].to_string().contains("node plugin is newer")).map(drop)
}
