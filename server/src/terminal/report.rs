//! What `csiwatch check` prints. The first line stands alone, because it is all that Nagios shows.

use domain::diagnosis::causes::Cause;
use domain::state::RoleReport;
use domain::{Access, Code, Health, Sentence, Severity, Tone, View, count, exact, span};

use super::origin::Origin;
use super::paint::{self, bold, plain, tinted};
use super::status::Status;

const MOST_LINES: usize = 8;

pub fn text(view: &View, status: Status, origin: Origin) -> String {
    let causes = view.causes();
    let (critical, warning) = (
        view.summary.findings[&Severity::Critical],
        view.summary.findings[&Severity::Warning],
    );
    let origin = match origin {
        Origin::Recording => format!(" (in a snapshot or archive of {})", exact(view.observed_at)),
        Origin::Nomad => " (saw only Nomad's records; --server adds what a dashboard knows)".into(),
        Origin::Dashboard if *view.access() != Access::Everything => {
            " (of what your token may read)".into()
        }
        Origin::Dashboard => String::new(),
    };
    // Nagios takes whatever follows a bar as performance data.
    let verdict = first_line(view, status, &causes).replace('|', "/");
    let mut parts = vec![format!(
        "{verdict}{origin} | critical={critical} warning={warning}"
    )];
    parts.extend(crate::clock::large_skew());
    parts.extend(causes.iter().map(|it| cause(view, it)));
    parts.extend(
        [
            view.within_grace(),
            view.out_of_sight(),
            view.quiet_doubts(),
        ]
        .into_iter()
        .flatten()
        .map(plain),
    );
    parts.extend((!view.gaps.is_empty()).then(|| cannot_tell(view)));
    parts.extend((!view.plugins.is_empty()).then(|| plugins(view)));
    parts.join("\n\n")
}

fn first_line(view: &View, status: Status, causes: &[Cause]) -> String {
    let problems: Vec<_> = causes.iter().filter(|cause| cause.is_problem()).collect();
    let sizes = format!(
        "{}, {}",
        count(view.plugins.len(), "plugin"),
        count(view.volumes.len(), "volume")
    );
    let jobs_down: Vec<_> = view
        .findings
        .iter()
        .filter(|it| it.code == Code::JobDown)
        .collect();
    let summary = match (status, problems.first(), view.gaps.first()) {
        (Status::Unknown, ..) if view.stale => {
            "Nomad could not be read, so the facts were stale".into()
        }
        (Status::Unknown, _, Some(gap)) => plain(gap.sentence()),
        (Status::Unknown, ..) if !view.access().reads_any_storage() => {
            "Your token may read no storage".into()
        }
        (Status::Unknown, ..) => {
            "Something is unwell for a reason that your token may not read".into()
        }
        (_, Some(worst), _) => format!(
            "{}. {}",
            count(problems.len(), "root cause"),
            plain(worst.summary())
        ),
        _ if view.summary.muted_findings > 0 => {
            format!(
                "{sizes}, {}",
                count(view.summary.muted_findings, "muted finding")
            )
        }
        _ if view.summary.health == Health::Healthy => match jobs_down.first() {
            Some(first) => {
                format!(
                    "{sizes} healthy, and {} down. {}",
                    count(jobs_down.len(), "job"),
                    plain(&*first.summary)
                )
            }
            None => format!("{sizes}, all healthy"),
        },
        _ => format!(
            "{sizes}. {}, but not yet for the grace period; --grace 0 counts it",
            view.summary.headline()
        ),
    };
    format!("CSI {}: {summary}", status.word())
}

fn cause(view: &View, cause: &Cause) -> String {
    let (root, severity) = (cause.root, cause.severity());
    let age = span(view.observed_at.duration_since(root.since));
    let mut lines = vec![
        format!(
            "{} {} on {} {}, for {age}",
            tinted(severity, severity),
            bold(root.code),
            root.subject.kind,
            plain(&root.subject)
        ),
        format!("  {}", plain(cause.summary())),
    ];
    lines.extend(
        root.muted
            .iter()
            .map(|it| format!("  Muted until {:.0}: {}", it.until, plain(&it.reason))),
    );
    let evidence = root.evidence.iter().map(|it| {
        format!(
            "  - {}{}",
            plain(&it.text),
            it.quote.as_deref().map(quoted).unwrap_or_default()
        )
    });
    lines.extend(at_most(evidence.collect()));
    if !cause.effects.is_empty() {
        lines.push(format!(
            "  {}",
            bold(
                cause
                    .impact()
                    .map_or("It leads to:".into(), |impact| format!(
                        "It leads to: {impact}"
                    ))
            )
        ));
        lines.extend(at_most(
            cause
                .effects
                .iter()
                .map(|it| format!("  - {}: {}", it.code, plain(&it.summary)))
                .collect(),
        ));
    }
    if !cause.alike.is_empty() && cause.summary() == *root.summary {
        lines.push(format!("  {}", bold("Likewise:")));
        lines.extend(at_most(
            cause
                .alike
                .iter()
                .map(|it| format!("  - {}", plain(&it.summary)))
                .collect(),
        ));
    }
    lines.push(format!("  {}", bold("What to do, safest first:")));
    lines.extend(
        root.remedies
            .iter()
            .map(|remedy| paint::remedy(remedy, "    ", &view.cluster)),
    );
    lines.join("\n")
}

fn quoted(quote: &str) -> String {
    match quote.trim_end().contains('\n') {
        true => quote
            .lines()
            .map(|line| format!("\n      > {}", plain(line)))
            .collect(),
        false => format!(" \"{}\"", plain(quote)),
    }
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
    let gaps = at_most(
        view.gaps
            .iter()
            .map(|gap| format!("  - {}", plain(gap.sentence())))
            .collect(),
    );
    format!(
        "{} {codes}\n{}",
        tinted(Tone::Unsure, "cannot tell"),
        gaps.join("\n")
    )
}

fn plugins(view: &View) -> String {
    let counts = |role: &RoleReport| {
        let ours = if role.required {
            format!("{}/{}", role.healthy, role.expected)
        } else {
            "not required".into()
        };
        if role.differs_from_nomad() {
            format!(
                "{ours} (Nomad: {}/{})",
                role.reported_healthy, role.reported_expected
            )
        } else {
            ours
        }
    };
    let width = view
        .plugins
        .iter()
        .map(|plugin| plugin.this.id.chars().count())
        .fold("PLUGIN".len(), usize::max);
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
    let heading = bold(format!(
        "{:width$}  {:9} {:10} {:20} NODES",
        "PLUGIN", "HEALTH", "MODE", "CONTROLLERS"
    ));
    [heading]
        .into_iter()
        .chain(rows)
        .collect::<Vec<_>>()
        .join("\n")
}
