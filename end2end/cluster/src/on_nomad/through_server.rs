//! `check`, `fix` and `snapshot` as clients of a dashboard, and what they say without one.

use std::process::Stdio;

use crate::world::*;

fn ask(world: &World, arguments: &[&str]) -> Result<Ran> {
    Ok(world.through_server(arguments)?.output()?.into())
}

/// Without the dashboard, and with a data folder of its own.
fn alone(world: &World, home: &std::path::Path, arguments: &[&str]) -> Result<Ran> {
    Ok(Csiwatch::bare()?
        .env("NOMAD_ADDR", &world.proxy.url)
        .env("HOME", home)
        .args(arguments)
        .output()?
        .into())
}

#[test]
fn they_know_a_writer_that_nomad_has_forgotten_and_say_so_when_they_cannot() -> Result<()> {
    let ((world, holder), home) = (World::with_database(false)?, tempfile::tempdir()?);
    world.lab.stop("db", false)?;
    world.lose_n1()?;
    world.lab.register(&Volume::new("unrelated", "disk"))?;
    wait_until("the claim to go", || {
        Ok(world.lab.claims("data")?.is_empty())
    })?;
    world.lab.fleet.collect(&[holder])?;
    world.finding("writer-in-doubt", "data")?;

    let blind = alone(&world, home.path(), &["check"])?;
    assert_eq!(blind.code, 0);
    assert_mentions(blind.out.lines().next().unwrap(), &["only Nomad's records"]);
    let check = ask(&world, &["check"])?;
    assert_eq!(check.code, 1);
    assert!(
        check.out.contains("writer-in-doubt")
            && !check.out.contains("only Nomad's")
            && !check.out.contains('\x1b')
    );
    assert_eq!(
        ask(&world, &["check", "--json"])?.json()["source"],
        "dashboard"
    );
    assert_eq!(
        ask(&world, &["check", "--node", "n2", "--grace", "0s"])?.code,
        0
    );
    assert_eq!(ask(&world, &["check", "--plugin", "none"])?.code, 3);
    assert_mentions(
        ask(&world, &["check", "--region", "eu"])?.out,
        &["watches region global"],
    );

    let file = home.path().join("snapshot.json").display().to_string();
    assert_eq!(ask(&world, &["snapshot", &file])?.code, 0);
    assert_mentions(
        ask(&world, &["check", "--from", &file])?.out,
        &["in a snapshot", "writer-in-doubt"],
    );

    let deregister = [
        "fix",
        "force-deregister-volume",
        "data",
        "--confirm",
        "data",
    ];
    assert_mentions(
        alone(&world, home.path(), &deregister)?.err,
        &["no-dashboard"],
    );
    assert_mentions(ask(&world, &deregister)?.err, &["holder-has-stopped"]);
    assert_eq!(world.proxy.writes(), [""; 0]);
    let done = ask(
        &world,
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
        &world.get("audit")?["items"][0]["actor"],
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
    assert_eq!(alone(&world, home.path(), &unrelated)?.code, 0);
    let restore = ["fix", "restore-volume", "unrelated", "--dry-run"];
    assert_mentions(alone(&world, home.path(), &restore)?.out, &["no-dashboard"]);
    Ok(())
}

#[test]
fn a_dashboard_on_the_default_folder_is_found_there() -> Result<()> {
    let ((world, _), home) = (World::with_database(false)?, tempfile::tempdir()?);
    let environment = [
        ("NOMAD_ADDR", &*world.proxy.url),
        ("HOME", home.path().to_str().unwrap()),
        ("CSIWATCH_DATA_DIR", ""),
    ];
    let _dashboard = Csiwatch::start(&["serve"], &environment)?;
    wait_until("its memory", || {
        Ok(alone(&world, home.path(), &["check", "--json"])?.json()["source"] == "dashboard")
    })?;
    let plan = alone(
        &world,
        home.path(),
        &[
            "fix",
            "replace-allocation",
            &world.lab.claims("data")?[0],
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
fn a_dashboard_that_does_not_answer_is_never_taken_for_a_well_one() -> Result<()> {
    let mut world = World::with_nodes(&["n1"])?;
    world.csiwatch.kill();
    let check = ask(&world, &["check"])?;
    assert_eq!(check.code, 3);
    assert_mentions(check.out, &["UNKNOWN", "does not answer"]);
    assert_eq!(
        ask(&world, &["fix", "drain-node", "n1", "--confirm", "n1"])?.code,
        1
    );
    assert_eq!(world.lab.node("n1")?["SchedulingEligibility"], "eligible");
    Ok(())
}

#[test]
fn the_callers_token_decides() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    lab.fleet.add_nodes(&["n1"])?;
    lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    lab.register(&Volume::new("data", "disk"))?;
    let token = lab.token.clone().unwrap();
    let world = World::watching_as(lab, &token, "1s")?;
    let (reader, stranger) = (
        world.lab.token_with(&policy(&[])?)?,
        world.lab.token_with(r#"agent { policy = "read" }"#)?,
    );
    wait_until("a first read", || {
        Ok(ask(&world, &["check", "--token", &reader])?.code == 0)
    })?;
    assert_mentions(
        ask(&world, &["check"])?.out,
        &["UNKNOWN", "needs to know who you are"],
    );
    assert_mentions(
        ask(&world, &["check", "--token", &stranger])?.out,
        &["UNKNOWN", "may read no storage"],
    );
    assert_mentions(
        ask(&world, &["check", "--token", &stranger, "--plugin", "disk"])?.out,
        &["UNKNOWN", "your token needs"],
    );
    let deregister = |token| {
        ask(
            &world,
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
        let ((mut world, _), home) = (World::with_database(false)?, tempfile::tempdir()?);
        let mut drain = world.through_server(&["fix", "drain-node", "n1", "--confirm", "n1"])?;
        let mut drain = drain
            .env("NOMAD_ADDR", &world.proxy.url)
            .env("HOME", home.path())
            .stdout(Stdio::piped())
            .spawn()?;
        wait_until("the consumers to be told", || {
            Ok(world.lab.allocations("db")?[0]["DesiredStatus"] == "stop")
        })?;
        world.csiwatch.terminate()?;
        if comes_back {
            world.csiwatch.restart()?;
        }
        wait_until("the command to end", || {
            ["db", "disk-nodes"]
                .iter()
                .for_each(|job| drop(world.lab.fleet.tend(job)));
            Ok(drain.try_wait()?.is_some())
        })?;
        let ran = Ran::from(drain.wait_with_output()?);
        assert_eq!(ran.code, 0, "{}", ran.out);
        assert_mentions(
            ran.out,
            &[
                if comes_back {
                    "was restarted"
                } else {
                    "has gone"
                },
                "succeeded",
            ],
        );
        let on_n1 = world
            .lab
            .allocations("disk-nodes")?
            .into_iter()
            .find(|it| it["NodeName"] == "n1")
            .unwrap();
        assert_eq!(on_n1["ClientStatus"], "complete");
    }
    Ok(())
}
