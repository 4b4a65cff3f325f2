//! `fsck-needed`: a file system works, but has errors on record from before it was mounted.

use super::shared::check_file_system;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::Source;
use crate::state::VolumeReport;
use crate::text::count;

pub const RULE: Rule = Rule {
    code: Code::FsckNeeded,
    title: "The file system of {} needs a check",
    needs: &[Source::Volumes],
    caused_by: &[],
    impact: None,
    flags: &[Flag::NeedsFreshProbe],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .volumes
        .iter()
        .filter_map(|volume| finding(context, volume))
        .collect()
}

fn finding(context: &Context, volume: &VolumeReport) -> Option<Finding> {
    // Errors that are new break the mount, and that has its own finding with the same remedies.
    let mount = volume
        .mounts
        .iter()
        .find(|mount| mount.recorded_errors() > 0 && !mount.state.is_broken())?;
    let since = context.overdue(RULE.code, &volume.this, None)?;
    let summary = say!(
        "The file system of {} has {} on record from before it was mounted. It works, and may be damaged.",
        &volume.this,
        count(mount.recorded_errors() as usize, "error")
    );
    let seen = say!(
        "The kernel on {} counts them. The disk keeps that count until fsck clears it.",
        &mount.node
    );
    Some(
        RULE.finding(Severity::Warning, &volume.this, since, summary)
            .evidence([Evidence::new(seen).about([&mount.node])])
            .remedies(check_file_system(context, volume, mount)),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn old_errors_are_a_warning_to_check_the_file_system() {
        cases!(s = Scene::usual().probe("n0", 1).with(|s| s.mount("a2").recorded_errors = 3), s.findings(Code::FsckNeeded);
            "old errors": () => "warning db | has 3 errors on record | [stop-job db] | e2fsck -fn /dev/db | e2fsck -f /dev/db",
            "none": s.mount("a2").recorded_errors = 0 => "",
            "new ones": s.mount("a2").state = MountState::Failing => "",
            "the probe is silent": s.report_again("n0", 31) => "",
        );
    }
}
