//! What the mirror holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use domain::facts::{
    Allocation, Cluster, Evaluation, Job, JobSpec, Node, Plugin, Scope, Source, Volume,
};
use domain::{AllocationId, Key, Name, NodeId, PluginId};

use super::pace::Pace;
use crate::nomad::{Client, Error, wire};

/// What is being read, in words.
pub type Progress = Arc<Mutex<String>>;

pub struct Mirror {
    pub(super) nomad: Client,
    pub(super) progress: Progress,
    /// When all of it was last known to be current.
    pub confirmed_at: Option<Instant>,
    pub(super) cluster: Cluster,
    /// `None` while they cannot be read.
    pub(super) servers: Option<BTreeSet<String>>,
    pub(super) drivers: BTreeMap<Name, String>,
    pub(super) sight: Sight,
    /// `None` until Nomad has said.
    pub has_acls: Option<bool>,
    pub(super) nodes: BTreeMap<NodeId, NodeEntry>,
    pub(super) jobs: BTreeMap<Key, Entry<Job>>,
    /// The specs of allocations whose job has changed or is gone.
    pub(super) old_specs: BTreeMap<SpecId, Arc<JobSpec>>,
    pub(super) allocations: BTreeMap<AllocationId, Entry<Allocation>>,
    pub(super) evaluations: BTreeMap<Key, Vec<Arc<Evaluation>>>,
    pub(super) plugins: BTreeMap<PluginId, Entry<Plugin>>,
    pub(super) volumes: BTreeMap<Key, Entry<Volume>>,
    pub(super) gaps: BTreeMap<Scope, Error>,
    /// False at first, and after a refresh broke off or may have come too early: what is held can then be out of date.
    pub is_whole: bool,
    /// Of the refresh that is under way.
    pub(super) pace: Mutex<Pace>,
    /// While the first read goes on. `None` once a stretch broke off, so that the next starts over.
    pub(super) last_stretch: Option<Pace>,
    /// The index of the nodes' list when every node's detail was last read.
    pub(super) node_events_read_at: Option<u64>,
    /// Of the lists that could be read.
    pub indexes: BTreeMap<Source, u64>,
}

/// A fact, and Nomad's index for it. `None` while its detail is still to be read.
pub struct Entry<T> {
    pub(super) index: Option<u64>,
    pub(super) fact: Arc<T>,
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
    pub(super) detail: Option<wire::Node>,
    /// The values of that detail that jobs last asked about. Masking them anew would be a tenth of each refresh.
    pub(super) masked: Mutex<BTreeMap<String, String>>,
}

/// A job, its create index while it exists, and a version.
pub type SpecId = (Key, Option<u64>, u64);

/// What is known of the namespaces that the token may read.
#[derive(Default)]
pub struct Sight {
    pub(super) sees_everything: bool,
    /// Of every allocation that was listed, kept or not.
    pub with_allocations: BTreeSet<Name>,
    pub(super) probed: BTreeSet<Name>,
}

impl Mirror {
    pub fn new(nomad: Client, progress: Progress) -> Self {
        let (confirmed_at, cluster, servers, drivers, sight, has_acls, gaps, indexes) =
            Default::default();
        let (nodes, jobs, old_specs, allocations, evaluations, plugins, volumes) =
            Default::default();
        Self {
            nomad,
            progress,
            is_whole: false,
            pace: Mutex::default(),
            last_stretch: None,
            node_events_read_at: None,
            confirmed_at,
            drivers,
            sight,
            cluster,
            servers,
            has_acls,
            gaps,
            indexes,
            nodes,
            jobs,
            old_specs,
            allocations,
            evaluations,
            plugins,
            volumes,
        }
    }
}
