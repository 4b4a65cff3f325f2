//! The inventory of host volumes and their health, live and in recordings.

use lab::host_incidents::{self, NODES};

use crate::support::host_volumes::*;
use crate::support::*;

/// The working storage of `host_incidents`, in a cluster with no CSI at all.
fn with_host_storage() -> Result<TestEnv> {
    let lab = Cluster::start(Options::default())?;
    host_incidents::start_working_storage(&lab)?;
    let env = TestEnv::watching(lab, "1s")?;
    env.await_finding(UNPINNED, "orders-db")?;
    Ok(env)
}

/// "KIND NAME on NODE is HEALTH" for each row, in order.
fn outline(rows: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for row in rows.as_array().into_iter().flatten() {
        let [kind, name, node, health] =
            ["kind", "name", "node_name", "health"].map(|field| text(&row[field]));
        lines.push(format!("{kind} {name} on {node} is {health}"));
    }
    lines.sort();
    lines
}

#[test]
fn a_cluster_without_csi_lists_its_host_volumes_with_their_users() -> Result<()> {
    let env = with_host_storage()?;
    env.await_healthy()?;
    let mut expected = Vec::new();
    if !lacks_dynamic_volumes() {
        expected.push("dynamic redis-data on db-3 is healthy".to_owned());
        expected.push("dynamic scratch on db-2 is healthy".to_owned());
    }
    expected.extend(NODES.map(|node| format!("static certs on {node} is healthy")));
    expected.extend(["db-1", "db-2"].map(|node| format!("static pgdata on {node} is healthy")));
    assert_eq!(outline(&env.get("host-volumes")?["items"]), expected);
    assert_eq!(env.get("volumes")?["total"], 0);

    let node = env.lab.node_id("db-1")?;
    let writer = env.lab.running("orders-db")?.remove(0);
    let pgdata = env.await_host_volume(&format!("{node}:pgdata"), |_| true)?;
    assert_eq!(
        [&pgdata["node"], &pgdata["path"], &pgdata["namespace"]],
        [&json!(node), &json!("/srv/pgdata"), &Value::Null]
    );
    assert_eq!(pluck(&pgdata["jobs"], "id"), ["orders-db"]);
    assert_eq!(pluck(&pgdata["allocations"], "id"), [text(&writer["ID"])]);
    assert_eq!(
        pluck(&pgdata["writers"], "allocation"),
        [text(&writer["ID"])]
    );

    let certs = env.await_host_volume(&format!("{}:certs", env.lab.node_id("db-2")?), |_| true)?;
    assert_eq!(pluck(&certs["jobs"], "id"), ["gateway"]);
    assert_eq!(certs["writers"], json!([]));

    assert_mentions(env.get("search?q=pgdata")?, &[&format!("{node}:pgdata")]);
    assert_mentions(env.page("/jobs/default/orders-db")?, &["pgdata"]);
    let counted = format!(
        r#"csiwatch_host_volumes{{health="healthy"}} {}"#,
        expected.len()
    );
    assert_mentions(env.metrics()?, &[&counted]);
    let check = env.check_without_memory(&[])?;
    assert_eq!(check.code, 0, "{}", check.out);
    assert_mentions(check.out, &[&format!("{} host volumes", expected.len())]);

    assert_mentions(env.reboot_answer("db-1")?, &[">No<", "pgdata"]);
    env.lab.stop("orders-db", false)?;
    wait_until("db-1 to be safe", || {
        env.sync_allocs(&["orders-db"]);
        Ok(env.reboot_answer("db-1")?.contains(">Yes"))
    })
}

