//! What is on record afterwards is what happened.

use lab::Receiver;

use crate::world::*;

#[test]
fn an_end_that_nobody_saw_has_a_range_and_an_alert_that_was_dropped_says_so() -> Result<()> {
    let (mut world, _) = World::with_database(false)?;
    let receiver = Receiver::start()?;
    world.csiwatch = Csiwatch::watch(
        &world.proxy.url,
        &["--grace", "1s", "--webhook", &receiver.url],
    )?;
    let instance = world.lab.running("disk-nodes")?.remove(0);
    world
        .lab
        .fleet
        .fingerprint(&instance, &json!({"Healthy": false}))?;
    let path = format!(
        "incidents/{}",
        text(&world.until("incidents", |page| page["total"] == 1)?["items"][0]["id"])
    );
    world.until(&path, |it| each(&it["turns"], "delivery") == ["delivered"])?;

    world.csiwatch.terminate()?;
    let healed_at = jiff::Timestamp::now();
    world
        .lab
        .fleet
        .fingerprint(&instance, &json!({"Healthy": true}))?;
    receiver.reject();
    world.csiwatch.restart()?;
    let over = world.until(&path, |it| {
        each(&it["turns"], "delivery") == ["delivered", "dropped"]
    })?;
    let [from, to] =
        ["ended_not_before", "ended_at"].map(|field| text(&over[field]).parse::<jiff::Timestamp>());
    assert!((from?..to?).contains(&healed_at), "{over}");
    for route in [format!("/{path}"), format!("/api/v1/{path}/markdown")] {
        assert_mentions(
            world.csiwatch.api.fetch(&route)?.body,
            &["while csiwatch could not see it", "dropped"],
        );
    }
    Ok(())
}

#[test]
fn an_outage_of_nomad_is_not_put_down_to_csiwatch() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    let timeline = "history/volumes/default/data";
    world.until(timeline, |page| page["total"] != 0)?;
    world
        .proxy
        .set([Effect::Answer(503, "away".into()).on("")])?;
    world.until("summary", |summary| summary["stale"] == true)?;
    world.until(timeline, |page| {
        page.to_string().contains("Nomad could not be read for")
    })?;
    world.proxy.set([])?;
    world.all_well()?;
    world
        .until(timeline, |page| {
            page.to_string().contains("Nomad could not be read for")
                && !page.to_string().contains("not watching")
        })
        .map(drop)
}

#[test]
fn nomads_limit_of_connections_is_named() -> Result<()> {
    let lab = Cluster::start(Options {
        server: json!({"limits": {"http_max_conns_per_client": 100}}),
        ..Options::default()
    })?;
    let address = lab.nomad.url.trim_start_matches("http://");
    let _crowd = (0..110)
        .map(|_| std::net::TcpStream::connect(address))
        .collect::<Result<Vec<_>, _>>()?;
    let ran = Ran::from(
        Csiwatch::bare()?
            .args(["check", "--address", &lab.nomad.url])
            .output()?,
    );
    let said = ran.out + &ran.err;
    assert!(
        said.contains("http_max_conns_per_client") && !said.contains("certificate"),
        "{said}"
    );
    Ok(())
}
