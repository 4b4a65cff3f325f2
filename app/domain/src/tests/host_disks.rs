//! From what a client or a probe says of the disks under host volumes, to figures and findings.

use crate::diagnosis::testing::describe_findings;
use crate::survey::{DiskStatistics, Survey, clients_to_ask};
use crate::testing::*;

#[derive(Clone)]
struct Measured {
    scene: Scene,
    survey: Survey,
}

fn disk(device: &str, path: &str, percent: u64) -> DiskStatistics {
    DiskStatistics {
        device: device.into(),
        path: path.into(),
        used: percent << 20,
        available: (100 - percent) << 20,
        inodes_percent: 1.0,
    }
}

/// Job `pg` writes to `pgdata` on n0, and nobody uses `old` beside it.
fn with_database() -> Scene {
    let mut scene = Scene::new(&["n0", "n1"]);
    scene.folder_at("n0", "pgdata", "/data/pg");
    scene.folder_at("n0", "old", "/data/old");
    scene.run_in_folder("pg", "n0", "pgdata", false);
    scene
}

impl Measured {
    fn new() -> Self {
        Self {
            scene: with_database(),
            survey: Survey::default(),
        }
    }

    fn settle(&mut self, seconds_ago: i64) -> &mut Self {
        self.survey.reconcile(&self.scene.facts, ago(seconds_ago));
        self.scene.facts.disks = self.survey.disks();
        self
    }

    fn statistics(&mut self, node: &str, seconds_ago: i64, disks: &[DiskStatistics]) -> &mut Self {
        self.survey
            .record_statistics(&node.into(), ago(seconds_ago), disks.into());
        self.settle(seconds_ago)
    }

    /// The client of n0 says that `/` is 10% full, and `/data` that full.
    fn fill(&mut self, percent: u64) -> &mut Self {
        self.statistics(
            "n0",
            0,
            &[disk("sda", "/", 10), disk("sdb", "/data", percent)],
        )
    }

    /// The node's probe sees that path on a share of the server, which is 99% full.
    fn probe_share(&mut self, node: &str, path: &str, server: &str, seconds_ago: i64) -> &mut Self {
        self.scene
            .probe(node, seconds_ago)
            .seen_at(node, path)
            .file_system = "/share".into();
        let usage = Reading {
            server: Some(server.into()),
            ..reading("", "", 99)
        };
        let reading = FileSystemReading {
            name: "/share".into(),
            usage,
            io: Some(io("", "", 5.0, 0.001)),
        };
        let host = Host {
            file_systems: [reading].into(),
            ..self.scene.facts.disks.hosts[&node.into()].clone()
        };
        self.survey.record_probe_report(host);
        self.settle(seconds_ago)
    }

    fn usage_of_pgdata(&self) -> String {
        match self
            .survey
            .figures(ago(0))
            .usage
            .get(&folder("n0", "pgdata").disk_key())
        {
            Some(usage) => format!(
                "{} MiB{}",
                usage.bytes_used >> 20,
                if usage.shared { " shared" } else { "" }
            ),
            None => "none".into(),
        }
    }
}

#[test]
fn the_statistics_of_the_nearest_mount_count_unless_they_may_be_of_another_disk() {
    let at = |s: &mut Measured, path: &str| {
        s.scene.folder_at("n0", "pgdata", path);
        let disks = [
            disk("sda", "/", 10),
            disk("sdb", "/data", 20),
            disk("sdb", "/srv/bound", 20),
            disk("sdc", "/data/own", 30),
            disk("sdd", "/mnt/disk", 40),
        ];
        s.statistics("n0", 0, &disks);
    };
    let by_plugin = |s: &mut Measured, path: &str| {
        s.scene.folder_at("n0", "pgdata", path).id = Some("n0:pgdata".into());
        let record = DynamicVolume {
            id: "n0:pgdata".into(),
            plugin: "lvm".into(),
            capacity_bytes: Some(9),
            ..DynamicVolume::default()
        };
        s.scene
            .facts
            .dynamic_volumes
            .insert(record.id.clone(), record.into());
        s.fill(20);
    };
    cases!(s = Measured::new(), s.usage_of_pgdata();
        "a folder": at(&mut s, "/data/pg") => "20 MiB shared",
        "a whole disk": at(&mut s, "/data/own/") => "30 MiB",
        "a name that starts alike": at(&mut s, "/data/owner") => "20 MiB shared",
        "a bind mount": at(&mut s, "/srv/bound") => "20 MiB shared",
        "the root disk": at(&mut s, "/var/lib/pg") => "10 MiB shared",
        "a disk below /mnt": at(&mut s, "/mnt/disk/pg") => "40 MiB shared",
        "no disk below /mnt": at(&mut s, "/mnt/nas/pg") => "none",
        "in memory": at(&mut s, "/dev/shm/pg") => "none",
        "up a folder": at(&mut s, "/data/../pg") => "none",
        "relative": at(&mut s, "data/pg") => "none",
        "a plugin's, with its mount": by_plugin(&mut s, "/data") => "20 MiB shared",
        "a plugin's, with no mount in sight": by_plugin(&mut s, "/data/pg") => "none",
        "moved out of sight": at(s.fill(50), "/mnt/nas/pg") => "none",
        "removed": (s.fill(50).scene.node("n0").host_volumes.clear(), s.settle(0)) => "none",
        "a silent probe knew better": s.probe_share("n0", "/data/pg", "nas", 99).fill(20) => "99 MiB shared",
    );
}

