use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::Slowness;
use crate::names::{Key, Ref};
use crate::text::latency;

/// It names the usual latency, and a view adds the present figures, which change too often for a report.
pub fn check(context: &Context) -> Vec<Finding> {
    context
        .index
        .facts
        .disks
        .slow
        .iter()
        .filter_map(|(key, slowness)| finding(context, key, slowness))
        .collect()
}

fn finding(context: &Context, key: &Key, slowness: &Slowness) -> Option<Finding> {
    let volume = context.state.volumes.get(&Ref::volume(key))?;
    let summary = say!(
        "{} has turned slow. Its requests take several times their usual {}, and it was given no more work.",
        &volume.this,
        latency(slowness.usual_latency.into())
    );
    let shared = "The figures are of a device that has more than this volume on it.";
    let provider = "See at your storage provider whether the disk is throttled, has used up its burst credit, or is being rebuilt.";
    let kernel_log = volume.mounts.first().map(|mount| {
        let text = say!(
            "On {}, look for resets and timeouts.",
            by_hand::host(context.state, &mount.node)
        );
        Remedy::command(text, "sudo dmesg -T | tail -n 40".into())
    });
    Some(
        Finding::new(
            Code::VolumeSlow,
            Severity::Warning,
            &volume.this,
            slowness.since,
            summary,
        )
        .because(context.earlier(&[Code::VolumeAbnormal, Code::MountBroken], &volume.this))
        .related(&volume.jobs)
        .evidence(slowness.is_shared.then(|| Evidence::new(shared.into())))
        .remedies([Remedy::advice(provider)].into_iter().chain(kernel_log)),
    )
}

#[cfg(test)]
mod tests {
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
        cases!(s = Scene::usual().probe("n0", 1), s.findings(Code::VolumeSlow);
            "as usual": () => "",
            "slow": slow(&mut s, false) => "warning db | their usual 2.0 ms | burst credit | dmesg | !more than this volume",
            "on a shared device": slow(&mut s, true) => "warning db | more than this volume",
        );
    }
}
