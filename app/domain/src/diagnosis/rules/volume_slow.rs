//! `volume-slow`: a volume's requests take several times as long as usual, under no more load.
//!
//! The finding names only the usual latency. A view adds the present figures, which change too often to be part of a report.

use std::collections::BTreeMap;

use super::shared::{describe_host_volumes, host_volumes_in, seen_at_path, steady_subject};
use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::{Slowness, Source};
use crate::names::{Key, Ref};
use crate::state::HostVolumeReport;
use crate::text::{Sentence, latency};

pub const RULE: Rule = Rule {
    code: Code::VolumeSlow,
    title: "{} has turned slow",
    needs: &[Source::Volumes],
    caused_by: &[Code::VolumeAbnormal, Code::MountBroken],
    impact: None,
    flags: &[Flag::SparesData],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    let slow = context.index.facts.disks.slow.iter();
    slow.filter_map(|(key, slowness)| finding(context, key, slowness))
        .chain(of_host_volumes(context))
        .collect()
}

/// The host volumes on one device share one finding.
fn of_host_volumes(context: &Context) -> Vec<Finding> {
    let mut by_device = BTreeMap::<_, (&Slowness, Vec<_>)>::new();
    for (volume, slowness) in host_volumes_in(context, &context.index.facts.disks.slow) {
        if let Some(seen) = seen_at_path(context, volume) {
            let (_, volumes) = by_device
                .entry((&volume.node, &seen.device))
                .or_insert((slowness, Vec::new()));
            volumes.push(volume);
        }
    }
    by_device
        .into_values()
        .filter_map(|(slowness, volumes)| of_device(context, &volumes, slowness))
        .collect()
}

fn of_device(
    context: &Context,
    volumes: &[&HostVolumeReport],
    slowness: &Slowness,
) -> Option<Finding> {
    if !volumes.iter().any(|it| it.is_needed) {
        return None;
    }
    let subject = steady_subject(context, RULE.code, volumes)?;
    let since = context.since(RULE.code, &subject.this, Some(slowness.since));
    let what = say!("The disk under {}", describe_host_volumes(subject, volumes));
    let text = "See whether the disk is failing, is throttled, has used up its burst credit, or is being rebuilt.";
    Some(
        RULE.finding(
            Severity::Warning,
            &subject.this,
            since,
            summary(what, slowness),
        )
        .because(context.earlier_finding(&[Code::MountBroken], &subject.this))
        .related(
            volumes
                .iter()
                .flat_map(|it| [&it.this].into_iter().chain(&it.jobs)),
        )
        .remedies([
            read_kernel_log(context, subject.node.as_ref()?),
            Remedy::advice(text),
        ]),
    )
}

fn summary(what: Sentence, slowness: &Slowness) -> Sentence {
    let text = "{} has turned slow. Its requests take several times their usual {}, and it was given no more work.";
    say!(text, what, latency(slowness.usual_latency.into()))
}

fn read_kernel_log(context: &Context, node: &Ref) -> Remedy {
    let text = say!(
        "On {}, look for resets and timeouts.",
        by_hand::describe_host(context.state, node)
    );
    Remedy::command(text, "sudo dmesg -T | tail -n 40".into())
}

fn finding(context: &Context, key: &Key, slowness: &Slowness) -> Option<Finding> {
    let volume = context.state.volumes.get(&Ref::volume(key))?;
    let summary = summary((&volume.this).into(), slowness);
    let mut evidence = Vec::new();
    if slowness.is_shared {
        let text = "The figures are of a device that has more than this volume on it.";
        evidence.push(Evidence::new(text.into()));
    }
    let text = "See at your storage provider whether the disk is throttled, has used up its burst credit, or is being rebuilt.";
    let mut remedies = vec![Remedy::advice(text)];
    if let Some(mount) = volume.mounts.first() {
        remedies.push(read_kernel_log(context, &mount.node));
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
