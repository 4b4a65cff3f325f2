//! The figures of I/O, from a real kernel's counters to the API, the metrics and the pages.

use super::machines::Stage;
use crate::world::*;

#[test]
fn io_is_measured_where_the_kernel_counts_it_and_tells_whether_a_lost_host_writes() -> Result<()> {
    let mut stage = Stage::with_volumes(&["busy", "idle", "folder", "fuse"])?;
    let flags = ["--probe-secret", lab::PROBE_SECRET, "--volume-metrics"];
    stage.world.csiwatch = Csiwatch::watch(&stage.world.proxy.url, &flags)?;
    let (host, busy, pool) = (
        &stage.host,
        stage.mount("busy", "ext4")?,
        stage.host.folder("pool")?,
    );
    stage.mount("idle", "xfs")?;
    let folder = "mount -o loop $1 $2; mkdir $2/db; mount --bind $2/db $3";
    host.run(
        folder,
        &[&host.image("pool", "ext4")?, &pool, &stage.point("folder")?],
    )?;
    host.run(
        "bindfs $1 $2",
        &[&host.folder("behind")?, &stage.point("fuse")?],
    )?;
    // It writes each block once more than it reads it.
    let work = "cd $1; while :; do dd if=/dev/zero of=file bs=64k count=8 oflag=direct conv=notrunc status=none; \
                dd if=file of=/dev/null bs=64k count=4 iflag=direct status=none; sleep 0.1; done";
    let _writer = host.start("sh", work, &[&busy])?;
    let _probe = stage.world.probe("n1")?;

    let world = &stage.world;
    let io = world.until("volumes/default/busy", |it| {
        it["io"]["reads_per_second"].as_f64() > Some(4.0)
    })?["io"]
        .take();
    let figure = |name: &str| io[name].as_f64().unwrap();
    assert!(
        (1.6..2.6).contains(&(figure("write_bytes_per_second") / figure("read_bytes_per_second"))),
        "{io}"
    );
    assert!(
        (60_000.0..66_000.0)
            .contains(&(figure("read_bytes_per_second") / figure("reads_per_second"))),
        "{io}"
    );
    assert!(
        figure("writes_per_second") > 8.0
            && io["latency_seconds"].is_number()
            && io["shared"] == false,
        "{io}"
    );
    world.until("volumes/default/idle", |it| {
        it["io"]["reads_per_second"] == 0.0 && it["io"]["latency_seconds"].is_null()
    })?;
    world.until("volumes/default/folder", |it| it["io"]["shared"] == true)?;
    assert_eq!(stage.mount_is("fuse", "ok")?.get("io"), Some(&Value::Null));
    let (metrics, labels) = (
        world.metrics()?,
        r#"{namespace="default",volume="busy",plugin="disk"}"#,
    );
    for name in [
        "read_bytes_per_second",
        "write_bytes_per_second",
        "reads_per_second",
        "latency_seconds",
    ] {
        assert_mentions(&metrics, &[&format!("csiwatch_volume_{name}{labels}")]);
    }
    assert_mentions(world.csiwatch.api.fetch("/")?.body, &["Busiest volumes"]);
    assert_mentions(
        world.csiwatch.api.fetch("/volumes/default/busy")?.body,
        &["Throughput over the last"],
    );
    assert_mentions(
        world.csiwatch.api.fetch("/volumes/default/folder")?.body,
        &["more than this volume on it"],
    );

    stage.lose_node()?;
    host.run("umount -l $1", &[&busy])?;
    stage.next_look()?;
    world.until("volumes/default/busy", |it| {
        it["writers"][0]["host_is_writing"] == true
    })?;
    assert_mentions(
        world.csiwatch.api.fetch("/volumes/default/busy")?.body,
        &["host is writing"],
    );
    let past = world.get("io/volumes/default/busy")?["items"][0]["measured_at"].take();
    stage.world.csiwatch.terminate()?;
    stage.world.csiwatch.restart()?;
    stage
        .world
        .until("io/volumes/default/busy", |page| {
            page["items"][0]["measured_at"] == past
        })
        .map(drop)
}
