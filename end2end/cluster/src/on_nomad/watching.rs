use std::time::Duration;

use crate::world::*;

#[test]
fn it_starts_before_nomad_and_recovers_by_itself() -> Result<()> {
    let lab = Cluster::synthetic(&["n1"])?;
    lab.power_off("server")?;
    let csiwatch = Csiwatch::watch(&lab.nomad.url, &["serve"])?;
    wait_for("the address in the log", || {
        ensure!(
            csiwatch
                .log()
                .contains(&format!("Cannot read Nomad at {}", lab.nomad.url)),
            "{}",
            csiwatch.log()
        );
        Ok(())
    })?;
    assert_mentions(
        csiwatch.api.fetch("/")?.body,
        &[
            &lab.nomad.url,
            "Check that Nomad is running",
            "keeps trying",
        ],
    );
    assert_eq!(csiwatch.api.get("/api/v1/summary")?["health"], "unknown");

    lab.start_agent("server")?;
    wait_for("recovery", || {
        let summary = csiwatch.api.get("/api/v1/summary")?;
        ensure!(
            summary["health"] == "healthy"
                && summary["nodes"]["total"] == 1
                && summary["error"].is_null(),
            "{summary}"
        );
        Ok(())
    })
}

#[test]
fn one_unreadable_object_is_unknown_and_spoils_nothing_else() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world
        .proxy
        .set([Effect::Answer(500, "boom".into()).on("GET /v1/volume/csi/broken")])?;
    world.lab.register(&Volume::new("broken", "disk"))?;
    world.until("volumes/default/broken", |volume| {
        volume["health"] == "unknown"
    })?;
    assert_eq!(world.get("volumes/default/data")?["health"], "healthy");
    let summary = world.get("summary")?;
    assert_eq!(summary["health"], "unknown");
    assert_mentions(&summary["gaps"], &["volume broken cannot be read", "boom"]);
    assert!(each(&summary["unchecked"], "code").contains(&"claim-stale"));

    world.proxy.set([])?;
    world.all_well()
}

#[test]
fn a_token_that_misses_a_namespace_gives_unknown_and_invents_no_orphan() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    lab.fleet.add_nodes(&["n1"])?;
    lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    lab.register(&Volume::new("ledger", "disk").in_namespace("billing"))?;
    lab.run(&Job::consumer("books", "ledger").in_namespace("billing"))?;
    let token = lab.token_with(
        r#"node { policy = "read" } plugin { policy = "read" } namespace "default" { policy = "read" }
           namespace "billing" { capabilities = ["csi-list-volume", "csi-read-volume"] }"#,
    )?;
    let mut command = Csiwatch::bare()?;
    let ran: Ran = command
        .env("NOMAD_ADDR", &lab.nomad.url)
        .env("NOMAD_TOKEN", token)
        .args(["check", "--json", "--grace", "0"])
        .output()?
        .into();
    let report = ran.json();
    assert_eq!(
        (ran.code, text(&report["health"]), &report["findings"]),
        (3, "unknown", &json!([])),
        "{report}"
    );
    assert_eq!(each(&report["volumes"], "health"), ["unknown"]);
    assert_eq!(each(&report["volumes"][0]["claims"], "state"), ["live"]);
    assert_mentions(&report["unchecked"], &["Namespace billing cannot be read"]);
    Ok(())
}

#[test]
fn a_namespace_made_later_is_subscribed_to() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    let subscriptions = || {
        world
            .proxy
            .calls()
            .iter()
            .filter(|call| call.contains("/event/stream"))
            .count()
    };
    let before = subscriptions();
    // A job that is never placed moves no index that is polled.
    world
        .lab
        .submit(&Job::consumer("waiting", "absent").in_namespace("late"))?;
    world.finding("volume-missing", "waiting")?;
    assert!(subscriptions() > before);
    Ok(())
}

#[test]
fn a_new_subscription_does_not_read_again_what_old_events_name() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    // The very last event is replayed all the same.
    world.lab.fleet.add_nodes(&["last"])?;
    let proxy = Proxy::start(&world.lab.nomad.url)?;
    let _second = Csiwatch::watch(&proxy.url, &["serve"])?;
    // The second pulse comes five seconds after the first.
    wait_until("two pulses", || {
        Ok(proxy
            .calls()
            .iter()
            .filter(|call| call.contains("wait=5000ms"))
            .count()
            >= 2)
    })?;
    let calls = proxy.calls();
    let read_of_n2 = format!("GET /v1/node/{}", world.lab.node_id("n2")?);
    assert_eq!(
        calls.iter().filter(|call| **call == read_of_n2).count(),
        1,
        "{calls:?}"
    );
    Ok(())
}

#[test]
fn what_an_event_names_is_read_after_nomad_has_committed_it() -> Result<()> {
    let (world, holder) = World::with_database(false)?;
    world.all_well()?;
    world.lab.fleet.fail(&holder, "Exit Code: 1")?;
    let path = format!("/v1/allocation/{}", text(&holder["ID"]));
    let failed_at = world.lab.nomad.get(&path)?["ModifyIndex"].as_u64().unwrap();
    let waits_for_it = |call: &&String| {
        let index = call
            .strip_suffix("&wait=1000ms")
            .and_then(|it| it.rsplit('=').next()?.parse::<u64>().ok());
        index.is_some_and(|index| index + 1 >= failed_at)
    };
    wait_for("a wait, and then the read", || {
        let calls = world.proxy.calls();
        ensure!(
            calls
                .iter()
                .skip_while(|it| !waits_for_it(it))
                .any(|it| it.contains(&path)),
            "{calls:?}"
        );
        Ok(())
    })
}

