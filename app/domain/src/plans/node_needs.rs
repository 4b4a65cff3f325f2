//! What still needs a node's plugins.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::diagnosis::by_hand;
use crate::facts::Role;
use crate::names::Ref;
use crate::report::Report;
use crate::state::{Disk, DiskUser, NodeReport, PluginReport, VolumeReport};
use crate::text::{Sentence, count};

const MOST_REASONS: usize = 10;

/// For each volume, the time up to which the operator has vouched for its doubtful unmounts.
pub type VouchedUnmounts = BTreeMap<Ref, Timestamp>;

/// The other nodes with a healthy controller. One that is ineligible may be in a drain of its own.
pub fn other_controllers<'a>(
    report: &Report,
    plugin: &'a PluginReport,
    than: &Ref,
) -> Vec<&'a Ref> {
    let nodes = plugin.controllers.serving().map(|instance| instance.node());
    nodes
        .filter(|node| {
            *node != than
                && report
                    .facts
                    .node(*node)
                    .is_some_and(|node| node.takes_work())
        })
        .collect()
}

pub fn with_claims_on_unknown_nodes<'a>(
    report: &'a Report,
    node: &'a NodeReport,
) -> impl Iterator<Item = &'a Ref> {
    let runs_here = |plugin: &Ref| {
        node.plugins
            .iter()
            .any(|it| it.plugin == *plugin && it.role == Role::Node && it.instance.running)
    };
    report
        .unsettled_claims()
        .filter(move |(volume, claim)| claim.node.is_none() && runs_here(&volume.plugin))
        .map(|(volume, _)| &volume.this)
}

/// Why the node's node plugins must keep running, if they must.
pub fn still_needed(
    report: &Report,
    node: &NodeReport,
    excused: &VouchedUnmounts,
) -> Option<Sentence> {
    all(report, node, excused)
        .into_iter()
        .reduce(|so_far, more| so_far.then(" ").then(more))
}

/// The same, a reason at a time.
pub fn all(report: &Report, node: &NodeReport, excused: &VouchedUnmounts) -> Vec<Sentence> {
    needs(report, node, excused).concat()
}

fn first_few(mut reasons: impl Iterator<Item = Sentence>, noun: &str) -> Vec<Sentence> {
    let mut few: Vec<_> = reasons.by_ref().take(MOST_REASONS).collect();
    if few.len() == MOST_REASONS {
        let more = reasons.count();
        few.extend((more > 0).then(|| say!("And {}.", count(more, &format!("more {noun}")))));
    }
    few
}

/// The first few reasons of each sort: claims, tasks, and mounts.
fn needs(report: &Report, node: &NodeReport, excused: &VouchedUnmounts) -> [Vec<Sentence>; 3] {
    let claims = report
        .claims_on(node)
        .map(|(volume, claim)| volume.still_claimed_by(claim));
    let users = report
        .users_of(&node.this)
        .into_iter()
        .map(|(_, user)| user);
    let unclaimed = users
        .filter(|user| user.claim.is_none() && !user.is_only_a_mount())
        .map(DiskUser::still_there);
    let failures = node
        .failed_unmounts
        .iter()
        .filter(|failure| Some(&failure.last_at) > excused.get(&failure.volume));
    let failures = failures.map(|failure| say!("Unmounting {} failed.", &failure.volume));
    let unknown = with_claims_on_unknown_nodes(report, node)
        .map(|volume| say!("{} has a claim whose node is unknown.", volume));
    let unreported = node
        .unreported_unmounts
        .iter()
        .filter(|it| Some(&it.exited_at) > excused.get(&it.volume));
    let unreported = unreported.map(|it| {
        say!(
            "The node has not reported that it unmounted {}.",
            &it.volume
        )
    });
    let mounts = still_mounted(report, node)
        .into_iter()
        .chain(failures)
        .chain(unreported);
    [
        first_few(claims.chain(unknown), "claim"),
        first_few(unclaimed, "task"),
        first_few(mounts, "mount"),
    ]
}

/// What a fresh report still shows mounted on the node.
fn still_mounted(report: &Report, node: &NodeReport) -> Vec<Sentence> {
    let is_unclaimed = |volume: &&VolumeReport| !node.volumes.contains(&volume.this);
    let mounts = report
        .volumes_naming(&node.this)
        .into_iter()
        .filter(is_unclaimed)
        .filter_map(|volume| {
            let mount = volume
                .mounts
                .iter()
                .find(|it| it.node == node.this && it.fresh && it.facts.is_some() && !it.is_idle)?;
            let by = mount
                .processes()
                .first()
                .map(|it| say!(", held by {}", by_hand::name(it, &volume.this)));
            Some(say!(
                "The probe sees {} mounted{}.",
                &volume.this,
                by.unwrap_or_default()
            ))
        });
    let strays = node
        .strays
        .first()
        .map(|_| say!("The probe sees a mount of a volume that Nomad does not list."));
    mounts.chain(strays).collect()
}

