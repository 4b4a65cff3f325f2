//! What the probes forbid. A person's word lifts none of it.

use super::blocker::Blocker;
use crate::diagnosis::by_hand;
use crate::facts::{MountState, Process};
use crate::names::Ref;
use crate::report::Report;
use crate::state::{ClaimReport, MountReport, NodeReport, OnHost, VolumeReport};
use crate::text::Sentence;

pub fn blocker<'a>(report: &'a Report, volume: &Ref, node: &Ref, process: Option<&'a Process>) -> Blocker<'a> {
    let process = process.or_else(|| report.left_on(node, volume).into_iter().flat_map(|it| &it.processes).next());
    let lift = by_hand::clear(report, node, volume, process).into_iter().next().map(Box::new);
    Blocker::StillMounted { volume: volume.clone(), node: node.clone(), process, lift }
}

/// Against freeing that claim. Nomad unmounts nothing on a node that it counts as down.
pub fn under_claim<'a>(report: &'a Report, volume: &'a VolumeReport, claim: &'a ClaimReport) -> Option<Blocker<'a>> {
    let node = claim.node.as_ref()?;
    match &claim.on_host {
        OnHost::InUse(process) => Some(blocker(report, &volume.this, node, Some(process))),
        OnHost::Mounted if !report.facts.node_is_ready(node) => Some(blocker(report, &volume.this, node, None)),
        _ => None,
    }
}

/// Against taking the disk away from its chosen mounts, claimed or not.
pub fn under_mounts<'a>(
    report: &'a Report,
    volume: &'a VolumeReport,
    is_chosen: impl Fn(&MountReport) -> bool,
) -> Vec<Blocker<'a>> {
    let is_held =
        |it: &&MountReport| !it.processes().is_empty() || it.facts.is_some() && !report.facts.node_is_ready(&it.node);
    let held = volume.mounts.iter().filter(|it| it.fresh && is_chosen(it)).filter(is_held);
    held.map(|it| blocker(report, &volume.this, &it.node, it.processes().first())).collect()
}

/// Against starting a writer beside a mount that no holder answers for, unless its allocation is the one `replaced`.
pub fn beside_new_writer<'a>(report: &'a Report, volume: &'a VolumeReport, replaced: Option<&Ref>) -> Vec<Blocker<'a>> {
    let is_unclaimed = |mount: &MountReport| {
        !volume
            .claims
            .iter()
            .any(|it| it.is_on(&mount.node) && it.has_consumer() && (mount.allocation.is_none() || mount.is_of(it)))
    };
    under_mounts(report, volume, |it| {
        let ends_first = replaced.is_some() && it.allocation.as_ref() == replaced;
        volume.single_writer && it.facts.as_ref().is_some_and(|it| it.writable) && is_unclaimed(it) && !ends_first
    })
}

/// Against forgetting, registering or mounting a volume that a host has in a way that its own mounts do not show.
pub fn under_strays<'a>(report: &'a Report, volume: &Ref) -> Vec<Blocker<'a>> {
    let mut held = report.strays_of(volume, report.judged_at);
    held.retain(|(node, mount)| !mount.processes.is_empty() || !report.facts.node_is_ready(node));
    let by_mount = held.into_iter().map(|(node, mount)| (node, mount.processes.first()));
    // A probe that started after the unmount knows such a task only by its allocation.
    let lost = report.lost_writers.iter().filter(|it| it.process.is_some() && it.volume == volume.key());
    let by_task = lost.filter_map(|it| Some((it.writer.node.clone()?, it.process.as_ref())));
    by_mount.chain(by_task).map(|(node, process)| blocker(report, volume, &node, process)).collect()
}

/// Against a drain, whose end would leave these with no plugin to unmount them.
pub fn leftovers<'a>(report: &'a Report, node: &'a NodeReport) -> Vec<Blocker<'a>> {
    let mounts = report
        .volumes_naming(&node.this)
        .into_iter()
        .flat_map(|volume| volume.mounts.iter().map(move |mount| (volume, mount)));
    let left = mounts.filter(|(_, it)| it.node == node.this && it.state == MountState::Leftover);
    // Nomad unmounts what still has a claim, unless a process has it.
    let stuck = left.filter(|(volume, it)| !it.processes().is_empty() || !node.volumes.contains(&volume.this));
    let volumes =
        stuck.map(|(volume, _)| volume.this.clone()).chain(report.strays_on(node).into_iter().map(|(it, _)| it));
    volumes.map(|volume| blocker(report, &volume, &node.this, None)).collect()
}

