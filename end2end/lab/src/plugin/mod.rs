//! A CSI plugin for Nomad's raw_exec driver. It stores nothing, unless it is given a file system to
//! mount. Like a real controller, it knows only its own disks: those whose ID starts with `ext-`.
//!
//! Tests steer it by files in its folder:
//!
//! - `PLUGIN.METHOD` or `PLUGIN.NODE.METHOD` gives that call a fault. The file says which:
//!   - `hang` blocks the call until the file is removed.
//!   - `skip` answers that the call succeeded, and does nothing.
//!   - `refuse` answers as for a disk that is attached elsewhere.
//!   - `needs-context` fails only a publish that has no volume context.
//!   - Any other text fails the call.
//! - `PLUGIN.list` makes it list disks. The file has a line `DISK` or `DISK TROUBLE` for each.
//! - `PLUGIN.provisions` makes it create, grow and delete disks, of which it keeps no record.

pub(crate) mod mounts;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use http_body_util::{BodyExt, Full};
pub use mounts::FileSystem;
use prost::Message;
use prost::encoding::{bytes, uint64};
use tokio::signal::unix::{SignalKind, signal};

pub(crate) const CALL_LOG: &str = "calls.log";
/// Has a line `DISK HOST` for each disk that a controller took from a host.
pub(crate) const DETACHMENTS: &str = "detachments";
pub(crate) const DISKS: &str = "disks";

// gRPC status codes.
const INVALID_ARGUMENT: u16 = 3;
const NOT_FOUND: u16 = 5;
const FAILED_PRECONDITION: u16 = 9;
const INTERNAL: u16 = 13;

// The numbers of capabilities in the CSI specification.
const PLUGIN_CONTROLLER_SERVICE: u64 = 1;
const CONTROLLER_CREATE_DELETE: u64 = 1;
const CONTROLLER_PUBLISH_UNPUBLISH: u64 = 2;
const CONTROLLER_LIST: u64 = 3;
const CONTROLLER_EXPAND: u64 = 9;
const NODE_STAGE_UNSTAGE: u64 = 1;

const MAX_VOLUMES_PER_NODE: u64 = 16;

/// A gRPC status code, and its message.
type Failure = (u16, String);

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

/// Every request about a volume starts with its ID.
#[derive(Message)]
struct VolumeRequest {
    #[prost(string, tag = "1")]
    volume_id: String,
}

/// A request to create or to grow a disk.
#[derive(Message)]
struct SizeRequest {
    #[prost(message, tag = "2")]
    range: Option<SizeRange>,
}

#[derive(Message)]
struct SizeRange {
    #[prost(uint64, tag = "1")]
    required_bytes: u64,
}

#[derive(Message)]
struct ListRequest {
    #[prost(string, tag = "2")]
    starting_token: String,
}

#[derive(Message)]
struct PublishRequest {
    #[prost(map = "string, string", tag = "8")]
    volume_context: HashMap<String, String>,
}

