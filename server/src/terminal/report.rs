//! The text that `csiwatch check` prints. The first line must make sense alone, because it is all
//! that Nagios shows.

use domain::diagnosis::causes::Cause;
use domain::state::{HostVolumeReport, RoleReport};
use domain::view::JobCheck;
use domain::view::storage::{
    WithNode, counted_host_volumes, has_host_volumes, has_only_host_volumes,
};
use domain::{Access, Code, Health, Sentence, Severity, Tone, View, count, exact, span};

use super::origin::Origin;
use super::paint::{self, bold, plain, tinted};
use super::status::Status;
use crate::clock::Clock;

const MAX_LIST_ITEMS: usize = 8;

pub fn text(view: &View, status: Status, origin: Origin, clock: &Clock) -> String {
    let causes = view.causes();
    let summary = match status {
        Status::Unknown => why_unknown(view),
        _ => summary(view, &causes),
    };
    let mut paragraphs = vec![first_line(view, status, origin, &summary)];
    if let Some(skew) = clock.large_skew() {
        paragraphs.push(skew);
    }
    for cause in &causes {
        let age = span(view.observed_at.duration_since(cause.root.since));
        paragraphs.push(describe_cause(view, cause, &format!(", for {age}")));
    }
    if let Some(note) = domain::view::unexplained::within_grace(view) {
        paragraphs.push(plain(note));
    }
    if let Some(note) = domain::view::unexplained::with_hidden_cause(view) {
        paragraphs.push(plain(note));
    }
    if let Some(note) = domain::view::unexplained::doubts_without_finding(view) {
        paragraphs.push(plain(note));
    }
    if !view.gaps.is_empty() {
        paragraphs.push(describe_gaps(view));
    }
    if !view.plugins.is_empty() {
        paragraphs.push(plugin_table(view));
    }
    let host_volumes = counted_host_volumes(view);
    if !host_volumes.is_empty() {
        paragraphs.push(host_volume_list(&host_volumes));
    }
    paragraphs.join("\n\n")
}

/// The text for a job's file. Its findings have no age, because they have not happened.
pub fn text_of_job(check: &JobCheck, status: Status, origin: Origin) -> String {
    let causes = check.view.causes();
    let reason = match status {
        Status::Ok => None,
        Status::Unknown => check.doubts.first().cloned(),
        Status::Warning | Status::Critical => causes.first().map(Cause::summary),
    };
    let mut summary = plain(check.headline());
    if let Some(reason) = reason {
        summary += &format!(". {}", plain(reason));
    }
    let mut paragraphs = vec![first_line(&check.view, status, origin, &summary)];
    for cause in &causes {
        paragraphs.push(describe_cause(&check.view, cause, ""));
    }
    if !check.doubts.is_empty() {
        let doubts = bullets(check.doubts.iter().map(plain).collect());
        paragraphs.push(format!(
            "{}\n{}",
            tinted(Tone::Unsure, "cannot tell"),
            doubts.join("\n")
        ));
    }
    paragraphs.join("\n\n")
}

fn first_line(view: &View, status: Status, origin: Origin, summary: &str) -> String {
    // Nagios takes whatever follows a bar as performance data.
    let summary = summary.replace('|', "/");
    let origin = match origin {
        Origin::Recording => format!(" (in a snapshot or archive of {})", exact(view.observed_at)),
        Origin::Nomad => " (saw only Nomad's records; --server adds what a dashboard knows)".into(),
        Origin::Dashboard if *view.access() != Access::Everything => {
            " (of what your token may read)".into()
        }
        Origin::Dashboard => String::new(),
    };
    let critical = view.summary.findings[&Severity::Critical];
    let warning = view.summary.findings[&Severity::Warning];
    let status = status.word();
    format!("CSI {status}: {summary}{origin} | critical={critical} warning={warning}")
}

fn why_unknown(view: &View) -> String {
    if view.stale {
        "Nomad could not be read, so the facts were stale".into()
    } else if let Some(gap) = view.gaps.first() {
        plain(gap.sentence())
    } else if let Some(unknown) = domain::view::unexplained::first_unknown(view) {
        plain(unknown)
    } else if !view.summary.reads_storage {
        "Your token may read no storage".into()
    } else {
        "Something is unhealthy for a reason that your token may not read".into()
    }
}

fn summary(view: &View, causes: &[Cause]) -> String {
    let problems: Vec<_> = causes.iter().filter(|cause| cause.is_problem()).collect();
    if let Some(worst) = problems.first() {
        let root_causes = count(problems.len(), "root cause");
        return format!("{root_causes}. {}", plain(worst.summary()));
    }
    let sizes = sizes(view);
    if view.summary.muted_findings > 0 {
        let muted = count(view.summary.muted_findings, "muted finding");
        return format!("{sizes}, {muted}");
    }
    if view.summary.health != Health::Healthy {
        return format!(
            "{sizes}. {}, but not yet for the grace period; --grace 0 counts it",
            view.summary.headline()
        );
    }
    let jobs_down: Vec<_> = view
        .findings
        .iter()
        .filter(|it| it.code == Code::JobDown)
        .collect();
    match jobs_down.first() {
        Some(first) => format!(
            "{sizes} healthy, and {} down. {}",
            count(jobs_down.len(), "job"),
            plain(&*first.summary)
        ),
        // The verdict leaves out a static host volume that no job needs.
        None if view
            .host_volumes
            .iter()
            .any(|it| it.health != Health::Healthy) =>
        {
            format!("{sizes}, healthy but for host volumes that no job needs")
        }
        None => format!("{sizes}, all healthy"),
    }
}

