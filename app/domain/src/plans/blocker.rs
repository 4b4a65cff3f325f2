//! Every reason to refuse an action, with its sentence and with the remedy that would lift it.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use utoipa::ToSchema;

use crate::action::Action;
use crate::diagnosis::{Remedy, by_hand};
use crate::facts::{Feature, Process, Version, version_text};
use crate::names::Ref;
use crate::report::Report;
use crate::state::{ClaimReport, ClaimState, DiskUser, VolumeReport, WaitingWriter};
use crate::text::{Sentence, bytes};

/// A variant's name, in kebab case, is the code that users see.
#[derive(IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Blocker<'a> {
    Stale,
    Unreadable(Sentence),
    TargetAbsent,
    UnsafeId,
    NothingToDo(&'static str),
    NotCsi,
    ClaimInUse {
        volume: &'a Ref,
        claim: &'a ClaimReport,
    },
    LastInstance {
        plugin: &'a Ref,
        volume: &'a Ref,
        claim: &'a ClaimReport,
    },
    LastController {
        plugin: &'a Ref,
    },
    NoDeadClaim {
        first: Option<&'a ClaimReport>,
    },
    NodePluginDown {
        plugin: &'a Ref,
        node: &'a Ref,
    },
    ControllerDown {
        plugin: &'a Ref,
    },
    PluginAbsent {
        plugin: &'a Ref,
    },
    /// Nomad has the feature from the release `needs` on. Without that, the plugin lacks it.
    NotSupported {
        plugin: &'a Ref,
        feature: Feature,
        needs: Option<Version>,
    },
    ReaperWouldUnmount {
        volume: &'a VolumeReport,
        claim: &'a ClaimReport,
    },
    DetachWouldCutOff {
        volume: &'a VolumeReport,
        user: &'a DiskUser,
    },
    StillRuns {
        user: &'a DiskUser,
    },
    StillMounted {
        volume: Ref,
        node: Ref,
        process: Option<&'a Process>,
        lift: Option<Box<Remedy>>,
    },
    HiddenRisk,
    NoSavedSpec,
    SpecIncomplete,
    DiskDeleted,
    IdTaken,
    DiskClaimed {
        volume: &'a Ref,
    },
    /// The volume's ID never named that disk.
    NoSuchDisk {
        disk: &'a str,
    },
    NoExternalId,
    DiskShared,
    NoSuchNamespace {
        namespace: &'a str,
    },
    NoSuchSnapshot {
        id: &'a str,
    },
    SnapshotNotReady {
        id: &'a str,
    },
    SnapshotsUnknown {
        why: &'a str,
    },
    IdInUse {
        id: &'a str,
        volume: Ref,
    },
    #[strum(serialize = "claim-changing")]
    ClaimBeingTaken {
        job: &'a Ref,
    },
    #[strum(serialize = "claim-changing")]
    ClaimBeingReleased {
        volume: &'a Ref,
        claim: &'a ClaimReport,
    },
    HolderLost {
        volume: &'a Ref,
        claim: &'a ClaimReport,
    },
    #[strum(serialize = "holder-lost")]
    UserInDoubt {
        user: &'a DiskUser,
    },
    #[strum(serialize = "node-plugin-down")]
    CannotGrowOn {
        plugin: &'a Ref,
        node: &'a Ref,
    },
    SharedFileSystem,
    SizeUnknown,
    NotLarger {
        wanted: u64,
        present: u64,
    },
    TooLarge,
    NodeNotReady,
    ControllerCannotMove {
        plugin: &'a Ref,
    },
    NodePluginNotSystem {
        plugin: &'a Ref,
        job: &'a Ref,
    },
    ClaimOnUnknownNode {
        volume: &'a Ref,
    },
    JobStopped {
        job: &'a Ref,
    },
    VolumeAbsent {
        volume: &'a Ref,
    },
    WriterInDoubt {
        volume: Ref,
        writer: &'a DiskUser,
    },
    WritersForgotten {
        plugin: &'a Ref,
    },
    TwoWouldStart {
        other: &'a WaitingWriter,
    },
    NotRetried {
        job: &'a Ref,
    },
    AlreadyStopping,
    HasEnded {
        job: &'a Ref,
    },
    OutOfReach {
        node: &'a Ref,
    },
    NodeIneligible {
        node: &'a Ref,
    },
    MountsMayDie {
        user: &'a DiskUser,
    },
}

