//! Findings about jobs that cannot start or stop.

use crate::support::*;

#[test]
fn job_ghost_is_a_stopped_job_that_nomad_still_means_to_run() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.lab.pause_scheduler(true)?;
    env.lab.nomad.delete("/v1/job/db")?;
    assert_mentions(
        &env.await_finding("job-ghost", "db")?["evidence"],
        &["on n1 is meant to run"],
    );

    env.lab.pause_scheduler(false)?;
    env.await_cleared("job-ghost")?;
    env.lab.synthetic.sync_allocs("db")?;
    env.await_healthy()
}

#[test]
fn alloc_stuck_stopping_says_since_when_and_where() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    let alloc = env
        .lab
        .run(&Job::plugin("do-csi", "do", "monolith"))?
        .remove(0);
    env.lab.stop("do-csi", false)?;
    env.lab.synthetic.hang(&alloc)?;
    let finding = env.await_finding("alloc-stuck-stopping", text(&alloc["ID"]))?;
    assert_mentions(
        &finding["summary"],
        &["of do-csi on n1", "no longer counts as serving do"],
    );

    // The allocation's modify time keeps moving. The time at which its stop began must not.
    env.lab
        .synthetic
        .report(&alloc, "running", &[("Driver", "still trying")])?;
    let later = env.await_finding_that("alloc-stuck-stopping", text(&alloc["ID"]), |it| {
        it["evidence"].to_string().contains("still trying")
    })?;
    assert_eq!(later["since"], finding["since"]);

    env.lab.synthetic.finish(&alloc)?;
    env.await_healthy()
}

#[test]
fn volume_missing_names_what_is_absent_and_then_gives_way_to_the_blocked_evaluation() -> Result<()>
{
    let env = TestEnv::with_nodes(&["n1"])?;
    env.lab.run(&Job::disk_nodes())?;
    for id in ["x", "x[1]"] {
        env.lab.register(&Volume::new(id, "disk"))?;
    }
    env.lab.submit(&Job {
        per_alloc: true,
        ..Job::consumer("db", "x").count(2)
    })?;
    let missing = env.await_finding("volume-missing", "db")?;
    assert_mentions(&missing["summary"], &["asks for x[0], which"]);
    assert_mentions(
        &missing["evidence"],
        &["x[1] exists, but per_alloc needs one for each index"],
    );
    env.await_effect_of("placement-blocked", "db", &missing)?;

    // Nomad 1.11 evaluates the job again by itself. Pausing the scheduler makes it behave like
    // older versions.
    env.lab.pause_scheduler(true)?;
    env.lab.register(&Volume::new("x[0]", "disk"))?;
    env.await_cleared("volume-missing")?;
    let blocked =
        env.await_finding_that("placement-blocked", "db", |it| it["caused_by"].is_null())?;
    assert_eq!(blocked["remedies"][0]["action"], "evaluate-job");

    env.lab.pause_scheduler(false)?;
    env.evaluate_and_await("db", 2)?;
    env.await_healthy()
}

