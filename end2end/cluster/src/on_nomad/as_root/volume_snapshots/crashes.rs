//! `kill -9` at every call of the snapshot actions, both before the call reaches Nomad and after.

use super::SnapshotEnv;
use crate::on_nomad::crashes::crash_with;
use crate::support::*;

const CREATE: &str = "PUT /v1/volumes/snapshot";
const DELETE: &str = "DELETE /v1/volumes/snapshot";

impl SnapshotEnv {
    /// Returns the actions that the interrupted run offers next.
    fn crash(
        &mut self,
        action: &str,
        options: &Value,
        call: &str,
        effect: Effect,
    ) -> Result<Vec<String>> {
        let run = crash_with(&mut self.env, action, "db", options, call, effect)?;
        Ok(pluck(&run["next"], "action")
            .into_iter()
            .map(String::from)
            .collect())
    }
}

#[test]
fn at_each_call_with_no_snapshot_lost_and_no_disk_made_twice() -> Result<()> {
    let mut this = SnapshotEnv::with_volumes(&["db"])?;
    let keep_one = json!({"keep": 1});
    let first = this.take("db", keep_one.clone())?;

    let next = this.crash("snapshot-volume", &keep_one, CREATE, Effect::Hang)?;
    assert_eq!(next, ["snapshot-volume"]);
    assert_eq!(this.at_provider(), [&*first]);

    let by_hand = this.provider.take_snapshot("ext-db", "by-hand")?.id;
    // csiwatch never hears this snapshot's ID, so it cannot tell it from a stranger's.
    this.crash("snapshot-volume", &keep_one, CREATE, Effect::HangAfter)?;
    let unheard = this.at_provider().pop().unwrap();
    assert_eq!(this.at_provider(), [&*first, &by_hand, &unheard]);

    this.provider.hold_snapshots()?;
    let plan = this
        .env
        .start_action_with("snapshot-volume", "db", &keep_one)?;
    this.env.await_step(&plan, "ready", &[])?;
    this.env.csiwatch.restart()?;
    assert_eq!(this.env.await_outcome(&plan, &[])?["state"], "interrupted");
    this.provider.release_snapshots()?;
    assert_eq!(this.at_provider().len(), 4);

    this.crash("snapshot-volume", &keep_one, DELETE, Effect::Hang)?;
    assert_eq!(this.at_provider().len(), 5);
    this.crash("snapshot-volume", &keep_one, DELETE, Effect::HangAfter)?;
    assert_eq!(this.at_provider().len(), 5);
    // The next run removes what the interrupted ones left.
    let last = this.take("db", keep_one)?;
    assert_eq!(this.at_provider(), [&*by_hand, &unheard, &last]);

    let restore = json!({"snapshot": last, "to": "db2"});
    let next = this.crash("restore-snapshot", &restore, "/db2/create", Effect::Hang)?;
    assert_eq!(next, ["restore-snapshot"]);
    assert_eq!(this.provider.disks().len(), 1);
    let next = this.crash(
        "restore-snapshot",
        &restore,
        "/db2/create",
        Effect::HangAfter,
    )?;
    assert!(!next.contains(&"restore-snapshot".into()), "{next:?}");
    this.expect_blocked("restore-snapshot", "db", restore, "id-in-use")?;
    assert_eq!(this.provider.disks().len(), 2);

    let delete = json!({"snapshot": unheard});
    let next = this.crash("delete-snapshot", &delete, DELETE, Effect::Hang)?;
    assert_eq!(next, ["delete-snapshot"]);
    this.crash("delete-snapshot", &delete, DELETE, Effect::HangAfter)?;
    this.await_listed("db", &[&by_hand, &last])?;
    this.expect_blocked("delete-snapshot", "db", delete, "no-such-snapshot")?;
    Ok(())
}
