//! An archive has no job specs. What a job provides or uses is inferred from the traces that it left: a
//! fingerprint, a claim, a refusal or a failed mount. A job that left none is dropped, and never guessed at.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use domain::facts::*;
use domain::{AllocationId, Key, Name, PluginId};
use jiff::SignedDuration;
use regex_lite::Regex;

use super::doubts::note_doubts;

static REFUSED_VOLUME: LazyLock<Regex> = LazyLock::new(|| {
    pattern("^CSI volume (.+?) (?:has exhausted|is unschedulable)|^missing CSI Volume (.+)$")
});
static STOP_WAIT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"Waiting (?:for shutdown_delay of )?(\d\S*) before"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is a constant")
}

/// Gathered over all intervals so far.
#[derive(Default)]
pub struct Traces(BTreeMap<GroupId, Uses>);

/// A job, its create index, its version, and one of its groups.
type GroupId = (Key, u64, u64, Name);

#[derive(Default)]
struct Uses {
    plugins: BTreeMap<PluginId, BTreeSet<Role>>,
    /// Each with whether it is only read.
    volumes: BTreeMap<Name, bool>,
}

impl Traces {
    pub fn infer_specs(&mut self, facts: &mut Facts) {
        let all = std::mem::take(&mut facts.allocations);
        let mut by_job = BTreeMap::<&Key, Vec<&Allocation>>::new();
        all.values()
            .for_each(|alloc| by_job.entry(&alloc.job).or_default().push(alloc));
        let versions: BTreeMap<_, _> = facts
            .jobs
            .values()
            .map(|job| (job.key.clone(), version(job, &by_job)))
            .collect();
        self.gather(facts, &all, &versions);

        let mut specs = BTreeMap::<Key, Vec<Arc<Group>>>::new();
        let mut groups = BTreeMap::new();
        for (id @ (key, create_index, version, name), uses) in &self.0 {
            let job = facts
                .jobs
                .get(key)
                .filter(|job| job.create_index == *create_index && versions[key] == *version);
            let own = by_job.get(key).map_or(&[][..], Vec::as_slice);
            let group = uses.to_group(
                name,
                own,
                job.and_then(|job| job.queued.get(name.as_str()))
                    .copied()
                    .unwrap_or(0),
            );
            specs
                .entry(key.clone())
                .or_default()
                .extend(job.map(|_| Arc::new(group.clone())));
            groups.insert(id, group);
        }
        let mut unidentified = Vec::new();
        for alloc in all.values() {
            let Some(group) = groups.get(&group_id(facts, alloc)) else {
                unidentified.push(&**alloc);
                continue;
            };
            let group = Some(
                Group {
                    stop_time: stop_time(alloc, &facts.cluster),
                    ..group.clone()
                }
                .into(),
            );
            facts.allocations.insert(
                alloc.id.clone(),
                Allocation {
                    group,
                    ..Allocation::clone(alloc)
                }
                .into(),
            );
        }
        note_doubts(facts, &specs, &unidentified);
        facts.jobs.retain(|key, job| {
            let spec = specs.remove(key).map(|groups| JobSpec {
                version: versions[key],
                groups,
                ..JobSpec::default()
            });
            Arc::make_mut(job).spec = spec.map(Arc::new);
            job.spec.is_some()
        });
        facts
            .evaluations
            .retain(|_, evaluation| facts.jobs.contains_key(&evaluation.job));
        let reason = "a debug archive has none. A job shows only if it registered a plugin, held a claim, or was refused a volume or a mount";
        facts.gaps.insert(
            0,
            Gap {
                scope: Scope::Archive,
                reason: reason.into(),
            },
        );
    }

