//! What every page is drawn from.

use std::collections::HashSet;
use std::sync::Arc;

use domain::plans::{Run, SavedVolume};
use domain::{AllocationId, Kind, Ref, View, WriteRight, escape};
use jiff::Timestamp;
use leptos::prelude::expect_context;

use crate::islands::Theme;

pub struct Frame {
    pub view: Arc<View>,
    pub revision: u64,
    /// Of the request, without the base path.
    pub path: String,
    pub query: Vec<(String, String)>,
    /// For a recording, the time of its capture.
    pub now: Timestamp,
    /// `None` until Nomad has been read whole.
    pub observed_at: Option<Timestamp>,
    pub source: Source,
    /// What the first read of Nomad is at.
    pub progress: String,
    pub trouble: Option<Trouble>,
    /// Why the data folder cannot be used.
    pub folder_trouble: Option<String>,
    pub has_webhook: bool,
    /// Why alerts do not get through.
    pub webhook_trouble: Option<String>,
    /// How far the clock of csiwatch's machine is off, when that is far.
    pub skew: Option<String>,
    pub theme: Theme,
    /// The prefix of every path, without a slash at its end.
    pub base_path: String,
    /// The name of the token that the viewer signed in with.
    pub signed_in: Option<String>,
    pub needs_sign_in: bool,
    /// The hash that names the folder of this build's assets.
    pub assets: &'static str,
    /// It is in the page, because a browser draws nothing while it fetches one. `None` for an open page's redraw.
    pub stylesheet: Option<&'static str>,
    /// Why no action can be planned, if none can.
    pub actions_off: Option<String>,
    pub mutes_off: Option<String>,
    /// What Nomad has said that the viewer may not do.
    pub refused_rights: HashSet<WriteRight>,
    /// The page cannot be fetched again from the address in the browser.
    pub answers_a_form: bool,
    /// Actions that run now, or were interrupted and are not closed.
    pub unfinished: Vec<Run>,
    /// The last volumes to have left Nomad, and the one that the page is about.
    pub restorable: Vec<SavedVolume>,
}

#[derive(Clone, Debug)]
pub enum Source {
    Live {
        address: String,
    },
    /// With the allocations whose logs it holds.
    Recording {
        logs: Vec<AllocationId>,
    },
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
        self.restorable
            .iter()
            .find(|saved| Ref::volume(&saved.spec.key) == *volume)
    }

    /// Who will read what is typed about these objects. It completes "for …".
    pub(crate) fn readers_of(&self, objects: &[Ref]) -> String {
        match self.signed_in {
            Some(_) => self.view.access().readers_of(objects),
            None => "all who can open csiwatch".into(),
        }
    }

    pub(crate) fn has_log_of(&self, allocation: &Ref) -> bool {
        match &self.source {
            Source::Recording { logs } => logs.iter().any(|id| allocation == id),
            Source::Live { .. } => self
                .view
                .allocations
                .get(allocation)
                .is_some_and(|it| !it.facts.events.is_empty()),
        }
    }

    pub(crate) fn has_page_for(&self, object: &Ref) -> bool {
        self.view.find(object).is_some() || self.saved(object).is_some()
    }

    /// The object's page in Nomad's own UI.
    pub(crate) fn in_nomad(&self, object: &Ref) -> Option<String> {
        let Source::Live { address } = &self.source else {
            return None;
        };
        let address = address.split(", ").find(|it| it.starts_with("http"))?;
        let cluster = &self.view.cluster;
        let renamed = cluster.version.is_none() || !cluster.is_before([1, 10, 0]);
        // Nomad shows a host volume that has no record of its own on the page of its node.
        if object.kind == Kind::HostVolume && object.namespace.is_none() {
            return self.in_nomad(self.view.host_volumes.get(object)?.node.as_ref()?);
        }
        let route = match object.kind {
            Kind::Plugin if renamed => "storage/plugins",
            Kind::Plugin => "csi/plugins",
            Kind::Volume if renamed => "storage/volumes/csi",
            Kind::Volume => "csi/volumes",
            Kind::HostVolume => "storage/volumes/dynamic",
            Kind::Job => "jobs",
            Kind::Allocation => "allocations",
            Kind::Node => "clients",
        };
        let namespace = match &object.namespace {
            Some(name) if matches!(object.kind, Kind::Volume | Kind::HostVolume | Kind::Job) => {
                format!("@{}", escape(name))
            }
            _ => String::new(),
        };
        let region = match &cluster.region {
            Some(region) if cluster.federated => format!("?region={}", escape(region)),
            _ => String::new(),
        };
        Some(format!(
            "{address}/ui/{route}/{}{namespace}{region}",
            escape(&object.id)
        ))
    }
}
