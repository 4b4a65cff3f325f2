//! How many instances of a plugin are expected and healthy, also during updates.

use crate::testing::*;

/// Allocation `a0` runs on n0, `a1` on n1, and `a2` on n2.
fn three_nodes() -> Scene {
    let mut scene = Scene::new(&["n0", "n1", "n2"]);
    scene.plugin_job("nodes", JobKind::System, Serves::Node);
    for node in ["n0", "n1", "n2"] {
        scene.place("nodes", node);
    }
    scene
}

/// The healthy and the expected node instances, and the plugin's health.
fn node_counts(report: &Report) -> (usize, usize, Health) {
    let plugin = report.plugins.iter().next().unwrap();
    (plugin.nodes.healthy, plugin.nodes.expected, plugin.health)
}

#[test]
fn expected_nodes_are_derived() {
    let check = |case: &str, expected, change: fn(&mut Scene)| {
        let mut scene = three_nodes();
        let (_, memory) = scene.look(&Memory::default(), 5);
        change(&mut scene);
        assert_eq!(node_counts(&scene.look(&memory, 0).0), expected, "{case}");
    };
    let short = (2, 3, Health::Degraded);
    let smaller = (2, 2, Health::Healthy);
    check("failed", short, |scene| _ = scene.set("a0", Run, Failed, 1));
    check("collected", short, |scene| _ = scene.collect("a0"));
    check("disconnected", short, |scene| {
        scene.node("n0").status = NodeStatus::Disconnected
    });
    check("queued", (3, 4, Health::Degraded), |scene| {
        scene.job("nodes").queued = [("main".into(), 1)].into()
    });
    check("another allocation's fingerprint", short, |scene| {
        scene.fingerprint(Role::Node, "n0").allocation = "old".into();
    });
    check("stopping under a live claim", short, |scene| {
        scene.consumer("db", AccessMode::SingleNodeWriter);
        scene.place("db", "n0");
        scene.set("a0", Stop, Running, 1);
    });
    check("node down", smaller, |scene| {
        scene.node("n0").status = NodeStatus::Down;
        scene.set("a0", Stop, Lost, 1);
    });
    check("failed, then drained", smaller, |scene| {
        scene.set("a0", Run, Failed, 1);
        (scene.node("n0").eligible, scene.node("n0").drained_at) = (false, Some(ago(1)));
    });
    check("constrained away", smaller, |scene| {
        _ = scene.keep_off("nodes", "n0").set("a0", Stop, Complete, 1)
    });
    check("stopped by hand", short, |scene| {
        _ = scene.set("a0", Stop, Complete, 1)
    });
    check("collected, then a new version", short, |scene| {
        scene.collect("a0");
        scene.spec("nodes").version = 1;
    });
    check("stopped", (0, 0, Health::Stopped), |scene| {
        scene.job("nodes").stopped = true
    });
    check("detail unreadable", (0, 3, Health::Unknown), |scene| {
        scene.plugin().detail = None
    });
}

#[test]
fn a_node_that_the_job_admits_is_expected_without_a_memory() {
    let unjudged = Constraint {
        attribute: "${attr.x}".into(),
        operator: "distinct_property".into(),
        value: "1".into(),
    };
    cases!(s = three_nodes().collect("a0"), format!("{:?}", node_counts(&s.report()));
        "admitted": () => "(2, 3, Degraded)",
        "ruled out": s.keep_off("nodes", "n0") => "(2, 2, Healthy)",
        "another datacenter": s.node("n0").datacenter = "dc2".into() => "(2, 3, Degraded)",
        "one that it does not name": s.with(|s| s.spec("nodes").datacenters = vec!["dc1".into()]).node("n0").datacenter = "dc2".into() => "(2, 2, Healthy)",
        "ineligible": s.make_ineligible("n0") => "(2, 2, Healthy)",
        "a constraint that cannot be judged": s.group("nodes").constraints.push(unjudged.clone()) => "(2, 2, Healthy)",
        "Nomad has it as queued": s.job("nodes").queued = [("main".into(), 1)].into() => "(2, 3, Degraded)",
    );
}

