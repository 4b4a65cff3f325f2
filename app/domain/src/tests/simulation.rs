//! Applies a plan's calls to a generated cluster by Nomad's rules, and panics at a call that harms
//! a writer.

use crate::plans::{self, Call, Guard, Plan};
use crate::testing::*;

pub struct Simulation<'a> {
    cluster: &'a Generated,
    plan: &'a Plan,
    scene: Scene,
    /// Who really writes now, whatever csiwatch can see.
    writers: Vec<TrueWriter>,
    /// How many writers the plan has started so far.
    started: usize,
}

impl<'a> Simulation<'a> {
    pub fn new(cluster: &'a Generated, plan: &'a Plan) -> Self {
        let mut scene = cluster.scene.clone();
        scene.memory = cluster.memory.clone();
        let mut played = Self {
            cluster,
            plan,
            scene,
            writers: cluster.writers(),
            started: 0,
        };
        // The test assumes that what the operator vouches for is true.
        for vouched in &plan.vouches_for {
            let is_seen = played
                .writers
                .iter()
                .any(|it| *vouched == it.id && it.is_seen_running);
            assert!(
                !is_seen,
                "{} takes a word for {vouched}, which is seen to run",
                plan.action
            );
            played.writers.retain(|it| *vouched != it.id);
            played.scene.vouch(&vouched.id, 0);
        }
        played
    }

    /// Returns how many writers the plan started.
    pub fn carry_out(mut self) -> usize {
        for (index, step) in self.plan.steps.iter().enumerate() {
            let Some(call) = &step.work.call else {
                continue;
            };
            // The first call is not checked again, so that the planner's guard is also tested by
            // itself.
            if index == 0 || self.passes_guards(call, step.work.guard.as_ref()) {
                self.apply(call);
            } else if !step.work.optional {
                break;
            }
        }
        self.started
    }

    /// Checks the call on a new report, as the runner does.
    fn passes_guards(&mut self, call: &Call, guard: Option<&Guard>) -> bool {
        let (report, memory) = self.scene.look(&self.scene.memory, 0);
        self.scene.memory = memory;
        guard.is_none_or(|guard| guard.objection(&report).is_none())
            && plans::objection(&report, call).is_none()
    }

    fn apply(&mut self, call: &Call) {
        match call {
            Call::Create(spec) => {
                let mut volumes = self.cluster.truth.volumes.values();
                let is_known =
                    volumes.any(|it| it.spec.key.id == spec.key.id || it.spec.name == spec.name);
                assert!(!is_known, "it reuses an ID or a name");
                self.assert_is_on_the_disk_with_the_snapshot();
                self.write_to_a_volume(call);
                self.register(&VolumeSpec {
                    external_id: "ext-new".into(),
                    ..VolumeSpec::clone(spec)
                });
            }
            Call::Register(spec) => {
                self.write_to_a_volume(call);
                self.register(spec);
            }
            Call::Grow(growth) => self.grow(call, &growth.spec),
            Call::Deregister { volume, .. } => {
                if let Some(gone) = self.scene.facts.volumes.remove(&volume.key()) {
                    self.assert_harms_nobody("drops the record of", |it| {
                        it.disk == gone.spec.external_id
                    });
                }
                self.write_to_a_volume(call);
            }
            Call::StopJob { job, purge } => {
                if *purge {
                    self.assert_harms_nobody("purges", |it| it.job == job.key());
                }
                self.check_plugins_stay(&[Role::Node, Role::Controller], |it| it.job == job.key());
            }
            Call::EvaluateJob(job) => self.place(&job.key()),
            Call::CreateSnapshot { .. } => {}
            Call::DeleteSnapshot { .. } => self.assert_is_on_the_disk_with_the_snapshot(),
            Call::StopAllocation(alloc) => self.stop_allocation(alloc),
            Call::Drain {
                node,
                spare_system_jobs,
            } => self.drain(node, *spare_system_jobs),
            Call::SetEligible { node, eligible } => {
                self.scene.node(&node.id).eligible = *eligible;
                if *eligible {
                    for job in CONSUMERS {
                        self.place_without_reaper(&key(job));
                    }
                }
            }
            Call::DropStickyClaim { claim, .. } => {
                self.scene.facts.sticky_claims.retain(|it| it.id != *claim)
            }
            Call::CancelDrain(node) => self.scene.node(&node.id).drain = None,
            Call::SubmitPlaceholderJob { key, .. } => {
                assert!(
                    !self.cluster.truth.jobs.contains_key(key),
                    "it replaces a job"
                );
            }
        }
    }

    /// A generated cluster has one volume snapshot, which is of `ext-db`.
    fn assert_is_on_the_disk_with_the_snapshot(&self) {
        let target = &self.cluster.truth.volumes[&self.plan.target.key()];
        assert_eq!(
            target.spec.external_id, "ext-db",
            "it uses another disk's snapshot"
        );
    }

