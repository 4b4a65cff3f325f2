//! Tests of the survey as a whole, from readings to filling volumes and figures.

use super::Survey;
use crate::facts::{Meter, Reading};
use crate::testing::*;

#[derive(Clone)]
struct Surveyed {
    scene: Scene,
    survey: Survey,
}

impl Surveyed {
    fn new(scene: Scene) -> Self {
        Self {
            scene,
            survey: Survey::default(),
        }
    }

    fn read(&mut self, node: &str, seconds_ago: i64, readings: &[Reading]) -> &mut Self {
        self.survey
            .record_usage(node.into(), Meter::Probe, ago(seconds_ago), readings.into());
        self.survey.reconcile(&self.scene.facts, ago(seconds_ago));
        self
    }

    fn fill(&mut self, percent: u64) -> &mut Self {
        self.read("n0", 0, &[reading("a2", "db", percent)])
    }

    /// Fills the volume up to half, by one percent every so many minutes.
    fn grow(&mut self, minutes: i64) -> &mut Self {
        for step in (0..=40).rev() {
            self.read(
                "n0",
                step * minutes * 60,
                &[reading("a2", "db", 50 - step as u64)],
            );
        }
        self
    }

    fn outline(&mut self) -> String {
        self.survey.reconcile(&self.scene.facts, ago(0));
        joined(self.survey.filling().iter().map(|(key, it)| {
            format!(
                "{} {} {} {:?} with {}",
                key.id, it.severity, it.of, it.limit, it.first.id
            )
        }))
    }
}

#[test]
fn a_volume_fills_by_its_use_or_by_its_growth() {
    let start = Surveyed::new(Scene::usual());
    cases!(s = start, s.outline();
        "roomy": s.fill(84) => "",
        "full": s.fill(85) => "db warning space Percent(85) with db",
        "fuller": s.fill(96) => "db warning space Percent(85) with db",
        "fullest": s.fill(97) => "db critical space Percent(97) with db",
        "a little less": s.fill(97).fill(96) => "db critical space Percent(97) with db",
        "less": s.fill(97).fill(95) => "db warning space Percent(85) with db",
        "cleared out": s.fill(97).fill(83) => "",
        "inodes": s.read("n0", 0, &[Reading { inodes_share: 0.9, ..reading("a2", "db", 1) }]) => "db warning inodes Percent(85) with db",
        "slowly": s.grow(40) => "",
        "within a day": s.grow(20) => "db warning space FullWithin(24h) with db",
        "within an hour": s.grow(1) => "db critical space FullWithin(1h) with db",
        "and then cleared out": s.grow(1).fill(5) => "",
        "and not measured since": s.grow(20).survey.gauges.get_mut(&key("db")).unwrap().measured_at = ago(1_801) => "",
        "nor at the time that it should be full": {
            let gauge = s.grow(1).survey.gauges.get_mut(&key("db")).unwrap();
            (gauge.measured_at, gauge.runs_out) = (ago(900), Some((Resource::Space, ago(300))));
        } => "db critical space FullWithin(1h) with db",
        "other thresholds": (s.survey.thresholds.warning.0 = 50, s.fill(50)) => "db warning space Percent(50) with db",
        "unmounted since": s.fill(99).scene.exit("a2", 0) => "db critical space Percent(97) with db",
        "grown since": s.fill(99).scene.volume("db").spec.capacity = 9 => "db critical space Percent(97) with db",
        "and measured since": s.fill(99).read("n0", 0, &[Reading { bytes_total: 200 << 20, ..reading("a2", "db", 99) }]) => "",
        "another disk": s.fill(99).scene.volume("db").spec.external_id = "other".into() => "",
        "only ever read": s.fill(99).scene.volume("db").spec.capabilities[0].access_mode = AccessMode::MultiNodeReaderOnly => "",
        "a day ago": s.read("n0", 86_401, &[reading("a2", "db", 99)]) => "",
        "another node's": s.read("n1", 0, &[reading("a2", "db", 99)]) => "",
    );
}

