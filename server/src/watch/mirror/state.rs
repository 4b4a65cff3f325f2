//! The mirror's data, and the questions that can be answered from it without a call to Nomad.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use domain::facts::{
    Allocation, Cluster, DynamicVolume, Evaluation, Job, JobSpec, Node, Plugin, Scope, Source,
    StickyClaim, Volume,
};
use domain::{AllocationId, Key, Name, NodeId, PluginId, redact};

use super::budget::Budget;
use crate::nomad::{Client, Error, wire};
use crate::store::SeenCluster;

/// What is being read, in words.
pub type Progress = Arc<Mutex<String>>;

pub struct Mirror {
    pub(super) nomad: Client,
    pub(super) progress: Progress,
    /// When the whole mirror was last known to be current.
    pub confirmed_at: Option<Instant>,
    /// False at first, and after a refresh broke off or may have read a change before Nomad
    /// committed it. Any part of the mirror can then be out of date.
    pub is_whole: bool,
    /// `None` until Nomad has said.
    pub has_acls: Option<bool>,
    /// The index of each list that could be read.
    pub indexes: BTreeMap<Source, u64>,
    /// What could not be read, and why.
    pub(super) gaps: BTreeMap<Scope, Error>,

    pub(super) cluster: Cluster,
    /// The IDs of the region's servers. `None` while they cannot be read.
    pub(super) servers: Option<BTreeSet<String>>,
    /// For each namespace that allows only certain task drivers, one of them.
    pub(super) drivers: BTreeMap<Name, String>,
    pub(super) namespaces: NamespaceAccess,
    pub(super) nodes: BTreeMap<NodeId, NodeEntry>,
    /// The index of the list of nodes when every node's detail was last read.
    pub(super) node_events_read_at: Option<u64>,
    pub(super) jobs: BTreeMap<Key, Entry<Job>>,
    /// The specs of allocations whose job has changed or is gone.
    pub(super) old_specs: BTreeMap<SpecId, Arc<JobSpec>>,
    pub(super) allocations: BTreeMap<AllocationId, Entry<Allocation>>,
    /// By job.
    pub(super) evaluations: BTreeMap<Key, Vec<Arc<Evaluation>>>,
    pub(super) plugins: BTreeMap<PluginId, Entry<Plugin>>,
    pub(super) volumes: BTreeMap<Key, Entry<Volume>>,
    pub(super) dynamic_volumes: BTreeMap<Name, Entry<DynamicVolume>>,
    /// The IDs of the dynamic volumes that the nodes offer.
    pub(super) offered_volumes: BTreeSet<Name>,
    pub(super) sticky_claims: Vec<Arc<StickyClaim>>,

    /// The budget of the refresh that is under way.
    pub(super) budget: Mutex<Budget>,
    /// While the first read goes on, the budget as its last pass left it. `None` once a pass broke
    /// off, so that the next starts over.
    pub(super) last_pass: Option<Budget>,
}

impl Mirror {
    pub fn new(nomad: Client, progress: Progress) -> Self {
        Self {
            nomad,
            progress,
            confirmed_at: None,
            is_whole: false,
            has_acls: None,
            indexes: BTreeMap::new(),
            gaps: BTreeMap::new(),
            cluster: Cluster::default(),
            servers: None,
            drivers: BTreeMap::new(),
            namespaces: NamespaceAccess::default(),
            nodes: BTreeMap::new(),
            node_events_read_at: None,
            jobs: BTreeMap::new(),
            old_specs: BTreeMap::new(),
            allocations: BTreeMap::new(),
            evaluations: BTreeMap::new(),
            plugins: BTreeMap::new(),
            volumes: BTreeMap::new(),
            dynamic_volumes: BTreeMap::new(),
            offered_volumes: BTreeSet::new(),
            sticky_claims: Vec::new(),
            budget: Mutex::default(),
            last_pass: None,
        }
    }

    /// Records that Nomad had nothing newer at that time.
    pub fn confirm(&mut self, at: Instant) {
        self.confirmed_at = self.confirmed_at.max(Some(at));
    }

    /// Whether something failed that may well work at the next try.
    pub fn needs_retry(&self) -> bool {
        let may_pass = |error: &Error| {
            !error.is_forbidden()
                && matches!(
                    error,
                    Error::Refused { .. } | Error::Unreachable(_) | Error::HungUp { .. }
                )
        };
        !self.is_whole || self.gaps.values().any(may_pass)
    }

    /// The region and the IDs of its servers and nodes, which tell this cluster from any other.
    pub fn cluster_members(&self) -> SeenCluster {
        let region = match (&self.servers, &self.cluster.region) {
            (Some(_), Some(region)) => Some(region.clone()),
            _ => self.nomad.region().map(String::from),
        };
        let mut nodes = None;
        if self.indexes.contains_key(&Source::Nodes) {
            nodes = Some(self.nodes.keys().map(ToString::to_string).collect());
        }
        SeenCluster {
            region,
            servers: self.servers.clone(),
            nodes,
        }
    }

