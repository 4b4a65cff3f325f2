//! Judges a job's file by running the rules on the cluster as it would be with the job submitted.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::SignedDuration;

use super::focus;
use super::report_view::View;
use crate::access::Access;
use crate::code::{Code, Severity};
use crate::diagnosis::{Finding, Flag, rule_for};
use crate::facts::{Facts, Gap, Group, Job, JobFile, Scope, Source, Submission};
use crate::health::Health;
use crate::memory::Memory;
use crate::names::{Key, Kind, NodeId, Ref};
use crate::report::{Report, derive};
use crate::text::Sentence;

/// The codes that can be said of a job before it runs. The others are about what has happened.
const FORESEEABLE: [Code; 7] = [
    Code::DataLeftBehind,
    Code::VolumeMissing,
    Code::HostVolumeUnavailable,
    Code::SingleWriterConflict,
    Code::PlacementBlocked,
    Code::WriterUnfenced,
    Code::DataUnpinned,
];

/// The codes that follow when a plugin loses instances.
const WITHOUT_PLUGIN: [Code; 4] = [
    Code::ControllerDown,
    Code::NodePluginDown,
    Code::ConsumerWithoutPlugin,
    Code::VolumeWithoutPlugin,
];

#[derive(Debug)]
pub struct JobCheck {
    pub job: Ref,
    /// The job's plugins and volumes as they are now, with the findings that the job would bring.
    pub view: View,
    /// Why the lack of a finding proves nothing.
    pub doubts: Vec<Sentence>,
    uses_storage: bool,
}

impl JobCheck {
    /// Fails unless the viewer may read what the job names. Call it before anything is looked up
    /// for the job, because even a missing finding would reveal what is hidden.
    pub fn check_access(job: &Job, access: &Access) -> Result<(), String> {
        let mut named = vec![Ref::job(&job.key)];
        for group in job.groups() {
            let volumes = group
                .volumes
                .iter()
                .map(|it| Key::new(&job.key.namespace, &it.source));
            named.extend(volumes.map(|key| Ref::volume(&key)));
            named.extend(group.plugins.iter().map(|task| Ref::plugin(&task.plugin)));
        }
        match access.rights_to_read(&named) {
            Some(rights) => Err(format!("To check this job, your token needs {rights}.")),
            None => Ok(()),
        }
    }

    /// `facts` are those of `present`, with the node attributes and the capabilities of host volumes
    /// that only this job asks about.
    pub fn of(
        mut file: JobFile,
        present: &Report,
        mut facts: Facts,
        memory: &Memory,
        access: &Access,
    ) -> Self {
        let job = Ref::job(&file.job.key);
        let now = facts.observed_at;
        // The job can never get another namespace's volume. If the viewer may not see one, saying
        // why it will not do would let them try out names.
        if access.right_to_list(Kind::Node).is_some() {
            facts.remove_dynamic_volumes(|it| {
                it.namespace != file.job.key.namespace
                    && !access.reads(&Ref::dynamic_volume(&it.id, &it.name, Some(&it.namespace)))
            });
            leave_new_patterns_unjudged(&mut file.job, present);
        }
        let (future, _) = derive(
            facts.with_submitted(file).into(),
            memory,
            now,
            SignedDuration::ZERO,
        );
        let submission = future
            .facts
            .submission
            .as_deref()
            .expect("it was just submitted");
        let uses_storage = !submission.file.job.groups().is_empty();

        let findings = foreseen(&job, submission, present, &future);
        let mut gaps = future.facts.gaps.clone();
        gaps.retain(|gap| could_matter(gap, &job, submission, &future));
        let doubts = doubts(&job, submission, present, &future, &findings);

        let mut report = narrowed(&job, present, &future);
        report.findings = findings.into_iter().collect();
        report.unchecked = if gaps.is_empty() {
            Vec::new()
        } else {
            future.unchecked.clone()
        };
        let facts = Arc::make_mut(&mut report.state.facts);
        (facts.gaps, facts.observed_at) = (gaps, now);

        let view = View::of(report.into(), access);
        let all = view
            .gaps
            .iter()
            .map(Gap::sentence)
            .chain(doubts.iter().map(|it| view.sentence(it)));
        Self {
            doubts: all.collect(),
            job,
            view,
            uses_storage,
        }
    }