/// A blocker as the operator sees it: its code, its sentence, and the remedy that would lift it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Blocked {
    pub code: String,
    #[serde(flatten)]
    pub text: Sentence,
    pub lift: Remedy,
}

impl<'a> Blocker<'a> {
    /// The blocker for a task that uses a disk and for which no person's word will do. It cites the
    /// best evidence that there is: a probe's report, then a claim, then the task alone.
    pub(super) fn in_use(report: &'a Report, user: &'a DiskUser) -> Self {
        match (&user.volume, &user.node, report.claim_of(user)) {
            (Some(volume), Some(node), _) if user.is_known_only_to_a_probe() => {
                let process = user.process.as_ref();
                let lift = by_hand::first_step(report, node, volume, process).map(Box::new);
                Self::StillMounted {
                    volume: volume.clone(),
                    node: node.clone(),
                    process,
                    lift,
                }
            }
            (.., Some((volume, claim))) => Self::ClaimInUse {
                volume: &volume.this,
                claim,
            },
            (Some(volume), ..) if !user.is_running() => Self::WriterInDoubt {
                volume: volume.clone(),
                writer: user,
            },
            _ => Self::StillRuns { user },
        }
    }

    pub(super) fn explain(self, target: &Ref) -> Blocked {
        let code = <&str>::from(&self).into();
        let advice = Remedy::advice;
        let (text, lift) = match self {
            Self::Stale => (
                say!("Nomad cannot be read, so csiwatch cannot tell whether this is safe."),
                advice(say!("Wait until csiwatch reaches Nomad again.")),
            ),
            Self::Unreadable(what) => (
                say!("csiwatch cannot tell whether this is safe. {}", what),
                advice(say!(
                    "Let csiwatch's token read it. If its ID has a /, stop the jobs that use it, and wait until it has no claims."
                )),
            ),
            Self::TargetAbsent => (
                say!("Nomad has no {} {}.", target.kind.noun(), target),
                advice(say!("Check the ID and the namespace.")),
            ),
            Self::UnsafeId => (
                say!(
                    "Nomad could route a call about {} to another object, because of the / or the dots in its ID.",
                    target
                ),
                advice(say!(
                    "Nothing lifts this. Leave the object alone, and use another ID in its place."
                )),
            ),
            Self::NothingToDo(why) => (
                say!("{} {}.", target, why),
                advice(say!("Nothing needs doing.")),
            ),
            Self::NotCsi => (
                say!("{} runs no CSI plugin and uses no volume.", target),
                advice(say!("Use Nomad itself for other jobs.")),
            ),
            Self::ClaimInUse { volume, claim } => (
                say!(
                    "{} is claimed by {}, which {}.",
                    volume,
                    claim.holder(),
                    claim.condition()
                ),
                how_to_free(volume, claim),
            ),
            Self::LastInstance {
                plugin,
                volume,
                claim,
            } => (
                say!(
                    "It runs the last instance of {} that could unmount {} from {}.",
                    plugin,
                    volume,
                    claim.holder()
                ),
                how_to_free(volume, claim),
            ),
            Self::LastController { plugin } => (
                say!(
                    "It runs the last controller of {}, and claims exist that only a controller can detach.",
                    plugin
                ),
                advice(say!(
                    "Start another controller, or first stop every consumer of {}.",
                    plugin
                )),
            ),
            Self::NoDeadClaim { first: None } => (
                say!("{} has no claim to release.", target),
                advice(say!("Nothing needs doing.")),
            ),
            Self::NoDeadClaim { first: Some(claim) } => (
                say!(
                    "No claim is dead: {} {}.",
                    claim.holder(),
                    claim.condition()
                ),
                how_to_end_claim(claim),
            ),
            Self::NodePluginDown { plugin, node } => (
                say!(
                    "{} is up but has no healthy instance of {}, so the claim would go with the disk still mounted.",
                    node,
                    plugin
                ),
                advice(say!(
                    "Get {} running on {} again, or power that node off.",
                    plugin,
                    node
                )),
            ),
            Self::ControllerDown { plugin } => (
                say!(
                    "{} needs a controller, and has no healthy one that Nomad would call.",
                    plugin
                ),
                advice(say!(
                    "Get the controller of {} running again, on an eligible node.",
                    plugin
                )),
            ),
            Self::PluginAbsent { plugin } => (
                say!("Nomad does not list plugin {}.", plugin),
                advice(say!(
                    "Run the job of {} again, and let it turn healthy.",
                    plugin
                )),
            ),
            Self::NotSupported {
                feature,
                needs: Some(release),
                ..
            } => (
                say!(
                    "This version of Nomad cannot {}. That came with Nomad {}.",
                    feature.words(),
                    version_text(&release)
                ),
                advice(say!(
                    "Upgrade Nomad's servers and clients, or use the storage provider's own tools."
                )),
            ),
            Self::NotSupported {
                plugin,
                feature,
                needs: None,
            } => (
                say!("Plugin {} cannot {}.", plugin, feature.words()),
                advice(say!(
                    "Run a controller of {} that can, or use the storage provider's own tools.",
                    plugin
                )),
            ),
            Self::ReaperWouldUnmount { volume, claim } => (
                say!(
                    "This makes Nomad release claims, and it would also unmount {} under {}. That {}, and may be writing.",
                    &volume.this,
                    claim.holder(),
                    claim.condition()
                ),
                how_to_end_claim(claim),
            ),
            Self::DetachWouldCutOff { volume, user } => (
                say!(
                    "This makes Nomad release a claim on {}, and its controller would take the disk from {}, which uses it as {}.",
                    &volume.this,
                    user.describe(),
                    Sentence::list(&user.volume),
                ),
                how_to_end_use(user),
            ),
            Self::StillRuns { user } => (user.still_there(), how_to_end_use(user)),
            Self::StillMounted {
                volume,
                node,
                process,
                lift,
            } => (
                match process {
                    Some(it) => say!(
                        "The probe on {} sees that {} has {}, and may be writing.",
                        &node,
                        by_hand::describe_process(it, &volume),
                        &volume
                    ),
                    None => {
                        say!(
                            "The probe on {} sees {} mounted there, and Nomad will not unmount it.",
                            &node,
                            &volume
                        )
                    }
                },
                lift.map_or(
                    advice(say!("End what uses it there, or power that host off.")),
                    |it| *it,
                ),
            ),
            Self::HiddenRisk => (
                say!(
                    "Someone must vouch for a volume that may still be in use, and your token may not read that volume."
                ),
                advice(say!("Ask someone who may read every namespace.")),
            ),
            Self::NoSavedSpec => (
                say!("csiwatch has no saved spec of {}.", target),
                advice(say!(
                    "Only a volume that csiwatch has seen in Nomad can be restored. Register it from its own file."
                )),
            ),
            Self::DiskDeleted => (
                say!(
                    "{} was deleted: its provider no longer lists the disk.",
                    target
                ),
                Remedy::advice("Create a new volume from a snapshot or a backup."),
            ),
            Self::SpecIncomplete => (
                say!(
                    "{} left Nomad by other hands, and a part of its spec was masked as a secret or could not be read.",
                    target
                ),
                advice(say!(
                    "Download its spec from its page, fill in what is missing, and register that."
                )),
            ),
            Self::IdTaken => (
                say!(
                    "A volume {} is registered, and registering over it would erase its secrets.",
                    target
                ),
                advice(say!("If that is the wrong volume, deregister it first.")),
            ),
            Self::DiskClaimed { volume } => (
                say!("{} is the same disk, and is claimed.", volume),
                advice(say!("Stop the consumers of {} and deregister it.", volume)),
            ),
            Self::NoSuchDisk { disk } => (
                say!(
                    "csiwatch knows of no disk {} that {} has had.",
                    disk,
                    target
                ),
                advice(say!(
                    "Check the external ID. The volume's page lists the other disks that had its ID."
                )),
            ),
            Self::NoExternalId => (
                say!(
                    "{} has no external ID, so Nomad cannot tell the provider which disk is meant.",
                    target
                ),
                advice(say!("Register it with the external_id of its disk.")),
            ),
            Self::DiskShared => (
                say!(
                    "A volume that your token may not read names the disk of {} too, or once did, so its volume snapshots may be another team's.",
                    target
                ),
                advice(say!("Ask someone who may read every namespace.")),
            ),
            Self::NoSuchNamespace { namespace } => (
                say!(
                    "Nomad does not list namespace {}. It would make the new disk, refuse the volume, and leave the disk behind.",
                    namespace
                ),
                advice(say!(
                    "Create the namespace again with nomad namespace apply."
                )),
            ),
            Self::NoSuchSnapshot { id } => (
                say!("The disk of {} has no volume snapshot {}.", target, id),
                advice(say!(
                    "Check the ID against the list on the page of {}.",
                    target
                )),
            ),
            Self::SnapshotNotReady { id } => (
                say!("Volume snapshot {} is not ready.", id),
                advice(say!(
                    "Wait until the provider has finished it, or restore an older one."
                )),
            ),
            Self::SnapshotsUnknown { why } => (
                say!(
                    "csiwatch cannot tell whether that is a volume snapshot of {}. {}",
                    target,
                    why
                ),
                advice(say!(
                    "Check the ID and the controller's log, or use Nomad's own commands."
                )),
            ),
            Self::IdInUse { id, volume } => (
                say!(
                    "{} is or was the ID or the name of volume {}. Reusing it could restore nothing, or mix the two up.",
                    id,
                    volume
                ),
                advice(say!("Choose an ID that no volume has had.")),
            ),
            Self::ClaimBeingTaken { job } => (
                say!(
                    "{} is about to take a claim on {}, and Nomad erases a claim that is taken during a grow.",
                    job,
                    target
                ),
                Remedy::action(
                    say!(
                        "Wait until {} runs. If it cannot start, stop it first.",
                        job
                    ),
                    Action::StopJob,
                    job,
                ),
            ),
            Self::ClaimBeingReleased { volume, claim } => (
                say!(
                    "The claim of {}, which {}, is being released. A grow would bring it back, and erase its successor's.",
                    claim.holder(),
                    claim.condition()
                ),
                how_to_free(volume, claim),
            ),
            Self::HolderLost { volume, claim } => (
                say!(
                    "{} is claimed by {}, which {}. The disk would grow, and Nomad would then fail to reach that node.",
                    volume,
                    claim.holder(),
                    claim.condition()
                ),
                how_to_free(volume, claim),
            ),
            Self::UserInDoubt { user } => (user.still_there(), how_to_settle(user)),
            Self::CannotGrowOn { plugin, node } => (
                say!(
                    "{} has no healthy instance of {}, so the disk would grow without its file system.",
                    node,
                    plugin
                ),
                advice(say!("Get {} running on {} again.", plugin, node)),
            ),
            Self::SharedFileSystem => (
                say!(
                    "{} is a folder of a larger file system, so a larger size gives it no room.",
                    target
                ),
                advice(say!("Grow that file system, or delete what is not needed.")),
            ),
            Self::SizeUnknown => (
                say!(
                    "Neither Nomad nor the provider says how large {} is.",
                    target
                ),
                advice(say!("Give the whole new size, such as 200GiB.")),
            ),
            Self::NotLarger { wanted, present } => (
                say!(
                    "{} has {} already, and {} is not more. A volume never shrinks.",
                    target,
                    bytes(present),
                    bytes(wanted)
                ),
                advice(say!("Give a larger size, such as +20%.")),
            ),
            Self::TooLarge => (
                say!("That size is larger than any disk."),
                advice(say!("Give a smaller size.")),
            ),
            Self::NodeNotReady => (
                say!(
                    "{} is not ready, so nothing on it can be stopped or unmounted.",
                    target
                ),
                advice(say!(
                    "Bring it back, or power it off and detach its volumes."
                )),
            ),
            Self::ControllerCannotMove { plugin } => (
                say!(
                    "It runs the last healthy controller of {}, and no other node is known to be able to.",
                    plugin
                ),
                advice(say!(
                    "Add an eligible node that meets the constraints of the controller of {}.",
                    plugin
                )),
            ),
            Self::NodePluginNotSystem { plugin, job } => (
                say!(
                    "{} runs the node plugin of {} but is not a system job, so any drain stops it together with its consumers.",
                    job,
                    plugin
                ),
                advice(say!("Run {} as a system job.", job)),
            ),
            Self::ClaimOnUnknownNode { volume } => (
                say!(
                    "{} has a claim whose node is unknown, and it may be this one.",
                    volume
                ),
                detach_first(volume),
            ),
            Self::JobStopped { job } => (
                say!("{} is stopped, so Nomad would place nothing.", job),
                advice(say!("Run {} again from its job file.", job)),
            ),
            Self::VolumeAbsent { volume } => (
                say!(
                    "{} is not registered, so nothing can start with it.",
                    volume
                ),
                advice(say!("Register or restore {} first.", volume)),
            ),
            Self::WriterInDoubt { volume, writer } => (
                say!(
                    "Nobody saw {} stop, so this could start a second writer on {}.",
                    writer.describe(),
                    &volume
                ),
                how_to_settle(writer),
            ),
            Self::WritersForgotten { plugin } => (
                say!(
                    "csiwatch's memory was damaged, so disks of {} may have writers that it no longer knows.",
                    plugin
                ),
                Remedy::confirm_no_lost_writers(plugin),
            ),
            Self::TwoWouldStart { other } => (
                say!(
                    "This could start two writers on a disk that allows one. Nothing would keep job {} from getting it as {} too.",
                    &other.job,
                    &other.volume
                ),
                stop_first(&other.job),
            ),
            Self::NotRetried { job } => (
                say!(
                    "Nomad would start no new allocation: {} is a sysbatch job, or has rescheduling off.",
                    job
                ),
                Remedy::run_changed("To have it run", job),
            ),
            Self::AlreadyStopping => (
                say!("{} is stopping already.", target),
                advice(wait_for(target)),
            ),
            Self::HasEnded { job } => (
                say!("{} has ended already.", target),
                Remedy::action(
                    say!("Have Nomad place {} again.", job),
                    Action::EvaluateJob,
                    job,
                ),
            ),
            Self::OutOfReach { node } => (
                say!(
                    "{} cannot be reached, so it would run on beside its successor.",
                    node
                ),
                advice(say!(
                    "Reconnect {}, or power it off and let Nomad mark it lost.",
                    node
                )),
            ),
            Self::NodeIneligible { node } => (
                say!("{} is ineligible, so nothing would take its place.", node),
                Remedy::action(
                    say!("Make {} eligible first.", node),
                    Action::EnableNode,
                    node,
                ),
            ),
            Self::MountsMayDie { user } => (
                say!(
                    "It works, and a task uses {} on {}. A FUSE mount would die with it, under that task.",
                    Sentence::list(&user.volume),
                    Sentence::list(&user.node)
                ),
                match &user.node {
                    Some(node) => Remedy::action(
                        say!("Move the consumers off {} first.", node),
                        Action::DrainNode,
                        node,
                    ),
                    None => how_to_end_use(user),
                },
            ),
        };
        Blocked { code, text, lift }
    }
}

