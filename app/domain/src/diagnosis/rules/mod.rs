//! One rule a file. Each is a pure function of the state and of the findings made before it.

mod alloc_stuck_stopping;
mod attach_limit;
mod claim_missing;
mod claim_orphaned;
mod claim_stale;
mod claim_unreachable;
mod consumer_without_plugin;
mod controller_down;
mod drain_unsafe;
mod fsck_needed;
mod job_down;
mod job_ghost;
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
mod plugin_ghost;
mod plugin_never_healthy;
mod probe_silent;
mod release_failing;
mod shared;
mod single_writer_conflict;
mod staging_path_shared;
mod two_writers_possible;
mod unmount_failed;
mod volume_abnormal;
mod volume_duplicate;
mod volume_filling;
mod volume_missing;
mod volume_slow;
mod volume_without_plugin;
mod writer_in_doubt;
mod writer_unfenced;
mod writers_forgotten;

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use super::context::Context;
use super::finding::{Finding, Unchecked};
use crate::code::Code;
use crate::facts::{Facts, Gap, Scope, Source};
use crate::health::Health;
use crate::names::Ref;
use crate::state::{Index, State};
use crate::table::{Sharing, Table};
use crate::text::shell;

type Check = fn(&Context) -> Vec<Finding>;

/// A rule, and the facts without which it cannot tell.
fn rule(code: Code) -> (Check, &'static [Source]) {
    use Source::*;
    const PLUGIN: &[Source] = &[Plugins, Jobs, Allocations, Nodes];
    const STORAGE: &[Source] = &[Volumes, Plugins, Jobs, Allocations, Nodes];
    match code {
        Code::TwoWritersPossible => (two_writers_possible::check, &[Volumes, Allocations, Nodes]),
        Code::MountedTwice => (mounted_twice::check, &[Volumes]),
        Code::NodeDown => (node_down::check, &[Nodes, Volumes, Allocations]),
        Code::DrainUnsafe => (drain_unsafe::check, STORAGE),
        Code::JobGhost => (job_ghost::check, &[Jobs, Allocations]),
        Code::PluginNeverHealthy => (plugin_never_healthy::check, PLUGIN),
        Code::PluginGhost => (plugin_ghost::check, PLUGIN),
        Code::ControllerDown => (controller_down::check, PLUGIN),
        Code::NodePluginDown => (node_plugin_down::check, PLUGIN),
        Code::ConsumerWithoutPlugin => (consumer_without_plugin::check, STORAGE),
        Code::AllocStuckStopping => (alloc_stuck_stopping::check, &[Jobs, Allocations, Nodes]),
        Code::PluginCountDrift => (plugin_count_drift::check, PLUGIN),
        Code::VolumeWithoutPlugin => (volume_without_plugin::check, STORAGE),
        Code::UnmountFailed => (unmount_failed::check, &[Volumes, Nodes]),
        Code::ReleaseFailing => (release_failing::check, &[Volumes]),
        Code::ClaimOrphaned => (claim_orphaned::check, &[Volumes]),
        Code::ClaimStale => (claim_stale::check, &[Volumes, Allocations]),
        Code::ClaimUnreachable => (claim_unreachable::check, &[Volumes, Allocations, Nodes]),
        Code::ClaimMissing => (claim_missing::check, &[Volumes, Allocations, Nodes]),
        Code::WriterInDoubt => (writer_in_doubt::check, &[Volumes, Allocations, Nodes]),
        Code::WritersForgotten => (writers_forgotten::check, &[Volumes]),
        Code::VolumeAbnormal => (volume_abnormal::check, &[Volumes]),
        Code::MountBroken => (mount_broken::check, &[Volumes]),
        Code::MountMissing => (mount_missing::check, &[Volumes, Allocations, Nodes]),
        Code::MountLeftover => (mount_leftover::check, &[Volumes, Allocations, Nodes]),
        Code::VolumeFilling => (volume_filling::check, &[Volumes]),
        Code::VolumeSlow => (volume_slow::check, &[Volumes]),
        Code::FsckNeeded => (fsck_needed::check, &[Volumes]),
        Code::NodeIdShared => (node_id_shared::check, &[Nodes]),
        Code::ProbeSilent => (probe_silent::check, &[Volumes, Nodes]),
        Code::StagingPathShared => (staging_path_shared::check, STORAGE),
        Code::VolumeDuplicate => (volume_duplicate::check, &[Volumes]),
        Code::VolumeMissing => (volume_missing::check, &[Volumes, Jobs]),
        Code::SingleWriterConflict => {
            (single_writer_conflict::check, &[Volumes, Jobs, Allocations])
        }
        Code::AttachLimit => (attach_limit::check, STORAGE),
        Code::MountFailed => (mount_failed::check, &[Jobs, Allocations]),
        Code::MountStalled => (mount_stalled::check, STORAGE),
        Code::PlacementBlocked => (
            placement_blocked::check,
            &[Evaluations, Volumes, Jobs, Allocations],
        ),
        Code::JobDown => (job_down::check, STORAGE),
        Code::WriterUnfenced => (writer_unfenced::check, &[Volumes, Plugins, Jobs]),
    }
}

