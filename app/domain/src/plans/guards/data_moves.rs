//! The guard for host volumes. No call touches one, but many have Nomad place a job, and Nomad takes
//! any volume of the right name. A plan that could start a job away from its data asks first.

use std::collections::{BTreeMap, BTreeSet};

use super::effects::Placements;
use crate::facts::{Job, StickyClaim};
use crate::names::Ref;
use crate::plans::plan::Plan;
use crate::report::Report;
use crate::state::{DataPlace, HostVolumeReport, Refusal, unplaced};
use crate::text::Sentence;

/// One name can be on every node, and the first few make the point.
const MOST_NAMED: usize = 3;
const ONCE_COLLECTED: &str =
    " once Nomad has collected its allocation, which ends its sticky claim";

/// For each job and each volume with its data, the line that says where the job could go instead.
type Moves = BTreeMap<(Ref, Ref), Sentence>;

/// Why Nomad has an allocation to place.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Empty,
    /// The call stops the allocation that is there.
    Stopped,
}

pub fn check_plan(plan: &mut Plan, report: &Report, calls: &[&Placements]) {
    let mut moves = Moves::new();
    for placements in calls {
        if let Some(claim) = placements.dropped_claim {
            add_dropped_claim(plan, report, claim, &mut moves);
        }
        for job in jobs_placed(report, placements) {
            // Without a memory, a job that Nomad shows no trace of may have data anywhere.
            plan.touches_disks |= is_unfollowed_writer(report, job);
            if report.data_of(job).next().is_none() {
                continue;
            }
            let slots = slots_to_fill(report, job, placements);
            for data in report.data_of(job) {
                if let Some(place) = DataPlace::of(report.host_placement(), job, data)
                    && let Some(slot) = slots.get(&(data.group.as_str(), data.index))
                {
                    add_move(report, place, *slot, placements, &mut moves);
                }
            }
        }
    }
    if moves.is_empty() {
        return;
    }
    let mut text =
        say!("I accept that this data stays where it is, and that its job may start without it.");
    for ((job, volume), line) in moves {
        plan.require_access_to(&job);
        plan.premises
            .insert(format!("data of {} in {}", job.stored_key(), volume.id));
        text = text.then("\n").then(line);
    }
    plan.ask("data-stays-behind", text);
}

fn jobs_placed<'a>(report: &'a Report, placements: &Placements) -> Vec<&'a Job> {
    let placed = placements.jobs.iter().chain(&placements.retried);
    let mut keys: BTreeSet<_> = placed.map(Ref::key).collect();
    if placements.opened.is_some() {
        keys.extend(report.data_homes.keys().cloned());
    }
    let jobs = keys.iter().filter_map(|key| report.facts.jobs.get(key));
    jobs.map(AsRef::as_ref)
        .filter(|job| job.wants_to_run())
        .collect()
}

fn is_unfollowed_writer(report: &Report, job: &Job) -> bool {
    let mut requests = job.groups().iter().flat_map(|group| &group.host_volumes);
    !job.kind.runs_per_node()
        && !report.data_homes.contains_key(&job.key)
        && requests.any(|it| it.writes() && report.host_placement().named(&it.id_for(0)).len() > 1)
}

/// The allocations of the job that Nomad may place after the call, by group and number.
fn slots_to_fill<'a>(
    report: &'a Report,
    job: &'a Job,
    placements: &'a Placements,
) -> BTreeMap<(&'a str, usize), Slot> {
    let this = Ref::job(&job.key);
    let own = report.jobs.get(&this).map_or(&[][..], |it| &it.allocations);
    let own = report.allocations.pick(own);
    let mut slots = BTreeMap::new();
    for group in job.groups() {
        for index in unplaced(job, group, &own) {
            slots.insert((group.name.as_str(), index), Slot::Empty);
        }
    }
    // An allocation of an earlier version runs on until Nomad can place its update.
    if placements.jobs.contains(&this) || placements.retried.contains(&this) {
        for alloc in own.iter().map(|it| &it.facts) {
            if alloc.is_placed() && !job.has_version(alloc.job_version) && !job.kind.is_batch() {
                slots.insert((alloc.group_name.as_str(), alloc.index()), Slot::Stopped);
            }
        }
    }
    for alloc in placements.stopped.iter().filter(|it| it.job == this) {
        // A drain waits for a batch job to finish, and starts it nowhere else.
        let is_awaited = placements.closed.is_some() && alloc.facts.job_kind.is_batch();
        if !is_awaited {
            slots.insert(
                (alloc.facts.group_name.as_str(), alloc.facts.index()),
                Slot::Stopped,
            );
        }
    }
    slots
}

