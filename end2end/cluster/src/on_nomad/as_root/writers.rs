//! Tasks that really write to real mounts, under Nomad's default settings.

use std::time::Duration;

use lab::{FileSystem, Receiver};

use super::run_all;
use crate::support::*;

/// Job `db` writes to volume `data` on n1, and n2 could take it over. Returns its allocation.
fn writing_on_n1(lab: &Cluster, file_system: FileSystem, db: &Job) -> Result<Value> {
    let plugin = Job::disk_nodes().node_only().mounting(file_system);
    lab.run(&plugin)?;
    lab.register(&Volume::new("data", "disk"))?;
    let holder = run_on_n1(lab, db)?;
    wait_until("a write", || {
        Ok(lab.written("data")?.contains(&"n1".into()))
    })?;
    Ok(holder)
}

/// Runs the job on n1 by an affinity, which leaves it free to move. Returns its allocation.
fn run_on_n1(lab: &Cluster, job: &Job) -> Result<Value> {
    let prefers_n1 =
        json!([{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": "n1", "Weight": 100}]);
    let holder = lab
        .run(&Job {
            job: json!({"Affinities": prefers_n1}),
            ..job.clone()
        })?
        .remove(0);
    assert_eq!(holder["NodeName"], "n1");
    Ok(holder)
}

fn writer() -> Job {
    Job::consumer("db", "data").writing()
}

/// Any write to any volume wakes Nomad's reaper. A real cluster has such writes all day, and
/// without one the reaper wakes within ten minutes.
fn use_another_volume(lab: &Cluster) -> Result<()> {
    lab.register(&Volume::new("unrelated", "disk"))
}

/// Before Nomad 1.6, a client that returns waits for a claim that it cannot get. It may then call
/// its allocation running or say nothing more of it, whether or not the task is alive.
fn stays_in_doubt(env: &TestEnv) -> Result<()> {
    env.get_until("findings", |page| {
        pluck(&page["items"], "code").contains(&"alloc-stuck-stopping")
    })?;
    assert_mentions(
        &env.await_finding("two-writers-possible", "data")?["summary"],
        &["Two nodes may"],
    );
    Ok(())
}

#[test]
fn a_killed_agent_gives_two_writers_and_that_is_alerted_until_someone_answers_for_it() -> Result<()>
{
    let lab = Cluster::real(&["n1", "n2"])?;
    let receiver = Receiver::start()?;
    let mut env = TestEnv::with_flags(lab, &["--webhook", &receiver.url])?;
    let first = writing_on_n1(&env.lab, FileSystem::Ext4, &writer())?;
    env.await_finding("writer-unfenced", "db")?;
    env.await_healthy()?;

    env.lab.kill_agent("n1")?;
    let lost = env.await_finding("claim-stale", "data")?;
    assert_mentions(
        &lost["summary"],
        &["was lost with its node", "may free the claim at any moment"],
    );
    assert_eq!(env.get("volumes/default/data")?["health"], "down");
    use_another_volume(&env.lab)?;
    wait_until("the second claim", || {
        Ok(env
            .lab
            .claims("data")?
            .iter()
            .any(|holder| *holder != first["ID"]))
    })?;
    let is_alerted = || {
        Ok(receiver
            .accepted()
            .iter()
            .any(|it| it["code"] == "two-writers-possible" && it["status"] == "open"))
    };
    wait_until("the alert", is_alerted)?;
    let finding = env.await_finding("two-writers-possible", "data")?;
    assert_mentions(&finding["summary"], &["on n2", "on n1 has stopped"]);
    assert_mentions(
        &finding["remedies"],
        &["Power off n1 (127.0.0.1)", "confirm-stopped"],
    );
    wait_until("both nodes to write", || {
        Ok(env
            .lab
            .written("data")?
            .windows(3)
            .any(|it| it == ["n2", "n1", "n2"]))
    })?;
    let without_memory = env.check_without_memory(&[])?;
    assert_eq!(without_memory.code, 2);
    assert_mentions(without_memory.out, &["two-writers-possible"]);

    env.csiwatch.restart()?;
    assert_eq!(
        env.await_finding("two-writers-possible", "data")?["since"],
        finding["since"]
    );
    env.lab.start_agent("n1")?;
    if env.lab.options.minor_version() < 6 {
        return stays_in_doubt(&env);
    }
    let proven = env.await_finding_that("two-writers-possible", "data", |it| {
        text(&it["summary"]).contains("both ran from")
    })?;
    assert_mentions(&proven["summary"], &[" UTC to ", "Check the file system"]);
    assert_eq!(env.get("summary")?["health"], "down");
    env.get_until("history/volumes/default/data", |page| {
        page.to_string().contains("both ran from")
    })?;

    let confirmed = env.run_action("confirm-stopped", "data", &[])?;
    assert_eq!(pluck(&confirmed["warnings"], "code"), ["both-ran"]);
    assert_eq!(env.proxy.writes(), [""; 0]);
    env.await_cleared("two-writers-possible")?;
    env.get_until("history/volumes/default/data", |page| {
        [
            "both ran from",
            "confirm-stopped by",
            "two-writers-possible on data has cleared",
        ]
        .iter()
        .all(|words| page.to_string().contains(words))
    })?;
    Ok(())
}

#[test]
fn the_lines_that_writer_unfenced_shows_keep_a_second_node_off_the_disk() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1", "n2"])?, "1s")?;
    let lab = &env.lab;
    writing_on_n1(lab, FileSystem::Fuse, &writer())?;
    let advice = env.await_finding("writer-unfenced", "db")?;
    assert_eq!(
        (
            text(&advice["severity"]),
            env.run_csiwatch(&["check"])?.code
        ),
        ("info", 0)
    );

    // Nomad's own parser turns the suggested lines of HCL into the group's fields.
    let lines = text(&advice["remedies"][0]["snippet"]);
    let file = format!("job \"x\" {{\ngroup \"x\" {{\n{lines}\ntask \"x\" {{}}\n}}\n}}");
    let mut group =
        lab.nomad.put("/v1/jobs/parse", json!({"JobHCL": file}))?["TaskGroups"][0].take();
    group
        .as_object_mut()
        .unwrap()
        .retain(|field, _| field.contains("Disconnect") || field.contains("OnLost"));
    let holder = run_on_n1(lab, &Job { group, ..writer() })?;
    env.await_cleared("writer-unfenced")?;

    lab.kill_agent("n1")?;
    wait_until("Nomad to give it up", || {
        Ok(lab
            .allocations("db")?
            .iter()
            .any(|it| it["ClientStatus"] == "unknown"))
    })?;
    use_another_volume(lab)?;
    env.await_finding("claim-unreachable", "data")?;
    let lines = lab.written("data")?.len();
    wait_until("ten more seconds of writing", || {
        Ok(lab.written("data")?.len() > lines + 50)
    })?;
    assert_eq!(lab.claims("data")?, [text(&holder["ID"])]);
    assert!(!lab.written("data")?.contains(&"n2".into()));
    Ok(())
}

#[test]
fn a_host_that_was_off_is_not_said_to_have_written_and_a_controller_that_detaches_raises_nothing()
-> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1", "n2"])?, "1s")?;
    let lab = &env.lab;
    let cloud = [
        Job::plugin("ebs-nodes", "ebs", "node"),
        Job::plugin("ebs-controller", "ebs", "controller").on("n2"),
    ];
    for job in &cloud {
        lab.submit(job)?;
    }
    writing_on_n1(lab, FileSystem::Ext4, &writer())?;
    run_all(lab, &cloud)?;
    lab.register(&Volume::new("attached", "ebs"))?;
    run_on_n1(lab, &Job::consumer("web", "attached"))?;
    env.get_until("volumes/default/attached", |volume| {
        volume["claims"][0]["state"] == "live"
    })?;

    lab.power_off("n1")?;
    env.await_finding("claim-stale", "data")?;
    use_another_volume(lab)?;
    env.await_finding("two-writers-possible", "data")?;
    env.get_until("volumes/default/attached", |volume| {
        volume["claims"][0]["node_name"] == "n2"
    })?;
    assert!(
        lab.plugin_calls()
            .contains(&"ebs n2 ControllerUnpublishVolume ext-default-attached ok".into())
    );

    lab.start_agent("n1")?;
    if lab.options.minor_version() < 6 {
        stays_in_doubt(&env)?;
    } else {
        env.await_finding_that("two-writers-possible", "data", |it| {
            text(&it["summary"]).contains("stopped at some time before")
        })?;
    }
    assert!(
        env.findings()?
            .iter()
            .all(|it| it["severity"] == "info" || it["subject"]["id"] != "attached")
    );
    assert!(
        env.findings()?
            .iter()
            .all(|it| it["id"] != "writer-unfenced:default:web")
    );
    Ok(())
}

#[test]
fn a_claim_that_nomad_frees_beside_a_new_one_on_its_node_proves_no_detach() -> Result<()> {
    // Only the controller's node is real, so nothing ends the purged task on n1.
    let lab = Cluster::start(Options {
        clients: vec!["ctl".into()],
        is_mixed: true,
        ..Options::default()
    })?;
    let mut env = TestEnv::watching(lab, "1s")?;
    let lab = &env.lab;
    lab.synthetic.add_nodes(&["n1"])?;
    lab.run(&Job::disk_nodes().on("n1"))?;
    lab.run(&Job::disk_controller().on("ctl"))?;
    let shared = "multi-node-multi-writer";
    lab::wait_while_refused("the controller", &["controller validate volume"], || {
        lab.register(&Volume::new("data", "disk").mode(shared))
    })?;
    let consumer = |id| Job::consumer(id, "data").mode(shared).on("n1");
    let purged = lab.run(&consumer("db"))?.remove(0);
    env.get_until("volumes/default/data", |it| {
        it["health"] == "healthy" && it["claims"][0]["state"] == "live"
    })?;

    lab.fault("disk.ControllerUnpublishVolume", Some("fail"))?;
    lab.stop("db", true)?;
    if lab.options.minor_version() < 8 {
        lab.synthetic.collect(&lab.allocations("db")?)?;
    }
    env.await_finding("claim-orphaned", "data")?;

    // While csiwatch is stopped, both changes are sure to come in one read.
    env.csiwatch.terminate()?;
    let next = env.lab.run(&consumer("web"))?.remove(0);
    wait_until("the dead claim to go", || {
        Ok(env.lab.claims("data")? == [text(&next["ID"])])
    })?;
    assert_eq!(env.lab.detachments(), []);
    env.csiwatch.restart()?;
    let volume = env.get_until("volumes/default/data", |it| {
        pluck(&it["claims"], "state") == ["live"]
    })?;
    assert_eq!(
        pluck(&volume["writers"], "allocation"),
        [text(&purged["ID"]), text(&next["ID"])]
    );
    Ok(())
}

#[test]
fn nothing_goes_through_while_the_poststop_task_of_a_failed_allocation_writes() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "1s")?;
    let lab = &env.lab;
    let once = json!({
        "RestartPolicy": {"Attempts": 0, "Mode": "fail"},
        "ReschedulePolicy": {"Attempts": 0, "Unlimited": false},
    });
    let holder = writing_on_n1(
        lab,
        FileSystem::Ext4,
        &Job {
            group: once,
            poststop: true,
            ..writer()
        },
    )?;
    lab.kill_task("db", "n1")?;
    let tasks = || anyhow::Ok(lab.allocations("db")?.remove(0));
    wait_until("the poststop task", || {
        Ok(tasks()?["TaskStates"]["after"]["State"] == "running")
    })?;
    assert_eq!(tasks()?["ClientStatus"], "failed");
    assert_mentions(
        &env.await_finding("alloc-stuck-stopping", text(&holder["ID"]))?["summary"],
        &["a task of it has not ended"],
    );
    let lines = lab.written("data")?.len();
    wait_until("its writes", || Ok(lab.written("data")?.len() > lines))?;
    for (action, id) in [
        ("detach-volume", "data"),
        ("purge-job", "db"),
        ("force-deregister-volume", "data"),
    ] {
        assert_eq!(env.plan(action, id)?["allowed"], false, "{action}");
    }

    lab.kill_task("db", "n1")?;
    env.await_cleared("alloc-stuck-stopping")?;
    wait_until("the release", || Ok(lab.claims("data")?.is_empty()))?;
    env.run_action("purge-job", "db", &[])?;
    Ok(())
}

