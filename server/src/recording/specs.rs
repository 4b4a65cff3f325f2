//! Infers job specs for a debug archive, which has none.
//!
//! What a job provides or uses is read from the traces that it left: a fingerprint, a claim, a
//! refused placement or a failed mount. A job that left none is dropped, and never guessed at.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use domain::facts::*;
use domain::{AllocationId, Key, Name, PluginId};
use jiff::SignedDuration;
use regex_lite::Regex;

use super::plugin_gaps::{Specs, add_plugin_gaps};

const NO_SPECS: &str = "a debug archive has none. A job shows only if it registered a plugin, held a claim, or was refused a volume or a mount";

static REFUSED_VOLUME: LazyLock<Regex> = LazyLock::new(|| {
    pattern("^CSI volume (.+?) (?:has exhausted|is unschedulable)|^missing CSI Volume (.+)$")
});
static STOP_WAIT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"Waiting (?:for shutdown_delay of )?(\d\S*) before"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is a constant")
}

type Allocations = BTreeMap<AllocationId, Arc<Allocation>>;

/// What each task group has been seen to provide or use, in all intervals so far.
#[derive(Default)]
pub struct Traces(BTreeMap<GroupId, Uses>);

/// One task group of one version of a job.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupId {
    job: Key,
    /// The job's, or zero if the job is gone.
    create_index: u64,
    version: u64,
    name: Name,
}

impl GroupId {
    fn of(facts: &Facts, alloc: &Allocation) -> Self {
        // A job that was created after the allocation only has the same name as the allocation's
        // own.
        let create_index = match facts.jobs.get(&alloc.job) {
            Some(job) if job.create_index <= alloc.create_index => job.create_index,
            _ => 0,
        };
        Self {
            job: alloc.job.clone(),
            create_index,
            version: alloc.job_version,
            name: alloc.group_name.clone(),
        }
    }
}

impl Traces {
    /// Adds this interval's traces, gives its jobs and allocations their inferred specs, and drops
    /// those that have none.
    pub fn infer_specs(&mut self, facts: &mut Facts) {
        let allocations = std::mem::take(&mut facts.allocations);
        let mut by_job = BTreeMap::<&Key, Vec<&Allocation>>::new();
        for alloc in allocations.values() {
            by_job.entry(&alloc.job).or_default().push(alloc);
        }
        let allocations_of = |job: &Key| by_job.get(job).map_or(&[][..], Vec::as_slice);
        let versions: BTreeMap<_, _> = facts
            .jobs
            .values()
            .map(|job| (job.key.clone(), version(job, allocations_of(&job.key))))
            .collect();

        self.add_plugins(facts, &allocations);
        self.add_claims_and_failed_mounts(facts, &allocations);
        self.add_refused_volumes(facts, &versions);

        // `specs` has only the groups of each job's present version, and `groups` those of every
        // version.
        let mut specs = Specs::new();
        let mut groups = BTreeMap::new();
        for (id, uses) in &self.0 {
            let present_job = facts.jobs.get(&id.job).filter(|job| {
                job.create_index == id.create_index && versions[&id.job] == id.version
            });
            let queued = present_job.and_then(|job| job.queued.get(id.name.as_str()));
            let group = uses.to_group(
                &id.name,
                allocations_of(&id.job),
                queued.copied().unwrap_or(0),
            );
            let spec = specs.entry(id.job.clone()).or_default();
            if present_job.is_some() {
                spec.push(Arc::new(group.clone()));
            }
            groups.insert(id, group);
        }

        let unidentified = insert_allocations(facts, &allocations, &groups);
        add_plugin_gaps(facts, &specs, &unidentified);
        keep_jobs_with_specs(facts, specs, &versions);
        facts.gaps.insert(
            0,
            Gap {
                scope: Scope::Archive,
                reason: NO_SPECS.into(),
            },
        );
    }

    fn uses_of(&mut self, facts: &Facts, alloc: &Allocation) -> &mut Uses {
        self.0.entry(GroupId::of(facts, alloc)).or_default()
    }

