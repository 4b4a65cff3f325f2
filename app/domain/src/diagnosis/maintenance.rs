//! Mutes the findings that planned work explains, and ends the work that is over.
//!
//! An ordinary mute accepts what an operator has seen. Nobody has seen these findings, so each is judged by itself, and
//! one that is not covered alerts even if its cause is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::SignedDuration;

use super::causes;
use super::finding::Finding;
use super::rule::Flag;
use super::rules::rule_for;
use crate::action::Action;
use crate::clock::Clock;
use crate::code::{Code, Severity};
use crate::health::Health;
use crate::memory::{EndedMute, Foretold, Maintenance, Memory, MuteEnding, Muted};
use crate::names::{Kind, Name, Ref};
use crate::state::{HostVolumeFault, Instance, RoleReport, State};
use crate::table::Table;

/// A drain's first step makes its node ineligible. If that has not happened by now, it has failed.
const TIME_TO_BEGIN: SignedDuration = SignedDuration::from_mins(1);

/// Marks the covered findings. Returns the work that is not over, and the mutes set in advance that have just run out.
pub(crate) fn apply(
    findings: &mut Table<Finding>,
    state: &State,
    earlier: &Memory,
    clock: &Clock,
) -> (BTreeMap<String, Maintenance>, Vec<EndedMute>) {
    let mut kept = BTreeMap::new();
    let mut ended = Vec::new();
    for (id, work) in &earlier.maintenance {
        let mut work = work.clone();
        let has_expired = clock.has_passed(work.until, SignedDuration::ZERO);
        if has_expired && work.foretold.is_none() {
            ended.push(EndedMute {
                id: format!("{id}-end"),
                code: None,
                subject: work.subject,
                at: clock.now,
                why: MuteEnding::Expired,
            });
        } else if !has_expired && follow_drain(&mut work, state, clock) {
            kept.insert(id.clone(), work);
        }
    }
    let under_way: Vec<_> = kept
        .values()
        .filter(|work| clock.has_passed(work.start, SignedDuration::ZERO))
        .collect();
    if !under_way.is_empty() {
        UnderWay {
            state,
            all: under_way,
        }
        .mark(findings);
    }
    (kept, ended)
}

/// Brings what a drain has foretold up to date. Returns false once the drain is over.
fn follow_drain(work: &mut Maintenance, state: &State, clock: &Clock) -> bool {
    let (Some(foretold), Some(node)) = (&mut work.foretold, state.nodes.get(&work.subject)) else {
        return true;
    };
    // A controller that never arrives, or that fails after it has, was not foretold.
    if clock.has_passed(work.start, foretold.time_to_move) {
        foretold.moving_controllers.clear();
    }
    foretold
        .moving_controllers
        .retain(|plugin| !has_controller_elsewhere(state, plugin, &node.this));
    if !node.eligible {
        foretold.has_begun = true;
        return true;
    }
    if !foretold.has_begun {
        return !clock.has_passed(work.start, TIME_TO_BEGIN);
    }
    // The findings are old by now, so they would alert at once while the plugins are still starting. They get the grace
    // period that any restart gets.
    let enabled_at = clock.since(format!("enabled/{}", work.id), None);
    !clock.has_passed(enabled_at, clock.grace)
}

fn has_controller_elsewhere(state: &State, plugin: &Ref, than: &Ref) -> bool {
    let Some(plugin) = state.plugins.get(plugin) else {
        return false;
    };
    let mut nodes = plugin.controllers.serving().map(|it| it.node());
    nodes.any(|node| node != than && state.nodes.get(node).is_some_and(|it| it.eligible))
}

/// The work that has started.
struct UnderWay<'a> {
    state: &'a State,
    all: Vec<&'a Maintenance>,
}