/// Whether a volume of the plugin may be in use on a chosen node. An unknown node is always chosen.
pub fn is_in_use(report: &Report, plugin: &Ref, is_chosen: impl Fn(&Ref) -> bool) -> bool {
    let is_claimed = |it: &VolumeReport| {
        !it.claims_known
            || it
                .claims
                .iter()
                .any(|claim| claim.node.as_ref().is_none_or(&is_chosen))
    };
    let runs_on_chosen =
        |user: &DiskUser| user.is_running() && user.node.as_ref().is_none_or(&is_chosen);
    report
        .volumes
        .iter()
        .any(|volume| volume.plugin == *plugin && is_claimed(volume))
        || report
            .disks()
            .filter(|disk| *plugin == disk.name.plugin)
            .flat_map(Disk::users)
            .any(runs_on_chosen)
}

pub fn lone_controller(
    report: &Report,
    node: &NodeReport,
    matters: impl Fn(&Ref) -> bool,
) -> Option<Sentence> {
    let here = node
        .plugins
        .iter()
        .filter(|hosted| hosted.role == Role::Controller && hosted.instance.is_serving());
    let mut plugins = here.filter_map(|hosted| report.plugins.get(&hosted.plugin));
    let plugin = plugins.find(|plugin| {
        other_controllers(report, plugin, &node.this).is_empty() && matters(&plugin.this)
    })?;
    Some(say!(
        "It runs the last healthy controller of {}.",
        &plugin.this
    ))
}

/// One thing that must be so before a node is rebooted, or drained with Nomad's own drain.
#[derive(Debug)]
pub struct Precondition {
    /// How it stands.
    pub text: &'static str,
    /// `None` when nothing speaks against it, and nothing has looked.
    pub holds: Option<bool>,
    /// The first few reasons why it is not so.
    pub against: Vec<Sentence>,
}

impl Precondition {
    fn new(against: Vec<Sentence>, so: &'static str, not_so: &'static str) -> Self {
        Self {
            text: if against.is_empty() { so } else { not_so },
            holds: Some(against.is_empty()),
            against,
        }
    }
}

/// The error says why csiwatch cannot tell.
pub fn reboot_checklist(report: &Report, node: &NodeReport) -> Result<[Precondition; 4], Sentence> {
    if report.stale {
        return Err("Nomad cannot be read.".into());
    }
    report
        .doubts_about(&node.this)
        .next()
        .map_or(Ok(()), |gap| Err(gap.sentence()))?;
    if let Some(plugin) = report.forgotten_writers.keys().next() {
        return Err(say!(
            "csiwatch's memory was damaged, so it may have forgotten a writer of {} here.",
            plugin
        ));
    }
    let [claims, tasks, mounts] = needs(report, node, &VouchedUnmounts::new());
    let controllers = lone_controller(report, node, |_| true)
        .into_iter()
        .collect();
    let unchecked = match &node.probe {
        Some(probe) if probe.several_hosts => {
            Some("Mounts are not checked: more than one host reports as this node")
        }
        Some(probe) if probe.reporting => None,
        _ => Some("Mounts are not checked: no probe reports from here"),
    };
    let mounts = match unchecked {
        Some(text) if mounts.is_empty() => Precondition {
            text,
            holds: None,
            against: mounts,
        },
        _ => Precondition::new(
            mounts,
            "No mount is left behind",
            "A mount may be left behind",
        ),
    };
    Ok([
        Precondition::new(
            claims,
            "No volume is claimed here",
            "A volume is claimed here",
        ),
        Precondition::new(
            tasks,
            "No task uses a volume without a claim",
            "A task may use a volume without a claim",
        ),
        mounts,
        Precondition::new(
            controllers,
            "No plugin has its last controller here",
            "A plugin has its last controller here",
        ),
    ])
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_node_is_safe_to_reboot_only_when_that_can_be_told() {
        let outline = |s: &Scene| {
            s.view(&Access::Everything)
                .reason_to_stay_up(&node("n1"))
                .map_or("yes".into(), |why| format!("no | {why}"))
        };
        cases!(s = Scene::usual(), outline(&s);
            "idle": () => "yes",
            "a claim": s.writer("web", "n1") => "no | still claimed",
            "the last controller": s.clone_from(&Scene::with_controller()) => "no | last healthy controller",
            "old facts": s.go_stale() => "no | cannot tell",
            "a gap": s.hide(Source::Volumes) => "no | cannot tell",
            "a gap elsewhere": s.hide_claims("db") => "yes",
            "its plugin is unread": s.hide_plugin_detail() => "no | cannot tell",
            "another plugin is": s.gap(Scope::Object(Ref::plugin("other"))) => "yes",
            "a claim of another plugin on an unknown node": s.collect("a2").volume("db").spec.plugin = "other".into()
                => "yes",
            "only a controller is here":
                s.collect("a2").end("a1", 99).plugin_job("controller", JobKind::Service, Serves::Controller).and("controller", "n1").and("controller", "n0")
                => "yes",
        );
    }
}
