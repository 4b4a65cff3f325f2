use super::shared::mount_evidence;
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::{Mount, MountState, Role};
use crate::names::Ref;
use crate::state::{MountReport, VolumeReport};
use crate::text::{Sentence, shell};

const MOST_CURED: usize = 3;

pub fn check(context: &Context) -> Vec<Finding> {
    context.mounts_in(MountState::is_broken).filter_map(|(volume, mounts)| finding(context, volume, &mounts)).collect()
}

fn finding(context: &Context, volume: &VolumeReport, mounts: &[&MountReport]) -> Option<Finding> {
    let (since, worst) = (context.overdue(Code::MountBroken, &volume.this, None)?, mounts.first()?);
    let nodes = Ref::by_name(mounts.iter().map(|it| &it.node));
    let how = match worst.state {
        MountState::ReadOnly => "has turned read-only",
        MountState::Hung => "hangs",
        _ => "answers with an error",
    };
    let restart = mounts.iter().find_map(|mount| restart_under(context, volume, mount));
    let why = restart.as_ref().map(|_| say!(" The node plugin of {} restarted under it.", &volume.plugin));
    let summary =
        say!("The mount of {} on {} {}.{}", &volume.this, Sentence::list(nodes.clone()), how, why.unwrap_or_default());
    let plugin = context.plugin_of(volume);
    let by_plugin =
        plugin.filter(|_| is_fuse(worst)).and_then(|it| nodes.iter().find_map(|node| context.why_unserved(it, node)));
    let cause = by_plugin.or(context.earlier(&[Code::VolumeAbnormal], &volume.this));
    let logs = plugin.filter(|_| is_fuse(worst)).map(|it| context.logs_of(it, Role::Node, &worst.node));
    Some(
        Finding::new(Code::MountBroken, Severity::Critical, &volume.this, since, summary)
            .because(cause)
            .evidence(mounts.iter().map(|mount| mount_evidence(context, volume, mount)).chain(restart))
            .remedies(by_plugin.into_iter().flat_map(|it| it.remedies.to_vec()))
            .remedies(mounts.iter().take(MOST_CURED).flat_map(|mount| cures(context, volume, mount)))
            .remedies(logs.into_iter().flatten()),
    )
}

fn is_fuse(mount: &MountReport) -> bool {
    mount.facts.as_ref().is_some_and(|it| it.fs_type.starts_with("fuse"))
}

/// A FUSE daemon dies with its plugin, and a kernel's client can freeze with the plugin's network. A disk does neither.
fn restart_under(context: &Context, volume: &VolumeReport, mount: &MountReport) -> Option<Evidence> {
    let mounted_at = context.index.allocation(mount.allocation.as_ref()?)?.started_at()?;
    let instances = context
        .plugin_of(volume)?
        .nodes
        .on(&mount.node)
        .filter_map(|it| context.index.allocation(it.allocation.as_ref()?));
    let started_at = instances.filter_map(|it| it.last_event("Started")).map(|it| it.at).max()?;
    let text = say!("The node plugin of {} on {} started after the mount was made.", &volume.plugin, &mount.node);
    let can_be_why = is_fuse(mount) || mount.state == MountState::Hung;
    (started_at > mounted_at && can_be_why).then(|| Evidence::new(text).at(started_at).about([&volume.plugin]))
}

