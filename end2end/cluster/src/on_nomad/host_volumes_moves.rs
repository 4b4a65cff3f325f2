//! Jobs that Nomad starts away from their data: what csiwatch asks before, and says afterwards.

use lab::host_incidents::drain_empty;

use crate::support::host_volumes::*;
use crate::support::*;

/// Job `db` writes to the static `pgdata` on n1, and n2 has one too. Also returns its allocation.
fn with_unpinned_database() -> Result<(TestEnv, Value)> {
    let env = TestEnv::with_nodes(&["n1", "n2"])?;
    let first = env.run_beside_spare(
        &Job::host_user("db", "pgdata"),
        HostVolume::static_on("n1", "pgdata").at("/srv/first"),
        HostVolume::static_on("n2", "pgdata").at("/srv/second"),
    )?;
    Ok((env, first))
}

/// The sticky job `db` writes to the dynamic `data` on n1, and n2 has one too. Also returns its
/// allocation.
fn with_sticky_database(nodes: &[&str]) -> Result<(TestEnv, Value)> {
    let env = TestEnv::with_nodes(nodes)?;
    let first = env.run_beside_spare(
        &Job::host_user("db", "data").sticky(),
        HostVolume::dynamic_on("n1", "data"),
        HostVolume::dynamic_on("n2", "data"),
    )?;
    Ok((env, first))
}

/// Has Nomad collect garbage until it has forgotten that allocation.
fn collect(lab: &Cluster, alloc: &Value) -> Result<()> {
    let path = format!("/v1/allocation/{}", text(&alloc["ID"]));
    wait_until("the collection", || {
        lab.nomad.put("/v1/system/gc", json!({}))?;
        Ok(lab.nomad.fetch(&path)?.status == 404)
    })
}

#[test]
fn a_drain_asks_first_and_the_finding_outlasts_nomads_memory_until_the_job_is_back() -> Result<()> {
    let (mut env, first) = with_unpinned_database()?;
    let unpinned = env.await_finding(UNPINNED, "db")?;
    assert_eq!(unpinned["severity"], "info");
    assert_mentions(&unpinned["remedies"], &["constraint"]);
    assert_eq!(
        data_cautions(&env.plan("replace-allocation", text(&first["ID"]))?),
        [STAYS_BEHIND]
    );
    assert_eq!(
        data_cautions(&env.plan("drain-node", &env.lab.node_id("n2")?)?),
        [""; 0]
    );

    let n1 = env.lab.node_id("n1")?;
    let drain = env.plan("drain-node", &n1)?;
    assert_eq!(data_cautions(&drain), [STAYS_BEHIND]);
    assert_mentions(
        json!([drain["affected"], drain["acknowledgements"]]),
        &["pgdata", "db"],
    );
    let unacknowledged = json!({"confirm": drain["confirm"]});
    let refusal = env.post(
        &format!("plans/{}/apply", text(&drain["id"])),
        unacknowledged,
    )?;
    assert_eq!((refusal.status, env.proxy.writes()), (400, Vec::new()));

    env.run_action("drain-node", &n1, &["db"])?;
    env.await_running_on("db", "n2")?;
    let left = env.await_finding(LEFT_BEHIND, "db")?;
    assert_eq!(left["severity"], "critical");
    assert_mentions(&left["summary"], &["still in pgdata on n1 (/srv/first)"]);
    let one_shot = env.check_without_memory(&[])?;
    assert_eq!(one_shot.code, 2);
    assert_mentions(one_shot.out, &["data-left-behind on job db"]);

    collect(&env.lab, &first)?;
    assert_eq!(env.csiwatch.terminate()?, Some(0));
    env.csiwatch.restart()?;
    let remembered = env.await_finding(LEFT_BEHIND, "db")?;
    assert_eq!(
        [&remembered["summary"], &remembered["since"]],
        [&left["summary"], &left["since"]]
    );
    assert_eq!(env.run_csiwatch(&["check"])?.code, 2);

    env.run_action("enable-node", &n1, &["db"])?;
    assert_eq!(env.subjects_of(LEFT_BEHIND)?, ["db"]);
    env.lab.submit(&Job::host_user("db", "pgdata").on("n1"))?;
    env.await_running_on("db", "n1")?;
    env.await_cleared(LEFT_BEHIND)?;
    env.await_cleared(UNPINNED)?;
    env.await_healthy()
}

