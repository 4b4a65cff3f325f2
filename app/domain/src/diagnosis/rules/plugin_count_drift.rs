//! `plugin-count-drift`: a plugin is healthy, and Nomad's counts of its instances are wrong.

use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::Role;
use crate::health::Health;
use crate::state::{InstanceState, PluginReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::PluginCountDrift,
    title: "Nomad miscounts {}",
    needs: Rule::PLUGIN_FACTS,
    caused_by: &[],
    impact: None,
    flags: &[],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .plugins()
        .filter(|plugin| is_settled(context, plugin))
        .filter_map(|plugin| finding(context, plugin))
        .collect()
}

/// A plugin that is unhealthy, has an instance that is stopping or may have hidden jobs has a better explanation for its counts.
fn is_settled(context: &Context, plugin: &PluginReport) -> bool {
    let is_stopping = plugin
        .instances()
        .any(|(_, it)| matches!(it.state, InstanceState::Stopping | InstanceState::Stuck));
    plugin.listed
        && plugin.health == Health::Healthy
        && !is_stopping
        && !context.index.facts.may_hide_jobs_of(&plugin.this)
}

fn finding(context: &Context, plugin: &PluginReport) -> Option<Finding> {
    let mut differences = Vec::new();
    for role in [Role::Controller, Role::Node] {
        let counts = plugin.role(role);
        if counts.differs_from_nomad() {
            differences.push(format!(
                "{}/{} {role}s where {}/{} is true",
                counts.reported_healthy, counts.reported_expected, counts.healthy, counts.expected
            ));
        }
    }
    if differences.is_empty() {
        return None;
    }
    let changed_at = plugin.nodes.changed_at.max(plugin.controllers.changed_at);
    let since = context.overdue(RULE.code, &plugin.this, changed_at)?;
    let text = "For {}, Nomad counts {}. Nothing is blocked.";
    let summary = say!(text, &plugin.this, Sentence::list(differences));
    let text = "No repair is needed. To see Nomad's side:";
    let compare = Remedy::nomad(text, "plugin status -verbose", &plugin.this);
    Some(
        RULE.finding(Severity::Info, &plugin.this, since, summary)
            .evidence([why_counts_differ(plugin)])
            .remedies([compare]),
    )
}

fn why_counts_differ(plugin: &PluginReport) -> Evidence {
    let shared_nodes: Vec<_> = plugin
        .instances()
        .filter(|(_, it)| it.state == InstanceState::Standby)
        .map(|(_, it)| it.node())
        .collect();
    let jobs = Sentence::list(&plugin.jobs);
    let text = if shared_nodes.is_empty() {
        say!(
            "Nomad adds up the counts of {}, and csiwatch counts instances.",
            jobs
        )
    } else {
        say!(
            "Jobs {} overlap on {}, and Nomad counts each there.",
            jobs,
            Sentence::list(shared_nodes.clone())
        )
    };
    Evidence::new(text).about(&plugin.jobs).about(shared_nodes)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_only_for_a_settled_plugin_that_nomad_miscounts() {
        let mut drifted = Scene::usual();
        drifted.plugin().nodes = ReportedCount {
            healthy: 2,
            expected: 3,
        };
        cases!(s = drifted, s.findings(Code::PluginCountDrift);
            "right": s.plugin().nodes.expected = 2 => "",
            "wrong": s.submit("nodes", 60)
                => "info disk | for 60 s | 2/3 nodes where 2/2 is true | adds up the counts of nodes",
            "just changed": s.submit("nodes", 59) => "",
            "two jobs": s.plugin_job("more", JobKind::System, Serves::Node).and_place("more", "n0")
                => "info disk | more and nodes overlap on n0,",
            "degraded": s.fail("a1", 99) => "",
            "one will not stop": s.signal("a1", 99) => "",
            "a job may be hidden": s.gap(Scope::JobsOf(Ref::plugin(PLUGIN))) => "",
        );
    }
}
