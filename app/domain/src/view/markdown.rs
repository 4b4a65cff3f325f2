//! A finding as Markdown, for a bug report.

use std::fmt::Display;

use crate::finding::Finding;
use crate::history::Entry;
use crate::{Ref, View, causes};

const MOST_LINES: usize = 20;

/// `timeline` is that of [`timeline_subject`], newest first.
pub fn finding(view: &View, finding: &Finding, timeline: &[Entry]) -> String {
    let subject = &finding.subject;
    let root = causes::root_of(&view.findings, finding);
    let plugins = finding.touches().filter_map(|it| view.plugins.get(view.volumes.get(it).map_or(it, |it| &it.plugin)));
    let drivers: std::collections::BTreeSet<_> = plugins
        .map(|it| {
            let driver = [&it.provider, &it.version].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
            let driver = if driver.is_empty() { "driver not known" } else { &driver };
            item(format!("Plugin {} ({}): {driver}", it.this, it.mode))
        })
        .collect();
    let programs = [
        format!("Nomad {}", view.facts.cluster.version.as_deref().unwrap_or("of an unknown version")),
        format!("csiwatch {}", env!("CARGO_PKG_VERSION")),
    ];
    let evidence = finding.evidence.iter().map(|it| {
        let at = it.at.map(|at| format!(" ({at:.0})")).unwrap_or_default();
        item(format!("{}{at}", it.text)) + &it.quote.as_deref().map(quoted).unwrap_or_default()
    });
    let mut entries: Vec<_> =
        timeline.iter().take(MOST_LINES).map(|it| item(format!("{:.0} {}", it.at, it.text))).collect();
    entries.reverse();
    let parts = [
        Some(format!("### {} on {} {}", finding.code, subject.kind, text(subject))),
        Some(text(&finding.summary)),
        Some(format!(
            "Severity {}, since {:.0}. Seen at {:.0}.",
            finding.severity, finding.since, view.facts.observed_at
        )),
        (root.id != finding.id).then(|| format!("Root cause: {}. {}", root.code, text(&root.summary))),
        section("Versions", programs.into_iter().map(item).chain(drivers).collect()),
        section("Evidence", evidence.collect()),
        timeline_subject(finding).and_then(|it| section(&format!("Timeline of {} {}", it.kind, text(it)), entries)),
        section("Not known", view.facts.gaps.iter().map(|gap| item(gap.sentence())).collect()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n") + "\n"
}

/// The first object that it names and that has a timeline.
pub fn timeline_subject(finding: &Finding) -> Option<&Ref> {
    finding.touches().find(|it| crate::history::KINDS.contains(&it.kind))
}

fn section(title: &str, mut items: Vec<String>) -> Option<String> {
    let hidden = items.split_off(items.len().min(MOST_LINES)).len();
    items.extend((hidden > 0).then(|| format!("- and {hidden} more")));
    (!items.is_empty()).then(|| format!("#### {title}\n\n{}", items.join("\n")))
}

fn item(words: impl Display) -> String {
    format!("- {}", text(words))
}

/// Names from the cluster must not become links, images, HTML or mentions.
fn text(words: impl Display) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '~' | '|' | '#' | '@' | '$' => format!("\\{c}"),
        _ if c.is_control() => " ".into(),
        _ => c.into(),
    };
    words.to_string().chars().map(escape).collect()
}

/// A fence longer than any run of backticks inside it.
fn quoted(words: &str) -> String {
    let fence = "`".repeat(words.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    let lines: String = words.split(['\n', '\r']).map(|line| format!("  {line}\n")).collect();
    format!("\n  {fence}\n{lines}  {fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_the_cluster_stays_text() {
        assert_eq!(text("![x](y) <b>@all\n# db[0]"), r"!\[x\](y) \<b\>\@all \# db\[0\]");
        assert_eq!(quoted("a\n```\nb"), "\n  ````\n  a\n  ```\n  b\n  ````");
    }
}
