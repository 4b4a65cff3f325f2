//! The one guard for disks. It holds each call's effects against the writers: in the planner for every step, and in the
//! runner again, on a fresh read, just before each call. No action has a check of its own for writers.

use super::blocker::Blocker;
use super::call::Call;
use super::effects::{Effects, Loss, Start};
use super::goal::Goal;
use super::plan::Plan;
use super::reaper;
use super::step::Step;
use crate::facts::Gap;
use crate::names::Ref;
use crate::report::Report;
use crate::state::{DiskUser, WaitingWriter};
use crate::table::HashSet;
use crate::text::Sentence;

/// What the steps of a plan before a call will have settled by then.
#[derive(Default)]
pub(super) struct Settled<'a> {
    /// The writers in doubt for which the plan asks a person's word.
    vouched: HashSet<&'a Ref>,
    /// The allocations whose exit a step waits for, and the nodes that a step waits to see empty.
    awaited: HashSet<Ref>,
}

/// Blocks the plan or asks for a person's word, for every call in it.
pub(super) fn guard(plan: &mut Plan, report: &Report) {
    if plan.has_failed_its_try() {
        return;
    }
    let steps = std::mem::take(&mut plan.steps);
    let calls: Vec<_> = steps
        .iter()
        .map(|step| step.work.call.as_ref().map(|it| (it, it.effects(report))))
        .collect();
    let doubts: Vec<_> = calls
        .iter()
        .flatten()
        .flat_map(|(_, effects)| doubts(effects))
        .collect();
    let mut settled = Settled {
        vouched: doubts.iter().flat_map(|it| it.vouchee()).collect(),
        ..Settled::default()
    };
    for (step, call) in steps.iter().zip(&calls) {
        if let Some((call, effects)) = call {
            plan.touches_disks |= effects.touches_disks;
            plan.block_all(blockers(report, call, effects, &settled));
        }
        settled.await_goal_of(step);
    }
    if calls
        .iter()
        .flatten()
        .any(|(_, effects)| effects.wakes_reaper)
        && !plan.is_only_tried
    {
        reaper::list_what_it_frees(plan, report);
    }
    if !doubts.is_empty() {
        if !plan.is_only_tried {
            for node in Ref::by_name(doubts.iter().flat_map(|it| &it.node)) {
                let saw = "nothing of a writer in doubt, but cannot tell that the kernel has released its disk";
                plan.cite_probe(report, node, saw.into());
            }
        }
        plan.ask_whether_stopped(
            doubts
                .iter()
                .flat_map(|it| it.tenant().zip(it.volume.clone()))
                .collect(),
        );
    }
    plan.steps = steps;
}

/// Why the call must not be made now. Those for whom a person has vouched are no writers any more.
pub fn objection(report: &Report, call: &Call) -> Option<Sentence> {
    let effects = call.effects(report);
    if report.stale && effects.touches_disks {
        return Some("Nomad cannot be read.".into());
    }
    let blocked = blockers(report, call, &effects, &Settled::default()).next();
    let doubt = || doubts(&effects).next().map(DiskUser::still_there);
    blocked
        .map(|blocker| blocker.explain(&call.object()).text)
        .or_else(doubt)
}

impl<'a> Settled<'a> {
    pub fn by(steps: &[Step], report: &'a Report) -> Self {
        let mut settled = Self::default();
        for step in steps {
            let effects = step
                .work
                .call
                .as_ref()
                .map(|call| call.effects(report))
                .unwrap_or_default();
            settled
                .vouched
                .extend(doubts(&effects).flat_map(DiskUser::vouchee));
            settled.await_goal_of(step);
        }
        settled
    }

    /// Whether a further step with that call would pass as it is.
    pub fn allows(&self, report: &Report, call: &Call) -> bool {
        blockers(report, call, &call.effects(report), self)
            .next()
            .is_none()
    }

