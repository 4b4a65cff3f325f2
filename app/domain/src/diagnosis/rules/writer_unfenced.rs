use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::{Cluster, Constraint, Group, Job, OnDisconnect};
use crate::names::{Key, Ref};
use crate::state::VolumeReport;
use crate::table::HashMap;
use crate::text::Sentence;
use crate::text::span;

pub fn check(context: &Context) -> Vec<Finding> {
    let mut reach = HashMap::default();
    let mut can_move = |volume: &VolumeReport| {
        let topologies = &volume.spec().topologies;
        topologies.is_empty()
            || *reach
                .entry((volume.plugin.clone(), topologies.clone()))
                .or_insert_with(|| has_two_nodes(context, volume))
    };
    // A system job's allocation is never replaced on another node.
    let jobs = context
        .index
        .facts
        .jobs
        .values()
        .filter(|job| job.wants_to_run() && !job.kind.runs_per_node());
    jobs.filter_map(|job| finding(context, job, &mut can_move))
        .collect()
}

fn has_two_nodes(context: &Context, volume: &VolumeReport) -> bool {
    let instances = context
        .plugin_of(volume)
        .into_iter()
        .flat_map(|plugin| plugin.nodes.serving());
    instances
        .filter(|it| {
            context
                .index
                .facts
                .cluster
                .reaches(&it.topology, volume.spec())
        })
        .nth(1)
        .is_some()
}

fn finding(
    context: &Context,
    job: &Job,
    can_move: &mut impl FnMut(&VolumeReport) -> bool,
) -> Option<Finding> {
    let cluster = &context.index.facts.cluster;
    let (group, policy, exposed) = job.groups().iter().find_map(|group| {
        let policy = group
            .on_disconnect
            .filter(|policy| !is_fenced(*policy, cluster) && !is_pinned(group))?;
        let written = group
            .volumes
            .iter()
            .filter(|request| !request.read_only)
            .flat_map(|it| it.ids(group.count));
        let volumes = written.filter_map(|id| {
            context
                .state
                .volumes
                .get(&Ref::volume(&Key::new(&job.key.namespace, id)))
        });
        let stays_attached = |it: &VolumeReport| {
            context
                .plugin_of(it)
                .is_some_and(|it| it.detaches == Some(false))
        };
        let exposed: Vec<_> = volumes
            .filter(|it| it.disk.one_writer && stays_attached(it) && can_move(it))
            .collect();
        (!exposed.is_empty()).then_some((group, policy, exposed))
    })?;
    let this = Ref::job(&job.key);
    let since = context.index.clock.since(
        Finding::id_of(Code::WriterUnfenced, &this),
        job.submitted_at,
    );
    let summary = say!(
        "If the node of job {} is cut off, Nomad can give {} {} to another node while the first still writes.",
        &this,
        if exposed.len() == 1 {
            "volume"
        } else {
            "volumes"
        },
        Sentence::list(exposed.iter().map(|volume| &volume.this)),
    );
    let after = if policy.lost_after.is_zero() {
        "at once".into()
    } else {
        format!("after {}", span(policy.lost_after))
    };
    let evidence = [
        say!(
            "No controller of {} detaches a disk from a lost node.",
            &exposed.first()?.plugin
        ),
        say!(
            "Group {} gives up an allocation on such a node {}.",
            &group.name,
            after
        ),
    ];
    let (snippet, cost) = fence(cluster);
    let remedy = Remedy {
        snippet: Some(snippet.into()),
        ..Remedy::advice(say!("Add this to group {}. {}", &group.name, cost))
    };
    let finding = Finding::new(Code::WriterUnfenced, Severity::Info, &this, since, summary);
    let finding = finding.related(exposed.iter().map(|volume| &volume.this));
    Some(
        finding
            .evidence(evidence.map(Evidence::new))
            .remedies([remedy]),
    )
}

/// Before 1.7.2 a long wait is the most that a job can ask for.
fn is_fenced(policy: OnDisconnect, cluster: &Cluster) -> bool {
    policy.waits_for_ever || cluster.is_before([1, 7, 2]) && policy.lost_after.is_positive()
}

fn is_pinned(group: &Group) -> bool {
    let names_one_node = |it: &Constraint| {
        it.attribute.contains(".unique.") && ["=", "==", "is"].contains(&&*it.operator)
    };
    group.constraints.iter().any(names_one_node)
}

/// The lines that prevent it, and what they cost.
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
            "by default": () => "info db | on such a node at once | replace    = false | !30 days",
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
            "a system job": s.make("db", JobKind::System) => "",
            "stopped": s.stop_job("db") => "",
            "a controller detaches":
                s.plugin_job("controller", JobKind::Service, Serves::Controller).and("controller", "n1")
                => "",
        );
    }
}
