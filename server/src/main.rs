//! The `csiwatch` binary: the dashboard, its commands, and the probe.

mod actions;
mod alerts;
mod auth;
mod cli;
mod clock;
mod http;
mod job_check;
mod nomad;
mod probe;
mod recording;
#[cfg(test)]
mod released;
mod small_file;
mod store;
mod tasks;
mod telemetry;
mod terminal;
mod thread_pool;
mod watch;

// A report is freed on a different thread from the one that made it. With that pattern, glibc's
// allocator keeps several times the memory that is in use.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // A probe starts this binary as its helper process every few seconds. The helper needs neither
    // an async runtime nor the command line parser.
    let first_argument = std::env::args_os().nth(1);
    if first_argument.is_some_and(|argument| argument == probe::HELPER) {
        return probe::run_helper();
    }
    run()
}

#[tokio::main]
async fn run() -> std::process::ExitCode {
    cli::run().await
}
