//! What `fix` prints of a plan and of its progress.

use domain::Tone;
use domain::facts::Cluster;
use domain::plans::{Run, StepRun, StepState};

use crate::terminal::paint::{self, bold, plain, tinted};

pub fn plan(run: &Run, cluster: &Cluster) -> String {
    let plan = &run.plan;
    let region = run
        .region
        .as_ref()
        .map(|region| format!(" in region {}", plain(region)))
        .unwrap_or_default();
    let mut lines = vec![bold(format!(
        "{} {} {}{region}",
        plan.action.verb(),
        plan.target.kind,
        plain(&plan.target)
    ))];
    lines.extend(plan.summary.iter().map(plain));
    lines.extend(
        plan.affected
            .iter()
            .map(|line| format!("  - {}", plain(line))),
    );
    lines.extend(plan.blockers.iter().map(|it| {
        format!(
            "{} {}\n{}",
            tinted(Tone::Bad, "Blocked:"),
            plain(&it.text),
            paint::remedy(&it.lift, "  ", cluster)
        )
    }));
    lines.extend(
        plan.warnings
            .iter()
            .map(|it| format!("{} {}", tinted(Tone::Warning, "Warning:"), plain(&it.text))),
    );
    lines.extend(plan.acknowledgements.iter().map(|it| {
        format!(
            "{} {}",
            bold(format!("Needs --acknowledge {}:", it.code)),
            plain(&it.text)
        )
    }));
    for (number, step) in (1..).zip(&plan.steps) {
        lines.push(format!("{number}. {}", plain(&step.text)));
        lines.extend(
            step.command
                .iter()
                .map(|command| format!("     $ {}", plain(command))),
        );
    }
    lines.join("\n") + "\n"
}

/// A line for each step that is not as it was `before`.
pub fn progress(run: &Run, before: &[StepRun]) -> Vec<String> {
    let mut lines = Vec::new();
    for (number, (step, (now, before))) in
        (1..).zip(run.plan.steps.iter().zip(run.progress.iter().zip(before)))
    {
        if now.state != StepState::Skipped
            && (now.state, &now.detail) != (before.state, &before.detail)
        {
            let detail = now
                .detail
                .as_ref()
                .map(|detail| format!(": {}", plain(detail)))
                .unwrap_or_default();
            lines.push(format!(
                "[{number}/{}] {} {}{detail}",
                run.progress.len(),
                bold(now.state),
                plain(&step.text)
            ));
        }
    }
    lines
}

pub fn outcome(run: &Run, cluster: &Cluster) -> String {
    let verdict = format!(
        "\n{} {}",
        tinted(run.state, run.state),
        plain(run.outcome.clone().unwrap_or_default())
    );
    let next = run
        .next
        .iter()
        .map(|remedy| paint::remedy(remedy, "  ", cluster));
    [verdict]
        .into_iter()
        .chain(next)
        .collect::<Vec<_>>()
        .join("\n")
}
