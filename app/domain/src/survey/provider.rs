//! What the storage providers have said about their disks, and when a disk that is missing from a
//! list counts as deleted.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::facts::{DiskListing, Facts, Fingerprint, ProviderWord, VolumeSpec};
use crate::names::{Key, Name, NodeId, PluginId, Ref};
use crate::table::HashMap;

/// For how long after a volume left Nomad its provider may be asked whether the disk was deleted
/// with it. A later list would only say what has happened to the disk since.
pub const DEPARTURE_KEPT_FOR: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, Default)]
pub struct Providers {
    /// What was last said about the disk of each volume that is in Nomad.
    words: Arc<BTreeMap<Key, Arc<ProviderWord>>>,
    /// Who said it. This is not stored, so it is unknown for a word from an earlier run.
    listers: BTreeMap<Key, Lister>,
    /// The listed disks whose volumes have left Nomad lately, by volume and external ID.
    departed: BTreeMap<(Key, String), Departed>,
    /// The latest whole list of each plugin. This is not stored.
    pub lists: BTreeMap<PluginId, Arc<DiskList>>,
    /// What came of the latest attempt for each plugin. This is not stored.
    pub(super) listings: BTreeMap<PluginId, Arc<DiskListing>>,
}

/// All the disks that a plugin's provider listed at one time.
#[derive(Debug)]
pub struct DiskList {
    pub listed_at: Timestamp,
    pub disks: Vec<ListedDisk>,
    /// Each host has a controller that may list only its own disks, and one of them answered.
    pub is_of_one_host: bool,
}

#[derive(Debug)]
pub struct ListedDisk {
    pub external_id: Name,
    pub capacity_bytes: Option<u64>,
    pub attached_to: Vec<String>,
}

#[derive(Clone, Debug)]
struct Departed {
    at: Timestamp,
    listed_by: Option<Lister>,
}

/// Who answers when Nomad asks a plugin for its disks. A driver for local disks runs a controller
/// on each host, which lists only that host's disks, and Nomad asks any one of them.
#[derive(Clone, Debug, PartialEq)]
enum Lister {
    Provider,
    OnlyHost(NodeId),
    AnyHost,
}

impl Lister {
    fn of(facts: &Facts, plugin: &PluginId) -> Self {
        let Some(detail) = facts.plugins.get(plugin).and_then(|it| it.detail.as_ref()) else {
            return Self::AnyHost;
        };
        let is_monolith = |(node, controller): (_, &Fingerprint)| {
            detail
                .nodes
                .get(node)
                .is_some_and(|own| own.allocation == controller.allocation)
        };
        if !detail.controllers.iter().all(is_monolith) {
            return Self::Provider;
        }
        match detail.controllers.keys().collect::<Vec<_>>()[..] {
            [node] => Self::OnlyHost(node.clone()),
            _ => Self::AnyHost,
        }
    }

    /// Whether this lister's list must include a disk that `earlier` listed, if the disk still
    /// exists. An upgrade or a drain can leave one host of several, whose list says nothing about
    /// the other hosts' disks.
    fn covers(&self, earlier: Option<&Self>) -> bool {
        match self {
            Self::Provider => earlier.is_none_or(|earlier| earlier == self),
            Self::OnlyHost(_) => earlier == Some(self),
            Self::AnyHost => false,
        }
    }
}

impl Providers {
    pub(super) fn new(words: Arc<BTreeMap<Key, Arc<ProviderWord>>>) -> Self {
        Self {
            words,
            ..Self::default()
        }
    }

    pub fn words(&self) -> &Arc<BTreeMap<Key, Arc<ProviderWord>>> {
        &self.words
    }