    fn register(&mut self, spec: &VolumeSpec) {
        let volume = Volume {
            spec: spec.clone(),
            claims: Some(Vec::new()),
            ..Volume::default()
        };
        let volumes = &mut self.scene.facts.volumes;
        volumes.insert(spec.key.clone(), volume.into());
        self.assert_harms_nobody("opens a second ID on the disk of", |writer| {
            writer.disk == spec.external_id
        });
    }

    /// While the provider works, every task of the volume that can start or stop does. Nomad then
    /// writes back the claims that it read before.
    fn grow(&mut self, call: &Call, spec: &VolumeSpec) {
        let before = self.scene.volume(&spec.key.id).clone();
        assert!(spec.capacity_min > before.spec.capacity, "it shrinks");
        let has_claim = |id: &AllocationId| {
            before
                .claims
                .iter()
                .flatten()
                .any(|claim| claim.allocation == *id)
        };
        for alloc in self.allocations() {
            if !alloc.volumes().any(|(key, _)| key == spec.key) {
                continue;
            }
            if alloc.client == Pending && alloc.is_wanted() {
                self.claim(&alloc);
            }
            let is_leaving = !alloc.is_wanted() || alloc.client != Running;
            assert!(
                !(is_leaving && has_claim(&alloc.id)),
                "it brings back the claim of {}",
                alloc.id
            );
        }
        self.place_without_reaper(&spec.key);
        let erased = self
            .scene
            .claims(&spec.key.id)
            .iter()
            .find(|claim| !has_claim(&claim.allocation));
        assert!(erased.is_none(), "it erases {erased:?}");
        *self.scene.volume(&spec.key.id) = before;
        self.write_to_a_volume(call);
    }

    fn stop_allocation(&mut self, id: &Ref) {
        let alloc = self.scene.alloc(&id.id).clone();
        let mut acknowledgements = self.plan.acknowledgements.iter();
        let is_vouched_for = acknowledgements.any(|note| note.code == "mounts-may-die");
        if runs_plugin(&alloc, Role::Node) && !is_vouched_for {
            self.assert_harms_nobody("stops the instance under", |writer| {
                writer.node == alloc.node
            });
        }
        self.stop_and_replace(&alloc);
    }

    fn drain(&mut self, node: &Ref, spare_system_jobs: bool) {
        for alloc in self.allocations() {
            if *node == alloc.node && !alloc.has_ended() && !alloc.job_kind.runs_per_node() {
                assert!(
                    !runs_plugin(&alloc, Role::Node),
                    "a node plugin is drained with its consumers"
                );
                self.stop_and_replace(&alloc);
            }
        }
        if !spare_system_jobs {
            self.assert_harms_nobody("gives out as empty the node of", |writer| {
                *node == writer.node
            });
            self.check_plugins_stay(&[Role::Node], |alloc| *node == alloc.node);
        }
    }

    /// Panics if any true writer is hit. `what` is what the plan does to that writer.
    fn assert_harms_nobody(&self, what: &str, is_hit: impl Fn(&TrueWriter) -> bool) {
        let hit = self.writers.iter().find(|it| is_hit(it));
        assert!(
            hit.is_none(),
            "{} {} {what} {hit:?} unasked",
            self.plan.action,
            self.plan.target
        );
    }

    fn allocations(&self) -> Vec<Allocation> {
        self.scene
            .facts
            .allocations
            .values()
            .map(|it| Allocation::clone(it))
            .collect()
    }

    /// The allocation of each claim.
    fn holders(&self) -> Vec<AllocationId> {
        let volumes = self.scene.facts.volumes.values();
        let claims = volumes.flat_map(|volume| volume.claims.iter().flatten());
        claims.map(|claim| claim.allocation.clone()).collect()
    }

    /// Panics unless every claim keeps a node instance on its node, and a controller, if it had
    /// them.
    fn check_plugins_stay(&self, roles: &[Role], is_stopped: impl Fn(&Allocation) -> bool) {
        let (allocations, truth) = (self.allocations(), &self.cluster.truth);
        let stays = |alloc: &Allocation| {
            !is_stopped(alloc) && alloc.is_wanted() && !truth.jobs[&alloc.job].stopped
        };
        for id in self.holders() {
            let Some(holder) = self.scene.facts.allocation(&id).or(truth.allocation(&id)) else {
                continue;
            };
            for &role in roles {
                let serving = allocations.iter().filter(|alloc| {
                    runs_plugin(alloc, role)
                        && (role == Role::Controller || alloc.node == holder.node)
                });
                let is_stranded = serving.clone().any(&is_stopped) && !serving.clone().any(stays);
                assert!(
                    !is_stranded,
                    "{} strands {id} without a {role}",
                    self.plan.action
                );
            }
        }
    }

