//! Nomad's JSON for a job: its list entry, and its spec.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use domain::facts::{self, AccessMode, JobKind, JobSpec, JobStatus, Serves};
use domain::{Key, Name, PluginId};
use jiff::SignedDuration;
use serde::Deserialize;

use super::fields::{nanoseconds, or_default};

/// A job's entry in the list.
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

/// A job's detail, which has its spec.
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
    /// The task's user, if the task writes to that volume and is known not to be root. A
    /// container's user is its image's unless one is set, and so is unknown.
    fn unprivileged_writer_of(&self, volume: &str) -> Option<Name> {
        if !self
            .volume_mounts
            .iter()
            .any(|mount| mount.volume == volume && !mount.read_only)
        {
            return None;
        }
        match self.user.split(':').next().unwrap_or_default() {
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
    sticky: bool,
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
    /// The spec has only the groups that run a plugin or use a volume.
    pub fn to_spec(&self) -> JobSpec {
        let groups = self.task_groups.iter().map(|group| group.to_fact(self));
        JobSpec {
            version: self.version,
            datacenters: self.datacenters.clone(),
            pool: self.node_pool.clone(),
            groups: groups
                .filter(|group| {
                    !group.plugins.is_empty()
                        || !group.volumes.is_empty()
                        || !group.host_volumes.is_empty()
                })
                .map(Arc::new)
                .collect(),
        }
    }
}

impl Group {
    fn to_fact(&self, job: &Job) -> facts::Group {
        let plugins = self
            .tasks
            .iter()
            .filter_map(|task| task.plugin.as_ref())
            .map(|it| facts::PluginTask {
                plugin: it.id.clone(),
                serves: it.serves,
            });
        facts::Group {
            name: self.name.clone(),
            count: self.count,
            canaries: if job.kind == JobKind::Service {
                self.update.canary
            } else {
                0
            },
            stop_time: Some(self.stop_time()),
            plugins: plugins.collect(),
            volumes: self.volumes_of_type("csi").collect(),
            host_volumes: self.volumes_of_type("host").collect(),
            never_rescheduled: self
                .reschedule_policy
                .as_ref()
                .is_some_and(|it| it.attempts == 0 && !it.unlimited),
            on_disconnect: Some(self.on_disconnect()),
            constraints: self
                .declared_constraints(job)
                .chain(self.implicit_constraints())
                .collect(),
        }
    }

    /// Leaders, main tasks and sidecars stop one after another, so at worst their times add up.
    fn stop_time(&self) -> SignedDuration {
        let mut nanos = self.shutdown_delay;
        for task in &self.tasks {
            nanos = nanos
                .saturating_add(task.shutdown_delay)
                .saturating_add(task.kill_timeout);
        }
        SignedDuration::from_nanos(nanos)
    }

    fn is_mounted_read_only(&self, volume: &str) -> bool {
        let mounts = self.tasks.iter().flat_map(|task| &task.volume_mounts);
        let mut mounts = mounts.filter(|mount| mount.volume == volume).peekable();
        mounts.peek().is_some() && mounts.all(|mount| mount.read_only)
    }

    fn volumes_of_type(&self, kind: &str) -> impl Iterator<Item = facts::VolumeRequest> {
        let requests = self.volumes.iter().filter(move |(_, it)| it.kind == kind);
        requests.map(|(name, request)| facts::VolumeRequest {
            writes_as: self
                .tasks
                .iter()
                .find_map(|task| task.unprivileged_writer_of(name)),
            source: request.source.clone(),
            per_alloc: request.per_alloc,
            read_only: request.read_only,
            access_mode: request.access_mode.clone(),
            attachment_mode: request.attachment_mode.clone(),
            is_mounted_read_only: self.is_mounted_read_only(name),
            sticky: request.sticky,
        })
    }

    /// Reads both the `disconnect` block and the older fields that it replaced.
    fn on_disconnect(&self) -> facts::OnDisconnect {
        let lost_after = self.disconnect.lost_after.max(self.max_client_disconnect);
        facts::OnDisconnect {
            lost_after: SignedDuration::from_nanos(lost_after),
            waits_for_ever: self.disconnect.replace == Some(false)
                || self.prevent_reschedule_on_lost,
        }
    }

    fn declared_constraints<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = facts::Constraint> {
        let of_tasks = self.tasks.iter().flat_map(|task| &task.constraints);
        let all = job
            .constraints
            .iter()
            .chain(&self.constraints)
            .chain(of_tasks);
        all.map(|it| facts::Constraint {
            attribute: it.l_target.clone(),
            operator: it.operand.clone(),
            value: it.r_target.clone(),
        })
    }

    /// Nomad also passes over a node that lacks a task's driver, so that counts as a constraint.
    fn implicit_constraints(&self) -> impl Iterator<Item = facts::Constraint> {
        let mut attributes = BTreeSet::new();
        for task in self.tasks.iter().filter(|it| !it.driver.is_empty()) {
            attributes.insert(format!("${{driver.{}}}", task.driver));
        }
        attributes.into_iter().map(|attribute| facts::Constraint {
            attribute,
            operator: "is_set".into(),
            value: String::new(),
        })
    }
}
