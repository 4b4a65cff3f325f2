use lab::Api;

use crate::world::*;

const READS_DEFAULT: &str = r#"namespace "default" { policy = "read" capabilities = ["csi-read-volume"] } node { policy = "read" } plugin { policy = "read" }"#;

/// Job `db` holds `data` on n1. In namespace `covert`, job `mole` holds `dossier` on n2.
/// csiwatch watches with the least policy.
fn two_tenants() -> Result<World> {
    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    lab.fleet.add_nodes(&["n1", "n2"])?;
    lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    lab.register(
        &Volume::new("data", "disk").with(json!({"Context": {"password": "kept-whole"}})),
    )?;
    lab.register(&Volume::new("dossier", "disk").in_namespace("covert"))?;
    lab.run(&Job::consumer("db", "data").on("n1"))?;
    lab.run(
        &Job::consumer("mole", "dossier")
            .in_namespace("covert")
            .on("n2"),
    )?;
    let token = lab.token_with(&policy(&[])?)?;
    let mut world = World::watching_as(lab, &token, "1s")?;
    world.csiwatch.api = viewer(&world, &policy(&["--operator"])?)?;
    world.all_well()?;
    Ok(world)
}

#[test]
fn nothing_is_shown_without_a_token_and_guessing_is_throttled() -> Result<()> {
    let world = two_tenants()?;
    let nobody = Api::new(&world.csiwatch.api.url);
    for path in [
        "/",
        "/volumes",
        "/plugins/disk",
        "/audit",
        "/embed",
        "/search?q=d",
        "/metrics",
        "/history/plugins/disk",
        "/api/v1/snapshot",
        "/nowhere",
        "/api/v1/summary",
        "/api/v1/events",
        "/api/v1/audit",
    ] {
        let reply = nobody.fetch(path)?;
        assert_eq!(reply.status, 401, "{path}");
        assert!(
            !reply.body.contains("disk-nodes") && !reply.body.contains("covert"),
            "{path}"
        );
    }
    let bearer = format!("Bearer {}", world.lab.token.as_ref().unwrap());
    assert_eq!(
        nobody
            .with_header("authorization", &bearer)
            .get("/api/v1/volumes")?["total"],
        2
    );

    let guess = |n: u32| {
        Ok(nobody
            .with_header("x-nomad-token", &format!("00000000-0000-0000-0000-{n:012}"))
            .fetch("/api/v1/summary")?
            .status)
    };
    assert_eq!(
        (0..12).map(guess).collect::<Result<Vec<_>>>()?,
        [[401; 10].as_slice(), &[429; 2]].concat()
    );
    assert_eq!(world.get("summary")?["health"], "healthy");
    Ok(())
}

#[test]
fn the_status_page_and_badges_exist_only_when_public_and_show_names_and_counts_alone() -> Result<()>
{
    let mut world = two_tenants()?;
    for path in ["/status", "/badge/disk.svg"] {
        let reply = world.csiwatch.api.fetch(path)?;
        assert!(
            reply.status == 404 && reply.body.contains("--public-status"),
            "{path}, even with a token"
        );
    }
    world.lose_n1()?;
    let environment = [
        ("NOMAD_ADDR", &*world.proxy.url),
        ("NOMAD_TOKEN", world.lab.token.as_ref().unwrap()),
    ];
    world.csiwatch = Csiwatch::start(&["--public-status", "--grace", "1s"], &environment)?;
    let fetch = |path| anyhow::Ok(world.csiwatch.api.fetch(path)?.body);
    wait_until("the verdict", || {
        Ok(fetch("/status")?.contains("Some storage is down"))
    })?;
    let shown = fetch("/status")? + &fetch("/badge/disk.svg")?;
    assert_mentions(&shown, &[">disk<", ">1/1<", "healthy 1/1"]);
    for word in [
        "covert",
        "dossier",
        "disk-nodes",
        ">data<",
        "n1",
        "claim",
        "127.0.0.1",
    ] {
        assert!(!shown.contains(word), "{word}");
    }
    assert_eq!(world.csiwatch.api.fetch("/metrics")?.status, 401);

    // Without the flag, a start during an outage must not show the history that the data folder has.
    let strip = "<path data-health";
    world
        .lab
        .fleet
        .fail(&world.lab.allocations("disk-nodes")?[1], "Exit Code: 1")?;
    wait_until("a strip", || Ok(fetch("/status")?.contains(strip)))?;
    world
        .proxy
        .set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    world.csiwatch.kill();
    let private = Csiwatch::start(
        &[
            "--data-dir",
            &world.csiwatch.data_dir().display().to_string(),
        ],
        &environment,
    )?;
    assert!(
        !private
            .api
            .fetch("/status?plugin=disk")?
            .body
            .contains(strip)
    );
    Ok(())
}

