//! A CSI plugin for Nomad's raw_exec driver. Its disks and snapshots are those of a [`Provider`], and
//! it mounts them if it is given a file system. Like a real controller, it knows only its own disks:
//! those whose ID starts with `ext-`.
//!
//! Tests steer it through the provider, and by files in its folder:
//!
//! - `PLUGIN.METHOD` or `PLUGIN.NODE.METHOD` gives that call a fault. The file says which:
//!   - `hang` blocks the call until the file is removed.
//!   - `hang-after` and `fail-after` let the call have its effect first.
//!   - `skip` answers that the call succeeded, and does nothing.
//!   - `refuse` answers as for a disk that is attached elsewhere.
//!   - `needs-context` fails only a publish that has no volume context.
//!   - `needs-secret` fails only a call that lacks [`SECRET`].
//!   - Any other text fails the call.
//! - `PLUGIN.list` makes it list these disks in place of the provider's. The file has a line `DISK`
//!   or `DISK TROUBLE` for each.

mod controller;
pub(crate) mod mounts;
mod provider;
mod requests;
mod wire;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use http_body_util::{BodyExt, Full};
pub use mounts::FileSystem;
pub use provider::{Capability, MIB, Provider, Snapshot};
pub use requests::{Request, SECRET};
use tokio::signal::unix::{SignalKind, signal};
use wire::{
    FAILED_PRECONDITION, Failure, Fields, INTERNAL, INVALID_ARGUMENT, NOT_FOUND, UNAUTHENTICATED,
    nested, number,
};

pub(crate) const CALL_LOG: &str = "calls.log";
/// Has a line `DISK HOST` for each disk that a controller took from a host.
pub(crate) const DETACHMENTS: &str = "detachments";

// The numbers of capabilities in the CSI specification.
const PLUGIN_CONTROLLER_SERVICE: u64 = 1;
const NODE_STAGE_UNSTAGE: u64 = 1;
const NODE_EXPAND: u64 = 3;

const MAX_VOLUMES_PER_NODE: u64 = 16;
const HANG_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Plugin {
    folder: PathBuf,
    id: String,
    node: String,
    #[arg(value_parser = ["controller", "node-only"])]
    services: String,
    #[arg(long, requires = "client_folder")]
    mounts: Option<FileSystem>,
    /// Where the Nomad client expects this plugin's mounts.
    #[arg(long)]
    client_folder: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn serve(plugin: Plugin) -> Result<()> {
    let endpoint =
        std::env::var("CSI_ENDPOINT").context("Nomad sets CSI_ENDPOINT for a plugin's task")?;
    let socket = endpoint.trim_start_matches("unix://");
    let _ = fs::remove_file(socket);
    let listener = tokio::net::UnixListener::bind(socket)?;
    if let Some(folder) = &plugin.client_folder {
        mounts::link_base(folder)?;
    }
    let plugin = Arc::new(plugin);
    let routes = axum::Router::new()
        .route("/{service}/{method}", axum::routing::post(grpc))
        .with_state(plugin.clone());
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        served = axum::serve(listener, routes) => served?,
        _ = tokio::signal::ctrl_c() => {}
        _ = terminate.recv() => {}
    }
    plugin.log("Exit ok");
    Ok(())
}

/// A gRPC message is a flag, four bytes of length and the protobuf; the status follows in trailers.
async fn grpc(
    State(plugin): State<Arc<Plugin>>,
    Path((_, method)): Path<(String, String)>,
    body: Bytes,
) -> impl IntoResponse {
    let fields = Fields(body.get(5..).unwrap_or_default());
    let request = Request::new(&method, &plugin.node, fields);
    let logged = format!("{}.{}", plugin.id, requests::LOG);
    plugin.append(&logged, &serde_json::json!(request).to_string());
    let answer = plugin.answer(&request, fields).await;
    let disk = &request.subject;
    if !disk.is_empty() {
        let outcome = if answer.is_ok() { "ok" } else { "failed" };
        plugin.log(&format!("{method} {disk} {outcome}"));
    }
    if method == "ControllerUnpublishVolume" && answer.is_ok() {
        plugin.append(DETACHMENTS, &format!("{disk} {}", fields.field(2).text()));
    }
    let (frame, status, message) = match answer {
        Ok(reply) => (
            [&[0], &(reply.len() as u32).to_be_bytes()[..], &reply].concat(),
            0,
            String::new(),
        ),
        Err(error) => {
            let status = error
                .downcast_ref()
                .map_or(INTERNAL, |Failure(status, _)| *status);
            (Vec::new(), status, format!("{error:#}"))
        }
    };
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", status.into());
    trailers.insert(
        "grpc-message",
        crate::escape(&message).parse().expect("escaped"),
    );
    let body = Full::new(Bytes::from(frame)).with_trailers(async { Some(Ok(trailers)) });
    ([("content-type", "application/grpc")], Body::new(body))
}

