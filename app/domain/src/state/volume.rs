//! Judges each volume by its plugin, its claims, its disk and its mounts.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::claim::{ClaimReport, Claimed};
use super::disk::{Disk, DiskUser};
use super::index::Index;
use super::mount::{self, MountReport};
use super::plugin::PluginReport;
use super::unread_claims::{self, UnreadClaims};
use crate::code::Severity;
use crate::facts::{
    AccessMode, Capability, ClaimMode, Io, ProviderWord, SnapshotSummary, Usage, Volume,
    VolumeSpec, is_clearly_larger,
};
use crate::health::Health;
use crate::memory::{Memory, Retries, UnprovenRelease};
use crate::names::{Key, NodeId, Ref, id_only};
use crate::table::{HashMap, Identified, Table};
use crate::text::Sentence;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct VolumeReport {
    #[serde(flatten)]
    pub this: Ref,
    #[serde(serialize_with = "id_only")]
    #[schema(value_type = String)]
    pub plugin: Ref,
    pub health: Health,
    /// Worst first.
    pub claims: Vec<ClaimReport>,
    /// When false, `claims` is empty because they could not be read.
    pub claims_known: bool,
    #[serde(skip)]
    pub(crate) unread_claims: Option<UnreadClaims>,
    #[serde(flatten, serialize_with = "disk_fields")]
    #[schema(value_type = DiskFields)]
    pub disk: Arc<Disk>,
    /// Since when it has had no claim, at the least.
    pub unclaimed_since: Option<Timestamp>,
    /// A fresh report of a probe covers every claim. Otherwise its health is Nomad's word.
    pub verified: bool,
    /// Worst first.
    pub mounts: Vec<MountReport>,
    /// How full it was when it was last measured. Only a view fills this in.
    pub usage: Option<Arc<Usage>>,
    /// `None` where no probe measures it now, or the kernel has no counters. Only a view has it.
    pub io: Option<Arc<Io>>,
    pub provider: Option<Arc<ProviderWord>>,
    /// Its disk's volume snapshots. `None` where its provider lists none and csiwatch took none.
    pub snapshots: Option<SnapshotSummary>,
    /// The jobs that ask for it and are meant to run.
    pub jobs: Vec<Ref>,
    /// Since when Nomad has been trying, and failing, to release a dead claim.
    pub release_failing_since: Option<Timestamp>,
    pub unproven_releases: Vec<UnprovenRelease>,
    /// What an operator should know, though it may be no problem.
    pub notes: Vec<Sentence>,
    #[serde(flatten, serialize_with = "spec_fields")]
    #[schema(value_type = SpecFields)]
    pub(crate) facts: Arc<Volume>,
}

/// The link in a claim's chain that does not hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BrokenLink {
    Plugin,
    /// The node is not ready, or has no healthy instance of the plugin.
    Node,
    Allocation,
}

impl VolumeReport {
    pub fn spec(&self) -> &VolumeSpec {
        &self.facts.spec
    }

    /// Its size in bytes, as Nomad gives it, or else the provider, or else its own file system.
    pub fn size(&self) -> Option<u64> {
        let measured = self
            .usage
            .as_ref()
            .filter(|usage| !usage.shared)
            .map(|usage| usage.bytes_total);
        self.spec()
            .size()
            .or(self.provider.as_ref().and_then(|word| word.capacity_bytes))
            .or(measured)
    }

    /// The size of its disk, by Nomad or the provider. Either can be behind, so the larger counts.
    pub fn disk_size(&self) -> Option<u64> {
        self.spec().size().max(self.size_at_provider())
    }

    pub fn size_at_provider(&self) -> Option<u64> {
        self.provider.as_ref()?.capacity_bytes
    }

    /// Whether the disk has grown without Nomad learning of it.
    pub fn is_larger_at_provider(&self) -> bool {
        match (self.size_at_provider(), self.spec().size()) {
            (Some(provider), Some(nomad)) => is_clearly_larger(provider, nomad),
            _ => false,
        }
    }

