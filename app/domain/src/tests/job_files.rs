//! A job's file is judged before it is submitted.

use crate::testing::*;
use crate::view::JobCheck;

/// A cluster, and a copy of it in which a test edits the job that stands for the file.
#[derive(Clone)]
struct Draft {
    cluster: Scene,
    edited: Scene,
    file: JobFile,
}

impl Draft {
    fn of(cluster: &Scene, job: &str) -> Self {
        let mut draft = Self {
            cluster: cluster.clone(),
            edited: cluster.clone(),
            file: JobFile::default(),
        };
        draft.file.job.key = key(job);
        draft
    }

    /// A new job `app`, which asks for volume `free`. Nothing else uses that.
    fn of_new_job() -> Self {
        let mut cluster = Scene::usual();
        cluster
            .consumer("free", AccessMode::SingleNodeWriter)
            .purge("free");
        let mut draft = Self::of(&cluster, "app");
        draft.edited.job_asking_for("app", "free");
        draft.with_modes()
    }

    fn with_modes(mut self) -> Self {
        self.request().access_mode = AccessMode::SingleNodeWriter;
        self.request().attachment_mode = "file-system".into();
        self
    }

    fn group(&mut self) -> &mut Group {
        self.edited.group(&self.file.job.key.id)
    }

    fn request(&mut self) -> &mut VolumeRequest {
        &mut self.group().volumes[0]
    }

    fn change_tasks(&mut self) -> &mut Self {
        self.file.changed_groups.insert("main".into());
        self
    }

    fn keep_off(&mut self, node: &str) -> &mut Self {
        self.edited.keep_off(&self.file.job.key.id, node);
        self.cluster.facts.attributes = self.edited.facts.attributes.clone();
        self
    }

    /// Asks for that many allocations on distinct hosts, each with a volume of its own.
    fn spread(&mut self, count: usize) -> &mut Self {
        for index in 0..count {
            let id = format!("free[{index}]");
            self.cluster
                .consumer(&id, AccessMode::SingleNodeWriter)
                .purge(&id);
        }
        (self.request().per_alloc, self.group().count) = (true, count);
        self.group().constraints.push(Constraint {
            operator: "distinct_hosts".into(),
            ..Constraint::default()
        });
        self.cluster.set_kernels(["6.1", "6.1"]);
        self
    }

    /// Spreads the allocations over the nodes' kernels instead, with at most that many on each.
    fn over_kernels(&mut self, most: &str) -> &mut Self {
        self.group().constraints = vec![Constraint {
            attribute: KERNEL.into(),
            operator: "distinct_property".into(),
            value: most.into(),
        }];
        self
    }

    fn outline(&self) -> String {
        self.outline_for(&Access::Everything)
    }

    /// The head is the verdict, and the code of each finding that follows from no other.
    fn outline_for(&self, access: &Access) -> String {
        let job = Job::clone(&self.edited.facts.jobs[&self.file.job.key]);
        if let Err(why) = JobCheck::check_access(&job, access) {
            return format!("refused | {why}");
        }
        let file = JobFile {
            job,
            ..self.file.clone()
        };
        let cluster = &self.cluster;
        let check = JobCheck::of(
            file,
            &cluster.report(),
            cluster.facts.clone(),
            &cluster.memory,
            access,
        );
        let findings: Vec<_> = check.view.findings.iter().collect();
        let roots = findings
            .iter()
            .filter(|it| it.caused_by.is_none())
            .map(|it| it.code.to_string());
        let head = joined([check.health().to_string()].into_iter().chain(roots));
        let codes = joined(findings.iter().map(|it| it.code));
        format!(
            "{head} | {codes} {} {}",
            outline_findings(findings.into_iter()),
            joined(&check.doubts)
        )
    }
}

impl Scene {
    /// Gives n0 and n1 those versions of the kernel.
    fn set_kernels(&mut self, versions: [&str; 2]) -> &mut Self {
        for (node, version) in ["n0", "n1"].into_iter().zip(versions) {
            let attributes = self.facts.attributes.entry(node.into()).or_default();
            attributes.insert(KERNEL.into(), version.into());
        }
        self
    }
}

const KERNEL: &str = "${attr.kernel.version}";

fn on_versions() -> Constraint {
    Constraint {
        attribute: "1.2.0".into(),
        operator: "semver".into(),
        value: ">= 1.0".into(),
    }
}

