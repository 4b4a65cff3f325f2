//! What every page is drawn from.

use std::sync::Arc;

use domain::plans::{Run, SavedVolume};
use domain::{Kind, Ref, View, escape};
use jiff::Timestamp;
use leptos::prelude::expect_context;

use crate::islands::Theme;

pub struct Frame {
    pub view: Arc<View>,
    pub revision: u64,
    /// For a recording, the time of its capture.
    pub now: Timestamp,
    /// `None` until Nomad has answered once.
    pub observed_at: Option<Timestamp>,
    pub source: Source,
    /// What the first read of Nomad is at.
    pub progress: String,
    pub trouble: Option<Trouble>,
    pub theme: Theme,
    /// The prefix of every path, without a slash at its end.
    pub base_path: String,
    /// The name of the token that the viewer signed in with.
    pub signed_in: Option<String>,
    pub needs_sign_in: bool,
    /// The hash that names the folder of this build's assets.
    pub assets: &'static str,
    /// Why no action can be planned, if none can.
    pub actions_off: Option<String>,
    pub mutes_off: Option<String>,
    /// Actions that run now, or were interrupted and not taken up again.
    pub unfinished: Vec<Run>,
    /// Volumes that csiwatch deregistered and can restore.
    pub restorable: Vec<SavedVolume>,
}

#[derive(Clone, Debug)]
pub enum Source {
    Live { address: String },
    Recording,
}

/// Why Nomad cannot be read, and what to do about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub what: String,
    pub advice: String,
}

/// The frame of the page being drawn.
pub(crate) fn frame() -> Arc<Frame> {
    expect_context()
}

/// A route as the browser must spell it.
pub(crate) fn href(route: impl AsRef<str>) -> String {
    format!("{}{}", frame().base_path, route.as_ref())
}

impl Frame {
    pub fn asset(&self, name: &str) -> String {
        format!("{}/assets/{}/{name}", self.base_path, self.assets)
    }

    pub fn saved(&self, volume: &Ref) -> Option<&SavedVolume> {
        self.restorable.iter().find(|saved| Ref::volume(&saved.spec.key) == *volume)
    }

    pub(crate) fn has_page_for(&self, object: &Ref) -> bool {
        self.view.find(object).is_some() || self.saved(object).is_some()
    }

    /// The object's page in Nomad's own UI.
    pub(crate) fn in_nomad(&self, object: &Ref) -> Option<String> {
        let Source::Live { address } = &self.source else { return None };
        address.strip_prefix("http")?;
        let cluster = &self.view.facts.cluster;
        let renamed = cluster.version.is_none() || !cluster.is_before([1, 10, 0]);
        let route = match object.kind {
            Kind::Plugin if renamed => "storage/plugins",
            Kind::Plugin => "csi/plugins",
            Kind::Volume if renamed => "storage/volumes/csi",
            Kind::Volume => "csi/volumes",
            Kind::Job => "jobs",
            Kind::Allocation => "allocations",
            Kind::Node => "clients",
        };
        let namespace = object.scope().map(|namespace| format!("@{}", escape(namespace))).unwrap_or_default();
        let region = cluster.region.as_ref().filter(|_| cluster.federated).map(|it| format!("?region={}", escape(it)));
        Some(format!("{address}/ui/{route}/{}{namespace}{}", escape(&object.id), region.unwrap_or_default()))
    }
}
