use super::shared::mount_evidence;
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Finding, Remedy};
use crate::facts::{MountState, Role};
use crate::names::Ref;
use crate::state::{MountReport, VolumeReport};
use crate::text::Sentence;

pub fn check(context: &Context) -> Vec<Finding> {
    let missing = context.mounts_in(|state| state == MountState::Missing);
    missing
        .filter_map(|(volume, mounts)| finding(context, volume, &mounts))
        .collect()
}

fn finding(context: &Context, volume: &VolumeReport, mounts: &[&MountReport]) -> Option<Finding> {
    let since = context.overdue(Code::MountMissing, &volume.this, None)?;
    let (nodes, holders) = (
        Ref::by_name(mounts.iter().map(|it| &it.node)),
        mounts.iter().flat_map(|it| &it.allocation),
    );
    let is_kept_by_task = mounts.iter().all(|it| !it.processes().is_empty());
    let consequence = match is_kept_by_task {
        true => "Its task still has the disk, and after a restart would write to the node's own.",
        false => "What its task writes may be going to the node's own disk.",
    };
    let (on, under) = (
        Sentence::list(nodes.clone()),
        Sentence::list(holders.clone()),
    );
    let summary = say!(
        "{} is not mounted on {}, under allocation {}. {}",
        &volume.this,
        on,
        under,
        consequence
    );
    let first = if is_kept_by_task {
        "Replace"
    } else {
        "Copy what you need of that, and replace"
    };
    let replace = holders.map(|it| {
        Remedy::action(
            say!("{} {}, which mounts it afresh.", first, it),
            Action::ReplaceAllocation,
            it,
        )
    });
    let plugin = context.plugin_of(volume);
    let logs = plugin
        .zip(nodes.first())
        .map(|(plugin, node)| context.logs_of(plugin, Role::Node, node));
    let hidden = "If new allocations have no mount either, the plugin mounts where the host cannot see it. Check its \
                  stage_publish_base_dir, and that its task is privileged.";
    Some(
        Finding::new(
            Code::MountMissing,
            Severity::Critical,
            &volume.this,
            since,
            summary,
        )
        .because(plugin.and_then(|plugin| {
            nodes
                .iter()
                .find_map(|node| context.why_unserved(plugin, node))
        }))
        .evidence(
            mounts
                .iter()
                .map(|mount| mount_evidence(context, volume, mount)),
        )
        .remedies(
            replace
                .chain(logs.into_iter().flatten())
                .chain((!is_kept_by_task).then(|| Remedy::advice(hidden))),
        ),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_says_where_the_task_writes() {
        cases!(s = Scene::usual().event("a2", "Started", 500).set("a2", Run, Running, 500).probe("n0", 1), s.findings(Code::MountMissing);
            "mounted": () => "",
            "never": s.clear_host("n0") => "critical db | going to the node's own disk | Copy what you need | [replace-allocation a2] | stage_publish",
            "unmounted under it": s.unmount_on_host("a2") => "critical db | still has the disk | process 102 (postgres) | !Copy | !stage_publish",
            "within the grace period": s.seen(59).clear_host("n0").seen(59) => "",
            "its plugin is down": s.clear_host("n0").fail("a0", 99) => "critical db from node-plugin-down",
        );
    }
}
