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
    let at = states.iter().position(|state| *state == "interrupted").expect(&context);
    assert!(states[..at].iter().all(|state| ["done", "passed"].contains(state)), "{context}");
    assert!(states[at + 1..].iter().all(|state| *state == "skipped"), "{context}");
    let in_flight = &run["progress"][at]["calls"][0];
    assert_eq!((text(&in_flight["call"]), &in_flight["answer"]), (&**sent.last().unwrap(), &Value::Null), "{context}");
    world.until("summary", |summary| summary["stale"] == false)?;
    assert_mentions(world.csiwatch.api.fetch("/")?.body, &["Interrupted:"]);
    assert_eq!(world.proxy.writes(), sent, "a restart must send nothing by itself");
    world.get(&format!("plans/{}", text(&plan["id"])))
}

#[test]
fn at_each_call_of_a_detach_with_any_placeholder_offered_for_removal() -> Result<()> {
    let (mut world, _) = World::with_database(true)?;
    // The claim then outlives every attempt.
    world.break_detaching(true)?;
    world.lose_n1()?;
    for (call, leaves_before, leaves_after) in [
        ("/detach", false, false),
        ("PUT /v1/jobs", false, true),
        ("PUT /v1/volume/", true, true),
        ("DELETE /v1/volume/csi/csiwatch", true, true),
        ("DELETE /v1/job/csiwatch", true, false),
    ] {
        for (effect, leaves) in [(Effect::Hang, leaves_before), (Effect::HangAfter, leaves_after)] {
            let run = crash(&mut world, "detach-volume", "data", call, effect)?;
            assert_eq!(!run["leftover"].is_null(), leaves, "{call}: {run}");
            if leaves {
                world.succeed("remove-placeholder", text(&run["leftover"]["target"]["id"]), &[])?;
            }
            let left = [world.lab.nomad.get("/v1/jobs")?, world.lab.nomad.get("/v1/volumes?type=csi")?];
            assert!(!json!(left).to_string().contains("csiwatch"), "{call}");
        }
    }
    Ok(())
}

#[test]
fn at_each_call_of_the_other_actions_with_the_saved_spec_intact() -> Result<()> {
    let (mut world, _) = World::with_database(false)?;
    world.lose_n1()?;
    crash(&mut world, "detach-volume", "data", "/evaluate", Effect::Hang)?;
    let eligibility = format!("/v1/node/{}/eligibility", world.lab.node_id("n2")?);
    world.lab.nomad.put(&eligibility, json!({"Eligibility": "ineligible"}))?;
    for (action, id, call) in [
        ("force-deregister-volume", "data", "DELETE /v1/volume/"),
        ("restore-volume", "data", "PUT /v1/volume/"),
        ("stop-job", "db", "DELETE /v1/job/"),
        ("purge-job", "db", "DELETE /v1/job/"),
        ("enable-node", "n2", "/eligibility"),
    ] {
        crash(&mut world, action, id, call, Effect::Hang)?;
        crash(&mut world, action, id, call, Effect::HangAfter)?;
    }
    assert_eq!(world.lab.nomad.get("/v1/volume/csi/data")?["ExternalID"], "ext-default-data");
    assert_eq!(world.get("audit")?["total"], 11);
    Ok(())
}
