//! Checks that nothing hidden reaches a viewer, and that nothing readable is lost.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use crate::history::{Span, SpanRecorder};
use crate::plans::{Exchange, Plan};
use crate::testing::*;
use crate::view::{Hits, markdown, unexplained};

/// Every combination of rights that matters, each with the words that must then appear nowhere.
fn viewers() -> Vec<(Access, &'static [&'static str])> {
    let only = |plugins, nodes, jobs: &[&str], volumes: &[&str]| {
        let set = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        Access::Only(Rights {
            plugins,
            nodes,
            jobs: set(jobs),
            volumes: set(volumes),
            ..Rights::default()
        })
    };
    let both = &["default", "covert-team"];
    vec![
        (default_only(), &[COVERT]),
        (only(false, true, both, both), &["test-driver"]),
        (only(true, false, both, both), &["node-words", ".example"]),
        (
            only(true, true, &[], both),
            &["task-words", "covert-nodes", "unplaced-job"],
        ),
        (
            only(true, true, both, &[]),
            &["ext-", "node-words", "/nomad/", "/dev/"],
        ),
        (
            Access::nothing(),
            &[
                COVERT,
                "default",
                "test-driver",
                "-words",
                "ext-",
                "n0",
                "postgres",
                PLUGIN,
            ],
        ),
    ]
}

/// All that a page, the API or `check` can get from a view. `Debug` also shows the fields that JSON skips.
fn all_output(report: &Arc<Report>, plans: &[Plan], access: &Access) -> String {
    let view = View::of(report.clone(), access);
    let mut spans = SpanRecorder::new(Vec::new(), GRACE).record(report, ago(0));
    spans.sort_by_key(Span::identity);
    let runs: Vec<_> = plans
        .iter()
        .filter_map(|plan| view.run(applied(plan)))
        .collect();
    let objects = NODES
        .map(node)
        .into_iter()
        .chain(CONSUMERS.map(volume))
        .chain([Ref::plugin(PLUGIN)]);
    let timelines = objects.map(|it| {
        let own = spans
            .iter()
            .filter(|span| span.concerns(&it))
            .cloned()
            .collect();
        (
            view.timeline(&it, own, &[], ago(0))
                .iter()
                .cloned()
                .collect::<Vec<_>>(),
            access.reads(&it).then(|| view.reason_to_stay_up(&it)),
        )
    });
    let reports = view
        .findings
        .iter()
        .map(|it| markdown::finding(&view, it, &Table::default()));
    let hits = [COVERT, "ext-", "n0", "db"].map(|term| Hits::search(&view, term, &[]));
    let (timelines, reports): (Vec<_>, Vec<_>) = (timelines.collect(), reports.collect());
    let remaining: Vec<_> = runs.iter().map(|run| view.remaining_work(run)).collect();
    let runs = serde_json::json!((runs, remaining)).to_string();
    // The test plugin's ID is `disk`, which is also a part of these field names.
    let visible =
        format!("{:?}", view.visible).replace(&format!("disks: {:?}", Disks::default()), "");
    let visible = visible
        .replace("disks: []", "")
        .replace("has_unknown_disks", "")
        .replace(&format!("{:?}", view.visible.lookups), "");
    format!(
        "{:?}",
        (
            visible,
            &view.summary,
            &view.namespaces,
            unexplained::within_grace(&view),
            view.gap_sentences(),
            timelines,
            reports,
            hits,
            runs
        )
    )
}

/// As if each call had been sent and answered, and each step had said something of its object.
fn applied(plan: &Plan) -> plans::Run {
    let mut run = plans::Run::new("id".into(), plan.clone(), "us".into(), None, ago(0));
    for (step, progress) in run.plan.steps.iter_mut().zip(&mut run.progress) {
        step.call = step.command.clone();
        progress.detail = Some(step.text.clone());
        if let Some(call) = step.call.clone() {
            progress.calls.push(Exchange {
                at: ago(0),
                status: None,
                answer: Some(call.clone()),
                call,
            });
        }
        run.next.extend(step.work.advice.clone());
    }
    run.outcome = plan.affected.iter().cloned().reduce(Sentence::then);
    run.state = plans::RunState::Interrupted;
    run
}

#[test]
fn nothing_hidden_appears_in_any_output() {
    let ever_shown = RefCell::new(BTreeSet::new());
    for_each_cluster(25, |cluster| {
        let report = Arc::new(cluster.report());
        let plans: Vec<_> = intents(&cluster)
            .iter()
            .map(|it| plans::plan(&report, it, &Access::Everything))
            .collect();
        let whole = all_output(&report, &plans, &Access::Everything);
        for (access, hidden) in viewers() {
            ever_shown
                .borrow_mut()
                .extend(hidden.iter().filter(|words| whole.contains(**words)));
            let output = all_output(&report, &plans, &access);
            if let Some(at) = hidden.iter().find_map(|words| output.find(words)) {
                panic!(
                    "{access:?} sees: {}",
                    &output[at.saturating_sub(300)..output.len().min(at + 100)]
                );
            }
        }
    });
    // The property would also hold of words that are never there.
    assert_eq!(
        ever_shown.into_inner(),
        viewers()
            .into_iter()
            .flat_map(|(_, hidden)| hidden)
            .collect()
    );
}

