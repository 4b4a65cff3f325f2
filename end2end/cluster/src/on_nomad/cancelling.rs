//! Cancels each action at each of its steps. An action whose call reached Nomad is never logged as
//! cancelled.

use crate::support::*;

/// Cancels while that call is on its way to Nomad.
fn cancel_at(
    env: &TestEnv,
    action: &str,
    id: &str,
    call: &str,
    responsive_jobs: &[&str],
) -> Result<Value> {
    env.proxy.set([Effect::Hold.on(call)])?;
    let plan = env.start_action(action, id)?;
    env.proxy.wait_until_holding()?;
    env.cancel(&plan)?;
    env.proxy.set([])?;
    env.await_outcome(&plan, responsive_jobs)
}

#[track_caller]
fn assert_ended(run: &Value, state: &str, words: &[&str]) {
    assert_eq!(run["state"], state, "{run}");
    assert_mentions(&run["outcome"]["text"], words);
}

fn eligibility(env: &TestEnv, node: &str) -> Result<String> {
    let node = env.lab.node(node)?;
    ensure!(node["Drain"] == false, "{node}");
    Ok(text(&node["SchedulingEligibility"]).into())
}

#[test]
fn an_action_whose_call_is_out_says_that_it_happened() -> Result<()> {
    let (env, holder) = TestEnv::with_database()?;
    env.lab.set_eligibility("n2", "ineligible")?;
    for (action, id, call) in [
        ("enable-node", "n2", "/eligibility"),
        ("replace-allocation", text(&holder["ID"]), "/stop"),
        ("stop-job", "db", "DELETE /v1/job/"),
        ("purge-job", "db", "DELETE /v1/job/"),
        ("force-deregister-volume", "data", "DELETE /v1/volume/"),
        ("restore-volume", "data", "PUT /v1/volume/"),
    ] {
        assert_ended(
            &cancel_at(&env, action, id, call, &["db"])?,
            "succeeded",
            &["came too late"],
        );
    }
    Ok(())
}

#[test]
fn a_stop_that_outlasts_its_cancel_is_followed_to_its_end() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let run = cancel_at(&env, "stop-job", "db", "DELETE /v1/job/", &[])?;
    assert_ended(&run, "interrupted", &["Nomad had the call already"]);
    assert_mentions(&run["standing"], &["db is stopped", "1 allocation left"]);
    env.lab.synthetic.sync_allocs("db")?;
    env.get_until(&format!("plans/{}", text(&run["id"])), |run| {
        run["closed"].is_object()
    })?;
    Ok(())
}

#[test]
fn a_detach_is_held_back_only_until_it_wakes_the_reaper() -> Result<()> {
    let (env, holder) = TestEnv::with_database_and_controller()?;
    env.lose_n1()?;
    env.await_finding("placement-blocked", "db")?;
    let early = cancel_at(&env, "detach-volume", "data", "PUT /v1/jobs", &[])?;
    assert_ended(&early, "cancelled", &["cancelled by API client"]);
    assert_eq!(
        (pluck(&early["next"], "action"), env.lab.claims("data")?),
        (vec!["detach-volume"], vec![text(&holder["ID"]).into()])
    );

    let late = cancel_at(&env, "detach-volume", "data", "PUT /v1/volume/", &[])?;
    assert_ended(&late, "succeeded", &["Claim released", "came too late"]);
    assert_eq!(pluck(&late["next"], "action"), ["evaluate-job"]);
    assert_eq!(
        pluck(&env.lab.nomad.get("/v1/jobs")?, "ID"),
        ["db", "disk-controller", "disk-nodes"]
    );
    Ok(())
}

#[test]
fn a_drain_is_held_back_until_its_last_step() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    for call in ["/eligibility", "/drain"] {
        let run = cancel_at(&env, "drain-node", "n1", call, &[])?;
        assert_ended(&run, "cancelled", &["ineligible"]);
        assert_eq!(
            (
                &pluck(&run["next"], "action")[..2],
                &*eligibility(&env, "n1")?
            ),
            (&["drain-node", "enable-node"][..], "ineligible")
        );
    }
    assert_eq!(
        env.lab.allocations("disk-nodes")?[0]["DesiredStatus"],
        "run"
    );

    let plan = env.start_action("drain-node", "n1")?;
    env.await_step(&plan, "Stop the plugins", &["db"])?;
    env.cancel(&plan)?;
    let run = env.await_outcome(&plan, &["disk-nodes"])?;
    assert_ended(&run, "succeeded", &["n1 runs no plugin", "came too late"]);
    assert_eq!(run["next"], json!([]));
    Ok(())
}

#[test]
fn a_cancelled_move_of_a_controller_leaves_a_node_as_eligible_as_it_was() -> Result<()> {
    for before in ["eligible", "ineligible"] {
        let env = TestEnv::with_nodes(&["n1"])?;
        env.lab.run(&Job::disk_controller())?;
        env.lab.synthetic.add_nodes(&["n2"])?;
        env.lab.set_eligibility("n1", before)?;
        assert_ended(
            &cancel_at(&env, "drain-node", "n1", "/stop", &[])?,
            "cancelled",
            &["Move the controller"],
        );
        assert_eq!(eligibility(&env, "n1")?, before);
    }
    Ok(())
}

#[test]
fn a_node_whose_monolith_runs_nowhere_else_can_be_drained() -> Result<()> {
    for kind in ["system", "service"] {
        let env = TestEnv::with_nodes(&["n1", "n2"])?;
        env.lab.run(&Job {
            job: json!({"Type": kind}),
            ..Job::plugin("local", "local", "monolith").on("n1")
        })?;
        assert_eq!(
            pluck(
                &env.run_action("drain-node", "n1", &["local"])?["warnings"],
                "code"
            ),
            ["plugin-stops"]
        );
    }
    Ok(())
}

#[test]
fn the_audit_log_is_searched_by_action_state_name_and_reason() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let plan = env.plan("stop-job", "db")?;
    let apply = |name: &str| {
        env.post(
            &format!("plans/{}/apply", text(&plan["id"])),
            json!({"confirm": "db", "name": name, "reason": "ticket\n4711"}),
        )
    };
    assert_mentions(apply(&"x".repeat(61))?.body, &["A name has at most 60"]);
    assert_eq!(
        apply(" Ana ")?.json()["actor"],
        "Ana, as API client at 127.0.0.1"
    );
    env.await_outcome(&plan, &["db"])?;
    let found = [
        "stop-job",
        "succeeded",
        "ana",
        "ticket+4711",
        "purge-job",
        "failed",
    ]
    .map(|q| env.get(&format!("audit?q={q}")).unwrap()["total"].clone());
    assert_eq!(found, [1, 1, 1, 1, 0, 0]);
    Ok(())
}
