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

/// Workload identities and the task socket came with Nomad 1.5, so this always runs on the newest.
#[test]
fn a_workload_identity_works_over_the_task_socket() -> Result<()> {
    let lab = Cluster::start(Options {
        version: Options::NEWEST.into(),
        acl: true,
        clients: vec!["n1".into()],
        ..Options::default()
    })?;
    let rules = Ran::from(Csiwatch::bare()?.arg("policy").output()?).out;
    lab.nomad.put(
        "/v1/acl/policy/watch",
        json!({"Name": "watch", "Rules": rules, "JobACL": {"Namespace": "default", "JobID": "watch"}}),
    )?;
    let (binary, report) = (Csiwatch::bare()?.get_program().display().to_string(), lab.folder().join("report"));
    let script = format!(
        "'{binary}' check --address unix://secrets/api.sock --token-file secrets/nomad_token > {0}.new 2>&1; mv {0}.new {0}",
        report.display()
    );
    let task = json!({"Driver": "raw_exec", "Config": {"command": "/bin/sh", "args": ["-c", script]}, "Identity": {"File": true}});
    lab.submit(&Job { id: "watch".into(), job: json!({"Type": "batch"}), task, ..Job::default() })?;
    assert_mentions(wait_for("the report", || Ok(fs::read_to_string(&report)?))?, &["CSI OK"]);
    Ok(())
}
