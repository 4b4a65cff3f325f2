//! Cases for the actions on volume snapshots, and for their goals and their guard.

use crate::plans::{Call, CallResult, Goal, Plan, Run};
use crate::testing::*;

/// Volume `db` has `k1`, `k2` and `k3` from `keep`, oldest first, and two older ones that are not.
/// `web` has one of its own.
fn usual() -> Snapshots {
    let mut it = Snapshots::default();
    it.foreign("ext-db", "by-hand", 900)
        .own("ext-db", "plain", 800, false)
        .own("ext-web", "of-web", 700, true);
    it.own("ext-db", "k1", 300, true)
        .own("ext-db", "k2", 200, true)
        .own("ext-db", "k3", 100, true);
    it
}

fn scene() -> Scene {
    Scene::with_snapshots().having(&usual())
}

fn deleted(plan: &Plan) -> String {
    assert!(plan.allowed, "{:?}", plan.blockers);
    let ids = plan.steps.iter().filter_map(|step| match &step.work.call {
        Some(Call::DeleteSnapshot { id, .. }) => Some(id),
        _ => None,
    });
    format!("{} | {}", joined(ids), outline_plan(plan))
}

fn goal_of(plan: &Plan) -> Goal {
    plan.steps[0].work.goal.clone().unwrap()
}

fn twin_of_another_team(scene: &mut Scene) {
    let mut twin = scene.volume("db").clone();
    twin.spec.key = Key::new("secret", "theirs");
    twin.claims = Some(Vec::new());
    scene
        .facts
        .volumes
        .insert(twin.spec.key.clone(), twin.into());
}

/// Another team's volume had the external ID of `db`, and has left Nomad.
fn once_of_another_team(snapshots: &mut Snapshots) {
    snapshots.former_volumes.push(VolumeSpec {
        key: Key::new("secret", "theirs"),
        ..scene().volume("db").spec.clone()
    });
}

#[test]
fn a_new_volume_on_an_old_external_id_inherits_no_backup() {
    cases!(s = scene(), deleted(&s.plan(&take_snapshot("db", Some(1))));
        "the same volume": () => "k3, k2, k1",
        "made again": s.volume("db").create_index = 7 => "",
    );
    let mut own = Snapshots::default();
    own.own("ext-db", "k1", 300, true);
    let mut scene = Scene::with_snapshots().having(&own);
    let newest = |s: &Scene| {
        s.facts
            .snapshots_of_disk(&PLUGIN.into(), "ext-db")
            .newest_at()
    };
    assert_eq!(newest(&scene), Some(ago(300)));
    scene.volume("db").create_index = 7;
    assert_eq!(newest(&scene), None);
}

#[test]
fn keep_sends_the_secrets_to_remove_and_tells_of_the_new_snapshot_first() {
    let plan = scene().plan(&take_snapshot("db", Some(3)));
    assert!(plan.action.takes_secrets());
    assert_eq!(
        joined(plan.steps.iter().map(|it| it.work.takes_secrets)),
        "false, true"
    );
    let mut run = Run::new("x".into(), plan, "us".into(), None, ago(9));
    run.progress[0].detail = Some("Taken.".into());
    run.progress[1].detail = Some("Removed.".into());
    assert_eq!(run.success().text(), "Taken. Removed.");
}

#[test]
fn without_a_list_only_a_restore_trusts_the_record() {
    let outline = |action, snapshots: &Snapshots| {
        Scene::with_snapshots()
            .having(snapshots)
            .planned(&on_snapshot(action, "db", "k1"))
    };
    cases!(it = usual().fail(), outline(Action::RestoreSnapshot, &it);
        "its own": () => "allowed, warns snapshot-not-listed, warns secrets-not-copied | provider-words",
        "not ready": it.at_provider("k1").ready = false => "snapshots-unknown",
        "someone else's": it.taken.clear() => "snapshots-unknown",
    );
    assert_eq!(
        head(&outline(Action::DeleteSnapshot, usual().fail())),
        "snapshots-unknown"
    );
}

