//! What was read of a finding's log. It joins a view after the cut, so no report, alert, snapshot or history can hold it.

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

const MOST_LINES: usize = 6;
const LONGEST_LINE: usize = 400;

/// By the ID of their finding.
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
    /// `streams` are masked.
    pub fn of_task(source: LogSource, streams: &[(Stream, String)]) -> Self {
        let lines = |text: &'_ str| {
            text.lines()
                .map(str::trim_end)
                .filter(|line| !line.is_empty())
                .map(shortened)
                .collect::<Vec<_>>()
        };
        let streams: Vec<_> = streams
            .iter()
            .map(|(stream, text)| (*stream, lines(text)))
            .filter(|(_, lines)| !lines.is_empty())
            .collect();
        // Of equals the last line wins, and standard error over standard output.
        let all = streams
            .iter()
            .rev()
            .flat_map(|(stream, lines)| lines.iter().map(move |line| (stream, line)));
        let Some((stream, cause)) = all.max_by_key(|(_, line)| weight(line)) else {
            return Self::quoting(
                &source,
                [(say!("The log of {} is empty.", &source.allocation), None)],
            );
        };
        let lead = match weight(cause) {
            0 => "The last line of the {} of {}:",
            1 => "The last line that speaks of an error, in the {} of {}:",
            _ => "The likely cause, from the {} of {}:",
        };
        let cause = (
            say!(lead, stream.name(), &source.allocation),
            Some(cause.clone()),
        );
        let ends = streams.iter().map(|(stream, lines)| {
            (
                say!("The end of its {}:", stream.name()),
                Some(lines[lines.len().saturating_sub(MOST_LINES)..].join("\n")),
            )
        });
        let ends: Vec<_> = ends.filter(|(_, end)| *end != cause.1).collect();
        Self::quoting(&source, [cause].into_iter().chain(ends))
    }

    /// `error` is masked.
    pub fn of_leader(source: LogSource, error: &str) -> Self {
        Self::quoting(
            &source,
            [(
                "The leader's log has the error:".into(),
                Some(shortened(error)),
            )],
        )
    }

    pub fn unread(source: LogSource, why: &str) -> Self {
        Self::quoting(
            &source,
            [(
                say!(
                    "{} could not be read: {}.",
                    name(&source),
                    why.trim_end_matches('.')
                ),
                None,
            )],
        )
    }

    fn quoting(
        source: &LogSource,
        quotes: impl IntoIterator<Item = (Sentence, Option<String>)>,
    ) -> Self {
        let evidence = quotes.into_iter().map(|(text, quote)| Evidence {
            quote,
            from_log: true,
            ..Evidence::new(text)
        });
        Self {
            source: source.clone(),
            evidence: evidence.collect(),
        }
    }

    /// As that viewer may have it.
    pub(super) fn evidence(&self, access: &Access) -> Vec<Evidence> {
        let source = &self.source;
        let lacking = match () {
            () if !access.reads(&source.allocation) => {
                say!("read-job and read-logs in the plugin's namespace")
            }
            () if !access.reads_logs_of(&source.allocation) => {
                say!(
                    "read-logs in namespace {}",
                    &source.allocation.key().namespace
                )
            }
            () if matches!(source.log, Log::Leader { .. }) && !access.reads_agents() => {
                say!("the agent policy read")
            }
            () => return self.evidence.clone(),
        };
        Self::quoting(
            source,
            [(
                say!(
                    "{} may say why. To see it here, your token needs {}.",
                    name(source),
                    lacking
                ),
                None,
            )],
        )
        .evidence
    }
}

fn name(source: &LogSource) -> &'static str {
    match source.log {
        Log::Task { .. } => "The plugin's log",
        Log::Leader { .. } => "The leader's log",
    }
}

fn shortened(line: &str) -> String {
    line.char_indices()
        .nth(LONGEST_LINE)
        .map_or(line.into(), |(end, _)| format!("{}…", &line[..end]))
}

/// How much a line looks like the cause of a crash. A stack trace follows its cause, and names errors without being one.
fn weight(line: &str) -> usize {
    static SIGNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r"^\s+(at |File |/|\S+:\d+)|^(goroutine \d|created by )|^[\w./*()-]+\(.*\)$",
            r"(?i)\b(panic|panicked|fatal|critical)\b|^F\d{4} ",
            r"(?i)(error|exception)\b|\b(erro?|failed|failure|cannot|unable|denied|refused|invalid|not (found|defined|set)|no such|required|missing)\b|^E\d{4} ",
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    SIGNS
        .iter()
        .zip([0, 2, 1])
        .find(|(sign, _)| sign.is_match(line))
        .map_or(0, |(_, weight)| weight)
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
            "{} | {}",
            finding.error().unwrap_or_default(),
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
            "one line": logs[1] = "bye\n\n" => "bye | The last line of the standard output of a1 | !The end",
            "both": (logs[0], logs[1]) = ("one", "two") => "one | The end of its standard output: two",
            "on standard output": (logs[0], logs[1]) = ("starting", "level=error msg=x\nbye") => "level=error msg=x | speaks of an error | !likely cause",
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
