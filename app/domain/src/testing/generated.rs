//! Small clusters in every state, seen once before some of their allocations are collected.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use strum::IntoEnumIterator;

use crate::testing::*;

pub const NODES: [&str; 3] = ["n0", "n1", "n2"];
pub const CONSUMERS: [&str; 5] = ["db", "covert-web", "odd/id", "db-twin", "covert-twin"];
pub const PLUGIN_JOBS: [&str; 4] = ["nodes", "covert-nodes", "controller", "monolith"];

#[derive(Clone, Debug)]
pub struct Generated {
    /// Before anything was collected or hidden: what is really running.
    pub truth: Facts,
    pub scene: Scene,
    pub memory: Memory,
    pub collected: Vec<String>,
    /// They wait for their claims, or a controller has taken their disks away.
    without_a_disk: Vec<AllocationId>,
}

#[derive(Clone, Debug)]
pub struct TrueWriter {
    pub id: AllocationId,
    pub job: Key,
    pub node: NodeId,
    /// Its external ID.
    pub disk: String,
    /// Nomad has it as running on a node that is in contact, or a probe sees it.
    pub is_seen_running: bool,
}

impl Generated {
    /// Who really has a disk: all who got one, unless they exited or their host's probe finds them gone.
    pub fn writers(&self) -> Vec<TrueWriter> {
        let mut writers = Vec::new();
        for alloc in self
            .truth
            .allocations
            .values()
            .filter(|it| !self.without_a_disk.contains(&it.id))
        {
            let host = self.scene.facts.disks.hosts.get(&alloc.node);
            let by_probe = host.map(|host| host.report.tasks.contains_key(&alloc.id));
            let by_nomad = matches!(alloc.client, Pending | Running)
                && self.truth.node_is_ready(&alloc.node)
                && !self.collected.contains(&alloc.id.to_string());
            for (volume, _) in alloc
                .volumes()
                .filter(|_| by_probe.unwrap_or(!alloc.has_exited()))
            {
                writers.push(TrueWriter {
                    id: alloc.id.clone(),
                    job: alloc.job.clone(),
                    node: alloc.node.clone(),
                    disk: self.truth.volumes[&volume].spec.external_id.clone(),
                    is_seen_running: by_nomad || by_probe.is_some(),
                });
            }
        }
        writers
    }

    pub fn report(&self) -> Report {
        self.scene.look(&self.memory, 0).0
    }
}

/// Mostly `usual`, so that plans are often allowed.
fn mostly<T: Clone + std::fmt::Debug + 'static>(
    usual: T,
    others: &[T],
) -> impl Strategy<Value = T> + use<T> {
    prop_oneof![2 => Just(usual), 1 => select(others.to_vec())]
}

