//! What is set up as it should not be, and which limit is reached.

use super::Inquiry;
use crate::diagnosis::finding::Remedy;
use crate::facts::{AccessMode, Capability, Role};
use crate::text::Sentence;

impl Inquiry<'_, '_> {
    pub(super) fn check_set_up(&mut self) {
        self.check_request();
        self.check_node();
        self.check_controller();
    }

    fn check_request(&mut self) {
        let (volume, request, spec) = (&self.volume.this, self.request, self.volume.spec());
        let fits = |it: &Capability| {
            (request.access_mode == AccessMode::Unset || it.access_mode == request.access_mode)
                && (request.attachment_mode.is_empty()
                    || it.attachment_mode == request.attachment_mode)
        };
        if !spec.capabilities.is_empty() && !spec.capabilities.iter().any(fits) {
            let allowed = Sentence::list(
                spec.capabilities
                    .iter()
                    .map(|it| format!("{} as {}", it.access_mode, it.attachment_mode)),
            );
            let asked = format!("{} as {}", request.access_mode, request.attachment_mode);
            self.note(
                say!(
                    "The job asks for {}, and {} is registered only for {}.",
                    asked,
                    volume,
                    allowed
                ),
                &[volume],
            );
            self.found.cures.push(Remedy::advice(say!(
                "Ask in {} for an access_mode and attachment_mode that {} has.",
                &self.alloc.job,
                volume
            )));
        }
        let held_as = &self.volume.facts.attachment_mode;
        if !held_as.is_empty()
            && !request.attachment_mode.is_empty()
            && *held_as != request.attachment_mode
        {
            self.note(
                say!(
                    "{} is claimed as {}, and the job asks for {}.",
                    volume,
                    held_as,
                    &request.attachment_mode
                ),
                &[volume],
            );
        }
        if spec.external_id.is_empty() {
            self.note(
                say!(
                    "{} has no external ID, so the driver is given its Nomad ID.",
                    volume
                ),
                &[volume],
            );
        }
    }

    fn check_node(&mut self) {
        let (node, plugin, volume) = (&self.alloc.node, &self.plugin.this, &self.volume.this);
        let Some(own) = self.fingerprint() else {
            return;
        };
        let held = self
            .context
            .state
            .nodes
            .get(node)
            .map(|it| self.context.state.volumes.pick(&it.volumes))
            .unwrap_or_default();
        let others = held
            .iter()
            .filter(|it| it.plugin == *plugin && !self.alloc.volumes.contains(&it.this));
        let attached: Vec<_> = others.map(|it| &it.this).collect();
        let asked = self
            .context
            .wants_of(self.alloc)
            .iter()
            .filter(|(it, _)| it.plugin == *plugin)
            .count();
        if let Some(most) = own
            .max_volumes
            .filter(|most| attached.len() + asked > *most)
        {
            let text = "{} already has {} of the {} volumes that {} allows there, and the allocation asks for {}.";
            self.note(
                say!(text, node, attached.len(), most, plugin, asked),
                &[&attached[..], &[plugin]].concat(),
            );
            self.found.cures.push(Remedy::advice(say!(
                "Add a node, or move a consumer off {}.",
                node
            )));
            self.found.are_certain = true;
        }
        if !self
            .context
            .index
            .facts
            .cluster
            .reaches(&own.topology, self.volume.spec())
        {
            self.note(
                say!(
                    "The topology of {} is not one that {} can be reached from.",
                    node,
                    volume
                ),
                &[plugin, volume],
            );
        }
        let id = &own.driver.node_id;
        let mut namesakes = self
            .context
            .peers_in(plugin)
            .and_then(|it| it.called.get(id))
            .into_iter()
            .flatten()
            .copied();
        if let Some(twin) = namesakes
            .find(|it| *it != node)
            .filter(|_| !id.is_empty() && self.plugin.detaches == Some(true))
        {
            self.note(
                say!(
                    "{} and {} both call themselves {} to the driver, so a disk can go to the wrong one.",
                    node,
                    twin,
                    id
                ),
                &[plugin, node, twin],
            );
            self.found.cures.push(Remedy::advice(say!(
                "Give the node plugin of {} a node ID of its own on each node.",
                plugin
            )));
        }
    }

    fn check_controller(&mut self) {
        let (node, plugin) = (&self.alloc.node, &self.plugin.this);
        let Some(own) = self.fingerprint().map(|it| &it.driver) else {
            return;
        };
        let mut controllers = self.fingerprints(Role::Controller).into_iter().flatten();
        if own.offers_controller && !self.plugin.controllers.required {
            let text = "A guess: the driver of {} has a controller service and no job runs it, so nothing attached the disk. Shared file systems need none.";
            self.note(say!(text, plugin), &[plugin]);
        }
        let differs = |a: &str, b: &str| !a.is_empty() && !b.is_empty() && a != b;
        if let Some((_, it)) = controllers.find(|(_, it)| {
            differs(&it.driver.name, &own.name) || differs(&it.driver.version, &own.version)
        }) {
            let text = "The controller of {} is {} {}, and its node plugin on {} is {} {}.";
            self.note(
                say!(
                    text,
                    plugin,
                    &it.driver.name,
                    &it.driver.version,
                    node,
                    &own.name,
                    &own.version
                ),
                &[plugin],
            );
        }
    }
}

#[cfg(test)]
mod tests {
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
        cases!(s = Scene::with_controller().fail_mount("a2", "no disk", 99), s.findings(Code::MountFailed);
            "all is in order": ask(&mut s, AccessMode::SingleNodeWriter, "file-system")
                => "critical a2 | !registered only | !claimed as | !external ID | !already has | !topology | !themselves | !guess | !The controller of",
            "another access mode": ask(&mut s, AccessMode::MultiNodeMultiWriter, "file-system") => "critical a2 | registered only for single-node-writer as file-system | Ask in db",
            "another attachment": s.with(|s| ask(s, AccessMode::SingleNodeWriter, "block-device")).volume("db").attachment_mode = "file-system".into()
                => "critical a2 | registered only | claimed as file-system",
            "no external ID": s.volume("db").spec.external_id.clear() => "critical a2 | has no external ID",
            "below the limit": s.writer("x", "n0").limit("n0", 2) => "critical a2 | !already has",
            "at it": s.writer("x", "n0").limit("n0", 1) => "critical a2 | already has 1 of the 1 volumes | move a consumer off n0",
            "its volumes take it past it": s.writer("x", "n0").limit("n0", 2).with(second).fail_mount("a2", "code = ResourceExhausted", 99)
                => "critical a2 | n0 already has 1 of the 2 volumes that disk allows there, and the allocation asks for 2. | !guess",
            "out of reach": s.volume("db").spec.topologies = vec![topology("zone=a")] => "critical a2 | topology of n0",
            "one node ID twice": s.with(twins) => "critical a2 | n0 and n1 both call themselves i-1",
            "which nothing uses": s.with(twins).fingerprint(Role::Controller, "n1").attaches = Some(false) => "critical a2 | !themselves",
            "two versions": [(Role::Node, "n0", "1"), (Role::Controller, "n1", "2")].map(|(role, on, version)| driver(&mut s, role, on).version = version.into())
                => "critical a2 | The controller of disk is",
            "its controller runs": driver(&mut s, Role::Node, "n0").offers_controller = true => "critical a2 | !guess",
        );
        cases!(s = Scene::usual().fail_mount("a2", "no disk", 99), s.findings(Code::MountFailed);
            "none does": driver(&mut s, Role::Node, "n0").offers_controller = true => "critical a2 | A guess: the driver of disk has a controller service",
        );
    }
}
