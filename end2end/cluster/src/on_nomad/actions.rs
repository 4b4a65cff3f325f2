use crate::world::*;

#[test]
fn a_plan_needs_its_name_and_its_acknowledgement_and_is_used_once() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.lose_n1()?;
    world.finding("placement-blocked", "db")?;
    let plan = world.plan("detach-volume", "data")?;
    let path = format!("plans/{}/apply", text(&plan["id"]));
    assert_eq!(
        each(&plan["acknowledgements"], "code"),
        ["holder-has-stopped"]
    );
    assert_eq!(
        world
            .post(
                &path,
                json!({"confirm": "dat", "acknowledge": ["holder-has-stopped"]})
            )?
            .status,
        400
    );
    assert_eq!(world.post(&path, json!({"confirm": "data"}))?.status, 400);
    assert_eq!(world.proxy.writes(), [""; 0]);

    // A double click, and a second operator with a plan of their own.
    let rival = world.plan("detach-volume", "data")?;
    let mut statuses = std::thread::scope(|scope| {
        let clicks =
            [&plan, &plan, &rival].map(|plan| scope.spawn(|| world.apply(plan).unwrap().status));
        clicks.map(|click| click.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [202, 409, 409]);
    world.until("audit", |audit| {
        let _ = world.lab.fleet.tend("db");
        each(&audit["items"], "state").contains(&"succeeded")
    })?;
    assert_eq!(
        world
            .proxy
            .writes()
            .iter()
            .filter(|call| call.starts_with("PUT /v1/volume/"))
            .count(),
        1
    );
    assert_eq!(world.apply(&plan)?.status, 409);
    Ok(())
}

#[test]
fn detach_frees_an_orphan_of_an_unknown_node_and_leaves_nothing_behind() -> Result<()> {
    let (mut world, holder) = World::with_database(true)?;
    world.lab.fleet.collect(&[holder])?;
    world.csiwatch = Csiwatch::watch(&world.proxy.url, &["serve"])?;
    let run = world.succeed("detach-volume", "data", &["db"])?;
    assert_mentions(&run["acknowledgements"], &["(node unknown)"]);
    assert_mentions(&run["steps"], &["PUT /v1/jobs"]);
    assert_eq!(
        each(&world.lab.nomad.get("/v1/volumes?type=csi")?, "ID"),
        ["data"]
    );
    assert_eq!(
        each(&world.lab.nomad.get("/v1/plugins?type=csi")?, "ID"),
        ["disk"]
    );
    assert!(
        !world
            .lab
            .nomad
            .get("/v1/jobs")?
            .to_string()
            .contains("csiwatch")
    );
    assert!(
        world
            .proxy
            .writes()
            .iter()
            .all(|call| !call.contains("/delete") && !call.contains("/gc"))
    );
    Ok(())
}

#[test]
fn detach_frees_a_claim_whose_node_was_collected() -> Result<()> {
    let (world, _) = World::with_database(true)?;
    world.lose_n1()?;
    world.lab.nomad.put(
        &format!("/v1/node/{}/purge", world.lab.node_id("n1")?),
        json!({}),
    )?;
    world.finding("placement-blocked", "db")?;
    assert_mentions(
        &world.succeed("detach-volume", "data", &["db"])?["outcome"],
        &["Claim released", "db is running on n2"],
    );
    Ok(())
}

#[test]
fn without_the_rights_to_wake_the_reaper_it_says_when_nomad_will() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.lose_n1()?;
    world
        .proxy
        .set([Effect::Answer(403, "Permission denied".into()).on("PUT /v1/volume/")])?;
    let run = world.outcome(&world.start("detach-volume", "data")?, &[])?;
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
    let (world, _) = World::with_database(false)?;
    world.lab.register(&Volume::new("other", "disk"))?;
    let bystander = world
        .lab
        .run(&Job::consumer("bystander", "other").on("n2"))?;
    world
        .lab
        .run(&Job::plugin("disk-controller", "disk", "controller").on("n2"))?;
    world.lose_n1()?;
    world.proxy.set([Effect::HangAfter.on("PUT /v1/jobs")])?;
    let plan = world.start("detach-volume", "data")?;
    world.proxy.wait_until_holding()?;
    world.lab.fleet.collect(&bystander)?;
    world.proxy.set([])?;
    let run = world.outcome(&plan, &[])?;
    assert_eq!(run["state"], "failed");
    assert_mentions(&run["outcome"], &["would also unmount other"]);
    assert!(
        world
            .proxy
            .writes()
            .iter()
            .all(|call| !call.contains("/volume/"))
    );
    Ok(())
}

