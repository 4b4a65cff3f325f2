//! Facts written by hand, for cases on both sides of a boundary in time.

use std::sync::Arc;

use domain::facts::*;
use domain::{Id, Key, Memory, Report};
use jiff::{SignedDuration, Timestamp};

pub const GRACE: SignedDuration = SignedDuration::from_secs(60);
pub const PLUGIN: &str = "disk";

pub fn ago(seconds: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) - SignedDuration::from_secs(seconds)
}

pub fn key(id: &str) -> Key {
    Key::new("default", id)
}

#[derive(Clone, Debug)]
pub struct Scene(pub Facts);

impl Scene {
    pub fn new(nodes: &[&str]) -> Self {
        let node = |id: &&str| Node {
            id: Id::new(id),
            name: Id::new(id),
            datacenter: "dc1".into(),
            status: NodeStatus::Ready,
            eligible: true,
            ..Node::default()
        };
        let plugin = Plugin {
            id: PLUGIN.into(),
            provider: "test".into(),
            detail: Some(PluginDetail::default()),
            ..Plugin::default()
        };
        Self(Facts {
            observed_at: ago(0),
            cluster: Cluster { region: None, version: Some("1.11.3".into()), federated: false },
            nodes: nodes.iter().map(|id| (Id::new(id), node(id).into())).collect(),
            attributes: nodes.iter().map(|id| (Id::new(id), Default::default())).collect(),
            plugins: [(PLUGIN.into(), plugin.into())].into(),
            ..Facts::default()
        })
    }

    pub fn job(&mut self, id: &str, kind: JobKind, group: Group) {
        let group = Group { name: "main".into(), stop_time: Some(SignedDuration::from_secs(5)), ..group };
        let spec = JobSpec { datacenters: vec!["*".into()], groups: vec![group.into()], ..JobSpec::default() };
        let job = Job {
            key: key(id),
            kind,
            status: "running".into(),
            submitted_at: Some(ago(9_000)),
            spec: Some(spec.into()),
            ..Job::default()
        };
        self.0.jobs.insert(key(id), job.into());
    }

    pub fn plugin_job(&mut self, id: &str, kind: JobKind, serves: Serves) {
        self.job(
            id,
            kind,
            Group { count: 1, plugins: vec![PluginTask { plugin: PLUGIN.into(), serves }], ..Group::default() },
        );
    }

    /// A job and its volume, both of that ID.
    pub fn consumer(&mut self, id: &str, access_mode: AccessMode) {
        let capabilities = vec![Capability { access_mode: access_mode.clone(), attachment_mode: "file-system".into() }];
        let spec = VolumeSpec {
            key: key(id),
            plugin: PLUGIN.into(),
            external_id: format!("ext-{id}"),
            capabilities,
            ..VolumeSpec::default()
        };
        self.0.volumes.insert(key(id), Volume { spec, claims: Some(Vec::new()), ..Volume::default() }.into());
        let volumes = vec![VolumeRequest { source: id.into(), access_mode, ..VolumeRequest::default() }];
        self.job(id, JobKind::Service, Group { count: 1, volumes, ..Group::default() });
    }

    /// A running allocation, with its healthy fingerprint or its claim. Returns its ID.
    pub fn place(&mut self, job: &str, node: &str) -> Id {
        let (job, number) = (self.0.jobs[&key(job)].clone(), self.0.allocations.len());
        let (id, group) = (Id::from(format!("a{number}")), job.groups()[0].clone());
        for serves in group.plugins.iter().map(|task| task.serves) {
            let fingerprint = Fingerprint { allocation: id.clone(), healthy: true, ..Fingerprint::default() };
            let plugin = self.plugin();
            plugin.controller_required |= serves.covers(Role::Controller);
            let detail = plugin.detail.as_mut().unwrap();
            detail.jobs.insert(job.key.clone());
            detail.controllers.extend(serves.covers(Role::Controller).then(|| (node.into(), fingerprint.clone())));
            detail.nodes.extend(serves.covers(Role::Node).then(|| (node.into(), fingerprint)));
        }
        for request in &group.volumes {
            self.claims(&request.source).push(Claim {
                allocation: id.clone(),
                mode: ClaimMode::Write,
                orphaned: false,
            });
        }
        let alloc = Allocation {
            id: id.clone(),
            name: format!("{}.main[{}]", job.key.id, if job.kind.runs_per_node() { 0 } else { number }).into(),
            job: job.key.clone(),
            job_kind: job.kind,
            group_name: Id::new(&group.name),
            group: Some(group),
            node: node.into(),
            node_name: node.into(),
            client: ClientStatus::Running,
            create_index: number as u64,
            created_at: ago(9_000),
            modified_at: ago(9_000),
            ..Allocation::default()
        };
        self.0.allocations.insert(id.clone(), alloc.into());
        id
    }

    pub fn set(&mut self, id: &str, desired: DesiredStatus, client: ClientStatus, seconds_ago: i64) {
        let alloc = Arc::make_mut(self.0.allocations.get_mut(id).unwrap());
        (alloc.desired, alloc.client, alloc.modified_at) = (desired, client, ago(seconds_ago));
    }

    pub fn collect(&mut self, id: &str) {
        let alloc = self.0.allocations.remove(id).unwrap();
        for (volume, _) in alloc.volumes() {
            self.claims(&volume.id).iter_mut().for_each(|claim| claim.orphaned |= claim.allocation == id);
        }
    }

    pub fn node(&mut self, id: &str) -> &mut Node {
        Arc::make_mut(self.0.nodes.get_mut(id).unwrap())
    }

    pub fn plugin(&mut self) -> &mut Plugin {
        Arc::make_mut(self.0.plugins.get_mut(PLUGIN).unwrap())
    }

    pub fn job_mut(&mut self, id: &str) -> &mut Job {
        Arc::make_mut(self.0.jobs.get_mut(&key(id)).unwrap())
    }

    pub fn claims(&mut self, volume: &str) -> &mut Vec<Claim> {
        Arc::make_mut(self.0.volumes.get_mut(&key(volume)).unwrap()).claims.as_mut().unwrap()
    }

    /// As seen that many seconds ago.
    pub fn look(&self, memory: &Memory, seconds_ago: i64) -> (Report, Memory) {
        domain::derive(
            Facts { observed_at: ago(seconds_ago), ..self.0.clone() }.into(),
            memory,
            ago(seconds_ago),
            GRACE,
        )
    }

    pub fn report(&self) -> Report {
        self.look(&Memory::default(), 0).0
    }
}
