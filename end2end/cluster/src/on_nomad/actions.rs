//! Actions through the API: confirmation, races, lost replies and the audit log.

use crate::support::*;

#[test]
fn a_plan_needs_its_name_and_its_acknowledgement_and_is_used_once() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.lose_n1()?;
    env.await_finding("placement-blocked", "db")?;
    let plan = env.plan("detach-volume", "data")?;
    let path = format!("plans/{}/apply", text(&plan["id"]));
    assert_eq!(
        pluck(&plan["acknowledgements"], "code"),
        ["holder-has-stopped"]
    );
    assert_eq!(
        env.post(
            &path,
            json!({"confirm": "dat", "acknowledge": ["holder-has-stopped"]})
        )?
        .status,
        400
    );
    assert_eq!(env.post(&path, json!({"confirm": "data"}))?.status, 400);
    assert_eq!(env.proxy.writes(), [""; 0]);

    // A double click, and a second operator with a plan of their own.
    let rival = env.plan("detach-volume", "data")?;
    let mut statuses = std::thread::scope(|scope| {
        let clicks =
            [&plan, &plan, &rival].map(|plan| scope.spawn(|| env.apply(plan).unwrap().status));
        clicks.map(|click| click.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [202, 409, 409]);
    env.get_until("audit", |audit| {
        let _ = env.lab.synthetic.sync_allocs("db");
        pluck(&audit["items"], "state").contains(&"succeeded")
    })?;
    assert_eq!(
        env.proxy
            .writes()
            .iter()
            .filter(|call| call.starts_with("PUT /v1/volume/"))
            .count(),
        1
    );
    assert_eq!(env.apply(&plan)?.status, 409);
    Ok(())
}

#[test]
fn detach_frees_an_orphan_of_an_unknown_node_and_leaves_nothing_behind() -> Result<()> {
    let (mut env, holder) = TestEnv::with_database_and_controller()?;
    env.lab.synthetic.collect(&[holder])?;
    env.csiwatch = Csiwatch::watch(&env.proxy.url, &["serve"])?;
    let run = env.run_action("detach-volume", "data", &["db"])?;
    assert_mentions(&run["acknowledgements"], &["(node unknown)"]);
    assert_mentions(&run["steps"], &["PUT /v1/jobs"]);
    assert_eq!(
        pluck(&env.lab.nomad.get("/v1/volumes?type=csi")?, "ID"),
        ["data"]
    );
    assert_eq!(
        pluck(&env.lab.nomad.get("/v1/plugins?type=csi")?, "ID"),
        ["disk"]
    );
    assert_eq!(
        pluck(&env.lab.nomad.get("/v1/jobs")?, "ID"),
        ["db", "disk-controller", "disk-nodes"]
    );
    assert!(
        env.proxy
            .writes()
            .iter()
            .all(|call| !call.contains("/delete") && !call.contains("/gc"))
    );
    Ok(())
}

#[test]
fn detach_frees_a_claim_whose_node_was_collected() -> Result<()> {
    let (env, _) = TestEnv::with_database_and_controller()?;
    env.lose_n1()?;
    env.lab.nomad.put(
        &format!("/v1/node/{}/purge", env.lab.node_id("n1")?),
        json!({}),
    )?;
    env.await_finding("placement-blocked", "db")?;
    assert_mentions(
        &env.run_action("detach-volume", "data", &["db"])?["outcome"],
        &["Claim released", "db is running on n2"],
    );
    Ok(())
}

#[test]
fn without_the_rights_to_wake_the_reaper_it_says_when_nomad_will() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.lose_n1()?;
    env.proxy
        .set([Effect::Answer(403, "Permission denied".into()).on("PUT /v1/volume/")])?;
    let run = env.await_outcome(&env.start_action("detach-volume", "data")?, &[])?;
    assert_eq!(
        (text(&run["state"]), &run["leftover"]),
        ("failed", &Value::Null)
    );
    assert_mentions(&run["outcome"], &["at step 1", "403"]);
    assert_mentions(&run["next"], &["within ten minutes"]);
    Ok(())
}