    /// Whether Nomad lets no other allocation write while this claim stays.
    pub fn is_barred_by(&self, claim: &ClaimReport) -> bool {
        self.facts.takes_one_write_claim() && claim.mode == ClaimMode::Write
    }

    /// Whether Nomad refuses a claim of that kind while this one stays.
    pub fn bars(&self, claim: &ClaimReport, wanted: ClaimMode) -> bool {
        wanted == ClaimMode::Write && self.is_barred_by(claim)
            || self.facts.mode().excludes(claim.mode, wanted)
    }

    /// Whether the claim keeps out its holder's successor, or a writer that the volume would allow.
    pub fn is_locked_by(&self, claim: &ClaimReport) -> bool {
        self.bars(claim, claim.mode)
            || self.spec().allows_writing() && self.bars(claim, ClaimMode::Write)
    }

    /// Each of its claims, paired with the volume.
    pub(crate) fn with_claims(&self) -> impl Iterator<Item = (&Self, &ClaimReport)> {
        self.claims.iter().map(move |claim| (self, claim))
    }

    pub fn claim_of(&self, allocation: &Ref) -> Option<&ClaimReport> {
        self.claims
            .iter()
            .find(|claim| claim.allocation == *allocation)
    }

    pub(crate) fn still_claimed_by(&self, claim: &ClaimReport) -> Sentence {
        say!(
            "{} is still claimed by {}, which {}.",
            &self.this,
            claim.holder(),
            claim.condition()
        )
    }

    /// Whether a probe finds the mount of this claim's holder broken or missing.
    pub(super) fn is_mount_down(&self, claim: &ClaimReport) -> bool {
        self.mounts
            .iter()
            .any(|mount| mount.is_of(claim) && mount.state.is_down())
    }

    pub fn may_hide_dead_claim(&self) -> bool {
        self.unread_claims
            .as_ref()
            .is_some_and(|claims| !claims.are_all_live)
    }

    /// Whether a claim that cannot be read may be on that node.
    pub(super) fn may_hide_claim_on(&self, node: &NodeId, runs_its_plugin: bool) -> bool {
        self.unread_claims
            .as_ref()
            .is_some_and(|it| it.nodes.contains(node) || !it.are_all_live && runs_its_plugin)
    }

    pub fn dead_claims(&self) -> impl Iterator<Item = &ClaimReport> {
        self.claims.iter().filter(|claim| claim.state.is_dead())
    }

    /// The first link that does not hold, on the way from the plugin to the claim's holder.
    pub fn broken_link(claim: &ClaimReport, plugin: Option<&PluginReport>) -> Option<BrokenLink> {
        if let Some(plugin) = plugin
            && plugin.health != Health::Unknown
        {
            if plugin.health == Health::Down {
                return Some(BrokenLink::Plugin);
            }
            if claim
                .node
                .as_ref()
                .is_some_and(|node| !plugin.nodes.serves(node))
            {
                return Some(BrokenLink::Node);
            }
        }
        if claim.state.is_normal() {
            None
        } else {
            Some(BrokenLink::Allocation)
        }
    }

    /// The checks are in order: what is known to be broken comes before what cannot be read.
    fn judge(&self, index: &Index, plugin: &PluginReport, has_forgotten_writers: bool) -> Health {
        if self.disk.is_contested() || self.mounts.iter().any(|mount| mount.state.is_down()) {
            return Health::Down;
        }
        let key = &self.spec().key;
        if !self.claims_known
            || index.cannot_read_namespace(&key.namespace)
            || plugin.health == Health::Unknown
        {
            return Health::Unknown;
        }
        let served = self.worst_node_plugin(plugin);
        if plugin.health == Health::Down
            || served == Health::Down
            || self.dead_claims().any(|claim| self.is_locked_by(claim))
        {
            return Health::Down;
        }
        if self.disk.one_writer && (has_forgotten_writers || self.disk.has_unread_claims) {
            return Health::Unknown;
        }
        let filling = index.facts.disks.filling.get(key);
        if self.disk.has_second_writer_or_overdue_doubt(index.clock)
            || self.claims.iter().any(|claim| !claim.state.is_normal())
            || self.mounts.iter().any(|mount| mount.recorded_errors() > 0)
            || filling.is_some_and(|it| it.severity == Severity::Critical)
        {
            return Health::Degraded;
        }
        // Only a placeholder can have a stopped plugin, because any other volume needs its plugin.
        if plugin.health == Health::Stopped {
            return Health::Stopped;
        }
        served.min(plugin.health_of_volumes())
    }

