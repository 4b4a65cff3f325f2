//! A forced drain is over in seconds, so this rule applies no grace and also reads what a drain left behind.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::{Drain, Node, NodeEventKind, unmounted_since};
use crate::state::{Instance, NodeReport};
use crate::text::Sentence;

pub fn check(context: &Context) -> Vec<Finding> {
    let findings = context.state.nodes.iter().filter_map(|node| {
        let facts = context
            .index
            .facts
            .node(&node.this)
            .filter(|facts| facts.is_drained())?;
        // An archive does not say whether the drain spares system jobs.
        let drain = node
            .drain
            .as_ref()
            .filter(|_| !context.index.is_from_archive());
        has_stopped(context, node, facts).or_else(|| will_stop(context, node, drain?))
    });
    findings.collect()
}

fn will_stop(context: &Context, node: &NodeReport, drain: &Drain) -> Option<Finding> {
    let doomed =
        |instance: &Instance| instance.running && !(instance.per_node && drain.spares_system_jobs);
    let claims = context.state.claims_on(node).filter_map(|(volume, claim)| {
        let plugin = context
            .plugin_of(volume)
            .filter(|plugin| plugin.nodes.on(&node.this).any(doomed))?;
        let text = say!(
            "The node plugin of {} is needed to unmount {} from {}.",
            &plugin.this,
            &volume.this,
            claim.holder()
        );
        Some(
            Evidence::new(text)
                .about([&plugin.this, &volume.this])
                .about(claim.parties()),
        )
    });
    let controllers = context
        .plugins()
        .filter(|plugin| plugin.claims > 0 && plugin.controllers.on(&node.this).any(doomed));
    let last_controllers = controllers.filter(|plugin| {
        plugin
            .controllers
            .serving()
            .all(|it| *it.node() == node.this)
    });
    let last_controllers = last_controllers.map(|plugin| {
        let text = say!(
            "It runs the only healthy controller of {}, which must detach its volumes.",
            &plugin.this
        );
        Evidence::new(text).about([&plugin.this])
    });
    let needs: Vec<_> = claims.chain(last_controllers).collect();
    needs.first()?;

    let since = context.index.clock.since(
        Finding::id_of(Code::DrainUnsafe, &node.this),
        drain.started_at,
    );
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
        Finding::new(
            Code::DrainUnsafe,
            Severity::critical_if(drain.forced),
            &node.this,
            since,
            summary,
        )
        .evidence(needs)
        .remedies(remedies),
    )
}

fn has_stopped(context: &Context, node: &NodeReport, facts: &Node) -> Option<Finding> {
    if !context.index.node_is_ready(&facts.id) {
        return None;
    }
    let started = facts
        .drain
        .as_ref()
        .and_then(|drain| drain.started_at)
        .or(facts.drained_at);
    let forced = node
        .events
        .iter()
        .rfind(|event| event.kind == NodeEventKind::DrainForced && Some(event.at) >= started);
    let stranded = context.state.claims_on(node).filter(|(volume, _)| {
        // An instance that is still expected has failed by itself, and the drain is not to blame.
        let stopped = |instance: &Instance| {
            !instance.is_serving()
                && (!instance.expected || instance.allocation.is_none() || forced.is_some())
        };
        context
            .plugin_of(volume)
            .is_some_and(|plugin| plugin.nodes.on(&node.this).all(stopped))
    });
    let mut victims: Vec<_> = stranded
        .map(|(volume, claim)| {
            (
                &volume.this,
                Evidence::new(volume.still_claimed_by(claim))
                    .at(claim.since)
                    .about(claim.parties()),
            )
        })
        .collect();
    if forced.is_some()
        && !node
            .plugins
            .iter()
            .any(|hosted| hosted.instance.is_serving())
    {
        for (id, mounted_at) in left_mounted(node, facts) {
            let failure = node
                .events
                .iter()
                .rfind(|event| event.is_unmount_of(id))
                .and_then(|event| event.error.as_ref());
            // The event has no namespace, so it speaks of every volume of that ID.
            for volume in context
                .state
                .volumes
                .iter()
                .map(|it| &it.this)
                .filter(|it| it.id == id)
            {
                let text = say!(
                    "Volume {} was mounted here, and its claim went without an unmount.",
                    volume
                );
                victims.push((
                    volume,
                    Evidence::new(text)
                        .at(mounted_at)
                        .quoting(&node.this, failure),
                ));
            }
        }
    }
    victims.first()?;

    let (volumes, evidence): (Vec<_>, Vec<_>) = victims.into_iter().unzip();
    let since = context
        .index
        .clock
        .since(Finding::id_of(Code::DrainUnsafe, &node.this), started);
    let summary = say!(
        "A {} of {} stopped its node plugin before {} could be unmounted.",
        if forced.is_some() {
            "forced drain"
        } else {
            "drain"
        },
        &node.this,
        Sentence::list(volumes.clone()),
    );
    let deadline = forced.map(|event| {
        Evidence::new("The drain hit its deadline and stopped everything at once.".into())
            .at(event.at)
    });
    let remedies = [
        Remedy::action(
            "Make the node eligible, so that its node plugin starts again and can unmount.",
            Action::EnableNode,
            &node.this,
        ),
        Remedy::command(
            say!("On {}, see what is still mounted.", &node.this),
            "grep /csi/ /proc/mounts".into(),
        ),
        Remedy::advice(say!(
            "Only if a task still hangs on a dead mount after that, reboot {}.",
            &node.this
        )),
    ];
    let finding = Finding::new(
        Code::DrainUnsafe,
        Severity::Critical,
        &node.this,
        since,
        summary,
    );
    Some(
        finding
            .related(volumes)
            .evidence(deadline.into_iter().chain(evidence))
            .remedies(remedies),
    )
}

