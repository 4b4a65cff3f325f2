//! `mount-stalled`: a pending allocation has waited too long for its volume, though no other claim is in its way.

use jiff::{SignedDuration, Timestamp};

use super::shared::{
    Wait, gather_clues, node_plugin_cause, plugin_down_cause, read_plugin_logs, volume_wait,
};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Impact, Rule};
use crate::facts::Role;
use crate::state::{AllocationReport, Phase, PluginReport, VolumeReport};

pub const RULE: Rule = Rule {
    code: Code::MountStalled,
    title: "{} is stuck waiting for its volume",
    needs: Rule::STORAGE_FACTS,
    caused_by: &[
        Code::DrainUnsafe,
        Code::PluginNeverHealthy,
        Code::ControllerDown,
        Code::NodePluginDown,
    ],
    impact: Some(Impact::MountFailed),
    flags: &[Flag::SparesData],
    check,
};

/// A Nomad client that was refused a claim asks again up to this much later.
const BACKOFF: SignedDuration = SignedDuration::from_secs(60);

/// If nothing stood in its way, an allocation is free to claim within this time of being placed.
const UNHINDERED: SignedDuration = SignedDuration::from_secs(5);

/// Where an allocation is stuck.
struct Stall {
    /// Completes the sentence "The allocation ...".
    description: &'static str,
    evidence: Evidence,
    /// The steps that find out more.
    remedies: Vec<Remedy>,
}

fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .allocations
        .iter()
        .filter_map(|alloc| finding(context, alloc))
        .collect()
}

fn finding(context: &Context, alloc: &AllocationReport) -> Option<Finding> {
    let (volume, wait) = volume_wait(context, alloc)?;
    let has_claim = match wait {
        // `placement-blocked` reports this.
        Wait::Behind(_) => return None,
        Wait::ToClaim => false,
        Wait::ToMount => true,
    };
    let plugin = context.plugin_of(volume)?;
    let since = overdue_since(context, alloc, has_claim)?;
    let job = context.state.jobs.get(&alloc.job)?;
    let stall = if has_claim {
        in_plugin(context, alloc, volume, plugin)
    } else {
        in_client(alloc)
    };
    let summary = say!(
        "Job {} waits for {}: allocation {} on {} {}.",
        &alloc.job,
        &volume.this,
        &alloc.this,
        &alloc.node,
        stall.description
    );

    let cause =
        plugin_down_cause(context, plugin).or(node_plugin_cause(context, plugin, &alloc.node));
    let mut evidence = vec![stall.evidence.at(alloc.facts.created_at)];
    let mut remedies = Vec::new();
    if let Some(cause) = cause {
        remedies.extend_from_slice(&cause.remedies);
    } else {
        let clues = gather_clues(context, alloc, &[volume], context.index.clock.now);
        evidence.extend(clues.evidence);
        remedies.extend(clues.remedies);
    }
    remedies.extend(stall.remedies);
    let text = "If it stays pending once the cause is fixed, replace it.";
    remedies.push(Remedy::action(text, Action::ReplaceAllocation, &alloc.this));

    let severity = Severity::critical_if(job.running == 0);
    let mut finding = RULE
        .finding(severity, &alloc.this, since, summary)
        .related([&alloc.job, &alloc.node, &volume.this])
        .because(cause)
        .evidence(evidence)
        .remedies(remedies);
    // A replacement can stall in the same way, so alerts and mutes follow the job.
    finding.trouble_id = Finding::id_of(RULE.code, &alloc.job);
    Some(finding)
}

/// The wait for the claim and the wait for the mount are timed apart, because the earlier wait may have had a good reason.
fn overdue_since(
    context: &Context,
    alloc: &AllocationReport,
    has_claim: bool,
) -> Option<Timestamp> {
    let (index, clock) = (context.index, context.index.clock);
    let created_at = alloc.facts.created_at;
    let mut free_at = created_at;
    // A Nomad client starts nothing while the allocation that it replaces is stopping.
    if let Some(previous) = index.attempts(&alloc.facts).nth(1) {
        let report = context.state.allocations.get(&previous.to_ref());
        if report.is_some_and(|it| matches!(it.phase, Phase::Stopping | Phase::Stuck)) {
            return None;
        }
        if let Some(ended_at) = index.ended_at(previous) {
            free_at = free_at.max(ended_at);
        }
    }
    // Nomad does not say when this stage began, so its times are used only if csiwatch has not been watching.
    let at_latest = if clock.is_first_look {
        Some(free_at)
    } else {
        None
    };
    let timer = format!("{}/{has_claim}", Finding::id_of(RULE.code, &alloc.this));
    let since = clock.since(timer, at_latest);

    let mut allowed = clock.grace;
    let was_refused = !has_claim && since.duration_since(created_at) > UNHINDERED;
    if was_refused {
        allowed = allowed.saturating_add(BACKOFF);
    }
    if !clock.has_passed(since, allowed) {
        return None;
    }
    Some(since)
}

