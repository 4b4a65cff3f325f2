//! Every object of a cluster, judged.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::allocation::{self, AllocationReport, Phase};
use super::claim::{self, ClaimReport};
use super::index::Index;
use super::job::{self, JobReport};
use super::joins::Joins;
use super::node::{self, NodeReport};
use super::plugin::{self, PluginReport};
use super::volume::{self, VolumeReport};
use super::{hosts, lost_writer};
use crate::access::Access;
use crate::facts::{Facts, Mount};
use crate::health::Health;
use crate::memory::{LostWriter, Memory};
use crate::names::{AllocationId, Key, Kind, Ref};
use crate::table::Table;
use crate::text::Sentence;

#[derive(Clone, Debug, Default)]
pub struct State {
    pub plugins: Table<PluginReport>,
    pub volumes: Table<VolumeReport>,
    pub jobs: Table<JobReport>,
    pub allocations: Table<AllocationReport>,
    pub nodes: Table<NodeReport>,
    /// Those that may still write, and for which nobody answers.
    pub lost_writers: Vec<LostWriter>,
    /// The holders and former writers that Nomad has forgotten.
    pub(crate) unaccounted: BTreeSet<AllocationId>,
    pub facts: Arc<Facts>,
    pub(crate) joins: Arc<Joins>,
}

impl State {
    /// With what there is to remember of it. It shares the rows that `before` has too.
    pub(crate) fn derive(facts: &Arc<Facts>, index: &Index, earlier: &Memory, before: &Self) -> (Self, Memory) {
        let (node_events, vouched) = (earlier.merged_events(facts), earlier.vouched.clone());
        let mut memory = Memory { has_looked: true, node_events, vouched, ..Memory::default() };
        let claims = claim::derive(index, earlier, &mut memory);
        memory.note_releases(earlier, index.clock);
        memory.note_unclaimed(earlier, facts, index.clock.now);
        let lost_writers = lost_writer::derive(index, &claims, earlier, &mut memory);
        let plugins = plugin::derive(index, &claims, earlier, &mut memory);
        let volumes = volume::derive(index, claims, &plugins, &lost_writers, &memory, &before.volumes);
        let allocations = allocation::derive(index, &plugins, &volumes, &before.allocations);
        let stuck = allocations.iter().filter(|alloc| alloc.phase == Phase::Stuck);
        memory.note_stuck(stuck.map(|alloc| &*alloc.facts), earlier, facts, index.clock);
        let jobs = job::derive(index, &allocations, &volumes, &before.jobs);
        let nodes = node::derive(index, &plugins, &volumes, &memory, &before.nodes);
        let orphans = volumes.iter().flat_map(|it| &it.claims).filter(|it| !it.holder_exists).map(|it| &it.allocation);
        let unaccounted =
            orphans.chain(memory.lost_writers.iter().map(|it| &it.writer.allocation)).map(Into::into).collect();
        let (facts, joins) = (facts.clone(), Arc::default());
        (Self { plugins, volumes, jobs, allocations, nodes, lost_writers, unaccounted, facts, joins }, memory)
    }

    /// The object by its proper name, and its health, if it exists.
    pub fn find(&self, object: &Ref) -> Option<(&Ref, Health)> {
        match object.kind {
            Kind::Plugin => self.plugins.get(object).map(|row| (&row.this, row.health)),
            Kind::Volume => self.volumes.get(object).map(|row| (&row.this, row.health)),
            Kind::Job => self.jobs.get(object).map(|row| (&row.this, row.health)),
            Kind::Allocation => self.allocations.get(object).map(|row| (&row.this, row.health)),
            Kind::Node => self.nodes.get(object).map(|row| (&row.this, row.health)),
        }
    }

