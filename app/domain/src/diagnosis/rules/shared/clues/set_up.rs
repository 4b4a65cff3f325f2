//! Clues from settings that do not fit together, and from limits that are reached.

use super::attempt::{Clues, MountAttempt};
use super::peers::peers_of;
use crate::diagnosis::rules::shared::waits::requested_volumes;
use crate::facts::{AccessMode, Capability, Fingerprint, VolumeRequest};
use crate::state::VolumeReport;
use crate::text::Sentence;

pub(super) fn check(attempt: &MountAttempt, clues: &mut Clues) {
    check_capabilities(attempt, clues);
    check_attachment_mode(attempt, clues);
    check_external_id(attempt.volume, clues);
    if let Some(node_plugin) = attempt.node_fingerprint() {
        check_volume_limit(attempt, node_plugin, clues);
        check_topology(attempt, node_plugin, clues);
        check_driver_node_id(attempt, node_plugin, clues);
        check_controller(attempt, node_plugin, clues);
    }
}

fn check_capabilities(attempt: &MountAttempt, clues: &mut Clues) {
    let (volume, request) = (&attempt.volume.this, attempt.request);
    let capabilities = &attempt.volume.spec().capabilities;
    if capabilities.is_empty() || capabilities.iter().any(|it| satisfies(it, request)) {
        return;
    }
    let allowed = capabilities
        .iter()
        .map(|it| format!("{} as {}", it.access_mode, it.attachment_mode));
    let asked = format!("{} as {}", request.access_mode, request.attachment_mode);
    let text = "The job asks for {}, and {} is registered only for {}.";
    clues.note(
        say!(text, asked, volume, Sentence::list(allowed)),
        &[volume],
    );
    let text = "Ask in {} for an access_mode and attachment_mode that {} has.";
    clues.advise(say!(text, &attempt.alloc.job, volume));
}

fn satisfies(capability: &Capability, request: &VolumeRequest) -> bool {
    let access_fits =
        request.access_mode == AccessMode::Unset || capability.access_mode == request.access_mode;
    let attachment_fits =
        request.attachment_mode.is_empty() || capability.attachment_mode == request.attachment_mode;
    access_fits && attachment_fits
}

fn check_attachment_mode(attempt: &MountAttempt, clues: &mut Clues) {
    let volume = &attempt.volume.this;
    let claimed_as = &attempt.volume.facts.attachment_mode;
    let asked = &attempt.request.attachment_mode;
    if are_known_to_differ(claimed_as, asked) {
        let text = "{} is claimed as {}, and the job asks for {}.";
        clues.note(say!(text, volume, claimed_as, asked), &[volume]);
    }
}

fn check_external_id(volume: &VolumeReport, clues: &mut Clues) {
    if volume.spec().external_id.is_empty() {
        let text = "{} has no external ID, so the driver is given its Nomad ID.";
        clues.note(say!(text, &volume.this), &[&volume.this]);
    }
}

fn check_volume_limit(attempt: &MountAttempt, node_plugin: &Fingerprint, clues: &mut Clues) {
    let Some(limit) = node_plugin.max_volumes else {
        return;
    };
    let (state, alloc, plugin) = (attempt.context.state, attempt.alloc, &attempt.plugin.this);
    let mut attached = Vec::new();
    if let Some(node) = state.nodes.get(&alloc.node) {
        for volume in state.volumes.pick(&node.volumes) {
            if volume.plugin == *plugin && !alloc.volumes.contains(&volume.this) {
                attached.push(&volume.this);
            }
        }
    }
    let asked = requested_volumes(attempt.context, alloc)
        .iter()
        .filter(|(volume, _)| volume.plugin == *plugin)
        .count();
    if attached.len() + asked <= limit {
        return;
    }
    let text =
        "{} already has {} of the {} volumes that {} allows there, and the allocation asks for {}.";
    let text = say!(text, &alloc.node, attached.len(), limit, plugin, asked);
    let mut sources = attached;
    sources.push(plugin);
    clues.note(text, &sources);
    clues.advise(say!("Add a node, or move a consumer off {}.", &alloc.node));
    clues.are_certain = true;
}

fn check_topology(attempt: &MountAttempt, node_plugin: &Fingerprint, clues: &mut Clues) {
    let cluster = &attempt.context.index.facts.cluster;
    if !cluster.reaches(&node_plugin.topology, attempt.volume.spec()) {
        let (plugin, volume) = (&attempt.plugin.this, &attempt.volume.this);
        let text = "The topology of {} is not one that {} can be reached from.";
        clues.note(say!(text, &attempt.alloc.node, volume), &[plugin, volume]);
    }
}

