//! The one guard for disks. It holds each call's effects against the disks' writers: in the planner
//! for every step, and in the runner again, on a fresh read, just before each call. No action has a
//! check of its own for writers.

use super::effects::{Effects, Loss, Start};
use super::{data_moves, reaper, rewrite};
use crate::facts::Gap;
use crate::names::Ref;
use crate::plans::blocker::Blocker;
use crate::plans::plan::Plan;
use crate::plans::steps::{Call, Goal, Step};
use crate::report::Report;
use crate::state::{DiskUser, WaitingWriter};
use crate::table::HashSet;
use crate::text::Sentence;

/// The planner's check. For every call in the plan, it blocks the plan or asks the operator to
/// vouch for writers in doubt.
pub fn check_plan(plan: &mut Plan, report: &Report) {
    if plan.has_enough_blockers() {
        return;
    }
    let steps = std::mem::take(&mut plan.steps);
    let all_effects: Vec<_> = steps.iter().map(|step| effects_of(step, report)).collect();
    let in_doubt: Vec<_> = all_effects.iter().flat_map(users_to_vouch_for).collect();
    // The operator vouches before the first step, so their word holds for every call.
    let mut earlier = EarlierSteps::default();
    earlier
        .vouched
        .extend(in_doubt.iter().filter_map(|user| user.vouch_target()));
    for (step, effects) in steps.iter().zip(&all_effects) {
        if let Some(call) = &step.work.call {
            plan.touches_disks |= effects.touches_disks;
            let most = if plan.first_blocker_only {
                1
            } else {
                usize::MAX
            };
            plan.block_all(blockers(report, call, effects, &earlier, most));
        }
        earlier.add_goal_of(step);
    }
    plan.steps = steps;
    if !plan.first_blocker_only && all_effects.iter().any(|effects| effects.wakes_reaper) {
        reaper::list_what_it_frees(plan, report);
    }
    if !in_doubt.is_empty() {
        ask_to_vouch_for(plan, report, &in_doubt);
    }
    let placements: Vec<_> = all_effects
        .iter()
        .map(|effects| &effects.placements)
        .collect();
    data_moves::check_plan(plan, report, &placements);
}

/// The runner's check: why the call must not be made now, or `None` if it may. By now, the writers
/// that the operator vouched for are no writers any more, so any writer that is still in doubt is
/// an objection.
pub fn objection(report: &Report, call: &Call) -> Option<Sentence> {
    let effects = Effects::of(call, report);
    if report.stale && effects.touches_disks {
        return Some("Nomad cannot be read.".into());
    }
    let blockers = blockers(report, call, &effects, &EarlierSteps::default(), 1);
    if let Some(blocker) = blockers.into_iter().next() {
        return Some(blocker.explain(&call.object()).text);
    }
    users_to_vouch_for(&effects)
        .next()
        .map(DiskUser::still_there)
}

/// What the steps of a plan before a call will have made sure of by the time of that call.
#[derive(Default)]
pub struct EarlierSteps<'a> {
    /// The writers in doubt that the operator is asked to vouch for.
    vouched: HashSet<&'a Ref>,
    /// The allocations whose exit a step waits for, and the nodes that a step waits to see empty.
    awaited: HashSet<Ref>,
}

impl<'a> EarlierSteps<'a> {
    pub fn of(steps: &[Step], report: &'a Report) -> Self {
        let mut earlier = Self::default();
        for step in steps {
            let effects = effects_of(step, report);
            earlier
                .vouched
                .extend(users_to_vouch_for(&effects).filter_map(DiskUser::vouch_target));
            earlier.add_goal_of(step);
        }
        earlier
    }

    /// Steps that do nothing but wait for these allocations to exit.
    pub fn awaiting(allocations: &[Ref]) -> Self {
        Self {
            awaited: allocations.iter().cloned().collect(),
            ..Self::default()
        }
    }

    /// Whether a further step with this call would have no blocker.
    pub fn allow(&self, report: &Report, call: &Call) -> bool {
        blockers(report, call, &Effects::of(call, report), self, 1).is_empty()
    }

