//! Finds any object by its name, or by the start of its ID as Nomad prints it.

use serde::Serialize;
use strum::IntoEnumIterator;
use utoipa::ToSchema;

use super::departed::Departed;
use super::report_view::View;
use super::urls::HasPage;
use crate::health::Health;
use crate::names::{Kind, Natural, Ref};
use crate::state::{HostVolumeKind, HostVolumeReport, VolumeReport};

const MAX_HITS: usize = 20;
/// One hit more than is shown is kept, to tell whether the list is truncated.
const MAX_KEPT: usize = MAX_HITS + 1;
/// Two or three hex digits start hundreds of UUIDs.
const SHORTEST_UUID_PREFIX: usize = 4;

// The labels of the two fields that are matched in a way of their own.
const CLAIMED_BY: &str = "claimed by";
const LEFT_AS: &str = "left Nomad as";

#[derive(Debug, Serialize, ToSchema)]
pub struct Hit {
    #[serde(flatten)]
    pub object: Ref,
    pub health: Health,
    /// The route of its page.
    pub path: String,
    /// Only a host volume has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Ref>,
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

impl Hits {
    /// The best matches come first, and among equal matches the worst health.
    pub fn search(view: &View, typed: &str, departed: &[Departed]) -> Self {
        let typed = typed.trim().to_lowercase();
        let mut search = Search {
            view,
            departed,
            term: Term::parse(&typed),
            best: Vec::new(),
        };
        let mut items = Vec::new();
        if !search.term.text.is_empty() {
            search.try_all_objects();
            items = replaced_disks(departed, search.term.text);
            items.extend(search.best.iter().map(|it| it.to_hit(view)));
        }
        let truncated = items.len() > MAX_HITS;
        items.truncate(MAX_HITS);
        Self {
            total: items.len(),
            items,
            truncated,
        }
    }
}

/// A reused volume ID leads to its new disk, so the old disk is found only by its whole external ID.
fn replaced_disks(departed: &[Departed], external_id: &str) -> Vec<Hit> {
    departed
        .iter()
        .filter(|disk| disk.id_reused && disk.external_id.eq_ignore_ascii_case(external_id))
        .map(|disk| Hit {
            object: disk.this.clone(),
            health: Health::Stopped,
            path: disk.path.clone(),
            node: None,
            matched: Some(format!(
                "left Nomad, with the external ID {}",
                disk.external_id
            )),
        })
        .collect()
}

/// What was typed, in lower case.
struct Term<'a> {
    text: &'a str,
    /// The kind of object, if the URL of a page of csiwatch or of Nomad was pasted.
    kind: Option<Kind>,
    /// The two halves of `text`, if it reads `NAMESPACE/ID` or `ID@NAMESPACE`.
    namespace_and_id: Option<(&'a str, &'a str)>,
}

impl<'a> Term<'a> {
    fn parse(typed: &'a str) -> Self {
        let (kind, text) = match Self::split_url(typed) {
            Some((kind, rest)) => (Some(kind), rest),
            None => (None, typed),
        };
        let namespace_and_id = text
            .split_once('/')
            .or_else(|| text.rsplit_once('@').map(|(id, namespace)| (namespace, id)));
        Self {
            text,
            kind,
            namespace_and_id,
        }
    }

    /// Splits a URL such as `/volumes/default/db` into its kind of object and what follows.
    fn split_url(typed: &str) -> Option<(Kind, &str)> {
        if !typed.starts_with('/') && !typed.starts_with("http") {
            return None;
        }
        Kind::iter().find_map(|kind| {
            let (_, rest) = typed.split_once(&format!("/{kind}s/"))?;
            Some((kind, rest))
        })
    }