#[test]
fn single_writer_conflict_by_count_and_by_canary_never_offers_detach() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1", "n2"])?;
    env.lab.run(&Job::disk_nodes())?;
    for id in ["data", "logs"] {
        env.lab.register(&Volume::new(id, "disk"))?;
    }
    // Nomad itself refuses a count above one, but not a system job on two nodes.
    let shipper = Job {
        job: json!({"Type": "system"}),
        ..Job::consumer("shipper", "logs")
    };
    env.lab.submit(&shipper)?;
    env.lab
        .synthetic
        .start(&env.lab.allocations("shipper")?[0])?;
    let conflict = env.await_finding("single-writer-conflict", "shipper")?;
    assert_mentions(
        &conflict["summary"],
        &["wants 2 writers on logs, as a system job runs on every node"],
    );
    assert_mentions(&conflict["remedies"][0], &["Make it a service job"]);
    env.await_effect_of("placement-blocked", "shipper", &conflict)?;
    env.lab.stop("shipper", false)?;
    env.lab.synthetic.sync_allocs("shipper")?;
    env.lab.stop("shipper", true)?;
    env.lab.run(&Job::consumer("shipper", "logs"))?;
    let db = Job::consumer("db", "data");
    env.lab.run(&db)?;
    env.await_healthy()?;

    let group = json!({"Update": {"Canary": 1, "MaxParallel": 1}});
    let task = json!({"Env": {"VERSION": "2"}});
    env.lab.submit(&Job {
        group,
        task,
        ..db.clone()
    })?;
    let conflict = env.await_finding_that("single-writer-conflict", "db", |it| {
        it["severity"] == "warning"
    })?;
    assert_mentions(&conflict["summary"], &["canary"]);
    env.await_effect_of("placement-blocked", "db", &conflict)?;
    for finding in env.findings()? {
        assert!(!pluck(&finding["remedies"], "action").contains(&"detach-volume"));
    }

    env.lab.run(&db)?;
    env.await_healthy()
}

#[test]
fn placement_blocked_by_topology_shows_both_and_the_key_that_differs() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1"])?;
    let instance = env.lab.run(&Job::disk_nodes())?.remove(0);
    let topology = |segments| json!({"NodeInfo": {"AccessibleTopology": {"Segments": segments}}});
    env.lab.synthetic.fingerprint(
        &instance,
        &topology(json!({"region": "eu", "topology/zone": "a"})),
    )?;
    env.lab.register(
        &Volume::new("data", "disk")
            .with(json!({"Topologies": [{"Segments": {"region": "eu", "zone": "a"}}]})),
    )?;
    env.proxy.set([Effect::Rewrite(
        r#""Topologies":\[\{"#.into(),
        r#""Topologies":[null,{"#.into(),
    )
    .on("GET /v1/volume")])?;
    env.lab.submit(&Job::consumer("db", "data"))?;
    let blocked = env.await_finding("placement-blocked", "db")?;
    assert_mentions(&blocked["summary"], &["differ in topology/zone and zone."]);
    assert_mentions(
        &blocked["evidence"],
        &["[region=eu, zone=a]", "[region=eu, topology/zone=a]"],
    );

    env.lab
        .synthetic
        .fingerprint(&instance, &topology(json!({"region": "eu", "zone": "a"})))?;
    env.evaluate_and_await("db", 1)?;
    env.await_healthy()
}

#[test]
fn a_job_behind_another_jobs_live_claim_is_told_who_holds_it() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.lab.submit(&Job::consumer("backup", "data"))?;
    let blocked = env.await_finding("placement-blocked", "backup")?;
    assert_mentions(&blocked["summary"], &["of db on n1, which is running"]);
    assert_eq!(pluck(&blocked["remedies"], "action"), ["stop-job"]);
    Ok(())
}

#[test]
fn a_job_that_no_rule_explains_counts_against_the_verdict_and_then_gets_nomads_words() -> Result<()>
{
    let (env, _) = TestEnv::with_database()?;
    env.lab.register(&Volume::new("logs", "disk"))?;
    env.lab
        .submit(&Job::consumer("shipper", "logs").slow_to_reschedule())?;
    let alloc = env.lab.allocations("shipper")?.remove(0);
    env.lab.synthetic.report(
        &alloc,
        "failed",
        &[("Setup Failure", "failed to setup alloc: no room")],
    )?;
    let early = env.run_csiwatch(&["check", "--grace", "1h"])?;
    assert_eq!(early.code, 0);
    assert_mentions(
        early.out,
        &[
            "Some storage is degraded",
            "still within the grace period: job shipper",
        ],
    );

    let finding = env.await_finding("job-down", "shipper")?;
    assert_mentions(&finding, &["no rule that says why", "no room"]);
    assert_eq!(env.get("summary")?["health"], "down");
    env.evaluate_and_await("shipper", 1)?;
    env.await_healthy()
}
