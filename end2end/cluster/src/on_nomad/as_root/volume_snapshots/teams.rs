//! With ACLs: the shipped periodic job, and who sees and deletes whose snapshots.

use std::fs;

use lab::{Api, Capability, MIB};

use super::{SnapshotEnv, run_all};
use crate::support::*;

const JOB: &str = "csiwatch-snapshots";

/// The shipped job needs a workload identity, so this always runs on the newest Nomad.
#[test]
fn the_shipped_job_snapshots_what_matches_and_a_team_sees_only_its_own() -> Result<()> {
    let binary = Csiwatch::bare()?.get_program().display().to_string();
    let mut chroot = lab::chroot(&[&binary])?;
    chroot.insert(binary, "/usr/local/bin/csiwatch".into());
    let lab = Cluster::start(Options {
        version: Options::NEWEST.into(),
        acl: true,
        clients: vec!["n1".into()],
        client: json!({"client": {"chroot_env": chroot}}),
        ..Options::default()
    })?;
    let provider = lab.provider("disk");
    provider.offer(&Capability::ALL)?;
    run_all(&lab, &[Job::disk_nodes(), Job::disk_controller()])?;
    for (namespace, id) in [("alpha", "pg-a"), ("zebra", "pg-z"), ("zebra", "cache")] {
        lab.create(&Volume::new(id, "disk").in_namespace(namespace), MIB)?;
    }
    let own_token = lab.token_with(&policy(&[])?)?;
    let mut env = TestEnv::watching_as(lab, &own_token, "1s")?;
    let operator = env.lab.token.clone().unwrap_or_default();
    env.csiwatch.api = Api::new(&env.csiwatch.api.url).with_header("x-nomad-token", &operator);
    let this = SnapshotEnv { env, provider };

    register_shipped_job(&this.env)?;
    launch(&this.env)?;
    let earlier = this.at_provider();
    launch(&this.env)?;
    let snapshots = this.provider.snapshots();
    let disks: Vec<_> = snapshots.iter().map(|it| &*it.disk).collect();
    assert_eq!((earlier.len(), disks), (2, vec!["ext-pg-a", "ext-pg-z"]));
    assert!(snapshots.iter().all(|it| !earlier.contains(&it.id)));
    let list = this.env.get("volume-snapshots/alpha/pg-a")?;
    assert_eq!(list["every_seconds"], 24 * 3_600);

    a_team_sees_only_its_own(&this, &snapshots[0].id, &snapshots[1].id)
}

fn register_shipped_job(env: &TestEnv) -> Result<()> {
    let file = env.lab.folder().join("policy.hcl").display().to_string();
    fs::write(&file, policy(&["--snapshots"])?)?;
    env.run_nomad(&format!(
        "nomad acl policy apply -namespace default -job {JOB} {JOB} {file}"
    ))?;
    let variables = format!(
        "-var server={} -var volumes=pg-* -var namespace=* -var keep=1 -var every=24h",
        env.csiwatch.api.url
    );
    let mut run = env.lab.command();
    run.args(["job", "run", "-detach"])
        .args(variables.split(' '));
    run.arg(format!(
        "{}/../../deploy/{JOB}.nomad.hcl",
        env!("CARGO_MANIFEST_DIR")
    ));
    let output = CommandOutput::from(run.output()?);
    ensure!(output.code == 0, "{}{}", output.out, output.err);
    Ok(())
}

/// Launches the periodic job now, and fails unless that run completes.
fn launch(env: &TestEnv) -> Result<()> {
    let nomad = &env.lab.nomad;
    let launched = nomad.put(&format!("/v1/job/{JOB}/periodic/force"), json!({}))?;
    let path = format!("/v1/evaluation/{}/allocations", text(&launched["EvalID"]));
    let alloc = wait_for("the job's run to end", || {
        let alloc = nomad.list(&path)?.pop().unwrap_or_default();
        ensure!(
            ["complete", "failed"].contains(&text(&alloc["ClientStatus"])),
            "{alloc}"
        );
        Ok(alloc)
    })?;
    let logs = |stream: &[&str]| {
        let mut command = env.lab.command();
        command
            .args(["alloc", "logs"])
            .args(stream)
            .arg(text(&alloc["ID"]));
        anyhow::Ok(CommandOutput::from(command.output()?).out)
    };
    ensure!(
        alloc["ClientStatus"] == "complete",
        "{}{}{alloc}",
        logs(&["-stdout"])?,
        logs(&["-stderr"])?
    );
    Ok(())
}

/// Nomad itself lets whoever has rights in one namespace list and delete everyone's snapshots.
fn a_team_sees_only_its_own(this: &SnapshotEnv, of_alpha: &str, of_zebra: &str) -> Result<()> {
    let env = &this.env;
    let rules = |policy: &str| {
        format!("namespace \"alpha\" {{ policy = \"{policy}\" }}\nplugin {{ policy = \"read\" }}")
    };
    let alpha = viewer(env, &rules("write"))?;
    let own = alpha.get("/api/v1/volume-snapshots/alpha/pg-a")?;
    assert_eq!(pluck(&own["items"], "id"), [of_alpha]);
    assert_eq!(
        alpha.fetch("/api/v1/volume-snapshots/zebra/pg-z")?.status,
        404
    );
    for route in [
        "/api/v1/volume-snapshots/alpha/pg-a?disk=ext-pg-z",
        "/api/v1/volumes",
        "/api/v1/snapshot",
        "/api/v1/audit",
        "/volumes/alpha/pg-a",
        "/volumes/zebra/pg-z",
    ] {
        assert!(!alpha.fetch(route)?.body.contains(of_zebra), "{route}");
    }

    let plan = |api: &Api, action: &str, more: Value| {
        let mut request = json!({"action": action, "namespace": "alpha", "id": "pg-a"});
        lab::merge(&mut request, &more);
        anyhow::Ok(api.send("POST", "/api/v1/plans", &request)?.json())
    };
    for action in ["delete-snapshot", "restore-snapshot"] {
        let theirs = plan(&alpha, action, json!({"snapshot": of_zebra}))?;
        assert_eq!(pluck(&theirs["blockers"], "code"), ["no-such-snapshot"]);
        let by_disk = plan(
            &alpha,
            action,
            json!({"snapshot": of_zebra, "disk": "ext-pg-z"}),
        )?;
        assert_ne!(by_disk["allowed"], true, "{by_disk}");
    }

    // The action goes to Nomad with the reader's own token, which may not write.
    let before = this.at_provider();
    for (api, is_deleted) in [(viewer(env, &rules("read"))?, false), (alpha, true)] {
        let delete = plan(&api, "delete-snapshot", json!({"snapshot": of_alpha}))?;
        let path = format!("/api/v1/plans/{}/apply", text(&delete["id"]));
        if api
            .send("POST", &path, &json!({"confirm": of_alpha}))?
            .status
            == 202
        {
            env.await_outcome(&delete, &[])?;
        }
        assert_eq!(this.at_provider() != before, is_deleted, "{delete}");
    }
    assert_eq!(this.at_provider(), [of_zebra]);
    Ok(())
}