    fn await_goal_of(&mut self, step: &Step) {
        match &step.work.goal {
            Some(Goal::AllocationsEnded(all) | Goal::HoldersLetGo(all)) => self.await_exits(all),
            Some(Goal::NodeClear { node, .. }) => self.await_exits([node]),
            _ => {}
        }
    }

    pub fn await_exits<'b>(&mut self, objects: impl IntoIterator<Item = &'b Ref>) {
        self.awaited.extend(objects.into_iter().cloned());
    }

    /// Only a task that Nomad has as running can be ended and seen to exit.
    fn has_ended(
        &self,
        report: &Report,
        user: &DiskUser,
        is_ended_first: impl Fn(&Ref) -> bool,
    ) -> bool {
        let alloc = user
            .allocation
            .as_ref()
            .and_then(|it| report.allocations.get(it));
        let is_ended = |object: &Ref| self.awaited.contains(object) || is_ended_first(object);
        alloc.is_some_and(|it| {
            user.is_running()
                && !it.phase.has_ended()
                && [&it.this, &it.node].into_iter().any(is_ended)
        })
    }

    fn is_vouched_for(&self, user: &DiskUser) -> bool {
        user.takes_word() && user.vouchee().is_some_and(|it| self.vouched.contains(it))
    }
}

/// Those in doubt whose disk or record the call takes, and for whom a person can answer.
fn doubts<'a>(effects: &Effects<'a>) -> impl Iterator<Item = &'a DiskUser> {
    effects
        .losses
        .iter()
        .map(|(user, _)| *user)
        .filter(|user| user.takes_word())
}

fn blockers<'a: 'b, 'b>(
    report: &'a Report,
    call: &Call,
    effects: &'b Effects<'a>,
    settled: &'b Settled,
) -> impl Iterator<Item = Blocker<'a>> + use<'a, 'b> {
    let unknowns = if effects.touches_disks {
        unknowns(report, call, effects)
    } else {
        Vec::new()
    };
    let mut losses: Vec<_> = effects
        .losses
        .iter()
        .filter(|(user, _)| !user.takes_word())
        .collect();
    losses.retain(|(user, _)| !settled.has_ended(report, user, |it| effects.ended.contains(it)));
    // A plugin can have thousands of users, and the first on each node says enough.
    let mut nodes = HashSet::default();
    losses.retain(|(user, loss)| !matches!(loss, Loss::PluginStops(_)) || nodes.insert(&user.node));
    let starts = effects.starts.iter().filter(|start| start.one_writer);
    let beside = starts.clone().flat_map(|start| {
        let writers = start
            .disk
            .writers
            .iter()
            .filter(|writer| is_in_the_way(report, writer, start, effects, settled));
        writers.map(|writer| (writer, against_start(report, writer, start)))
    });
    let of_users = losses
        .into_iter()
        .map(|(user, loss)| (*user, against_loss(report, user, *loss)))
        .chain(beside);
    // One reason for each user is enough.
    let mut told = HashSet::default();
    let of_users = of_users
        .filter(move |(user, _)| told.insert(std::ptr::from_ref(*user)))
        .map(|(_, blocker)| blocker);
    let rivals = starts
        .filter_map(|start| rival(start, effects))
        .chain(effects.rival)
        .take(1)
        .map(|other| Blocker::TwoWouldStart { other });
    unknowns.into_iter().chain(of_users).chain(rivals)
}

/// What could hide a writer is as bad as a writer.
fn unknowns<'a>(report: &'a Report, call: &Call, effects: &Effects) -> Vec<Blocker<'a>> {
    let object = call.object();
    let mut gaps: Vec<&Gap> = report.doubts_about(&object).collect();
    for start in effects
        .starts
        .iter()
        .filter(|start| start.one_writer && start.disk.has_unread_claims)
    {
        gaps.extend(
            start
                .disk
                .volumes
                .iter()
                .flat_map(|volume| report.doubts_about(volume)),
        );
    }
    if effects.wakes_reaper {
        gaps.extend(reaper::doubts(report));
    }
    let forgotten = report
        .forgotten_writers
        .keys()
        .map(|plugin| Blocker::WritersForgotten { plugin });
    gaps.into_iter()
        .map(|gap| Blocker::Unreadable(gap.sentence()))
        .chain(forgotten)
        .collect()
}

