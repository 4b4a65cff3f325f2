mod actions;
mod alerts;
mod auth;
mod cli;
mod clock;
mod http;
mod lanes;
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
mod watch;

// Each report is freed on another thread than made it, and glibc then keeps several times the memory in use.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // A probe starts its helper every few seconds, and that needs neither a runtime nor the command line.
    if std::env::args_os()
        .nth(1)
        .is_some_and(|argument| argument == probe::HELPER)
    {
        return probe::run_helper();
    }
    run()
}

#[tokio::main]
async fn run() -> std::process::ExitCode {
    cli::run().await
}
