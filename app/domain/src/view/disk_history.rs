//! A volume's ID can name one disk after another, and history is stored by ID. This file picks out
//! the part of an ID's history that belongs to one disk.

use jiff::Timestamp;

use super::departed::Departed;
use super::report_view::View;
use crate::facts::VolumeSpec;
use crate::history::{Condition, Span};
use crate::names::Ref;
use crate::plans::{Run, SavedVolume};

/// When one disk had a volume's ID. The default is for an ID that has never named another disk.
#[derive(Default)]
pub struct DiskHistory {
    /// Each time that the ID left Nomad, oldest first.
    removals: Vec<Removal>,
    /// The ID now names another disk, so what follows the last removal is not this disk's.
    is_replaced: bool,
    /// The disk's last saved spec, if the ID has named another disk since.
    pub former: Option<SavedVolume>,
    /// The other disks that the ID has named, newest first.
    pub others: Vec<Departed>,
}

struct Removal {
    at: Timestamp,
    /// csiwatch only noticed the removal at `at`, so the next disk may have had the ID before then.
    is_noticed_late: bool,
    is_of_this_disk: bool,
}

impl DiskHistory {
    /// The history of the disk with `external_id`, or else of the latest disk that had the volume's
    /// ID. `saves` are the saved specs of that ID, oldest first. Returns `None` if the ID never
    /// named such a disk, or the viewer may not read it.
    pub fn of(
        view: &View,
        volume: &Ref,
        saves: Vec<SavedVolume>,
        external_id: Option<&str>,
    ) -> Option<Self> {
        let mut saves: Vec<_> = saves.into_iter().filter_map(|it| view.saved(it)).collect();
        saves.reverse();
        let mut newest_first: Vec<_> = saves.iter().map(|saved| &saved.spec).collect();
        if let Some(registered) = view.volumes.get(volume) {
            newest_first.insert(0, registered.spec());
        }
        let this_disk = match external_id {
            Some(wanted) => *newest_first.iter().find(|it| it.external_id == wanted)?,
            None if newest_first.is_empty() => return Some(Self::default()),
            None => newest_first[0],
        };
        let is_this_disk = |spec: &VolumeSpec| view.whole.facts.is_one_disk(spec, this_disk);
        let is_replaced = !is_this_disk(newest_first[0]);
        let removals = saves.iter().rev().map(|saved| Removal {
            at: saved.saved_at,
            is_noticed_late: saved.unannounced,
            is_of_this_disk: is_this_disk(&saved.spec),
        });
        let former = if is_replaced {
            saves.iter().find(|it| is_this_disk(&it.spec)).cloned()
        } else {
            None
        };
        let mut others = view.departed(&saves);
        others.retain(|it| it.id_reused && it.external_id != this_disk.external_id);
        Some(Self {
            removals: removals.collect(),
            is_replaced,
            former,
            others,
        })
    }

    /// Keeps the actions that began while this disk had the ID.
    pub fn runs(&self, mut runs: Vec<Run>) -> Vec<Run> {
        runs.retain(|run| {
            let began = run.started_at.unwrap_or(run.planned_at);
            self.includes(|removal| began <= removal.at)
        });
        runs
    }

    /// Keeps the spans of this disk, and those that belong to no disk.
    pub fn spans(&self, spans: Vec<Span>) -> Vec<Span> {
        let mut kept = Vec::with_capacity(spans.len());
        for span in spans {
            match span.condition {
                Condition::Watched | Condition::Unreadable | Condition::Outage { .. } => {
                    kept.push(span)
                }
                Condition::Health { .. } => kept.extend(self.own_parts_of_health(span)),
                Condition::Claim { .. } | Condition::Size { .. } | Condition::Finding { .. } => {
                    if self.includes(|removal| removal.follows(&span)) {
                        kept.push(span);
                    }
                }
            }
        }
        kept
    }

