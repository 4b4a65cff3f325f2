//! What an action that was cut short has achieved. Its log cannot say: a call without an answer may have arrived, and
//! Nomad and other people go on working. So this asks only what Nomad has now.

use serde::Serialize;
use utoipa::ToSchema;

use super::goal::Goal;
use super::progress::Progress;
use super::run::{Run, StepState};
use super::{node_needs, placeholder, placing};
use crate::action::Action;
use crate::diagnosis::Remedy;
use crate::health::Health;
use crate::names::{Kind, Ref};
use crate::report::Report;
use crate::text::Sentence;

#[derive(Debug, Default, Serialize, ToSchema)]
#[schema(as = RunStanding)]
pub struct Standing {
    pub done: Vec<Sentence>,
    /// Each with the way to do it.
    pub left: Vec<Remedy>,
}

impl Run {
    pub fn standing(&self, report: &Report) -> Standing {
        let mut tally = Tally {
            run: self,
            report,
            standing: Standing::default(),
        };
        match report.doubts_about(&self.plan.target).next() {
            _ if report.stale => {
                tally.wait("Nomad cannot be read, so csiwatch cannot tell what is left.".into())
            }
            Some(gap) => tally.wait(say!(
                "csiwatch cannot tell what is left. {}",
                gap.sentence()
            )),
            None => tally.all(),
        }
        tally.standing
    }
}

struct Tally<'a> {
    run: &'a Run,
    report: &'a Report,
    standing: Standing,
}

