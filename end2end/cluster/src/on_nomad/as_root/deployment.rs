//! The shipped Nomad job that runs the dashboard.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::*;

/// The job as it is shipped. It needs a workload identity, so this always runs on the newest Nomad.
fn run_shipped_job(acl: bool, data: &Path) -> Result<(Cluster, lab::Api)> {
    ensure!(
        Command::new("chown")
            .arg("nobody")
            .arg(data)
            .status()?
            .success()
    );
    let binary = Csiwatch::bare()?.get_program().display().to_string();
    let mut chroot = lab::chroot(&[&binary])?;
    chroot.insert(binary, "/usr/local/bin/csiwatch".into());
    let client =
        json!({"client": {"chroot_env": chroot, "host_volume": {"csiwatch-data": {"path": data}}}});
    let version = Options::NEWEST.into();
    let clients = vec!["n1".into()];
    let lab = Cluster::start(Options {
        version,
        acl,
        clients,
        client,
        ..Options::default()
    })?;
    let nomad = |arguments: &[&str]| {
        let output = CommandOutput::from(lab.command().args(arguments).output()?);
        ensure!(output.code == 0, "{}{}", output.out, output.err);
        Ok(())
    };
    if acl {
        let policy = lab.folder().join("policy.hcl").display().to_string();
        fs::write(&policy, crate::support::policy(&[])?)?;
        nomad(&[
            "acl",
            "policy",
            "apply",
            "-namespace",
            "default",
            "-job",
            "csiwatch",
            "csiwatch",
            &policy,
        ])?;
    }
    let job = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../deploy/csiwatch.nomad.hcl"
    );
    let port = lab::free_port();
    // The dashboard runs as if behind a proxy, where other machines can reach it.
    let arguments = r#"args=["--public-url", "https://csi.example"]"#;
    nomad(&[
        "job",
        "run",
        "-detach",
        "-var",
        &format!("port={port}"),
        "-var",
        arguments,
        job,
    ])?;
    lab.submit(&Job::consumer("db", "absent"))?;

    let nobody = lab::Api::new(format!("http://127.0.0.1:{port}"));
    let operator = nobody.with_header("x-nomad-token", lab.token.as_deref().unwrap_or_default());
    wait_for("it to see the cluster", || {
        let summary = operator
            .get("/api/v1/summary")
            .map_err(|error| error.context(json!(lab.allocations("csiwatch").ok())))?;
        ensure!(
            // The dashboard's own job is listed too, for its host volume.
            summary["jobs"]["total"] == 2 && summary["gaps"] == json!([]),
            "{summary}"
        );
        Ok(())
    })?;
    Ok((lab, nobody))
}

#[test]
fn the_shipped_job_watches_its_own_cluster_and_keeps_its_data_on_the_host() -> Result<()> {
    let data = tempfile::tempdir()?;
    let (lab, nobody) = run_shipped_job(true, data.path())?;
    assert_eq!(nobody.fetch("/api/v1/summary")?.status, 401);
    wait_until("its health check", || {
        Ok(lab.nomad.get("/v1/job/csiwatch/deployment")?["Status"] == "successful")
    })?;
    assert!(data.path().join("csiwatch.db").exists());
    Ok(())
}

#[test]
fn without_acls_the_shipped_job_takes_no_made_up_token_as_leave_to_act() -> Result<()> {
    let data = tempfile::tempdir()?;
    let (_lab, nobody) = run_shipped_job(false, data.path())?;
    let stranger = nobody.with_header("x-nomad-token", "00000000-0000-0000-0000-000000000001");
    let refused = stranger.send(
        "POST",
        "/api/v1/plans",
        &json!({"action": "stop-job", "id": "db"}),
    )?;
    assert_eq!(refused.status, 403);
    assert_mentions(refused.body, &["Nomad has no ACLs", "--allow-actions"]);
    Ok(())
}