/// "2 plugins, 14 volumes"
fn sizes(view: &View) -> String {
    let mut sizes = Vec::new();
    if !has_only_host_volumes(view) {
        sizes.push(count(view.plugins.len(), "plugin"));
        sizes.push(count(view.volumes.len(), "volume"));
    }
    if has_host_volumes(view) {
        sizes.push(count(view.host_volumes.len(), "host volume"));
    }
    sizes.join(", ")
}

/// `age` ends the heading.
fn describe_cause(view: &View, cause: &Cause, age: &str) -> String {
    let (root, severity) = (cause.root, cause.severity());

    let mut lines = vec![
        format!(
            "{} {} on {} {}{age}",
            tinted(severity, severity),
            bold(root.code),
            root.subject.kind.noun(),
            plain(Sentence::from(WithNode(view, &root.subject)))
        ),
        format!("  {}", plain(cause.summary())),
    ];
    if let Some(mute) = &root.muted {
        let reason = plain(&mute.reason);
        lines.push(format!("  Muted until {:.0}: {reason}", mute.until));
    }
    let evidence = root.evidence.iter().map(|it| match it.quote.as_deref() {
        Some(quote) => plain(&it.text) + &quoted(quote),
        None => plain(&it.text),
    });
    lines.extend(bullets(evidence.collect()));
    if !cause.effects.is_empty() {
        let heading = match cause.impact() {
            Some(impact) => format!("It leads to: {impact}"),
            None => "It leads to:".into(),
        };
        lines.push(format!("  {}", bold(heading)));
        let effects = cause
            .effects
            .iter()
            .map(|it| format!("{}: {}", it.code, plain(&it.summary)));
        lines.extend(bullets(effects.collect()));
    }
    // The findings that are like the root are listed only if the summary does not already count
    // them.
    if !cause.alike.is_empty() && cause.summary() == *root.summary {
        lines.push(format!("  {}", bold("Likewise:")));
        let alike = cause.alike.iter().map(|it| plain(&it.summary));
        lines.extend(bullets(alike.collect()));
    }
    lines.push(format!("  {}", bold("What to do, safest first:")));
    for remedy in root.remedies.iter() {
        lines.push(paint::remedy(remedy, "    ", &view.cluster));
    }
    lines.join("\n")
}

/// A quote of one line follows in quotation marks, and a longer one as a block.
fn quoted(quote: &str) -> String {
    if !quote.trim_end().contains('\n') {
        return format!(" \"{}\"", plain(quote));
    }
    quote
        .lines()
        .map(|line| format!("\n      > {}", plain(line)))
        .collect()
}

/// The lines of a list. If it is too long, its last line says how many items are left out.
fn bullets(mut items: Vec<String>) -> Vec<String> {
    if items.len() > MAX_LIST_ITEMS {
        let hidden = items.split_off(MAX_LIST_ITEMS - 1).len();
        items.push(format!("and {hidden} more; --json has all"));
    }
    items.iter().map(|item| format!("  - {item}")).collect()
}

fn describe_gaps(view: &View) -> String {
    let codes = Sentence::list(view.unchecked.iter().map(|rule| rule.code.to_string()));
    let gaps = bullets(view.gaps.iter().map(|gap| plain(gap.sentence())).collect());
    format!(
        "{} {codes}\n{}",
        tinted(Tone::Unsure, "cannot tell"),
        gaps.join("\n")
    )
}

fn plugin_table(view: &View) -> String {
    let width = view
        .plugins
        .iter()
        .map(|plugin| plugin.this.id.chars().count())
        .fold("PLUGIN".len(), usize::max);
    let mut lines = vec![bold(format!(
        "{:width$}  {:9} {:10} {:20} NODES",
        "PLUGIN", "HEALTH", "MODE", "CONTROLLERS"
    ))];
    for plugin in view.plugins.worst_first() {
        // Pad before colouring, because the escape codes would count towards the width.
        let health = tinted(plugin.health, format!("{:9}", plugin.health.to_string()));
        lines.push(format!(
            "{:width$}  {health} {:10} {:20} {}",
            plain(&plugin.this.id),
            plugin.mode.to_string(),
            instance_counts(&plugin.controllers),
            instance_counts(&plugin.nodes)
        ));
    }
    lines.join("\n")
}

fn host_volume_list(volumes: &[&HostVolumeReport]) -> String {
    let mut items = Vec::new();
    for volume in volumes {
        let health = tinted(volume.health, volume.health);
        let mut item = format!("{}: {health}", plain(volume.describe()));
        if let Some(usage) = &volume.usage {
            item += &format!(", {}% full", usage.percent());
        }
        if !volume.jobs.is_empty() {
            item += &format!(", for {}", plain(Sentence::list(&volume.jobs)));
        }
        items.push(item);
    }
    format!("{}\n{}", bold("HOST VOLUMES"), bullets(items).join("\n"))
}

fn instance_counts(role: &RoleReport) -> String {
    let mut text = if role.required {
        format!("{}/{}", role.healthy, role.expected)
    } else {
        "not required".into()
    };
    if role.differs_from_nomad() {
        text += &format!(
            " (Nomad: {}/{})",
            role.reported_healthy, role.reported_expected
        );
    }
    text
}