#[test]
fn a_file_system_has_one_series_and_one_forecast() {
    let mut s = Measured::new();
    for step in (0..=40).rev() {
        s.statistics("n0", step * 60, &[disk("sdb", "/data", 50 - step as u64)]);
    }
    let points = |name| s.survey.usage_points(&folder("n0", name).disk_key());
    assert_eq!((s.survey.gauges.len(), s.survey.measured_volumes()), (1, 2));
    assert!(points("old").len() > 10 && points("old") == points("pgdata"));
    cases!(s = s, s.scene.findings(Code::VolumeFilling);
        "growing": () => "critical pgdata | run out of space within 60 min",
    );
}

#[test]
fn a_file_system_that_fills_has_one_finding_if_a_volume_on_it_is_written() {
    let second = |s: &mut Measured, node: &str| {
        s.scene.folder_at(node, "logs", "/data/logs");
        s.scene.run_in_folder("app", node, "logs", false);
    };
    let only_read = |s: &mut Measured| {
        s.scene.facts.allocations.clear();
        s.scene.run_in_folder("pg", "n0", "pgdata", true);
    };
    cases!(s = Measured::new(), describe_findings(&s.scene, Code::VolumeFilling);
        "roomy": s.fill(84) => "",
        "full": s.fill(85) => "warning pgdata | under pgdata and old on n0 is past 85% | df -h /data/pg | steps [df, advice, advice] | evidence [2]",
        "fullest": s.fill(99) => "critical pgdata | related [old, pg, n0]",
        "two in use": (second(&mut s, "n0"), s.fill(99)) => "critical logs | logs, pgdata and old | related [old, pgdata, app, pg, n0]",
        "the subject stays": (_ = s.fill(99).scene.seen(99), second(&mut s, "n0"), s.fill(99)) => "critical pgdata",
        "each node has its own": (second(&mut s, "n1"), s.fill(99).statistics("n1", 0, &[disk("sdb", "/data", 99)])) => "critical pgdata, critical logs",
        "one share": (second(&mut s, "n1"), s.probe_share("n0", "/data/pg", "nas", 1).probe_share("n1", "/data/logs", "nas", 1))
            => "critical pgdata | pgdata on n0 and logs on n1 | evidence [1]",
        "two shares": (second(&mut s, "n1"), s.probe_share("n0", "/data/pg", "nas", 1).probe_share("n1", "/data/logs", "other", 1))
            => "critical pgdata, critical logs",
        "only read": (only_read(&mut s), s.fill(99)) => "",
        "read-only": (s.scene.folder_at("n0", "pgdata", "/data/pg").read_only = true, s.fill(99)) => "",
        "not needed": (s.scene.facts.allocations.clear(), s.fill(99)) => "",
        "a day ago": s.statistics("n0", 86_401, &[disk("sdb", "/data", 99)]).settle(0) => "",
    );
    cases!(s = Measured::new(), joined(["pgdata", "old"].map(|name| s.scene.health(&folder("n0", name))));
        "roomy": s.fill(84) => "healthy, healthy", "a warning": s.fill(90) => "degraded, healthy",
        "both are written": (_ = s.scene.run_in_folder("app", "n0", "old", false), s.fill(90)) => "degraded, degraded",
        "critical": s.fill(99) => "degraded, healthy",
    );
}

