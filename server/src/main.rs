mod actions;
mod alerts;
mod auth;
mod cli;
mod http;
mod nomad;
mod recording;
mod store;
mod telemetry;
mod watch;

// Each report is freed on another thread than made it, and glibc then keeps several times the memory in use.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}
