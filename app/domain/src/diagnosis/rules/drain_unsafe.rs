//! `drain-unsafe`: a drain will stop, or has stopped, a plugin that is still needed to unmount or detach volumes.
//!
//! A forced drain is over in seconds, so this rule applies no grace period, and also looks at what a drain left behind.

use std::collections::BTreeMap;

use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::{Drain, Node, NodeEventKind, unmounted_since};
use crate::names::Ref;
use crate::state::{Instance, NodeReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::DrainUnsafe,
    title: "The drain of {} strands its volumes",
    needs: Rule::STORAGE_FACTS,
    caused_by: &[],
    impact: None,
    flags: &[],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .nodes
        .iter()
        .filter_map(|node| finding(context, node))
        .collect()
}

fn finding(context: &Context, node: &NodeReport) -> Option<Finding> {
    let facts = context.index.facts.node(&node.this)?;
    if !facts.is_drained() {
        return None;
    }
    if let Some(finding) = has_stopped_a_plugin(context, node, facts) {
        return Some(finding);
    }
    // An archive does not say whether the drain spares system jobs.
    if context.index.is_from_archive() {
        return None;
    }
    will_stop_a_plugin(context, node, node.drain.as_ref()?)
}

fn will_stop_a_plugin(context: &Context, node: &NodeReport, drain: &Drain) -> Option<Finding> {
    let mut evidence = needed_node_plugins(context, node, drain);
    evidence.extend(needed_controllers(context, node, drain));
    if evidence.is_empty() {
        return None;
    }
    let since = context.since(RULE.code, &node.this, drain.started_at);
    let summary = say!(
        "The drain of {} will stop a plugin that claims still need. Nomad's drain does not wait for them.",
        &node.this
    );
    let remedies = [
        Remedy::nomad(
            "Halt this drain. The node stays ineligible.",
            "node drain -disable -keep-ineligible",
            &node.this,
        ),
        Remedy::action("Drain it in the safe order.", Action::DrainNode, &node.this),
    ];
    let severity = Severity::critical_if(drain.forced);
    Some(
        RULE.finding(severity, &node.this, since, summary)
            .evidence(evidence)
            .remedies(remedies),
    )
}

fn will_stop(drain: &Drain, instance: &Instance) -> bool {
    instance.running && !(instance.per_node && drain.spares_system_jobs)
}

/// The claims on the node whose node plugin the drain will stop.
fn needed_node_plugins(context: &Context, node: &NodeReport, drain: &Drain) -> Vec<Evidence> {
    let mut evidence = Vec::new();
    for (volume, claim) in context.state.claims_on(node) {
        if let Some(plugin) = context.plugin_of(volume)
            && plugin.nodes.on(&node.this).any(|it| will_stop(drain, it))
        {
            let text = "The node plugin of {} is needed to unmount {} from {}.";
            let text = say!(text, &plugin.this, &volume.this, claim.holder());
            evidence.push(
                Evidence::new(text)
                    .about([&plugin.this, &volume.this])
                    .about(claim.parties()),
            );
        }
    }
    evidence
}

/// The plugins with claims whose last healthy controller the drain will stop.
fn needed_controllers(context: &Context, node: &NodeReport, drain: &Drain) -> Vec<Evidence> {
    let mut evidence = Vec::new();
    for plugin in context.plugins().filter(|plugin| plugin.claims > 0) {
        let controllers = &plugin.controllers;
        if controllers.on(&node.this).any(|it| will_stop(drain, it))
            && controllers.serving().all(|it| *it.node() == node.this)
        {
            let text = "It runs the only healthy controller of {}, which must detach its volumes.";
            evidence.push(Evidence::new(say!(text, &plugin.this)).about([&plugin.this]));
        }
    }
    evidence
}

