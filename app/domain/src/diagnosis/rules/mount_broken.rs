//! `mount-broken`: a probe sees that a mount answers with errors, hangs or has turned read-only, or that
//! the path of a host volume does so or is gone.

use std::collections::BTreeMap;

use super::shared::{
    BrokenPath, check_file_system, how_broken, mount_evidence, node_plugin_cause, read_plugin_logs,
    stop_holders, volumes_with_mounts,
};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Impact, Rule};
use crate::facts::{MountFault, MountState, Role, Source};
use crate::names::Ref;
use crate::state::{MountReport, VolumeReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::MountBroken,
    title: "The mount of {} is broken",
    needs: &[Source::Volumes],
    caused_by: &[
        Code::DrainUnsafe,
        Code::PluginNeverHealthy,
        Code::NodePluginDown,
        Code::VolumeAbnormal,
        Code::MountBroken,
    ],
    impact: Some(Impact::VolumeWithoutMount),
    flags: &[Flag::QuotesAnError],
    check,
};

/// A finding has remedies for only this many of its mounts.
const MOST_REPAIRED: usize = 3;

fn check(context: &Context) -> Vec<Finding> {
    volumes_with_mounts(context, MountState::is_broken)
        .into_iter()
        .filter_map(|(volume, mounts)| finding(context, volume, &mounts))
        .chain(of_host_volumes(context))
        .collect()
}

/// Where one fault of a file system breaks many paths, the finding of one is the cause of the others.
fn of_host_volumes(context: &Context) -> Vec<Finding> {
    let mut by_fault = BTreeMap::<_, Vec<_>>::new();
    for volume in context.state.host_volumes.iter() {
        if let Some(path) = BrokenPath::of(context, volume)
            && let Some(since) = context.overdue(RULE.code, &volume.this, None)
        {
            let finding = RULE
                .finding(path.severity(), &volume.this, since, path.summary())
                .evidence([path.evidence(context)])
                .remedies(path.remedies(context));
            by_fault.entry(path.fault_key()).or_default().push(finding);
        }
    }
    let mut all = Vec::new();
    for mut findings in by_fault.into_values() {
        findings.sort_by_key(|it| (it.severity, it.since));
        let others = findings.split_off(1);
        all.extend(others.into_iter().map(|it| it.because(findings.first())));
        all.extend(findings);
    }
    all
}

fn finding(context: &Context, volume: &VolumeReport, mounts: &[&MountReport]) -> Option<Finding> {
    let since = context.overdue(RULE.code, &volume.this, None)?;
    let worst = mounts.first()?;
    let nodes = Ref::by_name(mounts.iter().map(|it| &it.node));
    let text = "The mount of {} on {} {}.";
    let mut summary = say!(
        text,
        &volume.this,
        Sentence::list(nodes.clone()),
        how_broken(worst)
    );
    let mut evidence: Vec<_> = mounts
        .iter()
        .map(|mount| mount_evidence(context, volume, mount))
        .collect();
    if let Some(restart) = mounts
        .iter()
        .find_map(|mount| plugin_restart(context, volume, mount))
    {
        let text = " The node plugin of {} restarted under it.";
        summary = summary.then(say!(text, &volume.plugin));
        evidence.push(restart);
    }

    let mut cause = context.earlier_finding(&[Code::VolumeAbnormal], &volume.this);
    let mut remedies = Vec::new();
    let mut log_steps = Vec::new();
    // The node plugin runs the daemon of a FUSE mount, so only such a mount depends on it.
    if is_fuse(worst)
        && let Some(plugin) = context.plugin_of(volume)
    {
        if let Some(outage) = nodes
            .iter()
            .find_map(|node| node_plugin_cause(context, plugin, node))
        {
            cause = Some(outage);
            remedies = outage.remedies.to_vec();
        }
        log_steps = read_plugin_logs(context, plugin, Role::Node, &worst.node);
    }
    for mount in mounts.iter().take(MOST_REPAIRED) {
        remedies.extend(repair(context, volume, mount));
    }
    remedies.extend(log_steps);
    Some(
        RULE.finding(Severity::Critical, &volume.this, since, summary)
            .because(cause)
            .evidence(evidence)
            .remedies(remedies),
    )
}

fn is_fuse(mount: &MountReport) -> bool {
    mount
        .facts
        .as_ref()
        .is_some_and(|it| it.fs_type.starts_with("fuse"))
}

/// Evidence that the node plugin restarted after the mount was made, if that can be what broke it. A FUSE daemon dies with
/// its plugin, and a network file system can hang with the plugin's network. A disk does neither.
fn plugin_restart(
    context: &Context,
    volume: &VolumeReport,
    mount: &MountReport,
) -> Option<Evidence> {
    let has_known_fault = mount.facts.as_ref().is_some_and(|it| it.fault.is_some());
    let depends_on_plugin = is_fuse(mount) || mount.state == MountState::Hung;
    if has_known_fault || !depends_on_plugin {
        return None;
    }
    let holder = context.index.allocation(mount.allocation.as_ref()?)?;
    let plugin_started_at = context
        .plugin_of(volume)?
        .nodes
        .on(&mount.node)
        .filter_map(|instance| context.index.allocation(instance.allocation.as_ref()?))
        .filter_map(|alloc| alloc.last_event("Started"))
        .map(|event| event.at)
        .max()?;
    if plugin_started_at <= holder.started_at()? {
        return None;
    }
    let text = "The node plugin of {} on {} started after the mount was made.";
    Some(
        Evidence::new(say!(text, &volume.plugin, &mount.node))
            .at(plugin_started_at)
            .about([&volume.plugin]),
    )
}

