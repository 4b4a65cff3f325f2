//! A probe's "ok" needs signs of life. Each of these file systems still answers `statvfs`.

use std::path::{Path, PathBuf};

use lab::Machine;

use super::machines::Stage;
use crate::world::*;

/// A frozen file system cannot be cleared away, so it is thawed on drop.
struct Frozen<'a>(&'a Machine, PathBuf);

impl<'a> Frozen<'a> {
    fn new(host: &'a Machine, point: &Path) -> Result<Self> {
        host.run("fsfreeze --freeze $1", &[point])
            .map(|_| Self(host, point.into()))
    }
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        let _ = self.0.run("fsfreeze --unfreeze $1", &[&self.1]);
    }
}

fn assert_broken(stage: &Stage, volume: &str, state: &str, words: &str) -> Result<Value> {
    assert_eq!(stage.mount_is(volume, state)?["health"], "down", "{volume}");
    stage.world.finding_that("mount-broken", volume, |it| {
        it["severity"] == "critical" && text(&it["summary"]).contains(words)
    })
}

#[test]
fn a_device_that_stops_answering_and_a_frozen_file_system_hang() -> Result<()> {
    let stage = Stage::with_volumes(&["stalled", "frozen"])?;
    let (host, outer, stalled) = (
        &stage.host,
        stage.host.folder("outer")?,
        stage.point("stalled")?,
    );
    // Its image is on another file system. While that is frozen, the device still reads, and completes no write.
    let script = "mount -o loop $1 $2; truncate -s 8M $2/inner; mkfs.ext4 -q $2/inner; mount -o loop $2/inner $3";
    host.run(script, &[&host.image("outer", "ext4")?, &outer, &stalled])?;
    let frozen = stage.mount("frozen", "ext4")?;
    let write = "exec 3>>$1/log; while :; do echo more >&3; sync $1/log; sleep 0.2; done";
    let _writers = [
        host.start("sh", write, &[&stalled])?,
        host.start("sh", write, &[&frozen])?,
    ];
    let probe = stage.world.probe("n1")?;
    ["stalled", "frozen"]
        .iter()
        .try_for_each(|id| stage.mount_is(id, "ok").map(drop))?;

    let (outer, _frozen) = (Frozen::new(host, &outer)?, Frozen::new(host, &frozen)?);
    assert_broken(&stage, "stalled", "hung", "completes no request")?;
    let finding = assert_broken(&stage, "frozen", "hung", "is frozen")?;
    host.run(
        text(&finding["remedies"][0]["command"]).trim_start_matches("sudo "),
        &[],
    )?;
    stage.mount_is("frozen", "ok")?;

    drop(probe);
    let _probe = stage.world.probe("n1")?;
    stage.next_look()?;
    assert_eq!(
        stage.world.get("volumes/default/stalled")?["mounts"][0]["state"],
        "hung"
    );
    drop(outer);
    stage.world.all_well()
}

#[test]
fn a_device_that_vanishes_a_folder_that_is_deleted_and_a_mount_that_turns_the_probe_away_are_broken()
-> Result<()> {
    let ids = ["vanished", "deleted", "evicted", "closed", "private"];
    let stage = Stage::with_volumes(&ids)?;
    let host = &stage.host;
    let vanished = stage.mount("vanished", "ext4")?;
    host.run(
        "mount --bind $1 $2",
        &[&host.folder("data")?, &stage.point("deleted")?],
    )?;
    // The daemon has no rights of its own, as with a server that squashes root.
    let unprivileged = "exec setpriv --bounding-set -dac_override,-dac_read_search bindfs $1 $2";
    for (id, mode) in [("evicted", "755"), ("closed", "000")] {
        let folder = host.folder(id)?;
        host.run(unprivileged, &[&folder, &stage.point(id)?])?;
        host.run(&format!("chmod {mode} $1"), &[&folder])?;
    }
    // A database will close this one to all but its owner, which is no fault.
    let private = host.folder("private")?;
    host.run(
        "chown 4680 $1; bindfs $1 $2",
        &[&private, &stage.point("private")?],
    )?;
    let probe = stage.world.probe("n1")?;
    for id in ["vanished", "deleted", "evicted", "private"] {
        assert_eq!(stage.mount_is(id, "ok")?["verified"], true);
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
    let _probe = stage.world.probe("n1")?;
    assert_broken(&stage, "vanished", "failing", "has lost its device")?;
    assert_broken(&stage, "deleted", "failing", "its data is gone")?;
    assert_broken(&stage, "evicted", "failing", "now refuses access")?;
    assert_eq!(stage.mount_is("closed", "unchecked")?["verified"], false);
    assert_eq!(stage.mount_is("private", "ok")?["health"], "healthy");
    assert_eq!(
        stage
            .world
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
    let stage = Stage::with_volumes(&["db"])?;
    let (world, host, point, image) = (
        &stage.world,
        &stage.host,
        stage.point("db")?,
        stage.host.image("db", "ext4")?,
    );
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
    let probe = world.probe("n1")?;
    stage.mount_is("db", "ok")?;

    host.run("! ls $1/dir; touch $1/it-still-writes", &[&point])?;
    assert_broken(&stage, "db", "failing", "new errors")?;
    drop(probe);
    let _probe = world.probe("n1")?;
    stage.next_look()?;
    assert_eq!(
        world.get("volumes/default/db")?["mounts"][0]["state"],
        "failing"
    );

    host.run("umount $1; rmdir $1", &[&point])?;
    mount()?;
    let old = world.finding("fsck-needed", "db")?;
    assert_eq!(
        (
            text(&old["severity"]),
            text(&stage.mount_is("db", "ok")?["health"])
        ),
        ("warning", "degraded")
    );
    assert_mentions(
        &old["remedies"][2]["command"],
        &["sudo e2fsck -f /dev/loop"],
    );
    // Its status is 1 when it has repaired something.
    host.run(
        "umount $2; rmdir $2; e2fsck -fy $1 || [ $? = 1 ]",
        &[&image, &point],
    )?;
    mount()?;
    world.all_well()
}
