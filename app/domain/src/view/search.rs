//! Finds any object by its name, or by the start of an ID as Nomad prints it.

use serde::Serialize;
use strum::IntoEnumIterator;
use utoipa::ToSchema;

use super::departed::Departed;
use super::seen::View;
use super::urls::HasPage;
use crate::health::Health;
use crate::names::{Kind, Natural, Ref};

const MOST_HITS: usize = 20;
/// One more is kept, to tell whether there are more.
const MOST_KEPT: usize = MOST_HITS + 1;
const CLAIMED_BY: &str = "claimed by";
const LEFT_AS: &str = "left Nomad as";

#[derive(Debug, Serialize, ToSchema)]
pub struct Hit {
    #[serde(flatten)]
    pub object: Ref,
    pub health: Health,
    /// The route of its page.
    pub path: String,
    /// What matched, where that is not its name.
    pub matched: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Hits {
    pub items: Vec<Hit>,
    /// Of `items`.
    pub total: usize,
    /// More match than the 20 that it has.
    pub truncated: bool,
}

/// Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Whole,
    Start,
    Part,
}

/// Whether it matched by something else than its name, and what that was.
type Found<'a> = (
    bool,
    Fit,
    Health,
    (Kind, Natural<'a>, &'a Ref),
    Option<(&'a str, &'a str)>,
);

impl View {
    /// The best matches first, and among equals the worst health.
    pub fn search<'a>(&'a self, typed: &str, departed: &'a [Departed]) -> Hits {
        let term = typed.trim().to_lowercase();
        // As in a URL of csiwatch's or of Nomad's.
        let routed =
            Kind::iter().find_map(|kind| Some((kind, term.split_once(&format!("/{kind}s/"))?.1)));
        let routed = routed.filter(|_| term.starts_with('/') || term.starts_with("http"));
        let term = routed.map_or(&*term, |(_, rest)| rest);
        let scoped = term
            .split_once('/')
            .or_else(|| term.rsplit_once('@').map(|(id, namespace)| (namespace, id)));
        // The best so far, in their order, and each object once.
        let mut best = Vec::<Found>::new();

