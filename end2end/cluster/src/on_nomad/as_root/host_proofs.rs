//! A probe's "gone" is the kernel's word, and nothing less.

use std::path::Path;

use super::machines::{Stage, outline};
use crate::world::*;

#[test]
fn a_lazy_unmount_hides_no_holder_of_any_file_system_from_a_new_probe_or_a_new_dashboard()
-> Result<()> {
    let kinds = ["ext4", "xfs", "btrfs", "fuse"];
    let mut stage = Stage::with_volumes(&kinds)?;
    let mut points = kinds[..3]
        .iter()
        .map(|kind| stage.mount(kind, kind))
        .collect::<Result<Vec<_>>>()?;
    points.push(stage.point("fuse")?);
    stage
        .host
        .run("bindfs $1 $2", &[&stage.host.folder("behind")?, &points[3]])?;
    let holders = points
        .iter()
        .map(|point| stage.host.hold(point))
        .collect::<Result<Vec<_>>>()?;
    let probe = stage.world.probe("n1")?;
    for (kind, holder) in kinds.iter().zip(&holders) {
        assert_eq!(
            stage.mount_is(kind, "ok")?["mounts"][0]["processes"][0]["pid"],
            holder.pid()
        );
    }

    stage.lose_node()?;
    // Neither is there to see the unmount.
    drop(probe);
    stage.world.csiwatch.terminate()?;
    points
        .iter()
        .try_for_each(|point| stage.host.run("umount -l $1; rmdir $1", &[point]).map(drop))?;
    stage.world.csiwatch.restart()?;
    let _probe = stage.world.probe("n1")?;
    stage.next_look()?;
    assert_eq!(
        outline(&stage.world.plan("detach-volume", "ext4")?),
        "blocked"
    );
    for (kind, holder) in kinds.iter().zip(holders) {
        let pid = holder.pid();
        let plan = stage.world.plan("purge-job", kind)?;
        assert_eq!(outline(&plan), "blocked", "{plan}");
        assert_mentions(
            &plan["blockers"],
            &[
                &format!("process {pid} (sleep)"),
                &format!("sudo kill -TERM {pid}"),
            ],
        );
        drop(holder);
        stage.purging_is(kind, "unasked", &["saw that the kernel has released"])?;
    }
    let plan = stage.world.plan("force-deregister-volume", "ext4")?;
    assert_eq!(outline(&plan), "unasked", "{}", plan["blockers"]);
    Ok(())
}

#[test]
fn whatever_holds_a_file_system_blocks_and_is_named_if_it_is_a_process() -> Result<()> {
    let stage = Stage::with_volumes(&["folder", "mapped", "loop", "moved", "chroot"])?;
    let (host, mount) = (&stage.host, |id| stage.mount(id, "ext4"));
    let points = [
        mount("folder")?,
        mount("mapped")?,
        mount("loop")?,
        mount("moved")?,
        mount("chroot")?,
    ];
    let (rescue, root) = (host.folder("rescue")?, host.folder("root")?);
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
    // The device goes by itself once this has closed it.
    let loop_user = host.start(
        "sleep",
        "exec 3<$1; losetup -d $1; exec sleep 86400",
        &[Path::new(&device)],
    )?;
    // It has only the volume, the programs and nothing open, as a container has.
    let container = "mount --bind $2 $2; cd $2; mkdir -p data old usr; mount --bind $1 data; mount --bind /usr usr; \
                     for it in bin lib lib64; do ln -sf usr/$it .; done; mkdir -p proc; mount -t proc proc proc; \
                     pivot_root . old; umount -l /old; exec chroot / sleep 86400";
    let contained = host.start(
        "sleep",
        &format!("exec unshare -m sh -ec '{container}' sh $1 $2"),
        &[&points[4], &root],
    )?;
    let _probe = stage.world.probe("n1")?;
    stage.mount_is("chroot", "ok")?;

    stage.lose_node()?;
    host.run("mount --bind $1 $2", &[&points[3], &rescue])?;
    points
        .iter()
        .try_for_each(|point| host.run("umount -l $1; rmdir $1", &[point]).map(drop))?;
    stage.next_look()?;
    for (volume, holder) in [
        ("folder", in_folder),
        ("mapped", run_from_it),
        ("chroot", contained),
    ] {
        stage.purging_is(volume, "blocked", &[&format!("process {}", holder.pid())])?;
        drop(holder);
        stage.purging_is(volume, "unasked", &[])?;
    }
    stage.purging_is("loop", "blocked", &["finds no process that has it"])?;
    drop(loop_user);
    stage.purging_is("loop", "unasked", &[])?;
    let moved = stage.purging_is(
        "moved",
        "blocked",
        &[&format!("sudo umount {}", rescue.display())],
    )?;
    host.run(
        text(&moved["blockers"][0]["lift"]["command"]).trim_start_matches("sudo "),
        &[],
    )?;
    stage.purging_is("moved", "unasked", &[]).map(drop)
}

