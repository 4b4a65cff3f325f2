//! Keeps a series of samples small, by merging older samples into longer slots of time.

/// Pairs of an age and the length of a slot up to that age, both in minutes.
pub(super) type Tiers = [(u32, u32)];

pub(super) trait Slot {
    /// Counted from 1970.
    fn minute(&self) -> u32;

    /// Takes in a later sample of the same slot.
    fn merge(&mut self, later: &Self);
}

/// `None` for a sample that is too old to keep.
pub(super) fn slot_length(tiers: &Tiers, age: u32) -> Option<u32> {
    tiers
        .iter()
        .find(|(oldest, _)| age <= *oldest)
        .map(|(_, length)| *length)
}

/// Adds the newest sample, and returns whether it is the first of its minute.
pub(super) fn add_sample<S: Slot>(samples: &mut Vec<S>, new: S, tiers: &Tiers) -> bool {
    let now = new.minute();
    if let Some(last) = samples.last_mut()
        && last.minute() == now
    {
        last.merge(&new);
        return false;
    }
    // A sample from the future was dated by a clock that has since been set back.
    samples.retain(|it| it.minute() < now && slot_length(tiers, now - it.minute()).is_some());
    samples.dedup_by(|later, kept| {
        let length = slot_length(tiers, now - later.minute()).unwrap_or(1);
        let is_same_slot = later.minute() / length == kept.minute() / length;
        if is_same_slot {
            kept.merge(later);
        }
        is_same_slot
    });
    // Thousands of series are kept, so none has spare capacity.
    samples.reserve_exact(1);
    samples.push(new);
    true
}
