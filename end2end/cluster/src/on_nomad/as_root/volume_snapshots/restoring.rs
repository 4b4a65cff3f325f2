//! A snapshot of a disk in use is restored to a new disk, and deleted.

use lab::{FileSystem, MIB, SECRET};

use super::SnapshotEnv;
use crate::support::*;

#[test]
fn a_restore_brings_a_file_back_on_a_new_disk_and_leaves_the_old_one_alone() -> Result<()> {
    let this = SnapshotEnv::running(&[
        Job::disk_nodes().mounting(FileSystem::Ext4),
        Job::disk_controller(),
        Job::plugin("plain", "plain", "monolith"),
    ])?;
    let SnapshotEnv { env, provider } = &this;
    let lab = &env.lab;
    let spec = json!({"Secrets": {SECRET.0: SECRET.1}, "Parameters": {"tier": "fast"}});
    lab.create(&Volume::new("db", "disk").with(spec), 32 * MIB)?;
    lab.create(&Volume::new("other", "disk"), MIB)?;
    lab.run(&Job::consumer("db", "db"))?;
    let host = lab.host("n1");
    host.write("db", "orders", "as they were")?;

    lab.fault("disk.CreateSnapshot", Some("needs-secret"))?;
    let plan = env.plan("snapshot-volume", "db")?;
    assert_eq!(pluck(&plan["warnings"], "code"), ["crash-consistent"]);
    let snapshot = this.take("db", json!({}))?;
    host.write("db", "orders", "ruined")?;

    // The provider gives one snapshot a page, and those of all disks in one list.
    let by_hand = provider.take_snapshot("ext-db", "by-hand")?.id;
    let of_other = provider.take_snapshot("ext-other", "of-other")?.id;
    let list = this.await_listed("db", &[&snapshot, &by_hand])?;
    for item in list["items"].as_array().unwrap() {
        assert_eq!(
            (&item["by_csiwatch"], &item["size_bytes"], &item["ready"]),
            (
                &json!(item["id"] == snapshot),
                &json!(32 * MIB),
                &json!(true)
            )
        );
    }
    assert_mentions(env.page("/volumes/default/db")?, &[&snapshot, &by_hand]);

    mistakes_send_nothing(&this, &snapshot, &of_other)?;
    restore_with_a_secret(&this, &snapshot)?;
    lab.run(&Job::consumer("reader", "db2"))?;
    assert_eq!(host.read("db2", "orders")?, "as they were");
    host.write("db2", "orders", "repaired")?;
    assert_eq!(host.read("db", "orders")?, "ruined");
    assert_eq!(lab.claims("db")?.len(), 1);

    a_former_volume_keeps_its_snapshots(&this, &of_other)?;
    delete_by_their_ids(&this, &by_hand, &snapshot)?;
    a_plugin_without_snapshots_says_so(&this)?;
    a_restore_that_gets_the_old_disk_fails(&this)
}

fn mistakes_send_nothing(this: &SnapshotEnv, snapshot: &str, of_other: &str) -> Result<()> {
    let env = &this.env;
    let named = Volume::new("elsewhere", "disk").in_namespace("prod");
    env.lab
        .create(&named.with(json!({"Name": "a-name"})), MIB)?;
    for action in ["restore-snapshot", "delete-snapshot"] {
        for wrong in ["snap-unknown", of_other] {
            this.expect_blocked(action, "db", json!({"snapshot": wrong}), "no-such-snapshot")?;
        }
    }
    for taken in ["db", "other", "elsewhere", "a-name"] {
        let options = json!({"snapshot": snapshot, "to": taken});
        this.expect_blocked("restore-snapshot", "db", options, "id-in-use")?;
    }
    let sent = env.proxy.writes();
    for (request, cause) in [
        (
            json!({"action": "snapshot-volume", "id": "db", "keep": 0}),
            "keep",
        ),
        (
            json!({"action": "restore-snapshot", "id": "db"}),
            "snapshot",
        ),
        (
            json!({"action": "restore-snapshot", "id": "db", "snapshot": snapshot, "to": "../x?y"}),
            "../x?y",
        ),
    ] {
        let reply = env.post("plans", request)?;
        assert_eq!(reply.status, 400, "{}", reply.body);
        assert_mentions(reply.body, &[cause]);
    }
    assert_eq!(env.proxy.writes(), sent);
    Ok(())
}

