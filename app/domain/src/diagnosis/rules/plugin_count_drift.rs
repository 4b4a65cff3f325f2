use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::Role;
use crate::health::Health;
use crate::state::{InstanceState, PluginReport};
use crate::text::Sentence;

pub fn check(context: &Context) -> Vec<Finding> {
    // A plugin that is not whole, or is on its way out, has a better explanation for its counts.
    let is_settled = |plugin: &&PluginReport| {
        let in_passing = plugin
            .instances()
            .any(|(_, it)| matches!(it.state, InstanceState::Stopping | InstanceState::Stuck));
        plugin.listed
            && plugin.health == Health::Healthy
            && !in_passing
            && !context.index.facts.may_hide_jobs_of(&plugin.this)
    };
    context
        .plugins()
        .filter(is_settled)
        .filter_map(|plugin| finding(context, plugin))
        .collect()
}

fn finding(context: &Context, plugin: &PluginReport) -> Option<Finding> {
    let differing = [Role::Controller, Role::Node]
        .into_iter()
        .filter(|role| plugin.role(*role).differs_from_nomad());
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
    let summary = say!(
        "For {}, Nomad counts {}. Nothing is blocked.",
        &plugin.this,
        Sentence::list(differences)
    );
    let overlaps = plugin
        .instances()
        .filter(|(_, it)| it.state == InstanceState::Standby)
        .map(|(_, it)| it.node());
    let (overlaps, jobs) = (overlaps.collect::<Vec<_>>(), Sentence::list(&plugin.jobs));
    let evidence = match overlaps[..] {
        [] => say!(
            "Nomad adds up the counts of {}, and csiwatch counts instances.",
            jobs
        ),
        _ => say!(
            "Jobs {} overlap on {}, and Nomad counts each there.",
            jobs,
            Sentence::list(overlaps.clone())
        ),
    };
    let compare = Remedy::nomad(
        "No repair is needed. To see Nomad's side:",
        "plugin status -verbose",
        &plugin.this,
    );
    Some(
        Finding::new(
            Code::PluginCountDrift,
            Severity::Info,
            &plugin.this,
            since,
            summary,
        )
        .evidence([Evidence::new(evidence).about(&plugin.jobs).about(overlaps)])
        .remedies([compare]),
    )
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
            "two jobs": s.plugin_job("more", JobKind::System, Serves::Node).and("more", "n0")
                => "info disk | more and nodes overlap on n0,",
            "degraded": s.fail("a1", 99) => "",
            "one will not stop": s.signal("a1", 99) => "",
            "a job may be hidden": s.gap(Scope::JobsOf(Ref::plugin(PLUGIN))) => "",
        );
    }
}
