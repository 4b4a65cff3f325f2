use std::collections::BTreeSet;
use std::sync::Arc;

use super::cutter::Cutter;
use crate::access::Access;
use crate::diagnosis::Unchecked;
use crate::facts::{Facts, Gap, Scope};
use crate::memory::UnprovenRelease;
use crate::names::Ref;
use crate::report::Report;
use crate::state::{
    AllocationReport, ClaimReport, Disk, DiskUser, Instance, JobReport, MountReport, NodePlugin,
    NodeReport, PluginReport, RoleReport, State, VolumeReport,
};
use crate::table::{Identified, Table};

impl Cutter {
    pub fn report(&self, whole: &Report) -> Report {
        let volumes = self.rows(&whole.volumes, |volume| self.volume(volume));
        // A node's event names a volume without its namespace.
        let mut unambiguous: BTreeSet<_> = volumes.iter().map(|volume| &*volume.this.id).collect();
        whole
            .volumes
            .iter()
            .filter(|it| !self.access.reads(&it.this))
            .for_each(|it| _ = unambiguous.remove(&*it.this.id));
        // These are never shared: the cut can take a node's name from them, and a name makes no difference to equality.
        let plugins = whole
            .plugins
            .iter()
            .filter(|it| self.access.reads(&it.this))
            .map(|it| self.plugin(it, &volumes));
        let state = State {
            has_nameless: false,
            waiting_for_none: Default::default(),
            plugins: plugins.collect(),
            jobs: self.rows(&whole.jobs, job),
            allocations: self.rows(&whole.allocations, allocation),
            nodes: self.rows(&whole.nodes, |node| self.node(node, &volumes, &unambiguous)),
            // A viewer learns of a disk by its volumes, and by the list of writers in doubt.
            disks: Arc::default(),
            forgotten_writers: Default::default(),
            unaccounted: BTreeSet::new(),
            facts: Arc::new(self.facts(&whole.facts)),
            joins: Arc::default(),
            volumes,
        };
        let unchecked = whole.unchecked.iter().map(|it| Unchecked {
            code: it.code,
            reason: self.sentence(&it.reason),
        });
        Report {
            findings: self.findings(whole),
            unchecked: unchecked.collect(),
            stale: whole.stale,
            judged_at: whole.judged_at,
            changes_at: whole.changes_at,
            state,
        }
    }

    fn rows<T: Identified<Id = Ref> + Clone + PartialEq>(
        &self,
        whole: &Table<T>,
        cut: impl Fn(&T) -> T,
    ) -> Table<T> {
        whole.copy_with(|row| self.access.reads(row.id()).then(|| cut(row)))
    }

    /// No object is among them. Those reach a viewer only as judged rows.
    fn facts(&self, whole: &Facts) -> Facts {
        let may_know = |gap: &&Gap| match &gap.scope {
            Scope::Namespace(name) => self.access.knows_namespace(name),
            Scope::Object(object) | Scope::JobsOf(object) => self.may_name(object),
            Scope::List(_) | Scope::Archive | Scope::Remainder | Scope::Withheld => true,
        };
        let (known, hidden): (Vec<_>, Vec<_>) = whole.gaps.iter().partition(may_know);
        let withheld = hidden.first().map(|_| Gap {
            scope: Scope::Withheld,
            reason: "csiwatch has a blind spot there".into(),
        });
        let gaps = known
            .into_iter()
            .cloned()
            .chain(withheld)
            .filter(|_| self.access != Access::nothing())
            .collect();
        let (nodes, jobs, allocations, evaluations, plugins, volumes, attributes, drivers, disks) =
            Default::default();
        let (observed_at, cluster) = (whole.observed_at, whole.cluster.clone());
        Facts {
            observed_at,
            cluster,
            nodes,
            jobs,
            allocations,
            evaluations,
            plugins,
            volumes,
            attributes,
            drivers,
            disks,
            gaps,
        }
    }

