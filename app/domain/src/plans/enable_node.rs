use super::blocker::Blocker;
use super::call::Call;
use super::goal::Goal;
use super::placing;
use super::plan::Plan;
use super::safety::Settled;
use super::step::Step;
use crate::diagnosis::Remedy;
use crate::facts::{JobStatus, Source};
use crate::names::Ref;
use crate::report::Report;
use crate::state::{ClaimState, NodeReport, PluginReport};
use crate::text::Sentence;

/// A client retries a failed unmount, or a refused claim, up to a minute later.
const SECONDS: i64 = 90;

pub fn plan(plan: &mut Plan, report: &Report, follow: bool) {
    let Some(node) = report.nodes.get(&plan.target) else {
        plan.require(report.facts.gaps_in(&[Source::Nodes]));
        return plan.block(Blocker::TargetAbsent);
    };
    let this = || node.this.clone();
    if node.eligible {
        plan.block(Blocker::NothingToDo("is already eligible"));
    }
    if node.drain.is_some() {
        plan.steps.push(
            Step::new("Halt its drain")
                .calling(Call::CancelDrain(this()))
                .until(Goal::NotDraining(this()), 10)
                .preparing(),
        );
    }
    plan.summary = Some(say!(
        "System jobs, node plugins among them, start on {} again, and other jobs may be placed there.",
        &node.this
    ));
    if report
        .facts
        .node(&node.this)
        .is_some_and(|it| it.is_drained())
    {
        plan.affected
            .push("It undoes a drain. If the node is still to be emptied, drain it with csiwatch afterwards.".into());
    }
    let enable = Step::new("Mark it eligible").calling(Call::SetEligible {
        node: this(),
        eligible: true,
    });
    plan.steps.push(enable.until(
        Goal::Eligible {
            node: this(),
            eligible: true,
        },
        10,
    ));
    if follow {
        let steps = watch_recovery(plan, report, node);
        plan.steps.extend(steps);
    }
}

/// After a drain that stranded claims, the point of enabling the node is that they get released. Whether that
/// happens is up to the node, so none of these steps can fail the action.
fn watch_recovery(plan: &mut Plan, report: &Report, node: &NodeReport) -> Vec<Step> {
    let can_return = |plugin: &PluginReport| {
        !plugin.nodes.serves(&node.this)
            && report
                .jobs
                .pick(&plugin.jobs)
                .iter()
                .any(|job| job.status != JobStatus::Stopped)
    };
    let stranded = || {
        report
            .claims_on(node)
            .filter(|(it, _)| report.plugins.get(&it.plugin).is_some_and(can_return))
    };
    // A dead claim stays until a detach, and a live one is meant to stay.
    let leaving = || {
        stranded()
            .filter(|(_, claim)| matches!(claim.state, ClaimState::Stuck | ClaimState::Releasing))
    };
    let plugins = listed(stranded().map(|(volume, _)| &volume.plugin));
    let holders = listed(leaving().map(|(_, claim)| &claim.allocation));
    let volumes = listed(leaving().map(|(volume, _)| &volume.this));
    let mut settled = Settled::default();
    settled.await_exits(&holders);
    let waiting = placing::waiting_for(plan, report, &settled, |volume| volumes.contains(volume));

    let watch = |text, goal, named: &[Ref]| {
        let advice = Remedy::advice(say!("See what holds up {}.", Sentence::list(named)));
        (!named.is_empty()).then(|| {
            Step::new(text)
                .until(goal, SECONDS)
                .optional()
                .or_try(advice)
        })
    };
    let serve = Goal::PluginsServe {
        plugins: plugins.clone(),
        node: node.this.clone(),
    };
    let release = say!("Watch {} be released", Sentence::list(&volumes));
    watch(
        say!("Watch {} start on it", Sentence::list(&plugins)),
        serve,
        &plugins,
    )
    .into_iter()
    .chain(watch(
        release,
        Goal::HoldersLetGo(holders.clone()),
        &holders,
    ))
    .chain(waiting.iter().map(placing::evaluate))
    .chain(placing::watch(&waiting, Goal::JobsRunning(waiting.clone())))
    .collect()
}

fn listed<'a>(objects: impl Iterator<Item = &'a Ref>) -> Vec<Ref> {
    Ref::by_name(objects).into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_makes_the_node_eligible_and_can_see_its_stranded_claims_through() {
        let mut stranded = Scene::usual();
        stranded.drained("n0", 99).end("a0", 99).signal("a2", 99);
        let enable = |follow| Intent::EnableNode {
            node: node("n0"),
            follow,
        };
        cases!(s = stranded, s.planned(&enable(false));
            "drained": () => "allowed | eligibility -enable n0 | !Halt | !Watch",
            "draining": s.drain("n0", Drain::default()) => "allowed | Halt its drain | It undoes a drain",
            "eligible": s.node("n0").eligible = true => "nothing-to-do",
            "absent": s.facts.nodes.clear() => "target-absent",
            "unread": s.hide(Source::Nodes) => "unreadable, target-absent",
        );
        cases!(s = stranded, s.planned(&enable(true));
            "stuck": ()
                => "allowed | Watch disk start on it [] optional | Watch db be released | Have Nomad place db \
                    | Watch db start",
            "live": s.set("a2", Run, Running, 99) => "allowed | Watch disk start | !released | !Have Nomad",
            "another holder is lost": s.and("db", "n1").lose("a3", 5) => "writer-in-doubt",
            "out of reach": s.and("db", "n1").node_down("n1", 5) => "allowed | !Have Nomad",
            "just vanished": s.and("db", "n1").seen(9).collect("a3").seen(5) => "allowed | !Have Nomad",
            "it has exited": s.and("db", "n1").end("a3", 99) => "allowed | Have Nomad",
            "its plugin serves": s.and("nodes", "n0") => "allowed | !Watch",
            "its plugin is stopped": s.stop_job("nodes") => "allowed | !Watch",
        );
    }
}
