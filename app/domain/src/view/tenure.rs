//! A volume's ID can name one disk after another. This tells which part of the ID's past is which disk's.

use jiff::Timestamp;

use super::departed::Departed;
use super::seen::View;
use crate::facts::VolumeSpec;
use crate::history::{Condition, Span};
use crate::names::Ref;
use crate::plans::{Run, SavedVolume};
use crate::table::HashSet;

/// One disk's hold on an ID. The default is that of an ID which has had no other.
#[derive(Default)]
pub struct Tenure {
    /// Oldest first.
    departures: Vec<Departure>,
    /// What follows the last departure is another disk's.
    is_over: bool,
    /// The disk as it left, where the ID has named another since.
    pub former: Option<SavedVolume>,
    /// The other disks that the ID has named, newest first.
    pub others: Vec<Departed>,
}

struct Departure {
    at: Timestamp,
    /// It was noticed afterwards, by when the next disk may have had the ID for a while.
    is_noticed_late: bool,
    is_own: bool,
}

impl View {
    /// Those of the saves, newest first, that the viewer may read and whose disks their IDs no longer name.
    pub fn departed(&self, saves: &[SavedVolume]) -> Vec<Departed> {
        let (mut departed, mut newer) = (Vec::new(), HashSet::default());
        for saved in saves
            .iter()
            .filter(|it| self.access().reads(&Ref::volume(&it.spec.key)))
        {
            let present = self.whole.facts.volumes.get(&saved.spec.key);
            let has_a_newer_save = !newer.insert(&saved.spec.key);
            if present
                .is_none_or(|it| !self.whole.facts.is_one_disk(&it.spec, &saved.spec.masked()))
            {
                departed.push(Departed::new(saved, present.is_some() || has_a_newer_save));
            }
        }
        departed
    }

    /// That of the disk with that external ID, or else of the one that has the ID or had it last. `saves` are the ID's,
    /// oldest first. `None` when it has had no such disk, or the viewer may not read it.
    pub fn tenure(
        &self,
        volume: &Ref,
        saves: Vec<SavedVolume>,
        external_id: Option<&str>,
    ) -> Option<Tenure> {
        let mut saves: Vec<_> = saves.into_iter().filter_map(|it| self.saved(it)).collect();
        let present = self.volumes.get(volume).map(|it| it.spec());
        let mut specs = present
            .into_iter()
            .chain(saves.iter().rev().map(|it| &it.spec))
            .peekable();
        let Some(latest) = specs.peek().copied() else {
            return external_id.is_none().then(Tenure::default);
        };
        let own = specs
            .find(|spec| external_id.is_none_or(|wanted| spec.external_id == wanted))?
            .clone();
        let is_own = |spec: &VolumeSpec| self.whole.facts.is_one_disk(spec, &own);
        let is_over = !is_own(latest);
        let departure = |it: &SavedVolume| Departure {
            at: it.saved_at,
            is_noticed_late: it.unannounced,
            is_own: is_own(&it.spec),
        };
        let departures = saves.iter().map(departure).collect();
        saves.reverse();
        let mut others = self.departed(&saves);
        others.retain(|it| it.id_reused && it.external_id != own.external_id);
        let former = saves.into_iter().find(|it| is_over && is_own(&it.spec));
        Some(Tenure {
            departures,
            is_over,
            former,
            others,
        })
    }
}

impl Tenure {
    pub fn runs(&self, mut runs: Vec<Run>) -> Vec<Run> {
        runs.retain(|run| self.owns(|left| run.started_at.unwrap_or(run.planned_at) <= left.at));
        runs
    }

    pub fn spans(&self, spans: Vec<Span>) -> Vec<Span> {
        let mut own = Vec::with_capacity(spans.len());
        for span in spans {
            match span.condition {
                Condition::Watched | Condition::Unreadable | Condition::Outage { .. } => {
                    own.push(span)
                }
                Condition::Health { .. } => own.extend(self.parts_of(span)),
                Condition::Claim { .. } | Condition::Finding { .. } => {
                    let is_before = |left: &Departure| match left.is_noticed_late {
                        true => span.until.is_some_and(|until| until <= left.at),
                        false => span.since <= left.at,
                    };
                    own.extend(self.owns(is_before).then_some(span));
                }
            }
        }
        own
    }

    /// One health can go on from one disk to the next.
    fn parts_of(&self, mut span: Span) -> Vec<Span> {
        let mut parts = Vec::new();
        for (number, left) in self.departures.iter().enumerate() {
            let is_next_own = self
                .departures
                .get(number + 1)
                .map_or(!self.is_over, |next| next.is_own);
            let goes_on = span.since < left.at && span.until.is_none_or(|until| until > left.at);
            if left.is_noticed_late && left.is_own != is_next_own && goes_on {
                parts.push(Span {
                    until: Some(left.at),
                    ..span.clone()
                });
                span.since = left.at;
            }
        }
        parts.push(span);
        parts.retain(|part| self.owns(|left| part.since < left.at));
        parts
    }

    fn owns(&self, is_before: impl Fn(&Departure) -> bool) -> bool {
        self.departures
            .iter()
            .find(|left| is_before(left))
            .map_or(!self.is_over, |left| left.is_own)
    }
}

#[cfg(test)]
mod tests {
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
        let tenure = |disk| view.tenure(&volume("db"), saves.clone(), disk);

        let (present, former) = (tenure(None).unwrap(), tenure(Some("first")).unwrap());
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
            tenure(Some("never")).is_none()
                && tenure(Some("ext-db")).is_some_and(|it| it.former.is_none())
        );
        assert!(
            scene
                .view(&Access::nothing())
                .tenure(&volume("db"), saves.clone(), Some("first"))
                .is_none()
        );
    }
}
