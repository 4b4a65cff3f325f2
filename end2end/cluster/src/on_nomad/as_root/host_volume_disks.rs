//! The disks under host volumes: how full they are by a real client's statistics, and what a real
//! probe sees at their paths.

use std::path::Path;

use crate::support::*;

const MOUNT: &str = "mount -o loop $1 $2; chmod 777 $2";

fn await_volume(env: &TestEnv, id: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    env.get_until(&format!("host-volumes/{id}"), holds)
}

fn with_code(env: &TestEnv, code: &str) -> Result<Vec<Value>> {
    let mut findings = env.findings()?;
    findings.retain(|it| it["code"] == code);
    Ok(findings)
}

/// Fills the file system of that folder until at most 100 KiB are left.
fn fill(host: &Machine, folder: &Path) -> Result<()> {
    let script = "left=$(df -k --output=avail $1 | tail -n 1); dd if=/dev/zero of=$1/filler bs=1k count=$((left - 100)) conv=fsync status=none";
    host.run(script, &[folder]).map(drop)
}

#[test]
fn a_full_disk_under_host_volumes_is_found_once_with_nothing_installed() -> Result<()> {
    let lab = Cluster::real(&["n1"])?;
    let host = Machine::new(&lab, "disks", "unused")?;
    let (disk, archive, bound) = (
        host.folder("disk")?,
        host.folder("archive")?,
        host.folder("bound")?,
    );
    host.run(MOUNT, &[&host.image("disk", "ext4")?, &disk])?;
    host.run(MOUNT, &[&host.image("archive", "ext4")?, &archive])?;
    host.run(
        "mkdir -m 777 $1/pg $1/logs; mount --bind $1/logs $2",
        &[&disk, &bound],
    )?;
    let ids = lab.add_host_volumes(&[
        HostVolume::static_on("n1", "pgdata").at(disk.join("pg")),
        HostVolume::static_on("n1", "logs").at(&bound),
        HostVolume::static_on("n1", "archive").at(&archive),
    ])?;
    lab.run(&Job::host_user("db", "pgdata"))?;
    fill(&host, &disk)?;
    fill(&host, &archive)?;
    let mut env = TestEnv::watching(lab, "0s")?;

    let finding =
        env.await_finding_that("volume-filling", &ids[0], |it| it["severity"] == "critical")?;
    assert_mentions(
        &finding["summary"],
        &["pgdata and logs on n1", "past 97% full"],
    );
    assert!(
        pluck(&finding["related"], "id").contains(&"db"),
        "{finding}"
    );
    assert_mentions(
        host.run(text(&finding["remedies"][0]["command"]), &[])?,
        &["/dev/loop"],
    );
    let pgdata = await_volume(&env, &ids[0], |it| it["usage"]["source"] == "nomad")?;
    assert_eq!(
        (
            text(&pgdata["health"]),
            &pgdata["verified"],
            &pgdata["usage"]["shared"]
        ),
        ("degraded", &json!(false), &json!(true))
    );

    // Nobody needs the other full disk, so it has figures and no finding.
    let unneeded = await_volume(&env, &ids[2], |it| {
        it["usage"]["bytes_used"].as_u64() > Some(8 << 20)
    })?;
    assert_eq!(unneeded["usage"]["shared"], false);
    assert_eq!(with_code(&env, "volume-filling")?.len(), 1);

    let without_memory = env.check_without_memory(&[])?;
    assert_eq!(without_memory.code, 2);
    assert_mentions(
        without_memory.out,
        &["volume-filling", "pgdata and logs", "MiB are used"],
    );

    host.run("rm $1/filler", &[&disk])?;
    env.await_healthy()?;
    env.csiwatch.terminate()?;
    env.csiwatch.restart()?;
    let was_full = |point: &Value| point["bytes_used"].as_u64() > Some(8 << 20);
    env.get_until(&format!("usage/host-volumes/{}", ids[0]), |page| {
        page["items"].as_array().unwrap().iter().any(was_full)
    })?;
    Ok(())
}

