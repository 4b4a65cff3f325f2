use crate::action::Action;
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Remedy};
use crate::facts::MountState;
use crate::names::Ref;
use crate::state::{MountReport, VolumeReport};
use crate::text::{Sentence, shell};

impl<'a> Context<'a> {
    /// Each volume that has mounts in a chosen state, with those.
    pub fn mounts_in(
        &self,
        is_chosen: fn(MountState) -> bool,
    ) -> impl Iterator<Item = (&'a VolumeReport, Vec<&'a MountReport>)> + use<'a> {
        let chosen = move |volume: &'a VolumeReport| {
            (
                volume,
                volume
                    .mounts
                    .iter()
                    .filter(|it| is_chosen(it.state))
                    .collect::<Vec<_>>(),
            )
        };
        self.state
            .volumes
            .iter()
            .map(chosen)
            .filter(|(_, mounts)| !mounts.is_empty())
    }
}

/// Its node and its allocation, and that one's job.
fn parties<'a>(volume: &'a VolumeReport, mount: &'a MountReport) -> impl Iterator<Item = &'a Ref> {
    let job = volume
        .claims
        .iter()
        .filter(|claim| mount.is_of(claim))
        .flat_map(|claim| &claim.job);
    [&mount.node]
        .into_iter()
        .chain(&mount.allocation)
        .chain(job)
}

/// The end of a sentence that begins with the mount.
pub fn how_broken(mount: &MountReport) -> String {
    match (mount.facts.as_ref().and_then(|it| it.fault), mount.state) {
        (Some(fault), _) => fault.to_string(),
        (None, MountState::ReadOnly) => "has turned read-only".into(),
        (None, MountState::Hung) => "hangs".into(),
        (None, _) => "answers with an error".into(),
    }
}

/// Stops the jobs that hold the volume on the mount's node.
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

/// The steps that check and repair its file system. There are none for a kind that has no such program.
pub fn check_file_system(
    context: &Context,
    volume: &VolumeReport,
    mount: &MountReport,
) -> Vec<Remedy> {
    let Some(facts) = mount.facts.as_ref().filter(|it| it.is_on_a_block_device()) else {
        return Vec::new();
    };
    let (check, repair) = match &*facts.fs_type {
        "ext2" | "ext3" | "ext4" => ("e2fsck -fn", "e2fsck -f"),
        "xfs" => ("xfs_repair -n", "xfs_repair"),
        _ => return Vec::new(),
    };
    let command = |text: Sentence, program: &str| Remedy {
        target: Some(volume.this.clone()),
        ..Remedy::command(
            text,
            format!("sudo {program} {}", shell::quote(&facts.device)),
        )
    };
    let host = by_hand::host(context.state, &mount.node);
    let look = "Once it is unmounted, and still attached, check the file system on {}. This changes nothing.";
    let mend = "If that finds errors, take a snapshot of the disk, and then repair them.";
    let mut steps = stop_holders(volume, mount, "so that its file system can be checked.");
    steps.extend([
        command(say!(look, host), check),
        command(mend.into(), repair),
    ]);
    steps
}

pub fn mount_evidence(context: &Context, volume: &VolumeReport, mount: &MountReport) -> Evidence {
    let whose = mount
        .allocation
        .as_ref()
        .map_or("the staging mount".into(), |it| {
            say!("the mount of allocation {}", it)
        });
    let how = match (mount.state, &mount.facts) {
        (MountState::Missing, _) => "is not among the host's mounts".into(),
        (state, _) if state.is_broken() => how_broken(mount),
        _ if mount.is_idle => "has left its path, and is kept mounted where nothing uses it".into(),
        (_, Some(it)) if !it.is_on_host => {
            "has left its path, and the kernel still holds it".into()
        }
        (_, Some(it)) if it.writable => "is there, for writing".into(),
        _ => "is there, for reading".to_owned(),
    };
    let users = Sentence::list(
        mount
            .processes()
            .iter()
            .map(|it| by_hand::name(it, &volume.this)),
    );
    let users = if mount.processes().is_empty() {
        Sentence::default()
    } else {
        say!(" It is held by {}.", users)
    };
    let last_heard = context
        .index
        .hosts
        .get(&mount.node)
        .map(|host| host.heard_at)
        .filter(|_| !mount.fresh);
    let tense = if mount.fresh { "sees" } else { "last saw" };
    Evidence::new(say!(
        "The probe on {} {} that {} {}.{}",
        &mount.node,
        tense,
        whose,
        how,
        users
    ))
    .at(last_heard)
    .quoting(
        &volume.this,
        mount.facts.as_ref().and_then(|it| it.error.as_ref()),
    )
    .about(parties(volume, mount))
}
