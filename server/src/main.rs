mod actions;
mod auth;
mod cli;
mod http;
mod nomad;
mod store;
mod watch;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}
