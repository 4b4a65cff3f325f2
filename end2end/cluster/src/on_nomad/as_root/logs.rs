use lab::Receiver;

use crate::world::*;

const CAUSE: &str = "level=fatal msg=no credentials for zone b";

#[test]
fn a_version_that_crashes_is_quoted_to_who_may_read_logs_and_its_revert_repairs_it() -> Result<()> {
    let lab = Cluster::start(Options {
        acl: true,
        clients: vec!["n1".into()],
        ..Options::default()
    })?;
    let good = Job {
        node_only: true,
        ..Job::plugin("disk-nodes", "disk", "node")
    };
    lab.run(&good)?;
    let (proxy, receiver) = (Proxy::start(&lab.nomad.url)?, Receiver::start()?);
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
    let mut world = World {
        csiwatch,
        proxy,
        lab,
    };
    world.csiwatch.api = viewer(&world, &policy(&["--logs"])?)?;
    world.all_well()?;

    let script = format!(
        "echo starting >&2; echo 'request Secrets:map[a:hunter2]'; echo '{CAUSE}'; echo '<b>bye'; exit 1"
    );
    let patient = json!({"RestartPolicy": {"Attempts": 1, "Delay": 300_000_000_000_u64}});
    world.lab.submit(&Job {
        task: json!({"Config": {"command": "/bin/sh", "args": ["-c", script]}}),
        group: patient,
        ..good
    })?;
    let finding = world.finding_that("node-plugin-down", "disk", |it| {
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
    assert_mentions(world.csiwatch.api.fetch("/")?.body, &[CAUSE]);

    let crashed = world.lab.allocations("disk-nodes")?.pop().unwrap();
    let log = format!("/logs/allocations/{}", text(&crashed["ID"]));
    let reads = || {
        world
            .proxy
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
    let reader = viewer(&world, &policy(&[])?)?;
    let theirs = reader.fetch("/")?.body;
    assert_mentions(
        &theirs,
        &[
            "Exit Code: 1",
            "your token needs read-logs in namespace default",
        ],
    );
    let root = world
        .csiwatch
        .api
        .with_header("x-nomad-token", world.lab.token.as_ref().unwrap());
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
        world.stored()?,
        world.csiwatch.log(),
    ];
    assert_eq!(
        elsewhere
            .iter()
            .chain(&others)
            .find(|output| output.contains("no credentials")),
        None
    );
    assert_eq!(reads(), 2, "each stream once");

    assert_mentions(
        world
            .csiwatch
            .api
            .fetch(&format!("{log}?stream=stdout"))?
            .body,
        &[CAUSE, "Secrets:[masked]", "&lt;b&gt;bye"],
    );
    assert_eq!(world.get(&log[1..])?["text"], "starting\n");
    let refused = reader.fetch(&log)?;
    assert!(
        refused.status == 403
            && refused.body.contains("needs read-logs")
            && !refused.body.contains("starting\n")
    );
    let mut check = world.csiwatch.command()?;
    let without = Ran::from(
        check
            .env("NOMAD_TOKEN", world.lab.token_with(&policy(&[])?)?)
            .arg("check")
            .output()?,
    );
    assert_mentions(without.out, &["csiwatch's token lacks read-logs"]);

    let revert = each(&finding["remedies"], "command")
        .into_iter()
        .find(|it| it.contains("job revert"))
        .unwrap();
    assert!(
        world
            .lab
            .command()
            .args(revert.split(' ').skip(1))
            .output()?
            .status
            .success()
    );
    world.all_well()
}
