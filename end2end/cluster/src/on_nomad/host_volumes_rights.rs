//! Host volumes under ACLs: csiwatch's own token, and those of its viewers.

use lab::Api;
use lab::host_incidents::drain_empty;

use crate::support::host_volumes::*;
use crate::support::*;

fn with_acls() -> Result<Cluster> {
    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    lab.synthetic.add_nodes(&["n1", "n2"])?;
    Ok(lab)
}

/// csiwatch watches with that token, and the test reads it with the management token.
fn watching_as(lab: Cluster, token: &str) -> Result<TestEnv> {
    let management = lab.token.clone().unwrap_or_default();
    let mut env = TestEnv::watching_as(lab, token, "1s")?;
    env.csiwatch.api = env.csiwatch.api.with_header("x-nomad-token", &management);
    Ok(env)
}

fn names(api: &Api) -> Result<Vec<String>> {
    let page = api.get("/api/v1/host-volumes")?;
    let mut names: Vec<_> = pluck(&page["items"], "name")
        .into_iter()
        .map(String::from)
        .collect();
    names.sort();
    Ok(names)
}

#[test]
fn a_token_without_the_right_has_a_gap_only_where_nodes_show_dynamic_volumes() -> Result<()> {
    let lab = with_acls()?;
    let old_policy = policy(&[])?;
    let new_policy = policy(&["--address", &lab.nomad.url])?;
    assert!(!old_policy.contains("host-volume-read"));
    assert_eq!(
        new_policy.contains("host-volume-read"),
        !lacks_dynamic_volumes()
    );
    let old_token = lab.token_with(&old_policy)?;
    let new_token = lab.token_with(&new_policy)?;
    let plain = lab.add_host_volume(HostVolume::static_on("n1", "plain"))?;
    lab.run(&Job::host_user("db", "plain"))?;
    let env = watching_as(lab, &old_token)?;
    env.await_host_volume(&plain, |it| it["health"] == "healthy")?;
    env.await_healthy()?;
    assert_eq!(env.get("summary")?["gaps"], json!([]));
    assert_eq!(env.check_without_memory(&[])?.code, 0);
    if lacks_dynamic_volumes() {
        return Ok(());
    }

    let hidden = env
        .lab
        .add_host_volume(HostVolume::dynamic_on("n2", "hidden"))?;
    env.await_host_volume(&hidden, |it| it["health"] == "unknown")?;
    let summary = env.get_until("summary", |it| it["health"] == "unknown")?;
    assert_mentions(&summary["gaps"], &["host-volume-read"]);
    env.await_host_volume(&plain, |it| it["health"] == "healthy")?;
    assert_eq!(env.check_without_memory(&[])?.code, 3);
    let mut with_right = env.csiwatch.command()?;
    with_right
        .env("NOMAD_TOKEN", new_token)
        .env_remove("CSIWATCH_DATA_DIR");
    let check = CommandOutput::from(with_right.arg("check").output()?);
    assert_eq!(check.code, 0, "{}", check.out);

    env.lab.delete_host_volume("n2", "hidden")?;
    env.get_until("summary", |it| it["gaps"] == json!([]))?;
    env.await_healthy()
}

#[test]
fn a_viewer_sees_and_does_only_what_their_token_allows() -> Result<()> {
    if lacks_dynamic_volumes() {
        return Ok(());
    }
    let lab = with_acls()?;
    let token = lab.token_with(&policy(&["--address", &lab.nomad.url])?)?;
    let operator = policy(&["--operator", "--address", &lab.nomad.url])?;
    let zebra =
        lab.add_host_volume(HostVolume::dynamic_on("n2", "stripes").in_namespace("zebra"))?;
    lab.run(
        &Job::host_user("grazer", "stripes")
            .sticky()
            .in_namespace("zebra"),
    )?;
    lab.add_host_volume(HostVolume::static_on("n2", "plain").at("/srv/plain"))?;
    let env = watching_as(lab, &token)?;
    env.run_beside_spare(
        &Job::host_user("db", "data").sticky(),
        HostVolume::dynamic_on("n1", "data"),
        HostVolume::dynamic_on("n2", "data"),
    )?;
    drain_empty(&env.lab, "n1", &["db"])?;
    env.await_finding(UNAVAILABLE, "db")?;
    assert_eq!(
        names(&env.csiwatch.api)?,
        ["data", "data", "plain", "stripes"]
    );

    let nodes = viewer(&env, r#"node { policy = "read" }"#)?;
    assert_eq!(names(&nodes)?, ["plain"]);
    let rules = r#"namespace "default" { capabilities = ["list-jobs", "read-job", "submit-job", "host-volume-read"] }"#;
    let team = viewer(&env, rules)?;
    assert_eq!(names(&team)?, ["data", "data"]);
    for api in [&nodes, &team] {
        assert_eq!(
            api.fetch(&format!("/api/v1/host-volumes/{zebra}"))?.status,
            404
        );
        let n2 = format!("/nodes/{}", env.lab.node_id("n2")?);
        for route in [
            "/",
            "/host-volumes",
            &n2,
            "/api/v1/search?q=stri",
            "/api/v1/findings",
            "/metrics",
        ] {
            let body = api.fetch(route)?.body;
            for secret in ["stripes", "grazer", &zebra] {
                assert!(!body.contains(secret), "{route} has {secret}: {body}");
            }
        }
    }

    let release = |api: &Api| -> Result<Value> {
        let request = json!({"action": "release-sticky-claim", "id": "db"});
        let plan = api.call("POST", "/api/v1/plans", &request)?;
        let path = format!("/api/v1/plans/{}", text(&plan["id"]));
        let confirmation = json!({"confirm": plan["confirm"], "acknowledge": [STAYS_BEHIND]});
        let reply = api.send("POST", &format!("{path}/apply"), &confirmation)?;
        if reply.status != 202 {
            return Ok(reply.json());
        }
        env.await_outcome(&plan, &["db"])
    };
    let claims = env.lab.sticky_claims()?;
    assert_mentions(release(&team)?, &["host-volume-"]);
    assert_eq!(env.lab.sticky_claims()?, claims);
    let run = release(&viewer(&env, &operator)?)?;
    assert_eq!(run["state"], "succeeded", "{run}");
    env.await_running_on("db", "n2")?;
    Ok(())
}