/// The steps that fit the mount's fault.
fn repair(context: &Context, volume: &VolumeReport, mount: &MountReport) -> Vec<Remedy> {
    let host = by_hand::describe_host(context.state, &mount.node);
    let Some(facts) = mount.facts.as_deref() else {
        return Vec::new();
    };
    // A staging mount has no allocation to replace.
    let Some(holder) = &mount.allocation else {
        if !mount.fresh {
            return vec![by_hand::look_again(host, &volume.this)];
        }
        return Vec::from_iter(by_hand::unmount(host, &[facts], &volume.this));
    };
    let text = say!("On {}, read what the kernel says.", host.clone());
    let kernel_log = Remedy::command(text, "sudo dmesg -T | tail -n 40".into());
    let mut steps = Vec::new();
    match facts.fault {
        Some(MountFault::FolderDeleted) => {
            let why = "because nothing that it writes there is kept.";
            steps.extend(stop_holders(volume, mount, why));
            let text = "Restore the folder from a backup before the job runs again. A new mount would start empty.";
            steps.push(Remedy::advice(text));
        }
        Some(MountFault::Frozen) => {
            let text = say!("If no backup is at work on {}, thaw the file system.", host);
            steps.push(
                Remedy::command(text, "sudo fsfreeze --unfreeze".into())
                    .with_argument(&facts.path)
                    .with_target(&volume.this),
            );
        }
        Some(MountFault::DeviceGone) => {
            let text = "See at your storage provider that the disk still exists, and where it is attached.";
            steps.extend([kernel_log, Remedy::advice(text)]);
            steps.extend(mount_afresh(volume, mount, holder));
        }
        Some(MountFault::Refused) => {
            let text = "See whether its server has evicted this host, or has changed its export or its key.";
            steps.extend([kernel_log, Remedy::advice(text)]);
            steps.extend(mount_afresh(volume, mount, holder));
        }
        _ if mount.state == MountState::Hung => {
            let text = "Get its server, its disk or its FUSE daemon to answer again. Until then an unmount can hang too.";
            steps.extend([kernel_log, Remedy::advice(text)]);
        }
        _ => {
            let fsck = check_file_system(context, volume, mount);
            if !fsck.is_empty() {
                steps.push(kernel_log);
                steps.extend(fsck);
            }
            steps.extend(mount_afresh(volume, mount, holder));
        }
    }
    steps
}

fn mount_afresh(volume: &VolumeReport, mount: &MountReport, holder: &Ref) -> Vec<Remedy> {
    let holders = volume
        .claims
        .iter()
        .filter(|claim| claim.is_on(&mount.node) && claim.has_consumer());
    // With other holders on the node, a new allocation would be given the dead staging mount that they keep.
    if holders.count() > 1 {
        let why = "and run it again once every holder on that node has ended. Until then they keep the broken mount staged.";
        return stop_holders(volume, mount, why);
    }
    let text = "Replace {}, which mounts it afresh. A restart does not.";
    vec![Remedy::action(
        say!(text, holder),
        Action::ReplaceAllocation,
        holder,
    )]
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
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
        cases!(s = broken, describe_findings(&s, Code::MountBroken);
            "works": s.mount("a2").state = MountState::Ok => "",
            "just now": s.with(|s| s.memory.has_looked = true) => "",
            "a disk": () => "critical db | on n0 answers with an error. | process 102 (postgres) | dmesg | [stop-job db] | e2fsck -fn /dev/db \
                | [replace-allocation a2] | related [db, a2, n0]",
            "XFS": s.mount("a2").fs_type = "xfs".into() => "critical db | xfs_repair -n /dev/db",
            "read-only": s.mount("a2").state = MountState::ReadOnly => "critical db | has turned read-only | [replace-allocation a2]",
            "hung": s.mount("a2").state = MountState::Hung => "critical db | hangs | to answer again | steps [dmesg, advice]",
            "its device is gone": s.mount("a2").fault = Some(MountFault::DeviceGone) => "critical db | has lost its device | [replace-allocation a2] \
                    | steps [dmesg, advice, replace-allocation]",
            "corrupt": s.mount("a2").fault = Some(MountFault::Corrupt) => "critical db | new errors | e2fsck -fn /dev/db | e2fsck -f /dev/db",
            "refused": s.mount("a2").fault = Some(MountFault::Refused) => "critical db | now refuses access | evicted \
                    | steps [dmesg, advice, replace-allocation]",
            "deleted": s.mount("a2").fault = Some(MountFault::FolderDeleted) => "critical db | its data is gone | [stop-job db] | backup \
                    | steps [stop-job, advice]",
            "frozen": (s.mount("a2").state, s.mount("a2").fault) = (MountState::Hung, Some(MountFault::Frozen)) => "critical db | fsfreeze --unfreeze /nomad/",
            "FUSE": s.with(fuse) => "critical db | not connected | [replace-allocation a2] | alloc logs \
                    | steps [replace-allocation, alloc logs, alloc logs] | evidence [1]",
            "its plugin restarted": s.with(fuse).event("a0", "Started", 99) => "critical db | The node plugin of disk restarted under it",
            "which harms no disk": s.event("a0", "Started", 99) => "critical db | evidence [1]",
            "its plugin is down": s.with(fuse).fail("a0", 99) => "critical db from node-plugin-down",
            "another holder keeps it": s.with(fuse).share("db").and_place("db", "n0") => "critical db | [stop-job db] \
                    | steps [stop-job, alloc logs, alloc logs]",
            "the probe fell silent": s.report_again("n0", 99) => "critical db | last saw | probe --once | !e2fsck",
            "under one that is starting": s.wait("a2", 5).with(|s| s.host("n0").mounts.truncate(1)).staging("db").state = MountState::Failing
                => "critical db | the staging mount | sudo umount /nomad/csi/node/disk/staging/default/db/",
        );
    }
}