#[test]
fn after_a_lost_node_a_person_accepts_the_new_copy_and_that_covers_no_later_move() -> Result<()> {
    let (mut env, _) = with_unpinned_database()?;
    assert_eq!(
        env.blocker_codes("accept-new-copy", "db")?,
        ["nothing-to-do"]
    );
    let n1 = env.lab.node_id("n1")?;
    env.lab.synthetic.set_status(&n1, "down")?;
    env.await_running_on("db", "n2")?;
    let left = env.await_finding(LEFT_BEHIND, "db")?;
    assert_mentions(&left["summary"], &["still in pgdata on n1"]);

    env.follow_remedy(remedy_by_action(&left, "accept-new-copy"), &[])?;
    env.await_cleared(LEFT_BEHIND)?;
    assert_eq!(env.proxy.writes(), [""; 0]);
    assert_eq!(env.get("audit")?["items"][0]["action"], "accept-new-copy");
    env.csiwatch.restart()?;
    env.await_finding(UNPINNED, "db")?;
    assert_eq!(env.subjects_of(LEFT_BEHIND)?, [""; 0]);

    // The data is on n2 now, so the old copy on n1 is the wrong one.
    env.lab.synthetic.rejoin(&n1)?;
    drain_empty(&env.lab, "n2", &["db"])?;
    env.await_running_on("db", "n1")?;
    let left = env.await_finding(LEFT_BEHIND, "db")?;
    assert_mentions(&left["summary"], &["still in pgdata on n2 (/srv/second)"]);
    Ok(())
}

#[test]
fn an_evaluation_or_an_enable_that_may_start_a_job_elsewhere_asks() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1", "n2"])?;
    let lab = &env.lab;
    let first = env.run_beside_spare(
        &Job::host_user("db", "pgdata").slow_to_reschedule(),
        HostVolume::static_on("n1", "pgdata"),
        HostVolume::static_on("n2", "pgdata"),
    )?;
    lab.synthetic.fail(&first, "Exit Code: 1")?;
    assert_eq!(
        data_cautions(&env.plan("evaluate-job", "db")?),
        [STAYS_BEHIND]
    );

    lab.set_eligibility("n1", "ineligible")?;
    lab.set_eligibility("n2", "ineligible")?;
    lab.evaluate("db")?;
    let enable = |node: &str| env.plan("enable-node", &lab.node_id(node)?);
    assert_eq!(data_cautions(&enable("n2")?), [STAYS_BEHIND]);
    assert_eq!(data_cautions(&enable("n1")?), [""; 0]);
    Ok(())
}

#[test]
fn making_room_for_a_blocked_job_away_from_its_data_asks() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1", "n2"])?;
    let lab = &env.lab;
    // A node has the memory for one such job.
    let large = |job: Job| Job {
        task: json!({"Resources": {"MemoryMB": 40_000}}),
        ..job
    };
    env.run_beside_spare(
        &large(Job::host_user("db", "pgdata")),
        HostVolume::static_on("n1", "pgdata"),
        HostVolume::static_on("n2", "pgdata"),
    )?;
    lab.add_host_volume(HostVolume::static_on("n2", "other"))?;
    let filler = lab.run(&large(Job::host_user("filler", "other")))?;
    assert_eq!(data_cautions(&env.plan("stop-job", "filler")?), [""; 0]);

    drain_empty(lab, "n1", &["db"])?;
    wait_until("Nomad to block db", || {
        let evaluations = lab.nomad.get("/v1/job/db/evaluations")?;
        Ok(pluck(&evaluations, "Status").contains(&"blocked"))
    })?;
    for (action, id) in [
        ("replace-allocation", text(&filler[0]["ID"])),
        ("stop-job", "filler"),
    ] {
        assert_eq!(data_cautions(&env.plan(action, id)?), [STAYS_BEHIND]);
    }
    env.run_action("stop-job", "filler", &["filler"])?;
    env.await_running_on("db", "n2")?;
    Ok(())
}

#[test]
fn a_volume_that_is_deleted_under_its_task_is_critical() -> Result<()> {
    if lacks_dynamic_volumes() {
        return Ok(());
    }
    let env = TestEnv::with_nodes(&["n1"])?;
    let lab = &env.lab;
    lab.add_host_volume(HostVolume::dynamic_on("n1", "shard[0]"))?;
    let alloc = lab
        .run(&Job::host_user("db", "shard").per_alloc())?
        .remove(0);
    env.await_seen_running(&alloc)?;
    // Nomad does not see that a `per_alloc` volume is in use.
    lab.delete_host_volume("n1", "shard[0]")?;
    let finding = env.await_finding("claim-missing", text(&alloc["ID"]))?;
    assert_eq!(finding["severity"], "critical");
    assert_eq!(env.get("jobs/default/db")?["health"], "degraded");
    Ok(())
}