#[test]
fn a_new_job_is_held_against_its_volumes_and_the_nodes() {
    let raw_exec = UnmountableTask {
        group: "main".into(),
        task: "app".into(),
        driver: "raw_exec".into(),
    };
    cases!(d = Draft::of_new_job(), d.outline();
        "sound": () => "healthy",
        "others are in trouble": d.cluster.fail("a2", 99) => "healthy",
        "mistyped": d.request().source = "fere".into() => "down, volume-missing | If free was meant",
        "another namespace": {
            d.cluster.consumer("covert", AccessMode::SingleNodeWriter);
            d.request().source = "covert".into();
        } => "down, volume-missing | only its own namespace",
        "short of indexes": {
            d.cluster.consumer("free[0]", AccessMode::SingleNodeWriter).purge("free[0]");
            (d.request().per_alloc, d.group().count) = (true, 2);
        } => "down, volume-missing | free[1]",
        "access mode": d.request().access_mode = AccessMode::MultiNodeMultiWriter => "down, mode-not-allowed | allows single-node-writer",
        "attachment mode": d.request().attachment_mode = "block-device".into() => "down, mode-not-allowed | block-device",
        "count": d.group().count = 2 => "degraded, single-writer-conflict | 2 writers",
        "canary": d.group().canaries = 1 => "degraded, single-writer-conflict | canary",
        "a canary with per_alloc": {
            d.cluster.consumer("free[0]", AccessMode::SingleNodeWriter).purge("free[0]");
            (d.request().per_alloc, d.group().canaries) = (true, 1);
        } => "down, single-writer-conflict | per_alloc",
        "system": d.edited.set_job_kind("app", JobKind::System) => "degraded, single-writer-conflict | every node",
        "system, on one node": d.keep_off("n0").edited.set_job_kind("app", JobKind::System) => "healthy",
        "written by another job": d.request().source = "db".into() => "down, single-writer-conflict | a2 | placement-blocked",
        "the same disk by another ID": d.cluster.volume("free").spec.external_id = "ext-db".into() => "down, single-writer-conflict | a2",
        "two groups on one disk": {
            d.cluster.consumer("alias", AccessMode::SingleNodeWriter).purge("alias").volume("alias").spec.external_id = "ext-free".into();
            let mut second = Group { name: "second".into(), ..d.group().clone() };
            second.volumes[0].source = "alias".into();
            d.edited.spec("app").groups.push(second.into());
        } => "down, single-writer-conflict | Groups main and second",
        "topology": d.cluster.volume("free").spec.topologies = vec![topology("zone=z")] => "down, placement-blocked | topology",
        "no node": d.keep_off("n0").keep_off("n1") => "down, placement-blocked | constraints",
        "no node with the plugin": d.keep_off("n0").cluster.fail_probe(Role::Node, "n1", 1) => "down, placement-blocked | healthy instance",
        "a host for each": d.spread(2) => "healthy",
        "one kernel for two allocations": d.spread(2).over_kernels("") => "down, placement-blocked | too few distinct values",
        "which may share it": d.spread(2).over_kernels("2") => "healthy",
        "two kernels": d.spread(2).over_kernels("").cluster.set_kernels(["6.1", "6.2"]) => "healthy",
        "too few hosts": d.spread(3) => "down, placement-blocked | 3 distinct hosts",
        "too few with the plugin": d.spread(2).cluster.fail_probe(Role::Node, "n1", 1) => "down, placement-blocked | 2 distinct hosts",
        "a letter short": d.request().source = "fre".into() => "down, volume-missing | If free was meant",
        "driver": d.file.unmountable.push(raw_exec) => "down, driver-cannot-mount | raw_exec",
        "unfenced": d.group().on_disconnect = Some(OnDisconnect::default()) => "healthy, writer-unfenced",
        "periodic": {
            d.edited.set_job_kind("app", JobKind::Batch).job("app").template = true;
            d.request().source = "nothing".into();
        } => "down, volume-missing",
    );
}

#[test]
fn what_cannot_be_read_is_never_a_pass() {
    cases!(d = Draft::of_new_job(), d.outline();
        "volumes": d.cluster.hide(Source::Volumes) => "unknown | list of volumes",
        "nodes": d.cluster.hide(Source::Nodes) => "unknown",
        "its claims": d.cluster.hide_claims("free") => "unknown",
        "its plugin": d.cluster.hide_plugin_detail() => "unknown",
        "another volume's claims": d.cluster.hide_claims("db") => "healthy",
        "old facts": d.cluster.go_stale() => "unknown | stale",
        "a constraint on a version": d.group().constraints.push(on_versions()) => "unknown | constraint",
    );
}