#[test]
fn volumes_on_one_file_system_fill_together() {
    let mut start = Surveyed::new(
        Scene::usual()
            .writer("near", "n0")
            .writer("far", "n1")
            .clone(),
    );
    start.survey.thresholds.critical.0 = 100;
    let on = |device: &str, server: Option<&str>, it: Reading| Reading {
        device: device.into(),
        server: server.map(Into::into),
        is_shared: true,
        ..it
    };
    let firsts = |s: &mut Surveyed| {
        joined(
            s.outline()
                .split(", ")
                .filter_map(|it| it.split(' ').next_back()),
        )
    };
    let both = |here: Reading, near: Reading, far: Reading| {
        firsts(
            start
                .clone()
                .read("n0", 0, &[here, near])
                .read("n1", 0, &[far]),
        )
    };
    let (db, near, far) = (
        reading("a2", "db", 90),
        reading("a3", "near", 90),
        reading("a4", "far", 90),
    );
    assert_eq!(both(db.clone(), near.clone(), far.clone()), "db, far, near");
    assert_eq!(
        both(
            on("sda", None, db.clone()),
            on("sda", None, near.clone()),
            on("sda", None, far.clone())
        ),
        "db, far, db"
    );
    let alone = |it| Reading {
        is_shared: false,
        ..on("sda", None, it)
    };
    assert_eq!(
        both(alone(db.clone()), alone(near.clone()), far.clone()),
        "db, far, near"
    );
    let fuller = reading("a3", "near", 91);
    assert_eq!(
        both(
            on("0:1", Some("nas"), db),
            on("0:2", Some("nas"), fuller),
            on("0:3", Some("nas"), far)
        ),
        "db, db, near"
    );
}

#[test]
fn the_io_of_a_volume_is_the_sum_of_its_nodes_and_only_while_it_is_fresh() {
    let mut scene = Scene::usual()
        .share("db")
        .and_place("db", "n0")
        .and_place("db", "n1")
        .probe("n0", 2)
        .probe("n1", 1)
        .clone();
    scene.measure_io(
        "n0",
        [io("a2", "db", 10.0, 0.001), io("a3", "db", 10.0, 0.001)],
    );
    scene.measure_io("n1", [io("a4", "db", 30.0, 0.005)]);
    let mut survey = Survey::default();
    for host in scene.facts.disks.hosts.values() {
        survey.record_probe_report(host.clone());
    }
    survey.reconcile(&scene.facts, ago(0));
    let shown = |seconds_ago| {
        let figures = survey.figures(ago(seconds_ago));
        figures.io.get(&key("db")).map(|it| {
            (
                it.writes_per_second,
                it.write_bytes_per_second,
                it.latency_seconds,
            )
        })
    };
    assert_eq!(
        [shown(0), shown(-30)],
        [Some((40.0, 40.0 * 4_096.0, Some(0.004))), None]
    );
}

#[test]
fn figures_and_tasks_without_csi_do_not_change_the_report() {
    let mut before = Scene::usual()
        .probe("n0", 1)
        .measure("n0", [reading("a2", "db", 1)])
        .clone();
    let mut survey = Survey::default();
    survey.record_probe_report(before.facts.disks.hosts[&"n0".into()].clone());
    survey.reconcile(&before.facts, ago(1));
    before.facts.disks = survey.disks();
    let outline = |s: &Scene| {
        let mut survey = survey.clone();
        for host in s.facts.disks.hosts.values() {
            survey.record_probe_report(host.clone());
        }
        survey.reconcile(&s.facts, ago(0));
        survey.would_change(&before.report(), ago(0)).to_string()
    };
    cases!(s = before, outline(&s);
        "heard again": s.probe("n0", 0) => "false",
        "other figures": s.measure("n0", [reading("a2", "db", 84)]) => "false",
        "another size": s.measure("n0", [Reading { bytes_total: 200 << 20, ..reading("a2", "db", 1) }]) => "true",
        "other rates": s.measure_io("n0", [io("a2", "db", 900.0, 5.0)]) => "false",
        "a release": s.release_on_host("a2", Release::Confirmed) => "true",
        "a threshold": s.measure("n0", [reading("a2", "db", 85)]) => "true",
        "another task": s.host("n0").tasks.insert("bystander".into(), vec![process(9)]) => "false",
        "a holder's task": s.host("n0").tasks.remove(&"a2".into()) => "true",
        "a mount": s.mount("a2").state = MountState::Hung => "true",
        "silence": s.probe("n0", 31) => "true",
        "another probe": s.probe("n1", 0) => "true",
    );
}
