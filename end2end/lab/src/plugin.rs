//! A CSI plugin that stores nothing, for Nomad's raw_exec driver.
//!
//! A file `PLUGIN.METHOD` or `PLUGIN.NODE.METHOD` in its folder makes that call fail; when the file says
//! `hang`, the call blocks until it is removed. Like a real controller it knows only its own disks: those
//! whose ID starts with `ext-`.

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
use prost::Message;
use prost::encoding::{bytes, uint64};
use tokio::signal::unix::{SignalKind, signal};

pub(crate) const CALL_LOG: &str = "calls.log";
const NOT_FOUND: u16 = 5;
const INTERNAL: u16 = 13;

#[derive(clap::Args)]
pub struct Plugin {
    folder: PathBuf,
    id: String,
    node: String,
    #[arg(value_parser = ["controller", "node-only"])]
    services: String,
}

/// Every request about a volume starts with its ID.
#[derive(Message)]
struct VolumeRequest {
    #[prost(string, tag = "1")]
    volume_id: String,
}

#[tokio::main(flavor = "current_thread")]
pub async fn serve(plugin: Plugin) -> Result<()> {
    let endpoint = std::env::var("CSI_ENDPOINT").context("Nomad sets CSI_ENDPOINT for a plugin's task")?;
    let socket = endpoint.trim_start_matches("unix://");
    let _ = fs::remove_file(socket);
    let listener = tokio::net::UnixListener::bind(socket)?;
    let plugin = Arc::new(plugin);
    let routes = axum::Router::new().route("/{service}/{method}", axum::routing::post(grpc)).with_state(plugin.clone());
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
    let disk = VolumeRequest::decode(body.get(5..).unwrap_or_default()).unwrap_or_default().volume_id;
    let answer = plugin.answer(&method, &disk).await;
    if !disk.is_empty() {
        plugin.log(&format!("{method} {disk} {}", if answer.is_ok() { "ok" } else { "failed" }));
    }
    let (frame, status, message) = match answer {
        Ok(reply) => ([&[0], &(reply.len() as u32).to_be_bytes()[..], &reply].concat(), 0, String::new()),
        Err((status, message)) => (Vec::new(), status, message),
    };
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", status.into());
    trailers.insert("grpc-message", crate::escape(&message).parse().expect("escaped"));
    let body = Full::new(Bytes::from(frame)).with_trailers(async { Some(Ok(trailers)) });
    ([("content-type", "application/grpc")], Body::new(body))
}

impl Plugin {
    async fn answer(&self, method: &str, disk: &str) -> Result<Vec<u8>, (u16, String)> {
        if method == "ValidateVolumeCapabilities" && !disk.starts_with("ext-") {
            return Err((NOT_FOUND, "no such disk".into()));
        }
        for name in [format!("{}.{method}", self.id), format!("{}.{}.{method}", self.id, self.node)] {
            while let Ok(fault) = fs::read_to_string(self.folder.join(&name)) {
                if fault != "hang" {
                    return Err((INTERNAL, format!("{method} failed in the storage backend")));
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
        let (controller_service, publish_unpublish, max_volumes) = (1, 2, 16);
        let capability = |kind| nested(1, nested(1, number(1, kind)));
        Ok(match method {
            "GetPluginInfo" => [nested(1, format!("{}.csi.example", self.id)), nested(2, "1.0.0")].concat(),
            "GetPluginCapabilities" if self.services == "controller" => capability(controller_service),
            "Probe" => nested(1, number(1, 1)),
            "ControllerGetCapabilities" => capability(publish_unpublish),
            "NodeGetInfo" => [nested(1, &*self.node), number(2, max_volumes)].concat(),
            _ => Vec::new(),
        })
    }

    fn log(&self, event: &str) {
        let log = File::options().create(true).append(true).open(self.folder.join(CALL_LOG));
        let _ = log.and_then(|mut log| log.write_all(format!("{} {} {event}\n", self.id, self.node).as_bytes()));
    }
}

fn nested(tag: u32, value: impl Into<Vec<u8>>) -> Vec<u8> {
    let mut field = Vec::new();
    bytes::encode(tag, &value.into(), &mut field);
    field
}

fn number(tag: u32, value: u64) -> Vec<u8> {
    let mut field = Vec::new();
    uint64::encode(tag, &value, &mut field);
    field
}