    fn add_plugins(&mut self, facts: &Facts, allocations: &Allocations) {
        for (plugin, role, _, fingerprint) in facts.fingerprints() {
            if let Some(alloc) = allocations.get(&fingerprint.allocation) {
                let plugins = &mut self.uses_of(facts, alloc).plugins;
                plugins.entry(plugin.id.clone()).or_default().insert(role);
            }
        }
        // A crashed instance loses its fingerprint. Its events still name the plugin, though not
        // the role.
        for alloc in allocations.values() {
            if let Some(event) = alloc.last_event("Plugin became healthy")
                && let Some(id) = event.message.strip_prefix("plugin: ")
                && let Some(plugin) = facts.plugins.get(&id.into())
            {
                let role = if plugin.controller_required && !alloc.job_kind.runs_per_node() {
                    Role::Controller
                } else {
                    Role::Node
                };
                let plugins = &mut self.uses_of(facts, alloc).plugins;
                plugins.entry(plugin.id.clone()).or_insert([role].into());
            }
        }
    }

    fn add_claims_and_failed_mounts(&mut self, facts: &Facts, allocations: &Allocations) {
        for (key, volume) in &facts.volumes {
            for claim in volume.claims.iter().flatten() {
                if let Some(alloc) = allocations.get(&claim.allocation) {
                    let volumes = &mut self.uses_of(facts, alloc).volumes;
                    volumes.insert(key.id.clone(), claim.mode == ClaimMode::Read);
                }
            }
        }
        // A failed mount shows that a group uses CSI, though not which volume.
        for alloc in allocations.values() {
            if alloc.mount_failure().is_some() {
                self.0.entry(GroupId::of(facts, alloc)).or_default();
            }
        }
    }

    /// A blocked evaluation names the volumes for which a group could not be placed.
    fn add_refused_volumes(&mut self, facts: &Facts, versions: &BTreeMap<Key, u64>) {
        for evaluation in facts.evaluations.values().filter(|it| it.blocked) {
            let Some(job) = facts.jobs.get(&evaluation.job) else {
                continue;
            };
            for (group, failure) in &evaluation.failures {
                let id = || GroupId {
                    job: job.key.clone(),
                    create_index: job.create_index,
                    version: versions[&job.key],
                    name: group.into(),
                };
                // Nomad does not name a host volume, so all that is known is that the group waits.
                if failure.lacks_host_volume {
                    self.0.entry(id()).or_default();
                }
                for volume in failure
                    .csi_reasons
                    .iter()
                    .filter_map(|reason| refused_volume(reason))
                {
                    let volumes = &mut self.0.entry(id()).or_default().volumes;
                    volumes.entry(volume.into()).or_insert(false);
                }
            }
        }
    }
}

fn refused_volume(reason: &str) -> Option<&str> {
    let found = REFUSED_VOLUME.captures(reason)?;
    Some(found.get(1).or(found.get(2))?.as_str())
}

/// Adds to the facts each allocation whose group was inferred, and returns the others.
fn insert_allocations<'a>(
    facts: &mut Facts,
    allocations: &'a Allocations,
    groups: &BTreeMap<&GroupId, Group>,
) -> Vec<&'a Allocation> {
    let mut unidentified = Vec::new();
    for alloc in allocations.values() {
        let Some(group) = groups.get(&GroupId::of(facts, alloc)) else {
            unidentified.push(&**alloc);
            continue;
        };
        let group = Group {
            stop_time: stop_time(alloc, &facts.cluster),
            ..group.clone()
        };
        let alloc = Allocation {
            group: Some(group.into()),
            ..Allocation::clone(alloc)
        };
        facts.allocations.insert(alloc.id.clone(), alloc.into());
    }
    unidentified
}

