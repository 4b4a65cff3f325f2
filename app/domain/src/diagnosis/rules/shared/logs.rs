use super::evidence::unhealthy;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Remedy;
use crate::diagnosis::log_source::{Log, LogSource};
use crate::facts::{Allocation, Role};
use crate::names::Ref;
use crate::state::{Instance, PluginReport};
use crate::text::{Sentence, shell};

const MOST_LOGS: usize = 3;

impl Context<'_> {
    /// Of one sick instance. However many there are, they mostly say the same.
    pub fn log_of(&self, plugin: &PluginReport, role: Role) -> Option<LogSource> {
        let alloc =
            unhealthy(plugin, role).find_map(|instance| self.attempt_with_a_log(instance))?;
        let event = alloc.telling_event()?;
        Some(LogSource {
            allocation: alloc.to_ref(),
            log: Log::Task {
                name: event.task.clone(),
                failed_at: event.at,
            },
        })
    }

    /// In a crash loop the newest allocation has not started yet, and the one before it has the log.
    pub fn attempt_with_a_log(&self, instance: &Instance) -> Option<&Allocation> {
        if self.setting_to_change(instance).is_some() {
            return None;
        }
        let alloc = self.index.allocation(instance.allocation.as_ref()?)?;
        let ran = self
            .index
            .attempts(alloc)
            .take(if alloc.has_ended() { 1 } else { 2 })
            .find(|it| it.started_at().is_some());
        ran.filter(|alloc| self.index.node_is_ready(&alloc.node))
    }

    /// Of the instances that a call for that node goes to.
    pub fn logs_of(&self, plugin: &PluginReport, role: Role, node: &Ref) -> Vec<Remedy> {
        let (name, instances): (_, Vec<_>) = match role {
            Role::Controller => (
                "controller",
                plugin.controllers.serving().take(MOST_LOGS).collect(),
            ),
            Role::Node => ("node plugin", plugin.nodes.on(node).take(1).collect()),
        };
        let allocations = instances
            .into_iter()
            .filter_map(|it| it.allocation.as_ref());
        allocations
            .flat_map(|it| self.read_log(say!("Read the log of the {}, {}.", name, it), it))
            .collect()
    }

    pub fn read_log(&self, text: Sentence, allocation: &Ref) -> [Remedy; 2] {
        let task = self
            .index
            .allocation(allocation)
            .and_then(Allocation::telling_event);
        let task = task
            .map(|event| format!(" {}", shell::quote(&event.task)))
            .unwrap_or_default();
        let read = |text: Sentence, stream| {
            let remedy = Remedy::nomad(text, &format!("alloc logs -{stream}"), allocation);
            Remedy {
                command: remedy.command.clone().map(|command| command + &task),
                ..remedy
            }
        };
        [
            Remedy {
                opens_log: true,
                ..read(text, "stderr")
            },
            read(
                "Some drivers write their errors to standard output.".into(),
                "stdout",
            ),
        ]
    }
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::Log;
    use crate::testing::*;

    #[test]
    fn a_finding_points_at_the_log_of_the_last_attempt_that_ran() {
        let outline = |s: &Scene| {
            let report = s.report();
            let source = report
                .findings
                .get("node-plugin-down:disk")
                .unwrap()
                .log
                .clone();
            source.map_or("none".into(), |source| match source.log {
                Log::Task { failed_at, .. } => {
                    format!(
                        "{} {}",
                        source.allocation,
                        ago(0).duration_since(failed_at).as_secs()
                    )
                }
                Log::Leader { .. } => "leader".into(),
            })
        };
        let crash = |s: &mut Scene| {
            _ = s
                .event("a1", "Started", 500)
                .event("a1", "Terminated", 99)
                .event("a1", "Not Restarting", 98)
                .fail("a1", 98)
        };
        cases!(s = Scene::usual(), outline(&s);
            "crashed": s.with(crash) => "a1 99",
            "it never ran": s.fail("a1", 99) => "none",
            "the next is starting": s.with(crash).replace("a1", "n1").set("a3", Run, Pending, 99) => "a1 99",
            "the next could not start": s.with(crash).replace("a1", "n1").fail("a3", 99) => "none",
            "a failing probe": s.event("a1", "Started", 500).event("a1", "Plugin became healthy", 400).event("a1", "Signaling", 99).fail_probe(Role::Node, "n1", 99)
                => "a1 400",
            "its node is cut off": s.event("a1", "Started", 500).status("n1", NodeStatus::Disconnected, 99) => "none",
        );
    }
}
