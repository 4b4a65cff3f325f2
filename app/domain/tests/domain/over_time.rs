//! History, alerts and mutes, second by second.

use domain::alerts::{Alerts, Status};
use domain::facts::ClientStatus::{Failed, Running};
use domain::facts::DesiredStatus::Run;
use domain::facts::{AccessMode, Gap, JobKind, NodeStatus, Scope, Serves, Source, TaskEvent};
use domain::history::{Ledger, Span, Strip};
use domain::{Access, Health, Memory, Mute, Ref, Report, View};
use jiff::SignedDuration;

use crate::scene::*;

const ROOT: &str = "node-plugin-down:disk";

/// Instances `a0` on n0 and `a1` on n1, and `a2` writing to `db` on n0.
struct Watch {
    scene: Scene,
    memory: Memory,
    report: Report,
    ledger: Ledger,
    spans: Vec<Span>,
    alerts: Alerts,
    /// Each with the second at which it was due.
    sent: Vec<(i64, Status, String)>,
    second: i64,
}

fn at(second: i64) -> jiff::Timestamp {
    ago(1_000 - second)
}

impl Watch {
    fn new() -> Self {
        let mut scene = Scene::new(&["n0", "n1"]);
        scene.plugin_job("nodes", JobKind::System, Serves::Node);
        scene.consumer("db", AccessMode::SingleNodeWriter);
        for (job, node) in [("nodes", "n0"), ("nodes", "n1"), ("db", "n0")] {
            scene.place(job, node);
        }
        let (memory, report, spans, alerts, sent, second) = Default::default();
        let ledger = Ledger::new(Vec::new(), SignedDuration::from_secs(12));
        let mut watch = Self { scene, memory, report, ledger, spans, alerts, sent, second };
        watch.until(10);
        watch
    }

    fn until(&mut self, end: i64) {
        for second in self.second..end {
            (self.report, self.memory) = self.scene.look(&self.memory, 1_000 - second);
            for span in self.ledger.record(&self.report, at(second)) {
                self.spans.retain(|it| it.identity() != span.identity());
                self.spans.push(span);
            }
            // As if it were restarted every second.
            self.alerts = serde_json::from_value(serde_json::json!(self.alerts)).unwrap();
            let due = self.alerts.step(&self.report, at(second), GRACE);
            self.sent.extend(due.into_iter().map(|alert| (second, alert.status, alert.finding)));
        }
        self.second = end;
    }

    fn set(&mut self, alloc: &str, runs: bool, until: i64) {
        self.scene.set(alloc, Run, if runs { Running } else { Failed }, 1_000 - self.second);
        self.until(until);
    }

    fn mute(&mut self, until: i64) {
        let findings = &self.report.findings;
        let mute = Mute::new(findings, findings.get(ROOT).unwrap(), "known".into(), "us".into(), at(until));
        self.memory.mutes.insert(ROOT.into(), mute);
    }

    fn view(&self) -> View {
        View::of(self.report.clone().into(), &Access::Everything)
    }

    fn spans_of(&self, object: &Ref) -> Vec<Span> {
        self.spans.iter().filter(|span| span.concerns(object)).cloned().collect()
    }

    fn timeline(&self, object: &Ref) -> Vec<String> {
        let entries = self.view().timeline(object, self.spans_of(object), &[], at(self.second));
        // The scene leaves Nomad's own counts at zero.
        let telling = entries.iter().rev().filter(|entry| !entry.text.text().contains("drift"));
        telling.map(|entry| entry.text.text().split(':').next().unwrap().into()).collect()
    }
}

#[test]
fn a_cause_is_told_once_its_effects_never_and_a_flap_neither_way() {
    let mut watch = Watch::new();
    watch.set("a0", false, 69);
    watch.set("a0", true, 200);
    assert_eq!(watch.sent, []);

    watch.set("a0", false, 300);
    assert!(watch.report.findings.get("consumer-without-plugin:a2").is_some());
    watch.set("a0", true, 359);
    watch.set("a0", false, 600);
    watch.set("a0", true, 900);
    assert_eq!(watch.sent, [(265, Status::Open, ROOT.into()), (665, Status::Cleared, ROOT.into())]);
}

#[test]
fn what_cannot_be_seen_has_not_cleared() {
    let mut watch = Watch::new();
    watch.set("a0", false, 100);
    watch.scene.0.gaps =
        [Source::Plugins, Source::Volumes].map(|it| Gap { scope: Scope::List(it), reason: "403".into() }).into();
    watch.scene.0.volumes.clear();
    watch.until(500);
    assert!(watch.report.findings.is_empty());
    assert_eq!(watch.sent.len(), 1);
    let told = [watch.timeline(&Ref::plugin(PLUGIN)), watch.timeline(&Ref::volume(&key("db")))].concat().concat();
    assert!(!told.contains("cleared") && !told.contains("is gone") && told.ends_with("Changed to unknown."), "{told}");
}

#[test]
fn a_mute_covers_effects_until_it_expires() {
    let mut watch = Watch::new();
    watch.set("a0", false, 71);
    watch.mute(200);
    watch.until(200);
    let view = watch.view();
    assert_eq!((view.summary.health, view.summary.muted_findings), (Health::Healthy, 2));
    assert_eq!(view.summary.headline(), "Storage is healthy, but for what is muted");
    assert_eq!(view.volumes.iter().next().unwrap().health, Health::Down, "the volume itself never reads healthy");
    watch.until(210);
    assert_eq!(watch.view().summary.health, Health::Down);
    assert_eq!(watch.sent, [(205, Status::Open, ROOT.into())]);
}