#[test]
fn a_token_that_may_read_everything_loses_nothing() {
    let both = || ["default".into(), "covert-team".into()].into();
    let access = Access::Only(Rights {
        plugins: true,
        nodes: true,
        jobs: both(),
        volumes: both(),
        host_volumes: both(),
        ..Rights::default()
    });
    for_each_cluster(25, |cluster| {
        let report = Arc::new(cluster.report());
        let plans: Vec<_> = intents(&cluster)
            .iter()
            .map(|it| plans::plan(&report, it, &Access::Everything))
            .collect();
        let json = |access| {
            let view = View::of(report.clone(), access);
            let runs: Vec<_> = plans.iter().map(|plan| view.run(applied(plan))).collect();
            // A node's event about a volume that is not listed is always hidden, because that
            // volume may be in any namespace.
            let nodes = if view.volumes.is_empty() {
                Vec::new()
            } else {
                rows(&view.nodes)
            };
            json!((
                rows(&view.plugins),
                rows(&view.volumes),
                rows(&view.jobs),
                rows(&view.allocations),
                nodes,
                rows(&view.findings),
                &view.gaps,
                &view.unchecked,
                runs
            ))
        };
        assert_eq!(json(&access), json(&Access::Everything));
        let view = View::of(report.clone(), &access);
        for (whole, redacted) in plans
            .iter()
            .map(applied)
            .map(|run| (run.clone(), view.run(run).unwrap()))
        {
            let words = |run: &plans::Run| {
                let steps: Vec<_> = run
                    .plan
                    .steps
                    .iter()
                    .map(|it| (&it.call, &it.command, &it.object))
                    .collect();
                format!(
                    "{:?}",
                    (
                        steps,
                        &run.progress,
                        &run.outcome,
                        &run.next,
                        &run.plan.vouches_for
                    )
                )
            };
            assert_eq!(words(&whole), words(&redacted));
        }
    });
}

fn rows<T: Identified>(table: &Table<T>) -> Vec<&T> {
    table.iter().collect()
}

#[test]
fn a_count_gives_nothing_away_either() {
    let outline = |s: &Scene| {
        let view = s.view(&default_only());
        let (plugin, node) = (
            view.plugins.iter().next().unwrap(),
            view.nodes.iter().next().unwrap(),
        );
        let limits = view
            .findings
            .iter()
            .filter(|it| it.code == Code::AttachLimit)
            .count();
        let spans = SpanRecorder::new(Vec::new(), GRACE).record(&s.report(), ago(0));
        assert!(
            view.timeline(&node.this, spans, &[], ago(0))
                .iter()
                .all(|it| !it.text.text().contains("attach-limit"))
        );
        format!(
            "{} {} {} {limits} {}",
            plugin.volumes,
            plugin.claims,
            node.plugins[0].used_volumes,
            view.gaps.len()
        )
    };
    cases!(s = Scene::usual().limit("n0", 1), outline(&s);
        "its own": () => "1 1 1 1 0",
        "others'": s.writer("covert-a", "n0").writer("covert-b", "n0") => "1 1 1 0 0",
        "their gaps":
            s.writer("covert-a", "n1").writer("covert-b", "n1").hide_claims("covert-a").hide_claims("covert-b")
            => "1 1 1 1 1",
    );
    let mut scene = Scene::usual();
    scene
        .end("a2", 99)
        .writer("covert-a", "n1")
        .writer("covert-b", "n1")
        .fail_with_live_task("covert3", 5)
        .fail_with_live_task("covert4", 5);
    assert_eq!(
        mismatch(
            "blockers",
            &scene.planned_by(&default_only(), &detach("db")),
            "reaper-would-unmount | (a hidden volume) | Ask someone"
        ),
        None
    );
    assert!(
        !scene
            .view(&default_only())
            .blocker(&detach("db"))
            .unwrap()
            .text
            .text()
            .contains(COVERT)
    );
    cases!(s = Scene::usual().make_ineligible("n1"), s.planned_by(&default_only(), &drain("n0"));
        "warnings of its own": s.writer("web", "n0") => "allowed, warns nowhere-to-go, warns nowhere-to-go",
        "one of each": s.writer("covert-a", "n0") => "allowed, warns nowhere-to-go, warns nowhere-to-go",
        "one before its own": s.release("a2").collect("a2").writer("covert-a", "n0").writer("web", "n0")
            => "allowed, warns nowhere-to-go, warns nowhere-to-go",
        "two hidden": s.writer("covert-a", "n0").writer("covert-b", "n0")
            => "allowed, warns nowhere-to-go, warns nowhere-to-go",
        "of two kinds": s.writer("covert-a", "n0").writer("covert-b", "n0").set_job_kind("covert-b", JobKind::Batch)
            => "allowed, warns nowhere-to-go, warns nowhere-to-go, warns batch-must-finish",
    );
}

