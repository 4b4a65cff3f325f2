use crate::world::*;

/// With no data folder, and so no memory.
fn check(world: &World, arguments: &[&str]) -> Result<Ran> {
    Ok(world.csiwatch.command()?.env_remove("CSIWATCH_DATA_DIR").arg("check").args(arguments).output()?.into())
}

#[test]
fn it_exits_as_nagios_expects_and_narrows() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    let instances = world.lab.run(&Job::plugin("nfs-nodes", "nfs", "node").in_namespace("team"))?;
    let well = check(&world, &[])?;
    assert_eq!(
        (well.code, well.out.lines().next()),
        (0, Some("CSI OK: 2 plugins, 1 volume, all healthy | critical=0 warning=0"))
    );

    world.lab.fleet.fail(&instances[1], "Exit Code: 1")?;
    let passing = check(&world, &["--grace", "1h"])?;
    assert_eq!(passing.code, 0);
    assert_mentions(passing.out, &["is degraded, but not yet for the grace period"]);
    world.finding("node-plugin-down", "nfs")?;
    assert_eq!(check(&world, &[])?.code, 1);
    for (arguments, code) in
        [(["--plugin", "disk"], 0), (["--plugin", "nfs"], 1), (["--node", "n1"], 0), (["--node", "n2"], 1)]
    {
        assert_eq!(check(&world, &arguments)?.code, code, "{arguments:?}");
    }
    assert_eq!(
        (check(&world, &["--namespace", "default"])?.code, check(&world, &["--namespace", "team"])?.code),
        (0, 1)
    );

    world.lose_n1()?;
    let broken = check(&world, &["--plugin", "disk"])?;
    assert_eq!(broken.code, 2);
    assert_mentions(
        &broken.out,
        &[
            "CSI CRITICAL: 1 root cause.",
            "claim-stale on volume data",
            "$ csiwatch fix detach-volume --namespace default data",
        ],
    );
    assert!(!broken.out.contains('\u{1b}') && !broken.out.contains("nfs"));
    Ok(())
}

#[test]
fn it_cannot_tell_when_it_is_misused_or_nomad_is_gone() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    for arguments in [
        &["--plugin", "typo"][..],
        &["--node", "typo"],
        &["--namespace", "typo"],
        &["--typo"],
        &["--grace", "typo"],
        &["--data-dir", "/typo"],
    ] {
        let ran = check(&world, arguments)?;
        assert_eq!(ran.code, 3, "{arguments:?}");
        assert_mentions(ran.out + &ran.err, &["typo"]);
    }
    world.proxy.set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    let ran = check(&world, &["--json"])?;
    assert_eq!((ran.code, &ran.json()["health"]), (3, &json!("unknown")));
    assert_mentions(&ran.json()["error"], &[&world.proxy.url, "no leader"]);
    Ok(())
}

#[test]
fn only_a_servers_data_folder_tells_it_an_orphans_node() -> Result<()> {
    let (world, holder) = World::with_database(false)?;
    world.lab.fleet.collect(std::slice::from_ref(&holder))?;
    world.finding("claim-orphaned", "data")?;
    let unaided = check(&world, &["--json"])?.json();
    let claim = &unaided["volumes"][0]["claims"][0];
    assert_eq!(
        [&claim["allocation"], &claim["mode"], &claim["state"], &claim["node"]],
        [&holder["ID"], &json!("write"), &json!("orphaned"), &Value::Null]
    );
    assert_eq!(
        [&unaided["health"], &unaided["volumes"][0]["plugin"], &unaided["plugins"][0]["mode"]],
        ["down", "disk", "node-only"]
    );
    let subject = &unaided["findings"][0]["subject"];
    assert_eq!([&subject["kind"], &subject["namespace"], &subject["id"]], ["volume", "default", "data"]);
    assert_eq!(world.run(&["check", "--json"])?.json()["volumes"][0]["claims"][0]["node"], holder["NodeID"]);
    Ok(())
}

#[test]
fn it_colours_only_a_terminal_and_obeys_no_color() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    assert!(world.in_terminal("check", "", &[("TERM", "xterm")])?.out.contains("\u{1b}["));
    let plain = world.in_terminal("check", "", &[("TERM", "xterm"), ("NO_COLOR", "1")])?.out;
    assert!(plain.starts_with("CSI OK") && !plain.contains('\u{1b}'), "{plain:?}");
    Ok(())
}

#[test]
fn a_snapshot_gives_the_same_report_as_the_cluster() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.lose_n1()?;
    world.finding("placement-blocked", "db")?;
    let file = world.lab.folder().join("snapshot.json").display().to_string();
    assert_eq!(world.run(&["snapshot", &file])?.code, 0);
    let (live, recorded) =
        (world.run(&["check", "--json"])?.json(), world.run(&["check", "--json", "--from", &file])?.json());
    for part in ["health", "plugins", "volumes", "findings"] {
        assert_eq!(live[part], recorded[part], "{part}");
    }
    Ok(())
}