    /// Takes in all pages of a plugin's list. Many providers list only the disks that they created,
    /// so a disk counts as gone only if it was listed before.
    pub fn record_list(
        &mut self,
        facts: &Facts,
        plugin: &PluginId,
        listed: Vec<ProviderWord>,
        at: Timestamp,
    ) {
        let listed: HashMap<_, _> = listed
            .into_iter()
            .map(|word| (word.external_id.clone(), word))
            .collect();
        let lister = Lister::of(facts, plugin);
        let disks = listed.values().map(|word| ListedDisk {
            external_id: word.external_id.as_str().into(),
            capacity_bytes: word.capacity_bytes,
            attached_to: word.attached_to.clone(),
        });
        let list = DiskList {
            listed_at: at,
            disks: disks.collect(),
            is_of_one_host: lister == Lister::AnyHost,
        };
        self.lists.insert(plugin.clone(), list.into());
        let listing = DiskListing {
            asked_at: at,
            error: None,
            of_host: only_host(facts, plugin).map(|host| (host, listed.keys().cloned().collect())),
        };
        self.listings.insert(plugin.clone(), listing.into());

        let words = Arc::make_mut(&mut self.words);
        for (key, volume) in &facts.volumes {
            if volume.spec.plugin != *plugin {
                continue;
            }
            let external_id = &volume.spec.external_id;
            let earlier = words
                .remove(key)
                .filter(|word| word.external_id == *external_id);
            let listed_by = self.listers.remove(key);
            let word = match listed.get(external_id) {
                Some(word) => word.clone(),
                None if earlier.is_some() && lister.covers(listed_by.as_ref()) => ProviderWord {
                    external_id: external_id.clone(),
                    gone: true,
                    ..ProviderWord::default()
                },
                // This list cannot speak for the disk, so it does not end what was wrong with it.
                None => {
                    if let Some(word) = earlier.filter(|word| word.gone || word.abnormal) {
                        words.insert(key.clone(), word);
                    }
                    continue;
                }
            };
            words.insert(
                key.clone(),
                Arc::new(ProviderWord {
                    asked_at: at,
                    ..word
                }),
            );
            self.listers.insert(key.clone(), lister.clone());
        }
    }

    /// What the provider said before stays, but no longer counts as current.
    pub fn record_failure(&mut self, plugin: &PluginId, error: String, at: Timestamp) {
        let listing = Arc::make_mut(self.listings.entry(plugin.clone()).or_default());
        listing.asked_at = at;
        listing.error = Some(error);
    }

    /// Sets aside the words about volumes that have left Nomad, for [`DEPARTURE_KEPT_FOR`].
    pub(super) fn note_departures(&mut self, facts: &Facts, now: Timestamp) {
        self.lists
            .retain(|plugin, _| facts.plugins.contains_key(plugin));
        self.listings
            .retain(|plugin, _| facts.plugins.contains_key(plugin));
        self.departed
            .retain(|_, it| now.duration_since(it.at).abs() < DEPARTURE_KEPT_FOR);
        let left: Vec<_> = self
            .words
            .iter()
            .filter(|(key, word)| !may_still_name(facts, key, &word.external_id))
            .map(|(key, word)| (key.clone(), word.external_id.clone()))
            .collect();
        for (key, external_id) in left {
            Arc::make_mut(&mut self.words).remove(&key);
            let listed_by = self.listers.remove(&key);
            self.departed
                .insert((key, external_id), Departed { at: now, listed_by });
        }
    }

    /// Whether the disk of a volume that has left Nomad still exists, by a list that was read after
    /// it left. `None` when that list cannot tell.
    pub fn disk_exists(
        &self,
        facts: &Facts,
        spec: &VolumeSpec,
        listed: &[ProviderWord],
    ) -> Option<bool> {
        if listed
            .iter()
            .any(|word| word.external_id == spec.external_id)
        {
            return Some(true);
        }
        let departed = self
            .departed
            .get(&(spec.key.clone(), spec.external_id.clone()))?;
        if Lister::of(facts, &spec.plugin).covers(departed.listed_by.as_ref()) {
            Some(false)
        } else {
            None
        }
    }
}

/// Whether the volume still names that disk, or might do so behind a gap in the facts.
pub(super) fn may_still_name(facts: &Facts, volume: &Key, external_id: &str) -> bool {
    match facts.volumes.get(volume) {
        Some(volume) => volume.spec.external_id == external_id,
        None => facts.may_hide(&Ref::volume(volume)),
    }
}

