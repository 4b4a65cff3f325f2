use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use lab::{Cluster, Csiwatch, Options, control, incidents, plugin, wait_for};

/// A real Nomad on loopback. LAB_NOMAD picks its version.
#[derive(Parser)]
enum Command {
    /// Stage the five incidents, and keep the cluster running until Ctrl-C
    Up,
    /// Record the five incidents for `csiwatch demo`
    Record { file: PathBuf },
    /// Take commands from Playwright on standard input
    Control,
    /// Be the test CSI plugin; Nomad runs this
    Plugin(plugin::Plugin),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Up => up(),
        Command::Record { file } => record(&file),
        Command::Control => control::serve(),
        Command::Plugin(plugin) => plugin::serve(plugin),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn up() -> Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let lab = Cluster::start(Options::default())?;
    incidents::stage(&lab, |_| Ok(()))?;
    println!("The five incidents are staged. Ctrl-C ends the cluster.\n\n    NOMAD_ADDR={} cargo run\n", lab.nomad.url);
    loop {
        incidents::tend(&lab);
        tokio::select! {
            _ = interrupt.recv() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
            () = tokio::time::sleep(Duration::from_secs(1)) => {}
        }
    }
}

fn record(file: &Path) -> Result<()> {
    let lab = Cluster::start(Options::default())?;
    let csiwatch = Csiwatch::watch(&lab.nomad.url, &["serve"])?;
    incidents::stage(&lab, |zombie| {
        wait_for("csiwatch to see the holder fail", || {
            let seen =
                csiwatch.api.get(&format!("/api/v1/allocations/{}", zombie["ID"].as_str().unwrap_or_default()))?;
            ensure!(seen["client_status"] == "failed", "{seen}");
            Ok(())
        })
    })?;
    eprintln!("Staged. Letting the incidents outlast the grace period.");
    std::thread::sleep(Duration::from_secs(130));
    ensure!(csiwatch.command()?.arg("snapshot").arg(file).status()?.success(), "csiwatch snapshot failed");
    Ok(())
}
