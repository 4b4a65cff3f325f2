//! What can happen to a scene. A number is how many seconds ago it did.

use super::scene::{Scene, ago, key, volume};
use crate::facts::*;

impl Scene {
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

    pub fn end(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.set(id, DesiredStatus::Stop, ClientStatus::Complete, seconds_ago)
    }

    pub fn fail(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.set(id, DesiredStatus::Run, ClientStatus::Failed, seconds_ago)
    }

    pub fn lose(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.set(id, DesiredStatus::Stop, ClientStatus::Lost, seconds_ago)
    }

    /// It is told to stop, and runs on.
    pub fn signal(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.set(id, DesiredStatus::Stop, ClientStatus::Running, seconds_ago)
    }

    /// Nomad counts it as failed, while a task of it runs.
    pub fn linger(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.alloc(id).has_live_task = true;
        self.fail(id, seconds_ago)
    }

    pub fn collect(&mut self, id: &str) -> &mut Self {
        let alloc = self.facts.allocations.remove(&id.into()).unwrap();
        for (volume, _) in alloc.volumes() {
            self.claims(&volume.id)
                .iter_mut()
                .for_each(|claim| claim.orphaned |= claim.allocation == alloc.id);
        }
        self
    }

    pub fn release(&mut self, id: &str) -> &mut Self {
        for volume in self.facts.volumes.keys().cloned().collect::<Vec<_>>() {
            self.volume(&volume.id)
                .claims
                .iter_mut()
                .for_each(|all| all.retain(|it| it.allocation.as_str() != id));
        }
        self
    }

    /// Places the job, for a row that does not need the ID.
    pub fn and(&mut self, job: &str, node: &str) -> &mut Self {
        self.place(job, node);
        self
    }

    /// A further job with a volume of its own, running.
    pub fn writer(&mut self, id: &str, node: &str) -> &mut Self {
        self.consumer(id, AccessMode::SingleNodeWriter)
            .and(id, node)
    }

    /// A job and a volume that is the same disk as `db`.
    pub fn twin(&mut self, id: &str) -> &mut Self {
        self.consumer(id, AccessMode::SingleNodeWriter)
            .volume(id)
            .spec
            .external_id = "ext-db".into();
        self
    }

    pub fn replace(&mut self, id: &str, node: &str) -> &mut Self {
        let Allocation { job, name, .. } = self.alloc(id).clone();
        let next = self.place(&job.id, node);
        self.alloc(&next).name = name;
        self
    }

    /// An update stops it, and places its successor on the same node, which has not started yet.
    pub fn renew(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        let Allocation { job, node, .. } = self.end(id, seconds_ago).alloc(id).clone();
        let next = self.place(&job.id, node.as_str());
        self.wait(&next, seconds_ago)
    }

    /// It was placed then, and is pending.
    pub fn wait(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.alloc(id).created_at = ago(seconds_ago);
        self.set(id, DesiredStatus::Run, ClientStatus::Pending, seconds_ago)
    }

    /// It fails in the CSI hook with that error.
    pub fn fail_mount(&mut self, id: &str, error: &str, seconds_ago: i64) -> &mut Self {
        self.event(
            id,
            &format!("Setup Failure: csi_hook: {error}"),
            seconds_ago,
        )
        .fail(id, seconds_ago)
        .release(id)
    }

    /// Its volumes take that mode, and the job and its allocations ask for it.
    pub fn read_in(&mut self, job: &str, mode: AccessMode) -> &mut Self {
        let request = &mut self.group(job).volumes[0];
        (request.read_only, request.access_mode) = (true, mode.clone());
        let (source, group) = (request.source.clone(), self.spec(job).groups[0].clone());
        let own: Vec<_> = self
            .facts
            .allocations
            .values()
            .filter(|it| it.job == key(job))
            .map(|it| it.id.clone())
            .collect();
        own.iter()
            .for_each(|id| self.alloc(id.as_str()).group = Some(group.clone()));
        self.claims(&source)
            .iter_mut()
            .filter(|it| own.contains(&it.allocation))
            .for_each(|it| it.mode = ClaimMode::Read);
        self.volume(&source).access_mode = mode;
        self
    }