/// The plugins that can list their disks, each with a namespace in which to ask.
pub fn plugins_to_ask(facts: &Facts) -> BTreeMap<PluginId, Name> {
    let mut plugins = BTreeMap::new();
    for plugin in facts.plugins.keys().filter(|id| can_list(facts, id)) {
        let volume = facts.volumes.values().find(|it| it.spec.plugin == *plugin);
        let namespace = volume.map_or("default".into(), |it| it.spec.key.namespace.clone());
        plugins.insert(plugin.clone(), namespace);
    }
    plugins
}

/// Whether the plugin has a healthy controller that can list its disks.
pub fn can_list(facts: &Facts, plugin: &PluginId) -> bool {
    let Some(detail) = facts.plugins.get(plugin).and_then(|it| it.detail.as_ref()) else {
        return false;
    };
    detail
        .controllers
        .values()
        .any(|it| it.healthy && it.driver.lists_disks)
}

/// Whether a host's own controller answers for the plugin, which may know only that host's disks.
pub fn lists_by_host(facts: &Facts, plugin: &PluginId) -> bool {
    Lister::of(facts, plugin) != Lister::Provider
}

/// That host, if no other has a controller.
pub fn only_host(facts: &Facts, plugin: &PluginId) -> Option<NodeId> {
    match Lister::of(facts, plugin) {
        Lister::OnlyHost(node) => Some(node),
        Lister::Provider | Lister::AnyHost => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    fn list(external_ids: &[&str]) -> Vec<ProviderWord> {
        let word = |id: &&str| ProviderWord {
            external_id: id.to_string(),
            ..ProviderWord::default()
        };
        external_ids.iter().map(word).collect()
    }

    /// Makes the plugin a driver for local disks, whose controllers are on these nodes.
    fn run_as_monolith(scene: &mut Scene, nodes: &[&str]) {
        let detail = scene.plugin().detail.as_mut().unwrap();
        detail.controllers = detail.nodes.clone();
        detail
            .controllers
            .retain(|node, _| nodes.contains(&node.as_str()));
    }

    #[test]
    fn only_a_plugin_that_can_list_its_disks_is_asked() {
        let mut scene = Scene::with_controller();
        assert!(plugins_to_ask(&scene.facts).is_empty());
        scene.fingerprint(Role::Controller, "n1").driver.lists_disks = true;
        assert_eq!(
            plugins_to_ask(&scene.facts),
            [(PLUGIN.into(), "default".into())].into()
        );
    }

    #[test]
    fn only_a_disk_that_was_listed_can_be_gone() {
        let mut scene = Scene::with_controller().writer("web", "n1").clone();
        let mut providers = Providers::default();
        let mut gone_after = |scene: &Scene, ids: &[&str]| {
            providers.record_list(&scene.facts, &PLUGIN.into(), list(ids), ago(0));
            providers.note_departures(&scene.facts, ago(0));
            joined(
                providers
                    .words
                    .iter()
                    .map(|(key, word)| format!("{} {}", key.id, word.gone)),
            )
        };
        assert_eq!(
            gone_after(&scene, &["ext-db", "ext-unregistered"]),
            "db false"
        );
        assert_eq!(gone_after(&scene, &[]), "db true");
        assert_eq!(gone_after(&scene, &[]), "db true");
        scene.volume("db").spec.external_id = "ext-new".into();
        assert_eq!(gone_after(&scene, &["ext-web"]), "web false");
        assert_eq!(gone_after(scene.deregister("web"), &["ext-web"]), "");

        run_as_monolith(&mut scene, &["n0", "n1"]);
        assert_eq!(gone_after(&scene, &["ext-new"]), "db false");
        assert_eq!(gone_after(&scene, &[]), "", "each host has its own disks");
        assert_eq!(gone_after(&scene, &["ext-new"]), "db false");
        run_as_monolith(&mut scene, &["n1"]);
        assert_eq!(gone_after(&scene, &[]), "", "one host is left");
        assert_eq!(gone_after(&scene, &["ext-new"]), "db false");
        assert_eq!(gone_after(&scene, &[]), "db true");
    }

    #[test]
    fn a_list_that_cannot_speak_for_a_disk_does_not_end_its_trouble() {
        let mut scene = Scene::with_controller();
        run_as_monolith(&mut scene, &["n1"]);
        let mut providers = Providers::default();
        for ids in [&["ext-db"][..], &[]] {
            providers.record_list(&scene.facts, &PLUGIN.into(), list(ids), ago(9));
        }
        let mut restarted = Providers::new(providers.words.clone());
        restarted.record_list(&scene.facts, &PLUGIN.into(), list(&[]), ago(0));
        assert!(restarted.words[&key("db")].gone);
        restarted.record_list(&scene.facts, &PLUGIN.into(), list(&["ext-db"]), ago(0));
        assert!(!restarted.words[&key("db")].gone);
    }

    #[test]
    fn a_listing_says_which_host_answered_and_whether_the_latest_attempt_failed() {
        let (mut scene, plugin) = (Scene::with_controller(), PluginId::from(PLUGIN));
        assert!(!lists_by_host(&scene.facts, &plugin));
        run_as_monolith(&mut scene, &["n1"]);
        assert!(lists_by_host(&scene.facts, &plugin));

        let mut providers = Providers::default();
        providers.record_failure(&plugin, "down".into(), ago(2));
        assert_eq!(providers.listings[&plugin].error.as_deref(), Some("down"));
        providers.record_list(&scene.facts, &plugin, list(&["ext-db"]), ago(1));
        let listing = &providers.listings[&plugin];
        assert_eq!(listing.error, None);
        assert!(listing.shows_on(&"n1".into(), "ext-db"));
        assert!(!listing.shows_on(&"n0".into(), "ext-db"));
    }

    /// Lists those disks, and has `db` leave Nomad at the same moment.
    fn list_and_depart(scene: &mut Scene, external_ids: &[&str]) -> (Providers, VolumeSpec) {
        let spec = scene.volume("db").spec.clone();
        let mut providers = Providers::default();
        providers.record_list(&scene.facts, &PLUGIN.into(), list(external_ids), ago(0));
        providers.note_departures(&scene.deregister("db").facts, ago(0));
        (providers, spec)
    }

    #[test]
    fn a_departed_volume_was_deleted_if_its_disk_leaves_the_list_within_an_hour() {
        for (case, before, after, seconds_later, exists) in [
            (
                "still listed",
                &["ext-db"][..],
                &["ext-db"][..],
                0,
                Some(true),
            ),
            (
                "first listed after it left",
                &[],
                &["ext-db"],
                0,
                Some(true),
            ),
            ("never listed", &[], &[], 0, None),
            ("deleted at once", &["ext-db"], &[], 0, Some(false)),
            ("asked within an hour", &["ext-db"], &[], 3_599, Some(false)),
            ("asked later", &["ext-db"], &[], 3_600, None),
        ] {
            let mut scene = Scene::with_controller();
            let (mut providers, spec) = list_and_depart(&mut scene, before);
            providers.note_departures(&scene.facts, ago(-seconds_later));
            assert_eq!(
                providers.disk_exists(&scene.facts, &spec, &list(after)),
                exists,
                "{case}"
            );
        }
    }

    #[test]
    fn only_the_host_that_listed_a_local_disk_can_say_that_it_was_deleted() {
        for (before, after, exists) in [
            (&["n0"][..], &["n0"][..], Some(false)),
            (&["n0"], &["n1"], None),
            (&["n0", "n1"], &["n0"], None),
            (&["n0", "n1"], &["n0", "n1"], None),
        ] {
            let mut scene = Scene::with_controller();
            run_as_monolith(&mut scene, before);
            let (providers, spec) = list_and_depart(&mut scene, &["ext-db"]);
            run_as_monolith(&mut scene, after);
            assert_eq!(
                providers.disk_exists(&scene.facts, &spec, &[]),
                exists,
                "{before:?} {after:?}"
            );
        }
    }
}
