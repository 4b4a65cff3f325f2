use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::allocation::distinct;
use super::claim::Claimed;
use super::{ClaimReport, Index, PluginReport};
use crate::facts::{AccessMode, Capability, ClaimMode, Volume, VolumeSpec};
use crate::list::Table;
use crate::names::id_only;
use crate::{Health, Key, Memory, Ref, Sentence, UnprovenRelease};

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
    /// When false, `claims` is empty for want of knowledge.
    pub claims_known: bool,
    pub single_writer: bool,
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
pub enum Break {
    Plugin,
    /// The node is not ready, or has no healthy instance of the plugin.
    Node,
    Allocation,
}

impl VolumeReport {
    pub fn spec(&self) -> &VolumeSpec {
        &self.facts.spec
    }

    /// Whether no other allocation can write while this claim stays.
    pub fn is_barred_by(&self, claim: &ClaimReport) -> bool {
        self.single_writer && claim.mode == ClaimMode::Write
    }

    pub(crate) fn still_claimed_by(&self, claim: &ClaimReport) -> Sentence {
        say!("{} is still claimed by {}, which {}.", &self.this, claim.holder(), claim.condition())
    }

    pub fn dead_claims(&self) -> impl Iterator<Item = &ClaimReport> {
        self.claims.iter().filter(|claim| claim.state.is_dead())
    }

    pub fn broken_link(claim: &ClaimReport, plugin: Option<&PluginReport>) -> Option<Break> {
        match plugin.filter(|plugin| plugin.health != Health::Unknown) {
            Some(plugin) if plugin.health == Health::Down => Some(Break::Plugin),
            Some(plugin) if claim.node.as_ref().is_some_and(|node| !plugin.nodes.serves(node)) => Some(Break::Node),
            _ => (!claim.state.is_normal()).then_some(Break::Allocation),
        }
    }

    fn judge(&self, index: &Index, plugin: &PluginReport) -> Health {
        let unserved = |claim: &ClaimReport| {
            claim.has_consumer() && claim.node.as_ref().is_some_and(|node| !plugin.nodes.serves(node))
        };
        let blind = index.facts.is_blind_to(&self.spec().key.namespace);
        match () {
            () if !self.claims_known || blind || plugin.health == Health::Unknown => Health::Unknown,
            () if plugin.health == Health::Down => Health::Down,
            () if self.dead_claims().any(|claim| self.is_barred_by(claim)) || self.claims.iter().any(unserved) => {
                Health::Down
            }
            () if self.claims.iter().any(|claim| !claim.state.is_normal()) => Health::Degraded,
            () if plugin.controllers.health == Health::Degraded => Health::Degraded,
            () => Health::Healthy,
        }
    }
}

pub(super) fn derive(
    index: &Index,
    volumes: Vec<Claimed>,
    plugins: &Table<PluginReport>,
    memory: &Memory,
) -> Table<VolumeReport> {
    let mut consumers = HashMap::<Key, Vec<&Key>>::with_capacity(index.facts.volumes.len());
    for job in index.facts.jobs.values().filter(|job| job.wants_to_run()) {
        for id in
            job.groups().iter().flat_map(|group| group.volumes.iter().flat_map(|request| request.ids(group.count)))
        {
            consumers.entry(Key::new(&job.key.namespace, id)).or_default().push(&job.key);
        }
    }
    let mut restarts = HashMap::new();
    for plugin in plugins.iter() {
        restarts.extend(plugin.nodes.serving().filter_map(|it| Some(((&plugin.this.id, &it.node().id), it.since?))));
    }
    let reports = volumes.into_iter().filter_map(|Claimed { volume, claims, remembered }| {
        let key = &volume.spec.key;
        let plugin = plugins.get(&Ref::plugin(&volume.spec.plugin))?;
        let retries = remembered.as_ref().and_then(|remembered| remembered.retries.as_ref());
        // One release writes several times within a moment. Only a failing one keeps at it.
        let failing = retries
            .filter(|it| it.count >= 3 && it.last_at.duration_since(it.first_at) >= SignedDuration::from_secs(2));
        let mut report = VolumeReport {
            this: Ref::volume(key),
            plugin: plugin.this.clone(),
            health: Health::Unknown,
            claims,
            claims_known: volume.claims.is_some(),
            single_writer: volume.admits_one_writer(),
            jobs: distinct(consumers.remove(key).into_iter().flatten().map(Ref::job)),
            release_failing_since: failing.map(|retries| retries.first_at),
            unproven_releases: memory.unproven_releases.get(key).cloned().unwrap_or_default(),
            notes: Vec::new(),
            // The index moves at each retry of the reaper, which is no news to a reader.
            facts: if retries.is_some() {
                Arc::new(Volume { modify_index: 0, ..Volume::clone(volume) })
            } else {
                volume.clone()
            },
        };
        report.health = report.judge(index, plugin);
        let restarted = report.claims.iter().filter_map(|claim| {
            let (node, consumer) = (claim.node.as_ref()?, index.allocation(&claim.allocation.id)?);
            let mounted_at = consumer.events.iter().find(|event| event.kind == "Started")?.at;
            (claim.has_consumer() && *restarts.get(&(&plugin.this.id, &node.id))? > mounted_at)
                .then(|| plugin_is_newer(claim))
        });
        report.notes = report.unproven_releases.iter().map(went_unproven).chain(restarted).collect();
        Some(report)
    });
    reports.collect()
}

fn went_unproven(release: &UnprovenRelease) -> Sentence {
    say!(
        "The claim of allocation {} went without proof of an unmount. Disk {} may still be attached to {}.",
        release.allocation.chars().take(8).collect::<String>(),
        &release.external_id,
        release.node.as_ref().map_or("the node that held it".into(), Sentence::from),
    )
}

fn plugin_is_newer(claim: &ClaimReport) -> Sentence {
    say!(
        "The node plugin is newer than {}. If the driver mounts through FUSE, that mount went dead when the plugin \
         restarted; Nomad cannot tell.",
        claim.holder(),
    )
}

#[derive(Serialize, ToSchema)]
pub struct SpecFields<'a> {
    external_id: &'a str,
    #[schema(value_type = String)]
    access_mode: &'a AccessMode,
    capabilities: &'a [Capability],
    topologies: &'a [BTreeMap<String, String>],
    parameters: &'a BTreeMap<String, String>,
    context: &'a BTreeMap<String, String>,
}

fn spec_fields<S: Serializer>(volume: &Arc<Volume>, serializer: S) -> Result<S::Ok, S::Error> {
    let VolumeSpec { external_id, capabilities, topologies, parameters, context, .. } = &volume.spec;
    SpecFields { access_mode: &volume.access_mode, external_id, capabilities, topologies, parameters, context }
        .serialize(serializer)
}
