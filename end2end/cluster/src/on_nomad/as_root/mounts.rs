use lab::FileSystem;

use super::{failed_mount, run_all};
use crate::world::*;

#[test]
fn failed_mounts_and_unmounts_quote_the_plugin_and_clear_after_the_repair() -> Result<()> {
    let world = World::around(Cluster::real(&["n1"])?, "1s")?;
    let lab = &world.lab;
    run_all(
        lab,
        &[Job {
            node_only: true,
            ..Job::plugin("disk-nodes", "disk", "node")
        }],
    )?;
    lab.register(&Volume::new("data", "disk"))?;
    let job = Job {
        group: slow_to_reschedule(),
        ..Job::consumer("db", "data")
    };

    lab.fault("disk.NodePublishVolume", Some("fail"))?;
    let failed = failed_mount(&world, &job)?;
    assert_mentions(
        &failed["evidence"][0]["quote"],
        &[
            "csi_hook",
            "NodePublishVolume failed in the storage backend",
        ],
    );
    let again = world.outcome(&world.start("evaluate-job", "db")?, &[])?;
    assert_mentions(
        &again["outcome"],
        &["failed before it could start", "NodePublishVolume failed"],
    );
    lab.fault("disk.NodePublishVolume", None)?;
    world.succeed("evaluate-job", "db", &[])?;
    world.all_well()?;

    lab.fault("disk.NodeUnpublishVolume", Some("fail"))?;
    lab.stop("db", false)?;
    let failed = world.finding("unmount-failed", "data")?;
    assert_mentions(&failed["summary"], &["failed on n1"]);
    assert_mentions(
        &failed["evidence"][0]["quote"],
        &["NodeUnpublishVolume failed in the storage backend"],
    );
    lab.fault("disk.NodeUnpublishVolume", None)?;
    lab.run(&job)?;
    lab.stop("db", false)?;
    world.all_well()
}

#[test]
fn a_hanging_unmount_blames_the_plugin() -> Result<()> {
    let world = World::around(Cluster::real(&["n1"])?, "1s")?;
    let lab = &world.lab;
    let plugin = lab
        .run(&Job {
            node_only: true,
            ..Job::plugin("disk-nodes", "disk", "node")
        })?
        .remove(0);
    lab.register(&Volume::new("data", "disk"))?;
    lab.run(&Job::consumer("db", "data"))?;
    world.until(&format!("nodes/{}", lab.node_id("n1")?), |node| {
        each(&node["events"], "kind") == ["mount"]
    })?;

    lab.fault("disk.NodeUnpublishVolume", Some("hang"))?;
    lab.stop("db", false)?;
    let stale = world.finding("claim-stale", "data")?;
    assert_mentions(
        &stale["evidence"],
        &["node plugin of disk on n1 has not answered the unmount"],
    );
    assert_mentions(
        &stale["remedies"][0]["command"],
        &["nomad alloc restart", text(&plugin["ID"])],
    );
    lab.fault("disk.NodeUnpublishVolume", None)?;
    world.all_well()
}

#[test]
fn a_fuse_mount_is_not_cut_off_and_one_that_died_is_mounted_afresh() -> Result<()> {
    let world = World::around(Cluster::real(&["n1", "n2"])?, "60s")?;
    let lab = &world.lab;
    let plugin = Job {
        node_only: true,
        mounts: Some(FileSystem::Fuse),
        ..Job::plugin("disk-nodes", "disk", "node")
    };
    let instances = lab.run(&plugin)?;
    lab.register(&Volume::new("data", "disk"))?;
    let writer = lab
        .run(&Job {
            writes: true,
            ..Job::consumer("db", "data").on("n1")
        })?
        .remove(0);
    assert_eq!(
        each(
            &world.plan("replace-allocation", text(&instances[0]["ID"]))?["blockers"],
            "code"
        ),
        ["mounts-may-die"]
    );
    let idle = world.start("replace-allocation", text(&instances[1]["ID"]))?;

    lab.nomad.put(
        &format!(
            "/v1/client/allocation/{}/restart",
            text(&instances[0]["ID"])
        ),
        json!({}),
    )?;
    wait_until("the mount to die", || Ok(lab.written("data").is_err()))?;
    assert_mentions(
        &world.outcome(&idle, &[])?["outcome"],
        &["disk-nodes is healthy", "on n2"],
    );
    world.all_well()?;
    assert_mentions(
        &world.succeed("replace-allocation", text(&writer["ID"]), &[])?["outcome"],
        &["db has started"],
    );
    let before = lab.written("data")?.len();
    wait_until("writes", || Ok(lab.written("data")?.len() > before))
}
