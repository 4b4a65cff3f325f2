//! What a rule says when something is wrong, and what becomes of it: causes, mutes and alerts.

pub mod alerts;
pub mod causes;
pub(crate) mod mutes;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};
use utoipa::ToSchema;

use crate::action::Action;
use crate::text::shell;
use crate::{Health, Muted, Ref, Sentence, escape};

/// Never renamed, because scripts match on them. Rules run in this order, and a finding can be caused only
/// by one made before it, so causes cannot form a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    DrainUnsafe,
    JobGhost,
    PluginNeverHealthy,
    PluginGhost,
    ControllerDown,
    NodePluginDown,
    ConsumerWithoutPlugin,
    AllocStuckStopping,
    PluginCountDrift,
    VolumeWithoutPlugin,
    UnmountFailed,
    ReleaseFailing,
    ClaimOrphaned,
    ClaimStale,
    ClaimUnreachable,
    VolumeDuplicate,
    VolumeMissing,
    SingleWriterConflict,
    AttachLimit,
    MountFailed,
    PlacementBlocked,
}

/// Ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
    Info,
}

impl Severity {
    /// The best that the cluster's verdict can be while such a finding is open.
    pub fn health(self) -> Health {
        match self {
            Self::Critical => Health::Down,
            Self::Warning => Health::Degraded,
            Self::Info => Health::Healthy,
        }
    }

    /// Its colour. Info is neither good nor bad.
    pub fn tone(self) -> Health {
        if self == Self::Info { Health::Stopped } else { self.health() }
    }

    pub(crate) fn critical_if(condition: bool) -> Self {
        if condition { Self::Critical } else { Self::Warning }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Finding {
    /// The same for as long as the code applies to the subject.
    pub id: String,
    pub code: Code,
    pub severity: Severity,
    #[serde(serialize_with = "Sentence::as_plain_text")]
    #[schema(value_type = String)]
    pub summary: Sentence,
    pub since: Timestamp,
    /// The ID of the finding that this one follows from.
    pub caused_by: Option<String>,
    pub subject: Ref,
    pub evidence: Vec<Evidence>,
    /// Safest first.
    pub remedies: Vec<Remedy>,
    pub muted: Option<Muted>,
    /// What alerts and mutes follow. It is the ID, unless the same trouble comes back under new IDs.
    #[serde(skip)]
    pub thread: String,
    /// How many claims it keeps from being released.
    #[serde(skip)]
    pub claims: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Evidence {
    #[serde(flatten)]
    pub text: Sentence,
    pub at: Option<Timestamp>,
    /// A plugin's or Nomad's own words.
    pub quote: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Remedy {
    #[serde(flatten)]
    pub text: Sentence,
    pub action: Option<Action>,
    /// What the action or the command is about.
    pub target: Option<Ref>,
    pub command: Option<String>,
}

/// A rule that could not look everywhere.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Unchecked {
    pub code: Code,
    #[serde(serialize_with = "Sentence::as_plain_text")]
    #[schema(value_type = String)]
    pub reason: Sentence,
}

impl Finding {
    pub(crate) fn id_of(code: Code, subject: &Ref) -> String {
        format!("{code}:{}{}", subject.scope().map(|namespace| format!("{namespace}:")).unwrap_or_default(), subject.id)
    }

    pub(crate) fn new(code: Code, severity: Severity, subject: &Ref, since: Timestamp, summary: Sentence) -> Self {
        let (evidence, remedies) = Default::default();
        Self {
            id: Self::id_of(code, subject),
            thread: Self::id_of(code, subject),
            subject: subject.clone(),
            caused_by: None,
            muted: None,
            claims: 0,
            code,
            severity,
            summary,
            since,
            evidence,
            remedies,
        }
    }

    /// The route of the page of the finding with that ID.
    pub fn path_of(id: &str) -> String {
        format!("/findings/{}", escape(id))
    }

    pub(crate) fn because(self, cause: Option<&Finding>) -> Self {
        Self { caused_by: cause.map(|cause| cause.id.clone()), ..self }
    }

    pub(crate) fn evidence(mut self, more: impl IntoIterator<Item = Evidence>) -> Self {
        self.evidence.extend(more);
        self
    }

    pub(crate) fn remedies(mut self, more: impl IntoIterator<Item = Remedy>) -> Self {
        for remedy in more {
            if !self.remedies.contains(&remedy) {
                self.remedies.push(remedy);
            }
        }
        self
    }

    /// The error that says why, where the evidence has one. Other quotes only repeat the summary.
    pub fn error(&self) -> Option<&str> {
        use Code::*;
        let quotes_an_error =
            matches!(self.code, PluginNeverHealthy | ControllerDown | NodePluginDown | MountFailed | UnmountFailed);
        self.evidence.iter().find_map(|it| it.quote.as_deref()).filter(|_| quotes_an_error)
    }

    /// Its subject, and every object that its sentence and evidence name.
    pub fn touches(&self) -> impl Iterator<Item = &Ref> {
        let named = self.summary.refs().chain(self.evidence.iter().flat_map(|evidence| evidence.text.refs()));
        [&self.subject].into_iter().chain(named)
    }
}

impl Evidence {
    pub(crate) fn new(text: Sentence) -> Self {
        Self { text, at: None, quote: None }
    }

    pub(crate) fn at(self, at: impl Into<Option<Timestamp>>) -> Self {
        Self { at: at.into(), ..self }
    }

    pub(crate) fn quoting(self, quote: Option<&String>) -> Self {
        Self { quote: quote.filter(|quote| !quote.is_empty()).cloned(), ..self }
    }
}

impl Remedy {
    pub fn advice(text: impl Into<Sentence>) -> Self {
        Self { text: text.into(), action: None, target: None, command: None }
    }

    pub(crate) fn command(text: impl Into<Sentence>, command: String) -> Self {
        Self { command: Some(command), ..Self::advice(text) }
    }

    /// `nomad WORDS ID`
    pub(crate) fn nomad(text: impl Into<Sentence>, words: &str, target: &Ref) -> Self {
        Self { target: Some(target.clone()), ..Self::command(text, shell::nomad(words, target)) }
    }

    pub fn action(text: impl Into<Sentence>, action: Action, target: &Ref) -> Self {
        Self { action: Some(action), target: Some(target.clone()), ..Self::advice(text) }
    }
}
