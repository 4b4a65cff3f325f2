//! Nomad's drain never waits for claims. This one moves the controllers, then the consumers, and stops the
//! plugins only when nothing needs them. Every state in between is safe, so an interrupted drain is continued
//! by planning it again.

use jiff::SignedDuration;

use super::blocker::Blocker;
use super::call::Call;
use super::goal::Goal;
use super::guard::Guard;
use super::node_needs::{
    VouchedUnmounts, is_in_use, other_controllers, with_claims_on_unknown_nodes,
};
use super::plan::Plan;
use super::step::{Step, StepWork};
use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::facts::{Allocation, JobKind, Node, NodeStatus, Role};
use crate::names::Ref;
use crate::report::Report;
use crate::state::{AllocationReport, NodeReport};
use crate::text::Sentence;

const CONTROLLER_SECONDS: i64 = 180;
/// A client reports an unmount within seconds, so after this long no report is coming.
const REPORT_DUE: SignedDuration = SignedDuration::from_mins(2);
const RESTART_SECONDS: i64 = 90;

pub fn plan(plan: &mut Plan, report: &Report, deadline: SignedDuration) {
    plan.require(report.doubts_about(&plan.target.clone()));
    let Some(node) = report.nodes.get(&plan.target) else {
        return plan.block(Blocker::TargetAbsent);
    };
    if node.status != NodeStatus::Ready {
        return plan.block(Blocker::NodeNotReady);
    }
    let (this, seconds) = (|| node.this.clone(), deadline.as_secs());
    check_node_plugins(plan, report, node);
    let seen = report.volumes_naming(&node.this).into_iter().filter(|it| {
        it.mounts
            .iter()
            .any(|it| it.node == node.this && it.facts.is_some())
    });
    let seen = Some(Sentence::list(seen.map(|it| &it.this))).filter(|list| !list.text().is_empty());
    plan.cite_probe(
        report,
        &node.this,
        say!("{} mounted", seen.unwrap_or("no volume".into())),
    );
    let excused = excuse_doubtful_unmounts(plan, report, node);
    plan.premises.extend(
        report
            .claims_on(node)
            .map(|(_, claim)| claim.allocation.id.to_string()),
    );

    plan.summary = Some(say!(
        "{} takes no new work, its consumers leave, and its plugins stop once every volume is unmounted.",
        this()
    ));
    let close = Step::new("Mark it ineligible, so that nothing new is placed on it");
    // Nomad refuses to change the eligibility of a draining node, and halting the drain has the same effect.
    plan.steps.push(match node.drain {
        Some(_) => close
            .calling(Call::CancelDrain(this()))
            .until(Goal::NotDraining(this()), 10),
        None => close
            .calling(Call::SetEligible {
                node: this(),
                eligible: false,
            })
            .until(
                Goal::Eligible {
                    node: this(),
                    eligible: false,
                },
                10,
            ),
    });
    move_controllers(plan, report, node);

    let resume = || {
        Remedy::action(
            "The plugins still run. Once the cause is fixed, continue the drain.",
            Action::DrainNode,
            &node.this,
        )
    };
    let halt = |work: &mut StepWork| {
        work.retreat = Some((Call::CancelDrain(this()), Goal::NotDraining(this())))
    };
    let drain =
        Step::new("Move the consumers, and everything else but system jobs").calling(Call::Drain {
            node: this(),
            spare_system_jobs: true,
        });
    plan.steps.push(
        drain
            .until(Goal::ConsumersLeft(this()), seconds)
            .with(halt)
            .or_try(resume()),
    );
    let mut moving = Vec::new();
    for alloc in report
        .allocations
        .pick(&node.allocations)
        .into_iter()
        .filter(|it| !it.volumes.is_empty() && !it.facts.has_ended())
    {
        if alloc.facts.job_kind.runs_per_node() {
            plan.affected.push(say!(
                "{} is a system job that uses {}. It stops here, and is not replaced.",
                &alloc.job,
                Sentence::list(&alloc.volumes)
            ));
            let stop = Step::new(say!("Stop system job {} on this node", &alloc.job))
                .calling(Call::StopAllocation(alloc.this.clone()));
            plan.steps.push(
                stop.until(Goal::AllocationsEnded(vec![alloc.this.clone()]), seconds)
                    .with(halt)
                    .or_try(resume()),
            );
        } else if !plan.is_only_tried
            && announce_move(plan, report, alloc)
            && !moving.contains(&alloc.job)
        {
            moving.push(alloc.job.clone());
        }
    }

    let clear = Goal::NodeClear {
        node: this(),
        excused: excused.clone(),
    };
    plan.steps.push(
        Step::new("Wait until every claim on it is released and every volume unmounted")
            .until(clear, seconds)
            .with(halt)
            .or_try(resume()),
    );
    plan.steps
        .iter_mut()
        .for_each(|step| step.work.prepares = true);
    let rest = Remedy::action(
        "See what still runs there, and plan the rest of the drain.",
        Action::DrainNode,
        &node.this,
    );
    let finish =
        Step::new("Stop the plugins and the other system jobs").guarded(Guard::PluginsUnneeded {
            node: this(),
            excused,
        });
    plan.steps.push(
        finish
            .calling(Call::Drain {
                node: this(),
                spare_system_jobs: false,
            })
            .until(Goal::PluginsStopped(this()), seconds)
            .with(halt)
            .or_try(rest),
    );
    if !moving.is_empty() {
        let watch = Step::new(say!("Watch {} start elsewhere", Sentence::list(&moving)));
        plan.steps.push(
            watch
                .until(Goal::JobsRunning(moving), RESTART_SECONDS)
                .optional(),
        );
    }
}