    /// Whether the job is known to have nothing to do with storage.
    pub(super) fn is_unrelated(&self, job: &Key) -> bool {
        self.jobs
            .get(job)
            .and_then(|job| job.fact.spec.as_ref())
            .is_some_and(|spec| spec.groups.is_empty())
    }

    /// Whether the first read has left the job's spec for a later pass.
    pub(super) fn is_postponed(&self, job: &Key) -> bool {
        self.jobs.get(job).is_some_and(|job| job.index.is_none())
            && self
                .budget
                .lock()
                .unwrap()
                .unfinished
                .contains(&Source::Jobs)
    }

    /// Whether the mirror has that allocation as it is.
    pub(super) fn has_current(&self, alloc: &wire::Allocation) -> bool {
        self.allocations
            .get(&alloc.id)
            .is_some_and(|known| known.index == Some(alloc.modify_index))
    }

    pub(super) fn spec_id(&self, alloc: &wire::Allocation) -> SpecId {
        let job = alloc.job_key();
        // A job that was created after the allocation only has the same name as the allocation's
        // own.
        let create_index = self
            .jobs
            .get(&job)
            .map(|job| job.fact.create_index)
            .filter(|index| *index <= alloc.create_index);
        SpecId {
            job,
            create_index,
            version: alloc.version(),
        }
    }

    pub(super) fn spec(&self, id: &SpecId) -> Option<&Arc<JobSpec>> {
        if id.create_index.is_some()
            && let Some(job) = self.jobs.get(&id.job)
            && let Some(spec) = &job.fact.spec
            && spec.version == id.version
        {
            return Some(spec);
        }
        self.old_specs.get(id)
    }
}

/// A fact, with Nomad's index for it.
pub struct Entry<T> {
    /// `None` while the object's detail is still to be read.
    pub index: Option<u64>,
    pub fact: Arc<T>,
}

impl<T> Entry<T> {
    pub fn new(index: Option<u64>, fact: T) -> Self {
        Self {
            index,
            fact: Arc::new(fact),
        }
    }
}

pub struct NodeEntry {
    pub fact: Arc<Node>,
    /// `None` while only the node's list entry is known.
    pub detail: Option<wire::Node>,
    /// The last result of [`Self::values_of`]. Masking the values anew would take a tenth of each
    /// refresh.
    masked: Mutex<BTreeMap<String, String>>,
}

impl NodeEntry {
    pub fn from_list(stub: &wire::Node) -> Self {
        Self {
            fact: stub.to_fact().into(),
            detail: None,
            masked: Mutex::default(),
        }
    }

    pub fn from_detail(mut node: wire::Node) -> Self {
        let fact = node.to_fact().into();
        node.shrink();
        Self {
            fact,
            detail: Some(node),
            masked: Mutex::default(),
        }
    }

    /// The node's values for those variables of constraints, with secrets masked. `None` while its
    /// attributes are not known.
    pub fn values_of(&self, variables: &BTreeSet<&String>) -> Option<BTreeMap<String, String>> {
        let detail = self.detail.as_ref()?;
        let values = variables
            .iter()
            .filter_map(|name| Some((*name, detail.variable(name)?)));
        let mut masked = self.masked.lock().unwrap();
        if !masked.keys().eq(values.clone().map(|(name, _)| name)) {
            let values = values.map(|(name, value)| (name.clone(), value.into()));
            *masked = redact::map(&values.collect());
        }
        Some(masked.clone())
    }
}

/// Identifies one version of a job's spec.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct SpecId {
    pub job: Key,
    /// `None` once the job is gone.
    pub create_index: Option<u64>,
    pub version: u64,
}

/// What is known about the token's rights in each namespace.
#[derive(Default)]
pub struct NamespaceAccess {
    /// ACLs are off, or the token is a management token.
    pub is_unlimited: bool,
    /// The token may read a namespace that no policy can name, so it has rights under `*`.
    pub reads_any: bool,
    /// The namespaces that Nomad lists for the token. `None` while it has given no list.
    pub listed: Option<BTreeSet<Name>>,
    /// The namespaces of all allocations that were listed, whether or not they use CSI.
    pub with_allocations: BTreeSet<Name>,
    /// The namespaces about which Nomad has been asked since the token was last identified.
    pub checked: BTreeSet<Name>,
    /// For each namespace with dynamic host volumes, whether the token may read its sticky claims.
    pub reads_claims: BTreeMap<Name, bool>,
}
