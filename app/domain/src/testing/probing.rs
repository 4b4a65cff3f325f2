//! What probes see of a scene. A number is how many seconds ago.

use std::sync::Arc;

use super::scene::{PLUGIN, Scene, ago, key};
use crate::code::Severity;
use crate::facts::*;

pub fn process(pid: u32) -> Process {
    Process {
        pid,
        name: "postgres".into(),
        state: ProcessState::Running,
        container: None,
    }
}

pub fn container(id: &str) -> Container {
    Container {
        runtime: ContainerRuntime::Docker,
        id: id.into(),
    }
}

/// That many writes of 4 KiB a second, which each take that many seconds.
pub fn io(allocation: &str, volume: &str, writes: f32, latency: f32) -> IoReading {
    IoReading {
        allocation: Some(allocation.into()),
        volume: volume.into(),
        is_shared: false,
        rates: Rates {
            writes,
            write_bytes: 4_096.0 * writes,
            waited: writes * latency,
            ..Rates::default()
        },
        is_writing: Some(writes > 0.0),
    }
}

pub fn reading(allocation: &str, volume: &str, percent: u64) -> Reading {
    let (allocation, device) = (allocation.into(), format!("/dev/{volume}").into());
    Reading {
        allocation,
        device,
        volume: volume.into(),
        bytes_used: percent << 20,
        bytes_total: 100 << 20,
        ..Reading::default()
    }
}

impl Scene {
    /// Its probe sees every allocation there that has not ended, as process 100 and its number, with its mounts.
    pub fn probe(&mut self, node: &str, seconds_ago: i64) -> &mut Self {
        let mut report = HostReport {
            node: node.into(),
            sees_processes: true,
            ..HostReport::default()
        };
        for alloc in self
            .facts
            .allocations
            .values()
            .filter(|it| it.node == report.node && !it.has_ended())
        {
            let processes = vec![process(100 + alloc.create_index as u32)];
            for (volume, request) in alloc.volumes() {
                let staging = (format!("staging/{}", volume.namespace), Vec::new());
                for (place, processes) in [
                    staging,
                    (format!("per-alloc/{}", alloc.id), processes.clone()),
                ] {
                    let path = format!(
                        "/nomad/csi/node/{PLUGIN}/{place}/{}/rw-file-system-x",
                        volume.id
                    );
                    let mount = Mount {
                        of: MountPath::parse(&path).unwrap(),
                        device: format!("/dev/{}", volume.id).into(),
                        fs_type: "ext4".into(),
                        writable: !request.read_only,
                        is_on_host: true,
                        state: MountState::Ok,
                        processes,
                        path,
                        ..Mount::default()
                    };
                    report.mounts.extend(
                        report
                            .mounts
                            .iter()
                            .all(|it| it.path != mount.path)
                            .then(|| mount.into()),
                    );
                }
            }
            report.tasks.insert(alloc.id.clone(), processes);
        }
        let host = Host {
            heard_at: ago(seconds_ago),
            report: report.into(),
            ..Host::default()
        };
        self.facts.disks.hosts.insert(node.into(), host);
        self
    }

    /// It reports the same again.
    pub fn heard(&mut self, node: &str, seconds_ago: i64) -> &mut Self {
        self.facts
            .disks
            .hosts
            .get_mut(&node.into())
            .unwrap()
            .heard_at = ago(seconds_ago);
        self
    }

    pub fn measure(&mut self, node: &str, readings: impl Into<Arc<[Reading]>>) -> &mut Self {
        self.facts
            .disks
            .hosts
            .get_mut(&node.into())
            .unwrap()
            .readings = readings.into();
        self
    }

    pub fn work(&mut self, node: &str, readings: impl Into<Arc<[IoReading]>>) -> &mut Self {
        self.facts.disks.hosts.get_mut(&node.into()).unwrap().io = readings.into();
        self
    }

