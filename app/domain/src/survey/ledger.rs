use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::figures::{Figures, HostWrites};
use super::gauge::Gauge;
use super::io_gauge::IoGauge;
use super::thresholds::Thresholds;
use super::twins;
use crate::facts::{
    Disks, FRESH_FOR, Facts, Filling, Host, HostReport, IoReading, Meter, ProviderWord, Reading,
    Slowness, Volume, VolumeSpec,
};
use crate::names::{AllocationId, Key, Name, NodeId, PluginId, Ref};
use crate::report::Report;

/// A probe that has been silent for this long was removed, and figures this old raise nothing.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub thresholds: Thresholds,
    pub hosts: BTreeMap<NodeId, Host>,
    pub gauges: BTreeMap<Key, Gauge>,
    pub io_gauges: BTreeMap<Key, IoGauge>,
    pub provider: Arc<BTreeMap<Key, Arc<ProviderWord>>>,
    /// When a report from each node was last refused for being of another version.
    pub mismatched_probes: BTreeMap<NodeId, Timestamp>,
    /// Who gave each plugin's last list.
    pub(super) listers: BTreeMap<PluginId, Lister>,
    /// They wait for facts, which alone say whose they are.
    unfiled: BTreeMap<NodeId, (Meter, Timestamp, Arc<[Reading]>)>,
    unfiled_io: BTreeMap<NodeId, (Timestamp, Arc<[IoReading]>)>,
    filling: BTreeMap<Key, Filling>,
    slow: BTreeMap<Key, Slowness>,
}

/// Whose disks a plugin's list has. A driver for local disks runs whole on each host, and Nomad asks any one of them.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Lister {
    Provider,
    OnlyHost(NodeId),
    AnyHost,
}

impl Survey {
    pub fn of(
        hosts: BTreeMap<NodeId, Host>,
        gauges: BTreeMap<Key, Gauge>,
        io_gauges: BTreeMap<Key, IoGauge>,
        provider: Arc<BTreeMap<Key, Arc<ProviderWord>>>,
    ) -> Self {
        Self {
            hosts,
            gauges,
            io_gauges,
            provider,
            ..Self::default()
        }
    }

    /// The gauges, with only that much of their past.
    pub fn gauges_since(&self, start: Timestamp) -> BTreeMap<Key, Gauge> {
        self.gauges
            .iter()
            .map(|(key, it)| {
                (
                    key.clone(),
                    Gauge {
                        series: it.series.since(start),
                        ..it.clone()
                    },
                )
            })
            .collect()
    }

    pub fn hear(&mut self, host: Host) {
        let node = host.report.node.clone();
        twins::file(&mut self.hosts, host);
        self.measure_as_heard(&node);
    }

    /// For a stored report, whose probe has said the same again until `heard_at`, but for its figures.
    pub fn recall(&mut self, stored: Host, heard_at: Timestamp) {
        let node = stored.report.node.clone();
        self.hosts.insert(node.clone(), stored);
        self.measure_as_heard(&node);
        self.hosts
            .entry(node)
            .and_modify(|host| host.heard_at = heard_at);
    }

    fn measure_as_heard(&mut self, node: &NodeId) {
        let host = &self.hosts[node];
        self.unfiled_io
            .insert(node.clone(), (host.heard_at, host.io.clone()));
        self.measure(
            node.clone(),
            Meter::Probe,
            host.heard_at,
            host.readings.clone(),
        );
    }

    pub fn measure(&mut self, node: NodeId, meter: Meter, at: Timestamp, readings: Arc<[Reading]>) {
        self.unfiled.insert(node, (meter, at, readings));
    }