        let mut offer = |object: &Ref, what: Option<&'static str>, text: &'a str, is_uuid: bool| {
            let (lower, named_kind) = (
                text.to_lowercase(),
                if what == Some(CLAIMED_BY) {
                    Kind::Allocation
                } else {
                    object.kind
                },
            );
            let in_scope = scoped.filter(|(namespace, _)| {
                object
                    .scope()
                    .is_some_and(|it| it.eq_ignore_ascii_case(namespace))
            });
            let term = in_scope
                .filter(|_| !lower.contains(term))
                .map_or(term, |(_, id)| id);
            let fit = match () {
                () if term.is_empty() || routed.is_some_and(|(kind, _)| kind != named_kind) => {
                    return;
                }
                () if lower == term => Fit::Whole,
                // Two or three hex digits start hundreds of IDs.
                () if lower.starts_with(term) && (!is_uuid || term.len() > 3) => Fit::Start,
                () if !is_uuid && lower.contains(term) => Fit::Part,
                () => return,
            };
            // The whole ID of a former volume is as good a match as that of one which Nomad has.
            let is_indirect = what.is_some() && (what, fit) != (Some(LEFT_AS), Fit::Whole);
            if best
                .get(MOST_KEPT - 1)
                .is_some_and(|last| (last.0, last.1) < (is_indirect, fit))
            {
                return;
            }
            let gone = || {
                departed
                    .iter()
                    .find(|it| it.this == *object)
                    .map(|it| (&it.this, Health::Stopped))
            };
            let Some((object, health)) = self.find(object).or_else(gone) else {
                return;
            };
            let hit = (
                is_indirect,
                fit,
                health,
                (object.kind, Natural(&object.name), object),
                what.map(|what| (what, text)),
            );
            let place = best.partition_point(|it| *it < hit);
            if place < MOST_KEPT && best[..place].iter().all(|it| it.3.2 != object) {
                best.retain(|it| it.3.2 != object);
                best.insert(place, hit);
                best.truncate(MOST_KEPT);
            }
        };
        for object in self
            .plugins
            .iter()
            .map(|it| &it.this)
            .chain(self.jobs.iter().map(|it| &it.this))
        {
            offer(object, None, &object.id, false);
        }
        for volume in self.volumes.iter() {
            offer(&volume.this, None, &volume.this.id, false);
            offer(&volume.this, Some("name"), &volume.spec().name, false);
            offer(
                &volume.this,
                Some("external ID"),
                &volume.spec().external_id,
                false,
            );
            // The scheduler's error names a holder that has no page any more.
            volume.claims.iter().for_each(|claim| {
                offer(&volume.this, Some(CLAIMED_BY), &claim.allocation.id, true)
            });
        }
        for volume in departed.iter().filter(|it| !it.id_reused) {
            offer(&volume.this, Some(LEFT_AS), &volume.this.id, false);
            offer(
                &volume.this,
                Some("left Nomad, with the name"),
                &volume.volume_name,
                false,
            );
            offer(
                &volume.this,
                Some("left Nomad, with the external ID"),
                &volume.external_id,
                false,
            );
            for holder in &volume.last_holder {
                offer(
                    &volume.this,
                    Some("left Nomad, and was last held by"),
                    &holder.id,
                    holder.kind == Kind::Allocation,
                );
            }
        }
        for node in self.nodes.iter() {
            offer(&node.this, None, &node.this.name, false);
            offer(&node.this, None, &node.this.id, true);
        }
        for alloc in self.allocations.iter() {
            offer(&alloc.this, None, &alloc.this.id, true);
            // Its name starts with its job's, and a search for a job is not for each of its allocations.
            if term.contains(['.', '[']) {
                offer(&alloc.this, Some("name"), &alloc.facts.name, false);
            }
        }
        for evaluation in self.whole.facts.evaluations.values() {
            offer(
                &Ref::job(&evaluation.job),
                Some("evaluation"),
                &evaluation.id,
                true,
            );
        }
        let hit = |(.., health, (.., object), matched): Found| Hit {
            path: object.path(),
            object: object.clone(),
            matched: matched.map(|(what, text)| format!("{what} {text}")),
            health,
        };
        // The ID of such a disk leads to its successor, so only its whole external ID finds it.
        let former = departed.iter().filter(|it| {
            it.id_reused && !term.is_empty() && it.external_id.eq_ignore_ascii_case(term)
        });
        let former = former.map(|it| Hit {
            object: it.this.clone(),
            health: Health::Stopped,
            path: it.path.clone(),
            matched: Some(format!(
                "left Nomad, with the external ID {}",
                it.external_id
            )),
        });
        let mut items: Vec<_> = former.chain(best.into_iter().map(hit)).collect();
        let truncated = items.len() > MOST_HITS;
        items.truncate(MOST_HITS);
        Hits {
            total: items.len(),
            items,
            truncated,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn the_best_match_comes_first_and_a_short_start_of_an_id_is_none() {
        let mut scene = Scene::new(&["abcdef"]);
        scene.node("abcdef").name = "host".into();
        scene
            .consumer("db", AccessMode::SingleNodeWriter)
            .consumer("db-old", AccessMode::SingleNodeWriter)
            .purge("db-old");
        scene
            .consumer("my-db", AccessMode::SingleNodeWriter)
            .purge("my-db")
            .refuse("db", "CSI words", 5);
        scene.claims("db").push(Claim {
            allocation: "12345678".into(),
            mode: ClaimMode::Write,
            orphaned: true,
        });
        scene.volume("my-db").spec.name = "Orders".into();
        let left = |id, disk: &str| {
            saved(VolumeSpec {
                key: key(id),
                external_id: disk.into(),
                ..VolumeSpec::default()
            })
        };
        let view = scene.view(&Access::Everything);
        let departed = view.departed(&[
            plans::SavedVolume {
                last_holder: vec![alloc("fedcba98")],
                ..left("past", "vol-9")
            },
            left("db", "vol-8"),
        ]);
        assert_eq!(
            view.search("vol-8", &departed).items[0].path,
            "/volumes/default/db?disk=vol-8"
        );
        let found = |typed| {
            joined(view.search(typed, &departed).items.iter().map(|hit| {
                format!(
                    "{}{}",
                    hit.path,
                    hit.matched
                        .as_ref()
                        .map(|it| format!(" by {it}"))
                        .unwrap_or_default()
                )
            }))
        };
        for (typed, expected) in [
            (
                " DB ",
                "/volumes/default/db, /jobs/default/db, /volumes/default/db-old, /volumes/default/my-db",
            ),
            ("ext-my", "/volumes/default/my-db by external ID ext-my-db"),
            ("orders", "/volumes/default/my-db by name Orders"),
            (
                "vol-9",
                "/volumes/default/past by left Nomad, with the external ID vol-9",
            ),
            (
                "fedc",
                "/volumes/default/past by left Nomad, and was last held by fedcba98",
            ),
            ("1234", "/volumes/default/db by claimed by 12345678"),
            ("eval-", "/jobs/default/db by evaluation eval-db"),
            ("default/db-old", "/volumes/default/db-old"),
            ("db-old@default", "/volumes/default/db-old"),
            ("other/db", ""),
            ("/jobs/default/db", "/jobs/default/db"),
            ("http://csi.example/nodes/ABCD", "/nodes/abcdef"),
            (
                "/allocations/1234",
                "/volumes/default/db by claimed by 12345678",
            ),
            ("ho", "/nodes/abcdef"),
            ("abcd", "/nodes/abcdef"),
            ("abc", ""),
            ("bcde", ""),
            ("", ""),
        ] {
            assert_eq!(found(typed), expected, "{typed}");
        }
        (0..30).for_each(|number| _ = scene.asker(&format!("many-{number}"), "db"));
        let (many, by_name) = (
            scene.view(&Access::Everything).search("many", &[]),
            Scene::usual().view(&Access::Everything),
        );
        assert_eq!((many.items.len(), many.truncated), (super::MOST_HITS, true));
        assert_eq!(
            joined(
                by_name
                    .search("db.main[2]", &[])
                    .items
                    .iter()
                    .map(|it| &it.object)
            ),
            "a2"
        );
    }
}
