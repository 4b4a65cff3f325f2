//! What a rule says when something is wrong.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::log_source::LogSource;
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::memory::Muted;
use crate::names::{Kind, Name, Ref};
use crate::table::{HashSet, Identified};
use crate::text::{Sentence, shell};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Finding {
    /// The same for as long as the code applies to the subject.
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
    /// Every other object that it is about. Its sentences may name only the first few.
    #[schema(value_type = Vec<Ref>)]
    pub related: Arc<[Ref]>,
    #[schema(value_type = Vec<Evidence>)]
    pub evidence: Arc<[Evidence]>,
    /// Safest first.
    #[schema(value_type = Vec<Remedy>)]
    pub remedies: Arc<[Remedy]>,
    pub muted: Option<Arc<Muted>>,
    /// What alerts and mutes follow. It is the ID, unless the same trouble comes back under new IDs.
    #[serde(skip)]
    pub trouble_id: Name,
    /// How many claims it keeps from being released.
    #[serde(skip)]
    pub claims: usize,
    #[serde(skip)]
    pub log: Option<Box<LogSource>>,
    /// What its subject may share with others that fail with it, such as "datacenter dc1".
    #[serde(skip)]
    pub(crate) traits: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Evidence {
    #[serde(flatten)]
    pub text: Sentence,
    pub at: Option<Timestamp>,
    /// A plugin's or Nomad's own words.
    pub quote: Option<String>,
    /// It quotes a log, or says why it cannot. Only a view has such evidence.
    pub from_log: bool,
    /// Whose words or details it gives. Only who may read them all sees it.
    #[serde(skip)]
    pub sources: Vec<Ref>,
    /// The objects that it relates to its finding.
    #[serde(skip)]
    pub(crate) about: Vec<Ref>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Remedy {
    #[serde(flatten)]
    pub text: Sentence,
    pub action: Option<Action>,
    /// What the action or the command is about.
    pub target: Option<Ref>,
    pub command: Option<String>,
    /// Lines to put into a file.
    #[serde(default)]
    pub snippet: Option<String>,
    /// The target is a plugin's allocation, and this is to read its log.
    #[serde(default)]
    pub opens_log: bool,
}

/// The evidence and the remedies of many findings. With a plugin down, their copies would be most of a report.
pub(crate) struct Explanation {
    evidence: Arc<[Evidence]>,
    remedies: Arc<[Remedy]>,
    about: Vec<Ref>,
}

/// A rule that could not look everywhere.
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
        format!(
            "{code}:{}{}",
            subject
                .scope()
                .map(|namespace| format!("{namespace}:"))
                .unwrap_or_default(),
            subject.id
        )
        .into()
    }

    pub(crate) fn new(
        code: Code,
        severity: Severity,
        subject: &Ref,
        since: Timestamp,
        summary: Sentence,
    ) -> Self {
        let (id, (related, evidence, remedies)) = (Self::id_of(code, subject), Default::default());
        Self {
            trouble_id: id.clone(),
            summary: summary.into(),
            id,
            subject: subject.clone(),
            caused_by: None,
            muted: None,
            claims: 0,
            log: None,
            traits: Vec::new(),
            code,
            severity,
            since,
            related,
            evidence,
            remedies,
        }
    }

    pub(crate) fn because(self, cause: Option<&Finding>) -> Self {
        Self {
            caused_by: cause.map(|cause| cause.id.clone()),
            ..self
        }
    }

    pub(crate) fn log(self, log: Option<LogSource>) -> Self {
        Self {
            log: log.map(Box::new),
            ..self
        }
    }

    pub(crate) fn evidence(mut self, more: impl IntoIterator<Item = Evidence>) -> Self {
        let mut about = Vec::new();
        self.evidence = with_evidence(&self.evidence, more, &mut about);
        self.related(&about)
    }

    /// In place of its own evidence and remedies.
    pub(crate) fn explained_by(self, shared: &Explanation) -> Self {
        Self {
            evidence: shared.evidence.clone(),
            remedies: shared.remedies.clone(),
            ..self.related(&shared.about)
        }
    }

    /// Puts evidence that only a view has before its own.
    pub(crate) fn lead_with(&mut self, evidence: impl IntoIterator<Item = Evidence>) {
        self.evidence = evidence
            .into_iter()
            .chain(self.evidence.iter().cloned())
            .collect();
    }

    pub(crate) fn related<'a>(mut self, more: impl IntoIterator<Item = &'a Ref>) -> Self {
        let mut all: Vec<_> = self
            .related
            .iter()
            .chain(more.into_iter().map(|it| it as &Ref))
            .filter(|it| **it != self.subject)
            .collect();
        all.sort();
        all.dedup();
        self.related = all.into_iter().cloned().collect();
        self
    }

    /// Lower is worse, and a cause comes before its effects.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.severity, self.caused_by.is_some(), self.code)
    }

    pub(crate) fn remedies(mut self, more: impl IntoIterator<Item = Remedy>) -> Self {
        self.remedies = distinct(self.remedies.iter().cloned().chain(more));
        self
    }

    /// The error that says why, where the evidence has one. Other quotes only repeat the summary.
    pub fn error(&self) -> Option<&str> {
        use Code::*;
        let quotes_an_error = matches!(
            self.code,
            PluginNeverHealthy
                | ControllerDown
                | NodePluginDown
                | MountFailed
                | MountBroken
                | VolumeAbnormal
                | UnmountFailed
                | ReleaseFailing
                | JobDown
        );
        self.evidence
            .iter()
            .find_map(|it| it.quote.as_deref())
            .filter(|_| quotes_an_error)
    }

    pub fn touches(&self) -> impl Iterator<Item = &Ref> {
        [&self.subject].into_iter().chain(&*self.related)
    }

    /// What it says something against. A volume's finding relates to its plugin without doing so.
    pub(crate) fn afflicts(&self) -> impl Iterator<Item = &Ref> {
        [&self.subject]
            .into_iter()
            .chain(self.related.iter().filter(|it| it.kind != Kind::Plugin))
    }
}