impl<'a> UnderWay<'a> {
    fn mark(&self, findings: &mut Table<Finding>) {
        let marks = self.marks(findings);
        let has_muted_cause = |it: &Finding| {
            it.caused_by
                .as_ref()
                .is_some_and(|id| marks.contains_key(id))
        };
        findings.update_where(
            |it| marks.contains_key(&it.id) || has_muted_cause(it),
            |it| match marks.get(&it.id) {
                Some(mark) => it.muted = Some(mark.clone()),
                // Only root causes are alerted, so this finding must become one.
                None => it.caused_by = None,
            },
        );
    }

    /// The mute of each covered finding, by the finding's ID.
    fn marks(&self, findings: &Table<Finding>) -> BTreeMap<Name, Arc<Muted>> {
        let mut causes_first: Vec<_> = findings
            .iter()
            .filter(|it| it.severity != Severity::Info && rule_for(it.code).has(Flag::SparesData))
            .collect();
        causes_first.sort_by_cached_key(|it| causes::chain(findings, it).count());

        let mut covered = BTreeMap::<&Name, &Maintenance>::new();
        let mut worst = BTreeMap::new();
        for finding in causes_first {
            let of_cause = finding
                .caused_by
                .as_ref()
                .and_then(|id| covered.get(id).copied());
            // What follows from unplanned trouble is a part of that trouble.
            if finding.caused_by.is_some() && of_cause.is_none() {
                continue;
            }
            if let Some(work) = self.covering(finding, of_cause) {
                covered.insert(&finding.id, work);
                let severity = worst.entry(&work.id).or_insert(finding.severity);
                *severity = finding.severity.min(*severity);
            }
        }

        let mut marks = BTreeMap::new();
        for (id, work) in covered {
            let muted = Muted {
                finding: id.to_string(),
                reason: work.reason.clone(),
                by: work.by.clone(),
                until: work.until,
                severity: worst[&work.id],
                maintenance: Some(work.id.clone()),
            };
            marks.insert(id.clone(), Arc::new(muted));
        }
        marks
    }

