//! Checks who sees what of a host volume.

use std::collections::BTreeSet;

use crate::history::SpanRecorder;
use crate::testing::*;
use crate::view::Hits;

fn default() -> BTreeSet<String> {
    ["default".into()].into()
}

/// Job `pg` is sticky on n0's dynamic `data`, and job `covert` of another namespace writes to n2's
/// static `logs`.
fn scene() -> Scene {
    let mut scene = Scene::with_host_volumes();
    scene.make_sticky().offer("n2", "logs");
    scene.host_job("covert", "logs").and_place("covert", "n2");
    scene
}

/// For each volume: its node, and how many jobs, tasks and sticky claims it shows.
fn outline(view: &View) -> String {
    joined(view.host_volumes.iter().map(|it| {
        let (jobs, claims) = (it.jobs.len(), it.sticky_claims.len());
        format!(
            "{} {jobs}{}{claims}",
            it.describe(),
            it.disk.users().count()
        )
    }))
}

#[test]
fn each_part_of_a_host_volume_needs_its_own_right() {
    let scene = scene();
    assert_eq!(
        outline(&scene.view(&Access::Everything)),
        "data on n0 111, data on n1 000, logs on n2 110"
    );
    cases!(rights = Rights::default(), outline(&scene.view(&Access::Only(rights)));
        "nothing": () => "",
        "CSI volumes": rights.volumes = default() => "",
        "jobs": rights.jobs = default() => "",
        "nodes": rights.nodes = true => "logs on n2 000",
        "host volumes": rights.host_volumes = default() => "data 001, data 000",
        "those of another namespace": rights.host_volumes = ["covert-team".into()].into() => "",
        "with jobs": (rights.host_volumes, rights.jobs) = (default(), default()) => "data on n0 111, data 000",
        "nodes and the other job": (rights.nodes, rights.jobs) = (true, ["covert-team".into()].into()) => "logs on n2 110",
    );
}

/// All that the viewer can get of host volumes, with the timeline of each as a URL would ask for it.
fn all_output(scene: &Scene, access: &Access) -> String {
    let view = scene.view(access);
    let spans = SpanRecorder::new(Vec::new(), GRACE).record(&scene.report(), ago(0));
    let mut output = format!("{:?} {:?}", view.visible, view.namespaces);
    let volumes =
        ["dynamic-n0", "dynamic-n1", "n2:logs"].map(|id| Ref::new(Kind::HostVolume, None, id));
    for object in volumes.iter().chain(&["n0", "n1", "n2"].map(node)) {
        let own = spans
            .iter()
            .filter(|it| it.concerns(object))
            .cloned()
            .collect();
        for entry in view.timeline(object, own, &[], ago(0)).iter() {
            output += entry.text.text();
        }
    }
    for term in ["data", "logs", "claim-", "/"] {
        output += &format!("{:?}", Hits::search(&view, term, &[]));
    }
    output
}

#[test]
fn nothing_hidden_of_a_host_volume_appears_in_any_output() {
    let mut scene = scene();
    scene
        .seen(300)
        .crash("n2", 99)
        .drained("n0", 99)
        .exit("a0", 99)
        .refuse_host("pg", 99);
    let whole = all_output(&scene, &Access::Everything);
    let only = |nodes, jobs, host_volumes| {
        Access::Only(Rights {
            nodes,
            jobs,
            host_volumes,
            ..Rights::default()
        })
    };
    let none = BTreeSet::new;
    let viewers: [(_, &[_]); 4] = [
        (only(true, default(), default()), &[COVERT]),
        (
            only(true, default(), none()),
            &[COVERT, "claim-pg", "/nomad/", "dynamic-n1"],
        ),
        (
            only(false, default(), default()),
            &[COVERT, "/srv/logs", "n2"],
        ),
        (only(true, none(), none()), &[COVERT, "pg", "dynamic-n"]),
    ];
    for (access, hidden) in viewers {
        let output = all_output(&scene, &access);
        for words in hidden {
            assert!(whole.contains(words), "{words} is never shown");
            if let Some(at) = output.find(words) {
                panic!(
                    "{access:?} sees {words}: {}",
                    &output[at.saturating_sub(300)..output.len().min(at + 100)]
                );
            }
        }
    }
}

#[test]
fn a_timeline_needs_the_right_that_its_volume_needed_even_once_that_is_gone() {
    let mut scene = scene();
    let spans = SpanRecorder::new(Vec::new(), GRACE).record(&scene.report(), ago(9));
    scene.facts.dynamic_volumes.clear();
    scene.node("n0").host_volumes.clear();
    let as_in_a_url = Ref::new(Kind::HostVolume, None, "dynamic-n0");
    let own: Vec<_> = spans
        .into_iter()
        .filter(|it| it.concerns(&as_in_a_url))
        .collect();
    let kinds = |rights| {
        let timeline =
            scene
                .view(&Access::Only(rights))
                .timeline(&as_in_a_url, own.clone(), &[], ago(0));
        joined(timeline.iter().map(|it| format!("{:?}", it.kind)))
    };
    cases!(rights = Rights::default(), kinds(rights);
        "nodes and jobs": (rights.nodes, rights.jobs) = (true, default()) => "",
        "host volumes": rights.host_volumes = default() => "Health",
        "with jobs": (rights.host_volumes, rights.jobs) = (default(), default()) => "Health, ClaimTaken",
    );
}