#[test]
fn a_probe_sees_paths_that_are_gone_read_only_unmounted_hung_or_full() -> Result<()> {
    let lab = Cluster::synthetic(&["n1"])?;
    let host = Machine::new(&lab, "n1", &lab.node_id("n1")?)?;
    let names = ["gone", "frozen", "unmounted", "hung", "memory", "busy"];
    let [gone, frozen, unmounted, hung, memory, busy] =
        names.map(|name| host.folder(name).unwrap());
    for (name, point) in [
        ("frozen", &frozen),
        ("unmounted", &unmounted),
        ("busy", &busy),
    ] {
        host.run(MOUNT, &[&host.image(name, "ext4")?, point])?;
    }
    // The client's statistics would show neither a tmpfs nor where a link leads.
    let script = "mount -t tmpfs -o size=8m tmpfs $1; rmdir $2; ln -s $1 $2";
    host.run(script, &[&host.folder("tmpfs")?, &memory])?;
    let script = "exec bindfs -f $1 $2";
    let daemon = host.start("bindfs", script, &[&host.folder("behind")?, &hung])?;
    wait_for("the FUSE mount", || host.run("mountpoint $1", &[&hung]))?;
    let mut ids = Vec::new();
    for name in names {
        let path = gone.with_file_name(name);
        ids.push(lab.add_host_volume(HostVolume::static_on("n1", name).at(path))?);
        lab.run(&Job::host_user(name, name))?;
    }
    let env = TestEnv::watching(lab, "0s")?;
    let probe = env.start_probe("n1")?;

    // The probe is told of a volume that comes later, and takes a file for a volume too.
    let file = gone.with_file_name("file");
    host.run("touch $1", &[&file])?;
    env.lab
        .add_host_volume(HostVolume::static_on("n1", "file").at(file))?;
    env.get_until("host-volumes", |page| {
        let all = page["items"].as_array().cloned().unwrap_or_default();
        all.len() == 7
            && all
                .iter()
                .all(|it| it["verified"] == true && it["health"] == "healthy")
    })?;

    let script = "cd $1; while :; do dd if=/dev/zero of=file bs=64k count=8 oflag=direct conv=notrunc status=none; sleep 0.1; done";
    let _writer = host.start("sh", script, &[&busy])?;
    fill(&host, &memory)?;
    host.run(
        "rmdir $1; mount -o remount,ro $2; umount -l $3",
        &[&gone, &frozen, &unmounted],
    )?;
    host.run(&format!("kill -STOP {}", daemon.pid()), &[])?;
    let mut findings = Vec::new();
    for (id, words) in ids
        .iter()
        .zip(["is gone", "is read-only", "no longer mounted", "hangs"])
    {
        let finding = env.await_finding("mount-broken", id)?;
        assert_mentions(&finding["summary"], &[words]);
        assert_eq!(finding["severity"], "critical");
        await_volume(&env, id, |it| it["health"] == "down")?;
        findings.push(finding);
    }
    env.await_finding_that("volume-filling", &ids[4], |it| it["severity"] == "critical")?;
    await_volume(&env, &ids[4], |it| {
        it["usage"]["source"] == "probe" && it["usage"]["bytes_total"] == 8 << 20
    })?;
    await_volume(&env, &ids[2], |it| it["usage"].is_null())?;
    await_volume(&env, &ids[5], |it| {
        it["io"]["writes_per_second"].as_f64() > Some(8.0) && it["health"] == "healthy"
    })?;
    assert_eq!(with_code(&env, "mount-broken")?.len(), 4);

    // A probe that restarts takes its paths from the dashboard, and tells at once which one hangs.
    host.run(MOUNT, &[&host.image("unmounted", "ext4")?, &unmounted])?;
    await_volume(&env, &ids[2], |it| it["health"] == "healthy")?;
    drop(probe);
    let _probe = env.start_probe("n1")?;
    assert_eq!(
        env.await_finding("mount-broken", &ids[3])?["since"],
        findings[3]["since"]
    );

    let remount = text(&remedy(&findings[1], "remount,rw")["command"]);
    host.run(remount.trim_start_matches("sudo "), &[])?;
    host.run(
        &format!("mkdir $1; rm $2/filler; kill -CONT {}", daemon.pid()),
        &[&gone, &memory],
    )?;
    env.await_healthy()
}

