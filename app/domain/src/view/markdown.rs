//! Writes a finding as Markdown for a bug report, and an incident for its review.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::LazyLock;

use regex_lite::Regex;
use strum::IntoEnumIterator;

use super::brief::incident_title;
use super::report_view::View;
use super::timeline::Entry;
use crate::alerts::{Incident, IncidentAlert, IncidentFinding, IncidentNote};
use crate::diagnosis::{Evidence, Finding, causes};
use crate::names::{Kind, Ref};
use crate::plans::Run;
use crate::state::PluginReport;
use crate::table::Table;
use crate::text::{Sentence, count, exact};

const MAX_ITEMS: usize = 20;

/// `timeline` is that of the finding's [`timeline_subject`], newest first.
pub fn finding(view: &View, finding: &Finding, timeline: &Table<Entry>) -> String {
    let subject = &finding.subject;
    let mut doc = Document::default();
    doc.add(format!(
        "### {} on {} {}",
        finding.code,
        subject.kind,
        escape_markdown(subject)
    ));
    doc.add(escape_markdown(&finding.summary));
    doc.add(format!(
        "Severity {}, since {:.0}. Seen at {:.0}.",
        finding.severity, finding.since, view.observed_at
    ));
    let root = causes::root_of(&view.findings, finding);
    if root.id != finding.id {
        doc.add(format!(
            "Root cause: {}. {}",
            root.code,
            escape_markdown(&root.summary)
        ));
    }
    doc.add_short_list("Versions", versions(view, finding), bullet);
    // A bug report is public, and the masking of secrets in a log is only best effort.
    let evidence = finding.evidence.iter().filter(|it| !it.from_log);
    doc.add_short_list("Evidence", evidence, evidence_bullet);
    if let Some(object) = timeline_subject(finding) {
        let title = format!("Timeline of {} {}", object.kind, escape_markdown(object));
        let mut latest: Vec<_> = timeline.iter().take(MAX_ITEMS).collect();
        latest.reverse();
        doc.add_short_list(&title, latest, |it| {
            bullet(format!("{:.0} {}", it.at, it.text))
        });
    }
    doc.add_short_list("Not known", &view.gaps, |gap| bullet(gap.sentence()));
    doc.finish()
}

/// The first object that the finding names and that has a timeline.
pub fn timeline_subject(finding: &Finding) -> Option<&Ref> {
    finding
        .touches()
        .find(|it| crate::history::KINDS.contains(&it.kind))
}

/// The versions of Nomad, of csiwatch, and of each plugin that the finding has to do with.
fn versions(view: &View, finding: &Finding) -> Vec<String> {
    let mut drivers = BTreeSet::new();
    for object in finding.touches() {
        let plugin = view
            .volumes
            .get(object)
            .map_or(object, |volume| &volume.plugin);
        if let Some(plugin) = view.plugins.get(plugin) {
            drivers.insert(format!(
                "Plugin {} ({}): {}",
                plugin.this,
                plugin.mode,
                driver(plugin)
            ));
        }
    }
    let nomad = view
        .cluster
        .version
        .as_deref()
        .unwrap_or("of an unknown version");
    let mut versions = vec![
        format!("Nomad {nomad}"),
        format!("csiwatch {}", env!("CARGO_PKG_VERSION")),
    ];
    versions.extend(drivers);
    versions
}

fn driver(plugin: &PluginReport) -> String {
    match (plugin.provider.as_deref(), plugin.version.as_deref()) {
        (Some(name), Some(version)) => format!("{name} {version}"),
        (Some(text), None) | (None, Some(text)) if !text.is_empty() => text.into(),
        _ => "driver not known".into(),
    }
}

fn evidence_bullet(evidence: &Evidence) -> String {
    let text = match evidence.at {
        Some(at) => format!("{} ({at:.0})", evidence.text),
        None => evidence.text.to_string(),
    };
    bullet_with_quote(text, evidence.quote.as_deref())
}

/// `runs` are the actions that were taken during the incident, oldest first.
pub fn incident(view: &View, incident: &Incident, runs: &[Run]) -> String {
    let mut doc = Document::default();
    let title = escape_markdown(incident_title(view, incident));
    doc.add(format!("# Incident {}: {title}", incident.id));
    let end = match incident.ending() {
        Some(ending) => format!("It ended {ending}."),
        None => "It is still open.".into(),
    };
    doc.add(format!(
        "Severity {}. It began at {}. {end}",
        incident.severity,
        exact(incident.since)
    ));
    doc.add_section(
        "What was found",
        incident.found.iter().map(found_paragraph).collect(),
    );
    doc.add_section("What it affected", affected_bullets(incident));
    doc.add_section("Who did what", runs.iter().map(action_bullet).collect());
    doc.add_section("Alerts", incident.turns.iter().map(alert_bullet).collect());
    doc.add_section("Notes", incident.notes.iter().map(note_bullet).collect());
    doc.finish()
}

fn found_paragraph(found: &IncidentFinding) -> String {
    let (since, summary) = (exact(found.since), escape_markdown(&found.summary));
    let mut text = format!("**{}**, from {since}: {summary}\n", found.code);
    for evidence in &found.evidence {
        text += "\n";
        text += &bullet_with_quote(&evidence.text, evidence.quote.as_deref());
    }
    text + "\n"
}

