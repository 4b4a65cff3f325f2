use super::shared::{instance_evidence, unhealthy};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::{JobStatus, Role};
use crate::health::Health;
use crate::state::PluginReport;
use crate::text::Sentence;

pub fn check(context: &Context) -> Vec<Finding> {
    context
        .plugins()
        .filter(|plugin| !plugin.has_registered && plugin.health == Health::Down)
        .filter_map(|plugin| finding(context, plugin))
        .collect()
}

fn finding(context: &Context, plugin: &PluginReport) -> Option<Finding> {
    let jobs = plugin
        .jobs
        .iter()
        .filter_map(|job| context.state.jobs.get(job))
        .filter(|job| job.status != JobStatus::Stopped);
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
    let role = if plugin.nodes.instances.is_empty() && plugin.controllers.required {
        Role::Controller
    } else {
        Role::Node
    };
    let unlisted =
        (!plugin.listed).then(|| Evidence::new("Nomad does not list this plugin at all.".into()));
    let purges = jobs.iter().map(|job| {
        Remedy::action(
            say!("If {} is not wanted, remove it.", &job.this),
            Action::PurgeJob,
            &job.this,
        )
    });
    let finding = Finding::new(
        Code::PluginNeverHealthy,
        Severity::Critical,
        &plugin.this,
        since,
        summary,
    );
    Some(
        finding
            .related(jobs.iter().map(|job| &job.this))
            .evidence(
                unhealthy(plugin, role)
                    .map(instance_evidence)
                    .chain(unlisted),
            )
            .log(context.log_of(plugin, role))
            .remedies(context.revive(plugin, role, None))
            .remedies(purges),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_a_plugin_that_should_run_and_never_registered() {
        let mut crashed = Scene::new(&["n0"]);
        crashed
            .plugin_job("nodes", JobKind::System, Serves::Node)
            .and("nodes", "n0")
            .fail("a0", 99)
            .plugin()
            .provider
            .clear();
        cases!(s = crashed, s.findings(Code::PluginNeverHealthy);
            "just submitted": s.submit("nodes", 59) => "",
            "crashed": s.submit("nodes", 60)
                => "critical disk | for 60 s | a0 on n0 has failed | [purge-job nodes] | !does not list | !began before",
            "tried again": s.event("a0", "Driver Failure", 99).and("nodes", "n0").fail("a1", 1).alloc("a1").created_at = ago(2)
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