#[test]
fn nothing_starts_beside_a_purged_task_until_its_own_client_has_unmounted() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1"])?, "60s")?;
    let lab = &env.lab;
    lab.run(&Job::disk_nodes().node_only().mounting(FileSystem::Ext4))?;
    for id in ["data", "logs[0]", "logs[1]"] {
        lab.register(&Volume::new(id, "disk"))?;
    }
    let quick = Job {
        per_alloc: true,
        ..Job::consumer("queue", "logs")
    }
    .count(2);
    run_all(
        lab,
        &[
            Job {
                stop_seconds: 20,
                ..Job::consumer("db", "data")
            },
            quick.clone(),
        ],
    )?;
    env.get_until("volumes/default/data", |it| {
        it["writers"][0]["state"] == "running"
    })?;

    lab.stop("db", true)?;
    lab.submit(&Job::consumer("web", "data").on("nowhere"))?;
    use_another_volume(lab)?;
    if lab.options.minor_version() >= 8 {
        wait_until("the reaper", || Ok(lab.claims("data")?.is_empty()))?;
    }
    // The purged task takes 20 seconds to end.
    holds_for(Duration::from_secs(6), || {
        let plan = env.plan("evaluate-job", "web")?;
        ensure!(plan["allowed"] == false, "{plan}");
        Ok(())
    })?;
    wait_until("its exit", || {
        Ok(env.plan("evaluate-job", "web")?["allowed"] == true)
    })?;
    lab.stop("web", true)?;

    // An ordinary purge, with the job run again as soon as its claims have gone, leaves nothing
    // behind.
    lab.stop("queue", true)?;
    wait_until("the releases", || {
        Ok(lab.claims("logs[0]")?.is_empty() && lab.claims("logs[1]")?.is_empty())
    })?;
    lab.run(&quick)?;
    env.await_healthy()?;
    assert_eq!(
        (
            &env.get("writers-in-doubt")?["total"],
            &env.get("incidents")?["total"]
        ),
        (&json!(0), &json!(0))
    );
    Ok(())
}

