//! The storage provider's own word on its disks.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::ledger::Survey;
use crate::facts::{Facts, Fingerprint, ProviderWord, Role};
use crate::names::{Name, PluginId};
use crate::table::HashMap;

/// Those whose controller can list its disks, each with a namespace in which to ask.
pub fn plugins_to_ask(facts: &Facts) -> BTreeMap<PluginId, Name> {
    let listing = facts
        .fingerprints()
        .filter(|(_, role, _, it)| *role == Role::Controller && it.healthy && it.driver.lists_disks);
    let namespace =
        |id: &PluginId| facts.volumes.values().find(|it| it.spec.plugin == *id).map(|it| it.spec.key.namespace.clone());
    listing.filter_map(|(plugin, ..)| Some((plugin.id.clone(), namespace(&plugin.id)?))).collect()
}

/// A driver for local disks runs whole on each host, and Nomad asks any one of them.
fn has_a_list_on_each_host(facts: &Facts, plugin: &PluginId) -> bool {
    facts.plugins.get(plugin).and_then(|it| it.detail.as_ref()).is_some_and(|it| {
        let is_whole = |(node, controller): (_, &Fingerprint)| {
            it.nodes.get(node).is_some_and(|own| own.allocation == controller.allocation)
        };
        it.controllers.len() > 1 && it.controllers.iter().all(is_whole)
    })
}

impl Survey {
    /// Takes in a provider's whole list. Many list only the disks that they made, so only a disk that leaves the list is gone.
    pub fn hear_provider(&mut self, facts: &Facts, plugin: &PluginId, listed: Vec<ProviderWord>, at: Timestamp) {
        let listed: HashMap<_, _> = listed.into_iter().map(|word| (word.external_id.clone(), word)).collect();
        let (words, is_whole) = (Arc::make_mut(&mut self.provider), !has_a_list_on_each_host(facts, plugin));
        for (key, volume) in facts.volumes.iter().filter(|(_, it)| it.spec.plugin == *plugin) {
            let external_id = &volume.spec.external_id;
            let was_listed = words.remove(key).is_some_and(|it| it.external_id == *external_id);
            let gone = (was_listed && is_whole).then(|| ProviderWord {
                external_id: external_id.clone(),
                gone: true,
                ..ProviderWord::default()
            });
            let word = listed.get(external_id).cloned().or(gone);
            words.extend(word.map(|word| (key.clone(), ProviderWord { asked_at: at, ..word }.into())));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn only_a_disk_that_was_listed_can_be_gone() {
        let (mut scene, mut survey) = (Scene::with_controller().writer("web", "n1").clone(), Survey::default());
        assert!(plugins_to_ask(&scene.facts).is_empty());
        scene.fingerprint(Role::Controller, "n1").driver.lists_disks = true;
        assert_eq!(plugins_to_ask(&scene.facts), [(PLUGIN.into(), "default".into())].into());
        let mut hear = |facts: &Facts, ids: &[&str]| {
            let listed = ids.iter().map(|id| ProviderWord { external_id: id.to_string(), ..ProviderWord::default() });
            survey.hear_provider(facts, &PLUGIN.into(), listed.collect(), ago(0));
            survey.settle(facts, ago(0));
            joined(survey.provider.iter().map(|(key, word)| format!("{} {}", key.id, word.gone)))
        };
        assert_eq!(hear(&scene.facts, &["ext-db", "ext-unregistered"]), "db false");
        assert_eq!([hear(&scene.facts, &[]), hear(&scene.facts, &[])], ["db true", "db true"]);
        scene.volume("db").spec.external_id = "ext-new".into();
        assert_eq!(hear(&scene.facts, &["ext-web"]), "web false");
        assert_eq!(hear(&scene.deregister("web").facts, &["ext-web"]), "");
        let detail = Arc::make_mut(scene.facts.plugins.get_mut(&PLUGIN.into()).unwrap()).detail.as_mut().unwrap();
        detail.controllers = detail.nodes.clone();
        assert_eq!(
            [hear(&scene.facts, &["ext-new"]), hear(&scene.facts, &[])],
            ["db false", ""],
            "each host has its own"
        );
    }
}
