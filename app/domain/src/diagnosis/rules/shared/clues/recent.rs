//! Clues from what happened to the plugin, the node and the volume around the time of a failed mount.

use super::attempt::{Clues, MountAttempt};
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::rules::shared::mount_errors::{Stage, is_about_reaching_the_plugin};
use crate::facts::{NodeEvent, NodeEventKind, Role};
use crate::names::Ref;
use crate::state::PluginReport;
use crate::text::Sentence;

pub(super) fn check(attempt: &MountAttempt, clues: &mut Clues) {
    check_plugin_restart(attempt, clues);
    if let Some(node) = attempt.context.state.nodes.get(&attempt.alloc.node) {
        let events: Vec<_> = node
            .events
            .iter()
            .filter(|it| attempt.is_near(it.at))
            .collect();
        check_drain(&node.this, &events, clues);
        check_other_mounts(attempt, &node.this, &events, clues);
        check_unmount(attempt, &node.this, &events, clues);
    }
    check_unproven_release(attempt, clues);
    check_previous_node(attempt, clues);
}

/// A restart explains only a call that got no answer, and only if the instance that was called is the one that restarted.
fn check_plugin_restart(attempt: &MountAttempt, clues: &mut Clues) {
    let Some(failure) = attempt.alloc.facts.mount_failure() else {
        return;
    };
    let Some(role) = Stage::of(failure).role() else {
        return;
    };
    if !is_about_reaching_the_plugin(&failure.message) {
        return;
    }
    let mut starts = Vec::new();
    for instance in attempt.plugin.role(role).serving() {
        let may_have_been_called =
            role == Role::Controller || *instance.node() == attempt.alloc.node;
        if may_have_been_called
            && let Some(at) = instance.since
            && attempt.is_near(at)
        {
            starts.push((at, instance.node()));
        }
    }
    let Some((at, node)) = starts.into_iter().max() else {
        return;
    };
    let when = if at <= attempt.at {
        "had only just started"
    } else {
        "has been restarted since"
    };
    let plugin = &attempt.plugin.this;
    let text = "The {} plugin of {} on {} {}.";
    clues.note_at(
        at,
        say!(text, role.to_string(), plugin, node, when),
        &[plugin],
    );
}

fn check_drain(node: &Ref, events: &[&NodeEvent], clues: &mut Clues) {
    if let Some(drain) = events
        .iter()
        .rfind(|it| it.kind == NodeEventKind::DrainStarted)
    {
        clues.note_at(drain.at, say!("A drain of {} began.", node), &[node]);
    }
}

fn check_other_mounts(
    attempt: &MountAttempt,
    node: &Ref,
    events: &[&NodeEvent],
    clues: &mut Clues,
) {
    let id = &*attempt.volume.this.id;
    let others: Vec<_> = events
        .iter()
        .filter(|it| it.kind == NodeEventKind::Mount && it.volume.as_deref() != Some(id))
        .collect();
    if let Some(last) = others.last()
        && others.iter().all(|it| it.error.is_some())
    {
        let text = "Mounts of other volumes failed on {} too, so suspect the node.";
        clues.note_at(last.at, say!(text, node), &[node]);
    }
}

fn check_unmount(attempt: &MountAttempt, node: &Ref, events: &[&NodeEvent], clues: &mut Clues) {
    let volume = &attempt.volume.this;
    let Some(unmount) = events
        .iter()
        .rfind(|it| it.is_unmount_of(&volume.id) && it.at < attempt.at)
    else {
        return;
    };
    // A node event names no namespace, so it could be about a volume with the same ID in another one.
    let key = &attempt.volume.spec().key;
    if attempt
        .context
        .index
        .has_namesake_on(key, &attempt.alloc.facts.node)
    {
        return;
    }
    let verb = match unmount.error {
        Some(_) => "failed to unmount",
        None => "unmounted",
    };
    let text = "{} had just {} {} for an earlier allocation.";
    let clue = Evidence::new(say!(text, node, verb, volume))
        .at(unmount.at)
        .quoting(node, unmount.error.as_ref())
        .sourced_from([node, volume]);
    clues.add(clue);
}

/// Where no controller attaches disks, no disk stays attached, and there is no detach to wait for.
fn may_attach(plugin: &PluginReport) -> bool {
    plugin.detaches != Some(false)
}

