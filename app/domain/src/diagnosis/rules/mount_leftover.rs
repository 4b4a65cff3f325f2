use super::shared::mount_evidence;
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::{MountState, Scope, Source};
use crate::names::Ref;
use crate::state::{MountReport, NodeReport, StrayMount, VolumeReport};
use crate::text::Sentence;

/// The node's page lists them all.
const MOST_STRAYS: usize = 5;

pub fn check(context: &Context) -> Vec<Finding> {
    let of_volumes = context.mounts_in(|state| state == MountState::Leftover);
    let of_volumes = of_volumes.filter_map(|(volume, mounts)| of_volume(context, volume, &mounts));
    let sees_every_volume = context
        .index
        .facts
        .gaps_in(&[Source::Volumes])
        .all(|gap| matches!(gap.scope, Scope::Object(_)));
    let nodes = context
        .state
        .nodes
        .iter()
        .filter(|node| sees_every_volume && !node.strays.is_empty());
    of_volumes
        .chain(nodes.filter_map(|node| of_node(context, node)))
        .collect()
}

fn of_volume(context: &Context, volume: &VolumeReport, mounts: &[&MountReport]) -> Option<Finding> {
    let since = context.overdue(Code::MountLeftover, &volume.this, None)?;
    let nodes = Ref::by_name(mounts.iter().map(|it| &it.node));
    let user = mounts.iter().flat_map(|it| it.processes()).next();
    let by = user.map(|it| {
        say!(
            " It is held by {}, which may be writing.",
            by_hand::name(it, &volume.this)
        )
    });
    let on = Sentence::list(nodes.clone());
    let summary = say!(
        "{} is still mounted on {}, with no live claim there.{}",
        &volume.this,
        on,
        by.unwrap_or_default()
    );
    let held = volume
        .dead_claims()
        .find(|claim| nodes.iter().any(|node| claim.is_on(node)));
    let cause = (context.earlier(
        &[Code::TwoWritersPossible, Code::MountedTwice],
        &volume.this,
    ))
    .or(held.and_then(|claim| context.why_held(volume, claim)))
    .or(context.earlier(&[Code::UnmountFailed], &volume.this))
    .or(context.why_out(nodes.iter().copied()));
    // Nothing is to be killed or unmounted under an allocation that Nomad still has.
    let unended = context
        .state
        .allocations
        .pick(mounts.iter().flat_map(|it| &it.allocation));
    let replace = unended
        .into_iter()
        .filter(|it| !it.facts.has_ended())
        .map(|it| {
            Remedy::action(
                say!("Replace {}, so that the next has a claim.", &it.this),
                Action::ReplaceAllocation,
                &it.this,
            )
        });
    let severity = Severity::critical_if(user.is_some() && volume.disk.one_writer);
    Some(
        Finding::new(Code::MountLeftover, severity, &volume.this, since, summary)
            .because(cause)
            .evidence(
                mounts
                    .iter()
                    .map(|mount| mount_evidence(context, volume, mount)),
            )
            .remedies(
                nodes
                    .iter()
                    .flat_map(|node| by_hand::clear(context.state, node, &volume.this, None)),
            )
            .remedies(replace),
    )
}

fn of_node(context: &Context, node: &NodeReport) -> Option<Finding> {
    let (id, host) = (
        Finding::id_of(Code::MountLeftover, &node.this),
        context.index.hosts.get(&node.this)?,
    );
    let left: Vec<_> = node
        .strays
        .iter()
        .filter(|stray| !stray.is_in_use)
        .collect();
    left.first().and_then(|_| {
        context
            .index
            .hosts
            .confirm(format!("stray/{id}"), &[host], None)
    })?;
    let since = context.overdue(Code::MountLeftover, &node.this, None)?;
    let volumes = Ref::distinct(left.iter().map(|stray| stray.volume.clone()));
    let summary = say!(
        "{} still has mounts of {}, which Nomad does not list.",
        &node.this,
        Sentence::list(&volumes)
    );
    let evidence = left
        .iter()
        .take(MOST_STRAYS)
        .map(|StrayMount { volume, mount, .. }| {
            let users = mount
                .processes
                .iter()
                .map(|it| say!(" It is held by {}.", by_hand::name(it, volume)))
                .next();
            Evidence::new(say!(
                "The probe on {} sees it mounted.{}",
                &node.this,
                users.unwrap_or_default()
            ))
            .quoting(volume, Some(&mount.path))
        });
    Some(
        Finding::new(
            Code::MountLeftover,
            Severity::Warning,
            &node.this,
            since,
            summary,
        )
        .because(context.why_out([&node.this]))
        .evidence(evidence)
        .remedies(
            volumes
                .iter()
                .take(MOST_STRAYS)
                .flat_map(|volume| by_hand::clear(context.state, &node.this, volume, None)),
        ),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_names_what_holds_the_mount_and_how_to_be_rid_of_it() {
        cases!(s = Scene::usual().probe("n0", 1), s.findings(Code::MountLeftover);
            "claimed": () => "",
            "within the grace period": s.seen(99).exit("a2", 59).seen(59) => "",
            "a process has it": s.exit("a2", 99)
                => "critical db | still mounted on n0 | process 102 (postgres), which may be writing | n0 (n0.example) | [sudo kill -KILL 102] \
                    | umount /nomad/csi/node/disk/per-alloc/a2/db/rw-file-system-x /nomad/csi/node/disk/staging/default/db/rw-file-system-x]",
            "none has": s.exit("a2", 99).end_on_host("a2") => "warning db | !kill | umount",
            "only the kernel holds it": s.exit("a2", 99).end_on_host("a2").unmount_on_host("a2").staging("db").is_on_host = false
                => "warning db | finds no process that has it | !umount",
            "it is mounted elsewhere": s.exit("a2", 99).end_on_host("a2").unmount_on_host("a2").mount("a2").other_paths = vec!["/mnt/my rescue".into()]
                => "warning db | umount '/mnt/my rescue' /nomad/",
            "an exporter keeps a copy": s.exit("a2", 99).release_on_host("a2", Release::KeptIdle) => "",
            "of many writers": s.exit("a2", 99).share("db") => "warning db",
            "beside a live holder": s.share("db").and("db", "n0").probe("n0", 1).exit("a2", 99) => "warning db | per-alloc/a2 | !staging | !per-alloc/a3",
            "its holder was lost": s.crash("n0", 99) => "critical db from claim-stale",
            "its unmount failed": s.exit("a2", 99).unmount("n0", "db: busy", 90) => "critical db from unmount-failed",
            "the volume is gone": s.exit("a2", 99).deregister("db") => "warning n0 | mounts of db, which | process 102 | kill -KILL 102 | umount",
            "and its holder too": s.exit("a2", 99).collect("a2").deregister("db") => "warning n0 | mounts of db, which",
            "under a task that runs": s.deregister("db") => "",
            "it may be hidden": s.exit("a2", 99).deregister("db").gap(Scope::Namespace("default".into())) => "",
        );
    }
}
