//! How the watcher follows Nomad, and which calls csiwatch makes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn csiwatch_starts_before_nomad_and_recovers_by_itself() -> Result<()> {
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
    let (env, _) = TestEnv::with_database()?;
    env.proxy
        .set([Effect::Answer(500, "boom".into()).on("GET /v1/volume/csi/broken")])?;
    env.lab.register(&Volume::new("broken", "disk"))?;
    env.get_until("volumes/default/broken", |volume| {
        volume["health"] == "unknown"
    })?;
    assert_eq!(env.get("volumes/default/data")?["health"], "healthy");
    let summary = env.get("summary")?;
    assert_eq!(summary["health"], "unknown");
    assert_mentions(&summary["gaps"], &["volume broken cannot be read", "boom"]);
    assert!(pluck(&summary["unchecked"], "code").contains(&"claim-stale"));

    env.proxy.set([])?;
    env.await_healthy()
}

#[test]
fn a_token_that_misses_a_namespace_gives_unknown_and_invents_no_orphan() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    lab.synthetic.add_nodes(&["n1"])?;
    lab.run(&Job::disk_nodes())?;
    lab.register(&Volume::new("ledger", "disk").in_namespace("billing"))?;
    lab.run(&Job::consumer("books", "ledger").in_namespace("billing"))?;
    let token = lab.token_with(
        r#"node { policy = "read" } plugin { policy = "read" } namespace "default" { policy = "read" }
           namespace "billing" { capabilities = ["csi-list-volume", "csi-read-volume"] }"#,
    )?;
    let mut command = Csiwatch::bare()?;
    let output: CommandOutput = command
        .env("NOMAD_ADDR", &lab.nomad.url)
        .env("NOMAD_TOKEN", token)
        .args(["check", "--json", "--grace", "0"])
        .output()?
        .into();
    let report = output.json();
    assert_eq!(
        (output.code, text(&report["health"]), &report["findings"]),
        (3, "unknown", &json!([])),
        "{report}"
    );
    assert_eq!(pluck(&report["volumes"], "health"), ["unknown"]);
    assert_eq!(pluck(&report["volumes"][0]["claims"], "state"), ["live"]);
    assert_mentions(&report["unchecked"], &["Namespace billing cannot be read"]);
    Ok(())
}

#[test]
fn a_namespace_made_later_is_subscribed_to() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let subscriptions = || env.proxy.count_calls("/event/stream");
    let before = subscriptions();
    // A job that is never placed moves no index that is polled.
    env.lab
        .submit(&Job::consumer("waiting", "absent").in_namespace("late"))?;
    env.await_finding("volume-missing", "waiting")?;
    wait_until("a new subscription", || Ok(subscriptions() > before))
}

#[test]
fn a_new_subscription_does_not_read_again_what_old_events_name() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    // Nomad replays its very last event to any new subscription, so that event must be about
    // another node.
    env.lab.synthetic.add_nodes(&["last"])?;
    let proxy = Proxy::start(&env.lab.nomad.url)?;
    let _second = Csiwatch::watch(&proxy.url, &["serve"])?;
    // A blocking query confirms the view every five seconds. By the second, any replayed event has
    // been handled.
    wait_until("two blocking queries", || {
        Ok(proxy.count_calls("wait=5000ms") >= 2)
    })?;
    let calls = proxy.calls();
    let read_of_n2 = format!("GET /v1/node/{}", env.lab.node_id("n2")?);
    assert_eq!(
        calls.iter().filter(|call| **call == read_of_n2).count(),
        1,
        "{calls:?}"
    );
    Ok(())
}

