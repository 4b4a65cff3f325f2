use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Evidence;
use crate::facts::MountState;
use crate::names::Ref;
use crate::state::{MountReport, VolumeReport};
use crate::text::Sentence;

impl<'a> Context<'a> {
    /// Each volume that has mounts in a chosen state, with those.
    pub fn mounts_in(
        &self,
        is_chosen: fn(MountState) -> bool,
    ) -> impl Iterator<Item = (&'a VolumeReport, Vec<&'a MountReport>)> + use<'a> {
        let chosen = move |volume: &'a VolumeReport| {
            (volume, volume.mounts.iter().filter(|it| is_chosen(it.state)).collect::<Vec<_>>())
        };
        self.state.volumes.iter().map(chosen).filter(|(_, mounts)| !mounts.is_empty())
    }
}

/// Its node and its allocation, and that one's job.
fn parties<'a>(volume: &'a VolumeReport, mount: &'a MountReport) -> impl Iterator<Item = &'a Ref> {
    let job = volume.claims.iter().filter(|claim| mount.is_of(claim)).flat_map(|claim| &claim.job);
    [&mount.node].into_iter().chain(&mount.allocation).chain(job)
}

pub fn mount_evidence(context: &Context, volume: &VolumeReport, mount: &MountReport) -> Evidence {
    let whose =
        mount.allocation.as_ref().map_or("the staging mount".into(), |it| say!("the mount of allocation {}", it));
    let how = match (mount.state, &mount.facts) {
        (MountState::Missing, _) => "is not among the host's mounts",
        (MountState::Failing, _) => "answers with an error",
        (MountState::Hung, _) => "does not answer",
        (MountState::ReadOnly, _) => "has turned read-only",
        (_, Some(it)) if !it.is_on_host => "is gone from the host, and lives on in a task",
        (_, Some(it)) if it.writable => "is there, for writing",
        _ => "is there, for reading",
    };
    let users = Sentence::list(mount.processes().iter().map(|it| by_hand::name(it, &volume.this)));
    let users = if mount.processes().is_empty() { Sentence::default() } else { say!(" It is held by {}.", users) };
    let last_heard = context.index.hosts.get(&mount.node).map(|host| host.heard_at).filter(|_| !mount.fresh);
    let tense = if mount.fresh { "sees" } else { "last saw" };
    Evidence::new(say!("The probe on {} {} that {} {}.{}", &mount.node, tense, whose, how, users))
        .at(last_heard)
        .quoting(&volume.this, mount.facts.as_ref().and_then(|it| it.error.as_ref()))
        .about(parties(volume, mount))
}
