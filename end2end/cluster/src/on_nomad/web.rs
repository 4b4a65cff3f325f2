//! Lists, errors and cross-site protection in the HTTP server.

use crate::support::*;

#[test]
fn lists_search_filter_sort_and_page_with_the_worst_first() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    for n in 0..120 {
        env.lab
            .register(&Volume::new(&format!("a{n:03}"), "disk"))?;
    }
    env.lab
        .register(&Volume::new("data", "disk").in_namespace("team"))?;
    env.lose_n1()?;
    let ids = |query: &str| -> Result<(Vec<String>, u64)> {
        let page = env.get(&format!("volumes?{query}"))?;
        Ok((
            pluck(&page["items"], "id")
                .into_iter()
                .map(String::from)
                .collect(),
            page["total"].as_u64().unwrap_or(0),
        ))
    };
    assert_eq!(
        ids("per_page=2")?,
        (vec!["data".into(), "a000".into()], 122)
    );
    assert_eq!(ids("sort=id&per_page=2&page=2")?.0, ["a002", "a003"]);
    assert_eq!(
        ids("sort=-id&q=A11&per_page=2")?,
        (vec!["a119".into(), "a118".into()], 10)
    );
    assert_eq!(ids("health=down")?, (vec!["data".into()], 1));
    assert_eq!(ids("namespace=team")?.1, 1);
    assert_eq!(ids("q=n1")?.1, 1);
    assert_eq!(ids("page=99")?, (vec![], 122));
    assert_eq!(
        [
            ids("node=n1")?.1,
            ids("node=n2")?.1,
            ids("job=db")?.1,
            ids("plugin=disk&q=team/data")?.1
        ],
        [1, 0, 1, 1]
    );
    assert_mentions(
        env.page("/volumes?page=99&utm_source=chat")?,
        &["101–122 of 122"],
    );
    Ok(())
}

#[test]
fn api_errors_are_problem_documents_that_name_the_cause() -> Result<()> {
    let demo = Csiwatch::start(&["demo"], &[])?;
    for (method, path, body, status, words) in [
        (
            "GET",
            "volumes?sort=colour",
            Value::Null,
            400,
            "one of health, id, namespace",
        ),
        ("GET", "plugins?page=-1", Value::Null, 400, "page cannot be"),
        ("GET", "volumes/default/nope", Value::Null, 404, "no volume"),
        ("GET", "nope", Value::Null, 404, "nothing at"),
        (
            "DELETE",
            "volumes",
            Value::Null,
            405,
            "does not take DELETE",
        ),
        (
            "POST",
            "plans",
            json!({"action": "delete-volume", "id": "x"}),
            400,
            "unknown variant `delete-volume`",
        ),
        (
            "POST",
            "plans",
            json!({"action": "stop-job"}),
            400,
            "missing field `id`",
        ),
        (
            "POST",
            "plans",
            json!({"action": "stop-job", "id": "x", "namespace": "*"}),
            400,
            "one namespace",
        ),
        (
            "POST",
            "plans",
            json!({"action": "stop-job", "id": "x".repeat(70_000)}),
            413,
            "length limit",
        ),
    ] {
        let reply = demo.api.send(method, &format!("/api/v1/{path}"), &body)?;
        assert_eq!(
            (reply.status, reply.header("content-type")),
            (status, "application/problem+json"),
            "{path}"
        );
        assert_mentions(text(&reply.json()["detail"]), &[words]);
    }
    Ok(())
}

#[test]
fn a_foreign_host_or_origin_is_refused() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let api = &env.csiwatch.api;
    assert_eq!(
        api.with_header("host", "rebound.example")
            .fetch("/api/v1/summary")?
            .status,
        403
    );
    let plan = env.plan("stop-job", "db")?;
    let path = format!("/api/v1/plans/{}/apply", text(&plan["id"]));
    for (name, value) in [
        ("origin", "http://other.example"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
    ] {
        assert_eq!(
            api.with_header(name, value)
                .send("POST", &path, &json!({"confirm": "db"}))?
                .status,
            403,
            "{value}"
        );
    }
    assert_eq!(env.proxy.writes(), [""; 0]);
    assert_eq!(
        api.with_header("origin", &api.url)
            .send("POST", &path, &json!({"confirm": "db"}))?
            .status,
        202
    );
    Ok(())
}

#[test]
fn actions_are_off_when_read_only_or_exposed() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let wanted = json!({"action": "stop-job", "id": "db"});
    // `--public-url` counts as exposed, just as a listen address beyond loopback does, and it keeps
    // this test on loopback.
    let public = ["--public-url", "https://csi.example"];
    for (arguments, status, words) in [
        (&["--read-only"][..], 403, "--read-only"),
        (&public, 403, "--allow-actions"),
        (
            &[public[0], public[1], "--allow-actions"],
            200,
            r#""allowed":true"#,
        ),
    ] {
        let csiwatch = Csiwatch::watch(&env.proxy.url, arguments)?;
        once_started(|| {
            let reply = csiwatch.api.send("POST", "/api/v1/plans", &wanted)?;
            let is_expected = reply.status == status && reply.body.contains(words);
            ensure!(
                is_expected,
                "{arguments:?}: {} {}",
                reply.status,
                reply.body
            );
            Ok(())
        })?;
    }
    Ok(())
}
