//! What differs from the volumes and the nodes that work.

use std::collections::BTreeMap;

use super::Inquiry;
use super::peers::is_in_use;
use crate::diagnosis::context::{Context, Peers};
use crate::diagnosis::finding::Remedy;
use crate::facts::{Fingerprint, VolumeSpec};
use crate::state::VolumeReport;
use crate::text::Sentence;

type Fields = BTreeMap<String, String>;

impl<'a> Context<'a> {
    /// The plugin's volumes that are in use, or where there are none, its others.
    fn siblings_of(&self, volume: &VolumeReport) -> Vec<&'a VolumeReport> {
        let peers = self
            .peers_in(&volume.plugin)
            .into_iter()
            .flat_map(|it| &it.volumes);
        let others = peers.copied().filter(|it| it.this != volume.this);
        let (used, idle): (Vec<_>, Vec<_>) = others.partition(|it| is_in_use(it));
        if used.is_empty() { idle } else { used }
    }
}

impl Inquiry<'_, '_> {
    pub(super) fn compare(&mut self) {
        // A volume that works on another node is not to blame.
        if !is_in_use(self.volume) {
            self.compare_volumes();
        }
        self.compare_nodes();
    }

    fn compare_volumes(&mut self) {
        let (volume, siblings) = (&self.volume.this, self.context.siblings_of(self.volume));
        let theirs: Vec<_> = siblings
            .iter()
            .map(|it| fields_of_volume(it.spec()))
            .collect();
        let (lacking, other) = differences(&fields_of_volume(self.volume.spec()), &theirs);
        let sources: Vec<_> = siblings.iter().map(|it| &it.this).chain([volume]).collect();
        let peers = || Sentence::list(siblings.iter().map(|it| &it.this));
        if !lacking.is_empty() {
            self.note(
                say!(
                    "{} lacks {}, unlike {}. That this is the cause is a guess.",
                    volume,
                    Sentence::list(&lacking),
                    peers()
                ),
                &sources,
            );
            self.register_again(&lacking);
        }
        if !other.is_empty() {
            self.note(
                say!(
                    "{} differs from {} in {}. That this is the cause is a guess.",
                    volume,
                    peers(),
                    Sentence::list(&other)
                ),
                &sources,
            );
        }
    }

    fn compare_nodes(&mut self) {
        let (node, plugin) = (&self.alloc.node, &self.plugin.this);
        let own = self
            .fingerprint()
            .filter(|_| !self.context.mounts_work(plugin, node));
        let Some((own, Peers { working, .. })) = own.zip(self.context.peers_in(plugin)) else {
            return;
        };
        let (lacking, other) = differences(
            &fields_of_node(own),
            &working
                .iter()
                .map(|(_, it)| fields_of_node(it))
                .collect::<Vec<_>>(),
        );
        let differing: Vec<_> = lacking.into_iter().chain(other).collect();
        if !differing.is_empty() {
            let peers = Sentence::list(working.iter().map(|(it, _)| *it));
            let text = "The node plugin on {} differs in {} from those on {}, where mounts work. That this is the cause is a guess.";
            self.note(
                say!(text, node, Sentence::list(differing), peers),
                &[plugin],
            );
            self.found.cures.push(Remedy::advice(say!(
                "Make the node plugin on {} the same as on the other nodes.",
                node
            )));
        }
    }
}

/// The fields that all others have and it lacks, and those in which two or more agree against it.
fn differences(own: &Fields, others: &[Fields]) -> (Vec<String>, Vec<String>) {
    let Some((first, rest)) = others.split_first() else {
        return Default::default();
    };
    let lacking = first
        .keys()
        .filter(|name| !own.contains_key(*name) && rest.iter().all(|it| it.contains_key(*name)));
    let agreed = first.iter().filter(|(name, value)| {
        !rest.is_empty() && rest.iter().all(|it| it.get(*name) == Some(value))
    });
    let other = agreed.filter_map(|(name, usual)| {
        Some(format!(
            "{name} ({}, not {usual})",
            own.get(name).filter(|it| *it != usual)?
        ))
    });
    (lacking.cloned().collect(), other.collect())
}

fn fields_of_volume(spec: &VolumeSpec) -> Fields {
    let maps = [("context", &spec.context), ("parameter", &spec.parameters)];
    let entries = maps.into_iter().flat_map(|(kind, map)| {
        map.iter()
            .map(move |(key, value)| (format!("{kind} {key}"), value.clone()))
    });
    let flag = |is_set: bool| if is_set { "set" } else { "" };
    fields(
        entries,
        [
            ("fs_type", &spec.fs_type),
            ("mount_flags", flag(spec.has_mount_flags)),
            ("a topology", flag(!spec.topologies.is_empty())),
        ],
    )
}

/// Of a topology only the keys, since the values are meant to differ.
fn fields_of_node(it: &Fingerprint) -> Fields {
    let keys = it
        .topology
        .keys()
        .map(|key| (format!("topology key {key}"), "set".into()));
    fields(
        keys,
        [("driver", &it.driver.name), ("version", &it.driver.version)],
    )
}

fn fields<const N: usize>(
    entries: impl Iterator<Item = (String, String)>,
    plain: [(&str, &str); N],
) -> Fields {
    entries
        .chain(plain.map(|(name, value)| (name.into(), value.into())))
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    fn sibling<'a>(scene: &'a mut Scene, id: &str, context: &str) -> &'a mut Scene {
        scene.writer(id, "n1").volume(id).spec.context = topology(context);
        scene
    }

    #[test]
    fn a_volume_is_held_against_its_siblings() {
        let mut failed = Scene::usual();
        failed
            .fail_mount("a2", "no disk", 99)
            .volume("db")
            .spec
            .context = topology("pool=slow");
        cases!(s = failed, s.findings(Code::MountFailed);
            "it is alone": () => "critical a2 | !guess",
            "it lacks a key": sibling(&mut s, "x", "pool=fast share=/x") => "critical a2 | db lacks context share, unlike x. | guess | Register db again | !differs",
            "not all have it": sibling(sibling(&mut s, "x", "pool=a share=/x"), "y", "pool=b") => "critical a2 | !guess",
            "two agree against it": sibling(sibling(&mut s, "x", "pool=fast"), "y", "pool=fast")
                => "critical a2 | differs from x and y in context pool (slow, not fast) | !Register",
            "they agree with it": sibling(sibling(&mut s, "x", "pool=slow"), "y", "pool=slow") => "critical a2 | !guess",
            "an idle one counts": sibling(&mut s, "x", "share=/x").exit("a3", 999) => "critical a2 | lacks context share",
            "unless one is in use": sibling(sibling(&mut s, "x", "share=/x"), "y", "").exit("a3", 999) => "critical a2 | !guess",
            "it works elsewhere": sibling(&mut s, "x", "share=/x").share("db").scale("db", 2).and("db", "n1") => "critical a2 | !guess",
            "its file system": sibling(&mut s, "x", "").volume("x").spec.fs_type = "xfs".into() => "critical a2 | lacks fs_type",
        );
    }

    #[test]
    fn a_node_is_held_against_those_where_mounts_work() {
        let mut failed = Scene::usual();
        failed
            .fail_mount("a2", "no disk", 99)
            .fingerprint(Role::Node, "n1")
            .topology = topology("rack=1");
        cases!(s = failed, s.findings(Code::MountFailed);
            "none works": () => "critical a2 | !differs",
            "one does": s.writer("x", "n1") => "critical a2 | on n0 differs in topology key rack from those on n1",
            "and so does its own": s.writer("x", "n1").writer("y", "n0") => "critical a2 | !differs",
        );
    }
}
