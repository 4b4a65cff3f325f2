//! `data-unpinned`: nothing keeps Nomad from starting a job on another node's host volume of the
//! same name.

use super::shared::pin_to;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::{Job, JobKind, Source};
use crate::memory::DataHome;
use crate::names::Ref;
use crate::state::{DataPlace, HostVolumeReport, Wanted};
use crate::table::HashSet;
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::DataUnpinned,
    title: "{} could start without its data",
    needs: &[Source::Nodes, Source::Jobs, Source::Allocations],
    caused_by: &[],
    impact: None,
    flags: &[Flag::Advice, Flag::NeedsJobSpecs],
    check,
};

/// One name can be on every node, and the first few make the point.
const MOST_NAMED: usize = 3;

fn check(context: &Context) -> Vec<Finding> {
    let mut findings = Vec::from_iter(for_new_volume_in_job_file(context));
    for key in context.state.data_homes.keys() {
        if let Some(job) = context.index.facts.jobs.get(key)
            && job.wants_to_run()
            && !job.kind.is_batch()
            && context
                .earlier_finding(&[Code::DataLeftBehind], &Ref::job(key))
                .is_none()
        {
            // The allocations of a group have the same choice of volumes, so one stands for all.
            let mut seen = HashSet::default();
            for data in context.state.data_of(job) {
                if !data.is_needed_by(job) || !seen.insert((&data.group, &data.home.volume.name)) {
                    continue;
                }
                // A job gets one finding, for its first volume that is not pinned.
                if let Some(finding) = finding(context, job, data) {
                    findings.push(finding);
                    break;
                }
            }
        }
    }
    findings
}

/// The finding for a job's file that would write to a host volume on which it has no data yet.
fn for_new_volume_in_job_file(context: &Context) -> Option<Finding> {
    let (job, report) = context.submitted_job()?;
    let has_moved = context
        .earlier_finding(&[Code::DataLeftBehind], &report.this)
        .is_some();
    if job.kind != JobKind::Service || !job.wants_to_run() || has_moved {
        return None;
    }
    let placement = context.state.host_placement();
    for group in job.groups() {
        for request in group.host_volumes.iter().filter(|it| it.writes()) {
            for (index, name) in request.ids(group.count).enumerate() {
                let wanted = Wanted { job, group, index };
                let mut offered = placement.named(&name);
                offered.retain(|it| {
                    placement.node_of(it).is_some()
                        && placement.lasting_refusal(wanted, request, it).is_none()
                });
                if are_one_copy(context, &offered)
                    || context
                        .state
                        .data_of(job)
                        .any(|it| it.home.volume.name == name)
                {
                    continue;
                }
                let text = "Job {} would write to host volume {}, which several nodes have. Nomad could later start it on another, without its data.";
                let places = Sentence::list(offered.into_iter().map(HostVolumeReport::describe));
                let advice =
                    "Choose a node, and add a constraint on ${node.unique.id} to the group.";
                return Some(
                    RULE.finding(
                        Severity::Info,
                        &report.this,
                        context.index.clock.now,
                        say!(text, &report.this, &name),
                    )
                    .evidence([Evidence::new(say!("It could get {}.", places))])
                    .remedies([Remedy::advice(advice)]),
                );
            }
        }
    }
    None
}

/// Whether there is no choice of volumes, or probes show them all to be one network folder.
fn are_one_copy(context: &Context, volumes: &[&HostVolumeReport]) -> bool {
    let placement = context.state.host_placement();
    let exports: Vec<_> = volumes.iter().map(|it| placement.export_of(it)).collect();
    exports
        .windows(2)
        .all(|pair| pair[0].is_some() && pair[0] == pair[1])
}

fn finding(context: &Context, job: &Job, data: &DataHome) -> Option<Finding> {
    let place = DataPlace::of(context.state.host_placement(), job, data)?;
    let others: Vec<_> = place.other_copies().take(MOST_NAMED).collect();
    if others.is_empty() {
        return None;
    }
    let this = Ref::job(&job.key);
    let reason = if !place.has_sticky_claim() {
        "Nothing ties it to that node"
    } else if context.index.facts.cluster.may_let_sticky_claims_lapse() {
        "Its sticky claim gives way to a node with a higher score, and ends when Nomad collects the allocation"
    } else {
        "Its sticky claim gives way to a node with a higher score"
    };
    let text = "Job {} keeps data in {} on {}. {}, so Nomad could start it on another volume of that name.";
    let summary = say!(text, &this, &data.home.volume, &data.home.node, reason);
    let offered = Sentence::list(others.iter().copied().map(HostVolumeReport::describe));
    let evidence = Evidence::new(say!("It could get {}.", offered)).about([&data.home.volume]);
    let since = context.since(RULE.code, &this, Some(data.home.since));
    Some(
        RULE.finding(Severity::Info, &this, since, summary)
            .evidence([evidence])
            .remedies([pin_to(&this, job.group(&data.group), &data.home)]),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_names_the_writers_that_another_node_could_take() {
        cases!(s = Scene::with_host_volumes(), s.findings(Code::DataUnpinned);
            "two nodes": () => "info pg | Nothing ties it | It could get data on n1. | value     = \"n0\"",
            "the other is drained for now": s.drained("n1", 50) => "info pg",
            "pinned": s.keep_off("pg", "n1") => "",
            "one node": s.node("n1").host_volumes.clear() => "",
            "the other is read-only": s.node("n1").host_volumes[0].read_only = true => "",
            "one network share": s.export("n0", "nas:/a").export("n1", "nas:/a") => "",
            "it only reads": s.ask_host("pg", |it| it.read_only = true) => "",
            "a system job": s.set_job_kind("pg", JobKind::System) => "",
            "stopped": s.stop_job("pg") => "",
            "it has happened": s.move_to("a0", "n1") => "",
            "sticky": s.make_sticky() => "info pg | ends when Nomad collects",
            "sticky, where claims last": s.make_sticky().version("1.10.5") => "info pg | gives way | !collects",
            "several allocations": s.scale("pg", 2) => "info pg | per_alloc = true",
        );
    }
}
