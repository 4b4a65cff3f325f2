//! Redacts plans, their blockers, and the audit log's records of running them.

use super::redactor::{Redactor, WITHHELD, only_if};
use crate::diagnosis::Remedy;
use crate::plans::{
    Blocked, Closed, Exchange, Note, Plan, Precondition, RemainingWork, Run, Step, StepRun,
    StepWork,
};

pub fn blocked(redactor: &Redactor, it: &Blocked) -> Blocked {
    let lift = redactor.remedy(&it.lift).unwrap_or_else(|| {
        let text = redactor.sentence(&it.lift.text);
        Remedy::advice(text.then(" Ask someone who may see it."))
    });
    Blocked {
        code: it.code.clone(),
        text: redactor.sentence(&it.text),
        lift,
    }
}

pub fn precondition(redactor: &Redactor, it: Precondition) -> Precondition {
    let mut against: Vec<_> = it.against.iter().map(|it| redactor.sentence(it)).collect();
    // One line for each hidden object would reveal how many there are.
    against.dedup();
    Precondition {
        text: it.text,
        holds: it.holds,
        against,
    }
}

pub fn run(redactor: &Redactor, it: Run) -> Run {
    let progress = it
        .plan
        .steps
        .iter()
        .zip(it.progress)
        .map(|(step, progress)| step_run(redactor, step, progress));
    Run {
        id: it.id,
        state: it.state,
        actor: it.actor,
        owner: it.owner,
        region: it.region,
        planned_at: it.planned_at,
        started_at: it.started_at,
        finished_at: it.finished_at,
        reason: it.reason,
        committed: it.committed,
        cancelled_by: it.cancelled_by,
        closed: it.closed.map(|Closed { at, by, text }| Closed {
            at,
            by,
            text: redactor.sentence(&text),
        }),
        progress: progress.collect(),
        outcome: it.outcome.map(|outcome| redactor.sentence(&outcome)),
        next: redactor.steps(&it.next),
        plan: plan(redactor, it.plan),
    }
}

/// A hidden step that is still to do stays in the list, as advice without its button or command.
pub fn interrupted_work(redactor: &Redactor, it: RemainingWork) -> RemainingWork {
    let remedy_or_advice = |remedy: &Remedy| {
        redactor
            .remedy(remedy)
            .unwrap_or_else(|| Remedy::advice(redactor.sentence(&remedy.text)))
    };
    RemainingWork {
        done: it.done.iter().map(|it| redactor.sentence(it)).collect(),
        left: it.left.iter().map(remedy_or_advice).collect(),
    }
}

fn plan(redactor: &Redactor, mut it: Plan) -> Plan {
    // One line for each hidden object would reveal how many there are, so such lines are merged.
    let mut blockers: Vec<_> = it.blockers.iter().map(|it| blocked(redactor, it)).collect();
    blockers.dedup();
    it.warnings.dedup_by(|a, b| {
        a.code == b.code && !redactor.may_say(&a.text) && !redactor.may_say(&b.text)
    });
    let (mut affected, hidden): (Vec<_>, Vec<_>) = it
        .affected
        .into_iter()
        .partition(|line| redactor.may_say(line));
    if !hidden.is_empty() {
        affected.push("It also touches what your token may not read.".into());
    }
    let note = |Note { code, text }| Note {
        code,
        text: redactor.sentence(&text),
    };
    Plan {
        action: it.action,
        target: it.target,
        confirm: it.confirm,
        options: it.options,
        source_disk: it.source_disk,
        offers: it
            .offers
            .iter()
            .filter_map(|offer| redactor.remedy(offer))
            .collect(),
        new_schedule: None,
        foretold: Default::default(),
        quiet: Default::default(),
        allowed: it.allowed,
        size_bytes: it.size_bytes,
        needs_mount_flags: it.needs_mount_flags,
        file_system_above: it.file_system_above,
        access: it.access,
        first_blocker_only: it.first_blocker_only,
        summary: it.summary.map(|summary| redactor.sentence(&summary)),
        warnings: it.warnings.into_iter().map(note).collect(),
        acknowledgements: it.acknowledgements.into_iter().map(note).collect(),
        vouches_for: redactor.nameable(&it.vouches_for),
        steps: it.steps.into_iter().map(|it| step(redactor, it)).collect(),
        touches_disks: it.touches_disks,
        premises: Default::default(),
        vouches_in: Default::default(),
        accepted_copies: Default::default(),
        blockers,
        affected,
    }
}

/// A call to Nomad names its object in plain text, so it is shown whole or not at all.
fn may_show_call(redactor: &Redactor, step: &Step) -> bool {
    step.object
        .as_ref()
        .is_none_or(|object| redactor.may_name(object))
        && redactor.may_say(&step.text)
}

fn step(redactor: &Redactor, it: Step) -> Step {
    let is_shown = may_show_call(redactor, &it);
    Step {
        text: redactor.sentence(&it.text),
        call: only_if(is_shown, &it.call),
        command: only_if(is_shown, &it.command),
        object: it.object.filter(|object| redactor.may_name(object)),
        work: StepWork::default(),
    }
}

fn step_run(redactor: &Redactor, step: &Step, it: StepRun) -> StepRun {
    let is_shown = may_show_call(redactor, step);
    let exchange = |it: Exchange| Exchange {
        at: it.at,
        call: if is_shown { it.call } else { WITHHELD.into() },
        status: it.status,
        answer: if is_shown {
            it.answer
        } else {
            Some(WITHHELD.into())
        },
    };
    StepRun {
        state: it.state,
        detail: it.detail.map(|detail| redactor.sentence(&detail)),
        calls: it.calls.into_iter().map(exchange).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;
    use crate::text::Sentence;

    fn redactor() -> (Redactor, crate::Ref) {
        (
            Redactor::new(&Scene::usual().report(), default_only()),
            job("covert"),
        )
    }

    #[test]
    fn what_is_done_keeps_the_details_that_the_viewer_may_read() {
        let (redactor, hidden) = redactor();
        let done = vec![
            Sentence::detail_of(&volume("db"), "zone a"),
            Sentence::detail_of(&hidden, "zone b"),
        ];
        assert_eq!(
            joined(
                interrupted_work(
                    &redactor,
                    RemainingWork {
                        done,
                        left: Vec::new()
                    }
                )
                .done
            ),
            "zone a, hidden"
        );
    }

    #[test]
    fn a_call_is_withheld_when_its_object_or_its_words_are_hidden() {
        let (redactor, hidden) = redactor();
        let step = Scene::usual()
            .plan(&Intent::new(Action::StopJob, job("db")))
            .steps
            .remove(0);
        let steps = [
            step.clone(),
            Step {
                text: (&hidden).into(),
                ..step.clone()
            },
            Step {
                object: Some(hidden),
                ..step
            },
        ];
        assert_eq!(
            steps.map(|it| super::step(&redactor, it).command.is_some()),
            [true, false, false]
        );
    }
}
