//! `detach-volume`: has Nomad release a volume's dead claims. Nomad's own detach call fails on
//! every current version, so this wakes the reaper, by registering a placeholder volume and
//! deregistering it again.

use std::collections::BTreeSet;

use super::placement::{self, TargetVolume};
use super::remove_placeholder::{self, PLACEHOLDER_SECONDS};
use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::facts::{AccessMode, Capability, Mode, VolumeSpec};
use crate::health::Health;
use crate::names::{Key, PluginId, Ref};
use crate::plans::blocker::Blocker;
use crate::plans::placeholder;
use crate::plans::plan::Plan;
use crate::plans::runs::{Outcome, Review};
use crate::plans::steps::{Call, Goal, Step};
use crate::report::Report;
use crate::state::{ClaimReport, OnHost, PluginReport, VolumeReport};

pub fn plan(plan: &mut Plan, report: &Report, plan_id: &str) {
    let Some((volume, plugin)) = plan.target_volume(report) else {
        return;
    };
    if volume.dead_claims().next().is_none() && volume.claims_known {
        // No other blocker matters while there is nothing to release.
        plan.blockers.clear();
        return plan.block(Blocker::NoDeadClaim {
            first: volume.claims.first(),
        });
    }
    require_working_plugin(plan, report, volume, plugin);
    add_warnings(plan, report, volume, plugin);

    let summary = "Nomad releases the dead claims on {}, and has its plugin unmount and detach it where that can be done. \
                   The jobs that wait are then placed.";
    plan.summary = Some(say!(summary, &volume.this));
    let key = placeholder::key_for(&volume.spec().key.namespace, plan_id);
    plan.steps.extend(wake_reaper(report, &key));
    plan.steps.push(wait_for_release(volume, plugin));
    placement::place_waiting_jobs(plan, report, TargetVolume::Free);
}

fn require_working_plugin(
    plan: &mut Plan,
    report: &Report,
    volume: &VolumeReport,
    plugin: &PluginReport,
) {
    if !plugin.listed {
        plan.block(Blocker::PluginAbsent {
            plugin: &plugin.this,
        });
    } else if plugin.controllers.is_down() {
        plan.block(Blocker::ControllerDown {
            plugin: &plugin.this,
        });
    }
    let nodes: BTreeSet<_> = volume
        .dead_claims()
        .filter_map(|claim| claim.node.as_ref())
        .collect();
    for node in nodes {
        if report.facts.node_is_ready(node) && !plugin.nodes.serves(node) {
            plan.block(Blocker::NodePluginDown {
                plugin: &plugin.this,
                node,
            });
        }
    }
}

fn add_warnings(plan: &mut Plan, report: &Report, volume: &VolumeReport, plugin: &PluginReport) {
    if volume
        .dead_claims()
        .any(|claim| may_stay_mounted(report, claim))
    {
        let text = "The holder's node is down or unknown, so Nomad may free the claim without unmounting there. Your \
                    storage provider shows where disk {} is attached.";
        plan.warn("no-unmount", say!(text, &volume.spec().external_id));
    }
    if volume.release_failing_since.is_some() {
        let text = "Nomad is already trying, and the controller of {} keeps failing. This is unlikely to help.";
        plan.warn("release-failing", say!(text, &plugin.this));
    }
    if let Some(controller) = plugin.controllers.serving().next()
        && plugin
            .controllers
            .serving()
            .all(|instance| is_draining(report, instance.node()))
    {
        let text = "The only healthy controller is on {}, which is being drained. It may stop before it has detached.";
        plan.warn("controller-draining", say!(text, controller.node()));
    }
}

/// Whether Nomad cannot ask the holder's node to unmount, and no probe has seen that the mount is
/// gone.
fn may_stay_mounted(report: &Report, claim: &ClaimReport) -> bool {
    let is_node_ready = claim
        .node
        .as_ref()
        .is_some_and(|node| report.facts.node_is_ready(node));
    !is_node_ready && claim.on_host != OnHost::Gone
}

fn is_draining(report: &Report, node: &Ref) -> bool {
    report
        .nodes
        .get(node)
        .is_some_and(|node| node.drain.is_some())
}

/// A real controller would reject a disk that it does not know. So the placeholder volume goes
/// under a plugin that has no controller, and if the cluster has no such plugin, a placeholder job
/// declares one.
fn wake_reaper(report: &Report, key: &Key) -> Vec<Step> {
    let node_only = report.plugins.iter().find(|plugin| {
        plugin.listed && plugin.mode == Mode::NodeOnly && plugin.health == Health::Healthy
    });
    match node_only {
        Some(plugin) => vec![
            register_placeholder(key, (&plugin.this).into()),
            remove_placeholder::deregister(key),
        ],
        None => vec![
            declare_placeholder_plugin(report, key),
            register_placeholder(key, key.id.as_str().into()),
            remove_placeholder::deregister(key),
            remove_placeholder::purge(key),
        ],
    }
}

