//! Tests of what each team is alerted to, and of the figures of its namespace.

use super::watch::Watch;
use crate::survey::Survey;
use crate::testing::*;
use crate::view::namespaces::NamespaceSummary;
use crate::view::{Excerpts, TeamAlert};

/// Adds a volume of the scene's plugin in that namespace.
fn add_volume(scene: &mut Scene, namespace: &str, id: &str) {
    let mut volume = scene.volume("db").clone();
    volume.spec.key = Key::new(namespace, id);
    volume.spec.external_id = format!("ext-{id}");
    volume.claims = Some(Vec::new());
    scene
        .facts
        .volumes
        .insert(volume.spec.key.clone(), volume.into());
}

fn firing(watch: &Watch) -> Vec<TeamAlert> {
    TeamAlert::all(&watch.alerts, &watch.report, Some("eu"))
}

fn teams(watch: &Watch) -> String {
    let alerts = firing(watch);
    joined(
        alerts
            .iter()
            .map(|it| it.labels.namespace.as_deref().unwrap_or("platform")),
    )
}

/// The plugin has died under volume `db` of `default`, and volume `stripes` of `zebra`.
fn outage() -> Watch {
    let mut watch = Watch::new();
    add_volume(&mut watch.scene, "zebra", "stripes");
    watch.set("a0", false, 10);
    watch.set("a1", false, 120);
    watch
}

#[test]
fn each_team_is_told_of_its_own_and_the_platform_of_all() {
    let watch = outage();
    assert_eq!(teams(&watch), "default, zebra, platform");
    assert_eq!(joined(&watch.messages[0].namespaces), "default, zebra");
    let alerts = firing(&watch);
    for alert in &alerts {
        assert_eq!(alert.labels.alertname.to_string(), "node-plugin-down");
        assert_eq!(alert.labels.plugin.as_deref(), Some(PLUGIN));
    }
    assert!(alerts[1].summary.contains("stripes"));
    assert_eq!(alerts[1].description, None);
    assert!(!format!("{:?}", alerts[0]).contains("stripes"));
}

#[test]
fn a_team_joins_and_leaves_an_incident_that_goes_on() {
    let mut watch = outage();
    add_volume(&mut watch.scene, "late", "logs");
    watch
        .scene
        .facts
        .volumes
        .remove(&Key::new("zebra", "stripes"));
    watch.until(130);
    assert!(teams(&watch).contains("zebra"), "an end must last first");
    watch.until(300);
    assert_eq!(teams(&watch), "default, late, platform");
    let told: Vec<_> = watch
        .messages
        .iter()
        .map(|it| joined(&it.namespaces))
        .collect();
    assert_eq!(told, ["default, zebra", "default, late, zebra"]);

    watch.set("a0", true, 300);
    watch.set("a1", true, 450);
    assert_eq!(teams(&watch), "");
    assert_eq!(
        joined(&watch.messages.last().unwrap().namespaces),
        "default, late, zebra"
    );
}

#[test]
fn a_team_is_told_when_the_node_of_its_host_volume_dies() {
    let mut watch = Watch::new();
    (watch.scene, watch.memory) = (Scene::new(&["n0", "n1"]), Memory::default());
    watch.scene.unlist_plugin().dynamic("n0", "archive");
    watch.scene.node_down("n0", 900);
    watch.until(200);
    assert_eq!(teams(&watch), "default, platform");
}

#[test]
fn an_alert_goes_on_while_nomad_is_away_and_pauses_while_it_is_muted() {
    let mut watch = outage();
    watch.away_since = Some(120);
    watch.until(400);
    assert_eq!(teams(&watch), "default, zebra, platform, platform");

    watch.away_since = None;
    watch.until(500);
    watch.mute(600);
    watch.until(510);
    assert_eq!(teams(&watch), "");
    watch.until(620);
    assert_eq!(teams(&watch), "default, zebra, platform");
}

/// A scene with measurements, as one viewer sees it.
#[derive(Clone)]
struct Measured {
    scene: Scene,
    survey: Survey,
    access: Access,
}

impl Measured {
    /// Volumes `db` and `web` are written to on n0, by `a2` and `a3`.
    fn new() -> Self {
        let mut scene = Scene::usual();
        scene.writer("web", "n0");
        Self {
            scene,
            survey: Survey::default(),
            access: Access::Everything,
        }
    }

    fn read(&mut self, seconds_ago: i64, readings: &[Reading]) -> &mut Self {
        self.survey
            .record_usage("n0".into(), Meter::Probe, ago(seconds_ago), readings.into());
        self.survey.reconcile(&self.scene.facts, ago(seconds_ago));
        self
    }

    /// `db` grows by that many MiB an hour, for ten hours.
    fn grow(&mut self, hourly: u64) -> &mut Self {
        self.grow_until(hourly, 0)
    }

    fn grow_until(&mut self, hourly: u64, hours_ago: i64) -> &mut Self {
        for hour in 0..=10 {
            self.read(
                3_600 * (10 + hours_ago - hour),
                &[reading("a2", "db", 10 + hourly * hour as u64)],
            );
        }
        self
    }

    fn summary(&self) -> NamespaceSummary {
        let figures = self.survey.figures(ago(0));
        let view = View::with(
            self.scene.report().into(),
            &self.access,
            &Excerpts::new(),
            &figures,
        );
        let all = NamespaceSummary::all(&view, ago(0));
        all.get("default").unwrap().clone()
    }

