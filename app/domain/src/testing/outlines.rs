//! Results in words, for `cases!` to hold against what a row expects.

use std::fmt::Display;

use super::scene::{Scene, ago};
use crate::access::Access;
use crate::code::Code;
use crate::diagnosis::{Finding, Remedy};
use crate::names::Ref;
use crate::plans::{self, Goal, Guard, Intent, Note, Plan, Progress};
use crate::view::View;

pub fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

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

/// The head is "SEVERITY SUBJECT from CAUSE" for each.
pub fn outline_findings<'a>(findings: impl Iterator<Item = &'a Finding> + Clone) -> String {
    let head = |it: &Finding| {
        let cause = it.caused_by.as_ref().and_then(|id| id.split(':').next());
        format!(
            "{} {}{}",
            it.severity,
            it.subject,
            cause
                .map(|code| format!(" from {code}"))
                .unwrap_or_default()
        )
    };
    let text = |it: &Finding| {
        let evidence = it
            .evidence
            .iter()
            .map(|it| format!("{} {}", it.text, joined(&it.quote)));
        let (age, remedies) = (
            ago(0).duration_since(it.since).as_secs(),
            joined(it.remedies.iter().map(remedy)),
        );
        format!(
            "for {age} s. {} {} {remedies} related [{}]",
            it.summary,
            joined(evidence),
            joined(&*it.related)
        )
    };
    format!(
        "{} | {}",
        joined(findings.clone().map(head)),
        joined(findings.map(text))
    )
}

/// The head is the codes of its blockers, or else "allowed" with those of what it asks and warns of.
pub fn outline_plan(plan: &Plan) -> String {
    let notes = || {
        plan.acknowledgements
            .iter()
            .map(|it| ("asks", it))
            .chain(plan.warnings.iter().map(|it| ("warns", it)))
    };
    let code = |(verb, note): (&str, &Note)| format!("{verb} {}", note.code);
    let head = match plan.allowed {
        true => joined(["allowed".into()].into_iter().chain(notes().map(code))),
        false => joined(plan.blockers.iter().map(|it| &it.code)),
    };
    let blockers = plan
        .blockers
        .iter()
        .map(|it| format!("{} {}", it.text, remedy(&it.lift)));
    let steps = plan.steps.iter().map(
        |plans::Step {
             text,
             command,
             work,
             ..
         }| {
            let traits = [
                (work.guard.is_some(), " guarded"),
                (work.save.is_some(), " saves"),
                (work.optional, " optional"),
                (work.prepares, " prepares"),
                (work.cleans_up, " cleans up"),
                (work.retreat.is_some(), " retreats"),
            ];
            let traits: String = traits
                .into_iter()
                .filter_map(|(has, word)| has.then_some(word))
                .collect();
            let (patience, advice) = (
                work.patience.as_secs(),
                joined(work.advice.iter().map(remedy)),
            );
            format!(
                "{text} [{}]{traits} in {patience} s {advice}",
                joined(command)
            )
        },
    );
    let notes = joined(notes().map(|(_, note)| &note.text));
    format!(
        "{head} | {} {} {notes} {} {}",
        joined(&plan.summary),
        joined(blockers),
        joined(&plan.affected),
        joined(steps)
    )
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

    /// As an operator sees it who has only that access.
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

    /// Those of that volume's disk.
    pub fn writers(&self, id: &str) -> String {
        let report = self.report();
        let disk = &report.volumes.get(&super::scene::volume(id)).unwrap().disk;
        joined(
            disk.writers
                .iter()
                .map(|it| format!("{} {}", it.vouchee().unwrap(), it.state)),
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
            Ok(all) => Some(crate::Sentence::joined(
                all.into_iter().flat_map(|it| it.against),
            ))
            .filter(|it| !it.text().is_empty()),
            Err(why) => Some(say!("csiwatch cannot tell. {}", why)),
        }
    }
}