#[test]
fn a_viewer_sees_only_what_their_token_reads_and_guards_see_everything() -> Result<()> {
    let world = two_tenants()?;
    let (hidden_alloc, n2) = (
        world.lab.allocations("mole")?.remove(0),
        world.lab.node_id("n2")?,
    );
    world.lab.stop("db", false)?;
    world.lab.fleet.tend("db")?;
    let limited = viewer(&world, &READS_DEFAULT.replacen("read", "write", 1))?;
    let plan = |action: &str, id: &str| {
        limited.call(
            "POST",
            "/api/v1/plans",
            &json!({"action": action, "id": id}),
        )
    };
    let purge = plan("purge-job", "disk-nodes")?;
    assert_eq!(each(&purge["blockers"], "code"), ["last-instance"]);
    assert_mentions(&purge["blockers"], &["(a hidden volume)"]);
    let mut seen = vec![purge.to_string(), plan("drain-node", "n2")?.to_string()];

    // Findings, an audit entry and a saved spec in the other namespace, and an entry of ours that frees its claim.
    world
        .lab
        .fleet
        .fail(&world.lab.allocations("disk-nodes")?[1], "Exit Code: 1")?;
    world.lab.fleet.fail(&hidden_alloc, "Exit Code: 2")?;
    world.finding("claim-stale", "dossier")?;
    let mut paths = [
        "/",
        "/findings",
        "/plugins",
        "/plugins/disk",
        "/volumes",
        "/jobs",
        "/jobs/default/disk-nodes",
        "/allocations",
        "/nodes",
        "/audit",
    ]
    .map(String::from)
    .to_vec();
    paths.extend([
        format!("/nodes/{n2}"),
        format!("/history/nodes/{n2}"),
        "/history/plugins/disk".into(),
        "/search?q=o".into(),
    ]);
    world.until(&format!("history/nodes/{n2}"), |page| {
        page.to_string().contains("claim-stale")
    })?;
    let mute = json!({"finding": "node-plugin-down:disk", "reason": "none", "duration": "1h"});
    assert_eq!(
        limited.send("POST", "/api/v1/mutes", &mute)?.status,
        403,
        "it would mute what they cannot see"
    );
    assert_eq!(limited.fetch("/api/v1/snapshot")?.status, 403);
    assert_mentions(
        limited.fetch("/metrics")?.body,
        &[r#"csiwatch_claims{state="stale"} 0"#],
    );
    let mut look = || {
        for path in &paths {
            let json = if path == "/" { "/summary" } else { path };
            seen.extend([
                limited.fetch(path)?.body,
                limited.get(&format!("/api/v1{json}"))?.to_string(),
            ]);
        }
        anyhow::Ok(())
    };
    look()?;
    let ours = world.succeed("force-deregister-volume", "data", &[])?;
    assert_mentions(&ours["affected"], &["covert/dossier"]);
    let theirs = wait_for("the claim to go", || {
        let plan = world
            .post("plans", json!({"action": "force-deregister-volume", "namespace": "covert", "id": "dossier"}))?
            .json();
        ensure!(world.apply(&plan)?.status == 202);
        Ok(plan)
    })?;
    world.outcome(&theirs, &[])?;
    look()?;
    seen.push(
        limited
            .fetch(&format!("/plans/{}", text(&ours["id"])))?
            .body,
    );

    for word in [
        "covert",
        "dossier",
        "mole",
        &text(&hidden_alloc["ID"])[..8],
        "kept-whole",
    ] {
        assert_eq!(
            seen.iter().find(|output| output.contains(word)),
            None,
            "{word}"
        );
    }
    assert_eq!(
        (
            &limited.get("/api/v1/audit")?["total"],
            &world.get("audit")?["total"]
        ),
        (&json!(1), &json!(2))
    );
    assert_eq!(limited.get("/api/v1/summary")?["jobs"]["total"], 2);
    for path in [
        "/api/v1/jobs/covert/mole".into(),
        "/volumes/covert/dossier".into(),
        "/api/v1/history/volumes/covert/dossier".into(),
        format!("/api/v1/plans/{}", text(&theirs["id"])),
    ] {
        assert_eq!(limited.fetch(&path)?.status, 404, "{path}");
    }

    let jobs_only = viewer(
        &world,
        r#"namespace "default" { capabilities = ["list-jobs", "read-job"] }"#,
    )?;
    let totals = ["plugins", "nodes", "volumes", "jobs"]
        .map(|list| jobs_only.get(&format!("/api/v1/{list}")).unwrap()["total"].clone());
    assert_eq!(totals, [0, 0, 0, 2]);
    let sees_no_storage = viewer(&world, r#"node { policy = "read" }"#)?;
    assert_eq!(sees_no_storage.get("/api/v1/summary")?["health"], "unknown");
    Ok(())
}

#[test]
fn actions_run_with_the_viewers_token_and_the_least_policies_suffice() -> Result<()> {
    let world = two_tenants()?;
    let reader = viewer(&world, READS_DEFAULT)?;
    let theirs = reader.call(
        "POST",
        "/api/v1/plans",
        &json!({"action": "stop-job", "id": "db"}),
    )?;
    assert_eq!(
        world.apply(&theirs)?.status,
        403,
        "a plan belongs to whoever made it"
    );
    reader.call(
        "POST",
        &format!("/api/v1/plans/{}/apply", text(&theirs["id"])),
        &json!({"confirm": "db"}),
    )?;
    let refused = world.outcome(&theirs, &[])?;
    assert_mentions(&refused["outcome"], &["403"]);
    assert_eq!(world.lab.nomad.get("/v1/job/db")?["Stop"], false);

    // With a controller, a detach needs the placeholder's job too.
    world
        .lab
        .run(&Job::plugin("disk-controller", "disk", "controller").on("n2"))?;
    world.lose_n1()?;
    let mute = json!({"finding": "claim-stale:default:data", "reason": "none", "duration": "1h"});
    assert_mentions(
        reader.send("POST", "/api/v1/mutes", &mute)?.body,
        &["needs csi-write-volume"],
    );
    assert_eq!(world.post("mutes", mute)?.status, 200);
    let tenant = viewer(&world, r#"namespace "covert" { policy = "write" }"#)?;
    let blind = tenant.call(
        "POST",
        "/api/v1/plans",
        &json!({"action": "force-deregister-volume", "namespace": "covert", "id": "dossier"}),
    )?;
    assert!(
        each(&blind["blockers"], "code").contains(&"hidden-risk"),
        "nobody vouches for a holder that they cannot see"
    );
    world.lab.submit(&Job::consumer("db", "data"))?;
    let detached = world.succeed("detach-volume", "data", &["db"])?;
    assert_mentions(&detached["actor"], &["accessor", text(&detached["owner"])]);
    assert!(
        !detached["progress"].to_string().contains(r#""status":403"#),
        "{detached}"
    );
    world.succeed(
        "replace-allocation",
        text(&world.lab.running("db")?[0]["ID"]),
        &["db"],
    )?;
    world.succeed("stop-job", "db", &["db"])?;
    world.succeed("purge-job", "db", &[])?;
    world.succeed("force-deregister-volume", "data", &[])?;
    assert_eq!(
        reader.fetch("/api/v1/saved/volumes/default/data")?.status,
        403
    );
    assert_mentions(
        world
            .csiwatch
            .api
            .fetch("/api/v1/saved/volumes/default/data")?
            .body,
        &["kept-whole"],
    );

    world.lab.fleet.add_nodes(&["n3"])?;
    world.succeed("drain-node", "n3", &["disk-nodes"])?;
    world.succeed("enable-node", "n3", &[]).map(drop)
}

#[test]
fn a_button_is_enabled_and_a_colleagues_action_cancelled_only_with_the_right_to_write() -> Result<()>
{
    let world = two_tenants()?;
    let (reader, colleague) = (
        viewer(&world, READS_DEFAULT)?,
        viewer(&world, &policy(&["--operator"])?)?,
    );
    let node = format!("/nodes/{}", world.lab.node_id("n1")?);
    // Every action on a volume in use is blocked, whoever asks.
    world.lab.register(&Volume::new("spare", "disk"))?;
    wait_for("the spare volume", || {
        reader.get("/api/v1/volumes/default/spare")
    })?;
    for (path, right) in [
        ("/jobs/default/db", "submit-job"),
        ("/volumes/default/spare", "csi-write-volume"),
        (&node, "the node policy"),
    ] {
        let (theirs, ours) = (reader.fetch(path)?.body, colleague.fetch(path)?.body);
        assert!(
            theirs.contains(&format!("Your token lacks {right}"))
                && !theirs.contains(r#"action="/plans""#),
            "{path}"
        );
        assert!(
            !ours.contains("Your token lacks") && ours.contains(r#"action="/plans""#),
            "{path}"
        );
    }
    assert_eq!(
        world
            .lab
            .nomad
            .list("/v1/evaluations?job=00000000-0000-0000-0000-c51000000000")?,
        [Value::Null; 0]
    );

    let drain = world.start("drain-node", "n1")?;
    world.reach(&drain, "Move the consumers", &[])?;
    let cancel = |who: &Api| {
        anyhow::Ok(
            who.send(
                "POST",
                &format!("/api/v1/plans/{}/cancel", text(&drain["id"])),
                &json!({}),
            )?
            .status,
        )
    };
    assert_eq!([cancel(&reader)?, cancel(&colleague)?], [403, 202]);
    let run = world.outcome(&drain, &[])?;
    assert!(
        run["state"] == "cancelled"
            && text(&run["cancelled_by"]).contains("accessor")
            && run["cancelled_by"] != run["actor"],
        "{run}"
    );
    Ok(())
}

#[test]
fn a_revoked_token_loses_access_and_no_token_is_kept() -> Result<()> {
    let world = two_tenants()?;
    let secret = world.lab.token_with(READS_DEFAULT)?;
    let signed_in = Api::new(&world.csiwatch.api.url).send(
        "POST",
        "/sign-in",
        &json!(format!("token={secret}&next=//elsewhere.example")),
    )?;
    assert_eq!(signed_in.header("location"), "/");
    assert_mentions(
        signed_in.header("set-cookie"),
        &["HttpOnly", "SameSite=Lax"],
    );
    let browser = Api::new(&world.csiwatch.api.url).with_header(
        "cookie",
        signed_in.header("set-cookie").split(';').next().unwrap(),
    );
    let page = browser.fetch("/volumes")?;
    assert_eq!(page.status, 200);
    assert_mentions(
        page.header("content-security-policy"),
        &["default-src 'none'", "frame-ancestors 'none'"],
    );
    assert!(
        ![
            page.body,
            world.stored()?,
            world.csiwatch.log(),
            signed_in.header("set-cookie").into()
        ]
        .concat()
        .contains(&secret)
    );
    let wanted = json!({"action": "stop-job", "id": "db"});
    assert_eq!(
        browser.send("POST", "/api/v1/plans", &wanted)?.status,
        401,
        "a cookie alone cannot write"
    );

    let own = world
        .lab
        .nomad
        .with_header("X-Nomad-Token", &secret)
        .get("/v1/acl/token/self")?;
    world
        .lab
        .nomad
        .delete(&format!("/v1/acl/token/{}", text(&own["AccessorID"])))?;
    wait_until("the revocation", || {
        Ok(browser.fetch("/volumes")?.status == 401)
    })
}

#[test]
fn in_an_outage_a_viewer_keeps_the_last_view_and_nobody_new_gets_in() -> Result<()> {
    let world = two_tenants()?;
    let newcomer = viewer(&world, READS_DEFAULT)?;
    world
        .proxy
        .set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    world.until("summary", |summary| summary["stale"] == true)?;
    let asked = || {
        world
            .proxy
            .calls()
            .iter()
            .filter(|call| call.contains("/acl/token/self"))
            .count()
    };
    // Past the time for which a token's rights are kept.
    std::thread::sleep(std::time::Duration::from_secs(26));
    let before = asked();
    assert_eq!(world.get("volumes")?["total"], 2);
    assert!(asked() > before);
    assert_eq!(newcomer.fetch("/api/v1/volumes")?.status, 503);
    Ok(())
}

#[test]
fn a_blind_spot_of_the_watcher_is_shown_and_blocks_guards() -> Result<()> {
    let World { lab, .. } = two_tenants()?;
    let (half_blind, root) = (lab.token_with(READS_DEFAULT)?, lab.token.clone().unwrap());
    let mut world = World::watching_as(lab, &half_blind, "1s")?;
    world.csiwatch.api = world.csiwatch.api.with_header("x-nomad-token", &root);
    world.until("summary", |summary| {
        summary["health"] == "unknown" && summary["stale"] == false
    })?;
    assert_mentions(
        world.csiwatch.api.fetch("/")?.body,
        &["cannot see everything", "lacks read-job or csi-read-volume"],
    );
    assert!(
        each(&world.plan("stop-job", "disk-nodes")?["blockers"], "code").contains(&"unreadable")
    );
    assert_eq!(
        world.plan("stop-job", "db")?["allowed"],
        true,
        "a consumer may always be stopped"
    );
    Ok(())
}

#[test]
fn a_watcher_that_reads_jobs_but_cannot_list_them_knows_that_it_is_blind() -> Result<()> {
    let World { lab, .. } = two_tenants()?;
    let instances = lab.run(&Job::plugin("nfs-nodes", "nfs", "node").in_namespace("infra"))?;
    lab.fleet.fail(&instances[0], "Exit Code: 1")?;
    let infra = r#"namespace "infra" { capabilities = ["read-job", "csi-list-volume", "csi-read-volume"] }"#;
    let token = lab.token_with(&format!("{}\n{infra}", policy(&[])?))?;
    let mut check = Csiwatch::bare()?;
    check
        .envs([("NOMAD_ADDR", &lab.nomad.url), ("NOMAD_TOKEN", &token)])
        .args(["check", "--json", "--grace", "0"]);
    let ran = Ran::from(check.output()?);
    assert_eq!(ran.code, 3, "{}", ran.out);
    assert_mentions(&ran.json()["gaps"], &["Namespace infra", "lacks list-jobs"]);
    assert_eq!(
        (
            &ran.json()["plugins"][0]["id"],
            &ran.json()["plugins"][0]["health"]
        ),
        (&json!("nfs"), &json!("unknown"))
    );
    assert!(!each(&ran.json()["findings"], "code").contains(&"job-ghost"));
    Ok(())
}

#[test]
fn a_reader_cannot_vouch_for_a_writer() -> Result<()> {
    let world = two_tenants()?;
    world.lose_n1()?;
    world
        .lab
        .register(&Volume::new("wakes-the-reaper", "disk"))?;
    let reader = viewer(&world, READS_DEFAULT)?;
    let plan = wait_for("a lost writer", || {
        let plan = reader.call(
            "POST",
            "/api/v1/plans",
            &json!({"action": "confirm-stopped", "id": "data"}),
        )?;
        ensure!(plan["allowed"] == true, "{plan}");
        Ok(plan)
    })?;
    let word = json!({"confirm": "data", "acknowledge": ["holder-has-stopped"]});
    let refused = reader.send(
        "POST",
        &format!("/api/v1/plans/{}/apply", text(&plan["id"])),
        &word,
    )?;
    assert_eq!(refused.status, 403);
    assert_mentions(refused.body, &["needs csi-write-volume"]);
    world.succeed("confirm-stopped", "data", &[]).map(drop)
}

#[test]
fn a_dead_or_mistyped_token_is_blamed_on_itself_and_a_sign_out_ends_every_copy() -> Result<()> {
    let mut world = two_tenants()?;
    let (nobody, secret) = (
        Api::new(&world.csiwatch.api.url),
        world.lab.token_with(READS_DEFAULT)?,
    );
    let status_with = |token: &str| {
        anyhow::Ok(
            nobody
                .with_header("x-nomad-token", token)
                .fetch("/api/v1/summary")?
                .status,
        )
    };
    for typed in [
        "hunter2",
        &secret[1..],
        &format!("{secret}0"),
        "a.b.c",
        "eyJh.eyJi.c2ln",
    ] {
        assert_eq!(status_with(typed)?, 401, "{typed}");
    }
    for _ in 0..40 {
        assert_eq!(status_with("00000000-0000-0000-0000-000000000001")?, 401);
    }
    assert_eq!(status_with(&world.lab.token_with(READS_DEFAULT)?)?, 200);

    let sign_in = || {
        let reply = nobody.send("POST", "/sign-in", &json!(format!("token={secret}")))?;
        anyhow::Ok(nobody.with_header(
            "cookie",
            reply.header("set-cookie").split(';').next().unwrap(),
        ))
    };
    let (copy, elsewhere) = (sign_in()?, sign_in()?);
    assert_eq!(copy.fetch("/volumes")?.status, 200);
    copy.send("POST", "/sign-out", &json!(""))?;
    assert_eq!(copy.fetch("/volumes")?.status, 401);
    world.csiwatch.restart()?;
    world.all_well()?;
    assert_eq!(
        [
            copy.fetch("/volumes")?.status,
            elsewhere.fetch("/volumes")?.status
        ],
        [401, 200]
    );
    Ok(())
}

#[test]
fn a_viewer_is_told_what_is_hidden_and_which_right_shows_it() -> Result<()> {
    let world = two_tenants()?;
    let nodes_only = viewer(&world, r#"node { policy = "read" }"#)?;
    assert_mentions(
        nodes_only.fetch("/")?.body,
        &["Storage is hidden from you", "the plugin policy read"],
    );
    assert_mentions(
        nodes_only.fetch("/volumes")?.body,
        &["your token needs csi-read-volume"],
    );
    let tenant = viewer(&world, r#"namespace "default" { policy = "write" }"#)?;
    world
        .lab
        .fleet
        .fail(&world.lab.allocations("db")?[0], "Exit Code: 1")?;
    world.finding("claim-stale", "data")?;
    let mute = json!({"finding": "claim-stale:default:data", "reason": "none", "duration": "1h"});
    assert_mentions(
        tenant.send("POST", "/api/v1/mutes", &mute)?.body,
        &["needs the plugin policy read"],
    );
    Ok(())
}
