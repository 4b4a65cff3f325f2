//! `release-sticky-claim`: drops Nomad's note that a job must get the same dynamic host volume
//! again. The volume and its files stay.

use super::placement;
use crate::facts::Source;
use crate::names::{Name, Ref};
use crate::plans::blocker::Blocker;
use crate::plans::guards::EarlierSteps;
use crate::plans::plan::Plan;
use crate::plans::runs::{Outcome, Review};
use crate::plans::steps::{Call, Goal, Step, is_routable};
use crate::report::Report;
use crate::state::StickyState;

/// Without `only`, it drops the job's claims that no allocation uses, or else all of them.
pub fn plan(plan: &mut Plan, report: &Report, only: Option<&Name>) {
    let Some(job) = plan.target_job(report) else {
        return;
    };
    plan.block_on_gaps(
        report
            .facts
            .gaps_in(&[Source::StickyClaims, Source::HostVolumes]),
    );
    plan.block_on_gaps(report.gaps_affecting(&job.this));
    let claims = choose(report, &job.this, only);
    if claims.is_empty() && plan.blockers.is_empty() {
        return plan.block(Blocker::NothingToDo("has no sticky claim"));
    }
    let summary = "Nomad may then start {} on any host volume of the right name. No volume and no file is deleted.";
    plan.summary = Some(say!(summary, &job.this));
    for id in claims {
        let call = Call::DropStickyClaim {
            job: job.this.clone(),
            claim: id.clone(),
        };
        let goal = Goal::StickyClaimsGone {
            job: job.this.clone(),
            claims: vec![id.clone()],
        };
        plan.steps.push(
            Step::new(say!("Drop claim {}", id))
                .calling(call)
                .until(goal, 10),
        );
    }
    // Dropping a claim wakes no blocked evaluation.
    let evaluate = Call::EvaluateJob(job.this.clone());
    if placement::lacks_allocations(report, job)
        && is_routable(&job.this)
        && EarlierSteps::default().allow(report, &evaluate)
    {
        let jobs = vec![job.this.clone()];
        plan.steps.push(placement::evaluate(&job.this));
        plan.steps.push(placement::watch_start(
            &jobs,
            Goal::JobsRunning(jobs.clone()),
        ));
    }
}

fn choose<'a>(report: &'a Report, job: &Ref, only: Option<&Name>) -> Vec<&'a Name> {
    let is_in_use = |id: &Name| {
        let mut claims = report
            .host_volumes_naming(job)
            .into_iter()
            .flat_map(|it| &it.sticky_claims);
        claims.any(|claim| claim.id == *id && claim.state == StickyState::InUse)
    };
    // A claim outlives its volume, so the claims are taken from Nomad's list and not from the volumes.
    let own = report
        .facts
        .sticky_claims
        .iter()
        .filter(|claim| claim.job == job.key());
    let mut ids: Vec<_> = own.map(|claim| &claim.id).collect();
    if let Some(only) = only {
        ids.retain(|id| *id == only);
    } else if !ids.iter().all(|id| is_in_use(id)) {
        ids.retain(|id| !is_in_use(id));
    }
    ids
}

/// The audit log keeps each step's command, which ends with the ID of its claim.
pub fn review(review: &mut Review) -> Outcome {
    let commands = review
        .run
        .plan
        .steps
        .iter()
        .filter_map(|step| step.command.as_deref());
    let dropped = commands.filter(|command| command.contains("volume claim delete"));
    let claims = dropped.filter_map(|command| command.rsplit(' ').next());
    review.expect(&Goal::StickyClaimsGone {
        job: review.target.clone(),
        claims: claims.map(Name::new).collect(),
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_asks_before_it_frees_a_job_from_its_data() {
        let intent = Intent::new(Action::ReleaseStickyClaim, job("pg"));
        cases!(s = Scene::with_host_volumes().make_sticky(), s.planned(&intent);
            "its node is drained": s.exit("a0", 50).drained("n0", 50) => "allowed, asks data-stays-behind | data on n0 | [nomad volume claim delete -namespace default claim-pg] | job eval",
            "its node is lost": s.crash("n0", 50) => "allowed, asks data-stays-behind, warns may-still-run",
            "no other node has one": s.exit("a0", 50).drained("n0", 50).node("n1").host_volumes.clear() => "allowed, asks data-stays-behind",
            "it runs": () => "allowed, asks data-stays-behind",
            "it has no claim": s.facts.sticky_claims.clear() => "nothing-to-do",
            "the claims are unread": s.hide(Source::StickyClaims) => "unreadable",
        );
    }

    #[test]
    fn the_id_may_be_that_of_a_claim() {
        let mut scene = Scene::with_host_volumes();
        scene
            .make_sticky()
            .move_to("a0", "n1")
            .claim("second", "a1");
        let dropped = |id: &str| {
            let mut intent = Intent::new(Action::ReleaseStickyClaim, job(id));
            intent
                .resolve(&scene.report(), &Access::Everything)
                .unwrap();
            let plan = scene.plan(&intent);
            assert_eq!(plan.target, job("pg"));
            joined(plan.steps.iter().map(|step| &step.text))
        };
        assert_eq!(dropped("pg"), "Drop claim claim-pg");
        assert_eq!(dropped("second"), "Drop claim second");
    }
}