#[test]
fn two_stops_that_are_each_safe_do_not_both_pass() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.lab.run(&Job::plugin("spare", "disk", "node"))?;
    let plans = [
        world.plan("stop-job", "disk-nodes")?,
        world.plan("stop-job", "spare")?,
    ];
    assert!(plans.iter().all(|plan| plan["allowed"] == true));
    let mut statuses = std::thread::scope(|scope| {
        plans
            .each_ref()
            .map(|plan| scope.spawn(|| world.apply(plan).unwrap().status))
            .map(|it| it.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [202, 409]);
    assert_eq!(world.proxy.writes().len(), 1);
    Ok(())
}

#[test]
fn a_purge_that_nomad_only_accepts_or_that_brings_an_allocation_back_fails() -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    world
        .lab
        .submit(&Job::plugin("ceph-nodes", "ceph", "node"))?;
    world
        .lab
        .fleet
        .fail(&world.lab.allocations("ceph-nodes")?[0], "Exit Code: 1")?;
    world
        .proxy
        .set([Effect::Answer(200, "{}".into()).on("DELETE /v1/job/")])?;
    let run = world.outcome(&world.start("purge-job", "ceph-nodes")?, &[])?;
    assert_eq!(run["state"], "failed");
    assert_mentions(&run["outcome"], &["Nomad still lists ceph-nodes"]);

    world.proxy.set([])?;
    let plan = world.start("purge-job", "ceph-nodes")?;
    world.until(&format!("plans/{}", text(&plan["id"])), |run| {
        run["progress"].to_string().contains("that it stays so")
    })?;
    world
        .lab
        .submit(&Job::plugin("ceph-nodes", "ceph", "node"))?;
    let run = world.outcome(&plan, &[])?;
    assert_eq!(run["state"], "failed");
    assert_mentions(&run["outcome"], &["placed a new allocation", "on n1"]);
    Ok(())
}

#[test]
fn a_write_whose_reply_was_lost_is_read_back_and_not_sent_again() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.proxy.set([Effect::Truncate.on("DELETE /v1/job/")])?;
    let run = world.succeed("stop-job", "db", &["db"])?;
    assert_mentions(
        &run["progress"][0]["calls"][0]["answer"],
        &["no proper answer"],
    );
    assert_eq!(
        world.proxy.writes(),
        ["DELETE /v1/job/db?purge=false&namespace=default"]
    );

    // Here the call itself is lost, and reading back shows that.
    world
        .proxy
        .set([Effect::Answer(504, "timeout".into()).on("DELETE /v1/volume/")])?;
    let run = world.outcome(&world.start("force-deregister-volume", "data")?, &[])?;
    assert_eq!(run["state"], "failed");
    assert_mentions(&run["outcome"], &["504", "Nomad still lists data"]);
    assert_eq!(world.proxy.writes().len(), 2);
    Ok(())
}

#[test]
fn nothing_is_sent_when_the_audit_entry_cannot_be_written() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    let database = rusqlite::Connection::open(world.csiwatch.data_dir().join("csiwatch.db"))?;
    let refuse = |when: &str| {
        database.execute_batch(&format!(
            "CREATE TRIGGER full BEFORE {when} BEGIN SELECT RAISE(FAIL, 'disk is full'); END"
        ))
    };
    refuse("INSERT ON audit")?;
    let plan = world.plan("stop-job", "db")?;
    let reply = world.apply(&plan)?;
    assert_eq!(reply.status, 503);
    assert_mentions(reply.body, &["nothing was sent", "disk is full"]);

    // The entry can be opened, but the call cannot be added to it.
    database.execute_batch("DROP TRIGGER full")?;
    refuse("UPDATE ON audit WHEN NEW.entry LIKE '%\"answer\"%'")?;
    assert_eq!(world.apply(&plan)?.status, 202);
    assert_eq!(world.outcome(&plan, &[])?["state"], "failed");
    assert_eq!(world.proxy.writes(), [""; 0]);
    Ok(())
}

