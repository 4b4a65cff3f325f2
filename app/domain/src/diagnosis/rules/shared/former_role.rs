//! A plugin whose job still runs, and has been changed to run something else.

use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Remedy;
use crate::facts::{PluginTask, Role};
use crate::names::Ref;
use crate::state::PluginReport;

impl Context<'_> {
    /// Submitting such a job again does nothing. The allocations of its earlier versions tell what it ran.
    pub fn undo_change_of_role(&self, plugin: &PluginReport, role: Role) -> Option<Remedy> {
        let serves = |task: &PluginTask| plugin.this == task.plugin && task.serves.covers(role);
        let mut undoings = Vec::new();
        for job in self
            .state
            .jobs
            .iter()
            .filter(|job| !job.plugins.is_empty() && !job.status.is_over())
        {
            let Some(facts) = self.index.facts.jobs.get(&job.this.key()) else {
                continue;
            };
            let tasks: Vec<_> = facts
                .groups()
                .iter()
                .flat_map(|group| &group.plugins)
                .collect();
            let own = self
                .index
                .allocations_of(&facts.key)
                .iter()
                .filter(|alloc| self.index.job_of(alloc).is_some());
            let version = own
                .filter(|alloc| alloc.plugins().iter().any(serves))
                .map(|alloc| alloc.job_version)
                .max();
            let (Some(version), Some(now)) = (version, tasks.first()) else {
                continue;
            };
            if tasks.iter().any(|task| serves(task)) {
                continue;
            }
            let change = match tasks.iter().find(|task| plugin.this == task.plugin) {
                Some(task) => say!(
                    "now runs {} only with the type {}",
                    &plugin.this,
                    task.serves.to_string()
                ),
                None => say!(
                    "now runs plugin {} in place of {}, and a volume keeps the ID that it was registered with",
                    Ref::plugin(&now.plugin),
                    &plugin.this
                ),
            };
            let text = say!(
                "Job {} {}. Go back to its version {}.",
                &job.this,
                change,
                version.to_string()
            );
            undoings.push((job.submitted_at, Remedy::revert(text, &job.this, version)));
        }
        undoings
            .into_iter()
            .max_by_key(|(submitted_at, _)| *submitted_at)
            .map(|(_, remedy)| remedy)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_job_that_has_changed_its_plugin_is_reverted_and_not_submitted_again() {
        let mut changed = Scene::with_controller();
        changed.end("a3", 99).spec("controller").version = 1;
        cases!(s = changed, s.findings(Code::ControllerDown);
            "another ID": s.group("controller").plugins[0].plugin = "disk2".into()
                => "critical disk, critical disk2 from plugin-never-healthy | Job controller now runs plugin disk2 in place of disk | job revert -namespace default controller 0 | !Submit that job",
            "another type": s.group("controller").plugins[0].serves = Serves::Node
                => "critical disk | now runs disk only with the type node | job revert",
            "it is gone": s.purge("controller") => "critical disk | Submit that job again | !revert",
        );
    }
}
