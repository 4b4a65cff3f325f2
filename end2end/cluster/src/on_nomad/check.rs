use crate::world::*;

#[test]
fn it_exits_as_nagios_expects_and_narrows() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    let instances = world
        .lab
        .run(&Job::plugin("nfs-nodes", "nfs", "node").in_namespace("team"))?;
    let well = world.check_afresh(&[])?;
    assert_eq!(
        (well.code, well.out.lines().next()),
        (
            0,
            Some(
                "CSI OK: 2 plugins, 1 volume, all healthy (saw only Nomad's records; --server adds what a dashboard knows) | critical=0 warning=0"
            )
        )
    );

    world.lab.fleet.fail(&instances[1], "Exit Code: 1")?;
    let passing = world.check_afresh(&["--grace", "1h"])?;
    assert_eq!(passing.code, 0);
    assert_mentions(
        passing.out,
        &["is degraded, but not yet for the grace period"],
    );
    world.finding("node-plugin-down", "nfs")?;
    assert_eq!(world.check_afresh(&[])?.code, 1);
    for (arguments, code) in [
        (["--plugin", "disk"], 0),
        (["--plugin", "nfs"], 1),
        (["--node", "n1"], 0),
        (["--node", "n2"], 1),
    ] {
        assert_eq!(world.check_afresh(&arguments)?.code, code, "{arguments:?}");
    }
    assert_eq!(
        (
            world.check_afresh(&["--namespace", "default"])?.code,
            world.check_afresh(&["--namespace", "team"])?.code
        ),
        (0, 1)
    );

    world.lose_n1()?;
    let broken = world.check_afresh(&["--plugin", "disk"])?;
    assert_eq!(broken.code, 2);
    assert_mentions(
        &broken.out,
        &[
            "CSI CRITICAL: 1 root cause.",
            "node-down on node n1",
            "$ csiwatch fix detach-volume --namespace default data",
        ],
    );
    assert!(!broken.out.contains('\u{1b}') && !broken.out.contains("nfs"));
    Ok(())
}

#[test]
fn what_nomad_gives_no_time_for_is_past_any_grace() -> Result<()> {
    let (world, holder) = World::with_database(false)?;
    world.lab.pause_scheduler(true)?;
    world.lab.fleet.finish(&holder)?;
    wait_for("its removal", || {
        world.lab.nomad.delete("/v1/volume/csi/data")
    })?;
    assert_mentions(
        world.check_afresh(&["--grace", "1h"])?.out,
        &["CSI CRITICAL", "volume-missing on job db"],
    );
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
        let ran = world.check_afresh(arguments)?;
        assert_eq!(ran.code, 3, "{arguments:?}");
        assert_mentions(ran.out + &ran.err, &["typo"]);
    }
    world
        .proxy
        .set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    let ran = world.check_afresh(&["--json"])?;
    assert_eq!((ran.code, &ran.json()["health"]), (3, &json!("unknown")));
    assert_mentions(&ran.json()["error"], &[&world.proxy.url, "no leader"]);
    Ok(())
}

#[test]
fn only_a_servers_data_folder_tells_it_an_orphans_node() -> Result<()> {
    let (world, holder) = World::with_database(false)?;
    world.lab.fleet.collect(std::slice::from_ref(&holder))?;
    world.finding("claim-orphaned", "data")?;
    let unaided = world.check_afresh(&["--json"])?.json();
    let claim = &unaided["volumes"][0]["claims"][0];
    assert_eq!(
        [
            &claim["allocation"],
            &claim["mode"],
            &claim["state"],
            &claim["node"]
        ],
        [
            &holder["ID"],
            &json!("write"),
            &json!("orphaned"),
            &Value::Null
        ]
    );
    assert_eq!(
        [
            &unaided["health"],
            &unaided["volumes"][0]["plugin"],
            &unaided["plugins"][0]["mode"]
        ],
        ["down", "disk", "node-only"]
    );
    let subject = &unaided["findings"][0]["subject"];
    assert_eq!(
        [&subject["kind"], &subject["namespace"], &subject["id"]],
        ["volume", "default", "data"]
    );
    assert_eq!(
        world.run(&["check", "--json"])?.json()["volumes"][0]["claims"][0]["node"],
        holder["NodeID"]
    );
    Ok(())
}

#[test]
fn it_colours_only_a_terminal_and_obeys_no_color() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    assert!(
        world
            .in_terminal("check", "", &[("TERM", "xterm")])?
            .out
            .contains("\u{1b}[")
    );
    let plain = world
        .in_terminal("check", "", &[("TERM", "xterm"), ("NO_COLOR", "1")])?
        .out;
    assert!(
        plain.starts_with("CSI OK") && !plain.contains('\u{1b}'),
        "{plain:?}"
    );
    Ok(())
}

#[test]
fn a_snapshot_gives_the_same_report_as_the_cluster() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world.lose_n1()?;
    world.finding("placement-blocked", "db")?;
    let file = world
        .lab
        .folder()
        .join("snapshot.json")
        .display()
        .to_string();
    assert_eq!(world.run(&["snapshot", &file])?.code, 0);
    let (live, recorded) = (
        world.run(&["check", "--json"])?.json(),
        world.run(&["check", "--json", "--from", &file])?.json(),
    );
    for part in ["health", "plugins", "volumes", "findings"] {
        assert_eq!(live[part], recorded[part], "{part}");
    }
    Ok(())
}

/// The dashboard's snapshot, as a file.
fn download(world: &World) -> Result<String> {
    let file = world.lab.folder().join("snapshot.json");
    std::fs::write(&file, world.csiwatch.api.fetch("/api/v1/snapshot")?.body)?;
    Ok(file.display().to_string())
}

fn check_from(file: &str, flags: &[&str]) -> Result<Ran> {
    Ok(Csiwatch::bare()?
        .args(["check", "--from", file])
        .args(flags)
        .output()?
        .into())
}

#[test]
fn a_snapshot_has_the_finding_whose_grace_ended_since_the_last_look() -> Result<()> {
    let (world, holder) = World::with_database(false)?;
    world.lab.fleet.fail(&holder, "Exit Code: 1")?;
    world.finding("claim-stale", "data")?;
    let file = download(&world)?;
    assert_eq!(
        (
            check_from(&file, &[])?.code,
            check_from(&file, &["--grace", "1h"])?.code
        ),
        (2, 0)
    );
    Ok(())
}

#[test]
fn a_snapshot_shows_what_its_sender_saw_and_says_that_it_is_one() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world
        .proxy
        .set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    world.until("summary", |summary| summary["stale"] == true)?;
    let file = download(&world)?;
    let away = check_from(&file, &[])?;
    assert_eq!(away.code, 3);
    assert_mentions(
        away.out.lines().next().unwrap(),
        &["CSI UNKNOWN: Nomad could not be read", "in a snapshot"],
    );
    let colleague = Csiwatch::start(&["--from", &file], &[])?;
    assert_eq!(colleague.api.get("/api/v1/summary")?["health"], "unknown");
    assert_mentions(
        colleague.api.fetch("/badge/disk.svg")?.body,
        &["unknown in a recording"],
    );
    assert_mentions(
        colleague.api.fetch("/audit")?.body,
        &["A snapshot holds no audit log"],
    );
    Ok(())
}