    /// A clean host reports as that node too.
    pub fn twin_host(&mut self, node: &str, seconds_ago: i64) -> &mut Self {
        let machine = Machine {
            hostname: "clone".into(),
            id: "clone".into(),
            boot: "clone".into(),
        };
        let report = HostReport {
            node: node.into(),
            machine,
            sees_processes: true,
            ..HostReport::default()
        };
        let twin = Host {
            heard_at: ago(seconds_ago),
            report: report.into(),
            ..Host::default()
        };
        self.facts
            .disks
            .hosts
            .get_mut(&node.into())
            .unwrap()
            .twins
            .push(twin);
        self
    }

    pub fn host(&mut self, node: &str) -> &mut HostReport {
        to_change(self.facts.disks.hosts.get_mut(&node.into()).unwrap())
    }

    fn hosts(&mut self) -> impl Iterator<Item = &mut HostReport> {
        self.facts.disks.hosts.values_mut().map(to_change)
    }

    fn mount_of(&mut self, is_it: impl Fn(&MountPath) -> bool) -> &mut Mount {
        Arc::make_mut(
            self.hosts()
                .flat_map(|it| &mut it.mounts)
                .find(|it| is_it(&it.of))
                .unwrap(),
        )
    }

    pub fn mount(&mut self, allocation: &str) -> &mut Mount {
        self.mount_of(|it| it.allocation == Some(allocation.into()))
    }

    pub fn staging(&mut self, volume: &str) -> &mut Mount {
        self.mount_of(|it| it.key() == Some(key(volume)))
    }

    /// Its task keeps the mount in its own namespace.
    pub fn unmount_on_host(&mut self, allocation: &str) -> &mut Self {
        self.mount(allocation).is_on_host = false;
        self
    }

    /// Its processes end, and its mounts stay.
    pub fn end_on_host(&mut self, allocation: &str) -> &mut Self {
        self.mount(allocation).processes.clear();
        self.hosts()
            .for_each(|it| _ = it.tasks.remove(&allocation.into()));
        self
    }

    /// Its task ends, and its mount and the staging mount leave the host. Process 77 is what keeps an idle one.
    pub fn release_on_host(&mut self, allocation: &str, release: Release) -> &mut Self {
        let device = self
            .end_on_host(allocation)
            .mount(allocation)
            .device
            .clone();
        let has_it = |it: &&mut HostReport| {
            it.mounts
                .iter()
                .any(|it| it.of.allocation == Some(allocation.into()))
        };
        unmount(
            self.hosts().find(has_it).unwrap(),
            |mount| mount.device == device,
            release,
        );
        self
    }

    /// Every task there ends, and the kernel releases every volume.
    pub fn clear_host(&mut self, node: &str) -> &mut Self {
        self.host(node).tasks.clear();
        unmount(self.host(node), |_| true, Release::Confirmed);
        self
    }

    /// It is past 85%, unless it was filling already.
    pub fn filling(&mut self, volume: &str) -> &mut Filling {
        let (severity, of, limit) = (Severity::Warning, Resource::Space, Limit::Percent(85));
        self.facts
            .disks
            .filling
            .entry(key(volume))
            .or_insert(Filling {
                severity,
                of,
                limit,
                is_shared: false,
                first: key(volume),
            })
    }
}

fn to_change(host: &mut Host) -> &mut HostReport {
    let report = Arc::make_mut(&mut host.report);
    report.by_volume = MountIndex::default();
    report
}

fn unmount(report: &mut HostReport, is_chosen: impl Fn(&Mount) -> bool, release: Release) {
    for mount in report.mounts.extract_if(.., |mount| is_chosen(mount)) {
        let processes = if release == Release::KeptIdle {
            vec![process(77)]
        } else {
            Vec::new()
        };
        let mount = Mount {
            is_on_host: false,
            state: MountState::Unchecked,
            processes,
            ..Mount::clone(&mount)
        };
        report.former_mounts.push(FormerMount {
            mount: mount.into(),
            release,
        });
    }
}
