//! `plugin-dropped`: a job's file would take away instances that a plugin's volumes need.

use std::collections::{BTreeMap, BTreeSet};

use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::{Job, Role};
use crate::names::Ref;
use crate::state::PluginReport;
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::PluginDropped,
    title: "{} would stop running a plugin that is needed",
    needs: Rule::STORAGE_FACTS,
    caused_by: &[],
    impact: None,
    flags: &[Flag::OnlyForJobFiles],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    let Some(submission) = &context.index.facts.submission else {
        return Vec::new();
    };
    let mut nodes_by_role = BTreeMap::<_, Vec<Ref>>::new();
    for instance in &submission.dropped {
        let role = (Ref::plugin(&instance.plugin), instance.role);
        nodes_by_role
            .entry(role)
            .or_default()
            .push(instance.allocation.node_ref());
    }

    // A plugin's job is often edited while it is down, and then it has no instance to drop.
    if let Some(earlier) = &submission.earlier {
        for role in roles_of(earlier).difference(&roles_of(&submission.file.job)) {
            nodes_by_role.entry(role.clone()).or_default();
        }
    }
    let mut losses = Vec::new();
    for ((plugin, role), nodes) in &nodes_by_role {
        if let Some(plugin) = context.state.plugins.get(plugin)
            && let Some((severity, what)) = loss(context, plugin, *role, nodes)
        {
            losses.push((severity, plugin, what));
        }
    }
    losses.sort_by_key(|(severity, ..)| *severity);
    let Some((severity, plugin, what)) = losses.first() else {
        return Vec::new();
    };

    let job = &submission.file.job;
    let this = Ref::job(&job.key);
    let (change, advice) = change(job, &plugin.this);
    let summary = say!(
        "Job {} would {}, and so leave {}.",
        &this,
        change,
        what.clone()
    );
    let others = losses[1..]
        .iter()
        .map(|(.., what)| Evidence::new(say!("It would also leave {}.", what.clone())));
    vec![
        RULE.finding(*severity, &this, context.index.clock.now, summary)
            .related(losses.iter().map(|(_, plugin, _)| &plugin.this))
            .evidence(others)
            .remedies([Remedy::advice(advice)]),
    ]
}

/// Each plugin that the job declares, with each role that it plays for it.
fn roles_of(job: &Job) -> BTreeSet<(Ref, Role)> {
    let mut roles = BTreeSet::new();
    for task in job.groups().iter().flat_map(|group| &group.plugins) {
        for role in [Role::Controller, Role::Node] {
            if task.serves.covers(role) {
                roles.insert((Ref::plugin(&task.plugin), role));
            }
        }
    }
    roles
}

/// What the plugin would be left without, unless other instances make up for those on `nodes`.
fn loss(
    context: &Context,
    plugin: &PluginReport,
    role: Role,
    nodes: &[Ref],
) -> Option<(Severity, Sentence)> {
    if plugin.volumes == 0 {
        return None;
    }
    let left = plugin.role(role);
    if left.serving().next().is_none() {
        // The volumes are not counted, because they are of every namespace.
        let what = say!(
            "the volumes of {} without a {} instance",
            &plugin.this,
            role.to_string()
        );
        return Some((Severity::critical_if(left.essential), what));
    }
    if role == Role::Controller {
        return None;
    }
    let mut stranded = Vec::new();
    for volume in context.state.volumes_naming(&plugin.this) {
        for claim in volume.claims.iter().filter(|it| it.has_consumer()) {
            stranded.extend(
                claim
                    .node
                    .as_ref()
                    .filter(|node| nodes.contains(node) && !left.serves(node)),
            );
        }
    }
    if stranded.is_empty() {
        return None;
    }
    let text = "the volumes in use on {} without an instance of {}";
    Some((
        Severity::Critical,
        say!(text, Sentence::list(Ref::by_name(stranded)), &plugin.this),
    ))
}

/// What the file does to the plugin, and how to undo that.
fn change(job: &Job, plugin: &Ref) -> (Sentence, Sentence) {
    let tasks: Vec<_> = job
        .groups()
        .iter()
        .flat_map(|group| &group.plugins)
        .collect();
    if let Some(other) = tasks.first()
        && tasks.iter().all(|task| *plugin != task.plugin)
    {
        let advice = "Keep the id {} in the csi_plugin block. A volume keeps the ID that it was registered with.";
        return (
            say!(
                "run plugin {} in place of {}",
                Ref::plugin(&other.plugin),
                plugin
            ),
            say!(advice, plugin),
        );
    }
    let advice = "Keep the type, the count and the constraints that run those instances, or first run them from another job.";
    (say!("stop instances of {} for good", plugin), advice.into())
}
