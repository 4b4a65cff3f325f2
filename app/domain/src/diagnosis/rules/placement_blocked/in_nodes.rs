//! Rules nodes out in the same way as Nomad's scheduler. The check that leaves no node is the obstacle.

use std::collections::BTreeSet;

use super::obstacle::Obstacle;
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rules::shared::node_down_cause;
use crate::facts::{Bug, Facts, Group, Job, Node, Role, Topology};
use crate::names::Ref;
use crate::state::{PluginReport, VolumeReport};
use crate::text::Sentence;

const MOST_NODES: usize = 5;

/// `volumes` are those that one allocation of the group must mount together.
pub fn obstacle<'a>(
    context: &'a Context,
    job: &Job,
    group: &Group,
    volumes: &[&VolumeReport],
) -> Option<Obstacle<'a>> {
    let facts = context.index.facts;
    let admitted = facts
        .nodes
        .values()
        .map(AsRef::as_ref)
        .filter(|node| facts.admits(job, group, node, None) != Some(false));
    // Nomad places work on the open nodes. The closed ones are down, drained or ineligible.
    let (mut open, mut closed): (Vec<&Node>, Vec<_>) = admitted.partition(|node| node.takes_work());
    for (position, volume) in volumes.iter().enumerate() {
        let plugin = context.plugin_of(volume)?;
        closed.retain(|node| could_mount_if_open(context, job, volume, plugin, node));
        let mut served = open.clone();
        served.retain(|node| plugin.nodes.serves(&node.to_ref()));
        let mut reaching = served.clone();
        reaching.retain(|node| reaches(context, volume, plugin, node));

        if reaching.is_empty() {
            if !closed.is_empty() {
                return Some(only_closed_nodes(context, volume, &closed));
            }
            let job = Ref::job(&job.key);
            if open.is_empty() {
                return Some(no_eligible_node(&job));
            }
            let lacks_its_instance = |node: &&Node| {
                reaches(context, volume, plugin, node)
                    && plugin.nodes.on(&node.to_ref()).any(|it| it.expected)
            };
            if served.is_empty() || open.iter().any(lacks_its_instance) {
                return Some(no_instance(context, &job, volume, plugin));
            }
            let earlier = &volumes[..position];
            return Some(out_of_reach(
                context, &job, volume, plugin, &served, earlier,
            ));
        }

        open = reaching.clone();
        open.retain(|node| attach_limit(context, plugin, node).is_none());
        if open.is_empty() {
            let text = "every node that could mount {} is at its limit of volumes";
            let cause = attach_limit(context, plugin, reaching[0]);
            return Some(Obstacle::of_plugin(say!(text, &volume.this), cause));
        }
    }
    None
}

/// The obstacle of a job's file whose allocations each have a node, but must not share one. In a job that has been
/// submitted, the first allocations rule their nodes out for the rest.
pub fn too_few_hosts<'a>(context: &Context, job: &Job, group: &Group) -> Option<Obstacle<'a>> {
    let facts = context.index.facts;
    facts.submission_of(&job.key)?;
    let is_spread = group
        .constraints
        .iter()
        .any(|it| it.operator == "distinct_hosts" && it.value != "false");
    if !is_spread || job.kind.runs_per_node() {
        return None;
    }
    let own = context.index.allocations_of(&job.key).iter();
    let placed = own
        .filter(|it| it.is_placed() && it.group_name == group.name)
        .count();
    let free = facts
        .nodes
        .values()
        .filter(|node| can_take_one(facts, job, group, node));
    if placed + free.count() >= group.count {
        return None;
    }
    let text = "group {} wants {} distinct hosts, and fewer nodes can mount its volumes";
    let advice =
        Remedy::advice("Lower its count, or run the plugin on more nodes that it may run on.");
    Some(
        Obstacle::of_plugin(say!(text, &group.name, group.count.to_string()), None)
            .fallback_remedies([advice]),
    )
}