#[test]
fn a_running_job_is_not_in_its_own_way() {
    let mut cluster = Scene::usual();
    cluster.alloc("a2").name = "db.main[0]".into();
    cluster.group("db").on_disconnect = Some(OnDisconnect::default());
    cases!(d = Draft::of(&cluster, "db").with_modes(), d.outline();
        "unchanged": () => "healthy",
        "unchanged, on an ineligible node": d.cluster.make_ineligible("n0").make_ineligible("n1") => "healthy",
        "unchanged, with a canary": (d.group().canaries, d.cluster.group("db").canaries) = (1, 1) => "healthy",
        "a new constraint on a version": d.group().constraints.push(on_versions()) => "unknown | constraint",
        "a new image": d.change_tasks() => "healthy, writer-unfenced",
        "a new image, and a probe sees the old": d.change_tasks().cluster.probe("n0", 1) => "healthy, writer-unfenced",
        "moved": d.keep_off("n0") => "healthy, writer-unfenced",
        "nowhere to go": d.change_tasks().cluster.make_ineligible("n0").make_ineligible("n1") => "down, placement-blocked, writer-unfenced",
        "a first canary": d.group().canaries = 1 => "degraded, single-writer-conflict",
        "scaled up": d.group().count = 2 => "degraded, single-writer-conflict, writer-unfenced",
    );
}

#[test]
fn a_constraint_on_a_version_is_known_to_be_met_only_by_nodes_like_one_that_has_met_it() {
    let mut cluster = Scene::usual();
    cluster.alloc("a2").name = "db.main[0]".into();
    cluster.group("db").constraints.push(Constraint {
        attribute: KERNEL.into(),
        ..on_versions()
    });
    cluster.alloc("a2").group = Some(cluster.group("db").clone().into());
    cluster.set_kernels(["6.1", "5.4"]);
    cases!(d = Draft::of(&cluster, "db").with_modes(), d.outline();
        "a new image": d.change_tasks() => "healthy",
        "only another kernel is left": d.change_tasks().cluster.make_ineligible("n0") => "unknown | constraint",
        "the same kernel is left": d.change_tasks().cluster.make_ineligible("n0").set_kernels(["6.1", "6.1"]) => "healthy",
        "only another has the plugin": d.change_tasks().cluster.fail_probe(Role::Node, "n0", 0) => "unknown | constraint",
    );
    cluster.end("a2", 99).release("a2").collect("a2");
    cluster
        .set_job_kind("db", JobKind::Batch)
        .job("db")
        .template = true;
    cases!(d = Draft::of(&cluster, "db").with_modes(), d.outline();
        "periodic, and unchanged": () => "healthy",
        "periodic, with a new image": d.change_tasks() => "unknown | constraint",
    );
}

#[test]
fn a_pattern_tells_nothing_of_nodes_to_a_token_that_may_not_read_them() {
    let outline = |pattern: &str, nodes: bool| {
        let mut draft = Draft::of_new_job();
        draft.cluster.set_kernels(["6.1", "6.1"]);
        draft.group().constraints.push(Constraint {
            attribute: KERNEL.into(),
            operator: "regexp".into(),
            value: pattern.into(),
        });
        head(&draft.outline_for(&Access::Only(Rights {
            jobs: ["default".into()].into(),
            volumes: ["default".into()].into(),
            nodes,
            ..Rights::default()
        })))
        .to_owned()
    };
    assert_eq!(outline("^6", true), "healthy");
    assert_eq!(outline("^5", true), "down, placement-blocked");
    assert_eq!(outline("^6", false), "unknown");
    assert_eq!(outline("^5", false), outline("^6", false));
}

#[test]
fn a_job_is_kept_at_its_host_volume() {
    let cluster = Scene::with_host_volumes();
    cases!(d = Draft::of(&cluster, "pg"), d.outline();
        "unchanged": () => "healthy",
        "a new image": d.change_tasks() => "healthy, data-unpinned",
        "pinned": d.change_tasks().keep_off("n1") => "healthy",
        "sent away": d.keep_off("n0") => "down, data-left-behind | n0",
        "its node is closed": d.change_tasks().cluster.make_ineligible("n0") => "down, data-left-behind",
        "mistyped": d.change_tasks().group().host_volumes[0].source = "daat".into() => "down, host-volume-unavailable | Nodes have data",
    );
    let mut draft = Draft::of(&cluster, "new");
    draft.edited.host_job("new", "data");
    cases!(d = draft, d.outline();
        "on two nodes": () => "healthy, data-unpinned",
        "on one": d.keep_off("n0") => "healthy",
        "on one network share": d.cluster.export("n0", "nas:/a").export("n1", "nas:/a") => "healthy",
        "more sole writers than volumes": {
            d.cluster.dynamic("n2", "solo");
            d.group().count = 2;
            let request = &mut d.group().host_volumes[0];
            (request.source, request.access_mode) = ("solo".into(), AccessMode::Other("single-node-single-writer".into()));
        } => "degraded, single-writer-conflict | 2 sole writers",
        "read only": d.group().host_volumes[0].read_only = true => "healthy",
    );
}

