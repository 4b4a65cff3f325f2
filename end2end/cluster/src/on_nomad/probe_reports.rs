//! The way from a probe to the dashboard, and what can go wrong on it. The probes are real, and their hosts have no mounts.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::world::*;

fn exchange(dashboard: &str, request: &[u8]) -> Result<String> {
    let (mut stream, mut reply) = (
        TcpStream::connect(dashboard.trim_start_matches("http://"))?,
        Vec::new(),
    );
    stream.write_all(request)?;
    stream.read_to_end(&mut reply)?;
    Ok(String::from_utf8_lossy(&reply).into_owned())
}

/// Passes requests on to the dashboard, and gives each that it accepted.
fn wiretap(dashboard: String) -> Result<(String, mpsc::Receiver<String>)> {
    let (listener, (accepted, heard)) = (TcpListener::bind("127.0.0.1:0")?, mpsc::channel());
    let url = format!("http://{}", listener.local_addr()?);
    let relay = move |mut stream: TcpStream| {
        let (mut request, mut chunk) = (String::new(), [0; 65_536]);
        while !request.ends_with("\"io\":[]}") {
            let length = stream.read(&mut chunk)?;
            ensure!(length > 0);
            request += &String::from_utf8_lossy(&chunk[..length]);
        }
        // So that the answers can be read.
        let request = request.replace("accept-encoding: gzip\r\n", "");
        let reply = exchange(&dashboard, request.as_bytes())?;
        stream.write_all(reply.as_bytes())?;
        Ok(reply
            .starts_with("HTTP/1.1 204")
            .then(|| accepted.send(request)))
    };
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|stream| drop(relay(stream)))
    });
    Ok((url, heard))
}

#[test]
fn a_report_that_is_forged_copied_oversize_or_of_another_cluster_is_refused_with_its_reason()
-> Result<()> {
    let mut world = World::with_nodes(&["n1"])?;
    let (url, node) = (
        world.csiwatch.api.url.clone(),
        format!("nodes/{}", world.lab.node_id("n1")?),
    );
    world.lab.machine("n1", &world.lab.node_id("n1")?)?;
    world
        .lab
        .machine("stranger", "8cafab90-1111-2222-3333-444455556666")?;
    world.until(&node, |it| it["health"] == "healthy")?;
    let closed = Csiwatch::watch(&world.proxy.url, &["serve"])?;
    for (node, to, secret, reason) in [
        (
            "n1",
            &url,
            "wrong",
            "not signed with this dashboard's secret",
        ),
        (
            "stranger",
            &url,
            lab::PROBE_SECRET,
            "never known node 8cafab90",
        ),
        ("n1", &closed.api.url, lab::PROBE_SECRET, "takes no reports"),
        (
            "n1",
            &world.proxy.url,
            lab::PROBE_SECRET,
            "something else than csiwatch",
        ),
    ] {
        let probe = world
            .lab
            .start_probe(node, to, &[("CSIWATCH_PROBE_SECRET", secret)])?;
        wait_until(reason, || Ok(probe.log().contains(reason)))?;
    }
    assert_eq!(world.get(&node)?["probe"], Value::Null);

    let (tap, heard) = wiretap(url.clone())?;
    let (probe, request) = (
        world.lab.start_probe("n1", &tap, &[])?,
        wait_for("a report", || Ok(heard.try_recv()?))?,
    );
    drop(probe);
    assert!(!request.contains(lab::PROBE_SECRET));
    assert_mentions(exchange(&url, request.as_bytes())?, &["409", "not newer"]);
    assert_mentions(
        exchange(&url, request.replace("\"mounts\"", "\"mountz\"").as_bytes())?,
        &["401", "not signed"],
    );
    let oversize =
        world
            .csiwatch
            .api
            .send("POST", "/api/v1/probes", &json!("x".repeat((4 << 20) + 1)))?;
    assert_eq!(oversize.status, 413, "{}", oversize.body);
    world.until(&node, |it| it["probe"]["reporting"] == true)?;
    world.csiwatch.terminate()?;
    world.csiwatch.restart()?;
    world.until(&node, |it| it["probe"].is_object())?;
    assert_mentions(exchange(&url, request.as_bytes())?, &["409"]);
    assert_mentions(
        world.metrics()?,
        &["csiwatch_probe_reports_total{outcome=\"outdated\"} 1"],
    );

    let lost = Ran::from(world.lab.probe_command("absent")?.arg("--once").output()?);
    assert_eq!(lost.code, 1);
    assert_mentions(
        lost.err,
        &["--state-dir", "is not a Nomad client's state folder"],
    );
    Ok(())
}

