//! `plugin-ghost`: Nomad lists a plugin of which no job and no instance is left.

use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::state::PluginReport;

pub const RULE: Rule = Rule {
    code: Code::PluginGhost,
    title: "Nomad lists plugin {}, and nothing runs it",
    needs: Rule::PLUGIN_FACTS,
    caused_by: &[],
    impact: None,
    flags: &[Flag::NeedsJobSpecs, Flag::SparesData],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    let is_ghost = |plugin: &&PluginReport| {
        plugin.listed && plugin.jobs.is_empty() && plugin.instances().next().is_none()
    };
    context
        .plugins()
        .filter(is_ghost)
        .filter_map(|plugin| finding(context, plugin))
        .collect()
}

fn finding(context: &Context, plugin: &PluginReport) -> Option<Finding> {
    let since = context.overdue(
        RULE.code,
        &plugin.this,
        plugin.nodes.changed_at.max(plugin.controllers.changed_at),
    )?;
    let (consequence, remedy) = match plugin.volumes {
        0 => (
            "No volume uses it.",
            "Nothing is blocked. Nomad drops the record once no client reports the plugin.",
        ),
        _ => (
            "Its volumes have no driver.",
            "If the job's plugin ID was changed, change it back, or register the volumes under the new ID.",
        ),
    };
    let summary = say!(
        "Nomad still lists plugin {}, but no job and no instance of it is left. {}",
        &plugin.this,
        consequence
    );
    let reported = format!(
        "Nomad reports {}/{} nodes.",
        plugin.nodes.reported_healthy, plugin.nodes.reported_expected
    );
    let finding = RULE.finding(Severity::Warning, &plugin.this, since, summary);
    Some(
        finding
            .evidence([Evidence::new(reported.into())])
            .remedies([Remedy::nomad(
                remedy,
                "plugin status -verbose",
                &plugin.this,
            )]),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    fn run(scene: &mut Scene) -> &mut Scene {
        scene.plugin_job("nodes", JobKind::System, Serves::Node)
    }

    #[test]
    fn it_is_raised_for_a_listed_plugin_of_which_nothing_is_left() {
        cases!(s = Scene::new(&["n0"]), s.findings(Code::PluginGhost);
            "unused": () => "warning disk | No volume uses it",
            "with a volume": s.consumer("db", AccessMode::SingleNodeWriter)
                => "warning disk | Its volumes have no driver",
            "not listed": s.consumer("db", AccessMode::SingleNodeWriter).unlist_plugin() => "",
            "a job is left": run(&mut s) => "",
            "an instance is left": run(&mut s).and_place("nodes", "n0").purge("nodes") => "",
            "just purged": run(&mut s).seen(99).purge("nodes").seen(59) => "",
            "purged": run(&mut s).seen(99).purge("nodes").seen(60) => "warning disk | for 60 s",
        );
    }
}
