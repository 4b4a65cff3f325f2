use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::Process;
use crate::state::{AllocationReport, Phase};
use crate::text::span;
use crate::text::{Sentence, shell};

/// An allocation turns stuck only after its shutdown delay, its kill timeout and the grace period.
pub fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .allocations
        .iter()
        .filter(|alloc| alloc.phase == Phase::Stuck)
        .map(|alloc| finding(context, alloc))
        .collect()
}

fn finding(context: &Context, alloc: &AllocationReport) -> Finding {
    let volumes = alloc
        .volumes
        .iter()
        .filter_map(|volume| context.state.volumes.get(volume));
    let held: Vec<_> = volumes
        .filter(|volume| {
            volume
                .claims
                .iter()
                .any(|claim| claim.allocation == alloc.this)
        })
        .collect();
    let consequence = match (&held[..], &alloc.plugins[..]) {
        ([], []) => Sentence::default(),
        ([], plugins) => say!(
            " It no longer counts as serving {}.",
            Sentence::list(plugins)
        ),
        (held, _) => {
            say!(
                " It still holds {}, and may be writing.",
                Sentence::list(held.iter().map(|volume| &volume.this))
            )
        }
    };
    let summary = say!(
        "Allocation {} of {} on {} {}.{}",
        &alloc.this,
        &alloc.job,
        &alloc.node,
        if alloc.facts.lingers() {
            "is over for Nomad, but a task of it has not ended"
        } else {
            "was told to stop and has not"
        },
        consequence
    );
    let allowed = span(
        alloc
            .facts
            .group
            .as_ref()
            .and_then(|group| group.stop_time)
            .unwrap_or_default(),
    );
    let told = Evidence::new(say!(
        "Nomad {} {}. A clean stop takes {} at most.",
        if alloc.facts.lingers() {
            "may free its claims at any moment, as it reads"
        } else {
            "told it to stop, and it is still"
        },
        alloc.facts.client.to_string(),
        allowed
    ));
    let last_event = alloc.facts.events.last().map(|event| {
        Evidence::new(say!("Its last task event is {}.", &event.kind))
            .at(event.at)
            .quoting(&alloc.this, Some(&event.message))
    });
    let seen = context
        .index
        .hosts
        .fresh(&alloc.node)
        .filter(|host| host.report.sees_processes && host.speaks_for_its_node());
    let processes = seen.map(|host| {
        host.report
            .tasks
            .get(&alloc.facts.id)
            .map_or(&[][..], Vec::as_slice)
    });
    let on_host = processes.map(|processes| {
        let each = processes.iter().map(|it| {
            say!(
                "{} {}",
                by_hand::name(it, &alloc.this),
                it.state.to_string()
            )
        });
        Evidence::new(match processes {
            [] => say!("The probe on {} sees no process of it.", &alloc.node),
            _ => say!(
                "The probe on {} sees that {}.",
                &alloc.node,
                Sentence::all(each)
            ),
        })
    });
    let cause = held
        .iter()
        .find_map(|volume| context.why_unserved(context.plugin_of(volume)?, &alloc.node));
    let finding = Finding::new(
        Code::AllocStuckStopping,
        Severity::critical_if(!held.is_empty()),
        &alloc.this,
        alloc.since,
        summary,
    );
    let related = [&alloc.job, &alloc.node]
        .into_iter()
        .chain(&alloc.plugins)
        .chain(held.iter().map(|it| &it.this));
    finding
        .related(related)
        .because(cause)
        .evidence(
            on_host
                .into_iter()
                .chain([told.at(alloc.since)])
                .chain(last_event),
        )
        .remedies(remedies(context, alloc, processes))
}

/// `processes` is `None` without a probe.
fn remedies(
    context: &Context,
    alloc: &AllocationReport,
    processes: Option<&[Process]>,
) -> Vec<Remedy> {
    let restart = Remedy::command(
        say!(
            "If no process is left, restart the Nomad client on {}. Its other tasks keep running.",
            &alloc.node
        ),
        "sudo systemctl restart nomad".into(),
    );
    if let Some(processes) = processes {
        let steps = by_hand::end(
            by_hand::host(context.state, &alloc.node),
            processes,
            &alloc.this,
        );
        return if steps.is_empty() {
            vec![restart]
        } else {
            steps
        };
    }
    // Their arguments are left out, because they can hold secrets.
    let list_processes = format!(
        "sudo grep -slzx {} /proc/[0-9]*/environ | cut -d/ -f3 | xargs -r ps -o pid,stat,comm -p",
        shell::quote(&format!("NOMAD_ALLOC_ID={}", alloc.this.id))
    );
    vec![
        Remedy::command(
            say!(
                "On {}, list its processes with this command. Then kill each by its PID.",
                &alloc.node
            ),
            list_processes,
        ),
        restart,
        Remedy::advice(say!(
            "A process in state D waits on a dead mount, and cannot be killed. Then reboot {}.",
            &alloc.node
        )),
    ]
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_after_the_stop_time_and_the_grace() {
        cases!(s = Scene::usual(), s.findings(Code::AllocStuckStopping);
            "in time": s.signal("a2", 64) => "",
            "overdue": s.signal("a2", 65)
                => "critical a2 | for 65 s | was told to stop and has not | still holds db, and may be writing \
                    | it is still running | takes 5 s at most | NOMAD_ALLOC_ID=a2 | related [db, db, n0]",
            "timed from its signal": s.event("a2", "Killing: sent a signal", 70).signal("a2", 1)
                => "critical a2 | for 70 s | last task event is Killing. sent a signal",
            "failed with a task left": s.linger("a2", 65) => "critical a2 | is over for Nomad | may free its claims",
            "its claim is gone": s.signal("a2", 65).release("a2") => "warning a2 | !still holds | !serving",
            "another holds it": s.signal("a2", 65).release("a2").and("db", "n0") => "warning a2",
            "a plugin": s.signal("a1", 65) => "warning a1 | no longer counts as serving disk",
            "without its plugin": s.signal("a2", 65).fail("a0", 100) => "critical a2 from node-plugin-down",
            "a probe sees it": s.signal("a2", 65).probe("n0", 1)
                => "critical a2 | process 102 (postgres) runs | On n0 (n0.example), end process 102 | [sudo kill -KILL 102] | !environ | !systemctl",
            "in the kernel": s.signal("a2", 65).probe("n0", 1).host("n0").tasks.values_mut().for_each(|it| it[0].state = ProcessState::Blocked)
                => "critical a2 | (state D) | reboot the host",
            "it sees none": s.signal("a2", 65).probe("n0", 1).end_on_host("a2") => "critical a2 | no process of it | systemctl | !kill",
            "it is silent": s.signal("a2", 65).probe("n0", 31) => "critical a2 | environ",
            "out of reach": s.signal("a2", 65).node_down("n0", 10) => "",
            "its stop time is unknown": s.signal("a2", 999).alloc("a2").group = None => "",
        );
    }
}
