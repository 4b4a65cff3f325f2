//! Clues from how the volume and the node of a failed mount differ from those that work.

use std::collections::BTreeMap;

use super::attempt::{Clues, MountAttempt};
use super::peers::{is_in_use, mounts_work, peers_of};
use crate::diagnosis::context::Context;
use crate::diagnosis::remedy::Remedy;
use crate::facts::{Fingerprint, VolumeSpec};
use crate::names::Ref;
use crate::state::VolumeReport;
use crate::text::Sentence;

/// The settings of a volume or a node plugin, by the names that a sentence gives them. None is empty.
type Fields = BTreeMap<String, String>;

pub(super) fn check(attempt: &MountAttempt, clues: &mut Clues) {
    // A volume that works on another node is not to blame.
    if !is_in_use(attempt.volume) {
        compare_volumes(attempt, clues);
    }
    compare_nodes(attempt, clues);
}

fn compare_volumes(attempt: &MountAttempt, clues: &mut Clues) {
    let volume = &attempt.volume.this;
    let siblings = siblings_of(attempt.context, attempt.volume);
    let own = fields_of_volume(attempt.volume.spec());
    let theirs: Vec<_> = siblings
        .iter()
        .map(|it| fields_of_volume(it.spec()))
        .collect();
    let mut sources: Vec<_> = siblings.iter().map(|it| &it.this).collect();
    let names = Sentence::list(sources.clone());
    sources.push(volume);

    let missing = missing_fields(&own, &theirs);
    if !missing.is_empty() {
        let text = "{} lacks {}, unlike {}. That this is the cause is a guess.";
        clues.note(
            say!(text, volume, Sentence::list(&missing), names.clone()),
            &sources,
        );
        clues.remedies.extend(register_again(volume, &missing));
    }
    let unusual = unusual_fields(&own, &theirs);
    if !unusual.is_empty() {
        let text = "{} differs from {} in {}. That this is the cause is a guess.";
        clues.note(
            say!(text, volume, names, Sentence::list(&unusual)),
            &sources,
        );
    }
}

/// The other volumes of the plugin that are in use. If none is in use, those that are idle.
fn siblings_of<'a>(context: &Context<'a>, volume: &VolumeReport) -> Vec<&'a VolumeReport> {
    let Some(peers) = peers_of(context, &volume.plugin) else {
        return Vec::new();
    };
    let others = peers
        .volumes
        .iter()
        .copied()
        .filter(|it| it.this != volume.this);
    let (used, idle): (Vec<_>, Vec<_>) = others.partition(|it| is_in_use(it));
    if used.is_empty() { idle } else { used }
}

/// The steps that add the missing fields to a registered volume.
fn register_again(volume: &Ref, missing: &[String]) -> Vec<Remedy> {
    let mut steps = Vec::new();
    if missing
        .iter()
        .any(|field| field.starts_with("parameter ") || field == "a topology")
    {
        let text = "Nomad changes no parameter or topology of a volume that it has. So stop its jobs, and deregister {}.";
        steps.push(Remedy::nomad(
            say!(text, volume),
            "volume deregister",
            volume,
        ));
    }
    let text = "Register {} again from its file, with what it lacks. Include its secrets, or they are erased.";
    steps.push(Remedy::nomad_on_file(
        say!(text, volume),
        "volume register",
        volume,
    ));
    steps
}

fn compare_nodes(attempt: &MountAttempt, clues: &mut Clues) {
    let (node, plugin) = (&attempt.alloc.node, &attempt.plugin.this);
    // A node on which other mounts work is not to blame.
    if mounts_work(attempt.context, plugin, node) {
        return;
    }
    let (Some(fingerprint), Some(peers)) = (
        attempt.node_fingerprint(),
        peers_of(attempt.context, plugin),
    ) else {
        return;
    };
    let working = &peers.working_nodes;
    let own = fields_of_node(fingerprint);
    let theirs: Vec<_> = working.iter().map(|(_, it)| fields_of_node(it)).collect();
    let mut differing = missing_fields(&own, &theirs);
    differing.extend(unusual_fields(&own, &theirs));
    if differing.is_empty() {
        return;
    }
    let names = Sentence::list(working.iter().map(|(node, _)| *node));
    let text = "The node plugin on {} differs in {} from those on {}, where mounts work. That this is the cause is a guess.";
    clues.note(
        say!(text, node, Sentence::list(differing), names),
        &[plugin],
    );
    clues.advise(say!(
        "Make the node plugin on {} the same as on the other nodes.",
        node
    ));
}

