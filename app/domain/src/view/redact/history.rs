//! Redacts records of the past: the entries of a timeline, and the saved specs of volumes.

use super::redactor::Redactor;
use crate::names::Ref;
use crate::plans::SavedVolume;
use crate::view::timeline::Entry;

pub fn timeline_entry(redactor: &Redactor, entry: Entry) -> Entry {
    Entry {
        at: entry.at,
        not_before: entry.not_before,
        kind: entry.kind,
        tone: entry.tone,
        text: redactor.sentence(&entry.text),
        cause: entry.cause.map(|cause| redactor.sentence(&cause)),
        position: entry.position,
    }
}

/// Also masks the secrets in the spec. `None` if the viewer may not read the volume.
pub fn saved_volume(redactor: &Redactor, saved: SavedVolume) -> Option<SavedVolume> {
    if !redactor.access.reads(&Ref::volume(&saved.spec.key)) {
        return None;
    }
    Some(SavedVolume {
        spec: saved.spec.masked(),
        holders: saved
            .holders
            .iter()
            .map(|it| redactor.sentence(it))
            .collect(),
        saved_at: saved.saved_at,
        region: saved.region,
        create_index: saved.create_index,
        outdated: saved.outdated,
        unannounced: saved.unannounced,
        incomplete: saved.incomplete,
        disk: saved.disk,
        last_holder: redactor.readable(&saved.last_holder),
    })
}
