use super::Context;
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::report::{AllocationReport, Phase};
use crate::text::shell;
use crate::{Sentence, span};

/// An allocation turns stuck only after its shutdown delay, its kill timeout and the grace period.
pub fn check(context: &Context) -> Vec<Finding> {
    context
        .report
        .allocations
        .iter()
        .filter(|alloc| alloc.phase == Phase::Stuck)
        .map(|alloc| finding(context, alloc))
        .collect()
}

fn finding(context: &Context, alloc: &AllocationReport) -> Finding {
    let volumes = alloc.volumes.iter().filter_map(|volume| context.report.volumes.get(volume));
    let held: Vec<_> =
        volumes.filter(|volume| volume.claims.iter().any(|claim| claim.allocation == alloc.this)).collect();
    let consequence = match (&held[..], &alloc.plugins[..]) {
        ([], []) => Sentence::default(),
        ([], plugins) => say!(" It no longer counts as serving {}.", Sentence::list(plugins)),
        (held, _) => {
            say!(" It still holds {}, and may be writing.", Sentence::list(held.iter().map(|volume| &volume.this)))
        }
    };
    let summary = say!(
        "Allocation {} of {} on {} was told to stop and has not.{}",
        &alloc.this,
        &alloc.job,
        &alloc.node,
        consequence
    );
    let allowed = span(alloc.facts.group.as_ref().and_then(|group| group.stop_time).unwrap_or_default());
    let told = Evidence::new(say!(
        "Nomad told it to stop, and it is still {}. A clean stop takes {} at most.",
        alloc.facts.client.to_string(),
        allowed
    ));
    let last_event = alloc.facts.events.last().map(|event| {
        Evidence::new(say!("Its last task event is {}.", &event.kind)).at(event.at).quoting(Some(&event.message))
    });
    // Their arguments are left out, because they can hold secrets.
    let list_processes = format!(
        "sudo grep -slzx {} /proc/[0-9]*/environ | cut -d/ -f3 | xargs -r ps -o pid,stat,comm -p",
        shell::quote(&format!("NOMAD_ALLOC_ID={}", alloc.this.id))
    );
    let remedies = [
        Remedy::command(say!("On {}, list its processes, and kill them by their PID.", &alloc.node), list_processes),
        Remedy::command(
            say!("If none is left, restart the Nomad client on {}. Its other tasks keep running.", &alloc.node),
            "sudo systemctl restart nomad".into(),
        ),
        Remedy::advice(say!(
            "A process in state D waits on a dead mount, and cannot be killed. Then reboot {}.",
            &alloc.node
        )),
    ];
    let cause = held.iter().find_map(|volume| context.why_unserved(context.plugin_of(volume)?, &alloc.node));
    let finding = Finding::new(
        Code::AllocStuckStopping,
        Severity::critical_if(!held.is_empty()),
        &alloc.this,
        alloc.since,
        summary,
    );
    finding.because(cause).evidence([told.at(alloc.since)].into_iter().chain(last_event)).remedies(remedies)
}
