//! The lines of a log that are quoted as evidence for a finding. They are added to a view after the
//! report is made, so no report, alert, snapshot or history can hold them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};
use utoipa::ToSchema;

use crate::access::Access;
use crate::diagnosis::{Evidence, Log, LogSource};
use crate::names::Name;
use crate::text::Sentence;

const MAX_LINES: usize = 6;
const LONGEST_LINE: usize = 400;

/// Keyed by the ID of the finding.
pub type Excerpts = BTreeMap<Name, Excerpt>;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Display, EnumIter, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stream {
    #[default]
    Stderr,
    Stdout,
}

impl Stream {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stderr => "standard error",
            Self::Stdout => "standard output",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Excerpt {
    pub source: LogSource,
    evidence: Vec<Evidence>,
}

impl Excerpt {
    /// Quotes the line that looks most like the cause of a crash, and then the end of each stream.
    /// The caller must already have masked the secrets in `streams`.
    pub fn of_task(source: LogSource, streams: &[(Stream, String)]) -> Self {
        let streams: Vec<_> = streams
            .iter()
            .map(|(stream, text)| (*stream, non_empty_lines(text)))
            .filter(|(_, lines)| !lines.is_empty())
            .collect();
        // Among equals `max_by_key` picks the last, which is the last line of the first stream.
        let likeliest = streams
            .iter()
            .rev()
            .flat_map(|(stream, lines)| lines.iter().map(move |line| (stream, line)))
            .max_by_key(|(_, line)| LineKind::of(line));
        let Some((stream, cause)) = likeliest else {
            let text = say!("The log of {} is empty.", &source.allocation);
            let evidence = vec![log_evidence(text, None)];
            return Self { source, evidence };
        };
        let template = match LineKind::of(cause) {
            LineKind::Plain => "The last line of the {} of {}:",
            LineKind::Error => "The last line that speaks of an error, in the {} of {}:",
            LineKind::Fatal => "The likely cause, from the {} of {}:",
        };
        let text = say!(template, stream.name(), &source.allocation);
        let mut evidence = vec![log_evidence(text, Some(cause.clone()))];
        for (stream, lines) in &streams {
            let end = lines[lines.len().saturating_sub(MAX_LINES)..].join("\n");
            if end != *cause {
                let text = say!("The end of its {}:", stream.name());
                evidence.push(log_evidence(text, Some(end)));
            }
        }
        Self { source, evidence }
    }

    /// Quotes an error from the log of Nomad's leader. The caller must already have masked it.
    pub fn of_leader(source: LogSource, error: &str) -> Self {
        let text = "The leader's log has the error:".into();
        let evidence = vec![log_evidence(text, Some(shortened(error)))];
        Self { source, evidence }
    }

    /// Says why the log could not be read.
    pub fn unread(source: LogSource, why: &str) -> Self {
        let text = say!(
            "{} could not be read: {}.",
            name(&source),
            why.trim_end_matches('.')
        );
        let evidence = vec![log_evidence(text, None)];
        Self { source, evidence }
    }

    /// The quotes, or for a viewer who may not read the log, the right that they lack.
    pub(super) fn evidence(&self, access: &Access) -> Vec<Evidence> {
        let Some(right) = missing_right(&self.source, access) else {
            return self.evidence.clone();
        };
        let text = say!(
            "{} may say why. To see it here, your token needs {}.",
            name(&self.source),
            right
        );
        vec![log_evidence(text, None)]
    }
}

fn missing_right(source: &LogSource, access: &Access) -> Option<String> {
    if !access.reads(&source.allocation) {
        Some("read-job and read-logs in the plugin's namespace".into())
    } else if !access.reads_logs_of(&source.allocation) {
        let namespace = source.allocation.key().namespace;
        Some(format!("read-logs in namespace {namespace}"))
    } else if matches!(source.log, Log::Leader { .. }) && !access.reads_agents() {
        Some("the agent policy read".into())
    } else {
        None
    }
}

fn log_evidence(text: Sentence, quote: Option<String>) -> Evidence {
    Evidence {
        quote,
        from_log: true,
        ..Evidence::new(text)
    }
}

fn name(source: &LogSource) -> &'static str {
    match source.log {
        Log::Task { .. } => "The plugin's log",
        Log::Leader { .. } => "The leader's log",
    }
}

fn non_empty_lines(text: &str) -> Vec<String> {
    text.lines()
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
        .map(shortened)
        .collect()
}

fn shortened(line: &str) -> String {
    match line.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.into(),
    }
}

/// How much a line looks like the cause of a crash, from least to most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum LineKind {
    Plain,
    Error,
    Fatal,
}