fn cluster() -> impl Strategy<Value = Generated> {
    use ClientStatus::*;
    let state = || {
        let client = mostly(Running, &[Pending, Complete, Failed, Lost, Lost, Unknown]);
        (
            mostly(DesiredStatus::Run, &[DesiredStatus::Stop]),
            client,
            select(vec![1, 59, 70, 999, 999]),
            prop::bool::weighted(0.15),
        )
    };
    let node = (
        mostly(
            NodeStatus::Ready,
            &[
                NodeStatus::Down,
                NodeStatus::Down,
                NodeStatus::Disconnected,
                NodeStatus::Ready,
            ],
        ),
        0..12u8,
    );
    let gap = prop::option::weighted(0.15, 0..8usize);
    let instances = vec(
        (
            select(PLUGIN_JOBS.to_vec()),
            select(NODES.to_vec()),
            state(),
        ),
        0..4,
    );
    let holders = vec(
        (select(CONSUMERS.to_vec()), select(NODES.to_vec()), state()),
        0..4,
    );
    let without_claim = vec(prop::bool::weighted(0.3), 8);
    let settings = (
        select(vec![Some("1.6.3"), Some("1.11.3"), None]),
        select(vec![None, Some(10), Some(500)]),
        any::<u8>(),
        gap,
    );
    (vec(node, 3), instances, holders, without_claim, settings).prop_map(
        |(nodes, instances, holders, without_claim, (version, seen_ago, stopped, gap))| {
            let mut scene = Scene::new(&NODES);
            scene.facts.cluster.version = version.map(String::from);
            let kinds = [
                (JobKind::System, Serves::Node),
                (JobKind::System, Serves::Node),
                (JobKind::Service, Serves::Controller),
                (JobKind::System, Serves::Monolith),
            ];
            for (id, (kind, serves)) in PLUGIN_JOBS
                .into_iter()
                .zip(kinds)
                .filter(|(id, _)| *id == "nodes" || instances.iter().any(|it| it.0 == *id))
            {
                scene.plugin_job(id, kind, serves);
            }
            for (id, mode) in CONSUMERS.into_iter().zip([
                AccessMode::SingleNodeWriter,
                AccessMode::MultiNodeMultiWriter,
                AccessMode::SingleNodeWriter,
            ]) {
                scene.consumer(id, mode);
            }
            // A twin is there whenever it has a holder, and sometimes idle.
            for id in CONSUMERS.into_iter().filter(|id| id.ends_with("twin")) {
                if holders.iter().any(|it| it.0 == id) || stopped % 8 == 3 {
                    scene.twin(id);
                }
            }
            for (id, (status, oddity)) in NODES.into_iter().zip(nodes) {
                if oddity != 0 {
                    scene.place("nodes", id);
                }
                let node = scene.node(id);
                (node.status, node.eligible) = (status, oddity > 2);
                node.drain = (oddity == 1).then(Drain::default);
                node.drained_at = (oddity == 2).then(|| ago(100));
                let unmount = |seconds, error: Option<&str>| NodeEvent {
                    at: ago(seconds),
                    kind: NodeEventKind::Unmount,
                    volume: Some(if stopped % 2 == 0 { "db" } else { "covert-web" }.into()),
                    error: error.map(String::from),
                };
                node.events.extend(
                    (oddity == 3)
                        .then(|| [unmount(300, None), unmount(200, Some("node-words"))])
                        .into_iter()
                        .flatten(),
                );
            }
            if stopped % 4 == 0 {
                let volumes = vec![VolumeRequest {
                    source: "never-registered".into(),
                    ..VolumeRequest::default()
                }];
                scene.add_job(
                    "unplaced-job",
                    JobKind::Service,
                    Group {
                        count: 1,
                        volumes,
                        ..Group::default()
                    },
                );
            }
            let (mut collected, mut released, mut without_a_disk) =
                (Vec::new(), Vec::new(), Vec::new());
            let placed = instances.into_iter().chain(holders).zip(without_claim);
            for ((job, node, (desired, client, seconds_ago, is_collected)), lacks_claim) in placed {
                let id = scene.place(job, node);
                scene.set(&id, desired, client, seconds_ago);
                if client != Pending && CONSUMERS.contains(&job) {
                    scene.event(&id, "Started", 8_000);
                }
                // Without a memory, nothing at all would be left of one that was also collected.
                if lacks_claim && client == Pending {
                    without_a_disk.push(id.as_str().into());
                    scene.release(&id);
                } else if lacks_claim && (seen_ago.is_some() || !is_collected) {
                    released.push(id.clone());
                }
                if client == Failed {
                    scene.event(
                        &id,
                        &format!("Driver Failure: task-words of {job}"),
                        seconds_ago,
                    );
                }
                collected.extend(is_collected.then_some(id));
            }
            let doomed = scene
                .facts
                .jobs
                .keys()
                .nth(usize::from(stopped % 32))
                .cloned();
            doomed
                .into_iter()
                .for_each(|job| scene.job(&job.id).stopped = true);

            let truth = scene.facts.clone();
            // On some hosts a probe sees that what Nomad has lost runs on, and on some that it does not.
            for (id, _) in NODES
                .into_iter()
                .zip([3, 5, 7])
                .filter(|(_, every)| stopped % every == 1)
            {
                let mut host = scene.clone();
                let lost = truth
                    .allocations
                    .values()
                    .filter(|it| it.client == Lost && stopped % 2 == 0);
                lost.for_each(|it| host.alloc(it.id.as_str()).client = Running);
                host.facts
                    .allocations
                    .retain(|id, _| !without_a_disk.contains(id));
                scene
                    .facts
                    .disks
                    .hosts
                    .append(&mut host.probe(id, 0).facts.disks.hosts);
            }
            let mut memory = seen_ago
                .map(|seconds| scene.look(&Memory::default(), seconds + 1).1)
                .unwrap_or_default();
            for id in &released {
                let alloc = scene.release(id).alloc(id);
                let is_given_up =
                    !alloc.is_wanted() || alloc.client.is_terminal() || collected.contains(id);
                if is_given_up && scene.facts.detaches(&PLUGIN.into()) == Some(true) {
                    without_a_disk.push(id.as_str().into());
                }
            }
            collected.iter().for_each(|id| _ = scene.collect(id));
            if let Some(seconds) = seen_ago {
                memory = scene.look(&memory, seconds).1;
            }
            gap.into_iter().for_each(|gap| hide(&mut scene, gap));
            Generated {
                truth,
                scene,
                memory,
                collected,
                without_a_disk,
            }
        },
    )
}

