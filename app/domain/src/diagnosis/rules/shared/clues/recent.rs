//! What happened to the volume, the node and the plugin just before.

use jiff::{SignedDuration, Timestamp};

use super::Inquiry;
use crate::diagnosis::finding::Evidence;
use crate::diagnosis::rules::shared::mount_errors::{Stage, is_about_reaching_the_plugin};
use crate::facts::{NodeEventKind, Role};
use crate::names::Ref;
use crate::text::Sentence;

const LATELY: SignedDuration = SignedDuration::from_mins(2);

impl Inquiry<'_, '_> {
    pub(super) fn look_back(&mut self) {
        self.at_the_plugin();
        self.at_the_node();
        self.at_the_volume();
    }

    fn is_recent(&self, at: Timestamp) -> bool {
        self.at.duration_since(at).abs() <= LATELY
    }

    fn note_at(&mut self, at: Timestamp, text: Sentence, sources: &[&Ref]) {
        self.add(
            Evidence::new(text)
                .at(at)
                .drawn_from(sources.iter().copied()),
        );
    }

    /// A restart explains only a call that got no answer, and only of the part that was called.
    fn at_the_plugin(&mut self) {
        let failure = self
            .alloc
            .facts
            .mount_failure()
            .filter(|it| is_about_reaching_the_plugin(&it.message));
        let Some(role) = failure.and_then(|it| Stage::of(it).role()) else {
            return;
        };
        let (plugin, node) = (self.plugin, &self.alloc.node);
        let called = plugin
            .role(role)
            .serving()
            .filter(|it| role == Role::Controller || it.node() == node);
        let started = called
            .filter_map(|it| Some((it.since.filter(|at| self.is_recent(*at))?, it.node())))
            .max();
        let Some((at, node)) = started else { return };
        let when = if at <= self.at {
            "had only just started"
        } else {
            "has been restarted since"
        };
        self.note_at(
            at,
            say!(
                "The {} plugin of {} on {} {}.",
                role.to_string(),
                &plugin.this,
                node,
                when
            ),
            &[&plugin.this],
        );
    }

    fn at_the_node(&mut self) {
        let Some(node) = self.context.state.nodes.get(&self.alloc.node) else {
            return;
        };
        let id = &*self.volume.this.id;
        let recent: Vec<_> = node
            .events
            .iter()
            .filter(|event| self.is_recent(event.at))
            .collect();
        if let Some(drain) = recent
            .iter()
            .rfind(|event| event.kind == NodeEventKind::DrainStarted)
        {
            self.note_at(
                drain.at,
                say!("A drain of {} began.", &node.this),
                &[&node.this],
            );
        }
        let of_others = || {
            recent
                .iter()
                .filter(|it| it.kind == NodeEventKind::Mount && it.volume.as_deref() != Some(id))
        };
        if let Some(failed) = of_others()
            .next_back()
            .filter(|_| of_others().all(|it| it.error.is_some()))
        {
            self.note_at(
                failed.at,
                say!(
                    "Mounts of other volumes failed on {} too, so suspect the node.",
                    &node.this
                ),
                &[&node.this],
            );
        }
        let unmount = recent
            .iter()
            .rfind(|event| event.is_unmount_of(id) && event.at < self.at);
        if let Some(event) = unmount.filter(|_| {
            !self
                .context
                .index
                .has_namesake_on(&self.volume.spec().key, &self.alloc.facts.node)
        }) {
            let text = say!(
                "{} had just {} {} for an earlier allocation.",
                &node.this,
                if event.error.is_some() {
                    "failed to unmount"
                } else {
                    "unmounted"
                },
                &self.volume.this
            );
            self.add(
                Evidence::new(text)
                    .at(event.at)
                    .quoting(&node.this, event.error.as_ref())
                    .drawn_from([&node.this, &self.volume.this]),
            );
        }
    }