#[test]
fn a_canary_does_not_lift_healthy_above_expected() {
    let mut scene = three_nodes();
    scene.plugin_job("controller", JobKind::Service, Serves::Controller);
    scene.place("controller", "n0");
    scene.place("controller", "n1");
    let report = scene.report();
    let plugin = report.plugins.iter().next().unwrap();
    assert_eq!(
        (
            plugin.controllers.healthy,
            plugin.controllers.expected,
            plugin.mode
        ),
        (1, 1, Mode::Split)
    );
}

#[test]
fn a_long_rolling_update_raises_nothing_but_one_slow_node_does() {
    let mut memory = three_nodes().look(&Memory::default(), 200).1;
    let mut findings_at = |restarting: &str, began: i64, now: i64| {
        let mut scene = three_nodes();
        scene.set(restarting, Run, Pending, began);
        scene.alloc(restarting).created_at = ago(began);
        let report;
        (report, memory) = scene.look(&memory, now);
        report
            .findings
            .iter()
            .map(|finding| finding.code.to_string())
            .collect::<Vec<_>>()
    };
    for (restarting, began, now) in [
        ("a0", 160, 160),
        ("a0", 160, 111),
        ("a1", 110, 110),
        ("a1", 110, 61),
        ("a2", 60, 60),
        ("a2", 60, 1),
    ] {
        assert_eq!(
            findings_at(restarting, began, now),
            [""; 0],
            "{restarting} at {now}"
        );
    }
    assert_eq!(findings_at("a2", 60, 0), ["node-plugin-down"]);
}

#[test]
fn an_update_that_empties_nomads_record_raises_nothing_for_instances_that_wait_their_turn() {
    let mut scene = three_nodes();
    let dropped = std::mem::take(&mut scene.plugin().detail.as_mut().unwrap().nodes);
    scene.submit("nodes", 10).spec("nodes").version = 1;
    let just_now = scene.report();
    assert_eq!(
        (node_counts(&just_now), just_now.findings.len()),
        ((0, 3, Health::Degraded), 0)
    );

    scene.job("nodes").submitted_at = Some(ago(600));
    assert!(
        scene
            .report()
            .findings
            .get("node-plugin-down:disk")
            .is_some()
    );
    for (node, fingerprint) in dropped {
        scene
            .node(node.as_str())
            .fingerprints
            .insert(PLUGIN.into(), fingerprint.into());
    }
    assert_eq!(node_counts(&scene.report()), (3, 3, Health::Healthy));
}

#[test]
fn only_an_allocation_that_vanishes_while_stuck_leaves_a_note_on_its_node_and_for_a_week() {
    const WEEK: i64 = 7 * 24 * 3_600;
    for (case, client, is_hidden, expected) in [
        ("stuck", Running, false, 1),
        ("lost with its node", Lost, false, 1),
        ("seen to end", Complete, false, 0),
        ("only out of sight", Running, true, 0),
    ] {
        let mut scene = Scene::new(&["n0"]);
        scene.plugin_job("nodes", JobKind::System, Serves::Node);
        let id = scene.place("nodes", "n0");
        scene.set(&id, Stop, Running, 900);
        let (_, memory) = scene.look(&Memory::default(), 20);
        scene.set(&id, Stop, client, 900);
        let (_, memory) = scene.look(&memory, 10);
        scene.collect(&id);
        if is_hidden {
            scene.gap(Scope::List(Source::Allocations));
        }
        let (_, memory) = scene.look(&memory, 0);
        let notes = |later: i64| {
            scene
                .look(&memory, -later)
                .0
                .nodes
                .iter()
                .flat_map(|it| &it.notes)
                .count()
        };
        assert_eq!((notes(WEEK - 1), notes(WEEK)), (expected, 0), "{case}");
    }
}
