//! File systems that are broken and still answer `statvfs`. A probe must not call them ok.

use std::path::{Path, PathBuf};

use super::machine_env::MachineEnv;
use crate::support::*;

/// A frozen file system. It is thawed on drop, because it could not be unmounted otherwise.
struct Frozen<'a>(&'a Machine, PathBuf);

impl<'a> Frozen<'a> {
    fn new(host: &'a Machine, point: &Path) -> Result<Self> {
        host.run("fsfreeze --freeze $1", &[point])?;
        Ok(Self(host, point.into()))
    }
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        let _ = self.0.run("fsfreeze --unfreeze $1", &[&self.1]);
    }
}

fn assert_broken(setup: &MachineEnv, volume: &str, state: &str, words: &str) -> Result<Value> {
    assert_eq!(
        setup.await_mount_state(volume, state)?["health"],
        "down",
        "{volume}"
    );
    setup.env.await_finding_that("mount-broken", volume, |it| {
        it["severity"] == "critical" && text(&it["summary"]).contains(words)
    })
}

#[test]
fn a_device_that_stops_answering_and_a_frozen_file_system_hang() -> Result<()> {
    let setup = MachineEnv::with_volumes(&["stalled", "frozen"])?;
    let host = &setup.host;
    let outer = setup.host.folder("outer")?;
    let stalled = setup.mount_point("stalled")?;
    // The image of `stalled` is on another file system. While that is frozen, the device still
    // reads, but completes no write.
    let script = "mount -o loop $1 $2; truncate -s 8M $2/inner; mkfs.ext4 -q $2/inner; mount -o loop $2/inner $3";
    host.run(script, &[&host.image("outer", "ext4")?, &outer, &stalled])?;
    let frozen = setup.mount("frozen", "ext4")?;
    let write = "exec 3>>$1/log; while :; do echo more >&3; sync $1/log; sleep 0.2; done";
    let _writers = [
        host.start("sh", write, &[&stalled])?,
        host.start("sh", write, &[&frozen])?,
    ];
    let probe = setup.env.start_probe("n1")?;
    for id in ["stalled", "frozen"] {
        setup.await_mount_state(id, "ok")?;
    }

    let outer = Frozen::new(host, &outer)?;
    let _frozen = Frozen::new(host, &frozen)?;
    assert_broken(&setup, "stalled", "hung", "completes no request")?;
    let finding = assert_broken(&setup, "frozen", "hung", "is frozen")?;
    host.run(
        text(&finding["remedies"][0]["command"]).trim_start_matches("sudo "),
        &[],
    )?;
    setup.await_mount_state("frozen", "ok")?;

    drop(probe);
    let _probe = setup.env.start_probe("n1")?;
    setup.await_next_report()?;
    assert_eq!(
        setup.env.get("volumes/default/stalled")?["mounts"][0]["state"],
        "hung"
    );
    drop(outer);
    setup.env.await_healthy()
}

#[test]
fn a_device_that_vanishes_a_folder_that_is_deleted_and_a_mount_that_turns_the_probe_away_are_broken()
-> Result<()> {
    let ids = ["vanished", "deleted", "evicted", "closed", "private"];
    let setup = MachineEnv::with_volumes(&ids)?;
    let host = &setup.host;
    let vanished = setup.mount("vanished", "ext4")?;
    host.run(
        "mount --bind $1 $2",
        &[&host.folder("data")?, &setup.mount_point("deleted")?],
    )?;
    // The FUSE daemon cannot override permissions, like an NFS server that squashes root.
    let unprivileged = "exec setpriv --bounding-set -dac_override,-dac_read_search bindfs $1 $2";
    for (id, mode) in [("evicted", "755"), ("closed", "000")] {
        let folder = host.folder(id)?;
        host.run(unprivileged, &[&folder, &setup.mount_point(id)?])?;
        host.run(&format!("chmod {mode} $1"), &[&folder])?;
    }
    // A database closes its folder to all but its owner, which is no fault.
    let private = host.folder("private")?;
    host.run(
        "chown 4680 $1; bindfs $1 $2",
        &[&private, &setup.mount_point("private")?],
    )?;
    let probe = setup.env.start_probe("n1")?;
    for id in ["vanished", "deleted", "evicted", "private"] {
        assert_eq!(setup.await_mount_state(id, "ok")?["verified"], true);
    }

    host.run(
        "truncate -s 0 $1; losetup -c $(findmnt -no SOURCE $2)",
        &[&host.image("vanished", "ext4")?, &vanished],
    )?;
    host.run("rmdir $1", &[&host.folder("data")?])?;
    // A new probe must know that this mount once let the old one in.
    drop(probe);
    host.run(
        "chmod 000 $1; chmod 700 $2",
        &[&host.folder("evicted")?, &private],
    )?;
    let _probe = setup.env.start_probe("n1")?;
    assert_broken(&setup, "vanished", "failing", "has lost its device")?;
    assert_broken(&setup, "deleted", "failing", "its data is gone")?;
    assert_broken(&setup, "evicted", "failing", "now refuses access")?;
    assert_eq!(
        setup.await_mount_state("closed", "unchecked")?["verified"],
        false
    );
    assert_eq!(
        setup.await_mount_state("private", "ok")?["health"],
        "healthy"
    );
    assert_eq!(
        setup
            .env
            .findings()?
            .iter()
            .filter(|it| it["code"] == "mount-broken")
            .count(),
        3
    );
    Ok(())
}

#[test]
fn a_new_error_of_an_ext4_is_critical_and_an_old_one_asks_for_a_check() -> Result<()> {
    let setup = MachineEnv::with_volumes(&["db"])?;
    let env = &setup.env;
    let host = &setup.host;
    let point = setup.mount_point("db")?;
    let image = setup.host.image("db", "ext4")?;
    host.run(
        "debugfs -w -R 'mkdir dir' $1; debugfs -w -R 'clri /dir' $1",
        &[&image],
    )?;
    let mount = || {
        host.run(
            "mkdir -p $2; mount -o loop,errors=continue $1 $2",
            &[&image, &point],
        )
    };
    mount()?;
    let probe = env.start_probe("n1")?;
    setup.await_mount_state("db", "ok")?;

    host.run("! ls $1/dir; touch $1/it-still-writes", &[&point])?;
    assert_broken(&setup, "db", "failing", "new errors")?;
    drop(probe);
    let _probe = env.start_probe("n1")?;
    setup.await_next_report()?;
    assert_eq!(
        env.get("volumes/default/db")?["mounts"][0]["state"],
        "failing"
    );

    host.unmount(&point)?;
    std::fs::remove_dir(&point)?;
    mount()?;
    let old = env.await_finding("fsck-needed", "db")?;
    assert_eq!(
        (
            text(&old["severity"]),
            text(&setup.await_mount_state("db", "ok")?["health"])
        ),
        ("warning", "degraded")
    );
    assert_mentions(
        &old["remedies"][2]["command"],
        &["sudo e2fsck -f /dev/loop"],
    );
    host.unmount(&point)?;
    std::fs::remove_dir(&point)?;
    // e2fsck exits with 1 when it has repaired something.
    host.run("e2fsck -fy $1 || [ $? = 1 ]", &[&image])?;
    mount()?;
    env.await_healthy()
}
