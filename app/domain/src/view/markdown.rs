//! A finding as Markdown for a bug report, and an incident for its review.

use std::fmt::Display;
use std::sync::LazyLock;

use regex_lite::Regex;
use strum::IntoEnumIterator;

use super::seen::View;
use super::timeline::Entry;
use crate::alerts::{Clue, Found, Incident, Remark};
use crate::diagnosis::Evidence;
use crate::diagnosis::{Finding, causes};
use crate::names::{Kind, Ref};
use crate::plans::Run;
use crate::table::Table;
use crate::text::{Sentence, count, exact};

const MOST_LINES: usize = 20;

/// `timeline` is that of [`timeline_subject`], newest first.
pub fn finding(view: &View, finding: &Finding, timeline: &Table<Entry>) -> String {
    let subject = &finding.subject;
    let root = causes::root_of(&view.findings, finding);
    let plugins = finding.touches().filter_map(|it| {
        view.plugins
            .get(view.volumes.get(it).map_or(it, |it| &it.plugin))
    });
    let drivers: std::collections::BTreeSet<_> = plugins
        .map(|it| {
            let driver = [&it.provider, &it.version]
                .into_iter()
                .flatten()
                .cloned()
                .collect::<Vec<_>>()
                .join(" ");
            let driver = if driver.is_empty() {
                "driver not known"
            } else {
                &driver
            };
            format!("Plugin {} ({}): {driver}", it.this, it.mode)
        })
        .collect();
    let programs = [
        format!(
            "Nomad {}",
            view.cluster
                .version
                .as_deref()
                .unwrap_or("of an unknown version")
        ),
        format!("csiwatch {}", env!("CARGO_PKG_VERSION")),
    ];
    // A bug report is public, and masking a log is best effort.
    let evidence = finding.evidence.iter().filter(|it| !it.from_log);
    let with_quote = |it: &Evidence| {
        let at = it.at.map(|at| format!(" ({at:.0})")).unwrap_or_default();
        item(format!("{}{at}", it.text)) + &it.quote.as_deref().map(quoted).unwrap_or_default()
    };
    let mut entries: Vec<_> = timeline
        .iter()
        .take(MOST_LINES)
        .map(|it| format!("{:.0} {}", it.at, it.text))
        .collect();
    entries.reverse();
    let parts = [
        Some(format!(
            "### {} on {} {}",
            finding.code,
            subject.kind,
            text(subject)
        )),
        Some(text(&finding.summary)),
        Some(format!(
            "Severity {}, since {:.0}. Seen at {:.0}.",
            finding.severity, finding.since, view.observed_at
        )),
        (root.id != finding.id)
            .then(|| format!("Root cause: {}. {}", root.code, text(&root.summary))),
        section("Versions", programs.into_iter().chain(drivers), item),
        section("Evidence", evidence, with_quote),
        timeline_subject(finding).and_then(|it| {
            section(
                &format!("Timeline of {} {}", it.kind, text(it)),
                entries,
                item,
            )
        }),
        section("Not known", &view.gaps, |gap| item(gap.sentence())),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n") + "\n"
}

/// `runs` are the actions that were taken on it, oldest first.
pub fn incident(view: &View, incident: &Incident, runs: &[Run]) -> String {
    let end = incident
        .ending()
        .map_or("It is still open.".into(), |ending| {
            format!("It ended {ending}.")
        });
    let found = |it: &Found| {
        let clue = |it: &Clue| {
            format!(
                "\n{}{}",
                item(&it.text),
                it.quote.as_deref().map(quoted).unwrap_or_default()
            )
        };
        format!(
            "**{}**, from {}: {}\n{}\n",
            it.code,
            exact(it.since),
            text(&it.summary),
            it.evidence.iter().map(clue).collect::<String>()
        )
    };
    let affected = Kind::iter().filter_map(|kind| {
        let objects = Ref::by_name(incident.affected.iter().filter(|it| it.kind == kind));
        (!objects.is_empty()).then(|| {
            format!(
                "{}: {}",
                count(objects.len(), &kind.to_string()),
                Sentence::all(objects)
            )
        })
    });
    let turns = incident.turns.iter().map(|it| {
        let delivery = it
            .delivery
            .map(|delivery| format!(", {delivery}"))
            .unwrap_or_default();
        format!("{}: {}, {}{delivery}", exact(it.at), it.event, it.severity)
    });
    let deeds = runs.iter().map(|it| {
        let reason = it
            .reason
            .as_ref()
            .map(|it| format!(" Reason: {it}"))
            .unwrap_or_default();
        let (at, outcome) = (
            exact(it.started_at.unwrap_or(it.planned_at)),
            it.outcome.clone().unwrap_or_default(),
        );
        format!(
            "{at}: {} on {} by {}: {}. {outcome}{reason}",
            it.plan.action, it.plan.target, it.actor, it.state
        )
    });
    let note = |it: &Remark| item(format!("{}, {}:", exact(it.at), it.by)) + &quoted(&it.text);
    let whole = |title, items: Vec<String>| {
        (!items.is_empty()).then(|| format!("## {title}\n\n{}", items.join("\n").trim_end()))
    };
    let parts = [
        Some(format!(
            "# Incident {}: {}",
            incident.id,
            text(view.title_of_incident(incident))
        )),
        Some(format!(
            "Severity {}. It began at {}. {end}",
            incident.severity,
            exact(incident.since)
        )),
        whole("What was found", incident.found.iter().map(found).collect()),
        whole(
            "What it affected",
            incident
                .impact
                .iter()
                .cloned()
                .chain(affected)
                .map(item)
                .collect(),
        ),
        whole("Who did what", deeds.map(item).collect()),
        whole("Alerts", turns.map(item).collect()),
        whole("Notes", incident.notes.iter().map(note).collect()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n") + "\n"
}

/// The first object that it names and that has a timeline.
pub fn timeline_subject(finding: &Finding) -> Option<&Ref> {
    finding
        .touches()
        .find(|it| crate::history::KINDS.contains(&it.kind))
}

/// Only the items that are shown are worded.
fn section<T>(
    title: &str,
    all: impl IntoIterator<Item = T>,
    word: impl Fn(T) -> String,
) -> Option<String> {
    let mut all = all.into_iter().fuse();
    let mut items: Vec<_> = all.by_ref().take(MOST_LINES).map(word).collect();
    items.extend(
        Some(all.count())
            .filter(|hidden| *hidden > 0)
            .map(|hidden| format!("- and {hidden} more")),
    );
    (!items.is_empty()).then(|| format!("#### {title}\n\n{}", items.join("\n")))
}

fn item(words: impl Display) -> String {
    format!("- {}", text(words))
}

/// Names from the cluster must not become links, images, HTML or mentions.
fn text(words: impl Display) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '~' | '|' | '#' | '@' | '$' => {
            format!("\\{c}")
        }
        _ if c.is_control() => " ".into(),
        _ => c.into(),
    };
    static ADDRESS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)(www)(\.)|()(://)").expect("a valid pattern"));
    let escaped: String = words.to_string().chars().map(escape).collect();
    ADDRESS.replace_all(&escaped, r"$1$3\$2$4").into_owned()
}

/// A fence longer than any run of backticks inside it.
fn quoted(words: &str) -> String {
    let fence = "`".repeat(
        words
            .split(|c| c != '`')
            .map(str::len)
            .max()
            .unwrap_or(0)
            .max(2)
            + 1,
    );
    // Whoever prints the file in a terminal must not get the cluster's escape sequences.
    let words = words.replace(
        |c: char| c.is_control() && !c.is_ascii_whitespace(),
        "\u{fffd}",
    );
    let lines: String = words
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
            text("![x](y) <b>@all\n# db[0]"),
            r"!\[x\](y) \<b\>\@all \# db\[0\]"
        );
        assert_eq!(
            text("www.a.example, https://b"),
            r"www\.a.example, https\://b"
        );
        assert!(!quoted("\u{1b}[2J\u{9b}").contains(['\u{1b}', '\u{9b}']));
        assert_eq!(quoted("a\n```\nb"), "\n  ````\n  a\n  ```\n  b\n  ````");
    }

    #[test]
    fn a_report_has_the_cause_the_versions_and_what_is_not_known() {
        let outline = |s: &Scene| {
            let view = s.view(&Access::Everything);
            let about = view.findings.get("claim-stale:default:db").unwrap();
            format!(
                "{} | {}",
                timeline_subject(about).unwrap(),
                finding(&view, about, &Table::default())
            )
        };
        cases!(s = Scene::usual().end("a2", 99), outline(&s);
            "plain": ()
                => "db | ### claim-stale on volume db | - Nomad 1.11.3 | (node-only): test-driver | #### Evidence \
                    | !Root cause | !Not known | !more",
            "caused": s.fail("a0", 99) => "db | Root cause: node-plugin-down",
            "a gap": s.hide(Source::Evaluations) => "db | #### Not known",
            "long": (3..23).for_each(|number| _ = s.and("db", "n0").end(&format!("a{number}"), 99))
                => "db | - and 1 more",
        );
    }
}
