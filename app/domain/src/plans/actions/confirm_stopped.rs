//! `confirm-stopped`, `confirm-node-stopped` and `confirm-no-lost-writers`. Only an operator can
//! know that a host which Nomad has lost is off. These actions put their word on record, and send
//! nothing to Nomad.

use crate::memory::HolderIdentity;
use crate::names::{Kind, Ref};
use crate::plans::blocker::Blocker;
use crate::plans::plan::Plan;
use crate::plans::runs::{Outcome, Review};
use crate::plans::steps::{Goal, Step};
use crate::report::Report;
use crate::state::{Disk, DiskUser};
use crate::text::exact;

pub fn plan(plan: &mut Plan, report: &Report) {
    let target = plan.target.clone();
    // What cannot be read could show that the writer still runs.
    plan.block_on_gaps(report.gaps_affecting(&target));
    match target.kind {
        Kind::Plugin => vouch_for_forgotten_writers(plan, report, &target),
        Kind::Node => vouch_for_writers(plan, report, &report.disks_naming(&target), Some(&target)),
        Kind::Volume | Kind::HostVolume | Kind::Job | Kind::Allocation => {
            vouch_for_writers(plan, report, &disks_in_doubt(report, &target), None)
        }
    }
    let goal = Goal::VouchedFor(plan.vouches_for.clone());
    let step = Step::new("Record your word in the audit log. Nothing is sent to Nomad");
    plan.steps.push(step.until(goal, 10));
}

/// The volume's present disk if that has a writer in doubt, and otherwise every disk that the
/// volume's ID has named.
fn disks_in_doubt<'a>(report: &'a Report, volume: &Ref) -> Vec<&'a Disk> {
    if let Some(registered) = report.volumes.get(volume) {
        let mut disks = report.disks_of(registered.spec());
        disks.retain(|disk| disk.doubts().next().is_some() || !disk.overlaps.is_empty());
        if !disks.is_empty() {
            return disks;
        }
    }
    report.disks_naming(volume)
}

/// With `only_on`, this leaves out the writers on other nodes.
fn vouch_for_writers(plan: &mut Plan, report: &Report, disks: &[&Disk], only_on: Option<&Ref>) {
    let mut writers = Vec::new();
    for disk in disks {
        let of_disk = writers_in_doubt(plan, report, disk, only_on);
        // Name the disk, unless the target is a volume that still names it.
        if let Some((_, volume)) = of_disk.first()
            && (only_on.is_some() || !disk.volumes.contains(volume))
        {
            plan.affected.push(say!(
                "It had disk {}, as {}.",
                disk.describe(volume),
                volume
            ));
        }
        writers.extend(of_disk);
    }
    if writers.is_empty() {
        if plan.blockers.is_empty() {
            plan.block(Blocker::NothingToDo(
                "has no former writer that is in doubt",
            ));
        }
        return;
    }
    plan.ask_whether_stopped(writers);
    let whom = match only_on {
        Some(_) => "Every writer in doubt on",
        None => "The former writer of",
    };
    plan.summary = Some(say!(
        "{} {} goes on record as stopped, on your word.",
        whom,
        &plan.target
    ));
}

/// The disk's writers that the operator may vouch for, each with its volume. Blocks the plan on any
/// that they may not.
fn writers_in_doubt(
    plan: &mut Plan,
    report: &Report,
    disk: &Disk,
    only_on: Option<&Ref>,
) -> Vec<(HolderIdentity, Ref)> {
    let is_chosen = |node: &Option<Ref>| only_on.is_none() || node.as_ref() == only_on;
    let mut writers = Vec::new();
    for user in disk.writers.iter().filter(|user| is_chosen(&user.node)) {
        if user.can_be_vouched_for() {
            writers.extend(user.identity().zip(user.volume.clone()));
        } else if !is_rightful_writer(disk, user) {
            plan.block(Blocker::in_use(report, user));
        }
    }
    for lost in disk
        .overlaps
        .iter()
        .filter(|lost| is_chosen(&lost.writer.node))
    {
        plan.premises.insert(format!(
            "{} {:?}",
            lost.writer.allocation.id,
            lost.overlap()
        ));
        writers.push((lost.writer.clone(), Ref::volume(&lost.volume)));
        if let Some((from, Some(to))) = lost.overlap() {
            let text = "It ran beside the next writer from {} to {}, so the file system may be damaged. Check it.";
            plan.warn("both-ran", say!(text, exact(from), exact(to)));
        }
    }
    writers
}

