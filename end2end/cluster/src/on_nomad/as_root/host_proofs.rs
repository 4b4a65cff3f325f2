//! A probe reports a disk as released only when the kernel confirms that.

use std::path::Path;

use super::machine_env::{MachineEnv, writer_verdict};
use crate::support::*;

#[test]
fn a_lazy_unmount_hides_no_holder_of_any_file_system_from_a_new_probe_or_a_new_dashboard()
-> Result<()> {
    let kinds = ["ext4", "xfs", "btrfs", "fuse"];
    let mut setup = MachineEnv::with_volumes(&kinds)?;
    let mut points = kinds[..3]
        .iter()
        .map(|kind| setup.mount(kind, kind))
        .collect::<Result<Vec<_>>>()?;
    points.push(setup.mount_point("fuse")?);
    setup
        .host
        .run("bindfs $1 $2", &[&setup.host.folder("behind")?, &points[3]])?;
    let holders = points
        .iter()
        .map(|point| setup.host.start_writer(point))
        .collect::<Result<Vec<_>>>()?;
    let probe = setup.env.start_probe("n1")?;
    for (kind, holder) in kinds.iter().zip(&holders) {
        assert_eq!(
            setup.await_mount_state(kind, "ok")?["mounts"][0]["processes"][0]["pid"],
            holder.pid()
        );
    }

    setup.lose_node()?;
    // Neither the probe nor the dashboard runs during the unmount.
    drop(probe);
    setup.env.csiwatch.terminate()?;
    for point in &points {
        setup.host.run("umount -l $1; rmdir $1", &[point])?;
    }
    setup.env.csiwatch.restart()?;
    let _probe = setup.env.start_probe("n1")?;
    setup.await_next_report()?;
    assert_eq!(
        writer_verdict(&setup.env.plan("detach-volume", "ext4")?),
        "blocked"
    );
    for (kind, holder) in kinds.iter().zip(holders) {
        let pid = holder.pid();
        let plan = setup.env.plan("purge-job", kind)?;
        assert_eq!(writer_verdict(&plan), "blocked", "{plan}");
        assert_mentions(
            &plan["blockers"],
            &[
                &format!("process {pid} (sleep)"),
                &format!("sudo kill -TERM {pid}"),
            ],
        );
        drop(holder);
        setup.await_purge_verdict(kind, "unasked", &["saw that the kernel has released"])?;
    }
    let plan = setup.env.plan("force-deregister-volume", "ext4")?;
    assert_eq!(writer_verdict(&plan), "unasked", "{}", plan["blockers"]);
    Ok(())
}

#[test]
fn whatever_holds_a_file_system_blocks_and_is_named_if_it_is_a_process() -> Result<()> {
    let setup = MachineEnv::with_volumes(&["folder", "mapped", "loop", "moved", "chroot"])?;
    let host = &setup.host;
    let mount = |id| setup.mount(id, "ext4");
    let points = [
        mount("folder")?,
        mount("mapped")?,
        mount("loop")?,
        mount("moved")?,
        mount("chroot")?,
    ];
    let rescue = host.folder("rescue")?;
    let root = host.folder("root")?;
    let in_folder = host.start("sleep", "cd $1; exec sleep 86400", &[&points[0]])?;
    let run_from_it = host.start(
        "app",
        "cp /bin/sleep $1/app; exec $1/app 86400",
        &[&points[1]],
    )?;
    let device = host.run(
        "truncate -s 1M $1/swap; losetup --find --show $1/swap",
        &[&points[2]],
    )?;
    // The kernel detaches the loop device once this process has closed it.
    let loop_user = host.start(
        "sleep",
        "exec 3<$1; losetup -d $1; exec sleep 86400",
        &[Path::new(&device)],
    )?;
    // Like a container, this process has only the volume and the programs mounted, and has no file
    // open.
    let container = "mount --bind $2 $2; cd $2; mkdir -p data old usr; mount --bind $1 data; mount --bind /usr usr; \
                     for it in bin lib lib64; do ln -sf usr/$it .; done; mkdir -p proc; mount -t proc proc proc; \
                     pivot_root . old; umount -l /old; exec chroot / sleep 86400";
    let contained = host.start(
        "sleep",
        &format!("exec unshare -m sh -ec '{container}' sh $1 $2"),
        &[&points[4], &root],
    )?;
    let _probe = setup.env.start_probe("n1")?;
    setup.await_mount_state("chroot", "ok")?;

    setup.lose_node()?;
    host.run("mount --bind $1 $2", &[&points[3], &rescue])?;
    for point in &points {
        host.run("umount -l $1; rmdir $1", &[point])?;
    }
    setup.await_next_report()?;
    for (volume, holder) in [
        ("folder", in_folder),
        ("mapped", run_from_it),
        ("chroot", contained),
    ] {
        setup.await_purge_verdict(volume, "blocked", &[&format!("process {}", holder.pid())])?;
        drop(holder);
        setup.await_purge_verdict(volume, "unasked", &[])?;
    }
    setup.await_purge_verdict("loop", "blocked", &["finds no process that has it"])?;
    drop(loop_user);
    setup.await_purge_verdict("loop", "unasked", &[])?;
    let moved = setup.await_purge_verdict(
        "moved",
        "blocked",
        &[&format!("sudo umount {}", rescue.display())],
    )?;
    host.run(
        text(&moved["blockers"][0]["lift"]["command"]).trim_start_matches("sudo "),
        &[],
    )?;
    setup.await_purge_verdict("moved", "unasked", &[])?;
    Ok(())
}

