//! Failures of a plugin's task that Nomad's own events explain, and that its log cannot.

use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Remedy;
use crate::names::Ref;
use crate::state::Instance;

/// The words of Nomad's task drivers, what to change, and the lines that do it.
const SETTINGS: [(&str, &str, Option<&str>); 3] = [
    (
        "oom killed",
        "The task of {} was killed for want of memory. Raise its limit, and submit the job.",
        Some("resources {\n  memory = MORE_MB\n}"),
    ),
    (
        "privileged mode is disabled",
        "The Nomad client allows no privileged container, which {} asks for. Add this to the client's settings, and restart it.",
        Some("plugin \"docker\" {\n  config {\n    allow_privileged = true\n  }\n}"),
    ),
    (
        "failed to pull",
        "The node cannot pull the image of {}. Check the task's image and its tag, its auth block, and that the node reaches the registry.",
        None,
    ),
];

impl Context<'_> {
    pub fn setting_to_change(&self, instance: &Instance) -> Option<Remedy> {
        let alloc = self.index.allocation(instance.allocation.as_ref()?)?;
        // In a crash loop the newest allocation has not failed yet.
        let mut attempts = self
            .index
            .attempts(alloc)
            .take(if alloc.started_at().is_some() { 1 } else { 2 });
        let is_the_tasks = |kind: &str| kind == "Terminated" || kind == "Driver Failure";
        let last = attempts.find_map(|it| {
            it.events
                .iter()
                .rev()
                .take_while(|it| it.kind != "Started")
                .find(|it| is_the_tasks(&it.kind))
        })?;
        let message = last.message.to_lowercase();
        let (_, text, snippet) = SETTINGS
            .iter()
            .find(|(words, ..)| message.contains(words))?;
        let job = Ref::job(&alloc.job);
        Some(Remedy {
            snippet: snippet.map(String::from),
            target: Some(job.clone()),
            ..Remedy::advice(say!(text, &job))
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn what_a_task_event_explains_names_the_setting_and_not_the_log() {
        cases!(s = Scene::usual(), s.fail("a1", 99).findings(Code::NodePluginDown);
            "memory": s.event("a1", "Started", 500).event("a1", "Terminated: Exit Code: 137, Exit Message: \"OOM Killed\"", 99)
                => "warning disk | killed for want of memory | memory = | !alloc logs",
            "its image": s.event("a1", "Driver Failure: Failed to pull `x:1`: not found", 99) => "warning disk | cannot pull the image of nodes",
            "privileges": s.event("a1", "Driver Failure: Docker privileged mode is disabled on this Nomad agent", 99) => "warning disk | allow_privileged = true",
            "an earlier run": s.event("a1", "Terminated: OOM Killed", 600).event("a1", "Started", 500).event("a1", "Terminated: Exit Code: 1", 99)
                => "warning disk | alloc logs | !memory",
        );
    }
}
