use std::collections::BTreeSet;
use std::time::Duration;

use super::run_all;
use crate::world::*;

/// The dashboard and a `check` without memory are both sampled throughout, at the default grace period.
#[test]
fn ordinary_operations_raise_no_warning() -> Result<()> {
    let world = World::around(Cluster::real(&["n1", "n2"])?, "60s")?;
    let (mut alarms, mut samples) = (BTreeSet::new(), 0);
    std::thread::scope(|scope| {
        let operator = scope.spawn(|| operate(&world));
        while !operator.is_finished() {
            let mut findings = world.findings()?;
            if samples % 10 == 0 {
                let check = world.check_afresh(&["--json"])?;
                alarms.extend(
                    (check.code != 0)
                        .then(|| format!("check exited {}: {}", check.code, check.out)),
                );
                findings.extend(
                    check.json()["findings"]
                        .as_array()
                        .cloned()
                        .unwrap_or_default(),
                );
            }
            alarms.extend(
                findings
                    .iter()
                    .filter(|it| it["severity"] != "info")
                    .map(|it| it["summary"].to_string()),
            );
            let summary = world.get("summary")?;
            alarms.extend((summary["health"] == "down").then(|| summary.to_string()));
            samples += 1;
            std::thread::sleep(Duration::from_millis(250));
        }
        operator.join().unwrap()
    })?;
    assert_eq!(alarms, BTreeSet::new());
    assert!(samples > 100);
    assert_eq!(world.get("summary")?["health"], "healthy");
    Ok(())
}

fn operate(world: &World) -> Result<()> {
    let lab = &world.lab;
    let rolling = json!({"Update": {"MaxParallel": 1, "MinHealthyTime": 1_000_000_000, "Stagger": 5_000_000_000_i64}});
    let nodes = Job {
        group: rolling.clone(),
        ..Job::plugin("disk-nodes", "disk", "node")
    };
    // Node-only, though its binary offers a controller service. The other is constrained to one node.
    let (shared, constrained) = (
        Job::plugin("efs-nodes", "efs", "node"),
        Job::plugin("local-nodes", "local", "node").on("n2"),
    );
    run_all(
        lab,
        &[
            nodes.clone(),
            Job::plugin("disk-controller", "disk", "controller").on("n2"),
            shared,
            constrained,
        ],
    )?;
    for id in ["data", "scratch", "report", "handover"] {
        lab.register(&Volume::new(id, "disk"))?;
    }
    lab.register(&Volume::new("uploads", "efs").mode(MANY_WRITERS))?;
    let at_once = json!({"Update": {"MaxParallel": 1}, "ReschedulePolicy": {"Unlimited": true, "Delay": 5_000_000_000_i64, "DelayFunction": "constant"}, "RestartPolicy": {"Attempts": 0, "Mode": "fail"}});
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

    // An evaluation that blocks, and then no longer does.
    lab.submit(&Job::consumer("second", "handover"))?;
    lab.stop("first", false)?;
    wait_until("the handover", || {
        Ok(lab.claims("handover")?.is_empty() || lab.allocations("second")?.len() == 1)
    })?;
    world.place("second", 1)?;

    // A failed allocation that is replaced. During a deployment, Nomad might fail that instead.
    wait_until("its deployment", || {
        Ok(lab.nomad.get("/v1/job/db/deployment")?["Status"] == "successful")
    })?;
    let failed = lab.running("db")?.remove(0);
    lab.kill_task("db", text(&failed["NodeName"]))?;
    world.until("jobs/default/db", |job| {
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
    world.until("plugins/disk", |plugin| plugin["health"] == "healthy")?;

    lab.add_clients(&["n3".into()])?;
    world.until("plugins", |page| {
        page["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["nodes"]["healthy"] == 3)
            .count()
            == 2
    })?;
    world.succeed("drain-node", "n1", &[])?;

    // Whatever was left behind has now had time to outlast the grace period.
    std::thread::sleep(Duration::from_secs(65));
    Ok(())
}
