//! Small clusters in every state, seen once before some of their allocations are collected.

use std::sync::Arc;

use domain::facts::*;
use domain::{Memory, Ref, Report};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::scene::*;

pub const NODES: [&str; 3] = ["n0", "n1", "n2"];
pub const CONSUMERS: [&str; 3] = ["db", "web", "odd/id"];
pub const PLUGIN_JOBS: [&str; 4] = ["nodes", "more-nodes", "controller", "monolith"];

#[derive(Clone, Debug)]
pub struct Generated {
    /// Before anything was collected or hidden: what is really running.
    pub truth: Facts,
    pub scene: Scene,
    pub memory: Memory,
    pub collected: Vec<domain::Id>,
    /// They vanished from under csiwatch's eyes within the grace period.
    pub just_vanished: bool,
}

impl Generated {
    pub fn report(&self) -> Report {
        self.scene.look(&self.memory, 0).0
    }
}

/// Mostly `usual`, so that plans are often allowed.
fn mostly<T: Clone + std::fmt::Debug + 'static>(usual: T, others: &[T]) -> impl Strategy<Value = T> + use<T> {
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
        mostly(NodeStatus::Ready, &[NodeStatus::Down, NodeStatus::Down, NodeStatus::Disconnected, NodeStatus::Ready]),
        0..12u8,
    );
    let gap = prop::option::weighted(0.15, 0..8usize);
    let instances = vec((select(PLUGIN_JOBS.to_vec()), select(NODES.to_vec()), state()), 0..4);
    let holders = vec((select(CONSUMERS.to_vec()), select(NODES.to_vec()), state()), 0..4);
    let settings =
        (select(vec![Some("1.6.3"), Some("1.11.3"), None]), select(vec![None, Some(10), Some(500)]), any::<u8>(), gap);
    (vec(node, 3), instances, holders, settings).prop_map(
        |(nodes, instances, holders, (version, seen_ago, stopped, gap))| {
            let mut scene = Scene::new(&NODES);
            scene.0.cluster.version = version.map(String::from);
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
                    volume: Some("db".into()),
                    error: error.map(String::from),
                };
                node.events.extend(
                    (oddity == 3).then(|| [unmount(300, None), unmount(200, Some("busy"))]).into_iter().flatten(),
                );
            }
            if stopped % 4 == 0 {
                let volumes = vec![VolumeRequest { source: "never-registered".into(), ..VolumeRequest::default() }];
                scene.job("waiting", JobKind::Service, Group { count: 1, volumes, ..Group::default() });
            }
            let mut collected = Vec::new();
            for (job, node, (desired, client, seconds_ago, is_collected)) in instances.into_iter().chain(holders) {
                let id = scene.place(job, node);
                scene.set(&id, desired, client, seconds_ago);
                collected.extend(is_collected.then_some(id));
            }
            let doomed = scene.0.jobs.keys().nth(usize::from(stopped % 32)).cloned();
            doomed.into_iter().for_each(|job| scene.job_mut(&job.id).stopped = true);

            let truth = scene.0.clone();
            let mut memory = seen_ago.map(|seconds| scene.look(&Memory::default(), seconds + 1).1).unwrap_or_default();
            collected.iter().for_each(|id| scene.collect(id));
            if let Some(seconds) = seen_ago {
                memory = scene.look(&memory, seconds).1;
            }
            gap.into_iter().for_each(|gap| hide(&mut scene.0, gap));
            Generated { truth, scene, memory, collected, just_vanished: seen_ago == Some(10) }
        },
    )
}

fn hide(facts: &mut Facts, what: usize) {
    use Source::*;
    let scope = [Nodes, Jobs, Allocations, Evaluations, Plugins, Volumes].get(what).copied().map(Scope::List);
    let scope = scope.unwrap_or(if what == 6 {
        Scope::Namespace("default".into())
    } else {
        Scope::Object(Ref::volume(&key("web")))
    });
    match scope {
        Scope::List(Nodes) => facts.nodes.clear(),
        Scope::List(Jobs) => facts.jobs.clear(),
        Scope::List(Allocations) | Scope::Namespace(_) => facts.allocations.clear(),
        Scope::List(Evaluations) => facts.evaluations.clear(),
        Scope::List(Plugins) => facts.plugins.clear(),
        Scope::List(Volumes) => facts.volumes.clear(),
        _ => Arc::make_mut(facts.volumes.get_mut(&key("web")).unwrap()).claims = None,
    }
    facts.gaps.push(Gap { scope, reason: "forbidden".into() });
}

pub fn for_each_cluster(cases: u32, test: impl Fn(Generated)) {
    let config = Config { cases, rng_seed: RngSeed::Fixed(4680), failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&cluster(), |cluster| {
        test(cluster);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}