    /// A critical finding stands whatever else is in doubt. Any milder verdict needs all the facts.
    pub fn health(&self) -> Health {
        let has = |severity| self.view.findings.iter().any(|it| it.severity == severity);
        if has(Severity::Critical) {
            Health::Down
        } else if !self.doubts.is_empty() {
            Health::Unknown
        } else if has(Severity::Warning) {
            Health::Degraded
        } else {
            Health::Healthy
        }
    }

    pub fn headline(&self) -> Sentence {
        let text = match self.health() {
            Health::Down => "Job {} should not be submitted as it is",
            Health::Unknown => "csiwatch cannot tell whether job {} is sound",
            Health::Degraded => "Job {} would run into trouble",
            _ if self.uses_storage => "Nothing in storage stands against job {}",
            _ => "Job {} uses no storage",
        };
        say!(text, &self.job)
    }
}

/// With one pattern after another, a viewer who may not read nodes could spell out their names and
/// metadata from the verdicts. An operator that csiwatch does not know leaves a doubt instead.
fn leave_new_patterns_unjudged(job: &mut Job, present: &Report) {
    let earlier = present.facts.jobs.get(&job.key);
    let Some(spec) = &mut job.spec else {
        return;
    };
    for group in &mut Arc::make_mut(spec).groups {
        let old = earlier.and_then(|it| it.group(&group.name));
        for constraint in &mut Arc::make_mut(group).constraints {
            if constraint.operator == "regexp"
                && !old.is_some_and(|it| it.constraints.contains(constraint))
            {
                constraint.operator = "hidden regexp".into();
            }
        }
    }
}

/// The findings about the job, and those that it would cause.
fn foreseen(job: &Ref, submission: &Submission, present: &Report, future: &Report) -> Vec<Finding> {
    let runs_as_it_is = submission.stopped.is_empty()
        && future
            .jobs
            .get(job)
            .is_none_or(|it| it.running >= it.wanted);
    let repeats_template = submission.repeats_template();
    let mut kept = Vec::new();
    for finding in future.findings.iter().filter(|it| it.subject == *job) {
        let rule = rule_for(finding.code);
        let is_new_advice = rule.is_advice() && present.findings.get(&finding.id).is_none();
        // A periodic job has no findings between its runs, so all advice on it would seem new.
        let is_known = runs_as_it_is && !is_new_advice || repeats_template;
        let is_noise = is_known && finding.severity == Severity::Info;
        if !is_noise && (FORESEEABLE.contains(&finding.code) || rule.has(Flag::OnlyForJobFiles)) {
            kept.push(finding.clone());
        }
    }
    if let Some(cause) = kept
        .iter()
        .find(|it| it.code == Code::PluginDropped)
        .cloned()
    {
        kept.extend(effects_of(&cause, present, future));
    }

    let ids: Vec<_> = kept.iter().map(|it| it.id.clone()).collect();
    for finding in &mut kept {
        // A mute is for alerts, and must not let a mistake through.
        finding.muted = None;
        finding.caused_by.take_if(|cause| !ids.contains(cause));
        // An action on the job would act on the version that Nomad has, and not on the file.
        let remedies = finding.remedies.iter();
        finding.remedies = remedies
            .filter(|it| it.action.is_none() || it.target.as_ref() != Some(job))
            .cloned()
            .collect();
    }
    kept
}

/// What the rules would say of the plugins that the job drops, and do not say now.
fn effects_of(cause: &Finding, present: &Report, future: &Report) -> Vec<Finding> {
    let mut effects = Vec::new();
    for finding in future.findings.iter() {
        let plugin = future.volumes.get(&finding.subject).map(|it| &it.plugin);
        if WITHOUT_PLUGIN.contains(&finding.code)
            && finding
                .touches()
                .chain(plugin)
                .any(|it| cause.related.contains(it))
            && present.findings.get(&finding.id).is_none()
        {
            effects.push(Finding {
                caused_by: Some(cause.id.clone()),
                remedies: cause.remedies.clone(),
                ..finding.clone()
            });
        }
    }
    effects
}

fn could_matter(gap: &Gap, job: &Ref, submission: &Submission, future: &Report) -> bool {
    let groups = submission.file.job.groups();
    if groups.is_empty() {
        // Such a job can harm only by replacing one that does use storage.
        let may_replace = submission
            .earlier
            .as_ref()
            .is_some_and(|it| it.spec.is_none() || !it.groups().is_empty());
        if !may_replace && !future.facts.may_hide(job) {
            return false;
        }
    }
    if gap.scope.is_of_host_volumes() {
        return groups.iter().any(|group| !group.host_volumes.is_empty());
    }
    gap.scope != Scope::List(Source::Evaluations)
        && (future.bears_on(gap, job)
            || submission
                .dropped
                .iter()
                .any(|it| future.bears_on(gap, &Ref::plugin(&it.plugin))))
}

