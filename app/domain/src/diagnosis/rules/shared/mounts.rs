//! Evidence and remedies for the mounts that probes see.

use crate::action::Action;
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::remedy::Remedy;
use crate::facts::MountState;
use crate::names::Ref;
use crate::state::{MountReport, VolumeReport};
use crate::text::Sentence;

/// Each volume that has mounts in a chosen state, with those mounts.
pub fn volumes_with_mounts<'a>(
    context: &Context<'a>,
    is_chosen: fn(MountState) -> bool,
) -> Vec<(&'a VolumeReport, Vec<&'a MountReport>)> {
    let mut volumes = Vec::new();
    for volume in context.state.volumes.iter() {
        let mounts: Vec<_> = volume
            .mounts
            .iter()
            .filter(|it| is_chosen(it.state))
            .collect();
        if !mounts.is_empty() {
            volumes.push((volume, mounts));
        }
    }
    volumes
}

/// Completes the sentence "The mount ...".
pub fn how_broken(mount: &MountReport) -> String {
    if let Some(fault) = mount.facts.as_ref().and_then(|it| it.fault) {
        return fault.to_string();
    }
    match mount.state {
        MountState::ReadOnly => "has turned read-only".into(),
        MountState::Hung => "hangs".into(),
        _ => "answers with an error".into(),
    }
}

/// The steps that stop the jobs which hold the volume on the mount's node. `why` completes the sentence "Stop the job, ...".
pub fn stop_holders(volume: &VolumeReport, mount: &MountReport, why: &str) -> Vec<Remedy> {
    let holders = volume
        .claims
        .iter()
        .filter(|claim| claim.is_on(&mount.node) && claim.has_consumer());
    let jobs = Ref::distinct(holders.filter_map(|claim| claim.job.clone()));
    jobs.iter()
        .map(|job| Remedy::action(say!("Stop {}, {}", job, why), Action::StopJob, job))
        .collect()
}

/// The steps that stop the mount's holders and check its file system, if there are commands for that.
pub fn check_file_system(
    context: &Context,
    volume: &VolumeReport,
    mount: &MountReport,
) -> Vec<Remedy> {
    let Some(facts) = &mount.facts else {
        return Vec::new();
    };
    let commands = fsck_commands(
        context,
        &mount.node,
        &facts.fs_type,
        &facts.device,
        &volume.this,
    );
    if commands.is_empty() {
        return Vec::new();
    }
    let mut steps = stop_holders(volume, mount, "so that its file system can be checked.");
    steps.extend(commands);
    steps
}

/// The commands that check and repair a file system. There are none unless it is ext or XFS on a block device.
pub fn fsck_commands(
    context: &Context,
    node: &Ref,
    fs_type: &str,
    device: &str,
    volume: &Ref,
) -> Vec<Remedy> {
    let (check, repair) = match fs_type {
        _ if !device.starts_with("/dev/") => return Vec::new(),
        "ext2" | "ext3" | "ext4" => ("e2fsck -fn", "e2fsck -f"),
        "xfs" => ("xfs_repair -n", "xfs_repair"),
        _ => return Vec::new(),
    };
    let host = by_hand::describe_host(context.state, node);
    // While the probe is silent, the device that it last named may have become another disk.
    if context.index.hosts.fresh(node).is_none() {
        return vec![by_hand::look_again(host, volume)];
    }
    let step = |text: Sentence, program: &str| {
        Remedy::command(text, format!("sudo {program}"))
            .with_argument(device)
            .with_target(volume)
    };
    let first = "Once it is unmounted, and still attached, check the file system on {}. This changes nothing.";
    let second = "If that finds errors, take a snapshot of the disk, and then repair them.";
    vec![step(say!(first, host), check), step(second.into(), repair)]
}

pub fn mount_evidence(context: &Context, volume: &VolumeReport, mount: &MountReport) -> Evidence {
    let which = match &mount.allocation {
        Some(alloc) => say!("the mount of allocation {}", alloc),
        None => "the staging mount".into(),
    };
    let verb = if mount.fresh { "sees" } else { "last saw" };
    let mut text = say!(
        "The probe on {} {} that {} {}.",
        &mount.node,
        verb,
        which,
        condition(mount)
    );
    if !mount.processes().is_empty() {
        let names = mount
            .processes()
            .iter()
            .map(|it| by_hand::describe_process(it, &volume.this));
        text = text.then(say!(" It is held by {}.", Sentence::list(names)));
    }
    let error = mount.facts.as_ref().and_then(|it| it.error.as_ref());
    let claims = volume.claims.iter().filter(|claim| mount.is_of(claim));
    let evidence = Evidence::new(text)
        .quoting(&volume.this, error)
        .about([&mount.node])
        .about(&mount.allocation)
        .about(claims.filter_map(|claim| claim.job.as_ref()));
    match context.index.hosts.get(&mount.node) {
        Some(host) if !mount.fresh => evidence.at(host.heard_at),
        _ => evidence,
    }
}

/// Completes the sentence "The mount ...", for a mount in any state.
fn condition(mount: &MountReport) -> String {
    if mount.state == MountState::Missing {
        return "is not among the host's mounts".into();
    }
    if mount.state.is_broken() {
        return how_broken(mount);
    }
    if mount.is_idle {
        return "has left its path, and is kept mounted where nothing uses it".into();
    }
    match &mount.facts {
        Some(it) if !it.is_on_host => "has left its path, and the kernel still holds it".into(),
        Some(it) if it.writable => "is there, for writing".into(),
        _ => "is there, for reading".into(),
    }
}
