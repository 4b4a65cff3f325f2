//! `writer-unfenced`: advice for a job whose disk Nomad would give to another node if its own node were cut off, while no
//! controller would take the disk from the first.

use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::{Cluster, Constraint, Group, Job, OnDisconnect, Source, Topology};
use crate::names::{Key, Ref};
use crate::state::VolumeReport;
use crate::table::HashMap;
use crate::text::{Sentence, span};

pub const RULE: Rule = Rule {
    code: Code::WriterUnfenced,
    title: "{} could get two writers",
    needs: &[Source::Volumes, Source::Plugins, Source::Jobs],
    caused_by: &[],
    impact: None,
    flags: &[Flag::Advice, Flag::NeedsJobSpecs],
    check,
};

/// For a plugin and a volume's topologies, whether two nodes reach such a volume. Many volumes share one answer.
type ReachCache<'a> = HashMap<(&'a Ref, &'a [Topology]), bool>;

fn check(context: &Context) -> Vec<Finding> {
    let mut cache = ReachCache::default();
    // A system job's allocation is never replaced on another node.
    context
        .index
        .facts
        .jobs
        .values()
        .filter(|job| job.wants_to_run() && !job.kind.runs_per_node())
        .filter_map(|job| first_exposed_group(context, job, &mut cache))
        .collect()
}

fn first_exposed_group<'a>(
    context: &Context<'a>,
    job: &Job,
    cache: &mut ReachCache<'a>,
) -> Option<Finding> {
    for group in job.groups() {
        let Some(policy) = group.on_disconnect else {
            continue;
        };
        if is_fenced(policy, &context.index.facts.cluster) || is_pinned(group) {
            continue;
        }
        let mut exposed = written_volumes(context, job, group);
        exposed.retain(|volume| {
            volume.disk.one_writer
                && stays_attached(context, volume)
                && can_move(context, volume, cache)
        });
        if !exposed.is_empty() {
            return Some(finding(context, job, group, policy, &exposed));
        }
    }
    None
}

/// Whether the job keeps Nomad from replacing an allocation that is cut off. Before Nomad 1.7.2, a long wait is the most
/// that a job can ask for.
fn is_fenced(policy: OnDisconnect, cluster: &Cluster) -> bool {
    policy.waits_for_ever || (cluster.is_before([1, 7, 2]) && policy.lost_after.is_positive())
}

/// Whether a constraint keeps the group on one node.
fn is_pinned(group: &Group) -> bool {
    let names_one_node = |it: &Constraint| {
        it.attribute.contains(".unique.") && ["=", "==", "is"].contains(&&*it.operator)
    };
    group.constraints.iter().any(names_one_node)
}

fn written_volumes<'a>(context: &Context<'a>, job: &Job, group: &Group) -> Vec<&'a VolumeReport> {
    group
        .volumes
        .iter()
        .filter(|request| !request.read_only)
        .flat_map(|request| request.ids(group.count))
        .map(|id| Ref::volume(&Key::new(&job.key.namespace, id)))
        .filter_map(|volume| context.state.volumes.get(&volume))
        .collect()
}

fn stays_attached(context: &Context, volume: &VolumeReport) -> bool {
    context
        .plugin_of(volume)
        .is_some_and(|plugin| plugin.detaches == Some(false))
}

/// Whether the volume's topology lets a second node mount it.
fn can_move<'a>(context: &Context, volume: &'a VolumeReport, cache: &mut ReachCache<'a>) -> bool {
    let topologies = &volume.spec().topologies;
    if topologies.is_empty() {
        return true;
    }
    let Some(plugin) = context.plugin_of(volume) else {
        return false;
    };
    let cluster = &context.index.facts.cluster;
    *cache
        .entry((&volume.plugin, topologies))
        .or_insert_with(|| {
            let reaching = plugin
                .nodes
                .serving()
                .filter(|it| cluster.reaches(&it.topology, volume.spec()));
            reaching.take(2).count() == 2
        })
}

