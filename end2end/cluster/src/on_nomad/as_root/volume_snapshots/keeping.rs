//! `--keep` and `--every`, with a provider that is slow and that fails.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;

use super::SnapshotEnv;
use crate::support::*;

fn keep(count: u32) -> Value {
    json!({"keep": count})
}

#[test]
fn keep_removes_only_its_own_and_only_once_a_newer_one_is_ready() -> Result<()> {
    let mut this = SnapshotEnv::with_volumes(&["db", "other"])?;
    let plain = this.take("db", json!({}))?;
    let of_other = this.take("other", keep(1))?;
    let first = this.take("db", keep(2))?;
    // Only its own record can tell csiwatch that this one is not its own.
    let name = format!("{}0", this.provider.snapshots()[2].name);
    let lookalike = this.provider.take_snapshot("ext-db", &name)?.id;
    let second = this.take("db", keep(2))?;
    this.env.csiwatch.restart()?;

    let third = a_slow_one_is_awaited(&this)?;
    assert_eq!(
        this.at_provider(),
        [&*plain, &of_other, &lookalike, &second, &third]
    );
    let deleted = this.provider.requests("DeleteSnapshot");
    assert_eq!(
        deleted.iter().map(|it| &*it.subject).collect::<Vec<_>>(),
        [&first]
    );

    failures_remove_nothing(&this)?;
    let last = this.take("db", keep(1))?;
    assert_eq!(this.at_provider(), [&*plain, &of_other, &lookalike, &last]);
    one_that_does_not_come_is_overdue(&this)
}

/// Takes a snapshot with `--keep 2` that the provider holds back for a while, and returns its ID.
fn a_slow_one_is_awaited(this: &SnapshotEnv) -> Result<String> {
    let SnapshotEnv { env, provider } = this;
    provider.hold_snapshots()?;
    let plan = env.start_action_with("snapshot-volume", "db", &keep(2))?;
    let list = env.get_until("volume-snapshots/default/db", |list| {
        list["items"]
            .as_array()
            .is_some_and(|all| all.iter().any(|it| it["ready"] == false))
    })?;
    let slow = this.at_provider().pop().unwrap();
    assert!(pluck(&list["items"], "id").contains(&&*slow));
    holds_for(Duration::from_secs(3), || {
        let run = env.get(&format!("plans/{}", text(&plan["id"])))?;
        ensure!(run["state"] == "running", "{run}");
        ensure!(provider.requests("DeleteSnapshot").is_empty(), "{run}");
        Ok(())
    })?;
    let restore = env.plan_with("restore-snapshot", "db", &json!({"snapshot": slow}))?;
    assert!(
        pluck(&restore["blockers"], "code").contains(&"snapshot-not-ready"),
        "{restore}"
    );
    provider.release_snapshots()?;
    let run = env.await_outcome(&plan, &[])?;
    assert_eq!(run["state"], "succeeded", "{run}");
    Ok(slow)
}

fn failures_remove_nothing(this: &SnapshotEnv) -> Result<()> {
    let SnapshotEnv { env, provider } = this;
    let lab = &env.lab;
    let before = this.at_provider();
    let removals = provider.requests("DeleteSnapshot").len();

    lab.fault("disk.CreateSnapshot", Some("fail"))?;
    this.run("snapshot-volume", "db", keep(1), "failed")?;
    assert_eq!(this.at_provider(), before);

    // However often csiwatch asks again, the provider takes one snapshot.
    lab.fault("disk.CreateSnapshot", Some("fail-after"))?;
    this.run("snapshot-volume", "db", keep(1), "failed")?;
    lab.fault("disk.CreateSnapshot", None)?;
    let unanswered = this.at_provider().split_off(before.len());
    assert_eq!(unanswered.len(), 1);
    provider.delete_snapshot(&unanswered[0])?;

    // An operator gives this one up before it is ready.
    provider.hold_snapshots()?;
    let plan = env.start_action_with("snapshot-volume", "db", &keep(1))?;
    env.await_step(&plan, "ready", &[])?;
    env.cancel(&plan)?;
    assert_ne!(env.await_outcome(&plan, &[])?["state"], "succeeded");
    provider.delete_snapshot(&this.at_provider()[before.len()])?;
    provider.release_snapshots()?;

    lab.fault("disk.ListSnapshots", Some("fail"))?;
    let list = env.get_until("volume-snapshots/default/db", |it| it["state"] == "failed")?;
    assert_eq!(list["known"], false);
    let options = json!({"snapshot": before[0]});
    this.expect_blocked("delete-snapshot", "db", options, "snapshots-unknown")?;
    let blind = this.run("snapshot-volume", "db", keep(1), "succeeded")?;
    assert_eq!(pluck(&blind["warnings"], "code"), ["nothing-removed"]);
    lab.fault("disk.ListSnapshots", None)?;
    assert_eq!(provider.requests("DeleteSnapshot").len(), removals);

    lab.fault("disk.DeleteSnapshot", Some("fail"))?;
    this.run("snapshot-volume", "db", keep(1), "failed")?;
    lab.fault("disk.DeleteSnapshot", None)?;
    assert_eq!(this.at_provider().len(), before.len() + 2);
    Ok(())
}

fn one_that_does_not_come_is_overdue(this: &SnapshotEnv) -> Result<()> {
    let env = &this.env;
    this.take("other", json!({"every": "2s"}))?;
    let overdue = env.await_finding("snapshot-overdue", "other")?;
    assert_eq!(overdue["severity"], "warning");
    assert_eq!(pluck(&json!(env.findings()?), "code"), ["snapshot-overdue"]);
    assert!(
        pluck(&overdue["remedies"], "action").contains(&"snapshot-volume"),
        "{overdue}"
    );

    this.take("other", json!({"every": "24h"}))?;
    env.await_cleared("snapshot-overdue")?;
    // csiwatch dates a snapshot of its own by when the provider's answer arrived.
    let created = this.provider.snapshots().pop().unwrap().created;
    let metrics = env.metrics()?;
    let series = r#"csiwatch_volume_newest_snapshot_timestamp_seconds{namespace="default",volume="other",plugin="disk"} "#;
    let value = metrics.lines().find_map(|line| line.strip_prefix(series));
    let second: f64 = value.context("the series is missing")?.parse()?;
    let possible = created.as_second()..=Timestamp::now().as_second();
    assert!(possible.contains(&(second as i64)), "{second} {possible:?}");
    assert_eq!(
        pluck(&env.get("volumes?sort=snapshot")?["items"], "id"),
        ["other", "db"]
    );
    Ok(())
}

#[test]
fn a_volume_that_is_made_again_keeps_the_backups_of_its_old_disk() -> Result<()> {
    let this = SnapshotEnv::with_volumes(&["db"])?;
    let old = this.take("db", keep(1))?;
    this.env.run_nomad("nomad volume delete db")?;
    this.env.lab.create(&Volume::new("db", "disk"), lab::MIB)?;
    this.take("db", keep(1))?;
    let new = this.take("db", keep(1))?;
    assert_eq!(this.at_provider(), [old, new]);
    Ok(())
}
