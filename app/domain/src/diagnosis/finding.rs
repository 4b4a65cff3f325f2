//! What a rule says when something is wrong.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::evidence::Evidence;
use super::log_source::LogSource;
use super::remedy::Remedy;
use crate::code::{Code, Severity};
use crate::memory::Muted;
use crate::names::{Kind, Name, Ref};
use crate::table::{HashSet, Identified};
use crate::text::Sentence;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Finding {
    /// Stays the same for as long as the code applies to the subject.
    #[schema(value_type = String)]
    pub id: Name,
    pub code: Code,
    pub severity: Severity,
    #[serde(serialize_with = "Sentence::as_plain_text")]
    #[schema(value_type = String)]
    pub summary: Arc<Sentence>,
    pub since: Timestamp,
    /// The ID of the finding that this one follows from.
    #[schema(value_type = Option<String>)]
    pub caused_by: Option<Name>,
    pub subject: Ref,
    /// Every other object that the finding is about. Its sentences may name only the first few.
    #[schema(value_type = Vec<Ref>)]
    pub related: Arc<[Ref]>,
    #[schema(value_type = Vec<Evidence>)]
    pub evidence: Arc<[Evidence]>,
    /// The safest remedy comes first.
    #[schema(value_type = Vec<Remedy>)]
    pub remedies: Arc<[Remedy]>,
    pub muted: Option<Arc<Muted>>,
    /// The key by which alerts and mutes follow the finding. It equals `id`, unless the same problem comes back under
    /// new IDs, as a failed mount does with each new allocation.
    #[serde(skip)]
    pub trouble_id: Name,
    /// How many dead claims the finding is about.
    #[serde(skip)]
    pub claims: usize,
    /// The log that may explain the finding.
    #[serde(skip)]
    pub log: Option<Box<LogSource>>,
    /// Where the subject is, such as "datacenter dc1". Nodes that fail together are named with what they share.
    #[serde(skip)]
    pub(crate) failure_domains: Vec<String>,
}

/// Evidence and remedies that many findings share. With a plugin down, a copy for each would be most of the report.
pub(super) struct Explanation {
    evidence: Arc<[Evidence]>,
    remedies: Arc<[Remedy]>,
    about: Vec<Ref>,
}

/// A rule that lacked a fact, so the absence of its findings proves nothing.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Unchecked {
    pub code: Code,
    #[serde(serialize_with = "Sentence::as_plain_text")]
    #[schema(value_type = String)]
    pub reason: Sentence,
}

impl Identified for Finding {
    type Id = Name;

    fn id(&self) -> &Name {
        &self.id
    }
}

impl Finding {
    pub(crate) fn id_of(code: Code, subject: &Ref) -> Name {
        match subject.scope() {
            Some(namespace) => format!("{code}:{namespace}:{}", subject.id).into(),
            None => format!("{code}:{}", subject.id).into(),
        }
    }

    pub(crate) fn new(
        code: Code,
        severity: Severity,
        subject: &Ref,
        since: Timestamp,
        summary: Sentence,
    ) -> Self {
        let id = Self::id_of(code, subject);
        Self {
            trouble_id: id.clone(),
            id,
            code,
            severity,
            summary: summary.into(),
            since,
            caused_by: None,
            subject: subject.clone(),
            related: Arc::default(),
            evidence: Arc::default(),
            remedies: Arc::default(),
            muted: None,
            claims: 0,
            log: None,
            failure_domains: Vec::new(),
        }
    }

    /// Names the finding's cause. Its code must be among the `caused_by` of the finding's rule.
    pub(super) fn because(mut self, cause: Option<&Finding>) -> Self {
        self.caused_by = cause.map(|cause| cause.id.clone());
        self
    }

    pub(super) fn log(mut self, log: Option<LogSource>) -> Self {
        self.log = log.map(Box::new);
        self
    }

    /// Adds evidence, and relates the objects that it is about to the finding.
    pub(crate) fn evidence(mut self, more: impl IntoIterator<Item = Evidence>) -> Self {
        let mut more: Vec<_> = more.into_iter().collect();
        let about = take_about(&mut more);
        self.evidence = self.evidence.iter().cloned().chain(more).collect();
        self.related(&about)
    }

    /// Adds remedies after those that the finding has, and drops any that repeat an earlier one.
    pub(crate) fn remedies(mut self, more: impl IntoIterator<Item = Remedy>) -> Self {
        self.remedies = distinct(self.remedies.iter().cloned().chain(more));
        self
    }

    pub(crate) fn related<'a>(mut self, more: impl IntoIterator<Item = &'a Ref>) -> Self {
        let mut all = self.related.to_vec();
        all.extend(more.into_iter().cloned());
        all.retain(|it| *it != self.subject);
        all.sort();
        all.dedup();
        self.related = all.into();
        self
    }

    /// Replaces the finding's own evidence and remedies with shared ones.
    pub(super) fn explained_by(mut self, shared: &Explanation) -> Self {
        self.evidence = shared.evidence.clone();
        self.remedies = shared.remedies.clone();
        self.related(&shared.about)
    }

    /// Puts evidence that only a view has, such as a log's lines or a disk's figures, before the finding's own.
    pub(crate) fn lead_with(&mut self, evidence: impl IntoIterator<Item = Evidence>) {
        self.evidence = evidence
            .into_iter()
            .chain(self.evidence.iter().cloned())
            .collect();
    }

    /// A sort key: worse findings come first, and a root cause comes before effects of the same severity.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.severity, self.caused_by.is_some(), self.code)
    }

    /// The subject, and then the related objects.
    pub fn touches(&self) -> impl Iterator<Item = &Ref> {
        [&self.subject].into_iter().chain(&*self.related)
    }

    pub(super) fn is_related_to(&self, kind: Kind) -> bool {
        self.related.iter().any(|it| it.kind == kind)
    }

    /// The objects that the finding says something against. A plugin that is only related to it is not one of them.
    pub(super) fn affected(&self) -> impl Iterator<Item = &Ref> {
        let related = self.related.iter().filter(|it| it.kind != Kind::Plugin);
        std::iter::once(&self.subject).chain(related)
    }
}

impl Explanation {
    pub fn new(mut evidence: Vec<Evidence>, remedies: Vec<Remedy>) -> Self {
        Self {
            about: take_about(&mut evidence),
            evidence: evidence.into(),
            remedies: distinct(remedies),
        }
    }
}

/// Moves the objects that the evidence is about out of it, so that a report holds them only once.
fn take_about(evidence: &mut [Evidence]) -> Vec<Ref> {
    evidence
        .iter_mut()
        .flat_map(|it| std::mem::take(&mut it.about))
        .collect()
}

/// Keeps the first of the remedies that have the same text, target and command.
fn distinct(remedies: impl IntoIterator<Item = Remedy>) -> Arc<[Remedy]> {
    let mut seen = HashSet::default();
    remedies
        .into_iter()
        .filter(|it| seen.insert((it.text.to_string(), it.target.clone(), it.command.clone())))
        .collect()
}
