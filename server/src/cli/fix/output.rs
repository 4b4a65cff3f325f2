//! What `fix` prints of a plan, of its progress and of its outcome.

use domain::Tone;
use domain::facts::Cluster;
use domain::plans::{Run, StepRun, StepState};

use crate::terminal::paint::{self, bold, plain, tinted};

pub fn plan(run: &Run, cluster: &Cluster) -> String {
    let plan = &run.plan;
    let mut lines = vec![bold(title(run))];
    if let Some(summary) = &plan.summary {
        lines.push(plain(summary));
    }
    for line in &plan.affected {
        lines.push(format!("  - {}", plain(line)));
    }
    for blocker in &plan.blockers {
        let lead = tinted(Tone::Bad, "Blocked:");
        lines.push(format!("{lead} {}", plain(&blocker.text)));
        lines.push(paint::remedy(&blocker.lift, "  ", cluster));
    }
    for warning in &plan.warnings {
        let lead = tinted(Tone::Warning, "Warning:");
        lines.push(format!("{lead} {}", plain(&warning.text)));
    }
    for offer in &plan.offers {
        lines.push(paint::remedy(offer, "", cluster));
    }
    for note in &plan.acknowledgements {
        let lead = bold(format!("Needs --acknowledge {}:", note.code));
        lines.push(format!("{lead} {}", plain(&note.text)));
    }
    for (number, step) in (1..).zip(&plan.steps) {
        lines.push(format!("{number}. {}", plain(&step.text)));
        if let Some(command) = &step.command {
            lines.push(format!("     $ {}", plain(command)));
        }
    }
    lines.join("\n") + "\n"
}

fn title(run: &Run) -> String {
    let (verb, target) = (run.plan.action.verb(), &run.plan.target);
    let title = format!("{verb} {} {}", target.kind, plain(target));
    match &run.region {
        Some(region) => format!("{title} in region {}", plain(region)),
        None => title,
    }
}

/// A line for each step that has changed since `before`.
pub fn progress(run: &Run, before: &[StepRun]) -> Vec<String> {
    let total = run.progress.len();
    let mut lines = Vec::new();
    for (index, (now, before)) in run.progress.iter().zip(before).enumerate() {
        let is_unchanged = now.state == before.state && now.detail == before.detail;
        if is_unchanged || now.state == StepState::Skipped {
            continue;
        }
        let Some(step) = run.plan.steps.get(index) else {
            break;
        };
        let (number, state) = (index + 1, bold(now.state));
        let mut line = format!("[{number}/{total}] {state} {}", plain(&step.text));
        if let Some(detail) = &now.detail {
            line += &format!(": {}", plain(detail));
        }
        lines.push(line);
    }
    lines
}

pub fn outcome(run: &Run, cluster: &Cluster) -> String {
    let state = tinted(run.state, run.state);
    let outcome = plain(run.outcome.clone().unwrap_or_default());
    let mut lines = vec![format!("\n{state} {outcome}")];
    for remedy in &run.next {
        lines.push(paint::remedy(remedy, "  ", cluster));
    }
    lines.join("\n")
}