    /// The worst health of the plugin on any node where the volume has a consumer.
    fn worst_node_plugin(&self, plugin: &PluginReport) -> Health {
        self.claims
            .iter()
            .filter(|claim| claim.has_consumer())
            .filter_map(|claim| claim.node.as_ref())
            .map(|node| plugin.nodes.health_on(node))
            .min()
            .unwrap_or(Health::Healthy)
    }
}

impl Identified for VolumeReport {
    type Id = Ref;

    fn id(&self) -> &Ref {
        &self.this
    }
}

/// `disks` has the disk of each of `volumes`, in the same order.
pub(super) fn derive(
    index: &Index,
    volumes: Vec<Claimed>,
    disks: Vec<Arc<Disk>>,
    plugins: &Table<PluginReport>,
    forgotten_writers: &BTreeMap<Ref, Timestamp>,
    memory: &Memory,
    before: &Table<VolumeReport>,
) -> Table<VolumeReport> {
    let mut jobs = jobs_by_volume(index);
    let mut unread_claims = unread_claims::derive(index);
    before.followed_by(
        volumes
            .into_iter()
            .zip(disks)
            .filter_map(|(claimed, disk)| {
                let Claimed {
                    this,
                    volume,
                    mut claims,
                    remembered,
                } = claimed;
                for claim in claims.iter_mut().filter(|claim| claim.state.is_dead()) {
                    claim.may_be_writing = disk
                        .users()
                        .any(|user| user.allocation.as_ref() == Some(&claim.allocation));
                }
                let key = &volume.spec.key;
                let plugin = plugins.get(&Ref::plugin(&volume.spec.plugin))?;
                let retries = remembered.as_ref().and_then(|it| it.retries.as_ref());
                let (mounts, verified) = mount::derive(index, volume, &claims);
                let mut unproven_releases = memory
                    .unproven_releases
                    .get(key)
                    .cloned()
                    .unwrap_or_default();
                unproven_releases.retain(|release| release.external_id == volume.spec.external_id);
                let mut report = VolumeReport {
                    this,
                    plugin: plugin.this.clone(),
                    health: Health::Unknown,
                    claims,
                    mounts,
                    verified,
                    usage: None,
                    io: None,
                    provider: index.facts.disks.provider.get(key).cloned(),
                    snapshots: index.facts.snapshot_summary(&volume.spec),
                    unclaimed_since: memory.unclaimed.get(key).copied(),
                    claims_known: volume.claims.is_some(),
                    unread_claims: unread_claims.remove(key),
                    disk,
                    jobs: Ref::distinct(jobs.remove(key).unwrap_or_default()),
                    release_failing_since: retries.and_then(release_failing_since),
                    notes: unproven_releases
                        .iter()
                        .map(unproven_release_note)
                        .collect(),
                    unproven_releases,
                    facts: volume.clone(),
                };
                if retries.is_some() {
                    // The modify index moves at each retry of the reaper, which is no news to a
                    // reader.
                    Arc::make_mut(&mut report.facts).modify_index = 0;
                }
                report.health =
                    report.judge(index, plugin, forgotten_writers.contains_key(&plugin.this));
                Some(report)
            }),
    )
}

