//! Clusters with more objects than a page shows, or than the first read gets through before it
//! shows a preview.

use lab::large_cluster;

use crate::support::*;

fn large_cluster_of(nodes: usize) -> Result<Cluster> {
    let lab = Cluster::synthetic(&[])?;
    large_cluster::fill(&lab, nodes)?;
    Ok(lab)
}

#[test]
fn far_from_nomad_plugins_come_first_and_nothing_rests_on_the_part_that_was_read() -> Result<()> {
    let lab = large_cluster_of(14)?;
    let proxy = Proxy::start(&lab.nomad.url)?;
    proxy.set([Effect::Delay(900).on("^GET /v1/volume/csi/")])?;
    let env = TestEnv {
        csiwatch: Csiwatch::watch(&proxy.url, &["--grace", "0"])?,
        proxy,
        lab,
    };

    let early = env.get_until("summary", |it| {
        it["plugins"]["healthy"] == 1 && text(&it["progress"]).contains("of 140")
    })?;
    assert_eq!(
        [
            &early["stale"],
            &early["health"],
            &early["nodes"]["total"],
            &early["volumes"]["total"]
        ],
        [&json!(true), &json!("unknown"), &json!(14), &json!(140)]
    );
    assert!(
        early["volumes"]["unknown"].as_u64() > Some(0) && early["findings"]["critical"] == 0,
        "{early}"
    );
    assert_mentions(env.page("/")?, &["This is not all yet."]);
    // A program waits for the whole list, or is told that there is none yet.
    let volumes = env.csiwatch.api.fetch("/api/v1/volumes?health=healthy")?;
    assert!(
        volumes.status == 503 || volumes.json()["total"] == 140,
        "{}",
        volumes.body
    );
    env.get_until("summary", |it| {
        it["stale"] == false && it["volumes"]["healthy"] == 140 && it["progress"].is_null()
    })?;
    let timeline = env.get_until("history/volumes/default/db-013[9]", |it| it["total"] == 2)?;
    assert_eq!(timeline["items"][0]["text"], "First seen as healthy.");

    let check = env.check_without_memory(&[])?;
    assert_eq!(check.code, 0, "{}", check.out);
    assert_mentions(
        check.err,
        &["disk: healthy, 14/14 nodes", "Reading Nomad: volume "],
    );
    Ok(())
}

#[test]
fn a_plugin_that_is_down_under_many_volumes_has_small_pages_whole_json_and_little_history()
-> Result<()> {
    let env = TestEnv::watching(large_cluster_of(22)?, "0")?;
    env.await_healthy()?;
    env.get_until("history/volumes/default/db-000[0]", |it| it["total"] == 2)?;
    large_cluster::set_plugin_health(&env.lab, false)?;
    let whole = env.get_until("plugins/disk", |it| {
        it["findings_total"].as_u64() > Some(440)
    })?;
    let length = |list: &Value| list.as_array().map_or(0, Vec::len);
    assert_eq!(
        (json!(length(&whole["findings"])), &whole["truncated"]),
        (whole["findings_total"].clone(), &json!(false))
    );
    let bounded = env.get("plugins/disk?limit=3")?;
    let lists = [
        &bounded["findings"],
        &bounded["nodes"]["instances"],
        &bounded["findings"][0]["evidence"],
    ];
    assert_eq!(
        (lists.map(length), &bounded["truncated"]),
        ([3; 3], &json!(true))
    );
    assert_eq!(
        length(&env.get("findings/node-plugin-down:disk?limit=2")?["related"]),
        2
    );

    for (path, words) in [
        ("/plugins/disk", "1–20 of 22"),
        ("/plugins/disk?node-instances=2", "21–22 of 22"),
        ("/findings/node-plugin-down:disk", "1–20 of 440"),
        (
            "/findings/node-plugin-down:disk?effects=99",
            "421–440 of 440",
        ),
    ] {
        let page = env.page(path)?;
        assert!(page.len() < 150_000, "{path} has {} bytes", page.len());
        assert_mentions(page, &[words]);
    }

    let timeline = env.get_until("history/volumes/default/db-000[0]", |it| {
        it.to_string().contains("volume-without-plugin")
    })?;
    assert_mentions(timeline, &["Changed to down.", "consumer-without-plugin"]);
    let stored = env.get("snapshot")?["history"].to_string();
    assert!(
        !stored.contains("without-plugin") && stored.matches(r#""down""#).count() < 50,
        "{stored}"
    );
    Ok(())
}

#[test]
fn a_plan_names_each_of_many_hosts_to_vouch_for_a_page_at_a_time() -> Result<()> {
    let env = TestEnv::watching(large_cluster_of(22)?, "0")?;
    for number in 0..22 {
        env.lab
            .synthetic
            .set_status(&env.lab.node_id(&format!("node-{number:03}"))?, "down")?;
    }
    env.get_until("findings?q=claim-stale:", |it| it["total"] == 220)?;
    let plan = env.plan("force-deregister-volume", "db-000[0]")?;
    assert_mentions(
        &plan["acknowledgements"][0]["text"],
        &["On node-000 ", "On node-021 "],
    );
    let page = |query: &str| {
        env.csiwatch
            .api
            .fetch(&format!("/plans/{}{query}", text(&plan["id"])))
    };
    let first = page("")?.body;
    let second = page("?hosts=2")?.body;
    assert!(!first.contains("On node-020 "));
    assert_mentions(first, &["On node-019 ", "1–20 of 22<"]);
    assert_mentions(
        second,
        &["each host is off", "On node-021 ", "21–22 of 22<"],
    );
    Ok(())
}
