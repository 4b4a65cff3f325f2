//! Nodes are ruled out as the scheduler rules them out. The check that leaves none is the obstacle.

use std::collections::BTreeSet;

use super::obstacle::Obstacle;
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Remedy};
use crate::facts::{Bug, Group, Job, Node, Role, Topology};
use crate::names::Ref;
use crate::state::{PluginReport, VolumeReport};
use crate::text::Sentence;

const MOST_NODES: usize = 5;

/// The last that the node said, even if it has gone since.
fn topology_of<'a: 'n, 'n>(
    context: &Context<'a>,
    plugin: &PluginReport,
    node: &'n Node,
) -> Option<&'n Topology> {
    let id = (&plugin.this).into();
    let listed = context
        .index
        .facts
        .plugins
        .get(&id)
        .and_then(|it| it.detail.as_ref()?.nodes.get(&node.id));
    listed
        .or(node.fingerprints.get(&id).map(AsRef::as_ref))
        .map(|it| &it.topology)
}

pub fn obstacle<'a>(
    context: &'a Context,
    job: &Job,
    group: &Group,
    volumes: &[&VolumeReport],
) -> Option<Obstacle<'a>> {
    let (facts, this) = (context.index.facts, Ref::job(&job.key));
    let admitted = facts
        .nodes
        .values()
        .map(AsRef::as_ref)
        .filter(|node| facts.admits(job, group, node, None) != Some(false));
    let (mut open, mut closed): (Vec<&Node>, Vec<_>) = admitted.partition(|node| node.takes_work());
    for (position, volume) in volumes.iter().enumerate() {
        let plugin = context.plugin_of(volume)?;
        let reaches = |node: &&Node| {
            topology_of(context, plugin, node).map_or(volume.spec().topologies.is_empty(), |it| {
                facts.cluster.reaches(it, volume.spec())
            })
        };
        closed.retain(|node| {
            reaches(node)
                && (plugin.nodes.serves(&node.to_ref())
                    || !node.is_ready() && plugin.nodes.on(&node.to_ref()).next().is_some())
                || gets_its_plugin_back(context, plugin, node)
                    && (reaches(node) || has_had(context, job, volume, node))
        });
        let served: Vec<_> = open
            .iter()
            .copied()
            .filter(|node| plugin.nodes.serves(&node.to_ref()))
            .collect();
        let reaching: Vec<_> = served.iter().copied().filter(reaches).collect();
        let limit = |node: &Node| {
            context
                .earlier(&[Code::AttachLimit], &node.to_ref())
                .filter(|it| it.severity != Severity::Info && it.related.contains(&plugin.this))
        };
        let left: Vec<_> = reaching
            .iter()
            .copied()
            .filter(|node| limit(node).is_none())
            .collect();
        if let Some(full) = reaching.first().filter(|_| left.is_empty()) {
            return Some(Obstacle::of_plugin(
                say!(
                    "every node that could mount {} is at its limit of volumes",
                    &volume.this
                ),
                limit(full),
            ));
        }
        if left.is_empty() {
            let is_sick = |node: &&Node| {
                reaches(node) && plugin.nodes.on(&node.to_ref()).any(|it| it.expected)
            };
            return Some(match () {
                () if !closed.is_empty() => only_closed(context, volume, &closed),
                () if served.is_empty() || open.iter().any(is_sick) => {
                    no_instance(context, &this, volume, plugin, open.is_empty())
                }
                () => out_of_reach(
                    context,
                    &this,
                    volume,
                    plugin,
                    &served,
                    &volumes[..position],
                ),
            });
        }
        open = left;
    }
    None
}

/// A drain has stopped the plugin there, and its system job would start it again.
fn gets_its_plugin_back(context: &Context, plugin: &PluginReport, node: &Node) -> bool {
    let facts = context.index.facts;
    let would_run = |job: &Job, group: &Group| {
        group
            .plugins
            .iter()
            .any(|task| plugin.this == task.plugin && task.serves.covers(Role::Node))
            && facts.admits(job, group, node, None) != Some(false)
    };
    let mut jobs = plugin
        .jobs
        .iter()
        .filter_map(|job| facts.jobs.get(&job.key()));
    node.is_ready()
        && jobs.any(|job| {
            job.kind.runs_per_node()
                && job.wants_to_run()
                && job.groups().iter().any(|it| would_run(job, it))
        })
}

/// A node without its plugin may no longer tell its topology. Having mounted the volume shows that it reaches it.
fn has_had(context: &Context, job: &Job, volume: &VolumeReport, node: &Node) -> bool {
    let mut there = context
        .index
        .allocations_of(&job.key)
        .iter()
        .filter(|it| it.node == node.id && it.got_its_volumes());
    there.any(|alloc| alloc.volumes().any(|(key, _)| key == volume.spec().key))
}

fn only_closed<'a>(context: &'a Context, volume: &VolumeReport, closed: &[&Node]) -> Obstacle<'a> {
    let nodes: Vec<_> = closed.iter().map(|node| node.to_ref()).collect();
    let reason = say!(
        "volume {} can be mounted only on {}, where Nomad places nothing now",
        &volume.this,
        Sentence::list(Ref::by_name(&nodes))
    );
    let evidence = closed.iter().take(MOST_NODES).map(|node| {
        let state = match node.is_ready() {
            true if node.is_drained() => "drained".into(),
            true => "ineligible".into(),
            false => node.status.to_string(),
        };
        Evidence::new(say!("{} is {}.", node.to_ref(), state)).drawn_from([&node.to_ref()])
    });
    let remedy = match closed
        .iter()
        .find(|node| node.is_ready())
        .map(|node| node.to_ref())
    {
        Some(node) => Remedy::action(say!("Make {} eligible.", &node), Action::EnableNode, &node),
        None => Remedy::advice("Bring one of those nodes back."),
    };
    Obstacle::of_plugin(reason, context.why_out(&nodes))
        .shown_by(evidence)
        .or_try([remedy])
}