fn keep_jobs_with_specs(facts: &mut Facts, mut specs: Specs, versions: &BTreeMap<Key, u64>) {
    facts.jobs.retain(|key, job| {
        let Some(groups) = specs.remove(key) else {
            return false;
        };
        let spec = JobSpec {
            version: versions[key],
            groups,
            ..JobSpec::default()
        };
        Arc::make_mut(job).spec = Some(Arc::new(spec));
        true
    });
    facts
        .evaluations
        .retain(|_, evaluation| facts.jobs.contains_key(&evaluation.job));
}

#[derive(Default)]
struct Uses {
    plugins: BTreeMap<PluginId, BTreeSet<Role>>,
    /// Each volume's ID, with whether it is only read.
    volumes: BTreeMap<Name, bool>,
}

impl Uses {
    fn to_group(&self, name: &str, of_job: &[&Allocation], queued: usize) -> Group {
        let count = group_count(name, of_job, queued);
        let plugins = self.plugins.iter().map(|(plugin, roles)| PluginTask {
            plugin: plugin.clone(),
            serves: serves(roles),
        });
        let mut volumes = Vec::new();
        for (id, read_only) in &self.volumes {
            let per_alloc_source = self.per_alloc_source(id, count);
            volumes.push(VolumeRequest {
                source: per_alloc_source.unwrap_or(id).into(),
                per_alloc: per_alloc_source.is_some(),
                read_only: *read_only,
                ..VolumeRequest::default()
            });
        }
        volumes.dedup();
        Group {
            name: name.into(),
            count,
            plugins: plugins.collect(),
            volumes,
            ..Group::default()
        }
    }

    /// `db` for the volume `db[3]`, if the group asks for it with `per_alloc`. A group with a
    /// single allocation can also name `db[3]` outright.
    fn per_alloc_source<'a>(&self, id: &'a str, count: usize) -> Option<&'a str> {
        let (source, index) = id.strip_suffix(']')?.rsplit_once('[')?;
        let is_per_alloc = index.parse::<usize>().is_ok()
            && (count > 1 || self.volumes.contains_key(&*format!("{source}[0]")));
        if is_per_alloc { Some(source) } else { None }
    }
}

fn serves(roles: &BTreeSet<Role>) -> Serves {
    match (
        roles.contains(&Role::Controller),
        roles.contains(&Role::Node),
    ) {
        (true, true) => Serves::Monolith,
        (true, false) => Serves::Controller,
        (false, _) => Serves::Node,
    }
}

/// A group's count is taken to be what Nomad has placed, or what is alive and queued if that is
/// more. An allocation and its replacement have one name, and count once.
fn group_count(group: &str, of_job: &[&Allocation], queued: usize) -> usize {
    let (mut placed, mut alive) = (BTreeSet::new(), BTreeSet::new());
    for alloc in of_job {
        if alloc.group_name == group && alloc.is_wanted() {
            placed.insert(&alloc.name);
            if !alloc.has_ended() {
                alive.insert(&alloc.name);
            }
        }
    }
    placed.len().max(alive.len() + queued)
}

/// A job's list entry has no version, so it is taken from the job's newest allocation.
fn version(job: &Job, allocations: &[&Allocation]) -> u64 {
    let own = allocations
        .iter()
        .filter(|alloc| alloc.create_index >= job.create_index);
    own.map(|alloc| alloc.job_version).max().unwrap_or(0)
}

/// How long the allocation may take to stop, by the waits that its client announced. That is known
/// only once the kill timeout was announced, and from Nomad 1.6, which is sure to announce a
/// shutdown delay too.
fn stop_time(alloc: &Allocation, cluster: &Cluster) -> Option<SignedDuration> {
    let has_kill_timeout = alloc
        .last_event("Killing")
        .and_then(announced_wait)
        .is_some();
    if !has_kill_timeout || cluster.is_before([1, 6, 0]) {
        return None;
    }
    alloc
        .events
        .iter()
        .filter_map(announced_wait)
        .reduce(SignedDuration::saturating_add)
}

fn announced_wait(event: &TaskEvent) -> Option<SignedDuration> {
    STOP_WAIT.captures(&event.message)?[1].parse().ok()
}
