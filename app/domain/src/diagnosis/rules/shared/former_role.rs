//! The remedy for a plugin whose job still runs, but has been changed to run another plugin ID or another plugin type.

use crate::diagnosis::context::Context;
use crate::diagnosis::remedy::Remedy;
use crate::facts::{PluginTask, Role};
use crate::names::Ref;
use crate::state::PluginReport;

/// A revert of the job that most recently stopped running the plugin in that role. Submitting such a job again would
/// change nothing.
pub fn undo_change_of_role(context: &Context, plugin: &PluginReport, role: Role) -> Option<Remedy> {
    let mut reverts = Vec::new();
    for job in context.state.jobs.iter() {
        if !job.plugins.is_empty()
            && !job.status.is_over()
            && let Some(revert) = revert(context, &job.this, &plugin.this, role)
        {
            reverts.push((job.submitted_at, revert));
        }
    }
    let (_, latest) = reverts
        .into_iter()
        .max_by_key(|(submitted_at, _)| *submitted_at)?;
    Some(latest)
}

fn revert(context: &Context, job: &Ref, plugin: &Ref, role: Role) -> Option<Remedy> {
    let serves = |task: &PluginTask| *plugin == task.plugin && task.serves.covers(role);
    let facts = context.job_facts(job)?;
    let tasks: Vec<_> = facts
        .groups()
        .iter()
        .flat_map(|group| &group.plugins)
        .collect();
    if tasks.iter().any(|task| serves(task)) {
        return None;
    }
    // The allocations of the job's earlier versions tell what it used to run.
    let version = context
        .index
        .allocations_of(&facts.key)
        .iter()
        .filter(|alloc| context.index.job_of(alloc).is_some() && alloc.plugins().iter().any(serves))
        .map(|alloc| alloc.job_version)
        .max()?;
    let change = match tasks.iter().find(|task| *plugin == task.plugin) {
        Some(task) => say!(
            "now runs {} only with the type {}",
            plugin,
            task.serves.to_string()
        ),
        None => say!(
            "now runs plugin {} in place of {}, and a volume keeps the ID that it was registered with",
            Ref::plugin(&tasks.first()?.plugin),
            plugin
        ),
    };
    let text = "Job {} {}. Go back to its version {}.";
    let text = say!(text, job, change, version.to_string());
    Some(Remedy::revert(text, job, version))
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn a_job_that_has_changed_its_plugin_is_reverted_and_not_submitted_again() {
        let mut changed = Scene::with_controller();
        changed.end("a3", 99).spec("controller").version = 1;
        cases!(s = changed, describe_findings(&s, Code::ControllerDown);
            "another ID": s.group("controller").plugins[0].plugin = "disk2".into()
                => "critical disk, critical disk2 from plugin-never-healthy | Job controller now runs plugin disk2 in place of disk | job revert -namespace default controller 0 \
                    | steps [job revert, evaluate-job]",
            "another type": s.group("controller").plugins[0].serves = Serves::Node
                => "critical disk | now runs disk only with the type node | job revert",
            "it is gone": s.purge("controller") => "critical disk | Submit that job again | steps [job run]",
        );
    }
}
