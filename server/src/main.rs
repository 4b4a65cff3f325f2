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
    // Kept for reuse, the pages of replaced reports would add a fifth to the resident size.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    cli::run().await
}
