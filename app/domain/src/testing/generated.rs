//! Random small clusters for property tests. csiwatch may have seen each once, before Nomad
//! collected some of its allocations.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use strum::IntoEnumIterator;

use super::snapshots::{Snapshots, on_snapshot, take_snapshot};
use crate::action::Action;
use crate::testing::*;

pub const NODES: [&str; 3] = ["n0", "n1", "n2"];
pub const CONSUMERS: [&str; 5] = ["db", "covert-web", "odd/id", "db-twin", "covert-twin"];
pub const PLUGIN_JOBS: [&str; 4] = ["nodes", "covert-nodes", "controller", "monolith"];

#[derive(Clone, Debug)]
pub struct Generated {
    /// The facts before anything was collected or hidden, which say what really runs.
    pub truth: Facts,
    pub scene: Scene,
    pub memory: Memory,
    /// The IDs of the allocations that Nomad has collected.
    pub collected: Vec<String>,
    /// Allocations that still wait for their claim, or whose disk a controller has taken away.
    without_a_disk: Vec<AllocationId>,
}

#[derive(Clone, Debug)]
pub struct TrueWriter {
    pub id: AllocationId,
    pub job: Key,
    pub node: NodeId,
    /// The disk's external ID.
    pub disk: String,
    /// Nomad has it as running on a node that is in contact, or a probe sees it.
    pub is_seen_running: bool,
}

