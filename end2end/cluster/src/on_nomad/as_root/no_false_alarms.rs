//! Ordinary work on a healthy cluster raises no warning.

use std::time::{Duration, Instant};

use super::run_all;
use crate::support::*;

/// csiwatch's default grace period.
const GRACE_SECONDS: u64 = 60;

#[test]
fn ordinary_operations_raise_no_warning() -> Result<()> {
    let env = TestEnv::watching(Cluster::real(&["n1", "n2"])?, &format!("{GRACE_SECONDS}s"))?;
    std::thread::scope(|scope| {
        let operator = scope.spawn(|| operate(&env));
        while !operator.is_finished() {
            stays_quiet(&env)?;
        }
        operator.join().unwrap()
    })?;
    // Whatever the operations left behind gets the time to outlast the grace period.
    let ended = Instant::now();
    while ended.elapsed() < Duration::from_secs(GRACE_SECONDS + 5) {
        stays_quiet(&env)?;
    }
    assert_eq!(env.get("summary")?["health"], "healthy");
    Ok(())
}

/// Fails if the dashboard raises an alarm in the next few seconds, or if a `check` without memory
/// then does.
fn stays_quiet(env: &TestEnv) -> Result<()> {
    holds_for(Duration::from_secs(3), || {
        let summary = env.get("summary")?;
        ensure!(summary["health"] != "down", "{summary}");
        expect_only_info(&json!(env.findings()?))
    })?;
    let check = env.check_without_memory(&["--json"])?;
    ensure!(
        check.code == 0,
        "check exited {}: {}",
        check.code,
        check.out
    );
    expect_only_info(&check.json()["findings"])
}

fn expect_only_info(findings: &Value) -> Result<()> {
    ensure!(
        pluck(findings, "severity").iter().all(|it| *it == "info"),
        "{findings}"
    );
    Ok(())
}

fn operate(env: &TestEnv) -> Result<()> {
    let lab = &env.lab;
    let rolling = json!({
        "Update": {"MaxParallel": 1, "MinHealthyTime": 1_000_000_000, "Stagger": 5_000_000_000_i64},
    });
    let nodes = Job {
        group: rolling.clone(),
        ..Job::disk_nodes()
    };
    // Plugin `efs` is node-only, though its binary offers a controller service. Plugin `local` is
    // constrained to one node.
    let shared = Job::plugin("efs-nodes", "efs", "node");
    let constrained = Job::plugin("local-nodes", "local", "node").on("n2");
    run_all(
        lab,
        &[
            nodes.clone(),
            Job::disk_controller().on("n2"),
            shared,
            constrained,
        ],
    )?;
    for id in ["data", "scratch", "report", "handover"] {
        lab.register(&Volume::new(id, "disk"))?;
    }
    lab.register(&Volume::new("uploads", "efs").mode(MANY_WRITERS))?;
    let at_once = json!({
        "Update": {"MaxParallel": 1},
        "ReschedulePolicy": {
            "Unlimited": true,
            "Delay": 5_000_000_000_i64,
            "DelayFunction": "constant",
        },
        "RestartPolicy": {"Attempts": 0, "Mode": "fail"},
    });
    let db = Job {
        group: at_once,
        ..Job::consumer("db", "data")
    };
    let web = Job {
        group: rolling,
        ..Job::consumer("web", "uploads").mode(MANY_WRITERS)
    }
    .count(4);
    run_all(
        lab,
        &[
            db.clone(),
            web.clone(),
            Job::consumer("temporary", "scratch"),
            Job::consumer("first", "handover"),
        ],
    )?;

    let batch = Job {
        job: json!({"Type": "batch"}),
        task: json!({"Config": {"args": ["1"]}}),
        ..Job::consumer("nightly", "report")
    };
    lab.submit(&batch)?;
    lab.stop("temporary", false)?;

    // Job `second` is blocked until `first` has released the volume.
    lab.submit(&Job::consumer("second", "handover"))?;
    lab.stop("first", false)?;
    wait_until("the handover", || {
        Ok(lab.claims("handover")?.is_empty() || lab.allocations("second")?.len() == 1)
    })?;
    env.evaluate_and_await("second", 1)?;

    // An allocation fails and is replaced. The deployment must end first, or Nomad might fail that
    // instead.
    wait_until("its deployment", || {
        Ok(lab.nomad.get("/v1/job/db/deployment")?["Status"] == "successful")
    })?;
    let failed = lab.running("db")?.remove(0);
    lab.kill_task("db", text(&failed["NodeName"]))?;
    env.get_until("jobs/default/db", |job| {
        job["health"] == "healthy" && job["allocations"][0]["id"] != failed["ID"]
    })?;

    for job in [web, db, nodes] {
        lab.submit(&Job {
            task: json!({"Env": {"VERSION": "2"}}),
            ..job.clone()
        })?;
        wait_until("a rolling update", || {
            Ok(lab
                .await_healthy(&job)?
                .iter()
                .all(|alloc| alloc["JobVersion"] == 1))
        })?;
    }
    env.get_until("plugins/disk", |plugin| plugin["health"] == "healthy")?;

    lab.add_clients(&["n3".into()])?;
    env.get_until("plugins", |page| {
        page["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["nodes"]["healthy"] == 3)
            .count()
            == 2
    })?;
    env.run_action("drain-node", "n1", &[])?;

    Ok(())
}