fn no_instance<'a>(
    context: &'a Context,
    job: &Ref,
    volume: &VolumeReport,
    plugin: &PluginReport,
    fits_none: bool,
) -> Obstacle<'a> {
    if fits_none {
        let look = Remedy::nomad(
            "Check its datacenters, node pool and constraints.",
            "job status",
            job,
        );
        return Obstacle::new(
            "no eligible node meets its datacenters, node pool and constraints".into(),
            None,
        )
        .or_try([look]);
    }
    let reason = say!(
        "no node that it may run on, and that reaches volume {}, has a healthy instance of {}",
        &volume.this,
        &plugin.this
    );
    let widen = Remedy::advice(say!(
        "Let {} run on a node that {} may run on, or the other way round.",
        Sentence::list(&plugin.jobs),
        job
    ));
    Obstacle::of_plugin(
        reason,
        context.earlier(&[Code::NodePluginDown], &plugin.this),
    )
    .or_try([widen])
}

/// `served` are the nodes that the job could otherwise run on, with its `earlier` volumes.
fn out_of_reach<'a>(
    context: &Context,
    job: &Ref,
    volume: &VolumeReport,
    plugin: &PluginReport,
    served: &[&Node],
    earlier: &[&VolumeReport],
) -> Obstacle<'a> {
    let show = |topology: &Topology| {
        format!(
            "[{}]",
            topology
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect::<Vec<_>>()
                .join(", ")
        )
    };
    let offered: BTreeSet<_> = served
        .iter()
        .filter_map(|node| topology_of(context, plugin, node))
        .collect();
    let wanted = &volume.spec().topologies;
    let evidence = [
        Evidence::new(say!(
            "Volume {} has {}.",
            &volume.this,
            Sentence::list(wanted.iter().map(show))
        ))
        .drawn_from([&volume.this]),
        Evidence::new(say!(
            "The nodes that {} may run on have {}.",
            job,
            Sentence::list(offered.iter().copied().map(show))
        ))
        .drawn_from([&plugin.this]),
    ];
    let is_reached = plugin.nodes.serving().any(|it| {
        context
            .index
            .facts
            .cluster
            .reaches(&it.topology, volume.spec())
    });
    let differing = |(a, b): (&Topology, &Topology)| {
        a.keys()
            .chain(b.keys())
            .filter(|key| a.get(*key) != b.get(*key))
            .cloned()
            .collect::<BTreeSet<_>>()
    };
    let keys = wanted
        .iter()
        .flat_map(|a| offered.iter().map(move |b| (a, *b)))
        .map(differing)
        .min_by_key(BTreeSet::len)
        .unwrap_or_default();
    let keys = Sentence::detail_of(&volume.this, Sentence::list(&keys).text());
    if !is_reached {
        let has_extra_keys = offered.iter().any(|node| {
            wanted
                .iter()
                .any(|it| it.iter().all(|(key, value)| node.get(key) == Some(value)))
        });
        return in_no_topology(volume, keys, has_extra_keys).shown_by(evidence);
    }
    let (reason, remedy) = match earlier.iter().find(|it| !it.spec().topologies.is_empty()) {
        Some(other) => (
            say!(
                "no node that it may run on reaches both {} and {}; they differ in {}",
                &other.this,
                &volume.this,
                keys
            ),
            Remedy::advice("Use volumes of one zone, or split the group."),
        ),
        None => {
            let [here, there] = [
                (&volume.this, wanted.iter().collect::<Vec<_>>()),
                (&plugin.this, offered.into_iter().collect()),
            ]
            .map(|(owner, all)| {
                Sentence::detail_of(owner, Sentence::list(all.into_iter().map(show)).text())
            });
            (
                say!(
                    "volume {} is in {}, and the job may run only in {}",
                    &volume.this,
                    here,
                    there
                ),
                Remedy::with_file(
                    say!(
                        "Change the datacenters or constraints of {}, so that it may run where the volume is.",
                        job
                    ),
                    "job run",
                    job,
                ),
            )
        }
    };
    Obstacle::of_plugin(reason, None)
        .shown_by(evidence)
        .or_try([remedy])
}

/// `has_extra_keys` is whether a node has all of the volume's topology, and more.
fn in_no_topology<'a>(volume: &VolumeReport, keys: Sentence, has_extra_keys: bool) -> Obstacle<'a> {
    let (this, fixed_in) = (&volume.this, Bug::WantsExactTopology.fixed_in());
    let (reason, first) = if has_extra_keys {
        let text = "the nodes have a topology key that volume {} lacks, {}, and Nomad before {} wants an exact match";
        let cure = say!(
            "Upgrade Nomad to {} or later, or go back to the version of the driver without that key.",
            &fixed_in
        );
        (say!(text, this, keys, &fixed_in), cure)
    } else {
        let cure = "Run the node plugin where the volume is. If a new version of the driver changed its keys, go back to the old one.";
        (
            say!(
                "no node has the topology of volume {}; they differ in {}",
                this,
                keys
            ),
            cure.into(),
        )
    };
    let deregister = "Or give the volume the nodes' topology. Nomad refuses that for a volume that it has, so deregister it first.";
    let register = "Then register it from its file, with that topology as the required one, its external_id and its secrets.";
    Obstacle::of_plugin(reason, None).or_try([
        Remedy::advice(first),
        Remedy::nomad(deregister, "volume deregister", this),
        Remedy::with_file(register, "volume register", this),
    ])
}
