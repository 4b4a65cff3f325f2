//! `grow-volume` and `volume-not-grown`, on real disks. They have XFS, because growing a mounted
//! ext4 needs a right that some containers withhold.

use std::fs;
use std::time::Duration;

use lab::{Capability, FileSystem, MIB, SECRET};

use super::run_all;
use crate::on_nomad::crashes::crash_with;
use crate::support::*;

const EXPAND: &str = "ControllerExpandVolume";
/// What `df` shows less than the disk has: the log of XFS.
const LOG: u64 = 64 * MIB;

/// With a long `provider_interval`, only an action's own questions reach the provider. Returns `None`
/// on a Nomad that cannot grow a volume.
fn start(provider_interval: &str) -> Result<Option<TestEnv>> {
    let lab = Cluster::real(&["n1"])?;
    if lab.options.minor_version() < 6 {
        return Ok(None);
    }
    let proxy = Proxy::start(&lab.nomad.url)?;
    let environment = [
        ("NOMAD_ADDR", &*proxy.url),
        ("CSIWATCH_PROBE_SECRET", lab::PROBE_SECRET),
    ];
    let csiwatch = Csiwatch::start(
        &["--grace", "1s", "--provider-interval", provider_interval],
        &environment,
    )?;
    let env = TestEnv {
        csiwatch,
        proxy,
        lab,
    };
    env.lab.provider("disk").offer(&[
        Capability::Create,
        Capability::ListDisks,
        Capability::Expand,
    ])?;
    run_all(
        &env.lab,
        &[
            Job::disk_nodes().mounting(FileSystem::Xfs),
            Job::disk_controller(),
        ],
    )?;
    Ok(Some(env))
}

/// Makes a volume of 300 MiB, and runs a job of the same ID on it.
fn mount(env: &TestEnv, volume: &Volume) -> Result<()> {
    env.lab.create(volume, 300 * MIB)?;
    env.lab.run(&Job::consumer(&volume.id, &volume.id))?;
    env.get_until(&format!("volumes/default/{}", volume.id), |it| {
        it["usage"].is_object()
    })?;
    Ok(())
}

fn grow(env: &TestEnv, id: &str, size: &str) -> Result<Value> {
    env.await_outcome(
        &env.start_action_with("grow-volume", id, &json!({"size": size}))?,
        &[],
    )
}

fn blockers(env: &TestEnv, id: &str, size: &str) -> Result<Vec<String>> {
    let plan = env.plan_with("grow-volume", id, &json!({"size": size}))?;
    Ok(pluck(&plan["blockers"], "code")
        .into_iter()
        .map(String::from)
        .collect())
}

