//! The figures of I/O, from a real kernel's counters to the API, the metrics and the pages.

use super::machine_env::MachineEnv;
use crate::support::*;

#[test]
fn io_is_measured_where_the_kernel_counts_it_and_tells_whether_a_lost_host_writes() -> Result<()> {
    let mut setup = MachineEnv::with_volumes(&["busy", "idle", "folder", "fuse"])?;
    let flags = ["--probe-secret", lab::PROBE_SECRET, "--volume-metrics"];
    setup.env.csiwatch = Csiwatch::watch(&setup.env.proxy.url, &flags)?;
    let host = &setup.host;
    let busy = setup.mount("busy", "ext4")?;
    let pool = setup.host.folder("pool")?;
    setup.mount("idle", "xfs")?;
    let folder = "mount -o loop $1 $2; mkdir $2/db; mount --bind $2/db $3";
    host.run(
        folder,
        &[
            &host.image("pool", "ext4")?,
            &pool,
            &setup.mount_point("folder")?,
        ],
    )?;
    host.run(
        "bindfs $1 $2",
        &[&host.folder("behind")?, &setup.mount_point("fuse")?],
    )?;
    // It writes twice as many blocks as it reads.
    let script = "cd $1; while :; do dd if=/dev/zero of=file bs=64k count=8 oflag=direct conv=notrunc status=none; \
                dd if=file of=/dev/null bs=64k count=4 iflag=direct status=none; sleep 0.1; done";
    let _writer = host.start("sh", script, &[&busy])?;
    let _probe = setup.env.start_probe("n1")?;

    let env = &setup.env;
    // A short window can cut a burst in two, so not every sample has the writer's proportions.
    env.get_until("volumes/default/busy", |it| {
        let figure = |name: &str| it["io"][name].as_f64().unwrap_or_default();
        let read_bytes = figure("read_bytes_per_second");
        figure("reads_per_second") > 4.0
            && figure("writes_per_second") > 8.0
            && (1.6..2.6).contains(&(figure("write_bytes_per_second") / read_bytes))
            && (60_000.0..66_000.0).contains(&(read_bytes / figure("reads_per_second")))
            && it["io"]["latency_seconds"].is_number()
            && it["io"]["shared"] == false
    })?;
    env.get_until("volumes/default/idle", |it| {
        it["io"]["reads_per_second"] == 0.0 && it["io"]["latency_seconds"].is_null()
    })?;
    env.get_until("volumes/default/folder", |it| it["io"]["shared"] == true)?;
    assert_eq!(
        setup.await_mount_state("fuse", "ok")?.get("io"),
        Some(&Value::Null)
    );
    let metrics = env.metrics()?;
    let labels = r#"{namespace="default",volume="busy",plugin="disk"}"#;
    for name in [
        "read_bytes_per_second",
        "write_bytes_per_second",
        "reads_per_second",
        "latency_seconds",
    ] {
        assert_mentions(&metrics, &[&format!("csiwatch_volume_{name}{labels}")]);
    }
    assert_mentions(env.page("/")?, &["Busiest volumes"]);
    assert_mentions(
        env.page("/volumes/default/busy")?,
        &["Throughput over the last"],
    );
    assert_mentions(
        env.page("/volumes/default/folder")?,
        &["more than this volume on it"],
    );

    setup.lose_node()?;
    host.run("umount -l $1", &[&busy])?;
    setup.await_next_report()?;
    env.get_until("volumes/default/busy", |it| {
        it["writers"][0]["host_is_writing"] == true
    })?;
    assert_mentions(env.page("/volumes/default/busy")?, &["host is writing"]);
    let past = env.get("io/volumes/default/busy")?["items"][0]["measured_at"].take();
    setup.env.csiwatch.terminate()?;
    setup.env.csiwatch.restart()?;
    setup.env.get_until("io/volumes/default/busy", |page| {
        page["items"][0]["measured_at"] == past
    })?;
    Ok(())
}