#[test]
fn an_unmount_reported_while_the_stream_is_cut_is_not_missed() -> Result<()> {
    let (world, holder) = World::with_database(false)?;
    let lists = || {
        world
            .proxy
            .calls()
            .iter()
            .filter(|call| call.contains("/agent/members"))
            .count()
    };
    let before = lists();
    world
        .proxy
        .set([Effect::Answer(500, "cut".into()).on("/event/stream")])?;
    wait_until("a round without the stream", || Ok(lists() > before))?;
    world
        .lab
        .fleet
        .report_unmount(&holder, &json!("data"), None)?;
    // Changes nothing, but makes the unmount an old event.
    world.lab.fleet.add_nodes(&["last"])?;
    world.proxy.set([])?;
    world
        .until(&format!("nodes/{}", text(&holder["NodeID"])), |node| {
            each(&node["events"], "kind") == ["unmount"]
        })
        .map(drop)
}

#[test]
fn without_the_event_stream_it_polls() -> Result<()> {
    let (world, holder) = World::with_database(false)?;
    world
        .proxy
        .set([Effect::Answer(403, "Permission denied".into()).on("/v1/event/stream")])?;
    std::thread::sleep(Duration::from_secs(3));
    world.lab.fleet.fail(&holder, "Exit Code: 1")?;
    assert_mentions(
        &world.finding("claim-stale", "data")?["summary"],
        &["has failed"],
    );
    Ok(())
}

#[test]
fn it_never_subscribes_to_volume_events_and_viewers_cause_no_calls() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    let is_read_of_an_object =
        |call: &&String| !call.contains("per_page=1") && call.contains("/csi/");
    let reads = || {
        world
            .proxy
            .calls()
            .iter()
            .filter(is_read_of_an_object)
            .count()
    };
    let before = wait_for("the watcher to catch up with the staging", || {
        let earlier = reads();
        std::thread::sleep(Duration::from_secs(2));
        ensure!(reads() == earlier, "it still reads");
        Ok(earlier)
    })?;
    for path in [
        "/",
        "/volumes/default/data",
        "/plugins/disk",
        "/status",
        "/api/v1/volumes",
    ]
    .repeat(10)
    {
        assert_eq!(world.csiwatch.api.fetch(path)?.status, 200, "{path}");
    }
    let calls = world.proxy.calls();
    assert!(reads() <= before + 1, "{calls:?}");
    let streams: Vec<_> = calls
        .iter()
        .filter(|call| call.contains("/event/stream"))
        .collect();
    assert!(
        !streams.is_empty()
            && streams
                .iter()
                .all(|call| !call.contains("CSI") && !call.contains("topic=*")),
        "{streams:?}"
    );
    assert_eq!(world.proxy.writes(), [""; 0]);
    Ok(())
}

#[test]
fn planted_secrets_appear_in_no_output() -> Result<()> {
    let world = World::watching_as(Cluster::synthetic(&["n1"])?, "PLANTED-0", "1s")?;
    let task = json!({"Config": {"args": ["--token=PLANTED-1"]}, "Env": {"KEY": "PLANTED-2"}, "Meta": {"k": "PLANTED-3"}});
    world.lab.run(&Job {
        task,
        ..Job::plugin("disk-nodes", "disk", "node")
    })?;
    let fields = json!({
        "Secrets": {"key": "PLANTED-4"}, "MountOptions": {"MountFlags": ["password=PLANTED-5"]},
        "Context": {"password": "PLANTED-6"}, "Parameters": {"url": "smb://bob:PLANTED-7@host/share"},
    });
    world
        .lab
        .register(&Volume::new("data", "disk").with(fields))?;
    let holder = world.lab.run(&Job::consumer("db", "data"))?.remove(0);
    world
        .lab
        .fleet
        .fail(&holder, "mount -o password=PLANTED-8 failed")?;
    world.finding("claim-stale", "data")?;

    let snapshot = world.lab.folder().join("snapshot.json");
    assert_eq!(
        world
            .run(&["snapshot", &snapshot.display().to_string()])?
            .code,
        0
    );
    let mut outputs = vec![
        std::fs::read_to_string(snapshot)?,
        world.run(&["check"])?.out,
        world.run(&["check", "--json"])?.out,
    ];
    let alloc = format!("/allocations/{}", text(&holder["ID"]));
    for path in [
        "/plugins/disk",
        "/volumes/default/data",
        "/jobs/default/disk-nodes",
        &alloc,
        "/allocations",
        "/findings",
    ] {
        outputs.extend([
            world.csiwatch.api.fetch(path)?.body,
            world.csiwatch.api.fetch(&format!("/api/v1{path}"))?.body,
        ]);
    }
    outputs.extend([
        world.plan("force-deregister-volume", "data")?.to_string(),
        world.csiwatch.log(),
    ]);
    world.until("history/volumes/default/data", |page| {
        page.to_string().contains("claim-stale")
    })?;
    for path in [
        "/metrics",
        "/status",
        "/api/v1/snapshot",
        "/history/volumes/default/data",
        "/findings/claim-stale:default:data",
    ] {
        outputs.push(world.csiwatch.api.fetch(path)?.body);
    }
    outputs.push(world.stored()?);
    assert_mentions(outputs.concat(), &["password=[masked] failed"]);
    assert!(outputs.iter().all(|output| !output.contains("PLANTED")));
    Ok(())
}