fn check_node_plugins(plan: &mut Plan, report: &Report, node: &NodeReport) {
    for hosted in node
        .plugins
        .iter()
        .filter(|hosted| hosted.role == Role::Node && hosted.instance.running)
    {
        if let Some(job) = hosted.instance.job.as_ref().filter(|_| {
            !hosted.instance.per_node && is_in_use(report, &hosted.plugin, |it| *it == node.this)
        }) {
            plan.block(Blocker::NodePluginNotSystem {
                plugin: &hosted.plugin,
                job,
            });
        }
    }
    for volume in with_claims_on_unknown_nodes(report, node) {
        plan.block(Blocker::ClaimOnUnknownNode { volume });
    }
    for plugin in report
        .claims_on(node)
        .filter_map(|(volume, _)| report.plugins.get(&volume.plugin))
    {
        if !plugin.nodes.serves(&node.this) {
            plan.block(Blocker::NodePluginDown {
                plugin: &plugin.this,
                node: &node.this,
            });
        }
        // One that is out of use here comes into use once the drain has moved it.
        if plugin.controllers.is_down()
            && plugin
                .controllers
                .serving()
                .all(|it| *it.node() != node.this)
        {
            plan.block(Blocker::ControllerDown {
                plugin: &plugin.this,
            });
        }
    }
}

/// Nothing in Nomad reports an unmount by hand, so only the operator can vouch for one.
fn excuse_doubtful_unmounts(
    plan: &mut Plan,
    report: &Report,
    node: &NodeReport,
) -> VouchedUnmounts {
    let failed = node
        .failed_unmounts
        .iter()
        .filter(|it| !node.volumes.contains(&it.volume))
        .map(|it| (&it.volume, it.last_at));
    let overdue = node
        .unreported_unmounts
        .iter()
        .filter(|it| report.facts.observed_at.duration_since(it.exited_at) > REPORT_DUE);
    let mut excused = VouchedUnmounts::new();
    for (volume, at) in overdue.map(|it| (&it.volume, it.exited_at)).chain(failed) {
        plan.require_sight_of(volume);
        plan.premises
            .insert(format!("doubtful unmount {} {at}", volume.stored_key()));
        excused
            .entry(volume.clone())
            .and_modify(|latest| *latest = at.max(*latest))
            .or_insert(at);
    }
    if !excused.is_empty() {
        let text = "I have checked that {} is no longer mounted on {}. Nomad's unmount failed, or was never reported.";
        plan.ask(
            "unmounted-by-hand",
            say!(text, Sentence::all(excused.keys()), &node.this),
        );
    }
    excused
}