fn has_stopped_a_plugin(context: &Context, node: &NodeReport, facts: &Node) -> Option<Finding> {
    if !context.index.node_is_ready(&facts.id) {
        return None;
    }
    let started_at = facts
        .drain
        .as_ref()
        .and_then(|drain| drain.started_at)
        .or(facts.drained_at);
    let deadline = node
        .events
        .iter()
        .rfind(|event| event.kind == NodeEventKind::DrainForced && Some(event.at) >= started_at);
    let was_forced = deadline.is_some();
    let mut stranded = still_claimed(context, node, was_forced);
    if was_forced && !node.plugins.iter().any(|it| it.instance.is_serving()) {
        stranded.extend(left_mounted(context, node, facts));
    }
    if stranded.is_empty() {
        return None;
    }
    let (volumes, mut evidence): (Vec<_>, Vec<_>) = stranded.into_iter().unzip();
    if let Some(event) = deadline {
        let text = "The drain hit its deadline and stopped everything at once.";
        evidence.insert(0, Evidence::new(text.into()).at(event.at));
    }
    let since = context.since(RULE.code, &node.this, started_at);
    let kind = if was_forced { "forced drain" } else { "drain" };
    let text = "A {} of {} stopped its node plugin before {} could be unmounted.";
    let summary = say!(text, kind, &node.this, Sentence::list(volumes.clone()));
    Some(
        RULE.finding(Severity::Critical, &node.this, since, summary)
            .related(volumes)
            .evidence(evidence)
            .remedies(remedies_after_drain(&node.this)),
    )
}

/// The volumes that are claimed on the node, and whose node plugin the drain has stopped.
fn still_claimed<'a>(
    context: &'a Context,
    node: &'a NodeReport,
    was_forced: bool,
) -> Vec<(&'a Ref, Evidence)> {
    // Unless the drain was forced, an allocation that is still expected has failed by itself, and the drain is not to blame.
    let was_stopped = |instance: &Instance| {
        !instance.is_serving()
            && (was_forced || !instance.expected || instance.allocation.is_none())
    };
    let mut stranded = Vec::new();
    for (volume, claim) in context.state.claims_on(node) {
        if let Some(plugin) = context.plugin_of(volume)
            && plugin.nodes.on(&node.this).all(was_stopped)
        {
            let evidence = Evidence::new(volume.still_claimed_by(claim))
                .at(claim.since)
                .about(claim.parties());
            stranded.push((&volume.this, evidence));
        }
    }
    stranded
}

/// The volumes that have no claim on the node, and whose last mount there has no unmount.
fn left_mounted<'a>(
    context: &'a Context,
    node: &NodeReport,
    facts: &Node,
) -> Vec<(&'a Ref, Evidence)> {
    // Only Nomad's own events, which have no gaps, can show that an unmount is missing. The remembered events cannot.
    let mut last_mounts = BTreeMap::new();
    for event in &facts.events {
        if event.kind == NodeEventKind::Mount
            && event.error.is_none()
            && let Some(id) = event.volume.as_deref()
        {
            last_mounts.insert(id, event.at);
        }
    }
    let mut stranded = Vec::new();
    for (id, mounted_at) in last_mounts {
        if unmounted_since(&facts.events, id, mounted_at)
            || node.volumes.iter().any(|it| it.id == id)
        {
            continue;
        }
        let last_unmount = node.events.iter().rfind(|event| event.is_unmount_of(id));
        let error = last_unmount.and_then(|event| event.error.as_ref());
        // The event names no namespace, so it speaks of every volume with that ID.
        for volume in context.state.volumes.iter().filter(|it| it.this.id == id) {
            let text = "Volume {} was mounted here, and its claim went without an unmount.";
            let evidence = Evidence::new(say!(text, &volume.this))
                .at(mounted_at)
                .quoting(&node.this, error);
            stranded.push((&volume.this, evidence));
        }
    }
    stranded
}