    /// The work that covers the finding. `of_cause` is the work that covers its cause.
    fn covering(
        &self,
        finding: &Finding,
        of_cause: Option<&Maintenance>,
    ) -> Option<&'a Maintenance> {
        // A job has one finding for all that it lacks, so work on a node must explain all of that.
        let is_on_node = |work: &Maintenance| work.subject.kind == Kind::Node;
        let is_hurt_elsewhere = finding.subject.kind == Kind::Job
            && self.all.iter().copied().any(is_on_node)
            && !self.is_well_elsewhere(&finding.subject);
        self.all.iter().copied().find(|work| {
            if is_on_node(work) && is_hurt_elsewhere {
                return false;
            }
            let covers_cause = of_cause.is_some_and(|it| it.id == work.id);
            match &work.foretold {
                Some(foretold) => self.is_foretold(finding, foretold, &work.subject, covers_cause),
                None => self.is_outage_of(finding, &work.subject, covers_cause),
            }
        })
    }

    fn is_foretold(
        &self,
        finding: &Finding,
        foretold: &Foretold,
        node: &Ref,
        covers_cause: bool,
    ) -> bool {
        // A drain does not foretell that its node goes down.
        if !foretold.has_begun || !(self.state.facts.node_is_ready(node) || self.is_planned(node)) {
            return false;
        }
        let subject = &finding.subject;
        let lacks_only_here = || self.lacking(finding).all(|it| it.node() == node);
        match finding.code {
            Code::ControllerDown => {
                foretold.moving_controllers.contains(subject)
                    || (foretold.stopped_controllers.contains(subject) && lacks_only_here())
            }
            Code::NodePluginDown => {
                foretold.stopped_node_plugins.contains(subject) && lacks_only_here()
            }
            Code::VolumeWithoutPlugin => covers_cause,
            Code::PlacementBlocked | Code::HostVolumeUnavailable | Code::JobDown => {
                foretold.jobs.iter().any(|(job, _)| job == subject)
            }
            _ => false,
        }
    }

    /// Whether the job has lost no more than drains took, has failed only on nodes under maintenance, and still has its
    /// host volumes there.
    fn is_well_elsewhere(&self, this: &Ref) -> bool {
        let Some(job) = self.state.jobs.get(this) else {
            return false;
        };
        let has_work = |node: &Ref| self.all.iter().any(|work| work.subject == *node);
        let waits_for_work = |volume: &Ref| {
            self.state.host_volumes.get(volume).is_some_and(|it| {
                it.node.as_ref().is_some_and(has_work)
                    && matches!(it.fault, None | Some(HostVolumeFault::NodeDown))
            })
        };
        let drains = self.all.iter().filter_map(|work| work.foretold.as_ref());
        let should_run = drains
            .flat_map(|drain| &drain.jobs)
            .filter(|(named, _)| named == this)
            .map(|(_, left)| *left)
            .min();
        let allocations = self.state.allocations.pick(&job.allocations);
        job.running >= should_run.unwrap_or(0)
            && allocations
                .iter()
                .all(|it| has_work(&it.node) || it.health != Health::Down)
            && job
                .shortages
                .iter()
                .all(|it| it.refused.iter().any(|(volume, _)| waits_for_work(volume)))
    }

    /// Whether a mute that was set in advance for `planned` covers the finding.
    fn is_outage_of(&self, finding: &Finding, planned: &Ref, covers_cause: bool) -> bool {
        match (planned.kind, finding.subject.kind) {
            // One finding stands for all the nodes that lack a plugin, so work on one must not hide the others.
            (Kind::Node, Kind::Plugin) => {
                self.lacking(finding).any(|it| it.node() == planned)
                    && self.lacking(finding).all(|it| self.is_planned(it.node()))
                    && !self.has_unplaced_instances(finding)
            }
            _ if covers_cause || finding.subject == *planned => true,
            (Kind::Node, Kind::HostVolume) => {
                let volume = self.state.host_volumes.get(&finding.subject);
                volume.is_some_and(|it| it.node.as_ref() == Some(planned))
            }
            // A job that waits for a closed node has no finding as its cause. Its remedy names the node.
            (Kind::Node, Kind::Job) => finding.remedies.iter().any(|it| {
                it.action == Some(Action::EnableNode) && it.target.as_ref() == Some(planned)
            }),
            (Kind::Volume | Kind::HostVolume, Kind::Job) => {
                let mut volumes = finding.related.iter().filter(|it| it.kind == planned.kind);
                finding.related.contains(planned) && volumes.all(|it| self.is_planned(it))
            }
            _ => false,
        }
    }

    fn is_planned(&self, object: &Ref) -> bool {
        self.all
            .iter()
            .any(|work| work.foretold.is_none() && work.subject == *object)
    }

    /// The role that a finding on a plugin is about.
    fn role_of(&self, finding: &Finding) -> Option<&'a RoleReport> {
        let plugin = self.state.plugins.get(&finding.subject)?;
        match finding.code {
            Code::ControllerDown => Some(&plugin.controllers),
            Code::NodePluginDown => Some(&plugin.nodes),
            _ => None,
        }
    }

    /// The instances that a finding on a plugin misses.
    fn lacking(&self, finding: &Finding) -> impl Iterator<Item = &'a Instance> {
        // An instance that is stopping is no longer expected. One that went down with its node is missed all the same.
        let facts = &self.state.facts;
        let is_down = move |node: &Ref| facts.node(node).is_some_and(|it| !it.is_ready());
        self.role_of(finding).into_iter().flat_map(move |role| {
            let instances = role.instances.iter();
            instances
                .filter(move |it| !role.serves(it.node()) && (it.expected || is_down(it.node())))
        })
    }

    /// Whether the plugin also lacks instances that have no node, because Nomad could not place them.
    fn has_unplaced_instances(&self, finding: &Finding) -> bool {
        let counted = self
            .lacking(finding)
            .filter(|it| it.expected || !it.per_node);
        let nodes: BTreeSet<_> = counted.map(Instance::node).collect();
        self.role_of(finding)
            .is_some_and(|role| role.healthy + nodes.len() < role.expected)
    }
}