#[test]
fn a_wrong_clock_and_a_dashboard_that_was_away_lose_nothing_and_silence_verifies_nothing()
-> Result<()> {
    let (mut world, _) = World::with_database(false)?;
    world.lab.machine("n1", &world.lab.node_id("n1")?)?;
    let library = std::env::var("FAKETIME_LIBRARY").expect("end2end/run sets FAKETIME_LIBRARY");
    let wrong_clock = [
        ("LD_PRELOAD", &*library),
        ("FAKETIME", "-3d"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ];
    let probe = world
        .lab
        .start_probe("n1", &world.csiwatch.api.url, &wrong_clock)?;
    world.finding("mount-missing", "data")?;
    assert_eq!(world.get("volumes/default/data")?["verified"], true);

    world.csiwatch.terminate()?;
    wait_until("its complaint", || {
        Ok(probe.log().contains("Cannot report"))
    })?;
    assert_mentions(world.run(&["check"])?.out, &["mount-missing"]);
    world.csiwatch.restart()?;
    wait_until("its return", || {
        Ok(probe
            .log()
            .lines()
            .last()
            .is_some_and(|it| it.contains("Reporting to")))
    })?;
    world.finding("mount-missing", "data")?;
    let file = world
        .lab
        .folder()
        .join("snapshot.json")
        .display()
        .to_string();
    fs::write(&file, world.get("snapshot")?.to_string())?;
    assert_mentions(
        world.run(&["check", "--from", &file])?.out,
        &["mount-missing"],
    );

    drop(probe);
    world.finding("probe-silent", &world.lab.node_id("n1")?)?;
    let volume = world.get("volumes/default/data")?;
    assert_eq!(
        (&volume["verified"], text(&volume["health"])),
        (&json!(false), "down")
    );
    Ok(())
}

#[test]
fn the_report_of_an_older_probe_is_refused_and_its_node_says_why() -> Result<()> {
    let (world, _) = World::with_database(false)?;
    let node = world.lab.node_id("n1")?;
    let report = json!({"node": node, "sees_processes": true, "mounts": [], "tasks": {}});
    let body = json!({"looked_at": null, "report": report, "readings": []});
    let signature = Hmac::<Sha256>::new_from_slice(lab::PROBE_SECRET.as_bytes())?
        .chain_update(body.to_string());
    let old_probe = world.csiwatch.api.with_header(
        "x-csiwatch-signature",
        &hex::encode(signature.finalize().into_bytes()),
    );
    let finding = wait_for("the finding", || {
        let reply = old_probe.send("POST", "/api/v1/probes", &body)?;
        ensure!(
            reply.status == 400 && reply.body.contains("of another version than the dashboard"),
            "{}",
            reply.body
        );
        world
            .findings()?
            .into_iter()
            .find(|it| it["code"] == "probe-silent")
            .ok_or(anyhow::anyhow!("none"))
    })?;
    assert_mentions(&finding["summary"], &["of another version"]);
    assert_mentions(
        world.csiwatch.api.fetch(&format!("/nodes/{node}"))?.body,
        &["which refuses its reports"],
    );

    world.lab.machine("n1", &node)?;
    let _probe = world.probe("n1")?;
    assert_eq!(
        world.get(&format!("nodes/{node}"))?["probe"]["wrong_version"],
        false
    );
    Ok(())
}