/// For each volume, the jobs that ask for it and are meant to run.
fn jobs_by_volume(index: &Index) -> HashMap<Key, Vec<Ref>> {
    let mut jobs = HashMap::<Key, Vec<Ref>>::default();
    for job in index.facts.jobs.values().filter(|job| index.is_due(job)) {
        for group in job.groups() {
            for id in group.volumes.iter().flat_map(|it| it.ids(group.count)) {
                let volume = Key::new(&job.key.namespace, id);
                jobs.entry(volume).or_default().push(Ref::job(&job.key));
            }
        }
    }
    jobs
}

/// A release that works writes to the volume several times within a moment. Only a failing release
/// keeps writing.
fn release_failing_since(retries: &Retries) -> Option<Timestamp> {
    let lasted = retries.last_at.duration_since(retries.first_at);
    if retries.count >= 3 && lasted >= SignedDuration::from_secs(2) {
        Some(retries.first_at)
    } else {
        None
    }
}

fn unproven_release_note(release: &UnprovenRelease) -> Sentence {
    say!(
        "The claim of allocation {} went without proof of an unmount. Disk {} may still be attached to {}.",
        release.allocation.chars().take(8).collect::<String>(),
        &release.external_id,
        release
            .node
            .as_ref()
            .map_or("the node that held it".into(), Sentence::from),
    )
}

#[derive(Serialize, ToSchema)]
pub struct DiskFields<'a> {
    /// Its disk allows one writer, by the capabilities of the volumes that name it.
    single_writer: bool,
    /// Everyone who may be writing to its disk, under any volume's ID, oldest first.
    writers: &'a [DiskUser],
}

fn disk_fields<S: Serializer>(disk: &Arc<Disk>, serializer: S) -> Result<S::Ok, S::Error> {
    DiskFields {
        single_writer: disk.one_writer,
        writers: &disk.writers,
    }
    .serialize(serializer)
}

#[derive(Serialize, ToSchema)]
pub struct SpecFields<'a> {
    /// Its `Name` in Nomad.
    volume_name: &'a str,
    capacity_bytes: Option<u64>,
    external_id: &'a str,
    #[schema(value_type = String)]
    access_mode: &'a AccessMode,
    capabilities: &'a [Capability],
    topologies: &'a [BTreeMap<String, String>],
    parameters: &'a BTreeMap<String, String>,
    context: &'a BTreeMap<String, String>,
}