/// As [`too_few_hosts`], for a job's file that allows only so many allocations for each value of a node's attribute.
pub fn too_few_values<'a>(context: &Context, job: &Job, group: &Group) -> Option<Obstacle<'a>> {
    let facts = context.index.facts;
    facts.submission_of(&job.key)?;
    if job.kind.runs_per_node() {
        return None;
    }
    let own = context.index.allocations_of(&job.key).iter();
    let in_use: BTreeSet<_> = own
        .filter(|it| it.is_placed() && it.group_name == group.name)
        .map(|it| &it.node)
        .collect();
    for constraint in group
        .constraints
        .iter()
        .filter(|it| it.operator == "distinct_property")
    {
        let mut values = BTreeSet::new();
        for node in facts.nodes.values() {
            if in_use.contains(&node.id) || can_take_one(facts, job, group, node) {
                let attributes = facts.attributes.get(&node.id);
                values.extend(attributes.and_then(|it| it.get(&constraint.attribute)));
            }
        }
        let for_each_value: usize = constraint.value.parse().unwrap_or(1);
        if values.len().saturating_mul(for_each_value) < group.count {
            let text = "the nodes that can mount the volumes of group {} have too few distinct values of {} for its count";
            let advice =
                Remedy::advice("Lower its count, or allow more allocations for each value.");
            let reason = say!(text, &group.name, &constraint.attribute);
            return Some(Obstacle::of_plugin(reason, None).fallback_remedies([advice]));
        }
    }
    None
}

fn can_take_one(facts: &Facts, job: &Job, group: &Group, node: &Node) -> bool {
    node.takes_work()
        && facts.admits(job, group, node, None) != Some(false)
        && (0..group.count).any(|index| facts.can_mount_all(node, job, group, index))
}

/// The topology that the node plugin last reported, even if its instance has gone since.
fn topology_of<'a: 'n, 'n>(
    context: &Context<'a>,
    plugin: &PluginReport,
    node: &'n Node,
) -> Option<&'n Topology> {
    if let Some(detail) = context.plugin_detail(&plugin.this)
        && let Some(fingerprint) = detail.nodes.get(&node.id)
    {
        return Some(&fingerprint.topology);
    }
    Some(&node.fingerprints.get(&(&plugin.this).into())?.topology)
}

/// Whether the volume's topology lets the node mount it.
fn reaches(context: &Context, volume: &VolumeReport, plugin: &PluginReport, node: &Node) -> bool {
    match topology_of(context, plugin, node) {
        Some(topology) => context.index.facts.cluster.reaches(topology, volume.spec()),
        None => volume.spec().topologies.is_empty(),
    }
}

/// The finding that says that the plugin can attach no more volumes to the node.
fn attach_limit<'a>(
    context: &'a Context,
    plugin: &PluginReport,
    node: &Node,
) -> Option<&'a Finding> {
    context
        .earlier_finding(&[Code::AttachLimit], &node.to_ref())
        .filter(|it| it.severity != Severity::Info && it.related.contains(&plugin.this))
}

/// Whether a closed node could mount the volume once it is back, or eligible again.
fn could_mount_if_open(
    context: &Context,
    job: &Job,
    volume: &VolumeReport,
    plugin: &PluginReport,
    node: &Node,
) -> bool {
    let this = node.to_ref();
    let went_down_with_plugin = !node.is_ready() && plugin.nodes.on(&this).next().is_some();
    if reaches(context, volume, plugin, node) {
        plugin.nodes.serves(&this)
            || went_down_with_plugin
            || would_get_its_plugin_back(context, plugin, node)
    } else {
        // A node without its plugin may no longer report a topology. If it has mounted the volume before, it reaches it.
        would_get_its_plugin_back(context, plugin, node) && has_mounted(context, job, volume, node)
    }
}

