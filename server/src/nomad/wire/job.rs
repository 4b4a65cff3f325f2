use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use domain::facts::{self, AccessMode, JobKind, JobSpec, JobStatus, PlacementFailure, Serves};
use domain::{Key, Name, PluginId};
use jiff::SignedDuration;
use serde::Deserialize;

use super::fields::{nanoseconds, or_default};

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct JobStub {
    #[serde_with(skip_apply)]
    #[serde(rename = "ID")]
    pub id: String,
    pub create_index: u64,
    /// Moves when the spec changes, and not when the status does.
    pub job_modify_index: u64,
    namespace: String,
    #[serde(rename = "Type")]
    kind: JobKind,
    status: JobStatus,
    stop: bool,
    periodic: bool,
    parameterized_job: bool,
    #[serde(rename = "ParentID")]
    parent: Option<Name>,
    submit_time: i64,
    job_summary: JobSummary,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct JobSummary {
    summary: BTreeMap<String, GroupSummary>,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GroupSummary {
    queued: i64,
}

impl JobStub {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.id)
    }

    pub fn to_fact(&self, spec: Option<Arc<JobSpec>>) -> facts::Job {
        let queued = self
            .job_summary
            .summary
            .iter()
            .filter(|(_, group)| group.queued > 0);
        facts::Job {
            key: self.key(),
            kind: self.kind,
            status: self.status.clone(),
            stopped: self.stop,
            template: self.periodic || self.parameterized_job,
            parent: self.parent.clone().filter(|id| !id.is_empty()),
            create_index: self.create_index,
            submitted_at: nanoseconds(self.submit_time),
            queued: queued
                .map(|(name, group)| (name.clone(), group.queued as usize))
                .collect(),
            spec,
        }
    }
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Job {
    #[serde_with(skip_apply)]
    #[serde(rename = "ID")]
    pub id: String,
    pub version: u64,
    #[serde(rename = "Type")]
    pub kind: JobKind,
    datacenters: Vec<String>,
    node_pool: String,
    constraints: Vec<Constraint>,
    task_groups: Vec<Group>,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Group {
    name: String,
    count: usize,
    update: Update,
    disconnect: Disconnect,
    reschedule_policy: Option<Reschedule>,
    max_client_disconnect: i64,
    prevent_reschedule_on_lost: bool,
    shutdown_delay: i64,
    constraints: Vec<Constraint>,
    volumes: BTreeMap<String, VolumeRequest>,
    tasks: Vec<Task>,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Update {
    canary: usize,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Reschedule {
    attempts: i64,
    unlimited: bool,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Disconnect {
    lost_after: i64,
    replace: Option<bool>,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Task {
    driver: String,
    shutdown_delay: i64,
    kill_timeout: i64,
    constraints: Vec<Constraint>,
    #[serde(rename = "CSIPluginConfig")]
    plugin: Option<PluginConfig>,
    user: String,
    volume_mounts: Vec<VolumeMount>,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct VolumeMount {
    volume: String,
    read_only: bool,
}

impl Task {
    /// Its user, if it writes to that volume and is known not to be root. A container's user is its image's unless one is set.
    fn unprivileged_writer_of(&self, volume: &str) -> Option<Name> {
        let writes = self
            .volume_mounts
            .iter()
            .any(|mount| mount.volume == volume && !mount.read_only);
        match self.user.split(':').next().unwrap_or_default() {
            _ if !writes => None,
            "" if ["exec", "java"].contains(&&*self.driver) => Some("nobody".into()),
            "" | "root" | "0" => None,
            user => Some(user.into()),
        }
    }
}

#[derive(Deserialize)]
struct PluginConfig {
    #[serde(rename = "ID")]
    id: PluginId,
    #[serde(rename = "Type")]
    serves: Serves,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct VolumeRequest {
    #[serde(rename = "Type")]
    kind: String,
    source: String,
    per_alloc: bool,
    read_only: bool,
    access_mode: AccessMode,
    attachment_mode: Name,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Constraint {
    l_target: String,
    r_target: String,
    operand: String,
}

impl Job {
    pub fn to_spec(&self) -> JobSpec {
        let groups = self.task_groups.iter().map(|group| self.group(group));
        JobSpec {
            version: self.version,
            datacenters: self.datacenters.clone(),
            pool: self.node_pool.clone(),
            groups: groups
                .filter(|group| !group.plugins.is_empty() || !group.volumes.is_empty())
                .map(Arc::new)
                .collect(),
        }
    }

    fn group(&self, group: &Group) -> facts::Group {
        let constraints = self
            .constraints
            .iter()
            .chain(&group.constraints)
            .chain(group.tasks.iter().flat_map(|task| &task.constraints));
        // Nomad also passes over a node that lacks a task's driver or a host volume, so those count as constraints.
        let drivers = group
            .tasks
            .iter()
            .filter(|it| !it.driver.is_empty())
            .map(|it| format!("${{driver.{}}}", it.driver));
        let on_host = group
            .volumes
            .values()
            .filter(|request| request.kind == "host" && !request.per_alloc);
        let needs: BTreeSet<_> = drivers
            .chain(on_host.map(|it| format!("${{host_volume.{}}}", it.source)))
            .collect();
        let needs = needs.into_iter().map(|attribute| facts::Constraint {
            attribute,
            operator: "is_set".into(),
            value: String::new(),
        });
        let plugins = group.tasks.iter().filter_map(|task| task.plugin.as_ref());
        let volumes = group
            .volumes
            .iter()
            .filter(|(_, request)| request.kind == "csi")
            .map(|(name, request)| facts::VolumeRequest {
                writes_as: group
                    .tasks
                    .iter()
                    .find_map(|task| task.unprivileged_writer_of(name)),
                source: request.source.clone(),
                per_alloc: request.per_alloc,
                read_only: request.read_only,
                access_mode: request.access_mode.clone(),
                attachment_mode: request.attachment_mode.clone(),
            });
        // Leaders, main tasks and sidecars stop one after another, so at worst their times add up.
        let task_times = group
            .tasks
            .iter()
            .flat_map(|task| [task.shutdown_delay, task.kill_timeout]);
        facts::Group {
            name: group.name.clone(),
            count: group.count,
            canaries: if self.kind == JobKind::Service {
                group.update.canary
            } else {
                0
            },
            stop_time: Some(SignedDuration::from_nanos(
                task_times.fold(group.shutdown_delay, i64::saturating_add),
            )),
            plugins: plugins
                .map(|config| facts::PluginTask {
                    plugin: config.id.clone(),
                    serves: config.serves,
                })
                .collect(),
            volumes: volumes.collect(),
            never_rescheduled: group
                .reschedule_policy
                .as_ref()
                .is_some_and(|it| it.attempts == 0 && !it.unlimited),
            on_disconnect: Some(facts::OnDisconnect {
                lost_after: SignedDuration::from_nanos(
                    group.disconnect.lost_after.max(group.max_client_disconnect),
                ),
                waits_for_ever: group.disconnect.replace == Some(false)
                    || group.prevent_reschedule_on_lost,
            }),
            constraints: constraints
                .map(|it| facts::Constraint {
                    attribute: it.l_target.clone(),
                    operator: it.operand.clone(),
                    value: it.r_target.clone(),
                })
                .chain(needs)
                .collect(),
        }
    }
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Evaluation {
    #[serde_with(skip_apply)]
    #[serde(rename = "ID")]
    pub id: String,
    namespace: String,
    #[serde(rename = "JobID")]
    job_id: String,
    status: String,
    create_index: u64,
    create_time: i64,
    #[serde(rename = "FailedTGAllocs")]
    failures: BTreeMap<String, Metrics>,
}

#[serde_with::apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Metrics {
    constraint_filtered: BTreeMap<String, i64>,
    nodes_exhausted: usize,
}

impl Evaluation {
    pub fn job_key(&self) -> Key {
        Key::new(&self.namespace, &self.job_id)
    }

    /// `None` for one that Nomad cancelled, whose failures no longer hold.
    pub fn to_fact(&self) -> Option<facts::Evaluation> {
        let failure = |metrics: &Metrics| {
            let about_csi = |reason: &&String| {
                reason.contains("CSI ") || reason.contains("topology requirement")
            };
            PlacementFailure {
                csi_reasons: metrics
                    .constraint_filtered
                    .keys()
                    .filter(about_csi)
                    .cloned()
                    .collect(),
                nodes_exhausted: metrics.nodes_exhausted,
            }
        };
        (self.status != "canceled").then(|| facts::Evaluation {
            id: self.id.clone(),
            job: self.job_key(),
            blocked: self.status == "blocked",
            create_index: self.create_index,
            created_at: nanoseconds(self.create_time).unwrap_or_default(),
            failures: self
                .failures
                .iter()
                .map(|(group, metrics)| (group.clone(), failure(metrics)))
                .collect(),
        })
    }
}
