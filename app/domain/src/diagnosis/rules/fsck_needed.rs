//! `fsck-needed`: a file system works, but has errors on record from before the probe saw it.

use std::collections::BTreeMap;

use super::shared::{
    check_file_system, describe_host_volumes, fsck_commands, seen_at_path, steady_subject,
    stop_writers,
};
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::{HostPath, Source};
use crate::names::Ref;
use crate::state::{HostVolumeReport, VolumeReport};
use crate::text::{Sentence, count};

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
    let volumes = context.state.volumes.iter();
    volumes
        .filter_map(|volume| of_volume(context, volume))
        .chain(of_host_volumes(context))
        .collect()
}

fn of_volume(context: &Context, volume: &VolumeReport) -> Option<Finding> {
    // Errors that are new break the mount, and that has its own finding with the same remedies.
    let mount = volume
        .mounts
        .iter()
        .find(|mount| mount.recorded_errors() > 0 && !mount.state.is_broken())?;
    let since = context.overdue(RULE.code, &volume.this, None)?;
    let summary = summary((&volume.this).into(), mount.recorded_errors());
    Some(
        RULE.finding(Severity::Warning, &volume.this, since, summary)
            .evidence([evidence(&mount.node)])
            .remedies(check_file_system(context, volume, mount)),
    )
}

/// The host volumes on one device share one finding.
fn of_host_volumes(context: &Context) -> Vec<Finding> {
    let mut by_device = BTreeMap::<_, (&HostPath, Vec<_>)>::new();
    for volume in context.state.host_volumes.iter() {
        if volume.needs_fsck()
            && let Some(seen) = seen_at_path(context, volume)
            && let Some(node) = &volume.node
        {
            let entry = by_device.entry((node, &seen.device));
            entry.or_insert((seen, Vec::new())).1.push(volume);
        }
    }
    by_device
        .into_iter()
        .filter_map(|((node, _), (seen, volumes))| of_device(context, node, seen, &volumes))
        .collect()
}

fn of_device(
    context: &Context,
    node: &Ref,
    seen: &HostPath,
    volumes: &[&HostVolumeReport],
) -> Option<Finding> {
    let subject = steady_subject(context, RULE.code, volumes)?;
    let since = context.overdue(RULE.code, &subject.this, None)?;
    let summary = summary(
        describe_host_volumes(subject, volumes),
        seen.recorded_errors,
    );
    let mut remedies = stop_writers(volumes, "so that its file system can be checked.");
    remedies.extend(fsck_commands(
        context,
        node,
        &seen.fs_type,
        &seen.device,
        &subject.this,
    ));
    Some(
        RULE.finding(Severity::Warning, &subject.this, since, summary)
            .related(volumes.iter().map(|it| &it.this))
            .evidence([evidence(node)])
            .remedies(remedies),
    )
}

fn summary(what: Sentence, errors: u32) -> Sentence {
    let text =
        "The file system of {} has {} on record from before the probe saw it. It may be damaged.";
    say!(text, what, count(errors as usize, "error"))
}

fn evidence(node: &Ref) -> Evidence {
    let text = "The kernel on {} counts them. The disk keeps that count until fsck clears it.";
    Evidence::new(say!(text, node)).about([node])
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
            "the probe is silent": s.report_again("n0", 31) => "warning db | has 3 errors on record | probe --once | !e2fsck",
            "silent, and the job has moved": s.report_again("n0", 31).exit("a2", 20).release("a2").and_place("db", "n1") => "",
        );
        let outline = |s: &Scene| {
            let report = s.report();
            let db = report.volumes.get(&volume("db")).unwrap();
            let states = joined(db.mounts.iter().map(|it| it.state));
            format!("{} {} {states}", db.health, db.verified)
        };
        cases!(s = Scene::usual().probe("n0", 1).with(|s| s.mount("a2").recorded_errors = 3), outline(&s);
            "the probe reports": () => "degraded true ok",
            "the probe is silent": s.report_again("n0", 31) => "degraded false unchecked",
        );
    }
}