#[test]
fn without_the_kernels_word_a_person_still_vouches() -> Result<()> {
    let stage = Stage::with_volumes(&["folder", "tmpfs", "unseen", "raw"])?;
    let (host, pool) = (&stage.host, stage.host.folder("pool")?);
    let (folder, tmpfs, raw) = (
        stage.point("folder")?,
        stage.point("tmpfs")?,
        stage.point("raw")?,
    );
    host.run(
        "mount -o loop $1 $2; mkdir $2/db; mount --bind $2/db $3",
        &[&host.image("pool", "ext4")?, &pool, &folder],
    )?;
    host.run("mount -t tmpfs tmpfs $1", &[&tmpfs])?;
    let raw = raw.with_file_name("rw-block-device-single-node-writer");
    // The device goes by itself with this mount.
    let attachment = host.folder("attachment")?;
    let device = host.run(
        "mount -o loop $1 $2; findmnt -no SOURCE $2",
        &[&host.image("raw", "ext4")?, &attachment],
    )?;
    host.run("touch $2; mount --bind $1 $2", &[Path::new(&device), &raw])?;
    let raw_writer = host.start("sleep", "exec sleep 86400 3<>$1", &[&raw])?;
    let (holder, unseen) = (host.hold(&folder)?, stage.mount("unseen", "ext4")?);
    let _hidden = host.hold(&unseen)?;
    host.run("umount -l $1", &[&unseen])?;
    let _probe = stage.world.probe("n1")?;
    ["folder", "tmpfs", "raw"]
        .iter()
        .try_for_each(|id| stage.mount_is(id, "ok").map(drop))?;

    stage.lose_node()?;
    host.run("umount -l $1 $2 $3", &[&folder, &tmpfs, &raw])?;
    stage.next_look()?;
    for (volume, holder) in [("folder", holder), ("raw", raw_writer)] {
        stage.purging_is(volume, "blocked", &[&format!("process {}", holder.pid())])?;
    }
    for volume in ["folder", "tmpfs", "unseen", "raw"] {
        stage.purging_is(
            volume,
            "asked",
            &["cannot tell that the kernel has released"],
        )?;
    }
    host.run("umount $1 $2", &[&pool, &attachment])?;
    ["folder", "raw"]
        .iter()
        .try_for_each(|id| stage.purging_is(id, "unasked", &[]).map(drop))
}

#[test]
fn an_exporter_raises_nothing_until_its_copy_of_a_disk_matters() -> Result<()> {
    let stage = Stage::with_volumes(&["stopped", "lost"])?;
    let (world, host) = (&stage.world, &stage.host);
    let points = [
        stage.mount("stopped", "ext4")?,
        stage.mount("lost", "ext4")?,
    ];
    // It has all of this host's mounts below a folder, and no unmount reaches its copies.
    let exporter = "mount --bind $2 $2; cd $2; mkdir -p host old usr proc; mount --rbind $1 host; mount --bind /usr usr; \
                    for it in bin lib lib64; do ln -sf usr/$it .; done; mount -t proc proc proc; \
                    pivot_root . old; umount -l /old; exec sleep 86400";
    let paths = [&*host.folder("client")?, &host.folder("root")?];
    let exporter = host.start(
        "sleep",
        &format!("exec unshare -m sh -ec '{exporter}' sh $1 $2"),
        &paths,
    )?;
    let _probe = world.probe("n1")?;
    assert_eq!(
        stage.mount_is("stopped", "ok")?["mounts"][0]["processes"],
        json!([])
    );
    world.all_well()?;

    world.lab.stop("stopped", false)?;
    host.run("umount $1", &[&points[0]])?;
    world.lab.fleet.tend("stopped")?;
    world.until("volumes/default/stopped", |it| {
        it["claims"] == json!([])
            && it["writers"] == json!([])
            && it["mounts"][0]["processes"][0]["pid"] == exporter.pid()
    })?;
    world.all_well()?;

    stage.lose_node()?;
    host.run("umount $1", &[&points[1]])?;
    stage.purging_is("lost", "blocked", &[&format!("process {}", exporter.pid())])?;
    drop(exporter);
    stage.purging_is("lost", "unasked", &[]).map(drop)
}

