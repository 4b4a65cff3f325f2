//! What a test can ask about the calls that reached a plugin. No secret is written down, only
//! whether it came.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::wire::Fields;

/// The key and the value that the fault `needs-secret` asks for.
pub const SECRET: (&str, &str) = ("password", "open-sesame");

/// The suffix of the file that has a line of JSON for each request.
pub(super) const LOG: &str = "requests";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    pub node: String,
    /// The disk or the snapshot that the call is about, or the name of a new disk.
    pub subject: String,
    /// Whether it had [`SECRET`].
    pub has_secret: bool,
    pub mount_flags: Vec<String>,
}

impl Request {
    pub(super) fn new(method: &str, node: &str, fields: Fields) -> Self {
        // The numbers of the fields for secrets and for capabilities. No field has the number 0.
        let (secrets, capabilities) = match method {
            "CreateVolume" | "ControllerPublishVolume" | "ValidateVolumeCapabilities" => (5, 3),
            "DeleteVolume" | "DeleteSnapshot" => (2, 0),
            "CreateSnapshot" | "ControllerUnpublishVolume" => (3, 0),
            "ListSnapshots" => (5, 0),
            "ControllerExpandVolume" => (3, 4),
            "NodeStageVolume" => (5, 4),
            "NodePublishVolume" => (7, 5),
            "NodeExpandVolume" => (6, 5),
            _ => (0, 0),
        };
        let is_secret = |entry: &Fields| (entry.field(1).text(), entry.field(2).text()) == SECRET;
        let flags = fields.field(capabilities).field(2).all(2);
        // A list starts with its page size, and every other request with its subject.
        let subject = if method.starts_with("List") {
            ""
        } else {
            fields.field(1).text()
        };
        Self {
            method: method.into(),
            node: node.into(),
            subject: subject.into(),
            has_secret: fields.all(secrets).iter().any(is_secret),
            mount_flags: flags.iter().map(|flag| flag.text().into()).collect(),
        }
    }
}

pub(super) fn read(log: &Path, method: &str) -> Vec<Request> {
    let log = fs::read_to_string(log).unwrap_or_default();
    log.lines()
        .filter_map(|line| serde_json::from_str::<Request>(line).ok())
        .filter(|request| request.method == method)
        .collect()
}
