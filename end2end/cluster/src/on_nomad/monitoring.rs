use std::collections::BTreeSet;
use std::fs::{self, File};

use crate::prometheus::{Prometheus, shipped, tool};
use crate::world::*;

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
    lab.fleet.add_nodes(&["n1"])?;
    let instance = lab
        .run(&Job::plugin("disk-nodes", "disk", "node"))?
        .remove(0);
    lab.register(&Volume::new("data", "disk"))?;
    let token = lab.token.clone().unwrap();
    let world = World::watching_as(lab, &token, "1s")?;
    wait_until("the refusal", || {
        Ok(world.csiwatch.api.fetch("/metrics")?.status == 401)
    })?;
    let prometheus = Prometheus::scraping(&world, &token)?;
    prometheus.wait_for(r#"csiwatch_plugin_instances_healthy{plugin="disk", role="node"} == 1"#)?;

    world
        .lab
        .fleet
        .fingerprint(&instance, &json!({"Healthy": false}))?;
    prometheus.wait_for(
        r#"ALERTS{alertname="CSIRootCause", alertstate="firing", code="node-plugin-down", severity="critical"}"#,
    )?;
    prometheus.answer_panels(&world, |query| !query.contains("csiwatch_volume_"))?;

    world.proxy.set([Effect::Hang.on(".")])?;
    prometheus
        .wait_for(r#"csiwatch_volumes{health="unknown"} == 1 and on () absent(csiwatch_plugin_instances_healthy)"#)?;
    prometheus.wait_for(r#"ALERTS{alertname="CSIHealthUnknown"}"#)
}

#[test]
fn metrics_pass_promtool_match_the_docs_and_do_not_grow_with_volumes() -> Result<()> {
    let (world, holder) = World::with_database(false)?;
    world
        .lab
        .run(&Job::plugin("odd-nodes", r#"a"} b\"#, "node"))?;
    world.until("summary", |summary| summary["plugins"]["healthy"] == 2)?;
    let series = || {
        anyhow::Ok(
            world
                .metrics()?
                .lines()
                .filter(|line| !line.contains("nomad_calls"))
                .count(),
        )
    };
    let before = series()?;
    (0..20).try_for_each(|n| world.lab.register(&Volume::new(&format!("v{n}"), "disk")))?;
    world.until("summary", |summary| summary["volumes"]["healthy"] == 21)?;
    assert_eq!(series()?, before);

    world.succeed("force-deregister-volume", "v0", &[])?;
    world.lab.fleet.let_reaper_rest();
    world.lab.fleet.fail(&holder, "Exit Code: 1")?;
    world.finding("claim-stale", "data")?;
    let (metrics, file) = (world.metrics()?, world.lab.folder().join("metrics"));
    assert_mentions(
        &metrics,
        &[
            r#"csiwatch_plugin_instances_expected{plugin="a\"} b\\",role="node"} 2"#,
            r#"csiwatch_volumes{health="healthy"} 19"#,
            r#"csiwatch_claims{state="stale"} 1"#,
            r#"csiwatch_findings{code="claim-stale",severity="critical"} 1"#,
            r#"csiwatch_actions_total{action="force-deregister-volume",outcome="succeeded"} 1"#,
            r#"csiwatch_nomad_calls_total{kind="write",outcome="answered"} 1"#,
        ],
    );
    fs::write(&file, &metrics)?;
    let checked = Ran::from(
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
    // These are opt-in, and exist only once a disk has been measured.
    declared +=
        " csiwatch_volume_used_bytes csiwatch_volume_size_bytes csiwatch_volume_inodes_used_ratio";
    declared +=
        " csiwatch_volume_full_timestamp_seconds csiwatch_volume_measured_timestamp_seconds";
    declared += " csiwatch_volume_reads_per_second csiwatch_volume_writes_per_second csiwatch_volume_latency_seconds";
    declared += " csiwatch_volume_read_bytes_per_second csiwatch_volume_write_bytes_per_second csiwatch_volume_io_shared";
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
