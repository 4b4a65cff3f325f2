//! Errors that pass, such as an election or a broken proxy. What could not be read is unknown, and
//! never becomes another value.

use crate::support::*;

/// Opens `two-writers-possible` on `data` for a writer that only csiwatch's memory knows, and
/// leaves one entry in the audit log.
fn with_two_writers() -> Result<TestEnv> {
    let (env, holder) = TestEnv::with_database()?;
    env.lab
        .submit(&Job::consumer("other", "data").on("nowhere"))?;
    env.run_action("stop-job", "other", &[])?;
    env.lose_n1()?;
    env.lab.register(&Volume::new("unrelated", "disk"))?;
    wait_until("the claim to go", || Ok(env.lab.claims("data")?.is_empty()))?;
    env.lab.synthetic.sync_allocs("db")?;
    env.await_finding("two-writers-possible", "data")?;
    env.lab.synthetic.collect(&[holder])?;
    wait_until("it to be stored", || {
        Ok(env.stored_text()?.contains(r#""successor":["#))
    })?;
    Ok(env)
}

fn assert_nothing_is_forgotten(env: &TestEnv) -> Result<()> {
    assert_eq!(env.plan("stop-job", "db")?["allowed"], true);
    assert!(
        env.findings()?
            .iter()
            .any(|it| it["code"] == "two-writers-possible")
    );
    assert_eq!(env.get("audit")?["total"], 1);
    Ok(())
}

#[test]
fn a_failed_list_of_members_forgets_nothing_not_even_at_the_start() -> Result<()> {
    let mut env = with_two_writers()?;
    for (status, words) in [
        (500, "rpc error: EOF"),
        (403, "ACL token not found"),
        (404, "404 page not found"),
    ] {
        env.proxy
            .set([Effect::Answer(status, words.into()).on("/v1/agent/members")])?;
        assert_nothing_is_forgotten(&env)?;
        env.csiwatch.restart()?;
        env.get_until("summary", |it| it["stale"] == false)?;
        env.get_until("summary", |it| it["data_folder_error"].is_null())?;
        wait_until("actions", || Ok(env.plan("stop-job", "db").is_ok()))?;
        assert_nothing_is_forgotten(&env)?;
    }
    env.proxy.set([])?;
    assert_nothing_is_forgotten(&env)?;
    assert_eq!(env.get("summary")?["region"], "global");
    Ok(())
}

#[test]
fn all_is_back_when_the_address_leads_to_the_folders_own_cluster_again() -> Result<()> {
    let env = with_two_writers()?;
    env.proxy.set([Effect::Rewrite(
        r#""(ServerRegion|region)":"global""#.into(),
        r#""$1":"other""#.into(),
    )
    .on("/v1/agent/members")])?;
    assert_mentions(
        env.post("plans", json!({"action": "stop-job", "id": "db"}))?
            .body,
        &["another cluster"],
    );
    env.proxy.set([])?;
    wait_until("actions", || Ok(env.plan("stop-job", "db").is_ok()))?;
    assert_nothing_is_forgotten(&env)
}

#[test]
fn a_proxy_that_has_lost_its_route_deregisters_nothing() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    env.proxy
        .set([Effect::Answer(404, "404 page not found".into()).on("^GET /v1/volume/csi/")])?;
    env.lab.register(&Volume::new("new", "disk"))?;
    env.get_until("volumes/default/new", |it| it["health"] == "unknown")?;
    assert_eq!(env.get("saved/volumes")?["total"], 0);
    env.proxy.set([])?;
    env.await_healthy()
}

#[test]
fn a_write_that_nomad_answers_with_an_error_is_read_back() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let lost = Effect::AnswerAfter(
        500,
        "rpc error: leadership lost while committing log".into(),
    );
    env.proxy.set([lost.on("^DELETE ")])?;
    for (action, id) in [("stop-job", "db"), ("force-deregister-volume", "data")] {
        let run = env.run_action(action, id, &["db"])?;
        assert_eq!(run["progress"][0]["calls"][0]["status"], 500);
    }
    assert_eq!(env.proxy.writes().len(), 2);
    Ok(())
}

