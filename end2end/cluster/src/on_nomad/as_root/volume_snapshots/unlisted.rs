//! A plugin that takes volume snapshots and cannot list them, as many do.

use lab::{Capability, MIB};

use super::{FLAGS, SnapshotEnv, run_all};
use crate::support::*;

#[test]
fn without_a_list_a_snapshot_is_awaited_by_its_name_and_restored_from_the_record() -> Result<()> {
    let lab = Cluster::real(&["n1"])?;
    let provider = lab.provider("disk");
    provider.offer(&[Capability::Create, Capability::Snapshot])?;
    run_all(&lab, &[Job::disk_nodes(), Job::disk_controller()])?;
    // A report masks this value, and a restore must send the real one.
    let parameters = json!({"password": "open sesame"});
    lab.create(
        &Volume::new("db", "disk").with(json!({"Parameters": parameters})),
        MIB,
    )?;
    lab.create(&Volume::new("web", "disk"), MIB)?;
    let this = SnapshotEnv {
        env: TestEnv::with_flags(lab, &FLAGS)?,
        provider,
    };
    let SnapshotEnv { env, provider } = &this;

    provider.hold_snapshots()?;
    let plan = env.start_action_with("snapshot-volume", "db", &json!({}))?;
    env.get_until(&format!("plans/{}", text(&plan["id"])), |run| {
        run["state"] == "running" && run["progress"][0]["calls"][1]["status"] == 200
    })?;
    provider.release_snapshots()?;
    let run = env.await_outcome(&plan, &[])?;
    assert_eq!(run["state"], "succeeded", "{run}");
    let taken = this.at_provider();
    assert_eq!(taken.len(), 1);

    let list = env.get("volume-snapshots/default/db")?;
    assert_eq!(
        (&list["state"], &list["known"]),
        (&json!("unsupported"), &json!(false))
    );
    assert_eq!(pluck(&list["items"], "id"), [&*taken[0]]);
    let snapshot = json!({"snapshot": taken[0]});
    this.expect_blocked("snapshot-volume", "db", json!({"keep": 1}), "not-supported")?;
    this.expect_blocked("delete-snapshot", "db", snapshot.clone(), "not-supported")?;
    this.run("restore-snapshot", "db", snapshot, "succeeded")?;
    let restored = env.lab.nomad.get("/v1/volume/csi/db-restored")?;
    assert_eq!(restored["Parameters"], parameters);

    // A command beside the dashboard takes each match in turn, and the dashboard learns of them.
    let fix = env.run_csiwatch(&[
        "fix",
        "snapshot-volume",
        "db*",
        "--matching",
        "--confirm",
        "db*",
    ])?;
    assert_eq!(fix.code, 0, "{} {}", fix.out, fix.err);
    assert_eq!(this.at_provider().len(), 3);
    env.get_until("volume-snapshots/default/db-restored", |list| {
        list["total"] == 1
    })?;
    assert!(provider.requests("ListSnapshots").is_empty());
    Ok(())
}