fn spec_fields<S: Serializer>(volume: &Arc<Volume>, serializer: S) -> Result<S::Ok, S::Error> {
    let VolumeSpec {
        name: volume_name,
        external_id,
        capabilities,
        topologies,
        parameters,
        context,
        ..
    } = &volume.spec;
    SpecFields {
        access_mode: &volume.access_mode,
        capacity_bytes: volume.spec.size(),
        volume_name,
        external_id,
        capabilities,
        topologies,
        parameters,
        context,
    }
    .serialize(serializer)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn its_health_is_that_of_its_plugin_and_its_claims() {
        cases!(s = Scene::with_controller(), s.health(&volume("db"));
            "well": () => "healthy",
            "no controller": s.fail("a3", 1) => "down",
            "one controller of two": s.scale("controller", 2) => "degraded",
            "no node plugin under it": s.fail("a0", 1) => "down",
            "it is being updated": s.renew("a0", 59) => "degraded",
            "for too long": s.renew("a0", 60) => "down",
            "everywhere, and unclaimed": s.exit("a2", 99).renew("a0", 5).renew("a1", 5) => "degraded",
            "the update crashed": s.renew("a0", 9).event("a4", "Terminated", 5) => "down",
            "the controller is being updated": s.renew("a3", 5) => "degraded",
            "one that mounts do not need": s.fail("a3", 1).plugin().controller_required = false => "healthy",
            "a dead reader": s.read_in("db", AccessMode::SingleNodeReaderOnly).lose("a2", 0) => "down",
            "one of many readers": s.read_in("db", AccessMode::MultiNodeReaderOnly).lose("a2", 0).volume("db").spec.capabilities[0].access_mode = AccessMode::MultiNodeReaderOnly
                => "degraded",
            "whose mode bars writers": s.read_in("db", AccessMode::MultiNodeReaderOnly).lose("a2", 0) => "down",
            "none elsewhere": s.fail("a1", 1) => "healthy",
            "none, and it has exited": s.fail("a0", 1).end("a2", 1) => "healthy",
            "just lost": s.lose("a2", 0) => "down",
            "just lost, one of many": s.share("db").lose("a2", 0) => "degraded",
            "stuck": s.share("db").signal("a2", 99) => "degraded",
            "a finding of its own": s.twin("twin") => "degraded",
            "unread claims": s.hide_claims("db") => "unknown",
            "an unread namespace": s.writer("covert", "n1").gap(Scope::Namespace("default".into())) => "unknown",
            "an unread plugin": s.hide_plugin_detail() => "unknown",
            "a job of its plugin may be hidden": s.gap(Scope::JobsOf(Ref::plugin(PLUGIN))) => "unknown",
            "of another plugin": s.gap(Scope::JobsOf(Ref::plugin("other"))) => "healthy",
            "down, whatever is hidden": s.lose("a2", 0).gap(Scope::JobsOf(Ref::plugin(PLUGIN))) => "down",
        );
    }

    #[test]
    fn the_chain_breaks_at_its_first_bad_link() {
        let outline = |s: &Scene| {
            let report = s.report();
            format!(
                "{:?}",
                super::VolumeReport::broken_link(
                    report.claims().next().unwrap().1,
                    report.plugins.iter().next()
                )
            )
        };
        cases!(s = Scene::usual(), outline(&s);
            "whole": () => "None",
            "plugin": s.fail("a0", 1).fail("a1", 1) => "Some(Plugin)",
            "node": s.fail("a0", 1).end("a2", 99) => "Some(Node)",
            "allocation": s.end("a2", 99) => "Some(Allocation)",
            "an unread plugin": s.hide_plugin_detail() => "None",
        );
    }

    #[test]
    fn a_note_says_what_nomad_cannot_prove() {
        let outline = |s: &Scene| {
            s.report()
                .volumes
                .iter()
                .flat_map(|it| &it.notes)
                .map(|it| format!("note | {it}"))
                .collect::<String>()
        };
        cases!(s = Scene::usual(), outline(&s);
            "an ordinary release": s.end("a2", 9).seen(9).release("a2") => "",
            "a dead claim stays": s.end("a2", 99).seen(9) => "",
            "it goes unproven": s.end("a2", 99).seen(9).release("a2") => "note | may still be attached to n0",
            "it goes with an unmount": s.end("a2", 99).seen(9).release("a2").unmount("n0", "db", 5) => "",
            "the proof comes later": s.end("a2", 99).seen(9).release("a2").seen(8).unmount("n0", "db", 5) => "",
            "its holder had just vanished": s.seen(9).collect("a2").seen(8).release("a2") => "note",
            "within a week": s.lose("a2", 700_000).seen(700_000).release("a2").seen(604_799) => "note",
            "after a week": s.lose("a2", 700_000).seen(700_000).release("a2").seen(604_800) => "",
        );
    }

    #[test]
    fn it_is_unclaimed_since_its_last_claim_went() {
        let outline = |s: &Scene| {
            joined(
                s.report()
                    .volumes
                    .iter()
                    .flat_map(|it| it.unclaimed_since)
                    .map(|at| ago(0).duration_since(at).as_secs()),
            )
        };
        cases!(s = Scene::usual(), outline(&s);
            "claimed": s.seen(99) => "",
            "released": s.seen(99).exit("a2", 60).seen(50).seen(40) => "50",
            "before csiwatch looked": s.exit("a2", 60).volume("db").untouched_since = Some(ago(60)) => "60",
            "written to since": s.exit("a2", 60).seen(50).volume("db").untouched_since = Some(ago(5)) => "50",
            "claimed again": s.exit("a2", 60).seen(50).and_place("db", "n1") => "",
            "out of sight meanwhile": s.exit("a2", 60).seen(50).with(|s| s.memory = s.clone().hide(Source::Volumes).seen(9).memory.clone()) => "50",
        );
    }
}
