use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use lab::{Api, escape, free_port};

use crate::world::*;

fn tool(name: &str) -> Command {
    Command::new(std::env::var(name.to_uppercase()).unwrap_or(name.into()))
}

fn shipped(path: &str) -> String {
    format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))
}

struct Prometheus(Child, Api);

impl Prometheus {
    fn scraping(world: &World, token: &str) -> Result<Self> {
        let (config, listen) = (world.lab.folder().join("prometheus.yml"), format!("127.0.0.1:{}", free_port()));
        let targets = json!([{"targets": [world.csiwatch.api.url.trim_start_matches("http://")]}]);
        let settings = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
            "rule_files": [shipped("deploy/prometheus/rules.yml")],
            "scrape_configs": [{"job_name": "csiwatch", "authorization": {"credentials": token}, "static_configs": targets}],
        });
        fs::write(&config, settings.to_string())?;
        let mut server = tool("prometheus");
        server.arg("--config.file").arg(&config).arg("--storage.tsdb.path").arg(config.with_extension("data"));
        let process = server.args(["--web.listen-address", &listen]).stderr(Stdio::null()).spawn()?;
        Ok(Self(process, Api::new(format!("http://{listen}"))))
    }

    fn wait_for(&self, query: &str) -> Result<()> {
        wait_until(query, || {
            Ok(self.1.get(&format!("/api/v1/query?query={}", escape(query)))?["data"]["result"][0].is_object())
        })
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn names_in(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_lowercase() && c != '_').filter(|word| word.starts_with("csiwatch_")).collect()
}

#[test]
fn prometheus_scrapes_with_a_token_fires_the_rules_and_answers_every_panel() -> Result<()> {
    let lab = Cluster::start(Options { acl: true, ..Options::default() })?;
    lab.fleet.add_nodes(&["n1"])?;
    let instance = lab.run(&Job::plugin("disk-nodes", "disk", "node"))?.remove(0);
    lab.register(&Volume::new("data", "disk"))?;
    let token = lab.token.clone().unwrap();
    let world = World::watching_as(lab, &token, "1s")?;
    wait_until("the refusal", || Ok(world.csiwatch.api.fetch("/metrics")?.status == 401))?;
    let prometheus = Prometheus::scraping(&world, &token)?;
    prometheus.wait_for(r#"csiwatch_plugin_instances_healthy{plugin="disk", role="node"} == 1"#)?;

    world.lab.fleet.fingerprint(&instance, &json!({"Healthy": false}))?;
    prometheus.wait_for(
        r#"ALERTS{alertname="CSIRootCause", alertstate="firing", code="node-plugin-down", severity="critical"}"#,
    )?;
    let dashboard: Value = serde_json::from_str(&fs::read_to_string(shipped("deploy/grafana.json"))?)?;
    for query in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| each(&panel["targets"], "expr")) {
        prometheus.wait_for(&query.replace("$instance", world.csiwatch.api.url.trim_start_matches("http://")))?;
    }

    world.proxy.set([Effect::Hang.on(".")])?;
    prometheus
        .wait_for(r#"csiwatch_volumes{health="unknown"} == 1 and on () absent(csiwatch_plugin_instances_healthy)"#)?;
    prometheus.wait_for(r#"ALERTS{alertname="CSIHealthUnknown"}"#)
}

#[test]
fn metrics_pass_promtool_match_the_docs_and_do_not_grow_with_volumes() -> Result<()> {
    let (world, holder) = World::with_database(false)?;
    world.lab.run(&Job::plugin("odd-nodes", r#"a"} b\"#, "node"))?;
    world.until("summary", |summary| summary["plugins"]["healthy"] == 2)?;
    let series = || anyhow::Ok(world.metrics()?.lines().filter(|line| !line.contains("nomad_calls")).count());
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
    let checked = Ran::from(tool("promtool").args(["check", "metrics"]).stdin(File::open(file)?).output()?);
    assert_eq!(checked.code, 0, "{}{}", checked.out, checked.err);

    let declared: String = metrics.lines().filter(|line| line.starts_with("# TYPE")).collect();
    assert_eq!(names_in(&fs::read_to_string(shipped("docs/monitoring.md"))?), names_in(&declared));
    assert!(names_in(&fs::read_to_string(shipped("deploy/prometheus/rules.yml"))?).is_subset(&names_in(&declared)));
    Ok(())
}
