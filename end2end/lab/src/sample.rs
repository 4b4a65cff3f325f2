//! A database and a snapshot with something of every kind in them, written by the csiwatch that
//! LAB_CSIWATCH names.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{Api, Cluster, Csiwatch, Job, Receiver, Volume, text, wait_until};

pub fn write(folder: &Path) -> Result<()> {
    let lab = Cluster::synthetic(&["n1", "n2"])?;
    let receiver = Receiver::start()?;
    let mut csiwatch = Csiwatch::watch(
        &lab.nomad.url,
        &["--grace", "1s", "--webhook", &receiver.url],
    )?;
    let api = csiwatch.api.clone();
    lab.run(&Job::plugin("disk-nodes", "disk", "node"))?;
    for id in ["data", "old[0]"] {
        lab.register(&Volume::new(id, "disk").with(json!({"Context": {"share": id}})))?;
    }
    let holder = lab.run(&Job::consumer("db", "data"))?.remove(0);
    run_action(&lab, &api, "force-deregister-volume", "old[0]")?;
    lab.synthetic.set_status(text(&holder["NodeID"]), "down")?;
    await_text(&api, "findings", "claim-stale")?;
    run_action(&lab, &api, "detach-volume", "data")?;
    lose_a_writer(&lab, &api)?;
    lab.submit(&Job::consumer("search", "absent"))?;
    wait_until("an alert", || {
        Ok(receiver
            .accepted()
            .iter()
            .any(|it| it["code"] == "volume-missing"))
    })?;
    let mute = json!({
        "finding": "volume-missing:default:search",
        "reason": "it comes on Monday",
        "duration": "30d",
    });
    api.call("POST", "/api/v1/mutes", &mute)?;

    ensure!(csiwatch.terminate()? == Some(0), "{}", csiwatch.log());
    fs::create_dir_all(folder)?;
    let snapshot = csiwatch
        .command()?
        .arg("snapshot")
        .arg(folder.join("snapshot.json"))
        .status()?;
    ensure!(snapshot.success(), "no snapshot");
    ensure!(
        !csiwatch.data_dir().join("csiwatch.db-wal").exists(),
        "the database is not whole without its log"
    );
    fs::copy(
        csiwatch.data_dir().join("csiwatch.db"),
        folder.join("csiwatch.db"),
    )?;
    Ok(())
}

/// Waits until the reply at that path of csiwatch's API has the text.
fn await_text(api: &Api, path: &str, wanted: &str) -> Result<()> {
    wait_until(wanted, || {
        Ok(api.fetch(&format!("/api/v1/{path}"))?.body.contains(wanted))
    })
}

/// Plans and applies an action, and waits until it has succeeded.
fn run_action(lab: &Cluster, api: &Api, action: &str, id: &str) -> Result<()> {
    let path = api.apply(&json!({"action": action, "id": id}))?;
    wait_until(action, || {
        lab.synthetic.sync_allocs("db")?;
        Ok(api.get(&path)?["state"] == "succeeded")
    })
}

/// Volume `ledger` gets a second writer after Nomad has forgotten the first, so only the stored
/// memory knows of that one.
fn lose_a_writer(lab: &Cluster, api: &Api) -> Result<()> {
    lab.synthetic.add_nodes(&["n3", "n4"])?;
    lab.evaluate("disk-nodes")?;
    lab.running("disk-nodes")?;
    lab.register(&Volume::new("ledger", "disk"))?;
    let first = lab
        .run(&Job::consumer("books", "ledger").on("n[34]"))?
        .remove(0);
    await_text(api, "volumes/default/ledger", text(&first["ID"]))?;
    lab.synthetic.set_status(text(&first["NodeID"]), "down")?;
    await_text(api, "volumes/default/ledger", "claim-stale")?;
    lab.register(&Volume::new("wakes-the-reaper", "disk"))?;
    wait_until("the reaper", || Ok(lab.claims("ledger")?.is_empty()))?;
    lab.running("books")?;
    lab.synthetic.collect(std::slice::from_ref(&first))?;
    await_text(api, "volumes/default/ledger", "two-writers-possible")
}