#[test]
fn the_reaper_is_not_woken_when_a_holder_elsewhere_vanishes_in_mid_action() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.lab.register(&Volume::new("other", "disk"))?;
    let bystander = env.lab.run(&Job::consumer("bystander", "other").on("n2"))?;
    env.lab.run(&Job::disk_controller().on("n2"))?;
    env.lose_n1()?;
    env.proxy.set([Effect::HangAfter.on("PUT /v1/jobs")])?;
    let plan = env.start_action("detach-volume", "data")?;
    env.proxy.wait_until_holding()?;
    env.lab.synthetic.collect(&bystander)?;
    env.proxy.set([])?;
    let run = env.await_outcome(&plan, &[])?;
    assert_eq!(run["state"], "failed");
    // A reaper that is still at work frees the claim by itself. The reason then differs, but it must
    // name the same writer and volume.
    assert_mentions(
        &run["outcome"],
        &["step 2", text(&bystander[0]["ID"]), r#""id":"other""#],
    );
    assert!(
        env.proxy
            .writes()
            .iter()
            .all(|call| !call.contains("/volume/"))
    );
    Ok(())
}

#[test]
fn two_stops_that_are_each_safe_do_not_both_pass() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.lab.run(&Job::plugin("spare", "disk", "node"))?;
    let plans = [
        env.plan("stop-job", "disk-nodes")?,
        env.plan("stop-job", "spare")?,
    ];
    assert!(plans.iter().all(|plan| plan["allowed"] == true));
    let mut statuses = std::thread::scope(|scope| {
        plans
            .each_ref()
            .map(|plan| scope.spawn(|| env.apply(plan).unwrap().status))
            .map(|it| it.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [202, 409]);
    assert_eq!(env.proxy.writes().len(), 1);
    Ok(())
}

#[test]
fn a_purge_that_nomad_only_accepts_or_that_brings_an_allocation_back_fails() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    env.lab.submit(&Job::plugin("ceph-nodes", "ceph", "node"))?;
    env.lab
        .synthetic
        .fail(&env.lab.allocations("ceph-nodes")?[0], "Exit Code: 1")?;
    env.proxy
        .set([Effect::Answer(200, "{}".into()).on("DELETE /v1/job/")])?;
    let run = env.await_outcome(&env.start_action("purge-job", "ceph-nodes")?, &[])?;
    assert_eq!(run["state"], "failed");
    assert_mentions(&run["outcome"], &["Nomad still lists ceph-nodes"]);

    env.proxy.set([])?;
    let plan = env.start_action("purge-job", "ceph-nodes")?;
    env.get_until(&format!("plans/{}", text(&plan["id"])), |run| {
        run["progress"].to_string().contains("that it stays so")
    })?;
    env.lab.submit(&Job::plugin("ceph-nodes", "ceph", "node"))?;
    let run = env.await_outcome(&plan, &[])?;
    assert_eq!(run["state"], "failed");
    assert_mentions(&run["outcome"], &["placed a new allocation", "on n1"]);
    Ok(())
}

#[test]
fn a_write_whose_reply_was_lost_is_read_back_and_not_sent_again() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.proxy.set([Effect::Truncate.on("DELETE /v1/job/")])?;
    let run = env.run_action("stop-job", "db", &["db"])?;
    assert_mentions(
        &run["progress"][0]["calls"][0]["answer"],
        &["no proper answer"],
    );
    assert_eq!(
        env.proxy.writes(),
        ["DELETE /v1/job/db?purge=false&namespace=default"]
    );

    // Here the call itself is lost, and reading back shows that.
    env.proxy
        .set([Effect::Answer(504, "timeout".into()).on("DELETE /v1/volume/")])?;
    let run = env.await_outcome(&env.start_action("force-deregister-volume", "data")?, &[])?;
    assert_eq!(run["state"], "failed");
    assert_mentions(&run["outcome"], &["504", "Nomad still lists data"]);
    assert_eq!(env.proxy.writes().len(), 2);
    Ok(())
}

#[test]
fn nothing_is_sent_when_the_audit_entry_cannot_be_written() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let database = rusqlite::Connection::open(env.csiwatch.data_dir().join("csiwatch.db"))?;
    let refuse = |when: &str| {
        database.execute_batch(&format!(
            "CREATE TRIGGER full BEFORE {when} BEGIN SELECT RAISE(FAIL, 'disk is full'); END"
        ))
    };
    refuse("INSERT ON audit")?;
    let plan = env.plan("stop-job", "db")?;
    let reply = env.apply(&plan)?;
    assert_eq!(reply.status, 503);
    assert_mentions(reply.body, &["nothing was sent", "disk is full"]);

    // Now the audit entry can be created, but the call cannot be added to it.
    database.execute_batch("DROP TRIGGER full")?;
    refuse("UPDATE ON audit WHEN NEW.entry LIKE '%\"answer\"%'")?;
    assert_eq!(env.apply(&plan)?.status, 202);
    assert_eq!(env.await_outcome(&plan, &[])?["state"], "failed");
    assert_eq!(env.proxy.writes(), [""; 0]);
    Ok(())
}

