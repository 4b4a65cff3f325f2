//! The steps that get a plugin's instances running again.

use super::evidence::unhealthy_instances;
use super::former_role::undo_change_of_role;
use super::job_remedies::place_again;
use super::logs::{attempt_with_a_log, read_log};
use super::task_settings::setting_to_change;
use crate::action::Action;
use crate::diagnosis::context::Context;
use crate::diagnosis::remedy::Remedy;
use crate::facts::Role;
use crate::health::Health;
use crate::names::Ref;
use crate::state::{Instance, InstanceState, PluginReport};

const MOST_REPLACEMENTS: usize = 3;

/// How to get the plugin's instances in one role running again, on one node or else on all. The steps that only look
/// come before those that replace or restart.
pub fn restore_plugin(
    context: &Context,
    plugin: &PluginReport,
    role: Role,
    node: Option<&Ref>,
) -> Vec<Remedy> {
    let unhealthy: Vec<_> = match node {
        Some(node) => plugin
            .role(role)
            .on(node)
            .filter(|it| it.health < Health::Healthy)
            .collect(),
        None => unhealthy_instances(plugin, role).collect(),
    };
    let mut steps = Vec::new();
    steps.extend(use_idle_instances(plugin, role));
    if let Some(cut_off) = unhealthy
        .iter()
        .find(|it| it.state == InstanceState::Unreachable)
    {
        steps.push(bring_back(cut_off.node()));
    }
    steps.extend(
        unhealthy
            .iter()
            .find_map(|it| setting_to_change(context, it)),
    );
    steps.extend(read_task_log(context, &unhealthy));
    steps.extend(read_client_log(context, &unhealthy));
    steps.extend(replace_running_instances(&unhealthy));

    let jobs: Vec<_> = plugin
        .jobs
        .iter()
        .filter(|job| runs_plugin(context, job, plugin, role))
        .collect();
    if jobs.is_empty() {
        steps.push(submit_missing_job(context, plugin, role));
    } else if lacks_an_allocation(context, &jobs, &unhealthy) {
        for job in jobs {
            steps.extend(restart_job(context, job));
        }
    }
    steps
}

pub fn bring_back(node: &Ref) -> Remedy {
    let text = "Bring {} back: look at its host, its network and its Nomad agent.";
    Remedy::nomad(say!(text, node), "node status", node)
}

/// The step for instances that run and are healthy, but that Nomad makes no use of: a controller on an ineligible node,
/// or several instances on one node.
fn use_idle_instances(plugin: &PluginReport, role: Role) -> Option<Remedy> {
    let report = plugin.role(role);
    if report.is_out_of_use
        && let Some(idle) = report.serving().next()
    {
        let text = say!("Make {} eligible, or move the controller.", idle.node());
        return Some(Remedy::action(text, Action::EnableNode, idle.node()));
    }
    let job = report.on_standby().next()?.job.as_ref()?;
    let text = "Add this to {}, and submit it again. With too few nodes for that, lower its count.";
    Some(Remedy::advice(say!(text, job)).with_snippet("constraint {\n  distinct_hosts = true\n}"))
}

fn read_task_log(context: &Context, unhealthy: &[&Instance]) -> Vec<Remedy> {
    for instance in unhealthy {
        let Some(alloc) = attempt_with_a_log(context, instance) else {
            continue;
        };
        // The log of an allocation that ended because its job was stopped explains nothing.
        let job = context.index.facts.jobs.get(&alloc.job);
        if alloc.has_ended() && job.is_some_and(|job| job.stopped) {
            continue;
        }
        let alloc = alloc.to_ref();
        return read_log(context, say!("Read the log of {}.", &alloc), &alloc).into();
    }
    Vec::new()
}

