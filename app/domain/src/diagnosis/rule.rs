//! The descriptor of a rule: everything that the rest of csiwatch needs to know about one finding code.

use jiff::Timestamp;

use super::context::Context;
use super::finding::Finding;
use crate::code::{Code, Severity};
use crate::facts::{Facts, Gap, Scope, Source};
use crate::names::Ref;
use crate::text::{Sentence, count};

/// Each file in `rules/` has one of these, as its constant `RULE`.
pub struct Rule {
    pub code: Code,
    /// The heading of a finding's card. The name of the subject replaces `{}`.
    pub title: &'static str,
    /// The lists that the check reads. A gap in any of them makes the rule say that it cannot tell, and the check does
    /// not run while a whole list is missing.
    pub(super) needs: &'static [Source],
    /// The codes that a finding of this rule may name as its cause. None may come later in [`Code`] than the rule's own.
    pub(super) caused_by: &'static [Code],
    /// How the card of a root cause counts this rule's findings among its effects.
    pub(super) impact: Option<Impact>,
    pub(super) flags: &'static [Flag],
    /// Returns the findings. If several have the same subject, only the last is kept.
    pub(super) check: fn(&Context) -> Vec<Finding>,
}

/// The ways in which a rule can differ from an ordinary one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    /// Data is being damaged while the finding is open, so its alert is sent without delay.
    Urgent,
    /// The finding says what could happen. Nothing is wrong yet.
    Advice,
    /// The check runs even while a list is missing, because what csiwatch remembers stays true whatever can be read now.
    RunsDespiteGaps,
    /// The check needs whole job specs, so it does not run on a `nomad operator debug` archive.
    NeedsJobSpecs,
    /// The check looks for changes that are seconds apart. An archive's intervals are too long to show them.
    NeedsFrequentReads,
    /// Only a probe can see the problem begin or end, so the lack of a finding proves nothing while it is silent.
    NeedsFreshProbe,
    /// The first quote in the evidence is the error that explains the finding. Other rules' quotes repeat the summary.
    QuotesAnError,
    /// A bad job spec can cause the finding, so csiwatch looks for a new job version to blame and offers a revert.
    BlamesJobUpdates,
    /// The finding is one stage of a claim that does not go away. Alerts treat all stages on a volume as one problem.
    StuckClaim,
    /// The finding names the node of a claim's holder. If that node is down, its `node-down` finding is shown even when
    /// the claim has a nearer cause, such as a controller that is down too.
    KeepsNodeDown,
    /// The summary counts the related volumes, so a viewer who may not read all of them must not see the finding.
    CountsVolumes,
    /// The finding is about a job's file, so the check runs only on facts that suppose it submitted.
    OnlyForJobFiles,
    /// The finding is an outage, and says nothing against the data. Maintenance mutes only such findings, so a new rule
    /// counts as a danger to data until someone decides otherwise.
    SparesData,
}

/// What a root cause does to the objects that it affects. The variants are in the order in which a card lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Impact {
    VolumeOutOfReach,
    PluginLacksInstances,
    VolumeWithoutPlugin,
    MountStranded,
    AllocationStuck,
    MountFailed,
    VolumeWithoutMount,
    /// This stays last, so that a page can follow it with the names of the jobs.
    JobBlocked,
}

impl Rule {
    /// The lists that a plugin's health is worked out from.
    pub(super) const PLUGIN_FACTS: &[Source] = &[
        Source::Plugins,
        Source::Jobs,
        Source::Allocations,
        Source::Nodes,
    ];

    /// The lists that the health of a volume and its plugin is worked out from.
    pub(super) const STORAGE_FACTS: &[Source] = &[
        Source::Volumes,
        Source::Plugins,
        Source::Jobs,
        Source::Allocations,
        Source::Nodes,
    ];

    pub fn has(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }

    pub fn is_urgent(&self) -> bool {
        self.has(Flag::Urgent)
    }

    pub fn is_advice(&self) -> bool {
        self.has(Flag::Advice)
    }

    /// A finding of this rule, with no cause, evidence or remedy yet.
    pub(super) fn finding(
        &self,
        severity: Severity,
        subject: &Ref,
        since: Timestamp,
        summary: Sentence,
    ) -> Finding {
        Finding::new(self.code, severity, subject, since, summary)
    }

    /// With a gap that is smaller than a whole list, the check still judges the objects that it can see.
    pub(super) fn can_run(&self, facts: &Facts) -> bool {
        if self.has(Flag::RunsDespiteGaps) {
            return true;
        }
        let lacks_specs = self.has(Flag::NeedsJobSpecs) && facts.is_from_archive();
        !lacks_specs && !facts.lacks(self.needs)
    }

    /// The first gap in the facts that could hide a finding of this rule.
    pub(super) fn gap<'a>(&self, facts: &'a Facts) -> Option<&'a Gap> {
        let gap = facts.gaps_in(self.needs).next();
        if gap.is_none() && self.has(Flag::NeedsFrequentReads) {
            return facts.gaps.iter().find(|gap| gap.scope == Scope::Archive);
        }
        gap
    }
}

impl Impact {
    /// For example "1 job is blocked", or "2 jobs are blocked".
    pub fn phrase(self, number: usize) -> String {
        let (noun, singular, plural) = match self {
            Self::VolumeOutOfReach => ("volume", "is held out of reach", "are held out of reach"),
            Self::PluginLacksInstances => ("plugin", "lacks instances", "lack instances"),
            Self::VolumeWithoutPlugin => {
                ("volume", "has no working plugin", "have no working plugin")
            }
            Self::MountStranded => ("mount", "is stranded", "are stranded"),
            Self::AllocationStuck => ("allocation", "is stuck stopping", "are stuck stopping"),
            Self::MountFailed => ("allocation", "failed to mount", "failed to mount"),
            Self::VolumeWithoutMount => ("volume", "has no working mount", "have no working mount"),
            Self::JobBlocked => ("job", "is blocked", "are blocked"),
        };
        let predicate = if number == 1 { singular } else { plural };
        format!("{} {predicate}", count(number, noun))
    }
}
