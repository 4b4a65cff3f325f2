//! `mount-leftover`: a probe sees a mount that no live claim accounts for.
//!
//! The finding is on the volume. If Nomad no longer lists the volume, the finding is on the node.

use super::shared::{claim_cause, mount_evidence, node_down_cause, volumes_with_mounts};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::{MountState, Scope, Source};
use crate::names::Ref;
use crate::state::{MountReport, NodeReport, StrayMount, VolumeReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::MountLeftover,
    title: "{} has a mount that was left behind",
    needs: &[Source::Volumes, Source::Allocations, Source::Nodes],
    caused_by: &[
        Code::TwoWritersPossible,
        Code::MountedTwice,
        Code::NodeDown,
        Code::AllocStuckStopping,
        Code::UnmountFailed,
        Code::ClaimOrphaned,
        Code::ClaimStale,
        Code::ClaimUnreachable,
    ],
    impact: None,
    flags: &[],
    check,
};

/// A finding shows only this many mounts of unlisted volumes. The node's page lists them all.
const MOST_STRAYS: usize = 5;

fn check(context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (volume, mounts) in volumes_with_mounts(context, |state| state == MountState::Leftover) {
        findings.extend(of_volume(context, volume, &mounts));
    }
    // A volume that seems to be unlisted may only be hidden, unless every gap is about a volume that is listed.
    let sees_every_volume = context
        .index
        .facts
        .gaps_in(&[Source::Volumes])
        .all(|gap| matches!(gap.scope, Scope::Object(_)));
    if sees_every_volume {
        for node in context.state.nodes.iter() {
            findings.extend(of_node(context, node));
        }
    }
    findings
}

fn of_volume(context: &Context, volume: &VolumeReport, mounts: &[&MountReport]) -> Option<Finding> {
    let since = context.overdue(RULE.code, &volume.this, None)?;
    let nodes = Ref::by_name(mounts.iter().map(|it| &it.node));
    let text = "{} is still mounted on {}, with no live claim there.";
    let mut summary = say!(text, &volume.this, Sentence::list(nodes.clone()));
    let process = mounts.iter().find_map(|it| it.processes().first());
    if let Some(process) = process {
        let name = by_hand::describe_process(process, &volume.this);
        summary = summary.then(say!(" It is held by {}, which may be writing.", name));
    }

    let mut remedies = Vec::new();
    for node in &nodes {
        remedies.extend(by_hand::free_volume(
            context.state,
            node,
            &volume.this,
            None,
        ));
    }
    // Nothing may be killed or unmounted under an allocation that has not ended, so such an allocation is replaced.
    let allocations = mounts.iter().filter_map(|it| it.allocation.as_ref());
    for alloc in context.state.allocations.pick(allocations) {
        if !alloc.facts.has_ended() {
            let text = say!("Replace {}, so that the next has a claim.", &alloc.this);
            remedies.push(Remedy::action(text, Action::ReplaceAllocation, &alloc.this));
        }
    }
    let severity = Severity::critical_if(process.is_some() && volume.disk.one_writer);
    Some(
        RULE.finding(severity, &volume.this, since, summary)
            .because(cause(context, volume, &nodes))
            .evidence(mounts.iter().map(|it| mount_evidence(context, volume, it)))
            .remedies(remedies),
    )
}

fn cause<'a>(context: &'a Context, volume: &VolumeReport, nodes: &[&Ref]) -> Option<&'a Finding> {
    let dead_claim = volume
        .dead_claims()
        .find(|claim| nodes.iter().any(|node| claim.is_on(node)));
    context
        .earlier_finding(
            &[Code::TwoWritersPossible, Code::MountedTwice],
            &volume.this,
        )
        .or(dead_claim.and_then(|claim| claim_cause(context, volume, claim)))
        .or(context.earlier_finding(&[Code::UnmountFailed], &volume.this))
        .or(node_down_cause(context, nodes.iter().copied()))
}

