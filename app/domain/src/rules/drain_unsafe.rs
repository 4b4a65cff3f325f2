//! A forced drain is over in seconds, so this rule applies no grace and also reads what a drain left behind.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Context;
use crate::Sentence;
use crate::action::Action;
use crate::facts::{Drain, Node, NodeEventKind, unmounted_since};
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::report::{Instance, NodeReport};

pub fn check(context: &Context) -> Vec<Finding> {
    let findings = context.report.nodes.iter().filter_map(|node| {
        let facts = context.index.facts.nodes.get(&node.this.id).filter(|facts| facts.is_drained())?;
        // An archive does not say whether the drain spares system jobs.
        let drain = node.drain.as_ref().filter(|_| !context.index.facts.is_from_archive());
        has_stopped(context, node, facts).or_else(|| will_stop(context, node, drain?))
    });
    findings.collect()
}

fn will_stop(context: &Context, node: &NodeReport, drain: &Drain) -> Option<Finding> {
    let doomed = |instance: &Instance| instance.running && !(instance.per_node && drain.spares_system_jobs);
    let claims = context.report.claims_on(node).filter_map(|(volume, claim)| {
        let plugin = context.plugin_of(volume).filter(|plugin| plugin.nodes.on(&node.this).any(doomed))?;
        Some(say!("The node plugin of {} is needed to unmount {} from {}.", &plugin.this, &volume.this, claim.holder()))
    });
    let controllers =
        context.plugins().filter(|plugin| plugin.claims > 0 && plugin.controllers.on(&node.this).any(doomed));
    let last_controllers = controllers.filter(|plugin| plugin.controllers.serving().all(|it| *it.node() == node.this));
    let last_controllers = last_controllers
        .map(|plugin| say!("It runs the only healthy controller of {}, which must detach its volumes.", &plugin.this));
    let needs: Vec<_> = claims.chain(last_controllers).map(Evidence::new).collect();
    needs.first()?;

    let since = context.index.clock.since(Finding::id_of(Code::DrainUnsafe, &node.this), drain.started_at);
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
    Some(
        Finding::new(Code::DrainUnsafe, Severity::critical_if(drain.forced), &node.this, since, summary)
            .evidence(needs)
            .remedies(remedies),
    )
}

fn has_stopped(context: &Context, node: &NodeReport, facts: &Node) -> Option<Finding> {
    if !context.index.node_is_ready(&facts.id) {
        return None;
    }
    let started = facts.drain.as_ref().and_then(|drain| drain.started_at).or(facts.drained_at);
    let forced =
        node.events.iter().rfind(|event| event.kind == NodeEventKind::DrainForced && Some(event.at) >= started);
    let stranded = context.report.claims_on(node).filter(|(volume, _)| {
        // An instance that is still expected has failed by itself, and the drain is not to blame.
        let stopped = |instance: &Instance| {
            !instance.is_serving() && (!instance.expected || instance.allocation.is_none() || forced.is_some())
        };
        context.plugin_of(volume).is_some_and(|plugin| plugin.nodes.on(&node.this).all(stopped))
    });
    let mut victims: Vec<_> = stranded
        .map(|(volume, claim)| {
            (Sentence::from(&volume.this), Evidence::new(volume.still_claimed_by(claim)).at(claim.since))
        })
        .collect();
    if forced.is_some() && !node.plugins.iter().any(|hosted| hosted.instance.is_serving()) {
        for (id, mounted_at) in left_mounted(node, facts) {
            let failure =
                node.events.iter().rfind(|event| event.is_unmount_of(id)).and_then(|event| event.error.as_ref());
            // The event has no namespace, so it speaks of every volume of that ID.
            let volumes =
                Sentence::list(context.report.volumes.iter().filter(|it| it.this.id == id).map(|it| &it.this));
            if !volumes.text().is_empty() {
                let text = say!("Volume {} was mounted here, and its claim went without an unmount.", volumes.clone());
                victims.push((volumes, Evidence::new(text).at(mounted_at).quoting(failure)));
            }
        }
    }
    victims.first()?;

    let (volumes, evidence): (Vec<_>, Vec<_>) = victims.into_iter().unzip();
    let since = context.index.clock.since(Finding::id_of(Code::DrainUnsafe, &node.this), started);
    let summary = say!(
        "A {} of {} stopped its node plugin before {} could be unmounted.",
        if forced.is_some() { "forced drain" } else { "drain" },
        &node.this,
        Sentence::list(volumes),
    );
    let deadline = forced
        .map(|event| Evidence::new("The drain hit its deadline and stopped everything at once.".into()).at(event.at));
    let remedies = [
        Remedy::action(
            "Make the node eligible, so that its node plugin starts again and can unmount.",
            Action::EnableNode,
            &node.this,
        ),
        Remedy::command(say!("On {}, see what is still mounted.", &node.this), "grep /csi/ /proc/mounts".into()),
        Remedy::advice(say!("Only if a task still hangs on a dead mount after that, reboot {}.", &node.this)),
    ];
    let finding = Finding::new(Code::DrainUnsafe, Severity::Critical, &node.this, since, summary);
    Some(finding.evidence(deadline.into_iter().chain(evidence)).remedies(remedies))
}

/// Volumes with no claim here whose last mount has no unmount. Only Nomad's own unbroken run of events can show that.
fn left_mounted<'a>(node: &'a NodeReport, facts: &'a Node) -> impl Iterator<Item = (&'a str, Timestamp)> {
    let mounts = facts.events.iter().filter(|event| event.kind == NodeEventKind::Mount && event.error.is_none());
    let latest: BTreeMap<_, _> = mounts.filter_map(|event| Some((event.volume.as_deref()?, event.at))).collect();
    latest.into_iter().filter(|(volume, at)| {
        !unmounted_since(&facts.events, volume, *at) && node.volumes.iter().all(|it| it.id != *volume)
    })
}