#[test]
fn a_filling_volume_grows_by_df_and_keeps_its_spec() -> Result<()> {
    let Some(env) = start("1h")? else {
        return Ok(());
    };
    let (lab, host) = (&env.lab, env.lab.host("n1"));
    let mut volume = Volume::new("db", "disk").with(json!({
        "Secrets": {SECRET.0: SECRET.1},
        "MountOptions": {"FSType": "xfs", "MountFlags": ["noatime"]},
        "Parameters": {"tier": "fast", "api_token": "hunter2"},
    }));
    lab.create(&volume, 300 * MIB)?;
    lab::merge(
        &mut volume.fields,
        &json!({"ExternalID": "ext-db", "Context": {"password": "swordfish"}}),
    );
    lab.register(&volume)?;
    let holder = lab.run(&Job::consumer("db", "db"))?.remove(0);
    host.write("db", "orders", "as they were")?;
    host.fill("db", 90)?;
    let filling = env.await_finding("volume-filling", "db")?;
    assert_eq!(
        (
            text(&filling["remedies"][0]["action"]),
            text(&filling["remedies"][0]["options"]["size"])
        ),
        ("grow-volume", "464MiB")
    );
    assert_eq!(env.plan("grow-volume", "db")?["size_bytes"], 464 * MIB);
    let before = lab.nomad.get("/v1/volume/csi/db")?;

    for size in ["", "big", "0", "-20%", "20%", "+20", "1,5GiB", "9999999PiB"] {
        let reply = env.post(
            "plans",
            json!({"action": "grow-volume", "id": "db", "size": size}),
        )?;
        assert!(
            reply.status == 400 && reply.body.contains("is not a size"),
            "{size}: {}",
            reply.body
        );
    }
    for size in ["300MiB", "200MiB", "400"] {
        assert_eq!(blockers(&env, "db", size)?, ["not-larger"]);
    }
    let plan = env.plan_with("grow-volume", "db", &json!({"size": "400MiB"}))?;
    let apply = |body| env.post(&format!("plans/{}/apply", text(&plan["id"])), body);
    let secrets = json!({SECRET.0: SECRET.1});
    assert_mentions(
        apply(json!({"confirm": "db", "mount_flags": ["noatime"]}))?.body,
        &["needs the acknowledgement no-secrets"],
    );
    assert_mentions(
        apply(json!({"confirm": "db", "secrets": secrets}))?.body,
        &["has mount flags"],
    );
    assert_eq!(env.proxy.writes(), [""; 0]);

    lab.fault(&format!("disk.{EXPAND}"), Some("needs-secret"))?;
    assert_eq!(
        apply(json!({"confirm": "db", "secrets": secrets, "mount_flags": ["noatime"]}))?.status,
        202
    );
    let run = env.await_outcome(&plan, &[])?;
    assert_eq!(
        (text(&run["state"]), &run["acknowledgements"]),
        ("succeeded", &json!([])),
        "{run}"
    );
    assert_mentions(
        &run["outcome"],
        &[
            "400.0 MiB in Nomad",
            "provider says 400.0 MiB",
            "file system has 336.0 MiB",
        ],
    );
    assert_eq!(
        (host.size("db")?, &*host.read("db", "orders")?),
        (400 * MIB - LOG, "as they were")
    );
    env.await_healthy()?;
    env.get_until("history/volumes/default/db", |page| {
        pluck(&page["items"], "text").contains(&"Its disk grew from 300.0 MiB to 400.0 MiB.")
    })?;
    assert_mentions(
        env.page("/volumes/default/db")?,
        &["Its size went from 236.0 MiB to 336.0 MiB"],
    );

    // The same from a terminal, without the dashboard's figures.
    let files = ["secrets", "flags"].map(|name| lab.folder().join(name).display().to_string());
    fs::write(&files[0], format!("{}={}", SECRET.0, SECRET.1))?;
    fs::write(&files[1], "noatime")?;
    let fix = |size: &str, disk: u64| {
        let fixed = env.run_csiwatch(&[
            "fix",
            "grow-volume",
            "db",
            "--size",
            size,
            "--confirm",
            "db",
            "--secrets-file",
            &files[0],
            "--mount-flags-file",
            &files[1],
        ])?;
        assert_eq!(
            (fixed.code, host.size("db")?),
            (0, disk - LOG),
            "{}{}",
            fixed.out,
            fixed.err
        );
        assert_mentions(
            fixed.out,
            &[&format!("file system has {}.0 MiB", (disk - LOG) / MIB)],
        );
        anyhow::Ok(())
    };
    fix("+25%", 500 * MIB)?;
    // Where a probe runs, Nomad's client is not asked.
    let probe = env.start_probe("n1")?;
    env.get_until("volumes/default/db", |it| it["usage"]["source"] == "probe")?;
    fix("+100MiB", 600 * MIB)?;
    drop(probe);

    let after = lab.nomad.get("/v1/volume/csi/db")?;
    assert_eq!(after["Context"], json!({"password": "swordfish"}));
    for field in [
        "Name",
        "ExternalID",
        "Parameters",
        "MountOptions",
        "RequestedCapabilities",
        "RequestedCapacityMax",
        "Topologies",
        "WriteAllocs",
    ] {
        assert_eq!(after[field], before[field], "{field}");
    }
    // Only the next mount shows that Nomad still has the secrets and the flags.
    env.run_action("replace-allocation", text(&holder["ID"]), &[])?;
    let mounts = wait_for("a second mount", || {
        let mounts = lab.provider("disk").requests("NodePublishVolume");
        ensure!(mounts.len() > 1, "there is one");
        Ok(mounts)
    })?;
    assert!(
        mounts[1].has_secret && mounts[1].mount_flags == ["noatime"],
        "{mounts:?}"
    );
    let kept = env.stored_text()? + &env.csiwatch.log();
    assert!(
        [SECRET.1, "hunter2", "swordfish"]
            .iter()
            .all(|secret| !kept.contains(secret))
    );
    Ok(())
}

