//! `csiwatch check --job`, on its own and through a dashboard.

use std::fs::{self, File};

use crate::support::*;

const SECRET: &str = "hunter2-in-a-job";

/// A job in HCL that writes to the volume `var.source`.
fn consumer(source: &str) -> String {
    format!(
        r#"variable "source" {{
  default = "{source}"
}}
job "app" {{
  datacenters = ["dc1"]
  group "main" {{
    volume "data" {{
      type            = "csi"
      source          = var.source
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }}
    # group
    task "app" {{
      driver = "exec"
      config {{
        command = "/bin/true"
      }}
      env {{
        PASSWORD = "{SECRET}"
      }}
      template {{
        data        = "x"
        destination = "local/x"
      }}
      volume_mount {{
        volume      = "data"
        destination = "/data"
      }}
    }}
  }}
}}
"#
    )
}

/// The database of most tests, and a volume `free` that nothing uses.
fn with_free_volume() -> Result<TestEnv> {
    let (env, _) = TestEnv::with_database()?;
    env.lab.register(&Volume::new("free", "disk"))?;
    env.get_until("volumes", |page| page["total"] == 2)?;
    env.await_healthy()?;
    Ok(env)
}

fn write(env: &TestEnv, name: &str, text: &str) -> Result<String> {
    let path = env.lab.folder().join(name);
    fs::write(&path, text)?;
    Ok(path.display().to_string())
}

/// Checks the job alone from a file, and through the dashboard from standard input. Both must
/// end with that code, and print those words.
fn expect(env: &TestEnv, job: &str, flags: &[&str], code: i32, words: &[&str]) -> Result<String> {
    let path = write(env, "app.nomad", job)?;
    let alone = env.check_without_memory(&[&["--job", &path], flags].concat())?;
    let mut command = env.through_server(&[&["check", "--job", "-"], flags].concat())?;
    let served = CommandOutput::from(command.stdin(File::open(&path)?).output()?);
    for output in [&alone, &served] {
        assert_eq!(output.code, code, "{}{}", output.out, output.err);
        assert_mentions(&output.out, words);
    }
    Ok(served.out)
}