/// Restores the snapshot of `db` to `db2`, with a provider that wants the secret for that.
fn restore_with_a_secret(this: &SnapshotEnv, snapshot: &str) -> Result<()> {
    let SnapshotEnv { env, provider } = this;
    let options = json!({"snapshot": snapshot, "to": "db2"});
    env.lab.fault("disk.CreateVolume", Some("needs-secret"))?;
    let disks = provider.disks();
    let refused = this.run("restore-snapshot", "db", options.clone(), "failed")?;
    assert_mentions(&refused, &["no credentials"]);
    assert_eq!(provider.disks(), disks);

    let plan = env.plan_with("restore-snapshot", "db", &options)?;
    let confirmation = json!({"confirm": "db", "secrets": {SECRET.0: SECRET.1}});
    let reply = env.post(&format!("plans/{}/apply", text(&plan["id"])), confirmation)?;
    assert_eq!(reply.status, 202, "{}", reply.body);
    let run = env.await_outcome(&plan, &[])?;
    assert_eq!(run["state"], "succeeded", "{run}");
    assert_mentions(
        pluck(&run["next"], "snippet").concat(),
        &[r#"source = "db2""#],
    );
    env.lab.fault("disk.CreateVolume", None)?;

    let restored = env.lab.nomad.get("/v1/volume/csi/db2")?;
    assert_eq!(restored["Parameters"], json!({"tier": "fast"}));
    assert_eq!(provider.size(text(&restored["ExternalID"]))?, 32 * MIB);
    assert_eq!(provider.disks().len(), disks.len() + 1);
    for kept in [
        env.stored_text()?,
        env.csiwatch.log(),
        env.get("audit")?.to_string(),
    ] {
        assert!(!kept.contains(SECRET.1));
    }
    Ok(())
}

fn a_former_volume_keeps_its_snapshots(this: &SnapshotEnv, snapshot: &str) -> Result<()> {
    let env = &this.env;
    env.run_nomad("nomad volume delete other")?;
    env.get_until("saved/volumes", |page| {
        pluck(&page["items"], "id") == ["other"]
    })?;
    this.await_listed("other", &[snapshot])?;
    assert_mentions(env.page("/volumes/default/other")?, &[snapshot]);
    let arguments = [
        "fix",
        "restore-snapshot",
        "other",
        "--snapshot",
        snapshot,
        "--to",
        "back",
        "--confirm",
        "other",
    ];
    let fix = CommandOutput::from(env.through_server(&arguments)?.output()?);
    assert_eq!(fix.code, 0, "{}{}", fix.out, fix.err);
    assert_eq!(
        env.lab.nomad.get("/v1/volume/csi/back")?["SnapshotID"],
        snapshot
    );
    Ok(())
}

fn delete_by_their_ids(this: &SnapshotEnv, first: &str, last: &str) -> Result<()> {
    let env = &this.env;
    let delete = |typed: &str| {
        env.run_csiwatch(&[
            "fix",
            "delete-snapshot",
            "db",
            "--snapshot",
            first,
            "--confirm",
            typed,
        ])
    };
    assert_ne!(delete("db")?.code, 0);
    assert!(this.provider.requests("DeleteSnapshot").is_empty());
    let fix = delete(first)?;
    assert_eq!(fix.code, 0, "{}{}", fix.out, fix.err);
    this.await_listed("db", &[last])?;

    let options = json!({"snapshot": last});
    env.lab.fault("disk.DeleteSnapshot", Some("fail"))?;
    this.run("delete-snapshot", "db", options.clone(), "failed")?;
    env.lab.fault("disk.DeleteSnapshot", None)?;
    let run = this.run("delete-snapshot", "db", options, "succeeded")?;
    assert_eq!(pluck(&run["warnings"], "code"), ["last-snapshot"]);
    this.await_listed("db", &[])?;
    assert_eq!(this.at_provider().len(), 1, "the other disk's must stay");
    Ok(())
}

fn a_plugin_without_snapshots_says_so(this: &SnapshotEnv) -> Result<()> {
    let env = &this.env;
    env.lab.register(&Volume::new("simple", "plain"))?;
    let plan = this.expect_blocked("snapshot-volume", "simple", json!({}), "not-supported")?;
    assert_mentions(&plan["blockers"], &["plain"]);
    let list = env.get("volume-snapshots/default/simple")?;
    assert_eq!(
        (text(&list["state"]), &list["known"]),
        ("unsupported", &json!(false))
    );
    assert!(
        env.lab
            .provider("plain")
            .requests("ListSnapshots")
            .is_empty()
    );
    Ok(())
}

/// A driver can answer a restore with a disk that it already has. Nomad then says 200.
fn a_restore_that_gets_the_old_disk_fails(this: &SnapshotEnv) -> Result<()> {
    let snapshot = this.take("db", json!({}))?;
    let old_disk = Effect::Rewrite("ext-twin-[0-9a-f]+".into(), "ext-db".into());
    this.env.proxy.set([old_disk.on("/v1/volume")])?;
    let options = json!({"snapshot": snapshot, "to": "twin"});
    let run = this.run("restore-snapshot", "db", options, "failed")?;
    assert_mentions(&run["outcome"], &["a disk that is not new"]);
    Ok(())
}