#[test]
fn a_restore_needs_the_namespace_of_a_former_volume() {
    let mut intent = on_snapshot(Action::RestoreSnapshot, "db", "k1");
    intent
        .resolved
        .former_volumes
        .push(saved(scene().volume("db").spec.clone()));
    let list = |s: &mut Scene, name: &str| s.facts.namespaces.listed = Some([name.into()].into());
    cases!(s = scene().exit("a2", 99).deregister("db"), s.planned(&intent);
        "listed": list(&mut s, "default") => "allowed, warns secrets-not-copied",
        "deleted": list(&mut s, "other") => "no-such-namespace",
    );
}

#[test]
fn a_hosts_list_speaks_only_for_its_own_disks() {
    let mut base = Scene::with_snapshots();
    let only = Snapshots::default()
        .foreign("ext-db", "only", 50)
        .listed_by("n1")
        .clone();
    let goal = goal_of(&base.having(&only).plan(&on_snapshot(
        Action::DeleteSnapshot,
        "db",
        "only",
    )));
    cases!(it = only.clone().delete("only"), base.having(&it).progress(&goal);
        "the same host": () => "met",
        "another host": it.listed_by("n0") => "waiting | cannot tell",
        "one of several": it.only_host = None => "waiting",
        "listed without its source": it.foreign("", "only", 50) => "waiting",
    );
    base.list_disks(1, None);
    cases!(it = ("n1", "ext-db"), base.having(Snapshots::default().listed_by(it.0)).facts.snapshots_of_disk(&PLUGIN.into(), it.1).state.to_string();
        "it listed the disk": () => "listed",
        "another host did": it.0 = "n0" => "partial",
        "a disk that it did not list": it.1 = "ext-web" => "partial",
    );
}

#[test]
fn a_snapshot_is_taken_only_where_it_can_be() {
    cases!(s = scene(), s.planned(&take_snapshot("db", None));
        "in use": () => "allowed, warns crash-consistent | snapshot create -namespace default db csiwatch-db-x",
        "idle": s.exit("a2", 99) => "allowed",
        "a task without its claim": s.event("a2", "Started", 5).release("a2") => "allowed, warns crash-consistent",
        "a reaper that would harm": s.exit("a2", 99).writer("web", "n0").fail_with_live_task("a4", 5) => "allowed",
        "the plugin cannot": s.controller_driver().takes_snapshots = false => "not-supported",
        "no controller": s.fail_probe(Role::Controller, "n1", 5) => "controller-down",
        "no external ID": s.volume("db").spec.external_id.clear() => "no-external-id",
        "gone": s.deregister("db") => "target-absent",
    );
    cases!(s = scene(), s.planned_by(&default_only(), &take_snapshot("db", Some(2)));
        "it cannot list": s.controller_driver().lists_snapshots = false => "not-supported | cannot list",
        "another team's disk too": twin_of_another_team(&mut s) => "disk-shared | !theirs | !k1",
    );
}

#[test]
fn keep_removes_only_the_oldest_that_it_took_of_this_disk() {
    let base = Scene::with_snapshots();
    cases!(keep = None, deleted(&scene().plan(&take_snapshot("db", keep)));
        "without keep": () => "",
        "one": keep = Some(1) => "k3, k2, k1 | guarded",
        "three": keep = Some(3) => "k1",
        "four": keep = Some(4) => "",
    );
    cases!(it = usual(), deleted(&base.having(&it).plan(&take_snapshot("db", Some(2))));
        "two": () => "k2, k1",
        "a newer one by hand does not count": it.foreign("ext-db", "newer", 5) => "k2, k1",
        "nor one that is not ready": it.at_provider("k3").ready = false => "k1",
        "nor one that was deleted": it.delete("k3") => "k1",
        "an ID that was given out again": it.delete("k1").foreign("ext-db", "k1", 299) => "k2",
        "an ID that is now another disk's": it.delete("k1").foreign("ext-web", "k1", 300) => "k2",
        "one of another volume": it.taken[2].volume.as_mut().unwrap().key = key("copy") => "k2",
        "the records are lost": it.taken.clear() => "",
        "the list fails": it.fail() => " | nothing-removed | provider-words",
    );
}

