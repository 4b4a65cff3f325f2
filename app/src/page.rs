//! What a route draws, before the document is put around it.

use domain::plans::{Run, SavedVolume};
use domain::survey::{IoPoint, Point};
use domain::view::list::Listing;
use domain::view::{Departed, Entry, Lanes};
use leptos::prelude::*;

pub struct Page {
    pub(crate) title: String,
    /// The path of the tab that it belongs to.
    pub(crate) section: String,
    pub(crate) body: AnyView,
    pub(crate) dialog: Option<AnyView>,
    /// Without JavaScript, it reloads itself.
    pub(crate) reloads: bool,
    /// Where live updates come from, when that may not be the address in the browser.
    pub(crate) url: Option<String>,
}

/// What an object's page shows of its past.
#[derive(Default)]
pub struct Past {
    /// The latest actions on it.
    pub runs: Vec<Run>,
    pub timeline: Listing<Entry>,
    /// For the kinds that have a timeline.
    pub lanes: Option<Lanes>,
    /// Of a volume.
    pub usage: Vec<Point>,
    pub io: Vec<IoPoint>,
    /// The page is of this disk, which the volume's ID named before.
    pub former_disk: Option<SavedVolume>,
    /// The other disks that the volume's ID has named.
    pub other_disks: Vec<Departed>,
    /// The data folder cannot be read, so the rest is not all that there is.
    pub is_unread: bool,
}

impl Page {
    pub(crate) fn new(
        title: impl Into<String>,
        section: &str,
        body: impl IntoView + 'static,
    ) -> Self {
        Self {
            title: title.into(),
            section: section.into(),
            body: body.into_any(),
            dialog: None,
            reloads: false,
            url: None,
        }
    }
}