fn against_loss<'a>(report: &'a Report, user: &'a DiskUser, loss: Loss<'a>) -> Blocker<'a> {
    match (loss, report.claim_of(user)) {
        _ if user.is_known_only_to_a_probe() => Blocker::in_use(report, user),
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

fn is_in_the_way(
    report: &Report,
    writer: &DiskUser,
    start: &Start,
    effects: &Effects,
    settled: &Settled,
) -> bool {
    let is_gone = settled.has_ended(report, writer, |it| start.replaces == Some(it))
        || settled.is_vouched_for(writer);
    !is_gone && (start.is_asked_for || !keeps_out(report, writer, start, effects))
}

fn against_start<'a>(report: &'a Report, writer: &'a DiskUser, start: &Start) -> Blocker<'a> {
    match report.claim_of(writer) {
        _ if !writer.is_running() && !writer.is_left_mounted => Blocker::WriterInDoubt {
            volume: start.volume.clone(),
            writer,
        },
        Some((other, claim)) if other.this != start.volume && claim.is_seen_running() => {
            Blocker::DiskClaimed {
                volume: &other.this,
            }
        }
        _ => Blocker::in_use(report, writer),
    }
}

/// Whether the writer's claim makes Nomad hold the new one back for as long as the writer may be there.
fn keeps_out(report: &Report, writer: &DiskUser, start: &Start, effects: &Effects) -> bool {
    let Some((volume, claim)) = report.claim_of(writer) else {
        return false;
    };
    // Nomad's scheduler overlooks a claim of the same job, and that allocation starts when the reaper next comes by.
    let is_overlooked = claim.state.is_dead()
        && claim.holder_exists
        && start
            .waiting
            .is_none_or(|it| claim.job.as_ref() == Some(&it.job));
    volume.this == start.volume
        && volume.is_barred_by(claim)
        && !effects.freed.contains(&claim.allocation)
        && !is_overlooked
}

/// Another that starts too, where Nomad would let both have the disk.
fn rival<'a>(start: &Start<'a>, effects: &Effects<'a>) -> Option<&'a WaitingWriter> {
    let asks_to_share = start.waiting.is_some_and(|own| own.asks_to_share);
    if let Some(own) = start.waiting.filter(|own| asks_to_share && own.count > 1) {
        return Some(own);
    }
    let is = |start: &Start, other: &WaitingWriter| {
        start.waiting.is_some_and(|own| std::ptr::eq(own, other))
    };
    start.disk.waiting.iter().find(|other| {
        let are_both_admitted =
            other.volume != start.volume || other.asks_to_share || asks_to_share;
        let starts_too =
            || other.pending.is_some() || effects.starts.iter().any(|it| is(it, other));
        !is(start, other) && are_both_admitted && starts_too()
    })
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
                Intent::ForceDeregisterVolume(volume("db")),
                Intent::PurgeJob(job("db")),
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
            "after a second writer": s.and("db", "n1").seen(80).exit("a3", 70)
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
        cases!(s = Scene::usual().twin("twin"), s.planned(&Intent::ForceDeregisterVolume(volume("twin")));
            "another ID is written": () => "claim-in-use",
            "where many may write": s.share("db").share("twin") => "allowed, warns secrets-lost",
        );
    }

    #[test]
    fn nothing_starts_a_writer_beside_one_that_was_purged_a_moment_ago() {
        let purged = Scene::usual()
            .asker("web", "db")
            .seen(9)
            .collect("a2")
            .purge("db")
            .release("a2")
            .clone();
        cases!(s = purged, s.planned(&Intent::EvaluateJob(job("web")));
            "at once": () => "writer-in-doubt",
            "its node has unmounted, which the reaper may have asked for": s.unmount("n0", "db", 1) => "writer-in-doubt",
            "and has done so again": s.unmount("n0", "db", 2).unmount("n0", "db", 1) => "allowed",
            "the job only reads": s.group("web").volumes[0].read_only = true => "allowed",
        );
        cases!(s = purged.clone().and("web", "n1"), s.planned(&Intent::ReplaceAllocation(alloc("a3")));
            "a replacement": () => "writer-in-doubt",
        );
        cases!(s = purged.clone().close("n1"), s.planned(&Intent::EnableNode { node: node("n1"), follow: false });
            "a node that the job could go to": () => "writer-in-doubt",
            "one that it could not": s.spec("web").datacenters = vec!["dc2".into()] => "allowed",
        );
        cases!(s = purged.clone().fail("a1", 5), s.planned(&Intent::EvaluateJob(job("nodes")));
            "the plugin that the job waits for": () => "writer-in-doubt",
            "nobody waits": s.stop_job("web") => "allowed",
        );
        cases!(s = purged.clone().and("web", "n1"), s.planned(&Intent::StopJob(job("web")));
            "a consumer can always be stopped": () => "allowed",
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
        for intent in [Intent::ReplaceAllocation(alloc("a3")), drain("n1")] {
            cases!(s = scene, head(&s.planned(&intent)).split(',').next().unwrap();
                "its other group waits beside a doubt": () => "writer-in-doubt",
                "vouched for": s.vouch("a2", 5) => "allowed",
            );
        }
    }

    #[test]
    fn a_twin_whose_claims_cannot_be_read_hides_no_writer() {
        let outline = |s: &Scene| {
            let enable = head(&s.planned(&Intent::EnableNode {
                node: node("n1"),
                follow: false,
            }));
            format!(
                "{}; {}; {enable}",
                s.writers("twin"),
                s.health(&volume("twin"))
            )
        };
        cases!(s = Scene::usual().event("a2", "Started", 500).twin("twin").close("n1").seen(99), outline(&s);
            "unread": s.hide_claims("db") => "a2 running; unknown; unreadable, still-runs",
        );
    }

    #[test]
    fn a_plugin_is_not_stopped_under_the_writer_of_a_former_volume() {
        cases!(s = Scene::usual().seen(99).signal("a2", 5).deregister("db"), s.planned(&Intent::StopJob(job("nodes")));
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
        cases!(s = waiting, s.planned(&Intent::ReplaceAllocation(alloc("a3")));
            "a replacement waits for a lost writer's claim": () => "writer-in-doubt | second writer on db",
            "it was stopped": s.stop_job("db").end("a4", 5) => "allowed",
            "a controller detaches first": s.plugin_job("controller", JobKind::Service, Serves::Controller).and("controller", "n1") => "allowed",
        );
    }

    #[test]
    fn a_job_does_not_get_two_writers_by_asking_for_many() {
        let asks_to_share =
            |s: &mut Scene| s.group("db").volumes[0].access_mode = AccessMode::MultiNodeMultiWriter;
        cases!(s = Scene::usual().exit("a2", 99).with(asks_to_share), s.planned(&Intent::EvaluateJob(job("db")));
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
            Intent::EvaluateJob(job("web")),
            Intent::PurgeJob(job("web")),
            Intent::ForceDeregisterVolume(volume("web")),
            Intent::ReplaceAllocation(alloc("a2")),
            drain("n1"),
        ];
        assert_eq!(touching.map(asks), ["no-dashboard"; 5]);
        assert_eq!(asks(Intent::StopJob(job("db"))), "");
    }

    #[test]
    fn a_lost_holder_is_judged_by_its_host() {
        let lost = Scene::usual().probe("n0", 1).crash("n0", 20).clone();
        cases!(s = lost, s.planned(&detach("db"));
            "a process": () => "still-mounted | process 102 (postgres) has db | use sudo kill -KILL 102 | [sudo kill -TERM 102]",
            "only a mount": s.end_on_host("a2") => "still-mounted | will not unmount it | [sudo umount /nomad/",
            "on a node that is back": s.end_on_host("a2").status("n0", NodeStatus::Ready, 5).and("nodes", "n0") => "allowed, asks holder-has-stopped",
            "a task keeps it": s.unmount_on_host("a2") => "still-mounted | process 102",
            "a new probe sees only the task": s.host("n0").mounts.clear() => "still-mounted | process 102 | kill -KILL 102",
            "nothing": s.clear_host("n0")
                => "allowed | At 2027-01-15 07:59:59 UTC the probe on n0 saw that the kernel has released db, and no process of allocation a2 | place db",
            "nothing, before the loss": s.clear_host("n0").heard("n0", 21) => "allowed, asks holder-has-stopped, warns no-unmount | !saw that",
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
            "a process, long ago": s.heard("n0", 31) => "allowed, asks holder-has-stopped, warns no-unmount",
            "clean, and then silent": s.crash("n0", 99).clear_host("n0").heard("n0", 50).seen(50) => "allowed, warns no-unmount",
            "nothing, of a folder or of a raw device": s.release_on_host("a2", Release::Unknown)
                => "allowed, asks holder-has-stopped, warns no-unmount",
            "it was never seen alive": s.collect("a2") => "still-mounted | on n0",
            "another volume's": s.exit("a2", 99).writer("web", "n1").end("a3", 99) => "no-dead-claim",
        );
        cases!(s = lost.clone().writer("web", "n1").end("a3", 99), s.planned(&detach("web"));
            "a detach anywhere": () => "still-mounted | has db",
        );
        for intent in [
            Intent::ForceDeregisterVolume(volume("db")),
            Intent::PurgeJob(job("db")),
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
        cases!(s = Scene::usual().share("db").and("db", "n0").end("a2", 99).probe("n0", 1), s.planned(&detach("db"));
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
            "nor is a namesake's process": () => "allowed | !process 103",
        );
    }

    #[test]
    fn nothing_is_started_or_restored_beside_a_mount_that_nobody_holds() {
        let left = Scene::usual()
            .probe("n0", 1)
            .fail("a2", 99)
            .release("a2")
            .clone();
        cases!(s = left, s.planned(&Intent::EvaluateJob(job("db")));
            "a process": () => "still-mounted",
            "of many writers": s.share("db") => "allowed",
            "it only reads": s.mount("a2").writable = false => "allowed",
            "only the mount": s.end_on_host("a2") => "still-mounted | [sudo umount /nomad/",
            "nothing": s.clear_host("n0") => "allowed",
        );
        cases!(s = left.clone().twin("twin").and("twin", "n1").fail("a3", 99).release("a3"), s.planned(&Intent::EvaluateJob(job("twin")));
            "under another ID": () => "still-mounted | has db",
        );
        cases!(s = Scene::usual().probe("n0", 1).release("a2"), s.planned(&Intent::ReplaceAllocation(alloc("a2")));
            "its own, which ends first": () => "allowed, asks local-data",
        );
        cases!(s = left.clone().and("db", "n1").end("a3", 99), s.planned(&detach("db"));
            "another's dead claim": () => "still-mounted | on n0",
        );
        let spec = left.facts.volumes[&key("db")].spec.clone();
        cases!(s = left.clone().deregister("db"), s.planned(&restore(saved(spec.clone())));
            "a process": () => "still-mounted",
            "only the mount": s.end_on_host("a2") => "still-mounted",
            "nothing": s.clear_host("n0") => "allowed",
            "on a node that Nomad forgot": s.end_on_host("a2").facts.nodes.remove(&"n0".into()) => "still-mounted",
        );
        cases!(s = Scene::with_lost_writer().with(|s| _ = s.set("a2", Run, Running, 9).probe("n0", 1).lose("a2", 100)), s.planned(&Intent::ConfirmStopped(volume("db")));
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
            "and the probe has stopped since": s.exit("a2", 999).clear_host("n0").heard("n0", 500) => "allowed | !probe | reboot: yes",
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