#[test]
fn a_plugins_job_must_not_strand_its_volumes() {
    let mut cluster = Scene::with_controller();
    cluster.alloc("a3").name = "controller.main[0]".into();
    cluster.probe("n0", 1);
    cases!(d = Draft::of(&cluster, "nodes"), d.outline();
        "unchanged": () => "healthy",
        "a new image": d.change_tasks() => "healthy",
        "another ID": d.change_tasks().group().plugins[0].plugin = "disk2".into() => "down, plugin-dropped | in place of disk | consumer-without-plugin",
        "another ID while it is down": {
            d.cluster.fail("a0", 99).fail("a1", 99);
            d.change_tasks().group().plugins[0].plugin = "disk2".into();
        } => "down, plugin-dropped | in place of disk",
        "off a node in use": d.keep_off("n0") => "down, plugin-dropped | in use on n0",
        "off an idle node": d.keep_off("n1") => "healthy",
        "FUSE": d.change_tasks().cluster.mount("a2").fs_type = "fuse.s3fs".into() => "down, fuse-mounts-killed | a2 of db",
        "FUSE, unchanged": d.cluster.mount("a2").fs_type = "fuse.s3fs".into() => "healthy",
        "no probe": d.change_tasks().cluster.facts.disks.hosts.clear() => "unknown, fuse-mounts-killed | a2 of db",
        "no probe, and ext4": {
            d.change_tasks().cluster.facts.disks.hosts.clear();
            d.cluster.volume("db").spec.fs_type = "ext4".into();
        } => "healthy",
    );
    cases!(d = Draft::of(&cluster, "controller"), d.outline();
        "a new image": d.change_tasks() => "healthy",
        "moved": d.keep_off("n1") => "healthy",
        "count 0": d.group().count = 0 => "down, plugin-dropped | without a controller | controller-down",
        "another type": d.change_tasks().group().plugins[0].serves = Serves::Node => "down, plugin-dropped | controller-down",
        "no task left": d.change_tasks().edited.spec("controller").groups.clear() => "down, plugin-dropped",
        "another job has one": {
            d.cluster.plugin_job("second", JobKind::Service, Serves::Controller).place("second", "n0");
            d.group().count = 0;
        } => "healthy",
    );
}

#[test]
fn a_viewer_learns_only_what_their_token_may_read() {
    let own = || ["default".to_owned()].into();
    let team = Rights {
        jobs: own(),
        volumes: own(),
        ..Rights::default()
    };
    cases!(d = Draft::of_new_job(), d.outline_for(&Access::Only(team.clone()));
        "sound": () => "healthy",
        "a hidden writer": d.cluster.writer("covert", "n1").volume("covert").spec.external_id = "ext-free".into() => "down, single-writer-conflict | !covert",
    );
    cases!(rights = team, Draft::of_new_job().outline_for(&Access::Only(rights));
        "no jobs": rights.jobs.clear() => "refused | read-job",
        "no volumes": rights.volumes.clear() => "refused | csi-read-volume",
    );
}

#[test]
fn a_viewer_cannot_try_out_the_names_of_another_teams_host_volumes() {
    let mut cluster = Scene::with_host_volumes();
    cluster.dynamic("n2", "payroll").record("n2").namespace = "other".into();
    let asking_for = |name: &str, rights: &Rights| {
        let mut draft = Draft::of(&cluster, "new");
        draft.edited.host_job("new", name);
        draft.outline_for(&Access::Only(rights.clone()))
    };
    let team = Rights {
        jobs: ["default".to_owned()].into(),
        ..Rights::default()
    };
    for guess in ["payroll", "payrol"] {
        assert_eq!(
            asking_for(guess, &team).replace(guess, "unheard-of"),
            asking_for("unheard-of", &team)
        );
    }
    cases!(rights = team, asking_for("payroll", &rights);
        "hidden": () => "down, host-volume-unavailable | no node has a host volume named payroll",
        "nodes list it": rights.nodes = true => "down, host-volume-unavailable | another namespace",
        "readable": rights.host_volumes.insert("other".into()) => "down, host-volume-unavailable | another namespace",
    );
}
