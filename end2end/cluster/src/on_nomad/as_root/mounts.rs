//! Mounts and unmounts that fail or hang on a real client.

use lab::FileSystem;

use super::{failed_mount, run_all};
use crate::support::*;

#[test]
fn failed_mounts_and_unmounts_quote_the_plugin_and_clear_after_the_repair() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "1s")?;
    let lab = &env.lab;
    run_all(lab, &[Job::disk_nodes().node_only()])?;
    lab.register(&Volume::new("data", "disk"))?;
    let job = Job::consumer("db", "data").slow_to_reschedule();

    lab.fault("disk.NodePublishVolume", Some("fail"))?;
    let failed = failed_mount(&env, &job)?;
    assert_mentions(
        &failed["evidence"][0]["quote"],
        &[
            "csi_hook",
            "NodePublishVolume failed in the storage backend",
        ],
    );
    let again = env.await_outcome(&env.start_action("evaluate-job", "db")?, &[])?;
    assert_mentions(
        &again["outcome"],
        &["failed before it could start", "NodePublishVolume failed"],
    );
    lab.fault("disk.NodePublishVolume", None)?;
    env.run_action("evaluate-job", "db", &[])?;
    env.await_healthy()?;

    lab.fault("disk.NodeUnpublishVolume", Some("fail"))?;
    lab.stop("db", false)?;
    let failed = env.await_finding("unmount-failed", "data")?;
    assert_mentions(&failed["summary"], &["failed on n1"]);
    assert_mentions(
        &failed["evidence"][0]["quote"],
        &["NodeUnpublishVolume failed in the storage backend"],
    );
    lab.fault("disk.NodeUnpublishVolume", None)?;
    lab.run(&job)?;
    lab.stop("db", false)?;
    env.await_healthy()
}

#[test]
fn a_hanging_unmount_blames_the_plugin() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "1s")?;
    let lab = &env.lab;
    let plugin = lab.run(&Job::disk_nodes().node_only())?.remove(0);
    lab.register(&Volume::new("data", "disk"))?;
    lab.run(&Job::consumer("db", "data"))?;
    env.get_until(&format!("nodes/{}", lab.node_id("n1")?), |node| {
        pluck(&node["events"], "kind") == ["mount"]
    })?;

    lab.fault("disk.NodeUnpublishVolume", Some("hang"))?;
    lab.stop("db", false)?;
    let stale = env.await_finding("claim-stale", "data")?;
    assert_mentions(
        &stale["evidence"],
        &["node plugin of disk on n1 has not answered the unmount"],
    );
    assert_mentions(
        &stale["remedies"][0]["command"],
        &["nomad alloc restart", text(&plugin["ID"])],
    );
    lab.fault("disk.NodeUnpublishVolume", None)?;
    env.await_healthy()
}

#[test]
fn a_fuse_mount_is_not_cut_off_and_one_that_died_is_mounted_afresh() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1", "n2"])?, "60s")?;
    let lab = &env.lab;
    let plugin = Job::disk_nodes().node_only().mounting(FileSystem::Fuse);
    let instances = lab.run(&plugin)?;
    lab.register(&Volume::new("data", "disk"))?;
    let writer = lab
        .run(&Job::consumer("db", "data").on("n1").writing())?
        .remove(0);
    assert_eq!(
        env.blocker_codes("replace-allocation", text(&instances[0]["ID"]))?,
        ["mounts-may-die"]
    );
    let idle = env.start_action("replace-allocation", text(&instances[1]["ID"]))?;

    lab.nomad.put(
        &format!(
            "/v1/client/allocation/{}/restart",
            text(&instances[0]["ID"])
        ),
        json!({}),
    )?;
    wait_until("the mount to die", || Ok(lab.written("data").is_err()))?;
    assert_mentions(
        &env.await_outcome(&idle, &[])?["outcome"],
        &["disk-nodes is healthy", "on n2"],
    );
    env.await_healthy()?;
    assert_mentions(
        &env.run_action("replace-allocation", text(&writer["ID"]), &[])?["outcome"],
        &["db has started"],
    );
    let before = lab.written("data")?.len();
    wait_until("writes", || Ok(lab.written("data")?.len() > before))
}
