//! `mount-missing`: an allocation runs with its claim, and a probe sees no mount for it on the host.

use super::shared::{mount_evidence, node_plugin_cause, read_plugin_logs, volumes_with_mounts};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Impact, Rule};
use crate::facts::{MountState, Role, Source};
use crate::names::Ref;
use crate::state::{MountReport, VolumeReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::MountMissing,
    title: "{} is not mounted where it is used",
    needs: &[Source::Volumes, Source::Allocations, Source::Nodes],
    caused_by: &[
        Code::DrainUnsafe,
        Code::PluginNeverHealthy,
        Code::NodePluginDown,
    ],
    impact: Some(Impact::VolumeWithoutMount),
    flags: &[],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    volumes_with_mounts(context, |state| state == MountState::Missing)
        .into_iter()
        .filter_map(|(volume, mounts)| finding(context, volume, &mounts))
        .collect()
}

fn finding(context: &Context, volume: &VolumeReport, mounts: &[&MountReport]) -> Option<Finding> {
    let since = context.overdue(RULE.code, &volume.this, None)?;
    let nodes = Ref::by_name(mounts.iter().map(|it| &it.node));
    let holders: Vec<_> = mounts
        .iter()
        .filter_map(|it| it.allocation.as_ref())
        .collect();
    let is_kept_by_task = mounts.iter().all(|it| !it.processes().is_empty());
    let consequence = if is_kept_by_task {
        "Its task still has the disk, and after a restart would write to the node's own."
    } else {
        "What its task writes may be going to the node's own disk."
    };
    let summary = say!(
        "{} is not mounted on {}, under allocation {}. {}",
        &volume.this,
        Sentence::list(nodes.clone()),
        Sentence::list(holders.clone()),
        consequence
    );

    let replace = if is_kept_by_task {
        "Replace {}, which mounts it afresh."
    } else {
        "Copy what you need of that, and replace {}, which mounts it afresh."
    };
    let mut remedies: Vec<_> = holders
        .into_iter()
        .map(|it| Remedy::action(say!(replace, it), Action::ReplaceAllocation, it))
        .collect();
    let mut cause = None;
    if let Some(plugin) = context.plugin_of(volume) {
        cause = nodes
            .iter()
            .find_map(|node| node_plugin_cause(context, plugin, node));
        remedies.extend(read_plugin_logs(
            context,
            plugin,
            Role::Node,
            nodes.first()?,
        ));
    }
    if !is_kept_by_task {
        let text = "If new allocations have no mount either, the plugin mounts where the host cannot see it. Check its \
                    stage_publish_base_dir, and that its task is privileged.";
        remedies.push(Remedy::advice(text));
    }
    Some(
        RULE.finding(Severity::Critical, &volume.this, since, summary)
            .because(cause)
            .evidence(mounts.iter().map(|it| mount_evidence(context, volume, it)))
            .remedies(remedies),
    )
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_says_where_the_task_writes() {
        cases!(s = Scene::usual().event("a2", "Started", 500).set("a2", Run, Running, 500).probe("n0", 1), describe_findings(&s, Code::MountMissing);
            "mounted": () => "",
            "never": s.clear_host("n0") => "critical db | going to the node's own disk | Copy what you need | [replace-allocation a2] | stage_publish",
            "unmounted under it": s.unmount_on_host("a2") => "critical db | still has the disk | process 102 (postgres) \
                    | steps [replace-allocation, alloc logs, alloc logs]",
            "within the grace period": s.seen(59).clear_host("n0").seen(59) => "",
            "its plugin is down": s.clear_host("n0").fail("a0", 99) => "critical db from node-plugin-down",
        );
    }
}
