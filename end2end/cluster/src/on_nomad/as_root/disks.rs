//! What Nomad's clients and a provider tell of the disks, with no probe.

use std::fs;

use lab::FileSystem;

use super::run_all;
use crate::prometheus::Prometheus;
use crate::world::*;

#[test]
fn a_disk_that_fills_and_one_that_its_provider_gives_up_are_found_with_nothing_installed()
-> Result<()> {
    let lab = Cluster::real(&["n1"])?;
    let proxy = Proxy::start(&lab.nomad.url)?;
    let flags = [
        "--grace",
        "1s",
        "--provider-interval",
        "2s",
        "--volume-metrics",
        "--filling-warning",
        "80%",
    ];
    let mut world = World {
        csiwatch: Csiwatch::watch(&proxy.url, &flags)?,
        proxy,
        lab,
    };
    let list = world.lab.folder().join("plugins/disk.list");
    let set_list = |lines: &str| {
        fs::write(list.with_extension("new"), lines)
            .and_then(|()| fs::rename(list.with_extension("new"), &list))
    };
    set_list("ext-unregistered\next-default-data\n")?;
    let nodes = Job {
        mounts: Some(FileSystem::Ext4),
        ..Job::plugin("disk-nodes", "disk", "node")
    };
    run_all(
        &world.lab,
        &[nodes, Job::plugin("disk-controller", "disk", "controller")],
    )?;
    world.lab.register(&Volume::new("data", "disk"))?;
    world.lab.register(&Volume::new("unlisted", "disk"))?;
    world.lab.run(&Job::consumer("db", "data"))?;
    let prometheus = Prometheus::scraping(&world, "")?;

    world.lab.fill("n1", "data", 82)?;
    let warning = world.finding_that("volume-filling", "data", |it| it["severity"] == "warning")?;
    assert_mentions(
        &warning,
        &[
            "past 80% full",
            "MiB are used (8",
            "Grow disk ext-default-data",
        ],
    );
    let volume = world.until("volumes/default/data", |it| {
        it["provider"]["attached_to"] == json!(["host-1"])
    })?;
    assert_eq!(
        (&volume["verified"], text(&volume["usage"]["source"])),
        (&json!(false), "nomad")
    );
    let series = r#"csiwatch_volume_used_bytes{namespace="default",volume="data",plugin="disk"}"#;
    assert_mentions(
        world.metrics()?,
        &[&format!("{series} {}.0", volume["usage"]["bytes_used"])],
    );
    let page = world.csiwatch.api.fetch("/volumes/default/data")?.body;
    assert_eq!(
        (
            page.matches("Nothing has checked the mount").count(),
            page.matches("class=\"plot\"").count()
        ),
        (1, 1)
    );

    world.lab.fill("n1", "data", 98)?;
    world.finding_that("volume-filling", "data", |it| it["severity"] == "critical")?;
    assert_eq!(world.get("volumes/default/data")?["health"], "degraded");
    assert_eq!(
        each(
            &world.get("volumes?min_use=90&min_size=1GiB")?["items"],
            "id"
        ),
        ["data"]
    );
    prometheus.answer_panels(&world, |query| query.contains("csiwatch_volume_"))?;
    prometheus.wait_for(r#"ALERTS{alertname="CSIVolumeFilling", volume="data"}"#)?;
    drop(prometheus);
    let unaided = world.check_afresh(&[])?;
    assert_eq!(unaided.code, 2);
    assert_mentions(unaided.out, &["volume-filling", "past 97% full"]);
    fs::remove_file(world.lab.mount("n1", "data")?.join("filler"))?;
    world.all_well()?;
    world.csiwatch.terminate()?;
    world.csiwatch.restart()?;
    let was_full = |point: &Value| point["bytes_used"].as_u64() > Some(20 << 20);
    world.until("usage/volumes/default/data", |page| {
        page["items"]
            .as_array()
            .is_some_and(|all| all.iter().any(was_full))
    })?;

    set_list("ext-unregistered\next-default-data the disk is degraded, token=hunter2\n")?;
    let abnormal = world.finding("volume-abnormal", "data")?;
    assert_eq!(
        abnormal["evidence"][0]["quote"],
        "the disk is degraded, token=[masked]"
    );
    assert_mentions(
        world.check_afresh(&[])?.out,
        &["volume-abnormal", "the disk is degraded"],
    );
    world.follow(&abnormal["remedies"][1], &[])?;
    set_list("ext-unregistered\n")?;
    world.finding_that("volume-abnormal", "data", |it| {
        text(&it["summary"]).contains("no longer lists")
    })?;
    assert_eq!(world.get("volumes/default/unlisted")?["health"], "healthy");
    set_list("ext-default-data\n")?;
    world.all_well()
}
