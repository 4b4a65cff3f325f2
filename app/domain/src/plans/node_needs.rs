//! What still needs a node's plugins: claims, tasks and mounts on the node, and the volumes that
//! its controller serves.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::diagnosis::by_hand;
use crate::facts::Role;
use crate::names::Ref;
use crate::report::Report;
use crate::state::{Disk, DiskUser, NodeReport, PluginReport, VolumeReport};
use crate::text::{Sentence, count};

const MOST_REASONS: usize = 10;

/// For each volume, the time up to which the operator has vouched for unmounts that failed or were
/// never reported.
pub type VouchedUnmounts = BTreeMap<Ref, Timestamp>;

/// The first few reasons of each kind why a node's node plugins must keep running.
pub struct NodeNeeds {
    pub claims: Vec<Sentence>,
    /// Tasks that use a disk without a claim.
    pub tasks: Vec<Sentence>,
    pub mounts: Vec<Sentence>,
}

impl NodeNeeds {
    pub fn of(report: &Report, node: &NodeReport, vouched: &VouchedUnmounts) -> Self {
        Self {
            claims: first_few(claims(report, node), "claim"),
            tasks: first_few(tasks_without_a_claim(report, node), "task"),
            mounts: first_few(mounts(report, node, vouched).into_iter(), "mount"),
        }
    }

    pub fn into_reasons(self) -> Vec<Sentence> {
        [self.claims, self.tasks, self.mounts].concat()
    }

    /// All the reasons in one text, or `None` if nothing needs the plugins.
    pub fn into_sentence(self) -> Option<Sentence> {
        let reasons = self.into_reasons();
        if reasons.is_empty() {
            return None;
        }
        Some(Sentence::joined(reasons))
    }
}

pub fn first_few(mut reasons: impl Iterator<Item = Sentence>, noun: &str) -> Vec<Sentence> {
    let mut few: Vec<_> = reasons.by_ref().take(MOST_REASONS).collect();
    let more = reasons.count();
    if more > 0 {
        few.push(say!("And {}.", count(more, &format!("more {noun}"))));
    }
    few
}

fn claims<'a>(report: &'a Report, node: &'a NodeReport) -> impl Iterator<Item = Sentence> {
    let here = report
        .claims_on(node)
        .map(|(volume, claim)| volume.still_claimed_by(claim));
    let maybe_here = volumes_claimed_on_unknown_nodes(report, node)
        .map(|volume| say!("{} has a claim whose node is unknown.", volume));
    here.chain(maybe_here)
}

fn tasks_without_a_claim<'a>(
    report: &'a Report,
    node: &'a NodeReport,
) -> impl Iterator<Item = Sentence> {
    report
        .users_of(&node.this)
        .into_iter()
        .filter(|(_, user)| user.claim.is_none() && !user.is_only_a_mount())
        .map(|(_, user)| user.still_there())
}

fn mounts(report: &Report, node: &NodeReport, vouched: &VouchedUnmounts) -> Vec<Sentence> {
    let mut reasons = mounts_seen_by_probe(report, node);
    for failure in &node.failed_unmounts {
        if !is_vouched_for(vouched, &failure.volume, failure.last_at) {
            reasons.push(say!("Unmounting {} failed.", &failure.volume));
        }
    }
    for unmount in &node.unreported_unmounts {
        if !is_vouched_for(vouched, &unmount.volume, unmount.exited_at) {
            reasons.push(say!(
                "The node has not reported that it unmounted {}.",
                &unmount.volume
            ));
        }
    }
    reasons
}

fn is_vouched_for(vouched: &VouchedUnmounts, volume: &Ref, at: Timestamp) -> bool {
    vouched.get(volume).is_some_and(|up_to| at <= *up_to)
}

/// The mounts without a claim that a fresh report of the node's probe still shows.
fn mounts_seen_by_probe(report: &Report, node: &NodeReport) -> Vec<Sentence> {
    let mut reasons = Vec::new();
    for volume in report.volumes_naming(&node.this) {
        if node.volumes.contains(&volume.this) {
            continue;
        }
        let mount = volume.mounts.iter().find(|mount| {
            mount.node == node.this && mount.fresh && mount.facts.is_some() && !mount.is_idle
        });
        let Some(mount) = mount else {
            continue;
        };
        let held_by = match mount.processes().first() {
            Some(process) => say!(
                ", held by {}",
                by_hand::describe_process(process, &volume.this)
            ),
            None => Sentence::default(),
        };
        reasons.push(say!("The probe sees {} mounted{}.", &volume.this, held_by));
    }
    if !node.strays.is_empty() {
        reasons.push(say!(
            "The probe sees a mount of a volume that Nomad does not list."
        ));
    }
    reasons
}

/// The volumes with a claim whose node is unknown, and that may be this node because it runs their
/// plugin.
pub fn volumes_claimed_on_unknown_nodes<'a>(
    report: &'a Report,
    node: &'a NodeReport,
) -> impl Iterator<Item = &'a Ref> {
    report
        .unsettled_claims()
        .filter(|(volume, claim)| claim.node.is_none() && runs_node_plugin(node, &volume.plugin))
        .map(|(volume, _)| &volume.this)
}

fn runs_node_plugin(node: &NodeReport, plugin: &Ref) -> bool {
    node.plugins.iter().any(|hosted| {
        hosted.plugin == *plugin && hosted.role == Role::Node && hosted.instance.running
    })
}

/// Whether a volume of the plugin may be in use on a node for which `counts` is true. An unknown
/// node always counts.
pub fn is_in_use(report: &Report, plugin: &Ref, counts: impl Fn(&Ref) -> bool) -> bool {
    let may_be_claimed = |volume: &VolumeReport| {
        !volume.claims_known
            || volume
                .claims
                .iter()
                .any(|claim| claim.node.as_ref().is_none_or(&counts))
    };
    if report
        .volumes
        .iter()
        .any(|volume| volume.plugin == *plugin && may_be_claimed(volume))
    {
        return true;
    }
    report
        .disks()
        .filter(|disk| *plugin == disk.name.plugin)
        .flat_map(Disk::users)
        .any(|user: &DiskUser| user.is_running() && user.node.as_ref().is_none_or(&counts))
}

/// The other nodes with a healthy controller of the plugin. An ineligible node is left out, because
/// it may be in a drain of its own.
pub fn other_controllers<'a>(
    report: &Report,
    plugin: &'a PluginReport,
    than: &Ref,
) -> Vec<&'a Ref> {
    let takes_work = |node: &Ref| {
        report
            .facts
            .node(node)
            .is_some_and(|node| node.takes_work())
    };
    plugin
        .controllers
        .serving()
        .map(|instance| instance.node())
        .filter(|node| *node != than && takes_work(node))
        .collect()
}

/// Says so if the node runs the last healthy controller of a plugin for which `matters` is true.
pub fn last_controller(
    report: &Report,
    node: &NodeReport,
    matters: impl Fn(&Ref) -> bool,
) -> Option<Sentence> {
    for hosted in &node.plugins {
        if hosted.role == Role::Controller
            && hosted.instance.is_serving()
            && let Some(plugin) = report.plugins.get(&hosted.plugin)
            && other_controllers(report, plugin, &node.this).is_empty()
            && matters(&plugin.this)
        {
            return Some(say!(
                "It runs the last healthy controller of {}.",
                &plugin.this
            ));
        }
    }
    None
}
