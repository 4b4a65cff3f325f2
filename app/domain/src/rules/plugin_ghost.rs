use super::Context;
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::report::PluginReport;

pub fn check(context: &Context) -> Vec<Finding> {
    let is_ghost =
        |plugin: &&PluginReport| plugin.listed && plugin.jobs.is_empty() && plugin.instances().next().is_none();
    context.plugins().filter(is_ghost).filter_map(|plugin| finding(context, plugin)).collect()
}

fn finding(context: &Context, plugin: &PluginReport) -> Option<Finding> {
    let since =
        context.overdue(Code::PluginGhost, &plugin.this, plugin.nodes.changed_at.max(plugin.controllers.changed_at))?;
    let (consequence, remedy) = match plugin.volumes {
        0 => ("No volume uses it.", "Nothing is blocked. Nomad drops the record once no client reports the plugin."),
        _ => (
            "Its volumes have no driver.",
            "If the job's plugin ID was changed, change it back, or register the volumes under the new ID.",
        ),
    };
    let summary =
        say!("Nomad still lists plugin {}, but no job and no instance of it is left. {}", &plugin.this, consequence);
    let reported = format!("Nomad reports {}/{} nodes.", plugin.nodes.reported_healthy, plugin.nodes.reported_expected);
    let finding = Finding::new(Code::PluginGhost, Severity::Warning, &plugin.this, since, summary);
    Some(finding.evidence([Evidence::new(reported.into())]).remedies([Remedy::nomad(
        remedy,
        "plugin status -verbose",
        &plugin.this,
    )]))
}
