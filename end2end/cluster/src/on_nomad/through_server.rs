//! `check`, `fix` and `snapshot` as clients of a dashboard, and what they say without one.

use std::fs::File;
use std::process::Stdio;

use crate::support::*;

fn run_through_server(env: &TestEnv, arguments: &[&str]) -> Result<CommandOutput> {
    Ok(env.through_server(arguments)?.output()?.into())
}

/// Runs csiwatch without the dashboard's address, and with a data folder of its own.
fn run_standalone(
    env: &TestEnv,
    home: &std::path::Path,
    arguments: &[&str],
) -> Result<CommandOutput> {
    Ok(Csiwatch::bare()?
        .env("NOMAD_ADDR", &env.proxy.url)
        .env("HOME", home)
        .args(arguments)
        .output()?
        .into())
}

#[test]
fn the_commands_know_a_writer_that_nomad_has_forgotten_and_say_so_when_they_cannot() -> Result<()> {
    let (env, holder) = TestEnv::with_database()?;
    let home = tempfile::tempdir()?;
    env.lab.stop("db", false)?;
    env.lose_n1()?;
    env.lab.register(&Volume::new("unrelated", "disk"))?;
    wait_until("the claim to go", || Ok(env.lab.claims("data")?.is_empty()))?;
    env.lab.synthetic.collect(&[holder])?;
    env.await_finding("writer-in-doubt", "data")?;

    let blind = run_standalone(&env, home.path(), &["check"])?;
    assert_eq!(blind.code, 0);
    assert_mentions(blind.out.lines().next().unwrap(), &["only Nomad's records"]);
    let check = run_through_server(&env, &["check"])?;
    assert_eq!(check.code, 1);
    assert_mentions(&check.out, &["writer-in-doubt"]);
    assert!(!check.out.contains('\x1b'), "a pipe gets no colours");
    assert_eq!(
        run_through_server(&env, &["check", "--json"])?.json()["source"],
        "dashboard"
    );
    assert_eq!(
        run_through_server(&env, &["check", "--node", "n2", "--grace", "0s"])?.code,
        0
    );
    assert_eq!(
        run_through_server(&env, &["check", "--plugin", "none"])?.code,
        3
    );
    assert_mentions(
        run_through_server(&env, &["check", "--region", "eu"])?.out,
        &["watches region global"],
    );

    let file = home.path().join("snapshot.json").display().to_string();
    assert_eq!(run_through_server(&env, &["snapshot", &file])?.code, 0);
    assert_mentions(
        run_through_server(&env, &["check", "--from", &file])?.out,
        &["in a snapshot", "writer-in-doubt"],
    );
    let patient = ["snapshot", &file, "--grace", "1h"];
    assert_eq!(run_through_server(&env, &patient)?.code, 0);
    let written = serde_json::from_slice::<serde_json::Value>(&std::fs::read(&file)?)?;
    assert_eq!(written["grace"], "PT1H");

    let deregister = [
        "fix",
        "force-deregister-volume",
        "data",
        "--confirm",
        "data",
    ];
    assert_mentions(
        run_standalone(&env, home.path(), &deregister)?.err,
        &["no-dashboard"],
    );
    assert_mentions(
        run_through_server(&env, &deregister)?.err,
        &["holder-has-stopped"],
    );
    assert_eq!(env.proxy.writes(), [""; 0]);
    let done = run_through_server(
        &env,
        &[
            &deregister[..],
            &[
                "--acknowledge",
                "holder-has-stopped",
                "--name",
                "Ana",
                "--json",
            ],
        ]
        .concat(),
    )?;
    assert_eq!(
        (done.code, &done.json()["state"]),
        (0, &json!("succeeded")),
        "{}",
        done.err
    );
    assert_mentions(
        &env.get("audit")?["items"][0]["actor"],
        &["Ana, as API client"],
    );

    let unrelated = [
        "fix",
        "force-deregister-volume",
        "unrelated",
        "--confirm",
        "unrelated",
        "--acknowledge",
        "no-dashboard",
    ];
    assert_eq!(run_standalone(&env, home.path(), &unrelated)?.code, 0);
    let restore = ["fix", "restore-volume", "unrelated", "--dry-run"];
    assert_mentions(
        run_standalone(&env, home.path(), &restore)?.out,
        &["no-dashboard"],
    );
    Ok(())
}

