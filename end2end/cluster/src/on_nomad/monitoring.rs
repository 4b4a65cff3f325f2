//! The metrics, and the shipped Prometheus rules and Grafana panels.

use std::collections::BTreeSet;
use std::fs::{self, File};

use crate::support::prometheus::{Prometheus, shipped, tool};
use crate::support::*;

fn names_in(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("csiwatch_"))
        .collect()
}

#[test]
fn prometheus_scrapes_with_a_token_fires_the_rules_and_answers_every_panel() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    lab.synthetic.add_nodes(&["n1"])?;
    let instance = lab.run(&Job::disk_nodes())?.remove(0);
    lab.register(&Volume::new("data", "disk"))?;
    let token = lab.token.clone().unwrap();
    let env = TestEnv::watching_as(lab, &token, "1s")?;
    wait_until("the refusal", || {
        Ok(env.csiwatch.api.fetch("/metrics")?.status == 401)
    })?;
    let prometheus = Prometheus::scraping(&env, &token)?;
    prometheus.wait_for(r#"csiwatch_plugin_instances_healthy{plugin="disk", role="node"} == 1"#)?;

    env.lab
        .synthetic
        .fingerprint(&instance, &json!({"Healthy": false}))?;
    prometheus.wait_for(
        r#"ALERTS{alertname="CSIRootCause", alertstate="firing", code="node-plugin-down", severity="critical"}"#,
    )?;
    prometheus.answer_panels(&env, |query| !query.contains("csiwatch_volume_"))?;

    env.proxy.set([Effect::Hang.on(".")])?;
    prometheus
        .wait_for(r#"csiwatch_volumes{health="unknown"} == 1 and on () absent(csiwatch_plugin_instances_healthy)"#)?;
    prometheus.wait_for(r#"ALERTS{alertname="CSIHealthUnknown"}"#)
}

#[test]
fn metrics_pass_promtool_match_the_docs_and_do_not_grow_with_volumes() -> Result<()> {
    let (env, holder) = TestEnv::with_database()?;
    env.lab
        .run(&Job::plugin("odd-nodes", r#"a"} b\"#, "node"))?;
    env.get_until("summary", |summary| summary["plugins"]["healthy"] == 2)?;
    let series = || {
        anyhow::Ok(
            env.metrics()?
                .lines()
                .filter(|line| !line.contains("nomad_calls"))
                .count(),
        )
    };
    let before = series()?;
    for n in 0..20 {
        env.lab.register(&Volume::new(&format!("v{n}"), "disk"))?;
    }
    env.get_until("summary", |summary| summary["volumes"]["healthy"] == 21)?;
    assert_eq!(series()?, before);

    env.run_action("force-deregister-volume", "v0", &[])?;
    env.lab.synthetic.note_volume_write();
    env.lab.synthetic.await_idle_reaper();
    env.lab.synthetic.fail(&holder, "Exit Code: 1")?;
    env.await_finding("claim-stale", "data")?;
    let metrics = env.metrics()?;
    let file = env.lab.folder().join("metrics");
    assert_mentions(
        &metrics,
        &[
            r#"csiwatch_plugin_instances_expected{plugin="a\"} b\\",role="node"} 2"#,
            r#"csiwatch_volumes{health="healthy"} 19"#,
            r#"csiwatch_claims{state="stale"} 1"#,
            r#"csiwatch_namespace_volumes{namespace="default",health="healthy"} 19"#,
            r#"csiwatch_namespace_findings{namespace="default",code="claim-stale",severity="critical"} 1"#,
            r#"csiwatch_findings{code="claim-stale",severity="critical"} 1"#,
            r#"csiwatch_actions_total{action="force-deregister-volume",outcome="succeeded"} 1"#,
            r#"csiwatch_nomad_calls_total{kind="write",outcome="answered"} 1"#,
        ],
    );
    fs::write(&file, &metrics)?;
    let checked = CommandOutput::from(
        tool("promtool")
            .args(["check", "metrics"])
            .stdin(File::open(file)?)
            .output()?,
    );
    assert_eq!(checked.code, 0, "{}{}", checked.out, checked.err);

    let mut declared: String = metrics
        .lines()
        .filter(|line| line.starts_with("# TYPE"))
        .collect();
    // The metrics of single volumes are opt-in, and exist only once a disk has been measured.
    for name in [
        "used_bytes",
        "size_bytes",
        "inodes_used_ratio",
        "full_timestamp_seconds",
        "measured_timestamp_seconds",
        "reads_per_second",
        "writes_per_second",
        "latency_seconds",
        "read_bytes_per_second",
        "write_bytes_per_second",
        "io_shared",
        "space_shared",
    ] {
        declared += &format!(" csiwatch_volume_{name} csiwatch_host_volume_{name}");
    }
    declared += " csiwatch_volume_snapshots csiwatch_volume_newest_snapshot_timestamp_seconds";
    // No volume here has a size, and none is a host volume.
    for name in ["provisioned_bytes", "used_bytes", "host_volumes"] {
        declared += &format!(" csiwatch_namespace_{name}");
    }
    assert_eq!(
        names_in(&fs::read_to_string(shipped("docs/monitoring.md"))?),
        names_in(&declared)
    );
    assert!(
        names_in(&fs::read_to_string(shipped("deploy/prometheus/rules.yml"))?)
            .is_subset(&names_in(&declared))
    );
    Ok(())
}