    fn volume(&self, it: &VolumeReport) -> VolumeReport {
        let release = |it: &UnprovenRelease| UnprovenRelease {
            claimed_at: it.claimed_at,
            released_at: it.released_at,
            allocation: it.allocation.clone(),
            external_id: it.external_id.clone(),
            node: it.node.clone().filter(|node| self.may_name(node)),
        };
        let claim = |it: &ClaimReport| ClaimReport {
            mode: it.mode,
            state: it.state,
            since: it.since,
            holder_status: it.holder_status,
            holder_exists: it.holder_exists,
            holder_exited: it.holder_exited,
            may_be_writing: it.may_be_writing,
            on_host: it.on_host.clone(),
            allocation: it.allocation.clone(),
            node: it.node.clone(),
            job: it.job.clone(),
            address: it
                .node
                .as_ref()
                .filter(|node| self.access.reads(node))
                .and(it.address.clone()),
        };
        // What a host says of a volume is for whoever may read the volume.
        let mount = |it: &MountReport| MountReport {
            state: it.state,
            seen_at: it.seen_at,
            fresh: it.fresh,
            since: it.since,
            is_idle: it.is_idle,
            node: it.node.clone(),
            allocation: it.allocation.clone(),
            facts: it.facts.clone(),
        };
        VolumeReport {
            verified: it.verified,
            unclaimed_since: it.unclaimed_since,
            mounts: it.mounts.iter().map(mount).collect(),
            usage: it.usage.clone(),
            io: it.io.clone(),
            provider: it.provider.clone(),
            health: it.health,
            claims_known: it.claims_known,
            disk: self.disk(&it.disk),
            release_failing_since: it.release_failing_since,
            this: it.this.clone(),
            plugin: it.plugin.clone(),
            facts: it.facts.clone(),
            claims: it.claims.iter().map(claim).collect(),
            unread_claims: None,
            jobs: self.readable(&it.jobs),
            unproven_releases: it.unproven_releases.iter().map(release).collect(),
            notes: it.notes.iter().map(|note| self.sentence(note)).collect(),
        }
    }

    /// Whoever may read a volume learns that its disk has a writer in another namespace, and not which.
    fn disk(&self, it: &Arc<Disk>) -> Arc<Disk> {
        let cut = Disk {
            name: it.name.clone(),
            volumes: self.readable(&it.volumes),
            one_writer: it.one_writer,
            has_unread_claims: it.has_unread_claims,
            writers: it.writers.iter().map(|user| self.disk_user(user)).collect(),
            readers: Vec::new(),
            overlaps: Vec::new(),
            waiting: Vec::new(),
        };
        if cut == **it { it.clone() } else { cut.into() }
    }

    pub fn disk_user(&self, it: &DiskUser) -> DiskUser {
        let is_readable = it
            .volume
            .as_ref()
            .is_some_and(|volume| self.access.reads(volume));
        let shown = |object: &Option<Ref>| object.clone().filter(|_| is_readable);
        DiskUser {
            state: it.state,
            since: it.since,
            host_is_writing: it.host_is_writing,
            claim: it.claim,
            is_left_mounted: it.is_left_mounted,
            is_wanted: it.is_wanted,
            may_be_leaving: it.may_be_leaving,
            allocation: shown(&it.allocation),
            node: shown(&it.node),
            job: shown(&it.job),
            volume: shown(&it.volume),
            process: it.process.clone().filter(|_| is_readable),
            address: shown(&it.node)
                .filter(|node| self.access.reads(node))
                .and(it.address.clone()),
        }
    }

    fn plugin(&self, it: &PluginReport, volumes: &Table<VolumeReport>) -> PluginReport {
        let its_volumes = || volumes.iter().filter(|volume| volume.plugin == it.this);
        let role = |it: &RoleReport| RoleReport {
            healthy: it.healthy,
            expected: it.expected,
            reported_healthy: it.reported_healthy,
            reported_expected: it.reported_expected,
            required: it.required,
            essential: it.essential,
            is_out_of_use: it.is_out_of_use,
            awaited: it.awaited.clone(),
            health: it.health,
            is_reported: it.is_reported,
            changed_at: it.changed_at,
            serving: it.serving.clone(),
            by_node: it.by_node.clone(),
            instances: it
                .instances
                .iter()
                .map(|instance| self.instance(instance))
                .collect(),
        };
        PluginReport {
            mode: it.mode,
            health: it.health,
            listed: it.listed,
            has_registered: it.has_registered,
            detaches: it.detaches,
            this: it.this.clone(),
            provider: it.provider.clone(),
            version: it.version.clone(),
            controllers: role(&it.controllers),
            nodes: role(&it.nodes),
            jobs: self.readable(&it.jobs),
            volumes: its_volumes().count(),
            claims: its_volumes().map(|volume| volume.claims.len()).sum(),
        }
    }

