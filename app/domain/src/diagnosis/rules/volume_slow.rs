//! `volume-slow`: a volume's requests take several times as long as usual, under no more load.
//!
//! The finding names only the usual latency. A view adds the present figures, which change too often to be part of a report.

use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::{Slowness, Source};
use crate::names::{Key, Ref};
use crate::text::latency;

pub const RULE: Rule = Rule {
    code: Code::VolumeSlow,
    title: "{} has turned slow",
    needs: &[Source::Volumes],
    caused_by: &[Code::VolumeAbnormal, Code::MountBroken],
    impact: None,
    flags: &[],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    let slow = context.index.facts.disks.slow.iter();
    slow.filter_map(|(key, slowness)| finding(context, key, slowness))
        .collect()
}

fn finding(context: &Context, key: &Key, slowness: &Slowness) -> Option<Finding> {
    let volume = context.state.volumes.get(&Ref::volume(key))?;
    let summary = say!(
        "{} has turned slow. Its requests take several times their usual {}, and it was given no more work.",
        &volume.this,
        latency(slowness.usual_latency.into())
    );
    let mut evidence = Vec::new();
    if slowness.is_shared {
        let text = "The figures are of a device that has more than this volume on it.";
        evidence.push(Evidence::new(text.into()));
    }
    let text = "See at your storage provider whether the disk is throttled, has used up its burst credit, or is being rebuilt.";
    let mut remedies = vec![Remedy::advice(text)];
    if let Some(mount) = volume.mounts.first() {
        let host = by_hand::describe_host(context.state, &mount.node);
        let text = say!("On {}, look for resets and timeouts.", host);
        remedies.push(Remedy::command(text, "sudo dmesg -T | tail -n 40".into()));
    }
    let cause = context.earlier_finding(&[Code::VolumeAbnormal, Code::MountBroken], &volume.this);
    Some(
        RULE.finding(Severity::Warning, &volume.this, slowness.since, summary)
            .because(cause)
            .related(&volume.jobs)
            .evidence(evidence)
            .remedies(remedies),
    )
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_names_the_usual_latency() {
        let slow = |s: &mut Scene, is_shared| {
            s.facts.disks.slow.insert(
                key("db"),
                Slowness {
                    since: ago(300),
                    usual_latency: 0.002,
                    is_shared,
                },
            )
        };
        cases!(s = Scene::usual().probe("n0", 1), describe_findings(&s, Code::VolumeSlow);
            "as usual": () => "",
            "slow": slow(&mut s, false) => "warning db | their usual 2.0 ms | burst credit | dmesg | evidence [0]",
            "on a shared device": slow(&mut s, true) => "warning db | more than this volume",
        );
    }
}
