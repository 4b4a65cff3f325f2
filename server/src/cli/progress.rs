//! Prints to standard error how far a slow first read of Nomad has got.

use std::io::IsTerminal;
use std::time::Duration;

use domain::{Report, count};
use tokio::time::{Instant, sleep};

use crate::terminal::paint::{self, plain};
use crate::watch::Watcher;

const TICK: Duration = Duration::from_millis(200);
/// A read that ends sooner prints nothing.
const QUIET_PERIOD: Duration = Duration::from_secs(3);
/// The time between two lines when standard error is not a terminal, so that a line cannot
/// overwrite the last.
const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// Runs `work`, and prints the watcher's progress until it ends.
pub async fn of_first_read<T>(watcher: &Watcher, work: impl Future<Output = T>) -> T {
    let mut has_status_line = false;
    let result = tokio::select! {
        result = work => result,
        never = keep_printing(watcher, &mut has_status_line) => never,
    };
    erase_line(&mut has_status_line);
    result
}

/// `has_status_line` is set while the terminal shows a line that the next output must overwrite.
async fn keep_printing(watcher: &Watcher, has_status_line: &mut bool) -> ! {
    let mut due = Instant::now() + QUIET_PERIOD;
    let mut has_previewed = false;
    loop {
        sleep(TICK).await;
        let latest = watcher.publisher.latest();
        if !has_previewed && let Some(preview) = &latest.preview {
            erase_line(has_status_line);
            paint::print_aside(describe_preview(preview));
            due = Instant::now();
            has_previewed = true;
        }
        let progress = watcher.progress();
        if latest.observed_at.is_none() && Instant::now() >= due && !progress.is_empty() {
            *has_status_line = std::io::stderr().is_terminal();
            if *has_status_line {
                eprint!("\r\x1b[KReading Nomad: {progress}");
            } else {
                paint::print_aside(format!("Reading Nomad: {progress}"));
                due += LINE_INTERVAL;
            }
        }
    }
}

fn erase_line(has_status_line: &mut bool) {
    if std::mem::take(has_status_line) {
        eprint!("\r\x1b[K");
    }
}

fn describe_preview(report: &Report) -> String {
    let nodes = count(report.nodes.len(), "node");
    let volumes = count(report.volumes.len(), "volume");
    let mut text = format!("So far, of {nodes} and {volumes}:");
    for plugin in report.plugins.iter() {
        text += &format!(
            "\n  {}: {}, {}/{} nodes",
            plain(&plugin.this),
            plugin.health,
            plugin.nodes.healthy,
            plugin.nodes.expected
        );
    }
    text
}