fn affected_bullets(incident: &Incident) -> Vec<String> {
    let mut bullets = Vec::new();
    if let Some(impact) = &incident.impact {
        bullets.push(bullet(impact));
    }
    for kind in Kind::iter() {
        let objects = Ref::by_name(incident.affected.iter().filter(|it| it.kind == kind));
        if !objects.is_empty() {
            let number = count(objects.len(), kind.noun());
            bullets.push(bullet(format!("{number}: {}", Sentence::all(objects))));
        }
    }
    bullets
}

fn action_bullet(run: &Run) -> String {
    let at = exact(run.started_at.unwrap_or(run.planned_at));
    let outcome = run.outcome.clone().unwrap_or_default();
    let mut text = format!(
        "{at}: {} on {} by {}: {}. {outcome}",
        run.plan.action, run.plan.target, run.actor, run.state
    );
    if let Some(reason) = &run.reason {
        text += &format!(" Reason: {reason}");
    }
    bullet(text)
}

fn alert_bullet(alert: &IncidentAlert) -> String {
    let mut text = format!("{}: {}, {}", exact(alert.at), alert.event, alert.severity);
    if let Some(delivery) = alert.delivery {
        text += &format!(", {delivery}");
    }
    bullet(text)
}

fn note_bullet(note: &IncidentNote) -> String {
    bullet_with_quote(
        format!("{}, {}:", exact(note.at), note.by),
        Some(&note.text),
    )
}

/// Blocks of Markdown, which end up with a blank line between them. Empty lists are left out.
#[derive(Default)]
struct Document {
    blocks: Vec<String>,
}

impl Document {
    fn add(&mut self, block: String) {
        self.blocks.push(block);
    }

    fn add_section(&mut self, title: &str, items: Vec<String>) {
        if !items.is_empty() {
            self.add(format!("## {title}\n\n{}", items.join("\n").trim_end()));
        }
    }

    /// Formats the first [`MAX_ITEMS`] items, and only counts the rest.
    fn add_short_list<T>(
        &mut self,
        title: &str,
        items: impl IntoIterator<Item = T>,
        to_bullet: impl Fn(T) -> String,
    ) {
        let mut items = items.into_iter().fuse();
        let mut bullets: Vec<_> = items.by_ref().take(MAX_ITEMS).map(to_bullet).collect();
        let left_out = items.count();
        if left_out > 0 {
            bullets.push(format!("- and {left_out} more"));
        }
        if !bullets.is_empty() {
            self.add(format!("#### {title}\n\n{}", bullets.join("\n")));
        }
    }

    fn finish(self) -> String {
        self.blocks.join("\n\n") + "\n"
    }
}

fn bullet(text: impl Display) -> String {
    format!("- {}", escape_markdown(text))
}

fn bullet_with_quote(text: impl Display, quote: Option<&str>) -> String {
    match quote {
        Some(quote) => bullet(text) + &code_block(quote),
        None => bullet(text),
    }
}

/// Names from the cluster must not become links, images, HTML or mentions.
fn escape_markdown(text: impl Display) -> String {
    // Code hosts link a bare `www.` or `://` by themselves, unless a backslash breaks it up.
    static AUTOLINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)(www)(\.)|()(://)").expect("a valid pattern"));
    let mut escaped = String::new();
    for c in text.to_string().chars() {
        if r"\`*_[]<>&~|#@$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(if c.is_control() { ' ' } else { c });
    }
    AUTOLINK.replace_all(&escaped, r"$1$3\$2$4").into_owned()
}

/// A fenced block, indented to sit inside a bullet. The fence is longer than any run of backticks
/// in the text, so that the text cannot close it.
fn code_block(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    // Whoever prints the file in a terminal must not get the cluster's escape sequences.
    let text = text.replace(
        |c: char| c.is_control() && !c.is_ascii_whitespace(),
        "\u{fffd}",
    );
    let lines: String = text
        .split(['\n', '\r'])
        .map(|line| format!("  {line}\n"))
        .collect();
    format!("\n  {fence}\n{lines}  {fence}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn text_from_the_cluster_stays_text() {
        assert_eq!(
            escape_markdown("![x](y) <b>@all\n# db[0]"),
            r"!\[x\](y) \<b\>\@all \# db\[0\]"
        );
        assert_eq!(
            escape_markdown("www.a.example, https://b"),
            r"www\.a.example, https\://b"
        );
        assert!(!code_block("\u{1b}[2J\u{9b}").contains(['\u{1b}', '\u{9b}']));
        assert_eq!(code_block("a\n```\nb"), "\n  ````\n  a\n  ```\n  b\n  ````");
    }

    #[test]
    fn a_report_has_the_cause_the_versions_and_what_is_not_known() {
        let outline = |s: &Scene| {
            let view = s.view(&Access::Everything);
            let about = view.findings.get("claim-stale:default:db").unwrap();
            assert_eq!(timeline_subject(about), Some(&volume("db")));
            let report = finding(&view, about, &Table::default());
            let sections = joined(report.lines().filter_map(|it| it.strip_prefix("#### ")));
            let blocks = report.split("\n\n").count();
            format!("{blocks} blocks with {sections} | {report}")
        };
        cases!(s = Scene::usual().end("a2", 99), outline(&s);
            "plain": ()
                => "7 blocks with Versions, Evidence | ### claim-stale on volume db | - Nomad 1.11.3 | (node-only): test-driver",
            "caused": s.fail("a0", 99) => "8 blocks with Versions, Evidence | Root cause: node-plugin-down",
            "a gap": s.hide(Source::Evaluations) => "9 blocks with Versions, Evidence, Not known",
            "long": for number in 3..23 { s.and_place("db", "n0").end(&format!("a{number}"), 99); }
                => "7 blocks with Versions, Evidence | - and 1 more",
        );
    }
}
