use super::cutter::{Cutter, WITHHELD};
use crate::diagnosis::Remedy;
use crate::plans::{Blocked, Closed, Exchange, Note, Plan, Run, Standing, Step, StepRun, StepWork};

impl Cutter {
    pub fn blocked(&self, Blocked { code, text, lift }: &Blocked) -> Blocked {
        let ask = || {
            Remedy::advice(
                self.sentence(&lift.text)
                    .then(" Ask someone who may see it."),
            )
        };
        Blocked {
            code: code.clone(),
            text: self.sentence(text),
            lift: self.remedy(lift).unwrap_or_else(ask),
        }
    }

    pub fn run(&self, it: Run) -> Run {
        let progress = it
            .plan
            .steps
            .iter()
            .zip(it.progress)
            .map(|(step, progress)| self.progress(step, progress));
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
                text: self.sentence(&text),
            }),
            progress: progress.collect(),
            outcome: it.outcome.map(|outcome| self.sentence(&outcome)),
            next: self.remedies(&it.next),
            plan: self.plan(it.plan),
        }
    }

    pub fn standing(&self, Standing { done, left }: Standing) -> Standing {
        let vaguely = |it: &Remedy| {
            self.remedy(it)
                .unwrap_or_else(|| Remedy::advice(self.sentence(&it.text)))
        };
        Standing {
            done: done.iter().map(|it| self.sentence(it)).collect(),
            left: left.iter().map(vaguely).collect(),
        }
    }

    fn plan(&self, mut it: Plan) -> Plan {
        // A line for each hidden object would count them.
        let mut blockers: Vec<_> = it
            .blockers
            .iter()
            .map(|blocked| self.blocked(blocked))
            .collect();
        blockers.dedup();
        it.warnings
            .dedup_by(|a, b| a.code == b.code && !self.may_say(&a.text) && !self.may_say(&b.text));
        let (mut affected, hidden): (Vec<_>, Vec<_>) =
            it.affected.into_iter().partition(|line| self.may_say(line));
        affected.extend(
            hidden
                .first()
                .map(|_| "It also touches what your token may not read.".into()),
        );
        let note = |Note { code, text }| Note {
            code,
            text: self.sentence(&text),
        };
        Plan {
            action: it.action,
            target: it.target,
            confirm: it.confirm,
            allowed: it.allowed,
            access: it.access,
            is_only_tried: it.is_only_tried,
            summary: it.summary.map(|summary| self.sentence(&summary)),
            warnings: it.warnings.into_iter().map(note).collect(),
            acknowledgements: it.acknowledgements.into_iter().map(note).collect(),
            vouches_for: self.nameable(&it.vouches_for),
            steps: it.steps.into_iter().map(|step| self.step(step)).collect(),
            touches_disks: it.touches_disks,
            premises: Default::default(),
            vouches_in: Default::default(),
            blockers,
            affected,
        }
    }

    fn shows_call_of(&self, step: &Step) -> bool {
        step.object
            .as_ref()
            .is_none_or(|object| self.may_name(object))
            && self.may_say(&step.text)
    }

    fn step(&self, it: Step) -> Step {
        let is_shown = self.shows_call_of(&it);
        Step {
            text: self.sentence(&it.text),
            call: it.call.filter(|_| is_shown),
            command: it.command.filter(|_| is_shown),
            object: it.object.filter(|object| self.may_name(object)),
            work: StepWork::default(),
        }
    }

    fn progress(&self, step: &Step, it: StepRun) -> StepRun {
        let exchange = |Exchange {
                            at,
                            call,
                            status,
                            answer,
                        }| match self.shows_call_of(step) {
            true => Exchange {
                at,
                call,
                status,
                answer,
            },
            false => Exchange {
                at,
                call: WITHHELD.into(),
                status,
                answer: Some(WITHHELD.into()),
            },
        };
        let detail = it.detail.map(|detail| self.sentence(&detail));
        StepRun {
            state: it.state,
            detail,
            calls: it.calls.into_iter().map(exchange).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;
    use crate::text::Sentence;

    fn cutter() -> (Cutter, crate::Ref) {
        (
            Cutter::new(&Scene::usual().report(), default_only()),
            job("covert"),
        )
    }

    #[test]
    fn what_is_done_keeps_the_details_that_the_viewer_may_read() {
        let (cutter, hidden) = cutter();
        let done = vec![
            Sentence::detail_of(&volume("db"), "zone a"),
            Sentence::detail_of(&hidden, "zone b"),
        ];
        assert_eq!(
            joined(
                cutter
                    .standing(Standing {
                        done,
                        left: Vec::new()
                    })
                    .done
            ),
            "zone a, hidden"
        );
    }

    #[test]
    fn a_call_is_withheld_when_its_object_or_its_words_are_hidden() {
        let (cutter, hidden) = cutter();
        let step = Scene::usual()
            .plan(&Intent::StopJob(job("db")))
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
            steps.map(|step| cutter.step(step).command.is_some()),
            [true, false, false]
        );
    }
}
