use super::Context;
use super::shared::{instance_evidence, unhealthy};
use crate::action::Action;
use crate::facts::Role;
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::report::PluginReport;
use crate::{Health, Sentence};

pub fn check(context: &Context) -> Vec<Finding> {
    context
        .plugins()
        .filter(|plugin| !plugin.has_registered && plugin.health == Health::Down)
        .filter_map(|plugin| finding(context, plugin))
        .collect()
}

fn finding(context: &Context, plugin: &PluginReport) -> Option<Finding> {
    let jobs = plugin.jobs.iter().filter_map(|job| context.report.jobs.get(job)).filter(|job| job.status != "stopped");
    let jobs: Vec<_> = jobs.collect();
    jobs.first()?;
    let since = context.overdue(
        Code::PluginNeverHealthy,
        &plugin.this,
        jobs.iter().filter_map(|job| job.submitted_at).min(),
    )?;
    let summary = say!(
        "Plugin {} has never come up, though {} should run it. None of its volumes can be registered or mounted.",
        &plugin.this,
        Sentence::list(jobs.iter().map(|job| &job.this)),
    );
    let role =
        if plugin.nodes.instances.is_empty() && plugin.controllers.required { Role::Controller } else { Role::Node };
    let unlisted = (!plugin.listed).then(|| Evidence::new("Nomad does not list this plugin at all.".into()));
    let purges = jobs
        .iter()
        .map(|job| Remedy::action(say!("If {} is not wanted, remove it.", &job.this), Action::PurgeJob, &job.this));
    let finding = Finding::new(Code::PluginNeverHealthy, Severity::Critical, &plugin.this, since, summary);
    Some(
        finding
            .evidence(unhealthy(plugin, role).map(instance_evidence).chain(unlisted))
            .remedies(context.revive(plugin, role))
            .remedies(purges),
    )
}