fn of_node(context: &Context, node: &NodeReport) -> Option<Finding> {
    let strays: Vec<_> = node.strays.iter().filter(|it| !it.is_in_use).collect();
    if strays.is_empty() {
        return None;
    }
    // Nomad and a probe tell of a change at different moments, so a later report of the probe must still show the mounts.
    let hosts = &context.index.hosts;
    let timer = format!("stray/{}", Finding::id_of(RULE.code, &node.this));
    hosts.confirm(timer, &[hosts.get(&node.this)?], None)?;
    let since = context.overdue(RULE.code, &node.this, None)?;

    let volumes = Ref::distinct(strays.iter().map(|stray| stray.volume.clone()));
    let text = "{} still has mounts of {}, which Nomad does not list.";
    let summary = say!(text, &node.this, Sentence::list(&volumes));
    let evidence = strays
        .iter()
        .take(MOST_STRAYS)
        .map(|stray| stray_evidence(&node.this, stray));
    let remedies = volumes
        .iter()
        .take(MOST_STRAYS)
        .flat_map(|volume| by_hand::free_volume(context.state, &node.this, volume, None));
    Some(
        RULE.finding(Severity::Warning, &node.this, since, summary)
            .because(node_down_cause(context, [&node.this]))
            .evidence(evidence)
            .remedies(remedies),
    )
}

fn stray_evidence(node: &Ref, stray: &StrayMount) -> Evidence {
    let mut text = say!("The probe on {} sees it mounted.", node);
    if let Some(process) = stray.mount.processes.first() {
        let name = by_hand::describe_process(process, &stray.volume);
        text = text.then(say!(" It is held by {}.", name));
    }
    Evidence::new(text).quoting(&stray.volume, Some(&stray.mount.path))
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_names_what_holds_the_mount_and_how_to_be_rid_of_it() {
        cases!(s = Scene::usual().probe("n0", 1), describe_findings(&s, Code::MountLeftover);
            "claimed": () => "",
            "within the grace period": s.seen(99).exit("a2", 59).seen(59) => "",
            "a process has it": s.exit("a2", 99)
                => "critical db | still mounted on n0 | process 102 (postgres), which may be writing | n0 (n0.example) | [sudo kill -KILL 102] \
                    | umount /nomad/csi/node/disk/per-alloc/a2/db/rw-file-system-x /nomad/csi/node/disk/staging/default/db/rw-file-system-x]",
            "its probe has fallen silent": s.exit("a2", 199).report_again("n0", 150).seen(150).report_again("n0", 130).seen(130)
                => "critical db | sudo csiwatch probe --once | !kill | !umount",
            "none has": s.exit("a2", 99).end_on_host("a2") => "warning db | umount | steps [umount]",
            "only the kernel holds it": s.exit("a2", 99).end_on_host("a2").unmount_on_host("a2").staging("db").is_on_host = false
                => "warning db | finds no process that has it | steps [advice]",
            "it is mounted elsewhere": s.exit("a2", 99).end_on_host("a2").unmount_on_host("a2").mount("a2").other_paths = vec!["/mnt/my rescue".into()]
                => "warning db | umount '/mnt/my rescue' /nomad/",
            "an exporter keeps a copy": s.exit("a2", 99).release_on_host("a2", Release::KeptIdle) => "",
            "of many writers": s.exit("a2", 99).share("db") => "warning db",
            "beside a live holder": s.share("db").and_place("db", "n0").probe("n0", 1).exit("a2", 99) => "warning db | per-alloc/a2 | !staging | !per-alloc/a3",
            "its holder was lost": s.crash("n0", 99) => "critical db from claim-stale",
            "its unmount failed": s.exit("a2", 99).unmount("n0", "db: busy", 90) => "critical db from unmount-failed",
            "the volume is gone": s.exit("a2", 99).deregister("db") => "warning n0 | mounts of db, which | process 102 | kill -KILL 102 | umount",
            "and its holder too": s.exit("a2", 99).collect("a2").deregister("db") => "warning n0 | mounts of db, which",
            "under a task that runs": s.deregister("db") => "",
            "it may be hidden": s.exit("a2", 99).deregister("db").gap(Scope::Namespace("default".into())) => "",
        );
    }
}
