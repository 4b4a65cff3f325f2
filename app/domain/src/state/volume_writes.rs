//! Any write to any volume wakes Nomad's reaper. This tells whether there was one between two looks.

use crate::facts::{Facts, Source};
use crate::memory::LastLook;
use crate::names::Key;

pub(super) struct VolumeWrites<'a> {
    /// The volumes that were written to, each with the index of its last write, oldest first.
    written: Vec<(u64, &'a Key)>,
    /// A write may have left no trace: csiwatch was not looking, or a volume was deregistered.
    may_hide_more: bool,
}

impl<'a> VolumeWrites<'a> {
    pub fn since(last_look: Option<LastLook>, facts: &'a Facts) -> Self {
        let Some(last_look) = last_look else {
            return Self {
                written: Vec::new(),
                may_hide_more: true,
            };
        };
        let all = facts
            .volumes
            .iter()
            .map(|(key, volume)| (volume.modify_index, key));
        let mut written: Vec<_> = all
            .filter(|(index, _)| *index > last_look.newest_write)
            .collect();
        written.sort_unstable();
        Self {
            written,
            may_hide_more: facts.volumes.len() < last_look.volumes,
        }
    }

    /// Whether a volume that `is_own` does not pick was written to, before the write with the index `before` if one is given.
    pub fn may_have_woken_reaper(
        &self,
        is_own: impl Fn(&Key) -> bool,
        before: Option<u64>,
    ) -> bool {
        let first_other = self.written.iter().find(|(_, key)| !is_own(key));
        self.may_hide_more
            || first_other.is_some_and(|(index, _)| before.is_none_or(|own| *index < own))
    }
}

impl LastLook {
    pub(super) fn at(facts: &Facts) -> Option<Self> {
        let newest_write = facts
            .volumes
            .values()
            .map(|volume| volume.modify_index)
            .max()
            .unwrap_or(0);
        let is_whole = !facts.lacks(&[Source::Volumes, Source::Plugins]);
        is_whole.then_some(Self {
            newest_write,
            volumes: facts.volumes.len(),
        })
    }
}
