//! Threads for the parts of a request that take time. The threads that watch Nomad and answer `/healthz` only wait for them.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

const MOST_THREADS: usize = 4;

/// Each takes its work in turn.
#[derive(Clone, Copy)]
pub enum Lane {
    Pages,
    /// For the status page, which must not wait behind hundreds of tabs.
    Status,
    /// For what pages read of the data folder. On the blocking pool, hundreds of tabs would start dozens of threads.
    Reads,
}

static PAGES: LazyLock<Runtime> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    threads("pages", (cores - 1).clamp(1, MOST_THREADS))
});
static STATUS: LazyLock<Runtime> = LazyLock::new(|| threads("status", 1));
static READS: LazyLock<Runtime> = LazyLock::new(|| threads("reads", 2));

fn threads(name: &str, count: usize) -> Runtime {
    Builder::new_multi_thread()
        .worker_threads(count)
        .thread_name(name)
        .build()
        .expect("a thread can be started")
}

impl Lane {
    /// Work that has not begun is dropped with its request. It must not use the network.
    pub async fn run<T: Send + 'static>(self, work: impl Future<Output = T> + Send + 'static) -> T {
        let mut task = JoinSet::new();
        let threads = match self {
            Self::Pages => &PAGES,
            Self::Status => &STATUS,
            Self::Reads => &READS,
        };
        task.spawn_on(work, threads.handle());
        task.join_all().await.remove(0)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn a_page_that_takes_for_ever_holds_up_neither_the_caller_nor_the_status_page() {
        let (release, held) = mpsc::channel();
        let page = Lane::Pages.run(async move { held.recv().is_ok() });
        let status = async { release.send(Lane::Status.run(async { 200 }).await).is_ok() };
        assert_eq!(tokio::join!(page, status), (true, true));
    }
}