    /// In MiB, each with the number of volumes that it leaves out.
    fn bytes(&self) -> String {
        let it = self.summary();
        let mib = |bytes: Option<u64>| figure(bytes.map(|bytes| bytes >> 20));
        let (size, used) = (mib(it.provisioned_bytes), mib(it.used_bytes));
        format!(
            "size {size} ({}), used {used} ({})",
            it.unknown.provisioned, it.unknown.used
        )
    }

    fn counts(&self) -> String {
        let it = self.summary();
        let counts = [it.volumes, it.idle, it.filling, it.without_recent_snapshot];
        counts.map(figure).join(" ")
    }
}

fn figure(value: Option<impl ToString>) -> String {
    value.map_or("?".into(), |it| it.to_string())
}

fn folder(allocation: &str, volume: &str, percent: u64) -> Reading {
    Reading {
        device: "/dev/pool".into(),
        is_shared: true,
        ..reading(allocation, volume, percent)
    }
}

/// A folder of a file system that now has this size, of which 40 MiB are used.
fn resized(allocation: &str, volume: &str, mib: u64) -> Reading {
    Reading {
        bytes_total: mib << 20,
        ..folder(allocation, volume, 40)
    }
}

#[test]
fn bytes_count_each_disk_and_file_system_once_and_what_is_unknown_is_not_zero() {
    let folders = [folder("a2", "db", 30), folder("a3", "web", 30)];
    cases!(s = Measured::new(), s.bytes();
        "nothing known": () => "size ? (2), used ? (2)",
        "one size": s.scene.size("db", 45) => "size 45 (1), used ? (2)",
        "two disks": s.read(0, &[reading("a2", "db", 30), reading("a3", "web", 30)]) => "size 200 (0), used 60 (0)",
        "two folders": s.read(0, &folders) => "size ? (2), used 30 (0)",
        "folders with sizes": s.read(0, &folders).scene.size("db", 45).size("web", 5) => "size 50 (0), used 30 (0)",
        "folders with equal quotas": s.read(0, &[folder("a2", "db", 30), folder("a3", "web", 5)]) => "size ? (2), used 35 (0)",
        "a folder measured long ago": s.read(900, &folders).read(0, &[folder("a3", "web", 40)]) => "size ? (2), used 40 (0)",
        "and before a resize": s.read(900, &folders).read(0, &[resized("a3", "web", 200)]) => "size ? (2), used 40 (0)",
        "and before two": s.read(900, &folders).read(600, &[resized("a3", "web", 200)]).read(0, &[resized("a3", "web", 300)])
            => "size ? (2), used 40 (0)",
        "one of two quotas raised": s.read(900, &folders).read(0, &[folder("a2", "db", 30), resized("a3", "web", 200)])
            => "size ? (2), used 70 (0)",
        "the other kind is unread": s.scene.size("db", 45).hide(Source::HostVolumes) => "size ? (0), used ? (0)",
        "none but of a hidden kind": {
            s.scene.deregister("db").deregister("web").dynamic("n0", "data");
            s.access = Access::Only(Rights { volumes: ["default".into()].into(), jobs: ["default".into()].into(), ..Rights::default() });
        } => "size ? (0), used ? (0)",
        "two names for a disk": s.scene.twin("copy").size("db", 45).size("copy", 45) => "size 45 (1), used ? (3)",
    );
    cases!(s = Measured::new(), figure(s.summary().growth_bytes_per_day.map(|it| it >> 20));
        "one reading": s.read(0, &folders) => "?",
        "steady": s.grow(0) => "0",
        "growing": s.grow(1) => "24",
        "no longer measured": s.grow_until(1, 25) => "?",
    );
}

#[test]
fn volumes_are_counted_as_idle_filling_or_without_a_snapshot_only_where_that_is_known() {
    let with_snapshots = |s: &mut Measured, days_ago: i64| {
        let mut snapshots = Snapshots::default();
        snapshots.foreign("ext-db", "s1", days_ago * 86_400);
        s.scene = s.scene.having(&snapshots);
    };
    let reads_jobs = Access::Only(Rights {
        jobs: ["default".to_owned()].into(),
        ..Rights::default()
    });
    cases!(s = Measured::new(), s.counts();
        "in use": () => "2 0 ? ?",
        "unclaimed": s.scene.consumer("spare", AccessMode::SingleNodeWriter) => "3 1 ? ?",
        "too new for a forecast": s.read(0, &[reading("a2", "db", 50)]) => "2 0 ? ?",
        "nearly full": s.read(0, &[reading("a2", "db", 90)]) => "2 0 1 ?",
        "steady": s.grow(0) => "2 0 0 ?",
        "full in days": s.grow(1) => "2 0 1 ?",
        "it grew, and is no longer measured": s.grow_until(1, 25) => "2 0 ? ?",
        "it was steady, and is no longer measured": s.grow_until(0, 25) => "2 0 ? ?",
        "a recent snapshot": with_snapshots(&mut s, 6) => "2 0 ? 1",
        "an old snapshot": with_snapshots(&mut s, 8) => "2 0 ? 2",
        "stale": s.scene.go_stale() => "? ? ? ?",
        "unreadable": s.scene.gap(Scope::Namespace("default".into())) => "? ? ? ?",
        "without the right": s.access = reads_jobs.clone() => "? ? ? ?",
    );
}
