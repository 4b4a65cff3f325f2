//! A cancel at each step of each action. What reached Nomad is never logged as cancelled.

use crate::world::*;

/// Cancels while that call is on its way to Nomad.
fn cancel_at(world: &World, action: &str, id: &str, call: &str, tended: &[&str]) -> Result<Value> {
    world.proxy.set([Effect::Delay(1_500).on(call)])?;
    let (before, plan) = (world.proxy.writes().len(), world.start(action, id)?);
    wait_until(call, || {
        Ok(world.proxy.writes()[before..]
            .iter()
            .any(|sent| sent.contains(call)))
    })?;
    world.cancel(&plan)?;
    let run = world.outcome(&plan, tended)?;
    world.proxy.set([]).map(|()| run)
}

#[track_caller]
fn assert_ended(run: &Value, state: &str, words: &[&str]) {
    assert_eq!(run["state"], state, "{run}");
    assert_mentions(&run["outcome"]["text"], words);
}

fn eligibility(world: &World, node: &str) -> Result<String> {
    let node = world.lab.node(node)?;
    ensure!(node["Drain"] == false, "{node}");
    Ok(text(&node["SchedulingEligibility"]).into())
}

#[test]
fn an_action_whose_call_is_out_says_that_it_happened() -> Result<()> {
    let (world, holder) = World::with_database(false)?;
    let n2 = format!("/v1/node/{}/eligibility", world.lab.node_id("n2")?);
    world
        .lab
        .nomad
        .put(&n2, json!({"Eligibility": "ineligible"}))?;
    for (action, id, call) in [
        ("enable-node", "n2", "/eligibility"),
        ("replace-allocation", text(&holder["ID"]), "/stop"),
        ("stop-job", "db", "DELETE /v1/job/"),
        ("purge-job", "db", "DELETE /v1/job/"),
        ("force-deregister-volume", "data", "DELETE /v1/volume/"),
        ("restore-volume", "data", "PUT /v1/volume/"),
    ] {
        assert_ended(
            &cancel_at(&world, action, id, call, &["db"])?,
            "succeeded",
            &["came too late"],
        );
    }
    Ok(())
}

#[test]
fn a_stop_that_outlasts_its_cancel_is_followed_to_its_end() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    let run = cancel_at(&world, "stop-job", "db", "DELETE /v1/job/", &[])?;
    assert_ended(&run, "interrupted", &["Nomad had the call already"]);
    assert_mentions(&run["standing"], &["db is stopped", "1 allocation left"]);
    world.lab.fleet.tend("db")?;
    world
        .until(&format!("plans/{}", text(&run["id"])), |run| {
            run["closed"].is_object()
        })
        .map(drop)
}

#[test]
fn a_detach_is_held_back_only_until_it_wakes_the_reaper() -> Result<()> {
    let (world, holder) = World::with_database(true)?;
    world.lose_n1()?;
    world.finding("placement-blocked", "db")?;
    let early = cancel_at(&world, "detach-volume", "data", "PUT /v1/jobs", &[])?;
    assert_ended(&early, "cancelled", &["cancelled by API client"]);
    assert_eq!(
        (each(&early["next"], "action"), world.lab.claims("data")?),
        (vec!["detach-volume"], vec![text(&holder["ID"]).into()])
    );

    let late = cancel_at(&world, "detach-volume", "data", "PUT /v1/volume/", &[])?;
    assert_ended(&late, "succeeded", &["Claim released", "came too late"]);
    assert_eq!(each(&late["next"], "action"), ["evaluate-job"]);
    assert!(
        !world
            .lab
            .nomad
            .get("/v1/jobs")?
            .to_string()
            .contains("csiwatch")
    );
    Ok(())
}

#[test]
fn a_drain_is_held_back_until_its_last_step() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    for call in ["/eligibility", "/drain"] {
        let run = cancel_at(&world, "drain-node", "n1", call, &[])?;
        assert_ended(&run, "cancelled", &["ineligible"]);
        assert_eq!(
            (
                &each(&run["next"], "action")[..2],
                &*eligibility(&world, "n1")?
            ),
            (&["drain-node", "enable-node"][..], "ineligible")
        );
    }
    assert_eq!(
        world.lab.allocations("disk-nodes")?[0]["DesiredStatus"],
        "run"
    );

    let plan = world.start("drain-node", "n1")?;
    world.reach(&plan, "Stop the plugins", &["db"])?;
    world.cancel(&plan)?;
    let run = world.outcome(&plan, &["disk-nodes"])?;
    assert_ended(&run, "succeeded", &["n1 runs no plugin", "came too late"]);
    assert!(!run["next"].to_string().contains("still run"), "{run}");
    Ok(())
}

#[test]
fn a_cancelled_move_of_a_controller_leaves_a_node_as_eligible_as_it_was() -> Result<()> {
    for before in ["eligible", "ineligible"] {
        let world = World::with_nodes(&["n1"])?;
        world
            .lab
            .run(&Job::plugin("disk-controller", "disk", "controller"))?;
        world.lab.fleet.add_nodes(&["n2"])?;
        world.lab.nomad.put(
            &format!("/v1/node/{}/eligibility", world.lab.node_id("n1")?),
            json!({"Eligibility": before}),
        )?;
        assert_ended(
            &cancel_at(&world, "drain-node", "n1", "/stop", &[])?,
            "cancelled",
            &["Move the controller"],
        );
        assert_eq!(eligibility(&world, "n1")?, before);
    }
    Ok(())
}

#[test]
fn a_node_whose_monolith_runs_nowhere_else_can_be_drained() -> Result<()> {
    for kind in ["system", "service"] {
        let world = World::with_nodes(&["n1", "n2"])?;
        world.lab.run(&Job {
            job: json!({"Type": kind}),
            ..Job::plugin("local", "local", "monolith").on("n1")
        })?;
        assert_eq!(
            each(
                &world.succeed("drain-node", "n1", &["local"])?["warnings"],
                "code"
            ),
            ["plugin-stops"]
        );
    }
    Ok(())
}

#[test]
fn the_audit_log_is_searched_by_action_state_name_and_reason() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    let plan = world.plan("stop-job", "db")?;
    let apply = |name: &str| {
        world.post(
            &format!("plans/{}/apply", text(&plan["id"])),
            json!({"confirm": "db", "name": name, "reason": "ticket\n4711"}),
        )
    };
    assert_mentions(apply(&"x".repeat(61))?.body, &["A name has at most 60"]);
    assert_eq!(
        apply(" Ana ")?.json()["actor"],
        "Ana, as API client at 127.0.0.1"
    );
    world.outcome(&plan, &["db"])?;
    let found = [
        "stop-job",
        "succeeded",
        "ana",
        "ticket+4711",
        "purge-job",
        "failed",
    ]
    .map(|q| world.get(&format!("audit?q={q}")).unwrap()["total"].clone());
    assert_eq!(found, [1, 1, 1, 1, 0, 0]);
    Ok(())
}
