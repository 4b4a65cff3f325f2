//! Facts written by hand, for cases on both sides of a boundary.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::facts::*;
use crate::*;

pub const GRACE: SignedDuration = SignedDuration::from_secs(60);
pub const PLUGIN: &str = "disk";
/// A job or a volume whose ID starts so is in a namespace of its own, and so is marked in all that is said of it.
pub const COVERT: &str = "covert";

pub fn ago(seconds: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) - SignedDuration::from_secs(seconds)
}

pub fn key(id: &str) -> Key {
    Key::new(
        if id.starts_with(COVERT) {
            "covert-team"
        } else {
            "default"
        },
        id,
    )
}

pub fn job(id: &str) -> Ref {
    Ref::job(&key(id))
}

pub fn volume(id: &str) -> Ref {
    Ref::volume(&key(id))
}

pub fn alloc(id: &str) -> Ref {
    Ref::allocation(&key(id).namespace, id)
}

pub fn node(id: &str) -> Ref {
    Ref::node(id, id)
}

/// From pairs such as `zone=a rack=1`.
pub fn topology(pairs: &str) -> Topology {
    pairs
        .split(' ')
        .filter_map(|pair| pair.split_once('='))
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

#[derive(Clone, Debug)]
pub struct Scene {
    pub facts: Facts,
    pub memory: Memory,
    placed: usize,
}

impl Scene {
    pub fn new(nodes: &[&str]) -> Self {
        let node = |id: &str| Node {
            id: id.into(),
            name: id.into(),
            address: Some(format!("{id}.example")),
            datacenter: "dc1".into(),
            status: NodeStatus::Ready,
            eligible: true,
            ..Node::default()
        };
        let detail = Some(PluginDetail::default());
        let plugin = Plugin {
            id: PLUGIN.into(),
            provider: "test-driver".into(),
            detail,
            ..Plugin::default()
        };
        let facts = Facts {
            observed_at: ago(0),
            cluster: Cluster {
                version: Some("1.11.3".into()),
                ..Cluster::default()
            },
            nodes: nodes
                .iter()
                .map(|id| ((*id).into(), node(id).into()))
                .collect(),
            attributes: nodes
                .iter()
                .map(|id| ((*id).into(), Default::default()))
                .collect(),
            plugins: [(PLUGIN.into(), plugin.into())].into(),
            ..Facts::default()
        };
        Self {
            facts,
            memory: Memory::default(),
            placed: 0,
        }
    }

    /// Job `nodes` runs the plugin as `a0` on n0 and `a1` on n1. Job `db` writes to volume `db` as `a2` on n0.
    pub fn usual() -> Self {
        let mut scene = Self::new(&["n0", "n1"]);
        scene
            .plugin_job("nodes", JobKind::System, Serves::Node)
            .consumer("db", AccessMode::SingleNodeWriter);
        for (job, node) in [("nodes", "n0"), ("nodes", "n1"), ("db", "n0")] {
            scene.place(job, node);
        }
        scene
    }

    /// The usual one, and job `controller` as `a3` on n1.
    pub fn with_controller() -> Self {
        let mut scene = Self::usual();
        scene
            .plugin_job("controller", JobKind::Service, Serves::Controller)
            .place("controller", "n1");
        scene
    }

    /// The usual one, in which n0 was lost 100 s ago under `a2`, and Nomad freed its claim 90 s ago.
    pub fn with_lost_writer() -> Self {
        let mut scene = Self::usual();
        scene
            .event("a2", "Started", 8_000)
            .seen(200)
            .crash("n0", 100)
            .seen(100)
            .release("a2")
            .seen(90);
        scene
    }

    pub fn add_job(&mut self, id: &str, kind: JobKind, group: Group) -> &mut Self {
        let group = Group {
            name: "main".into(),
            stop_time: Some(SignedDuration::from_secs(5)),
            ..group
        };
        let spec = JobSpec {
            datacenters: vec!["*".into()],
            groups: vec![group.into()],
            ..JobSpec::default()
        };
        let (status, submitted_at, spec) =
            (JobStatus::Running, Some(ago(9_000)), Some(spec.into()));
        self.facts.jobs.insert(
            key(id),
            Job {
                key: key(id),
                kind,
                status,
                submitted_at,
                spec,
                ..Job::default()
            }
            .into(),
        );
        self
    }

    pub fn plugin_job(&mut self, id: &str, kind: JobKind, serves: Serves) -> &mut Self {
        let plugins = vec![PluginTask {
            plugin: PLUGIN.into(),
            serves,
        }];
        self.add_job(
            id,
            kind,
            Group {
                count: 1,
                plugins,
                ..Group::default()
            },
        )
    }

    /// A job that asks for a volume, whether or not there is one.
    pub fn asker(&mut self, id: &str, source: &str) -> &mut Self {
        let volumes = vec![VolumeRequest {
            source: source.into(),
            ..VolumeRequest::default()
        }];
        self.add_job(
            id,
            JobKind::Service,
            Group {
                count: 1,
                volumes,
                ..Group::default()
            },
        )
    }

    /// A job and its volume, both of that ID.
    pub fn consumer(&mut self, id: &str, access_mode: AccessMode) -> &mut Self {
        let capabilities = vec![Capability {
            access_mode,
            attachment_mode: "file-system".into(),
        }];
        let (plugin, external_id) = (PLUGIN.into(), format!("ext-{id}"));
        let spec = VolumeSpec {
            key: key(id),
            plugin,
            external_id,
            capabilities,
            ..VolumeSpec::default()
        };
        self.facts.volumes.insert(
            key(id),
            Volume {
                spec,
                claims: Some(Vec::new()),
                ..Volume::default()
            }
            .into(),
        );
        self.asker(id, id)
    }

    /// A running allocation, with its healthy fingerprint or its claim. Returns its ID.
    pub fn place(&mut self, job: &str, node: &str) -> String {
        let (job, number) = (self.facts.jobs[&key(job)].clone(), self.placed);
        self.placed += 1;
        let name = format!(
            "{}{number}",
            if job.key.id.starts_with(COVERT) {
                COVERT
            } else {
                "a"
            }
        );
        let (id, group) = (AllocationId::from(&*name), job.groups()[0].clone());
        for serves in group.plugins.iter().map(|task| task.serves) {
            let probe = Fingerprint {
                allocation: id.clone(),
                healthy: true,
                attaches: Some(true),
                ..Default::default()
            };
            let plugin = self.plugin();
            plugin.controller_required |= serves.covers(Role::Controller);
            let detail = plugin.detail.as_mut().unwrap();
            detail.jobs.insert(job.key.clone());
            detail.controllers.extend(
                serves
                    .covers(Role::Controller)
                    .then(|| (node.into(), probe.clone())),
            );
            detail
                .nodes
                .extend(serves.covers(Role::Node).then(|| (node.into(), probe)));
        }
        for request in &group.volumes {
            let mode = if request.read_only {
                ClaimMode::Read
            } else {
                ClaimMode::Write
            };
            self.claims(&request.source).push(Claim {
                allocation: id.clone(),
                mode,
                orphaned: false,
            });
        }
        let alloc = Allocation {
            id: id.clone(),
            name: format!(
                "{}.main[{}]",
                job.key.id,
                if job.kind.runs_per_node() { 0 } else { number }
            )
            .into(),
            job: job.key.clone(),
            job_kind: job.kind,
            group_name: Name::new(&group.name),
            group: Some(group),
            node: node.into(),
            node_name: node.into(),
            client: ClientStatus::Running,
            create_index: number as u64,
            created_at: ago(9_000),
            modified_at: ago(9_000),
            ..Allocation::default()
        };
        self.facts.allocations.insert(id, alloc.into());
        name
    }

    pub fn alloc(&mut self, id: &str) -> &mut Allocation {
        Arc::make_mut(self.facts.allocations.get_mut(&id.into()).unwrap())
    }

    pub fn node(&mut self, id: &str) -> &mut Node {
        Arc::make_mut(self.facts.nodes.get_mut(&id.into()).unwrap())
    }

    pub fn plugin(&mut self) -> &mut Plugin {
        Arc::make_mut(self.facts.plugins.get_mut(&PLUGIN.into()).unwrap())
    }

    pub fn fingerprint(&mut self, role: Role, node: &str) -> &mut Fingerprint {
        let PluginDetail {
            controllers, nodes, ..
        } = self.plugin().detail.as_mut().unwrap();
        if role == Role::Node {
            nodes
        } else {
            controllers
        }
        .get_mut(&node.into())
        .unwrap()
    }

    pub fn job(&mut self, id: &str) -> &mut Job {
        Arc::make_mut(self.facts.jobs.get_mut(&key(id)).unwrap())
    }

    pub fn spec(&mut self, job: &str) -> &mut JobSpec {
        Arc::make_mut(self.job(job).spec.as_mut().unwrap())
    }

    /// Of the job. Its allocations keep theirs.
    pub fn group(&mut self, job: &str) -> &mut Group {
        Arc::make_mut(&mut self.spec(job).groups[0])
    }

    pub fn volume(&mut self, id: &str) -> &mut Volume {
        Arc::make_mut(self.facts.volumes.get_mut(&key(id)).unwrap())
    }

    pub fn claims(&mut self, volume: &str) -> &mut Vec<Claim> {
        self.volume(volume).claims.as_mut().unwrap()
    }

    /// As seen that many seconds ago.
    pub fn look(&self, memory: &Memory, seconds_ago: i64) -> (Report, Memory) {
        let facts = Facts {
            observed_at: ago(seconds_ago),
            ..self.facts.clone()
        };
        derive(facts.into(), memory, ago(seconds_ago), GRACE)
    }

    /// Has it been seen as it is now, that many seconds ago.
    pub fn seen(&mut self, seconds_ago: i64) -> &mut Self {
        self.memory = self.look(&self.memory, seconds_ago).1;
        self
    }

    pub fn report(&self) -> Report {
        derive(self.facts.clone().into(), &self.memory, ago(0), GRACE).0
    }
}
