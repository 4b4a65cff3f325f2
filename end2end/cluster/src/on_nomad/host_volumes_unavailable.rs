//! Each cause for which a job cannot start for want of a host volume. Nomad gives one reason for
//! them all.

use lab::host_incidents::drain_empty;

use crate::support::host_volumes::*;
use crate::support::*;

/// Waits until the job's finding says all of these words, and returns it.
fn await_cause(env: &TestEnv, job: &str, words: &[&str]) -> Result<Value> {
    env.await_finding_that(UNAVAILABLE, job, |finding| {
        let said =
            json!([finding["summary"], finding["evidence"], finding["remedies"]]).to_string();
        words.iter().all(|word| said.contains(word))
    })
}

#[test]
fn a_job_that_asks_for_the_wrong_static_volume_is_told_how() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1", "n2"])?;
    let lab = &env.lab;
    lab.run(&Job::disk_nodes())?;
    lab.register(&Volume::new("data", "disk"))?;
    lab.add_host_volumes(&[
        HostVolume::static_on("n1", "certs").read_only(),
        HostVolume::static_on("n2", "certs").read_only(),
        HostVolume::static_on("n1", "archive"),
    ])?;
    let with_csi = Job::consumer("web", "data").read_only();
    let writer = Job::host_user("signer", "certs");
    let constrained = Job::host_user("indexer", "archive");
    lab.submit(&with_csi.clone().with_host_volume("cert"))?;
    lab.submit(&writer)?;
    lab.submit(&constrained.clone().on("n2"))?;

    let typo = await_cause(
        &env,
        "web",
        &["named cert.", "Nodes have certs", "data, is not to blame"],
    )?;
    assert_eq!(typo["severity"], "critical");
    assert_eq!(env.get("jobs/default/web")?["health"], "down");
    assert_eq!(env.get("volumes/default/data")?["health"], "healthy");
    await_cause(&env, "signer", &["certs", "read_only"])?;
    await_cause(&env, "indexer", &["archive", "n1", "constraint"])?;
    let mut problems = env.findings()?;
    problems.retain(|it| it["severity"] != "info");
    assert_eq!(pluck(&json!(problems), "code"), [UNAVAILABLE; 3]);
    assert_eq!(env.check_without_memory(&[])?.code, 2);

    lab.run(&with_csi.with_host_volume("certs"))?;
    lab.run(&writer.read_only())?;
    lab.run(&constrained)?;
    env.await_healthy()
}

#[test]
fn a_job_whose_only_node_is_drained_or_down_is_told_which() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1", "n2", "n3"])?;
    let lab = &env.lab;
    for (job, node) in [("db", "n1"), ("queue", "n2")] {
        let volume = format!("{job}-data");
        lab.add_host_volume(HostVolume::static_on(node, &volume))?;
        env.await_seen_running(&lab.run(&Job::host_user(job, &volume))?[0])?;
    }

    let drain = env.plan("drain-node", &lab.node_id("n1")?)?;
    assert_eq!(data_cautions(&drain), [NOWHERE_TO_GO]);
    assert_mentions(&drain["warnings"], &["db", "db-data"]);
    env.run_action("drain-node", &lab.node_id("n1")?, &["db"])?;
    let drained = await_cause(&env, "db", &["db-data", "n1", "enable-node"])?;
    let enable = remedy_by_action(&drained, "enable-node");
    assert_eq!(
        data_cautions(&env.plan("enable-node", text(&enable["target"]["id"]))?),
        [""; 0]
    );
    env.follow_remedy(enable, &["db"])?;
    env.await_running_on("db", "n1")?;
    env.await_healthy()?;

    let lost = lab.node_id("n2")?;
    lab.synthetic.set_status(&lost, "down")?;
    let node_down = env.await_finding("node-down", &lost)?;
    await_cause(&env, "queue", &["queue-data", "n2", "down"])?;
    env.await_effect_of(UNAVAILABLE, "queue", &node_down)?;
    lab.synthetic.rejoin(&lost)?;
    env.await_running_on("queue", "n2")?;
    env.await_healthy()
}

