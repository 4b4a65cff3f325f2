//! What `csiwatch check` prints. The first line stands alone, because it is all that Nagios shows.

use domain::causes::Cause;
use domain::finding::Severity;
use domain::report::RoleReport;
use domain::{Health, Sentence, View, count, span};

use super::check::Status;
use super::paint::{self, bold, plain, tinted};

const MOST_LINES: usize = 8;

pub fn text(view: &View, status: Status) -> String {
    let causes = view.causes();
    let (critical, warning) = (view.summary.findings[&Severity::Critical], view.summary.findings[&Severity::Warning]);
    // Nagios takes whatever follows a bar as performance data.
    let verdict = first_line(view, status, &causes).replace('|', "/");
    let mut parts = vec![format!("{verdict} | critical={critical} warning={warning}")];
    parts.extend(causes.iter().map(|it| cause(view, it)));
    parts.extend((!view.facts.gaps.is_empty()).then(|| cannot_tell(view)));
    parts.extend((!view.plugins.is_empty()).then(|| plugins(view)));
    parts.join("\n\n")
}

fn first_line(view: &View, status: Status, causes: &[Cause]) -> String {
    let problems: Vec<_> = causes.iter().filter(|cause| cause.is_problem()).collect();
    let sizes = format!("{}, {}", count(view.plugins.len(), "plugin"), count(view.volumes.len(), "volume"));
    let summary = match (status, problems.first(), view.facts.gaps.first()) {
        (Status::Unknown, _, Some(gap)) => plain(gap.sentence()),
        (_, Some(worst), _) => format!("{}. {}", count(problems.len(), "root cause"), plain(&worst.root.summary)),
        _ if view.summary.muted_findings > 0 => {
            format!("{sizes}, {}", count(view.summary.muted_findings, "muted finding"))
        }
        _ if view.summary.health == Health::Healthy => format!("{sizes}, all healthy"),
        _ => format!("{sizes}. {}, but not yet for the grace period; --grace 0 counts it", view.summary.headline()),
    };
    format!("CSI {}: {summary}", status.word())
}

fn cause(view: &View, cause: &Cause) -> String {
    let (root, severity) = (cause.root, cause.severity());
    let age = span(view.facts.observed_at.duration_since(root.since));
    let mut lines = vec![
        format!(
            "{} {} on {} {}, for {age}",
            tinted(severity.tone(), severity),
            bold(root.code),
            root.subject.kind,
            plain(&root.subject)
        ),
        format!("  {}", plain(&root.summary)),
    ];
    lines.extend(root.muted.iter().map(|it| format!("  Muted until {:.0}: {}", it.until, plain(&it.reason))));
    let evidence = root.evidence.iter().map(|it| {
        format!(
            "  - {}{}",
            plain(&it.text),
            it.quote.as_ref().map(|quote| format!(" \"{}\"", plain(quote))).unwrap_or_default()
        )
    });
    lines.extend(at_most(evidence.collect()));
    if !cause.effects.is_empty() {
        lines.push(format!(
            "  {}",
            bold(cause.impact().map_or("It leads to:".into(), |impact| format!("It leads to: {impact}")))
        ));
        lines.extend(at_most(
            cause.effects.iter().map(|it| format!("  - {}: {}", it.code, plain(&it.summary))).collect(),
        ));
    }
    if !cause.alike.is_empty() {
        lines.push(format!("  {}", bold("Likewise:")));
        lines.extend(at_most(cause.alike.iter().map(|it| format!("  - {}", plain(&it.summary))).collect()));
    }
    lines.push(format!("  {}", bold("What to do, safest first:")));
    lines.extend(root.remedies.iter().map(|remedy| paint::remedy(remedy, "    ", &view.facts.cluster)));
    lines.join("\n")
}

fn at_most(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MOST_LINES {
        let hidden = lines.split_off(MOST_LINES - 1).len();
        lines.push(format!("  - and {hidden} more; --json has all"));
    }
    lines
}

fn cannot_tell(view: &View) -> String {
    let codes = Sentence::list(view.unchecked.iter().map(|rule| rule.code.to_string()));
    let gaps = at_most(view.facts.gaps.iter().map(|gap| format!("  - {}", plain(gap.sentence()))).collect());
    format!("{} {codes}\n{}", tinted(Health::Unknown, "cannot tell"), gaps.join("\n"))
}

fn plugins(view: &View) -> String {
    let counts = |role: &RoleReport| {
        let ours = if role.required { format!("{}/{}", role.healthy, role.expected) } else { "not required".into() };
        if role.differs_from_nomad() {
            format!("{ours} (Nomad: {}/{})", role.reported_healthy, role.reported_expected)
        } else {
            ours
        }
    };
    let width = view.plugins.iter().map(|plugin| plugin.this.id.chars().count()).fold("PLUGIN".len(), usize::max);
    let rows = view.plugins.worst_first().map(|it| {
        let health = tinted(it.health, format!("{:9}", it.health.to_string()));
        format!(
            "{:width$}  {health} {:10} {:20} {}",
            plain(&it.this.id),
            it.mode.to_string(),
            counts(&it.controllers),
            counts(&it.nodes)
        )
    });
    let heading = bold(format!("{:width$}  {:9} {:10} {:20} NODES", "PLUGIN", "HEALTH", "MODE", "CONTROLLERS"));
    [heading].into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}