#[test]
fn the_audit_log_does_not_tell_of_snapshots_that_the_list_withholds() {
    let is_shown = |scene: &Scene| {
        let plan = scene.plan(&on_snapshot(Action::DeleteSnapshot, "db", "k1"));
        let run = crate::plans::Run::new("x".into(), plan, "us".into(), None, ago(9));
        scene.view(&default_only()).run(run).is_some()
    };
    assert!(is_shown(&scene()));
    assert!(!is_shown(scene().twin("covert")));
}

#[test]
fn keep_is_judged_again_before_each_deletion() {
    let base = Scene::with_snapshots();
    let plan = scene().plan(&take_snapshot("db", Some(3)));
    let guard = plan.steps[1].work.guard.clone().unwrap();
    cases!(it = usual().own("ext-db", "x", 1, true), base.having(&it).objection(&guard);
        "the new one is ready": () => "passes",
        "it is not": it.at_provider("x").ready = false => "objects | new volume snapshot",
        "another run's does not stand in": it.delete("x").own("ext-db", "y", 2, true) => "objects | new volume snapshot",
        "one to keep was deleted": it.delete("k2") => "objects | only 2 of the 3",
        "another run removed it first": it.delete("k1") => "passes",
        "its ID was given out again": it.delete("k1").foreign("ext-db", "k1", 3) => "objects | no longer",
        "to another disk's snapshot": it.delete("k1").foreign("ext-web", "k1", 3) => "objects | no longer",
        "the list fails": it.fail() => "objects | provider-words",
    );
}

#[test]
fn only_a_new_snapshot_of_this_disk_counts_and_is_recorded() {
    let outline =
        |base: &Scene, snapshots: &Snapshots, answers: &[(&str, &str, bool)], seconds_ago| {
            let before = Snapshots {
                is_unasked: snapshots.is_unasked,
                ..usual()
            };
            let mut plan = base.having(&before).plan(&take_snapshot("db", None));
            for (source, id, ready) in answers {
                let snapshot = VolumeSnapshot {
                    ready: *ready,
                    ..snapshot(id, 1)
                };
                let result = CallResult::Snapshot {
                    name: "csiwatch-db-x".into(),
                    source: (*source).into(),
                    snapshot,
                    at: ago(seconds_ago),
                };
                plan.pass_on(0, &result);
            }
            let (goal, now) = (goal_of(&plan), base.having(snapshots));
            let Goal::SnapshotReady(new) = &goal else {
                panic!()
            };
            let recorded = new
                .record(&now.report())
                .map_or("nothing".into(), |it| it.snapshot.id);
            let again = if goal.needs_another_answer() {
                ", asks again"
            } else {
                ""
            };
            format!("records {recorded}{again}, {}", now.progress(&goal))
        };
    let mut base = Scene::with_snapshots();
    let with_new = usual().foreign("ext-db", "new", 1).clone();
    cases!(answers = vec![("ext-db", "new", false)], outline(&base, &with_new, &answers, 1);
        "listed as ready": () => "records new, met",
        "no source in the answer": answers[0].0 = "" => "records new, met",
        "no answer, though a new one is listed": answers.clear() => "records nothing, asks again, missed | csiwatch-db-x",
        "an old one": answers[0].1 = "by-hand" => "records nothing, missed | had before",
        "another disk's": answers[0].0 = "ext-web" => "records nothing, missed | another disk",
        "two for one name": answers.push(("ext-db", "other", true)) => "records nothing, missed | under one name",
    );
    cases!(it = with_new, outline(&base, &it, &[("ext-db", "new", false)], 30);
        "not ready": it.at_provider("new").ready = false => "records new, waiting",
        "not listed yet": it.delete("new") => "records new, waiting",
        "the list fails": it.delete("new").fail() => "records new, waiting | provider-words",
    );
    let never_listed = outline(&base, &usual(), &[("ext-db", "new", true)], 31);
    assert_eq!(head(&never_listed), "records new, missed");

    base.controller_driver().lists_snapshots = false;
    let unasked = Snapshots {
        is_unasked: true,
        ..usual()
    };
    cases!(answers = vec![("ext-db", "new", false)], outline(&base, &unasked, &answers, 1);
        "without a list, not ready": () => "records new, asks again, missed",
        "ready at the second call": answers.push(("ext-db", "new", true)) => "records new, met",
    );
}