#[test]
fn system_jobs_readers_and_first_starts_leave_nothing_behind() -> Result<()> {
    let env = TestEnv::with_nodes(&["n1", "n2"])?;
    let lab = &env.lab;
    let on = |node| HostVolume::static_on(node, "shared");
    env.run_beside_spare(
        &Job::host_user("reader", "shared").read_only(),
        on("n1"),
        on("n2"),
    )?;
    for alloc in lab.run(&Job::host_user("agent", "shared").of_type("system"))? {
        env.await_seen_running(&alloc)?;
    }
    let n1 = lab.node_id("n1")?;
    assert_eq!(data_cautions(&env.plan("drain-node", &n1)?), [""; 0]);
    env.run_action("drain-node", &n1, &["reader", "agent"])?;
    env.await_seen_running(&env.await_running_on("reader", "n2")?)?;

    // The findings that say so are derived together with the newcomer's.
    lab.run(&Job::host_user("newcomer", "shared"))?;
    env.await_subjects(UNPINNED, &["newcomer"])?;
    assert_eq!(env.subjects_of(LEFT_BEHIND)?, [""; 0]);
    assert_eq!(env.check_without_memory(&[])?.code, 0);
    env.await_healthy()
}

#[test]
fn a_sticky_claim_gives_way_to_a_node_with_a_higher_score() -> Result<()> {
    if lacks_dynamic_volumes() {
        return Ok(());
    }
    let (env, mut current) = with_sticky_database(&["n1", "n2"])?;
    let lab = &env.lab;
    // Nomad packs tasks onto the fuller node.
    lab.add_host_volume(HostVolume::static_on("n2", "other"))?;
    lab.run(&Job::host_user("filler", "other"))?;

    // The job moves whenever the scheduler happens to look at n1 first, which is every other time.
    for _ in 0..30 {
        let id = text(&current["ID"]);
        assert_eq!(
            data_cautions(&env.plan("replace-allocation", id)?),
            [STAYS_BEHIND]
        );
        env.run_action("replace-allocation", id, &["db"])?;
        current = lab.running("db")?.remove(0);
        if current["NodeName"] == "n2" {
            break;
        }
    }
    assert_eq!(current["NodeName"], "n2");
    assert_mentions(
        &env.await_finding(LEFT_BEHIND, "db")?["summary"],
        &["still in data on n1"],
    );
    Ok(())
}

#[test]
fn enabling_any_node_can_start_a_job_whose_claim_has_lapsed_on_another() -> Result<()> {
    if lacks_dynamic_volumes() {
        return Ok(());
    }
    let (env, first) = with_sticky_database(&["n1", "n2", "n3"])?;
    let lab = &env.lab;
    drain_empty(lab, "n3", &[])?;
    drain_empty(lab, "n1", &["db"])?;
    env.await_finding(UNAVAILABLE, "db")?;
    let n3 = lab.node_id("n3")?;
    assert_eq!(data_cautions(&env.plan("enable-node", &n3)?), [""; 0]);

    collect(lab, &first)?;
    assert_eq!(
        data_cautions(&env.plan("enable-node", &n3)?),
        [STAYS_BEHIND]
    );
    env.run_action("enable-node", &n3, &[])?;
    env.await_running_on("db", "n2")?;
    Ok(())
}

#[test]
fn a_sticky_claim_lapses_when_nomad_collects_its_allocation() -> Result<()> {
    if lacks_dynamic_volumes() {
        return Ok(());
    }
    let (env, first) = with_sticky_database(&["n1", "n2"])?;
    let lab = &env.lab;
    assert_mentions(env.await_finding(UNPINNED, "db")?, &["sticky", "collect"]);
    drain_empty(lab, "n1", &["db"])?;
    env.await_finding(UNAVAILABLE, "db")?;

    collect(lab, &first)?;
    assert_eq!(
        data_cautions(&env.plan("evaluate-job", "db")?),
        [STAYS_BEHIND]
    );
    // A csiwatch that starts now has only the lapsed claim to go by.
    let dry_run = ["fix", "evaluate-job", "db", "--dry-run", "--json"];
    let plan = env.run_without_memory(&dry_run)?.json();
    assert_eq!(data_cautions(&plan), [STAYS_BEHIND]);

    lab.evaluate("db")?;
    env.await_running_on("db", "n2")?;
    assert_mentions(
        &env.await_finding(LEFT_BEHIND, "db")?["summary"],
        &["still in data on n1"],
    );
    let claim_states = |page: &Value| {
        let mut states = Vec::new();
        for row in page["items"].as_array().into_iter().flatten() {
            let state = text(&row["sticky_claims"][0]["state"]);
            states.push(format!("{} {state}", text(&row["node_name"])));
        }
        states.sort();
        states
    };
    env.get_until("host-volumes", |page| {
        claim_states(page) == ["n1 lapsed", "n2 in-use"]
    })?;
    Ok(())
}