#[test]
fn restore_registers_the_volume_as_it_was_and_stores_no_secret() -> Result<()> {
    ["SnapshotID", "CloneID"]
        .into_iter()
        .try_for_each(round_trip)
}

/// A volume has at most one `source`.
fn round_trip(source: &str) -> Result<()> {
    let world = World::with_nodes(&["n1"])?;
    world.lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    let zone = json!([{"Segments": {"topology.example/zone": "a"}}]);
    let fields = json!({
        "Name": "Data \"one\"", "Context": {"password": "kept-whole", "a.b/c": "${x é"}, "Parameters": {"type": "gp3"},
        "MountOptions": {"FSType": "xfs", "MountFlags": ["noatime"]}, "Secrets": {"key": "old"},
        "RequestedTopologies": {"Required": zone, "Preferred": zone}, "Topologies": zone, "RequestedCapacityMin": 1_000_000,
        "RequestedCapacityMax": 2_000_000, source: "ext-source",
    });
    let owners = Volume::new("db[0]", "disk").with(fields);
    world.lab.register(&owners)?;
    world
        .lab
        .register(&Volume::new("db[0]", "disk").in_namespace("team"))?;
    let spec = |with_flags: bool| -> Result<Value> {
        let mut volume = world.lab.nomad.get("/v1/volume/csi/db%5B0%5D")?;
        let fields = volume.as_object_mut().unwrap();
        fields.retain(|name, _| {
            !name.ends_with("Index") && !name.ends_with("Time") && name != "Secrets"
        });
        if !with_flags {
            volume["MountOptions"]["MountFlags"] = Value::Null;
        }
        Ok(volume)
    };
    let (original, without_flags) = (spec(true)?, spec(false)?);

    let deregistered = world.succeed("force-deregister-volume", "db[0]", &[])?;
    assert_mentions(
        &deregistered["warnings"],
        &["It has mount flags", "never returns secrets"],
    );
    assert_eq!(
        each(
            &world.lab.nomad.get("/v1/volumes?type=csi&namespace=*")?,
            "Namespace"
        ),
        ["team"]
    );
    let plan = world.plan("restore-volume", "db[0]")?;
    let confirmation =
        json!({"confirm": "db[0]", "secrets": {"key": "TYPED-1"}, "mount_flags": ["TYPED-2"]});
    assert_eq!(
        world
            .post(&format!("plans/{}/apply", text(&plan["id"])), confirmation)?
            .status,
        202
    );
    assert_eq!(world.outcome(&plan, &[])?["state"], "succeeded");
    assert_eq!(spec(true)?, original);
    world.lab.register(&owners)?;
    let shown = [world.get("audit")?.to_string(), world.csiwatch.log()].concat();
    assert!(!(world.stored()? + &shown).contains("TYPED") && !shown.contains("kept-whole"));

    world.succeed("force-deregister-volume", "db[0]", &[])?;
    let file = world.lab.folder().join("volume.hcl");
    std::fs::write(
        &file,
        world
            .csiwatch
            .api
            .fetch("/api/v1/saved/volumes/default/db%5B0%5D")?
            .body,
    )?;
    let registered: Ran = world
        .lab
        .command()
        .args(["volume", "register"])
        .arg(&file)
        .output()?
        .into();
    assert_eq!(registered.code, 0, "{}", registered.err);
    assert_eq!(spec(false)?, without_flags);

    // Removed behind csiwatch's back, the save no longer says who held it.
    assert_eq!(
        each(&world.plan("restore-volume", "db[0]")?["blockers"], "code"),
        ["id-taken"]
    );
    world.lab.nomad.delete("/v1/volume/csi/db%5B0%5D")?;
    assert_eq!(
        each(
            &world.plan("restore-volume", "db[0]")?["acknowledgements"],
            "code"
        ),
        ["disk-is-detached"]
    );
    Ok(())
}
