//! The truth about a cluster at one moment. Each noun has a file that defines its report and derives it.

mod allocation;
mod claim;
mod index;
mod instance;
mod job;
mod node;
mod plugin;
mod role;
mod volume;

use std::sync::Arc;

pub use allocation::{AllocationReport, Phase};
pub(crate) use claim::describe_holder;
pub use claim::{ClaimReport, ClaimState};
pub(crate) use index::Index;
pub use instance::{Instance, InstanceState};
use jiff::{SignedDuration, Timestamp};
pub use job::JobReport;
pub use node::{FailedUnmount, NodePlugin, NodeReport, UnreportedUnmount};
pub use plugin::PluginReport;
pub use role::RoleReport;
pub use volume::{Break, VolumeReport};

use crate::clock::Clock;
pub use crate::facts::Mode;
use crate::finding::{Code, Finding, Unchecked, mutes};
use crate::list::Table;
use crate::{Facts, Health, Kind, Memory, Ref, Sentence, rules};

/// Facts older than this verify nothing. The watcher confirms them every five seconds.
pub const STALE_AFTER: SignedDuration = SignedDuration::from_secs(12);

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub plugins: Table<PluginReport>,
    pub volumes: Table<VolumeReport>,
    pub jobs: Table<JobReport>,
    pub allocations: Table<AllocationReport>,
    pub nodes: Table<NodeReport>,
    pub findings: Table<Finding>,
    /// The rules that lacked a fact, and so cannot tell.
    pub unchecked: Vec<Unchecked>,
    /// The facts were too old, and every health reads `unknown`.
    pub stale: bool,
    /// The first moment at which the same facts can give a different report, staleness apart.
    pub changes_at: Option<Timestamp>,
    pub facts: Arc<Facts>,
}

pub fn derive(facts: Arc<Facts>, earlier: &Memory, now: Timestamp, grace: SignedDuration) -> (Report, Memory) {
    let stale = now.duration_since(facts.observed_at) > STALE_AFTER;
    // Nothing is known to have lasted beyond the last look.
    let clock = Clock::new(if stale { facts.observed_at } else { now }, grace, earlier);
    let mut memory = Memory { has_looked: true, node_events: earlier.merged_events(&facts), ..Memory::default() };

    let index = Index::new(&facts, &clock);
    let claims = claim::derive(&index, earlier, &mut memory);
    memory.note_releases(earlier, &clock);
    let plugins = plugin::derive(&index, &claims, earlier, &mut memory);
    let volumes = volume::derive(&index, claims, &plugins, &memory);
    let allocations = allocation::derive(&index, &plugins, &volumes);
    let stuck = allocations.iter().filter(|alloc| alloc.phase == Phase::Stuck);
    memory.note_stuck(stuck.map(|alloc| &*alloc.facts), earlier, &facts, &clock);
    let jobs = job::derive(&index, &allocations, &volumes);
    let nodes = node::derive(&index, &plugins, &volumes, &memory);

    let mut report =
        Report { plugins, volumes, jobs, allocations, nodes, stale, facts: facts.clone(), ..Report::default() };
    (report.findings, report.unchecked) = rules::run(&report, &index);
    memory.mutes = mutes::apply(&mut report, &earlier.mutes, &clock);
    report.doubt_health();
    (memory.first_seen, report.changes_at) = clock.finish();
    if stale {
        report.withdraw_health();
        return (report, earlier.clone());
    }
    (report, memory)
}

impl Report {
    /// What there is to show before Nomad has ever answered.
    pub fn blank() -> Self {
        Self { stale: true, ..Self::default() }
    }

    pub fn is_blank(&self) -> bool {
        self.stale && self.facts.observed_at == Timestamp::default()
    }