#[derive(Message)]
struct UnpublishRequest {
    #[prost(string, tag = "2")]
    node_id: String,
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
    let request = body.get(5..).unwrap_or_default();
    let disk = VolumeRequest::decode(request).unwrap_or_default().volume_id;
    let answer = plugin.answer(&method, &disk, request).await;
    if !disk.is_empty() {
        let outcome = if answer.is_ok() { "ok" } else { "failed" };
        plugin.log(&format!("{method} {disk} {outcome}"));
    }
    if method == "ControllerUnpublishVolume" && answer.is_ok() {
        let host = UnpublishRequest::decode(request)
            .unwrap_or_default()
            .node_id;
        plugin.append(DETACHMENTS, &format!("{disk} {host}"));
    }
    let (frame, status, message) = match answer {
        Ok(reply) => (
            [&[0], &(reply.len() as u32).to_be_bytes()[..], &reply].concat(),
            0,
            String::new(),
        ),
        Err((status, message)) => (Vec::new(), status, message),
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
    async fn answer(&self, method: &str, disk: &str, request: &[u8]) -> Result<Vec<u8>, Failure> {
        if method == "ValidateVolumeCapabilities" && !disk.starts_with("ext-") {
            return Err((NOT_FOUND, "no such disk".into()));
        }
        for file in [method.to_owned(), format!("{}.{method}", self.node)] {
            while let Ok(fault) = fs::read_to_string(self.own_file(&file)) {
                match fault.as_str() {
                    "hang" => tokio::time::sleep(Duration::from_millis(200)).await,
                    "skip" => return Ok(Vec::new()),
                    "refuse" => {
                        let message = format!("{disk} is attached to another host");
                        return Err((FAILED_PRECONDITION, message));
                    }
                    "needs-context" if has_volume_context(request) => break,
                    "needs-context" => {
                        return Err((INVALID_ARGUMENT, "a required field is missing".into()));
                    }
                    _ => return Err((INTERNAL, format!("{method} failed in the storage backend"))),
                }
            }
        }
        if let Some(file_system) = self.mounts {
            let done = file_system.handle(method, request, &self.folder.join(DISKS), disk);
            done.map_err(|error| (INTERNAL, format!("{error:#}")))?;
        }
        Ok(self.reply(method, disk, request))
    }

    fn reply(&self, method: &str, disk: &str, request: &[u8]) -> Vec<u8> {
        match method {
            "GetPluginInfo" => {
                let name = format!("{}.csi.example", self.id);
                [nested(1, name), nested(2, "1.0.0")].concat()
            }
            "GetPluginCapabilities" if self.services == "controller" => {
                capability(PLUGIN_CONTROLLER_SERVICE)
            }
            "Probe" => nested(1, number(1, 1)),
            "ControllerGetCapabilities" => self.controller_capabilities(),
            "CreateVolume" => {
                let volume = [capacity(request), nested(2, format!("ext-{disk}"))];
                nested(1, volume.concat())
            }
            "ControllerExpandVolume" => capacity(request),
            "ListVolumes" => {
                let list = fs::read_to_string(self.own_file("list")).unwrap_or_default();
                page_of_disks(&list, request)
            }
            "NodeGetCapabilities" if self.mounts.is_some() => capability(NODE_STAGE_UNSTAGE),
            "NodeGetInfo" => [nested(1, &*self.node), number(2, MAX_VOLUMES_PER_NODE)].concat(),
            _ => Vec::new(),
        }
    }

    fn controller_capabilities(&self) -> Vec<u8> {
        let mut kinds = vec![CONTROLLER_PUBLISH_UNPUBLISH];
        if self.own_file("list").exists() {
            kinds.push(CONTROLLER_LIST);
        }
        if self.own_file("provisions").exists() {
            kinds.extend([CONTROLLER_CREATE_DELETE, CONTROLLER_EXPAND]);
        }
        kinds.into_iter().flat_map(capability).collect()
    }

    /// The file `PLUGIN.SUFFIX`.
    fn own_file(&self, suffix: &str) -> PathBuf {
        self.folder.join(format!("{}.{suffix}", self.id))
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

fn has_volume_context(request: &[u8]) -> bool {
    PublishRequest::decode(request).is_ok_and(|it| !it.volume_context.is_empty())
}

fn capability(kind: u64) -> Vec<u8> {
    nested(1, nested(1, number(1, kind)))
}

/// The capacity field of a reply, which grants just what the request requires.
fn capacity(request: &[u8]) -> Vec<u8> {
    let request = SizeRequest::decode(request).unwrap_or_default();
    number(1, request.range.unwrap_or_default().required_bytes)
}

/// A page of `ListVolumes`. Each has one disk, so that a reader must follow the pages.
fn page_of_disks(list: &str, request: &[u8]) -> Vec<u8> {
    let at = ListRequest::decode(request)
        .unwrap_or_default()
        .starting_token
        .parse()
        .unwrap_or(0);
    let Some(line) = list.lines().nth(at) else {
        return Vec::new();
    };
    let (disk, trouble) = line.split_once(' ').unwrap_or((line, ""));
    let condition = nested(
        2,
        [number(1, (!trouble.is_empty()).into()), nested(2, trouble)].concat(),
    );
    let entry = [
        nested(1, [number(1, 1 << 30), nested(2, disk)].concat()),
        nested(2, [nested(1, "host-1"), condition].concat()),
    ];
    let next = if at + 1 < list.lines().count() {
        (at + 1).to_string()
    } else {
        String::new()
    };
    [nested(1, entry.concat()), nested(2, next)].concat()
}

/// A protobuf field that holds a string or a message.
fn nested(tag: u32, value: impl Into<Vec<u8>>) -> Vec<u8> {
    let mut field = Vec::new();
    bytes::encode(tag, &value.into(), &mut field);
    field
}

/// A protobuf field that holds an integer or a boolean.
fn number(tag: u32, value: u64) -> Vec<u8> {
    let mut field = Vec::new();
    uint64::encode(tag, &value, &mut field);
    field
}
