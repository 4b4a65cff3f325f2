//! Real tasks that write to host volumes. Their files show where the data really is.

use crate::support::host_volumes::*;
use crate::support::*;

/// Clients n1 and n2, whose host volumes are on disks of their own.
fn with_clients() -> Result<TestEnv> {
    let lab = Cluster::real(&["n1", "n2"])?;
    lab.mount_host_volume_disks("n1")?;
    lab.mount_host_volume_disks("n2")?;
    TestEnv::watching(lab, "1s")
}

/// Runs `db`, and waits until it has written to `pgdata` on n1. Then n2 has an empty `pgdata`.
fn start_database(env: &TestEnv, volume_on: fn(&str, &str) -> HostVolume) -> Result<()> {
    let job = Job::host_user("db", "pgdata").writing();
    env.run_beside_spare(&job, volume_on("n1", "pgdata"), volume_on("n2", "pgdata"))?;
    await_first_line(env, "n1", "n1")
}

fn await_first_line(env: &TestEnv, node: &str, line: &str) -> Result<()> {
    wait_until(&format!("a line on {node}"), || {
        let lines = env.lab.written_to_host_volume(node, "pgdata")?;
        Ok(lines.first().is_some_and(|it| it == line))
    })
}

/// Waits until `db` has begun a new file on n2. Its finding must name the folder of the old one.
fn await_left_behind(env: &TestEnv) -> Result<Value> {
    await_first_line(env, "n2", "n2")?;
    let finding = env.await_finding(LEFT_BEHIND, "db")?;
    let folder = env
        .lab
        .host_volume_path("n1", "pgdata")?
        .display()
        .to_string();
    assert_mentions(
        &finding["summary"],
        &[&format!("still in pgdata on n1 ({folder})")],
    );
    Ok(finding)
}

#[test]
fn a_drained_job_leaves_its_files_on_a_static_volume_and_returns_to_them() -> Result<()> {
    let env = with_clients()?;
    let lab = &env.lab;
    start_database(&env, HostVolume::static_on)?;
    let n1 = lab.node_id("n1")?;
    assert_eq!(data_cautions(&env.plan("drain-node", &n1)?), [STAYS_BEHIND]);
    env.run_action("drain-node", &n1, &[])?;
    await_left_behind(&env)?;
    let left = lab.written_to_host_volume("n1", "pgdata")?.len();

    env.run_action("enable-node", &n1, &[])?;
    lab.submit(&Job::host_user("db", "pgdata").writing().on("n1"))?;
    wait_until("db to write on below its old lines", || {
        Ok(lab.written_to_host_volume("n1", "pgdata")?.len() > left)
    })?;
    env.await_healthy()
}

#[test]
fn a_lost_node_keeps_the_files_of_a_volume_that_mkdir_made() -> Result<()> {
    if lacks_dynamic_volumes() {
        return Ok(());
    }
    let env = with_clients()?;
    let lab = &env.lab;
    start_database(&env, HostVolume::dynamic_on)?;
    let home = env.get("host-volumes?node=n1")?["items"][0].take();
    assert_eq!([&home["kind"], &home["plugin"]], ["dynamic", "mkdir"]);
    assert_eq!(home["path"], json!(lab.host_volume_path("n1", "pgdata")?));

    lab.power_off("n1")?;
    let finding = await_left_behind(&env)?;
    env.await_host_volume(text(&home["id"]), |it| it["health"] == "down")?;
    env.follow_remedy(remedy_by_action(&finding, "accept-new-copy"), &[])?;
    env.await_cleared(LEFT_BEHIND)?;
    await_first_line(&env, "n1", "n1")
}
