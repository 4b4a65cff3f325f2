//! All the facts of one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::allocation::Allocation;
use super::cluster::Cluster;
use super::constraints::Constraints;
use super::disk_name::{self, DiskName};
use super::disks::Disks;
use super::gap::{Gap, Scope, Source};
use super::host_volume::{DynamicVolume, HostVolume, OfferedVolume, StickyClaim};
use super::job::{Evaluation, Group, Job, Role};
use super::namespaces::Namespaces;
use super::node::Node;
use super::plugin::{Fingerprint, Plugin};
use super::submission::Submission;
use super::volume::{Volume, VolumeSpec};
use crate::names::{AllocationId, Key, Kind, Name, NodeId, PluginId, Ref};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    /// When all of this was last known to be current.
    pub observed_at: Timestamp,
    pub cluster: Cluster,
    pub nodes: BTreeMap<NodeId, Arc<Node>>,
    pub jobs: BTreeMap<Key, Arc<Job>>,
    /// The allocations that provide or use CSI, or might.
    pub allocations: BTreeMap<AllocationId, Arc<Allocation>>,
    pub evaluations: BTreeMap<String, Arc<Evaluation>>,
    pub plugins: BTreeMap<PluginId, Arc<Plugin>>,
    pub volumes: BTreeMap<Key, Arc<Volume>>,
    /// By ID.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dynamic_volumes: BTreeMap<Name, Arc<DynamicVolume>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sticky_claims: Vec<Arc<StickyClaim>>,
    /// For each node, the attributes that the constraints of CSI jobs mention.
    pub attributes: BTreeMap<NodeId, BTreeMap<String, String>>,
    /// For each namespace that allows only certain task drivers, one of them.
    #[serde(default)]
    pub drivers: BTreeMap<Name, String>,
    #[serde(default, skip_serializing_if = "Namespaces::is_default")]
    pub namespaces: Namespaces,
    #[serde(default)]
    pub disks: Disks,
    pub gaps: Vec<Gap>,
    /// The job that these facts suppose to have been submitted. Real facts have none.
    #[serde(skip)]
    pub submission: Option<Arc<Submission>>,
}

impl Facts {
    /// Whether any of these lists is missing as a whole.
    pub fn lacks(&self, sources: &[Source]) -> bool {
        self.gaps
            .iter()
            .any(|gap| matches!(gap.scope, Scope::List(source) if sources.contains(&source)))
    }

    /// The gaps, large or small, in any of these sources.
    pub fn gaps_in(&self, sources: &[Source]) -> impl Iterator<Item = &Gap> {
        self.gaps
            .iter()
            .filter(|gap| sources.iter().any(|source| gap.scope.touches(*source)))
    }

    /// Whether the namespace cannot be read.
    pub fn cannot_read_namespace(&self, namespace: &str) -> bool {
        self.gaps
            .iter()
            .any(|gap| matches!(&gap.scope, Scope::Namespace(name) if name == namespace))
    }

    pub fn has_gap(&self, scope: &Scope) -> bool {
        self.gaps.iter().any(|gap| gap.scope == *scope)
    }

    /// Whether the facts come from a `nomad operator debug` archive. Job specs are then inferred
    /// from what ran, and a job that left no trace is not known at all.
    pub fn is_from_archive(&self) -> bool {
        self.has_gap(&Scope::Archive)
    }

    /// Whether the object can exist in Nomad without being in these facts.
    pub fn may_hide(&self, object: &Ref) -> bool {
        let comes_with_its_node = object.kind == Kind::HostVolume;
        self.lacks(&[object.kind.into()])
            || comes_with_its_node && self.lacks(&[Source::Nodes])
            || object
                .namespace
                .as_ref()
                .is_some_and(|it| self.cannot_read_namespace(it))
    }

    pub fn may_hide_jobs_of(&self, plugin: &Ref) -> bool {
        self.gaps
            .iter()
            .any(|gap| matches!(&gap.scope, Scope::JobsOf(it) if it == plugin))
    }

    /// Whether the volume's claims could be read, so that a claim which is not here is really gone.
    pub fn shows_claims_of(&self, volume: &Key) -> bool {
        match self.volumes.get(volume) {
            Some(volume) => volume.claims.is_some(),
            None => !self.may_hide(&Ref::volume(volume)),
        }
    }

    pub fn node(&self, id: impl Into<NodeId>) -> Option<&Node> {
        self.nodes.get(&id.into()).map(AsRef::as_ref)
    }

    pub fn allocation(&self, id: impl Into<AllocationId>) -> Option<&Allocation> {
        self.allocations.get(&id.into()).map(AsRef::as_ref)
    }

