use std::collections::BTreeMap;

use super::Context;
use crate::Sentence;
use crate::finding::{Code, Evidence, Finding, Remedy, Severity};
use crate::report::{FailedUnmount, NodeReport, VolumeReport};
use crate::text::shell;

pub fn check(context: &Context) -> Vec<Finding> {
    let clock = context.index.clock;
    let mut by_volume = BTreeMap::<_, Vec<_>>::new();
    for node in context.report.nodes.iter() {
        for failure in node.failed_unmounts.iter().filter(|failure| clock.has_passed(failure.first_at, clock.grace)) {
            by_volume.entry(&failure.volume).or_default().push((node, failure));
        }
    }
    by_volume
        .iter()
        .filter_map(|(volume, failures)| finding(context, context.report.volumes.get(volume)?, failures))
        .collect()
}

fn finding(context: &Context, volume: &VolumeReport, failures: &[(&NodeReport, &FailedUnmount)]) -> Option<Finding> {
    let since = failures.iter().map(|(_, failure)| failure.first_at).min()?;
    let nodes = || failures.iter().map(|(node, _)| &node.this);
    let summary = say!(
        "Unmounting {} failed on {}, so the disk may still be mounted there.",
        &volume.this,
        Sentence::list(nodes())
    );
    let evidence = failures.iter().map(|(node, failure)| {
        Evidence::new(say!("{} reported the failure, and no unmount since.", &node.this))
            .at(failure.last_at)
            .quoting(Some(&failure.error))
    });
    let plugin = context.plugin_of(volume);
    let instances = nodes().filter_map(|node| plugin?.nodes.on(node).find_map(|instance| instance.allocation.as_ref()));
    let logs = instances
        .map(|alloc| Remedy::nomad(say!("Read the log of the node plugin, {}.", alloc), "alloc logs -stderr", alloc));
    let look = format!("grep -F -- {} /proc/mounts", shell::quote(&volume.this.id));
    let by_hand = Remedy::command(
        say!("On {}, see whether it is still mounted, and unmount it by hand.", Sentence::list(nodes())),
        look,
    );
    let still_bars =
        volume.claims.iter().any(|claim| volume.is_barred_by(claim) && nodes().any(|node| claim.is_on(node)));
    let finding = Finding::new(Code::UnmountFailed, Severity::critical_if(still_bars), &volume.this, since, summary);
    Some(
        finding
            .because(nodes().find_map(|node| context.why_unserved(plugin?, node)))
            .evidence(evidence)
            .remedies(logs.chain([by_hand])),
    )
}