    /// For new facts: forgets what is gone, and judges the rest.
    pub fn settle(&mut self, facts: &Facts, now: Timestamp) {
        let is_recent = |at: Timestamp| now.duration_since(at).abs() < FORGOTTEN_AFTER;
        self.hosts.retain(|_, host| is_recent(host.heard_at));
        self.hosts
            .values_mut()
            .for_each(|host| host.twins.retain(|twin| is_recent(twin.heard_at)));
        let is_there = |key: &Key, external_id: &str| match facts.volumes.get(key) {
            Some(volume) => volume.spec.external_id == external_id,
            None => facts.may_hide(&Ref::volume(key)),
        };
        self.gauges
            .retain(|key, gauge| is_there(key, &gauge.external_id));
        self.io_gauges
            .retain(|key, gauge| is_there(key, &gauge.external_id) && is_recent(gauge.measured_at));
        if !self
            .provider
            .iter()
            .all(|(key, word)| is_there(key, &word.external_id))
        {
            Arc::make_mut(&mut self.provider).retain(|key, word| is_there(key, &word.external_id));
        }
        self.file(facts, now);
    }

    /// Files what was measured under its volumes, and judges them.
    pub fn file(&mut self, facts: &Facts, now: Timestamp) {
        for (node, (meter, at, readings)) in std::mem::take(&mut self.unfiled) {
            for reading in &*readings {
                let Some(spec) = volume_of(facts, &node, &reading.allocation, &reading.volume)
                else {
                    continue;
                };
                let after = |earlier: Option<&mut Gauge>| {
                    Gauge::after(earlier, spec, &node, meter, at, reading)
                };
                match self.gauges.get_mut(&spec.key) {
                    // A report from the data folder can be older than what was measured since.
                    Some(gauge) if at < gauge.measured_at && gauge.measured_at <= now => {}
                    Some(gauge) => *gauge = after(Some(gauge)),
                    None => _ = self.gauges.insert(spec.key.clone(), after(None)),
                }
            }
        }
        self.filling = self.judge(facts, now);
        self.file_io(facts, now);
        self.mismatched_probes
            .retain(|_, at| now.duration_since(*at).abs() <= FRESH_FOR);
    }

    fn file_io(&mut self, facts: &Facts, now: Timestamp) {
        for (node, (at, readings)) in std::mem::take(&mut self.unfiled_io) {
            for reading in &*readings {
                let holder = reading.allocation.as_ref();
                let Some(spec) = holder.and_then(|id| volume_of(facts, &node, id, &reading.volume))
                else {
                    continue;
                };
                let gauge = self
                    .io_gauges
                    .entry(spec.key.clone())
                    .or_insert_with(|| IoGauge::new(&spec.external_id));
                // A report from the data folder can be older than what was measured since.
                if gauge.measured_at.duration_since(at) <= FRESH_FOR || gauge.measured_at > now {
                    gauge.add(&node, at, reading);
                }
            }
        }
        let slow = self
            .io_gauges
            .iter()
            .filter_map(|(key, gauge)| gauge.slowness(now).map(|it| (key.clone(), it)));
        self.slow = slow.collect();
    }

    fn judge(&self, facts: &Facts, now: Timestamp) -> BTreeMap<Key, Filling> {
        let mut firsts = Vec::<(&Key, &Gauge)>::new();
        let judged = self.gauges.iter().filter_map(|(key, gauge)| {
            let (severity, of, limit) =
                self.thresholds.passed(gauge, self.filling.get(key), now)?;
            // A full disk ends its own consumer, so the last figures stand after the unmount, until the volume is grown.
            let is_as_measured =
                |it: &Arc<Volume>| it.spec.capacity == gauge.capacity && it.spec.allows_writing();
            if now.duration_since(gauge.measured_at) > FORGOTTEN_AFTER
                || !facts.volumes.get(key).is_some_and(is_as_measured)
            {
                return None;
            }
            let first = firsts
                .iter()
                .find(|(_, other)| gauge.is_same_file_system_as(other))
                .map(|(first, _)| *first);
            firsts.extend(first.is_none().then_some((key, gauge)));
            let (is_shared, first) = (gauge.reading.is_shared, first.unwrap_or(key).clone());
            Some((
                key.clone(),
                Filling {
                    severity,
                    of,
                    limit,
                    is_shared,
                    first,
                },
            ))
        });
        judged.collect()
    }