#[test]
fn what_an_event_names_is_read_after_nomad_has_committed_it() -> Result<()> {
    let (env, holder) = TestEnv::with_database()?;
    env.await_healthy()?;
    env.lab.synthetic.fail(&holder, "Exit Code: 1")?;
    let path = format!("/v1/allocation/{}", text(&holder["ID"]));
    let failed_at = env.lab.nomad.get(&path)?["ModifyIndex"].as_u64().unwrap();
    let waits_for_it = |call: &&String| {
        let index = call
            .strip_suffix("&wait=1000ms")
            .and_then(|it| it.rsplit('=').next()?.parse::<u64>().ok());
        index.is_some_and(|index| index + 1 >= failed_at)
    };
    wait_for("a wait, and then the read", || {
        let calls = env.proxy.calls();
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
    let (env, holder) = TestEnv::with_database()?;
    let lists = || env.proxy.count_calls("/agent/members");
    let before = lists();
    env.proxy
        .set([Effect::Answer(500, "cut".into()).on("/event/stream")])?;
    wait_until("a round without the stream", || Ok(lists() > before))?;
    env.lab
        .synthetic
        .report_unmount(&holder, &json!("data"), None)?;
    // This only makes the unmount an old event, which a new subscription does not replay.
    env.lab.synthetic.add_nodes(&["last"])?;
    env.proxy.set([])?;
    env.get_until(&format!("nodes/{}", text(&holder["NodeID"])), |node| {
        pluck(&node["events"], "kind") == ["unmount"]
    })?;
    Ok(())
}

#[test]
fn an_unmount_reported_between_two_subscriptions_is_not_missed() -> Result<()> {
    let (env, holder) = TestEnv::with_database()?;
    let subscriptions = || env.proxy.count_calls("/event/stream");
    // Setting a rule ends the stream. The subscription after next is the routine one, a minute later.
    let before = subscriptions();
    env.proxy.set([Effect::Delay(1_500).on("/event/stream")])?;
    wait_until("a new subscription", || Ok(subscriptions() > before))?;
    holds_for(Duration::from_secs(50), || {
        ensure!(subscriptions() == before + 1, "the stream broke");
        Ok(())
    })?;
    wait_until("the routine subscription", || {
        Ok(subscriptions() > before + 1)
    })?;
    env.lab
        .synthetic
        .report_unmount(&holder, &json!("data"), None)?;
    // This only makes the unmount an old event, which a subscription from now does not replay.
    env.lab.synthetic.add_nodes(&["last"])?;
    env.get_until(&format!("nodes/{}", text(&holder["NodeID"])), |node| {
        pluck(&node["events"], "kind") == ["unmount"]
    })?;
    Ok(())
}

#[test]
fn without_the_event_stream_it_polls() -> Result<()> {
    let (env, holder) = TestEnv::with_database()?;
    env.proxy
        .set([Effect::Answer(403, "Permission denied".into()).on("/v1/event/stream")])?;
    // With the stream, csiwatch makes no long blocking query for jobs.
    wait_until("a blocking query for jobs", || {
        let is_poll =
            |call: &String| call.starts_with("GET /v1/jobs?") && call.ends_with("&wait=120000ms");
        Ok(env.proxy.calls().iter().any(is_poll))
    })?;
    env.lab.synthetic.fail(&holder, "Exit Code: 1")?;
    assert_mentions(
        &env.await_finding("claim-stale", "data")?["summary"],
        &["has failed"],
    );
    Ok(())
}

const VIEWED_PATHS: [&str; 5] = [
    "/",
    "/volumes/default/data",
    "/jobs/default/db",
    "/plugins/disk",
    "/api/v1/volumes",
];

fn view_pages(api: &lab::Api, times: usize) -> Result<()> {
    for path in VIEWED_PATHS.repeat(times) {
        assert_eq!(api.fetch(path)?.status, 200, "{path}");
    }
    Ok(())
}

/// How many of these calls read a volume or a plugin. Blocking queries, which only ask for an
/// index, do not count.
fn storage_reads(calls: &[String]) -> usize {
    calls
        .iter()
        .filter(|call| call.contains("/csi/") && !call.contains("per_page=1"))
        .count()
}

/// Waits until the watcher has caught up with the test's set-up, and returns the count at which its
/// reads came to rest.
fn await_idle_watcher(count_reads: impl Fn() -> usize) -> Result<usize> {
    wait_for("the watcher to be idle", || {
        let reads = count_reads();
        holds_for(Duration::from_secs(2), || {
            ensure!(count_reads() == reads, "it still reads");
            Ok(())
        })?;
        Ok(reads)
    })
}

#[test]
fn without_acls_viewers_cause_no_calls_and_volume_events_are_never_subscribed_to() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let before = await_idle_watcher(|| storage_reads(&env.proxy.calls()))?;
    view_pages(&env.csiwatch.api, 10)?;
    assert_eq!(env.csiwatch.api.fetch("/status")?.status, 200);
    let calls = env.proxy.calls();
    // The watcher's own check of its lists may fall into this time.
    assert!(storage_reads(&calls) <= before + 1, "{calls:?}");
    assert_eq!(env.proxy.writes(), [""; 0]);

    let streams: Vec<_> = calls
        .iter()
        .filter(|call| call.contains("/event/stream"))
        .collect();
    assert!(!streams.is_empty());
    for stream in streams {
        assert!(
            !stream.contains("CSI") && !stream.contains("topic=*"),
            "{stream}"
        );
    }
    Ok(())
}

#[test]
fn with_acls_a_viewer_causes_only_checks_of_rights_which_do_not_grow_with_page_views() -> Result<()>
{
    /// How long csiwatch remembers what a token may read. It remembers what a token may write for
    /// five minutes.
    const READ_RIGHTS_LAST: Duration = Duration::from_secs(25);
    /// csiwatch tests a right by asking for an object with this ID, which never exists.
    const ABSENT_ID: &str = "00000000-0000-0000-0000-c51000000000";

    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    lab.synthetic.add_nodes(&["n1"])?;
    lab.run(&Job::disk_nodes())?;
    lab.register(&Volume::new("data", "disk"))?;
    lab.run(&Job::consumer("db", "data"))?;
    let watcher_token = lab.token_with(&policy(&[])?)?;
    let viewer_token = lab.token_with(&policy(&["--operator"])?)?;
    let mut env = TestEnv::watching_as(lab, &watcher_token, "1s")?;
    env.csiwatch.api = viewer(&env, &policy(&[])?)?;
    env.await_healthy()?;
    let watcher_reads = || storage_reads(&env.proxy.calls_with_token(&watcher_token));
    let reads_before = await_idle_watcher(watcher_reads)?;
    let volumes_index = || {
        anyhow::Ok(
            env.lab
                .nomad
                .fetch("/v1/volumes?type=csi")?
                .header("x-nomad-index")
                .to_owned(),
        )
    };
    let index_before = volumes_index()?;

    let operator = env.csiwatch.api.with_header("x-nomad-token", &viewer_token);
    let began = Instant::now();
    view_pages(&operator, 20)?;
    let most_checks = 1 + began.elapsed().as_secs() / READ_RIGHTS_LAST.as_secs();

    let mut times_by_call = BTreeMap::<String, u64>::new();
    for call in env.proxy.calls_with_token(&viewer_token) {
        *times_by_call
            .entry(call.replace(ABSENT_ID, "ABSENT"))
            .or_default() += 1;
    }
    assert_eq!(
        Vec::from_iter(times_by_call.keys()),
        [
            "GET /v1/acl/token/self",
            "GET /v1/job/ABSENT?namespace=default",
            "GET /v1/namespaces",
            "GET /v1/node/ABSENT",
            "GET /v1/plugin/csi/ABSENT",
            "GET /v1/volume/csi/ABSENT?namespace=default",
            "GET /v1/volumes/claims?namespace=default&prefix=ABSENT",
            "PUT /v1/job/ABSENT/stable?namespace=default",
            "PUT /v1/node/ABSENT/eligibility",
            "PUT /v1/volumes?namespace=default",
        ]
    );
    for (call, times) in times_by_call {
        let most = if call.starts_with("GET ") {
            most_checks
        } else {
            1
        };
        assert!(times <= most, "{call} was sent {times} times");
    }
    assert!(
        watcher_reads() <= reads_before + 1,
        "{:?}",
        env.proxy.calls()
    );
    assert_eq!(volumes_index()?, index_before, "a check wrote to a volume");
    Ok(())
}

#[test]
fn planted_secrets_appear_in_no_output() -> Result<()> {
    let env = TestEnv::watching_as(Cluster::synthetic(&["n1"])?, "PLANTED-0", "1s")?;
    let task = json!({
        "Config": {"args": ["--token=PLANTED-1"]},
        "Env": {"KEY": "PLANTED-2"},
        "Meta": {"k": "PLANTED-3"},
    });
    env.lab.run(&Job {
        task,
        ..Job::disk_nodes()
    })?;
    let fields = json!({
        "Secrets": {"key": "PLANTED-4"},
        "MountOptions": {"MountFlags": ["password=PLANTED-5"]},
        "Context": {"password": "PLANTED-6"},
        "Parameters": {"url": "smb://bob:PLANTED-7@host/share"},
    });
    env.lab
        .register(&Volume::new("data", "disk").with(fields))?;
    let holder = env.lab.run(&Job::consumer("db", "data"))?.remove(0);
    env.lab
        .synthetic
        .fail(&holder, "mount -o password=PLANTED-8 failed")?;
    env.await_finding("claim-stale", "data")?;

    let snapshot = env.lab.folder().join("snapshot.json");
    assert_eq!(
        env.run_csiwatch(&["snapshot", &snapshot.display().to_string()])?
            .code,
        0
    );
    let mut outputs = vec![
        std::fs::read_to_string(snapshot)?,
        env.run_csiwatch(&["check"])?.out,
        env.run_csiwatch(&["check", "--json"])?.out,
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
        outputs.extend([env.page(path)?, env.page(&format!("/api/v1{path}"))?]);
    }
    outputs.extend([
        env.plan("force-deregister-volume", "data")?.to_string(),
        env.csiwatch.log(),
    ]);
    env.get_until("history/volumes/default/data", |page| {
        page.to_string().contains("claim-stale")
    })?;
    for path in [
        "/metrics",
        "/status",
        "/api/v1/snapshot",
        "/history/volumes/default/data",
        "/findings/claim-stale:default:data",
    ] {
        outputs.push(env.page(path)?);
    }
    outputs.push(env.stored_text()?);
    assert_mentions(outputs.concat(), &["password=[masked] failed"]);
    assert!(outputs.iter().all(|output| !output.contains("PLANTED")));
    Ok(())
}
