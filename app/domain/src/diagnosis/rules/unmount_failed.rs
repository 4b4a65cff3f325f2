use std::collections::BTreeMap;

use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::Role;
use crate::state::{FailedUnmount, NodeReport, VolumeReport};
use crate::text::{Sentence, shell};

pub fn check(context: &Context) -> Vec<Finding> {
    let clock = context.index.clock;
    let mut by_volume = BTreeMap::<_, Vec<_>>::new();
    for node in context.state.nodes.iter() {
        for failure in node
            .failed_unmounts
            .iter()
            .filter(|failure| clock.has_passed(failure.first_at, clock.grace))
        {
            by_volume
                .entry(&failure.volume)
                .or_default()
                .push((node, failure));
        }
    }
    by_volume
        .iter()
        .filter_map(|(volume, failures)| {
            finding(context, context.state.volumes.get(*volume)?, failures)
        })
        .collect()
}

fn finding(
    context: &Context,
    volume: &VolumeReport,
    failures: &[(&NodeReport, &FailedUnmount)],
) -> Option<Finding> {
    let since = failures.iter().map(|(_, failure)| failure.first_at).min()?;
    let nodes = || failures.iter().map(|(node, _)| &node.this);
    let is_certain = failures.iter().all(|(_, failure)| failure.certain);
    let summary = match is_certain {
        true => say!(
            "Unmounting {} failed on {}, so the disk may still be mounted there.",
            &volume.this,
            Sentence::list(nodes())
        ),
        false => say!(
            "Unmounting {}, or a volume of that ID in another namespace, failed on {}. Nomad's event names no namespace, and csiwatch cannot tell which.",
            &volume.this,
            Sentence::list(nodes())
        ),
    };
    let evidence = failures.iter().map(|(node, failure)| {
        Evidence::new(say!(
            "{} reported the failure, and no unmount since.",
            &node.this
        ))
        .at(failure.last_at)
        .quoting(&node.this, Some(&failure.error))
        .about([&node.this])
    });
    let plugin = context.plugin_of(volume);
    let logs = plugin
        .into_iter()
        .flat_map(|plugin| nodes().flat_map(|node| context.logs_of(plugin, Role::Node, node)));
    let there = || {
        volume
            .claims
            .iter()
            .filter(|claim| nodes().any(|node| claim.is_on(node)))
    };
    let next = match is_certain && !there().any(|claim| claim.has_consumer()) {
        true => "and unmount it by hand",
        false => "and for which allocation. Unmount nothing that a running task may use",
    };
    let look = format!("grep -F -- {} /proc/mounts", shell::quote(&volume.this.id));
    let by_hand = Remedy::command(
        say!(
            "On {}, see whether it is still mounted, {}.",
            Sentence::list(nodes()),
            next
        ),
        look,
    );
    let still_bars = is_certain && there().any(|claim| volume.is_shut_by(claim));
    let finding = Finding::new(
        Code::UnmountFailed,
        Severity::critical_if(still_bars),
        &volume.this,
        since,
        summary,
    );
    Some(
        finding
            .because(nodes().find_map(|node| context.why_unserved(plugin?, node)))
            .evidence(evidence)
            .remedies(logs.chain([by_hand])),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_lasts_until_an_unmount_succeeds_or_for_a_day_without_a_claim() {
        cases!(s = Scene::usual().exit("a2", 99), s.findings(Code::UnmountFailed);
            "just now": s.unmount("n0", "db: busy", 59) => "",
            "failed": s.unmount("n0", "db: busy", 60).unmount("n0", "db: still busy", 5)
                => "warning db | for 60 s | failed on n0 | still busy | alloc logs -stderr -namespace default a0 \
                    | grep -F -- db /proc/mounts",
            "then succeeded": s.unmount("n0", "db: busy", 60).unmount("n0", "db", 60) => "",
            "succeeded before": s.unmount("n0", "db", 61).unmount("n0", "db: busy", 60) => "warning db",
            "another succeeded": s.unmount("n0", "db: busy", 60).unmount("n0", "web", 5) => "warning db",
            "a mount failed": s.node_event("n0", NodeEventKind::Mount, "db: no disk", 60) => "",
            "claimed there": s.and("db", "n0").unmount("n0", "db: busy", 90_000) => "critical db | Unmount nothing that",
            "claimed elsewhere": s.and("db", "n1").unmount("n0", "db: busy", 60) => "warning db",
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
            s.and("db", "n0").release("a3").alloc("a3").job = Key::new("team", "db")
        };
        cases!(s = namesakes, s.findings(Code::UnmountFailed);
            "one has left it": s.with(both_here).end("a3", 60).unmount("n0", "db: busy", 60) => "warning team/db | unmount it by hand | !cannot tell",
            "the other has": s.with(both_here).end("a2", 60).unmount("n0", "db: busy", 60) => "critical db",
            "the other left later": s.with(both_here).end("a3", 60).end("a2", 44).unmount("n0", "db: busy", 60) => "warning team/db",
            "its holder has vanished": s.with(both_here).seen(99).collect("a2").unmount("n0", "db: busy", 60) => "critical db",
            "only one runs there": s.unmount("n0", "db: busy", 60) => "warning team/db | cannot tell which | !unmount it by hand",
            "neither ran there": s.unmount("n1", "db: busy", 60) => "warning db, warning team/db | cannot tell which",
            "both have left": s.with(both_here).end("a2", 60).end("a3", 60).unmount("n0", "db: busy", 60).unmount("n0", "db", 5)
                => "warning db, warning team/db | cannot tell which",
            "the error names one": s.with(both_here).end("a2", 60).end("a3", 60).unmount("n0", "db: /per-alloc/a3/ is busy", 60) => "warning team/db",
        );
    }
}