#[test]
fn two_nodes_that_write_to_one_file_are_down_and_a_probe_does_not_verify_that_away() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1", "n2"])?, "60s")?;
    let lab = &env.lab;
    lab.run(&Job::disk_nodes().node_only().mounting(FileSystem::Fuse))?;
    lab.register(&Volume::new("data", "disk"))?;
    let apart = json!({"Constraints": [{"Operand": "distinct_hosts", "RTarget": "true"}]});
    lab.run(
        &Job {
            group: apart,
            ..writer().mode(MANY_WRITERS)
        }
        .count(2),
    )?;
    wait_until("both to write", || {
        Ok(lab.written("data")?.windows(2).any(|it| it[0] != it[1]))
    })?;
    assert_eq!(
        env.await_finding("two-writers-possible", "data")?["severity"],
        "critical"
    );

    let _probes = [env.start_probe("n1")?, env.start_probe("n2")?];
    let volume = env.get_until("volumes/default/data", |it| {
        pluck(&it["mounts"], "state").contains(&"ok")
    })?;
    assert_eq!(
        (text(&volume["health"]), pluck(&volume["writers"], "state")),
        ("down", vec!["running"; 2])
    );
    let check = CommandOutput::from(env.through_server(&["check"])?.output()?);
    assert_eq!(check.code, 2, "{}", check.out);
    Ok(())
}