/// A controller attaches a disk to a node by the ID that the node plugin reports, so no two nodes may share that ID.
fn check_driver_node_id(attempt: &MountAttempt, node_plugin: &Fingerprint, clues: &mut Clues) {
    let (node, plugin) = (&attempt.alloc.node, &attempt.plugin.this);
    let id = &node_plugin.driver.node_id;
    if id.is_empty() || attempt.plugin.detaches != Some(true) {
        return;
    }
    if let Some(peers) = peers_of(attempt.context, plugin)
        && let Some(nodes) = peers.nodes_by_driver_id.get(id)
        && let Some(&other) = nodes.iter().find(|it| **it != node)
    {
        let text =
            "{} and {} both call themselves {} to the driver, so a disk can go to the wrong one.";
        clues.note(say!(text, node, other, id), &[plugin, node, other]);
        let text = "Give the node plugin of {} a node ID of its own on each node.";
        clues.advise(say!(text, plugin));
    }
}

fn check_controller(attempt: &MountAttempt, node_plugin: &Fingerprint, clues: &mut Clues) {
    let (node, plugin) = (&attempt.alloc.node, &attempt.plugin.this);
    let own = &node_plugin.driver;
    if own.offers_controller && !attempt.plugin.controllers.required {
        let text = "A guess: the driver of {} has a controller service and no job runs it, so nothing attached the disk. Shared file systems need none.";
        clues.note(say!(text, plugin), &[plugin]);
    }
    let Some(detail) = attempt.context.plugin_detail(plugin) else {
        return;
    };
    let mismatch = detail.controllers.values().map(|it| &it.driver).find(|it| {
        are_known_to_differ(&it.name, &own.name) || are_known_to_differ(&it.version, &own.version)
    });
    if let Some(other) = mismatch {
        let text = "The controller of {} is {} {}, and its node plugin on {} is {} {}.";
        let text = say!(
            text,
            plugin,
            &other.name,
            &other.version,
            node,
            &own.name,
            &own.version
        );
        clues.note(text, &[plugin]);
    }
}

/// An empty value is one that Nomad was not told.
fn are_known_to_differ(a: &str, b: &str) -> bool {
    !a.is_empty() && !b.is_empty() && a != b
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    fn driver<'a>(scene: &'a mut Scene, role: Role, node: &str) -> &'a mut Driver {
        &mut scene.fingerprint(role, node).driver
    }

    #[test]
    fn a_failed_mount_is_held_against_every_field_that_could_break_it() {
        let ask = |s: &mut Scene, access_mode, attachment: &str| {
            let request = &mut s.group("db").volumes[0];
            (request.access_mode, request.attachment_mode) = (access_mode, attachment.into());
            s.alloc("a2").group = Some(s.group("db").clone().into());
        };
        let second = |s: &mut Scene| {
            s.consumer("logs", AccessMode::SingleNodeWriter)
                .purge("logs");
            s.group("db").volumes.push(VolumeRequest {
                source: "logs".into(),
                ..Default::default()
            });
            s.alloc("a2").group = Some(s.group("db").clone().into());
        };
        let twins = |s: &mut Scene| {
            ["n0", "n1"]
                .into_iter()
                .for_each(|node| driver(s, Role::Node, node).node_id = "i-1".into())
        };
        cases!(s = Scene::with_controller().fail_mount("a2", "no disk", 99), describe_findings(&s, Code::MountFailed);
            "all is in order": ask(&mut s, AccessMode::SingleNodeWriter, "file-system")
                => "critical a2 | evidence [1]",
            "another access mode": ask(&mut s, AccessMode::MultiNodeMultiWriter, "file-system") => "critical a2 | registered only for single-node-writer as file-system | Ask in db",
            "another attachment": s.with(|s| ask(s, AccessMode::SingleNodeWriter, "block-device")).volume("db").attachment_mode = "file-system".into()
                => "critical a2 | registered only | claimed as file-system",
            "no external ID": s.volume("db").spec.external_id.clear() => "critical a2 | has no external ID",
            "below the limit": s.writer("x", "n0").limit("n0", 2) => "critical a2 | evidence [1]",
            "at it": s.writer("x", "n0").limit("n0", 1) => "critical a2 | already has 1 of the 1 volumes | move a consumer off n0",
            "its volumes take it past it": s.writer("x", "n0").limit("n0", 2).with(second).fail_mount("a2", "code = ResourceExhausted", 99)
                => "critical a2 | n0 already has 1 of the 2 volumes that disk allows there, and the allocation asks for 2. | evidence [2]",
            "out of reach": s.volume("db").spec.topologies = vec![topology("zone=a")] => "critical a2 | topology of n0",
            "one node ID twice": s.with(twins) => "critical a2 | n0 and n1 both call themselves i-1",
            "which nothing uses": s.with(twins).fingerprint(Role::Controller, "n1").attaches = Some(false) => "critical a2 | evidence [1]",
            "two versions": [(Role::Node, "n0", "1"), (Role::Controller, "n1", "2")].map(|(role, on, version)| driver(&mut s, role, on).version = version.into())
                => "critical a2 | The controller of disk is",
            "its controller runs": driver(&mut s, Role::Node, "n0").offers_controller = true => "critical a2 | evidence [1]",
        );
        cases!(s = Scene::usual().fail_mount("a2", "no disk", 99), describe_findings(&s, Code::MountFailed);
            "none does": driver(&mut s, Role::Node, "n0").offers_controller = true => "critical a2 | A guess: the driver of disk has a controller service",
        );
    }
}