    fn fit(&self, object: &Ref, field: &Field) -> Option<Fit> {
        let field_kind = if field.label == Some(CLAIMED_BY) {
            Kind::Allocation
        } else {
            object.kind
        };
        if self.kind.is_some_and(|kind| kind != field_kind) {
            return None;
        }
        let value = field.value.to_lowercase();
        let mut wanted = self.text;
        // An ID can itself contain `/` or `@`, so the whole text is tried before its halves.
        if let Some((namespace, id)) = self.namespace_and_id
            && object.kind != Kind::Allocation
            && object
                .namespace
                .as_ref()
                .is_some_and(|own| own.eq_ignore_ascii_case(namespace))
            && !value.contains(self.text)
        {
            wanted = id;
        }
        if wanted.is_empty() {
            None
        } else if value == wanted {
            Some(Fit::Whole)
        } else if value.starts_with(wanted)
            && (!field.is_uuid || wanted.len() >= SHORTEST_UUID_PREFIX)
        {
            Some(Fit::Start)
        } else if !field.is_uuid && value.contains(wanted) {
            Some(Fit::Part)
        } else {
            None
        }
    }
}

/// One searchable text of an object.
struct Field<'a> {
    /// How a hit describes the field. `None` for the object's own ID, and for a node's name.
    label: Option<&'static str>,
    value: &'a str,
    /// A UUID matches only from its start.
    is_uuid: bool,
}

impl<'a> Field<'a> {
    fn text(value: &'a str) -> Self {
        Self {
            label: None,
            value,
            is_uuid: false,
        }
    }

    fn uuid(value: &'a str) -> Self {
        Self {
            label: None,
            value,
            is_uuid: true,
        }
    }

    fn labelled(self, label: &'static str) -> Self {
        Self {
            label: Some(label),
            ..self
        }
    }
}

/// How much of a field the term matches. The best sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Whole,
    Start,
    Part,
}

/// Matches are ranked by these fields, in this order, and the best sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Match<'a> {
    /// The term matched something other than the object's own ID or name.
    is_indirect: bool,
    fit: Fit,
    health: Health,
    kind: Kind,
    name: Natural<'a>,
    object: &'a Ref,
    label: Option<&'static str>,
    value: &'a str,
}

impl Match<'_> {
    fn to_hit(&self, view: &View) -> Hit {
        Hit {
            object: self.object.clone(),
            health: self.health,
            path: self.object.path(),
            node: view
                .host_volumes
                .get(self.object)
                .and_then(|it| it.node.clone()),
            matched: self.label.map(|label| format!("{label} {}", self.value)),
        }
    }
}

struct Search<'a> {
    view: &'a View,
    departed: &'a [Departed],
    term: Term<'a>,
    /// The best matches so far, in order, with at most one for each object.
    best: Vec<Match<'a>>,
}

impl<'a> Search<'a> {
    fn try_all_objects(&mut self) {
        let (view, departed) = (self.view, self.departed);
        for plugin in view.plugins.iter() {
            self.try_field(&plugin.this, Field::text(&plugin.this.id));
        }
        for job in view.jobs.iter() {
            self.try_field(&job.this, Field::text(&job.this.id));
        }
        for volume in view.volumes.iter() {
            self.try_volume(volume);
        }
        for volume in view.host_volumes.iter() {
            self.try_host_volume(volume);
        }
        for volume in departed.iter().filter(|it| !it.id_reused) {
            self.try_departed(volume);
        }
        for node in view.nodes.iter() {
            self.try_field(&node.this, Field::text(&node.this.name));
            self.try_field(&node.this, Field::uuid(&node.this.id));
        }
        // An allocation's name, such as `db.main[0]`, starts with its job's. A search for a job
        // should not list each of its allocations, so the term must go beyond the job's name.
        let may_name_allocation = self.term.text.contains(['.', '[']);
        for alloc in view.allocations.iter() {
            self.try_field(&alloc.this, Field::uuid(&alloc.this.id));
            if may_name_allocation {
                self.try_field(&alloc.this, Field::text(&alloc.facts.name).labelled("name"));
            }
        }
        // These are not redacted, but `try_field` drops any job that the viewer may not read.
        for evaluation in view.whole.facts.evaluations.values() {
            let field = Field::uuid(&evaluation.id).labelled("evaluation");
            self.try_field(&Ref::job(&evaluation.job), field);
        }
    }

    fn try_volume(&mut self, volume: &'a VolumeReport) {
        let (this, spec) = (&volume.this, volume.spec());
        self.try_field(this, Field::text(&this.id));
        self.try_field(this, Field::text(&spec.name).labelled("name"));
        self.try_field(this, Field::text(&spec.external_id).labelled("external ID"));
        // The scheduler's errors name holders that Nomad has collected, and that have no page.
        for claim in volume.claims.iter() {
            self.try_field(this, Field::uuid(&claim.allocation.id).labelled(CLAIMED_BY));
        }
    }

