//! The URL path of each kind of page.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::alerts::Incident;
use crate::diagnosis::Finding;
use crate::names::Ref;

pub trait HasPage {
    /// The path of the page. Below `/api/v1`, the same path serves the JSON.
    fn path(&self) -> String;
}

impl HasPage for Ref {
    fn path(&self) -> String {
        let id = escape(&self.id);
        match self.scope() {
            Some(namespace) => format!("/{}s/{}/{id}", self.kind, escape(namespace)),
            None => format!("/{}s/{id}", self.kind),
        }
    }
}

impl HasPage for Finding {
    fn path(&self) -> String {
        finding_path(&self.id)
    }
}

impl HasPage for Incident {
    fn path(&self) -> String {
        incident_path(&self.id)
    }
}

pub fn incident_path(id: &str) -> String {
    format!("/incidents/{}", escape(id))
}

/// The page of a disk that the volume's ID named before it was reused.
pub fn former_disk_path(volume: &Ref, external_id: &str) -> String {
    format!("{}?disk={}", volume.path(), escape(external_id))
}

pub fn timeline_path(object: &Ref) -> String {
    format!("/history{}", object.path())
}

pub fn finding_path(id: &str) -> String {
    format!("/findings/{}", escape(id))
}

pub fn log_path(allocation: &Ref) -> String {
    format!("/logs{}", allocation.path())
}

/// Percent-encodes any text, so that it is one path segment or one query value.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}
