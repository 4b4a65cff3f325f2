//! The list of rules, and the loop that runs them.
//!
//! Each rule has its own file, with a [`Rule`] descriptor and a check. A check is a pure function of the state and of the
//! findings made before it.

mod alloc_stuck_stopping;
mod attach_limit;
mod claim_missing;
mod claim_orphaned;
mod claim_stale;
mod claim_unreachable;
mod consumer_without_plugin;
mod controller_down;
mod data_left_behind;
mod data_unpinned;
mod drain_unsafe;
mod driver_cannot_mount;
mod fsck_needed;
mod fuse_mounts_killed;
mod host_volume_unavailable;
mod job_down;
mod job_ghost;
mod mode_not_allowed;
mod mount_broken;
mod mount_failed;
mod mount_leftover;
mod mount_missing;
mod mount_stalled;
mod mounted_twice;
mod node_down;
mod node_id_shared;
mod node_plugin_down;
mod placement_blocked;
mod plugin_count_drift;
mod plugin_dropped;
mod plugin_ghost;
mod plugin_never_healthy;
mod probe_silent;
mod release_failing;
mod shared;
mod single_writer_conflict;
mod snapshot_overdue;
mod staging_path_shared;
mod two_writers_possible;
mod unmount_failed;
mod volume_abnormal;
mod volume_duplicate;
mod volume_filling;
mod volume_missing;
mod volume_not_grown;
mod volume_slow;
mod volume_without_plugin;
mod writer_in_doubt;
mod writer_unfenced;
mod writers_forgotten;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use strum::IntoEnumIterator;

use self::shared::blame_job_update;
use super::context::Context;
use super::finding::{Finding, Unchecked};
use super::rule::{Flag, Rule};
use crate::code::Code;
use crate::facts::{Facts, NodeStatus};
use crate::health::Health;
use crate::names::Ref;
use crate::state::{Index, State};
use crate::table::{Sharing, Table};
use crate::text::shell;

/// The rule that raises a code.
pub fn rule_for(code: Code) -> &'static Rule {
    match code {
        Code::TwoWritersPossible => &two_writers_possible::RULE,
        Code::MountedTwice => &mounted_twice::RULE,
        Code::StagingPathShared => &staging_path_shared::RULE,
        Code::DataLeftBehind => &data_left_behind::RULE,
        Code::NodeDown => &node_down::RULE,
        Code::DrainUnsafe => &drain_unsafe::RULE,
        Code::JobGhost => &job_ghost::RULE,
        Code::PluginNeverHealthy => &plugin_never_healthy::RULE,
        Code::PluginGhost => &plugin_ghost::RULE,
        Code::ControllerDown => &controller_down::RULE,
        Code::NodePluginDown => &node_plugin_down::RULE,
        Code::ConsumerWithoutPlugin => &consumer_without_plugin::RULE,
        Code::AllocStuckStopping => &alloc_stuck_stopping::RULE,
        Code::PluginCountDrift => &plugin_count_drift::RULE,
        Code::VolumeWithoutPlugin => &volume_without_plugin::RULE,
        Code::UnmountFailed => &unmount_failed::RULE,
        Code::ReleaseFailing => &release_failing::RULE,
        Code::ClaimOrphaned => &claim_orphaned::RULE,
        Code::ClaimStale => &claim_stale::RULE,
        Code::ClaimUnreachable => &claim_unreachable::RULE,
        Code::ClaimMissing => &claim_missing::RULE,
        Code::WriterInDoubt => &writer_in_doubt::RULE,
        Code::WritersForgotten => &writers_forgotten::RULE,
        Code::VolumeAbnormal => &volume_abnormal::RULE,
        Code::MountBroken => &mount_broken::RULE,
        Code::MountMissing => &mount_missing::RULE,
        Code::MountLeftover => &mount_leftover::RULE,
        Code::VolumeFilling => &volume_filling::RULE,
        Code::VolumeNotGrown => &volume_not_grown::RULE,
        Code::VolumeSlow => &volume_slow::RULE,
        Code::SnapshotOverdue => &snapshot_overdue::RULE,
        Code::FsckNeeded => &fsck_needed::RULE,
        Code::NodeIdShared => &node_id_shared::RULE,
        Code::ProbeSilent => &probe_silent::RULE,
        Code::VolumeDuplicate => &volume_duplicate::RULE,
        Code::VolumeMissing => &volume_missing::RULE,
        Code::HostVolumeUnavailable => &host_volume_unavailable::RULE,
        Code::SingleWriterConflict => &single_writer_conflict::RULE,
        Code::AttachLimit => &attach_limit::RULE,
        Code::MountFailed => &mount_failed::RULE,
        Code::MountStalled => &mount_stalled::RULE,
        Code::PlacementBlocked => &placement_blocked::RULE,
        Code::JobDown => &job_down::RULE,
        Code::WriterUnfenced => &writer_unfenced::RULE,
        Code::DataUnpinned => &data_unpinned::RULE,
        Code::ModeNotAllowed => &mode_not_allowed::RULE,
        Code::DriverCannotMount => &driver_cannot_mount::RULE,
        Code::PluginDropped => &plugin_dropped::RULE,
        Code::FuseMountsKilled => &fuse_mounts_killed::RULE,
    }
}