#[test]
fn a_csi_volume_and_a_host_volume_on_one_disk_share_a_finding() {
    let mut s = Measured::new();
    let mount = "/d/csi/node/disk/per-alloc/ALLOC/db/rw-file-system-x";
    let id = s
        .scene
        .consumer("db", AccessMode::SingleNodeWriter)
        .place("db", "n0");
    let disks = [
        disk("sdb", "/data", 99),
        disk("sdb", &mount.replace("ALLOC", &id), 99),
    ];
    cases!(s = s, s.scene.findings(Code::VolumeFilling);
        "both": s.statistics("n0", 0, &disks) => "critical db | under db, old and pgdata",
    );
}

#[test]
fn a_client_is_asked_unless_a_probe_watches_its_paths() {
    let unchecked = |s: &mut Scene, file_system: &str| {
        let seen = s.probe("n0", 1).seen_at("n0", "/data/pg");
        (seen.state, seen.file_system) = (MountState::Unchecked, file_system.into());
    };
    cases!(s = with_database(), joined(clients_to_ask(&s.report()).map(|it| &it.this));
        "no probe": () => "n0",
        "a probe": s.probe("n0", 1).seen_at("n0", "/data/pg") => "",
        "a released probe": s.probe("n0", 1) => "n0",
        "a path that it cannot follow": unchecked(&mut s, "") => "n0",
        "a disk that it cannot check": unchecked(&mut s, "/data") => "",
        "a silent probe": s.probe("n0", 99).seen_at("n0", "/data/pg") => "n0",
        "down": s.node_down("n0", 5) => "",
    );
}

#[test]
fn a_broken_path_is_raised_after_a_second_look_with_remedies_that_move_nothing() {
    let mut start = with_database();
    start.probe("n0", 1).seen_at("n0", "/data/old");
    start.seen_at("n0", "/data/pg");
    let fail = |s: &mut Scene, path: &str, fault| {
        let seen = s.seen_at("n0", path);
        (seen.state, seen.fault) = (MountState::Failing, Some(fault));
    };
    let gone = |s: &mut Scene| fail(s, "/data/pg", MountFault::PathGone);
    let read_only = |s: &mut Scene| s.seen_at("n0", "/data/pg").is_read_only = true;
    let stale = |s: &mut Scene, job: &str| {
        let of_job = s.facts.allocations.values().filter(|it| it.job.id == job);
        s.seen_at("n0", "/data/pg").stale_in = of_job.map(|it| it.id.clone()).collect();
    };
    let stale_reader = |s: &mut Scene, job: &str, volume: &str| {
        s.run_in_folder(job, "n0", volume, true);
        stale(s, job);
    };
    cases!(s = start, describe_findings(&s, Code::MountBroken);
        "works": () => "",
        "gone": s.with(gone) => "critical pgdata | pgdata on n0 is gone | [stop-job pg] | will not start | steps [stop-job, advice, advice]",
        "seen once": s.with(gone).memory.has_looked = true => "",
        "the probe fell silent": s.with(gone).seen(99).report_again("n0", 60).seen(60) => "critical pgdata | last saw",
        "read-only": s.with(read_only) => "critical pgdata | sudo mount -o remount,rw /data | steps [dmesg, advice, mount, snippet]",
        "as it is meant to be": s.with(read_only).folder_at("n0", "pgdata", "/data/pg").read_only = true => "",
        "for readers": (s.facts.allocations.clear(), s.with(read_only).run_in_folder("pg", "n0", "pgdata", true)) => "",
        "hung": s.seen_at("n0", "/data/pg").state = MountState::Hung => "critical pgdata | hangs | steps [dmesg, advice]",
        "unmounted": ["/data/pg", "/data/old"].map(|path| fail(&mut s, path, MountFault::Unmounted))
            => "warning old from mount-broken, critical pgdata | [stop-job pg] | sudo mount /data",
        "a task has the old folder": stale(&mut s, "pg")
            => "critical pgdata | still has the old folder | [stop-job pg] | steps [stop-job, advice, advice]",
        "only a reader has": stale_reader(&mut s, "backup", "pgdata")
            => "critical pgdata | [stop-job backup] | steps [stop-job, advice, advice]",
        "a task that does not use it has": stale_reader(&mut s, "shipper", "old") => "",
        "two are gone": fail(s.with(gone), "/data/old", MountFault::PathGone) => "warning old, critical pgdata",
        "unneeded and read-only": s.seen_at("n0", "/data/old").is_read_only = true => "info old",
        "its node is down": s.with(gone).node_down("n0", 99) => "",
    );
    let outline = |s: &Scene| {
        let report = s.report();
        let volume = report.host_volumes.get(&folder("n0", "pgdata")).unwrap();
        format!("{} {}", volume.health, volume.verified)
    };
    cases!(s = start, outline(&s);
        "works": () => "healthy true",
        "gone": s.with(gone) => "down true",
        "seen once": s.with(gone).memory.has_looked = true => "healthy false",
        "unchecked": s.seen_at("n0", "/data/pg").state = MountState::Unchecked => "healthy false",
        "old errors": s.seen_at("n0", "/data/pg").recorded_errors = 1 => "degraded true",
        "silent": s.report_again("n0", 31) => "healthy false",
        "silent since old errors": s.report_again("n0", 31).seen_at("n0", "/data/pg").recorded_errors = 1 => "degraded false",
        "silent since it went": s.with(gone).seen(99).report_again("n0", 60) => "down false",
        "a clone reports too": s.twin_host("n0", 1) => "healthy false",
        "a released probe": s.host("n0").paths.clear() => "healthy false",
    );
    cases!(s = start.report_again("n0", 31), s.findings(Code::ProbeSilent);
        "silent": () => "warning n0 | nothing checks pgdata there",
        "nothing is needed": s.facts.allocations.clear() => "",
    );
}

