//! Findings grouped under their root causes, so that a dead plugin under 200 volumes reads as one problem.

use std::collections::{BTreeMap, BTreeSet};

use crate::count;
use crate::finding::{Code, Finding, Severity};
use crate::list::Table;

#[derive(Clone, Debug)]
pub struct Cause<'a> {
    pub root: &'a Finding,
    /// Everything that follows from it, however indirectly, worst first.
    pub effects: Vec<&'a Finding>,
    /// Other root causes of its code, when there are several and nothing follows from any: usually one event.
    pub alike: Vec<&'a Finding>,
}

impl Cause<'_> {
    pub fn severity(&self) -> Severity {
        let counted = self.effects.iter().filter(|effect| effect.muted.is_none() || self.root.muted.is_some());
        counted.map(|effect| effect.severity).fold(self.root.severity, Severity::min)
    }

    /// Whether it counts against the verdict.
    pub fn is_problem(&self) -> bool {
        self.severity() != Severity::Info && self.root.muted.is_none()
    }

    /// "3 claims cannot be released, 2 jobs are blocked", or nothing when nothing follows from it.
    pub fn impact(&self) -> Option<String> {
        use Code::*;
        let subjects = |codes: &[Code]| {
            let matching = self.effects.iter().filter(|effect| codes.contains(&effect.code));
            matching.map(|effect| &effect.subject).collect::<BTreeSet<_>>().len()
        };
        let tallies = [
            (
                self.effects.iter().map(|effect| effect.claims).sum(),
                "claim",
                "cannot be released",
                "cannot be released",
            ),
            (subjects(&[VolumeWithoutPlugin]), "volume", "has no working plugin", "have no working plugin"),
            (subjects(&[ConsumerWithoutPlugin, UnmountFailed]), "mount", "is stranded", "are stranded"),
            (subjects(&[AllocStuckStopping]), "allocation", "is stuck stopping", "are stuck stopping"),
            (subjects(&[MountFailed]), "allocation", "failed to mount", "failed to mount"),
            // Last, so that a page can follow it with their names.
            (subjects(&[PlacementBlocked]), "job", "is blocked", "are blocked"),
        ];
        let phrases = tallies.into_iter().filter(|(number, ..)| *number > 0);
        let phrases: Vec<_> = phrases
            .map(|(n, noun, one, many)| format!("{} {}", count(n, noun), if n == 1 { one } else { many }))
            .collect();
        (!phrases.is_empty()).then(|| phrases.join(", "))
    }
}

/// The finding, then its cause, and so on.
pub fn chain<'a>(findings: &'a Table<Finding>, finding: &'a Finding) -> impl Iterator<Item = &'a Finding> {
    std::iter::successors(Some(finding), |it| findings.get(it.caused_by.as_deref()?))
}

pub fn root_of<'a>(findings: &'a Table<Finding>, finding: &'a Finding) -> &'a Finding {
    chain(findings, finding).last().unwrap_or(finding)
}

/// The findings of that thread, and everything that follows from them.
pub fn with_effects<'a>(findings: &'a Table<Finding>, thread: &str) -> Vec<&'a Finding> {
    findings.iter().filter(|finding| chain(findings, finding).any(|it| it.thread == thread)).collect()
}

/// Worst first, and those that block a job before those that do not.
pub fn roots(findings: &Table<Finding>) -> Vec<Cause<'_>> {
    let mut causes = BTreeMap::new();
    for finding in findings.worst_first() {
        let root = root_of(findings, finding);
        let cause = causes.entry(&root.id).or_insert(Cause { root, effects: Vec::new(), alike: Vec::new() });
        cause.effects.extend((root.id != finding.id).then_some(finding));
    }
    let mut causes: Vec<_> = causes.into_values().collect();
    let blocks_a_job =
        |cause: &Cause| cause.effects.iter().chain([&cause.root]).any(|it| it.code == Code::PlacementBlocked);
    causes.sort_by_cached_key(|cause| {
        (cause.severity(), !blocks_a_job(cause), cause.root.code, cause.effects.is_empty())
    });
    causes
}

/// The root causes, with many of one kind folded into one.
pub fn group(findings: &Table<Finding>) -> Vec<Cause<'_>> {
    let causes = roots(findings);
    let alike = |a: &Cause, b: &Cause| {
        let is_plain = |it: &Cause| it.effects.is_empty() && it.root.muted.is_none();
        (a.root.code, a.root.severity) == (b.root.code, b.root.severity) && is_plain(a) && is_plain(b)
    };
    let merged = causes.chunk_by(alike).flat_map(|group| match group {
        [first, rest @ ..] if rest.len() > 1 => {
            vec![Cause { alike: rest.iter().map(|it| it.root).collect(), ..first.clone() }]
        }
        few => few.to_vec(),
    });
    merged.collect()
}
