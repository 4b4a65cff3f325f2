//! What viewers may see and do when Nomad has ACLs.

use anyhow::Context;
use lab::Api;

use crate::support::*;

const READS_DEFAULT: &str = r#"namespace "default" { policy = "read" capabilities = ["csi-read-volume"] } node { policy = "read" } plugin { policy = "read" }"#;

/// Job `db` holds `data` on n1. In namespace `covert`, job `mole` holds `dossier` on n2.
/// csiwatch watches with the least policy.
fn two_tenants() -> Result<TestEnv> {
    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    lab.synthetic.add_nodes(&["n1", "n2"])?;
    lab.run(&Job::disk_nodes())?;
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
    let mut env = TestEnv::watching_as(lab, &token, "1s")?;
    env.csiwatch.api = viewer(&env, &policy(&["--operator"])?)?;
    env.await_healthy()?;
    Ok(env)
}

#[test]
fn nothing_is_shown_without_a_token_and_guessing_is_throttled() -> Result<()> {
    let env = two_tenants()?;
    let nobody = Api::new(&env.csiwatch.api.url);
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
    let bearer = format!("Bearer {}", env.lab.token.as_ref().unwrap());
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
    assert_eq!(env.get("summary")?["health"], "healthy");
    Ok(())
}

#[test]
fn the_status_page_and_badges_exist_only_when_public_and_show_names_and_counts_alone() -> Result<()>
{
    let mut env = two_tenants()?;
    for path in ["/status", "/badge/disk.svg"] {
        let reply = env.csiwatch.api.fetch(path)?;
        assert!(
            reply.status == 404 && reply.body.contains("--public-status"),
            "{path}, even with a token"
        );
    }
    env.lose_n1()?;
    let environment = [
        ("NOMAD_ADDR", &*env.proxy.url),
        ("NOMAD_TOKEN", env.lab.token.as_ref().unwrap()),
    ];
    env.csiwatch = Csiwatch::start(&["--public-status", "--grace", "1s"], &environment)?;
    let fetch = |path| anyhow::Ok(env.page(path)?);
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
    assert_eq!(env.csiwatch.api.fetch("/metrics")?.status, 401);

    // Without the flag, a start during an outage must not show the history that the data folder
    // has.
    let strip = "<path data-health";
    env.lab
        .synthetic
        .fail(&env.lab.allocations("disk-nodes")?[1], "Exit Code: 1")?;
    wait_until("a strip", || Ok(fetch("/status")?.contains(strip)))?;
    env.proxy
        .set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    env.csiwatch.kill();
    let private = Csiwatch::start(
        &["--data-dir", &env.csiwatch.data_dir().display().to_string()],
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
    let env = two_tenants()?;
    let hidden_alloc = env.lab.allocations("mole")?.remove(0);
    let n2 = env.lab.node_id("n2")?;
    env.lab.stop("db", false)?;
    env.lab.synthetic.sync_allocs("db")?;
    let limited = viewer(&env, &READS_DEFAULT.replacen("read", "write", 1))?;
    let plan = |action: &str, id: &str| {
        limited.call(
            "POST",
            "/api/v1/plans",
            &json!({"action": action, "id": id}),
        )
    };
    let purge = plan("purge-job", "disk-nodes")?;
    assert_eq!(pluck(&purge["blockers"], "code"), ["last-instance"]);
    assert_mentions(&purge["blockers"], &["(a hidden volume)"]);
    let mut seen = vec![purge.to_string(), plan("drain-node", "n2")?.to_string()];

    // The other namespace gets findings, an audit entry and a saved spec. An action in our
    // namespace also frees its claim, and so names it in our audit log.
    env.lab
        .synthetic
        .fail(&env.lab.allocations("disk-nodes")?[1], "Exit Code: 1")?;
    env.lab.synthetic.fail(&hidden_alloc, "Exit Code: 2")?;
    env.await_finding("claim-stale", "dossier")?;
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
    env.get_until(&format!("history/nodes/{n2}"), |page| {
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
    let mut view_every_path = || {
        for path in &paths {
            let json = if path == "/" { "/summary" } else { path };
            seen.extend([
                limited.fetch(path)?.body,
                limited.get(&format!("/api/v1{json}"))?.to_string(),
            ]);
        }
        anyhow::Ok(())
    };
    view_every_path()?;
    let ours = env.run_action("force-deregister-volume", "data", &[])?;
    assert_mentions(&ours["affected"], &["covert/dossier"]);
    let theirs = wait_for("the claim to go", || {
        let plan = env
            .post(
                "plans",
                json!({
                    "action": "force-deregister-volume",
                    "namespace": "covert",
                    "id": "dossier",
                }),
            )?
            .json();
        ensure!(env.apply(&plan)?.status == 202);
        Ok(plan)
    })?;
    env.await_outcome(&theirs, &[])?;
    view_every_path()?;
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
            &env.get("audit")?["total"]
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
        &env,
        r#"namespace "default" { capabilities = ["list-jobs", "read-job"] }"#,
    )?;
    let totals = ["plugins", "nodes", "volumes", "jobs"]
        .map(|list| jobs_only.get(&format!("/api/v1/{list}")).unwrap()["total"].clone());
    assert_eq!(totals, [0, 0, 0, 2]);
    let sees_no_storage = viewer(&env, r#"node { policy = "read" }"#)?;
    assert_eq!(sees_no_storage.get("/api/v1/summary")?["health"], "unknown");
    Ok(())
}

#[test]
fn actions_run_with_the_viewers_token_and_the_least_policies_suffice() -> Result<()> {
    let env = two_tenants()?;
    let reader = viewer(&env, READS_DEFAULT)?;
    let theirs = reader.call(
        "POST",
        "/api/v1/plans",
        &json!({"action": "stop-job", "id": "db"}),
    )?;
    assert_eq!(
        env.apply(&theirs)?.status,
        403,
        "a plan belongs to whoever made it"
    );
    reader.call(
        "POST",
        &format!("/api/v1/plans/{}/apply", text(&theirs["id"])),
        &json!({"confirm": "db"}),
    )?;
    let refused = env.await_outcome(&theirs, &[])?;
    assert_mentions(&refused["outcome"], &["403"]);
    assert_eq!(env.lab.nomad.get("/v1/job/db")?["Stop"], false);

    // With a controller, a detach needs the placeholder's job too.
    env.lab.run(&Job::disk_controller().on("n2"))?;
    env.lose_n1()?;
    let mute = json!({"finding": "claim-stale:default:data", "reason": "none", "duration": "1h"});
    assert_mentions(
        reader.send("POST", "/api/v1/mutes", &mute)?.body,
        &["needs csi-write-volume"],
    );
    assert_eq!(env.post("mutes", mute)?.status, 200);
    let tenant = viewer(&env, r#"namespace "covert" { policy = "write" }"#)?;
    let blind = tenant.call(
        "POST",
        "/api/v1/plans",
        &json!({"action": "force-deregister-volume", "namespace": "covert", "id": "dossier"}),
    )?;
    assert!(
        pluck(&blind["blockers"], "code").contains(&"hidden-risk"),
        "nobody vouches for a holder that they cannot see"
    );
    env.lab.submit(&Job::consumer("db", "data"))?;
    let detached = env.run_action("detach-volume", "data", &["db"])?;
    assert_mentions(&detached["actor"], &["accessor", text(&detached["owner"])]);
    for step in detached["progress"].as_array().unwrap() {
        for call in step["calls"].as_array().unwrap() {
            assert_ne!(call["status"], 403, "{call}");
        }
    }
    env.run_action(
        "replace-allocation",
        text(&env.lab.running("db")?[0]["ID"]),
        &["db"],
    )?;
    env.run_action("stop-job", "db", &["db"])?;
    env.run_action("purge-job", "db", &[])?;
    env.run_action("force-deregister-volume", "data", &[])?;
    assert_eq!(
        reader.fetch("/api/v1/saved/volumes/default/data")?.status,
        403
    );
    assert_mentions(
        env.page("/api/v1/saved/volumes/default/data")?,
        &["kept-whole"],
    );

    env.lab.synthetic.add_nodes(&["n3"])?;
    env.run_action("drain-node", "n3", &["disk-nodes"])?;
    env.run_action("enable-node", "n3", &[])?;
    Ok(())
}

#[test]
fn a_button_is_enabled_and_a_colleagues_action_cancelled_only_with_the_right_to_write() -> Result<()>
{
    let env = two_tenants()?;
    let reader = viewer(&env, READS_DEFAULT)?;
    let colleague = viewer(&env, &policy(&["--operator"])?)?;
    let node = format!("/nodes/{}", env.lab.node_id("n1")?);
    // Every action on a volume in use is blocked, whoever asks.
    env.lab.register(&Volume::new("spare", "disk"))?;
    wait_for("the spare volume", || {
        reader.get("/api/v1/volumes/default/spare")
    })?;
    for (path, right) in [
        ("/jobs/default/db", "submit-job"),
        ("/volumes/default/spare", "csi-write-volume"),
        (&node, "the node policy"),
    ] {
        let theirs = reader.fetch(path)?.body;
        let ours = colleague.fetch(path)?.body;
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
        env.lab
            .nomad
            .list("/v1/evaluations?job=00000000-0000-0000-0000-c51000000000")?,
        [Value::Null; 0]
    );

    let drain = env.start_action("drain-node", "n1")?;
    env.await_step(&drain, "Move the consumers", &[])?;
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
    let run = env.await_outcome(&drain, &[])?;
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
    let env = two_tenants()?;
    let secret = env.lab.token_with(READS_DEFAULT)?;
    let signed_in = Api::new(&env.csiwatch.api.url).send(
        "POST",
        "/sign-in",
        &json!(format!("token={secret}&next=//elsewhere.example")),
    )?;
    assert_eq!(signed_in.header("location"), "/");
    assert_mentions(
        signed_in.header("set-cookie"),
        &["HttpOnly", "SameSite=Lax"],
    );
    let browser = Api::new(&env.csiwatch.api.url).with_header(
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
            env.stored_text()?,
            env.csiwatch.log(),
            signed_in.header("set-cookie").into()
        ]
        .concat()
        .contains(&secret)
    );
    let behind_a_proxy = browser.with_header("authorization", "Bearer of.the.proxy");
    assert_eq!(behind_a_proxy.fetch("/volumes")?.status, 200);
    let wanted = json!({"action": "stop-job", "id": "db"});
    assert_eq!(
        browser.send("POST", "/api/v1/plans", &wanted)?.status,
        401,
        "a cookie alone cannot write"
    );

    let own = env
        .lab
        .nomad
        .with_header("X-Nomad-Token", &secret)
        .get("/v1/acl/token/self")?;
    env.lab
        .nomad
        .delete(&format!("/v1/acl/token/{}", text(&own["AccessorID"])))?;
    wait_until("the revocation", || {
        Ok(browser.fetch("/volumes")?.status == 401)
    })
}

#[test]
fn in_an_outage_a_viewer_keeps_the_last_view_and_nobody_new_gets_in() -> Result<()> {
    let env = two_tenants()?;
    let token = env.lab.token_with(&policy(&[])?)?;
    let signed_in = env.csiwatch.api.with_header("x-nomad-token", &token);
    signed_in.get("/api/v1/volumes")?;
    let newcomer = viewer(&env, READS_DEFAULT)?;
    env.proxy
        .set([Effect::Answer(500, "No cluster leader".into()).on(".")])?;
    env.get_until("summary", |summary| summary["stale"] == true)?;
    // csiwatch remembers a token's rights for 25 seconds. The view must outlast its failure to
    // check them again.
    let calls_before = env.proxy.calls_with_token(&token).len();
    wait_until("the token to be checked again", || {
        let volumes = signed_in.fetch("/api/v1/volumes")?;
        assert_eq!(volumes.json()["total"], 2, "{}", volumes.body);
        Ok(env.proxy.calls_with_token(&token).len() > calls_before)
    })?;
    assert_eq!(newcomer.fetch("/api/v1/volumes")?.status, 503);
    let saved = signed_in.fetch("/api/v1/saved/volumes/default/data")?;
    assert_eq!(saved.status, 503, "{}", saved.body);
    Ok(())
}

#[test]
fn a_slow_check_of_a_token_is_made_once_and_renews_its_rights() -> Result<()> {
    let env = two_tenants()?;
    let token = env.lab.token_with(READS_DEFAULT)?;
    let reader = env.csiwatch.api.with_header("x-nomad-token", &token);
    let read_and_count_checks = || {
        reader.get("/api/v1/volumes")?;
        let calls = env.proxy.calls_with_token(&token);
        anyhow::Ok(calls.iter().filter(|it| it.contains("token/self")).count())
    };
    let before = read_and_count_checks()?;
    // A request waits two seconds for the check.
    env.proxy
        .set([Effect::Delay(3_000).on("GET /v1/acl/token/self")])?;
    wait_until("the next check", || Ok(read_and_count_checks()? > before))?;
    for _ in 0..4 {
        assert_eq!(read_and_count_checks()?, before + 1);
    }
    Ok(())
}

#[test]
fn a_session_from_the_start_up_link_does_not_gain_the_rights_of_a_later_token() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    let file = lab.folder().join("token");
    std::fs::write(&file, lab.token_with(&policy(&[])?)?)?;
    let flags = ["--token-file", file.to_str().unwrap()];
    let mut csiwatch = Csiwatch::watch(&lab.nomad.url, &flags)?;
    let link = wait_for("the link", || {
        let log = csiwatch.log();
        let start = log.find("/sign-in?code=").context("no link")?;
        Ok(log[start..].split_whitespace().next().unwrap().to_owned())
    })?;
    let signed_in = csiwatch.api.fetch(&link)?;
    let cookie = signed_in.header("set-cookie").split(';').next().unwrap();
    let browser = csiwatch.api.with_header("cookie", cookie);

    let management = lab.token.as_ref().unwrap();
    std::fs::write(&file, management)?;
    csiwatch.restart()?;
    let manager = csiwatch.api.with_header("x-nomad-token", management);
    wait_for("a snapshot", || manager.get("/api/v1/snapshot"))?;
    assert_eq!(browser.fetch("/api/v1/volumes")?.status, 200);
    assert_eq!(browser.fetch("/api/v1/snapshot")?.status, 403);
    Ok(())
}

#[test]
fn a_blind_spot_of_the_watcher_is_shown_and_blocks_guards() -> Result<()> {
    let TestEnv { lab, .. } = two_tenants()?;
    let half_blind = lab.token_with(READS_DEFAULT)?;
    let root = lab.token.clone().unwrap();
    let mut env = TestEnv::watching_as(lab, &half_blind, "1s")?;
    env.csiwatch.api = env.csiwatch.api.with_header("x-nomad-token", &root);
    env.get_until("summary", |summary| {
        summary["health"] == "unknown" && summary["stale"] == false
    })?;
    assert_mentions(
        env.page("/")?,
        &["cannot see everything", "lacks read-job or csi-read-volume"],
    );
    assert!(
        pluck(&env.plan("stop-job", "disk-nodes")?["blockers"], "code").contains(&"unreadable")
    );
    assert_eq!(
        env.plan("stop-job", "db")?["allowed"],
        true,
        "a consumer may always be stopped"
    );
    Ok(())
}

#[test]
fn a_watcher_that_reads_jobs_but_cannot_list_them_knows_that_it_is_blind() -> Result<()> {
    let TestEnv { lab, .. } = two_tenants()?;
    let instances = lab.run(&Job::plugin("nfs-nodes", "nfs", "node").in_namespace("infra"))?;
    lab.synthetic.fail(&instances[0], "Exit Code: 1")?;
    let infra = r#"namespace "infra" { capabilities = ["read-job", "csi-list-volume", "csi-read-volume"] }"#;
    let token = lab.token_with(&format!("{}\n{infra}", policy(&[])?))?;
    let mut check = Csiwatch::bare()?;
    check
        .envs([("NOMAD_ADDR", &lab.nomad.url), ("NOMAD_TOKEN", &token)])
        .args(["check", "--json", "--grace", "0"]);
    let output = CommandOutput::from(check.output()?);
    assert_eq!(output.code, 3, "{}", output.out);
    assert_mentions(
        &output.json()["gaps"],
        &["Namespace infra", "lacks list-jobs"],
    );
    assert_eq!(
        (
            &output.json()["plugins"][0]["id"],
            &output.json()["plugins"][0]["health"]
        ),
        (&json!("nfs"), &json!("unknown"))
    );
    assert!(!pluck(&output.json()["findings"], "code").contains(&"job-ghost"));
    Ok(())
}

#[test]
fn a_reader_cannot_vouch_for_a_writer() -> Result<()> {
    let env = two_tenants()?;
    env.lose_n1()?;
    env.lab.register(&Volume::new("wakes-the-reaper", "disk"))?;
    let reader = viewer(&env, READS_DEFAULT)?;
    let plan = wait_for("a lost writer", || {
        let plan = reader.call(
            "POST",
            "/api/v1/plans",
            &json!({"action": "confirm-stopped", "id": "data"}),
        )?;
        ensure!(plan["allowed"] == true, "{plan}");
        Ok(plan)
    })?;
    let confirmation = json!({"confirm": "data", "acknowledge": ["holder-has-stopped"]});
    let refused = reader.send(
        "POST",
        &format!("/api/v1/plans/{}/apply", text(&plan["id"])),
        &confirmation,
    )?;
    assert_eq!(refused.status, 403);
    assert_mentions(refused.body, &["needs csi-write-volume"]);
    env.run_action("confirm-stopped", "data", &[])?;
    Ok(())
}

#[test]
fn a_dead_or_mistyped_token_is_blamed_on_itself_and_a_sign_out_ends_every_copy() -> Result<()> {
    let mut env = two_tenants()?;
    let nobody = Api::new(&env.csiwatch.api.url);
    let secret = env.lab.token_with(READS_DEFAULT)?;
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
    assert_eq!(status_with(&env.lab.token_with(READS_DEFAULT)?)?, 200);

    let sign_in = || {
        let reply = nobody.send("POST", "/sign-in", &json!(format!("token={secret}")))?;
        anyhow::Ok(nobody.with_header(
            "cookie",
            reply.header("set-cookie").split(';').next().unwrap(),
        ))
    };
    let copy = sign_in()?;
    let elsewhere = sign_in()?;
    assert_eq!(copy.fetch("/volumes")?.status, 200);
    copy.send("POST", "/sign-out", &json!(""))?;
    assert_eq!(copy.fetch("/volumes")?.status, 401);
    env.csiwatch.restart()?;
    env.await_healthy()?;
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
    let env = two_tenants()?;
    let nodes_only = viewer(&env, r#"node { policy = "read" }"#)?;
    assert_mentions(
        nodes_only.fetch("/")?.body,
        &["Storage is hidden from you", "the plugin policy read"],
    );
    assert_mentions(
        nodes_only.fetch("/volumes")?.body,
        &["your token needs csi-read-volume"],
    );
    let tenant = viewer(&env, r#"namespace "default" { policy = "write" }"#)?;
    env.lab
        .synthetic
        .fail(&env.lab.allocations("db")?[0], "Exit Code: 1")?;
    env.await_finding("claim-stale", "data")?;
    let mute = json!({"finding": "claim-stale:default:data", "reason": "none", "duration": "1h"});
    assert_mentions(
        tenant.send("POST", "/api/v1/mutes", &mute)?.body,
        &["needs the plugin policy read"],
    );
    Ok(())
}