#[test]
fn restore_registers_the_volume_as_it_was_and_stores_no_secret() -> Result<()> {
    deregister_and_restore("SnapshotID")?;
    deregister_and_restore("CloneID")
}

/// `source` is the field that names where the volume's data came from. A volume may have only one
/// such field.
fn deregister_and_restore(source: &str) -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    env.lab.run(&Job::disk_nodes())?;
    let zone = json!([{"Segments": {"topology.example/zone": "a"}}]);
    let fields = json!({
        "Name": "Data \"one\"",
        "Context": {"password": "kept-whole", "a.b/c": "${x é"},
        "Parameters": {"type": "gp3"},
        "MountOptions": {"FSType": "xfs", "MountFlags": ["noatime"]},
        "Secrets": {"key": "old"},
        "RequestedTopologies": {"Required": zone, "Preferred": zone},
        "Topologies": zone,
        "RequestedCapacityMin": 1_000_000,
        "RequestedCapacityMax": 2_000_000,
        source: "ext-source",
    });
    let owners = Volume::new("db[0]", "disk").with(fields);
    env.lab.register(&owners)?;
    env.lab
        .register(&Volume::new("db[0]", "disk").in_namespace("team"))?;
    let spec = |with_flags: bool| -> Result<Value> {
        let mut volume = env.lab.nomad.get("/v1/volume/csi/db%5B0%5D")?;
        let fields = volume.as_object_mut().unwrap();
        fields.retain(|name, _| {
            !name.ends_with("Index") && !name.ends_with("Time") && name != "Secrets"
        });
        if !with_flags {
            volume["MountOptions"]["MountFlags"] = Value::Null;
        }
        Ok(volume)
    };
    let original = spec(true)?;
    let without_flags = spec(false)?;

    let deregistered = env.run_action("force-deregister-volume", "db[0]", &[])?;
    assert_mentions(
        &deregistered["warnings"],
        &["It has mount flags", "never returns secrets"],
    );
    assert_eq!(
        pluck(
            &env.lab.nomad.get("/v1/volumes?type=csi&namespace=*")?,
            "Namespace"
        ),
        ["team"]
    );
    let plan = env.plan("restore-volume", "db[0]")?;
    let confirmation =
        json!({"confirm": "db[0]", "secrets": {"key": "TYPED-1"}, "mount_flags": ["TYPED-2"]});
    assert_eq!(
        env.post(&format!("plans/{}/apply", text(&plan["id"])), confirmation)?
            .status,
        202
    );
    assert_eq!(env.await_outcome(&plan, &[])?["state"], "succeeded");
    assert_eq!(spec(true)?, original);
    env.lab.register(&owners)?;
    let shown = [env.get("audit")?.to_string(), env.csiwatch.log()].concat();
    assert!(!(env.stored_text()? + &shown).contains("TYPED") && !shown.contains("kept-whole"));

    env.run_action("force-deregister-volume", "db[0]", &[])?;
    let file = env.lab.folder().join("volume.hcl");
    std::fs::write(&file, env.page("/api/v1/saved/volumes/default/db%5B0%5D")?)?;
    let registered: CommandOutput = env
        .lab
        .command()
        .args(["volume", "register"])
        .arg(&file)
        .output()?
        .into();
    assert_eq!(registered.code, 0, "{}", registered.err);
    assert_eq!(spec(false)?, without_flags);

    // This volume is removed without csiwatch, so the saved spec no longer says who held it.
    assert_eq!(env.blocker_codes("restore-volume", "db[0]")?, ["id-taken"]);
    env.lab.nomad.delete("/v1/volume/csi/db%5B0%5D")?;
    assert_eq!(
        pluck(
            &env.plan("restore-volume", "db[0]")?["acknowledgements"],
            "code"
        ),
        ["disk-is-detached"]
    );
    Ok(())
}