fn in_client(alloc: &AllocationReport) -> Stall {
    let text = "On {}, read the Nomad client's log for the CSI hook.";
    let command = "journalctl -u nomad -n 200 | grep -i csi";
    Stall {
        description: "is placed, and its client has not claimed the volume",
        evidence: Evidence::new("It was placed, and no other claim is in its way.".into()),
        remedies: vec![Remedy::command(say!(text, &alloc.node), command.into())],
    }
}

fn in_plugin(
    context: &Context,
    alloc: &AllocationReport,
    volume: &VolumeReport,
    plugin: &PluginReport,
) -> Stall {
    let node_logs = read_plugin_logs(context, plugin, Role::Node, &alloc.node);
    if plugin.detaches == Some(false) {
        let text = "No task of it has started. No controller attaches this disk, so the node plugin has not answered.";
        return Stall {
            description: "holds its claim, and is stuck in the mount",
            evidence: Evidence::new(text.into()),
            remedies: node_logs,
        };
    }
    let mut remedies = read_plugin_logs(context, plugin, Role::Controller, &alloc.node);
    let text = "Ask your storage provider whether the disk of {} is attached to another host. Detach it only once that host has stopped using it.";
    remedies.push(Remedy::advice(say!(text, &volume.this)));
    remedies.extend(node_logs);
    let text = "No task of it has started. Nomad retries a refused attach for a day, and reports nothing meanwhile.";
    Stall {
        description: "holds its claim, and is stuck in the attach or the mount",
        evidence: Evidence::new(text.into()),
        remedies,
    }
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_says_how_far_a_pending_allocation_has_got() {
        cases!(s = Scene::with_controller().wait("a2", 60), describe_findings(&s, Code::MountStalled);
            "just placed": s.wait("a2", 59) => "",
            "claimed": () => "critical a2 | for 60 s | waits for db | stuck in the attach or the mount | controller, a3. [nomad alloc logs \
                | attached to another host | node plugin, a0 | [replace-allocation a2]",
            "nothing attaches": s.fingerprint(Role::Controller, "n1").attaches = Some(false) => "critical a2 | stuck in the mount \
                    | steps [alloc logs, alloc logs, replace-allocation]",
            "unclaimed": s.release("a2") => "critical a2 | has not claimed the volume | journalctl | steps [journalctl, replace-allocation]",
            "behind a claim": s.release("a2").and_place("db", "n1") => "",
            "beside one": s.share("db").and_place("db", "n1") => "warning a2",
            "mounted": s.node_event("n0", NodeEventKind::Mount, "db", 60) => "",
            "for an earlier one": s.node_event("n0", NodeEventKind::Mount, "db", 61) => "critical a2",
            "not mounted": s.node_event("n0", NodeEventKind::Mount, "db: busy", 9).node_event("n0", NodeEventKind::Mount, "web", 9).unmount("n0", "db", 9)
                => "critical a2",
            "pulling its image": s.event("a2", "Task Setup", 50) => "",
            "unread claims": s.release("a2").hide_claims("db") => "",
            "no controller": s.fail("a3", 99) => "critical a2 from controller-down | place controller again",
        );
    }

    #[test]
    fn a_wait_that_was_right_does_not_count() {
        let mut update = Scene::usual();
        update
            .signal("a2", 200)
            .replace("a2", "n1")
            .release("a3")
            .wait("a3", 200);
        let claim = |s: &mut Scene| {
            s.claims("db").push(Claim {
                allocation: "a3".into(),
                mode: ClaimMode::Write,
                orphaned: false,
            })
        };
        cases!(s = update, describe_findings(&s, Code::MountStalled);
            "the old one is stopping": s.release("a2") => "",
            "it backs off": s.exit("a2", 119) => "",
            "for too long": s.exit("a2", 120) => "critical a3 | for 120 s",
            "it has just claimed": s.exit("a2", 150).seen(100).with(claim).seen(59) => "",
            "claimed": s.exit("a2", 150).seen(100).with(claim).seen(60) => "critical a3 | for 60 s",
        );
    }
}
