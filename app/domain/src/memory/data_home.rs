//! Where each job's data is. Nomad starts a job on any host volume of the right name, and forgets
//! where it ran before within hours.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::facts::Job;
use crate::names::{AllocationId, Name, Ref};
use crate::text::Sentence;

/// The data that one allocation of a group, and its successors, keep under one volume name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DataHome {
    pub group: Name,
    /// The allocations' number in their group.
    pub index: usize,
    /// The copy that has the data.
    pub home: DataCopy,
    /// The other copy on which the job has started since, if it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elsewhere: Option<Box<DataCopy>>,
    /// Since when Nomad has not had the job. It may be run again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_gone_at: Option<Timestamp>,
}

/// A host volume that a job has written to. It is described in full, because it must still be
/// found after Nomad has forgotten its node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DataCopy {
    pub volume: Ref,
    pub node: Ref,
    pub path: Option<Name>,
    pub is_dynamic: bool,
    /// The folder of a network file system that a probe saw at its path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub export: Option<Name>,
    /// The newest allocation that has run on it.
    pub allocation: AllocationId,
    /// The job's allocations up to this create index are accounted for.
    pub create_index: u64,
    /// When the job came to it.
    pub since: Timestamp,
}

impl DataHome {
    /// Whether the job, as it is now, still writes to a volume of this name. An unread job may.
    pub fn is_written_by(&self, job: &Job) -> bool {
        let mut requests = job.groups().iter().flat_map(|group| &group.host_volumes);
        job.spec.is_none()
            || requests.any(|it| it.writes() && it.id_for(self.index) == self.home.volume.name)
    }

    /// Whether the job also has an allocation of this number. It loses some when it is scaled down.
    pub fn is_needed_by(&self, job: &Job) -> bool {
        self.is_written_by(job)
            && job
                .group(&self.group)
                .is_none_or(|it| self.index < it.count)
    }

    /// The copy that the job uses now, or used last.
    pub fn latest(&self) -> &DataCopy {
        self.elsewhere.as_deref().unwrap_or(&self.home)
    }
}

impl DataCopy {
    /// Whether a job that wrote to this copy finds its files in the later one.
    pub fn has_same_files_as(&self, later: &Self) -> bool {
        if self.node != later.node {
            return self.export.is_some() && self.export == later.export;
        }
        // A node has one volume of a name at a time, so a dynamic one has been deleted with its
        // files. A static one keeps its files when it gets another path, or a dynamic one hides it.
        match (&self.path, &later.path) {
            (Some(path), Some(later_path)) if !self.is_dynamic => {
                std::path::Path::new(path.as_str()) == std::path::Path::new(later_path.as_str())
            }
            _ => true,
        }
    }

    /// The key under which `Memory::vouched` records a person's word that the job may leave this
    /// copy for `new`. It names the last writer, so that the word covers no later move.
    pub fn acceptance_of(&self, new: &Self) -> AllocationId {
        format!("copy:{}:{}", self.allocation, new.volume.id)
            .as_str()
            .into()
    }

    /// "pgdata on db-1 (/srv/pgdata)"
    pub fn describe(&self) -> Sentence {
        let place = say!("{} on {}", &self.volume, &self.node);
        match &self.path {
            Some(path) => say!("{} ({})", place, Sentence::detail_of(&self.volume, path)),
            None => place,
        }
    }
}
