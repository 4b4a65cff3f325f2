//! Remedies for the failures of a plugin's task that Nomad's own task events explain, and that the task's log cannot.

use crate::diagnosis::context::Context;
use crate::diagnosis::remedy::Remedy;
use crate::facts::{Allocation, TaskEvent};
use crate::names::Ref;
use crate::state::Instance;

struct KnownFailure {
    /// The words of the task driver's message, in lower case.
    phrase: &'static str,
    /// What to change. The job's name replaces `{}`.
    advice: &'static str,
    /// The lines of configuration that make the change.
    snippet: Option<&'static str>,
}

const KNOWN_FAILURES: &[KnownFailure] = &[
    KnownFailure {
        phrase: "oom killed",
        advice: "The task of {} was killed for want of memory. Raise its limit, and submit the job.",
        snippet: Some("resources {\n  memory = MORE_MB\n}"),
    },
    KnownFailure {
        phrase: "privileged mode is disabled",
        advice: "The Nomad client allows no privileged container, which {} asks for. Add this to the client's settings, and restart it.",
        snippet: Some("plugin \"docker\" {\n  config {\n    allow_privileged = true\n  }\n}"),
    },
    KnownFailure {
        phrase: "failed to pull",
        advice: "The node cannot pull the image of {}. Check the task's image and its tag, its auth block, and that the node reaches the registry.",
        snippet: None,
    },
];

/// The change that fixes the instance's last failure, if that is a known one.
pub fn setting_to_change(context: &Context, instance: &Instance) -> Option<Remedy> {
    let alloc = context.index.allocation(instance.allocation.as_ref()?)?;
    // In a crash loop the newest allocation has not failed yet, and the one before it has the event.
    let depth = if alloc.started_at().is_some() { 1 } else { 2 };
    let event = context
        .index
        .attempts(alloc)
        .take(depth)
        .find_map(failure_since_last_start)?;
    let message = event.message.to_lowercase();
    let known = KNOWN_FAILURES
        .iter()
        .find(|it| message.contains(it.phrase))?;
    let job = Ref::job(&alloc.job);
    let mut remedy = Remedy::advice(say!(known.advice, &job)).with_target(&job);
    remedy.snippet = known.snippet.map(String::from);
    Some(remedy)
}

fn failure_since_last_start(alloc: &Allocation) -> Option<&TaskEvent> {
    alloc
        .events
        .iter()
        .rev()
        .take_while(|it| it.kind != "Started")
        .find(|it| it.kind == "Terminated" || it.kind == "Driver Failure")
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn what_a_task_event_explains_names_the_setting_and_not_the_log() {
        cases!(s = Scene::usual(), describe_findings(s.fail("a1", 99), Code::NodePluginDown);
            "memory": s.event("a1", "Started", 500).event("a1", "Terminated: Exit Code: 137, Exit Message: \"OOM Killed\"", 99)
                => "warning disk | killed for want of memory | memory = | steps [snippet, evaluate-job]",
            "its image": s.event("a1", "Driver Failure: Failed to pull `x:1`: not found", 99) => "warning disk | cannot pull the image of nodes",
            "privileges": s.event("a1", "Driver Failure: Docker privileged mode is disabled on this Nomad agent", 99) => "warning disk | allow_privileged = true",
            "an earlier run": s.event("a1", "Terminated: OOM Killed", 600).event("a1", "Started", 500).event("a1", "Terminated: Exit Code: 1", 99)
                => "warning disk | alloc logs | steps [alloc logs, alloc logs, evaluate-job]",
        );
    }
}