/// Whether Nomad sees the writer run, and it is not a lost writer that has come back beside its
/// successor.
fn is_rightful_writer(disk: &Disk, user: &DiskUser) -> bool {
    let has_come_back = disk
        .overlaps
        .iter()
        .any(|lost| user.allocation.as_ref() == Some(&lost.writer.allocation));
    user.is_running() && !user.is_known_only_to_a_probe() && !has_come_back
}

fn vouch_for_forgotten_writers(plan: &mut Plan, report: &Report, plugin: &Ref) {
    let Some(forgot_at) = report.forgotten_writers.get(plugin) else {
        return plan.block(Blocker::NothingToDo(
            "has no writers that csiwatch has forgotten",
        ));
    };
    for volume in report.volumes_naming(plugin) {
        plan.require_access_to(&volume.this);
        plan.vouches_in.insert(volume.this.key().namespace);
    }
    // Vouching always takes a right to write volumes, also for a plugin that has none.
    if plan.vouches_in.is_empty() {
        plan.vouches_in.insert("default".into());
    }
    let text = "I have checked that each host which Nomad lost before {} is off, or no longer uses a disk of {}.";
    plan.ask("holder-has-stopped", say!(text, exact(*forgot_at), plugin));
    plan.vouches_for.push(plugin.clone());
    plan.summary = Some(say!(
        "The disks of {} count as having no other writers than csiwatch knows now.",
        plugin
    ));
}

pub fn review(review: &mut Review) -> Outcome {
    review.expect(&Goal::VouchedFor(review.run.plan.vouches_for.clone()))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_takes_a_persons_word_unless_nomad_says_otherwise() {
        let back = |s: &mut Scene| {
            _ = s
                .status("n0", NodeStatus::Ready, 60)
                .signal("a2", 60)
                .seen(60)
        };
        cases!(s = Scene::with_lost_writer().and_place("db", "n1").seen(80), s.planned(&Intent::new(Action::ConfirmStopped, volume("db")));
            "in doubt": ()
                => "allowed, asks holder-has-stopped | On n0 (n0.example): allocation a2 of db. \
                    | Nothing is sent to Nomad []",
            "it runs": s.with(back) => "still-runs | in use by allocation a2",
            "it ran on": s.with(back).event("a2", "Terminated", 40).end("a2", 40)
                => "allowed, asks holder-has-stopped, warns both-ran",
            "vouched for": s.vouch("a2", 5) => "nothing-to-do",
        );
        cases!(s = Scene::with_lost_writer(), s.planned_by(&Access::Everything, &Intent::new(Action::ConfirmStopped, volume("twin")));
            "it got the disk": s.twin("twin").and_place("twin", "n1") => "allowed, asks holder-has-stopped",
            "another disk": s.writer("twin", "n1") => "nothing-to-do",
        );
        cases!(s = Scene::usual().seen(200), s.planned(&Intent::new(Action::ConfirmStopped, volume("db")));
            "it still has its claim": s.crash("n0", 99) => "allowed, asks holder-has-stopped",
            "Nomad still means it to run": s.node_down("n0", 99) => "claim-in-use | Reconnect the node",
            "its ID names another disk now": s.crash("n0", 99).release("a2").volume("db").spec.external_id = "new".into()
                => "allowed, asks holder-has-stopped | It had disk ext-db",
        );
    }

    #[test]
    fn one_word_covers_a_node_that_nomad_has_forgotten() {
        let mut gone = Scene::usual();
        gone.writer("web", "n0")
            .share("web")
            .writer("x", "n1")
            .seen(200)
            .crash("n0", 99)
            .crash("n1", 99)
            .seen(99);
        gone.collect("a2")
            .collect("a3")
            .purge("db")
            .deregister("db")
            .release("a3")
            .facts
            .nodes
            .remove(&"n0".into());
        assert_eq!(
            gone.report().node_in_doubt_by_name_or_id("n0"),
            Ok(&node("n0"))
        );
        assert_eq!(
            gone.plan(&Intent::new(Action::ConfirmNodeStopped, node("n0")))
                .vouches_for,
            [alloc("a2"), alloc("a3")]
        );
        cases!(s = gone, s.planned(&Intent::new(Action::ConfirmNodeStopped, node("n0")));
            "in doubt": () => "allowed, asks holder-has-stopped | allocation a2 of db and allocation a3 of web",
            "vouched for": s.vouch("a2", 5).vouch("a3", 5) => "nothing-to-do",
        );
    }
}
