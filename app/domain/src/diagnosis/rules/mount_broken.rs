use super::shared::{check_file_system, how_broken, mount_evidence, stop_holders};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::{MountFault, MountState, Role};
use crate::names::Ref;
use crate::state::{MountReport, VolumeReport};
use crate::text::{Sentence, shell};

const MOST_CURED: usize = 3;

pub fn check(context: &Context) -> Vec<Finding> {
    context
        .mounts_in(MountState::is_broken)
        .filter_map(|(volume, mounts)| finding(context, volume, &mounts))
        .collect()
}

fn finding(context: &Context, volume: &VolumeReport, mounts: &[&MountReport]) -> Option<Finding> {
    let (since, worst) = (
        context.overdue(Code::MountBroken, &volume.this, None)?,
        mounts.first()?,
    );
    let nodes = Ref::by_name(mounts.iter().map(|it| &it.node));
    let how = how_broken(worst);
    let restart = mounts
        .iter()
        .find_map(|mount| restart_under(context, volume, mount));
    let why = restart
        .as_ref()
        .map(|_| say!(" The node plugin of {} restarted under it.", &volume.plugin));
    let summary = say!(
        "The mount of {} on {} {}.{}",
        &volume.this,
        Sentence::list(nodes.clone()),
        how,
        why.unwrap_or_default()
    );
    let plugin = context.plugin_of(volume);
    let by_plugin = plugin
        .filter(|_| is_fuse(worst))
        .and_then(|it| nodes.iter().find_map(|node| context.why_unserved(it, node)));
    let cause = by_plugin.or(context.earlier(&[Code::VolumeAbnormal], &volume.this));
    let logs = plugin
        .filter(|_| is_fuse(worst))
        .map(|it| context.logs_of(it, Role::Node, &worst.node));
    Some(
        Finding::new(
            Code::MountBroken,
            Severity::Critical,
            &volume.this,
            since,
            summary,
        )
        .because(cause)
        .evidence(
            mounts
                .iter()
                .map(|mount| mount_evidence(context, volume, mount))
                .chain(restart),
        )
        .remedies(by_plugin.into_iter().flat_map(|it| it.remedies.to_vec()))
        .remedies(
            mounts
                .iter()
                .take(MOST_CURED)
                .flat_map(|mount| cures(context, volume, mount)),
        )
        .remedies(logs.into_iter().flatten()),
    )
}

fn is_fuse(mount: &MountReport) -> bool {
    mount
        .facts
        .as_ref()
        .is_some_and(|it| it.fs_type.starts_with("fuse"))
}

/// A FUSE daemon dies with its plugin, and a kernel's client can freeze with the plugin's network. A disk does neither.
fn restart_under(
    context: &Context,
    volume: &VolumeReport,
    mount: &MountReport,
) -> Option<Evidence> {
    let mounted_at = context
        .index
        .allocation(mount.allocation.as_ref()?)?
        .started_at()?;
    let instances = context
        .plugin_of(volume)?
        .nodes
        .on(&mount.node)
        .filter_map(|it| context.index.allocation(it.allocation.as_ref()?));
    let started_at = instances
        .filter_map(|it| it.last_event("Started"))
        .map(|it| it.at)
        .max()?;
    let text = say!(
        "The node plugin of {} on {} started after the mount was made.",
        &volume.plugin,
        &mount.node
    );
    let can_be_why = fault(mount).is_none() && (is_fuse(mount) || mount.state == MountState::Hung);
    (started_at > mounted_at && can_be_why)
        .then(|| Evidence::new(text).at(started_at).about([&volume.plugin]))
}

fn fault(mount: &MountReport) -> Option<MountFault> {
    mount.facts.as_ref()?.fault
}

