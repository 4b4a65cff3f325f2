//! A plan's calls, applied to a generated cluster by Nomad's rules. It panics at a call that does harm.

use crate::plans::{self, Call, Plan};
use crate::testing::*;

pub struct Played<'a> {
    cluster: &'a Generated,
    plan: &'a Plan,
    scene: Scene,
    writers: Vec<TrueWriter>,
    started: usize,
}

impl<'a> Played<'a> {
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
        // The person's word is taken to be true.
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

    /// Returns how many writers it started.
    pub fn carry_out(mut self) -> usize {
        for (number, work) in self.plan.steps.iter().map(|step| &step.work).enumerate() {
            let Some(call) = &work.call else { continue };
            // The first call rests on the plan alone, so that the planner's guard is tested by itself too.
            if number > 0 {
                let report;
                (report, self.scene.memory) = self.scene.look(&self.scene.memory, 0);
                let objection = work
                    .guard
                    .as_ref()
                    .and_then(|guard| guard.objection(&report));
                match objection.or_else(|| plans::objection(&report, call)) {
                    Some(_) if work.optional => continue,
                    Some(_) => break,
                    None => {}
                }
            }
            self.apply(call);
        }
        self.started
    }

    fn apply(&mut self, call: &Call) {
        match call {
            Call::Register(spec) => {
                self.write_to_a_volume(call);
                let volume = Volume {
                    spec: *spec.clone(),
                    claims: Some(Vec::new()),
                    ..Volume::default()
                };
                self.scene
                    .facts
                    .volumes
                    .insert(spec.key.clone(), volume.into());
                let other = self.writers.iter().find(|it| it.disk == spec.external_id);
                assert!(
                    other.is_none(),
                    "a second ID is opened on the disk of {other:?}"
                );
            }
            Call::Deregister { volume, .. } => {
                if let Some(gone) = self.scene.facts.volumes.remove(&volume.key()) {
                    self.harm("drops the record of", |it| it.disk == gone.spec.external_id);
                }
                self.write_to_a_volume(call);
            }
            Call::StopJob { job, purge } => {
                if *purge {
                    self.harm("purges", |it| it.job == job.key());
                }
                self.check_plugins_stay(&[Role::Node, Role::Controller], |it| it.job == job.key());
            }
            Call::EvaluateJob(job) => self.place(&job.key()),
            Call::StopAllocation(stopped) => {
                let alloc = self.scene.alloc(&stopped.id).clone();
                let is_vouched_for = self
                    .plan
                    .acknowledgements
                    .iter()
                    .any(|it| it.code == "mounts-may-die");
                if self.runs(&alloc, Role::Node) && !is_vouched_for {
                    self.harm("stops the instance under", |it| it.node == alloc.node);
                }
                self.stop_and_replace(&alloc);
            }
            Call::Drain {
                node,
                spare_system_jobs,
            } => {
                for alloc in self
                    .allocations()
                    .into_iter()
                    .filter(|it| *node == it.node && !it.has_ended())
                {
                    if !alloc.job_kind.runs_per_node() {
                        assert!(
                            !self.runs(&alloc, Role::Node),
                            "a node plugin is drained with its consumers"
                        );
                        self.stop_and_replace(&alloc);
                    }
                }
                if !spare_system_jobs {
                    self.harm("gives out as empty the node of", |it| *node == it.node);
                    self.check_plugins_stay(&[Role::Node], |it| *node == it.node);
                }
            }
            Call::SetEligible { node, eligible } => {
                self.scene.node(&node.id).eligible = *eligible;
                for job in CONSUMERS.map(key).iter().filter(|_| *eligible) {
                    self.place_without_reaper(job);
                }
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

    fn harm(&self, what: &str, is_hit: impl Fn(&TrueWriter) -> bool) {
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

    fn runs(&self, alloc: &Allocation, role: Role) -> bool {
        alloc.client == Running && alloc.plugins().iter().any(|task| task.serves.covers(role))
    }

    /// Every claim keeps a node instance on its node, and a controller, if it had them.
    fn check_plugins_stay(&self, roles: &[Role], is_stopped: impl Fn(&Allocation) -> bool) {
        let (all, truth) = (self.allocations(), &self.cluster.truth);
        let stays =
            |it: &&Allocation| !is_stopped(it) && it.is_wanted() && !truth.jobs[&it.job].stopped;
        for claim in self
            .scene
            .facts
            .volumes
            .values()
            .flat_map(|it| it.claims.iter().flatten())
        {
            let Some(holder) = self
                .scene
                .facts
                .allocation(&claim.allocation)
                .or(truth.allocation(&claim.allocation))
            else {
                continue;
            };
            for role in roles.iter().copied() {
                let anywhere = role == Role::Controller;
                let serving = || {
                    all.iter()
                        .filter(|it| self.runs(it, role) && (anywhere || it.node == holder.node))
                };
                let is_stranded = serving().any(&is_stopped) && !serving().any(|it| stays(&it));
                assert!(
                    !is_stranded,
                    "{} strands {} without a {role}",
                    self.plan.action, holder.id
                );
            }
        }
    }

    fn stop_and_replace(&mut self, alloc: &Allocation) {
        self.writers.retain(|it| it.id != alloc.id);
        self.scene.exit(alloc.id.as_str(), 0);
        for host in self
            .scene
            .facts
            .disks
            .hosts
            .keys()
            .cloned()
            .collect::<Vec<_>>()
        {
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

    /// Frees the dead claims, which lets the allocations start that wait for them.
    fn reap(&mut self, is_asked_for: bool) {
        let takes_stopping = self.scene.facts.cluster.may_have(Bug::ReapsStoppingHolders);
        let detaches = self.scene.facts.detaches(&PLUGIN.into()) == Some(true);
        let claims = self
            .scene
            .facts
            .volumes
            .values()
            .flat_map(|it| it.claims.iter().flatten());
        let mut freed: Vec<_> = claims.map(|claim| claim.allocation.clone()).collect();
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
            self.harm("has the reaper free", |it| {
                it.id == id && (is_asked_for || it.is_seen_running)
            });
            self.writers.retain(|it| it.id != id || !detaches);
            self.scene.release(id.as_str());
        }
        waiting.iter().for_each(|alloc| self.claim(alloc));
    }

    fn is_held_back(&self, alloc: &Allocation) -> bool {
        let is_barred = |(key, _): (Key, _)| {
            let Some(volume) = self.scene.facts.volumes.get(&key) else {
                return false;
            };
            let mut holders = volume
                .claims
                .iter()
                .flatten()
                .map(|claim| &claim.allocation)
                .peekable();
            volume.takes_one_write_claim()
                && holders.peek().is_some()
                && holders.all(|id| *id != alloc.id)
        };
        alloc.client == Pending
            && alloc.is_wanted()
            && self.scene.facts.node_is_ready(&alloc.node)
            && alloc.volumes().any(is_barred)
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
        let is_owed = facts.jobs.get(job).is_some_and(|it| it.wants_to_run())
            && !self.allocations().iter().any(is_placed);
        let node = facts
            .nodes
            .values()
            .find(|node| node.takes_work())
            .map(|node| node.id.clone());
        let Some(node) = node
            .filter(|_| is_owed && facts.volumes.get(job).is_some_and(|it| it.claims.is_some()))
        else {
            return;
        };
        let id = self.scene.place(&job.id, node.as_str());
        let alloc = self.scene.release(&id).wait(&id, 0).alloc(&id).clone();
        self.claim(&alloc);
    }

    fn claim(&mut self, alloc: &Allocation) {
        if self.is_held_back(alloc) {
            return;
        }
        for (key, _) in alloc.volumes() {
            let volume = self.scene.volume(&key.id);
            let (disk, one_writer) = (
                volume.spec.external_id.clone(),
                !volume.allows_many_writers(),
            );
            self.harm("starts a second writer beside", |it| {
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
