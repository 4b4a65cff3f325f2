//! `kill -9` at every call of every action, both before the call reaches Nomad and after.

use crate::support::*;

/// Kills csiwatch while the proxy holds the call, and returns the action as a restart shows it.
fn crash(env: &mut TestEnv, action: &str, id: &str, call: &str, effect: Effect) -> Result<Value> {
    crash_with(env, action, id, &json!({}), call, effect)
}

/// Likewise, for an action that takes options.
pub(super) fn crash_with(
    env: &mut TestEnv,
    action: &str,
    id: &str,
    options: &Value,
    call: &str,
    effect: Effect,
) -> Result<Value> {
    let reaches_nomad = matches!(effect, Effect::HangAfter);
    env.proxy.set([effect.on(call)])?;
    let plan = env.start_action_with(action, id, options)?;
    env.proxy.wait_until_holding()?;
    env.csiwatch.kill();
    env.proxy.set([])?;
    let sent = env.proxy.writes();
    env.csiwatch.restart()?;

    let run = env.await_outcome(&plan, &[])?;
    let context = format!("{action} at {call}, reaching Nomad: {reaches_nomad}: {run}");
    assert_eq!(run["state"], "interrupted", "{context}");
    let states = pluck(&run["progress"], "state");
    let at = states
        .iter()
        .position(|state| *state == "interrupted")
        .expect(&context);
    assert!(
        states[..at]
            .iter()
            .all(|state| ["done", "passed"].contains(state)),
        "{context}"
    );
    assert!(
        states[at + 1..].iter().all(|state| *state == "skipped"),
        "{context}"
    );
    let in_flight = &run["progress"][at]["calls"][0];
    assert_eq!(
        (text(&in_flight["call"]), &in_flight["answer"]),
        (&**sent.last().unwrap(), &Value::Null),
        "{context}"
    );
    env.get_until("summary", |summary| summary["stale"] == false)?;
    assert_eq!(
        env.proxy.writes(),
        sent,
        "a restart must send nothing by itself"
    );
    env.get(&format!("plans/{}", text(&plan["id"])))
}

#[test]
fn at_each_call_of_a_detach_with_any_placeholder_offered_for_removal() -> Result<()> {
    let (mut env, _) = TestEnv::with_database_and_controller()?;
    // With a controller that cannot detach, the claim outlives every attempt.
    env.break_detaching(true)?;
    env.lose_n1()?;
    env.lab.stop("db", false)?;
    for (call, leaves_before, leaves_after) in [
        ("PUT /v1/jobs", false, true),
        ("PUT /v1/volume/", true, true),
        ("DELETE /v1/volume/csi/csiwatch", true, true),
        ("DELETE /v1/job/csiwatch", true, false),
    ] {
        for (effect, leaves) in [
            (Effect::Hang, leaves_before),
            (Effect::HangAfter, leaves_after),
        ] {
            let run = crash(&mut env, "detach-volume", "data", call, effect)?;
            assert_eq!(!run["leftover"].is_null(), leaves, "{call}: {run}");
            let left = pluck(&run["next"], "action");
            assert_eq!(
                (left[0], left.contains(&"remove-placeholder")),
                ("detach-volume", leaves),
                "{call}: {run}"
            );
            if leaves {
                env.run_action(
                    "remove-placeholder",
                    text(&run["leftover"]["target"]["id"]),
                    &[],
                )?;
            }
            assert_eq!(
                pluck(&env.lab.nomad.get("/v1/jobs")?, "ID"),
                ["db", "disk-controller", "disk-nodes"],
                "{call}"
            );
            assert_eq!(
                pluck(&env.lab.nomad.get("/v1/volumes?type=csi")?, "ID"),
                ["data"],
                "{call}"
            );
        }
    }
    Ok(())
}

#[test]
fn at_each_call_of_the_other_actions_with_the_saved_spec_intact() -> Result<()> {
    let (mut env, _) = TestEnv::with_database()?;
    env.lose_n1()?;
    env.await_finding("placement-blocked", "db")?;
    crash(&mut env, "detach-volume", "data", "/evaluate", Effect::Hang)?;
    env.lab.set_eligibility("n2", "ineligible")?;
    for (action, id, call) in [
        ("force-deregister-volume", "data", "DELETE /v1/volume/"),
        ("restore-volume", "data", "PUT /v1/volume/"),
        ("stop-job", "db", "DELETE /v1/job/"),
        ("purge-job", "db", "DELETE /v1/job/"),
        ("enable-node", "n2", "/eligibility"),
    ] {
        let lost = crash(&mut env, action, id, call, Effect::Hang)?;
        assert_eq!(pluck(&lost["next"], "action"), [action], "{lost}");
        let arrived = crash(&mut env, action, id, call, Effect::HangAfter)?;
        assert!(
            !pluck(&arrived["next"], "action").contains(&action),
            "{arrived}"
        );
    }
    assert_eq!(
        env.lab.nomad.get("/v1/volume/csi/data")?["ExternalID"],
        "ext-default-data"
    );
    assert_eq!(env.get("audit")?["total"], 11);
    Ok(())
}

#[test]
fn the_banner_stays_for_as_long_as_work_is_left_or_until_someone_dismisses_it() -> Result<()> {
    let (mut env, holder) = TestEnv::with_database()?;
    let has_banner = |env: &TestEnv| anyhow::Ok(env.page("/")?.contains("Interrupted:"));
    let instance = env.lab.running("disk-nodes")?.remove(1);
    let run = crash(
        &mut env,
        "replace-allocation",
        text(&instance["ID"]),
        "/stop",
        Effect::HangAfter,
    )?;
    assert_mentions(
        &run["standing"]["left"],
        &["was told to stop, and has not ended"],
    );
    env.lab.synthetic.finish(&instance)?;
    let path = format!("plans/{}", text(&run["id"]));
    env.get_until(&path, |run| {
        run["standing"]["done"].to_string().contains("has ended")
    })?;
    assert!(has_banner(&env)?);
    env.evaluate_and_await("disk-nodes", 2)?;
    let closed = env.get_until(&path, |run| run["closed"].is_object())?;
    assert_mentions(
        &closed["closed"],
        &["disk-nodes is running", r#""by":null"#],
    );
    assert!(
        !has_banner(&env)? && closed["next"] == json!([]),
        "{closed}"
    );

    // Another action on the same target does not finish this one.
    let run = crash(&mut env, "stop-job", "db", "DELETE /v1/job/", Effect::Hang)?;
    env.lab.synthetic.report(&holder, "failed", &[])?;
    env.proxy
        .set([Effect::Answer(403, "Permission denied".into()).on("DELETE /v1/job/")])?;
    assert_eq!(
        env.await_outcome(&env.start_action("stop-job", "db")?, &[])?["state"],
        "failed"
    );
    assert!(has_banner(&env)?);
    let dismiss = || {
        env.post(
            &format!("plans/{}/dismiss", text(&run["id"])),
            json!({"name": "Ana", "reason": "it may run"}),
        )
    };
    assert_mentions(
        &dismiss()?.json()["closed"],
        &["Ana, as API client", "it may run"],
    );
    assert!(!has_banner(&env)? && dismiss()?.status == 409);
    Ok(())
}
