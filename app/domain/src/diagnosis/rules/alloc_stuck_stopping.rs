//! `alloc-stuck-stopping`: an allocation was told to stop, and a task of it has not ended.

use super::shared::node_plugin_cause;
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Impact, Rule};
use crate::facts::{Process, Source};
use crate::state::{AllocationReport, Phase, VolumeReport};
use crate::text::{Sentence, shell, span};

pub const RULE: Rule = Rule {
    code: Code::AllocStuckStopping,
    title: "{} will not stop",
    needs: &[Source::Jobs, Source::Allocations, Source::Nodes],
    caused_by: &[
        Code::DrainUnsafe,
        Code::PluginNeverHealthy,
        Code::NodePluginDown,
    ],
    impact: Some(Impact::AllocationStuck),
    flags: &[Flag::SparesData],
    check,
};

/// This rule applies no grace period. An allocation turns stuck only after its shutdown delay, its kill timeout and the
/// grace period have passed.
fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .allocations
        .iter()
        .filter(|alloc| alloc.phase == Phase::Stuck)
        .map(|alloc| finding(context, alloc))
        .collect()
}

fn finding(context: &Context, alloc: &AllocationReport) -> Finding {
    let mut held = context.state.volumes.pick(&alloc.volumes);
    held.retain(|volume| {
        volume
            .claims
            .iter()
            .any(|claim| claim.allocation == alloc.this)
    });
    let processes = processes_on_host(context, alloc);

    let mut evidence = Vec::new();
    if let Some(processes) = processes {
        evidence.push(probe_evidence(alloc, processes));
    }
    evidence.push(nomad_evidence(alloc));
    if let Some(event) = alloc.facts.events.last() {
        let text = say!("Its last task event is {}.", &event.kind);
        evidence.push(
            Evidence::new(text)
                .at(event.at)
                .quoting(&alloc.this, Some(&event.message)),
        );
    }
    let cause = held
        .iter()
        .find_map(|volume| node_plugin_cause(context, context.plugin_of(volume)?, &alloc.node));
    let severity = Severity::critical_if(!held.is_empty());
    RULE.finding(severity, &alloc.this, alloc.since, summary(alloc, &held))
        .related([&alloc.job, &alloc.node])
        .related(&alloc.plugins)
        .related(held.iter().map(|volume| &volume.this))
        .because(cause)
        .evidence(evidence)
        .remedies(remedies(context, alloc, processes))
}

fn summary(alloc: &AllocationReport, held: &[&VolumeReport]) -> Sentence {
    let text = if alloc.facts.has_lingering_task() {
        "Allocation {} of {} on {} is over for Nomad, but a task of it has not ended."
    } else {
        "Allocation {} of {} on {} was told to stop and has not."
    };
    let summary = say!(text, &alloc.this, &alloc.job, &alloc.node);
    if !held.is_empty() {
        let volumes = Sentence::list(held.iter().map(|volume| &volume.this));
        summary.then(say!(" It still holds {}, and may be writing.", volumes))
    } else if !alloc.plugins.is_empty() {
        let plugins = Sentence::list(&alloc.plugins);
        summary.then(say!(" It no longer counts as serving {}.", plugins))
    } else {
        summary
    }
}

/// The allocation's processes, or `None` if no probe can tell.
fn processes_on_host<'a>(context: &Context<'a>, alloc: &AllocationReport) -> Option<&'a [Process]> {
    let host = context.index.hosts.fresh(&alloc.node)?;
    if !host.report.sees_processes || !host.is_sole_host_of_node() {
        return None;
    }
    match host.report.tasks.get(&alloc.facts.id) {
        Some(processes) => Some(processes),
        None => Some(&[]),
    }
}

fn probe_evidence(alloc: &AllocationReport, processes: &[Process]) -> Evidence {
    if processes.is_empty() {
        return Evidence::new(say!("The probe on {} sees no process of it.", &alloc.node));
    }
    let states = processes.iter().map(|it| {
        say!(
            "{} {}",
            by_hand::describe_process(it, &alloc.this),
            it.state.to_string()
        )
    });
    let text = "The probe on {} sees that {}.";
    Evidence::new(say!(text, &alloc.node, Sentence::all(states)))
}

