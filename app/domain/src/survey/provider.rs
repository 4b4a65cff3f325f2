//! The storage provider's own word on its disks.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::ledger::{Lister, Survey};
use crate::facts::{Facts, Fingerprint, ProviderWord, VolumeSpec};
use crate::names::{Name, PluginId};
use crate::table::HashMap;

/// Those whose controller can list its disks, each with a namespace in which to ask.
pub fn plugins_to_ask(facts: &Facts) -> BTreeMap<PluginId, Name> {
    let namespace = |id: &PluginId| {
        facts
            .volumes
            .values()
            .find(|it| it.spec.plugin == *id)
            .map(|it| it.spec.key.namespace.clone())
    };
    facts
        .plugins
        .keys()
        .filter(|id| can_list(facts, id))
        .filter_map(|id| Some((id.clone(), namespace(id)?)))
        .collect()
}

pub fn can_list(facts: &Facts, plugin: &PluginId) -> bool {
    let detail = facts.plugins.get(plugin).and_then(|it| it.detail.as_ref());
    detail.is_some_and(|it| {
        it.controllers
            .values()
            .any(|it| it.healthy && it.driver.lists_disks)
    })
}

fn lister(facts: &Facts, plugin: &PluginId) -> Lister {
    let Some(detail) = facts.plugins.get(plugin).and_then(|it| it.detail.as_ref()) else {
        return Lister::AnyHost;
    };
    let is_whole = |(node, controller): (_, &Fingerprint)| {
        detail
            .nodes
            .get(node)
            .is_some_and(|own| own.allocation == controller.allocation)
    };
    if !detail.controllers.iter().all(is_whole) {
        return Lister::Provider;
    }
    match detail.controllers.keys().collect::<Vec<_>>()[..] {
        [node] => Lister::OnlyHost(node.clone()),
        _ => Lister::AnyHost,
    }
}

/// Whether the disk of a volume that has left Nomad still exists, by a list from after that. `None` where it cannot tell.
/// Many providers list only some disks, so only one that `was_listed` can be missed.
pub fn disk_exists(
    facts: &Facts,
    spec: &VolumeSpec,
    was_listed: bool,
    listed: &[ProviderWord],
) -> Option<bool> {
    if listed
        .iter()
        .any(|word| word.external_id == spec.external_id)
    {
        return Some(true);
    }
    let is_whole = match lister(facts, &spec.plugin) {
        Lister::Provider => true,
        Lister::OnlyHost(_) => facts.nodes.len() == 1,
        Lister::AnyHost => false,
    };
    (is_whole && was_listed).then_some(false)
}

impl Survey {
    /// Takes in a provider's whole list. Many list only the disks that they made, so only a disk that leaves the list is gone.
    pub fn hear_provider(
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
        let lister = lister(facts, plugin);
        let earlier = self.listers.insert(plugin.clone(), lister.clone());
        // An upgrade or a drain can leave one host of several, whose list says nothing of the others' disks.
        let is_whole = match lister {
            Lister::Provider => earlier.is_none_or(|it| it == lister),
            Lister::OnlyHost(_) => earlier == Some(lister),
            Lister::AnyHost => false,
        };
        let words = Arc::make_mut(&mut self.provider);
        for (key, volume) in facts
            .volumes
            .iter()
            .filter(|(_, it)| it.spec.plugin == *plugin)
        {
            let external_id = &volume.spec.external_id;
            let was_listed = words
                .remove(key)
                .is_some_and(|it| it.external_id == *external_id);
            let gone = (was_listed && is_whole).then(|| ProviderWord {
                external_id: external_id.clone(),
                gone: true,
                ..ProviderWord::default()
            });
            let word = listed.get(external_id).cloned().or(gone);
            words.extend(word.map(|word| {
                (
                    key.clone(),
                    ProviderWord {
                        asked_at: at,
                        ..word
                    }
                    .into(),
                )
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn only_a_disk_that_was_listed_can_be_gone() {
        let (mut scene, mut survey) = (
            Scene::with_controller().writer("web", "n1").clone(),
            Survey::default(),
        );
        assert!(plugins_to_ask(&scene.facts).is_empty());
        scene.fingerprint(Role::Controller, "n1").driver.lists_disks = true;
        assert_eq!(
            plugins_to_ask(&scene.facts),
            [(PLUGIN.into(), "default".into())].into()
        );
        let mut hear = |facts: &Facts, ids: &[&str]| {
            let listed = ids.iter().map(|id| ProviderWord {
                external_id: id.to_string(),
                ..ProviderWord::default()
            });
            survey.hear_provider(facts, &PLUGIN.into(), listed.collect(), ago(0));
            survey.settle(facts, ago(0));
            joined(
                survey
                    .provider
                    .iter()
                    .map(|(key, word)| format!("{} {}", key.id, word.gone)),
            )
        };
        assert_eq!(
            hear(&scene.facts, &["ext-db", "ext-unregistered"]),
            "db false"
        );
        assert_eq!(
            [hear(&scene.facts, &[]), hear(&scene.facts, &[])],
            ["db true", "db true"]
        );
        scene.volume("db").spec.external_id = "ext-new".into();
        assert_eq!(hear(&scene.facts, &["ext-web"]), "web false");
        assert_eq!(hear(&scene.deregister("web").facts, &["ext-web"]), "");
        let detail = Arc::make_mut(scene.facts.plugins.get_mut(&PLUGIN.into()).unwrap())
            .detail
            .as_mut()
            .unwrap();
        detail.controllers = detail.nodes.clone();
        assert_eq!(
            [hear(&scene.facts, &["ext-new"]), hear(&scene.facts, &[])],
            ["db false", ""],
            "each host has its own"
        );
        assert_eq!(hear(&scene.facts, &["ext-new"]), "db false");
        scene
            .plugin()
            .detail
            .as_mut()
            .unwrap()
            .controllers
            .remove(&"n0".into());
        assert_eq!(hear(&scene.facts, &[]), "", "one host is left");
        assert_eq!(
            [hear(&scene.facts, &["ext-new"]), hear(&scene.facts, &[])],
            ["db false", "db true"]
        );
    }

    #[test]
    fn a_former_volume_was_deleted_if_its_disk_has_left_the_list() {
        let mut scene = Scene::with_controller();
        let spec = scene.volume("db").spec.clone();
        let listed = [ProviderWord {
            external_id: "ext-db".into(),
            ..Default::default()
        }];
        let cases = [(false, &listed[..]), (true, &[]), (false, &[])];
        let answers =
            cases.map(|(was_listed, listed)| disk_exists(&scene.facts, &spec, was_listed, listed));
        assert_eq!(answers, [Some(true), Some(false), None]);
    }
}