/// What is unknown although everything could be read.
fn doubts(
    job: &Ref,
    submission: &Submission,
    present: &Report,
    future: &Report,
    findings: &[Finding],
) -> Vec<Sentence> {
    let mut doubts = Vec::new();
    if present.stale {
        doubts.push("Nomad could not be read, so the facts were stale.".into());
    }
    if findings
        .iter()
        .any(|it| it.code == Code::FuseMountsKilled && it.severity != Severity::Critical)
    {
        doubts.push("No probe tells whether the mounts in use would outlive their plugin.".into());
    }
    let Some(report) = future.jobs.get(job) else {
        return doubts;
    };
    let mut unknown = present.volumes.pick(&report.waiting_for);
    unknown.retain(|volume| volume.health == Health::Unknown);
    if !unknown.is_empty() {
        doubts.push(say!(
            "The health of {} is unknown.",
            Sentence::list(unknown.iter().map(|it| &it.this))
        ));
    }
    if submission.repeats_template() {
        return doubts;
    }
    for group in submission.file.job.groups() {
        // A new constraint can rule out the nodes on which the group runs now.
        let needs_a_node = report.running < report.wanted || submission.has_new_constraints(group);
        if needs_a_node
            && group.count > 0
            && has_unjudged_constraint(&future.facts, &present.facts, &submission.file.job, group)
        {
            let text = "Group {} has a constraint that csiwatch cannot work out, such as one on a version, or a pattern without the right to read nodes.";
            doubts.push(say!(text, &group.name));
        }
    }
    doubts
}

/// Whether an allocation of the group has no node that is known to fit it, while some may.
fn has_unjudged_constraint(future: &Facts, present: &Facts, job: &Job, group: &Group) -> bool {
    // `too_few_hosts` and `too_few_values` judge the constraints that spread allocations.
    let mut group = group.clone();
    group
        .constraints
        .retain(|it| !it.operator.starts_with("distinct_"));
    let mut may_fit = Vec::new();
    for node in future.nodes.values().filter(|node| node.takes_work()) {
        let verdict = future.admits(job, &group, node, None);
        if verdict != Some(false) {
            may_fit.push((node, verdict.is_some()));
        }
    }
    for fitted in nodes_that_fitted(present, job, &group) {
        for (node, is_known) in &mut may_fit {
            *is_known = *is_known || future.admits(job, &group, node, Some(fitted)) == Some(true);
        }
    }
    (0..group.volume_sets()).any(|index| {
        let mut usable = may_fit
            .iter()
            .filter(|(node, _)| future.can_mount_all(node, job, &group, index))
            .peekable();
        usable.peek().is_some() && usable.all(|(_, is_known)| !is_known)
    })
}

/// The nodes on which Nomad has placed the group under the same constraints on versions and orders.
fn nodes_that_fitted<'a>(facts: &'a Facts, job: &Job, group: &Group) -> BTreeSet<&'a NodeId> {
    let mut nodes = BTreeSet::new();
    for alloc in facts.allocations.values() {
        let mut needed = group.constraints.iter().filter(|it| it.compares_order());
        if alloc.group_name == group.name
            && facts
                .jobs
                .get(&alloc.job)
                .is_some_and(|it| it.family() == job.key)
            && alloc
                .group
                .as_ref()
                .is_some_and(|had| needed.all(|it| had.constraints.contains(it)))
        {
            nodes.insert(&alloc.node);
        }
    }
    nodes
}

/// The present report, with only what the job would use.
fn narrowed(job: &Ref, present: &Report, future: &Report) -> Report {
    let row = future.jobs.get(job);
    let is_used = |object: &Ref| {
        row.is_some_and(|row| match object.kind {
            Kind::Plugin => row.plugins.contains(object),
            Kind::Volume => row.volumes.contains(object),
            Kind::HostVolume => row.host_volumes.contains(object),
            Kind::Allocation => row.allocations.contains(object),
            Kind::Job | Kind::Node => false,
        })
    };
    let mut report = focus::keep(present, None, &|object| object == job || is_used(object));
    // The job's row decides which names a viewer may be told.
    report.state.jobs = row.into_iter().cloned().collect();
    report
}
