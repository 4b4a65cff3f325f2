//! Each allowed plan is carried out on a generated cluster, as the runner would: the guards, then
//! the call, then a new report. The calls take effect by Nomad's rules, and are judged against who
//! really writes, without the planner's help.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::simulation::Simulation;
use crate::plans;
use crate::testing::*;

#[test]
fn no_allowed_plan_harms_a_writer_or_starts_a_second() {
    let exercised = RefCell::new(BTreeMap::<String, usize>::new());
    let count = |what: String| *exercised.borrow_mut().entry(what).or_default() += 1;
    for_each_cluster(400, |cluster| {
        let report = cluster.report();
        for intent in intents(&cluster) {
            let plan = plans::plan(&report, &intent, &Access::Everything);
            assert_eq!(plan.allowed, !plan.steps.is_empty(), "{plan:?}");
            count(match (plan.allowed, plan.acknowledgements.is_empty()) {
                (false, _) => format!("{} blocked", plan.action),
                (true, true) => format!("{} allowed", plan.action),
                (true, false) => format!("{} acknowledged", plan.action),
            });
            if plan.allowed && Simulation::new(&cluster, &plan).carry_out() > 0 {
                count(format!("{} started a writer", plan.action));
            }
        }
    });
    // The property would also hold if every plan were blocked, or if no call did anything.
    let exercised = exercised.into_inner();
    // A grow always asks about secrets.
    for outcome in ["grow-volume blocked", "grow-volume acknowledged"] {
        assert!(
            exercised.get(outcome) >= Some(&3),
            "{outcome}: {exercised:#?}"
        );
    }
    for (action, outcomes) in [
        ("detach-volume", &["acknowledged", "started a writer"][..]),
        ("force-deregister-volume", &["acknowledged"]),
        ("restore-volume", &["acknowledged"]),
        ("snapshot-volume", &[]),
        ("restore-snapshot", &["acknowledged"]),
        ("delete-snapshot", &[]),
        ("purge-job", &["acknowledged"]),
        ("stop-job", &[]),
        ("drain-node", &["started a writer"]),
        ("evaluate-job", &["started a writer"]),
        ("replace-allocation", &["started a writer"]),
        ("enable-node", &["started a writer"]),
    ] {
        for outcome in ["blocked", "allowed"].iter().chain(outcomes) {
            assert!(
                exercised.get(&format!("{action} {outcome}")) >= Some(&3),
                "{action} {outcome}: {exercised:#?}"
            );
        }
    }
}

#[test]
fn a_disk_with_two_true_writers_is_never_healthy() {
    let doubled = RefCell::new(0);
    for_each_cluster(400, |cluster| {
        let report = cluster.report();
        let writers = cluster.writers();
        let on_the_disk = writers.iter().filter(|writer| writer.disk == "ext-db");
        if on_the_disk.count() < 2 {
            return;
        }
        *doubled.borrow_mut() += 1;
        for volume in report.volumes.iter() {
            if volume.spec().external_id == "ext-db" {
                assert!(
                    volume.health < Health::Healthy,
                    "{} is healthy",
                    volume.this
                );
            }
        }
    });
    assert!(doubled.into_inner() > 20);
}

#[test]
fn a_button_shows_the_first_blocker_of_its_plan() {
    for_each_cluster(100, |cluster| {
        let report = cluster.report();
        for intent in intents(&cluster) {
            for access in [Access::Everything, default_only()] {
                let whole = plans::plan(&report, &intent, &access);
                let first = plans::first_blocker(&report, &intent, &access);
                assert_eq!(first.as_ref(), whole.blockers.first());
            }
        }
    });
}