    /// The one node that has that name, or whose ID starts with it.
    pub fn node_called(&self, name: &str) -> Result<&NodeReport, String> {
        let mut matching: Vec<_> = self.nodes.iter().filter(|node| node.this.name == name).collect();
        if matching.is_empty() && !name.is_empty() {
            matching.extend(self.nodes.iter().filter(|node| node.this.id.starts_with(name)));
        }
        match matching[..] {
            [node] => Ok(node),
            [] => Err(format!("No node has the name or ID prefix {name:?}.")),
            _ => {
                let each =
                    matching.iter().map(|node| format!("{} ({}, {})", node.this.id, node.this.name, node.status));
                Err(format!("{name:?} fits several nodes: {}. Give more of the ID.", Sentence::list(each)))
            }
        }
    }

    /// The one allocation whose ID starts so, among those that the asker may read.
    pub fn allocation_called(&self, start: &str, access: &Access) -> Result<&Ref, String> {
        let all = self.allocations.iter().map(|alloc| &alloc.this);
        match all.filter(|it| it.id.starts_with(start) && access.reads(it)).collect::<Vec<_>>()[..] {
            [alloc] => Ok(alloc),
            [] => Err(format!("No allocation that provides or uses CSI has the ID prefix {start:?}.")),
            _ => Err(format!("{start:?} fits several allocations. Give more of the ID.")),
        }
    }

    /// Every claim in the region, with its volume.
    pub fn claims(&self) -> impl Iterator<Item = (&VolumeReport, &ClaimReport)> {
        self.volumes.iter().flat_map(VolumeReport::with_claims)
    }

