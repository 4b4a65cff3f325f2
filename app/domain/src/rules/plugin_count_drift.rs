use super::Context;
use crate::facts::Role;
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::report::{InstanceState, PluginReport};
use crate::{Health, Sentence};

pub fn check(context: &Context) -> Vec<Finding> {
    // A plugin that is not whole, or is on its way out, has a better explanation for its counts.
    let is_settled = |plugin: &&PluginReport| {
        let in_passing =
            plugin.instances().any(|(_, it)| matches!(it.state, InstanceState::Stopping | InstanceState::Stuck));
        plugin.listed
            && plugin.health == Health::Healthy
            && !in_passing
            && !context.index.facts.may_hide_jobs_of(&plugin.this)
    };
    context.plugins().filter(is_settled).filter_map(|plugin| finding(context, plugin)).collect()
}

fn finding(context: &Context, plugin: &PluginReport) -> Option<Finding> {
    let differing = [Role::Controller, Role::Node].into_iter().filter(|role| plugin.role(*role).differs_from_nomad());
    let differences: Vec<_> = differing
        .map(|role| {
            let it = plugin.role(role);
            format!(
                "{}/{} {role}s where {}/{} is true",
                it.reported_healthy, it.reported_expected, it.healthy, it.expected
            )
        })
        .collect();
    differences.first()?;
    let since = context.overdue(
        Code::PluginCountDrift,
        &plugin.this,
        plugin.nodes.changed_at.max(plugin.controllers.changed_at),
    )?;
    let summary = say!("For {}, Nomad counts {}. Nothing is blocked.", &plugin.this, Sentence::list(differences));
    let overlaps = plugin.instances().filter(|(_, it)| it.state == InstanceState::Standby).map(|(_, it)| it.node());
    let overlaps = Sentence::list(overlaps);
    let evidence = match overlaps.text() {
        "" => say!("Nomad adds up the counts of {}, and csiwatch counts instances.", Sentence::list(&plugin.jobs)),
        _ => say!("Jobs {} overlap on {}, and Nomad counts each there.", Sentence::list(&plugin.jobs), overlaps),
    };
    let compare = Remedy::nomad("No repair is needed. To see Nomad's side:", "plugin status -verbose", &plugin.this);
    Some(
        Finding::new(Code::PluginCountDrift, Severity::Info, &plugin.this, since, summary)
            .evidence([Evidence::new(evidence)])
            .remedies([compare]),
    )
}
