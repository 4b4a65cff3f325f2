//! One rule a file. Each is a pure function of the report and of the findings made before it.

mod alloc_stuck_stopping;
mod attach_limit;
mod claim_orphaned;
mod claim_stale;
mod claim_unreachable;
mod consumer_without_plugin;
mod controller_down;
mod drain_unsafe;
mod job_ghost;
mod mount_failed;
mod node_plugin_down;
mod placement_blocked;
mod plugin_count_drift;
mod plugin_ghost;
mod plugin_never_healthy;
mod release_failing;
mod shared;
mod single_writer_conflict;
mod unmount_failed;
mod volume_duplicate;
mod volume_missing;
mod volume_without_plugin;

use std::collections::BTreeMap;

use jiff::Timestamp;
use strum::IntoEnumIterator;

use crate::facts::{Gap, Scope, Source};
use crate::finding::{Code, Finding, Unchecked};
use crate::list::Table;
use crate::report::{Index, PluginReport, VolumeReport};
use crate::text::shell;
use crate::{Facts, Health, Ref, Report};

struct Context<'a> {
    report: &'a Report,
    index: &'a Index<'a>,
    found: BTreeMap<String, Finding>,
}

type Check = fn(&Context) -> Vec<Finding>;

/// A rule, and the facts without which it cannot tell.
fn rule(code: Code) -> (Check, &'static [Source]) {
    use Source::*;
    const PLUGIN: &[Source] = &[Plugins, Jobs, Allocations, Nodes];
    const STORAGE: &[Source] = &[Volumes, Plugins, Jobs, Allocations, Nodes];
    match code {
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
        Code::VolumeDuplicate => (volume_duplicate::check, &[Volumes]),
        Code::VolumeMissing => (volume_missing::check, &[Volumes, Jobs]),
        Code::SingleWriterConflict => (single_writer_conflict::check, &[Volumes, Jobs, Allocations]),
        Code::AttachLimit => (attach_limit::check, STORAGE),
        Code::MountFailed => (mount_failed::check, &[Jobs, Allocations]),
        Code::PlacementBlocked => (placement_blocked::check, &[Evaluations, Volumes, Jobs, Allocations]),
    }
}

/// With a smaller gap than a whole list, a rule still judges the objects that it can see.
pub(crate) fn can_run(code: Code, facts: &Facts) -> bool {
    use Code::*;
    let needs_whole_specs = matches!(code, PluginNeverHealthy | PluginGhost | SingleWriterConflict);
    !(facts.lacks(rule(code).1) || needs_whole_specs && facts.is_from_archive())
}

pub(crate) fn run(report: &Report, index: &Index) -> (Table<Finding>, Vec<Unchecked>) {
    let mut context = Context { report, index, found: BTreeMap::new() };
    let mut unchecked = Vec::new();
    for code in Code::iter() {
        let (check, needs) = rule(code);
        // An archive's intervals are too far apart to show retries.
        let too_coarse = |gap: &&Gap| code == Code::ReleaseFailing && gap.scope == Scope::Archive;
        let gap = index.facts.gaps_in(needs).next().or(index.facts.gaps.iter().find(too_coarse));
        unchecked.extend(gap.map(|gap| Unchecked { code, reason: gap.sentence() }));
        if can_run(code, index.facts) {
            let findings = check(&context);
            context.found.extend(findings.into_iter().map(|finding| (finding.id.clone(), finding)));
        }
    }
    let remedies = context.found.values_mut().flat_map(|finding| &mut finding.remedies);
    shell::name_region(remedies.flat_map(|remedy| &mut remedy.command), &index.facts.cluster);
    (context.found.into_values().collect(), unchecked)
}

impl<'a> Context<'a> {
    /// The first of these codes that has been raised on the subject.
    fn earlier(&self, codes: &[Code], subject: &Ref) -> Option<&Finding> {
        codes.iter().find_map(|code| self.found.get(&Finding::id_of(*code, subject)))
    }

    /// See [`crate::clock::Clock::overdue`].
    fn overdue(&self, code: Code, subject: &Ref, at_latest: Option<Timestamp>) -> Option<Timestamp> {
        self.index.clock.overdue(Finding::id_of(code, subject), at_latest)
    }

    /// Those about which enough is known to judge them.
    fn plugins(&self) -> impl Iterator<Item = &'a PluginReport> + use<'a> {
        self.report.plugins.iter().filter(|plugin| plugin.health != Health::Unknown)
    }

    fn plugin_of(&self, volume: &VolumeReport) -> Option<&'a PluginReport> {
        self.report.plugins.get(&volume.plugin).filter(|plugin| plugin.health != Health::Unknown)
    }
}
