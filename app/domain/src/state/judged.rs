//! Every object of a cluster, judged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::allocation::{self, AllocationReport, Phase};
use super::claim::{self, ClaimReport};
use super::disk::{Disk, DiskUser, WaitingWriter};
use super::index::Index;
use super::job::{self, JobReport};
use super::joins::Joins;
use super::node::{self, NodeReport};
use super::plugin::{self, PluginReport};
use super::volume::{self, VolumeReport};
use super::{disks, hosts};
use crate::access::Access;
use crate::facts::{DiskName, Facts, Mount, VolumeSpec};
use crate::health::Health;
use crate::memory::{LastLook, Memory};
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
    /// Those that volumes name, and those that none names any more while someone may still be using them.
    pub(crate) disks: Arc<[Arc<Disk>]>,
    /// There is a disk of which only a volume's ID is known. Without one, no guard has to search for those.
    pub(crate) has_nameless: bool,
    /// The jobs that would start as writers once their volume is registered.
    pub(crate) waiting_for_none: Arc<[WaitingWriter]>,
    /// The holders and former writers that Nomad has forgotten.
    pub(crate) unaccounted: BTreeSet<AllocationId>,
    /// The plugins whose disks may have writers that a damaged memory no longer names, and since when.
    pub(crate) forgotten_writers: BTreeMap<Ref, Timestamp>,
    pub facts: Arc<Facts>,
    pub(crate) joins: Arc<Joins>,
}

impl State {
    /// With what there is to remember of it. It shares the rows that `before` has too.
    pub(crate) fn derive(
        facts: &Arc<Facts>,
        index: &Index,
        earlier: &Memory,
        before: &Self,
    ) -> (Self, Memory) {
        let (node_events, vouched) = (earlier.merged_events(facts), earlier.vouched.clone());
        let (forgot_writers_at, last_look) = (earlier.forgot_writers_at, LastLook::at(facts));
        let mut memory = Memory {
            has_looked: true,
            node_events,
            vouched,
            forgot_writers_at,
            last_look,
            ..Memory::default()
        };
        let claims = claim::derive(index, earlier, &mut memory);
        memory.note_releases(earlier, index.clock);
        memory.note_unclaimed(earlier, facts, index.clock.now);
        let disks::Disks {
            of_volumes,
            former,
            waiting_for_none,
        } = disks::derive(index, &claims, earlier, &mut memory, &before.disks);
        let plugins = plugin::derive(index, &claims, earlier, &mut memory);
        let in_use = plugins.iter().filter(|it| it.listed || it.volumes > 0);
        let forgotten_writers = memory.forgotten_writers(in_use.map(|it| &it.this));
        // A plugin that comes later has had no writer to forget.
        memory
            .forgot_writers_at
            .take_if(|_| forgotten_writers.is_empty() && facts.gaps.is_empty());
        let volumes = volume::derive(
            index,
            claims,
            of_volumes,
            &plugins,
            &forgotten_writers,
            &memory,
            &before.volumes,
        );
        let named = volumes
            .iter()
            .filter(|it| it.disk.volumes.first() == Some(&it.this))
            .map(|it| it.disk.clone());
        let has_nameless = former.iter().any(|disk| disk.name.is_unknown());
        let disks: Arc<[_]> = named.chain(former).collect();
        let ceilings = disks::ceilings(&disks, index.clock);
        let allocations =
            allocation::derive(index, &plugins, &volumes, &ceilings, &before.allocations);
        let stuck = allocations
            .iter()
            .filter(|alloc| alloc.phase == Phase::Stuck);
        memory.note_stuck(
            stuck.map(|alloc| &*alloc.facts),
            earlier,
            facts,
            index.clock,
        );
        let jobs = job::derive(index, &allocations, &volumes, &ceilings, &before.jobs);
        let nodes = node::derive(index, &plugins, &volumes, &ceilings, &memory, &before.nodes);
        let orphans = volumes
            .iter()
            .flat_map(|it| &it.claims)
            .filter(|it| !it.holder_exists)
            .map(|it| &it.allocation);
        let unaccounted = orphans
            .chain(memory.lost_writers.iter().map(|it| &it.writer.allocation))
            .map(Into::into)
            .collect();
        let (facts, joins) = (facts.clone(), Arc::default());
        let state = Self {
            has_nameless,
            waiting_for_none: waiting_for_none.into(),
            plugins,
            volumes,
            jobs,
            allocations,
            nodes,
            disks,
            unaccounted,
            forgotten_writers,
            facts,
            joins,
        };
        (state, memory)
    }

