//! Repeats the scheduler's checks of host volumes on the present facts. Nomad gives one nameless
//! reason whichever of them fails, and says nothing of where a job could go instead.

use super::host_volume::{HostVolumeFault, HostVolumeKind, HostVolumeReport, StickyState};
use super::lookups::Lookups;
use crate::facts::{AccessMode, Facts, Group, Job, Node, VolumeRequest};
use crate::names::{Name, Ref};
use crate::table::Table;

/// One allocation that a job should have.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    pub job: &'a Job,
    pub group: &'a Group,
    /// Its number in its group.
    pub index: usize,
}

/// Why the scheduler passes over a volume that has the right name. The reasons that last until
/// someone changes a spec come first.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Refusal {
    OtherNamespace,
    /// `sticky` works only with dynamic volumes.
    StickyOnStatic,
    /// The job asks to write.
    ReadOnly,
    /// The volume lacks this access mode and attachment mode.
    NoCapability(String),
    /// The access mode says to read, and the request is not `read_only`, or the other way round.
    ModeContradictsReadOnly,
    /// The job's datacenters, node pool or constraints rule its node out.
    NodeRuledOut,
    /// Its node lacks a usable volume of this other name, which the group needs too.
    NodeLacks(Name),
    Broken(HostVolumeFault),
    NodeIneligible,
    /// The job asks to be the only writer, and this job writes.
    Taken(Ref),
    /// A sticky claim ties the group to another volume.
    ClaimedElsewhere,
}

/// Why an allocation cannot be placed: no volume of one name will do.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Shortage {
    pub index: usize,
    pub name: Name,
    /// Every volume of that name, or only those that sticky claims tie the group to.
    pub refused: Vec<(Ref, Refusal)>,
    pub is_tied_by_claim: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct HostPlacement<'a> {
    pub(super) facts: &'a Facts,
    pub(super) volumes: &'a Table<HostVolumeReport>,
    pub(super) lookups: &'a Lookups,
}