    fn add_goal_of(&mut self, step: &Step) {
        match &step.work.goal {
            Some(Goal::AllocationsEnded(allocations) | Goal::HoldersReleased(allocations)) => {
                self.awaited.extend(allocations.iter().cloned());
            }
            Some(Goal::NodeClear { node, .. }) => {
                self.awaited.insert(node.clone());
            }
            _ => {}
        }
    }

    /// Whether the user's task will have exited, because an earlier step waits for that or the call
    /// itself ends it first. Only a task that Nomad has as running can be stopped and seen to exit.
    fn will_have_exited(
        &self,
        report: &Report,
        user: &DiskUser,
        call_ends_first: impl Fn(&Ref) -> bool,
    ) -> bool {
        let Some(alloc) = user
            .allocation
            .as_ref()
            .and_then(|id| report.allocations.get(id))
        else {
            return false;
        };
        let is_awaited = |object: &Ref| self.awaited.contains(object) || call_ends_first(object);
        user.is_running()
            && !alloc.phase.has_ended()
            && (is_awaited(&alloc.this) || is_awaited(&alloc.node))
    }

    fn is_vouched_for(&self, user: &DiskUser) -> bool {
        user.can_be_vouched_for()
            && user
                .vouch_target()
                .is_some_and(|id| self.vouched.contains(id))
    }
}

fn effects_of<'a>(step: &Step, report: &'a Report) -> Effects<'a> {
    match &step.work.call {
        Some(call) => Effects::of(call, report),
        None => Effects::default(),
    }
}

/// The users in doubt whose disk or record the call takes, and for whom a person's word will do.
fn users_to_vouch_for<'a>(effects: &Effects<'a>) -> impl Iterator<Item = &'a DiskUser> {
    effects
        .losses
        .iter()
        .map(|(user, _)| *user)
        .filter(|user| user.can_be_vouched_for())
}

fn ask_to_vouch_for(plan: &mut Plan, report: &Report, in_doubt: &[&DiskUser]) {
    if !plan.first_blocker_only {
        for node in Ref::by_name(in_doubt.iter().filter_map(|user| user.node.as_ref())) {
            let saw = "nothing of a writer in doubt, but cannot tell that the kernel has released its disk";
            plan.cite_probe(report, node, saw.into());
        }
    }
    let writers = in_doubt
        .iter()
        .filter_map(|user| user.identity().zip(user.volume.clone()));
    plan.ask_whether_stopped(writers.collect());
}

/// Every reason against the call: what cannot be known, who would lose a disk, and who would get a
/// second writer. A user's blocker is costly to word, so none is added once there are `most`.
fn blockers<'a>(
    report: &'a Report,
    call: &Call,
    effects: &Effects<'a>,
    earlier: &EarlierSteps,
    most: usize,
) -> Vec<Blocker<'a>> {
    let mut blockers = Vec::new();
    if effects.touches_disks {
        blockers.extend(unknowns(report, call, effects));
    } else if let Some(node) = &effects.placements.opened {
        // A gap can hide the very writer that waits for this node.
        let gaps = report.gaps_affecting(node);
        blockers.extend(gaps.map(|gap| Blocker::Unreadable(gap.sentence())));
    }
    if let Some(volume) = effects.rewrites {
        blockers.extend(rewrite::blockers(report, volume));
    }
    // One blocker for each user is enough.
    let mut named: HashSet<*const DiskUser> = HashSet::default();
    for (user, loss) in harmful_losses(report, effects, earlier) {
        if blockers.len() < most && named.insert(user) {
            blockers.push(blocker_for_loss(report, user, loss));
        }
    }
    for start in effects.starts.iter().filter(|start| start.one_writer) {
        for writer in &start.disk.writers {
            if blockers.len() < most
                && would_run_beside(report, writer, start, effects, earlier)
                && named.insert(writer)
            {
                blockers.push(blocker_for_start(report, writer, start, effects));
            }
        }
    }
    if let Some(other) = second_new_writer(effects) {
        blockers.push(Blocker::TwoWouldStart { other });
    }
    blockers
}

