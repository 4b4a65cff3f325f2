//! `volume-not-grown`: a disk has grown, and its file system or Nomad's record has not followed.

use super::shared::finish_growing;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::Source;
use crate::state::VolumeReport;
use crate::text::bytes;

pub const RULE: Rule = Rule {
    code: Code::VolumeNotGrown,
    title: "{} has only partly grown",
    needs: &[Source::Volumes],
    caused_by: &[],
    impact: None,
    flags: &[Flag::SparesData],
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
    let measured = context
        .index
        .facts
        .disks
        .file_systems
        .get(&volume.spec().key);
    let summary = match measured {
        Some(it) if it.has_stayed_small => {
            let text = "The file system of {} has stayed at {}, on a disk of {}.";
            say!(text, &volume.this, bytes(it.bytes), bytes(it.disk_bytes?))
        }
        _ if volume.is_larger_at_provider() => {
            let text = "The disk of {} has {} at its provider, and Nomad still says {}.";
            say!(
                text,
                &volume.this,
                bytes(volume.size_at_provider()?),
                bytes(volume.spec().size()?)
            )
        }
        _ => return None,
    };
    let since = context.overdue(RULE.code, &volume.this, None)?;
    let mut evidence = Vec::new();
    if let Some(size) = volume.spec().size() {
        evidence.push(Evidence::new(say!("Nomad says {}.", bytes(size))));
    }
    if let Some(word) = &volume.provider
        && let Some(size) = word.capacity_bytes
    {
        evidence.push(Evidence::new(say!("The provider says {}.", bytes(size))).at(word.asked_at));
    }
    Some(
        RULE.finding(Severity::Warning, &volume.this, since, summary)
            .related(&volume.jobs)
            .evidence(evidence)
            .remedies(finish_growing(context, volume)),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_names_what_stayed_behind_and_the_cure() {
        cases!(s = Scene::growable(), s.seen(100).findings(Code::VolumeNotGrown);
            "all agree": s.size_at_provider("db", 1_024).file_system("db", 960, 1_024) => "",
            "a small file system": s.file_system("db", 400, 1_024) => "warning db | stayed at 400.0 MiB, on a disk of 1.0 GiB | a little more | grow-volume db | xfs_growfs MOUNT_POINT for XFS, on n0",
            "that is not mounted": s.file_system("db", 400, 1_024).exit("a2", 500) => "warning db | Start its job first",
            "that Nomad cannot grow": s.file_system("db", 400, 1_024).version("1.6.2") => "warning db | resize2fs",
            "a provider ahead": s.size_at_provider("db", 2_048) => "warning db | has 2.0 GiB at its provider, and Nomad still says 1.0 GiB | Grow it to the 2.0 GiB",
            "a provider that rounds": s.size_at_provider("db", 1_030) => "",
            "a provider behind": s.size_at_provider("db", 512) => "",
            "no size in Nomad": s.size("db", 0).size_at_provider("db", 2_048) => "",
        );
        cases!(s = Scene::growable(), s.findings(Code::VolumeNotGrown);
            "in the middle of a grow": s.seen(5).size_at_provider("db", 2_048) => "",
        );
    }
}
