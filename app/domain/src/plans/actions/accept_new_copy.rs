//! `accept-new-copy`. Only an operator can know that a job's data was copied, or is not needed.
//! This action puts their word on record, and sends nothing to Nomad.

use crate::facts::Source;
use crate::plans::blocker::Blocker;
use crate::plans::plan::Plan;
use crate::plans::runs::{Outcome, Review};
use crate::plans::steps::{Goal, Step};
use crate::report::Report;

pub fn plan(plan: &mut Plan, report: &Report) {
    let Some(job) = plan.target_job(report) else {
        return;
    };
    // The job may have moved again, to a copy that nobody was asked about.
    let lists = [Source::Nodes, Source::Jobs, Source::Allocations];
    plan.block_on_gaps(
        report
            .facts
            .gaps_in(&lists)
            .filter(|gap| report.bears_on(gap, &job.this)),
    );
    let moves = report.left_behind(&job.this);
    if moves.is_empty() {
        return plan.block(Blocker::NothingToDo("has left no data behind"));
    }
    // The word covers every allocation that has moved, also one whose old copy another has taken.
    for data in report
        .data_homes
        .get(&job.this.key())
        .into_iter()
        .flat_map(|homes| homes.iter())
    {
        if let Some(new) = &data.elsewhere {
            let acceptance = data.home.acceptance_of(new);
            plan.premises.insert(acceptance.to_string());
            plan.accepted_copies.push(acceptance);
        }
    }
    for (old, new) in moves {
        let text = "{} counts as its data from now on. The files in {} stay there, and csiwatch stops following them.";
        plan.affected
            .push(say!(text, new.describe(), old.describe()));
    }
    let summary =
        "It goes on record, on your word, that {} needs nothing of the data that it left behind.";
    plan.summary = Some(say!(summary, &job.this));
    let step = Step::new("Record your word in the audit log. Nothing is sent to Nomad");
    plan.steps
        .push(step.until(Goal::NoDataLeftBehind(job.this.clone()), 10));
}

pub fn review(review: &mut Review) -> Outcome {
    review.expect(&Goal::NoDataLeftBehind(review.target.clone()))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_needs_a_job_that_has_left_its_data() {
        let intent = Intent::new(Action::AcceptNewCopy, job("pg"));
        cases!(s = Scene::with_host_volumes(), s.planned(&intent);
            "at its data": () => "nothing-to-do",
            "moved": s.move_to("a0", "n1") => "allowed | data on n1 (/srv/data) counts as its data | files in data on n0",
            "moved, and a list is unread": s.move_to("a0", "n1").seen(5).gap(Scope::List(Source::Allocations)) => "unreadable",
        );
    }

    #[test]
    fn the_word_covers_only_the_move_that_was_shown() {
        let intent = Intent::new(Action::AcceptNewCopy, job("pg"));
        let mut scene = Scene::with_host_volumes();
        let shown = scene.offer("n2", "data").move_to("a0", "n1").plan(&intent);
        assert_eq!(
            shown.difference(&scene.move_to("a1", "n1").plan(&intent)),
            None
        );
        assert!(
            shown
                .difference(&scene.move_to("a2", "n2").plan(&intent))
                .is_some()
        );
    }
}