    /// The job becomes a finished run of that periodic job.
    pub fn run_of(&mut self, job: &str, parent: &str, create_index: u64) -> &mut Self {
        let run = self.make(job, JobKind::Batch).job(job);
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

    pub fn unlist_plugin(&mut self) -> &mut Self {
        self.facts.plugins.clear();
        self
    }

    /// `what` is the event's kind, and after a colon its message.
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

    /// It ran, was seen to exit, and has no claim any more.
    pub fn exit(&mut self, id: &str, seconds_ago: i64) -> &mut Self {
        self.event(id, "Started", 8_000)
            .event(id, "Terminated", seconds_ago)
            .end(id, seconds_ago)
            .release(id)
    }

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

    pub fn close(&mut self, node: &str) -> &mut Self {
        self.node(node).eligible = false;
        self
    }

    pub fn drain(&mut self, node: &str, drain: Drain) -> &mut Self {
        self.node(node).drain = Some(drain);
        self.close(node)
    }

    pub fn drained(&mut self, node: &str, seconds_ago: i64) -> &mut Self {
        self.node(node).drained_at = Some(ago(seconds_ago));
        self.close(node)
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
            nodes_exhausted: 0,
        };
        let (id, failures) = (format!("eval-{job}"), [("main".into(), failure)].into());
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
        std::sync::Arc::make_mut(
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

    pub fn share(&mut self, id: &str) -> &mut Self {
        self.volume(id).access_mode = AccessMode::MultiNodeMultiWriter;
        self.volume(id).spec.capabilities[0].access_mode = AccessMode::MultiNodeMultiWriter;
        self
    }

    pub fn limit(&mut self, node: &str, most_volumes: usize) -> &mut Self {
        self.fingerprint(Role::Node, node).max_volumes = Some(most_volumes);
        self
    }

    pub fn fail_probe(&mut self, role: Role, node: &str, seconds_ago: i64) -> &mut Self {
        let probe = self.fingerprint(role, node);
        (probe.healthy, probe.description, probe.updated_at) =
            (false, "probe-words".into(), Some(ago(seconds_ago)));
        self
    }

    pub fn submit(&mut self, job: &str, seconds_ago: i64) -> &mut Self {
        self.job(job).submitted_at = Some(ago(seconds_ago));
        self
    }

    pub fn scale(&mut self, job: &str, count: usize) -> &mut Self {
        self.group(job).count = count;
        self
    }

    /// The job and its allocations become of that kind.
    pub fn make(&mut self, job: &str, kind: JobKind) -> &mut Self {
        self.job(job).kind = kind;
        let own = self
            .facts
            .allocations
            .values_mut()
            .filter(|alloc| alloc.job == key(job));
        own.for_each(|alloc| std::sync::Arc::make_mut(alloc).job_kind = kind);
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

    pub fn go_stale(&mut self) -> &mut Self {
        self.facts.observed_at = ago(13);
        self
    }

    /// Notes a gap, and leaves the facts as they are.
    pub fn gap(&mut self, scope: Scope) -> &mut Self {
        self.facts.gaps.push(Gap {
            scope,
            reason: "forbidden".into(),
        });
        self
    }

    pub fn hide(&mut self, list: Source) -> &mut Self {
        match list {
            Source::Nodes => self.facts.nodes.clear(),
            Source::Jobs => self.facts.jobs.clear(),
            Source::Allocations => self.facts.allocations.clear(),
            Source::Evaluations => self.facts.evaluations.clear(),
            Source::Plugins => self.facts.plugins.clear(),
            Source::Volumes => self.facts.volumes.clear(),
        }
        self.gap(Scope::List(list))
    }

    /// The list still says how many there are.
    pub fn hide_claims(&mut self, id: &str) -> &mut Self {
        let hidden = self.volume(id);
        hidden.claim_count = hidden.claims.take().map(|claims| claims.len());
        self.gap(Scope::Object(volume(id)))
    }

    pub fn hide_spec(&mut self, id: &str) -> &mut Self {
        self.job(id).spec = None;
        self.gap(Scope::Object(super::scene::job(id)))
    }

    pub fn hide_plugin_detail(&mut self) -> &mut Self {
        self.plugin().detail = None;
        self.gap(Scope::Object(crate::Ref::plugin(super::scene::PLUGIN)))
    }
}