fn check_unproven_release(attempt: &MountAttempt, clues: &mut Clues) {
    if !may_attach(attempt.plugin) {
        return;
    }
    let volume = attempt.volume;
    let elsewhere = volume
        .unproven_releases
        .iter()
        .filter(|it| it.node.as_ref() != Some(&attempt.alloc.node));
    let Some(release) = elsewhere.max_by_key(|it| it.released_at) else {
        return;
    };
    let node = match &release.node {
        Some(node) => Sentence::from(node),
        None => "another node".into(),
    };
    let text = "A claim on {} went without an unmount, so the disk may still be attached to {}.";
    clues.note_at(
        release.released_at,
        say!(text, &volume.this, node),
        &[&volume.this],
    );
}

/// If the volume has just moved, the node that it came from may still have the disk.
fn check_previous_node(attempt: &MountAttempt, clues: &mut Clues) {
    let (index, volume) = (attempt.context.index, &attempt.volume.this);
    let Some(previous) = index
        .attempts(&attempt.alloc.facts)
        .find(|it| it.got_its_volumes())
    else {
        return;
    };
    let node = previous.node_ref();
    if node == attempt.alloc.node {
        return;
    }
    let ended_at = index.changed_at(previous);
    if let Some(report) = attempt.context.state.nodes.get(&node)
        && let Some(failed) = report
            .failed_unmounts
            .iter()
            .find(|it| it.volume == *volume)
    {
        let text = "Unmounting {} failed on {}, which may still have the disk.";
        clues.note_at(failed.last_at, say!(text, volume, &node), &[volume, &node]);
    } else if may_attach(attempt.plugin) && attempt.is_near(ended_at) {
        let text = "{} was in use on {} until just before, and a detach takes time.";
        clues.note_at(ended_at, say!(text, volume, &node), &[]);
    }
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn what_happened_within_two_minutes_is_put_beside_it() {
        cases!(s = Scene::with_controller().fail_mount("a2", "no disk", 200), describe_findings(&s, Code::MountFailed);
            "long before": s.event("a0", "Started", 321).event("a1", "Started", 210) => "critical a2 | evidence [1]",
            "it answered all the same": s.event("a0", "Started", 320).event("a3", "Started", 320) => "critical a2 | evidence [1]",
            "the node plugin started": s.event("a0", "Started", 320).event("a3", "Started", 320).fail_mount("a2", "code = Unavailable", 200)
                => "critical a2 | node plugin of disk on n0 had only just started | evidence [3]",
            "the controller, after it": s.event("a3", "Started", 150).fail_mount("a2", "controller publish: code = Unavailable", 200) => "critical a2 | controller plugin of disk on n1 has been restarted since",
            "a drain": s.node_event("n0", NodeEventKind::DrainStarted, "", 210) => "critical a2 | A drain of n0 began",
            "others fail": s.node_event("n0", NodeEventKind::Mount, "x: no", 210) => "critical a2 | suspect the node",
            "one works": s.node_event("n0", NodeEventKind::Mount, "x: no", 210).node_event("n0", NodeEventKind::Mount, "y", 205) => "critical a2 \
                    | evidence [1]",
            "only its own failed": s.node_event("n0", NodeEventKind::Mount, "db: no", 200) => "critical a2 | evidence [1]",
            "an unmount": s.unmount("n0", "db", 210) => "critical a2 | n0 had just unmounted db",
            "or a namesake's": s.unmount("n0", "db", 210).job_asking_for("covert", "db").and_place("covert", "n0") => "critical a2 | evidence [1]",
            "its own clean-up": s.unmount("n0", "db", 199) => "critical a2 | evidence [1]",
        );
        let mut moved = Scene::with_controller();
        moved
            .event("a2", "Started", 8_000)
            .replace("a2", "n1")
            .fail_mount("a4", "no disk", 200);
        cases!(s = moved, describe_findings(&s, Code::MountFailed);
            "it has just moved": s.exit("a2", 210) => "critical a4 | in use on n0 until just before",
            "nothing is ever attached": s.exit("a2", 210).fingerprint(Role::Controller, "n1").attaches = Some(false) => "critical a4 | evidence [1]",
            "long ago": s.exit("a2", 999) => "critical a4 | evidence [1]",
            "with a failed unmount": s.exit("a2", 999).unmount("n0", "db: busy", 990) => "critical a4 | Unmounting db failed on n0",
        );
    }
}
