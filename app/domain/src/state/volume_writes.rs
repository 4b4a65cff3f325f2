//! Tells whether any volume was written to between two reads of Nomad. Any such write wakes Nomad's
//! reaper, for all volumes.

use crate::facts::Facts;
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

    /// Whether a volume for which `is_own` is false was written to. If `before` is given, only
    /// writes before that Raft index count.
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
