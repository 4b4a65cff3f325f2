//! `csiwatch check`: its exit codes, filters and output, and snapshots.

use crate::support::*;

#[test]
fn check_exits_as_nagios_expects_and_narrows() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let instances = env
        .lab
        .run(&Job::plugin("nfs-nodes", "nfs", "node").in_namespace("team"))?;
    let healthy = env.check_without_memory(&[])?;
    assert_eq!(
        (healthy.code, healthy.out.lines().next()),
        (
            0,
            Some(
                "CSI OK: 2 plugins, 1 volume, all healthy (saw only Nomad's records; --server adds what a dashboard knows) | critical=0 warning=0"
            )
        )
    );

    env.lab.synthetic.fail(&instances[1], "Exit Code: 1")?;
    let passing = env.check_without_memory(&["--grace", "1h"])?;
    assert_eq!(passing.code, 0);
    assert_mentions(
        passing.out,
        &["is degraded, but not yet for the grace period"],
    );
    env.await_finding("node-plugin-down", "nfs")?;
    assert_eq!(env.check_without_memory(&[])?.code, 1);
    for (arguments, code) in [
        (["--plugin", "disk"], 0),
        (["--plugin", "nfs"], 1),
        (["--node", "n1"], 0),
        (["--node", "n2"], 1),
    ] {
        assert_eq!(
            env.check_without_memory(&arguments)?.code,
            code,
            "{arguments:?}"
        );
    }
    assert_eq!(
        (
            env.check_without_memory(&["--namespace", "default"])?.code,
            env.check_without_memory(&["--namespace", "team"])?.code
        ),
        (0, 1)
    );

    env.lose_n1()?;
    let broken = env.check_without_memory(&["--plugin", "disk"])?;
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
    let (env, holder) = TestEnv::with_database()?;
    env.lab.pause_scheduler(true)?;
    env.lab.synthetic.finish(&holder)?;
    wait_for("its removal", || {
        env.lab.nomad.delete("/v1/volume/csi/data")
    })?;
    assert_mentions(
        env.check_without_memory(&["--grace", "1h"])?.out,
        &["CSI CRITICAL", "volume-missing on job db"],
    );
    Ok(())
}

#[test]
fn check_cannot_tell_when_it_is_misused_or_nomad_is_gone() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    for arguments in [
        &["--plugin", "typo"][..],
        &["--node", "typo"],
        &["--namespace", "typo"],
        &["--typo"],
        &["--grace", "typo"],
        &["--data-dir", "/typo"],
    ] {
        let output = env.check_without_memory(arguments)?;
        assert_eq!(output.code, 3, "{arguments:?}");
        assert_mentions(output.out + &output.err, &["typo"]);
    }
    env.proxy
        .set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    let output = env.check_without_memory(&["--json"])?;
    assert_eq!(
        (output.code, &output.json()["health"]),
        (3, &json!("unknown"))
    );
    assert_mentions(&output.json()["error"], &[&env.proxy.url, "no leader"]);
    Ok(())
}

#[test]
fn only_a_servers_data_folder_tells_it_an_orphans_node() -> Result<()> {
    let (env, holder) = TestEnv::with_database()?;
    env.lab.synthetic.collect(std::slice::from_ref(&holder))?;
    env.await_finding("claim-orphaned", "data")?;
    let without_memory = env.check_without_memory(&["--json"])?.json();
    let claim = &without_memory["volumes"][0]["claims"][0];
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
            &without_memory["health"],
            &without_memory["volumes"][0]["plugin"],
            &without_memory["plugins"][0]["mode"]
        ],
        ["down", "disk", "node-only"]
    );
    let subject = &without_memory["findings"][0]["subject"];
    assert_eq!(
        [&subject["kind"], &subject["namespace"], &subject["id"]],
        ["volume", "default", "data"]
    );
    assert_eq!(
        env.run_csiwatch(&["check", "--json"])?.json()["volumes"][0]["claims"][0]["node"],
        holder["NodeID"]
    );
    Ok(())
}

#[test]
fn check_colours_only_a_terminal_and_obeys_no_color() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    assert!(
        env.in_terminal("check", "", &[("TERM", "xterm")])?
            .out
            .contains("\u{1b}[")
    );
    let plain = env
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
    let (env, _) = TestEnv::with_database()?;
    env.lose_n1()?;
    env.await_finding("placement-blocked", "db")?;
    let file = env.lab.folder().join("snapshot.json").display().to_string();
    assert_eq!(env.run_csiwatch(&["snapshot", &file])?.code, 0);
    let live = env.run_csiwatch(&["check", "--json"])?.json();
    let recorded = env
        .run_csiwatch(&["check", "--json", "--from", &file])?
        .json();
    for part in ["health", "plugins", "volumes", "findings"] {
        assert_eq!(live[part], recorded[part], "{part}");
    }
    Ok(())
}

/// Saves the dashboard's snapshot in a file, and returns its path.
fn download(env: &TestEnv) -> Result<String> {
    let file = env.lab.folder().join("snapshot.json");
    std::fs::write(&file, env.page("/api/v1/snapshot")?)?;
    Ok(file.display().to_string())
}

fn check_from(file: &str, flags: &[&str]) -> Result<CommandOutput> {
    Ok(Csiwatch::bare()?
        .args(["check", "--from", file])
        .args(flags)
        .output()?
        .into())
}

#[test]
fn a_snapshot_has_the_finding_whose_grace_ended_since_the_last_look() -> Result<()> {
    let (env, holder) = TestEnv::with_database()?;
    env.lab.synthetic.fail(&holder, "Exit Code: 1")?;
    env.await_finding("claim-stale", "data")?;
    let file = download(&env)?;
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
    let (env, _) = TestEnv::with_database()?;
    env.proxy
        .set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    env.get_until("summary", |summary| summary["stale"] == true)?;
    let file = download(&env)?;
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