fn move_controllers(plan: &mut Plan, report: &Report, node: &NodeReport) {
    for hosted in node
        .plugins
        .iter()
        .filter(|hosted| hosted.role == Role::Controller && hosted.instance.is_serving())
    {
        let alloc = hosted
            .instance
            .allocation
            .as_ref()
            .and_then(|alloc| report.allocations.get(alloc));
        let Some((plugin, alloc)) = report.plugins.get(&hosted.plugin).zip(alloc) else {
            continue;
        };
        let others = other_controllers(report, plugin, &node.this);
        // A second controller on one node would not be counted.
        let is_free = |candidate: &Node| {
            !others.contains(&&candidate.to_ref())
                && fits(report, &alloc.facts, candidate) == Some(true)
        };
        if hosted.instance.per_node || !destinations(report, alloc).any(is_free) {
            // A system job stays until this node's own claims are released.
            let outlasts = |user: &Ref| !hosted.instance.per_node || *user != node.this;
            if others.is_empty() && is_in_use(report, &plugin.this, outlasts) {
                plan.block(Blocker::ControllerCannotMove {
                    plugin: &plugin.this,
                });
            } else if others.is_empty() {
                let text = "{} runs nowhere else, so none of its volumes can be attached until this node is enabled again.";
                plan.warn("plugin-stops", say!(text, &plugin.this));
            } else {
                plan.affected.push(say!(
                    "Its controller of {} stops. The one on {} carries on.",
                    &plugin.this,
                    Sentence::list(others)
                ));
            }
            continue;
        }
        plan.affected
            .push(say!("The controller of {} moves first.", &plugin.this));
        let moved = Goal::ControllerMoved {
            plugin: plugin.this.clone(),
            from: node.this.clone(),
            elsewhere: others.len() + 1,
        };
        let mut step = Step::new(say!(
            "Move the controller of {}, and see it healthy",
            &plugin.this
        ))
        .calling(Call::StopAllocation(alloc.this.clone()))
        .until(moved, CONTROLLER_SECONDS)
        .or_try(Remedy::advice(say!(
            "See why {} does not start on another node.",
            &alloc.job
        )));
        if others.is_empty() {
            plan.warn(
                "controller-gap",
                say!(
                    "{} has no controller while its only one moves. Attaching and detaching wait meanwhile.",
                    &plugin.this
                ),
            );
            // If it starts nowhere else, it must be able to come back.
            let (this, eligible) = (node.this.clone(), true);
            if node.eligible {
                step.work.retreat = Some((
                    Call::SetEligible {
                        node: this.clone(),
                        eligible,
                    },
                    Goal::Eligible {
                        node: this,
                        eligible,
                    },
                ));
            } else {
                step = step.or_try(Remedy::action(
                    say!("Or let it start on {} again.", &this),
                    Action::EnableNode,
                    &this,
                ));
            }
        }
        plan.steps.push(step);
    }
}

/// Says where a consumer can go, and returns whether there is such a place.
fn announce_move(plan: &mut Plan, report: &Report, alloc: &AllocationReport) -> bool {
    let can_mount = |candidate: &Node| {
        report.volumes.pick(&alloc.volumes).iter().all(|volume| {
            let node = candidate.to_ref();
            let mut instances = report
                .plugins
                .get(&volume.plugin)
                .into_iter()
                .flat_map(|plugin| plugin.nodes.on(&node));
            instances.any(|it| {
                it.is_serving() && report.facts.cluster.reaches(&it.topology, volume.spec())
            })
        })
    };
    let has_a_place = destinations(report, alloc)
        .any(|node| fits(report, &alloc.facts, node) != Some(false) && can_mount(node));
    let what = say!(
        "{} (allocation {}, with {})",
        &alloc.job,
        &alloc.this,
        Sentence::list(&alloc.volumes)
    );
    if alloc.facts.job_kind == JobKind::Batch {
        plan.warn(
            "batch-must-finish",
            say!("{} is a batch job. The drain waits for it to finish.", what),
        );
        return false;
    } else if has_a_place {
        plan.affected.push(say!("{} moves to another node.", what));
    } else {
        plan.warn(
            "nowhere-to-go",
            say!(
                "{} has nowhere to go. It stays down until a node can take it.",
                what
            ),
        );
    }
    has_a_place
}

