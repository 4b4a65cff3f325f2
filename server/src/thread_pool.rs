//! Thread pools for the slow parts of a request: making a view, rendering a page and reading the
//! data folder. The async threads, which watch Nomad and answer `/healthz`, only wait for the
//! result.

use std::sync::LazyLock;

use futures::future::BoxFuture;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

const MAX_PAGE_THREADS: usize = 4;

#[derive(Clone, Copy)]
pub enum ThreadPool {
    /// Renders pages and JSON.
    Pages,
    /// Renders the status page, which must not wait behind hundreds of open tabs.
    Status,
    /// Reads the data folder for requests. On tokio's blocking pool, hundreds of tabs would start
    /// dozens of threads.
    Reads,
}

static PAGES: LazyLock<Runtime> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    start("pages", (cores - 1).clamp(1, MAX_PAGE_THREADS))
});
static STATUS: LazyLock<Runtime> = LazyLock::new(|| start("status", 1));
static READS: LazyLock<Runtime> = LazyLock::new(|| start("reads", 2));

fn start(name: &str, threads: usize) -> Runtime {
    Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name(name)
        .build()
        .expect("a thread can be started")
}

impl ThreadPool {
    /// Runs `work` on this pool and waits for its result. If the caller stops waiting, work that
    /// has not begun is dropped. The pools have no I/O driver, so `work` must not use the network.
    pub async fn run<T: Send + 'static>(self, work: impl Future<Output = T> + Send + 'static) -> T {
        let (sender, result) = oneshot::channel();
        self.run_boxed(Box::pin(async move {
            let _ = sender.send(work.await);
        }))
        .await;
        result.await.expect("the work has ended without a panic")
    }

    /// Takes a boxed future, so that tokio's task code is compiled once and not for each caller.
    async fn run_boxed(self, work: BoxFuture<'static, ()>) {
        let runtime = match self {
            Self::Pages => &PAGES,
            Self::Status => &STATUS,
            Self::Reads => &READS,
        };
        // Unlike a `JoinHandle`, a `JoinSet` aborts its task when it is dropped. `join_all` passes
        // a panic on to the caller.
        let mut task = JoinSet::new();
        task.spawn_on(work, runtime.handle());
        task.join_all().await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn a_slow_page_blocks_neither_the_caller_nor_the_status_page() {
        let (release, held) = mpsc::channel();
        let page = ThreadPool::Pages.run(async move { held.recv().is_ok() });
        let status = async {
            release
                .send(ThreadPool::Status.run(async { 200 }).await)
                .is_ok()
        };
        assert_eq!(tokio::join!(page, status), (true, true));
    }
}