fn add_move(
    report: &Report,
    place: DataPlace,
    slot: Slot,
    placements: &Placements,
    moves: &mut Moves,
) {
    let copy = place.data.latest();
    let job = Ref::job(&place.wanted.job.key);
    // When any node opens, Nomad tries a waiting job on all of them.
    let mut only_on = None;
    let mut condition = "";
    let mut is_tied = false;
    if place.has_sticky_claim() {
        let takes_work = report
            .facts
            .node(&copy.node)
            .is_some_and(|node| node.takes_work());
        let is_home_open = placements.opened.as_ref() == Some(&copy.node)
            || (takes_work && placements.closed.as_ref() != Some(&copy.node));
        let may_lapse = report.facts.cluster.may_let_sticky_claims_lapse();
        if is_home_open {
            // The scheduler strikes a claim off as soon as it has looked at the claimed node. Any node
            // that it looks at next will do too, and the best score wins.
            condition = " despite its sticky claim, if Nomad scores that node higher";
        } else if may_lapse && slot == Slot::Stopped {
            condition = ONCE_COLLECTED;
        } else if may_lapse && placements.opened.is_some() {
            // The claim holds for now, so this call adds only the node that it opens.
            only_on = placements.opened.as_ref();
            condition = ONCE_COLLECTED;
        } else {
            is_tied = true;
        }
    }
    let can_get = |volume: &&HostVolumeReport| {
        let refusal = place.refusal(volume, placements.opened.as_ref());
        let is_opened_to_it =
            !is_tied && only_on.is_none_or(|node| volume.node.as_ref() == Some(node));
        let may_fit = match refusal {
            None | Some(Refusal::ClaimedElsewhere) => true,
            // The call may stop the job that has taken the volume.
            Some(Refusal::Taken(_)) => placements.retried.contains(&job),
            Some(_) => false,
        };
        volume.node != placements.closed && (is_opened_to_it || place.is_claimed(volume)) && may_fit
    };
    let others = place
        .other_copies()
        .filter(can_get)
        .filter_map(|it| it.node.as_ref());
    let nodes: Vec<_> = others.take(MOST_NAMED).collect();
    if !nodes.is_empty() {
        let text = "{} has its data in {}. It could start on the volume of that name on {}{}.";
        let line = say!(text, &job, copy.describe(), Sentence::all(nodes), condition);
        moves.entry((job, copy.volume.clone())).or_insert(line);
    }
}