impl Explanation {
    pub fn new(
        evidence: impl IntoIterator<Item = Evidence>,
        remedies: impl IntoIterator<Item = Remedy>,
    ) -> Self {
        let mut about = Vec::new();
        Self {
            evidence: with_evidence(&[], evidence, &mut about),
            remedies: distinct(remedies),
            about,
        }
    }
}

/// Moves what the new evidence is about to `related`.
fn with_evidence(
    so_far: &[Evidence],
    more: impl IntoIterator<Item = Evidence>,
    related: &mut Vec<Ref>,
) -> Arc<[Evidence]> {
    let more = more.into_iter().map(|mut it| {
        related.extend(std::mem::take(&mut it.about));
        it
    });
    so_far.iter().cloned().chain(more).collect()
}

fn distinct(remedies: impl IntoIterator<Item = Remedy>) -> Arc<[Remedy]> {
    let (all, mut seen): (Vec<_>, _) = (remedies.into_iter().collect(), HashSet::default());
    let are_first: Vec<_> = all
        .iter()
        .map(|it| seen.insert((it.text.text(), &it.target, &it.command)))
        .collect();
    all.into_iter()
        .zip(are_first)
        .filter_map(|(remedy, is_first)| is_first.then_some(remedy))
        .collect()
}

impl Evidence {
    pub(crate) fn new(text: Sentence) -> Self {
        Self {
            text,
            at: None,
            quote: None,
            from_log: false,
            sources: Vec::new(),
            about: Vec::new(),
        }
    }

    pub(crate) fn at(self, at: impl Into<Option<Timestamp>>) -> Self {
        Self {
            at: at.into(),
            ..self
        }
    }

    pub(crate) fn quoting(self, source: &Ref, quote: Option<&String>) -> Self {
        let quote = quote.filter(|quote| !quote.is_empty()).cloned();
        let sources = quote.is_some().then_some(source);
        Self { quote, ..self }.drawn_from(sources)
    }

    pub(crate) fn drawn_from<'a>(mut self, sources: impl IntoIterator<Item = &'a Ref>) -> Self {
        self.sources.extend(sources.into_iter().cloned());
        self
    }

    pub(crate) fn about<'a>(mut self, objects: impl IntoIterator<Item = &'a Ref>) -> Self {
        self.about.extend(objects.into_iter().cloned());
        self
    }
}

impl Remedy {
    /// For a failure that Nomad never retries. To stop the job and run it as it was places nothing.
    pub(crate) fn run_changed(when: &str, job: &Ref) -> Self {
        let text = say!(
            "{}, submit {} with a change to a task, such as a new env value. Nomad retries it in no other way.",
            when,
            job
        );
        Self::with_file(text, "job run", job)
    }

    /// A stop makes a new version of a job, so going back to the one before it starts the job as it was.
    pub(crate) fn start_again(when: &str, job: &Ref, version_before_stop: u64) -> Self {
        Self::revert(
            say!("{}, start {} again as it was.", when, job),
            job,
            version_before_stop,
        )
    }

    pub(crate) fn confirm_no_lost_writers(plugin: &Ref) -> Self {
        let text = say!(
            "Check that no host which Nomad has lost still uses a disk of {}, and say so.",
            plugin
        );
        Self::action(text, Action::ConfirmNoLostWriters, plugin)
    }

    pub fn advice(text: impl Into<Sentence>) -> Self {
        Self {
            text: text.into(),
            action: None,
            target: None,
            command: None,
            snippet: None,
            opens_log: false,
        }
    }

    pub(crate) fn command(text: impl Into<Sentence>, command: String) -> Self {
        Self {
            command: Some(command),
            ..Self::advice(text)
        }
    }

    /// `nomad WORDS ID`
    pub(crate) fn nomad(text: impl Into<Sentence>, words: &str, target: &Ref) -> Self {
        Self {
            target: Some(target.clone()),
            ..Self::command(text, shell::nomad(words, target))
        }
    }

    /// `nomad WORDS FILE`, for the file of a job or a volume. A file often leaves its namespace to the command.
    pub(crate) fn with_file(text: impl Into<Sentence>, words: &str, of: &Ref) -> Self {
        let file = if of.kind == Kind::Job {
            "JOB_FILE"
        } else {
            "VOLUME_FILE"
        };
        let command = format!(
            "nomad {words} -namespace {} {file}",
            shell::quote(&of.key().namespace)
        );
        Self {
            target: Some(of.clone()),
            ..Self::command(text, command)
        }
    }

    /// `nomad job revert JOB VERSION`
    pub(crate) fn revert(text: impl Into<Sentence>, job: &Ref, version: u64) -> Self {
        let revert = Self::nomad(text, "job revert", job);
        Self {
            command: revert.command.map(|command| format!("{command} {version}")),
            ..revert
        }
    }

    /// csiwatch can do the same, with guards.
    pub(crate) fn or_by(self, action: Action) -> Self {
        Self {
            action: Some(action),
            ..self
        }
    }

    pub fn action(text: impl Into<Sentence>, action: Action, target: &Ref) -> Self {
        Self {
            action: Some(action),
            target: Some(target.clone()),
            ..Self::advice(text)
        }
    }
}