/// Whatever could hide a writer blocks the call, just as a writer would.
fn unknowns<'a>(report: &'a Report, call: &Call, effects: &Effects) -> Vec<Blocker<'a>> {
    let object = call.object();
    let mut gaps: Vec<&Gap> = report.gaps_affecting(&object).collect();
    for start in &effects.starts {
        if start.one_writer && start.disk.has_unread_claims {
            for volume in &start.disk.volumes {
                gaps.extend(report.gaps_affecting(volume));
            }
        }
    }
    if effects.wakes_reaper {
        gaps.extend(reaper::gaps_that_hide_claims(report));
    }
    let mut blockers: Vec<_> = gaps
        .iter()
        .map(|gap| Blocker::Unreadable(gap.sentence()))
        .collect();
    for plugin in report.forgotten_writers.keys() {
        blockers.push(Blocker::WritersForgotten { plugin });
    }
    blockers
}

/// The losses of users that will still be there at the time of the call, and for whom no person's
/// word will do.
fn harmful_losses<'a>(
    report: &Report,
    effects: &Effects<'a>,
    earlier: &EarlierSteps,
) -> Vec<(&'a DiskUser, Loss<'a>)> {
    let mut harmful = Vec::new();
    let mut nodes_losing_a_plugin = HashSet::default();
    for &(user, loss) in &effects.losses {
        if user.can_be_vouched_for()
            || earlier.will_have_exited(report, user, |id| effects.ended.contains(id))
        {
            continue;
        }
        // A plugin can have thousands of users, and the first on each node says enough.
        if matches!(loss, Loss::PluginStops(_)) && !nodes_losing_a_plugin.insert(&user.node) {
            continue;
        }
        harmful.push((user, loss));
    }
    harmful
}

fn blocker_for_loss<'a>(report: &'a Report, user: &'a DiskUser, loss: Loss<'a>) -> Blocker<'a> {
    if user.is_known_only_to_a_probe() {
        return Blocker::in_use(report, user);
    }
    match (loss, report.claim_of(user)) {
        (Loss::Reaped, Some((volume, claim))) => Blocker::ReaperWouldUnmount { volume, claim },
        (Loss::Detached(volume), _) => Blocker::DetachWouldCutOff { volume, user },
        (Loss::PluginStops(plugin), Some((volume, claim))) => Blocker::LastInstance {
            plugin,
            volume: &volume.this,
            claim,
        },
        (Loss::InstanceReplaced, _) if user.is_running() => Blocker::MountsMayDie { user },
        _ => Blocker::in_use(report, user),
    }
}

/// Whether `writer` may still have the disk when the new writer starts.
fn would_run_beside(
    report: &Report,
    writer: &DiskUser,
    start: &Start,
    effects: &Effects,
    earlier: &EarlierSteps,
) -> bool {
    let is_replaced = |allocation: &Ref| start.replaces == Some(allocation);
    if earlier.will_have_exited(report, writer, is_replaced) || earlier.is_vouched_for(writer) {
        return false;
    }
    // csiwatch never asks for a start that only another writer's claim holds back.
    start.is_asked_for || !claim_holds_back(report, writer, start, effects)
}

/// Whether the writer's claim makes Nomad hold the new writer back for as long as the old one may
/// be there.
fn claim_holds_back(report: &Report, writer: &DiskUser, start: &Start, effects: &Effects) -> bool {
    let Some((volume, claim)) = report.claim_of(writer) else {
        return false;
    };
    // Nomad's scheduler overlooks a dead claim of the same job. It places the new allocation, which
    // starts when the reaper next runs.
    let may_be_same_job = start
        .waiting
        .is_none_or(|waiting| claim.job.as_ref() == Some(&waiting.job));
    let is_overlooked = claim.state.is_dead() && claim.holder_exists && may_be_same_job;
    volume.this == start.volume
        && volume.is_barred_by(claim)
        && !effects.freed.contains(&claim.allocation)
        && !is_overlooked
}

fn blocker_for_start<'a>(
    report: &'a Report,
    writer: &'a DiskUser,
    start: &Start<'a>,
    effects: &Effects,
) -> Blocker<'a> {
    // The operator has not asked for this job, and so must be told which one it is.
    if let Some(other) = start.waiting.filter(|it| effects.woken.contains(&it.job)) {
        return Blocker::TwoWouldStart { other };
    }
    if !writer.is_running() && !writer.is_left_mounted {
        let volume = start.volume.clone();
        return Blocker::WriterInDoubt { volume, writer };
    }
    match report.claim_of(writer) {
        Some((other, claim)) if other.this != start.volume && claim.is_seen_running() => {
            Blocker::DiskClaimed {
                volume: &other.this,
            }
        }
        _ => Blocker::in_use(report, writer),
    }
}

