//! What is done and what is left of each action after an interruption.

use crate::testing::*;

/// Interrupts the plan that was made on `before`, and reviews it on `now`. The head is what is
/// left: an action, or "wait".
fn outline(before: &Scene, intent: &Intent, now: &Scene) -> String {
    let mut run = plans::Run::new("x".into(), before.plan(intent), "us".into(), None, ago(9));
    run.started_at = Some(ago(9));
    run.interrupt(ago(8));
    let work = plans::remaining_work(&run, &now.report());
    let head = work
        .left
        .iter()
        .map(|it| it.action.map_or("wait".into(), |action| action.to_string()));
    format!(
        "{} | done: {} left: {}",
        joined(head),
        joined(&work.done),
        joined(work.left.iter().map(|it| &it.text))
    )
}

#[test]
fn what_is_left_of_a_write_to_a_volume() {
    let dead = Scene::with_controller().end("a2", 99).clone();
    let placeholder = |s: &mut Scene| {
        let id = "csiwatch-wake-x";
        s.plugin_job(id, JobKind::Service, Serves::Node)
            .scale(id, 0)
            .group(id)
            .plugins[0]
            .plugin = id.into();
    };
    cases!(s = dead, outline(&dead, &detach("db"), &s);
        "nothing arrived": () => "detach-volume | still claimed",
        "released": s.release("a2") => "evaluate-job | db has no dead claim. left: db has not been placed",
        "placed": s.release("a2").and_place("db", "n1").set("a4", Run, Pending, 1) => "wait | not up yet",
        "running": s.release("a2").and_place("db", "n1") => " | done: db has no dead claim., db is running. left:",
        "a placeholder is left": s.release("a2").and_place("db", "n1").with(placeholder) => "remove-placeholder",
        "the job was stopped": s.release("a2").stop_job("db") => " | no longer meant to run",
        "the volume is gone": s.deregister("db").stop_job("db") => " | does not list db",
        "old facts": s.release("a2").and_place("db", "n1").go_stale() => "wait | cannot tell",
        "unread": s.hide_claims("db") => "wait | cannot tell",
    );
    cases!(s = dead, outline(&dead, &Intent::new(Action::ForceDeregisterVolume, volume("db")), &s);
        "there": () => "force-deregister-volume",
        "gone": s.deregister("db") => "",
    );
    let (spec, gone) = (
        dead.clone().volume("db").spec.clone(),
        dead.clone().deregister("db").clone(),
    );
    cases!(s = dead, outline(&gone, &restore(saved(spec.clone())), &s);
        "gone": s.deregister("db") => "restore-volume",
        "there": s.release("a2") => "evaluate-job | Nomad lists db",
    );
    let left = dead.clone().with(placeholder).clone();
    cases!(s = dead, outline(&left, &Intent::new(Action::RemovePlaceholder, volume("csiwatch-wake-x")), &s);
        "removed": () => "",
    );
    cases!(s = Scene::with_lost_writer(), outline(&Scene::with_lost_writer(), &Intent::new(Action::ConfirmStopped, volume("db")), &s);
        "in doubt": () => "confirm-stopped",
        "on record": s.vouch("a2", 5) => "",
    );
}

#[test]
fn what_is_left_of_an_action_on_a_job_or_an_allocation() {
    let usual = Scene::usual();
    cases!(s = usual, outline(&usual, &Intent::new(Action::StopJob, job("db")), &s);
        "nothing arrived": () => "stop-job",
        "submitted just before": s.submit("db", 9) => "stop-job",
        "stopping": s.stop_job("db").submit("db", 8).signal("a2", 5) => "wait | db is stopped | 1 allocation left",
        "stopped": s.stop_job("db").exit("a2", 5) => " | done: db is stopped. left:",
        "run again": s.submit("db", 8) => " | submitted anew",
    );
    let stopped = usual.clone().stop_job("db").exit("a2", 99).clone();
    cases!(s = stopped, outline(&stopped, &Intent::new(Action::PurgeJob, job("db")), &s);
        "nothing arrived": () => "purge-job",
        "gone": s.purge("db") => " | does not list db",
    );
    cases!(s = usual, outline(&usual, &Intent::new(Action::ReplaceAllocation, alloc("a1")), &s);
        "nothing arrived": () => "replace-allocation",
        "stopping": s.signal("a1", 5) => "wait | has not ended",
        "not evaluated": s.end("a1", 5) => "evaluate-job | a1 has ended",
        "it fails its probe": s.end("a1", 5).and_place("nodes", "n1").fail_probe(Role::Node, "n1", 2) => "wait | not up yet",
        "replaced": s.end("a1", 5).and_place("nodes", "n1") => " | nodes is running",
    );
    let short = usual.clone().share("db").scale("db", 2).clone();
    cases!(s = short, outline(&short, &Intent::new(Action::EvaluateJob, job("db")), &s);
        "the second is starting": s.and_place("db", "n1").wait("a3", 5) => "wait",
        "it runs": s.and_place("db", "n1") => " | db is running",
    );
    let failed = usual.clone().fail("a0", 5).fail("a1", 5).clone();
    cases!(s = failed, outline(&failed, &Intent::new(Action::EvaluateJob, job("nodes")), &s);
        "nothing arrived": () => "evaluate-job",
        "sick": s.and_place("nodes", "n0").and_place("nodes", "n1").fail_probe(Role::Node, "n0", 1).fail_probe(Role::Node, "n1", 1)
            => "wait",
    );
}

#[test]
fn what_is_left_of_an_action_on_a_node() {
    let usual = Scene::usual();
    cases!(s = usual, outline(&usual, &drain("n0"), &s);
        "nothing arrived": () => "drain-node | left: n0 is eligible",
        "closed": s.make_ineligible("n0") => "drain-node, enable-node, wait, wait | done: n0 is ineligible | a2 on n0",
        "the plugins run": s.make_ineligible("n0").exit("a2", 5).unmount("n0", "db", 4) => "drain-node, enable-node | a0 on n0",
        "a claim is stranded": s.make_ineligible("n0").end("a2", 5).end("a0", 5) => "drain-node, enable-node, wait | db is still claimed",
        "many are stuck": (3..13).for_each(|n| _ = s.writer(&format!("w{n}"), "n0").end(&format!("a{n}"), 5).make_ineligible("n0").end("a2", 5))
            => "drain-node, enable-node, wait, wait, wait, wait, wait, wait, wait, wait, wait, wait, wait | And 1 more claim. | must keep running",
        "an unmount failed": s.make_ineligible("n0").exit("a2", 5).unmount("n0", "db: busy", 4)
            => "drain-node, enable-node, wait | Unmounting db failed",
        "drained": s.make_ineligible("n0").exit("a2", 5).end("a0", 5) => " | runs no plugin",
    );
    let mut given_up = plans::Run::new(
        "x".into(),
        usual.plan(&drain("n0")),
        "us".into(),
        None,
        ago(9),
    );
    let call = plans::Exchange {
        at: ago(9),
        call: String::new(),
        status: Some(200),
        answer: None,
    };
    given_up.progress[0] = plans::StepRun {
        state: plans::StepState::Done,
        detail: None,
        calls: vec![call],
    };
    let work = plans::remaining_work(&given_up, &usual.report());
    assert_eq!(
        (joined(work.done), work.left.len()),
        ("The drain was given up: n0 takes work again.".into(), 0)
    );
    let closed = usual.clone().make_ineligible("n0").clone();
    cases!(s = usual, outline(&closed, &enable("n0", false), &s);
        "nothing arrived": s.make_ineligible("n0") => "enable-node",
        "eligible": () => "",
    );
}
