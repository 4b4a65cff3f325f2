//! `mounted-twice`: probes see a disk that allows one writer mounted on two nodes at once.

use std::collections::BTreeSet;

use super::shared::mount_evidence;
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::{AccessMode, Source};
use crate::names::Ref;
use crate::state::{MountReport, VolumeReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::MountedTwice,
    title: "{} is mounted on two nodes",
    needs: &[Source::Volumes],
    caused_by: &[Code::TwoWritersPossible],
    impact: None,
    flags: &[Flag::Urgent, Flag::NeedsFreshProbe],
    check,
};

/// A mount, with the volume under whose ID it was made. One disk can be registered as several volumes.
type VolumeMount<'a> = (&'a VolumeReport, &'a MountReport);

/// No grace period applies. Each probe only has to report once more, because in an ordinary move the report of the old
/// node lags behind.
fn check(context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    if context.index.facts.disks.hosts.is_empty() {
        return findings;
    }
    for disk in context.state.disks().filter(|disk| disk.one_writer) {
        let mut mounts = Vec::new();
        for volume in context.state.volumes.pick(&disk.volumes) {
            for mount in volume.mounts.iter().filter(|it| can_do_harm(it)) {
                mounts.push((volume, mount));
            }
        }
        if mounts.len() > 1 {
            findings.extend(finding(context, &mounts));
        }
    }
    findings
}

/// Two kernels that keep one block device mounted damage it even when it is idle. An idle mount of a file server does no harm.
fn can_do_harm(mount: &MountReport) -> bool {
    let Some(facts) = &mount.facts else {
        return false;
    };
    mount.fresh && (!mount.is_idle || facts.is_on_a_block_device())
}

fn finding(context: &Context, mounts: &[VolumeMount]) -> Option<Finding> {
    let nodes = Ref::by_name(mounts.iter().map(|(_, mount)| &mount.node));
    let writers: BTreeSet<_> = mounts
        .iter()
        .filter(|(_, mount)| mount.facts.as_ref().is_some_and(|it| it.writable))
        .map(|(_, mount)| &mount.node)
        .collect();
    // A multi-node volume allows readers beside its one writer. A single-node volume does not.
    let is_single_node = mounts.iter().any(|(volume, _)| is_for_one_node(volume));
    let writers_allowed = if is_single_node { 0 } else { 1 };
    if nodes.len() < 2 || writers.len() <= writers_allowed {
        return None;
    }
    let subject = &mounts.first()?.0.this;
    let hosts = &context.index.hosts;
    let probes: Vec<_> = nodes.iter().filter_map(|node| hosts.get(*node)).collect();
    let since = hosts.confirm(Finding::id_of(RULE.code, subject), &probes, None)?;

    let who = if writers.len() == nodes.len() {
        "each".into()
    } else {
        Sentence::list(Ref::by_name(writers))
    };
    let text =
        "{} is mounted on {} at once, and {} can write. Stop one, and check the file system.";
    let summary = say!(text, subject, Sentence::list(nodes), who);
    let cause = mounts
        .iter()
        .find_map(|(volume, _)| context.earlier_finding(&[Code::TwoWritersPossible], &volume.this));
    let evidence = mounts
        .iter()
        .map(|(volume, mount)| mount_evidence(context, volume, mount));
    Some(
        RULE.finding(Severity::Critical, subject, since, summary)
            .because(cause)
            .related(mounts.iter().map(|(volume, _)| &volume.this))
            .evidence(evidence)
            .remedies(remedies(context, mounts)),
    )
}

fn is_for_one_node(volume: &VolumeReport) -> bool {
    volume.spec().capabilities.iter().all(|it| {
        matches!(
            it.access_mode,
            AccessMode::SingleNodeWriter | AccessMode::SingleNodeReaderOnly
        )
    })
}

/// First the steps that remove the mounts which no job holds, and then those that stop the jobs.
fn remedies(context: &Context, mounts: &[VolumeMount]) -> Vec<Remedy> {
    let mut steps = Vec::new();
    let mut stops = Vec::new();
    for (volume, mount) in mounts {
        let claim = volume
            .claims
            .iter()
            .find(|claim| mount.is_of(claim) && claim.has_consumer());
        if let Some(job) = claim.and_then(|it| it.job.as_ref()) {
            let text = "Stop {}, and check the file system while nothing has it mounted.";
            stops.push(Remedy::action(say!(text, job), Action::StopJob, job));
        } else {
            steps.extend(by_hand::free_volume(
                context.state,
                &mount.node,
                &volume.this,
                None,
            ));
        }
    }
    steps.extend(stops);
    steps
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_once_both_probes_have_looked_again() {
        let moved = Scene::usual()
            .seen(9)
            .probe("n0", 5)
            .exit("a2", 5)
            .and_place("db", "n1")
            .probe("n1", 5)
            .seen(5)
            .report_again("n0", 3)
            .report_again("n1", 3)
            .clone();
        let read = |s: &mut Scene, id| s.mount(id).writable = false;
        let one_of_many = |s: &mut Scene| {
            s.volume("db").spec.capabilities[0].access_mode = AccessMode::MultiNodeSingleWriter
        };
        cases!(s = moved, describe_findings(&s, Code::MountedTwice);
            "both have": () => "critical db | for 5 s | on n0 and n1 at once, and each can write | kill -KILL 102 | per-alloc/a2 | !per-alloc/a3 | [stop-job db]",
            "the old node has not": s.report_again("n0", 4) => "",
            "it has, and unmounted": s.clear_host("n0") => "",
            "an exporter keeps the disk mounted": s.release_on_host("a2", Release::KeptIdle) => "critical db | kill -TERM 77",
            "or a share": s.with(|s| (s.mount("a2").device, s.staging("db").device) = ("0:50".into(), "0:50".into())).release_on_host("a2", Release::KeptIdle) => "",
            "it has fallen silent": s.report_again("n0", 31) => "",
            "one reads": read(&mut s, "a2") => "critical db | and n1 can write",
            "both read": (read(&mut s, "a2"), read(&mut s, "a3")) => "",
            "many writers": s.share("db").memory.lost_writers.clear() => "",
            "readers are allowed": (one_of_many(&mut s), read(&mut s, "a2")) => "",
            "a second writer is not": one_of_many(&mut s) => "critical db",
        );
        cases!(s = Scene::usual().twin("twin"), describe_findings(&s, Code::MountedTwice);
            "under two IDs": s.and_place("twin", "n1").probe("n0", 1).probe("n1", 1) => "critical db from two-writers-possible | [stop-job db] | [stop-job twin] \
                    | steps [stop-job, stop-job]",
            "on one node": s.and_place("twin", "n0").probe("n0", 1) => "",
            "two disks": s.writer("web", "n1").probe("n0", 1).probe("n1", 1) => "",
            "after a loss": s.probe("n0", 1).event("a2", "Started", 500).crash("n0", 99).release("a2").and_place("db", "n1").probe("n1", 1)
                => "critical db from two-writers-possible",
        );
    }
}