fn destinations<'a>(
    report: &'a Report,
    alloc: &'a AllocationReport,
) -> impl Iterator<Item = &'a Node> {
    report
        .facts
        .nodes
        .values()
        .map(|node| &**node)
        .filter(|node| node.takes_work() && alloc.node != node.id)
}

fn fits(report: &Report, alloc: &Allocation, node: &Node) -> Option<bool> {
    let job = report.facts.jobs.get(&alloc.job)?;
    let group = job
        .groups()
        .iter()
        .find(|group| group.name == alloc.group_name)?;
    report.facts.admits(job, group, node, Some(&alloc.node))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_stops_the_plugins_last_and_only_if_they_can_release_every_claim() {
        cases!(s = Scene::usual(), s.planned(&drain("n0"));
            "a consumer": ()
                => "allowed | db (allocation a2, with db) moves | eligibility -disable n0 \
                    | -ignore-system n0] prepares retreats in 600 s | -no-deadline n0] guarded retreats | Watch db start elsewhere",
            "two of one job": s.share("db").and("db", "n0") => "allowed | Watch db start",
            "nothing": s.exit("a2", 5).unmount("n0", "db", 4) => "allowed | !moves | !Watch",
            "already draining": s.drain("n0", Drain::default()) => "allowed | -disable -keep-ineligible n0] prepares in 10 s",
            "down": s.node_down("n0", 5) => "node-not-ready",
            "absent": s.facts.nodes.remove(&"n0".into()) => "target-absent",
            "no node plugin": s.fail("a0", 5) => "node-plugin-down",
            "no system job": s.make("nodes", JobKind::Service) => "node-plugin-not-system",
            "no system job, and it has failed": s.make("nodes", JobKind::Service).fail("a0", 5) => "node-plugin-down",
            "no system job, and ended":
                s.exit("a2", 5).unmount("n0", "db", 4).make("nodes", JobKind::Service).fail("a0", 5)
                => "allowed",
            "a claim on an unknown node": s.collect("a2") => "claim-on-unknown-node",
            "of a plugin that is not there": s.keep_off("nodes", "n0").collect("a2").end("a0", 99) => "allowed",
            "unread claims there": s.hide_claims("db") => "unreadable",
            "unread claims elsewhere": s.writer("web", "n1").hide_claims("web") => "allowed",
            "unread, and maybe dead": s.writer("web", "n1").end("a3", 99).hide_claims("web") => "unreadable",
        );
    }

    #[test]
    fn it_says_where_each_consumer_can_go() {
        let zoned = |s: &mut Scene| s.volume("db").spec.topologies = vec![topology("zone=a")];
        cases!(s = Scene::usual(), s.planned(&drain("n0"));
            "the other is ineligible": s.close("n1") => "allowed, warns nowhere-to-go | !Watch",
            "it has no plugin": s.fail("a1", 5) => "allowed, warns nowhere-to-go",
            "it is in another zone": s.with(zoned) => "allowed, warns nowhere-to-go",
            "it is in the zone": s.with(zoned).fingerprint(Role::Node, "n1").topology = topology("zone=a") => "allowed",
            "another datacenter": s.spec("db").datacenters = vec!["dc2".into()] => "allowed, warns nowhere-to-go",
            "a batch job": s.make("db", JobKind::Batch) => "allowed, warns batch-must-finish | !Watch",
            "a system job": s.make("db", JobKind::System)
                => "allowed | is not replaced | alloc stop -namespace default a2] prepares retreats | !Watch",
        );
    }

    #[test]
    fn an_unmount_in_doubt_needs_a_persons_word() {
        cases!(s = Scene::usual(), s.planned(&drain("n0"));
            "failed": s.exit("a2", 99).unmount("n0", "db: busy", 90)
                => "allowed, asks unmounted-by-hand | db is no longer mounted on n0",
            "failed under its claim": s.unmount("n0", "db: busy", 90) => "allowed",
            "a report may still come": s.exit("a2", 120) => "allowed",
            "none came": s.exit("a2", 121) => "allowed, asks unmounted-by-hand",
        );
        let mut hidden = Scene::usual();
        hidden.writer("covert", "n0").exit("covert3", 500);
        assert_eq!(
            mismatch(
                "hidden",
                &hidden.planned_by(&default_only(), &drain("n0")),
                "hidden-risk | !covert"
            ),
            None
        );
    }

    #[test]
    fn a_plugin_that_runs_nowhere_else_stops_once_no_claim_needs_it() {
        let mut alone = Scene::new(&["n0", "n1"]);
        alone
            .plugin_job("both", JobKind::System, Serves::Monolith)
            .and("both", "n0")
            .close("n1");
        cases!(s = alone, s.planned(&drain("n0"));
            "idle": () => "allowed, warns plugin-stops",
            "an idle service": s.make("both", JobKind::Service) => "allowed, warns plugin-stops",
            "a claim there": s.writer("db", "n0") => "allowed, warns plugin-stops, warns nowhere-to-go",
            "a service with a claim": s.make("both", JobKind::Service).writer("db", "n0")
                => "node-plugin-not-system, controller-cannot-move",
            "a claim elsewhere": s.writer("db", "n1") => "controller-cannot-move",
            "a task without its claim": s.writer("db", "n1").event("a1", "Started", 500).release("a1")
                => "controller-cannot-move",
            "the same there": s.writer("db", "n0").event("a1", "Started", 500).release("a1")
                => "allowed, warns plugin-stops, warns nowhere-to-go",
            "unread claims": s.writer("db", "n1").hide_claims("db") => "controller-cannot-move",
            "another plugin's": s.writer("db", "n1").volume("db").spec.plugin = "other".into() => "allowed, warns plugin-stops",
        );
    }

    #[test]
    fn a_controller_moves_first() {
        cases!(s = Scene::with_controller(), s.planned(&drain("n1"));
            "the only one": ()
                => "allowed, warns controller-gap | moves first | alloc stop -namespace default a3] prepares retreats in 180 s",
            "it was ineligible": s.close("n1") => "allowed, warns controller-gap | a3] prepares in 180 s | [enable-node n1]",
            "nowhere to go": s.close("n0") => "controller-cannot-move",
            "it may not fit":
                s.group("controller").constraints = vec![Constraint { operator: "distinct_property".into(), ..Constraint::default() }]
                => "controller-cannot-move",
            "a system job": s.make("controller", JobKind::System) => "controller-cannot-move",
            "another carries on": s.and("controller", "n0") => "allowed | The one on n0 carries on | !moves first",
            "the other is being drained": s.and("controller", "n0").close("n0") => "controller-cannot-move",
            "it is down": s.fail_probe(Role::Controller, "n1", 5) => "allowed | !moves first",
            "Nomad shuns it there": s.version("1.3.14").close("n1").writer("web", "n1") => "allowed, warns controller-gap",
            "it is down, and needed": s.fail("a3", 5).writer("web", "n1") => "controller-down",
        );
        let mut three = Scene::new(&["n0", "n1", "n2"]);
        three
            .plugin_job("controller", JobKind::Service, Serves::Controller)
            .and("controller", "n0")
            .and("controller", "n1");
        let step = three.plan(&drain("n1")).steps.remove(1).work;
        assert!(matches!(
            (step.goal, step.retreat),
            (
                Some(super::Goal::ControllerMoved { elsewhere: 2, .. }),
                None
            )
        ));
    }
}
