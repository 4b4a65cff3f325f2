use std::collections::BTreeSet;

use super::shared::mount_evidence;
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Finding, Remedy};
use crate::facts::AccessMode;
use crate::names::Ref;
use crate::state::{MountReport, VolumeReport};
use crate::text::Sentence;

type Seen<'a> = (&'a VolumeReport, &'a MountReport);

/// No grace applies. Each probe is only heard once more, since in an ordinary move the old node's report lags.
pub fn check(context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    for disk in context
        .state
        .disks()
        .filter(|disk| disk.one_writer && !context.index.facts.disks.hosts.is_empty())
    {
        let volumes = context.state.volumes.pick(&disk.volumes).into_iter();
        let mounts =
            volumes.flat_map(|volume| volume.mounts.iter().map(move |mount| (volume, mount)));
        // Two kernels that keep one block device mounted damage it even when idle. A server's files come to no harm.
        let counts = |mount: &MountReport| {
            mount.fresh
                && mount
                    .facts
                    .as_ref()
                    .is_some_and(|it| !mount.is_idle || it.is_on_a_block_device())
        };
        let seen: Vec<Seen> = mounts.filter(|(_, mount)| counts(mount)).collect();
        if seen.len() > 1 {
            findings.extend(finding(context, &seen));
        }
    }
    findings
}

fn finding(context: &Context, seen: &[Seen]) -> Option<Finding> {
    let writes = |(_, mount): &&Seen| mount.facts.as_ref().is_some_and(|it| it.writable);
    let writers: BTreeSet<_> = seen
        .iter()
        .filter(writes)
        .map(|(_, mount)| &mount.node)
        .collect();
    let is_for_one_node = |volume: &VolumeReport| {
        let is_single = |mode: &AccessMode| {
            matches!(
                mode,
                AccessMode::SingleNodeWriter | AccessMode::SingleNodeReaderOnly
            )
        };
        volume
            .spec()
            .capabilities
            .iter()
            .all(|it| is_single(&it.access_mode))
    };
    let nodes = Ref::by_name(seen.iter().map(|(_, mount)| &mount.node));
    let least_writers = if seen.iter().any(|(volume, _)| is_for_one_node(volume)) {
        1
    } else {
        2
    };
    let volume = seen
        .first()
        .filter(|_| nodes.len() > 1 && writers.len() >= least_writers)?
        .0;
    let hosts: Vec<_> = nodes
        .iter()
        .filter_map(|node| context.index.hosts.get(*node))
        .collect();
    let since = context.index.hosts.confirm(
        Finding::id_of(Code::MountedTwice, &volume.this),
        &hosts,
        None,
    )?;
    let who = if writers.len() == nodes.len() {
        "each".into()
    } else {
        Sentence::list(Ref::by_name(writers))
    };
    let summary = say!(
        "{} is mounted on {} at once, and {} can write. Stop one, and check the file system.",
        &volume.this,
        Sentence::list(nodes),
        who
    );
    let holder = |(volume, mount): &Seen| {
        volume
            .claims
            .iter()
            .find(|claim| mount.is_of(claim) && claim.has_consumer())
            .and_then(|it| it.job.clone())
    };
    let unclaimed = seen.iter().filter(|it| holder(it).is_none());
    let stop = seen.iter().filter_map(holder).map(|job| {
        Remedy::action(
            say!(
                "Stop {}, and check the file system while nothing has it mounted.",
                &job
            ),
            Action::StopJob,
            &job,
        )
    });
    Some(
        Finding::new(
            Code::MountedTwice,
            Severity::Critical,
            &volume.this,
            since,
            summary,
        )
        .because(
            seen.iter()
                .find_map(|(volume, _)| context.earlier(&[Code::TwoWritersPossible], &volume.this)),
        )
        .related(seen.iter().map(|(volume, _)| &volume.this))
        .evidence(
            seen.iter()
                .map(|(volume, mount)| mount_evidence(context, volume, mount)),
        )
        .remedies(
            unclaimed
                .flat_map(|(volume, mount)| {
                    by_hand::clear(context.state, &mount.node, &volume.this, None)
                })
                .chain(stop),
        ),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_once_both_probes_have_looked_again() {
        let moved = Scene::usual()
            .seen(9)
            .probe("n0", 5)
            .exit("a2", 5)
            .and("db", "n1")
            .probe("n1", 5)
            .seen(5)
            .heard("n0", 3)
            .heard("n1", 3)
            .clone();
        let read = |s: &mut Scene, id| s.mount(id).writable = false;
        let one_of_many = |s: &mut Scene| {
            s.volume("db").spec.capabilities[0].access_mode = AccessMode::MultiNodeSingleWriter
        };
        cases!(s = moved, s.findings(Code::MountedTwice);
            "both have": () => "critical db | for 5 s | on n0 and n1 at once, and each can write | kill -KILL 102 | per-alloc/a2 | !per-alloc/a3 | [stop-job db]",
            "the old node has not": s.heard("n0", 4) => "",
            "it has, and unmounted": s.clear_host("n0") => "",
            "an exporter keeps the disk mounted": s.release_on_host("a2", Release::KeptIdle) => "critical db | kill -TERM 77",
            "or a share": s.with(|s| (s.mount("a2").device, s.staging("db").device) = ("0:50".into(), "0:50".into())).release_on_host("a2", Release::KeptIdle) => "",
            "it has fallen silent": s.heard("n0", 31) => "",
            "one reads": read(&mut s, "a2") => "critical db | and n1 can write",
            "both read": (read(&mut s, "a2"), read(&mut s, "a3")) => "",
            "many writers": s.share("db").memory.lost_writers.clear() => "",
            "readers are allowed": (one_of_many(&mut s), read(&mut s, "a2")) => "",
            "a second writer is not": one_of_many(&mut s) => "critical db",
        );
        cases!(s = Scene::usual().twin("twin"), s.findings(Code::MountedTwice);
            "under two IDs": s.and("twin", "n1").probe("n0", 1).probe("n1", 1) => "critical db from two-writers-possible | [stop-job db] | [stop-job twin] | !kill",
            "on one node": s.and("twin", "n0").probe("n0", 1) => "",
            "two disks": s.writer("web", "n1").probe("n0", 1).probe("n1", 1) => "",
            "after a loss": s.probe("n0", 1).event("a2", "Started", 500).crash("n0", 99).release("a2").and("db", "n1").probe("n1", 1)
                => "critical db from two-writers-possible",
        );
    }
}
