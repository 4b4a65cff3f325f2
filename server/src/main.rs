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

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}