#[test]
fn mistakes_in_hcl_are_caught_and_nothing_is_submitted_or_kept() -> Result<()> {
    let env = with_free_volume()?;
    let sound = consumer("free");
    let in_group = |lines: &str| sound.replace("# group", lines);
    let on_node = "constraint {\nattribute = \"${node.unique.name}\"\nvalue = \"NODE\"\n}";
    expect(
        &env,
        &in_group(&on_node.replace("NODE", "n2")),
        &[],
        0,
        &["CSI OK"],
    )?;
    for (job, code, words) in [
        (consumer("fere"), 2, "If free was meant"),
        (consumer("data"), 2, "single-writer-conflict"),
        (
            sound.replace("file-system", "block-device"),
            2,
            "mode-not-allowed",
        ),
        (
            sound.replace("\"exec\"", "\"raw_exec\""),
            2,
            "driver-cannot-mount",
        ),
        (in_group("count = 2"), 1, "2 writers"),
        (
            sound.replace("  group", "update {\ncanary = 1\n}\ngroup"),
            1,
            "canary",
        ),
        (
            in_group(&on_node.replace("NODE", "n9")),
            2,
            "placement-blocked",
        ),
        (in_group("nonsense = 1"), 3, ":13,"),
        ("{\n\"Job\": ]".into(), 3, "line 2"),
        ("#".repeat(2 << 20), 3, "1 MiB"),
    ] {
        expect(&env, &job, &[], code, &[words])?;
    }
    let large = format!("{sound}{}", "# filler\n".repeat(50_000));
    expect(&env, &large, &["--json"], 0, &[r#""health":"healthy""#])?;

    let writes = env.proxy.writes();
    assert!(
        writes.iter().all(|call| call.contains("/v1/jobs/parse")),
        "{writes:?}"
    );
    assert!(!(env.stored_text()? + &env.csiwatch.log()).contains(SECRET));
    Ok(())
}

#[test]
fn variables_reach_nomad_or_the_check_says_that_they_cannot() -> Result<()> {
    let env = with_free_volume()?;
    let job = consumer("nothing");
    let file = write(&env, "values.hcl", "source = \"data\"\n")?;
    let version = env.get("summary")?["version"].clone();
    if text(&version).starts_with("1.3.") {
        expect(&env, &job, &["--var", "source=free"], 3, &["1.6"])?;
        return Ok(());
    }
    expect(
        &env,
        &job,
        &["--var-file", &file],
        2,
        &["single-writer-conflict"],
    )?;
    expect(
        &env,
        &job,
        &["--var-file", &file, "--var", "source=free"],
        0,
        &[],
    )?;
    expect(&env, &job, &["--var", "sorce=free"], 3, &["sorce"])?;
    for (values, words) in [
        (
            "other = 1\nsource = \n",
            r#"variable "source": Invalid expression"#,
        ),
        (
            "source = [\n  bare,\n]\n",
            r#"variable "source": Variables not allowed"#,
        ),
        ("a sentence\n", "the variables: "),
    ] {
        let file = write(&env, "values.hcl", values)?;
        expect(&env, &job, &["--var-file", &file], 3, &[words])?;
    }
    let broken = job.replace("# group", "nonsense = 1");
    expect(&env, &broken, &["--var", "source=free"], 3, &[":13,"])?;
    Ok(())
}

#[test]
fn a_periodic_job_with_a_sidecar_is_quiet_while_it_is_unchanged() -> Result<()> {
    let env = with_free_volume()?;
    let mesh = "network {\nmode = \"bridge\"\n}\nservice {\nname = \"app\"\nport = 80\nconnect {\nsidecar_service {}\n}\n}";
    let periodic = "type = \"batch\"\nperiodic {\ncron = \"@yearly\"\n}\ngroup";
    let on_version =
        "constraint {\nattribute = \"${attr.nomad.version}\"\nsemver = \">= 1.0.0\"\n}";
    let hcl = consumer("free")
        .replace("  group", periodic)
        .replace("# group", &format!("{mesh}\n{on_version}"));
    expect(&env, &hcl, &[], 3, &["constraint"])?;
    env.run_nomad(&format!(
        "nomad job run -detach {}",
        write(&env, "run.nomad", &hcl)?
    ))?;
    env.get_until("jobs/default/app", |job| job["version"] == 0)?;
    assert_eq!(expect(&env, &hcl, &[], 0, &[])?.trim().lines().count(), 1);
    expect(
        &env,
        &hcl.replace("/bin/true", "/bin/false"),
        &[],
        3,
        &["constraint"],
    )?;
    Ok(())
}

#[test]
fn a_running_job_is_quiet_until_it_is_changed_for_the_worse() -> Result<()> {
    let env = with_free_volume()?;
    let hcl = consumer("free");
    env.run_nomad(&format!(
        "nomad job run -detach {}",
        write(&env, "run.nomad", &hcl)?
    ))?;
    env.get_until("jobs/default/app", |job| {
        env.sync_allocs(&["app"]);
        job["running"] == 1
    })?;
    assert_eq!(expect(&env, &hcl, &[], 0, &[])?.trim().lines().count(), 1);

    // Nomad cannot reach a synthetic controller, so it must come after the claims.
    env.lab.run(&Job::disk_controller().on("n2"))?;
    env.get_until("plugins/disk", |it| it["controllers"]["healthy"] == 1)?;
    let running = |job: &str| env.lab.nomad.get(&format!("/v1/job/{job}"));
    for job in ["db", "disk-nodes", "disk-controller"] {
        let printed = expect(
            &env,
            &json!({"Job": running(job)?}).to_string(),
            &[],
            0,
            &[],
        )?;
        assert_eq!(printed.trim().lines().count(), 1, "{printed}");
    }

    let mut nodes = running("disk-nodes")?;
    nodes["TaskGroups"][0]["Tasks"][0]["Env"]["VERSION"] = json!("2");
    expect(
        &env,
        &nodes.to_string(),
        &[],
        3,
        &["fuse-mounts-killed", "of db on n1"],
    )?;
    nodes["TaskGroups"][0]["Tasks"][0]["CSIPluginConfig"]["ID"] = json!("disk2");
    expect(
        &env,
        &nodes.to_string(),
        &[],
        2,
        &["plugin-dropped", "in place of disk"],
    )?;

    let mut controller = running("disk-controller")?;
    controller["TaskGroups"][0]["Count"] = json!(0);
    expect(
        &env,
        &controller.to_string(),
        &[],
        2,
        &["without a controller", "controller-down"],
    )?;
    Ok(())
}

#[test]
fn a_team_checks_only_jobs_of_its_own_namespace() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        ..Options::default()
    })?;
    lab.synthetic.add_nodes(&["n1"])?;
    lab.run(&Job::disk_nodes())?;
    lab.register(&Volume::new("free", "disk"))?;
    lab.register(&Volume::new("own", "disk").in_namespace("team"))?;
    let token = lab.token.clone().unwrap_or_default();
    let env = TestEnv::watching_as(lab, &token, "1s")?;
    let team = viewer(&env, r#"namespace "team" { policy = "read" }"#)?;
    let check = |job: String| team.send("POST", "/api/v1/check/job", &json!({"job": job}));
    let in_team = |source: &str| {
        consumer(source).replace("  datacenters", "namespace = \"team\"\ndatacenters")
    };

    wait_for("a sound job to pass", || {
        let reply = check(in_team("own"))?;
        ensure!(reply.json()["exit_code"] == 0, "{}", reply.body);
        Ok(())
    })?;
    let elsewhere = check(in_team("free"))?;
    assert_eq!(elsewhere.json()["exit_code"], 2);
    assert!(!elsewhere.body.contains("exists"), "{}", elsewhere.body);
    assert_eq!(check(consumer("free"))?.status, 403);
    let in_json = json!({"ID": "app", "TaskGroups": [{"Name": "main"}]});
    assert_eq!(check(in_json.to_string())?.status, 403);
    Ok(())
}