    pub fn filling(&self) -> &BTreeMap<Key, Filling> {
        &self.filling
    }

    pub fn disks(&self) -> Disks {
        Disks {
            hosts: self.hosts.clone(),
            filling: self.filling.clone(),
            slow: self.slow.clone(),
            provider: self.provider.clone(),
            mismatched_probes: self.mismatched_nodes(),
        }
    }

    fn mismatched_nodes(&self) -> BTreeSet<NodeId> {
        self.mismatched_probes.keys().cloned().collect()
    }

    pub fn figures(&self, now: Timestamp) -> Figures {
        let reporting = self
            .hosts
            .iter()
            .filter(|(_, host)| host.is_fresh(now) && host.speaks_for_its_node());
        Figures {
            usage: self
                .gauges
                .iter()
                .map(|(key, gauge)| (key.clone(), gauge.usage().into()))
                .collect(),
            io: self
                .io_gauges
                .iter()
                .filter_map(|(key, gauge)| Some((key.clone(), gauge.io(now)?.into())))
                .collect(),
            heard_at: self
                .hosts
                .iter()
                .map(|(node, host)| (node.clone(), host.heard_at))
                .collect(),
            host_writes: HostWrites(Arc::new(
                reporting
                    .map(|(node, host)| (node.clone(), host.io.clone()))
                    .collect(),
            )),
        }
    }

    /// Whether the report would be another if it were derived now. No figure makes it so, nor a task without CSI.
    pub fn is_news_to(&self, report: &Report, now: Timestamp) -> bool {
        let known = &report.facts.disks;
        let is_the_same = |old: &HostReport, new: &HostReport| {
            let mut ids = old
                .tasks
                .keys()
                .chain(new.tasks.keys())
                .filter(|id| old.tasks.get(id) != new.tasks.get(id));
            (old.sees_processes, &old.mounts, &old.former_mounts)
                == (new.sees_processes, &new.mounts, &new.former_mounts)
                && !ids.any(|id| report.follows(id))
        };
        let has_changed =
            |((node, new), (known_node, old)): ((&NodeId, &Host), (&NodeId, &Host))| {
                let freshness = new.with_twins().map(|it| it.is_fresh(now));
                node != known_node
                    || !freshness.eq(old.with_twins().map(|it| it.is_fresh(report.judged_at)))
                    || !Arc::ptr_eq(&old.report, &new.report)
                        && !is_the_same(&old.report, &new.report)
            };
        (&known.filling, &known.slow, known.hosts.len())
            != (&self.filling, &self.slow, self.hosts.len())
            || known.mismatched_probes != self.mismatched_nodes()
            || !Arc::ptr_eq(&known.provider, &self.provider)
            || self.hosts.iter().zip(&known.hosts).any(has_changed)
    }
}

