//! What could not be read is unknown, and never another value.

use crate::world::*;

/// With `two-writers-possible` open on `data` for a writer that only the memory knows, and one entry in the audit log.
fn with_two_writers() -> Result<World> {
    let (world, holder) = World::with_database(false)?;
    world
        .lab
        .submit(&Job::consumer("other", "data").on("nowhere"))?;
    world.succeed("stop-job", "other", &[])?;
    world.lose_n1()?;
    world.lab.register(&Volume::new("unrelated", "disk"))?;
    wait_until("the claim to go", || {
        Ok(world.lab.claims("data")?.is_empty())
    })?;
    world.lab.fleet.tend("db")?;
    world.finding("two-writers-possible", "data")?;
    world.lab.fleet.collect(&[holder])?;
    wait_until("it to be stored", || {
        Ok(world.stored()?.contains(r#""successor":["#))
    })?;
    Ok(world)
}

fn assert_nothing_is_forgotten(world: &World) -> Result<()> {
    assert_eq!(world.plan("stop-job", "db")?["allowed"], true);
    assert!(
        world
            .findings()?
            .iter()
            .any(|it| it["code"] == "two-writers-possible")
    );
    assert_eq!(world.get("audit")?["total"], 1);
    Ok(())
}

#[test]
fn a_failed_list_of_members_forgets_nothing_not_even_at_the_start() -> Result<()> {
    let mut world = with_two_writers()?;
    for (status, words) in [
        (500, "rpc error: EOF"),
        (403, "ACL token not found"),
        (404, "404 page not found"),
    ] {
        world
            .proxy
            .set([Effect::Answer(status, words.into()).on("/v1/agent/members")])?;
        assert_nothing_is_forgotten(&world)?;
        world.csiwatch.restart()?;
        world.until("summary", |it| it["stale"] == false)?;
        world.until("summary", |it| it["data_folder_error"].is_null())?;
        wait_until("actions", || Ok(world.plan("stop-job", "db").is_ok()))?;
        assert_nothing_is_forgotten(&world)?;
    }
    world.proxy.set([])?;
    assert_nothing_is_forgotten(&world)?;
    assert_eq!(world.get("summary")?["region"], "global");
    Ok(())
}

#[test]
fn all_is_back_when_the_address_leads_to_the_folders_own_cluster_again() -> Result<()> {
    let world = with_two_writers()?;
    world.proxy.set([Effect::Rewrite(
        r#""(ServerRegion|region)":"global""#.into(),
        r#""$1":"other""#.into(),
    )
    .on("/v1/agent/members")])?;
    assert_mentions(
        world
            .post("plans", json!({"action": "stop-job", "id": "db"}))?
            .body,
        &["another cluster"],
    );
    world.proxy.set([])?;
    wait_until("actions", || Ok(world.plan("stop-job", "db").is_ok()))?;
    assert_nothing_is_forgotten(&world)
}

#[test]
fn a_proxy_that_has_lost_its_route_deregisters_nothing() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    world
        .proxy
        .set([Effect::Answer(404, "404 page not found".into()).on("^GET /v1/volume/csi/")])?;
    world.lab.register(&Volume::new("new", "disk"))?;
    world.until("volumes/default/new", |it| it["health"] == "unknown")?;
    assert_eq!(world.get("saved/volumes")?["total"], 0);
    world.proxy.set([])?;
    world.all_well()
}

#[test]
fn a_write_that_nomad_answers_with_an_error_is_read_back() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    let lost = Effect::AnswerAfter(
        500,
        "rpc error: leadership lost while committing log".into(),
    );
    world.proxy.set([lost.on("^DELETE ")])?;
    for (action, id) in [("stop-job", "db"), ("force-deregister-volume", "data")] {
        let run = world.succeed(action, id, &["db"])?;
        assert_eq!(run["progress"][0]["calls"][0]["status"], 500);
    }
    assert_eq!(world.proxy.writes().len(), 2);
    Ok(())
}

#[test]
fn a_memory_that_has_lost_a_writer_says_so_and_keeps_the_rest() -> Result<()> {
    let mut world = with_two_writers()?;
    world.csiwatch.terminate()?;
    let database = world.csiwatch.data_dir().join("csiwatch.db");
    let damage = |path: &str| {
        let statement = format!("UPDATE memory SET entry = json_set(entry, '{path}', 'damaged')");
        rusqlite::Connection::open(&database)?.execute(&statement, [])
    };
    damage("$.first_seen")?;
    world.csiwatch.restart()?;
    world.finding("two-writers-possible", "data")?;
    assert!(
        world
            .findings()?
            .iter()
            .all(|it| it["code"] != "writers-forgotten")
    );

    world.csiwatch.terminate()?;
    damage("$.lost_writers[0].writer")?;
    world.csiwatch.restart()?;
    world.finding("writers-forgotten", "disk")?;
    assert_ne!(world.get("volumes/default/data")?["health"], "healthy");
    assert_mentions(
        world.blockers("force-deregister-volume", "unrelated")?,
        &["writers-forgotten"],
    );
    assert_eq!(world.plan("stop-job", "db")?["allowed"], true);
    world.succeed("confirm-no-lost-writers", "disk", &[])?;
    world.cleared("writers-forgotten")?;
    world
        .succeed("force-deregister-volume", "unrelated", &[])
        .map(drop)
}

#[test]
fn the_next_address_is_used_when_one_fails_and_a_write_goes_to_only_one() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    let (first, second) = (Proxy::start(&world.lab.nomad.url)?, world.proxy);
    let addresses = format!(
        "http://127.0.0.1:{}, {},{}",
        lab::free_port(),
        first.url,
        second.url
    );
    let csiwatch = Csiwatch::start(&["serve", "--address", &addresses], &[])?;
    let world = World {
        csiwatch,
        proxy: second,
        lab: world.lab,
    };
    world.all_well()?;
    first.set([Effect::AnswerAfter(503, "gone".into()).on("^DELETE ")])?;
    let plan = world.start("stop-job", "db")?;
    wait_until("the write", || Ok(!first.writes().is_empty()))?;
    first.set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    assert_eq!(world.outcome(&plan, &["db"])?["state"], "succeeded");
    assert_eq!((first.writes().len(), world.proxy.writes().len()), (1, 0));
    Ok(())
}

#[test]
fn restarting_each_of_three_servers_with_acls_forgets_nothing() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        servers: 3,
        ..Options::default()
    })?;
    lab.fleet.add_nodes(&["n1"])?;
    lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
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
    let world = World {
        csiwatch,
        proxy: Proxy::start(&lab.nomad.url)?,
        lab,
    };
    world.all_well()?;
    world.succeed("force-deregister-volume", "data", &[])?;
    for server in world.lab.server_names() {
        std::thread::scope(|scope| {
            let restart = scope.spawn(|| world.lab.restart_server(&server));
            while !restart.is_finished() {
                let reply =
                    world.post("plans", json!({"action": "restore-volume", "id": "data"}))?;
                ensure!([200, 503].contains(&reply.status), "{}", reply.body);
            }
            restart.join().unwrap()
        })?;
    }
    world.all_well()?;
    assert_eq!(world.get("audit")?["total"], 1);
    world.succeed("restore-volume", "data", &[]).map(drop)
}
