//! The judged state of a whole cluster, and the questions that rules, plans and views ask of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::allocation::{self, AllocationReport, Phase};
use super::claim::{self, ClaimReport};
use super::data_homes::{self, DataHomes};
use super::disk::{Disk, DiskUser, WaitingWriter};
use super::health_caps::HealthCaps;
use super::host_placement::{HostPlacement, Refusal, Wanted};
use super::host_volume::{self, HostVolumeReport};
use super::index::Index;
use super::job::{self, JobReport};
use super::lookups::Lookups;
use super::node::{self, NodeReport};
use super::plugin::{self, PluginReport};
use super::volume::{self, VolumeReport};
use super::{disks, hosts};
use crate::access::Access;
use crate::facts::{
    Allocation, ClientStatus, DiskName, Facts, Gap, Job, Mount, Node, Scope, Source, VolumeSpec,
};
use crate::health::Health;
use crate::memory::{DataCopy, DataHome, LastLook, Memory};
use crate::names::{AllocationId, Key, Kind, NodeId, Ref};
use crate::table::{HashSet, Table};
use crate::text::Sentence;

/// The lists that it takes to know who holds which claim, and which instance serves it.
const CLAIM_FACTS: &[Source] = &[
    Source::Volumes,
    Source::Allocations,
    Source::Nodes,
    Source::Plugins,
    Source::Jobs,
];

#[derive(Clone, Debug, Default)]
pub struct State {
    pub plugins: Table<PluginReport>,
    pub volumes: Table<VolumeReport>,
    pub host_volumes: Table<HostVolumeReport>,
    pub jobs: Table<JobReport>,
    pub allocations: Table<AllocationReport>,
    pub nodes: Table<NodeReport>,
    /// The disks that volumes name, and those that no volume names any more while someone may still
    /// be using them.
    pub(crate) disks: Arc<[Arc<Disk>]>,
    /// Some disk is known only by a volume's ID. When none is, no guard has to search for such
    /// disks.
    pub(crate) has_unknown_disks: bool,
    /// The jobs that would start as writers once their volume is registered.
    pub(crate) waiting_for_unregistered: Arc<[WaitingWriter]>,
    /// The holders and former writers that Nomad has forgotten.
    pub(crate) orphans_and_lost_writers: BTreeSet<AllocationId>,
    /// The plugins whose disks may have writers that a damaged memory no longer names, and since
    /// when.
    pub(crate) forgotten_writers: BTreeMap<Ref, Timestamp>,
    /// Where each job's data on host volumes is.
    pub(crate) data_homes: DataHomes,
    /// The nodes whose probes have reported, but not lately.
    pub(crate) silent_probes: BTreeSet<NodeId>,
    pub facts: Arc<Facts>,
    pub(crate) lookups: Arc<Lookups>,
}

impl State {
    /// Judges every object, and returns what to remember. Unchanged rows are shared with `before`.
    pub(crate) fn derive(
        facts: &Arc<Facts>,
        index: &Index,
        earlier: &Memory,
        before: &Self,
    ) -> (Self, Memory) {
        let mut memory = Memory {
            has_looked: true,
            node_events: earlier.merged_events(facts),
            vouched: earlier.vouched.clone(),
            forgot_writers_at: earlier.forgot_writers_at,
            last_look: LastLook::at(facts),
            ..Memory::default()
        };
        let claims = claim::derive(index, earlier, &mut memory);
        memory.note_releases(earlier, index.clock);
        memory.note_unclaimed(earlier, facts, index.clock.now);
        let disks::Disks {
            of_volumes,
            former,
            waiting_for_unregistered,
        } = disks::derive(index, &claims, earlier, &mut memory, &before.disks);

        let plugins = plugin::derive(index, &claims, earlier, &mut memory);
        let in_use = plugins.iter().filter(|it| it.listed || it.volumes > 0);
        let forgotten_writers = memory.forgotten_writers(in_use.map(|it| &it.this));
        // Once every plugin is vouched for, the loss is over. A plugin that comes later has had no
        // writer to forget.
        if forgotten_writers.is_empty() && facts.gaps.is_empty() {
            memory.forgot_writers_at = None;
        }
        let volumes = volume::derive(
            index,
            claims,
            of_volumes,
            &plugins,
            &forgotten_writers,
            &memory,
            &before.volumes,
        );

        // A disk that several volumes name is listed once, under the first of them.
        let named = volumes
            .iter()
            .filter(|it| it.disk.volumes.first() == Some(&it.this))
            .map(|it| it.disk.clone());
        let has_unknown_disks = former.iter().any(|disk| disk.name.is_unknown());
        let disks: Arc<[_]> = named.chain(former).collect();
        let caps = HealthCaps::of(&disks, index.clock);
        memory.data_homes = data_homes::derive(index, earlier);
        let host_volumes = host_volume::derive(index, &memory.data_homes, &before.host_volumes);
        let lookups = Arc::<Lookups>::default();
        let hosted = HostPlacement {
            facts,
            volumes: &host_volumes,
            lookups: &lookups,
        };
        let allocations = allocation::derive(
            index,
            &plugins,
            &volumes,
            &host_volumes,
            &caps,
            &before.allocations,
        );
        let stuck = allocations.iter().filter(|it| it.phase == Phase::Stuck);
        memory.note_stuck(stuck.map(|it| &*it.facts), earlier, facts, index.clock);
        let jobs = job::derive(index, &allocations, &volumes, hosted, &caps, &before.jobs);
        let nodes = node::derive(
            index,
            &plugins,
            &volumes,
            &host_volumes,
            &caps,
            &memory,
            &before.nodes,
        );
        let state = Self {
            orphans_and_lost_writers: orphans_and_lost_writers(&volumes, &memory),
            waiting_for_unregistered: waiting_for_unregistered.into(),
            silent_probes: index.hosts.silent().cloned().collect(),
            facts: facts.clone(),
            data_homes: memory.data_homes.clone(),
            lookups,
            plugins,
            volumes,
            host_volumes,
            jobs,
            allocations,
            nodes,
            disks,
            has_unknown_disks,
            forgotten_writers,
        };
        (state, memory)
    }

