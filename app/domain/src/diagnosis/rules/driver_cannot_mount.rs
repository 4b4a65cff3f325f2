//! `driver-cannot-mount`: a job's file gives a volume to a task whose driver mounts none.

use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::names::Ref;
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::DriverCannotMount,
    title: "{} has a task that cannot mount volumes",
    needs: &[],
    caused_by: &[],
    impact: None,
    flags: &[Flag::OnlyForJobFiles],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    let Some(submission) = &context.index.facts.submission else {
        return Vec::new();
    };
    let file = &submission.file;
    if file.unmountable.is_empty() {
        return Vec::new();
    }
    let this = Ref::job(&file.job.key);
    let tasks = file
        .unmountable
        .iter()
        .map(|it| format!("task {} of group {} uses {}", it.task, it.group, it.driver));
    let text = "Job {} would be placed and then fail: {}, which cannot mount volumes.";
    let summary = say!(text, &this, Sentence::list(tasks));
    let advice = Remedy::advice("Use a driver that can mount, such as docker, podman or exec.");
    let finding = RULE.finding(Severity::Critical, &this, context.index.clock.now, summary);
    vec![finding.remedies([advice])]
}
