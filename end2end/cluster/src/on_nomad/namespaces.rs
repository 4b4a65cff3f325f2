//! What each namespace has, and lists as CSV.

use lab::Api;

use crate::support::*;

/// The routes that the row of that namespace links to.
fn links_of(page: &str, namespace: &str) -> Vec<String> {
    let mut routes: Vec<_> = page
        .split("href=\"")
        .filter_map(|rest| Some(rest.split_once('"')?.0.replace("&amp;", "&")))
        .collect();
    routes.retain(|route| route.contains(&format!("?namespace={namespace}")));
    routes
}

#[test]
fn a_team_sees_what_it_has_and_downloads_it_with_names_as_text() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    lab.synthetic.add_nodes(&["n1", "n2"])?;
    lab.run(&Job::disk_nodes())?;
    lab.register(&Volume::new("ledger", "disk").in_namespace("billing"))?;
    let sized = |id: &str, name: &str| {
        Volume::new(id, "disk")
            .in_namespace("shop")
            .with(json!({"Name": name, "Capacity": 1 << 20}))
    };
    lab.register(&sized("carts", "=1+A1"))?;
    for n in 0..60 {
        lab.register(&sized(&format!("v{n}"), "spare"))?;
    }
    lab.run(&Job::consumer("web", "carts").in_namespace("shop"))?;
    let token = lab.token.clone().unwrap_or_default();
    let mut env = TestEnv::watching_as(lab, &token, "1s")?;
    env.csiwatch.api = Api::new(&env.csiwatch.api.url).with_header("x-nomad-token", &token);
    env.await_healthy()?;
    env.get_until("namespaces", |all| {
        pluck(&all["items"], "namespace") == ["billing", "default", "shop"]
    })?;

    let team = viewer(&env, r#"namespace "shop" { policy = "read" }"#)?;
    let seen = team.get("/api/v1/namespaces")?;
    assert_eq!(pluck(&seen["items"], "namespace"), ["shop"]);
    let figures = [
        "volumes",
        "idle",
        "used_bytes",
        "filling",
        "without_recent_snapshot",
    ];
    let shop = &seen["items"][0];
    assert_eq!(
        json!(figures.map(|it| &shop[it])),
        json!([61, 60, null, null, null])
    );
    assert_eq!(shop["unknown"]["used"], 61);
    let unfenced = team.get("/api/v1/findings?q=writer-unfenced")?["total"].take();
    assert_eq!(shop["jobs_open_to_second_writer"], unfenced);

    let links = links_of(&team.fetch("/namespaces")?.body, "shop");
    let total_behind = |words: &str| {
        let link = links.iter().find(|it| it.contains(words)).expect(words);
        assert_eq!(team.fetch(link)?.status, 200);
        anyhow::Ok(team.get(&format!("/api/v1{link}"))?["total"].take())
    };
    assert_eq!(total_behind("min_unclaimed")?, 60);
    assert_eq!(total_behind("writer-unfenced")?, unfenced);

    let file = team.fetch("/api/v1/volumes?format=csv&sort=id")?;
    assert_eq!(file.header("content-type"), "text/csv; charset=utf-8");
    let lines: Vec<_> = file.body.lines().collect();
    assert_eq!(lines.len(), 62);
    assert!(lines[0].starts_with("namespace,id,volume_name,plugin,health,"));
    assert!(
        lines[1].starts_with(r#""shop","carts","'=1+A1","disk","healthy","#),
        "{}",
        lines[1]
    );
    assert_eq!(team.fetch("/api/v1/volumes?format=xls")?.status, 400);
    assert_mentions(
        team.fetch("/metrics")?.body,
        &[r#"csiwatch_namespace_volumes{namespace="shop",health="healthy"} 61"#],
    );
    for route in ["/metrics", "/namespaces", "/api/v1/namespaces?format=csv"] {
        assert!(!team.fetch(route)?.body.contains("billing"), "{route}");
    }

    for list in [
        "plugins",
        "host-volumes",
        "jobs",
        "allocations",
        "nodes",
        "findings",
        "incidents",
        "audit",
        "namespaces",
        "saved/volumes",
        "writers-in-doubt",
        "unregistered-disks",
        "history/plugins/disk",
    ] {
        let file = env
            .csiwatch
            .api
            .fetch(&format!("/api/v1/{list}?format=csv"))?;
        assert_eq!(
            file.header("content-type"),
            "text/csv; charset=utf-8",
            "{list}"
        );
        let page = env.get(list)?;
        let first = &page["items"][0];
        for column in file.body.lines().next().unwrap_or_default().split(',') {
            let field = column.split('.').next().unwrap_or_default();
            assert!(
                first.is_null() || first.get(field).is_some(),
                "{list} has no {column}"
            );
        }
    }
    Ok(())
}