/// The claim was all that tied the job to its data, whether or not it has anywhere else to go yet.
fn add_dropped_claim(plan: &mut Plan, report: &Report, claim: &StickyClaim, moves: &mut Moves) {
    let job = Ref::job(&claim.job);
    let id = Ref::dynamic_volume(
        &claim.volume,
        &claim.volume_name,
        Some(&claim.job.namespace),
    );
    let volume = report.host_volumes.get(&id);
    let place = volume.map_or_else(|| Sentence::from(&id), HostVolumeReport::describe);
    let line = say!(
        "What {} has written to {} stays there. Nothing will tie it to that volume.",
        &job,
        place
    );
    for writer in volume
        .iter()
        .flat_map(|it| it.disk.doubts())
        .filter(|it| it.is_of(&job))
    {
        let text =
            "Nobody saw {} stop. If its host is up, the job then runs twice, each on its own copy.";
        plan.warn("may-still-run", say!(text, writer.describe()));
    }
    moves.insert((job, id), line);
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_drain_asks_before_it_moves_a_writer_off_its_data() {
        cases!(s = Scene::with_host_volumes(), s.planned(&drain("n0"));
            "another node has the name": () => "allowed, asks data-stays-behind | pg has its data in data on n0 (/srv/data). It could start on the volume of that name on n1.",
            "no other has": s.node("n1").host_volumes.clear() => "allowed, warns nowhere-to-go | pg (allocation a0, with data)",
            "the other is drained": s.drained("n1", 50) => "allowed, warns nowhere-to-go",
            "pinned": s.keep_off("pg", "n1") => "allowed, warns nowhere-to-go",
            "sticky": s.make_sticky() => "allowed, asks data-stays-behind, warns nowhere-to-go | once Nomad has collected",
            "another group of the job is on the other node": s.with(|s| s.group("pg").constraints.push(Constraint { operator: "distinct_hosts".into(), ..Constraint::default() })).and_place("pg", "n1").alloc("a1").group_name = "other".into() => "allowed, asks data-stays-behind",
            "sticky, where claims last": s.make_sticky().version("1.10.5") => "allowed, warns nowhere-to-go",
            "its claims are unread": s.make_sticky().hide(Source::StickyClaims) => "allowed, asks data-stays-behind",
            "it only reads": s.ask_host("pg", |it| it.read_only = true) => "allowed | moves to another node",
            "one network share": s.export("n0", "nas:/a").export("n1", "nas:/a") => "allowed",
            "a system job": s.set_job_kind("pg", JobKind::System) => "allowed",
            "a batch job": s.set_job_kind("pg", JobKind::Batch) => "allowed, warns batch-must-finish",
            "its allocation is unread": s.gap(Scope::Object(alloc("a0"))) => "unreadable",
        );
    }

    #[test]
    fn the_way_back_to_the_data_needs_no_word() {
        cases!(s = Scene::with_host_volumes().move_to("a0", "n1"), s.planned(&drain("n1"));
            "there is no other way": () => "allowed",
            "a third node has the name": s.offer("n2", "data") => "allowed, asks data-stays-behind | on n2.",
        );
    }

    #[test]
    fn every_action_that_places_the_job_asks() {
        let replace = Intent::new(Action::ReplaceAllocation, alloc("a0"));
        cases!(s = Scene::with_host_volumes(), s.planned(&replace);
            "free to move": () => "allowed, asks data-stays-behind",
            "pinned": s.keep_off("pg", "n1") => "allowed",
            "sticky": s.make_sticky() => "allowed, asks data-stays-behind | on n1 despite its sticky claim",
            "sticky, where claims last": s.make_sticky().version("1.10.5") => "allowed, asks data-stays-behind",
            "sticky and pinned": s.make_sticky().keep_off("pg", "n1") => "allowed",
            "sticky, and a second claim waits": s.make_sticky().and_place("pg", "n1").claim("second", "a1").exit("a1", 50) => "allowed, asks data-stays-behind | on n1 despite",
            "pinned to an ineligible node": s.keep_off("pg", "n1").make_ineligible("n0") => "allowed, warns must-move, warns nowhere-to-go",
        );
        let evaluate = Intent::new(Action::EvaluateJob, job("pg"));
        cases!(s = Scene::with_host_volumes().event("a0", "Started", 500).fail("a0", 99), s.planned(&evaluate);
            "free to move": () => "allowed, asks data-stays-behind",
            "pinned": s.keep_off("pg", "n1") => "allowed",
            "pinned to a drained node": s.keep_off("pg", "n1").drained("n0", 50) => "allowed, warns nowhere-to-go",
        );
        let mut waiting = Scene::with_host_volumes();
        waiting.exit("a0", 99).drained("n0", 99).drained("n1", 99);
        cases!(s = waiting, s.planned(&enable("n1", false)); "the other node opens": () => "allowed, asks data-stays-behind");
        cases!(s = waiting, s.planned(&enable("n0", false)); "its own node opens": () => "allowed");
        waiting.node("n1").eligible = true;
        cases!(s = waiting, s.planned(&enable("n0", false));
            "which has Nomad try a node that was open already": () => "allowed, asks data-stays-behind | on n1.",
        );
        let mut tied = Scene::with_host_volumes();
        tied.make_sticky().exit("a0", 99).drained("n0", 99);
        cases!(s = tied, s.planned(&enable("n0", false));
            "its own node opens, which frees it from its claim": () => "allowed, asks data-stays-behind | on n1 despite",
            "its claim has lapsed": s.seen(90).collect("a0") => "allowed, asks data-stays-behind | on n1.",
            "no other is open": s.drained("n1", 99) => "allowed",
        );
        tied.offer("n2", "other").drained("n2", 99);
        cases!(s = tied, s.planned(&enable("n2", false));
            "a node without the name opens": () => "allowed",
            "and a second claim waits on an open node": s.and_place("pg", "n1").claim("second", "a1").exit("a1", 50) => "allowed, asks data-stays-behind | on n1",
            "and the claim has lapsed": s.seen(90).collect("a0") => "allowed, asks data-stays-behind | on n1.",
        );
    }

    #[test]
    fn a_blocked_job_is_tried_again_when_any_allocation_ends() {
        let mut scene = Scene::with_host_volumes();
        scene.exit("a0", 99).drained("n0", 99).refuse("pg", "", 98);
        scene.offer("n1", "logs").host_job("web", "logs");
        scene.and_place("web", "n1");
        let replace = Intent::new(Action::ReplaceAllocation, alloc("a1"));
        cases!(s = scene, s.planned(&replace);
            "the stop makes room beside another volume of its name": () => "allowed, asks data-stays-behind | pg has its data in data on n0 | on n1.",
            "it is pinned": s.keep_off("pg", "n1") => "allowed",
            "Nomad has given it up": s.facts.evaluations.clear() => "allowed",
        );
        cases!(s = scene, s.planned(&Intent::new(Action::StopJob, job("web")));
            "a whole job stops": () => "allowed, asks data-stays-behind | on n1.",
        );
        cases!(s = scene, s.planned(&Intent::new(Action::StopJob, job("pg"))); "the blocked job stops": () => "allowed");
        cases!(s = scene, s.planned(&drain("n1"));
            "the drain closes the only other volume": () => "allowed, warns nowhere-to-go",
            "a third node has the name": s.offer("n2", "data") => "allowed, asks data-stays-behind, warns nowhere-to-go | on n2.",
        );
    }

    #[test]
    fn a_blocked_update_moves_a_job_that_still_runs_at_its_data() {
        cases!(s = Scene::with_host_volumes().make_ineligible("n1"), s.planned(&enable("n1", false));
            "no update": () => "allowed",
            "an update waits": s.refuse("pg", "", 50).spec("pg").version = 1 => "allowed, asks data-stays-behind",
        );
    }

    #[test]
    fn stopping_the_only_writer_of_a_volume_frees_it_for_a_blocked_job() {
        let mut scene = Scene::with_host_volumes();
        let sole_writer = AccessMode::Other("single-node-single-writer".into());
        scene
            .dynamic("n0", "data")
            .dynamic("n1", "data")
            .ask_host("pg", |it| it.access_mode = sole_writer);
        scene.exit("a0", 99).drained("n0", 99).refuse_host("pg", 98);
        scene.host_job("web", "data").and_place("web", "n1");
        let stop = Intent::new(Action::StopJob, job("web"));
        assert_eq!(
            head(&scene.planned(&stop)),
            "allowed, asks data-stays-behind"
        );
    }

    #[test]
    fn a_sticky_claim_tells_of_data_that_csiwatch_never_saw_written() {
        let mut scene = Scene::with_host_volumes();
        scene.make_sticky().exit("a0", 99).collect("a0");
        scene.drained("n0", 99).drained("n1", 99);
        cases!(s = scene, s.planned(&enable("n1", false));
            "another node opens": () => "allowed, asks data-stays-behind | pg has its data in data on n0 | on n1.",
            "the job no longer writes": s.ask_host("pg", |it| it.read_only = true) => "allowed",
            "the volume was deleted": s.facts.dynamic_volumes.remove("dynamic-n0") => "allowed",
        );
        cases!(s = scene, s.planned(&enable("n0", false)); "its own node opens": () => "allowed");
    }

    #[test]
    fn a_purge_says_that_it_drops_sticky_claims() {
        let purge = Intent::new(Action::PurgeJob, job("pg"));
        cases!(s = Scene::with_host_volumes().exit("a0", 50).stop_job("pg"), s.planned(&purge);
            "none": () => "allowed",
            "sticky": s.make_sticky() => "allowed, warns drops-sticky-claims",
        );
    }

    #[test]
    fn nobody_gives_up_data_that_they_cannot_see() {
        let mut scene = Scene::with_host_volumes();
        scene.host_job(COVERT, "data").and_place(COVERT, "n0");
        assert_eq!(
            head(&scene.planned_by(&default_only(), &drain("n0"))),
            "hidden-risk"
        );
    }
}
