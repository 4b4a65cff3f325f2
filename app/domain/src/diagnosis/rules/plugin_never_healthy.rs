//! `plugin-never-healthy`: a job should run a plugin, and no instance of it has ever registered with Nomad.

use super::shared::{instance_evidence, plugin_log_source, restore_plugin, unhealthy_instances};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::{JobStatus, Role};
use crate::health::Health;
use crate::state::PluginReport;
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::PluginNeverHealthy,
    title: "Plugin {} has never come up",
    needs: Rule::PLUGIN_FACTS,
    caused_by: &[],
    impact: None,
    flags: &[
        Flag::NeedsJobSpecs,
        Flag::QuotesAnError,
        Flag::BlamesJobUpdates,
        Flag::SparesData,
    ],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .plugins()
        .filter(|plugin| !plugin.has_registered && plugin.health == Health::Down)
        .filter_map(|plugin| finding(context, plugin))
        .collect()
}

fn finding(context: &Context, plugin: &PluginReport) -> Option<Finding> {
    let mut jobs = context.state.jobs.pick(&plugin.jobs);
    jobs.retain(|job| job.status != JobStatus::Stopped);
    if jobs.is_empty() {
        return None;
    }
    let first_submitted_at = jobs.iter().filter_map(|job| job.submitted_at).min();
    let since = context.overdue(RULE.code, &plugin.this, first_submitted_at)?;
    let summary = say!(
        "Plugin {} has never come up, though {} should run it. None of its volumes can be registered or mounted.",
        &plugin.this,
        Sentence::list(jobs.iter().map(|job| &job.this)),
    );
    let role = if plugin.nodes.instances.is_empty() && plugin.controllers.required {
        Role::Controller
    } else {
        Role::Node
    };
    let mut evidence: Vec<_> = unhealthy_instances(plugin, role)
        .map(instance_evidence)
        .collect();
    if !plugin.listed {
        let text = "Nomad does not list this plugin at all.";
        evidence.push(Evidence::new(text.into()));
    }
    let mut remedies = restore_plugin(context, plugin, role, None);
    for job in &jobs {
        let text = say!("If {} is not wanted, remove it.", &job.this);
        remedies.push(Remedy::action(text, Action::PurgeJob, &job.this));
    }
    Some(
        RULE.finding(Severity::Critical, &plugin.this, since, summary)
            .related(jobs.iter().map(|job| &job.this))
            .evidence(evidence)
            .log(plugin_log_source(context, plugin, role))
            .remedies(remedies),
    )
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_a_plugin_that_should_run_and_never_registered() {
        let mut crashed = Scene::new(&["n0"]);
        crashed
            .plugin_job("nodes", JobKind::System, Serves::Node)
            .and_place("nodes", "n0")
            .fail("a0", 99)
            .plugin()
            .provider
            .clear();
        cases!(s = crashed, describe_findings(&s, Code::PluginNeverHealthy);
            "just submitted": s.submit("nodes", 59) => "",
            "crashed": s.submit("nodes", 60)
                => "critical disk | for 60 s | a0 on n0 has failed | [purge-job nodes] | evidence [1] | !began before",
            "tried again": s.event("a0", "Driver Failure", 99).and_place("nodes", "n0").fail("a1", 1).alloc("a1").created_at = ago(2)
                => "critical disk | a1 on n0 has failed. The failures began before this attempt.",
            "dropped by Nomad": s.unlist_plugin() => "critical disk | does not list this plugin",
            "with a controller job": s.plugin_job("controller", JobKind::Service, Serves::Controller)
                => "critical disk | place nodes again",
            "only a controller":
                s.purge("nodes").collect("a0").plugin_job("controller", JobKind::Service, Serves::Controller)
                => "critical disk | place controller again",
            "it has a provider": s.plugin().provider = "driver".into() => "",
            "it was healthy once": s.event("a0", "Plugin became healthy", 500) => "",
            "it is remembered": s.set("a0", Run, Running, 500).seen(400).fail("a0", 99) => "",
            "stopped": s.consumer("db", AccessMode::SingleNodeWriter).stop_job("nodes") => "",
            "in an archive": s.gap(Scope::Archive) => "",
        );
    }
}
