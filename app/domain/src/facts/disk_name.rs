//! Decides which volumes are the same disk. Nothing else in csiwatch decides that.

use std::collections::BTreeMap;

use super::volume::VolumeSpec;
use crate::names::{Key, Name, PluginId};
use crate::table::{HashMap, HashSet};

/// A context key with one of these in its name says where on shared storage a volume is.
const PLACE_WORDS: [&str; 13] = [
    "bucket", "cluster", "dir", "export", "folder", "iqn", "lun", "path", "pool", "prefix",
    "server", "share", "source",
];
/// Nobody types so many hex digits in a row, so an ID that has them was issued by a provider and is
/// unique.
const ISSUED_ID_DIGITS: usize = 12;

/// What a volume says about the disk behind it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DiskName {
    pub plugin: PluginId,
    /// The ID that Nomad passes to the plugin.
    pub id: Name,
    /// The entries of the volume's context that say where on shared storage it is.
    place: BTreeMap<String, String>,
}

impl DiskName {
    /// Nomad gives the plugin the volume's own ID when there is no external ID.
    pub fn new(
        plugin: &PluginId,
        external_id: &str,
        volume_id: &str,
        context: &BTreeMap<String, String>,
    ) -> Self {
        let mut place = context.clone();
        place.retain(|key, _| {
            PLACE_WORDS
                .iter()
                .any(|word| key.to_lowercase().contains(word))
        });
        for value in place.values_mut() {
            value.truncate(value.trim_end_matches('/').len());
        }
        let id = if external_id.is_empty() {
            volume_id
        } else {
            external_id
        };
        Self {
            plugin: plugin.clone(),
            id: id.into(),
            place,
        }
    }

    pub fn of(spec: &VolumeSpec) -> Self {
        Self::new(&spec.plugin, &spec.external_id, &spec.key.id, &spec.context)
    }

    /// A name for the disk of a volume that Nomad does not list and that csiwatch never saw.
    pub fn unknown(volume: &Key) -> Self {
        Self {
            id: String::from(volume.clone()).into(),
            ..Self::default()
        }
    }

    pub fn is_unknown(&self) -> bool {
        self.plugin == PluginId::default()
    }

    /// An ID that a provider issued names the same disk under any plugin ID.
    pub(crate) fn device(&self) -> (Option<&PluginId>, &str) {
        let is_issued = self
            .id
            .split(|it: char| !it.is_ascii_hexdigit())
            .any(|run| run.len() >= ISSUED_ID_DIGITS);
        (if is_issued { None } else { Some(&self.plugin) }, &self.id)
    }
}

/// Numbers the disks that these names stand for, from 0 and in the order in which they first
/// appear.
///
/// One plugin and one ID are one disk. The exception is shared storage, where volumes with one ID
/// name different places in their contexts. A controller attaches by the ID alone, so there is no
/// such exception for a plugin of which `may_attach` is true.
pub(super) fn number_disks(
    names: &[DiskName],
    may_attach: impl Fn(&PluginId) -> bool,
) -> Vec<usize> {
    // A context key tells disks apart only if two volumes of one device give it different values.
    let mut first_values = HashMap::default();
    let mut distinguishing = HashSet::default();
    for name in names {
        for (key, value) in &name.place {
            let first = *first_values.entry((name.device(), key)).or_insert(value);
            if first != value && !may_attach(&name.plugin) {
                distinguishing.insert((name.device(), key));
            }
        }
    }
    let mut numbers = HashMap::default();
    let mut numbered = Vec::with_capacity(names.len());
    for name in names {
        let device = name.device();
        let place: Vec<_> = name
            .place
            .iter()
            .filter(|(key, _)| distinguishing.contains(&(device, *key)))
            .collect();
        let next = numbers.len();
        numbered.push(*numbers.entry((device, place)).or_insert(next));
    }
    numbered
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn volumes_are_one_disk_unless_they_clearly_are_not() {
        let outline = |s: &Scene| {
            let names: Vec<_> = s
                .facts
                .volumes
                .values()
                .map(|it| DiskName::of(&it.spec))
                .collect();
            joined(s.facts.number_disks(&names))
        };
        let contexts = |s: &mut Scene, first: &str, second: &str| {
            s.volume("db").spec.context = topology(first);
            s.volume("twin").spec.context = topology(second);
        };
        let ids = |s: &mut Scene, id: &str| {
            ["db", "twin"].map(|it| s.volume(it).spec.external_id = id.into())
        };
        cases!(s = Scene::usual().twin("twin"), outline(&s);
            "one external ID": () => "0, 0",
            "another": s.volume("twin").spec.external_id = "other".into() => "0, 1",
            "another plugin": s.volume("twin").spec.plugin = "other".into() => "0, 1",
            "under an ID that a provider issued": (ids(&mut s, "vol-0a1b2c3d4e5f"), s.volume("twin").spec.plugin = "other".into())
                => "0, 0",
            "contexts that name no place": contexts(&mut s, "made-by=a", "made-by=b") => "0, 0",
            "one has lost its context": contexts(&mut s, "share=/a", "") => "0, 0",
            "two folders of a share": contexts(&mut s, "server=x subDir=a", "server=x subDir=b") => "0, 1",
            "which a controller attaches":
                (contexts(&mut s, "share=/a", "share=/b"), s.plugin_job("controller", JobKind::Service, Serves::Controller).and_place("controller", "n1"))
                => "0, 0",
            "no external IDs": ids(&mut s, "") => "0, 1",
            "the ID of one that has none": (ids(&mut s, ""), s.volume("twin").spec.external_id = "db".into()) => "0, 0",
        );
    }
}
