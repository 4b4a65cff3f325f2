//! `data-left-behind`: a job that wrote to a host volume has started on another volume of that name.
//!
//! Nomad reports such a job as healthy, so nothing else would show that it runs without its data.

use super::shared::{bring_back, pin_to};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::Source;
use crate::memory::DataCopy;
use crate::names::Ref;
use crate::state::DataPlace;
use crate::text::{Sentence, shell};

pub const RULE: Rule = Rule {
    code: Code::DataLeftBehind,
    title: "{} has started without its data",
    needs: &[Source::Nodes, Source::Jobs, Source::Allocations],
    caused_by: &[],
    impact: None,
    flags: &[Flag::Urgent, Flag::RunsDespiteGaps],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    let jobs = context.state.data_homes.keys().map(Ref::job);
    let mut findings = Vec::from_iter(of_job_file(context));
    findings.extend(jobs.filter_map(|job| finding(context, &job)));
    findings
}

/// The finding for a job's file with which Nomad could place an allocation only away from its data.
fn of_job_file(context: &Context) -> Option<Finding> {
    let (job, report) = context.submitted_job()?;
    if !job.wants_to_run() || job.kind.is_batch() {
        return None;
    }
    for data in context.state.data_of(job).filter(|it| it.is_needed_by(job)) {
        let Some(place) = DataPlace::of(context.state.host_placement(), job, data) else {
            continue;
        };
        let mut own = context.index.allocations_of(&job.key).iter();
        let stays =
            own.any(|it| it.is_placed() && it.group_name == data.group && it.index() == data.index);
        let home = context.state.host_volumes.get(&data.home.volume);
        if stays || home.is_some_and(|it| place.refusal(it, None).is_none()) {
            continue;
        }
        if let Some(other) = place
            .other_copies()
            .find(|it| place.refusal(it, None).is_none())
        {
            let text = "Job {} could not be placed at its data in {}, and would start without it, as on {}.";
            let summary = say!(text, &report.this, data.home.describe(), other.describe());
            let advice = say!(
                "Let the job run on {}, and see that the node takes work. Or copy the data first.",
                &data.home.node
            );
            let finding = RULE.finding(
                Severity::Critical,
                &report.this,
                context.index.clock.now,
                summary,
            );
            return Some(
                finding
                    .related([&data.home.volume])
                    .remedies([Remedy::advice(advice)]),
            );
        }
    }
    None
}

fn finding(context: &Context, job: &Ref) -> Option<Finding> {
    let moves = context.state.left_behind(job);
    let began = moves.iter().map(|(_, new)| new.since).min()?;
    let since = context.since(RULE.code, job, Some(began));
    let text = if moves.iter().all(|(old, _)| context.index.is_deleted(old)) {
        "Job {} has started on {}. Its data was in {}, which has been deleted since."
    } else {
        "Job {} has started on {}, and its data is still in {}."
    };
    let summary = say!(
        text,
        job,
        Sentence::list(
            moves
                .iter()
                .map(|(_, new)| say!("{} on {}", &new.volume, &new.node))
        ),
        Sentence::list(moves.iter().map(|(old, _)| old.describe()))
    );
    let mut finding = RULE.finding(Severity::Critical, job, since, summary);
    for (old, new) in &moves {
        finding = finding
            .evidence(evidence(context, job, old, new))
            .remedies(way_back(context, job, old, new));
    }
    let text = "If the new copy is the right one, because you have copied the data or need none of it, say so.";
    Some(finding.remedies([Remedy::action(text, Action::AcceptNewCopy, job)]))
}

fn evidence(context: &Context, job: &Ref, old: &DataCopy, new: &DataCopy) -> Vec<Evidence> {
    let allocation = |copy: &DataCopy| Ref::allocation(&job.key().namespace, &copy.allocation);
    let wrote = say!(
        "Allocation {} wrote to {}.",
        allocation(old),
        old.describe()
    );
    let started = say!(
        "Allocation {} got {}. Nomad copies nothing between host volumes.",
        allocation(new),
        new.describe()
    );
    let mut evidence = vec![
        Evidence::new(wrote)
            .at(old.since)
            .about([&old.volume, &old.node]),
        Evidence::new(started)
            .at(new.since)
            .about([&new.volume, &new.node]),
    ];
    let has_probe = |copy: &DataCopy| context.index.hosts.get(&copy.node).is_some();
    if old.path.is_some() && old.path == new.path && !(has_probe(old) && has_probe(new)) {
        let text = "Nothing shows that the two paths are one network file system. A probe on each node would.";
        evidence.push(Evidence::new(text.into()));
    }
    evidence
}