#[test]
fn a_schedule_is_stored_only_when_it_changes() {
    let outline = |snapshots: &Snapshots, every: &str| {
        let intent = Intent {
            every: Some(every.into()),
            ..take_snapshot("db", None)
        };
        let plan = Scene::with_snapshots().having(snapshots).plan(&intent);
        plan.new_schedule
            .map_or("unchanged".into(), |it| it.every.as_secs().to_string())
    };
    cases!(every = "1h", outline(usual().expect("ext-db", 3_600, 500), every);
        "the same": () => "unchanged",
        "another": every = "1d" => "86400",
        "none": every = "0" => "0",
    );
}

#[test]
fn a_new_interval_does_not_put_off_an_alarm_that_is_due() {
    let start = |snapshots: &Snapshots| {
        let intent = Intent {
            every: Some("30m".into()),
            ..take_snapshot("db", None)
        };
        let plan = Scene::with_snapshots().having(snapshots).plan(&intent);
        plan.new_schedule.unwrap().since
    };
    let mut overdue = Snapshots::default();
    assert_eq!(start(overdue.expect("ext-db", 3_600, 9_000)), ago(9_000));
    assert_eq!(start(overdue.own("ext-db", "a", 3_000, true)), ago(0));
}

#[test]
fn bad_options_are_refused_before_any_plan() {
    let report = scene().report();
    let outline = |mut intent: Intent| match intent.resolve(&report, &Access::Everything) {
        Ok(()) => "fine".to_owned(),
        Err(error) => format!("refused | {error}"),
    };
    cases!(it = on_snapshot(Action::RestoreSnapshot, "db", "k1"), outline(it);
        "an index": it.to = Some("db-2[0]".into()) => "fine",
        "a slash": it.to = Some("db/delete".into()) => "refused | db/delete",
        "dots": it.to = Some("..".into()) => "refused",
        "blank": it.to = Some(String::new()) => "refused",
        "no snapshot": it.snapshot = None => "refused | --snapshot",
        "keep none": it.keep = Some(0) => "refused | at least 1",
        "no unit": it.every = Some("24".into()) => "refused | 24h",
        "negative": it.every = Some("-1h".into()) => "refused",
        "too long": it.every = Some("2y".into()) => "refused",
    );
}