    fn gather(
        &mut self,
        facts: &Facts,
        allocations: &BTreeMap<AllocationId, Arc<Allocation>>,
        versions: &BTreeMap<Key, u64>,
    ) {
        for (plugin, role, _, fingerprint) in facts.fingerprints() {
            if let Some(alloc) = allocations.get(&fingerprint.allocation) {
                self.0
                    .entry(group_id(facts, alloc))
                    .or_default()
                    .plugins
                    .entry(plugin.id.clone())
                    .or_default()
                    .insert(role);
            }
        }
        // A crashed instance loses its fingerprint. Its events still name the plugin, though not the role.
        for alloc in allocations.values() {
            let named = alloc
                .last_event("Plugin became healthy")
                .and_then(|event| event.message.strip_prefix("plugin: "));
            let Some(plugin) = named.and_then(|id| facts.plugins.get(&id.into())) else {
                continue;
            };
            let role = if plugin.controller_required && !alloc.job_kind.runs_per_node() {
                Role::Controller
            } else {
                Role::Node
            };
            self.0
                .entry(group_id(facts, alloc))
                .or_default()
                .plugins
                .entry(plugin.id.clone())
                .or_insert([role].into());
        }
        for (key, claim) in facts
            .volumes
            .iter()
            .flat_map(|(key, it)| it.claims.iter().flatten().map(move |it| (key, it)))
        {
            if let Some(alloc) = allocations.get(&claim.allocation) {
                self.0
                    .entry(group_id(facts, alloc))
                    .or_default()
                    .volumes
                    .insert(key.id.clone(), claim.mode == ClaimMode::Read);
            }
        }
        for alloc in allocations
            .values()
            .filter(|alloc| alloc.mount_failure().is_some())
        {
            self.0.entry(group_id(facts, alloc)).or_default();
        }
        for evaluation in facts
            .evaluations
            .values()
            .filter(|evaluation| evaluation.blocked)
        {
            let Some(job) = facts.jobs.get(&evaluation.job) else {
                continue;
            };
            for (group, failure) in &evaluation.failures {
                let matches = failure
                    .csi_reasons
                    .iter()
                    .filter_map(|reason| REFUSED_VOLUME.captures(reason));
                for volume in matches.filter_map(|found| found.get(1).or(found.get(2))) {
                    let id = (
                        job.key.clone(),
                        job.create_index,
                        versions[&job.key],
                        group.into(),
                    );
                    self.0
                        .entry(id)
                        .or_default()
                        .volumes
                        .entry(volume.as_str().into())
                        .or_insert(false);
                }
            }
        }
    }
}

impl Uses {
    /// Its count is what Nomad has placed or still owes.
    fn to_group(&self, name: &str, of_job: &[&Allocation], queued: usize) -> Group {
        let wanted = || {
            of_job
                .iter()
                .filter(|alloc| alloc.group_name == name && alloc.is_wanted())
        };
        let slots = |alive: bool| {
            let counted = wanted().filter(|alloc| !alive || !alloc.has_ended());
            counted
                .map(|alloc| &alloc.name)
                .collect::<BTreeSet<_>>()
                .len()
        };
        let count = slots(false).max(slots(true) + queued);
        let plugins = self.plugins.iter().map(|(plugin, roles)| {
            let serves = match (
                roles.contains(&Role::Controller),
                roles.contains(&Role::Node),
            ) {
                (true, true) => Serves::Monolith,
                (true, false) => Serves::Controller,
                (false, _) => Serves::Node,
            };
            PluginTask {
                plugin: plugin.clone(),
                serves,
            }
        });
        let volumes = self.volumes.iter().map(|(id, read_only)| {
            let indexed = id.strip_suffix(']').and_then(|id| id.rsplit_once('['));
            let source = indexed
                .filter(|(_, index)| index.parse::<usize>().is_ok())
                .map(|(source, _)| source);
            // One allocation can also name `db[3]` outright.
            let source = source
                .filter(|source| count > 1 || self.volumes.contains_key(&*format!("{source}[0]")));
            let (per_alloc, source) = (source.is_some(), source.unwrap_or(id).into());
            VolumeRequest {
                source,
                per_alloc,
                read_only: *read_only,
                ..VolumeRequest::default()
            }
        });
        let mut volumes: Vec<_> = volumes.collect();
        volumes.dedup();
        Group {
            name: name.into(),
            count,
            plugins: plugins.collect(),
            volumes,
            ..Group::default()
        }
    }
}

fn group_id(facts: &Facts, alloc: &Allocation) -> GroupId {
    let create_index = facts
        .jobs
        .get(&alloc.job)
        .map(|job| job.create_index)
        .filter(|it| *it <= alloc.create_index);
    (
        alloc.job.clone(),
        create_index.unwrap_or(0),
        alloc.job_version,
        alloc.group_name.clone(),
    )
}

/// A job's list entry has none, so it is that of its newest allocation.
fn version(job: &Job, by_job: &BTreeMap<&Key, Vec<&Allocation>>) -> u64 {
    let own = by_job
        .get(&job.key)
        .into_iter()
        .flatten()
        .filter(|alloc| alloc.create_index >= job.create_index);
    own.map(|alloc| alloc.job_version).max().unwrap_or(0)
}

/// A client announces its kill timeout. From 1.6 at the latest, it announces a shutdown delay too.
fn stop_time(alloc: &Allocation, cluster: &Cluster) -> Option<SignedDuration> {
    let wait = |event: &TaskEvent| {
        STOP_WAIT.captures(&event.message)?[1]
            .parse::<SignedDuration>()
            .ok()
    };
    wait(
        alloc
            .last_event("Killing")
            .filter(|_| !cluster.is_before([1, 6, 0]))?,
    )?;
    alloc
        .events
        .iter()
        .filter_map(wait)
        .reduce(SignedDuration::saturating_add)
}