/// An allocation that has no task event at all has not been picked up by its Nomad client.
fn read_client_log(context: &Context, unhealthy: &[&Instance]) -> Option<Remedy> {
    let ignored = unhealthy.iter().find(|instance| {
        let alloc = instance
            .allocation
            .as_ref()
            .and_then(|it| context.index.allocation(it));
        instance.state == InstanceState::Starting && alloc.is_some_and(|it| it.events.is_empty())
    })?;
    let text = "The Nomad client on {} has not picked its instance up. Read its log there.";
    Some(Remedy::command(
        say!(text, ignored.node()),
        "journalctl -u nomad -n 100".into(),
    ))
}

fn runs_without_serving(instance: &Instance) -> bool {
    matches!(
        instance.state,
        InstanceState::Unhealthy | InstanceState::Unregistered
    )
}

/// An evaluation does nothing for an allocation that runs, so such an instance has to be replaced.
fn replace_running_instances(unhealthy: &[&Instance]) -> Vec<Remedy> {
    let mut steps = Vec::new();
    let running = unhealthy.iter().filter(|it| runs_without_serving(it));
    for instance in running.take(MOST_REPLACEMENTS) {
        if let Some(alloc) = &instance.allocation {
            let text = "Replace the instance on {}, which is {}.";
            let text = say!(text, instance.node(), instance.state.to_string());
            steps.push(Remedy::action(text, Action::ReplaceAllocation, alloc));
        }
    }
    steps
}

/// Whether the job's present spec has a task that runs the plugin in that role.
fn runs_plugin(context: &Context, job: &Ref, plugin: &PluginReport, role: Role) -> bool {
    let Some(job) = context.job_facts(job) else {
        return false;
    };
    job.groups()
        .iter()
        .flat_map(|group| &group.plugins)
        .any(|task| plugin.this == task.plugin && task.serves.covers(role))
}

/// Whether placing the plugin's jobs again could help. It cannot if every unhealthy instance still runs, or may.
fn lacks_an_allocation(context: &Context, jobs: &[&Ref], unhealthy: &[&Instance]) -> bool {
    if unhealthy.is_empty() {
        let jobs = context.state.jobs.pick(jobs.iter().copied());
        return jobs
            .iter()
            .any(|job| job.running < job.wanted || job.wanted == 0);
    }
    unhealthy
        .iter()
        .any(|it| !runs_without_serving(it) && it.state != InstanceState::Unreachable)
}

fn restart_job(context: &Context, job: &Ref) -> Vec<Remedy> {
    if let Some(facts) = context.job_facts(job) {
        if facts.stopped {
            let text = say!("{} is stopped. Run it again from its job file.", job);
            return vec![Remedy::nomad_on_file(text, "job run", job)];
        }
        let is_scaled_to_zero =
            !context.index.is_from_archive() && facts.groups().iter().all(|group| group.count == 0);
        if is_scaled_to_zero && let Some(group) = facts.groups().first() {
            let text = say!("{} is scaled to 0. Scale it up.", job);
            let scale = Remedy::nomad(text, "job scale", job);
            return vec![scale.with_argument(&group.name).with_argument("1")];
        }
    }
    match context.state.jobs.get(job) {
        Some(job) => vec![place_again(
            context,
            job,
            "Once the cause is fixed, on the host or in the job",
        )],
        None => Vec::new(),
    }
}

/// The step for a plugin that no job runs in that role.
fn submit_missing_job(context: &Context, plugin: &PluginReport, role: Role) -> Remedy {
    if context.index.is_from_archive() {
        let text = "The archive does not show its job. Look for it.";
        return Remedy::nomad(text, "plugin status -verbose", &plugin.this);
    }
    if let Some(revert) = undo_change_of_role(context, plugin, role) {
        return revert;
    }
    let text = "No job runs a {} instance of {}. Submit that job again.";
    let command = "nomad job run -namespace ITS_NAMESPACE PLUGIN_JOB_FILE";
    Remedy::command(say!(text, role.to_string(), &plugin.this), command.into())
}