#[test]
fn a_name_that_a_readable_object_holds_is_shown_and_nothing_more_of_it() {
    let volumes_only = Access::Only(Rights {
        volumes: ["default".into()].into(),
        ..Rights::default()
    });
    let mut scene = Scene::usual();
    scene
        .crash("n0", 99)
        .writer("covert", "n1")
        .hide_plugin_detail();
    let view = scene.view(&volumes_only);
    let shown = outline_findings(view.findings.iter());
    assert_eq!(
        mismatch(
            "finding",
            &shown,
            "critical db | is held by allocation a2 of db on n0 | [detach-volume db] | related [db, a2, n0]"
        ),
        None
    );
    assert_eq!(
        view.gap_sentences(),
        ["The detail of plugin disk cannot be read: forbidden."]
    );
    let host = view.sentence(&scene.report().claims().last().unwrap().1.identity().host());
    assert_eq!(
        (host.text(), view.sentence(&node("n1").into()).text()),
        ("n0 (hidden)", "(a hidden node)")
    );
    assert!(
        Scene::usual()
            .hide(Source::Jobs)
            .view(&Access::nothing())
            .gaps
            .is_empty()
    );
}

#[test]
fn a_plugin_gives_only_the_id_of_a_node_that_nothing_readable_names() {
    let mut scene = Scene::usual();
    scene.node("n1").name = "covert-name".into();
    scene.seen(99).collect("a1");
    let Access::Only(rights) = default_only() else {
        unreachable!()
    };
    let names = |access| {
        joined(
            scene
                .view(&access)
                .plugins
                .iter()
                .flat_map(|it| it.instances())
                .map(|(_, it)| it.node()),
        )
    };
    assert_eq!(
        [
            default_only(),
            Access::Only(Rights {
                nodes: false,
                ..rights
            })
        ]
        .map(names),
        ["covert-name, n0", "n1, n0"]
    );
}

#[test]
fn a_namespace_is_named_to_who_reads_its_jobs_or_its_volumes() {
    let team = || ["covert-team".into()].into();
    let scene = Scene::usual()
        .gap(Scope::Namespace("covert-team".into()))
        .clone();
    let outline = |rights| {
        let view = scene.view(&Access::Only(rights));
        let text = format!(
            "{} {}",
            joined(view.gap_sentences()),
            view.unchecked[0].reason
        );
        format!(
            "named {} times | {text}",
            text.matches("covert-team").count()
        )
    };
    cases!(rights = Rights { nodes: true, ..Rights::default() }, outline(rights);
        "neither": () => "named 0 times | Something that you may not read | which you may not read either | !covert",
        "jobs": rights.jobs = team() => "named 2 times | Namespace covert-team",
        "volumes": rights.volumes = team() => "named 2 times | Namespace covert-team",
    );
}

#[test]
fn a_hidden_cause_and_its_mute_stay_hidden() {
    let mut scene = Scene::usual();
    scene.writer("covert", "n0").fail("a0", 99);
    let findings = scene.report().findings;
    let root = findings.get("node-plugin-down:disk").unwrap();
    scene.memory.mutes.insert(
        root.id.to_string(),
        diagnosis::mutes::new_mute(&findings, root, "why".into(), "us".into(), ago(-9)),
    );
    let outline = |access: &Access| {
        let view = scene.view(access);
        let effect = view.findings.get("consumer-without-plugin:a2").unwrap();
        (
            effect.caused_by.is_some(),
            effect.muted.as_ref().unwrap().reason.clone(),
            view.why_cannot_mute(root).is_none(),
        )
    };
    let jobs_only = Access::Only(Rights {
        jobs: ["default".into()].into(),
        ..Rights::default()
    });
    assert_eq!(outline(&Access::Everything), (true, "why".into(), true));
    assert_eq!(outline(&default_only()), (true, "why".into(), false));
    assert_eq!(outline(&jobs_only), (false, "(withheld)".into(), false));
}

#[test]
fn a_saved_volume_is_shown_masked_to_who_may_read_it_while_it_is_gone() {
    let view = Scene::usual().view(&default_only());
    let shown = |id| {
        view.restorable(saved(VolumeSpec {
            key: key(id),
            context: topology("password=x"),
            ..VolumeSpec::default()
        }))
    };
    assert_eq!(shown("old").unwrap().spec.context["password"], "[masked]");
    assert_eq!([shown("db"), shown("covert")], [None, None]);
}
