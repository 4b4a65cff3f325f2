//! Only an operator can know that a host which Nomad has lost is off. This takes their word, and sends nothing.

use super::blocker::Blocker;
use super::goal::Goal;
use super::plan::Plan;
use super::step::Step;
use crate::names::{Kind, Ref};
use crate::report::Report;
use crate::state::Disk;
use crate::text::exact;

pub fn plan(plan: &mut Plan, report: &Report) {
    let target = plan.target.clone();
    // What cannot be read could show that the writer runs.
    plan.require(report.doubts_about(&target));
    match target.kind {
        Kind::Plugin => of_forgotten_writers(plan, report, &target),
        Kind::Node => of_writers(plan, report, &report.disks_naming(&target), Some(&target)),
        Kind::Volume | Kind::Job | Kind::Allocation => {
            of_writers(plan, report, &disks_of(report, &target), None)
        }
    }
    let step = Step::new("Record your word in the audit log. Nothing is sent to Nomad");
    plan.steps
        .push(step.until(Goal::VouchedFor(plan.vouches_for.clone()), 10));
}

/// The volume's own disk if that has a doubt, and otherwise the disks that it named before.
fn disks_of<'a>(report: &'a Report, volume: &Ref) -> Vec<&'a Disk> {
    let mut own = report
        .volumes
        .get(volume)
        .map(|it| report.disks_of(it.spec()))
        .unwrap_or_default();
    own.retain(|disk| disk.doubts().next().is_some() || !disk.overlaps.is_empty());
    if own.is_empty() {
        report.disks_naming(volume)
    } else {
        own
    }
}

fn of_writers(plan: &mut Plan, report: &Report, disks: &[&Disk], only_on: Option<&Ref>) {
    let is_chosen = |node: &Option<Ref>| only_on.is_none() || node.as_ref() == only_on;
    let mut writers = Vec::new();
    for disk in disks {
        let known = writers.len();
        let has_overlapped = |allocation| {
            disk.overlaps
                .iter()
                .any(|it| Some(&it.writer.allocation) == allocation)
        };
        for user in disk.writers.iter().filter(|it| is_chosen(&it.node)) {
            if user.takes_word() {
                writers.extend(user.tenant().zip(user.volume.clone()));
            } else if !user.is_running()
                || user.is_known_only_to_a_probe()
                || has_overlapped(user.allocation.as_ref())
            {
                plan.block(Blocker::in_use(report, user));
            }
        }
        for lost in disk.overlaps.iter().filter(|it| is_chosen(&it.writer.node)) {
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
        if let Some((_, volume)) = writers
            .get(known)
            .filter(|(_, it)| !disk.volumes.contains(it) || only_on.is_some())
        {
            plan.affected.push(say!(
                "It had disk {}, as {}.",
                disk.describe(volume),
                volume
            ));
        }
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
    let text = if only_on.is_some() {
        "Every writer in doubt on"
    } else {
        "The former writer of"
    };
    plan.summary = Some(say!(
        "{} {} goes on record as stopped, on your word.",
        text,
        &plan.target
    ));
}

fn of_forgotten_writers(plan: &mut Plan, report: &Report, plugin: &Ref) {
    let Some(forgot_at) = report.forgotten_writers.get(plugin) else {
        return plan.block(Blocker::NothingToDo(
            "has no writers that csiwatch has forgotten",
        ));
    };
    for volume in report.volumes_naming(plugin) {
        plan.require_sight_of(&volume.this);
        plan.vouches_in.insert(volume.this.key().namespace);
    }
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
        cases!(s = Scene::with_lost_writer().and("db", "n1").seen(80), s.planned(&Intent::ConfirmStopped(volume("db")));
            "in doubt": ()
                => "allowed, asks holder-has-stopped | On n0 (n0.example): allocation a2 of db. \
                    | Nothing is sent to Nomad []",
            "it runs": s.with(back) => "still-runs | in use by allocation a2",
            "it ran on": s.with(back).event("a2", "Terminated", 40).end("a2", 40)
                => "allowed, asks holder-has-stopped, warns both-ran",
            "vouched for": s.vouch("a2", 5) => "nothing-to-do",
        );
        cases!(s = Scene::with_lost_writer(), s.planned_by(&Access::Everything, &Intent::ConfirmStopped(volume("twin")));
            "it got the disk": s.twin("twin").and("twin", "n1") => "allowed, asks holder-has-stopped",
            "another disk": s.writer("twin", "n1") => "nothing-to-do",
        );
        cases!(s = Scene::usual().seen(200), s.planned(&Intent::ConfirmStopped(volume("db")));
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
        assert_eq!(gone.report().doubtful_node_called("n0"), Ok(&node("n0")));
        assert_eq!(
            gone.plan(&Intent::ConfirmStopped(node("n0"))).vouches_for,
            [alloc("a2"), alloc("a3")]
        );
        cases!(s = gone, s.planned(&Intent::ConfirmStopped(node("n0")));
            "in doubt": () => "allowed, asks holder-has-stopped | allocation a2 of db and allocation a3 of web",
            "vouched for": s.vouch("a2", 5).vouch("a3", 5) => "nothing-to-do",
        );
    }
}
