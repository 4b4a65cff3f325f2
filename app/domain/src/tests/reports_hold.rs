//! Properties that hold for the report of every generated cluster.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::snapshot::Snapshot;
use crate::testing::*;

#[test]
fn any_facts_give_a_report_whose_causes_exist_and_end() {
    let codes = RefCell::new(BTreeSet::new());
    for_each_cluster(200, |cluster| {
        let view = View::of(cluster.report().into(), &crate::Access::Everything);
        for finding in view.findings.iter() {
            let chain = std::iter::successors(Some(finding), |it| {
                it.caused_by
                    .as_deref()
                    .map(|id| view.findings.get(id).expect(id))
            });
            assert!(chain.take(50).count() < 50, "{} is in a cycle", finding.id);
            assert!(
                !finding.remedies.is_empty() && !finding.evidence.is_empty(),
                "{finding:?}"
            );
            codes.borrow_mut().insert(finding.code);
        }
        let grouped: usize = view
            .causes()
            .iter()
            .map(|cause| 1 + cause.effects.len() + cause.alike.len())
            .sum();
        assert_eq!(grouped, view.findings.len());
        assert!(
            view.plugins
                .iter()
                .all(|it| it.nodes.healthy <= it.nodes.expected
                    && it.controllers.healthy <= it.controllers.expected)
        );
        if !view.gaps.is_empty() {
            assert!(view.summary.health < Health::Degraded && !view.unchecked.is_empty());
        }
    });
    assert!(codes.borrow().len() >= 14, "{codes:?}");
}

#[test]
fn facts_that_contradict_each_other_give_a_report_too() {
    for_each_cluster(60, |cluster| {
        let damages: [fn(&mut Facts); 6] = [
            |facts| facts.nodes.clear(),
            |facts| facts.jobs.clear(),
            |facts| facts.plugins.clear(),
            |facts| {
                for alloc in facts.allocations.values_mut() {
                    Arc::make_mut(alloc).group = None;
                }
            },
            |facts| {
                for alloc in facts.allocations.values_mut() {
                    Arc::make_mut(alloc).modified_at = jiff::Timestamp::MAX;
                }
            },
            |facts| {
                for job in facts.jobs.values_mut() {
                    Arc::make_mut(job).spec = None;
                }
            },
        ];
        for damage in damages {
            let mut scene = cluster.scene.clone();
            damage(&mut scene.facts);
            assert_eq!(
                scene.look(&cluster.memory, 0).0.volumes.len(),
                scene.facts.volumes.len()
            );
        }
    });
}

fn assert_same(a: &Report, b: &Report) {
    let json = |it: &Report| {
        let rows = (
            it.plugins.iter().collect::<Vec<_>>(),
            it.volumes.iter().collect::<Vec<_>>(),
            it.jobs.iter().collect::<Vec<_>>(),
            it.nodes.iter().collect::<Vec<_>>(),
        );
        serde_json::json!((rows, it.findings.iter().collect::<Vec<_>>()))
    };
    assert_eq!(json(a), json(b));
}

/// Nomad's lists become maps, which have no order. This reverses the parts of the facts that do
/// have one.
#[test]
fn the_order_of_the_input_does_not_matter() {
    for_each_cluster(60, |cluster| {
        let mut reversed = cluster.clone();
        let facts = &mut reversed.scene.facts;
        for volume in facts.volumes.values_mut() {
            if let Some(claims) = &mut Arc::make_mut(volume).claims {
                claims.reverse();
            }
        }
        for node in facts.nodes.values_mut() {
            Arc::make_mut(node).events.reverse();
        }
        facts.gaps.reverse();
        assert_same(&cluster.report(), &reversed.report());
    });
}

#[test]
fn a_snapshot_gives_the_same_report_even_after_an_editor() {
    for_each_cluster(60, |cluster| {
        let pretty = serde_json::to_string_pretty(&Snapshot::new(
            cluster.scene.facts.clone(),
            cluster.memory.clone(),
            Vec::new(),
        ))
        .unwrap();
        let read = Snapshot::parse(&format!("\u{feff}{}", pretty.replace('\n', "\r\n"))).unwrap();
        assert_same(
            &cluster.report(),
            &crate::derive(read.facts.into(), &read.memory, ago(0), GRACE).0,
        );
    });
}

#[test]
fn the_verdict_is_never_healthy_above_anything_that_is_down_and_a_finding_follows_in_time() {
    for_each_cluster(200, |cluster| {
        let (report, memory) = cluster.scene.look(&cluster.memory, 0);
        let view = View::of(report.into(), &crate::Access::Everything);
        let summary = &view.summary;
        let tallies = [
            &summary.plugins,
            &summary.volumes,
            &summary.jobs,
            &summary.allocations,
            &summary.nodes,
        ];
        let is_any_down = tallies
            .iter()
            .any(|tally| tally.by_health[&Health::Down] > 0);
        assert!(
            !is_any_down || summary.health < Health::Healthy,
            "{summary:?}"
        );
        for finding in view
            .findings
            .iter()
            .filter(|finding| finding.severity != Severity::Info)
        {
            assert_ne!(
                view.find(&finding.subject).map(|(_, health)| health),
                Some(Health::Healthy),
                "{finding:?}"
            );
        }

        // Some minutes later, a finding must explain whatever is still not healthy.
        let (_, memory) = cluster.scene.look(&memory, -200);
        let (later, _) = cluster.scene.look(&memory, -400);
        let later = View::of(later.into(), &crate::Access::Everything);
        assert!(
            !later.gaps.is_empty() || later.unexplained.all().next().is_none(),
            "{:?}",
            later.unexplained
        );
    });
}