/// Whether a system job would start the node plugin there again, after a drain has stopped it.
fn would_get_its_plugin_back(context: &Context, plugin: &PluginReport, node: &Node) -> bool {
    if !node.is_ready() {
        return false;
    }
    for job in plugin.jobs.iter().filter_map(|job| context.job_facts(job)) {
        if !job.kind.runs_per_node() || !job.wants_to_run() {
            continue;
        }
        for group in job.groups() {
            let runs_node_plugin = group
                .plugins
                .iter()
                .any(|task| plugin.this == task.plugin && task.serves.covers(Role::Node));
            if runs_node_plugin && context.index.facts.admits(job, group, node, None) != Some(false)
            {
                return true;
            }
        }
    }
    false
}

fn has_mounted(context: &Context, job: &Job, volume: &VolumeReport, node: &Node) -> bool {
    let mut there = context
        .index
        .allocations_of(&job.key)
        .iter()
        .filter(|it| it.node == node.id && it.got_its_volumes());
    there.any(|alloc| alloc.volumes().any(|(key, _)| key == volume.spec().key))
}

fn only_closed_nodes<'a>(
    context: &'a Context,
    volume: &VolumeReport,
    closed: &[&Node],
) -> Obstacle<'a> {
    let nodes: Vec<_> = closed.iter().map(|node| node.to_ref()).collect();
    let text = "volume {} can be mounted only on {}, where Nomad places nothing now";
    let reason = say!(text, &volume.this, Sentence::list(Ref::by_name(&nodes)));
    let evidence = closed.iter().take(MOST_NODES).map(|node| why_closed(node));
    let remedy = match closed.iter().find(|node| node.is_ready()) {
        Some(node) => {
            let node = node.to_ref();
            Remedy::action(say!("Make {} eligible.", &node), Action::EnableNode, &node)
        }
        None => Remedy::advice("Bring one of those nodes back."),
    };
    Obstacle::of_plugin(reason, node_down_cause(context, &nodes))
        .evidence(evidence)
        .fallback_remedies([remedy])
}

fn why_closed(node: &Node) -> Evidence {
    let state = if !node.is_ready() {
        node.status.to_string()
    } else if node.is_drained() {
        "drained".into()
    } else {
        "ineligible".into()
    };
    Evidence::new(say!("{} is {}.", node.to_ref(), state)).sourced_from([&node.to_ref()])
}

fn no_eligible_node<'a>(job: &Ref) -> Obstacle<'a> {
    let reason = "no eligible node meets its datacenters, node pool and constraints";
    let text = "Check its datacenters, node pool and constraints.";
    Obstacle::new(reason.into(), None).fallback_remedies([Remedy::nomad(text, "job status", job)])
}

fn no_instance<'a>(
    context: &'a Context,
    job: &Ref,
    volume: &VolumeReport,
    plugin: &PluginReport,
) -> Obstacle<'a> {
    let text =
        "no node that it may run on, and that reaches volume {}, has a healthy instance of {}";
    let reason = say!(text, &volume.this, &plugin.this);
    let text = "Let {} run on a node that {} may run on, or the other way round.";
    let widen = Remedy::advice(say!(text, Sentence::list(&plugin.jobs), job));
    let cause = context.earlier_finding(&[Code::NodePluginDown], &plugin.this);
    Obstacle::of_plugin(reason, cause).fallback_remedies([widen])
}