impl Plugin {
    /// Carries a call out, unless a fault stops it, and returns the encoded reply.
    async fn answer(&self, request: &Request, fields: Fields<'_>) -> Result<Vec<u8>> {
        let (method, disk) = (request.method.as_str(), request.subject.as_str());
        if method == "ValidateVolumeCapabilities" && !disk.starts_with("ext-") {
            bail!(Failure(NOT_FOUND, "no such disk".into()));
        }
        let fault = self.fault_once_not("hang", method).await;
        match fault.as_deref() {
            None | Some("hang-after" | "fail-after") => {}
            Some("skip") => return Ok(Vec::new()),
            Some("refuse") => {
                let message = format!("{disk} is attached to another host");
                bail!(Failure(FAILED_PRECONDITION, message));
            }
            Some("needs-context") if !fields.all(8).is_empty() => {}
            Some("needs-context") => {
                bail!(Failure(
                    INVALID_ARGUMENT,
                    "a required field is missing".into()
                ));
            }
            Some("needs-secret") if request.has_secret => {}
            Some("needs-secret") => bail!(Failure(UNAUTHENTICATED, "no credentials".into())),
            Some(_) => bail!("{method} failed in the storage backend"),
        }
        let reply = self.carry_out(method, disk, fields)?;
        if self.fault_once_not("hang-after", method).await.as_deref() == Some("fail-after") {
            bail!("{method} lost the storage backend's answer");
        }
        Ok(reply)
    }

    /// Blocks while the call has the fault `blocking`, and returns the fault that it has then.
    async fn fault_once_not(&self, blocking: &str, method: &str) -> Option<String> {
        let read = |suffix: &str| fs::read_to_string(self.provider().file(suffix)).ok();
        loop {
            let fault = read(method).or_else(|| read(&format!("{}.{method}", self.node)));
            if fault.as_deref() != Some(blocking) {
                return fault;
            }
            tokio::time::sleep(HANG_INTERVAL).await;
        }
    }

    fn carry_out(&self, method: &str, disk: &str, fields: Fields) -> Result<Vec<u8>> {
        let provider = self.provider();
        Ok(match (method, self.mounts) {
            ("GetPluginInfo", _) => {
                let name = format!("{}.csi.example", self.id);
                [nested(1, name), nested(2, "1.0.0")].concat()
            }
            ("GetPluginCapabilities", _) if self.services == "controller" => {
                capabilities(&[PLUGIN_CONTROLLER_SERVICE])
            }
            ("Probe", _) => nested(1, number(1, 1)),
            ("ControllerGetCapabilities", _) => capabilities(&controller::capabilities(&provider)),
            ("NodeGetInfo", _) => {
                [nested(1, &*self.node), number(2, MAX_VOLUMES_PER_NODE)].concat()
            }
            ("NodeGetCapabilities", Some(_)) => {
                let mut kinds = vec![NODE_STAGE_UNSTAGE];
                if provider.capabilities().contains(&Capability::Expand) {
                    kinds.push(NODE_EXPAND);
                }
                capabilities(&kinds)
            }
            (_, Some(file_system)) if method.starts_with("Node") => {
                file_system.handle(method, fields.0, &provider.image(disk)?)?;
                Vec::new()
            }
            _ => controller::handle(&provider, method, fields)?,
        })
    }

    fn provider(&self) -> Provider {
        Provider::new(&self.folder, &self.id)
    }

    fn log(&self, event: &str) {
        self.append(CALL_LOG, &format!("{} {} {event}", self.id, self.node));
    }

    fn append(&self, file: &str, line: &str) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.folder.join(file));
        let _ = log.and_then(|mut log| log.write_all(format!("{line}\n").as_bytes()));
    }
}

fn capabilities(kinds: &[u64]) -> Vec<u8> {
    kinds
        .iter()
        .flat_map(|kind| nested(1, nested(1, number(1, *kind))))
        .collect()
}