#[test]
fn a_muted_finding_comes_back_and_is_told_again_when_it_gets_worse() {
    let mut watch = Watch::new();
    watch.set("a1", false, 100);
    watch.mute(999);
    watch.until(110);
    assert_eq!(watch.view().summary.health, Health::Healthy);
    watch.set("a0", false, 111);
    assert_eq!((watch.view().summary.health, watch.memory.mutes.len()), (Health::Down, 0));
    watch.until(300);
    assert_eq!(watch.sent, [(75, Status::Open, ROOT.into()), (115, Status::Open, ROOT.into())]);
}

#[test]
fn a_timeline_and_a_strip_show_unwatched_time_as_unknown() {
    let mut watch = Watch::new();
    watch.until(25);
    watch.set("a1", false, 90);
    watch.set("a1", true, 101);
    watch.second = 150;
    watch.until(171);
    let plugin = Ref::plugin(PLUGIN);
    assert_eq!(
        watch.timeline(&plugin),
        [
            "First seen as healthy.",
            "Changed to degraded.",
            "node-plugin-down",
            "node-plugin-down on disk has cleared.",
            "Changed to healthy.",
            "csiwatch was not watching for 50 s.",
        ]
    );
    let strip = Strip::of(&watch.spans_of(&plugin), at(170), SignedDuration::from_secs(200), 10);
    use Health::*;
    assert_eq!(
        strip.steps,
        [Unknown, Unknown, Degraded, Degraded, Degraded, Degraded, Unknown, Unknown, Unknown, Healthy]
    );
    assert_eq!([Healthy, Degraded, Unknown].map(|health| strip.totals[&health].as_secs()), [55, 65, 80]);
}

#[test]
fn a_claim_stands_on_its_volume_and_on_its_node() {
    let mut watch = Watch::new();
    watch.scene.claims("db").clear();
    watch.until(20);
    let (on_volume, on_node) = (watch.timeline(&Ref::volume(&key("db"))), watch.timeline(&Ref::node("n0", "")));
    assert_eq!(
        on_volume,
        [
            "A write claim was taken by allocation a2 of db on n0.",
            "First seen as healthy.",
            "The claim of allocation a2 of db on n0 is gone."
        ]
    );
    assert_eq!(on_node[2], "The claim on db of allocation a2 of db on n0 is gone.");
}

#[test]
fn a_plan_lasts_five_minutes() {
    let intent = domain::plans::Intent::new(domain::plans::Action::StopJob, Ref::job(&key("db")));
    let plan = domain::plans::plan(&Watch::new().report, &intent);
    let run = domain::plans::Run::new("id".into(), plan, "us".into(), None, at(0));
    assert_eq!([300, 301].map(|second| run.has_expired(at(second))), [false, true]);
}

#[test]
fn a_node_that_dies_under_many_volumes_is_one_message() {
    let mut watch = Watch::new();
    for job in ["a", "b", "c"] {
        watch.scene.consumer(job, AccessMode::SingleNodeWriter);
        watch.scene.place(job, "n1");
    }
    (watch.scene.node("n1").status, watch.scene.node("n1").status_since) = (NodeStatus::Down, Some(at(10)));
    watch.until(200);
    assert_eq!(watch.sent, [(75, Status::Open, "claim-unreachable:default:a".into())]);
}

#[test]
fn a_monolith_that_dies_is_one_message_and_a_short_disconnect_none() {
    let mut watch = Watch::new();
    watch.scene = Scene::new(&["n0"]);
    watch.scene.plugin_job("both", JobKind::System, Serves::Monolith);
    watch.scene.place("both", "n0");
    (watch.scene.node("n0").status, watch.scene.node("n0").status_since) = (NodeStatus::Disconnected, Some(at(10)));
    watch.until(69);
    assert!(watch.report.findings.is_empty());
    watch.until(200);
    assert_eq!(watch.sent, [(75, Status::Open, "controller-down:disk".into())]);
}

#[test]
fn a_mount_that_fails_at_every_retry_is_one_message() {
    let mut watch = Watch::new();
    watch.scene.0.allocations.remove("a2");
    watch.scene.claims("db").clear();
    for end in [100, 200, 300] {
        let id = watch.scene.place("db", "n0");
        watch.scene.claims("db").clear();
        let alloc = std::sync::Arc::make_mut(watch.scene.0.allocations.get_mut(&id).unwrap());
        alloc.name = "db.main[0]".into();
        alloc.events = vec![TaskEvent {
            at: at(watch.second),
            task: "app".into(),
            kind: "Setup Failure".into(),
            message: "csi_hook".into(),
        }];
        watch.set(&id, false, end);
    }
    assert!(watch.report.findings.get("mount-failed:a4").is_some());
    assert_eq!(watch.sent, [(75, Status::Open, "mount-failed:a2".into())]);
}

#[test]
fn a_mute_does_not_cover_the_same_outage_hours_after_its_repair() {
    let mut watch = Watch::new();
    watch.set("a1", false, 100);
    watch.mute(100_000);
    watch.set("a1", true, 3_700);
    assert_eq!(watch.memory.mutes.len(), 1);
    watch.until(3_701);
    assert_eq!(watch.memory.mutes.len(), 0);
}