/// A path names a volume only by its ID. The allocation tells the namespace, and must be on the node that reports.
fn volume_of<'a>(
    facts: &'a Facts,
    node: &NodeId,
    allocation: &AllocationId,
    id: &Name,
) -> Option<&'a VolumeSpec> {
    let holder = facts.allocation(allocation).filter(|it| it.node == *node)?;
    facts
        .volumes
        .get(&Key::new(&holder.job.namespace, id))
        .map(|volume| &volume.spec)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[derive(Clone)]
    struct Surveyed(Scene, Survey);

    impl Surveyed {
        fn read(&mut self, node: &str, seconds_ago: i64, readings: &[Reading]) -> &mut Self {
            self.1
                .measure(node.into(), Meter::Probe, ago(seconds_ago), readings.into());
            self.1.settle(&self.0.facts, ago(seconds_ago));
            self
        }

        fn fill(&mut self, percent: u64) -> &mut Self {
            self.read("n0", 0, &[reading("a2", "db", percent)])
        }

        /// By one percent in that many minutes, up to half.
        fn grow(&mut self, minutes: i64) -> &mut Self {
            (0..=40).rev().for_each(|step| {
                _ = self.read(
                    "n0",
                    step * minutes * 60,
                    &[reading("a2", "db", 50 - step as u64)],
                )
            });
            self
        }

        fn outline(&mut self) -> String {
            self.1.settle(&self.0.facts, ago(0));
            joined(self.1.filling.iter().map(|(key, it)| {
                format!(
                    "{} {} {} {:?} with {}",
                    key.id, it.severity, it.of, it.limit, it.first.id
                )
            }))
        }
    }

    #[test]
    fn a_volume_fills_by_its_use_or_by_its_growth() {
        let start = Surveyed(Scene::usual(), Survey::default());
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
            "and not measured since": s.grow(20).1.gauges.values_mut().for_each(|it| it.measured_at = ago(1_801)) => "",
            "other thresholds": (s.1.thresholds.warning.0 = 50, s.fill(50)) => "db warning space Percent(50) with db",
            "unmounted since": s.fill(99).0.exit("a2", 0) => "db critical space Percent(97) with db",
            "grown since": s.fill(99).0.volume("db").spec.capacity = 9 => "",
            "another disk": s.fill(99).0.volume("db").spec.external_id = "other".into() => "",
            "only ever read": s.fill(99).0.volume("db").spec.capabilities[0].access_mode = AccessMode::MultiNodeReaderOnly => "",
            "a day ago": s.read("n0", 86_401, &[reading("a2", "db", 99)]) => "",
            "another node's": s.read("n1", 0, &[reading("a2", "db", 99)]) => "",
        );
    }

    #[test]
    fn volumes_on_one_file_system_fill_together() {
        let mut start = Surveyed(
            Scene::usual()
                .writer("near", "n0")
                .writer("far", "n1")
                .clone(),
            Survey::default(),
        );
        start.1.thresholds.critical.0 = 100;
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
            .and("db", "n0")
            .and("db", "n1")
            .probe("n0", 2)
            .probe("n1", 1)
            .clone();
        scene.work(
            "n0",
            [io("a2", "db", 10.0, 0.001), io("a3", "db", 10.0, 0.001)],
        );
        scene.work("n1", [io("a4", "db", 30.0, 0.005)]);
        let mut survey = Survey::default();
        scene
            .facts
            .disks
            .hosts
            .values()
            .for_each(|host| survey.hear(host.clone()));
        survey.settle(&scene.facts, ago(0));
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
    fn no_figure_and_no_task_without_csi_is_news() {
        let mut before = Scene::usual().probe("n0", 1).clone();
        let mut survey = Survey::default();
        survey.hear(before.facts.disks.hosts[&"n0".into()].clone());
        before.facts.disks = survey.disks();
        let outline = |s: &Scene| {
            let mut survey = survey.clone();
            s.facts
                .disks
                .hosts
                .values()
                .for_each(|host| survey.hear(host.clone()));
            survey.settle(&s.facts, ago(0));
            survey.is_news_to(&before.report(), ago(0)).to_string()
        };
        cases!(s = before, outline(&s);
            "heard again": s.probe("n0", 0) => "false",
            "other figures": s.measure("n0", [reading("a2", "db", 84)]) => "false",
            "other rates": s.work("n0", [io("a2", "db", 900.0, 5.0)]) => "false",
            "a release": s.release_on_host("a2", Release::Confirmed) => "true",
            "a threshold": s.measure("n0", [reading("a2", "db", 85)]) => "true",
            "another task": s.host("n0").tasks.insert("bystander".into(), vec![process(9)]) => "false",
            "a holder's task": s.host("n0").tasks.remove(&"a2".into()) => "true",
            "a mount": s.mount("a2").state = MountState::Hung => "true",
            "silence": s.probe("n0", 31) => "true",
            "another probe": s.probe("n1", 0) => "true",
        );
    }
}