#[test]
fn two_hosts_that_report_as_one_node_are_a_finding_and_prove_no_absence() -> Result<()> {
    let stage = Stage::with_volumes(&["db"])?;
    let (world, node, point) = (
        &stage.world,
        stage.world.lab.node_id("n1")?,
        stage.mount("db", "ext4")?,
    );
    let (holder, _probe) = (stage.host.hold(&point)?, world.probe("n1")?);
    world.lab.machine("clone", &node)?;
    let _clone = world
        .lab
        .start_probe("clone", &world.csiwatch.api.url, &[])?;
    assert_mentions(
        &world.finding("node-id-shared", &node)?["summary"],
        &["2 hosts report as n1"],
    );
    let volume = stage.mount_is("db", "ok")?;
    assert_eq!(
        (&volume["verified"], text(&volume["health"])),
        (&json!(false), "healthy")
    );

    stage.lose_node()?;
    // Each of the two reports in that time.
    for _ in 0..2 {
        let reported = world.metrics()?;
        let count = |metrics: &str| {
            metrics
                .lines()
                .find(|it| it.contains("outcome=\"accepted\""))
                .map(String::from)
        };
        while count(&world.metrics()?) == count(&reported) {
            assert_eq!(
                outline(&world.plan("force-deregister-volume", "db")?),
                "blocked"
            );
        }
        stage.next_look()?;
    }
    drop(holder);
    stage.host.run("umount $1; rmdir $1", &[&point])?;
    stage.purging_is("db", "asked", &[]).map(drop)
}

#[test]
fn a_disk_that_stays_attached_is_not_released_while_anything_else_has_it() -> Result<()> {
    let stage = Stage::with_volumes(&["rescued", "written"])?;
    let (host, rescue) = (&stage.host, stage.host.folder("rescue")?);
    let attach = |id: &str| {
        let (point, device) = (
            stage.point(id)?,
            host.run("losetup --find --show $1", &[&host.image(id, "ext4")?])?,
        );
        // The device goes by itself once this has closed it.
        let attached = host.start(
            "sleep",
            "exec 3<$1; losetup -d $1; exec sleep 86400",
            &[Path::new(&device)],
        )?;
        host.run("mount $1 $2", &[Path::new(&device), &point])
            .map(|_| (point, device, attached))
    };
    let (rescued, written) = (attach("rescued")?, attach("written")?);
    let many_files = "exec bash -c 'for fd in {10..299}; do eval \"exec $fd</dev/null\"; done; exec sleep 86400 300<>$0' $1";
    let writer = host.start("sleep", many_files, &[Path::new(&written.1)])?;
    let probe = stage.world.probe("n1")?;
    ["rescued", "written"]
        .iter()
        .try_for_each(|id| stage.mount_is(id, "ok").map(drop))?;

    stage.lose_node()?;
    drop(probe);
    host.run("umount $1 $2", &[&rescued.0, &written.0])?;
    let in_private = "exec unshare -m sh -ec 'mount $1 $2; exec sleep 86400' sh $1 $2";
    let rescuer = host.start("sleep", in_private, &[Path::new(&rescued.1), &rescue])?;
    let _probe = stage.world.probe("n1")?;
    stage.next_look()?;
    for (volume, holder) in [("rescued", rescuer), ("written", writer)] {
        stage.purging_is(volume, "blocked", &[&format!("process {}", holder.pid())])?;
        drop(holder);
        stage.purging_is(volume, "unasked", &[])?;
    }
    Ok(())
}