    /// The object by its proper name, and its health, if it exists.
    pub fn find(&self, object: &Ref) -> Option<(&Ref, Health)> {
        match object.kind {
            Kind::Plugin => self.plugins.get(object).map(|row| (&row.this, row.health)),
            Kind::Volume => self.volumes.get(object).map(|row| (&row.this, row.health)),
            Kind::Job => self.jobs.get(object).map(|row| (&row.this, row.health)),
            Kind::Allocation => self
                .allocations
                .get(object)
                .map(|row| (&row.this, row.health)),
            Kind::Node => self.nodes.get(object).map(|row| (&row.this, row.health)),
        }
    }

    /// The one node that has that name, or whose ID starts with it.
    pub fn node_called(&self, name: &str) -> Result<&NodeReport, String> {
        let mut matching: Vec<_> = self
            .nodes
            .iter()
            .filter(|node| node.this.name == name)
            .collect();
        if matching.is_empty() && !name.is_empty() {
            matching.extend(
                self.nodes
                    .iter()
                    .filter(|node| node.this.id.starts_with(name)),
            );
        }
        match matching[..] {
            [node] => Ok(node),
            [] => Err(format!("No node has the name or ID prefix {name:?}.")),
            _ => {
                let each = matching
                    .iter()
                    .map(|node| format!("{} ({}, {})", node.this.id, node.this.name, node.status));
                Err(format!(
                    "{name:?} fits several nodes: {}. Give more of the ID.",
                    Sentence::list(each)
                ))
            }
        }
    }

    /// As [`Self::node_called`], among the nodes of the writers in doubt. Nomad may have forgotten those.
    pub fn doubtful_node_called(&self, name: &str) -> Result<&Ref, String> {
        let doubts = self
            .disks
            .iter()
            .flat_map(|disk| disk.doubts().flat_map(|it| &it.node));
        let mut matching = Ref::by_name(doubts);
        matching.retain(|node| node.name == name || node.id.starts_with(name));
        match matching[..] {
            [node] => Ok(node),
            [] => self.node_called(name).map(|node| &node.this),
            _ => {
                let each = Sentence::list(
                    matching
                        .iter()
                        .map(|node| format!("{} ({})", node.id, node.name)),
                );
                Err(format!(
                    "{name:?} fits several nodes: {each}. Give more of the ID."
                ))
            }
        }
    }

    /// The one allocation whose ID starts so, among those that the asker may read.
    pub fn allocation_called(&self, start: &str, access: &Access) -> Result<&Ref, String> {
        let all = self.allocations.iter().map(|alloc| &alloc.this);
        match all
            .filter(|it| it.id.starts_with(start) && access.reads(it))
            .collect::<Vec<_>>()[..]
        {
            [alloc] => Ok(alloc),
            [] => Err(format!(
                "No allocation that provides or uses CSI has the ID prefix {start:?}."
            )),
            _ => Err(format!(
                "{start:?} fits several allocations. Give more of the ID."
            )),
        }
    }

    /// Every claim in the region, with its volume.
    pub fn claims(&self) -> impl Iterator<Item = (&VolumeReport, &ClaimReport)> {
        self.volumes.iter().flat_map(VolumeReport::with_claims)
    }