    /// The host volumes that the node offers.
    pub fn host_volumes_on<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = HostVolume<'a>> {
        node.host_volumes
            .iter()
            .map(|offer| self.with_record(node, offer))
    }

    /// The volume that an allocation on the node gets under that name.
    pub fn host_volume_on<'a>(&'a self, node: &'a Node, name: &str) -> Option<HostVolume<'a>> {
        Some(self.with_record(node, node.host_volume(name)?))
    }

    fn with_record<'a>(&'a self, node: &'a Node, offer: &'a OfferedVolume) -> HostVolume<'a> {
        let record = offer
            .id
            .as_ref()
            .and_then(|id| self.dynamic_volumes.get(id));
        HostVolume {
            node: &node.id,
            name: &offer.name,
            offer: Some(offer),
            record: record.map(AsRef::as_ref),
        }
    }

    /// The dynamic volumes that have a record, and that no node offers.
    pub fn unoffered_volumes(&self) -> impl Iterator<Item = HostVolume<'_>> {
        self.dynamic_volumes.values().filter_map(|record| {
            let offer = self
                .node(&record.node)
                .and_then(|node| node.host_volume(&record.name));
            if offer.is_some_and(|offer| offer.id.as_ref() == Some(&record.id)) {
                return None;
            }
            Some(HostVolume {
                node: &record.node,
                name: &record.name,
                offer: None,
                record: Some(record),
            })
        })
    }

    /// The folder of a network file system that the node's probe last saw at that path.
    pub fn export_at(&self, node: &NodeId, path: &str) -> Option<&Name> {
        let report = &self.disks.hosts.get(node)?.report;
        report.path(path)?.export.as_ref()
    }

    /// Every host volume in the region.
    pub fn host_volumes(&self) -> impl Iterator<Item = HostVolume<'_>> {
        let offered = self
            .nodes
            .values()
            .flat_map(|node| self.host_volumes_on(node));
        offered.chain(self.unoffered_volumes())
    }

    pub fn node_is_ready(&self, id: impl Into<NodeId>) -> bool {
        self.node(id).is_some_and(Node::is_ready)
    }

    /// Whether releasing a claim through this plugin makes a controller detach the disk. `None`
    /// when that is unknown, or the controllers disagree.
    pub fn detaches(&self, plugin: &PluginId) -> Option<bool> {
        let plugin = self.plugins.get(plugin)?;
        let mut controllers = plugin.detail.as_ref()?.controllers.values();
        let Some(first) = controllers.next() else {
            return if plugin.controller_required {
                None
            } else {
                Some(false)
            };
        };
        if controllers.all(|other| other.attaches == first.attaches) {
            first.attaches
        } else {
            None
        }
    }

    /// A controller that is down or unread may be one that attaches disks.
    fn may_attach(&self, plugin: &PluginId) -> bool {
        match self.detaches(plugin) {
            Some(detaches) => detaches,
            None => self
                .plugins
                .get(plugin)
                .is_some_and(|it| it.controller_required),
        }
    }

    /// Gives the same number to the names that stand for the same disk, counting from 0.
    pub(crate) fn number_disks(&self, names: &[DiskName]) -> Vec<usize> {
        disk_name::number_disks(names, |plugin| self.may_attach(plugin))
    }

    pub fn is_one_disk(&self, one: &VolumeSpec, other: &VolumeSpec) -> bool {
        self.number_disks(&[DiskName::of(one), DiskName::of(other)]) == [0, 0]
    }

    /// Whether the job's datacenters, node pool and constraints allow the group on the node. `None`
    /// when a constraint cannot be judged here. `runs_on` is a node that the group is known to fit.
    pub fn admits(
        &self,
        job: &Job,
        group: &Group,
        node: &Node,
        runs_on: Option<&NodeId>,
    ) -> Option<bool> {
        let constraints = Constraints {
            attributes: &self.attributes,
            allocations: &self.allocations,
        };
        constraints.admit(job, group, node, runs_on)
    }

    /// Whether some group of the job is not known to be ruled out on the node.
    pub(crate) fn may_admit(&self, job: &Job, node: &Node) -> bool {
        let mut groups = job.groups().iter();
        groups.any(|group| self.admits(job, group, node, None) != Some(false))
    }

    /// Every instance's fingerprint, with its plugin, its role and its node.
    pub fn fingerprints(&self) -> impl Iterator<Item = (&Plugin, Role, &NodeId, &Fingerprint)> {
        let details = self
            .plugins
            .values()
            .filter_map(|plugin| Some((&**plugin, plugin.detail.as_ref()?)));
        details.flat_map(|(plugin, detail)| {
            let of = move |role| {
                detail
                    .fingerprints(role)
                    .iter()
                    .map(move |(node, it)| (plugin, role, node, it))
            };
            [Role::Controller, Role::Node].into_iter().flat_map(of)
        })
    }
}
