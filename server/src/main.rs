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
mod store;
mod tasks;
mod telemetry;
mod terminal;
mod watch;

// Each report is freed on another thread than made it, and glibc then keeps several times the memory in use.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}