#[test]
fn a_dashboard_on_the_default_folder_is_found_there() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let home = tempfile::tempdir()?;
    let environment = [
        ("NOMAD_ADDR", &*env.proxy.url),
        ("HOME", home.path().to_str().unwrap()),
        ("CSIWATCH_DATA_DIR", ""),
    ];
    let _dashboard = Csiwatch::start(&["serve"], &environment)?;
    wait_until("its memory", || {
        Ok(
            run_standalone(&env, home.path(), &["check", "--json"])?.json()["source"]
                == "dashboard",
        )
    })?;
    let plan = run_standalone(
        &env,
        home.path(),
        &[
            "fix",
            "replace-allocation",
            &env.lab.claims("data")?[0],
            "--dry-run",
        ],
    )?;
    assert!(
        plan.code == 0 && !plan.out.contains("no-dashboard"),
        "{}",
        plan.out
    );
    Ok(())
}

#[test]
fn a_folder_passes_for_a_dashboard_only_while_one_keeps_it_up_to_date() -> Result<()> {
    let (mut env, holder) = TestEnv::with_database()?;
    let replace = [
        "fix",
        "replace-allocation",
        text(&holder["ID"]),
        "--dry-run",
    ];
    let library = std::env::var("FAKETIME_LIBRARY").expect("end2end/run sets FAKETIME_LIBRARY");
    let with_clock = |env: &TestEnv, offset: &str, arguments: &[&str]| -> Result<CommandOutput> {
        let mut command = env.csiwatch.command()?;
        command
            .env("LD_PRELOAD", &library)
            .env("FAKETIME", offset)
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        Ok(command.args(arguments).output()?.into())
    };
    wait_until("its memory", || {
        Ok(with_clock(&env, "+1d", &["check", "--json"])?.json()["source"] == "dashboard")
    })?;
    let plan = with_clock(&env, "+1d", &replace)?;
    assert!(
        plan.code == 0 && !plan.out.contains("no-dashboard"),
        "{}",
        plan.out
    );

    env.csiwatch.terminate()?;
    rusqlite::Connection::open(env.csiwatch.data_dir().join("csiwatch.db"))?.execute(
        "UPDATE spans SET entry = json_set(entry, '$.until', strftime('%FT%TZ', 'now', '-1 hour'))
         WHERE key = 'watched'",
        [],
    )?;
    assert_eq!(
        with_clock(&env, "-1d", &["check", "--json"])?.json()["source"],
        "nomad"
    );
    assert_mentions(with_clock(&env, "-1d", &replace)?.out, &["no-dashboard"]);
    Ok(())
}

#[test]
fn an_action_that_waits_for_another_is_followed_although_its_confirmation_timed_out() -> Result<()>
{
    let (env, _) = TestEnv::with_database()?;
    let gate = File::create(env.csiwatch.data_dir().join("locks/gate"))?;
    gate.lock()?;
    let front = Proxy::start(&env.csiwatch.api.url)?;
    front.set([Effect::GiveUp.on("^POST .*/apply")])?;
    let mut stop = env.through_server(&["fix", "stop-job", "db", "--confirm", "db"])?;
    let mut stop = stop
        .env("CSIWATCH_SERVER", &front.url)
        .stdout(Stdio::piped())
        .spawn()?;
    // A dashboard that restarts gets 15 seconds, which is at most 100 polls.
    wait_until("the command to outlast a restart", || {
        Ok(front.count_calls("GET /api/v1/plans/") > 110 || stop.try_wait()?.is_some())
    })?;
    drop(gate);
    wait_until("the command to end", || {
        env.sync_allocs(&["db"]);
        Ok(stop.try_wait()?.is_some())
    })?;
    let output = CommandOutput::from(stop.wait_with_output()?);
    assert_eq!(output.code, 0, "{}", output.out);
    Ok(())
}

#[test]
fn a_dashboard_that_does_not_answer_is_never_taken_for_a_healthy_one() -> Result<()> {
    let mut env = TestEnv::with_nodes(&["n1"])?;
    env.csiwatch.kill();
    let check = run_through_server(&env, &["check"])?;
    assert_eq!(check.code, 3);
    assert_mentions(check.out, &["UNKNOWN", "does not answer"]);
    assert_eq!(
        run_through_server(&env, &["fix", "drain-node", "n1", "--confirm", "n1"])?.code,
        1
    );
    assert_eq!(env.lab.node("n1")?["SchedulingEligibility"], "eligible");
    Ok(())
}