fn cures(context: &Context, volume: &VolumeReport, mount: &MountReport) -> Vec<Remedy> {
    let (host, facts) = (|| by_hand::host(context.state, &mount.node), mount.facts.as_deref());
    let of_volume = |remedy| Remedy { target: Some(volume.this.clone()), ..remedy };
    let kernel_log =
        Remedy::command(say!("On {}, read what the kernel says.", host()), "sudo dmesg -T | tail -n 40".into());
    let holders = || volume.claims.iter().filter(|claim| claim.is_on(&mount.node) && claim.has_consumer());
    let stop = |why: &str| {
        let jobs = Ref::distinct(holders().filter_map(|claim| claim.job.clone()));
        jobs.iter().map(|job| Remedy::action(say!("Stop {}, {}", job, why), Action::StopJob, job)).collect::<Vec<_>>()
    };
    let Some(holder) = &mount.allocation else {
        let unmount = by_hand::unmount(host(), facts.into_iter(), &volume.this);
        return unmount.into_iter().collect();
    };
    let afresh = match holders().count() {
        // Each new allocation would be given the dead staging mount that the others keep.
        2.. => stop(
            "and run it again once every holder on that node has ended. Until then they keep the broken mount staged.",
        ),
        _ => vec![Remedy::action(
            say!("Replace {}, which mounts it afresh. A restart does not.", holder),
            Action::ReplaceAllocation,
            holder,
        )],
    };
    match (mount.state, facts.and_then(repair_command)) {
        (MountState::Hung, _) => {
            let text = "Get its server, its disk or its FUSE daemon to answer again. Until then an unmount hangs too.";
            vec![kernel_log, Remedy::advice(text)]
        }
        (_, Some(command)) => {
            let text = say!(
                "Once it is unmounted, and still attached, check the file system on {}. This changes nothing.",
                host()
            );
            let check = of_volume(Remedy::command(text, command));
            [kernel_log]
                .into_iter()
                .chain(stop("so that its file system can be checked."))
                .chain([check])
                .chain(afresh)
                .collect()
        }
        (_, None) => afresh,
    }
}

fn repair_command(mount: &Mount) -> Option<String> {
    let program = match &*mount.fs_type {
        "ext2" | "ext3" | "ext4" => "e2fsck -fn",
        "xfs" => "xfs_repair -n",
        _ => return None,
    };
    mount.device.starts_with("/dev/").then(|| format!("sudo {program} {}", shell::quote(&mount.device)))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_after_the_grace_and_its_remedy_fits_the_fault() {
        let fuse = |s: &mut Scene| {
            (s.mount("a2").fs_type, s.mount("a2").error) = ("fuse.s3fs".into(), Some("not connected".into()))
        };
        let mut broken = Scene::usual();
        broken.event("a0", "Started", 900).event("a2", "Started", 500).probe("n0", 1).mount("a2").state =
            MountState::Failing;
        cases!(s = broken, s.findings(Code::MountBroken);
            "works": s.mount("a2").state = MountState::Ok => "",
            "just now": s.with(|s| s.memory.has_looked = true) => "",
            "a disk": () => "critical db | on n0 answers with an error. | process 102 (postgres) | dmesg | [stop-job db] | e2fsck -fn /dev/db \
                | [replace-allocation a2] | related [db, a2, n0]",
            "XFS": s.mount("a2").fs_type = "xfs".into() => "critical db | xfs_repair -n /dev/db",
            "read-only": s.mount("a2").state = MountState::ReadOnly => "critical db | has turned read-only | [replace-allocation a2]",
            "hung": s.mount("a2").state = MountState::Hung => "critical db | hangs | to answer again | !replace-allocation",
            "FUSE": s.with(fuse) => "critical db | not connected | [replace-allocation a2] | alloc logs | !dmesg | !restarted",
            "its plugin restarted": s.with(fuse).event("a0", "Started", 99) => "critical db | The node plugin of disk restarted under it",
            "which harms no disk": s.event("a0", "Started", 99) => "critical db | !restarted",
            "its plugin is down": s.with(fuse).fail("a0", 99) => "critical db from node-plugin-down",
            "another holder keeps it": s.with(fuse).share("db").and("db", "n0") => "critical db | [stop-job db] | !replace-allocation",
            "the probe fell silent": s.heard("n0", 99) => "critical db | last saw",
            "under one that is starting": s.wait("a2", 5).with(|s| s.host("n0").mounts.truncate(1)).staging("db").state = MountState::Failing
                => "critical db | the staging mount | sudo umount /nomad/csi/node/disk/staging/default/db/",
        );
    }
}
