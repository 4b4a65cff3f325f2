//! Puts host volumes at chosen paths, and says what a probe sees there.

use super::scene::Scene;
use crate::facts::*;
use crate::*;

/// The static host volume of that name on that node.
pub fn folder(node: &str, name: &str) -> Ref {
    Ref::static_volume(&node.into(), &name.into())
}

impl Scene {
    /// Gives the node a static host volume at that path, or moves the one of that name there.
    pub fn folder_at(&mut self, node: &str, name: &str, path: &str) -> &mut OfferedVolume {
        let all = &mut self.node(node).host_volumes;
        all.retain(|it| it.name != name);
        let position = all.partition_point(|it| it.name.as_str() < name);
        all.insert(
            position,
            OfferedVolume {
                name: name.into(),
                path: path.into(),
                ..OfferedVolume::default()
            },
        );
        &mut all[position]
    }

    /// Runs a new job on the node that uses its host volume of that name.
    pub fn run_in_folder(
        &mut self,
        job: &str,
        node: &str,
        name: &str,
        read_only: bool,
    ) -> &mut Self {
        let request = VolumeRequest {
            source: name.into(),
            read_only,
            ..VolumeRequest::default()
        };
        let group = Group {
            count: 1,
            host_volumes: vec![request],
            ..Group::default()
        };
        let id = self.add_job(job, JobKind::Service, group).place(job, node);
        self.alloc(&id).name = format!("{job}.main[0]").into();
        self
    }

    /// What the node's probe sees at that path. At first that is a working folder of `/data`.
    pub fn seen_at(&mut self, node: &str, path: &str) -> &mut HostPath {
        let all = &mut self.host(node).paths;
        let position = all.partition_point(|it| it.path.as_str() < path);
        if all.get(position).is_none_or(|it| it.path != path) {
            let seen = HostPath {
                path: path.into(),
                state: MountState::Ok,
                file_system: "/data".into(),
                mount_point: "/data".into(),
                device: "/dev/sdb".into(),
                ..HostPath::default()
            };
            all.insert(position, seen);
        }
        &mut all[position]
    }
}