/// With a smaller gap than a whole list, a rule still judges the objects that it can see.
fn can_run(code: Code, facts: &Facts) -> bool {
    use Code::*;
    let needs_whole_specs = matches!(
        code,
        PluginNeverHealthy
            | PluginGhost
            | SingleWriterConflict
            | ClaimMissing
            | JobDown
            | WriterUnfenced
    );
    // What is remembered of two writers stays true whatever can be read now.
    code == TwoWritersPossible
        || !(facts.lacks(rule(code).1) || needs_whole_specs && facts.is_from_archive())
}

/// Whether the lack of that finding proves nothing.
pub(crate) fn cannot_tell(
    state: &State,
    unchecked: &[Unchecked],
    code: Code,
    subject: &Ref,
) -> bool {
    let is_hidden = state
        .find(subject)
        .map_or(state.facts.may_hide(subject), |(_, health)| {
            health == Health::Unknown
        });
    !can_run(code, &state.facts) || is_hidden && unchecked.iter().any(|it| it.code == code)
}

/// It shares the findings that `before` has too.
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
        // The last rule asks what the others account for, which a finding that nobody sees does not.
        if code == Code::JobDown {
            node_down::drop_the_harmless(&mut context.found);
        }
        let (check, needs) = rule(code);
        // An archive's intervals are too far apart to show retries.
        let too_coarse = |gap: &&Gap| code == Code::ReleaseFailing && gap.scope == Scope::Archive;
        let gap = index
            .facts
            .gaps_in(needs)
            .next()
            .or(index.facts.gaps.iter().find(too_coarse));
        unchecked.extend(gap.map(|gap| Unchecked {
            code,
            reason: gap.sentence(),
        }));
        if can_run(code, index.facts) {
            let findings = check(&context)
                .into_iter()
                .map(|finding| context.blame_new_version(finding));
            let by_subject = findings
                .map(|finding| (finding.subject.clone(), before.share(finding)))
                .collect();
            context.found.insert(code, by_subject);
        }
    }
    let mut findings = Table::of_shared(
        context
            .found
            .into_values()
            .flat_map(|it| it.into_values())
            .collect(),
    );
    if let Some(region) = index.facts.cluster.region_to_name() {
        name_region(&mut findings, region);
    }
    (findings, unchecked)
}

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
    use crate::testing::*;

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
    }

    #[test]
    fn a_command_names_its_region_in_a_federation() {
        cases!(s = Scene::usual().signal("a2", 99).fail("a1", 99).with(|s| s.facts.cluster.region = Some("eu".into())), outline_findings(s.report().findings.iter().filter(|it| it.code == Code::NodePluginDown));
            "alone": () => "warning disk | [evaluate-job nodes, nomad job eval",
            "federated": s.facts.cluster.federated = true => "warning disk | NOMAD_REGION=eu nomad job eval",
        );
    }
}