/// The names of the fields that all the others have and `own` lacks.
fn missing_fields(own: &Fields, others: &[Fields]) -> Vec<String> {
    let Some(first) = others.first() else {
        return Vec::new();
    };
    first
        .keys()
        .filter(|name| !own.contains_key(*name) && others.iter().all(|it| it.contains_key(*name)))
        .cloned()
        .collect()
}

/// The fields in which two or more others all agree and `own` differs, each with both values.
fn unusual_fields(own: &Fields, others: &[Fields]) -> Vec<String> {
    let mut unusual = Vec::new();
    if others.len() < 2 {
        return unusual;
    }
    for (name, usual) in &others[0] {
        if let Some(value) = own.get(name)
            && value != usual
            && others.iter().all(|it| it.get(name) == Some(usual))
        {
            unusual.push(format!("{name} ({value}, not {usual})"));
        }
    }
    unusual
}

fn fields_of_volume(spec: &VolumeSpec) -> Fields {
    let mut fields = Fields::new();
    for (key, value) in &spec.context {
        fields.insert(format!("context {key}"), value.clone());
    }
    for (key, value) in &spec.parameters {
        fields.insert(format!("parameter {key}"), value.clone());
    }
    fields.insert("fs_type".into(), spec.fs_type.to_string());
    if spec.has_mount_flags {
        fields.insert("mount_flags".into(), "set".into());
    }
    if !spec.topologies.is_empty() {
        fields.insert("a topology".into(), "set".into());
    }
    fields.retain(|_, value| !value.is_empty());
    fields
}

fn fields_of_node(fingerprint: &Fingerprint) -> Fields {
    let mut fields = Fields::new();
    // The values of a topology are meant to differ between nodes, so only its keys are compared.
    for key in fingerprint.topology.keys() {
        fields.insert(format!("topology key {key}"), "set".into());
    }
    fields.insert("driver".into(), fingerprint.driver.name.to_string());
    fields.insert("version".into(), fingerprint.driver.version.to_string());
    fields.retain(|_, value| !value.is_empty());
    fields
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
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
        cases!(s = failed, describe_findings(&s, Code::MountFailed);
            "it is alone": () => "critical a2 | evidence [1]",
            "it lacks a key": sibling(&mut s, "x", "pool=fast share=/x") => "critical a2 | db lacks context share, unlike x. | guess | Register db again \
                    | evidence [2]",
            "not all have it": sibling(sibling(&mut s, "x", "pool=a share=/x"), "y", "pool=b") => "critical a2 | evidence [1]",
            "two agree against it": sibling(sibling(&mut s, "x", "pool=fast"), "y", "pool=fast")
                => "critical a2 | differs from x and y in context pool (slow, not fast) | steps [alloc logs, alloc logs, evaluate-job]",
            "they agree with it": sibling(sibling(&mut s, "x", "pool=slow"), "y", "pool=slow") => "critical a2 | evidence [1]",
            "an idle one counts": sibling(&mut s, "x", "share=/x").exit("a3", 999) => "critical a2 | lacks context share",
            "unless one is in use": sibling(sibling(&mut s, "x", "share=/x"), "y", "").exit("a3", 999) => "critical a2 | evidence [1]",
            "it works elsewhere": sibling(&mut s, "x", "share=/x").share("db").scale("db", 2).and_place("db", "n1") => "critical a2 | evidence [1]",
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
        cases!(s = failed, describe_findings(&s, Code::MountFailed);
            "none works": () => "critical a2 | evidence [1]",
            "one does": s.writer("x", "n1") => "critical a2 | on n0 differs in topology key rack from those on n1",
            "and so does its own": s.writer("x", "n1").writer("y", "n0") => "critical a2 | evidence [1]",
        );
    }
}
