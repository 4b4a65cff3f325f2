//! A database and a snapshot with something of every kind in them, written by the csiwatch that LAB_CSIWATCH names.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{Cluster, Csiwatch, Job, Receiver, Volume, text, wait_until};

pub fn write(folder: &Path) -> Result<()> {
    let (lab, receiver) = (Cluster::synthetic(&["n1", "n2"])?, Receiver::start()?);
    let mut csiwatch = Csiwatch::watch(
        &lab.nomad.url,
        &["--grace", "1s", "--webhook", &receiver.url],
    )?;
    let api = csiwatch.api.clone();
    let shows = |path: &str, words: &str| {
        wait_until(words, || {
            Ok(api.fetch(&format!("/api/v1/{path}"))?.body.contains(words))
        })
    };
    let act = |action: &str, id: &str, acknowledge: &[&str]| {
        let plan = api.call(
            "POST",
            "/api/v1/plans",
            &json!({"action": action, "id": id}),
        )?;
        let plan = format!("plans/{}", text(&plan["id"]));
        api.call(
            "POST",
            &format!("/api/v1/{plan}/apply"),
            &json!({"confirm": id, "acknowledge": acknowledge}),
        )?;
        wait_until(action, || {
            Ok(lab.fleet.tend("db").is_ok()
                && api.get(&format!("/api/v1/{plan}"))?["state"] == "succeeded")
        })
    };
    lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    for id in ["data", "old[0]"] {
        lab.register(&Volume::new(id, "disk").with(json!({"Context": {"share": id}})))?;
    }
    let holder = lab.run(&Job::consumer("db", "data"))?.remove(0);
    act("force-deregister-volume", "old[0]", &[])?;
    lab.fleet.set_status(text(&holder["NodeID"]), "down")?;
    shows("findings", "claim-stale")?;
    act("detach-volume", "data", &["holder-has-stopped"])?;
    lose_a_writer(&lab, &shows)?;
    lab.submit(&Job::consumer("search", "absent"))?;
    wait_until("an alert", || {
        Ok(receiver
            .accepted()
            .iter()
            .any(|it| it["code"] == "volume-missing"))
    })?;
    let mute = json!({"finding": "volume-missing:default:search", "reason": "it comes on Monday", "duration": "30d"});
    api.call("POST", "/api/v1/mutes", &mute)?;

    ensure!(csiwatch.terminate()? == Some(0), "{}", csiwatch.log());
    fs::create_dir_all(folder)?;
    ensure!(
        csiwatch
            .command()?
            .arg("snapshot")
            .arg(folder.join("snapshot.json"))
            .status()?
            .success(),
        "no snapshot"
    );
    ensure!(
        !csiwatch.data_dir().join("csiwatch.db-wal").exists(),
        "the database is not whole without its log"
    );
    Ok(fs::copy(
        csiwatch.data_dir().join("csiwatch.db"),
        folder.join("csiwatch.db"),
    )
    .map(drop)?)
}

/// Volume `ledger` gets a second writer after Nomad has forgotten the first, so only the stored memory knows of that one.
fn lose_a_writer(lab: &Cluster, shows: &impl Fn(&str, &str) -> Result<()>) -> Result<()> {
    lab.fleet.add_nodes(&["n3", "n4"])?;
    lab.evaluate("disk-nodes")?;
    lab.running("disk-nodes")?;
    lab.register(&Volume::new("ledger", "disk"))?;
    let first = lab
        .run(&Job::consumer("books", "ledger").on("n[34]"))?
        .remove(0);
    shows("volumes/default/ledger", text(&first["ID"]))?;
    lab.fleet.set_status(text(&first["NodeID"]), "down")?;
    shows("volumes/default/ledger", "claim-stale")?;
    lab.register(&Volume::new("wakes-the-reaper", "disk"))?;
    wait_until("the reaper", || Ok(lab.claims("ledger")?.is_empty()))?;
    lab.running("books")?;
    lab.fleet.collect(std::slice::from_ref(&first))?;
    shows("volumes/default/ledger", "two-writers-possible")
}