impl<'a> HostPlacement<'a> {
    pub fn named(&self, name: &str) -> Vec<&'a HostVolumeReport> {
        self.lookups.host_volumes_named(self.volumes, name)
    }

    pub fn node_of(&self, volume: &HostVolumeReport) -> Option<&'a Node> {
        self.facts.node(volume.node.as_ref()?)
    }

    /// The folder of a network file system that a probe sees at the volume's path.
    pub fn export_of(&self, volume: &HostVolumeReport) -> Option<&'a Name> {
        let (node, path) = (volume.node.as_ref()?, volume.path.as_ref()?);
        self.facts.export_at(&node.into(), path)
    }

    /// What keeps the allocation from being placed, if its host volumes do.
    pub fn shortage(&self, wanted: Wanted) -> Option<Shortage> {
        let mut shortages = Vec::new();
        for request in &wanted.group.host_volumes {
            let name = request.id_for(wanted.index);
            let claimed = self.claimed(wanted, request);
            let is_tied_by_claim = !claimed.is_empty();
            let mut refused = Vec::new();
            for volume in if is_tied_by_claim {
                claimed
            } else {
                self.named(&name)
            } {
                // A volume that will do is on a node that has all the others too.
                refused.push((
                    volume.this.clone(),
                    self.refusal(wanted, request, volume, None)?,
                ));
            }
            shortages.push(Shortage {
                index: wanted.index,
                name,
                refused,
                is_tied_by_claim,
            });
        }
        // A volume that is refused only for the sake of another is not the one to blame.
        shortages.into_iter().min_by_key(|shortage| {
            let mut refusals = shortage.refused.iter();
            let is_innocent = refusals.any(|(_, why)| matches!(why, Refusal::NodeLacks(_)));
            (is_innocent, !shortage.refused.is_empty())
        })
    }

    /// The volumes that the group's next allocation must choose from, because of its sticky claims.
    pub fn claimed(&self, wanted: Wanted, request: &VolumeRequest) -> Vec<&'a HostVolumeReport> {
        if !request.sticky {
            return Vec::new();
        }
        let job = Ref::job(&wanted.job.key);
        let mut volumes = self.lookups.host_volumes_naming(self.volumes, &job);
        volumes.retain(|volume| {
            volume.this.name == request.id_for(wanted.index)
                && volume.sticky_claims.iter().any(|claim| {
                    claim.job == job
                        && claim.group == wanted.group.name
                        && claim.state == StickyState::Waiting
                })
        });
        volumes
    }

    /// Why the scheduler would not give the volume to the allocation now.
    /// `enabled` is a node that is about to become eligible.
    pub fn refusal(
        &self,
        wanted: Wanted,
        request: &VolumeRequest,
        volume: &HostVolumeReport,
        enabled: Option<&Ref>,
    ) -> Option<Refusal> {
        if let Some(refusal) = self.lasting_refusal(wanted, request, volume) {
            return Some(refusal);
        }
        if let Some(refusal) = self.passing_refusal(request, volume) {
            return Some(refusal);
        }
        let node = self.node_of(volume)?;
        if !node.takes_work() && enabled != volume.node.as_ref() {
            return Some(Refusal::NodeIneligible);
        }
        for other in &wanted.group.host_volumes {
            let name = other.id_for(wanted.index);
            let Some(beside) = self.volume_on(node, &name) else {
                return Some(Refusal::NodeLacks(name));
            };
            let claimed = self.claimed(wanted, other);
            let is_claimed_elsewhere =
                !claimed.is_empty() && claimed.iter().all(|it| it.this != beside.this);
            if other == request && is_claimed_elsewhere {
                return Some(Refusal::ClaimedElsewhere);
            }
            if is_claimed_elsewhere
                || self.mismatch(wanted.job, other, beside).is_some()
                || self.passing_refusal(other, beside).is_some()
            {
                return Some(Refusal::NodeLacks(name));
            }
        }
        None
    }

    /// A reason that stays until someone changes the job, the volume or the node.
    pub fn lasting_refusal(
        &self,
        wanted: Wanted,
        request: &VolumeRequest,
        volume: &HostVolumeReport,
    ) -> Option<Refusal> {
        if let Some(mismatch) = self.mismatch(wanted.job, request, volume) {
            return Some(mismatch);
        }
        // A volume that its node does not offer has a fault, which says more.
        volume.path.as_ref()?;
        let node = self.node_of(volume)?;
        for other in &wanted.group.host_volumes {
            let name = other.id_for(wanted.index);
            if node.host_volume(&name).is_none() {
                return Some(Refusal::NodeLacks(name));
            }
        }
        match self.facts.admits(wanted.job, wanted.group, node, None) {
            Some(false) => Some(Refusal::NodeRuledOut),
            _ => None,
        }
    }

    pub fn volume_on(&self, node: &Node, name: &str) -> Option<&'a HostVolumeReport> {
        self.volumes
            .get(&self.facts.host_volume_on(node, name)?.to_ref())
    }

    /// How the volume differs from what the job asks for. What is unread is taken to match.
    fn mismatch(
        &self,
        job: &Job,
        request: &VolumeRequest,
        volume: &HostVolumeReport,
    ) -> Option<Refusal> {
        if volume.kind == HostVolumeKind::Static {
            return if request.sticky {
                Some(Refusal::StickyOnStatic)
            } else if volume.read_only && !request.read_only {
                Some(Refusal::ReadOnly)
            } else {
                None
            };
        }
        let record = self.facts.dynamic_volumes.get(&volume.this.id)?;
        if record.namespace != job.key.namespace {
            return Some(Refusal::OtherNamespace);
        }
        let (access, attachment) = modes_of(request);
        if let Some(capabilities) = &record.capabilities
            && !capabilities
                .iter()
                .any(|it| it.access_mode == access && it.attachment_mode == attachment)
        {
            return Some(Refusal::NoCapability(format!("{access} with {attachment}")));
        }
        match (access, request.read_only) {
            (AccessMode::SingleNodeReaderOnly, false) | (AccessMode::SingleNodeWriter, true) => {
                Some(Refusal::ModeContradictsReadOnly)
            }
            _ => None,
        }
    }

    fn passing_refusal(
        &self,
        request: &VolumeRequest,
        volume: &HostVolumeReport,
    ) -> Option<Refusal> {
        match volume.fault {
            // The scheduler knows nothing of these two.
            None | Some(HostVolumeFault::PathBroken | HostVolumeFault::Unread) => {}
            Some(fault) => return Some(Refusal::Broken(fault)),
        }
        let is_exclusive = volume.kind == HostVolumeKind::Dynamic
            && request.access_mode.to_string() == "single-node-single-writer";
        let writer = volume.disk.writers.iter().find(|writer| writer.is_wanted)?;
        if is_exclusive {
            return writer.job.clone().map(Refusal::Taken);
        }
        None
    }
}

/// The access mode and the attachment mode of a request, with Nomad's defaults filled in.
fn modes_of(request: &VolumeRequest) -> (AccessMode, &str) {
    let access = match &request.access_mode {
        AccessMode::Unset if request.read_only => AccessMode::SingleNodeReaderOnly,
        AccessMode::Unset => AccessMode::SingleNodeWriter,
        mode => mode.clone(),
    };
    match request.attachment_mode.as_str() {
        "" => (access, "file-system"),
        attachment => (access, attachment),
    }
}
