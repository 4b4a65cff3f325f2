//! What a route draws, before the document is put around it.

use domain::history::Entry;
use domain::list::Table;
use domain::plans::Run;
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
    pub timeline: Table<Entry>,
}

impl Page {
    pub(crate) fn new(title: impl Into<String>, section: &str, body: impl IntoView + 'static) -> Self {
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