/// The obstacle when no node has the volume's topology. `served` are the nodes that the job could otherwise run on, with
/// its `earlier` volumes.
fn out_of_reach<'a>(
    context: &Context,
    job: &Ref,
    volume: &VolumeReport,
    plugin: &PluginReport,
    served: &[&Node],
    earlier: &[&VolumeReport],
) -> Obstacle<'a> {
    let this = &volume.this;
    let wanted = &volume.spec().topologies;
    let offered: BTreeSet<_> = served
        .iter()
        .filter_map(|node| topology_of(context, plugin, node))
        .collect();
    let wanted_text = Sentence::list(wanted.iter().map(describe));
    let offered_text = Sentence::list(offered.iter().copied().map(describe));
    let keys = Sentence::list(fewest_differing_keys(wanted, &offered));
    let keys = Sentence::detail_of(this, keys.text());

    let cluster = &context.index.facts.cluster;
    let is_reached_elsewhere = plugin
        .nodes
        .serving()
        .any(|it| cluster.reaches(&it.topology, volume.spec()));
    let obstacle = if !is_reached_elsewhere {
        let has_extra_keys = offered
            .iter()
            .any(|node| wanted.iter().any(|it| includes(node, it)));
        in_no_topology(this, keys, has_extra_keys)
    } else if let Some(other) = earlier.iter().find(|it| !it.spec().topologies.is_empty()) {
        let text = "no node that it may run on reaches both {} and {}; they differ in {}";
        let split = Remedy::advice("Use volumes of one zone, or split the group.");
        Obstacle::of_plugin(say!(text, &other.this, this, keys), None).fallback_remedies([split])
    } else {
        let reason = say!(
            "volume {} is in {}, and the job may run only in {}",
            this,
            Sentence::detail_of(this, wanted_text.text()),
            Sentence::detail_of(&plugin.this, offered_text.text())
        );
        let text =
            "Change the datacenters or constraints of {}, so that it may run where the volume is.";
        let widen = Remedy::nomad_on_file(say!(text, job), "job run", job);
        Obstacle::of_plugin(reason, None).fallback_remedies([widen])
    };
    let of_volume = say!("Volume {} has {}.", this, wanted_text);
    let of_nodes = say!("The nodes that {} may run on have {}.", job, offered_text);
    obstacle.evidence([
        Evidence::new(of_volume).sourced_from([this]),
        Evidence::new(of_nodes).sourced_from([&plugin.this]),
    ])
}

/// For example "[rack=1, zone=a]".
fn describe(topology: &Topology) -> String {
    let pairs: Vec<_> = topology
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    format!("[{}]", pairs.join(", "))
}

fn includes(whole: &Topology, part: &Topology) -> bool {
    part.iter()
        .all(|(key, value)| whole.get(key) == Some(value))
}

/// The keys in which the closest pair of a wanted and an offered topology differs.
fn fewest_differing_keys(wanted: &[Topology], offered: &BTreeSet<&Topology>) -> BTreeSet<String> {
    let mut differences = Vec::new();
    for a in wanted {
        for b in offered {
            let keys = a.keys().chain(b.keys());
            differences.push(
                keys.filter(|key| a.get(*key) != b.get(*key))
                    .cloned()
                    .collect(),
            );
        }
    }
    differences
        .into_iter()
        .min_by_key(BTreeSet::len)
        .unwrap_or_default()
}

/// The obstacle when no node of the whole cluster reaches the volume. `has_extra_keys` says that a node has all of the
/// volume's topology and more, which an old Nomad does not accept.
fn in_no_topology<'a>(volume: &Ref, keys: Sentence, has_extra_keys: bool) -> Obstacle<'a> {
    let (reason, advice) = if has_extra_keys {
        let fixed_in = Bug::WantsExactTopology.fixed_in();
        let reason = "the nodes have a topology key that volume {} lacks, {}, and Nomad before {} wants an exact match";
        let advice = "Upgrade Nomad to {} or later, or go back to the version of the driver without that key.";
        (
            say!(reason, volume, keys, &fixed_in),
            say!(advice, &fixed_in),
        )
    } else {
        let reason = "no node has the topology of volume {}; they differ in {}";
        let advice = "Run the node plugin where the volume is. If a new version of the driver changed its keys, go back to the old one.";
        (say!(reason, volume, keys), advice.into())
    };
    let deregister = "Or give the volume the nodes' topology. Nomad refuses that for a volume that it has, so deregister it first.";
    let register = "Then register it from its file, with that topology as the required one, its external_id and its secrets.";
    Obstacle::of_plugin(reason, None).fallback_remedies([
        Remedy::advice(advice),
        Remedy::nomad(deregister, "volume deregister", volume),
        Remedy::nomad_on_file(register, "volume register", volume),
    ])
}
