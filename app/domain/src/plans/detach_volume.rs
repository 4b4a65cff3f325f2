//! Nomad's own detach call fails on every current version, so this wakes the reaper that releases claims.

use std::collections::BTreeSet;

use super::blocker::Blocker;
use super::goal::Goal;
use super::plan::Plan;
use super::step::Step;
use super::{placeholder, placing};
use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::names::Ref;
use crate::report::Report;
use crate::state::{OnHost, PluginReport, VolumeReport};

pub fn plan(plan: &mut Plan, report: &Report, nonce: &str) {
    let Some((volume, plugin)) = plan.target_volume(report) else {
        return;
    };
    if volume.dead_claims().next().is_none() && volume.claims_known {
        // The only reason that matters while there is nothing to release.
        plan.blockers.clear();
        return plan.block(Blocker::NoDeadClaim {
            first: volume.claims.first(),
        });
    }
    let nodes: BTreeSet<_> = volume
        .dead_claims()
        .filter_map(|claim| claim.node.as_ref())
        .collect();
    if !plugin.listed {
        plan.block(Blocker::PluginAbsent {
            plugin: &plugin.this,
        });
    } else if plugin.controllers.is_down() {
        plan.block(Blocker::ControllerDown {
            plugin: &plugin.this,
        });
    }
    for node in nodes
        .iter()
        .filter(|node| report.facts.node_is_ready(**node) && !plugin.nodes.serves(node))
    {
        plan.block(Blocker::NodePluginDown {
            plugin: &plugin.this,
            node,
        });
    }
    warn(plan, report, volume, plugin);

    let summary = "Nomad releases the dead claims on {}, and has its plugin unmount and detach it where that can be done. \
                   The jobs that wait are then placed.";
    plan.summary = Some(say!(summary, &volume.this));
    plan.steps.extend(placeholder::wake_reaper(
        report,
        &volume.spec().key.namespace,
        nonce,
    ));
    let holders = volume
        .dead_claims()
        .map(|claim| claim.allocation.clone())
        .collect();
    let last_resort = "As a last resort, detach the disk at the storage provider, then deregister and restore the volume.";
    plan.steps.push(
        Step::new("Wait for the plugin to detach it, and for Nomad to release the claim")
            .until(Goal::ClaimsGone { volume: volume.this.clone(), holders }, placing::RELEASE_SECONDS)
            .or_try(Remedy::advice(say!(
                "Read the logs of {}. Nomad keeps trying, and the claim goes once the plugin works.",
                &plugin.this
            )))
            .or_try(Remedy::action(last_resort, Action::ForceDeregisterVolume, &volume.this)),
    );
    placing::after_release(plan, report, Some(&volume.this));
}

fn warn(plan: &mut Plan, report: &Report, volume: &VolumeReport, plugin: &PluginReport) {
    let mut unseen = volume
        .dead_claims()
        .filter(|claim| claim.on_host != OnHost::Gone);
    if unseen.any(|claim| {
        claim
            .node
            .as_ref()
            .is_none_or(|node| !report.facts.node_is_ready(node))
    }) {
        plan.warn(
            "no-unmount",
            say!(
                "The holder's node is down or unknown, so Nomad may free the claim without unmounting there. Your \
                 storage provider shows where disk {} is attached.",
                &volume.spec().external_id
            ),
        );
    }
    if volume.release_failing_since.is_some() {
        plan.warn(
            "release-failing",
            say!(
                "Nomad is already trying, and the controller of {} keeps failing. This is unlikely to help.",
                &plugin.this
            ),
        );
    }
    let draining = |node: &Ref| {
        report
            .nodes
            .get(node)
            .is_some_and(|node| node.drain.is_some())
    };
    if let Some(controller) = plugin
        .controllers
        .serving()
        .next()
        .filter(|_| plugin.controllers.serving().all(|it| draining(it.node())))
    {
        let text = say!(
            "The only healthy controller is on {}, which is being drained. It may stop before it has detached.",
            controller.node()
        );
        plan.warn("controller-draining", text);
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_needs_a_dead_claim_and_a_plugin_that_can_release_it() {
        cases!(s = Scene::usual().end("a2", 60), s.planned(&detach("db"));
            "dead": ()
                => "allowed | Frees the claim on db | Job db uses it \
                    | csiwatch-wake-x.hcl] in 10 s \
                    | csiwatch-wake-x] cleans up | release the claim [] in 30 s | Have Nomad place db \
                    | Watch db start | !Declare a placeholder",
            "nobody waits": s.stop_job("db") => "allowed | !Have Nomad place | !Watch",
            "just ended": s.end("a2", 59) => "no-dead-claim | Wait for the grace period",
            "running": s.set("a2", Run, Running, 99) => "no-dead-claim | is running | [stop-job db]",
            "stuck": s.signal("a2", 99) => "no-dead-claim | Wait for a2 to end",
            "a task is left": s.linger("a2", 99) => "no-dead-claim | Wait for a2 to end",
            "out of reach": s.signal("a2", 99).node_down("n0", 99) => "no-dead-claim | Reconnect the node",
            "no claim": s.release("a2") => "no-dead-claim | has no claim to release",
            "no volume": s.deregister("db") => "target-absent",
            "old facts": s.go_stale() => "stale",
            "unread claims": s.hide_claims("db") => "unreadable",
            "no node plugin": s.fail("a0", 5) => "node-plugin-down",
            "none elsewhere": s.fail("a1", 5) => "allowed | Declare a placeholder plugin | Purge the placeholder's job",
            "no plugin": s.unlist_plugin() => "plugin-absent, node-plugin-down",
            "lost": s.crash("n0", 5)
                => "allowed, asks holder-has-stopped, warns no-unmount | On n0 (n0.example): allocation a2 of db.",
            "lost on a node that is back": s.lose("a2", 5) => "allowed, asks holder-has-stopped",
            "never seen": s.collect("a2")
                => "allowed, asks holder-has-stopped, warns no-unmount",
            "a live holder beside it": s.share("db").and("db", "n0") => "allowed",

        );
        cases!(s = Scene::with_controller().end("a2", 99), s.planned(&detach("db"));
            "a controller": () => "allowed | Declare a placeholder plugin | nomad.hcl] prepares",
            "no controller": s.fail("a3", 5) => "controller-down",
            "it keeps failing": s.retry_release("db", &[6, 5, 4, 3]) => "allowed, warns release-failing",
            "it is being drained": s.drain("n1", Drain::default()) => "allowed, warns controller-draining",
            "another is not": s.drain("n1", Drain::default()).and("controller", "n0") => "allowed",
        );
        let mut odd = Scene::usual();
        odd.writer("db/delete", "n0").end("a3", 99);
        assert_eq!(
            mismatch("a slash", &odd.planned(&detach("db/delete")), "unsafe-id"),
            None
        );
    }

    #[test]
    fn every_holder_to_vouch_for_is_named_under_its_host() {
        let mut scene = Scene::usual();
        for number in 0..11 {
            scene.writer(&format!("v{number}"), ["n1", "n0"][number % 2]);
        }
        let plan = scene.crash("n0", 5).crash("n1", 5).plan(&detach("db"));
        let lines: Vec<_> = plan.acknowledgements[0]
            .text
            .text()
            .lines()
            .skip(1)
            .collect();
        let hosts: Vec<_> = lines
            .iter()
            .map(|line| (&line[..18], line.matches(" of ").count()))
            .collect();
        assert_eq!(
            (hosts, plan.vouches_for.len()),
            (
                vec![("On n0 (n0.example)", 6), ("On n1 (n1.example)", 6)],
                12
            )
        );
    }
}
