//! What the guards of actions must notice, and what must not stop an action.

use crate::support::*;

#[test]
fn a_detach_waits_for_a_task_that_has_the_same_disk_under_another_id() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    let lab = &env.lab;
    lab.run(&Job::disk_nodes())?;
    for id in ["data", "twin"] {
        lab.register(&Volume::new(id, "disk").with(json!({"ExternalID": "vol-1"})))?;
    }
    let holder = lab.run(&Job::consumer("db", "data"))?.remove(0);
    lab.run(&Job::consumer("other", "twin"))?;
    lab.run(&Job::disk_controller())?;
    lab.synthetic.fail(&holder, "Exit Code: 1")?;
    env.await_finding("claim-stale", "data")?;
    assert_eq!(
        env.blocker_codes("detach-volume", "data")?,
        ["disk-claimed"],
        "db would start beside the other"
    );
    lab.stop("db", false)?;
    assert_eq!(
        env.blocker_codes("detach-volume", "data")?,
        [""; 0],
        "this controller detaches nothing"
    );
    env.break_detaching(true)?;
    assert_eq!(
        env.blocker_codes("detach-volume", "data")?,
        ["detach-would-cut-off"]
    );
    Ok(())
}

#[test]
fn a_claimed_volume_with_a_slash_puts_only_its_own_node_in_doubt() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.lab.register(&Volume::new("odd/id", "disk"))?;
    let odd = env
        .lab
        .run(&Job::consumer("odd", "odd/id").on("n2"))?
        .remove(0);
    env.get_until("nodes?sort=name", |page| {
        pluck(&page["items"], "health") == ["healthy", "unknown"]
    })?;
    assert_eq!(env.blocker_codes("drain-node", "n1")?, [""; 0]);
    assert_eq!(env.blocker_codes("drain-node", "n2")?, ["unreadable"]);
    assert_eq!(env.run_csiwatch(&["check", "--node", "n1"])?.code, 0);
    env.lose_n1()?;
    env.run_action("detach-volume", "data", &["db"])?;

    // csiwatch cannot read the claims of `odd/id`, which may now include a dead one that nobody
    // could vouch for.
    env.lab.register(&Volume::new("spare", "disk"))?;
    env.lab.synthetic.fail(&odd, "Exit Code: 1")?;
    assert_eq!(
        env.blocker_codes("force-deregister-volume", "spare")?,
        ["unreadable"]
    );
    Ok(())
}

#[test]
fn the_placeholder_takes_a_driver_that_the_namespace_allows() -> Result<()> {
    for capabilities in [
        json!({"DisabledTaskDrivers": ["exec"]}),
        json!({"EnabledTaskDrivers": ["docker"]}),
    ] {
        let (env, _) = TestEnv::with_database_and_controller()?;
        env.lab.nomad.put(
            "/v1/namespace",
            json!({"Name": "default", "Capabilities": capabilities}),
        )?;
        env.lose_n1()?;
        assert_mentions(
            &env.run_action("detach-volume", "data", &["db"])?["steps"],
            &["PUT /v1/jobs"],
        );
    }
    Ok(())
}

#[test]
fn fix_works_where_the_first_read_outlasts_what_counts_as_fresh() -> Result<()> {
    let (mut env, _) = TestEnv::with_database()?;
    for n in 0..40 {
        env.lab.register(&Volume::new(&format!("v{n}"), "disk"))?;
    }
    env.csiwatch.kill();
    env.proxy
        .set([Effect::Delay(2_600).on("GET /v1/volume/csi/v")])?;
    let output = env.run_csiwatch(&["fix", "drain-node", "n2", "--dry-run"])?;
    assert_eq!(output.code, 0, "{}{}", output.out, output.err);
    Ok(())
}

#[test]
fn a_confirmation_given_in_a_terminal_counts_in_the_dashboard() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.lose_n1()?;
    env.lab.register(&Volume::new("wakes-the-reaper", "disk"))?;
    wait_for("the replacement", || env.lab.synthetic.sync_allocs("db"))?;
    env.await_finding("two-writers-possible", "data")?;
    let confirm = [
        "fix",
        "confirm-stopped",
        "data",
        "--confirm",
        "data",
        "--acknowledge",
        "holder-has-stopped",
    ];
    assert_eq!(env.run_csiwatch(&confirm[..5])?.code, 1);
    assert_eq!(env.run_csiwatch(&confirm)?.code, 0);
    env.await_healthy()?;
    assert_eq!(env.proxy.writes(), [""; 0]);
    Ok(())
}
