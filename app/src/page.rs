//! What a route's handler returns to be drawn, and the stored history that it passes to a detail page.

use domain::plans::{Run, SavedVolume};
use domain::survey::{IoPoint, Point};
use domain::view::list::Listing;
use domain::view::{Departed, Entry, TimelineChart};
use leptos::prelude::*;

/// The content of a page. `document` puts the navigation and the notices around it.
pub struct Page {
    pub(crate) title: String,
    /// The path of the navigation tab that is marked as current.
    pub(crate) section: String,
    pub(crate) body: AnyView,
    pub(crate) dialog: Option<AnyView>,
    /// Whether the page reloads itself in a browser without JavaScript.
    pub(crate) reloads: bool,
    /// The URL that live updates fetch, where that may differ from the address in the browser.
    pub(crate) url: Option<String>,
}

/// What an object's page shows of its history.
#[derive(Default)]
pub struct Past {
    /// The latest actions on the object.
    pub runs: Vec<Run>,
    pub timeline: Listing<Entry>,
    /// `None` for the kinds of object that have no timeline.
    pub chart: Option<TimelineChart>,
    /// A volume's usage over time, oldest first.
    pub usage: Vec<Point>,
    /// A volume's I/O over time, oldest first.
    pub io: Vec<IoPoint>,
    /// Set if the page is about a disk that the volume's ID named before it was reused.
    pub former_disk: Option<SavedVolume>,
    /// The other disks that the volume's ID has named.
    pub other_disks: Vec<Departed>,
    /// The data folder could not be read, so the other fields may be incomplete.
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