impl Tally<'_> {
    fn all(&mut self) {
        let (plan, report) = (&self.run.plan, self.report);
        let target = || plan.target.clone();
        let is_achieved = match plan.action {
            Action::StopJob | Action::PurgeJob => self.ending(),
            Action::DetachVolume => self.release(),
            Action::ForceDeregisterVolume => {
                self.listing(report.volumes.get(&plan.target).is_some(), false)
            }
            Action::RestoreVolume => self.listing(report.volumes.get(&plan.target).is_some(), true),
            Action::RemovePlaceholder => self.listing(
                placeholder::leftovers(report, &plan.target.key()) != (false, false),
                false,
            ),
            Action::ConfirmStopped | Action::ConfirmNodeStopped | Action::ConfirmNoLostWriters => {
                self.goal(&Goal::VouchedFor(plan.vouches_for.clone()))
            }
            Action::EnableNode => self.goal(&Goal::Eligible {
                node: target(),
                eligible: true,
            }),
            Action::DrainNode => self.drain(),
            Action::ReplaceAllocation => self.replacement(),
            Action::EvaluateJob | Action::MuteFinding | Action::UnmuteFinding => true,
        };
        self.standing.left.extend(self.run.leftover(report));
        // Until then, a new plan of the same action places them.
        if is_achieved && !matches!(plan.action, Action::StopJob | Action::PurgeJob) {
            let called = plan.steps.iter().filter_map(|step| step.object.as_ref());
            let replaced = report.allocations.get(&plan.target).map(|alloc| &alloc.job);
            let jobs = called
                .filter(|it| it.kind == Kind::Job && !placeholder::is_its_job(it))
                .chain(replaced);
            Ref::by_name(jobs)
                .into_iter()
                .for_each(|job| self.placement(job));
        }
    }

    fn done(&mut self, what: Sentence) -> bool {
        self.standing.done.push(what);
        true
    }

    /// It is for Nomad or a task to do.
    fn wait(&mut self, what: Sentence) {
        self.standing.left.push(Remedy::advice(what));
    }

    fn again(&mut self, what: Sentence) -> bool {
        self.standing.left.push(Remedy::action(
            what,
            self.run.plan.action,
            &self.run.plan.target,
        ));
        false
    }

    fn goal(&mut self, goal: &Goal) -> bool {
        match goal.progress(self.report) {
            Progress::Met(seen) | Progress::Settling(_, seen) => self.done(seen),
            Progress::Waiting(left) | Progress::Missed(left) => self.again(left),
        }
    }

    fn listing(&mut self, is_listed: bool, should_be: bool) -> bool {
        let what = say!(
            "Nomad {} {}.",
            if is_listed { "lists" } else { "does not list" },
            &self.run.plan.target
        );
        if is_listed == should_be {
            self.done(what)
        } else {
            self.again(what)
        }
    }

    fn ending(&mut self) -> bool {
        let (target, is_purge) = (
            &self.run.plan.target,
            self.run.plan.action == Action::PurgeJob,
        );
        match self.report.facts.jobs.get(&target.key()) {
            Some(job) if !job.stopped && job.submitted_at > self.run.started_at => {
                return self.done(say!("{} has been submitted anew since.", target));
            }
            Some(job) if is_purge || !job.stopped => {
                return self.again(say!(
                    "Nomad still has {} as {}.",
                    target,
                    job.status.to_string()
                ));
            }
            Some(_) => self.done(say!("{} is stopped.", target)),
            None => self.listing(false, false),
        };
        if let Progress::Waiting(left) = Goal::JobStopped(target.clone()).progress(self.report) {
            self.wait(left);
        } else if let Some((_, user)) = self.report.users_of(target).first() {
            self.wait(user.still_there());
        }
        true
    }

    fn release(&mut self) -> bool {
        let Some(volume) = self.report.volumes.get(&self.run.plan.target) else {
            return self.listing(false, false);
        };
        match volume.dead_claims().next() {
            Some(claim) => self.again(volume.still_claimed_by(claim)),
            None => self.done(say!("{} has no dead claim.", &volume.this)),
        }
    }

    fn drain(&mut self) -> bool {
        let (target, report) = (&self.run.plan.target, self.report);
        let Some(node) = report.nodes.get(target) else {
            return self.listing(false, false);
        };
        let had_begun = self
            .run
            .progress
            .iter()
            .any(|step| step.state == StepState::Done && !step.calls.is_empty());
        if had_begun && node.eligible {
            self.done(say!("The drain was given up: {} takes work again.", target));
            return false;
        }
        if !self.goal(&Goal::Eligible {
            node: target.clone(),
            eligible: false,
        }) {
            return false;
        }
        let plugins_stopped = Goal::PluginsStopped(target.clone());
        let mut needs = match plugins_stopped.progress(report) {
            Progress::Met(_) => Vec::new(),
            _ => node_needs::all(report, node, &Default::default()),
        };
        match Goal::ConsumersLeft(target.clone()).progress(report) {
            Progress::Met(seen) | Progress::Settling(_, seen) => _ = self.done(seen),
            Progress::Waiting(left) | Progress::Missed(left) => needs.insert(0, left),
        }
        if !needs.is_empty() {
            self.again(say!(
                "Drain {} again. Its plugins must keep running until all that is listed below is over.",
                target
            ));
        } else if self.goal(&plugins_stopped) {
            return true;
        }
        let text = say!("Or give the drain up, and let {} take work again.", target);
        self.standing
            .left
            .push(Remedy::action(text, Action::EnableNode, target));
        needs.into_iter().for_each(|need| self.wait(need));
        false
    }

    fn replacement(&mut self) -> bool {
        let target = &self.run.plan.target;
        match self
            .report
            .facts
            .allocation(target)
            .filter(|alloc| !alloc.has_ended())
        {
            None => match self.report.users_of(target).first() {
                None => self.done(say!("{} has ended.", target)),
                Some((_, user)) => {
                    self.wait(user.still_there());
                    false
                }
            },
            Some(alloc) if alloc.is_wanted() => {
                self.again(say!("{} has not been told to stop.", target))
            }
            Some(_) => {
                self.wait(say!("{} was told to stop, and has not ended yet.", target));
                false
            }
        }
    }

    fn placement(&mut self, job: &Ref) {
        match self
            .report
            .jobs
            .get(job)
            .filter(|job| !job.status.is_over())
        {
            None => _ = self.done(say!("{} is no longer meant to run.", job)),
            Some(it) if placing::has_vacancy(self.report, it) => {
                self.standing.left.push(Remedy::action(
                    say!("{} has not been placed.", job),
                    Action::EvaluateJob,
                    job,
                ));
            }
            Some(it)
                if it.running < it.wanted
                    || it.health == Health::Down
                    || !it.plugins.is_empty() && it.health != Health::Healthy =>
            {
                self.wait(say!("{} is placed, and is not up yet.", job))
            }
            Some(_) => _ = self.done(say!("{} is running.", job)),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    /// The head is what is left: an action, or "wait".
    fn outline(before: &Scene, intent: &Intent, now: &Scene) -> String {
        let mut run = plans::Run::new("x".into(), before.plan(intent), "us".into(), None, ago(9));
        run.started_at = Some(ago(9));
        run.interrupt(ago(8));
        let standing = run.standing(&now.report());
        let head = standing
            .left
            .iter()
            .map(|it| it.action.map_or("wait".into(), |action| action.to_string()));
        format!(
            "{} | done: {} left: {}",
            joined(head),
            joined(&standing.done),
            joined(standing.left.iter().map(|it| &it.text))
        )
    }

    #[test]
    fn of_a_write_to_a_volume() {
        let dead = Scene::with_controller().end("a2", 99).clone();
        let placeholder = |s: &mut Scene| {
            let id = "csiwatch-wake-x";
            s.plugin_job(id, JobKind::Service, Serves::Node)
                .scale(id, 0)
                .group(id)
                .plugins[0]
                .plugin = id.into();
        };
        cases!(s = dead, outline(&dead, &detach("db"), &s);
            "nothing arrived": () => "detach-volume | still claimed",
            "released": s.release("a2") => "evaluate-job | db has no dead claim. left: db has not been placed",
            "placed": s.release("a2").and("db", "n1").set("a4", Run, Pending, 1) => "wait | not up yet",
            "running": s.release("a2").and("db", "n1") => " | db is running | !csiwatch-wake",
            "a placeholder is left": s.release("a2").and("db", "n1").with(placeholder) => "remove-placeholder",
            "the job was stopped": s.release("a2").stop_job("db") => " | no longer meant to run",
            "the volume is gone": s.deregister("db").stop_job("db") => " | does not list db",
            "old facts": s.release("a2").and("db", "n1").go_stale() => "wait | cannot tell",
            "unread": s.hide_claims("db") => "wait | cannot tell",
        );
        cases!(s = dead, outline(&dead, &Intent::ForceDeregisterVolume(volume("db")), &s);
            "there": () => "force-deregister-volume",
            "gone": s.deregister("db") => "",
        );
        let (spec, gone) = (
            dead.clone().volume("db").spec.clone(),
            dead.clone().deregister("db").clone(),
        );
        cases!(s = dead, outline(&gone, &restore(saved(spec.clone())), &s);
            "gone": s.deregister("db") => "restore-volume",
            "there": s.release("a2") => "evaluate-job | Nomad lists db",
        );
        let left = dead.clone().with(placeholder).clone();
        cases!(s = dead, outline(&left, &Intent::RemovePlaceholder(volume("csiwatch-wake-x")), &s);
            "removed": () => "",
        );
        cases!(s = Scene::with_lost_writer(), outline(&Scene::with_lost_writer(), &Intent::ConfirmStopped(volume("db")), &s);
            "in doubt": () => "confirm-stopped",
            "on record": s.vouch("a2", 5) => "",
        );
    }

    #[test]
    fn of_an_action_on_a_job_or_an_allocation() {
        let usual = Scene::usual();
        cases!(s = usual, outline(&usual, &Intent::StopJob(job("db")), &s);
            "nothing arrived": () => "stop-job",
            "submitted just before": s.submit("db", 9) => "stop-job",
            "stopping": s.stop_job("db").submit("db", 8).signal("a2", 5) => "wait | db is stopped | 1 allocation left",
            "stopped": s.stop_job("db").exit("a2", 5) => " | !meant to run",
            "run again": s.submit("db", 8) => " | submitted anew",
        );
        let stopped = usual.clone().stop_job("db").exit("a2", 99).clone();
        cases!(s = stopped, outline(&stopped, &Intent::PurgeJob(job("db")), &s);
            "nothing arrived": () => "purge-job",
            "gone": s.purge("db") => " | does not list db",
        );
        cases!(s = usual, outline(&usual, &Intent::ReplaceAllocation(alloc("a1")), &s);
            "nothing arrived": () => "replace-allocation",
            "stopping": s.signal("a1", 5) => "wait | has not ended",
            "not evaluated": s.end("a1", 5) => "evaluate-job | a1 has ended",
            "it fails its probe": s.end("a1", 5).and("nodes", "n1").fail_probe(Role::Node, "n1", 2) => "wait | not up yet",
            "replaced": s.end("a1", 5).and("nodes", "n1") => " | nodes is running",
        );
        let short = usual.clone().share("db").scale("db", 2).clone();
        cases!(s = short, outline(&short, &Intent::EvaluateJob(job("db")), &s);
            "the second is starting": s.and("db", "n1").wait("a3", 5) => "wait",
            "it runs": s.and("db", "n1") => " | db is running",
        );
        let failed = usual.clone().fail("a0", 5).fail("a1", 5).clone();
        cases!(s = failed, outline(&failed, &Intent::EvaluateJob(job("nodes")), &s);
            "nothing arrived": () => "evaluate-job",
            "sick": s.and("nodes", "n0").and("nodes", "n1").fail_probe(Role::Node, "n0", 1).fail_probe(Role::Node, "n1", 1)
                => "wait",
        );
    }

    #[test]
    fn of_an_action_on_a_node() {
        let usual = Scene::usual();
        cases!(s = usual, outline(&usual, &drain("n0"), &s);
            "nothing arrived": () => "drain-node | left: n0 is eligible",
            "closed": s.close("n0") => "drain-node, enable-node, wait, wait | done: n0 is ineligible | a2 on n0",
            "the plugins run": s.close("n0").exit("a2", 5).unmount("n0", "db", 4) => "drain-node, enable-node | a0 on n0",
            "a claim is stranded": s.close("n0").end("a2", 5).end("a0", 5) => "drain-node, enable-node, wait | db is still claimed",
            "many are stuck": (3..13).for_each(|n| _ = s.writer(&format!("w{n}"), "n0").end(&format!("a{n}"), 5).close("n0").end("a2", 5))
                => "drain-node, enable-node, wait, wait, wait, wait, wait, wait, wait, wait, wait, wait, wait | And 1 more claim. | must keep running | !a0 on n0",
            "an unmount failed": s.close("n0").exit("a2", 5).unmount("n0", "db: busy", 4)
                => "drain-node, enable-node, wait | Unmounting db failed | !a0 on n0",
            "drained": s.close("n0").exit("a2", 5).end("a0", 5) => " | runs no plugin",
        );
        let mut given_up = plans::Run::new(
            "x".into(),
            usual.plan(&drain("n0")),
            "us".into(),
            None,
            ago(9),
        );
        let call = plans::Exchange {
            at: ago(9),
            call: String::new(),
            status: Some(200),
            answer: None,
        };
        given_up.progress[0] = plans::StepRun {
            state: super::StepState::Done,
            detail: None,
            calls: vec![call],
        };
        let standing = given_up.standing(&usual.report());
        assert_eq!(
            (joined(standing.done), standing.left.len()),
            ("The drain was given up: n0 takes work again.".into(), 0)
        );
        let closed = usual.clone().close("n0").clone();
        cases!(s = usual, outline(&closed, &Intent::EnableNode { node: node("n0"), follow: false }, &s);
            "nothing arrived": s.close("n0") => "enable-node",
            "eligible": () => "",
        );
    }
}
