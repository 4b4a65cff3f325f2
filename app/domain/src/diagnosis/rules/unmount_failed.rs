//! `unmount-failed`: a node reported that it could not unmount a volume, and has reported no unmount of it since.

use std::collections::BTreeMap;

use super::shared::{node_plugin_cause, read_plugin_logs};
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Impact, Rule};
use crate::facts::{Role, Source};
use crate::names::Ref;
use crate::state::{FailedUnmount, VolumeReport};
use crate::text::{Sentence, shell};

pub const RULE: Rule = Rule {
    code: Code::UnmountFailed,
    title: "{} failed to unmount",
    needs: &[Source::Volumes, Source::Nodes],
    caused_by: &[
        Code::DrainUnsafe,
        Code::PluginNeverHealthy,
        Code::NodePluginDown,
    ],
    impact: Some(Impact::MountStranded),
    flags: &[Flag::QuotesAnError, Flag::StuckClaim],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    let clock = context.index.clock;
    let mut by_volume = BTreeMap::<_, Vec<_>>::new();
    for node in context.state.nodes.iter() {
        for failure in &node.failed_unmounts {
            if clock.has_passed(failure.first_at, clock.grace) {
                by_volume
                    .entry(&failure.volume)
                    .or_default()
                    .push((&node.this, failure));
            }
        }
    }
    by_volume
        .into_iter()
        .filter_map(|(volume, failures)| {
            finding(context, context.state.volumes.get(volume)?, &failures)
        })
        .collect()
}

/// `failures` has the node of each failure.
fn finding(
    context: &Context,
    volume: &VolumeReport,
    failures: &[(&Ref, &FailedUnmount)],
) -> Option<Finding> {
    let since = failures.iter().map(|(_, failure)| failure.first_at).min()?;
    let nodes: Vec<_> = failures.iter().map(|(node, _)| *node).collect();
    let node_names = Sentence::list(nodes.clone());
    let is_certain = failures.iter().all(|(_, failure)| failure.certain);
    let text = if is_certain {
        "Unmounting {} failed on {}, so the disk may still be mounted there."
    } else {
        "Unmounting {}, or a volume of that ID in another namespace, failed on {}. Nomad's event names no namespace, and csiwatch cannot tell which."
    };
    let summary = say!(text, &volume.this, node_names.clone());
    let evidence = failures.iter().map(|&(node, failure)| {
        Evidence::new(say!("{} reported the failure, and no unmount since.", node))
            .at(failure.last_at)
            .quoting(node, Some(&failure.error))
            .about([node])
    });

    let mut cause = None;
    let mut remedies = Vec::new();
    if let Some(plugin) = context.plugin_of(volume) {
        cause = nodes
            .iter()
            .find_map(|node| node_plugin_cause(context, plugin, node));
        for node in &nodes {
            remedies.extend(read_plugin_logs(context, plugin, Role::Node, node));
        }
    }
    let claims_there: Vec<_> = volume
        .claims
        .iter()
        .filter(|claim| nodes.iter().any(|node| claim.is_on(node)))
        .collect();
    let text = if is_certain && !claims_there.iter().any(|claim| claim.has_consumer()) {
        "On {}, see whether it is still mounted, and unmount it by hand."
    } else {
        "On {}, see whether it is still mounted, and for which allocation. Unmount nothing that a running task may use."
    };
    let command = format!("grep -F -- {} /proc/mounts", shell::quote(&volume.this.id));
    remedies.push(Remedy::command(say!(text, node_names), command));

    let blocks_others = is_certain && claims_there.iter().any(|claim| volume.is_locked_by(claim));
    let severity = Severity::critical_if(blocks_others);
    Some(
        RULE.finding(severity, &volume.this, since, summary)
            .because(cause)
            .evidence(evidence)
            .remedies(remedies),
    )
}

#[cfg(test)]
mod tests {
    use crate::diagnosis::testing::describe_findings;
    use crate::testing::*;

    #[test]
    fn it_lasts_until_an_unmount_succeeds_or_for_a_day_without_a_claim() {
        cases!(s = Scene::usual().exit("a2", 99), describe_findings(&s, Code::UnmountFailed);
            "just now": s.unmount("n0", "db: busy", 59) => "",
            "failed": s.unmount("n0", "db: busy", 60).unmount("n0", "db: still busy", 5)
                => "warning db | for 60 s | failed on n0 | still busy | alloc logs -stderr -namespace default a0 \
                    | grep -F -- db /proc/mounts",
            "then succeeded": s.unmount("n0", "db: busy", 60).unmount("n0", "db", 60) => "",
            "succeeded before": s.unmount("n0", "db", 61).unmount("n0", "db: busy", 60) => "warning db",
            "another succeeded": s.unmount("n0", "db: busy", 60).unmount("n0", "web", 5) => "warning db",
            "a mount failed": s.node_event("n0", NodeEventKind::Mount, "db: no disk", 60) => "",
            "claimed there": s.and_place("db", "n0").unmount("n0", "db: busy", 90_000) => "critical db | Unmount nothing that",
            "claimed elsewhere": s.and_place("db", "n1").unmount("n0", "db: busy", 60) => "warning db",
            "within a day": s.unmount("n0", "db: busy", 86_399) => "warning db",
            "after a day": s.unmount("n0", "db: busy", 86_400) => "",
            "Nomad dropped the event": s.unmount("n0", "db: busy", 60).seen(5).node("n0").events.clear()
                => "warning db",
            "no node plugin": s.unmount("n0", "db: busy", 60).fail("a0", 99) => "warning db from node-plugin-down",
        );
    }

    #[test]
    fn an_event_speaks_of_the_namesakes_that_ran_on_its_node() {
        let mut namesakes = Scene::usual();
        let mut other = namesakes.volume("db").clone();
        (other.spec.key, other.claims) = (Key::new("team", "db"), Some(Vec::new()));
        namesakes
            .facts
            .volumes
            .insert(other.spec.key.clone(), other.into());
        let both_here = |s: &mut Scene| {
            s.and_place("db", "n0").release("a3").alloc("a3").job = Key::new("team", "db")
        };
        cases!(s = namesakes, describe_findings(&s, Code::UnmountFailed);
            "one has left it": s.with(both_here).end("a3", 60).unmount("n0", "db: busy", 60) => "warning team/db | unmount it by hand \
                    | may still be mounted there.]",
            "the other has": s.with(both_here).end("a2", 60).unmount("n0", "db: busy", 60) => "critical db",
            "the other left later": s.with(both_here).end("a3", 60).end("a2", 44).unmount("n0", "db: busy", 60) => "warning team/db",
            "its holder has vanished": s.with(both_here).seen(99).collect("a2").unmount("n0", "db: busy", 60) => "critical db",
            "only one runs there": s.unmount("n0", "db: busy", 60) => "warning team/db | cannot tell which | and for which allocation",
            "neither ran there": s.unmount("n1", "db: busy", 60) => "warning db, warning team/db | cannot tell which",
            "both have left": s.with(both_here).end("a2", 60).end("a3", 60).unmount("n0", "db: busy", 60).unmount("n0", "db", 5)
                => "warning db, warning team/db | cannot tell which",
            "the error names one": s.with(both_here).end("a2", 60).end("a3", 60).unmount("n0", "db: /per-alloc/a3/ is busy", 60) => "warning team/db",
        );
    }
}