fn cures(context: &Context, volume: &VolumeReport, mount: &MountReport) -> Vec<Remedy> {
    let host = || by_hand::host(context.state, &mount.node);
    let (Some(holder), Some(facts)) = (&mount.allocation, &mount.facts) else {
        return by_hand::unmount(host(), mount.facts.as_deref().into_iter(), &volume.this)
            .into_iter()
            .collect();
    };
    let kernel_log = Remedy::command(
        say!("On {}, read what the kernel says.", host()),
        "sudo dmesg -T | tail -n 40".into(),
    );
    let afresh = mount_afresh(volume, mount, holder);
    match (facts.fault, mount.state) {
        (Some(MountFault::FolderDeleted), _) => {
            let restore = "Restore the folder from a backup before the job runs again. A new mount would start empty.";
            let why = "because nothing that it writes there is kept.";
            [
                stop_holders(volume, mount, why),
                vec![Remedy::advice(restore)],
            ]
            .concat()
        }
        (Some(MountFault::Frozen), _) => {
            let text = say!(
                "If no backup is at work on {}, thaw the file system.",
                host()
            );
            let thaw = Remedy::command(
                text,
                format!("sudo fsfreeze --unfreeze {}", shell::quote(&facts.path)),
            );
            vec![Remedy {
                target: Some(volume.this.clone()),
                ..thaw
            }]
        }
        (Some(MountFault::DeviceGone), _) => {
            let look = "See at your storage provider that the disk still exists, and where it is attached.";
            [vec![kernel_log, Remedy::advice(look)], afresh].concat()
        }
        (Some(MountFault::Refused), _) => {
            let look = "See whether its server has evicted this host, or has changed its export or its key.";
            [vec![kernel_log, Remedy::advice(look)], afresh].concat()
        }
        (_, MountState::Hung) => {
            let text = "Get its server, its disk or its FUSE daemon to answer again. Until then an unmount can hang too.";
            vec![kernel_log, Remedy::advice(text)]
        }
        _ => match check_file_system(context, volume, mount) {
            check if check.is_empty() => afresh,
            check => [vec![kernel_log], check, afresh].concat(),
        },
    }
}

fn mount_afresh(volume: &VolumeReport, mount: &MountReport, holder: &Ref) -> Vec<Remedy> {
    // Each new allocation would be given the dead staging mount that the others keep.
    if volume
        .claims
        .iter()
        .filter(|claim| claim.is_on(&mount.node) && claim.has_consumer())
        .count()
        > 1
    {
        let why = "and run it again once every holder on that node has ended. Until then they keep the broken mount staged.";
        return stop_holders(volume, mount, why);
    }
    let text = say!(
        "Replace {}, which mounts it afresh. A restart does not.",
        holder
    );
    vec![Remedy::action(text, Action::ReplaceAllocation, holder)]
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_after_the_grace_and_its_remedy_fits_the_fault() {
        let fuse = |s: &mut Scene| {
            (s.mount("a2").fs_type, s.mount("a2").error) =
                ("fuse.s3fs".into(), Some("not connected".into()))
        };
        let mut broken = Scene::usual();
        broken
            .event("a0", "Started", 900)
            .event("a2", "Started", 500)
            .probe("n0", 1)
            .mount("a2")
            .state = MountState::Failing;
        cases!(s = broken, s.findings(Code::MountBroken);
            "works": s.mount("a2").state = MountState::Ok => "",
            "just now": s.with(|s| s.memory.has_looked = true) => "",
            "a disk": () => "critical db | on n0 answers with an error. | process 102 (postgres) | dmesg | [stop-job db] | e2fsck -fn /dev/db \
                | [replace-allocation a2] | related [db, a2, n0]",
            "XFS": s.mount("a2").fs_type = "xfs".into() => "critical db | xfs_repair -n /dev/db",
            "read-only": s.mount("a2").state = MountState::ReadOnly => "critical db | has turned read-only | [replace-allocation a2]",
            "hung": s.mount("a2").state = MountState::Hung => "critical db | hangs | to answer again | !replace-allocation",
            "its device is gone": s.mount("a2").fault = Some(MountFault::DeviceGone) => "critical db | has lost its device | [replace-allocation a2] | !e2fsck",
            "corrupt": s.mount("a2").fault = Some(MountFault::Corrupt) => "critical db | new errors | e2fsck -fn /dev/db | e2fsck -f /dev/db",
            "refused": s.mount("a2").fault = Some(MountFault::Refused) => "critical db | now refuses access | evicted | !e2fsck",
            "deleted": s.mount("a2").fault = Some(MountFault::FolderDeleted) => "critical db | its data is gone | [stop-job db] | backup | !replace-allocation",
            "frozen": (s.mount("a2").state, s.mount("a2").fault) = (MountState::Hung, Some(MountFault::Frozen)) => "critical db | fsfreeze --unfreeze /nomad/",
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