#[test]
fn without_the_kernels_word_a_person_still_vouches() -> Result<()> {
    let setup = MachineEnv::with_volumes(&["folder", "tmpfs", "unseen", "raw"])?;
    let host = &setup.host;
    let pool = setup.host.folder("pool")?;
    let folder = setup.mount_point("folder")?;
    let tmpfs = setup.mount_point("tmpfs")?;
    let raw = setup.mount_point("raw")?;
    host.run(
        "mount -o loop $1 $2; mkdir $2/db; mount --bind $2/db $3",
        &[&host.image("pool", "ext4")?, &pool, &folder],
    )?;
    host.run("mount -t tmpfs tmpfs $1", &[&tmpfs])?;
    let raw = raw.with_file_name("rw-block-device-single-node-writer");
    // The kernel detaches the loop device when this mount goes.
    let attachment = host.folder("attachment")?;
    let device = host.run(
        "mount -o loop $1 $2; findmnt -no SOURCE $2",
        &[&host.image("raw", "ext4")?, &attachment],
    )?;
    host.run("touch $2; mount --bind $1 $2", &[Path::new(&device), &raw])?;
    let raw_writer = host.start("sleep", "exec sleep 86400 3<>$1", &[&raw])?;
    let holder = host.start_writer(&folder)?;
    let unseen = setup.mount("unseen", "ext4")?;
    let _hidden = host.start_writer(&unseen)?;
    host.run("umount -l $1", &[&unseen])?;
    let _probe = setup.env.start_probe("n1")?;
    for id in ["folder", "tmpfs", "raw"] {
        setup.await_mount_state(id, "ok")?;
    }

    setup.lose_node()?;
    host.run("umount -l $1 $2 $3", &[&folder, &tmpfs, &raw])?;
    setup.await_next_report()?;
    for (volume, holder) in [("folder", holder), ("raw", raw_writer)] {
        setup.await_purge_verdict(volume, "blocked", &[&format!("process {}", holder.pid())])?;
    }
    for volume in ["folder", "tmpfs", "unseen", "raw"] {
        setup.await_purge_verdict(
            volume,
            "asked",
            &["cannot tell that the kernel has released"],
        )?;
    }
    host.unmount(&pool)?;
    host.unmount(&attachment)?;
    for id in ["folder", "raw"] {
        setup.await_purge_verdict(id, "unasked", &[])?;
    }
    Ok(())
}

#[test]
fn an_exporter_raises_nothing_until_its_copy_of_a_disk_matters() -> Result<()> {
    let setup = MachineEnv::with_volumes(&["stopped", "lost"])?;
    let env = &setup.env;
    let host = &setup.host;
    let points = [
        setup.mount("stopped", "ext4")?,
        setup.mount("lost", "ext4")?,
    ];
    // Like a metrics exporter, this process has copies of all of the host's mounts, which no
    // unmount on the host reaches.
    let exporter = "mount --bind $2 $2; cd $2; mkdir -p host old usr proc; mount --rbind $1 host; mount --bind /usr usr; \
                    for it in bin lib lib64; do ln -sf usr/$it .; done; mount -t proc proc proc; \
                    pivot_root . old; umount -l /old; exec sleep 86400";
    let paths = [&*host.folder("client")?, &host.folder("root")?];
    let exporter = host.start(
        "sleep",
        &format!("exec unshare -m sh -ec '{exporter}' sh $1 $2"),
        &paths,
    )?;
    let _probe = env.start_probe("n1")?;
    assert_eq!(
        setup.await_mount_state("stopped", "ok")?["mounts"][0]["processes"],
        json!([])
    );
    env.await_healthy()?;

    env.lab.stop("stopped", false)?;
    host.unmount(&points[0])?;
    env.lab.synthetic.sync_allocs("stopped")?;
    env.get_until("volumes/default/stopped", |it| {
        it["claims"] == json!([])
            && it["writers"] == json!([])
            && it["mounts"][0]["processes"][0]["pid"] == exporter.pid()
    })?;
    env.await_healthy()?;

    setup.lose_node()?;
    host.unmount(&points[1])?;
    setup.await_purge_verdict("lost", "blocked", &[&format!("process {}", exporter.pid())])?;
    drop(exporter);
    setup.await_purge_verdict("lost", "unasked", &[])?;
    Ok(())
}