/// The error that explains a finding, if its evidence quotes one.
pub fn quoted_error(finding: &Finding) -> Option<&str> {
    if !rule_for(finding.code).has(Flag::QuotesAnError) {
        return None;
    }
    finding.evidence.iter().find_map(|it| it.quote.as_deref())
}

/// Whether the absence of a finding with that code and subject proves nothing, because facts are missing.
pub(crate) fn cannot_tell(
    state: &State,
    unchecked: &[Unchecked],
    code: Code,
    subject: &Ref,
) -> bool {
    if !rule_for(code).can_run(&state.facts) {
        return true;
    }
    if rule_for(code).has(Flag::NeedsFreshProbe) && has_silent_probe(state, subject) {
        return true;
    }
    // A dead node has a finding only through its effects, so a gap that hides those hides it too.
    if code == Code::NodeDown
        && state
            .facts
            .node(subject)
            .is_some_and(|node| !node.is_ready())
        && !all_rules_can_run(&state.facts)
    {
        return true;
    }
    let is_subject_hidden = match state.find(subject) {
        Some((_, health)) => health == Health::Unknown,
        None => state.facts.may_hide(subject),
    };
    is_subject_hidden && unchecked.iter().any(|it| it.code == code)
}

/// Whether a probe has fallen silent on a live node that has the volume. What a dead node may still write is
/// left to the list of writers.
fn has_silent_probe(state: &State, volume: &Ref) -> bool {
    let mut nodes = Vec::new();
    if let Some(volume) = state.volumes.get(volume) {
        nodes.extend(volume.claims.iter().flat_map(|claim| &claim.node));
        nodes.extend(volume.mounts.iter().map(|mount| &mount.node));
    }
    if let Some(volume) = state.host_volumes.get(volume) {
        nodes.extend(&volume.node);
    }
    let nodes = state.nodes.pick(nodes);
    nodes.iter().any(|node| {
        node.status == NodeStatus::Ready
            && node.probe.as_ref().is_some_and(|probe| !probe.reporting)
    })
}

/// Whether no rule lacks a whole list.
pub(crate) fn all_rules_can_run(facts: &Facts) -> bool {
    Code::iter().all(|code| rule_for(code).can_run(facts))
}

/// Runs every rule, in the order of [`Code`]. Returns the findings, and the rules that lacked a fact. A finding that has
/// not changed since `before` shares its memory with that table.
pub(crate) fn run(
    state: &State,
    index: &Index,
    before: &Table<Finding>,
) -> (Table<Finding>, Vec<Unchecked>) {
    let mut context = Context {
        state,
        index,
        found: BTreeMap::new(),
        peers: Default::default(),
    };
    let mut unchecked = Vec::new();
    for code in Code::iter() {
        // `job-down` reports the jobs that no other finding explains. A finding that will not be shown explains nothing.
        if code == Code::JobDown {
            node_down::drop_those_without_effects(&mut context.found, |code| {
                rule_for(code).has(Flag::KeepsNodeDown)
            });
        }
        let rule = rule_for(code);
        let is_for_a_job_file = index.facts.submission.is_some();
        if rule.has(Flag::OnlyForJobFiles) && !is_for_a_job_file {
            continue;
        }
        if let Some(gap) = rule.gap(index.facts) {
            unchecked.push(Unchecked {
                code,
                reason: gap.sentence(),
            });
        }
        if !rule.can_run(index.facts) {
            continue;
        }
        let mut by_subject = IndexMap::default();
        for mut finding in (rule.check)(&context) {
            debug_assert!(fits_its_rule(&finding, rule), "{finding:?}");
            if rule.has(Flag::BlamesJobUpdates) && !is_for_a_job_file {
                finding = blame_job_update(&context, finding);
            }
            by_subject.insert(finding.subject.clone(), before.share(finding));
        }
        context.found.insert(code, by_subject);
    }
    let rows = context.found.into_values().flat_map(|it| it.into_values());
    let mut findings = Table::of_shared(rows.collect());
    if let Some(region) = index.facts.cluster.region_to_name() {
        name_region(&mut findings, region);
    }
    (findings, unchecked)
}