fn way_back(context: &Context, job: &Ref, old: &DataCopy, new: &DataCopy) -> Vec<Remedy> {
    let mut steps = Vec::new();
    if context.index.is_deleted(old) {
        return steps;
    }
    let Some(node) = context.index.node(&old.node) else {
        let text =
            "Nomad no longer has {}. Bring that host back, or stop {} and copy its files to {}.";
        return vec![Remedy::advice(say!(text, &old.node, job, new.describe()))];
    };
    if old.node == new.node {
        let text =
            "Make the name {} on {} lead to the old folder again, and replace the allocation.";
        return vec![Remedy::advice(say!(text, &old.volume.name, &old.node))];
    }
    if !node.is_ready() {
        steps.push(bring_back(&old.node));
    }
    if !node.eligible {
        let text = say!("Let {} take work again.", &old.node);
        steps.push(Remedy::action(text, Action::EnableNode, &old.node));
    }
    let claims = context.state.host_volumes.get(&new.volume).into_iter();
    for claim in claims
        .flat_map(|it| &it.sticky_claims)
        .filter(|it| it.job == *job)
    {
        let text = say!(
            "Release the sticky claim that ties {} to the new copy on {}.",
            job,
            &new.node
        );
        let command = format!(
            "csiwatch fix {} --namespace {} {}",
            Action::ReleaseStickyClaim,
            shell::quote(&job.key().namespace),
            shell::quote(&claim.id)
        );
        steps.push(Remedy::command(text, command).with_target(&new.volume));
    }
    let group = context
        .index
        .allocation(&new.allocation)
        .and_then(|alloc| context.job_facts(job)?.group(&alloc.group_name));
    steps.push(pin_to(job, group, old));
    let text = "Or stop {}, copy the files from {} to {}, and start it again.";
    steps.push(Remedy::advice(say!(text, job, &old.node, &new.node)));
    steps
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    fn outline(scene: &Scene) -> String {
        describe_findings(scene, Code::DataLeftBehind)
    }

    #[test]
    fn it_is_raised_when_a_writer_starts_on_another_volume_of_the_name() {
        cases!(s = Scene::with_host_volumes(), outline(&s);
            "its first start": () => "",
            "drained": s.drained("n0", 50).move_to("a0", "n1") => "critical pg | started on data on n1 | still in data on n0 (/srv/data) | steps [enable-node, job run, advice, accept-new-copy]",
            "lost": s.seen(90).crash("n0", 50).replace("a0", "n1") => "critical pg | steps [node status, job run, advice, accept-new-copy]",
            "replaced in place": s.move_to("a0", "n0") => "",
            "placed, and not started": s.move_to("a0", "n1").wait("a1", 5) => "",
            "it never ran on the first node": s.with(|s| s.alloc("a0").events.clear()).event("a0", "Driver Failure", 60).fail("a0", 60).replace("a0", "n1") => "",
            "signals have pushed its start out of Nomad's events": s.with(|s| s.alloc("a0").events.clear()).with(|s| (0..10).for_each(|_| _ = s.event("a0", "Signaling", 60))).crash("n0", 50).replace("a0", "n1") => "critical pg",
            "it only reads": s.ask_host("pg", |it| it.read_only = true).move_to("a0", "n1") => "",
            "its tasks only read": s.ask_host("pg", |it| it.is_mounted_read_only = true).move_to("a0", "n1") => "",
            "a system job": s.set_job_kind("pg", JobKind::System).move_to("a0", "n1") => "",
            "a socket": s.with(|s| s.node("n0").host_volumes[0].path = "/run/docker.sock".into()).move_to("a0", "n1") => "",
            "one network share": s.export("n0", "nas:/a").export("n1", "nas:/a").move_to("a0", "n1") => "",
            "two network shares": s.export("n0", "nas:/a").export("n1", "nas:/b").move_to("a0", "n1") => "critical pg",
            "a dynamic volume hides the static one": s.seen(90).dynamic("n0", "data").move_to("a0", "n0") => "critical pg | lead to the old folder",
            "its group was renamed": s.seen(90).with(|s| s.group("pg").name = "new".into()).move_to("a0", "n1") => "critical pg",
        );
    }

    #[test]
    fn it_outlasts_what_nomad_forgets() {
        cases!(s = Scene::with_host_volumes().seen(90), outline(&s);
            "the old allocation": s.move_to("a0", "n1").collect("a0") => "critical pg",
            "the old node": s.move_to("a0", "n1").collect("a0").facts.nodes.remove(&"n0".into()) => "critical pg | (/srv/data) | Nomad no longer has n0",
            "the job": s.exit("a0", 80).collect("a0").purge("pg").seen(70).host_job("pg", "data").and_place("pg", "n1").alloc("a1").name = "pg.main[0]".into() => "critical pg",
            "both allocations": s.move_to("a0", "n1").seen(40).exit("a1", 30).collect("a0").collect("a1") => "critical pg",
            "the old volume": s.make_sticky().with(|s| s.memory.data_homes.clear()).move_to("a0", "n1").seen(40).with(|s| s.node("n0").host_volumes.clear()).facts.dynamic_volumes.remove("dynamic-n0") => "critical pg | has been deleted since | steps [accept-new-copy]",
            "all but a sticky claim, before the first look": s.make_sticky().exit("a0", 80).collect("a0").with(|s| s.memory.data_homes.clear()).seen(70).and_place("pg", "n1").alloc("a1").name = "pg.main[0]".into() => "critical pg | still in data on n0",
            "a list that is unread": s.move_to("a0", "n1").seen(40).hide(Source::Allocations) => "critical pg",
        );
    }

    #[test]
    fn it_ends_when_the_job_is_back_or_the_copy_is_accepted() {
        cases!(s = Scene::with_host_volumes().move_to("a0", "n1").seen(40), outline(&s);
            "restarted there": s.move_to("a1", "n1") => "critical pg",
            "stopped": s.stop_job("pg").exit("a1", 5) => "critical pg",
            "back": s.move_to("a1", "n0") => "",
            "accepted": s.accept("pg") => "",
            "accepted, and the memory is new": s.accept("pg").memory.data_homes.clear() => "",
            "probes show one share after all": s.collect("a0").export("n0", "nas:/a").export("n1", "nas:/a") => "",
            "accepted, and moved on": s.accept("pg").seen(30).move_to("a1", "n0") => "critical pg | still in data on n1",
        );
    }

    #[test]
    fn a_larger_group_leaves_data_only_where_none_of_it_runs() {
        let mut scene = Scene::with_host_volumes();
        scene
            .offer("n2", "data")
            .scale("pg", 2)
            .and_place("pg", "n1")
            .seen(90);
        cases!(s = scene, outline(&s);
            "each at its own": () => "",
            "traded": s.move_to("a0", "n1").move_to("a1", "n0") => "",
            "half way through that": s.move_to("a0", "n1") => "critical pg | still in data on n0 (/srv/data).",
            "shifted": s.move_to("a0", "n2").move_to("a1", "n0") => "critical pg | still in data on n1 (/srv/data).",
        );
    }

    #[test]
    fn a_sibling_that_stays_does_not_stand_in_for_one_that_moves() {
        let mut scene = Scene::with_host_volumes();
        scene.scale("pg", 2).and_place("pg", "n0").seen(90);
        cases!(s = scene, outline(&s);
            "one moves": s.move_to("a0", "n1") => "critical pg",
            "scaled down, and the other moves": s.exit("a1", 80).scale("pg", 1).seen(70).move_to("a0", "n1") => "critical pg",
            "both go and come back": s.move_to("a0", "n1").seen(40).move_to("a1", "n1").seen(30).move_to("a2", "n0").move_to("a3", "n0") => "",
        );
    }

    #[test]
    fn its_card_never_suggests_giving_the_data_up() {
        let suggested = |scene: &Scene| {
            let view = scene.view(&Access::Everything);
            let finding = view
                .findings
                .iter()
                .find(|it| it.code == Code::DataLeftBehind)
                .unwrap();
            crate::view::next_step(&view, finding).map(|(action, _)| action)
        };
        let mut scene = Scene::with_host_volumes();
        assert_eq!(suggested(scene.move_to("a0", "n1")), None);
        assert_eq!(suggested(scene.drained("n0", 50)), Some(Action::EnableNode));
    }

    #[test]
    fn a_canary_counts_while_it_runs() {
        cases!(s = Scene::with_host_volumes().replace("a0", "n1").seen(40), outline(&s);
            "beside the old one": () => "critical pg",
            "failed": s.event("a1", "Started", 30).fail("a1", 20) => "",
            "failed, and then the job is stopped": s.event("a1", "Started", 30).fail("a1", 20).seen(15).exit("a0", 10) => "",
            "accepted, and then it fails": s.accept("pg").seen(30).event("a1", "Started", 30).fail("a1", 20) => "critical pg | started on data on n0",
            "promoted": s.exit("a0", 20) => "critical pg",
        );
    }
}
