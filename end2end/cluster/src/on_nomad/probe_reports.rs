//! The way from a probe to the dashboard, and what can go wrong on it. The probes are real, and
//! their hosts have no mounts.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::support::*;

/// Sends the bytes of an HTTP request to the dashboard, and returns the whole reply.
fn exchange(dashboard: &str, request: &[u8]) -> Result<String> {
    let mut stream = TcpStream::connect(dashboard.trim_start_matches("http://"))?;
    let mut reply = Vec::new();
    stream.write_all(request)?;
    stream.read_to_end(&mut reply)?;
    Ok(String::from_utf8_lossy(&reply).into_owned())
}

/// Passes requests on to the dashboard. Returns its own URL, and a channel with each request that
/// the dashboard accepted.
fn recording_relay(dashboard: String) -> Result<(String, mpsc::Receiver<String>)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (accepted, requests) = mpsc::channel();
    let url = format!("http://{}", listener.local_addr()?);
    let relay = move |mut stream: TcpStream| {
        let mut request = String::new();
        let mut chunk = [0; 65_536];
        while !has_whole_body(&request) {
            let length = stream.read(&mut chunk)?;
            ensure!(length > 0);
            request += &String::from_utf8_lossy(&chunk[..length]);
        }
        // Without this header the reply is not compressed, so the test can read it.
        let request = request.replace("accept-encoding: gzip\r\n", "");
        let reply = exchange(&dashboard, request.as_bytes())?;
        stream.write_all(reply.as_bytes())?;
        if reply.starts_with("HTTP/1.1 204") {
            accepted.send(request)?;
        }
        Ok(())
    };
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let _ = relay(stream);
        }
    });
    Ok((url, requests))
}

fn has_whole_body(request: &str) -> bool {
    let body = request.split_once("\r\n\r\n").map(|(_, body)| body);
    body.is_some_and(|body| serde_json::from_str::<Value>(body).is_ok())
}

#[test]
fn a_report_that_is_forged_copied_oversize_or_of_another_cluster_is_refused_with_its_reason()
-> Result<()> {
    let mut env = TestEnv::with_nodes(&["n1"])?;
    let url = env.csiwatch.api.url.clone();
    let node = format!("nodes/{}", env.lab.node_id("n1")?);
    Machine::new(&env.lab, "n1", &env.lab.node_id("n1")?)?;
    Machine::new(&env.lab, "stranger", "8cafab90-1111-2222-3333-444455556666")?;
    env.get_until(&node, |it| it["health"] == "healthy")?;
    let closed = Csiwatch::watch(&env.proxy.url, &["serve"])?;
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
            &env.proxy.url,
            lab::PROBE_SECRET,
            "something else than csiwatch",
        ),
    ] {
        let probe = Probe::start(&env.lab, node, to, &[("CSIWATCH_PROBE_SECRET", secret)])?;
        wait_until(reason, || Ok(probe.log().contains(reason)))?;
    }
    assert_eq!(env.get(&node)?["probe"], Value::Null);

    let (relay, requests) = recording_relay(url.clone())?;
    let probe = Probe::start(&env.lab, "n1", &relay, &[])?;
    let request = wait_for("a report", || Ok(requests.try_recv()?))?;
    drop(probe);
    assert!(!request.contains(lab::PROBE_SECRET));
    assert_mentions(exchange(&url, request.as_bytes())?, &["409", "not newer"]);
    assert_mentions(
        exchange(&url, request.replace("\"mounts\"", "\"mountz\"").as_bytes())?,
        &["401", "not signed"],
    );
    let oversize =
        env.csiwatch
            .api
            .send("POST", "/api/v1/probes", &json!("x".repeat((4 << 20) + 1)))?;
    assert_eq!(oversize.status, 413, "{}", oversize.body);
    let (head, _) = request.split_once("\r\n").unwrap();
    let host = url.trim_start_matches("http://");
    let broken_off =
        format!("{head}\r\nhost: {host}\r\ntransfer-encoding: chunked\r\n\r\n1\r\n{{\r\n?\r\n");
    assert_mentions(
        exchange(&url, broken_off.as_bytes())?,
        &["400", "did not arrive whole"],
    );
    env.get_until(&node, |it| it["probe"]["reporting"] == true)?;
    env.csiwatch.terminate()?;
    env.csiwatch.restart()?;
    env.get_until(&node, |it| it["probe"].is_object())?;
    assert_mentions(exchange(&url, request.as_bytes())?, &["409"]);
    assert_mentions(
        env.metrics()?,
        &["csiwatch_probe_reports_total{outcome=\"outdated\"} 1"],
    );

    let lost = CommandOutput::from(Probe::command(&env.lab, "absent")?.arg("--once").output()?);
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
    let (mut env, _) = TestEnv::with_database()?;
    Machine::new(&env.lab, "n1", &env.lab.node_id("n1")?)?;
    let library = std::env::var("FAKETIME_LIBRARY").expect("end2end/run sets FAKETIME_LIBRARY");
    let wrong_clock = [
        ("LD_PRELOAD", &*library),
        ("FAKETIME", "-3d"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ];
    let probe = Probe::start(&env.lab, "n1", &env.csiwatch.api.url, &wrong_clock)?;
    env.await_finding("mount-missing", "data")?;
    assert_eq!(env.get("volumes/default/data")?["verified"], true);

    env.csiwatch.terminate()?;
    wait_until("its complaint", || {
        Ok(probe.log().contains("Cannot report"))
    })?;
    assert_mentions(env.run_csiwatch(&["check"])?.out, &["mount-missing"]);
    env.csiwatch.restart()?;
    wait_until("its return", || {
        Ok(probe
            .log()
            .lines()
            .last()
            .is_some_and(|it| it.contains("Reporting to")))
    })?;
    env.await_finding("mount-missing", "data")?;
    let file = env.lab.folder().join("snapshot.json").display().to_string();
    fs::write(&file, env.get("snapshot")?.to_string())?;
    assert_mentions(
        env.run_csiwatch(&["check", "--from", &file])?.out,
        &["mount-missing"],
    );

    drop(probe);
    env.await_finding("probe-silent", &env.lab.node_id("n1")?)?;
    let volume = env.get("volumes/default/data")?;
    assert_eq!(
        (&volume["verified"], text(&volume["health"])),
        (&json!(false), "down")
    );
    Ok(())
}

#[test]
fn the_report_of_an_older_probe_is_refused_and_its_node_says_why() -> Result<()> {
    let (env, _) = TestEnv::with_database()?;
    let node = env.lab.node_id("n1")?;
    let report = json!({"node": node, "sees_processes": true, "mounts": [], "tasks": {}});
    let body = json!({"looked_at": null, "report": report, "readings": []});
    let signature = Hmac::<Sha256>::new_from_slice(lab::PROBE_SECRET.as_bytes())?
        .chain_update(body.to_string());
    let old_probe = env.csiwatch.api.with_header(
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
        env.findings()?
            .into_iter()
            .find(|it| it["code"] == "probe-silent")
            .ok_or(anyhow::anyhow!("none"))
    })?;
    assert_mentions(&finding["summary"], &["of another version"]);
    assert_mentions(
        env.page(&format!("/nodes/{node}"))?,
        &["which refuses its reports"],
    );

    Machine::new(&env.lab, "n1", &node)?;
    let _probe = env.start_probe("n1")?;
    assert_eq!(
        env.get(&format!("nodes/{node}"))?["probe"]["wrong_version"],
        false
    );
    Ok(())
}
