//! Describes findings so that a row of cases can say exactly what they have, and need not list words that they lack.

use super::remedy::Remedy;
use crate::code::Code;
use crate::testing::{Scene, joined, outline_findings};

/// The outline of [`Scene::findings`], followed by `summary [TEXT] evidence [COUNT] steps [STEP, STEP]`.
///
/// A row that includes the closing bracket fails when a sentence, a piece of evidence or a step is added.
pub fn describe_findings(scene: &Scene, code: Code) -> String {
    let report = scene.report();
    let findings = report.findings.iter().filter(|it| it.code == code);
    let summaries = joined(findings.clone().map(|it| &it.summary));
    let evidence: usize = findings.clone().map(|it| it.evidence.len()).sum();
    let steps = joined(findings.clone().flat_map(|it| it.remedies.iter()).map(step));
    let outline = outline_findings(findings);
    format!("{outline} summary [{summaries}] evidence [{evidence}] steps [{steps}]")
}

/// The remedy's action, or else the program or Nomad subcommand that it runs, or else its kind.
fn step(remedy: &Remedy) -> String {
    if let Some(action) = remedy.action {
        return action.to_string();
    }
    let command = remedy.command.as_deref().unwrap_or_default();
    let words: Vec<_> = command.split_whitespace().collect();
    match words[..] {
        ["nomad", noun, verb, ..] if !verb.starts_with('-') => format!("{noun} {verb}"),
        ["nomad" | "sudo", program, ..] | [program, ..] => program.into(),
        [] if remedy.snippet.is_some() => "snippet".into(),
        [] => "advice".into(),
    }
}