impl Generated {
    /// Who really has a disk: every allocation that got one, unless it exited or its host's probe
    /// finds it gone.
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
            let still_runs = by_probe.unwrap_or(!alloc.has_exited());
            if !still_runs {
                continue;
            }
            for (volume, _) in alloc.volumes() {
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

/// The random choices from which a cluster is built.
#[derive(Clone, Debug)]
struct Choices {
    /// For each node, its status and a number that picks its [`add_node`] quirk.
    nodes: Vec<(NodeStatus, u8)>,
    /// First the plugin's allocations, and then the consumers'.
    placements: Vec<Placement>,
    version: Option<&'static str>,
    /// When csiwatch last saw the cluster, if it ever has.
    seen_ago: Option<i64>,
    /// Its remainders decide the rarer features, such as idle twins, a stopped job and probes.
    variety: u8,
    /// What [`hide`] makes unreadable.
    gap: Option<usize>,
}

#[derive(Clone, Debug)]
struct Placement {
    job: &'static str,
    node: &'static str,
    desired: DesiredStatus,
    client: ClientStatus,
    seconds_ago: i64,
    is_collected: bool,
    lacks_claim: bool,
}

impl Choices {
    fn places(&self, job: &str) -> bool {
        self.placements.iter().any(|it| it.job == job)
    }
}

fn choices() -> impl Strategy<Value = Choices> {
    use NodeStatus::{Disconnected, Down, Ready};
    let node = (mostly(Ready, &[Down, Down, Disconnected, Ready]), 0..12u8);
    let without_claim = vec(prop::bool::weighted(0.3), 8);
    let settings = (
        select(vec![Some("1.6.3"), Some("1.11.3"), None]),
        select(vec![None, Some(10), Some(500)]),
        any::<u8>(),
        prop::option::weighted(0.15, 0..8usize),
    );
    let instances = vec(placement(&PLUGIN_JOBS), 0..4);
    let holders = vec(placement(&CONSUMERS), 0..4);
    (vec(node, 3), instances, holders, without_claim, settings).prop_map(
        |(nodes, instances, holders, without_claim, (version, seen_ago, variety, gap))| {
            let mut placements = [instances, holders].concat();
            for (placement, lacks_claim) in placements.iter_mut().zip(without_claim) {
                placement.lacks_claim = lacks_claim;
            }
            Choices {
                nodes,
                placements,
                version,
                seen_ago,
                variety,
                gap,
            }
        },
    )
}

fn placement(jobs: &'static [&'static str]) -> impl Strategy<Value = Placement> {
    let state = (
        mostly(Run, &[Stop]),
        mostly(
            Running,
            &[Pending, Complete, Failed, Lost, Lost, ClientStatus::Unknown],
        ),
        select(vec![1, 59, 70, 999, 999]),
        prop::bool::weighted(0.15),
    );
    (select(jobs), select(NODES.to_vec()), state).prop_map(
        |(job, node, (desired, client, seconds_ago, is_collected))| Placement {
            job,
            node,
            desired,
            client,
            seconds_ago,
            is_collected,
            lacks_claim: false,
        },
    )
}

fn build(choices: Choices) -> Generated {
    let mut scene = Scene::new(&NODES);
    scene.facts.cluster.version = choices.version.map(String::from);
    add_jobs(&mut scene, &choices);
    for (id, (status, quirk)) in NODES.into_iter().zip(&choices.nodes) {
        add_node(&mut scene, id, *status, *quirk, choices.variety);
    }

    let mut collected = Vec::new();
    let mut released = Vec::new();
    let mut without_a_disk = Vec::new();
    for placement in &choices.placements {
        let id = place(&mut scene, placement);
        if placement.lacks_claim && placement.client == Pending {
            without_a_disk.push(id.as_str().into());
            scene.release(&id);
        } else if placement.lacks_claim && (choices.seen_ago.is_some() || !placement.is_collected) {
            // An allocation that was released, collected and never seen would leave no trace at
            // all.
            released.push(id.clone());
        }
        if placement.is_collected {
            collected.push(id);
        }
    }
    let stopped_job = scene
        .facts
        .jobs
        .keys()
        .nth(usize::from(choices.variety % 32));
    if let Some(job) = stopped_job.cloned() {
        scene.stop_job(&job.id);
    }
    let controllers = &mut scene.plugin().detail.as_mut().unwrap().controllers;
    for controller in controllers.values_mut() {
        controller.driver.grows_disks = true;
        controller.driver.creates_disks = true;
        controller.driver.takes_snapshots = true;
        controller.driver.lists_snapshots = true;
    }
    scene.facts.disks.snapshots = Snapshots::default()
        .own("ext-db", "of-db", 500, true)
        .catalog();
    let truth = scene.facts.clone();
    add_probes(&mut scene, choices.variety, &without_a_disk);

    let mut memory = Memory::default();
    if let Some(seconds) = choices.seen_ago {
        memory = scene.look(&memory, seconds + 1).1;
    }
    for id in &released {
        let alloc = scene.release(id).alloc(id);
        let is_given_up =
            !alloc.is_wanted() || alloc.client.is_terminal() || collected.contains(id);
        if is_given_up && scene.facts.detaches(&PLUGIN.into()) == Some(true) {
            without_a_disk.push(id.as_str().into());
        }
    }
    for id in &collected {
        scene.collect(id);
    }
    if let Some(seconds) = choices.seen_ago {
        memory = scene.look(&memory, seconds).1;
    }
    if let Some(gap) = choices.gap {
        hide(&mut scene, gap);
    }
    Generated {
        truth,
        scene,
        memory,
        collected,
        without_a_disk,
    }
}

fn add_jobs(scene: &mut Scene, choices: &Choices) {
    let kinds = [
        (JobKind::System, Serves::Node),
        (JobKind::System, Serves::Node),
        (JobKind::Service, Serves::Controller),
        (JobKind::System, Serves::Monolith),
    ];
    for (id, (kind, serves)) in PLUGIN_JOBS.into_iter().zip(kinds) {
        if id == "nodes" || choices.places(id) {
            scene.plugin_job(id, kind, serves);
        }
    }
    scene
        .consumer("db", AccessMode::SingleNodeWriter)
        .consumer("covert-web", AccessMode::MultiNodeMultiWriter)
        .consumer("odd/id", AccessMode::SingleNodeWriter);
    // A twin of `db` exists whenever it has a holder, and sometimes without one.
    for id in ["db-twin", "covert-twin"] {
        if choices.places(id) || choices.variety % 8 == 3 {
            scene.twin(id);
        }
    }
    if choices.variety.is_multiple_of(4) {
        scene.job_asking_for("unplaced-job", "never-registered");
    }
}

/// With quirk 0 the node lacks the plugin, with 1 it is draining, with 2 it is drained, and with 3
/// an unmount has failed on it. Up to 2 it is also ineligible.
fn add_node(scene: &mut Scene, id: &str, status: NodeStatus, quirk: u8, variety: u8) {
    if quirk != 0 {
        scene.place("nodes", id);
    }
    scene.node(id).status = status;
    let volume = if variety.is_multiple_of(2) {
        "db"
    } else {
        "covert-web"
    };
    match quirk {
        0 => scene.make_ineligible(id),
        1 => scene.drain(id, Drain::default()),
        2 => scene.drained(id, 100),
        3 => scene
            .unmount(id, volume, 300)
            .unmount(id, &format!("{volume}: node-words"), 200),
        _ => scene,
    };
}

/// Returns the allocation's ID.
fn place(scene: &mut Scene, placement: &Placement) -> String {
    let Placement {
        job,
        client,
        seconds_ago,
        ..
    } = *placement;
    let id = scene.place(job, placement.node);
    scene.set(&id, placement.desired, client, seconds_ago);
    if client != Pending && CONSUMERS.contains(&job) {
        scene.event(&id, "Started", 8_000);
    }
    if client == Failed {
        let event = format!("Driver Failure: task-words of {job}");
        scene.event(&id, &event, seconds_ago);
    }
    id
}

/// Gives some nodes a probe. In half of the clusters, the probes see that the tasks which Nomad has
/// lost still run.
fn add_probes(scene: &mut Scene, variety: u8, without_a_disk: &[AllocationId]) {
    let mut on_hosts = scene.clone();
    for alloc in scene.facts.allocations.values() {
        if alloc.client == Lost && variety.is_multiple_of(2) {
            on_hosts.alloc(alloc.id.as_str()).client = Running;
        }
    }
    on_hosts
        .facts
        .allocations
        .retain(|id, _| !without_a_disk.contains(id));
    for (node, one_in) in NODES.into_iter().zip([3, 5, 7]) {
        if variety % one_in == 1 {
            on_hosts.probe(node, 0);
        }
    }
    scene.facts.disks.hosts = on_hosts.facts.disks.hosts;
}

/// Makes one thing unreadable: one of the six lists, both namespaces, or the claims of one volume.
fn hide(scene: &mut Scene, what: usize) {
    match Source::iter().filter(|it| !it.is_optional()).nth(what) {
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

/// Every action on every object that a cluster can have, and the restore of a volume that is the
/// disk of `db`.
pub fn intents(cluster: &Generated) -> Vec<Intent> {
    let jobs = CONSUMERS.into_iter().chain(PLUGIN_JOBS).flat_map(|id| {
        [
            Intent::new(Action::StopJob, job(id)),
            Intent::new(Action::PurgeJob, job(id)),
            Intent::new(Action::EvaluateJob, job(id)),
        ]
    });
    let volumes = CONSUMERS.into_iter().flat_map(|id| {
        [
            detach(id),
            grow(id, "2GiB"),
            take_snapshot(id, Some(1)),
            on_snapshot(Action::RestoreSnapshot, id, "of-db"),
            on_snapshot(Action::DeleteSnapshot, id, "of-db"),
            Intent::new(Action::ForceDeregisterVolume, volume(id)),
            Intent::new(Action::ConfirmStopped, volume(id)),
        ]
    });
    let nodes = NODES
        .into_iter()
        .flat_map(|id| [drain(id), enable(id, true)]);
    let spec = VolumeSpec {
        key: key("db-as-it-was"),
        ..cluster.truth.volumes[&key("db")].spec.clone()
    };
    let allocations = cluster
        .truth
        .allocations
        .values()
        .map(|it| Intent::new(Action::ReplaceAllocation, it.to_ref()));
    jobs.chain(allocations)
        .chain(volumes)
        .chain(nodes)
        .chain([restore(saved(spec))])
        .collect()
}

pub fn for_each_cluster(cases: u32, test: impl Fn(Generated)) {
    for_each(cases, choices().prop_map(build), test);
}

/// Tests that many random values, which are the same in each run. `PROPTEST_CASES=2560` tries ten
/// times as many.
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
