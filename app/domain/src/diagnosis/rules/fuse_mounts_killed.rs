//! `fuse-mounts-killed`: a job's file would restart a node plugin whose process serves mounts that are in use.

use std::collections::BTreeSet;

use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::Role;
use crate::names::Ref;
use crate::state::{ClaimReport, VolumeReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::FuseMountsKilled,
    title: "{} would break mounts that are in use",
    needs: Rule::STORAGE_FACTS,
    caused_by: &[],
    impact: None,
    flags: &[Flag::OnlyForJobFiles],
    check,
};

/// The file systems that the kernel serves, of those that a volume's `fs_type` commonly names.
const IN_KERNEL: [&str; 8] = [
    "ext2", "ext3", "ext4", "xfs", "btrfs", "nfs", "nfs4", "cifs",
];

/// The finding is critical if a mount is known to be FUSE, and a warning if nothing tells.
fn check(context: &Context) -> Vec<Finding> {
    let Some(submission) = &context.index.facts.submission else {
        return Vec::new();
    };
    let mut restarted = BTreeSet::new();
    for alloc in &submission.stopped {
        for task in alloc
            .plugins()
            .iter()
            .filter(|it| it.serves.covers(Role::Node))
        {
            restarted.insert((Ref::plugin(&task.plugin), alloc.node_ref()));
        }
    }

    let (mut on_fuse, mut in_doubt) = (Vec::new(), Vec::new());
    for (volume, claim) in context.state.claims() {
        if let Some(node) = &claim.node
            && claim.has_consumer()
            && restarted.contains(&(volume.plugin.clone(), node.clone()))
        {
            match is_fuse(volume, claim) {
                Some(true) => on_fuse.push((volume, claim)),
                Some(false) => {}
                None => in_doubt.push((volume, claim)),
            }
        }
    }
    let is_certain = !on_fuse.is_empty();
    let hit = if is_certain { &on_fuse } else { &in_doubt };
    let Some((first, _)) = hit.first() else {
        return Vec::new();
    };

    let this = Ref::job(&submission.file.job.key);
    let text = if is_certain {
        "Job {} would restart {}, and so kill the FUSE mounts of {}."
    } else {
        "Job {} would restart {}. No probe tells whether FUSE serves the mounts of {}, which would then die."
    };
    let jobs = Ref::by_name(hit.iter().filter_map(|(_, claim)| claim.job.as_ref()));
    let summary = say!(text, &this, &first.plugin, Sentence::list(jobs));

    let mut evidence = Vec::new();
    for (claims, how) in [
        (&on_fuse, "through FUSE"),
        (&in_doubt, "and no probe sees how"),
    ] {
        for (volume, claim) in claims {
            let text = say!(
                "{} is mounted for {}, {}.",
                &volume.this,
                claim.holder(),
                how
            );
            let about = [&volume.this, &claim.allocation]
                .into_iter()
                .chain(&claim.job);
            evidence.push(Evidence::new(text).about(about));
        }
    }
    let mut remedies = Vec::new();
    if !is_certain {
        remedies.push(Remedy::advice(
            "Run csiwatch's probe on those nodes, and check through the dashboard.",
        ));
    }
    remedies.push(Remedy::advice(
        "Stop those jobs before the update, and start them again after it.",
    ));
    vec![
        RULE.finding(
            Severity::critical_if(is_certain),
            &this,
            context.index.clock.now,
            summary,
        )
        .related([&first.plugin])
        .evidence(evidence)
        .remedies(remedies),
    ]
}

/// Goes by what a probe sees, or else by what the volume says of itself.
fn is_fuse(volume: &VolumeReport, claim: &ClaimReport) -> Option<bool> {
    let own = volume
        .mounts
        .iter()
        .find(|it| it.allocation.as_ref() == Some(&claim.allocation));
    if let Some(mount) = own.and_then(|it| it.facts.as_ref()) {
        return Some(mount.fs_type.starts_with("fuse"));
    }
    let fs_type = volume.spec().fs_type.as_str();
    if fs_type.starts_with("fuse") {
        Some(true)
    } else if IN_KERNEL.contains(&fs_type) || volume.facts.attachment_mode == "block-device" {
        Some(false)
    } else {
        None
    }
}