#[test]
fn a_job_that_a_dynamic_volume_refuses_is_told_why() -> Result<()> {
    const ONLY_WRITER: &str = "single-node-single-writer";
    if lacks_dynamic_volumes() {
        return Ok(());
    }
    let env = TestEnv::with_nodes(&["n1", "n2"])?;
    let lab = &env.lab;
    lab.add_host_volumes(&[
        HostVolume::dynamic_on("n1", "shard[0]"),
        HostVolume::dynamic_on("n2", "shard[1]"),
        HostVolume::dynamic_on("n1", "ledger").in_namespace("billing"),
        HostVolume::dynamic_on("n1", "spool"),
        HostVolume::dynamic_on("n1", "index").mode(ONLY_WRITER),
        HostVolume::static_on("n2", "plain"),
    ])?;
    lab.run(&Job::host_user("first", "index").host_mode(ONLY_WRITER))?;
    lab.submit(&Job::host_user("second", "index").host_mode(ONLY_WRITER))?;
    lab.submit(&Job::host_user("kafka", "shard").per_alloc().count(3))?;
    lab.running("kafka")?;
    lab.submit(&Job::host_user("books", "ledger"))?;
    lab.submit(&Job::host_user("mailer", "spool").host_mode("single-node-multi-writer"))?;

    await_cause(&env, "kafka", &["shard[2]"])?;
    await_cause(&env, "books", &["ledger", "another namespace"])?;
    await_cause(&env, "mailer", &["spool", "single-node-multi-writer"])?;
    await_cause(&env, "second", &["index", "first"])?;

    lab.add_host_volume(HostVolume::dynamic_on("n1", "shard[2]"))?;
    env.evaluate_and_await("kafka", 3)?;
    lab.add_host_volume(HostVolume::dynamic_on("n2", "ledger"))?;
    env.evaluate_and_await("books", 1)?;
    lab.run(&Job::host_user("mailer", "spool"))?;
    env.run_action("stop-job", "first", &["first"])?;
    env.evaluate_and_await("second", 1)?;
    env.await_healthy()?;

    // Nomad refuses nothing here. Its plan fails, again and again, and the evaluation stays pending.
    let job = Job::host_user("pinned", "plain");
    lab.submit_without_waiting(&job.clone().sticky())?;
    await_cause(&env, "pinned", &["plain", "sticky", "static"])?;
    assert_eq!(env.get("jobs/default/pinned")?["health"], "down");
    lab.submit_without_waiting(&job)?;
    lab.running("pinned")?;
    env.await_healthy()
}

#[test]
fn a_sticky_claim_on_a_drained_node_is_met_by_its_return_or_released() -> Result<()> {
    if lacks_dynamic_volumes() {
        return Ok(());
    }
    let env = TestEnv::with_nodes(&["old", "new"])?;
    let lab = &env.lab;
    env.run_beside_spare(
        &Job::host_user("db", "data").sticky(),
        HostVolume::dynamic_on("old", "data"),
        HostVolume::dynamic_on("new", "data"),
    )?;
    let drain = env.plan("drain-node", &lab.node_id("old")?)?;
    assert_eq!(data_cautions(&drain), [STAYS_BEHIND, NOWHERE_TO_GO]);

    drain_empty(lab, "old", &["db"])?;
    let tied = await_cause(&env, "db", &["sticky claim", "old", "enable-node"])?;
    env.follow_remedy(remedy_by_action(&tied, "enable-node"), &["db"])?;
    env.await_running_on("db", "old")?;
    env.await_healthy()?;

    drain_empty(lab, "old", &["db"])?;
    let tied = await_cause(&env, "db", &["release-sticky-claim"])?;
    let claim = lab.sticky_claims()?.remove(0);
    let by_claim = env.plan("release-sticky-claim", text(&claim["ID"]))?;
    assert_eq!(data_cautions(&by_claim), [STAYS_BEHIND]);
    assert_eq!(by_claim["target"]["id"], "db");
    let unacknowledged = json!({"confirm": by_claim["confirm"]});
    let refusal = env.post(
        &format!("plans/{}/apply", text(&by_claim["id"])),
        unacknowledged,
    )?;
    assert_eq!(refusal.status, 400, "{}", refusal.body);
    assert_eq!(lab.sticky_claims()?, std::slice::from_ref(&claim));

    env.follow_remedy(remedy_by_action(&tied, "release-sticky-claim"), &["db"])?;
    env.await_running_on("db", "new")?;
    assert!(
        lab.sticky_claims()?
            .iter()
            .all(|it| it["ID"] != claim["ID"])
    );
    assert_eq!(lab.nomad.list("/v1/volumes?type=host")?.len(), 2);
    env.await_cleared(UNAVAILABLE)?;
    assert_mentions(
        &env.await_finding(LEFT_BEHIND, "db")?["summary"],
        &["still in data on old"],
    );
    Ok(())
}
