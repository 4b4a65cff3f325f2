//! The shipped job: each of its probes speaks for its own node, and for no other.

use std::fs;

use crate::support::*;

fn shipped_job(env: &TestEnv) -> Result<Value> {
    let lab = &env.lab;
    let mut variables = vec![
        format!("to={}", env.csiwatch.api.url),
        format!("binary={}", Csiwatch::bare()?.get_program().display()),
        r#"datacenters=["dc1"]"#.into(),
    ];
    if lab.options.minor_version() < 7 {
        fs::write(lab.folder().join("probe.secret"), lab::PROBE_SECRET)?;
        variables.push(format!(
            "secret_file={}",
            lab.folder().join("probe.secret").display()
        ));
    }
    let name = if lab.options.minor_version() < 6 {
        "csiwatch-probe-before-1.6"
    } else {
        "csiwatch-probe"
    };
    let mut parse = lab.command();
    parse
        .args(["job", "run", "-output"])
        .args(variables.iter().flat_map(|it| ["-var", it]));
    let parsed = CommandOutput::from(
        parse
            .arg(format!(
                "{}/../../deploy/{name}.nomad.hcl",
                env!("CARGO_MANIFEST_DIR")
            ))
            .output()?,
    );
    ensure!(
        !parsed.out.contains(lab::PROBE_SECRET),
        "the job carries the secret"
    );
    Ok(parsed.json())
}

pub fn run_shipped_job(env: &TestEnv) -> Result<()> {
    env.lab.nomad.put("/v1/jobs", shipped_job(env)?)?;
    Ok(())
}

#[test]
fn a_workload_identity_speaks_for_its_own_node_in_any_pool_and_also_once_that_is_lost() -> Result<()>
{
    let mut lab = Cluster::real(&["n1"])?;
    if lab.options.minor_version() < 7 {
        return Ok(());
    }
    lab.options.client = json!({"client": {"node_pool": "gpu"}});
    lab.add_clients(&["n2".into()])?;
    let mut env = TestEnv::with_flags(lab, &["serve"])?;
    let mut job = shipped_job(&env)?;
    let identity = &mut job["Job"]["TaskGroups"][0]["Tasks"][0]["Identities"][0];
    assert_eq!(identity["TTL"], 3_600_000_000_000_i64);
    identity["TTL"] = json!(20_000_000_000_i64);
    env.lab.nomad.put("/v1/jobs", job.clone())?;
    let nodes = [env.lab.node_id("n1")?, env.lab.node_id("n2")?].map(|id| format!("nodes/{id}"));
    for node in &nodes {
        env.get_until(node, |it| it["probe"]["reporting"] == true)?;
    }

    // Anyone who may run a job can ask for an identity with the same audience.
    (job["Job"]["ID"], job["Job"]["Name"]) = (json!("other"), json!("other"));
    job["Job"]["TaskGroups"][0]["Tasks"][0]["Config"] =
        json!({"command": "/bin/sleep", "args": ["86400"]});
    env.lab.nomad.put("/v1/jobs", job)?;
    let token_of = |job: &str| {
        let on_n1 = env
            .lab
            .running(job)?
            .into_iter()
            .find(|it| it["NodeName"] == "n1")
            .unwrap();
        let file = env.lab.folder().join(format!(
            "n1/alloc/{}/probe/secrets/nomad_probe.jwt",
            text(&on_n1["ID"])
        ));
        Result::<_>::Ok(file.display().to_string())
    };
    let own = token_of("csiwatch-probe")?;
    let others = token_of("other")?;
    let forged = env.lab.folder().join("forged");
    let signature = fs::read_to_string(&others)?
        .rsplit('.')
        .next()
        .unwrap()
        .to_owned();
    fs::write(
        &forged,
        format!(
            "{}.{signature}",
            fs::read_to_string(&own)?.rsplit_once('.').unwrap().0
        ),
    )?;
    for (node, token, reason) in [
        ("n2", &*own, "its allocation is on another node"),
        ("n1", &others, "it is of job \"default/other\""),
        ("n1", &forged.display().to_string(), "InvalidSignature"),
    ] {
        let probe = Probe::start(
            &env.lab,
            node,
            &env.csiwatch.api.url,
            &[("CSIWATCH_IDENTITY_FILE", token)],
        )?;
        wait_until(reason, || Ok(probe.log().contains(reason)))?;
    }

    // Nobody renews a copy of the token, so it is refused once it has expired.
    let stolen = env.lab.folder().join("stolen").display().to_string();
    fs::copy(&own, &stolen)?;
    let thief = Probe::start(
        &env.lab,
        "n1",
        &env.csiwatch.api.url,
        &[("CSIWATCH_IDENTITY_FILE", &stolen)],
    )?;
    env.lab.kill_agent("n2")?;
    wait_until("the copy to expire", || {
        Ok(thief.log().contains("it has expired"))
    })?;
    drop(thief);

    // By now the token on n2 has expired too. Nomad forgets the node and its allocation, and the
    // dashboard restarts.
    env.get_until(&nodes[1], |it| it["status"] == "down")?;
    let n2 = env.lab.node_id("n2")?;
    wait_until("Nomad to forget it", || {
        env.lab.nomad.put("/v1/system/gc", json!({}))?;
        Ok(env.lab.node("n2").is_err())
    })?;
    env.csiwatch.terminate()?;
    let restarted_at = jiff::Timestamp::now();
    env.csiwatch.restart()?;
    env.get_until("snapshot", |it| {
        text(&it["facts"]["disks"]["hosts"][&n2]["heard_at"])
            .parse()
            .ok()
            > Some(restarted_at)
    })?;
    Ok(())
}
