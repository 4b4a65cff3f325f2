//! The `lab` command.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use lab::{Cluster, Csiwatch, Options, control, incidents, plugin, recording, sample, walk};

const GUIDE: &str = "\
The five incidents are staged on a real Nomad, at ADDRESS.

- Repair pg-data and store-1 in the browser. The wrong counts of aws-efs need no repair.
- The hosts of ceph-nodes will never have the kernel module that it needs, and nobody wants that job any more.
- On a real cluster you would kill the stuck tasks of do-csi on their hosts. Press Enter here instead.

Ctrl-C ends the cluster and csiwatch.
";

/// A real Nomad on loopback. LAB_NOMAD picks its version.
#[derive(Parser)]
enum Command {
    /// Stage the five incidents, and run csiwatch on them until Ctrl-C
    Up,
    /// Record the five incidents for `csiwatch demo`; it needs root
    Record { folder: PathBuf },
    /// Have the csiwatch that LAB_CSIWATCH names write a database and a snapshot, for later
    /// versions to open
    Sample { folder: PathBuf },
    /// Break a cluster by seeded moves, and hold csiwatch against the truth after each
    Walk(walk::Walks),
    /// Take commands from Playwright on standard input
    Control,
    /// Be the test CSI plugin; Nomad runs this
    Plugin(plugin::Plugin),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Up => up(),
        Command::Record { folder } => recording::record(&folder),
        Command::Sample { folder } => sample::write(&folder),
        Command::Walk(walks) => walks.run(),
        Command::Control => control::serve(),
        Command::Plugin(plugin) => plugin::serve(plugin),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn up() -> Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let lab = Cluster::start(Options {
        keeps_dead_claims: true,
        ..Options::default()
    })?;
    let csiwatch = Csiwatch::watch(&lab.nomad.url, &["--grace", "5s"])?;
    incidents::stage(&lab, Some(&csiwatch.api))?;
    println!("{}", GUIDE.replace("ADDRESS", &lab.nomad.url));
    println!("csiwatch is at {}", csiwatch.api.url);
    // A thread reads the lines, because Tokio's own stdin would keep the process from ending.
    let (enter, entered) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        std::io::stdin()
            .lines()
            .map_while(Result::ok)
            .try_for_each(|_| enter.send(()))
    });
    loop {
        incidents::sync_allocs(&lab);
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