#[test]
fn a_memory_that_has_lost_a_writer_says_so_and_keeps_the_rest() -> Result<()> {
    let mut env = with_two_writers()?;
    env.csiwatch.terminate()?;
    let database = env.csiwatch.data_dir().join("csiwatch.db");
    let damage = |path: &str| {
        let statement = format!("UPDATE memory SET entry = json_set(entry, '{path}', 'damaged')");
        rusqlite::Connection::open(&database)?.execute(&statement, [])
    };
    damage("$.first_seen")?;
    env.csiwatch.restart()?;
    env.await_finding("two-writers-possible", "data")?;
    assert!(
        env.findings()?
            .iter()
            .all(|it| it["code"] != "writers-forgotten")
    );

    env.csiwatch.terminate()?;
    damage("$.lost_writers[0].writer")?;
    env.csiwatch.restart()?;
    env.await_finding("writers-forgotten", "disk")?;
    assert_ne!(env.get("volumes/default/data")?["health"], "healthy");
    assert_mentions(
        env.blockers_text("force-deregister-volume", "unrelated")?,
        &["writers-forgotten"],
    );
    assert_eq!(env.plan("stop-job", "db")?["allowed"], true);
    env.run_action("confirm-no-lost-writers", "disk", &[])?;
    env.await_cleared("writers-forgotten")?;
    env.run_action("force-deregister-volume", "unrelated", &[])?;
    Ok(())
}

#[test]
fn a_database_that_was_deleted_between_two_runs_has_forgotten_its_writers() -> Result<()> {
    let mut env = with_two_writers()?;
    env.csiwatch.terminate()?;
    std::fs::remove_file(env.csiwatch.data_dir().join("csiwatch.db"))?;
    for _ in 0..2 {
        env.csiwatch.restart()?;
        env.await_finding("writers-forgotten", "disk")?;
        env.csiwatch.terminate()?;
    }
    Ok(())
}

#[test]
fn the_next_address_is_used_when_one_fails_and_a_write_goes_to_only_one() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let first = Proxy::start(&env.lab.nomad.url)?;
    let second = env.proxy;
    let addresses = format!(
        "http://127.0.0.1:{}, {},{}",
        lab::free_port(),
        first.url,
        second.url
    );
    let csiwatch = Csiwatch::start(&["serve", "--address", &addresses], &[])?;
    let env = TestEnv {
        csiwatch,
        proxy: second,
        lab: env.lab,
    };
    env.await_healthy()?;
    first.set([Effect::AnswerAfter(503, "gone".into()).on("^DELETE ")])?;
    let plan = env.start_action("stop-job", "db")?;
    wait_until("the write", || Ok(!first.writes().is_empty()))?;
    first.set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    assert_eq!(env.await_outcome(&plan, &["db"])?["state"], "succeeded");
    assert_eq!((first.writes().len(), env.proxy.writes().len()), (1, 0));
    Ok(())
}

#[test]
fn restarting_each_of_three_servers_with_acls_forgets_nothing() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        servers: 3,
        ..Options::default()
    })?;
    lab.synthetic.add_nodes(&["n1"])?;
    lab.run(&Job::disk_nodes())?;
    lab.register(&Volume::new("data", "disk"))?;
    let token = lab.token.clone().unwrap();
    let mut csiwatch = Csiwatch::start(
        &["serve"],
        &[
            ("NOMAD_ADDR", &lab.server_urls().join(",")),
            ("NOMAD_TOKEN", &token),
        ],
    )?;
    csiwatch.api = csiwatch.api.with_header("x-nomad-token", &token);
    let env = TestEnv {
        csiwatch,
        proxy: Proxy::start(&lab.nomad.url)?,
        lab,
    };
    env.await_healthy()?;
    env.run_action("force-deregister-volume", "data", &[])?;
    for server in env.lab.server_names() {
        std::thread::scope(|scope| {
            let restart = scope.spawn(|| env.lab.restart_server(&server));
            while !restart.is_finished() {
                let reply = env.post("plans", json!({"action": "restore-volume", "id": "data"}))?;
                ensure!([200, 503].contains(&reply.status), "{}", reply.body);
            }
            restart.join().unwrap()
        })?;
    }
    env.await_healthy()?;
    assert_eq!(env.get("audit")?["total"], 1);
    env.run_action("restore-volume", "data", &[])?;
    Ok(())
}