fn declare_placeholder_plugin(report: &Report, key: &Key) -> Step {
    // A namespace can allow only some task drivers. Where it does not, use a name that no client
    // has and no namespace forbids.
    let allowed_driver = report.facts.drivers.get(key.namespace.as_str());
    let driver = allowed_driver.map_or("csiwatch-placeholder", String::as_str);
    Step::new("Declare a placeholder plugin, by a job that runs nothing")
        .calling(Call::SubmitPlaceholderJob {
            key: key.clone(),
            driver: driver.into(),
        })
        .until(
            Goal::PluginListed(Ref::plugin(key.id.as_str())),
            PLACEHOLDER_SECONDS,
        )
        .preparing()
        .or_try(advice_to_wait())
}

fn register_placeholder(key: &Key, plugin: PluginId) -> Step {
    let spec = Box::new(VolumeSpec {
        key: key.clone(),
        name: key.id.to_string(),
        plugin,
        // This must never be a real disk's ID, because a later delete of the placeholder would
        // destroy that disk.
        external_id: key.id.to_string(),
        capabilities: vec![Capability {
            access_mode: AccessMode::SingleNodeReaderOnly,
            attachment_mode: "file-system".into(),
        }],
        ..VolumeSpec::default()
    });
    Step::new(
        "Make Nomad release dead claims, by registering a placeholder volume that has no disk",
    )
    .calling(Call::Register(spec.clone()))
    .until(Goal::VolumeRegistered(spec), PLACEHOLDER_SECONDS)
    .or_try(advice_to_wait())
}

fn advice_to_wait() -> Remedy {
    Remedy::advice(
        "Without the rights for this step, wait: Nomad releases dead claims by itself within ten minutes.",
    )
}

fn wait_for_release(volume: &VolumeReport, plugin: &PluginReport) -> Step {
    let goal = Goal::ClaimsGone {
        volume: volume.this.clone(),
        holders: volume
            .dead_claims()
            .map(|claim| claim.allocation.clone())
            .collect(),
    };
    let read_logs =
        "Read the logs of {}. Nomad keeps trying, and the claim goes once the plugin works.";
    let last_resort = "As a last resort, detach the disk at the storage provider, then deregister and restore the volume.";
    Step::new("Wait for the plugin to detach it, and for Nomad to release the claim")
        .until(goal, placement::RELEASE_SECONDS)
        .or_try(Remedy::advice(say!(read_logs, &plugin.this)))
        .or_try(Remedy::action(
            last_resort,
            Action::ForceDeregisterVolume,
            &volume.this,
        ))
}

pub fn review(review: &mut Review) -> Outcome {
    let Some(volume) = review.report.volumes.get(review.target) else {
        return review.target_is_gone();
    };
    if let Some(claim) = volume.dead_claims().next() {
        review.offer_again(volume.still_claimed_by(claim));
        return Outcome::NotReached;
    }
    review.done(say!("{} has no dead claim.", &volume.this));
    Outcome::Reached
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
                    | Watch db start",
            "just ended": s.end("a2", 59) => "no-dead-claim | Wait for the grace period",
            "running": s.set("a2", Run, Running, 99) => "no-dead-claim | is running | [stop-job db]",
            "stuck": s.signal("a2", 99) => "no-dead-claim | Wait for a2 to end",
            "a task is left": s.fail_with_live_task("a2", 99) => "no-dead-claim | Wait for a2 to end",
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
            "a live holder beside it": s.share("db").and_place("db", "n0") => "allowed",

        );
        cases!(s = Scene::with_controller().end("a2", 99), s.planned(&detach("db"));
            "a controller": () => "allowed | Declare a placeholder plugin | nomad.hcl] prepares",
            "no controller": s.fail("a3", 5) => "controller-down",
            "it keeps failing": s.retry_release("db", &[6, 5, 4, 3]) => "allowed, warns release-failing",
            "it is being drained": s.drain("n1", Drain::default()) => "allowed, warns controller-draining",
            "another is not": s.drain("n1", Drain::default()).and_place("controller", "n0") => "allowed",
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

    #[test]
    fn it_declares_a_plugin_only_if_it_must_and_places_only_jobs_that_wait() {
        cases!(s = Scene::usual().end("a2", 60), outline_steps(&s.plan(&detach("db"))).replace(" csiwatch-wake-x", "");
            "a plugin without a controller": () => "Register, Deregister, ClaimsGone, EvaluateJob db, VolumeInUse",
            "nobody waits": s.stop_job("db") => "Register, Deregister, ClaimsGone",
            "no such plugin is healthy": s.stop_job("db").fail("a1", 5) => "SubmitPlaceholderJob, Register, Deregister, StopJob, ClaimsGone",
        );
    }
}