fn how_to_free(volume: &Ref, claim: &ClaimReport) -> Remedy {
    if claim.state.is_dead() {
        detach_first(volume)
    } else {
        how_to_end_claim(claim)
    }
}

/// The remedy for a claim that is not dead.
fn how_to_end_claim(claim: &ClaimReport) -> Remedy {
    match (claim.state, &claim.job) {
        (ClaimState::Live, Some(job)) => stop_first(job),
        (ClaimState::Unreachable, _) => reconnect_node_of(claim.holder()),
        _ if claim.has_consumer() => Remedy::advice(wait_for(&claim.allocation)),
        _ => Remedy::advice(
            "Wait for the grace period, in which Nomad may release the claim by itself.",
        ),
    }
}

/// The remedy for a task that uses a disk and for which no person's word will do.
fn how_to_end_use(user: &DiskUser) -> Remedy {
    if user.is_wanted && !user.is_running() {
        return reconnect_node_of(user.describe());
    }
    match (&user.job, &user.allocation) {
        (Some(job), _) if user.is_wanted => stop_first(job),
        (_, Some(allocation)) if user.is_running() => Remedy::advice(wait_for(allocation)),
        _ => Remedy::advice(
            "Wait for the grace period, in which its node may report that it has stopped.",
        ),
    }
}

/// The remedy for a task that nobody saw stop.
fn how_to_settle(user: &DiskUser) -> Remedy {
    match &user.volume {
        Some(own) if user.can_be_vouched_for() => Remedy::action(
            "Check that host, and confirm that it has stopped.",
            Action::ConfirmStopped,
            own,
        ),
        _ => how_to_end_use(user),
    }
}

fn detach_first(volume: &Ref) -> Remedy {
    let text = say!("Release the dead claim on {} first.", volume);
    Remedy::action(text, Action::DetachVolume, volume)
}

fn stop_first(job: &Ref) -> Remedy {
    Remedy::action(say!("Stop {} first.", job), Action::StopJob, job)
}

fn reconnect_node_of(holder: Sentence) -> Remedy {
    Remedy::advice(say!(
        "Reconnect the node of {}, or power it off and let Nomad mark it lost.",
        holder
    ))
}

fn wait_for(allocation: &Ref) -> Sentence {
    say!(
        "Wait for {} to end, or end its task on its node.",
        allocation
    )
}