#[test]
fn a_grow_that_goes_half_of_the_way_is_named_and_cured() -> Result<()> {
    let Some(env) = start("2s")? else {
        return Ok(());
    };
    let (lab, host) = (&env.lab, env.lab.host("n1"));
    mount(&env, &Volume::new("db", "disk"))?;
    let follow_cure = |words: &str| {
        let finding = env.await_finding_that("volume-not-grown", "db", |it| {
            text(&it["summary"]).contains(words)
        })?;
        env.follow_remedy(&finding["remedies"][0], &[])?;
        env.await_cleared("volume-not-grown")
    };

    // The node step fails, so Nomad forgets that the disk has grown.
    lab.fault("disk.NodeExpandVolume", Some("fail"))?;
    let run = grow(&env, "db", "400MiB")?;
    assert_eq!(
        (text(&run["state"]), host.size("db")?),
        ("failed", 300 * MIB - LOG)
    );
    assert_mentions(
        &run["outcome"],
        &["has grown to 400.0 MiB, but Nomad still says 300.0 MiB"],
    );
    assert_eq!(
        run["progress"][1]["state"], "done",
        "the claims are checked: {run}"
    );
    lab.fault("disk.NodeExpandVolume", None)?;
    follow_cure("stayed at 236.0 MiB")?;
    assert_eq!(host.size("db")?, 400 * MIB - LOG);

    // The node step says that it has worked, and has not.
    host.fill("db", 90)?;
    let filling = env.await_finding("volume-filling", "db")?;
    lab.fault("disk.NodeExpandVolume", Some("skip"))?;
    let plan = env.start_action_with("grow-volume", "db", &json!({"size": "+10%"}))?;
    let run = env.get_until(&format!("plans/{}", text(&plan["id"])), |run| {
        let still = env
            .get(&format!("findings/{}", text(&filling["id"])))
            .expect("volume-filling stays open");
        assert_eq!(still["since"], filling["since"]);
        run["state"] != "running"
    })?;
    assert_eq!(run["state"], "failed");
    assert_mentions(&run["outcome"], &["its file system still has 336.0 MiB"]);
    lab.fault("disk.NodeExpandVolume", None)?;
    follow_cure("stayed at 336.0 MiB, on a disk of 440.0 MiB")?;
    assert_eq!(host.size("db")?, 448 * MIB - LOG);

    // Someone grows a disk at its provider, while nothing has it mounted.
    lab.create(&Volume::new("idle", "disk"), 300 * MIB)?;
    lab.provider("disk").grow("ext-idle", 600 * MIB)?;
    let ahead = env.await_finding("volume-not-grown", "idle")?;
    assert_mentions(
        &ahead["summary"],
        &["600.0 MiB at its provider, and Nomad still says 300.0 MiB"],
    );
    assert_eq!(blockers(&env, "idle", "500MiB")?, ["not-larger"]);
    env.follow_remedy(remedy(&ahead, "grow-volume"), &[])?;
    env.await_cleared("volume-not-grown")
}

#[test]
fn a_claim_that_is_taken_during_a_grow_raises_the_alarm() -> Result<()> {
    let Some(env) = start("1h")? else {
        return Ok(());
    };
    let lab = &env.lab;
    lab.create(&Volume::new("db", "disk"), 300 * MIB)?;
    lab.fault(&format!("disk.{EXPAND}"), Some("hang"))?;
    let plan = env.start_action_with("grow-volume", "db", &json!({"size": "400MiB"}))?;
    wait_until("the call", || {
        Ok(!lab.provider("disk").requests(EXPAND).is_empty())
    })?;
    // The controller is busy, so the claim is taken but the disk is not attached yet.
    lab.submit(&Job::consumer("late", "db"))?;
    wait_until("its claim", || Ok(lab.claims("db")?.len() == 1))?;
    lab.fault(&format!("disk.{EXPAND}"), None)?;

    let run = env.await_outcome(&plan, &[])?;
    assert_eq!(
        (text(&run["state"]), lab.claims("db")?.len()),
        ("failed", 0),
        "{run}"
    );
    assert_mentions(&run["outcome"], &["erased a claim", "of late on n1"]);
    let holder = lab.running("late")?.remove(0);
    assert_eq!(
        env.await_finding("claim-missing", text(&holder["ID"]))?["severity"],
        "critical"
    );
    assert_eq!(blockers(&env, "db", "500MiB")?, ["still-runs"]);
    Ok(())
}

