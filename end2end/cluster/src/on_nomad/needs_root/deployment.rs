use std::fs;
use std::process::Command;

use crate::world::*;

#[test]
fn a_full_disk_stops_actions_and_not_the_dashboard() -> Result<()> {
    let (mut world, holder) = World::with_database(false)?;
    // Below the lab's folder, so that the lab unmounts it.
    let disk = world.lab.folder().join("small-disk");
    fs::create_dir(&disk)?;
    ensure!(Command::new("mount").args(["-t", "tmpfs", "-o", "size=1m", "tmpfs"]).arg(&disk).status()?.success());
    world.csiwatch = Csiwatch::watch(&world.proxy.url, &["--grace", "1s", "--data-dir", &disk.display().to_string()])?;
    world.all_well()?;
    assert!(fs::write(disk.join("filler"), vec![0; 2 << 20]).is_err());

    let plan = world.plan("stop-job", "db")?;
    let refused = world.apply(&plan)?;
    assert_eq!((refused.status, world.proxy.writes().len()), (503, 0), "{}", refused.body);
    world.lab.fleet.fail(&holder, "Exit Code: 1")?;
    world.finding("claim-stale", "data")?;
    assert_eq!(world.csiwatch.api.fetch("/")?.status, 200);

    fs::remove_file(disk.join("filler"))?;
    world.succeed("stop-job", "db", &["db"]).map(drop)
}

/// The job as it is shipped. It needs a workload identity, so this always runs on the newest Nomad.
#[test]
fn the_shipped_job_watches_its_own_cluster_and_keeps_its_data_on_the_host() -> Result<()> {
    let (data, port) = (tempfile::tempdir()?, lab::free_port());
    ensure!(Command::new("chown").arg("nobody").arg(data.path()).status()?.success());
    let binary = Csiwatch::bare()?.get_program().display().to_string();
    let mut chroot = lab::chroot(&[&binary])?;
    chroot.insert(binary, "/usr/local/bin/csiwatch".into());
    let client = json!({"client": {"chroot_env": chroot, "host_volume": {"csiwatch-data": {"path": data.path()}}}});
    let lab = Cluster::start(Options {
        version: Options::NEWEST.into(),
        acl: true,
        clients: vec!["n1".into()],
        client,
        ..Options::default()
    })?;
    let policy = lab.folder().join("policy.hcl");
    fs::write(&policy, Csiwatch::bare()?.arg("policy").output()?.stdout)?;
    let nomad = |arguments: &[&str]| {
        let ran = Ran::from(lab.command().args(arguments).output()?);
        ensure!(ran.code == 0, "{}{}", ran.out, ran.err);
        Ok(())
    };
    nomad(&[
        "acl",
        "policy",
        "apply",
        "-namespace",
        "default",
        "-job",
        "csiwatch",
        "csiwatch",
        &policy.display().to_string(),
    ])?;
    let job = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/csiwatch.nomad.hcl");
    nomad(&["job", "run", "-detach", "-var", &format!("port={port}"), job])?;
    lab.submit(&Job::consumer("db", "absent"))?;

    let nobody = lab::Api::new(format!("http://127.0.0.1:{port}"));
    let operator = nobody.with_header("x-nomad-token", lab.token.as_ref().unwrap());
    wait_for("it to see the cluster", || {
        let summary =
            operator.get("/api/v1/summary").map_err(|error| error.context(json!(lab.allocations("csiwatch").ok())))?;
        ensure!(summary["jobs"]["total"] == 1 && summary["gaps"] == json!([]), "{summary}");
        Ok(())
    })?;
    assert_eq!(nobody.fetch("/api/v1/summary")?.status, 401);
    wait_until("its health check", || Ok(lab.nomad.get("/v1/job/csiwatch/deployment")?["Status"] == "successful"))?;
    assert!(data.path().join("csiwatch.db").exists());
    Ok(())
}