fn remedies_after_drain(node: &Ref) -> [Remedy; 3] {
    let enable = "Make the node eligible, so that its node plugin starts again and can unmount.";
    let look = say!("On {}, see what is still mounted.", node);
    let reboot = "Only if a task still hangs on a dead mount after that, reboot {}.";
    [
        Remedy::action(enable, Action::EnableNode, node),
        Remedy::command(look, "grep /csi/ /proc/mounts".into()),
        Remedy::advice(say!(reboot, node)),
    ]
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    const SPARING: Drain = Drain {
        started_at: None,
        forced: false,
        spares_system_jobs: true,
    };

    #[test]
    fn it_warns_of_a_drain_that_will_stop_a_needed_plugin() {
        cases!(s = Scene::usual(), describe_findings(&s, Code::DrainUnsafe);
            "only ineligible": s.make_ineligible("n0") => "",
            "under a claim": s.drain("n0", Drain::default())
                => "warning n0 | to unmount db from allocation a2 | [drain-node n0] | related [disk, db, db, a2]",
            "forced": s.drain("n0", Drain { forced: true, ..Drain::default() }) => "critical n0 | will stop",
            "sparing system jobs": s.drain("n0", SPARING) => "",
            "no system job": s.drain("n0", SPARING).set_job_kind("nodes", JobKind::Service) => "warning n0",
            "no claim there": s.drain("n1", Drain::default()) => "",
            "in an archive": s.drain("n0", Drain::default()).gap(Scope::Archive) => "",
        );
        cases!(s = Scene::with_controller().drain("n1", SPARING), describe_findings(&s, Code::DrainUnsafe);
            "the only controller": () => "warning n1 | only healthy controller of disk",
            "no claim anywhere": s.exit("a2", 99) => "",
            "a second one": s.and_place("controller", "n0") => "",
            "it has gone": s.end("a3", 5) => "",
        );
    }

    fn forced(scene: &mut Scene, seconds_ago: i64) -> &mut Scene {
        scene.node_event("n0", NodeEventKind::DrainForced, "", seconds_ago)
    }

    #[test]
    fn it_blames_a_drain_that_stopped_the_plugin_first() {
        cases!(s = Scene::usual().drained("n0", 99), describe_findings(&s, Code::DrainUnsafe);
            "the plugin runs": () => "",
            "it stopped": s.end("a0", 90)
                => "critical n0 | for 99 s | A drain of n0 stopped its node plugin before db | [enable-node n0]",
            "it is stopping": s.signal("a0", 5).signal("a2", 5) => "critical n0",
            "by force": forced(&mut s, 99).end("a0", 90) => "critical n0 | A forced drain | hit its deadline",
            "an earlier one was forced": forced(&mut s, 100).end("a0", 90) => "critical n0 | A drain of n0",
            "it failed by itself": s.fail_probe(Role::Node, "n0", 5) => "",
            "it failed in a forced one": forced(&mut s, 95).fail_probe(Role::Node, "n0", 5) => "critical n0",
            "the node is down": s.end("a0", 90).node_down("n0", 5) => "",
        );
        let mut left = Scene::usual();
        left.node_event("n0", NodeEventKind::Mount, "db", 500)
            .drained("n0", 99)
            .end("a0", 90)
            .exit("a2", 90);
        cases!(s = left, describe_findings(&s, Code::DrainUnsafe);
            "not forced": () => "",
            "left mounted": forced(&mut s, 95) => "critical n0 | Volume db was mounted here",
            "with an error": forced(&mut s, 95).unmount("n0", "db: busy", 90)
                => "critical n0 | without an unmount. busy",
            "unmounted": forced(&mut s, 95).unmount("n0", "db", 90) => "",
            "never mounted": forced(&mut s, 95).node("n0").events[0].error = Some("no disk".into()) => "",
            "the plugin is back": forced(&mut s, 95).and_place("nodes", "n0") => "",
            "still claimed": forced(&mut s, 95).and_place("db", "n0") => "critical n0 | evidence [2]",
        );
    }
}
