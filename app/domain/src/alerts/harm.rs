//! What an open incident does to each namespace, so that each team can be alerted by itself.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::alert::SETTLING;
use super::problems::Problems;
use crate::code::{Code, Severity};
use crate::diagnosis::causes::Cause;
use crate::diagnosis::{Finding, mutes};
use crate::names::{Kind, Name, Ref};
use crate::report::Report;
use crate::text::Sentence;

/// How many findings a team's alert spells out.
const MOST_TOLD: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Harms {
    /// The plugin that the whole incident is about, if it is about one.
    pub plugin: Option<Ref>,
    pub by_namespace: BTreeMap<Name, Harm>,
}

/// The part of an incident that hurts one namespace. Its sentences are not redacted yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Harm {
    /// The worst that it has been. Like `plugin`, it is kept steady, because a receiver takes an
    /// alert with other labels for a new one.
    pub severity: Severity,
    pub plugin: Option<Ref>,
    pub since: Timestamp,
    /// The summaries of the first findings, worst first.
    pub summaries: Vec<Sentence>,
    /// How many findings there are in all.
    pub findings: usize,
    /// The code and the subject of the worst finding.
    code: Code,
    subject: Ref,
    /// Since when fresh reports have had no finding in the namespace.
    gone_since: Option<Timestamp>,
}

impl Harms {
    /// Notes the cause that an alert describes.
    pub(super) fn note_alerted(&mut self, cause: &Cause, report: &Report) {
        self.plugin = match cause.root.subject.kind {
            Kind::Plugin if cause.alike.is_empty() => Some(cause.root.subject.clone()),
            _ => only_plugin(cause.findings(), report),
        };
        self.add(by_namespace(cause.findings()), report);
    }

    /// `causes` are all that the incident has now.
    pub(super) fn update(&mut self, causes: &[Cause], problems: &Problems) {
        let unmuted = causes.iter().filter(|it| it.is_problem());
        let present = by_namespace(unmuted.flat_map(Cause::findings));
        self.by_namespace
            .retain(|namespace, harm| present.contains_key(namespace) || !harm.is_over(problems));
        self.add(present, problems.report);
    }

    fn add(&mut self, present: BTreeMap<&Name, Vec<&Finding>>, report: &Report) {
        for (namespace, mut findings) in present {
            findings.sort_by_key(|it| it.rank());
            let worst = findings[0];
            let told = findings.iter().take(MOST_TOLD);
            let mut harm = Harm {
                severity: worst.severity,
                plugin: only_plugin(findings.iter().copied(), report),
                since: worst.since,
                summaries: told.map(|it| Sentence::clone(&it.summary)).collect(),
                findings: findings.len(),
                code: worst.code,
                subject: worst.subject.clone(),
                gone_since: None,
            };
            if let Some(earlier) = self.by_namespace.remove(namespace) {
                harm.severity = harm.severity.min(earlier.severity);
                harm.plugin = earlier.plugin;
                harm.since = earlier.since;
            }
            self.by_namespace.insert(namespace.clone(), harm);
        }
    }

    /// Time in which Nomad was not read does not count towards an end.
    pub(super) fn lose_sight(&mut self) {
        for harm in self.by_namespace.values_mut() {
            harm.gone_since = None;
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.by_namespace.values().any(|it| it.gone_since.is_some())
    }
}

impl Harm {
    /// Notes that the namespace has no finding in this report, and returns whether that has lasted.
    fn is_over(&mut self, problems: &Problems) -> bool {
        let Problems {
            report, now, grace, ..
        } = *problems;
        if report.cannot_tell(self.code, &self.subject) {
            self.gone_since = None;
            return false;
        }
        let wait = mutes::time_to_clear(report, &self.subject, grace).saturating_add(SETTLING);
        now.duration_since(*self.gone_since.get_or_insert(now)) >= wait
    }
}

/// The findings that are worth an alert, under each namespace that they hurt.
fn by_namespace<'a>(
    findings: impl Iterator<Item = &'a Finding>,
) -> BTreeMap<&'a Name, Vec<&'a Finding>> {
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    for finding in findings {
        if finding.muted.is_none() && finding.severity != Severity::Info {
            for namespace in namespaces_hurt_by(finding) {
                grouped.entry(namespace).or_default().push(finding);
            }
        }
    }
    grouped
}

/// A related object is often only a clue, such as a volume of the same name elsewhere, and its team
/// must not be paged. But one finding stands for all who use a host volume or a file system, and a
/// dead node's finding is the only one on its host volumes.
fn namespaces_hurt_by(finding: &Finding) -> BTreeSet<&Name> {
    let is_shared = finding.code == Code::VolumeFilling || finding.subject.kind == Kind::HostVolume;
    let is_hurt = |object: &&Ref| match finding.code {
        Code::NodeDown => matches!(object.kind, Kind::HostVolume | Kind::Job),
        _ => is_shared || **object == finding.subject,
    };
    finding
        .touches()
        .filter(is_hurt)
        .flat_map(|it| &it.namespace)
        .collect()
}

/// The plugin of the volumes that the findings touch. `None` if they have none, or several.
fn only_plugin<'a>(findings: impl Iterator<Item = &'a Finding>, report: &Report) -> Option<Ref> {
    let volumes = findings
        .flat_map(Finding::touches)
        .filter_map(|it| report.volumes.get(it));
    let mut plugins = volumes.map(|it| &it.plugin);
    let first = plugins.next()?;
    plugins.all(|it| it == first).then(|| first.clone())
}