#[test]
fn the_callers_token_decides() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    lab.synthetic.add_nodes(&["n1"])?;
    lab.run(&Job::disk_nodes())?;
    lab.register(&Volume::new("data", "disk"))?;
    let token = lab.token.clone().unwrap();
    let env = TestEnv::watching_as(lab, &token, "1s")?;
    let reader = env.lab.token_with(&policy(&[])?)?;
    let stranger = env.lab.token_with(r#"agent { policy = "read" }"#)?;
    wait_until("a first read", || {
        Ok(run_through_server(&env, &["check", "--token", &reader])?.code == 0)
    })?;
    assert_mentions(
        run_through_server(&env, &["check"])?.out,
        &["UNKNOWN", "needs to know who you are"],
    );
    assert_mentions(
        run_through_server(&env, &["check", "--token", &stranger])?.out,
        &["UNKNOWN", "may read no storage"],
    );
    assert_mentions(
        run_through_server(&env, &["check", "--token", &stranger, "--plugin", "disk"])?.out,
        &["UNKNOWN", "your token needs"],
    );
    let deregister = |token| {
        run_through_server(
            &env,
            &[
                "fix",
                "force-deregister-volume",
                "data",
                "--confirm",
                "data",
                "--token",
                token,
            ],
        )
    };
    assert_eq!(deregister(&reader)?.code, 1);
    assert_eq!(deregister(&token)?.code, 0);
    Ok(())
}

#[test]
fn a_drain_is_finished_when_it_takes_the_dashboard_with_it() -> Result<()> {
    for comes_back in [false, true] {
        let (mut env, _) = TestEnv::with_database()?;
        let home = tempfile::tempdir()?;
        let mut drain = env.through_server(&["fix", "drain-node", "n1", "--confirm", "n1"])?;
        let mut drain = drain
            .env("NOMAD_ADDR", &env.proxy.url)
            .env("HOME", home.path())
            .stdout(Stdio::piped())
            .spawn()?;
        wait_until("the consumers to be told", || {
            Ok(env.lab.allocations("db")?[0]["DesiredStatus"] == "stop")
        })?;
        env.csiwatch.terminate()?;
        if comes_back {
            env.csiwatch.restart()?;
        }
        wait_until("the command to end", || {
            env.sync_allocs(&["db", "disk-nodes"]);
            Ok(drain.try_wait()?.is_some())
        })?;
        let output = CommandOutput::from(drain.wait_with_output()?);
        assert_eq!(output.code, 0, "{}", output.out);
        assert_mentions(
            output.out,
            &[
                if comes_back {
                    "was restarted"
                } else {
                    "has gone"
                },
                "succeeded",
            ],
        );
        let on_n1 = env
            .lab
            .allocations("disk-nodes")?
            .into_iter()
            .find(|it| it["NodeName"] == "n1")
            .unwrap();
        assert_eq!(on_n1["ClientStatus"], "complete");
    }
    Ok(())
}

#[test]
fn a_drain_that_loses_a_probes_reports_with_the_dashboard_asks_again() -> Result<()> {
    let (mut env, _) = TestEnv::with_database()?;
    Machine::new(&env.lab, "n1", &env.lab.node_id("n1")?)?;
    let _probe = env.start_probe("n1")?;
    let home = tempfile::tempdir()?;
    let drain = env
        .through_server(&["fix", "drain-node", "n1", "--confirm", "n1"])?
        .env("NOMAD_ADDR", &env.proxy.url)
        .env("HOME", home.path())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    wait_until("the consumers to be told", || {
        Ok(env.lab.allocations("db")?[0]["DesiredStatus"] == "stop")
    })?;
    env.csiwatch.terminate()?;
    let output = CommandOutput::from(drain.wait_with_output()?);
    assert_eq!(output.code, 1, "{}", output.out);
    assert_mentions(output.out, &["has gone"]);
    assert_mentions(output.err, &["no-dashboard"]);
    Ok(())
}