/// Whether the finding has the rule's code, and no cause that the rule does not declare.
fn fits_its_rule(finding: &Finding, rule: &Rule) -> bool {
    let Some(cause) = &finding.caused_by else {
        return finding.code == rule.code;
    };
    let is_declared = rule
        .caused_by
        .iter()
        .any(|code| cause.starts_with(&format!("{code}:")));
    finding.code == rule.code && is_declared && *cause != finding.id
}

/// Makes each `nomad` command among the remedies name the region, which it needs in a federation.
fn name_region(findings: &mut Table<Finding>, region: &str) {
    let mut sharing = Sharing::new();
    findings.update(|finding| {
        finding.remedies = sharing.map(&finding.remedies, |remedies| {
            let mut named = remedies.to_vec();
            shell::name_region(
                named.iter_mut().flat_map(|it| &mut it.command),
                Some(region),
            );
            named
        });
    });
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::rule_for;
    use crate::testing::*;

    #[test]
    fn each_code_has_its_own_rule_which_runs_after_its_causes() {
        for code in Code::iter() {
            let rule = rule_for(code);
            assert_eq!(rule.code, code);
            assert_eq!(rule.title.matches("{}").count(), 1, "the title of {code}");
            for cause in rule.caused_by {
                assert!(*cause <= code, "{cause} must come before {code} in Code");
            }
        }
    }

    #[test]
    fn a_rule_that_lacks_a_fact_says_that_it_cannot_tell() {
        let outline = |s: &Scene, code, subject: &Ref| {
            let report = s.report();
            let codes = joined(report.unchecked.iter().map(|it| it.code));
            format!(
                "{} | {codes}",
                if report.cannot_tell(code, subject) {
                    "cannot tell"
                } else {
                    "can"
                }
            )
        };
        cases!(s = Scene::usual().writer("web", "n1"), outline(&s, Code::ClaimStale, &volume("db"));
            "all is read": () => "can | !claim",
            "old facts": s.go_stale() => "cannot tell",
            "a list that it needs": s.hide(Source::Allocations) => "cannot tell | claim-stale",
            "another list": s.hide(Source::Evaluations) => "can | placement-blocked | !claim-stale",
            "its subject": s.hide_claims("db") => "cannot tell | claim-stale",
            "another volume": s.hide_claims("web") => "can | claim-stale",
            "its subject is gone": s.deregister("db").hide_claims("web") => "can",
            "its subject may be hidden": s.deregister("db").gap(Scope::Namespace("default".into())) => "cannot tell",
            "unknown for another reason": s.hide_plugin_detail() => "can",
            "an archive": s.gap(Scope::Archive) => "can | release-failing | !claim-stale",
        );
        for code in [Code::MountedTwice, Code::FsckNeeded] {
            cases!(s = Scene::usual().probe("n0", 1), outline(&s, code, &volume("db"));
                "its probe reports": () => "can",
                "it has fallen silent": s.report_again("n0", 31) => "cannot tell",
                "with its node": s.report_again("n0", 31).node_down("n0", 5) => "can",
            );
        }
        cases!(s = Scene::usual().hide(Source::Plugins), outline(&s, Code::NodeDown, &node("n1"));
            "the node is back": () => "can",
            "its effects are hidden": s.node_down("n1", 99) => "cannot tell",
        );
    }

    #[test]
    fn a_command_names_its_region_in_a_federation() {
        cases!(s = Scene::usual().signal("a2", 99).fail("a1", 99).with(|s| s.facts.cluster.region = Some("eu".into())), outline_findings(s.report().findings.iter().filter(|it| it.code == Code::NodePluginDown));
            "alone": () => "warning disk | [evaluate-job nodes, nomad job eval",
            "federated": s.facts.cluster.federated = true => "warning disk | NOMAD_REGION=eu nomad job eval",
        );
    }
}