fn hide(scene: &mut Scene, what: usize) {
    match Source::iter().nth(what) {
        Some(list) => scene.hide(list),
        None if what == 6 => {
            scene.facts.allocations.clear();
            scene
                .gap(Scope::Namespace("default".into()))
                .gap(Scope::Namespace(key(COVERT).namespace))
        }
        None => {
            scene.volume("covert-web").claims = None;
            scene.gap(Scope::Object(volume("covert-web")))
        }
    };
}

/// Every action on every object that a cluster can have, and the restore of a volume that is the disk of `db`.
pub fn intents(cluster: &Generated) -> Vec<Intent> {
    let jobs = CONSUMERS.into_iter().chain(PLUGIN_JOBS).flat_map(|id| {
        [
            Intent::StopJob(job(id)),
            Intent::PurgeJob(job(id)),
            Intent::EvaluateJob(job(id)),
        ]
    });
    let volumes = CONSUMERS.into_iter().flat_map(|id| {
        [
            detach(id),
            Intent::ForceDeregisterVolume(volume(id)),
            Intent::ConfirmStopped(volume(id)),
        ]
    });
    let nodes = NODES.into_iter().flat_map(|id| {
        [
            drain(id),
            Intent::EnableNode {
                node: node(id),
                follow: true,
            },
        ]
    });
    let spec = VolumeSpec {
        key: key("db-as-it-was"),
        ..cluster.truth.volumes[&key("db")].spec.clone()
    };
    let allocations = cluster
        .truth
        .allocations
        .values()
        .map(|it| Intent::ReplaceAllocation(it.to_ref()));
    jobs.chain(allocations)
        .chain(volumes)
        .chain(nodes)
        .chain([restore(saved(spec))])
        .collect()
}

pub fn for_each_cluster(cases: u32, test: impl Fn(Generated)) {
    for_each(cases, cluster(), test);
}

/// Always the same ones. `PROPTEST_CASES=2560` tries ten times as many.
pub fn for_each<S: Strategy>(cases: u32, values: S, test: impl Fn(S::Value)) {
    let config = Config {
        cases: cases * Config::default().cases / 256,
        rng_seed: RngSeed::Fixed(4680),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&values, |value| {
        test(value);
        Ok(())
    });
    if let Err(TestError::Fail(why, value)) = &result {
        panic!("{why}\n{value:?}");
    }
    result.unwrap();
}
