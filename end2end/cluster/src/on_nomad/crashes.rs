//! `kill -9` at every call of every action, both before the call reaches Nomad and after.

use crate::world::*;

/// Kills csiwatch while the proxy holds the call, and returns the action as a restart shows it.
fn crash(world: &mut World, action: &str, id: &str, call: &str, effect: Effect) -> Result<Value> {
    let reaches_nomad = matches!(effect, Effect::HangAfter);
    world.proxy.set([effect.on(call)])?;
    let plan = world.start(action, id)?;
    world.proxy.wait_until_holding()?;
    world.csiwatch.kill();
    world.proxy.set([])?;
    let sent = world.proxy.writes();
    world.csiwatch.restart()?;

    let run = world.outcome(&plan, &[])?;
    let context = format!("{action} at {call}, reaching Nomad: {reaches_nomad}: {run}");
    assert_eq!(run["state"], "interrupted", "{context}");
    let states = each(&run["progress"], "state");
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
    world.until("summary", |summary| summary["stale"] == false)?;
    assert_eq!(
        world.proxy.writes(),
        sent,
        "a restart must send nothing by itself"
    );
    world.get(&format!("plans/{}", text(&plan["id"])))
}

#[test]
fn at_each_call_of_a_detach_with_any_placeholder_offered_for_removal() -> Result<()> {
    let (mut world, _) = World::with_database(true)?;
    // The claim then outlives every attempt.
    world.break_detaching(true)?;
    world.lose_n1()?;
    world.lab.stop("db", false)?;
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
            let run = crash(&mut world, "detach-volume", "data", call, effect)?;
            assert_eq!(!run["leftover"].is_null(), leaves, "{call}: {run}");
            let left = each(&run["next"], "action");
            assert_eq!(
                (left[0], left.contains(&"remove-placeholder")),
                ("detach-volume", leaves),
                "{call}: {run}"
            );
            if leaves {
                world.succeed(
                    "remove-placeholder",
                    text(&run["leftover"]["target"]["id"]),
                    &[],
                )?;
            }
            let left = [
                world.lab.nomad.get("/v1/jobs")?,
                world.lab.nomad.get("/v1/volumes?type=csi")?,
            ];
            assert!(!json!(left).to_string().contains("csiwatch"), "{call}");
        }
    }
    Ok(())
}

#[test]
fn at_each_call_of_the_other_actions_with_the_saved_spec_intact() -> Result<()> {
    let (mut world, _) = World::with_database(false)?;
    world.lose_n1()?;
    world.finding("placement-blocked", "db")?;
    crash(
        &mut world,
        "detach-volume",
        "data",
        "/evaluate",
        Effect::Hang,
    )?;
    let eligibility = format!("/v1/node/{}/eligibility", world.lab.node_id("n2")?);
    world
        .lab
        .nomad
        .put(&eligibility, json!({"Eligibility": "ineligible"}))?;
    for (action, id, call) in [
        ("force-deregister-volume", "data", "DELETE /v1/volume/"),
        ("restore-volume", "data", "PUT /v1/volume/"),
        ("stop-job", "db", "DELETE /v1/job/"),
        ("purge-job", "db", "DELETE /v1/job/"),
        ("enable-node", "n2", "/eligibility"),
    ] {
        let lost = crash(&mut world, action, id, call, Effect::Hang)?;
        assert_eq!(each(&lost["next"], "action"), [action], "{lost}");
        let arrived = crash(&mut world, action, id, call, Effect::HangAfter)?;
        assert!(
            !each(&arrived["next"], "action").contains(&action),
            "{arrived}"
        );
    }
    assert_eq!(
        world.lab.nomad.get("/v1/volume/csi/data")?["ExternalID"],
        "ext-default-data"
    );
    assert_eq!(world.get("audit")?["total"], 11);
    Ok(())
}

#[test]
fn the_banner_stays_for_as_long_as_work_is_left_or_until_someone_dismisses_it() -> Result<()> {
    let (mut world, holder) = World::with_database(false)?;
    let has_banner =
        |world: &World| anyhow::Ok(world.csiwatch.api.fetch("/")?.body.contains("Interrupted:"));
    let instance = world.lab.running("disk-nodes")?.remove(1);
    let run = crash(
        &mut world,
        "replace-allocation",
        text(&instance["ID"]),
        "/stop",
        Effect::HangAfter,
    )?;
    assert_mentions(
        &run["standing"]["left"],
        &["was told to stop, and has not ended"],
    );
    world.lab.fleet.finish(&instance)?;
    let path = format!("plans/{}", text(&run["id"]));
    world.until(&path, |run| {
        run["standing"]["done"].to_string().contains("has ended")
    })?;
    assert!(has_banner(&world)?);
    world.place("disk-nodes", 2)?;
    let closed = world.until(&path, |run| run["closed"].is_object())?;
    assert_mentions(
        &closed["closed"],
        &["disk-nodes is running", r#""by":null"#],
    );
    assert!(
        !has_banner(&world)? && closed["next"] == json!([]),
        "{closed}"
    );

    // Another action on the same target does not finish this one.
    let run = crash(
        &mut world,
        "stop-job",
        "db",
        "DELETE /v1/job/",
        Effect::Hang,
    )?;
    world.lab.fleet.report(&holder, "failed", &[])?;
    world
        .proxy
        .set([Effect::Answer(403, "Permission denied".into()).on("DELETE /v1/job/")])?;
    assert_eq!(
        world.outcome(&world.start("stop-job", "db")?, &[])?["state"],
        "failed"
    );
    assert!(has_banner(&world)?);
    let dismiss = || {
        world.post(
            &format!("plans/{}/dismiss", text(&run["id"])),
            json!({"name": "Ana", "reason": "it may run"}),
        )
    };
    assert_mentions(
        &dismiss()?.json()["closed"],
        &["Ana, as API client", "it may run"],
    );
    assert!(!has_banner(&world)? && dismiss()?.status == 409);
    Ok(())
}
