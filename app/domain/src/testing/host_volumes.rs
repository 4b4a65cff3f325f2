//! The changes to a [`Scene`] that have to do with host volumes.

use std::sync::Arc;

use super::*;

impl Scene {
    /// There is no CSI. n0 and n1 each have a static volume `data`, and job `pg` writes to that of n0
    /// as `a0`. n2 has none.
    pub fn with_host_volumes() -> Self {
        let mut scene = Self::new(&["n0", "n1", "n2"]);
        scene
            .unlist_plugin()
            .offer("n0", "data")
            .offer("n1", "data");
        scene.host_job("pg", "data").and_place("pg", "n0");
        scene.alloc("a0").name = "pg.main[0]".into();
        scene.event("a0", "Started", 8_000);
        scene
    }

    /// The node gets a static volume at `/srv/NAME`, in place of any of that name.
    pub fn offer(&mut self, node: &str, name: &str) -> &mut Self {
        let offers = &mut self.node(node).host_volumes;
        offers.retain(|it| it.name != name);
        offers.push(OfferedVolume {
            name: name.into(),
            path: format!("/srv/{name}").into(),
            ..OfferedVolume::default()
        });
        offers.sort_by(|a, b| a.name.cmp(&b.name));
        self
    }

    /// The node gets a dynamic volume with the ID `dynamic-NODE`.
    pub fn dynamic(&mut self, node: &str, name: &str) -> &mut Self {
        let id = Name::from(format!("dynamic-{node}"));
        let offers = &mut self.offer(node, name).node(node).host_volumes;
        let offer = offers.iter_mut().find(|it| it.name == name).unwrap();
        (offer.id, offer.path) = (Some(id.clone()), format!("/nomad/{id}").into());
        let record = DynamicVolume {
            id: id.clone(),
            name: name.into(),
            namespace: "default".into(),
            node: node.into(),
            plugin: "mkdir".into(),
            state: DynamicState::Ready,
            ..DynamicVolume::default()
        };
        self.facts.dynamic_volumes.insert(id, record.into());
        self
    }

    /// The record of the node's dynamic volume.
    pub fn record(&mut self, node: &str) -> &mut DynamicVolume {
        let id = format!("dynamic-{node}");
        Arc::make_mut(self.facts.dynamic_volumes.get_mut(id.as_str()).unwrap())
    }

    /// Adds a job that writes to a host volume of that name. The job is not placed.
    pub fn host_job(&mut self, id: &str, name: &str) -> &mut Self {
        let group = Group {
            count: 1,
            ..Group::default()
        };
        self.add_job(id, JobKind::Service, group)
            .also_ask_host(id, name)
    }

    pub fn also_ask_host(&mut self, job: &str, name: &str) -> &mut Self {
        self.group(job).host_volumes.push(VolumeRequest {
            source: name.into(),
            ..VolumeRequest::default()
        });
        self
    }

    /// Changes how the job and its allocations ask for their first host volume.
    pub fn ask_host(&mut self, job: &str, change: impl FnOnce(&mut VolumeRequest)) -> &mut Self {
        change(&mut self.group(job).host_volumes[0]);
        let group = self.spec(job).groups[0].clone();
        for alloc in self
            .facts
            .allocations
            .values_mut()
            .filter(|it| it.job == key(job))
        {
            Arc::make_mut(alloc).group = Some(group.clone());
        }
        self
    }

    /// The allocation exits, and its successor runs on that node.
    pub fn move_to(&mut self, id: &str, node: &str) -> &mut Self {
        self.exit(id, 45).replace(id, node)
    }

    /// The volumes of [`Self::with_host_volumes`] become dynamic, and `pg` gets a claim on its own.
    pub fn make_sticky(&mut self) -> &mut Self {
        self.dynamic("n0", "data").dynamic("n1", "data");
        self.ask_host("pg", |it| it.sticky = true)
            .claim("claim-pg", "a0")
    }

    /// Adds a sticky claim of the allocation on the dynamic volume of its node.
    pub fn claim(&mut self, id: &str, allocation: &str) -> &mut Self {
        let alloc = self.alloc(allocation).clone();
        let record = self.record(alloc.node.as_str()).clone();
        let claim = StickyClaim {
            id: id.into(),
            job: alloc.job,
            group: alloc.group_name,
            allocation: alloc.id,
            volume: record.id,
            volume_name: record.name,
        };
        self.facts.sticky_claims.push(claim.into());
        self
    }

    /// The scheduler blocks the job for its host volumes.
    pub fn refuse_host(&mut self, job: &str, seconds_ago: i64) -> &mut Self {
        let failure = PlacementFailure {
            lacks_host_volume: true,
            ..PlacementFailure::default()
        };
        self.refuse(job, "", seconds_ago).evaluation(job).failures =
            [("main".into(), failure)].into();
        self
    }

    /// The node's probe sees that `/srv/data` is that folder of a network file system.
    pub fn export(&mut self, node: &str, export: &str) -> &mut Self {
        self.probe(node, 1).host(node).paths.push(HostPath {
            path: "/srv/data".into(),
            state: MountState::Ok,
            export: Some(export.into()),
            ..HostPath::default()
        });
        self
    }

    /// A person applies `accept-new-copy` to the job.
    pub fn accept(&mut self, id: &str) -> &mut Self {
        let plan = self.plan(&Intent::new(Action::AcceptNewCopy, job(id)));
        for copy in plan.accepted_copies {
            self.memory.vouched.insert(copy, ago(1));
        }
        self
    }
}