    /// Whether a reader would see no difference.
    pub fn shows_the_same_as(&self, other: &Self) -> bool {
        (self.stale, &self.facts.gaps, &self.facts.cluster) == (other.stale, &other.facts.gaps, &other.facts.cluster)
            && (&self.plugins, &self.volumes, &self.jobs) == (&other.plugins, &other.volumes, &other.jobs)
            && (&self.allocations, &self.nodes, &self.findings) == (&other.allocations, &other.nodes, &other.findings)
    }

    /// The object as the report names it, and its health, if it exists.
    pub fn find(&self, object: &Ref) -> Option<(&Ref, Health)> {
        match object.kind {
            Kind::Plugin => self.plugins.get(object).map(|row| (&row.this, row.health)),
            Kind::Volume => self.volumes.get(object).map(|row| (&row.this, row.health)),
            Kind::Job => self.jobs.get(object).map(|row| (&row.this, row.health)),
            Kind::Allocation => self.allocations.get(object).map(|row| (&row.this, row.health)),
            Kind::Node => self.nodes.get(object).map(|row| (&row.this, row.health)),
        }
    }

    /// Whether the lack of that finding proves nothing.
    pub fn cannot_tell(&self, code: Code, subject: &Ref) -> bool {
        let is_hidden =
            self.find(subject).map_or(self.facts.may_hide(subject), |(_, health)| health == Health::Unknown);
        self.stale || !rules::can_run(code, &self.facts) || is_hidden && self.unchecked.iter().any(|it| it.code == code)
    }

    /// The one node that has that name, or whose ID starts with it.
    pub fn node_called(&self, name: &str) -> Result<&NodeReport, String> {
        let mut matching: Vec<_> = self.nodes.iter().filter(|node| node.this.name == name).collect();
        if matching.is_empty() && !name.is_empty() {
            matching.extend(self.nodes.iter().filter(|node| node.this.id.starts_with(name)));
        }
        match matching[..] {
            [node] => Ok(node),
            [] => Err(format!("No node has the name or ID prefix {name:?}.")),
            _ => {
                let each =
                    matching.iter().map(|node| format!("{} ({}, {})", node.this.id, node.this.name, node.status));
                Err(format!("{name:?} fits several nodes: {}. Give more of the ID.", Sentence::list(each)))
            }
        }
    }

    /// Every claim in the region, with its volume.
    pub fn claims(&self) -> impl Iterator<Item = (&VolumeReport, &ClaimReport)> {
        self.volumes.iter().flat_map(|volume| volume.claims.iter().map(move |claim| (volume, claim)))
    }

    pub fn claims_on<'a>(&'a self, node: &'a NodeReport) -> impl Iterator<Item = (&'a VolumeReport, &'a ClaimReport)> {
        let volumes = node.volumes.iter().filter_map(|volume| self.volumes.get(volume));
        volumes.flat_map(|volume| {
            volume.claims.iter().filter(|claim| claim.is_on(&node.this)).map(move |claim| (volume, claim))
        })
    }

    /// An unread job can only make its plugin worse, so the findings stand and nothing of it stays healthy.
    fn doubt_health(&mut self) {
        let facts = self.facts.clone();
        if facts.gaps.is_empty() {
            return;
        }
        let doubt = |plugin: &Ref, health: &mut Health| {
            if *health == Health::Healthy && facts.may_hide_jobs_of(plugin) {
                *health = Health::Unknown;
            }
        };
        self.plugins.update(|it| {
            for health in [&mut it.health, &mut it.nodes.health, &mut it.controllers.health] {
                doubt(&it.this, health);
            }
        });
        self.volumes.update(|it| doubt(&it.plugin, &mut it.health));
    }

    fn withdraw_health(&mut self) {
        self.plugins.update(PluginReport::withdraw_health);
        self.volumes.update(|volume| volume.health = Health::Unknown);
        self.jobs.update(|job| job.health = Health::Unknown);
        self.allocations.update(|allocation| allocation.health = Health::Unknown);
        self.nodes.update(NodeReport::withdraw_health);
    }
}