/// `exposed` has at least one volume.
fn finding(
    context: &Context,
    job: &Job,
    group: &Group,
    policy: OnDisconnect,
    exposed: &[&VolumeReport],
) -> Finding {
    let this = Ref::job(&job.key);
    let since = context.since(RULE.code, &this, job.submitted_at);
    let volumes: Vec<_> = exposed.iter().map(|volume| &volume.this).collect();
    let noun = if volumes.len() == 1 {
        "volume"
    } else {
        "volumes"
    };
    let text = "If the node of job {} is cut off, Nomad can give {} {} to another node while the first still writes.";
    let summary = say!(text, &this, noun, Sentence::list(volumes.clone()));
    let when = if policy.lost_after.is_zero() {
        "at once".into()
    } else {
        format!("after {}", span(policy.lost_after))
    };
    let evidence = [
        say!(
            "No controller of {} detaches a disk from a lost node.",
            &exposed[0].plugin
        ),
        say!(
            "Group {} gives up an allocation on such a node {}.",
            &group.name,
            when
        ),
    ];
    let (snippet, cost) = fence(&context.index.facts.cluster);
    let text = say!("Add this to group {}. {}", &group.name, cost);
    RULE.finding(Severity::Info, &this, since, summary)
        .related(volumes)
        .evidence(evidence.map(Evidence::new))
        .remedies([Remedy::advice(text).with_snippet(snippet)])
}

/// The lines of a job spec that prevent a second writer on this version of Nomad, and what they cost.
fn fence(cluster: &Cluster) -> (&'static str, &'static str) {
    const BY_HAND: &str = "The cost: when its node dies, the job stays down until the node returns, or until you \
        power the node off and stop the allocation by hand.";
    const FOR_A_WHILE: &str = "The cost: when its node dies, the job stays down until the node returns, or until you \
        power the node off and stop the allocation by hand. After 30 days Nomad gives the disk away all the same.";
    if cluster.version.is_none() || !cluster.is_before([1, 8, 0]) {
        (
            "disconnect {\n  lost_after = \"1h\"\n  replace    = false\n}",
            BY_HAND,
        )
    } else if !cluster.is_before([1, 7, 2]) {
        ("prevent_reschedule_on_lost = true", BY_HAND)
    } else {
        ("max_client_disconnect = \"720h\"", FOR_A_WHILE)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    fn policy(scene: &mut Scene) -> &mut OnDisconnect {
        scene.group("db").on_disconnect.get_or_insert_default()
    }

    #[test]
    fn it_is_advice_for_a_writer_that_nomad_would_move_with_its_disk_attached() {
        let hour = jiff::SignedDuration::from_hours(1);
        let constrain = |attribute: &str, operator: &str| {
            vec![Constraint {
                attribute: attribute.into(),
                operator: operator.into(),
                value: "n0".into(),
            }]
        };
        let zoned = |s: &mut Scene, nodes: &[&str]| {
            s.volume("db").spec.topologies = vec![topology("zone=a")];
            nodes
                .iter()
                .for_each(|node| s.fingerprint(Role::Node, node).topology = topology("zone=a"));
        };
        cases!(s = Scene::usual().with(|s| _ = policy(s)), s.findings(Code::WriterUnfenced);
            "by default": () => "info db | on such a node at once | replace    = false",
            "1.8.0": s.version("1.8.0") => "info db | replace    = false",
            "1.7.2": s.version("1.7.2") => "info db | prevent_reschedule_on_lost",
            "1.7.1": s.version("1.7.1") => "info db | max_client_disconnect | After 30 days",
            "an unknown version": s.facts.cluster.version = None => "info db | replace    = false",
            "a long wait": policy(s.version("1.7.2")).lost_after = hour => "info db | after 60 min",
            "all that 1.7.1 can do": policy(s.version("1.7.1")).lost_after = hour => "",
            "fenced": policy(&mut s).waits_for_ever = true => "",
            "pinned": s.group("db").constraints = constrain("${node.unique.name}", "=") => "",
            "kept off a node": s.group("db").constraints = constrain("${node.unique.name}", "!=") => "info db",
            "kept to a class": s.group("db").constraints = constrain("${node.class}", "=") => "info db",
            "one node can mount it": zoned(&mut s, &["n0"]) => "",
            "two can": zoned(&mut s, &["n0", "n1"]) => "info db",
            "a reader": s.group("db").volumes[0].read_only = true => "",
            "many writers": s.share("db") => "",
            "a system job": s.set_job_kind("db", JobKind::System) => "",
            "stopped": s.stop_job("db") => "",
            "a controller detaches":
                s.plugin_job("controller", JobKind::Service, Serves::Controller).and_place("controller", "n1")
                => "",
        );
    }
}