    fn try_host_volume(&mut self, volume: &'a HostVolumeReport) {
        let this = &volume.this;
        self.try_field(this, Field::text(&this.name));
        // A static volume's ID starts with its node's, and a search for a node should not list it.
        if volume.kind == HostVolumeKind::Dynamic || self.term.text.contains(':') {
            self.try_field(this, Field::uuid(&this.id));
        }
        if let Some(path) = &volume.path
            && self.term.text.starts_with('/')
        {
            self.try_field(this, Field::text(path).labelled("path"));
        }
        for claim in &volume.sticky_claims {
            self.try_field(this, Field::uuid(&claim.id).labelled("sticky claim"));
        }
    }

    fn try_departed(&mut self, volume: &'a Departed) {
        let fields = [
            Field::text(&volume.this.id).labelled(LEFT_AS),
            Field::text(&volume.volume_name).labelled("left Nomad, with the name"),
            Field::text(&volume.external_id).labelled("left Nomad, with the external ID"),
        ];
        for field in fields {
            self.try_field(&volume.this, field);
        }
        for holder in &volume.last_holder {
            let field = Field {
                label: Some("left Nomad, and was last held by"),
                value: &holder.id,
                is_uuid: holder.kind == Kind::Allocation,
            };
            self.try_field(&volume.this, field);
        }
    }

    fn try_field(&mut self, object: &Ref, field: Field<'a>) {
        let Some(fit) = self.term.fit(object, &field) else {
            return;
        };
        // The whole ID of a former volume is as good a match as that of a registered one.
        let is_former_id = field.label == Some(LEFT_AS) && fit == Fit::Whole;
        let is_indirect = field.label.is_some() && !is_former_id;
        // A short term matches thousands of objects, so skip the lookup for those that cannot rank.
        if let Some(last) = self.best.get(MAX_KEPT - 1)
            && (last.is_indirect, last.fit) < (is_indirect, fit)
        {
            return;
        }
        let Some((object, health)) = self.look_up(object) else {
            return;
        };
        self.insert(Match {
            is_indirect,
            fit,
            health,
            kind: object.kind,
            name: Natural(&object.name),
            object,
            label: field.label,
            value: field.value,
        });
    }

    fn look_up(&self, object: &Ref) -> Option<(&'a Ref, Health)> {
        if let Some(found) = self.view.find(object) {
            return Some(found);
        }
        let volume = self.departed.iter().find(|it| it.this == *object)?;
        Some((&volume.this, Health::Stopped))
    }

    fn insert(&mut self, new: Match<'a>) {
        let rank = self.best.partition_point(|it| *it < new);
        let has_better_match = self.best[..rank].iter().any(|it| it.object == new.object);
        if rank >= MAX_KEPT || has_better_match {
            return;
        }
        self.best.retain(|it| it.object != new.object);
        self.best.insert(rank, new);
        self.best.truncate(MAX_KEPT);
    }
}

#[cfg(test)]
mod tests {
    use super::Hits;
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
            Hits::search(&view, "vol-8", &departed).items[0].path,
            "/volumes/default/db?disk=vol-8"
        );
        let found = |typed| {
            joined(
                Hits::search(&view, typed, &departed)
                    .items
                    .iter()
                    .map(|hit| {
                        format!(
                            "{}{}",
                            hit.path,
                            hit.matched
                                .as_ref()
                                .map(|it| format!(" by {it}"))
                                .unwrap_or_default()
                        )
                    }),
            )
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
        for number in 0..30 {
            scene.job_asking_for(&format!("many-{number}"), "db");
        }
        let (many, by_name) = (
            Hits::search(&scene.view(&Access::Everything), "many", &[]),
            Scene::usual().view(&Access::Everything),
        );
        assert_eq!((many.items.len(), many.truncated), (super::MAX_HITS, true));
        assert_eq!(
            joined(
                Hits::search(&by_name, "db.main[2]", &[])
                    .items
                    .iter()
                    .map(|it| &it.object)
            ),
            "a2"
        );
    }
}
