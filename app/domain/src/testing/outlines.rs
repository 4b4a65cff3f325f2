//! Describes results as text, which `cases!` compares with what a row expects.

use std::fmt::Display;

use super::scene::{Scene, ago};
use crate::access::Access;
use crate::code::Code;
use crate::diagnosis::{Finding, Remedy};
use crate::names::Ref;
use crate::plans::{self, Goal, Guard, Intent, Plan, Progress};
use crate::view::View;

pub fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// The part of an outline that a row must match exactly.
pub fn head(outline: &str) -> String {
    outline.split(" | ").next().unwrap_or_default().into()
}

fn remedy(it: &Remedy) -> String {
    let action = it
        .action
        .zip(it.target.as_ref())
        .map(|(action, target)| format!("{action} {target}"));
    format!(
        "{} [{}]",
        it.text,
        joined(action.iter().chain(&it.command).chain(&it.snippet))
    )
}

/// The head is "SEVERITY SUBJECT from CAUSE" for each finding.
pub fn outline_findings<'a>(findings: impl Iterator<Item = &'a Finding> + Clone) -> String {
    let heads = joined(findings.clone().map(finding_head));
    format!("{heads} | {}", joined(findings.map(finding_text)))
}

fn finding_head(finding: &Finding) -> String {
    let mut head = format!("{} {}", finding.severity, finding.subject);
    if let Some(cause) = &finding.caused_by {
        let code = cause.split(':').next().unwrap_or_default();
        head += &format!(" from {code}");
    }
    head
}

fn finding_text(finding: &Finding) -> String {
    let age = ago(0).duration_since(finding.since).as_secs();
    let evidence = joined(
        finding
            .evidence
            .iter()
            .map(|it| format!("{} {}", it.text, joined(&it.quote))),
    );
    let remedies = joined(finding.remedies.iter().map(remedy));
    let related = joined(&*finding.related);
    format!(
        "for {age} s. {} {evidence} {remedies} related [{related}]",
        finding.summary
    )
}

/// The head is the codes of the plan's blockers, or else "allowed" with the codes of what it asks
/// and warns of.
pub fn outline_plan(plan: &Plan) -> String {
    let summary = joined(&plan.summary);
    let blockers = joined(
        plan.blockers
            .iter()
            .map(|it| format!("{} {}", it.text, remedy(&it.lift))),
    );
    let notes = joined(
        plan.acknowledgements
            .iter()
            .chain(&plan.warnings)
            .map(|note| &note.text),
    );
    let affected = joined(&plan.affected);
    let steps = joined(plan.steps.iter().map(step_text));
    format!(
        "{} | {summary} {blockers} {notes} {affected} {steps}",
        plan_head(plan)
    )
}

fn plan_head(plan: &Plan) -> String {
    if !plan.allowed {
        return joined(plan.blockers.iter().map(|it| &it.code));
    }
    let mut head = "allowed".to_owned();
    for note in &plan.acknowledgements {
        head += &format!(", asks {}", note.code);
    }
    for note in &plan.warnings {
        head += &format!(", warns {}", note.code);
    }
    head
}

fn step_text(step: &plans::Step) -> String {
    let work = &step.work;
    let mut text = format!("{} [{}]", step.text, joined(&step.command));
    for (applies, word) in [
        (work.guard.is_some(), " guarded"),
        (work.save.is_some(), " saves"),
        (work.optional, " optional"),
        (work.prepares, " prepares"),
        (work.cleans_up, " cleans up"),
        (work.rollback.is_some(), " rolls back"),
    ] {
        if applies {
            text += word;
        }
    }
    let advice = joined(work.advice.iter().map(remedy));
    format!("{text} in {} s {advice}", work.timeout.as_secs())
}

impl Scene {
    pub fn findings(&self, code: Code) -> String {
        outline_findings(self.report().findings.iter().filter(|it| it.code == code))
    }

    pub fn plan(&self, intent: &Intent) -> Plan {
        plans::plan(&self.report(), intent, &Access::Everything)
    }

    pub fn planned(&self, intent: &Intent) -> String {
        outline_plan(&self.plan(intent))
    }

    /// The outline of a plan as an operator with only that access sees it.
    pub fn planned_by(&self, access: &Access, intent: &Intent) -> String {
        let plan = plans::plan(&self.report(), intent, access);
        let run = plans::Run::new("id".into(), plan, "us".into(), None, ago(0));
        self.view(access)
            .run(run)
            .map_or("hidden".into(), |run| outline_plan(&run.plan))
    }

    pub fn progress(&self, goal: &Goal) -> String {
        match goal.progress(&self.report()) {
            Progress::Waiting(left) => format!("waiting | {left}"),
            Progress::Settling(_, seen) => format!("settling | {seen}"),
            Progress::Missed(why) => format!("missed | {why}"),
            Progress::Met(seen) => format!("met | {seen}"),
        }
    }

    pub fn objection(&self, guard: &Guard) -> String {
        guard
            .objection(&self.report())
            .map_or("passes".into(), |why| format!("objects | {why}"))
    }

    /// The writers of that volume's disk, each with its state.
    pub fn writers(&self, id: &str) -> String {
        let report = self.report();
        let disk = &report.volumes.get(&super::scene::volume(id)).unwrap().disk;
        joined(
            disk.writers
                .iter()
                .map(|it| format!("{} {}", it.vouch_target().unwrap(), it.state)),
        )
    }

    pub fn health(&self, object: &Ref) -> String {
        self.report()
            .find(object)
            .map_or("absent".into(), |(_, health)| health.to_string())
    }

    pub fn view(&self, access: &Access) -> View {
        View::of(self.report().into(), access)
    }
}

impl crate::View {
    /// Why it is not safe to reboot that node, as one sentence.
    pub fn reason_to_stay_up(&self, node: &crate::Ref) -> Option<crate::Sentence> {
        match self.reboot_checklist(node)? {
            Ok(all) => {
                let reasons = crate::Sentence::joined(all.into_iter().flat_map(|it| it.against));
                if reasons.text().is_empty() {
                    None
                } else {
                    Some(reasons)
                }
            }
            Err(why) => Some(say!("csiwatch cannot tell. {}", why)),
        }
    }
}
