//! The disks that a provider lists and that no volume in this region names.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::departed::Departed;
use super::report_view::View;
use super::unregistered_disk::UnregisteredDisk;
use crate::facts::{DiskName, Feature, Scope, Source, Support};
use crate::names::{Kind, PluginId, Ref};
use crate::plans::SavedVolume;
use crate::survey::DiskList;
use crate::table::{HashMap, HashSet};
use crate::text::Sentence;

pub const MAY_BE_OWNED: &str = "Other clusters, regions or machines may own these disks. csiwatch knows only that no volume here names them.";

#[derive(Default)]
pub struct UnregisteredDisks {
    pub disks: Vec<UnregisteredDisk>,
    /// Why there may be more.
    pub gaps: Vec<Sentence>,
}

impl UnregisteredDisks {
    /// `saves` are those of the volumes that have left Nomad, newest first.
    pub fn of(
        view: &View,
        lists: &BTreeMap<PluginId, Arc<DiskList>>,
        saves: &[SavedVolume],
    ) -> Self {
        if let Some(why) = why_none_can_be_named(view) {
            return Self {
                disks: Vec::new(),
                gaps: vec![view.sentence(&why)],
            };
        }
        let facts = &view.whole.facts;
        let registered: Vec<_> = facts
            .volumes
            .values()
            .map(|it| DiskName::of(&it.spec))
            .collect();
        let registered: HashSet<_> = registered.iter().map(DiskName::device).collect();
        let in_use: HashSet<_> = view
            .whole
            .disks()
            .filter(|disk| disk.users().next().is_some())
            .map(|disk| disk.name.device())
            .collect();
        let departed = view.departed(saves);
        let mut former = HashMap::default();
        for volume in &departed {
            former
                .entry((&*volume.plugin.id, &*volume.external_id))
                .or_insert(volume);
        }

        let mut found = Self::default();
        for id in facts.plugins.keys() {
            let plugin = Ref::plugin(id);
            found
                .gaps
                .extend(what_a_list_lacks(view, id, lists.get(id)));
            let Some(list) = lists.get(id) else {
                continue;
            };
            for disk in &list.disks {
                let name = DiskName::new(id, &disk.external_id, "", &BTreeMap::new());
                if registered.contains(&name.device()) {
                    continue;
                }
                found.disks.push(UnregisteredDisk {
                    id: format!("{} {}", plugin.stored_key(), disk.external_id),
                    plugin: plugin.clone(),
                    external_id: disk.external_id.clone(),
                    capacity_bytes: disk.capacity_bytes,
                    attached_to: disk.attached_to.clone(),
                    may_be_in_use: in_use.contains(&name.device()),
                    was: former
                        .get(&(id.as_str(), &*disk.external_id))
                        .map(|it| Departed::clone(it)),
                    listed_at: list.listed_at,
                });
            }
        }
        found
    }
}

/// Someone may delete a disk because it is on this list. So while any volume may be unread, no disk is.
fn why_none_can_be_named(view: &View) -> Option<Sentence> {
    // Nomad gives a provider's list to whoever may read the volumes of any namespace.
    for kind in [Kind::Plugin, Kind::Volume] {
        if let Some(right) = view.access().right_to_list(kind) {
            return Some(say!("To see them, your token needs {}.", right));
        }
    }
    if view.stale {
        return Some(
            "Nomad cannot be read, so csiwatch cannot tell which disks have a volume.".into(),
        );
    }
    if let Some(why) = view.whole.facts.namespaces.why_incomplete() {
        return Some(say!(
            "csiwatch cannot tell which disks have a volume. {}",
            why
        ));
    }
    // Nomad's list gives the disk of a volume whose detail is unread.
    let mut gaps = view
        .whole
        .facts
        .gaps_in(&[Source::Volumes, Source::Plugins]);
    let gap = gaps.find(|gap| !matches!(gap.scope, Scope::Object(_) | Scope::JobsOf(_)))?;
    Some(say!(
        "csiwatch cannot tell which disks have a volume. {}",
        gap.sentence()
    ))
}

fn what_a_list_lacks(view: &View, id: &PluginId, list: Option<&Arc<DiskList>>) -> Option<Sentence> {
    if let Some(error) = view
        .whole
        .facts
        .disks
        .listings
        .get(id)
        .and_then(|it| it.error.as_deref())
    {
        let text = "The provider of {} cannot be asked for its disks: {}.";
        return Some(say!(text, Ref::plugin(id), error.trim_end_matches('.')));
    }
    let text = match (list, view.whole.facts.support(id, Feature::ListDisks)) {
        (Some(list), _) if list.is_of_one_host => {
            "Only one of the controllers of {} answered, and it may know only its own host's disks."
        }
        (Some(_), _) => return None,
        (None, Support::PluginLacks) => "Plugin {} cannot list its provider's disks.",
        (None, _) => "The provider of {} has given no list so far.",
    };
    Some(say!(text, Ref::plugin(id)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::ProviderWord;
    use crate::survey::Providers;
    use crate::testing::*;

    fn outline(scene: &Scene, access: &Access) -> String {
        let listed = ["ext-db", "ext-covert", "stray"].map(|id| ProviderWord {
            external_id: id.into(),
            ..ProviderWord::default()
        });
        let mut providers = Providers::default();
        providers.record_list(&scene.facts, &PLUGIN.into(), listed.into(), ago(1));
        let saves: Vec<_> = start()
            .facts
            .volumes
            .values()
            .map(|it| saved(it.spec.clone()))
            .collect();
        let mut found = UnregisteredDisks::of(&scene.view(access), &providers.lists, &saves);
        found.disks.sort_by_key(|it| it.external_id.clone());
        let disks = found.disks.iter().map(|it| {
            let was = it
                .was
                .as_ref()
                .map(|was| format!(" was {}", was.this.id))
                .unwrap_or_default();
            format!(
                "{}{was}{}",
                it.external_id,
                if it.may_be_in_use { " in use" } else { "" }
            )
        });
        format!("{} | {}", joined(disks), joined(&found.gaps))
    }

    fn start() -> Scene {
        Scene::growable()
            .consumer("covert", AccessMode::SingleNodeWriter)
            .purge("covert")
            .clone()
    }

    #[test]
    fn a_disk_is_listed_only_when_no_volume_can_name_it() {
        cases!(s = start(), outline(&s, &Access::Everything);
            "one of nobody": () => "stray",
            "a former volume's": s.deregister("covert") => "ext-covert was covert, stray",
            "with a task that runs on": s.seen(9).deregister("db") => "ext-db was db in use, stray",
            "an unread volume": s.hide_claims("db") => "stray",
            "an unread namespace": s.deregister("covert").gap(Scope::Namespace("covert-team".into())) => " | cannot tell",
            "a token for some namespaces": s.facts.namespaces.may_be_more = true => " | every namespace",
            "a list that fails now": s.list_disks(1, Some("provider-words")) => "stray | provider-words",
            "an unread list": s.hide(Source::Volumes) => " | cannot tell",
            "stale": s.go_stale() => " | cannot be read",
        );
        cases!(s = start(), outline(&s, &default_only());
            "a hidden volume's disk is registered all the same": () => "stray",
            "and what it was stays hidden": s.deregister("covert") => "ext-covert, stray",
        );
        cases!(s = start(), outline(&s, &Access::nothing());
            "no rights": () => " | your token needs",
        );
    }
}