#[test]
fn host_volumes_on_a_slow_device_share_a_finding() {
    let mut start = with_database();
    start.probe("n0", 1);
    for (name, path) in [("old", "/data/old"), ("pgdata", "/data/pg")] {
        let slowness = Slowness {
            since: ago(300),
            usual_latency: 0.002,
            is_shared: true,
        };
        start
            .facts
            .disks
            .slow
            .insert(folder("n0", name).disk_key(), slowness);
        start.seen_at("n0", path);
    }
    cases!(s = start, describe_findings(&s, Code::VolumeSlow);
        "slow": () => "warning pgdata | for 300 s | under pgdata and old on n0 | usual 2.0 ms | steps [dmesg, advice]",
        "nothing is needed": s.facts.allocations.clear() => "",
    );
}

#[test]
fn needed_host_volumes_on_a_file_system_with_old_errors_share_a_finding() {
    let mut start = with_database();
    start.probe("n0", 1);
    for path in ["/data/old", "/data/pg"] {
        let seen = start.seen_at("n0", path);
        (seen.fs_type, seen.recorded_errors) = ("ext4".into(), 2);
    }
    cases!(s = start, describe_findings(&s, Code::FsckNeeded);
        "old errors": () => "warning pgdata | of pgdata on n0 has 2 errors | steps [stop-job, e2fsck, e2fsck]",
        "of two": s.run_in_folder("web", "n0", "old", false) => "warning old | of old and pgdata on n0",
        "nothing is needed": s.facts.allocations.clear() => "",
        "new ones": ["/data/old", "/data/pg"].map(|path| s.seen_at("n0", path).state = MountState::Failing) => "",
        "the probe is silent": s.report_again("n0", 31) => "warning pgdata | probe --once | !e2fsck",
    );
    cases!(s = start, s.report().cannot_tell(Code::FsckNeeded, &folder("n0", "pgdata")).to_string();
        "the probe reports": () => "false",
        "the probe is silent": s.report_again("n0", 31) => "true",
    );
}

#[test]
fn a_report_with_paths_that_no_probe_writes_is_refused() {
    let mut start = with_database();
    start.probe("n0", 1).seen_at("n0", "/a");
    start.seen_at("n0", "/b");
    cases!(s = start, s.host("n0").fault().is_some().to_string();
        "plausible": () => "false",
        "out of order": s.host("n0").paths.reverse() => "true",
        "relative": s.seen_at("n0", "c") => "true",
        "left over": s.seen_at("n0", "/a").state = MountState::Leftover => "true",
        "overlong": s.seen_at("n0", "/a").error = Some("x".repeat(20_000)) => "true",
    );
}