/// Volumes with no claim here whose last mount has no unmount. Only Nomad's own unbroken run of events can show that.
fn left_mounted<'a>(
    node: &'a NodeReport,
    facts: &'a Node,
) -> impl Iterator<Item = (&'a str, Timestamp)> {
    let mounts = facts
        .events
        .iter()
        .filter(|event| event.kind == NodeEventKind::Mount && event.error.is_none());
    let latest: BTreeMap<_, _> = mounts
        .filter_map(|event| Some((event.volume.as_deref()?, event.at)))
        .collect();
    latest.into_iter().filter(|(volume, at)| {
        !unmounted_since(&facts.events, volume, *at)
            && node.volumes.iter().all(|it| it.id != *volume)
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    const SPARING: Drain = Drain {
        started_at: None,
        forced: false,
        spares_system_jobs: true,
    };

    #[test]
    fn it_warns_of_a_drain_that_will_stop_a_needed_plugin() {
        cases!(s = Scene::usual(), s.findings(Code::DrainUnsafe);
            "only ineligible": s.close("n0") => "",
            "under a claim": s.drain("n0", Drain::default())
                => "warning n0 | to unmount db from allocation a2 | [drain-node n0] | related [disk, db, db, a2]",
            "forced": s.drain("n0", Drain { forced: true, ..Drain::default() }) => "critical n0 | will stop",
            "sparing system jobs": s.drain("n0", SPARING) => "",
            "no system job": s.drain("n0", SPARING).make("nodes", JobKind::Service) => "warning n0",
            "no claim there": s.drain("n1", Drain::default()) => "",
            "in an archive": s.drain("n0", Drain::default()).gap(Scope::Archive) => "",
        );
        cases!(s = Scene::with_controller().drain("n1", SPARING), s.findings(Code::DrainUnsafe);
            "the only controller": () => "warning n1 | only healthy controller of disk",
            "no claim anywhere": s.exit("a2", 99) => "",
            "a second one": s.and("controller", "n0") => "",
            "it has gone": s.end("a3", 5) => "",
        );
    }

    fn forced(scene: &mut Scene, seconds_ago: i64) -> &mut Scene {
        scene.node_event("n0", NodeEventKind::DrainForced, "", seconds_ago)
    }

    #[test]
    fn it_blames_a_drain_that_stopped_the_plugin_first() {
        cases!(s = Scene::usual().drained("n0", 99), s.findings(Code::DrainUnsafe);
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
        cases!(s = left, s.findings(Code::DrainUnsafe);
            "not forced": () => "",
            "left mounted": forced(&mut s, 95) => "critical n0 | Volume db was mounted here",
            "with an error": forced(&mut s, 95).unmount("n0", "db: busy", 90)
                => "critical n0 | without an unmount. busy",
            "unmounted": forced(&mut s, 95).unmount("n0", "db", 90) => "",
            "never mounted": forced(&mut s, 95).node("n0").events[0].error = Some("no disk".into()) => "",
            "the plugin is back": forced(&mut s, 95).and("nodes", "n0") => "",
            "still claimed": forced(&mut s, 95).and("db", "n0") => "critical n0 | !was mounted here",
        );
    }
}