impl LineKind {
    fn of(line: &str) -> Self {
        static STACK_FRAME: LazyLock<Regex> = LazyLock::new(|| {
            regex(r"^\s+(at |File |/|\S+:\d+)|^(goroutine \d|created by )|^[\w./*()-]+\(.*\)$")
        });
        static FATAL: LazyLock<Regex> =
            LazyLock::new(|| regex(r"(?i)\b(panic|panicked|fatal|critical)\b|^F\d{4} "));
        static ERROR: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"(?i)(error|exception)\b|\b(erro?|failed|failure|cannot|unable|denied|refused|invalid|not (found|defined|set)|no such|required|missing)\b|^E\d{4} ",
            )
        });
        // The frames of a stack trace follow the cause, and often contain words such as "panic".
        if STACK_FRAME.is_match(line) {
            Self::Plain
        } else if FATAL.is_match(line) {
            Self::Fatal
        } else if ERROR.is_match(line) {
            Self::Error
        } else {
            Self::Plain
        }
    }
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    fn crashed() -> Scene {
        Scene::usual()
            .event("a1", "Started", 500)
            .event("a1", "Terminated: Exit Code: 1", 99)
            .fail("a1", 99)
            .clone()
    }

    /// The head is the quote on the finding's card.
    fn outline(scene: &Scene, access: &Access, read: impl Fn(LogSource) -> Excerpt) -> String {
        let report = scene.report();
        let (id, source) = report
            .findings
            .iter()
            .find_map(|it| Some((it.id.clone(), *it.log.clone()?)))
            .unwrap();
        let view = View::with(
            report.into(),
            access,
            &[(id.clone(), read(source))].into(),
            &Default::default(),
        );
        let finding = view.findings.get(&id).unwrap();
        assert!(!view::markdown::finding(&view, finding, &Table::default()).contains("log-words"));
        let evidence = finding
            .evidence
            .iter()
            .map(|it| format!("{} {}", it.text, joined(&it.quote)));
        format!(
            "{} | {} from the log: {}",
            crate::diagnosis::quoted_error(finding).unwrap_or_default(),
            finding.evidence.iter().filter(|it| it.from_log).count(),
            joined(evidence)
        )
    }

    #[test]
    fn the_line_that_looks_like_the_cause_comes_first() {
        let quoted = |[stderr, stdout]: [&str; 2]| {
            let streams = [
                (Stream::Stderr, stderr.into()),
                (Stream::Stdout, stdout.into()),
            ];
            outline(&crashed(), &Access::Everything, |source| {
                Excerpt::of_task(source, &streams)
            })
        };
        let long = "é".repeat(401);
        cases!(logs = ["", ""], quoted(logs);
            "empty": () => "Exit Code: 1 | The log of a1 is empty",
            "one line": logs[1] = "bye\n\n" => "bye | 1 from the log | The last line of the standard output of a1",
            "both": (logs[0], logs[1]) = ("one", "two") => "one | The end of its standard output: two",
            "on standard output": (logs[0], logs[1]) = ("starting", "level=error msg=x\nbye") => "level=error msg=x | speaks of an error",
            "the last error": logs[0] = "E0102 one\nE0102 two\nbye" => "E0102 two",
            "a panic": logs[0] = "panic: nil map\n\ngoroutine 1 [running]:\nlog.Fatal({0x1})\n\t/src/panic.go:1 +0x1\nexit failed"
                => "panic: nil map",
            "Python": logs[0] = "Traceback:\n  File \"fatal.py\", line 1\nKeyError: 'zone'\nbye" => "KeyError: 'zone'",
            "many lines": logs[0] = "F0102 x\n1\n2\n3\n4\n5\n6\n7" => "F0102 x | error: 2\n3",
            "a long one": logs[0] = &long => &format!("{}…", "é".repeat(400)),
        );
    }

    #[test]
    fn only_a_viewer_with_the_right_sees_a_log_and_others_learn_which_right() {
        let Access::Only(reader) = default_only() else {
            unreachable!()
        };
        let logs = || ["default".into()].into();
        let task = |source| Excerpt::of_task(source, &[(Stream::Stderr, "log-words".into())]);
        cases!(rights = reader, outline(&crashed(), &Access::Only(rights), task);
            "without": () => "Exit Code: 1 | needs read-logs in namespace default | !log-words",
            "elsewhere": rights.logs = ["other".into()].into() => "Exit Code: 1 | !log-words",
            "with": rights.logs = logs() => "log-words",
            "not its job": (rights.logs, rights.jobs) = (logs(), Default::default()) => " | the plugin's namespace | !log-words",
        );
        let failing = Scene::with_controller()
            .end("a2", 99)
            .retry_release("db", &[6, 5, 4, 3])
            .clone();
        cases!(rights = reader, outline(&failing, &Access::Only(rights), |source| Excerpt::of_leader(source, "log-words"));
            "only logs": rights.logs = logs() => " | needs the agent policy read | !log-words",
            "only the agent": rights.agent = true => " | needs read-logs | !log-words",
            "both": (rights.logs, rights.agent) = (logs(), true) => "log-words",
        );
        let unread = outline(&failing, &Access::Everything, |source| {
            Excerpt::unread(source, "no answer.")
        });
        assert_eq!(
            mismatch(
                "unread",
                &unread,
                " | The leader's log could not be read: no answer. "
            ),
            None
        );
    }
}
