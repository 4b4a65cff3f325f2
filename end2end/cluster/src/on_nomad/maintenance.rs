//! Planned work: a drain that keeps quiet, mutes set in advance, and the script that patches a pool.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use lab::{Api, Receiver};

use crate::support::*;

/// Longer than csiwatch waits before it sends an alert.
const ALERT_DELAY: Duration = Duration::from_secs(10);

static JOBS: [&str; 3] = ["disk-nodes", "db", "pg"];

/// Plugin `disk` on n1 and n2. Job `db` with volume `data`, and job `pg` with a host volume, can
/// run only on n1.
fn with_pinned_jobs() -> Result<(TestEnv, Receiver)> {
    let lab = Cluster::synthetic(&["n1", "n2"])?;
    lab.run(&Job::disk_nodes())?;
    lab.register(&Volume::new("data", "disk"))?;
    lab.run(&Job::consumer("db", "data").on("n1"))?;
    lab.add_host_volume(HostVolume::static_on("n1", "files"))?;
    lab.run(&Job::host_user("pg", "files"))?;
    let receiver = Receiver::start()?;
    let env = TestEnv::with_flags(lab, &["--grace", "1s", "--webhook", &receiver.url])?;
    env.await_healthy()?;
    env.await_stored()?;
    Ok((env, receiver))
}

fn await_muted(env: &TestEnv, code: &str, subject: &str) -> Result<Value> {
    env.await_finding_that(code, subject, |it| it["muted"]["maintenance"].is_string())
}

fn await_mutes(env: &TestEnv, number: usize) -> Result<Value> {
    env.get_until("mutes", |page| {
        page["items"].as_array().map(Vec::len) == Some(number)
    })
}

fn set_plugin_health(env: &TestEnv, node: &str, healthy: bool) -> Result<()> {
    for instance in env.lab.running("disk-nodes")? {
        if instance["NodeName"] == node {
            env.lab
                .synthetic
                .fingerprint(&instance, &json!({"Healthy": healthy}))?;
        }
    }
    Ok(())
}

/// Runs the command to its end. Meanwhile the jobs that `responsive_jobs` gives start and stop when
/// Nomad asks.
fn run_beside_nodes(
    env: &TestEnv,
    mut command: Command,
    responsive_jobs: impl Fn() -> &'static [&'static str],
) -> Result<CommandOutput> {
    let running = std::thread::spawn(move || command.output());
    while !running.is_finished() {
        env.sync_allocs(responsive_jobs());
        std::thread::sleep(Duration::from_millis(200));
    }
    Ok(running.join().unwrap()?.into())
}

