//! The checklist that says whether a node is safe to reboot, or to drain with Nomad's own drain.

use super::node_needs::{self, NodeNeeds, VouchedUnmounts};
use crate::report::Report;
use crate::state::{DiskUser, NodeReport};
use crate::text::Sentence;

/// One line of the checklist.
#[derive(Debug)]
pub struct Precondition {
    /// Says whether the condition holds.
    pub text: &'static str,
    /// `None` when nothing speaks against the condition, but nothing has checked it either.
    pub holds: Option<bool>,
    /// The first few reasons why the condition does not hold.
    pub against: Vec<Sentence>,
}

impl Precondition {
    pub(super) fn new(
        against: Vec<Sentence>,
        if_it_holds: &'static str,
        if_not: &'static str,
    ) -> Self {
        let holds = against.is_empty();
        Self {
            text: if holds { if_it_holds } else { if_not },
            holds: Some(holds),
            against,
        }
    }
}

/// The error says why csiwatch cannot tell.
pub fn reboot_checklist(report: &Report, node: &NodeReport) -> Result<Vec<Precondition>, Sentence> {
    if report.stale {
        return Err("Nomad cannot be read.".into());
    }
    if let Some(gap) = report.gaps_affecting(&node.this).next() {
        return Err(gap.sentence());
    }
    if let Some(plugin) = report.forgotten_writers.keys().next() {
        return Err(say!(
            "csiwatch's memory was damaged, so it may have forgotten a writer of {} here.",
            plugin
        ));
    }
    let needs = NodeNeeds::of(report, node, &VouchedUnmounts::new());
    let controllers = Vec::from_iter(node_needs::last_controller(report, node, |_| true));
    let mut checklist = vec![
        Precondition::new(
            needs.claims,
            "No volume is claimed here",
            "A volume is claimed here",
        ),
        Precondition::new(
            needs.tasks,
            "No task uses a volume without a claim",
            "A task may use a volume without a claim",
        ),
        no_mount_is_left(node, needs.mounts),
        Precondition::new(
            controllers,
            "No plugin has its last controller here",
            "A plugin has its last controller here",
        ),
    ];
    if !node.host_volumes.is_empty() {
        checklist.push(no_host_volume_is_used(report, node));
    }
    Ok(checklist)
}

/// A reboot takes a task's host volume away, and Nomad may then start the task on an empty one.
fn no_host_volume_is_used(report: &Report, node: &NodeReport) -> Precondition {
    let volumes = report.host_volumes.pick(&node.host_volumes);
    let users = volumes
        .iter()
        .filter(|it| it.can_hold_data)
        .flat_map(|it| it.disk.users());
    Precondition::new(
        node_needs::first_few(users.map(DiskUser::still_there), "task"),
        "No task uses a host volume here",
        "A task uses a host volume here",
    )
}

/// Nomad can show that a mount may be left, but only a probe can show that none is.
fn no_mount_is_left(node: &NodeReport, against: Vec<Sentence>) -> Precondition {
    let why_unchecked = match &node.probe {
        Some(probe) if probe.several_hosts => {
            Some("Mounts are not checked: more than one host reports as this node")
        }
        Some(probe) if probe.reporting => None,
        _ => Some("Mounts are not checked: no probe reports from here"),
    };
    match why_unchecked {
        Some(text) if against.is_empty() => Precondition {
            text,
            holds: None,
            against,
        },
        _ => Precondition::new(
            against,
            "No mount is left behind",
            "A mount may be left behind",
        ),
    }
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
                s.collect("a2").end("a1", 99).plugin_job("controller", JobKind::Service, Serves::Controller).and_place("controller", "n1").and_place("controller", "n0")
                => "yes",
        );
    }
}
