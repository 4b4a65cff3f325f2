//! Says on standard error how a slow first read is getting on.

use std::io::IsTerminal;
use std::time::Duration;

use domain::{Report, count};
use tokio::time::{Instant, sleep};

use crate::terminal::paint::{self, plain};
use crate::watch::Watcher;

const TICK: Duration = Duration::from_millis(200);
/// A read that ends sooner prints nothing.
const PATIENCE: Duration = Duration::from_secs(3);
/// Between two lines, where one cannot replace the other.
const PAUSE: Duration = Duration::from_secs(5);

pub async fn of_first_read<T>(watcher: &Watcher, work: impl Future<Output = T>) -> T {
    let mut is_line_open = false;
    let done = tokio::select! {
        done = work => done,
        never = keep_telling(watcher, &mut is_line_open) => never,
    };
    close(&mut is_line_open);
    done
}

async fn keep_telling(watcher: &Watcher, is_line_open: &mut bool) -> ! {
    let (mut due, mut has_previewed) = (Instant::now() + PATIENCE, false);
    loop {
        sleep(TICK).await;
        let latest = watcher.publisher.latest();
        if let Some(preview) = latest.preview.filter(|_| !has_previewed) {
            close(is_line_open);
            paint::print_aside(so_far(&preview));
            (due, has_previewed) = (Instant::now(), true);
        }
        let progress = watcher.progress();
        if latest.observed_at.is_none() && Instant::now() >= due && !progress.is_empty() {
            *is_line_open = std::io::stderr().is_terminal();
            if *is_line_open {
                eprint!("\r\x1b[KReading Nomad: {progress}");
            } else {
                paint::print_aside(format!("Reading Nomad: {progress}"));
                due += PAUSE;
            }
        }
    }
}

fn close(is_line_open: &mut bool) {
    if std::mem::take(is_line_open) {
        eprint!("\r\x1b[K");
    }
}

fn so_far(report: &Report) -> String {
    let plugins = report.plugins.iter().map(|it| {
        format!(
            "\n  {}: {}, {}/{} nodes",
            plain(&it.this),
            it.health,
            it.nodes.healthy,
            it.nodes.expected
        )
    });
    let sizes = [
        (report.nodes.len(), "node"),
        (report.volumes.len(), "volume"),
    ]
    .map(|(number, noun)| count(number, noun));
    format!(
        "So far, of {}:{}",
        sizes.join(" and "),
        plugins.collect::<String>()
    )
}