    pub fn claims_on<'a>(
        &'a self,
        node: &'a NodeReport,
    ) -> impl Iterator<Item = (&'a VolumeReport, &'a ClaimReport)> {
        let volumes = node
            .volumes
            .iter()
            .filter_map(|volume| self.volumes.get(volume));
        volumes
            .flat_map(VolumeReport::with_claims)
            .filter(|(_, claim)| claim.is_on(&node.this))
    }

    /// Every disk that a volume names, or that someone may still be using.
    pub fn disks(&self) -> impl Iterator<Item = &Disk> {
        self.disks.iter().map(AsRef::as_ref)
    }

    /// Those that the allocation, the job or the node uses or waits for, or that were got under that volume's ID.
    pub fn disks_naming(&self, object: &Ref) -> Vec<&Disk> {
        self.joins.disks_naming(&self.disks, object)
    }

    /// The writers and readers that are that allocation, are of that job, or are on that node.
    pub fn users_of<'a>(&'a self, object: &Ref) -> Vec<(&'a Disk, &'a DiskUser)> {
        let users = self
            .disks_naming(object)
            .into_iter()
            .flat_map(|disk| disk.users().map(move |user| (disk, user)));
        users.filter(|(_, user)| user.is_of(object)).collect()
    }

    /// Those that have a writer in doubt, a user on an unknown node, or a job that waits.
    pub(crate) fn unsettled_disks(&self) -> impl Iterator<Item = &Disk> {
        self.joins.unsettled_disks(&self.disks)
    }

    /// They may be on any node.
    pub(crate) fn users_on_unknown_nodes(&self) -> impl Iterator<Item = (&Disk, &DiskUser)> {
        let users = self
            .unsettled_disks()
            .flat_map(|disk| disk.users().map(move |user| (disk, user)));
        users.filter(|(_, user)| user.node.is_none())
    }

    /// Its claim, if it still has one.
    pub fn claim_of(&self, user: &DiskUser) -> Option<(&VolumeReport, &ClaimReport)> {
        let volume = self.volumes.get(user.claim.and(user.volume.as_ref())?)?;
        Some((volume, volume.claim_of(user.allocation.as_ref()?)?))
    }

    pub(crate) fn waiting_writers(&self) -> impl Iterator<Item = (&Disk, &WaitingWriter)> {
        let awaited = self.unsettled_disks();
        awaited.flat_map(|disk| disk.waiting.iter().map(move |waiting| (disk, waiting)))
    }

    /// The disks that a volume of that spec names or would name. A disk that is known only by a volume's ID may be one.
    pub(crate) fn disks_of(&self, spec: &VolumeSpec) -> Vec<&Disk> {
        let own = DiskName::of(spec);
        let mut disks = match self
            .volumes
            .get(&Ref::volume(&spec.key))
            .filter(|it| it.spec() == spec)
        {
            Some(volume) => vec![&*volume.disk],
            None => {
                let alike = self.joins.disks_with_id(&self.disks, &own.id);
                let names: Vec<_> = [own]
                    .into_iter()
                    .chain(alike.iter().map(|disk| disk.name.clone()))
                    .collect();
                let numbers = self.facts.number_disks(&names);
                alike
                    .into_iter()
                    .zip(&numbers[1..])
                    .filter(|(_, number)| **number == 0)
                    .map(|(disk, _)| disk)
                    .collect()
            }
        };
        disks.extend(self.unknown_disks_of(&Ref::volume(&spec.key)));
        disks
    }

    /// Those of which only that they were used under this volume's ID is known.
    pub(crate) fn unknown_disks_of(&self, volume: &Ref) -> Vec<&Disk> {
        if !self.has_nameless {
            return Vec::new();
        }
        let names = [volume.key(), Key::new("", &volume.id)].map(|key| DiskName::unknown(&key));
        let alike = names
            .iter()
            .flat_map(|name| self.joins.disks_with_id(&self.disks, &name.id));
        alike.filter(|disk| disk.name.is_unknown()).collect()
    }

    /// Those of that plugin, with a claim of that job, or with a claim or a mount on that node.
    pub(crate) fn volumes_naming(&self, object: &Ref) -> Vec<&VolumeReport> {
        self.joins.volumes_naming(&self.volumes, object)
    }

    /// Those that are not live. A live one has a known node, and a holder that Nomad has and means to run.
    pub(crate) fn unsettled_claims(&self) -> impl Iterator<Item = (&VolumeReport, &ClaimReport)> {
        self.joins.unsettled_claims(&self.volumes)
    }

    /// What the node's probe last saw of the volume, beyond the mounts of allocations that have not ended.
    pub fn left_on(&self, node: &Ref, volume: &Ref) -> Vec<&Mount> {
        let Some(host) = self.facts.disks.hosts.get(&node.into()) else {
            return Vec::new();
        };
        let mut left = hosts::left_by(&self.facts, host, &volume.key(), None);
        left.extend(hosts::kept_idle(&self.facts, host, &volume.key()));
        left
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
        let doubted: Vec<_> = self
            .plugins
            .iter()
            .map(|it| it.this.clone())
            .filter(|it| facts.may_hide_jobs_of(it))
            .collect();
        if doubted.is_empty() {
            return;
        }
        let doubt = |plugin: &Ref, health: &mut Health| {
            if *health == Health::Healthy && doubted.contains(plugin) {
                *health = Health::Unknown;
            }
        };
        self.plugins.update(|it| {
            for health in [
                &mut it.health,
                &mut it.nodes.health,
                &mut it.controllers.health,
            ] {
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
