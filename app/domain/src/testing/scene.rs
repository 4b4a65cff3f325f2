//! A `Scene` is a small cluster made of facts. A test builds one, changes it, and derives a report
//! from it. Every time is given as a number of seconds ago.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::readings::process;
use crate::facts::*;
use crate::*;

pub const GRACE: SignedDuration = SignedDuration::from_secs(60);
pub const PLUGIN: &str = "disk";
/// A job or a volume whose ID starts with this word is in a namespace of its own. Its allocations
/// start with the word too, so a test can search a viewer's output for a leak.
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

/// Reads pairs such as `zone=a rack=1`.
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
    /// How many allocations have been placed, which numbers the next.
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

    /// Job `nodes` runs the plugin as `a0` on n0 and `a1` on n1. Job `db` writes to volume `db` as
    /// `a2` on n0.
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

    /// The usual scene, with job `controller` as `a3` on n1.
    pub fn with_controller() -> Self {
        let mut scene = Self::usual();
        scene
            .plugin_job("controller", JobKind::Service, Serves::Controller)
            .place("controller", "n1");
        scene
    }

    /// The usual scene, in which n0 was lost 100 s ago under `a2`, and Nomad freed the claim 90 s
    /// ago.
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
        let status = JobStatus::Running;
        let submitted_at = Some(ago(9_000));
        let spec = Some(spec.into());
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

    /// Adds a job that asks for volume `source`, whether or not that exists.
    pub fn job_asking_for(&mut self, id: &str, source: &str) -> &mut Self {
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

    /// Adds a job and its volume, which both have that ID. The job is not placed.
    pub fn consumer(&mut self, id: &str, access_mode: AccessMode) -> &mut Self {
        let capabilities = vec![Capability {
            access_mode,
            attachment_mode: "file-system".into(),
        }];
        let plugin = PLUGIN.into();
        let external_id = format!("ext-{id}");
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
        self.job_asking_for(id, id)
    }

    /// Adds a running allocation of the job, with its healthy fingerprint or its claim. Returns its
    /// ID.
    pub fn place(&mut self, job: &str, node: &str) -> String {
        let job = self.facts.jobs[&key(job)].clone();
        let number = self.placed;
        self.placed += 1;
        let prefix = if job.key.id.starts_with(COVERT) {
            COVERT
        } else {
            "a"
        };
        let name = format!("{prefix}{number}");
        let id = AllocationId::from(&*name);
        let group = job.groups()[0].clone();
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
            if serves.covers(Role::Controller) {
                detail.controllers.insert(node.into(), probe.clone());
            }
            if serves.covers(Role::Node) {
                detail.nodes.insert(node.into(), probe);
            }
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

    // The parts of the facts, for a test to change.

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
        let detail = self.plugin().detail.as_mut().unwrap();
        let by_node = if role == Role::Node {
            &mut detail.nodes
        } else {
            &mut detail.controllers
        };
        by_node.get_mut(&node.into()).unwrap()
    }

    pub fn job(&mut self, id: &str) -> &mut Job {
        Arc::make_mut(self.facts.jobs.get_mut(&key(id)).unwrap())
    }

    pub fn spec(&mut self, job: &str) -> &mut JobSpec {
        Arc::make_mut(self.job(job).spec.as_mut().unwrap())
    }

    /// The job's group. Its allocations keep their own copies.
    pub fn group(&mut self, job: &str) -> &mut Group {
        Arc::make_mut(&mut self.spec(job).groups[0])
    }

    pub fn volume(&mut self, id: &str) -> &mut Volume {
        Arc::make_mut(self.facts.volumes.get_mut(&key(id)).unwrap())
    }

    pub fn claims(&mut self, volume: &str) -> &mut Vec<Claim> {
        self.volume(volume).claims.as_mut().unwrap()
    }

    // What can happen in Nomad.

    /// Sets both statuses of an allocation.
    pub fn set(
        &mut self,
        id: &str,
        desired: DesiredStatus,
        client: ClientStatus,
        seconds_ago: i64,
    ) -> &mut Self {
        let alloc = self.alloc(id);
        (alloc.desired, alloc.client, alloc.modified_at) = (desired, client, ago(seconds_ago));
        self
    }

    /// The allocation is stopped, and completes.
    pub fn end(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.set(id, DesiredStatus::Stop, ClientStatus::Complete, seconds_ago)
    }

    pub fn fail(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.set(id, DesiredStatus::Run, ClientStatus::Failed, seconds_ago)
    }

    /// Nomad gives the allocation up as lost.
    pub fn lose(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.set(id, DesiredStatus::Stop, ClientStatus::Lost, seconds_ago)
    }

    /// The allocation is told to stop, and runs on.
    pub fn signal(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.set(id, DesiredStatus::Stop, ClientStatus::Running, seconds_ago)
    }

    /// Nomad counts the allocation as failed, while one of its tasks still runs.
    pub fn fail_with_live_task(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.alloc(id).has_live_task = true;
        self.fail(id, seconds_ago)
    }

    /// Nomad's garbage collector removes the allocation, which leaves its claims as orphans.
    pub fn collect(&mut self, id: &str) -> &mut Self {
        let alloc = self.facts.allocations.remove(&id.into()).unwrap();
        for (volume, _) in alloc.volumes() {
            for claim in self.claims(&volume.id) {
                claim.orphaned |= claim.allocation == alloc.id;
            }
        }
        self
    }

    /// Nomad frees the allocation's claims.
    pub fn release(&mut self, id: &str) -> &mut Self {
        for volume in self.facts.volumes.keys().cloned().collect::<Vec<_>>() {
            if let Some(claims) = &mut self.volume(&volume.id).claims {
                claims.retain(|it| it.allocation.as_str() != id);
            }
        }
        self
    }

    /// Places the job, for a row that does not need the ID.
    pub fn and_place(&mut self, job: &str, node: &str) -> &mut Self {
        self.place(job, node);
        self
    }

    /// Adds a job with a volume of the same ID, and runs it on that node.
    pub fn writer(&mut self, id: &str, node: &str) -> &mut Self {
        self.consumer(id, AccessMode::SingleNodeWriter)
            .and_place(id, node)
    }

    /// Adds a job and a volume of that ID. The volume is the same disk as `db`.
    pub fn twin(&mut self, id: &str) -> &mut Self {
        self.consumer(id, AccessMode::SingleNodeWriter)
            .volume(id)
            .spec
            .external_id = "ext-db".into();
        self
    }

    /// Places the allocation's successor on that node.
    pub fn replace(&mut self, id: &str, node: &str) -> &mut Self {
        let Allocation { job, name, .. } = self.alloc(id).clone();
        let next = self.place(&job.id, node);
        self.alloc(&next).name = name;
        self
    }

    /// An update stops the allocation, and places its successor on the same node. The successor has
    /// not started yet.
    pub fn renew(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        let Allocation { job, node, .. } = self.end(id, seconds_ago).alloc(id).clone();
        let next = self.place(&job.id, node.as_str());
        self.wait(&next, seconds_ago)
    }

    /// The allocation was placed at that time, and is still pending.
    pub fn wait(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.alloc(id).created_at = ago(seconds_ago);
        self.set(id, DesiredStatus::Run, ClientStatus::Pending, seconds_ago)
    }

    /// The allocation fails in the CSI hook with that error.
    pub fn fail_mount(&mut self, id: &str, error: &str, seconds_ago: i64) -> &mut Self {
        self.event(
            id,
            &format!("Setup Failure: csi_hook: {error}"),
            seconds_ago,
        )
        .fail(id, seconds_ago)
        .release(id)
    }

    /// The job and its allocations ask for their volume read-only in that mode, and the volume
    /// takes the mode.
    pub fn read_in(&mut self, job: &str, mode: AccessMode) -> &mut Self {
        let request = &mut self.group(job).volumes[0];
        (request.read_only, request.access_mode) = (true, mode.clone());
        let source = request.source.clone();
        let group = self.spec(job).groups[0].clone();
        let own: Vec<_> = self
            .facts
            .allocations
            .values()
            .filter(|it| it.job == key(job))
            .map(|it| it.id.clone())
            .collect();
        for id in &own {
            self.alloc(id.as_str()).group = Some(group.clone());
        }
        for claim in self.claims(&source) {
            if own.contains(&claim.allocation) {
                claim.mode = ClaimMode::Read;
            }
        }
        self.volume(&source).access_mode = mode;
        self
    }

    /// The job becomes a finished run of that periodic job.
    pub fn run_of(&mut self, job: &str, parent: &str, create_index: u64) -> &mut Self {
        let run = self.set_job_kind(job, JobKind::Batch).job(job);
        (run.parent, run.status, run.create_index) =
            (Some(parent.into()), JobStatus::Dead, create_index);
        self
    }

    pub fn stop_job(&mut self, id: &str) -> &mut Self {
        self.job(id).stopped = true;
        self
    }

    pub fn purge(&mut self, id: &str) -> &mut Self {
        self.facts.jobs.remove(&key(id));
        self
    }

    pub fn deregister(&mut self, id: &str) -> &mut Self {
        self.facts.volumes.remove(&key(id));
        self
    }

    /// Nomad no longer lists the plugin.
    pub fn unlist_plugin(&mut self) -> &mut Self {
        self.facts.plugins.clear();
        self
    }

    /// Adds a task event to the allocation. `what` is the event's type, and after a colon its
    /// message.
    pub fn event(&mut self, id: &str, what: &str, seconds_ago: i64) -> &mut Self {
        let (kind, message) = what.split_once(": ").unwrap_or((what, ""));
        let event = TaskEvent {
            at: ago(seconds_ago),
            task: "app".into(),
            kind: kind.into(),
            message: message.into(),
        };
        self.alloc(id).events.push(event);
        self
    }

    /// The allocation ran, was seen to exit, and has no claim any more.
    pub fn exit(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.event(id, "Started", 8_000)
            .event(id, "Terminated", seconds_ago)
            .end(id, seconds_ago)
            .release(id)
    }

    /// Sets a node's status.
    pub fn status(&mut self, id: &str, status: NodeStatus, seconds_ago: i64) -> &mut Self {
        let node = self.node(id);
        (node.status, node.status_since) = (status, Some(ago(seconds_ago)));
        self
    }

    pub fn node_down(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.status(id, NodeStatus::Down, seconds_ago)
    }

    /// Gives the job a constraint that rules the node out.
    pub fn keep_off(&mut self, job: &str, node: &str) -> &mut Self {
        let attribute = "${node.unique.id}".to_owned();
        for id in self.facts.nodes.keys() {
            self.facts
                .attributes
                .entry(id.clone())
                .or_default()
                .insert(attribute.clone(), id.to_string());
        }
        self.group(job).constraints.push(Constraint {
            attribute,
            operator: "!=".into(),
            value: node.into(),
        });
        self
    }

    /// Makes the node ineligible.
    pub fn make_ineligible(&mut self, node: &str) -> &mut Self {
        self.node(node).eligible = false;
        self
    }

    pub fn drain(&mut self, node: &str, drain: Drain) -> &mut Self {
        self.node(node).drain = Some(drain);
        self.make_ineligible(node)
    }

    pub fn drained(&mut self, node: &str, seconds_ago: i64) -> &mut Self {
        self.node(node).drained_at = Some(ago(seconds_ago));
        self.make_ineligible(node)
    }

    /// `volume` may be followed by a colon and an error.
    pub fn node_event(
        &mut self,
        node: &str,
        kind: NodeEventKind,
        volume: &str,
        seconds_ago: i64,
    ) -> &mut Self {
        let mut parts = volume
            .split(": ")
            .filter(|part| !part.is_empty())
            .map(String::from);
        self.node(node).events.push(NodeEvent {
            at: ago(seconds_ago),
            kind,
            volume: parts.next(),
            error: parts.next(),
        });
        self
    }

    pub fn unmount(&mut self, node: &str, volume: &str, seconds_ago: i64) -> &mut Self {
        self.node_event(node, NodeEventKind::Unmount, volume, seconds_ago)
    }

    /// The scheduler blocks the job for that reason.
    pub fn refuse(&mut self, job: &str, reason: &str, seconds_ago: i64) -> &mut Self {
        let failure = PlacementFailure {
            csi_reasons: vec![reason.into()],
            ..PlacementFailure::default()
        };
        let id = format!("eval-{job}");
        let failures = [("main".into(), failure)].into();
        let evaluation = Evaluation {
            id: id.clone(),
            job: key(job),
            blocked: true,
            create_index: 5,
            created_at: ago(seconds_ago),
            failures,
        };
        self.facts.evaluations.insert(id, evaluation.into());
        self
    }

    pub fn evaluation(&mut self, job: &str) -> &mut Evaluation {
        Arc::make_mut(
            self.facts
                .evaluations
                .get_mut(&format!("eval-{job}"))
                .unwrap(),
        )
    }

    /// Nomad's reaper writes to the volume at each of these times, and its claims stay.
    pub fn retry_release(&mut self, id: &str, seconds_ago: &[i64]) -> &mut Self {
        for seconds in seconds_ago {
            self.volume(id).modify_index += 1;
            self.seen(*seconds);
        }
        self
    }

    /// The volume allows many writers.
    pub fn share(&mut self, id: &str) -> &mut Self {
        self.volume(id).access_mode = AccessMode::MultiNodeMultiWriter;
        self.volume(id).spec.capabilities[0].access_mode = AccessMode::MultiNodeMultiWriter;
        self
    }

    /// Sets how many volumes the node can attach.
    pub fn limit(&mut self, node: &str, most_volumes: usize) -> &mut Self {
        self.fingerprint(Role::Node, node).max_volumes = Some(most_volumes);
        self
    }

    /// The plugin's instance on that node fails Nomad's health probe.
    pub fn fail_probe(&mut self, role: Role, node: &str, seconds_ago: i64) -> &mut Self {
        let probe = self.fingerprint(role, node);
        (probe.healthy, probe.description, probe.updated_at) =
            (false, "probe-words".into(), Some(ago(seconds_ago)));
        self
    }

    /// Sets when the job was last submitted.
    pub fn submit(&mut self, job: &str, seconds_ago: i64) -> &mut Self {
        self.job(job).submitted_at = Some(ago(seconds_ago));
        self
    }

    pub fn scale(&mut self, job: &str, count: usize) -> &mut Self {
        self.group(job).count = count;
        self
    }

    /// The job and its allocations become of that kind.
    pub fn set_job_kind(&mut self, job: &str, kind: JobKind) -> &mut Self {
        self.job(job).kind = kind;
        for alloc in self.facts.allocations.values_mut() {
            if alloc.job == key(job) {
                Arc::make_mut(alloc).job_kind = kind;
            }
        }
        self
    }

    /// The node stops answering, and Nomad gives up all that ran there.
    pub fn crash(&mut self, node: &str, seconds_ago: i64) -> &mut Self {
        let there = self
            .facts
            .allocations
            .values()
            .filter(|alloc| alloc.node.as_str() == node);
        for id in there.map(|alloc| alloc.id.clone()).collect::<Vec<_>>() {
            self.lose(id.as_str(), seconds_ago);
        }
        self.node_down(node, seconds_ago)
    }

    /// csiwatch has not been running since its last look.
    pub fn away(&mut self) -> &mut Self {
        self.memory.last_look = None;
        self
    }

    /// A person confirms that the allocation has stopped writing.
    pub fn vouch(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.memory.vouched.insert(id.into(), ago(seconds_ago));
        self
    }

    /// Changes the scene in the middle of a chain of other changes.
    pub fn with(&mut self, change: impl FnOnce(&mut Self)) -> &mut Self {
        change(self);
        self
    }

    pub fn version(&mut self, version: &str) -> &mut Self {
        self.facts.cluster.version = Some(version.into());
        self
    }

    /// The facts become just too old to count as current.
    pub fn go_stale(&mut self) -> &mut Self {
        self.facts.observed_at = ago(13);
        self
    }

    /// Notes that something could not be read, and leaves the facts as they are.
    pub fn gap(&mut self, scope: Scope) -> &mut Self {
        self.facts.gaps.push(Gap {
            scope,
            reason: "forbidden".into(),
        });
        self
    }

    /// That list could not be read.
    pub fn hide(&mut self, list: Source) -> &mut Self {
        match list {
            Source::Nodes => self.facts.nodes.clear(),
            Source::Jobs => self.facts.jobs.clear(),
            Source::Allocations => self.facts.allocations.clear(),
            Source::Evaluations => self.facts.evaluations.clear(),
            Source::Plugins => self.facts.plugins.clear(),
            Source::Volumes => self.facts.volumes.clear(),
            Source::HostVolumes => self.facts.dynamic_volumes.clear(),
            Source::StickyClaims => self.facts.sticky_claims.clear(),
        }
        self.gap(Scope::List(list))
    }

    /// The volume's claims could not be read. The list of volumes still says how many there are.
    pub fn hide_claims(&mut self, id: &str) -> &mut Self {
        let hidden = self.volume(id);
        hidden.claim_count = hidden.claims.take().map(|claims| claims.len());
        self.gap(Scope::Object(volume(id)))
    }

    pub fn hide_spec(&mut self, id: &str) -> &mut Self {
        self.job(id).spec = None;
        self.gap(Scope::Object(job(id)))
    }

    pub fn hide_plugin_detail(&mut self) -> &mut Self {
        self.plugin().detail = None;
        self.gap(Scope::Object(Ref::plugin(PLUGIN)))
    }

    // What probes see.

    /// A probe on that node reports every allocation there that has not ended, with its mounts. The
    /// process of allocation `aN` has the ID 100 + N.
    pub fn probe(&mut self, node: &str, seconds_ago: i64) -> &mut Self {
        let mut report = HostReport {
            node: node.into(),
            sees_processes: true,
            ..HostReport::default()
        };
        for alloc in self
            .facts
            .allocations
            .values()
            .filter(|it| it.node == report.node && !it.has_ended())
        {
            let processes = vec![process(100 + alloc.create_index as u32)];
            for (volume, request) in alloc.volumes() {
                let staging = (format!("staging/{}", volume.namespace), Vec::new());
                for (place, processes) in [
                    staging,
                    (format!("per-alloc/{}", alloc.id), processes.clone()),
                ] {
                    let path = format!(
                        "/nomad/csi/node/{PLUGIN}/{place}/{}/rw-file-system-x",
                        volume.id
                    );
                    let mount = Mount {
                        of: MountPath::parse(&path).unwrap(),
                        device: format!("/dev/{}", volume.id).into(),
                        fs_type: "ext4".into(),
                        writable: !request.read_only,
                        is_on_host: true,
                        state: MountState::Ok,
                        processes,
                        path,
                        ..Mount::default()
                    };
                    // Allocations that share a volume share its staging mount.
                    if report.mounts.iter().all(|it| it.path != mount.path) {
                        report.mounts.push(mount.into());
                    }
                }
            }
            report.tasks.insert(alloc.id.clone(), processes);
        }
        let host = Host {
            heard_at: ago(seconds_ago),
            report: report.into(),
            ..Host::default()
        };
        self.facts.disks.hosts.insert(node.into(), host);
        self
    }

    /// The node's probe sends the same report again.
    pub fn report_again(&mut self, node: &str, seconds_ago: i64) -> &mut Self {
        self.probed_host(node).heard_at = ago(seconds_ago);
        self
    }

    /// The node's probe reports how full these volumes are.
    pub fn measure(&mut self, node: &str, readings: impl Into<Arc<[Reading]>>) -> &mut Self {
        self.probed_host(node).readings = readings.into();
        self
    }

    /// The node's probe reports this I/O.
    pub fn measure_io(&mut self, node: &str, readings: impl Into<Arc<[IoReading]>>) -> &mut Self {
        self.probed_host(node).io = readings.into();
        self
    }

    /// A second host, which has nothing mounted, reports under the same node ID.
    pub fn twin_host(&mut self, node: &str, seconds_ago: i64) -> &mut Self {
        let machine = Machine {
            hostname: "clone".into(),
            id: "clone".into(),
            boot: "clone".into(),
        };
        let report = HostReport {
            node: node.into(),
            machine,
            sees_processes: true,
            ..HostReport::default()
        };
        let twin = Host {
            heard_at: ago(seconds_ago),
            report: report.into(),
            ..Host::default()
        };
        self.probed_host(node).twins.push(twin);
        self
    }

    /// The last report of the node's probe.
    pub fn host(&mut self, node: &str) -> &mut HostReport {
        report_mut(self.probed_host(node))
    }

    fn probed_host(&mut self, node: &str) -> &mut Host {
        self.facts.disks.hosts.get_mut(&node.into()).unwrap()
    }

    fn hosts(&mut self) -> impl Iterator<Item = &mut HostReport> {
        self.facts.disks.hosts.values_mut().map(report_mut)
    }

    fn mount_of(&mut self, is_it: impl Fn(&MountPath) -> bool) -> &mut Mount {
        Arc::make_mut(
            self.hosts()
                .flat_map(|it| &mut it.mounts)
                .find(|it| is_it(&it.of))
                .unwrap(),
        )
    }

    pub fn mount(&mut self, allocation: &str) -> &mut Mount {
        self.mount_of(|it| it.allocation == Some(allocation.into()))
    }

    pub fn staging(&mut self, volume: &str) -> &mut Mount {
        self.mount_of(|it| it.key() == Some(key(volume)))
    }

    /// The allocation's mount leaves the host's mount table, while its task keeps the mount in its
    /// own namespace.
    pub fn unmount_on_host(&mut self, allocation: &str) -> &mut Self {
        self.mount(allocation).is_on_host = false;
        self
    }

    /// The allocation's processes end, and its mounts stay.
    pub fn end_on_host(&mut self, allocation: &str) -> &mut Self {
        self.mount(allocation).processes.clear();
        for host in self.hosts() {
            host.tasks.remove(&allocation.into());
        }
        self
    }

    /// The allocation's task ends, and its mount and the staging mount leave the host. With
    /// `Release::KeptIdle`, process 77 keeps the disk.
    pub fn release_on_host(&mut self, allocation: &str, release: Release) -> &mut Self {
        let device = self
            .end_on_host(allocation)
            .mount(allocation)
            .device
            .clone();
        let has_it = |it: &&mut HostReport| {
            it.mounts
                .iter()
                .any(|it| it.of.allocation == Some(allocation.into()))
        };
        unmount(
            self.hosts().find(has_it).unwrap(),
            |mount| mount.device == device,
            release,
        );
        self
    }

    /// Every task on the node ends, and the kernel releases every volume.
    pub fn clear_host(&mut self, node: &str) -> &mut Self {
        self.host(node).tasks.clear();
        unmount(self.host(node), |_| true, Release::Confirmed);
        self
    }

    /// The volume's space is past 85% full, unless it was filling already.
    pub fn filling(&mut self, volume: &str) -> &mut Filling {
        let severity = Severity::Warning;
        let of = Resource::Space;
        let limit = Limit::Percent(85);
        self.facts
            .disks
            .filling
            .entry(key(volume))
            .or_insert(Filling {
                severity,
                of,
                limit,
                is_shared: false,
                first: key(volume),
            })
    }

    // What csiwatch makes of it. `outlines.rs` has these results as text.

    /// Derives a report from the present facts, as if they had been read at that time.
    pub fn look(&self, memory: &Memory, seconds_ago: i64) -> (Report, Memory) {
        let facts = Facts {
            observed_at: ago(seconds_ago),
            ..self.facts.clone()
        };
        derive(facts.into(), memory, ago(seconds_ago), GRACE)
    }

    /// csiwatch reads the scene as it is now at that time, and remembers what it saw.
    pub fn seen(&mut self, seconds_ago: i64) -> &mut Self {
        self.memory = self.look(&self.memory, seconds_ago).1;
        self
    }

    pub fn report(&self) -> Report {
        derive(self.facts.clone().into(), &self.memory, ago(0), GRACE).0
    }
}

/// Also drops the report's index of mounts, which a change would make wrong.
fn report_mut(host: &mut Host) -> &mut HostReport {
    let report = Arc::make_mut(&mut host.report);
    report.by_volume = MountIndex::default();
    report
}

fn unmount(report: &mut HostReport, is_chosen: impl Fn(&Mount) -> bool, release: Release) {
    for mount in report.mounts.extract_if(.., |mount| is_chosen(mount)) {
        let processes = if release == Release::KeptIdle {
            vec![process(77)]
        } else {
            Vec::new()
        };
        let mount = Mount {
            is_on_host: false,
            state: MountState::Unchecked,
            processes,
            ..Mount::clone(&mount)
        };
        report.former_mounts.push(FormerMount {
            mount: mount.into(),
            release,
        });
    }
}