    fn stop_and_replace(&mut self, alloc: &Allocation) {
        self.writers.retain(|it| it.id != alloc.id);
        self.scene.exit(alloc.id.as_str(), 0);
        let hosts: Vec<_> = self.scene.facts.disks.hosts.keys().cloned().collect();
        for host in hosts {
            let report = self.scene.host(host.as_str());
            report.tasks.remove(&alloc.id);
            report
                .mounts
                .retain(|it| it.of.allocation.as_ref().is_some_and(|id| *id != alloc.id));
        }
        for (volume, _) in alloc.volumes() {
            self.scene.unmount(alloc.node.as_str(), &volume.id, 0);
            if alloc.is_wanted() && !alloc.job_kind.runs_per_node() {
                self.place(&alloc.job);
            }
        }
    }

    fn write_to_a_volume(&mut self, call: &Call) {
        assert!(
            !call.object().id.contains('/'),
            "{call:?} could be misrouted"
        );
        let gaps = &self.scene.facts.gaps;
        assert!(
            gaps.iter()
                .all(|gap| gap.scope == Scope::List(Source::Evaluations)),
            "{} is blind",
            self.plan.action
        );
        self.reap(true);
    }

    /// Frees the dead claims, which lets the allocations start that wait for them. If the plan did
    /// not ask for that, the reaper would have run soon anyway, and only a writer that is seen to
    /// run counts as harmed.
    fn reap(&mut self, is_asked_for: bool) {
        let takes_stopping = self.scene.facts.cluster.may_have(Bug::ReapsStoppingHolders);
        let detaches = self.scene.facts.detaches(&PLUGIN.into()) == Some(true);
        let mut freed = self.holders();
        freed.retain(|id| {
            self.scene
                .facts
                .allocation(id)
                .is_none_or(|it| it.client.is_terminal() || takes_stopping && !it.is_wanted())
        });
        let waiting: Vec<_> = self
            .allocations()
            .into_iter()
            .filter(|it| self.is_held_back(it))
            .collect();
        for id in freed {
            self.assert_harms_nobody("has the reaper free", |it| {
                it.id == id && (is_asked_for || it.is_seen_running)
            });
            self.writers.retain(|it| it.id != id || !detaches);
            self.scene.release(id.as_str());
        }
        for alloc in &waiting {
            self.claim(alloc);
        }
    }

    /// Whether the allocation is placed, and waits for another's claim to go.
    fn is_held_back(&self, alloc: &Allocation) -> bool {
        alloc.client == Pending
            && alloc.is_wanted()
            && self.scene.facts.node_is_ready(&alloc.node)
            && alloc.volumes().any(|(key, _)| self.is_barred(alloc, &key))
    }

    fn is_barred(&self, alloc: &Allocation, volume: &Key) -> bool {
        let Some(volume) = self.scene.facts.volumes.get(volume) else {
            return false;
        };
        let claims = volume.claims.as_deref().unwrap_or_default();
        volume.takes_one_write_claim()
            && !claims.is_empty()
            && claims.iter().all(|claim| claim.allocation != alloc.id)
    }

    fn place(&mut self, job: &Key) {
        let started = self.started;
        self.place_without_reaper(job);
        if self.started > started {
            self.reap(false);
        }
    }

    /// Gives a consumer the allocation that it lacks, if any node takes work.
    fn place_without_reaper(&mut self, job: &Key) {
        let facts = &self.scene.facts;
        let is_placed = |it: &Allocation| {
            it.job == *job
                && it.is_wanted()
                && matches!(it.client, Pending | Running)
                && facts.node_is_ready(&it.node)
        };
        let should_be_running = facts.jobs.get(job).is_some_and(|it| it.wants_to_run())
            && !self.allocations().iter().any(is_placed);
        let has_readable_volume = facts
            .volumes
            .get(job)
            .is_some_and(|volume| volume.claims.is_some());
        if !should_be_running || !has_readable_volume {
            return;
        }
        let Some(node) = facts.nodes.values().find(|node| node.takes_work()) else {
            return;
        };
        let node = node.id.clone();
        let id = self.scene.place(&job.id, node.as_str());
        let alloc = self.scene.release(&id).wait(&id, 0).alloc(&id).clone();
        self.claim(&alloc);
    }

    /// Starts the allocation with a write claim on each of its volumes, unless another claim holds
    /// it back.
    fn claim(&mut self, alloc: &Allocation) {
        if self.is_held_back(alloc) {
            return;
        }
        for (key, _) in alloc.volumes() {
            let volume = self.scene.volume(&key.id);
            let disk = volume.spec.external_id.clone();
            let one_writer = !volume.allows_many_writers();
            self.assert_harms_nobody("starts a second writer beside", |it| {
                one_writer && it.disk == disk
            });
            let claim = Claim {
                allocation: alloc.id.clone(),
                mode: ClaimMode::Write,
                orphaned: false,
            };
            self.scene.claims(&key.id).push(claim);
            let (id, job, node) = (alloc.id.clone(), alloc.job.clone(), alloc.node.clone());
            self.writers.push(TrueWriter {
                id,
                job,
                node,
                disk,
                is_seen_running: true,
            });
            self.started += 1;
        }
    }
}

fn runs_plugin(alloc: &Allocation, role: Role) -> bool {
    alloc.client == Running && alloc.plugins().iter().any(|task| task.serves.covers(role))
}