    fn at_the_volume(&mut self) {
        let (volume, here) = (self.volume, &self.alloc.node);
        // Where no controller attaches disks, none stays attached, and no detach is waited for.
        let attaches = self.plugin.detaches != Some(false);
        let releases = volume
            .unproven_releases
            .iter()
            .filter(|it| attaches && it.node.as_ref() != Some(here));
        if let Some(release) = releases.max_by_key(|it| it.released_at) {
            let node = release
                .node
                .as_ref()
                .map_or("another node".into(), Sentence::from);
            self.note_at(
                release.released_at,
                say!(
                    "A claim on {} went without an unmount, so the disk may still be attached to {}.",
                    &volume.this,
                    node
                ),
                &[&volume.this],
            );
        }
        let before = self
            .context
            .index
            .attempts(&self.alloc.facts)
            .find(|it| it.got_its_volumes());
        let Some(before) = before.filter(|it| it.node_ref() != *here) else {
            return;
        };
        let (there, ended_at) = (before.node_ref(), self.context.index.changed_at(before));
        let mut unmounts = self
            .context
            .state
            .nodes
            .get(&there)
            .into_iter()
            .flat_map(|it| &it.failed_unmounts);
        if let Some(failed) = unmounts.find(|it| it.volume == volume.this) {
            self.note_at(
                failed.last_at,
                say!(
                    "Unmounting {} failed on {}, which may still have the disk.",
                    &volume.this,
                    &there
                ),
                &[&volume.this, &there],
            );
        } else if attaches && self.is_recent(ended_at) {
            self.note_at(
                ended_at,
                say!(
                    "{} was in use on {} until just before, and a detach takes time.",
                    &volume.this,
                    &there
                ),
                &[],
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn what_happened_within_two_minutes_is_put_beside_it() {
        cases!(s = Scene::with_controller().fail_mount("a2", "no disk", 200), s.findings(Code::MountFailed);
            "long before": s.event("a0", "Started", 321).event("a1", "Started", 210) => "critical a2 | !just started | !restarted",
            "it answered all the same": s.event("a0", "Started", 320).event("a3", "Started", 320) => "critical a2 | !just started",
            "the node plugin started": s.event("a0", "Started", 320).event("a3", "Started", 320).fail_mount("a2", "code = Unavailable", 200)
                => "critical a2 | node plugin of disk on n0 had only just started | !controller plugin",
            "the controller, after it": s.event("a3", "Started", 150).fail_mount("a2", "controller publish: code = Unavailable", 200) => "critical a2 | controller plugin of disk on n1 has been restarted since",
            "a drain": s.node_event("n0", NodeEventKind::DrainStarted, "", 210) => "critical a2 | A drain of n0 began",
            "others fail": s.node_event("n0", NodeEventKind::Mount, "x: no", 210) => "critical a2 | suspect the node",
            "one works": s.node_event("n0", NodeEventKind::Mount, "x: no", 210).node_event("n0", NodeEventKind::Mount, "y", 205) => "critical a2 | !suspect",
            "only its own failed": s.node_event("n0", NodeEventKind::Mount, "db: no", 200) => "critical a2 | !suspect",
            "an unmount": s.unmount("n0", "db", 210) => "critical a2 | n0 had just unmounted db",
            "or a namesake's": s.unmount("n0", "db", 210).asker("covert", "db").and("covert", "n0") => "critical a2 | !had just",
            "its own clean-up": s.unmount("n0", "db", 199) => "critical a2 | !had just",
        );
        let mut moved = Scene::with_controller();
        moved
            .event("a2", "Started", 8_000)
            .replace("a2", "n1")
            .fail_mount("a4", "no disk", 200);
        cases!(s = moved, s.findings(Code::MountFailed);
            "it has just moved": s.exit("a2", 210) => "critical a4 | in use on n0 until just before",
            "nothing is ever attached": s.exit("a2", 210).fingerprint(Role::Controller, "n1").attaches = Some(false) => "critical a4 | !in use on",
            "long ago": s.exit("a2", 999) => "critical a4 | !in use on",
            "with a failed unmount": s.exit("a2", 999).unmount("n0", "db: busy", 990) => "critical a4 | Unmounting db failed on n0",
        );
    }
}
