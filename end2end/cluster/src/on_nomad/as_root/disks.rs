//! What Nomad's clients and a storage provider report about disks, when no probe runs.

use std::fs;

use lab::FileSystem;

use super::run_all;
use crate::support::prometheus::Prometheus;
use crate::support::*;

/// The dashboard warns from 80%, and the disk is 82% full.
fn assert_commands_use_the_dashboards_thresholds(env: &TestEnv) -> Result<()> {
    assert_mentions(env.run_csiwatch(&["check"])?.out, &["past 80% full"]);

    let folder = tempfile::tempdir()?;
    let file = folder.path().join("snapshot.json").display().to_string();
    assert_eq!(env.run_csiwatch(&["snapshot", &file])?.code, 0);
    let recorded = ["check", "--from", &file];
    let stricter = ["--filling-warning", "70", "--filling-critical", "75"];
    assert_eq!(env.run_csiwatch(&recorded)?.code, 1);
    let judged_again = env.run_csiwatch(&[&recorded[..], &stricter].concat())?;
    assert_eq!(judged_again.code, 2, "{}", judged_again.out);

    let refused = CommandOutput::from(env.through_server(&["check"])?.args(stricter).output()?);
    assert_eq!(refused.code, 3);
    assert_mentions(refused.out, &["its own --filling-* flags"]);
    Ok(())
}

#[test]
fn a_disk_that_fills_and_one_that_its_provider_gives_up_are_found_with_nothing_installed()
-> Result<()> {
    let lab = Cluster::real(&["n1"])?;
    let flags = [
        "--grace",
        "1s",
        "--provider-interval",
        "2s",
        "--volume-metrics",
        "--filling-warning",
        "80%",
    ];
    let mut env = TestEnv::with_flags(lab, &flags)?;
    let list = env.lab.plugin_file("disk.list");
    let set_list = |lines: &str| {
        fs::write(list.with_extension("new"), lines)
            .and_then(|()| fs::rename(list.with_extension("new"), &list))
    };
    set_list("ext-unregistered\next-default-data\n")?;
    let nodes = Job::disk_nodes().mounting(FileSystem::Ext4);
    run_all(&env.lab, &[nodes, Job::disk_controller()])?;
    env.lab.register(&Volume::new("data", "disk"))?;
    env.lab.register(&Volume::new("unlisted", "disk"))?;
    env.lab.run(&Job::consumer("db", "data"))?;
    let prometheus = Prometheus::scraping(&env, "")?;

    env.lab.host("n1").fill("data", 82)?;
    let warning =
        env.await_finding_that("volume-filling", "data", |it| it["severity"] == "warning")?;
    assert_mentions(
        &warning,
        &[
            "past 80% full",
            "MiB are used (8",
            "Grow disk ext-default-data",
        ],
    );
    assert_commands_use_the_dashboards_thresholds(&env)?;
    let volume = env.get_until("volumes/default/data", |it| {
        it["provider"]["attached_to"] == json!(["host-1"])
    })?;
    assert_eq!(
        (&volume["verified"], text(&volume["usage"]["source"])),
        (&json!(false), "nomad")
    );
    let series = r#"csiwatch_volume_used_bytes{namespace="default",volume="data",plugin="disk"}"#;
    assert_mentions(
        env.metrics()?,
        &[&format!("{series} {}.0", volume["usage"]["bytes_used"])],
    );
    let page = env.page("/volumes/default/data")?;
    assert_eq!(
        (
            page.matches("Nothing has checked the mount").count(),
            page.matches("class=\"plot\"").count()
        ),
        (1, 1)
    );

    env.lab.host("n1").fill("data", 98)?;
    env.await_finding_that("volume-filling", "data", |it| it["severity"] == "critical")?;
    assert_eq!(env.get("volumes/default/data")?["health"], "degraded");
    assert_eq!(
        pluck(&env.get("volumes?min_use=90&min_size=1GiB")?["items"], "id"),
        ["data"]
    );
    prometheus.answer_panels(&env, |query| query.contains("csiwatch_volume_"))?;
    prometheus.wait_for(r#"ALERTS{alertname="CSIVolumeFilling", volume="data"}"#)?;
    drop(prometheus);
    let without_memory = env.check_without_memory(&[])?;
    assert_eq!(without_memory.code, 2);
    assert_mentions(without_memory.out, &["volume-filling", "past 97% full"]);
    fs::remove_file(env.lab.host("n1").mount("data")?.join("filler"))?;
    env.await_healthy()?;
    env.csiwatch.terminate()?;
    env.csiwatch.restart()?;
    let was_full = |point: &Value| point["bytes_used"].as_u64() > Some(20 << 20);
    env.get_until("usage/volumes/default/data", |page| {
        page["items"]
            .as_array()
            .is_some_and(|all| all.iter().any(was_full))
    })?;

    set_list("ext-unregistered\next-default-data the disk is degraded, token=hunter2\n")?;
    let abnormal = env.await_finding("volume-abnormal", "data")?;
    assert_eq!(
        abnormal["evidence"][0]["quote"],
        "the disk is degraded, token=[masked]"
    );
    assert_mentions(
        env.check_without_memory(&[])?.out,
        &["volume-abnormal", "the disk is degraded"],
    );
    env.follow_remedy(&abnormal["remedies"][1], &[])?;
    set_list("ext-unregistered\n")?;
    env.await_finding_that("volume-abnormal", "data", |it| {
        text(&it["summary"]).contains("no longer lists")
    })?;
    assert_eq!(env.get("volumes/default/unlisted")?["health"], "healthy");
    set_list("ext-default-data\n")?;
    env.await_healthy()
}