#[test]
fn a_task_that_still_has_a_covered_or_deleted_folder_breaks_its_volume() -> Result<()> {
    let lab = Cluster::real(&["n1"])?;
    let host = Machine::new(&lab, "disks", "unused")?;
    let disk = host.folder("disk")?;
    let (late, remade) = (host.folder("disk/pg")?, host.folder("remade")?);
    host.run("chmod 777 $1 $2", &[&late, &remade])?;
    let ids = lab.add_host_volumes(&[
        HostVolume::static_on("n1", "late").at(&late),
        HostVolume::static_on("n1", "remade").at(&remade),
    ])?;
    let jobs = [
        Job::host_user("late", "late").writing(),
        Job::host_user("remade", "remade"),
    ];
    super::run_all(&lab, &jobs)?;
    wait_until("a write", || Ok(late.join("log").exists()))?;

    // No probe sees the change itself.
    host.run(MOUNT, &[&host.image("disk", "ext4")?, &disk])?;
    host.run("rmdir $2; mkdir -m 777 $1 $2", &[&late, &remade])?;
    let env = TestEnv::watching(lab, "0s")?;
    let _probe = env.start_probe("n1")?;
    for id in &ids {
        let finding = env.await_finding("mount-broken", id)?;
        assert_mentions(&finding["summary"], &["still has the old folder"]);
    }
    assert!(!late.join("log").exists());

    for job in &jobs {
        let id = text(&env.lab.running(&job.id)?[0]["ID"]).to_owned();
        let path = format!("/v1/client/allocation/{id}/restart");
        env.lab.nomad.put(&path, json!({}))?;
    }
    wait_until("a write to the disk", || Ok(late.join("log").exists()))?;
    for id in &ids {
        await_volume(&env, id, |it| {
            it["health"] == "healthy" && it["verified"] == true
        })?;
    }
    Ok(())
}

#[test]
fn errors_of_a_file_system_still_show_after_the_probe_has_restarted() -> Result<()> {
    let lab = Cluster::synthetic(&["n1"])?;
    let host = Machine::new(&lab, "n1", &lab.node_id("n1")?)?;
    let (image, disk) = (host.image("disk", "ext4")?, host.folder("disk")?);
    let script = "debugfs -w -R 'mkdir dir' $1; debugfs -w -R 'clri /dir' $1; mount -o loop,errors=continue $1 $2";
    host.run(script, &[&image, &disk])?;
    let id = lab.add_host_volume(HostVolume::static_on("n1", "pgdata").at(&disk))?;
    lab.run(&Job::host_user("db", "pgdata"))?;
    let env = TestEnv::watching(lab, "0s")?;
    let probe = env.start_probe("n1")?;
    await_volume(&env, &id, |it| it["verified"] == true)?;

    host.run("! ls $1/dir", &[&disk])?;
    assert_mentions(
        &env.await_finding("mount-broken", &id)?["summary"],
        &["new errors"],
    );
    drop(probe);
    let _probe = env.start_probe("n1")?;
    let finding = env.await_finding("fsck-needed", &id)?;
    assert_mentions(
        &finding["remedies"][2]["command"],
        &["sudo e2fsck -f /dev/loop"],
    );
    await_volume(&env, &id, |it| it["health"] == "degraded")?;
    Ok(())
}