    /// The object under its present name, and its health, if it exists.
    pub fn find(&self, object: &Ref) -> Option<(&Ref, Health)> {
        match object.kind {
            Kind::Plugin => self.plugins.get(object).map(|row| (&row.this, row.health)),
            Kind::Volume => self.volumes.get(object).map(|row| (&row.this, row.health)),
            Kind::HostVolume => self
                .host_volumes
                .get(object)
                .map(|row| (&row.this, row.health)),
            Kind::Job => self.jobs.get(object).map(|row| (&row.this, row.health)),
            Kind::Allocation => self
                .allocations
                .get(object)
                .map(|row| (&row.this, row.health)),
            Kind::Node => self.nodes.get(object).map(|row| (&row.this, row.health)),
        }
    }

    /// The one node that has that name, or whose ID starts with it.
    pub fn node_by_name_or_id(&self, name: &str) -> Result<&NodeReport, String> {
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

    /// As [`Self::node_by_name_or_id`], among the nodes of the writers in doubt. Nomad may have forgotten
    /// those.
    pub fn node_in_doubt_by_name_or_id(&self, name: &str) -> Result<&Ref, String> {
        let doubts = self
            .disks
            .iter()
            .flat_map(|disk| disk.doubts().flat_map(|it| &it.node));
        let mut matching = Ref::by_name(doubts);
        matching.retain(|node| node.name == name || node.id.starts_with(name));
        match matching[..] {
            [node] => Ok(node),
            [] => self.node_by_name_or_id(name).map(|node| &node.this),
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

    /// The one allocation whose ID has that prefix, among those that the asker may read.
    pub fn allocation_by_prefix(&self, start: &str, access: &Access) -> Result<&Ref, String> {
        let matching: Vec<_> = self
            .allocations
            .iter()
            .map(|alloc| &alloc.this)
            .filter(|it| it.id.starts_with(start) && access.reads(it))
            .collect();
        match matching[..] {
            [alloc] => Ok(alloc),
            [] => Err(format!(
                "No allocation that provides or uses storage has the ID prefix {start:?}."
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

    /// The disks that the allocation, the job or the node uses or waits for. For a volume, the
    /// disks that someone got under its ID.
    pub fn disks_naming(&self, object: &Ref) -> Vec<&Disk> {
        self.lookups.disks_naming(&self.disks, object)
    }

    /// The writers and readers that are that allocation, are of that job, or are on that node.
    pub fn users_of<'a>(&'a self, object: &Ref) -> Vec<(&'a Disk, &'a DiskUser)> {
        let users = self
            .disks_naming(object)
            .into_iter()
            .flat_map(|disk| disk.users().map(move |user| (disk, user)));
        users.filter(|(_, user)| user.is_of(object)).collect()
    }

    /// The disks that have a writer in doubt, a user on an unknown node, or a job that waits.
    pub(crate) fn unsettled_disks(&self) -> impl Iterator<Item = &Disk> {
        self.lookups.unsettled_disks(&self.disks)
    }

    /// The users whose node is unknown, and that may therefore be on any node.
    pub(crate) fn users_on_unknown_nodes(&self) -> impl Iterator<Item = (&Disk, &DiskUser)> {
        let users = self
            .unsettled_disks()
            .flat_map(|disk| disk.users().map(move |user| (disk, user)));
        users.filter(|(_, user)| user.node.is_none())
    }

    /// The allocations that ask for the volume and have yet to start, with or without their claim.
    pub(crate) fn starting_with<'a>(
        &'a self,
        volume: &'a VolumeReport,
    ) -> impl Iterator<Item = &'a AllocationReport> {
        let jobs = volume.jobs.iter().filter_map(|job| self.jobs.get(job));
        let allocations = jobs
            .flat_map(|job| &job.allocations)
            .filter_map(|id| self.allocations.get(id));
        allocations.filter(|alloc| {
            alloc.facts.client == ClientStatus::Pending
                && alloc.facts.is_wanted()
                && alloc.volumes.contains(&volume.this)
        })
    }

    /// The user's claim, if it still has one.
    pub fn claim_of(&self, user: &DiskUser) -> Option<(&VolumeReport, &ClaimReport)> {
        let (Some(_), Some(volume), Some(allocation)) =
            (user.claim, &user.volume, &user.allocation)
        else {
            return None;
        };
        let volume = self.volumes.get(volume)?;
        Some((volume, volume.claim_of(allocation)?))
    }

    pub(crate) fn waiting_writers(&self) -> impl Iterator<Item = (&Disk, &WaitingWriter)> {
        let awaited = self.unsettled_disks();
        awaited.flat_map(|disk| disk.waiting.iter().map(move |waiting| (disk, waiting)))
    }

    /// The disks that a volume of that spec names or would name. A disk that is known only by the
    /// volume's ID may be one of them.
    pub(crate) fn disks_of(&self, spec: &VolumeSpec) -> Vec<&Disk> {
        let this = Ref::volume(&spec.key);
        let mut disks = match self.volumes.get(&this) {
            Some(volume) if volume.spec() == spec => vec![&*volume.disk],
            _ => self.disks_named(DiskName::of(spec)),
        };
        disks.extend(self.unknown_disks_of(&this));
        disks
    }

    fn disks_named(&self, name: DiskName) -> Vec<&Disk> {
        let candidates = self.lookups.disks_with_id(&self.disks, &name.id);
        let mut names = vec![name];
        names.extend(candidates.iter().map(|disk| disk.name.clone()));
        let numbers = self.facts.number_disks(&names);
        candidates
            .into_iter()
            .zip(&numbers[1..])
            .filter(|(_, number)| **number == numbers[0])
            .map(|(disk, _)| disk)
            .collect()
    }

    /// The disks of which all that is known is that someone used them under this volume's ID.
    pub(crate) fn unknown_disks_of(&self, volume: &Ref) -> Vec<&Disk> {
        if !self.has_unknown_disks {
            return Vec::new();
        }
        let names = [volume.key(), Key::new("", &volume.id)].map(|key| DiskName::unknown(&key));
        let alike = names
            .iter()
            .flat_map(|name| self.lookups.disks_with_id(&self.disks, &name.id));
        alike.filter(|disk| disk.name.is_unknown()).collect()
    }

    /// The volumes of that plugin, with a claim of that job, or with a claim or a mount on that
    /// node.
    pub(crate) fn volumes_naming(&self, object: &Ref) -> Vec<&VolumeReport> {
        self.lookups.volumes_naming(&self.volumes, object)
    }

    /// The host volumes on that node, or those that the job uses, has its data on or has a sticky
    /// claim on.
    pub fn host_volumes_naming(&self, object: &Ref) -> Vec<&HostVolumeReport> {
        self.lookups.host_volumes_naming(&self.host_volumes, object)
    }

    pub(crate) fn host_placement(&self) -> HostPlacement<'_> {
        HostPlacement {
            facts: &self.facts,
            volumes: &self.host_volumes,
            lookups: &self.lookups,
        }
    }

    /// Whether the node's host volumes would do for the allocation's successor. A sticky claim in
    /// use ties the successor to its node as soon as the allocation stops.
    pub(crate) fn has_host_volumes_for(&self, alloc: &Allocation, node: &Node) -> bool {
        let Some(job) = self.facts.jobs.get(&alloc.job) else {
            return true;
        };
        let Some(group) = job.group(&alloc.group_name) else {
            return true;
        };
        let wanted = Wanted {
            job,
            group,
            index: alloc.index(),
        };
        let placement = self.host_placement();
        group.host_volumes.iter().all(|request| {
            let name = request.id_for(wanted.index);
            let own = self
                .facts
                .node(&alloc.node)
                .and_then(|it| placement.volume_on(it, &name));
            let is_tied = request.sticky
                && own.is_some_and(|it| {
                    it.sticky_claims
                        .iter()
                        .any(|claim| claim.job.key() == job.key)
                });
            let Some(volume) = placement.volume_on(node, &name) else {
                return false;
            };
            match placement.refusal(wanted, request, volume, None) {
                // The allocation itself is what keeps a successor off its own node.
                None
                | Some(Refusal::Taken(_) | Refusal::NodeRuledOut | Refusal::ClaimedElsewhere)
                    if node.id == alloc.node =>
                {
                    true
                }
                refusal => refusal.is_none() && !is_tied,
            }
        })
    }

    /// The job's data on the host volumes that it still writes to.
    pub(crate) fn data_of<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a DataHome> {
        let homes = self.data_homes.get(&job.key).map_or(&[][..], |homes| homes);
        homes.iter().filter(|data| data.is_written_by(job))
    }

    /// Each copy of the job's data that it has left unused, with the copy that it has started on.
    pub(crate) fn left_behind(&self, job: &Ref) -> Vec<(&DataCopy, &DataCopy)> {
        let Some(job) = self.facts.jobs.get(&job.key()) else {
            return Vec::new();
        };
        let mut moves = Vec::new();
        for data in self.data_of(job) {
            moves.extend(data.elsewhere.as_deref().map(|new| (&data.home, new)));
        }
        // A copy that another of its allocations has moved to is in use, and so not worth naming.
        let taken: HashSet<_> = moves.iter().map(|(_, new)| &new.volume).collect();
        if !moves.iter().all(|(old, _)| taken.contains(&old.volume)) {
            moves.retain(|(old, _)| !taken.contains(&old.volume));
        }
        moves
    }

    /// The claims that are not live. A live claim has a known node, and a holder that Nomad has and
    /// means to run.
    pub(crate) fn unsettled_claims(&self) -> impl Iterator<Item = (&VolumeReport, &ClaimReport)> {
        self.lookups.unsettled_claims(&self.volumes)
    }

    /// What the node's probe last saw of the volume, beyond the mounts of allocations that have not
    /// ended.
    pub fn left_on(&self, node: &Ref, volume: &Ref) -> Vec<&Mount> {
        let Some(host) = self.facts.disks.hosts.get(&node.into()) else {
            return Vec::new();
        };
        let mut left = hosts::left_by(&self.facts, host, &volume.key(), None);
        if let Some(idle) = hosts::kept_idle(&self.facts, host, &volume.key()) {
            left.push(idle);
        }
        left
    }

    /// Whether it matters what a probe sees of that allocation. It matters most for a holder that
    /// Nomad has forgotten.
    pub fn follows(&self, allocation: &AllocationId) -> bool {
        self.facts.allocations.contains_key(allocation)
            || self.orphans_and_lost_writers.contains(allocation)
    }

    /// The gaps that leave it unknown who holds a claim on the object, or through it.
    pub fn gaps_affecting<'a>(&'a self, object: &'a Ref) -> impl Iterator<Item = &'a Gap> {
        self.facts
            .gaps_in(CLAIM_FACTS)
            .filter(|gap| self.bears_on(gap, object))
    }

    /// Whether the gap could hide something about the object. A volume that cannot be read says
    /// nothing against the other volumes.
    pub fn bears_on(&self, gap: &Gap, object: &Ref) -> bool {
        let Scope::Object(unread) = &gap.scope else {
            return true;
        };
        let mut used = self
            .volumes_used_by(object)
            .iter()
            .filter_map(|volume| self.volumes.get(volume));
        if unread.kind == Kind::Plugin {
            return self.runs_plugin(object, unread) || used.any(|volume| volume.plugin == *unread);
        }
        let Some(unread) = self.volumes.get(unread) else {
            // An unread job or allocation could be anything.
            return true;
        };
        let runs_its_plugin = self.runs_plugin(object, &unread.plugin);
        if object.kind == Kind::Node {
            unread.may_hide_claim_on(&object.into(), runs_its_plugin)
        } else {
            runs_its_plugin || used.any(|volume| volume.disk.volumes.contains(&unread.this))
        }
    }

    /// Whether the object is that plugin, or runs an instance of it.
    fn runs_plugin(&self, object: &Ref, plugin: &Ref) -> bool {
        match object.kind {
            Kind::Node => self
                .nodes
                .get(object)
                .is_some_and(|node| node.plugins.iter().any(|it| it.plugin == *plugin)),
            Kind::Job => self
                .jobs
                .get(object)
                .is_some_and(|job| job.plugins.contains(plugin)),
            Kind::Allocation => self
                .allocations
                .get(object)
                .is_some_and(|alloc| alloc.plugins.contains(plugin)),
            Kind::Plugin => plugin == object,
            Kind::Volume | Kind::HostVolume => false,
        }
    }

    /// The volumes that the object holds or asks for. A volume uses itself.
    fn volumes_used_by<'a>(&'a self, object: &'a Ref) -> &'a [Ref] {
        match object.kind {
            Kind::Node => self.nodes.get(object).map_or(&[], |it| &it.volumes),
            Kind::Job => self.jobs.get(object).map_or(&[], |it| &it.volumes),
            Kind::Allocation => self.allocations.get(object).map_or(&[], |it| &it.volumes),
            Kind::Plugin | Kind::HostVolume => &[],
            Kind::Volume => std::slice::from_ref(object),
        }
    }

    /// Replaces the health of every object with what `change` makes of it.
    pub(crate) fn map_health(&mut self, change: impl Fn(&Ref, Health) -> Health) {
        macro_rules! map_health {
            ($($table:ident),*) => {$(
                self.$table.update_where(|it| change(&it.this, it.health) != it.health, |it| it.health = change(&it.this, it.health));
            )*};
        }
        map_health!(plugins, volumes, host_volumes, jobs, allocations, nodes);
    }

    /// Turns `healthy` into `unknown` for each plugin that may have jobs which could not be read,
    /// and for its volumes. An unread job can only make its plugin worse, so any worse health and
    /// the findings stand.
    pub(crate) fn doubt_plugins_with_hidden_jobs(&mut self) {
        let doubted: Vec<_> = self
            .plugins
            .iter()
            .map(|it| it.this.clone())
            .filter(|it| self.facts.may_hide_jobs_of(it))
            .collect();
        if doubted.is_empty() {
            return;
        }
        let doubt = |health: &mut Health| {
            if *health == Health::Healthy {
                *health = Health::Unknown;
            }
        };
        self.plugins.update_where(
            |plugin| doubted.contains(&plugin.this),
            |plugin| {
                doubt(&mut plugin.health);
                doubt(&mut plugin.nodes.health);
                doubt(&mut plugin.controllers.health);
            },
        );
        self.volumes.update_where(
            |volume| doubted.contains(&volume.plugin),
            |volume| doubt(&mut volume.health),
        );
    }

    /// Makes every health `unknown`, for facts that are too old to verify anything.
    pub(crate) fn withdraw_health(&mut self) {
        self.map_health(|_, _| Health::Unknown);
        self.plugins.update(PluginReport::withdraw_health);
        self.nodes.update(NodeReport::withdraw_health);
        self.volumes.update(|it| it.verified = false);
        self.host_volumes.update(|it| it.verified = false);
    }
}

fn orphans_and_lost_writers(
    volumes: &Table<VolumeReport>,
    memory: &Memory,
) -> BTreeSet<AllocationId> {
    let mut ids: BTreeSet<_> = memory
        .lost_writers
        .iter()
        .map(|it| it.allocation_id())
        .collect();
    for claim in volumes.iter().flat_map(|volume| &volume.claims) {
        if !claim.holder_exists {
            ids.insert((&claim.allocation).into());
        }
    }
    ids
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_gap_leaves_in_doubt_only_what_it_could_touch() {
        let objects = [
            Ref::plugin(PLUGIN),
            volume("db"),
            volume("web"),
            job("db"),
            job("web"),
            job("nodes"),
            alloc("a0"),
            alloc("a2"),
            alloc("a3"),
            node("n0"),
            node("n1"),
        ];
        let outline = |s: &Scene| {
            let report = s.report();
            joined(
                objects
                    .iter()
                    .filter(|it| report.gaps_affecting(it).next().is_none())
                    .map(|it| format!("{} {it}", it.kind)),
            )
        };
        let elsewhere = |s: &mut Scene| s.volume("web").spec.plugin = "other".into();
        cases!(s = Scene::usual().writer("web", "n1"), outline(&s);
            "a volume": s.hide_claims("web") => "volume db, job db, allocation a2, node n0",
            "of another plugin": s.with(elsewhere).hide_claims("web")
                => "plugin disk, volume db, job db, job nodes, allocation a0, allocation a2, node n0",
            "of the same disk": s.hide_claims("web").volume("web").spec.external_id = "ext-db".into() => "node n0",
            "a plugin": s.with(elsewhere).hide_plugin_detail() => "volume web, job web, allocation a3",
            "a job": s.hide_spec("web") => "",
            "a list": s.hide(Source::Nodes) => "",
        );
    }
}