#[test]
fn a_grow_whose_answer_is_lost_checks_the_claims_only_when_nomad_is_done() -> Result<()> {
    let Some(env) = start("1h")? else {
        return Ok(());
    };
    let lab = &env.lab;
    lab.create(&Volume::new("db", "disk"), 300 * MIB)?;
    lab.fault(&format!("disk.{EXPAND}"), Some("hang"))?;
    env.proxy
        .set([Effect::GiveUp.on("PUT /v1/volume/csi/db/create")])?;
    let plan = env.start_action_with("grow-volume", "db", &json!({"size": "400MiB"}))?;
    // This is longer than the step waits after a proper answer.
    holds_for(Duration::from_secs(13), || {
        let run = env.get(&format!("plans/{}", text(&plan["id"])))?;
        ensure!(run["state"] == "running", "{run}");
        Ok(())
    })?;
    lab.submit(&Job::consumer("late", "db"))?;
    wait_until("its claim", || Ok(lab.claims("db")?.len() == 1))?;
    lab.fault(&format!("disk.{EXPAND}"), None)?;

    let run = env.await_outcome(&plan, &[])?;
    assert_eq!(run["state"], "failed", "{run}");
    assert_mentions(&run["outcome"], &["erased a claim"]);
    Ok(())
}

#[test]
fn csiwatch_is_killed_at_each_step_of_a_grow() -> Result<()> {
    let Some(mut env) = start("1h")? else {
        return Ok(());
    };
    mount(&env, &Volume::new("db", "disk"))?;
    let size = json!({"size": "400MiB"});
    let lost = crash_with(
        &mut env,
        "grow-volume",
        "db",
        &size,
        "PUT /v1/volume/",
        Effect::Hang,
    )?;
    assert_eq!(
        (pluck(&lost["next"], "action"), &lost["next"][0]["options"]),
        (vec!["grow-volume"], &size),
        "{lost}"
    );
    assert_eq!(env.lab.host("n1").size("db")?, 300 * MIB - LOG);

    let arrived = crash_with(
        &mut env,
        "grow-volume",
        "db",
        &size,
        "PUT /v1/volume/",
        Effect::HangAfter,
    )?;
    env.get_until(&format!("plans/{}", text(&arrived["id"])), |run| {
        run["closed"].is_object()
    })?;
    assert_eq!(env.lab.host("n1").size("db")?, 400 * MIB - LOG);

    // The checks send nothing, so a kill in them leaves only the file system to see to.
    env.lab.fault("disk.NodeExpandVolume", Some("skip"))?;
    let plan = env.start_action_with("grow-volume", "db", &json!({"size": "600MiB"}))?;
    env.await_step(&plan, "agree", &[])?;
    env.csiwatch.restart()?;
    let left = env.get_until(&format!("plans/{}", text(&plan["id"])), |run| {
        run["next"]
            .to_string()
            .contains("file system still has 336.0 MiB")
    })?;
    assert_eq!(
        (text(&left["state"]), &left["closed"]),
        ("interrupted", &Value::Null)
    );
    env.lab.fault("disk.NodeExpandVolume", None)?;
    env.follow_remedy(&left["next"][0], &[])?;
    assert_eq!(env.lab.host("n1").size("db")?, 608 * MIB - LOG);
    Ok(())
}

#[test]
fn a_plan_says_whether_nomad_or_the_plugin_cannot_grow() -> Result<()> {
    let (env, _) = TestEnv::with_database_and_controller()?;
    let plan = env.plan_with("grow-volume", "data", &json!({"size": "1GiB"}))?;
    let lacking = if env.lab.options.minor_version() < 6 {
        "That came with Nomad 1.6.3"
    } else {
        "Plugin disk cannot grow"
    };
    assert_eq!(pluck(&plan["blockers"], "code"), ["not-supported"]);
    assert_mentions(&plan["blockers"], &[lacking]);
    assert_eq!(
        (env.apply(&plan)?.status, env.proxy.writes().len()),
        (409, 0)
    );
    Ok(())
}