/// What a fresh report still shows mounted on the node.
pub fn still_on(report: &Report, node: &NodeReport) -> Vec<Sentence> {
    let is_unclaimed = |volume: &&VolumeReport| !node.volumes.contains(&volume.this);
    let mounts = report.volumes_naming(&node.this).into_iter().filter(is_unclaimed).filter_map(|volume| {
        let mount = volume.mounts.iter().find(|it| it.node == node.this && it.fresh && it.facts.is_some())?;
        let by = mount.processes().first().map(|it| say!(", held by {}", by_hand::name(it, &volume.this)));
        Some(say!("The probe sees {} mounted{}.", &volume.this, by.unwrap_or_default()))
    });
    let strays = node.strays.first().map(|_| say!("The probe sees a mount of a volume that Nomad does not list."));
    mounts.chain(strays).collect()
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_lost_holder_is_judged_by_its_host() {
        let lost = Scene::usual().probe("n0", 1).crash("n0", 20).clone();
        cases!(s = lost, s.planned(&detach("db"));
            "a process": () => "still-mounted | process 102 (postgres) has db | [sudo kill -KILL 102]",
            "only a mount": s.end_on_host("a2") => "still-mounted | will not unmount it | [sudo umount /nomad/",
            "on a node that is back": s.end_on_host("a2").status("n0", NodeStatus::Ready, 5).and("nodes", "n0") => "allowed, asks holder-has-stopped",
            "a task keeps it": s.unmount_on_host("a2") => "still-mounted | process 102",
            "a new probe sees only the task": s.host("n0").mounts.clear() => "still-mounted | process 102 | kill -KILL 102",
            "nothing": s.clear_host("n0")
                => "allowed | At 2027-01-15 07:59:59 UTC the probe on n0 saw no mount of db, and no process of allocation a2 | place db",
            "nothing, before the loss": s.clear_host("n0").heard("n0", 21) => "allowed, asks holder-has-stopped, warns no-unmount | !probe",
            "nothing, without root": s.clear_host("n0").host("n0").sees_processes = false => "allowed, asks holder-has-stopped, warns no-unmount",
            "a process, long ago": s.heard("n0", 31) => "allowed, asks holder-has-stopped, warns no-unmount",
            "clean, and then silent": s.crash("n0", 99).clear_host("n0").heard("n0", 50).seen(50) => "allowed, asks holder-has-stopped, warns no-unmount",
            "nothing, of a raw device": s.clear_host("n0").volume("db").spec.capabilities[0].attachment_mode = "block-device".into()
                => "allowed, asks holder-has-stopped, warns no-unmount",
            "it was never seen alive": s.collect("a2") => "still-mounted | on n0",
            "another volume's": s.exit("a2", 99).writer("web", "n1").end("a3", 99) => "no-dead-claim",
        );
        cases!(s = lost.clone().writer("web", "n1").end("a3", 99), s.planned(&detach("web"));
            "a detach anywhere": () => "still-mounted | has db",
        );
        for intent in [Intent::ForceDeregisterVolume(volume("db")), Intent::PurgeJob(job("db"))] {
            cases!(s = lost, s.planned(&intent).replace(", warns secrets-lost, warns nothing-detached", "");
                "a process": () => "still-mounted",
                "only a mount": s.end_on_host("a2") => "still-mounted",
                "without its claim": s.release("a2") => "still-mounted",
                "nor a mount that a new probe knows of": s.release("a2").event("a2", "Started", 500).host("n0").mounts.clear() => "still-mounted | process 102",
                "nothing": s.clear_host("n0") => "allowed | the probe on n0 saw no mount",
            );
        }
        cases!(s = Scene::usual().end("a2", 99).writer("covert", "n1").probe("n1", 1).crash("n1", 20), s.planned_by(&default_only(), &detach("db"));
            "hidden": () => "still-mounted, hidden-risk | !covert | !postgres | !103",
        );
    }

    #[test]
    fn a_live_holder_on_the_same_node_is_not_mistaken_for_the_dead_one() {
        cases!(s = Scene::usual().share("db").and("db", "n0").end("a2", 99).probe("n0", 1), s.planned(&detach("db"));
            "beside it": () => "allowed",
        );
        let namesake = |s: &mut Scene| {
            s.writer("web", "n0").probe("n0", 1).exit("a3", 99).alloc("a3").job = Key::new("team", "db");
            s.mount("a3").of.volume = "db".into();
        };
        cases!(s = Scene::usual().end("a2", 99).with(namesake), s.planned(&detach("db"));
            "nor is a namesake's process": () => "allowed | !process 103",
        );
    }

    #[test]
    fn nothing_is_started_or_restored_beside_a_mount_that_nobody_holds() {
        let left = Scene::usual().probe("n0", 1).fail("a2", 99).release("a2").clone();
        cases!(s = left, s.planned(&Intent::EvaluateJob(job("db")));
            "a process": () => "still-mounted",
            "of many writers": s.share("db") => "allowed",
            "it only reads": s.mount("a2").writable = false => "allowed",
            "none": s.end_on_host("a2") => "allowed",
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
            "none": s.end_on_host("a2") => "allowed",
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
            format!("{} reboot: {}", s.planned(&drain("n0")), reboot.unwrap_or("yes".into()))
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