fn nomad_evidence(alloc: &AllocationReport) -> Evidence {
    let text = if alloc.facts.has_lingering_task() {
        "Nomad may free its claims at any moment, as it reads {}. A clean stop takes {} at most."
    } else {
        "Nomad told it to stop, and it is still {}. A clean stop takes {} at most."
    };
    let stop_time = alloc.facts.group.as_ref().and_then(|group| group.stop_time);
    let allowed = span(stop_time.unwrap_or_default());
    Evidence::new(say!(text, alloc.facts.client.to_string(), allowed)).at(alloc.since)
}

fn remedies(
    context: &Context,
    alloc: &AllocationReport,
    processes: Option<&[Process]>,
) -> Vec<Remedy> {
    let node = &alloc.node;
    let text =
        "If no process is left, restart the Nomad client on {}. Its other tasks keep running.";
    let restart = Remedy::command(say!(text, node), "sudo systemctl restart nomad".into());
    match processes {
        Some([]) => vec![restart],
        Some(processes) => {
            let host = by_hand::describe_host(context.state, node);
            by_hand::end_processes(host, processes, &alloc.this)
        }
        None => {
            let reboot =
                "A process in state D waits on a dead mount, and cannot be killed. Then reboot {}.";
            vec![
                list_processes(alloc),
                restart,
                Remedy::advice(say!(reboot, node)),
            ]
        }
    }
}

/// The command leaves the processes' arguments out, because they can hold secrets.
fn list_processes(alloc: &AllocationReport) -> Remedy {
    let command = format!(
        "sudo grep -slzx {} /proc/[0-9]*/environ | cut -d/ -f3 | xargs -r ps -o pid,stat,comm -p",
        shell::quote(&format!("NOMAD_ALLOC_ID={}", alloc.this.id))
    );
    let text = "On {}, list its processes with this command. Then kill each by its PID.";
    Remedy::command(say!(text, &alloc.node), command)
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_after_the_stop_time_and_the_grace() {
        cases!(s = Scene::usual(), describe_findings(&s, Code::AllocStuckStopping);
            "in time": s.signal("a2", 64) => "",
            "overdue": s.signal("a2", 65)
                => "critical a2 | for 65 s | was told to stop and has not | still holds db, and may be writing \
                    | it is still running | takes 5 s at most | NOMAD_ALLOC_ID=a2 | related [db, db, n0]",
            "timed from its signal": s.event("a2", "Killing: sent a signal", 70).signal("a2", 1)
                => "critical a2 | for 70 s | last task event is Killing. sent a signal",
            "failed with a task left": s.fail_with_live_task("a2", 65) => "critical a2 | is over for Nomad | may free its claims",
            "its claim is gone": s.signal("a2", 65).release("a2") => "warning a2 | to stop and has not.]",
            "another holds it": s.signal("a2", 65).release("a2").and_place("db", "n0") => "warning a2",
            "a plugin": s.signal("a1", 65) => "warning a1 | no longer counts as serving disk",
            "without its plugin": s.signal("a2", 65).fail("a0", 100) => "critical a2 from node-plugin-down",
            "a probe sees it": s.signal("a2", 65).probe("n0", 1)
                => "critical a2 | process 102 (postgres) runs | On n0 (n0.example), end process 102 | [sudo kill -KILL 102] | steps [kill, kill]",
            "in the kernel": s.signal("a2", 65).probe("n0", 1).host("n0").tasks.values_mut().for_each(|it| it[0].state = ProcessState::Blocked)
                => "critical a2 | (state D) | reboot the host",
            "it sees none": s.signal("a2", 65).probe("n0", 1).end_on_host("a2") => "critical a2 | no process of it | systemctl | steps [systemctl]",
            "it is silent": s.signal("a2", 65).probe("n0", 31) => "critical a2 | environ",
            "out of reach": s.signal("a2", 65).node_down("n0", 10) => "",
            "its stop time is unknown": s.signal("a2", 999).alloc("a2").group = None => "",
        );
    }
}
