//! Only an operator can know that a host which Nomad has lost is off. This takes their word, and sends nothing.

use super::blocker::Blocker;
use super::goal::Goal;
use super::mounted;
use super::plan::Plan;
use super::step::Step;
use crate::names::Ref;
use crate::report::Report;
use crate::text::exact;

pub fn plan(plan: &mut Plan, report: &Report) {
    let volume = plan.target.clone();
    let writers: Vec<_> = report.lost_writers.iter().filter(|lost| lost.concerns(&volume.key())).collect();
    if writers.is_empty() {
        return plan.block(Blocker::NothingToDo("has no former writer that is in doubt"));
    }
    for lost in &writers {
        let allocation = &lost.writer.allocation;
        plan.require_sight_of(&Ref::volume(&lost.volume));
        plan.premises.insert(format!("{} {:?}", allocation.id, lost.overlap()));
        if let Some(node) = lost.writer.node.as_ref().filter(|_| lost.runs) {
            plan.block(match &lost.process {
                Some(process) => mounted::blocker(report, &Ref::volume(&lost.volume), node, Some(process)),
                None => Blocker::StillRuns { volume: &volume, allocation, node },
            });
        } else if let Some((from, Some(to))) = lost.overlap() {
            let text = "It ran beside the next writer from {} to {}, so the file system may be damaged. Check it.";
            plan.warn("both-ran", say!(text, exact(from), exact(to)));
        }
    }
    plan.ask_whether_stopped(writers.iter().map(|lost| lost.writer.clone()).collect());
    plan.summary = Some(say!("The former writer of {} goes on record as stopped, on your word.", &volume));
    let step = Step::new("Record your word in the audit log. Nothing is sent to Nomad");
    plan.steps.push(step.until(Goal::VouchedFor(plan.vouches_for.clone()), 10));
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_takes_a_persons_word_unless_nomad_says_otherwise() {
        let back = |s: &mut Scene| _ = s.status("n0", NodeStatus::Ready, 60).signal("a2", 60).seen(60);
        cases!(s = Scene::with_lost_writer().and("db", "n1").seen(80), s.planned(&Intent::ConfirmStopped(volume("db")));
            "in doubt": ()
                => "allowed, asks holder-has-stopped | On n0 (n0.example): allocation a2 of db. \
                    | Nothing is sent to Nomad []",
            "it runs": s.with(back) => "still-runs | n0 reports that allocation a2",
            "it ran on": s.with(back).event("a2", "Terminated", 40).end("a2", 40)
                => "allowed, asks holder-has-stopped, warns both-ran",
            "vouched for": s.vouch("a2", 5) => "nothing-to-do",
        );
        cases!(s = Scene::with_lost_writer(), s.planned_by(&Access::Everything, &Intent::ConfirmStopped(volume("twin")));
            "it got the disk": s.twin("twin").and("twin", "n1") => "allowed, asks holder-has-stopped",
            "another disk": s.writer("twin", "n1") => "nothing-to-do",
        );
    }
}
