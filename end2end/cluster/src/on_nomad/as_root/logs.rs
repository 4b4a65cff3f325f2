//! A plugin's log is quoted only to viewers who may read logs, and is never stored.

use lab::Receiver;

use crate::support::*;

const CAUSE: &str = "level=fatal msg=no credentials for zone b";

#[test]
fn a_version_that_crashes_is_quoted_to_who_may_read_logs_and_its_revert_repairs_it() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        clients: vec!["n1".into()],
        ..Options::default()
    })?;
    let good = Job::disk_nodes().node_only();
    lab.run(&good)?;
    let proxy = Proxy::start(&lab.nomad.url)?;
    let receiver = Receiver::start()?;
    let token = lab.token_with(&policy(&["--logs"])?)?;
    let environment = [
        ("NOMAD_ADDR", &*proxy.url),
        ("NOMAD_TOKEN", &token),
        ("CSIWATCH_GRACE", "1s"),
    ];
    let csiwatch = Csiwatch::start(
        &["--public-status", "--webhook", &receiver.url],
        &environment,
    )?;
    let mut env = TestEnv {
        csiwatch,
        proxy,
        lab,
    };
    env.csiwatch.api = viewer(&env, &policy(&["--logs"])?)?;
    env.await_healthy()?;

    let script = format!(
        "echo starting >&2; echo 'request Secrets:map[a:hunter2]'; echo '{CAUSE}'; echo '<b>bye'; exit 1"
    );
    let patient = json!({"RestartPolicy": {"Attempts": 1, "Delay": 300_000_000_000_u64}});
    env.lab.submit(&Job {
        task: json!({"Config": {"command": "/bin/sh", "args": ["-c", script]}}),
        group: patient,
        ..good
    })?;
    let finding = env.await_finding_that("node-plugin-down", "disk", |it| {
        it["evidence"][0]["quote"] == CAUSE
    })?;
    assert_mentions(
        &finding["summary"],
        &["It began with version 1 of disk-nodes"],
    );
    assert_mentions(
        &finding["evidence"],
        &["standard output", "starting", "Secrets:[masked]"],
    );
    assert_mentions(env.page("/")?, &[CAUSE]);

    let crashed = env.lab.allocations("disk-nodes")?.pop().unwrap();
    let log = format!("/logs/allocations/{}", text(&crashed["ID"]));
    let reads = || {
        env.proxy
            .calls()
            .iter()
            .filter(|call| {
                call.contains(&format!(
                    "{}?namespace=default&task=plugin",
                    text(&crashed["ID"])
                ))
            })
            .count()
    };
    let reader = viewer(&env, &policy(&[])?)?;
    let theirs = reader.fetch("/")?.body;
    assert_mentions(
        &theirs,
        &[
            "Exit Code: 1",
            "your token needs read-logs in namespace default",
        ],
    );
    let root = env
        .csiwatch
        .api
        .with_header("x-nomad-token", env.lab.token.as_ref().unwrap());
    wait_until("the alert", || {
        Ok(json!(receiver.accepted())
            .to_string()
            .contains("node-plugin-down"))
    })?;
    let elsewhere = [
        "/api/v1/snapshot",
        "/api/v1/history/plugins/disk",
        "/status",
        "/metrics",
    ]
    .map(|path| root.fetch(path).unwrap().body);
    let others = [
        theirs,
        json!(receiver.accepted()).to_string(),
        env.stored_text()?,
        env.csiwatch.log(),
    ];
    assert_eq!(
        elsewhere
            .iter()
            .chain(&others)
            .find(|output| output.contains("no credentials")),
        None
    );
    // Each of the task's events can make the log worth reading again. A viewer does not.
    let task = &env
        .lab
        .nomad
        .get(&format!("/v1/allocation/{}", text(&crashed["ID"])))?["TaskStates"]["plugin"];
    let events = task["Events"].as_array().unwrap().len();
    for _ in 0..2 * events {
        assert_mentions(env.page("/")?, &[CAUSE]);
    }
    assert!((2..=2 * events).contains(&reads()), "{} reads", reads());

    assert_mentions(
        env.page(&format!("{log}?stream=stdout"))?,
        &[CAUSE, "Secrets:[masked]", "&lt;b&gt;bye"],
    );
    assert_eq!(env.get(&log[1..])?["text"], "starting\n");
    let refused = reader.fetch(&log)?;
    assert!(
        refused.status == 403
            && refused.body.contains("needs read-logs")
            && !refused.body.contains("starting\n")
    );
    let mut check = env.csiwatch.command()?;
    let without = CommandOutput::from(
        check
            .env("NOMAD_TOKEN", env.lab.token_with(&policy(&[])?)?)
            .arg("check")
            .output()?,
    );
    assert_mentions(without.out, &["csiwatch's token lacks read-logs"]);

    let revert = pluck(&finding["remedies"], "command")
        .into_iter()
        .find(|it| it.contains("job revert"))
        .unwrap();
    assert!(
        env.lab
            .command()
            .args(revert.split(' ').skip(1))
            .output()?
            .status
            .success()
    );
    env.await_healthy()
}