    /// If the disk was swapped unnoticed, one span of health covers both disks. This splits the
    /// span at each such swap, and keeps this disk's parts.
    fn own_parts_of_health(&self, mut span: Span) -> Vec<Span> {
        let mut parts = Vec::new();
        for (index, removal) in self.removals.iter().enumerate() {
            let is_next_this_disk = match self.removals.get(index + 1) {
                Some(next) => next.is_of_this_disk,
                None => !self.is_replaced,
            };
            let is_swap = removal.is_of_this_disk != is_next_this_disk;
            let is_in_span =
                span.since < removal.at && span.until.is_none_or(|until| until > removal.at);
            if removal.is_noticed_late && is_swap && is_in_span {
                parts.push(Span {
                    until: Some(removal.at),
                    ..span.clone()
                });
                span.since = removal.at;
            }
        }
        parts.push(span);
        parts.retain(|part| self.includes(|removal| part.since < removal.at));
        parts
    }

    /// Whether an event is this disk's. It belongs to the first disk that was removed after it, or
    /// else to the latest disk.
    fn includes(&self, is_after_event: impl Fn(&Removal) -> bool) -> bool {
        match self.removals.iter().find(|removal| is_after_event(removal)) {
            Some(removal) => removal.is_of_this_disk,
            None => !self.is_replaced,
        }
    }
}

impl Removal {
    fn follows(&self, span: &Span) -> bool {
        if self.is_noticed_late {
            // A span that was still open at `at` is the next disk's, whenever it began.
            span.until.is_some_and(|until| until <= self.at)
        } else {
            span.since <= self.at
        }
    }
}

#[cfg(test)]
mod tests {
    use super::DiskHistory;
    use crate::history::{Condition, Span};
    use crate::plans::SavedVolume;
    use crate::testing::*;

    #[test]
    fn each_disk_of_a_reused_id_has_its_own_past() {
        let scene = Scene::usual();
        let first = VolumeSpec {
            external_id: "first".into(),
            ..scene.facts.volumes[&key("db")].spec.clone()
        };
        let saves = vec![SavedVolume {
            saved_at: ago(50),
            unannounced: true,
            ..saved(first)
        }];
        let claim = |holder: &str, since, until: Option<i64>| {
            let (volume, allocation, mode) = (volume("db"), alloc(holder), ClaimMode::Write);
            let condition = Condition::Claim {
                volume,
                mode,
                allocation,
                job: None,
                node: None,
                placed_at: None,
            };
            Span {
                condition,
                since: ago(since),
                until: until.map(ago),
            }
        };
        let healthy = |since, until: Option<i64>| Span {
            condition: Condition::health(&volume("db"), Health::Healthy, None),
            since: ago(since),
            until: until.map(ago),
        };
        let spans = vec![
            healthy(90, None),
            claim("old", 80, Some(50)),
            claim("a2", 55, None),
        ];
        let view = scene.view(&Access::Everything);
        let history = |disk| DiskHistory::of(&view, &volume("db"), saves.clone(), disk);

        let (present, former) = (history(None).unwrap(), history(Some("first")).unwrap());
        assert_eq!(
            present.spans(spans.clone()),
            [healthy(50, None), claim("a2", 55, None)]
        );
        assert_eq!(
            former.spans(spans),
            [healthy(90, Some(50)), claim("old", 80, Some(50))]
        );
        assert_eq!(
            joined(present.others.iter().map(|it| &it.path)),
            "/volumes/default/db?disk=first"
        );
        assert_eq!(
            (present.former, former.former.as_ref()),
            (None, saves.first())
        );
        assert!(
            history(Some("never")).is_none()
                && history(Some("ext-db")).is_some_and(|it| it.former.is_none())
        );
        assert!(
            DiskHistory::of(
                &scene.view(&Access::nothing()),
                &volume("db"),
                saves.clone(),
                Some("first")
            )
            .is_none()
        );
    }
}