#[test]
fn a_drain_mutes_what_it_foretold_across_a_restart_and_nothing_else() -> Result<()> {
    let (mut env, receiver) = with_pinned_jobs()?;
    // This drain runs in a process of its own, which shares only the data folder.
    let mut drain = env.csiwatch.command()?;
    drain.args([
        "fix",
        "drain-node",
        "n1",
        "--confirm",
        "n1",
        "--quiet",
        "2h",
        "--reason",
        "New kernel",
    ]);
    let drained = run_beside_nodes(&env, drain, || &JOBS[..])?;
    assert_eq!(drained.code, 0, "{}{}", drained.out, drained.err);
    assert_mentions(&drained.out, &["foretells of db and pg is muted", "2 h"]);
    await_muted(&env, "host-volume-unavailable", "pg")?;
    env.csiwatch.restart()?;
    await_muted(&env, "host-volume-unavailable", "pg")?;
    env.get_until("summary", |summary| summary["health"] == "healthy")?;
    assert_mentions(env.page("/")?, &[r#"id="maintenance""#, "New kernel"]);
    let status = env.page("/status")?;
    assert_mentions(&status, &["<strong>Maintenance</strong>"]);
    assert!(!status.contains("New kernel"), "{status}");
    holds_for(ALERT_DELAY, || expect_alerts(&receiver, 0))?;

    set_plugin_health(&env, "n2", false)?;
    assert_eq!(
        await_alert(&receiver, 1)?["finding"],
        "node-plugin-down:disk"
    );
    set_plugin_health(&env, "n2", true)?;

    env.run_action("enable-node", "n1", &JOBS)?;
    await_mutes(&env, 0)?;
    Ok(())
}

#[test]
fn what_a_drain_foretold_alerts_once_its_quiet_is_over() -> Result<()> {
    let (env, receiver) = with_pinned_jobs()?;
    let plan = env.start_action_with("drain-node", "n1", &json!({"quiet": "5s"}))?;
    assert_eq!(env.await_outcome(&plan, &JOBS)?["state"], "succeeded");
    wait_until("an alert about pg", || {
        Ok(pluck(&json!(receiver.accepted()), "finding")
            .contains(&"host-volume-unavailable:default:pg"))
    })?;
    await_mutes(&env, 0)?;
    Ok(())
}

#[test]
fn a_mute_set_in_advance_is_stored_audited_and_lifted_and_covers_no_danger() -> Result<()> {
    let (mut env, receiver) = with_pinned_jobs()?;
    let plan = |changes: Value| {
        let mut request =
            json!({"kind": "node", "id": "n1", "reason": "New disks", "duration": "1h"});
        lab::merge(&mut request, &changes);
        env.post("mutes", request)
    };
    for (changes, words) in [
        (json!({"id": "n9"}), "n9"),
        (json!({"kind": "volume", "id": "dta"}), "There is no volume"),
        (json!({"kind": "job", "id": "db"}), "is for a node"),
        (json!({"reason": " "}), "needs a reason"),
        (json!({"start": "tonight"}), "The start cannot be"),
        (
            json!({"start": "2001-01-01T00:00"}),
            "must be in the future",
        ),
        (
            json!({"start": "2999-01-01T00:00:00+02:00"}),
            "within a year",
        ),
        (json!({"duration": "31d"}), "between 1s and 30d"),
        (
            json!({"end": "2999-01-01T00:00"}),
            "either an end or a duration",
        ),
        (json!({"finding": "node-down:n1"}), "either a finding"),
    ] {
        let refused = plan(changes)?;
        assert_eq!(refused.status, 400, "{}", refused.body);
        assert_mentions(refused.body, &[words]);
    }
    let on_plugin = plan(json!({"kind": "plugin", "id": "disk"}))?.json();
    plan(json!({}))?;
    env.csiwatch.restart()?;
    await_mutes(&env, 2)?;
    assert_mentions(env.page("/alerts")?, &["New disks", "Plan maintenance"]);

    set_plugin_health(&env, "n2", false)?;
    await_muted(&env, "node-plugin-down", "disk")?;
    holds_for(ALERT_DELAY, || expect_alerts(&receiver, 0))?;
    env.csiwatch
        .api
        .delete(&format!("/api/v1/mutes/{}", text(&on_plugin["id"])))?;
    assert_eq!(
        await_alert(&receiver, 1)?["finding"],
        "node-plugin-down:disk"
    );
    assert_eq!(
        pluck(&env.get("audit")?["items"], "action"),
        ["unmute-finding", "mute-finding", "mute-finding"]
    );
    set_plugin_health(&env, "n2", true)?;
    assert_eq!(await_alert(&receiver, 2)?["status"], "cleared");

    // The node may go down, but not with a writer on it.
    let node = env.lab.node_id("n1")?;
    env.lab.synthetic.set_status(&node, "down")?;
    await_muted(&env, "node-down", &node)?;
    let danger = await_alert(&receiver, 3)?;
    assert!(
        ["claim-stale:default:data", "writer-in-doubt:default:data"]
            .contains(&text(&danger["finding"])),
        "{danger}"
    );
    Ok(())
}

#[test]
fn a_team_may_plan_work_only_on_its_own_volumes() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    lab.synthetic.add_nodes(&["n1"])?;
    lab.run(&Job::disk_nodes())?;
    lab.register(&Volume::new("data", "disk"))?;
    lab.register(&Volume::new("ledger", "disk").in_namespace("bank"))?;
    lab.run(&Job::consumer("db", "data"))?;
    let token = lab.token.clone().unwrap_or_default();
    let mut env = TestEnv::watching_as(lab, &token, "1s")?;
    env.csiwatch.api = Api::new(&env.csiwatch.api.url).with_header("x-nomad-token", &token);
    env.await_healthy()?;
    let team = viewer(
        &env,
        r#"namespace "default" { policy = "write" }
           node { policy = "read" }
           plugin { policy = "read" }"#,
    )?;
    let request = |kind: &str, namespace: &str, id: &str| json!({"kind": kind, "namespace": namespace, "id": id, "reason": "Work", "duration": "1h"});
    for (request, status) in [
        (request("volume", "default", "data"), 200),
        (request("volume", "bank", "ledger"), 400),
        (request("node", "", "n1"), 403),
        (request("plugin", "", "disk"), 403),
    ] {
        let reply = team.send("POST", "/api/v1/mutes", &request)?;
        assert_eq!(reply.status, status, "{request}: {}", reply.body);
    }
    for (request, status) in [
        (request("volume", "bank", "ledger"), 404),
        (request("node", "", "n1"), 403),
    ] {
        let work = env.post("mutes", request)?.json();
        let path = format!("/api/v1/mutes/{}", text(&work["id"]));
        assert_eq!(team.send("DELETE", &path, &Value::Null)?.status, status);
    }
    assert_eq!(
        team.get("/api/v1/mutes")?["items"].as_array().map(Vec::len),
        Some(2)
    );
    Ok(())
}

/// `deploy/patch-pool` on the default pool, with a patch that adds the node's name to `log`.
fn patch_pool(env: &TestEnv, log: &Path, timeout: &str) -> Result<Command> {
    let mut folders = Vec::new();
    for program in [Csiwatch::bare()?, env.lab.command()] {
        folders.extend(
            Path::new(program.get_program())
                .parent()
                .map(Path::to_owned),
        );
    }
    folders.extend(["/usr/bin".into(), "/bin".into()]);
    let mut script = Command::new(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../deploy/patch-pool"
    ));
    script
        .env_clear()
        .env("PATH", std::env::join_paths(folders)?)
        .env("NOMAD_ADDR", &env.lab.nomad.url)
        .env("CSIWATCH_SERVER", &env.csiwatch.api.url)
        .envs([("PATCH_SETTLE", "3"), ("PATCH_TIMEOUT", timeout)])
        .args(["default", "sh", "-c", r#"echo "$1" >>"$0""#])
        .arg(log);
    Ok(script)
}

#[test]
fn the_recipe_patches_every_node_in_turn_and_pages_nobody() -> Result<()> {
    let (env, receiver) = with_pinned_jobs()?;
    let log = env.lab.folder().join("patched");
    let output = run_beside_nodes(&env, patch_pool(&env, &log, "60")?, || &JOBS[..])?;
    assert_eq!(output.code, 0, "{}{}", output.out, output.err);
    assert_eq!(fs::read_to_string(log)?, "n1\nn2\n");
    await_mutes(&env, 0)?;
    env.await_healthy()?;
    expect_alerts(&receiver, 0)
}

#[test]
fn the_recipe_leaves_a_node_alone_that_was_closed_while_it_ran() -> Result<()> {
    let (env, _receiver) = with_pinned_jobs()?;
    let log = env.lab.folder().join("patched");
    let output = run_beside_nodes(&env, patch_pool(&env, &log, "60")?, || {
        if log.exists() {
            env.lab.set_eligibility("n2", "ineligible").unwrap();
        }
        &JOBS[..]
    })?;
    assert_eq!(output.code, 1, "{}{}", output.out, output.err);
    assert_mentions(
        &output.err,
        &["stopped before n2, which is down or ineligible"],
    );
    assert_eq!(fs::read_to_string(&log)?, "n1\n");
    Ok(())
}

#[test]
fn the_recipe_stops_at_the_first_node_whose_plugin_does_not_come_back() -> Result<()> {
    let (env, receiver) = with_pinned_jobs()?;
    let log = env.lab.folder().join("patched");
    let output = run_beside_nodes(&env, patch_pool(&env, &log, "5")?, || {
        // Only this thread stops the plugin, so it cannot start the next instance by mistake.
        let instances = env.lab.allocations("disk-nodes").unwrap();
        let has_stopped = instances.iter().any(|it| it["ClientStatus"] == "complete");
        if has_stopped { &JOBS[1..] } else { &JOBS[..] }
    })?;
    assert_eq!(output.code, 1, "{}{}", output.out, output.err);
    assert_mentions(
        &output.err,
        &["stopped at n1, which did not come back healthy"],
    );
    assert_eq!(fs::read_to_string(&log)?, "n1\n");
    assert_eq!(env.lab.node("n2")?["SchedulingEligibility"], "eligible");
    await_mutes(&env, 0)?;
    assert_eq!(await_alert(&receiver, 1)?["status"], "open");
    Ok(())
}
