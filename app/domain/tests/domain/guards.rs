//! What a guard says in the middle of an action, when the cluster has moved on since the plan.

use std::sync::Arc;

use domain::Ref;
use domain::facts::*;
use domain::plans::{self, Action, Intent, Plan};

use crate::scene::*;

fn with_consumers(jobs: [&str; 2]) -> (Scene, [domain::Id; 2]) {
    let mut scene = Scene::new(&["n1"]);
    scene.plugin_job("nodes", JobKind::System, Serves::Node);
    scene.place("nodes", "n1");
    let holders = jobs.map(|job| {
        scene.consumer(job, AccessMode::SingleNodeWriter);
        scene.place(job, "n1")
    });
    (scene, holders)
}

fn objection(plan: &Plan, scene: &Scene) -> Option<String> {
    let guard = plan.steps.iter().rev().find_map(|step| step.work.guard.as_ref()).unwrap();
    guard.objection(&scene.report()).map(|why| why.to_string())
}

fn exit_and_release(scene: &mut Scene, holder: &str, volume: &str, seconds_ago: i64) {
    scene.set(holder, DesiredStatus::Stop, ClientStatus::Complete, seconds_ago);
    let event = |kind: &str, at| TaskEvent { at, task: "app".into(), kind: kind.into(), message: String::new() };
    Arc::make_mut(scene.0.allocations.get_mut(holder).unwrap()).events =
        vec![event("Started", ago(999)), event("Terminated", ago(seconds_ago))];
    scene.claims(volume).clear();
}

fn unmount(volume: &str, seconds_ago: i64, error: Option<&str>) -> NodeEvent {
    NodeEvent {
        at: ago(seconds_ago),
        kind: NodeEventKind::Unmount,
        volume: Some(volume.into()),
        error: error.map(String::from),
    }
}

#[test]
fn an_acknowledged_holder_that_comes_back_stops_a_detach() {
    let (mut scene, [holder, _]) = with_consumers(["db", "other"]);
    scene.0.cluster.version = Some("1.6.3".into());
    scene.set(&holder, DesiredStatus::Stop, ClientStatus::Lost, 999);
    let plan = plans::plan(&scene.report(), &Intent::new(Action::DetachVolume, Ref::volume(&key("db"))));
    assert_eq!(objection(&plan, &scene), None);
    scene.set(&holder, DesiredStatus::Stop, ClientStatus::Running, 1);
    assert!(objection(&plan, &scene).unwrap().contains("release db"));
}

#[test]
fn vouching_for_one_unmount_does_not_excuse_another() {
    let (mut scene, [silent, failed]) = with_consumers(["silent", "failed"]);
    exit_and_release(&mut scene, &silent, "silent", 60);
    exit_and_release(&mut scene, &failed, "failed", 11);
    scene.node("n1").events.push(unmount("failed", 10, Some("busy")));
    let plan = plans::plan(&scene.report(), &Intent::new(Action::DrainNode, Ref::node("n1", "n1")));
    assert!(plan.acknowledgements[0].text.text().starts_with("I have checked that failed is no longer"));
    assert_eq!(objection(&plan, &scene).unwrap(), "The node has not reported that it unmounted silent.");
    scene.node("n1").events.push(unmount("silent", 5, None));
    assert_eq!(objection(&plan, &scene), None);
}

#[test]
fn an_unmount_in_one_namespace_does_not_clear_a_failure_in_another() {
    let (mut scene, [holder, _]) = with_consumers(["db", "other"]);
    scene.node("n1").events = vec![unmount("db", 100, Some("busy")), unmount("db", 90, None)];
    let failures = |scene: &Scene| scene.report().nodes.iter().next().unwrap().failed_unmounts.len();
    assert_eq!(failures(&scene), 0);

    let (mut twin, mut its_holder) =
        (Volume::clone(&scene.0.volumes[&key("db")]), Allocation::clone(&scene.0.allocations[&holder]));
    (twin.spec.key.namespace, twin.claims) = ("team".into(), Some(Vec::new()));
    (its_holder.id, its_holder.job.namespace) = ("b0".into(), "team".into());
    scene.0.volumes.insert(twin.spec.key.clone(), twin.into());
    scene.0.allocations.insert(its_holder.id.clone(), its_holder.into());
    assert_eq!(failures(&scene), 2);
}
