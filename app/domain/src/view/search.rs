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
const CLAIMED_BY: &str = "claimed by";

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

/// Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Whole,
    Start,
    Part,
}

/// Whether it matched by something else than its name, and what that was.
type Found<'a> = (bool, Fit, Health, (Kind, Natural<'a>, &'a Ref), Option<(&'a str, &'a str)>);

impl View {
    /// The best matches first, and among equals the worst health.
    pub fn search<'a>(&'a self, typed: &str, departed: &'a [Departed]) -> Vec<Hit> {
        let term = typed.trim().to_lowercase();
        // As in a URL of csiwatch's or of Nomad's.
        let routed = Kind::iter().find_map(|kind| Some((kind, term.split_once(&format!("/{kind}s/"))?.1)));
        let routed = routed.filter(|_| term.starts_with('/') || term.starts_with("http"));
        let term = routed.map_or(&*term, |(_, rest)| rest);
        let scoped = term.split_once('/').or_else(|| term.rsplit_once('@').map(|(id, namespace)| (namespace, id)));
        // The best so far, in their order, and each object once.
        let mut best = Vec::<Found>::new();

        let mut offer = |object: &Ref, what: Option<&'static str>, text: &'a str, is_uuid: bool| {
            let (lower, named_kind) =
                (text.to_lowercase(), if what == Some(CLAIMED_BY) { Kind::Allocation } else { object.kind });
            let in_scope =
                scoped.filter(|(namespace, _)| object.scope().is_some_and(|it| it.eq_ignore_ascii_case(namespace)));
            let term = in_scope.filter(|_| !lower.contains(term)).map_or(term, |(_, id)| id);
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
            if best.get(MOST_HITS - 1).is_some_and(|last| (last.0, last.1) < (what.is_some(), fit)) {
                return;
            }
            let gone = || departed.iter().find(|it| it.this == *object).map(|it| (&it.this, Health::Stopped));
            let Some((object, health)) = self.find(object).or_else(gone) else { return };
            let hit = (
                what.is_some(),
                fit,
                health,
                (object.kind, Natural(&object.name), object),
                what.map(|what| (what, text)),
            );
            let place = best.partition_point(|it| *it < hit);
            if place < MOST_HITS && best[..place].iter().all(|it| it.3.2 != object) {
                best.retain(|it| it.3.2 != object);
                best.insert(place, hit);
                best.truncate(MOST_HITS);
            }
        };
        for object in self.plugins.iter().map(|it| &it.this).chain(self.jobs.iter().map(|it| &it.this)) {
            offer(object, None, &object.id, false);
        }
        for volume in self.volumes.iter() {
            offer(&volume.this, None, &volume.this.id, false);
            offer(&volume.this, Some("name"), &volume.spec().name, false);
            offer(&volume.this, Some("external ID"), &volume.spec().external_id, false);
            // The scheduler's error names a holder that has no page any more.
            volume.claims.iter().for_each(|claim| offer(&volume.this, Some(CLAIMED_BY), &claim.allocation.id, true));
        }
        for volume in departed.iter().filter(|it| !it.id_reused) {
            offer(&volume.this, Some("left Nomad as"), &volume.this.id, false);
            offer(&volume.this, Some("left Nomad, with the name"), &volume.volume_name, false);
            offer(&volume.this, Some("left Nomad, with the external ID"), &volume.external_id, false);
        }
        for node in self.nodes.iter() {
            offer(&node.this, None, &node.this.name, false);
            offer(&node.this, None, &node.this.id, true);
        }
        self.allocations.iter().for_each(|alloc| offer(&alloc.this, None, &alloc.this.id, true));
        for evaluation in self.whole.facts.evaluations.values() {
            offer(&Ref::job(&evaluation.job), Some("evaluation"), &evaluation.id, true);
        }
        let hit = |(.., health, (.., object), matched): Found| Hit {
            path: object.path(),
            object: object.clone(),
            matched: matched.map(|(what, text)| format!("{what} {text}")),
            health,
        };
        // The ID of such a disk leads to its successor, so only its whole external ID finds it.
        let former =
            departed.iter().filter(|it| it.id_reused && !term.is_empty() && it.external_id.eq_ignore_ascii_case(term));
        let former = former.map(|it| Hit {
            object: it.this.clone(),
            health: Health::Stopped,
            path: it.path.clone(),
            matched: Some(format!("left Nomad, with the external ID {}", it.external_id)),
        });
        former.chain(best.into_iter().map(hit)).take(MOST_HITS).collect()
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
        scene.consumer("my-db", AccessMode::SingleNodeWriter).purge("my-db").refuse("db", "CSI words", 5);
        scene.claims("db").push(Claim { allocation: "12345678".into(), mode: ClaimMode::Write, orphaned: true });
        scene.volume("my-db").spec.name = "Orders".into();
        let left =
            |id, disk: &str| saved(VolumeSpec { key: key(id), external_id: disk.into(), ..VolumeSpec::default() });
        let view = scene.view(&Access::Everything);
        let departed = view.departed(&[left("past", "vol-9"), left("db", "vol-8")]);
        assert_eq!(view.search("vol-8", &departed)[0].path, "/volumes/default/db?disk=vol-8");
        let found = |typed| {
            joined(view.search(typed, &departed).iter().map(|hit| {
                format!("{}{}", hit.path, hit.matched.as_ref().map(|it| format!(" by {it}")).unwrap_or_default())
            }))
        };
        for (typed, expected) in [
            (" DB ", "/volumes/default/db, /jobs/default/db, /volumes/default/db-old, /volumes/default/my-db"),
            ("ext-my", "/volumes/default/my-db by external ID ext-my-db"),
            ("orders", "/volumes/default/my-db by name Orders"),
            ("vol-9", "/volumes/default/past by left Nomad, with the external ID vol-9"),
            ("1234", "/volumes/default/db by claimed by 12345678"),
            ("eval-", "/jobs/default/db by evaluation eval-db"),
            ("default/db-old", "/volumes/default/db-old"),
            ("db-old@default", "/volumes/default/db-old"),
            ("other/db", ""),
            ("/jobs/default/db", "/jobs/default/db"),
            ("http://csi.example/nodes/ABCD", "/nodes/abcdef"),
            ("/allocations/1234", "/volumes/default/db by claimed by 12345678"),
            ("ho", "/nodes/abcdef"),
            ("abcd", "/nodes/abcdef"),
            ("abc", ""),
            ("bcde", ""),
            ("", ""),
        ] {
            assert_eq!(found(typed), expected, "{typed}");
        }
        (0..30).for_each(|number| _ = scene.asker(&format!("many-{number}"), "db"));
        assert_eq!(scene.view(&Access::Everything).search("many", &[]).len(), super::MOST_HITS);
    }
}
