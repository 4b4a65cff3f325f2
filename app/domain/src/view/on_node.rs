//! A plugin's finding, as the page of one of its nodes tells it.

use super::seen::View;
use crate::action::Action;
use crate::code::Code;
use crate::diagnosis::{Evidence, Finding, Remedy};
use crate::names::{Kind, Ref};
use crate::state::InstanceState;

impl View {
    /// Without the errors of other nodes, and without the steps that would be taken there.
    pub fn as_on_node(&self, finding: &Finding, node: &Ref) -> Finding {
        let is_elsewhere = |object: &Ref| match object.kind {
            Kind::Node => object != node,
            Kind::Allocation => self
                .allocations
                .get(object)
                .is_some_and(|alloc| alloc.node != *node),
            _ => false,
        };
        let is_of_instances = matches!(
            finding.code,
            Code::NodePluginDown | Code::ControllerDown | Code::PluginNeverHealthy
        );
        let Some(plugin) = self
            .plugins
            .get(&finding.subject)
            .filter(|_| is_of_instances)
        else {
            return finding.clone();
        };
        let log = self
            .whole
            .findings
            .get(&finding.id)
            .and_then(|it| it.log.as_deref());
        let is_anothers_log = log.is_some_and(|log| is_elsewhere(&log.allocation));
        let is_its_own = |it: &&Evidence| {
            if it.from_log {
                !is_anothers_log
            } else {
                !it.text.refs().any(is_elsewhere)
            }
        };
        let mut remedies: Vec<_> = finding
            .remedies
            .iter()
            .filter(|it| !it.target.iter().any(is_elsewhere))
            .cloned()
            .collect();
        // The finding offers to replace only its first few instances.
        let instances = if finding.code == Code::ControllerDown {
            &plugin.controllers
        } else {
            &plugin.nodes
        };
        let sick = instances.on(node).find(|it| {
            matches!(
                it.state,
                InstanceState::Unhealthy | InstanceState::Unregistered
            )
        });
        if let Some(alloc) = sick.and_then(|it| it.allocation.as_ref())
            && remedies
                .iter()
                .all(|it| it.action != Some(Action::ReplaceAllocation))
        {
            remedies.insert(
                0,
                Remedy::action(
                    say!("Replace the instance on {}.", node),
                    Action::ReplaceAllocation,
                    alloc,
                ),
            );
        }
        Finding {
            evidence: finding
                .evidence
                .iter()
                .filter(is_its_own)
                .cloned()
                .collect(),
            remedies: remedies.into(),
            ..finding.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_node_is_shown_its_own_error_and_its_own_instance_to_replace() {
        let mut scene = Scene::usual();
        scene
            .fail_probe(Role::Node, "n0", 99)
            .fail_probe(Role::Node, "n1", 99);
        scene.fingerprint(Role::Node, "n1").description = "its-own-words".into();
        let view = scene.view(&Access::Everything);
        let shown = view.as_on_node(
            view.findings.get("node-plugin-down:disk").unwrap(),
            &node("n1"),
        );
        assert_eq!(shown.error(), Some("its-own-words"));
        assert_eq!(
            view.next_step(&shown),
            Some((crate::Action::ReplaceAllocation, alloc("a1")))
        );
    }
}