/// One of two new writers that Nomad would both let onto a disk that allows one.
fn second_new_writer<'a>(effects: &Effects<'a>) -> Option<&'a WaitingWriter> {
    effects
        .starts
        .iter()
        .filter(|start| start.one_writer)
        .find_map(|start| rival_of(start, effects))
        .or(effects.rival)
}

/// Another writer that starts together with `start`, and that Nomad would not keep off the disk.
/// Nomad keeps two writers apart only if they use the same volume ID and neither asks for a mode
/// with many writers.
fn rival_of<'a>(start: &Start<'a>, effects: &Effects<'a>) -> Option<&'a WaitingWriter> {
    let asks_to_share = start.waiting.is_some_and(|own| own.asks_to_share);
    if let Some(own) = start.waiting
        && asks_to_share
        && own.count > 1
    {
        return Some(own);
    }
    start.disk.waiting.iter().find(|other| {
        let admits_both = other.volume != start.volume || other.asks_to_share || asks_to_share;
        !start.is_of(other) && admits_both && will_start(other, effects)
    })
}

/// Whether the waiting writer is placed already, or the call starts it.
fn will_start(waiting: &WaitingWriter, effects: &Effects) -> bool {
    waiting.pending.is_some() || effects.starts.iter().any(|start| start.is_of(waiting))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn nothing_takes_a_disk_or_drops_its_record_under_a_doubt_unasked() {
        let lost = Scene::with_lost_writer();
        let gone = lost.clone().deregister("db").clone();
        let spec = |id: &str| VolumeSpec {
            key: key(id),
            ..lost.facts.volumes[&key("db")].spec.clone()
        };
        let outline = |s: &Scene| {
            let all = [
                Intent::new(Action::ForceDeregisterVolume, volume("db")),
                Intent::new(Action::PurgeJob, job("db")),
                restore(saved(spec("copy"))),
            ];
            all.map(|intent| {
                head(&s.planned(&intent))
                    .replace(", warns secrets-lost", "")
                    .replace(", warns same-disk", "")
            })
            .join("; ")
        };
        cases!(s = lost, outline(&s);
            "in doubt": () => "allowed, asks holder-has-stopped; allowed, asks holder-has-stopped; writer-in-doubt",
            "after a second writer": s.and_place("db", "n1").seen(80).exit("a3", 70)
                => "allowed, asks holder-has-stopped; allowed, asks holder-has-stopped; writer-in-doubt",
            "many may write": s.share("db").memory.lost_writers[0].is_shared = true
                => "allowed, asks holder-has-stopped; allowed, asks holder-has-stopped; writer-in-doubt",
            "vouched for": s.vouch("a2", 5) => "allowed; allowed; allowed",
            "it runs again": s.status("n0", NodeStatus::Ready, 5).signal("a2", 5) => "still-runs; still-runs; still-runs",
        );
        cases!(s = gone, s.planned(&restore(saved(spec("db"))));
            "its own ID": () => "writer-in-doubt | [confirm-stopped db]",
            "without a memory": s.memory = Memory::default() => "writer-in-doubt",
        );
        cases!(s = Scene::usual().twin("twin"), s.planned(&Intent::new(Action::ForceDeregisterVolume, volume("twin")));
            "another ID is written": () => "claim-in-use",
            "where many may write": s.share("db").share("twin") => "allowed, warns secrets-lost",
        );
    }

    #[test]
    fn nothing_starts_a_writer_beside_one_that_was_purged_a_moment_ago() {
        let purged = Scene::usual()
            .job_asking_for("web", "db")
            .seen(9)
            .collect("a2")
            .purge("db")
            .release("a2")
            .clone();
        cases!(s = purged, s.planned(&Intent::new(Action::EvaluateJob, job("web")));
            "at once": () => "writer-in-doubt",
            "its node has unmounted, which the reaper may have asked for": s.unmount("n0", "db", 1) => "writer-in-doubt",
            "and has done so again": s.unmount("n0", "db", 2).unmount("n0", "db", 1) => "allowed",
            "the job only reads": s.group("web").volumes[0].read_only = true => "allowed",
        );
        cases!(s = purged.clone().and_place("web", "n1"), s.planned(&Intent::new(Action::ReplaceAllocation, alloc("a3")));
            "a replacement": () => "writer-in-doubt",
        );
        cases!(s = purged.clone().make_ineligible("n1"), s.planned(&enable("n1", false));
            "a node that the job could go to": () => "writer-in-doubt",
            "one that it could not": s.spec("web").datacenters = vec!["dc2".into()] => "allowed",
            "the job is unread": s.hide_spec("web") => "unreadable",
            "the volumes are unread": s.hide(Source::Volumes) => "unreadable",
            "the controller that the job waits for": s.keep_off("web", "n1").plugin_job("controller", JobKind::Service, Serves::Controller).and_place("controller", "n1").end("a3", 5) => "writer-in-doubt",
        );
        cases!(s = purged.clone().fail("a1", 5), s.planned(&Intent::new(Action::EvaluateJob, job("nodes")));
            "the plugin that the job waits for": () => "writer-in-doubt",
            "nobody waits": s.stop_job("web") => "allowed",
        );
        cases!(s = purged.clone().and_place("web", "n1"), s.planned(&Intent::new(Action::StopJob, job("web")));
            "a consumer can always be stopped": () => "allowed",
        );
    }

    #[test]
    fn a_sticky_claim_may_be_all_that_holds_a_second_writer_back() {
        let mut scene = Scene::with_lost_writer();
        scene
            .also_ask_host("db", "data")
            .dynamic("n0", "data")
            .dynamic("n1", "data");
        scene
            .ask_host("db", |it| it.sticky = true)
            .claim("c", "a2")
            .refuse_host("db", 80);
        let release = Intent::new(Action::ReleaseStickyClaim, job("db"));
        assert_eq!(head(&scene.planned(&release)), "writer-in-doubt");
    }

    #[test]
    fn replacing_any_consumer_can_have_the_reaper_cut_off_a_twin() {
        let mut scene = Scene::with_controller();
        scene
            .end("a2", 99)
            .stop_job("db")
            .twin("twin")
            .and_place("twin", "n0");
        let replace = Intent::new(Action::ReplaceAllocation, alloc("a5"));
        assert_eq!(
            head(&scene.writer("web", "n1").planned(&replace)),
            "detach-would-cut-off"
        );
    }

    #[test]
    fn whatever_has_a_job_evaluated_starts_all_that_it_lacks() {
        let mut scene = Scene::with_lost_writer();
        scene.stop_job("db").writer("web", "n1");
        let waiting = Group {
            name: "second".into(),
            ..scene.group("db").clone()
        };
        scene.spec("web").groups.push(waiting.into());
        for intent in [
            Intent::new(Action::ReplaceAllocation, alloc("a3")),
            drain("n1"),
        ] {
            cases!(s = scene, head(&s.planned(&intent)).split(',').next().unwrap();
                "its other group waits beside a doubt": () => "writer-in-doubt",
                "vouched for": s.vouch("a2", 5) => "allowed",
            );
        }
    }

    #[test]
    fn a_twin_whose_claims_cannot_be_read_hides_no_writer() {
        let outline = |s: &Scene| {
            let enable = head(&s.planned(&enable("n1", false)));
            format!(
                "{}; {}; {enable}",
                s.writers("twin"),
                s.health(&volume("twin"))
            )
        };
        cases!(s = Scene::usual().event("a2", "Started", 500).twin("twin").make_ineligible("n1").seen(99), outline(&s);
            "unread": s.hide_claims("db") => "a2 running; unknown; unreadable, still-runs",
        );
    }

    #[test]
    fn a_plugin_is_not_stopped_under_the_writer_of_a_former_volume() {
        cases!(s = Scene::usual().seen(99).signal("a2", 5).deregister("db"), s.planned(&Intent::new(Action::StopJob, job("nodes")));
            "it runs": () => "still-runs",
            "it has exited": s.end("a2", 1) => "allowed",
        );
    }

    #[test]
    fn a_restore_does_not_let_a_job_in_that_would_write_twice() {
        let mut scene = Scene::usual();
        let spec = scene.facts.volumes[&key("db")].spec.clone();
        scene.exit("a2", 99).deregister("db").group("db").count = 2;
        cases!(s = scene, s.planned(&restore(saved(spec.clone())));
            "Nomad admits one": () => "allowed",
            "it asks to share": s.group("db").volumes[0].access_mode = AccessMode::MultiNodeMultiWriter => "two-would-start",
        );
    }

    #[test]
    fn a_claim_that_is_taken_or_released_wakes_the_reaper_too() {
        let mut waiting = Scene::usual();
        waiting
            .writer("web", "n1")
            .seen(200)
            .crash("n0", 99)
            .replace("a2", "n1")
            .release("a4")
            .wait("a4", 99);
        cases!(s = waiting, s.planned(&Intent::new(Action::ReplaceAllocation, alloc("a3")));
            "a replacement waits for a lost writer's claim": () => "writer-in-doubt | second writer on db",
            "it was stopped": s.stop_job("db").end("a4", 5) => "allowed",
            "a controller detaches first": s.plugin_job("controller", JobKind::Service, Serves::Controller).and_place("controller", "n1") => "allowed",
        );
    }

    #[test]
    fn a_job_does_not_get_two_writers_by_asking_for_many() {
        let asks_to_share =
            |s: &mut Scene| s.group("db").volumes[0].access_mode = AccessMode::MultiNodeMultiWriter;
        cases!(s = Scene::usual().exit("a2", 99).with(asks_to_share), s.planned(&Intent::new(Action::EvaluateJob, job("db")));
            "one": () => "allowed",
            "two": s.scale("db", 2) => "two-would-start",
            "where many may write": s.scale("db", 2).share("db") => "allowed",
        );
    }

    #[test]
    fn the_runner_asks_again_before_each_call() {
        let call = plans::Call::Deregister {
            volume: volume("db"),
            force: true,
        };
        let outline = |s: &Scene| {
            plans::objection(&s.report(), &call)
                .map_or("passes".into(), |why| format!("objects | {why}"))
        };
        cases!(s = Scene::usual().lose("a2", 99).vouch("a2", 5).writer("web", "n1"), outline(&s);
            "as planned": () => "passes",
            "another has exited": s.end("a3", 99) => "passes",
            "another is lost": s.lose("a3", 1) => "objects | Nobody saw allocation a3",
            "it has come back": s.signal("a2", 2) => "objects | db is claimed by allocation a2",
            "unread": s.hide_claims("db") => "objects | cannot be read",
            "old facts": s.go_stale() => "objects | Nomad cannot be read",
        );
    }

    #[test]
    fn a_plan_without_a_dashboard_says_so_where_a_forgotten_writer_could_matter() {
        let asks = |intent: Intent| {
            let mut plan = Scene::usual()
                .writer("web", "n1")
                .exit("a3", 99)
                .unmount("n1", "web", 99)
                .plan(&intent);
            plan.ask_to_go_without_dashboard();
            joined(plan.acknowledgements.iter().map(|it| &it.code))
        };
        let touching = [
            Intent::new(Action::EvaluateJob, job("web")),
            Intent::new(Action::PurgeJob, job("web")),
            Intent::new(Action::ForceDeregisterVolume, volume("web")),
            Intent::new(Action::ReplaceAllocation, alloc("a2")),
            drain("n1"),
        ];
        assert_eq!(touching.map(asks), ["no-dashboard"; 5]);
        assert_eq!(asks(Intent::new(Action::StopJob, job("db"))), "");
    }

    #[test]
    fn a_lost_holder_is_judged_by_its_host() {
        let lost = Scene::usual().probe("n0", 1).crash("n0", 20).clone();
        cases!(s = lost, s.planned(&detach("db"));
            "a process": () => "still-mounted | process 102 (postgres) has db | use sudo kill -KILL 102 | [sudo kill -TERM 102]",
            "only a mount": s.end_on_host("a2") => "still-mounted | will not unmount it | [sudo umount /nomad/",
            "on a node that is back": s.end_on_host("a2").status("n0", NodeStatus::Ready, 5).and_place("nodes", "n0") => "allowed, asks holder-has-stopped",
            "a task keeps it": s.unmount_on_host("a2") => "still-mounted | process 102",
            "a new probe sees only the task": s.host("n0").mounts.clear() => "still-mounted | process 102 | kill -KILL 102",
            "nothing": s.clear_host("n0")
                => "allowed | At 2027-01-15 07:59:59 UTC the probe on n0 saw that the kernel has released db, and no process of allocation a2 | place db",
            "nothing, before the loss": s.clear_host("n0").report_again("n0", 21) => "allowed, asks holder-has-stopped, warns no-unmount",
            "nothing, and it never saw the mount": s.clear_host("n0").host("n0").former_mounts.clear()
                => "allowed, asks holder-has-stopped, warns no-unmount | cannot tell that the kernel has released",
            "the release of an earlier holder": s.with(|s| s.mount("a2").of.allocation = Some("earlier".into())).clear_host("n0")
                => "allowed, asks holder-has-stopped, warns no-unmount",
            "a process on its twin": s.with(|s| {
                let busy = s.facts.disks.hosts[&"n0".into()].clone();
                s.clear_host("n0").facts.disks.hosts.get_mut(&"n0".into()).unwrap().twins.push(busy);
            }) => "still-mounted | process 102",
            "nothing, beside a twin": s.clear_host("n0").twin_host("n0", 999) => "allowed, asks holder-has-stopped, warns no-unmount",
            "a copy that nothing uses": s.release_on_host("a2", Release::KeptIdle) => "still-mounted | process 77",
            "nothing, without root": s.clear_host("n0").host("n0").sees_processes = false => "allowed, asks holder-has-stopped, warns no-unmount",
            "a process, long ago": s.report_again("n0", 31) => "allowed, asks holder-has-stopped, warns no-unmount",
            "clean, and then silent": s.crash("n0", 99).clear_host("n0").report_again("n0", 50).seen(50) => "allowed, warns no-unmount",
            "nothing, of a folder or of a raw device": s.release_on_host("a2", Release::Unknown)
                => "allowed, asks holder-has-stopped, warns no-unmount",
            "it was never seen alive": s.collect("a2") => "still-mounted | on n0",
            "another volume's": s.exit("a2", 99).writer("web", "n1").end("a3", 99) => "no-dead-claim",
        );
        cases!(s = lost.clone().clear_host("n0"), joined(s.plan(&detach("db")).vouches_for);
            "the probe's word stands in for a person's": () => "",
            "but not if it looked before the loss": s.report_again("n0", 21) => "a2",
        );
        cases!(s = lost.clone().writer("web", "n1").end("a3", 99), s.planned(&detach("web"));
            "a detach anywhere": () => "still-mounted | has db",
        );
        for intent in [
            Intent::new(Action::ForceDeregisterVolume, volume("db")),
            Intent::new(Action::PurgeJob, job("db")),
        ] {
            cases!(s = lost, s.planned(&intent).replace(", warns secrets-lost, warns nothing-detached", "");
                "a process": () => "still-mounted",
                "only a mount": s.end_on_host("a2") => "still-mounted",
                "without its claim": s.release("a2") => "still-mounted",
                "nor a mount that a new probe knows of": s.release("a2").event("a2", "Started", 500).host("n0").mounts.clear() => "still-mounted | process 102",
                "nothing": s.clear_host("n0") => "allowed | the probe on n0 saw that the kernel has released db",
            );
        }
        cases!(s = Scene::usual().end("a2", 99).writer("covert", "n1").probe("n1", 1).crash("n1", 20), s.planned_by(&default_only(), &detach("db"));
            "hidden": () => "still-mounted | !covert | !postgres | !103",
        );
    }

    #[test]
    fn a_live_holder_on_the_same_node_is_not_mistaken_for_the_dead_one() {
        cases!(s = Scene::usual().share("db").and_place("db", "n0").end("a2", 99).probe("n0", 1), s.planned(&detach("db"));
            "beside it": () => "allowed",
        );
        let namesake = |s: &mut Scene| {
            s.writer("web", "n0")
                .probe("n0", 1)
                .exit("a3", 99)
                .alloc("a3")
                .job = Key::new("team", "db");
            s.mount("a3").of.volume = "db".into();
        };
        cases!(s = Scene::usual().end("a2", 99).with(namesake), s.planned(&detach("db"));
            "nor is a namesake's process": () => "allowed",
        );
    }

    #[test]
    fn nothing_is_started_or_restored_beside_a_mount_that_nobody_holds() {
        let left = Scene::usual()
            .probe("n0", 1)
            .fail("a2", 99)
            .release("a2")
            .clone();
        cases!(s = left, s.planned(&Intent::new(Action::EvaluateJob, job("db")));
            "a process": () => "still-mounted",
            "of many writers": s.share("db") => "allowed",
            "it only reads": s.mount("a2").writable = false => "allowed",
            "only the mount": s.end_on_host("a2") => "still-mounted | [sudo umount /nomad/",
            "nothing": s.clear_host("n0") => "allowed",
        );
        cases!(s = left.clone().twin("twin").and_place("twin", "n1").fail("a3", 99).release("a3"), s.planned(&Intent::new(Action::EvaluateJob, job("twin")));
            "under another ID": () => "still-mounted | has db",
        );
        cases!(s = Scene::usual().probe("n0", 1).release("a2"), s.planned(&Intent::new(Action::ReplaceAllocation, alloc("a2")));
            "its own, which ends first": () => "allowed, asks local-data",
        );
        cases!(s = left.clone().and_place("db", "n1").end("a3", 99), s.planned(&detach("db"));
            "another's dead claim": () => "still-mounted | on n0",
        );
        let spec = left.facts.volumes[&key("db")].spec.clone();
        cases!(s = left.clone().deregister("db"), s.planned(&restore(saved(spec.clone())));
            "a process": () => "still-mounted",
            "only the mount": s.end_on_host("a2") => "still-mounted",
            "nothing": s.clear_host("n0") => "allowed",
            "on a node that Nomad forgot": s.end_on_host("a2").facts.nodes.remove(&"n0".into()) => "still-mounted",
        );
        cases!(s = Scene::with_lost_writer().with(|s| _ = s.set("a2", Run, Running, 9).probe("n0", 1).lose("a2", 100)), s.planned(&Intent::new(Action::ConfirmStopped, volume("db")));
            "a person's word": () => "still-mounted | process 102",
        );
    }

    #[test]
    fn a_drain_goes_by_what_is_mounted() {
        let outline = |s: &Scene| {
            let reboot = s.view(&Access::Everything).reason_to_stay_up(&node("n0"));
            format!(
                "{} reboot: {}",
                s.planned(&drain("n0")),
                reboot.unwrap_or("yes".into())
            )
        };
        cases!(s = Scene::usual().probe("n0", 1), outline(&s);
            "claimed": () => "allowed | the probe on n0 saw db mounted | reboot: db is still claimed | !sees db",
            "an unmount failed, and it is gone": s.exit("a2", 99).unmount("n0", "db: busy", 90).clear_host("n0")
                => "allowed | saw no volume mounted | reboot: yes",
            "and the probe has stopped since": s.exit("a2", 999).clear_host("n0").report_again("n0", 500) => "allowed | !probe | reboot: yes",
            "a probe without root": s.exit("a2", 99).unmount("n0", "db: busy", 90).clear_host("n0").host("n0").sees_processes = false
                => "allowed, asks unmounted-by-hand | reboot: Unmounting db failed",
            "a new probe sees only the task": s.exit("a2", 99).unmount("n0", "db: busy", 90).host("n0").mounts.clear() => "allowed, asks unmounted-by-hand | reboot: Unmounting db failed",
            "it is still there": s.exit("a2", 99).unmount("n0", "db: busy", 90).end_on_host("a2") => "still-mounted | umount",
            "Nomad saw nothing wrong": s.exit("a2", 99).unmount("n0", "db", 90) => "still-mounted | sees db mounted, held by process 102",
            "its volume is gone": s.exit("a2", 99).unmount("n0", "db", 90).deregister("db") => "still-mounted | Nomad does not list",
            "a dead claim will unmount it": s.end("a2", 99).end_on_host("a2") => "allowed",
        );
    }
}