#[test]
fn only_a_snapshot_of_this_disk_is_restored_or_deleted() {
    let base = Scene::with_snapshots();
    for action in [Action::RestoreSnapshot, Action::DeleteSnapshot] {
        let blockers = |scene: &Scene, intent: &Intent| {
            let plan = plans::plan(&scene.report(), intent, &default_only());
            joined(plan.blockers.iter().map(|it| &it.code))
        };
        let former = saved(scene().volume("db").spec.clone());
        cases!(it = on_snapshot(action, "db", "by-hand"), blockers(&scene(), &it);
            "its own": () => "",
            "unknown": it.snapshot = Some("nothing".into()) => "no-such-snapshot",
            "another disk's": it.snapshot = Some("of-web".into()) => "no-such-snapshot",
            "a disk that it never had": it.disk = Some("ext-web".into()) => "no-such-disk",
        );
        let mut intent = on_snapshot(action, "db", "by-hand");
        cases!(it = usual(), blockers(&base.having(&it), &intent);
            "the list fails": it.fail() => "snapshots-unknown",
            "never asked": it.is_unasked = true => "snapshots-unknown",
            "once another team's": once_of_another_team(&mut it) => "disk-shared",
            "one was taken for another team": it.taken[0].volume.as_mut().unwrap().key = Key::new("secret", "theirs") => "disk-shared",
            "its source is not given": it.delete("by-hand").foreign("", "by-hand", 5) => "snapshots-unknown",
        );
        intent.resolved.former_volumes.push(former);
        cases!(s = scene(), blockers(&s, &intent);
            "a former volume": s.exit("a2", 99).deregister("db") => "",
            "its ID names another disk now": s.volume("db").spec.external_id = "ext-new".into() => "no-such-snapshot",
            "another team's disk too": twin_of_another_team(&mut s) => "disk-shared",
            "another team's disk now": s.exit("a2", 99).with(twin_of_another_team).deregister("db") => "disk-shared",
        );
        intent.disk = Some("ext-db".into());
        let mut reused = scene();
        reused.volume("db").spec.external_id = "ext-new".into();
        assert_eq!(blockers(&reused, &intent), "");
    }
}

#[test]
fn a_deletion_takes_the_id_typed_and_is_read_back() {
    let base = Scene::with_snapshots();
    let intent = on_snapshot(Action::DeleteSnapshot, "db", "only");
    let only = Snapshots::default()
        .foreign("ext-db", "only", 50)
        .foreign("ext-web", "of-web", 9)
        .clone();
    cases!(it = only, base.having(&it).planned(&intent);
        "the last": () => "allowed, warns last-snapshot",
        "one of two": it.foreign("ext-db", "other", 9) => "allowed",
        "the other is not ready": it.foreign("ext-db", "other", 9).at_provider("other").ready = false => "allowed, warns last-snapshot",
    );
    let plan = base.having(&only).plan(&intent);
    assert_eq!(plan.confirm, "only");
    cases!(it = only, base.having(&it).progress(&goal_of(&plan));
        "still listed": () => "waiting",
        "gone": it.delete("only") => "met",
        "the list fails": it.delete("only").fail() => "waiting | provider-words",
    );
}

#[test]
fn a_restore_reuses_no_id_and_no_name() {
    let intent = Intent {
        to: Some("new".into()),
        ..on_snapshot(Action::RestoreSnapshot, "db", "k1")
    };
    let elsewhere = |s: &mut Scene, id: &str, name: &str| {
        let spec = VolumeSpec {
            key: Key::new("other", id),
            name: name.into(),
            ..s.volume("db").spec.clone()
        };
        let spec = VolumeSpec {
            external_id: "ext-other".into(),
            ..spec
        };
        s.facts.volumes.insert(
            spec.key.clone(),
            Volume {
                spec,
                claims: Some(Vec::new()),
                ..Volume::default()
            }
            .into(),
        );
    };
    cases!(s = scene(), s.planned(&intent);
        "beside a writer": () => "allowed, warns secrets-not-copied | Create new of 1.0 MiB",
        "the disk is larger": s.volume("db").spec.capacity = 2 << 20 => "allowed, warns secrets-not-copied | of 2.0 MiB",
        "the ID is taken": s.consumer("new", AccessMode::SingleNodeWriter) => "id-in-use",
        "in another namespace": elsewhere(&mut s, "new", "") => "id-in-use",
        "as a name there": elsewhere(&mut s, "x", "new") => "id-in-use",
        "a namespace is unread": s.gap(Scope::Namespace("other".into())) => "unreadable",
        "the plugin cannot create": s.controller_driver().creates_disks = false => "not-supported",
        "it wakes the reaper": s.writer("web", "n0").fail_with_live_task("a4", 5) => "reaper-would-unmount",
    );
    let former = saved(VolumeSpec {
        key: key("new"),
        ..VolumeSpec::default()
    });
    cases!(it = intent, scene().planned(&it);
        "a former volume's ID": it.resolved.former_volumes.push(former.clone()) => "id-in-use",
        "its own ID": it.to = Some("db".into()) => "id-in-use",
        "no ID": it.to = None => "allowed, warns secrets-not-copied | Create db-restored",
    );
    let mut unready = usual();
    unready.at_provider("k1").ready = false;
    assert_eq!(
        head(&scene().having(&unready).planned(&intent)),
        "snapshot-not-ready"
    );
}

