//! Narrows a finding about a plugin's instances to one node, for that node's page.

use super::report_view::View;
use crate::action::Action;
use crate::code::Code;
use crate::diagnosis::{Evidence, Finding, Remedy};
use crate::names::{Kind, Ref};
use crate::state::{InstanceState, RoleReport};

/// Drops the evidence and the remedies that concern other nodes. A finding that is not about a
/// plugin's instances is returned as it is.
pub fn finding_on_node(view: &View, finding: &Finding, node: &Ref) -> Finding {
    let Some(plugin) = view.plugins.get(&finding.subject) else {
        return finding.clone();
    };
    let role = match finding.code {
        Code::ControllerDown => &plugin.controllers,
        Code::NodePluginDown | Code::PluginNeverHealthy => &plugin.nodes,
        _ => return finding.clone(),
    };
    Finding {
        evidence: evidence_on_node(view, finding, node).into(),
        remedies: remedies_on_node(view, finding, role, node).into(),
        ..finding.clone()
    }
}

fn evidence_on_node(view: &View, finding: &Finding, node: &Ref) -> Vec<Evidence> {
    // Redaction drops the source of a finding's log, so it is read from the whole report.
    let log = view
        .whole
        .findings
        .get(&finding.id)
        .and_then(|it| it.log.as_deref());
    let is_log_elsewhere = log.is_some_and(|log| is_elsewhere(view, &log.allocation, node));
    let mut evidence = finding.evidence.to_vec();
    evidence.retain(|it| {
        if it.from_log {
            !is_log_elsewhere
        } else {
            !it.text
                .refs()
                .any(|object| is_elsewhere(view, object, node))
        }
    });
    evidence
}

fn remedies_on_node(view: &View, finding: &Finding, role: &RoleReport, node: &Ref) -> Vec<Remedy> {
    let mut remedies = finding.remedies.to_vec();
    remedies.retain(|it| {
        it.target
            .as_ref()
            .is_none_or(|target| !is_elsewhere(view, target, node))
    });
    // The finding offers to replace only its first few instances, which may not include this one.
    let offers_replacement = remedies
        .iter()
        .any(|it| it.action == Some(Action::ReplaceAllocation));
    let failing = role.on(node).find(|it| {
        matches!(
            it.state,
            InstanceState::Unhealthy | InstanceState::Unregistered
        )
    });
    if !offers_replacement && let Some(alloc) = failing.and_then(|it| it.allocation.as_ref()) {
        let text = say!("Replace the instance on {}.", node);
        remedies.insert(0, Remedy::action(text, Action::ReplaceAllocation, alloc));
    }
    remedies
}

/// Whether the object is another node, or an allocation on another node.
fn is_elsewhere(view: &View, object: &Ref, node: &Ref) -> bool {
    match object.kind {
        Kind::Node => object != node,
        Kind::Allocation => view
            .allocations
            .get(object)
            .is_some_and(|alloc| alloc.node != *node),
        _ => false,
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
        let shown = super::finding_on_node(
            &view,
            view.findings.get("node-plugin-down:disk").unwrap(),
            &node("n1"),
        );
        assert_eq!(
            crate::diagnosis::quoted_error(&shown),
            Some("its-own-words")
        );
        assert_eq!(
            crate::view::brief::next_step(&view, &shown),
            Some((crate::Action::ReplaceAllocation, alloc("a1")))
        );
    }
}
