use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use lab::{Cluster, Csiwatch, Options, control, incidents, plugin, wait_for};

const GUIDE: &str = "\
The five incidents are staged. In a second terminal, run:

    NOMAD_ADDR=ADDRESS cargo run --release -- --grace 5s

Three are repaired in the browser, and the wrong counts need no repair. A stuck stop must be ended on its hosts, and
these nodes have none: Enter here kills its tasks instead. Ctrl-C ends the cluster.";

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
    println!("{}", GUIDE.replace("ADDRESS", &lab.nomad.url));
    // Tokio's own stdin would keep the process from ending.
    let (enter, entered) = std::sync::mpsc::channel();
    std::thread::spawn(move || std::io::stdin().lines().map_while(Result::ok).try_for_each(|_| enter.send(())));
    loop {
        incidents::tend(&lab);
        if entered.try_recv().is_ok() {
            incidents::kill_stuck_tasks(&lab)?;
            println!("The tasks of do-csi are killed.");
        }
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