#[test]
fn a_restore_proves_that_its_disk_is_new() {
    let mut intent = Intent {
        to: Some("new".into()),
        ..on_snapshot(Action::RestoreSnapshot, "db", "k1")
    };
    intent.resolved.former_volumes.push(saved(VolumeSpec {
        external_id: "ext-former".into(),
        ..VolumeSpec::default()
    }));
    intent.resolved.listed_disks.push("ext-unregistered".into());
    let plan = scene().plan(&intent);
    let work = &plan.steps[0].work;
    let Some(Call::Create(sent)) = &work.call else {
        panic!()
    };
    assert_eq!(
        (&*sent.name, &*sent.snapshot_id, &*sent.external_id),
        ("new-x", "k1", "")
    );
    assert_eq!(
        work.afterwards[0].snippet.as_deref(),
        Some(r#"source = "new""#)
    );
    assert_eq!(work.afterwards[0].target, Some(job("db")));

    let mut made = scene();
    made.consumer("new", AccessMode::SingleNodeWriter)
        .volume("new")
        .spec = VolumeSpec {
        external_id: "ext-new".into(),
        ..(**sent).clone()
    };
    let on = |s: &mut Scene, disk: &str| s.volume("new").spec.external_id = disk.into();
    cases!(s = made, s.progress(&goal_of(&plan));
        "a new disk": () => "met | ext-new",
        "not there": s.deregister("new") => "waiting",
        "the old disk": on(&mut s, "ext-db") => "missed | not new",
        "a former volume's": on(&mut s, "ext-former") => "missed",
        "one that only the provider knows": on(&mut s, "ext-unregistered") => "missed",
        "the source of a snapshot": on(&mut s, "ext-web") => "missed",
        "one that was registered meanwhile": on(s.writer("late", "n1"), "ext-late") => "missed",
        "no disk": on(&mut s, "") => "missed",
        "someone else took the ID": s.volume("new").spec.name = "theirs".into() => "missed | not as made from",
        "a namespace is unread": s.gap(Scope::Namespace("other".into())) => "waiting",
    );
}

#[test]
fn a_risky_action_offers_a_snapshot_first() {
    let offers = |s: &Scene, intent: &Intent| {
        let plan = s.plan(intent);
        assert!(plan.allowed, "{:?}", plan.blockers);
        joined(plan.offers.iter().filter_map(|it| it.action))
    };
    cases!(s = scene().end("a2", 99), offers(&s, &Intent::new(Action::ForceDeregisterVolume, volume("db")));
        "a forced deregistration": () => "snapshot-volume",
        "the plugin cannot": s.controller_driver().takes_snapshots = false => "",
    );
    cases!(s = scene(), offers(&s, &detach("db"));
        "a holder that exited": s.end("a2", 99) => "",
        "a holder in doubt": s.crash("n0", 100) => "snapshot-volume",
    );
}

#[test]
fn what_is_left_after_an_interruption() {
    let base = Scene::with_snapshots();
    let outline = |intent: &Intent, now: &Scene| {
        let mut run = Run::new("x".into(), scene().plan(intent), "us".into(), None, ago(9));
        run.started_at = Some(ago(9));
        run.interrupt(ago(8));
        let left = plans::remaining_work(&run, &now.report()).left;
        joined(left.iter().map(|it| match it.action {
            Some(action) => format!("{action} {}", joined(it.options.values())),
            None => "wait".into(),
        }))
    };
    cases!(it = usual(), outline(&take_snapshot("db", Some(2)), &base.having(&it));
        "no answer": () => "snapshot-volume 2",
        "no answer, and a new one": it.foreign("ext-db", "lost", 9) => "",
        "not ready": it.own("ext-db", "x", 8, true).at_provider("x").ready = false => "wait",
        "ready": it.own("ext-db", "x", 8, true) => "",
        "deleted since": it.own("ext-db", "x", 8, true).delete("x") => "snapshot-volume 2",
    );
    cases!(it = usual(), outline(&on_snapshot(Action::DeleteSnapshot, "db", "k1"), &base.having(&it));
        "still there": () => "delete-snapshot k1",
        "gone": it.delete("k1") => "",
    );
    let make = |s: &mut Scene, disk: &str| {
        let spec = &mut s
            .consumer("db-restored", AccessMode::SingleNodeWriter)
            .volume("db-restored")
            .spec;
        (spec.snapshot_id, spec.external_id) = ("k1".into(), disk.into());
    };
    cases!(s = scene(), outline(&on_snapshot(Action::RestoreSnapshot, "db", "k1"), &s);
        "not made": () => "restore-snapshot k1, db-restored",
        "made": make(&mut s, "ext-new") => "",
        "on the old disk": make(&mut s, "ext-db") => "restore-snapshot k1, db-restored",
    );
}

#[test]
fn a_viewer_sees_only_its_own_disks_snapshots_and_never_a_false_none() {
    let outline = |mut scene: Scene| {
        let view = scene.view(&default_only());
        let snapshots = view.snapshots_of(&scene.volume("db").spec);
        let summary = view
            .volumes
            .get(&volume("db"))
            .unwrap()
            .snapshots
            .unwrap_or_default();
        let ids = joined(snapshots.items.iter().map(|it| &it.snapshot.id));
        format!("{} {:?} [{ids}]", snapshots.state, summary.count)
    };
    let base = Scene::with_snapshots();
    let of_web = Snapshots::default().foreign("ext-web", "of-web", 5).clone();
    cases!(it = of_web, outline(base.having(&it));
        "none": () => "listed Some(0) []",
        "newest first": it.foreign("ext-db", "a", 9).foreign("ext-db", "b", 8) => "listed Some(2) [b, a]",
        "on two pages": it.foreign("ext-db", "a", 9).foreign("ext-db", "a", 9) => "listed Some(1) [a]",
        "taken after the list": it.own("ext-db", "a", -1, false).delete("a") => "listed Some(1) [a]",
        "taken before it, and deleted": it.own("ext-db", "a", 1, false).delete("a") => "listed Some(0) []",
        "failed": it.foreign("ext-db", "a", 9).fail() => "failed None [a]",
        "unasked": it.is_unasked = true => "unasked None []",
        "one without a source": it.foreign("", "a", 9) => "partial None []",
        "once another team's": once_of_another_team(&mut it) => "withheld None []",
        "another host may have some": it.is_from_one_host = true => "partial None []",
        "this host has them": it.foreign("ext-db", "a", 9).is_from_one_host = true => "listed Some(1) [a]",
    );
    cases!(s = scene(), outline(s);
        "another team's disk too": twin_of_another_team(&mut s) => "withheld None []",
    );
    assert_eq!(outline(Scene::usual()), "unsupported None []");
}

#[test]
fn a_list_is_replaced_only_by_a_later_one() {
    let outline = |known: i64, new: i64| {
        let mut catalog = SnapshotCatalog::default();
        for seconds_ago in [known, new] {
            let list = SnapshotList::new(Vec::new(), ago(seconds_ago), false);
            catalog.add_list(&PLUGIN.into(), list.into(), ago(0));
        }
        ago(0)
            .duration_since(catalog.list(&PLUGIN.into()).unwrap().asked_at)
            .as_secs()
            .to_string()
    };
    cases!(known = 0, outline(known, 5);
        "a later one": known = 6 => "5",
        "an earlier one": known = 4 => "4",
        "after one from the future": known = -60 => "5",
    );
}
