//! Says where else a job could start than at its data. A rule warns of that, and the guard of the
//! plans asks before it.

use super::host_placement::{HostPlacement, Refusal, Wanted};
use super::host_volume::{HostVolumeReport, StickyState};
use crate::facts::{Job, VolumeRequest};
use crate::memory::DataHome;
use crate::names::Ref;

/// An allocation that a job should have, with the data that it keeps under one volume name.
#[derive(Clone, Copy)]
pub(crate) struct DataPlace<'a> {
    placement: HostPlacement<'a>,
    pub wanted: Wanted<'a>,
    request: &'a VolumeRequest,
    pub data: &'a DataHome,
}

impl<'a> DataPlace<'a> {
    /// `None` if the job, as it is now, has no such group or writes to no such volume.
    pub fn of(placement: HostPlacement<'a>, job: &'a Job, data: &'a DataHome) -> Option<Self> {
        let group = job.group(&data.group)?;
        let mut requests = group.host_volumes.iter();
        let request =
            requests.find(|it| it.writes() && it.id_for(data.index) == data.home.volume.name)?;
        Some(Self {
            placement,
            wanted: Wanted {
                job,
                group,
                index: data.index,
            },
            request,
            data,
        })
    }

    /// The volumes that the job's spec allows, and that hold none of its data.
    pub fn other_copies(self) -> impl Iterator<Item = &'a HostVolumeReport> {
        let named = self.placement.named(&self.data.home.volume.name);
        named.into_iter().filter(move |volume| {
            !self.has_data_in(volume)
                && self.placement.node_of(volume).is_some()
                && self
                    .placement
                    .lasting_refusal(self.wanted, self.request, volume)
                    .is_none()
        })
    }

    fn has_data_in(&self, volume: &HostVolumeReport) -> bool {
        let export = self.placement.export_of(volume);
        [&self.data.home, self.data.latest()]
            .into_iter()
            .any(|copy| {
                let is_same_path = copy.path.is_none() || copy.path == volume.path;
                copy.volume == volume.this && is_same_path
                    || export.is_some() && export == copy.export.as_ref()
            })
    }

    /// Why the scheduler would not give it that volume now. `enabled` is a node that is about to
    /// become eligible.
    pub fn refusal(&self, volume: &HostVolumeReport, enabled: Option<&Ref>) -> Option<Refusal> {
        self.placement
            .refusal(self.wanted, self.request, volume, enabled)
    }

    /// Whether a claim of its group waits on the volume, so that Nomad may choose it despite the
    /// claim on its own.
    pub fn is_claimed(&self, volume: &HostVolumeReport) -> bool {
        let claimed = self.placement.claimed(self.wanted, self.request);
        claimed.iter().any(|it| it.this == volume.this)
    }

    /// Whether a claim that Nomad still heeds ties it to the copy that it uses.
    pub fn has_sticky_claim(&self) -> bool {
        let Some(volume) = self.placement.volumes.get(&self.data.latest().volume) else {
            return false;
        };
        let job = Ref::job(&self.wanted.job.key);
        self.request.sticky
            && volume.sticky_claims.iter().any(|claim| {
                claim.job == job
                    && claim.group == self.data.group
                    && claim.state != StickyState::Lapsed
            })
    }
}