#[test]
fn a_mount_that_is_reported_before_nomad_is_read_blocks_a_purge_when_its_node_is_lost() -> Result<()>
{
    let mut setup = MachineEnv::with_volumes(&["db"])?;
    let holder = setup.host.start_writer(&setup.mount("db", "ext4")?)?;
    // This dashboard's reads are from before the volume and its job, as on a busy cluster.
    let lists = r"^GET /v1/(?:volumes|allocations|jobs)\?";
    let env = &mut setup.env;
    env.proxy.set([
        Effect::Rewrite("(?s).+".into(), "[]".into()).on(lists),
        Effect::Answer(500, "busy".into()).on("/event/stream"),
    ])?;
    env.csiwatch.terminate()?;
    std::fs::remove_dir_all(env.csiwatch.data_dir())?;
    env.csiwatch.restart()?;
    let _probe = Probe::start(&env.lab, "n1", &env.csiwatch.api.url, &[])?;
    env.get_until("snapshot", |it| it["memory"]["lost_writers"][0].is_object())?;
    env.proxy.set([])?;
    env.csiwatch.terminate()?;
    env.csiwatch.restart()?;

    setup.await_mount_state("db", "ok")?;
    setup.lose_node()?;
    setup.env.await_finding("claim-stale", "db")?;
    let purge = setup.env.plan("purge-job", "db")?;
    assert_eq!(writer_verdict(&purge), "blocked", "{purge}");
    assert_mentions(&purge["blockers"], &[&format!("process {}", holder.pid())]);
    let writers = &setup.env.get("volumes/default/db")?["writers"];
    assert_eq!(pluck(writers, "state"), ["running"]);
    Ok(())
}

#[test]
fn two_hosts_that_report_as_one_node_are_a_finding_and_prove_no_absence() -> Result<()> {
    let setup = MachineEnv::with_volumes(&["db"])?;
    let env = &setup.env;
    let node = setup.env.lab.node_id("n1")?;
    let point = setup.mount("db", "ext4")?;
    let holder = setup.host.start_writer(&point)?;
    let _probe = env.start_probe("n1")?;
    Machine::new(&env.lab, "clone", &node)?;
    let _clone = Probe::start(&env.lab, "clone", &env.csiwatch.api.url, &[])?;
    assert_mentions(
        &env.await_finding("node-id-shared", &node)?["summary"],
        &["2 hosts report as n1"],
    );
    let volume = setup.await_mount_state("db", "ok")?;
    assert_eq!(
        (&volume["verified"], text(&volume["health"])),
        (&json!(false), "healthy")
    );

    setup.lose_node()?;
    env.await_finding("claim-stale", "db")?;
    // Each of the two probes reports during this loop, and the plan must stay blocked throughout.
    for _ in 0..2 {
        let reported = env.metrics()?;
        let count = |metrics: &str| {
            metrics
                .lines()
                .find(|it| it.contains("outcome=\"accepted\""))
                .map(String::from)
        };
        while count(&env.metrics()?) == count(&reported) {
            assert_eq!(
                writer_verdict(&env.plan("force-deregister-volume", "db")?),
                "blocked"
            );
        }
        setup.await_next_report()?;
    }
    drop(holder);
    setup.host.unmount(&point)?;
    std::fs::remove_dir(&point)?;
    setup.await_purge_verdict("db", "asked", &[])?;
    Ok(())
}

#[test]
fn a_disk_that_stays_attached_is_not_released_while_anything_else_has_it() -> Result<()> {
    let setup = MachineEnv::with_volumes(&["rescued", "written"])?;
    let host = &setup.host;
    let rescue = setup.host.folder("rescue")?;
    let attach = |id: &str| {
        let point = setup.mount_point(id)?;
        let device = host.run("losetup --find --show $1", &[&host.image(id, "ext4")?])?;
        // The kernel detaches the loop device once this process has closed it.
        let attached = host.start(
            "sleep",
            "exec 3<$1; losetup -d $1; exec sleep 86400",
            &[Path::new(&device)],
        )?;
        host.run("mount $1 $2", &[Path::new(&device), &point])?;
        anyhow::Ok((point, device, attached))
    };
    let rescued = attach("rescued")?;
    let written = attach("written")?;
    let many_files = "exec bash -c 'for fd in {10..299}; do eval \"exec $fd</dev/null\"; done; exec sleep 86400 300<>$0' $1";
    let writer = host.start("sleep", many_files, &[Path::new(&written.1)])?;
    let probe = setup.env.start_probe("n1")?;
    for id in ["rescued", "written"] {
        setup.await_mount_state(id, "ok")?;
    }

    setup.lose_node()?;
    drop(probe);
    host.unmount(&rescued.0)?;
    host.unmount(&written.0)?;
    let in_private = "exec unshare -m sh -ec 'mount $1 $2; exec sleep 86400' sh $1 $2";
    let rescuer = host.start("sleep", in_private, &[Path::new(&rescued.1), &rescue])?;
    let _probe = setup.env.start_probe("n1")?;
    setup.await_next_report()?;
    for (volume, holder) in [("rescued", rescuer), ("written", writer)] {
        setup.await_purge_verdict(volume, "blocked", &[&format!("process {}", holder.pid())])?;
        drop(holder);
        setup.await_purge_verdict(volume, "unasked", &[])?;
    }
    Ok(())
}