    fn instance(&self, it: &Instance) -> Instance {
        let is_readable = it.job.as_ref().is_none_or(|job| self.access.reads(job));
        // A plugin's detail has its nodes' IDs, and not their names.
        let node = if self.may_name(it.node()) {
            it.node().clone()
        } else {
            Ref::node(it.node(), "")
        };
        Instance {
            health: it.health,
            state: it.state,
            since: it.since,
            expected: it.expected,
            running: it.running,
            is_coming_up: it.is_coming_up,
            follows_failures: it.follows_failures,
            per_node: it.per_node,
            max_volumes: it.max_volumes,
            version: it.version.clone(),
            job_version: it.job_version.filter(|_| is_readable),
            topology: it.topology.clone(),
            node: Some(node),
            allocation: it.allocation.clone().filter(|_| is_readable),
            job: it.job.clone().filter(|_| is_readable),
            message: it.message.clone().filter(|_| is_readable),
        }
    }

    fn node(
        &self,
        it: &NodeReport,
        volumes: &Table<VolumeReport>,
        unambiguous: &BTreeSet<&str>,
    ) -> NodeReport {
        let held = volumes.pick(&it.volumes);
        let hosted = |it: &NodePlugin| NodePlugin {
            role: it.role,
            plugin: it.plugin.clone(),
            instance: self.instance(&it.instance),
            used_volumes: held
                .iter()
                .filter(|volume| volume.plugin == it.plugin)
                .count(),
        };
        let events = it.events.iter().filter(|event| {
            event
                .volume
                .as_deref()
                .is_none_or(|id| unambiguous.contains(id))
        });
        NodeReport {
            health: it.health,
            status: it.status,
            eligible: it.eligible,
            this: it.this.clone(),
            address: it.address.clone(),
            datacenter: it.datacenter.clone(),
            drain: it.drain.clone(),
            probe: it.probe.clone(),
            strays: it
                .strays
                .iter()
                .filter(|stray| self.access.reads(&stray.volume))
                .cloned()
                .collect(),
            plugins: it.plugins.iter().map(hosted).collect(),
            volumes: self.readable(&it.volumes),
            allocations: self.readable(&it.allocations),
            events: events.cloned().collect(),
            failed_unmounts: it
                .failed_unmounts
                .iter()
                .filter(|it| self.access.reads(&it.volume))
                .cloned()
                .collect(),
            unreported_unmounts: it
                .unreported_unmounts
                .iter()
                .filter(|it| self.access.reads(&it.volume))
                .cloned()
                .collect(),
            notes: it
                .notes
                .iter()
                .filter(|note| self.may_say(note))
                .cloned()
                .collect(),
        }
    }
}

/// Whoever may read a job in Nomad sees all of this there.
fn job(it: &JobReport) -> JobReport {
    JobReport {
        health: it.health,
        job_kind: it.job_kind,
        version: it.version,
        submitted_at: it.submitted_at,
        running: it.running,
        wanted: it.wanted,
        stuck: it.stuck,
        given_up: it.given_up,
        this: it.this.clone(),
        status: it.status.clone(),
        plugins: it.plugins.clone(),
        volumes: it.volumes.clone(),
        waiting_for: it.waiting_for.clone(),
        allocations: it.allocations.clone(),
    }
}

/// As for its job.
fn allocation(it: &AllocationReport) -> AllocationReport {
    AllocationReport {
        health: it.health,
        phase: it.phase,
        since: it.since,
        this: it.this.clone(),
        job: it.job.clone(),
        node: it.node.clone(),
        plugins: it.plugins.clone(),
        volumes: it.volumes.clone(),
        facts: it.facts.clone(),
    }
}
