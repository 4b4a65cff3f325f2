//! `csiwatch fix`, when it talks to Nomad itself.

use crate::support::*;

#[test]
fn fix_refuses_until_confirmed_and_then_shares_the_servers_audit_log() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.lab.stop("db", false)?;
    env.lose_n1()?;
    let fix = |more: &[&str]| env.run_csiwatch(&[&["fix", "detach-volume", "data"], more].concat());
    let dry = fix(&["--dry-run"])?;
    assert_eq!(dry.code, 0);
    assert_mentions(
        dry.out,
        &[
            "Needs --acknowledge holder-has-stopped",
            "Nomad releases the dead claims on data",
            "$ nomad volume register",
        ],
    );
    for (arguments, words) in [
        (&[][..], "no terminal"),
        (&["--confirm", "date"], "exactly \"data\""),
        (&["--confirm", "data"], "holder-has-stopped"),
    ] {
        let refused = fix(arguments)?;
        assert_eq!(refused.code, 1, "{arguments:?}");
        assert_mentions(refused.err, &[words]);
    }
    assert_eq!(env.proxy.writes(), [""; 0]);

    let done = fix(&[
        "--confirm",
        "data",
        "--acknowledge",
        "holder-has-stopped",
        "--json",
        "--name",
        "Ana",
        "--reason",
        "n1 is off",
    ])?;
    assert_eq!(
        (done.code, &done.json()["state"]),
        (0, &json!("succeeded")),
        "{}",
        done.err
    );
    assert_eq!(env.lab.claims("data")?, [""; 0]);
    let audit = env.get("audit")?;
    assert_eq!(pluck(&audit["items"], "id"), [text(&done.json()["id"])]);
    assert_mentions(&audit["items"][0]["actor"], &["Ana, as", "in a terminal"]);
    assert_eq!(audit["items"][0]["reason"], "n1 is off");
    Ok(())
}

#[test]
fn on_a_terminal_it_asks_for_the_name() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    env.lab.run(&Job::disk_nodes())?;
    env.lab.register(&Volume::new("data", "disk"))?;
    env.await_stored()?;
    assert_eq!(
        env.in_terminal("fix force-deregister-volume data", "wrong\n", &[])?
            .code,
        1
    );
    assert_eq!(env.proxy.writes(), [""; 0]);
    let output = env.in_terminal("fix force-deregister-volume data", "data\n", &[])?;
    assert_eq!(output.code, 0, "{}", output.out);
    assert_mentions(
        output.out,
        &["Type data to confirm:", "[1/1] done", "succeeded"],
    );
    assert_eq!(
        env.run_csiwatch(&["fix", "restore-volume", "data", "--confirm", "data"])?
            .code,
        0
    );
    Ok(())
}

#[test]
fn fix_exits_non_zero_when_blocked_or_not_read_back() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let blocked = env.run_csiwatch(&[
        "fix",
        "force-deregister-volume",
        "data",
        "--confirm",
        "data",
    ])?;
    assert_eq!(blocked.code, 1);
    assert_mentions(
        blocked.out,
        &[
            "Blocked: data is claimed",
            "$ csiwatch fix stop-job --namespace default db",
        ],
    );

    // The synthetic client never ends the consumer.
    let stuck = env.run_csiwatch(&[
        "fix",
        "drain-node",
        "n1",
        "--confirm",
        "n1",
        "--deadline",
        "3s",
    ])?;
    assert_eq!(stuck.code, 1);
    assert_mentions(
        stuck.out,
        &[
            "failed at step 2",
            "1 allocation left",
            "stays ineligible",
            "The plugins still run",
        ],
    );
    assert_eq!(
        env.lab.allocations("disk-nodes")?[0]["DesiredStatus"],
        "run"
    );
    Ok(())
}

#[test]
fn nodes_are_named_by_name_or_by_a_unique_prefix() -> Result<()> {
    let env = TestEnv::with_nodes(&["twin", "twin", "solo"])?;
    let id = env.lab.node_id("solo")?;
    for name in ["solo", &id[..8], &id] {
        assert_eq!(
            env.run_csiwatch(&["fix", "drain-node", name, "--dry-run", "--json"])?
                .json()["target"]["id"],
            id
        );
    }
    assert_mentions(
        env.run_csiwatch(&["fix", "drain-node", "twin", "--dry-run"])?
            .err,
        &["fits several nodes"],
    );
    assert_mentions(
        env.run_csiwatch(&["fix", "drain-node", "typo", "--dry-run"])?
            .err,
        &["No node has the name"],
    );
    Ok(())
}

#[test]
fn a_drain_is_refused_where_no_order_is_safe() -> Result<()> {
    let (env, _) = TestEnv::with_database_and_controller()?;
    let blockers = |node| env.blocker_codes("drain-node", node);
    // The controller's constraint ties it to n2.
    assert_eq!(blockers("n1")?, [""; 0]);
    assert_eq!(blockers("n2")?, ["controller-cannot-move"]);
    env.lab.run(&Job {
        job: json!({"Type": "service"}),
        ..Job::plugin("as-service", "nfs", "node").on("n1")
    })?;
    assert_eq!(blockers("n1")?, [""; 0], "nothing needs it");
    env.lab.register(&Volume::new("share", "nfs"))?;
    env.lab.run(&Job::consumer("web", "share"))?;
    assert_eq!(blockers("n1")?, ["node-plugin-not-system"]);
    assert_eq!(env.proxy.writes(), [""; 0]);
    Ok(())
}

#[test]
fn a_drain_stops_with_the_plugins_running_when_a_claim_is_not_released() -> Result<()> {
    let (env, holder) = TestEnv::with_database_and_controller()?;
    env.break_detaching(true)?;
    let plan = env
        .post(
            "plans",
            json!({"action": "drain-node", "id": "n1", "deadline": "8s"}),
        )?
        .json();
    assert_eq!(env.apply(&plan)?.status, 202);
    env.get_until(&format!("allocations/{}", text(&holder["ID"])), |alloc| {
        alloc["desired_status"] == "stop"
    })?;
    env.lab.synthetic.report(&holder, "complete", &[])?;
    let run = env.await_outcome(&plan, &[])?;
    assert_eq!(run["state"], "failed");
    assert_mentions(
        &run["outcome"],
        &["every claim on it is released", "data is still claimed"],
    );
    assert_eq!(
        env.lab.allocations("disk-nodes")?[0]["DesiredStatus"],
        "run"
    );
    Ok(())
}