    pub fn claims_on<'a>(&'a self, node: &'a NodeReport) -> impl Iterator<Item = (&'a VolumeReport, &'a ClaimReport)> {
        let volumes = node.volumes.iter().filter_map(|volume| self.volumes.get(volume));
        volumes.flat_map(VolumeReport::with_claims).filter(|(_, claim)| claim.is_on(&node.this))
    }

    /// Each allocation that has not ended, with each volume that it holds or has started with. A claim can go first.
    pub fn users(&self) -> impl Iterator<Item = (&VolumeReport, &AllocationReport)> {
        self.allocations.iter().flat_map(|alloc| self.uses_of(alloc))
    }

    /// Those of [`Self::users`] that are of that volume, of that job or on that node.
    pub(crate) fn users_of<'a>(
        &'a self,
        object: &'a Ref,
    ) -> impl Iterator<Item = (&'a VolumeReport, &'a AllocationReport)> {
        let uses =
            self.joins.allocations_naming(&self.allocations, object).into_iter().flat_map(|alloc| self.uses_of(alloc));
        uses.filter(move |(volume, _)| object.kind != Kind::Volume || volume.this == *object)
    }

    fn uses_of<'a>(
        &'a self,
        alloc: &'a AllocationReport,
    ) -> impl Iterator<Item = (&'a VolumeReport, &'a AllocationReport)> {
        let volumes =
            alloc.volumes.iter().take_while(|_| !alloc.facts.has_ended()).filter_map(|it| self.volumes.get(it));
        volumes
            .filter(|it| it.claim_of(&alloc.this).is_some() || alloc.facts.started_at().is_some())
            .map(move |it| (it, alloc))
    }

    /// Those of that plugin, with a claim of that job, or with a claim or a mount on that node.
    pub(crate) fn volumes_naming(&self, object: &Ref) -> Vec<&VolumeReport> {
        self.joins.volumes_naming(&self.volumes, object)
    }

    pub(crate) fn volumes_on_disk(&self, external_id: &str) -> Vec<&VolumeReport> {
        self.joins.volumes_on_disk(&self.volumes, external_id)
    }

    /// Those that are not live. A live one has a known node, and a holder that Nomad has and means to run.
    pub(crate) fn unsettled_claims(&self) -> impl Iterator<Item = (&VolumeReport, &ClaimReport)> {
        self.joins.unsettled_claims(&self.volumes)
    }

    /// What the node's probe last saw of the volume, beyond the mounts of allocations that have not ended.
    pub fn left_on(&self, node: &Ref, volume: &Ref) -> Vec<&Mount> {
        let host = self.facts.disks.hosts.get(&node.into());
        host.map(|host| hosts::left_by(&self.facts, host, &volume.key(), None)).unwrap_or_default()
    }

    /// The mounts that may be the volume's, and that no volume lists: Nomad lacks it, has a namesake, or forgot the node.
    pub(crate) fn strays_of(&self, volume: &Ref, now: jiff::Timestamp) -> Vec<(Ref, &Mount)> {
        let mut strays = Vec::new();
        let (hosts, is_listed) = (&self.facts.disks.hosts, self.volumes.get(volume).is_some());
        let suspects: Vec<_> = match is_listed {
            true => self
                .joins
                .nodes_with_strays(&self.nodes)
                .filter_map(|it| hosts.get_key_value(&(&it.this).into()))
                .collect(),
            false => hosts.iter().collect(),
        };
        for (id, host) in suspects.into_iter().filter(|(_, host)| host.is_fresh(now)) {
            let (node, mounts) = match self.nodes.get(&Ref::node(id, "")) {
                Some(node) => (node.this.clone(), &node.strays),

                None => (Ref::node(id, ""), &host.report.mounts),
            };
            let its = mounts.iter().filter(|mount| hosts::may_be_of(&self.facts, mount, &volume.key()));
            strays.extend(its.map(|mount| (node.clone(), &**mount)));
        }
        strays
    }

    /// What is left on a node of volumes that Nomad does not list. One whose namespace nothing tells has a blank one, so that
    /// only who may read everything learns of it.
    pub(crate) fn strays_on<'a>(&self, node: &'a NodeReport) -> Vec<(Ref, &'a Mount)> {
        let volume_of = |mount: &Mount| {
            let holder = mount.of.allocation.as_ref().and_then(|id| self.facts.allocation(id));
            let by_holder = holder.map(|it| Key::new(&it.job.namespace, &mount.of.volume));
            let by_staging = || {
                node.strays
                    .iter()
                    .filter(|it| it.device == mount.device)
                    .find_map(|it| it.of.key().filter(|key| mount.of.may_be_of(key)))
            };
            Ref::volume(&by_holder.or_else(by_staging).unwrap_or(Key::new("", &mount.of.volume)))
        };
        let strays = node.strays.iter().map(|mount| (volume_of(mount), &**mount));
        strays.filter(|(volume, mount)| self.left_on(&node.this, volume).contains(mount)).collect()
    }

    /// Whether it matters what a probe sees of that allocation. Of one that Nomad has forgotten, it matters most.
    pub fn follows(&self, allocation: &AllocationId) -> bool {
        self.facts.allocations.contains_key(allocation) || self.unaccounted.contains(allocation)
    }

    /// Changes the health of every object.
    pub(crate) fn rejudge(&mut self, judge: impl Fn(&Ref, Health) -> Health) {
        macro_rules! rejudge {
            ($($table:ident),*) => {$(
                self.$table.update_where(|it| judge(&it.this, it.health) != it.health, |it| it.health = judge(&it.this, it.health));
            )*};
        }
        rejudge!(plugins, volumes, jobs, allocations, nodes);
    }

    /// An unread job can only make its plugin worse, so the findings stand and nothing of it stays healthy.
    pub(crate) fn doubt_health(&mut self) {
        let facts = &self.facts;
        let doubted: Vec<_> =
            self.plugins.iter().map(|it| it.this.clone()).filter(|it| facts.may_hide_jobs_of(it)).collect();
        if doubted.is_empty() {
            return;
        }
        let doubt = |plugin: &Ref, health: &mut Health| {
            if *health == Health::Healthy && doubted.contains(plugin) {
                *health = Health::Unknown;
            }
        };
        self.plugins.update(|it| {
            for health in [&mut it.health, &mut it.nodes.health, &mut it.controllers.health] {
                doubt(&it.this, health);
            }
        });
        self.volumes.update(|it| doubt(&it.plugin, &mut it.health));
    }

    pub(crate) fn withdraw_health(&mut self) {
        self.rejudge(|_, _| Health::Unknown);
        self.plugins.update(PluginReport::withdraw_health);
        self.nodes.update(NodeReport::withdraw_health);
        self.volumes.update(|it| it.verified = false);
    }
}
