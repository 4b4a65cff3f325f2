//! What the tests share. A test module takes all of it with one import.

pub mod alertmanager;
mod env;
pub mod host_volumes;
mod output;
pub mod prometheus;

pub use anyhow::{Result, ensure};
pub use env::TestEnv;
use lab::Receiver;
pub use lab::{
    Cluster, Csiwatch, Effect, HostVolume, Job, Machine, Options, Probe, Proxy, Volume, holds_for,
    pluck, text, wait_for, wait_until,
};
pub use output::CommandOutput;
pub use serde_json::{Value, json};

pub const MANY_WRITERS: &str = "multi-node-multi-writer";

#[track_caller]
pub fn assert_mentions(value: impl ToString, words: &[&str]) {
    let value = value.to_string();
    for word in words {
        assert!(value.contains(word), "{word:?} is not in {value}");
    }
}

/// Makes a call to csiwatch's API, which is refused until csiwatch has read Nomad and its folder.
pub fn once_started<T>(call: impl FnMut() -> Result<T>) -> Result<T> {
    let too_early = [
        "Nomad has not answered yet",
        "The first read of Nomad has not ended yet",
        "it has only just opened",
    ];
    lab::wait_while_refused("csiwatch to start", &too_early, call)
}

/// What `csiwatch policy` prints. It reaches no Nomad, unless the flags have an `--address`.
pub fn policy(flags: &[&str]) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let nowhere = format!("unix://{}/nomad.sock", folder.path().display());
    let mut command = Csiwatch::bare()?;
    command.env("NOMAD_ADDR", nowhere).arg("policy").args(flags);
    Ok(CommandOutput::from(command.output()?).out)
}

/// A client of csiwatch's API, with a new token that has these ACL rules.
pub fn viewer(env: &TestEnv, rules: &str) -> Result<lab::Api> {
    Ok(lab::Api::new(&env.csiwatch.api.url)
        .with_header("x-nomad-token", &env.lab.token_with(rules)?))
}

/// The first of a finding's remedies that has those words.
#[track_caller]
pub fn remedy<'a>(finding: &'a Value, words: &str) -> &'a Value {
    let found = finding["remedies"]
        .as_array()
        .and_then(|all| all.iter().find(|it| it.to_string().contains(words)));
    found.unwrap_or_else(|| panic!("no remedy has {words:?}: {finding}"))
}

/// A volume specification as a person writes one, without a namespace. `more` is added to it.
pub fn volume_file(id: &str, more: &str) -> String {
    let capability =
        r#"capability { access_mode = "single-node-writer" attachment_mode = "file-system" }"#;
    format!(
        "type = \"csi\"\nid = \"{id}\"\nname = \"{id}\"\nplugin_id = \"disk\"\n{capability}\n{more}\n"
    )
}

/// Waits for the receiver's alert with that number, counting from 1.
pub fn await_alert(receiver: &Receiver, number: usize) -> Result<Value> {
    wait_until("an alert", || Ok(receiver.accepted().len() >= number))?;
    Ok(receiver.accepted().remove(number - 1))
}

/// Fails unless the receiver has had exactly that many alerts.
pub fn expect_alerts(receiver: &Receiver, count: usize) -> Result<()> {
    let alerts = receiver.accepted();
    ensure!(
        alerts.len() == count,
        "expected {count} alerts: {}",
        json!(alerts)
    );
    Ok(())
}