#[test]
fn a_dynamic_volume_comes_goes_and_is_not_ready_on_a_dead_node() -> Result<()> {
    if lacks_dynamic_volumes() {
        return Ok(());
    }
    let env = TestEnv::with_nodes(&["n1", "n2"])?;
    let lab = &env.lab;
    env.await_healthy()?;
    let id = lab.add_host_volume(HostVolume::dynamic_on("n2", "data"))?;
    env.await_host_volume(&id, |it| it["health"] == "healthy")?;

    // csiwatch reads everything again once a minute. If that were how it saw each of these six
    // changes, it would take six such reads.
    let full_reads = || env.proxy.count_calls("/v1/agent/members");
    let before = full_reads();
    for name in ["first", "second", "third"] {
        let id = lab.add_host_volume(HostVolume::dynamic_on("n1", name))?;
        let created = env.await_host_volume(&id, |it| it["health"] == "healthy")?;
        assert_eq!([&created["name"], &created["namespace"]], [name, "default"]);
        lab.delete_host_volume("n1", name)?;
        env.get_until("host-volumes", |page| page["total"] == 1)?;
    }
    assert!(full_reads() - before < 4, "{:#?}", env.proxy.calls());

    let holder = lab.run(&Job::host_user("db", "data").sticky())?.remove(0);
    let in_use = env.await_host_volume(&id, |it| it["sticky_claims"][0]["state"] == "in-use")?;
    assert_eq!(
        in_use["sticky_claims"][0]["id"],
        lab.sticky_claims()?[0]["ID"]
    );
    assert_eq!(in_use["sticky_claims"][0]["job"]["id"], "db");

    let node = lab.node_id("n2")?;
    lab.synthetic.set_status(&node, "down")?;
    let dead = env.await_host_volume(&id, |it| it["health"] == "down")?;
    assert_eq!(pluck(&dead["writers"], "allocation"), [text(&holder["ID"])]);
    assert_eq!(
        lab.nomad.get(&format!("/v1/volume/host/{id}"))?["State"],
        "ready"
    );
    env.get_until(&format!("history/host-volumes/{id}"), |timeline| {
        pluck(&timeline["items"], "text").contains(&"Changed to down.")
    })?;

    lab.nomad
        .put(&format!("/v1/node/{node}/purge"), json!({}))?;
    // Nomad sends no event for a purged node, and csiwatch reads afresh for a plan.
    env.plan("evaluate-job", "db")?;
    let orphan = env.await_host_volume(&id, |it| it["fault"] == "node-gone")?;
    assert_eq!(orphan["health"], "down");
    Ok(())
}

#[test]
fn a_snapshot_has_the_host_volumes_and_a_debug_archive_says_that_it_lacks_them() -> Result<()> {
    let env = with_host_storage()?;
    host_incidents::leave_data_behind(&env.lab, Some(&env.csiwatch.api))?;
    host_incidents::misspell_volume(&env.lab)?;
    env.await_finding(LEFT_BEHIND, "orders-db")?;
    env.await_finding(UNAVAILABLE, "reports")?;
    let live = env.run_csiwatch(&["check", "--json"])?.json();
    assert_eq!(
        outline(&live["host_volumes"]),
        outline(&env.get("host-volumes")?["items"])
    );

    let file = env.lab.folder().join("snapshot.json").display().to_string();
    assert_eq!(env.run_csiwatch(&["snapshot", &file])?.code, 0);
    let recorded = env
        .run_csiwatch(&["check", "--json", "--from", &file])?
        .json();
    for part in ["health", "host_volumes", "findings"] {
        assert_eq!(live[part], recorded[part], "{part}");
    }

    // Of host volumes, the command saves only the scheduler's nameless refusal.
    let archive = env.lab.debug_archive("default")?.display().to_string();
    let check = env.check_without_memory(&["--json", "--from", &archive])?;
    let report = check.json();
    assert_eq!(report["host_volumes"], json!([]));
    assert_mentions(&report["gaps"], &["host volumes"]);
    let unchecked = pluck(&report["unchecked"], "code");
    assert!(unchecked.contains(&LEFT_BEHIND), "{unchecked:?}");
    assert_eq!(
        pluck(&report["findings"], "id"),
        ["host-volume-unavailable:default:reports"]
    );
    assert_eq!(check.code, 2);
    Ok(())
}
