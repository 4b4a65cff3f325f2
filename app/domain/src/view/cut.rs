//! Cuts a report down to what a viewer may read. Health is judged before the cut, so it stays true.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Access;
use crate::facts::{Facts, Gap, Scope};
use crate::finding::{Code, Finding, Remedy, Unchecked};
use crate::history::Condition;
use crate::list::{Row, Table};
use crate::plans::{Blocked, Run};
use crate::report::Instance;
use crate::{Kind, Ref, Report, Sentence, causes};

const WITHHELD: &str = "(withheld)";

#[derive(Debug)]
pub struct Cutter {
    pub access: Access,
    /// Objects that the viewer cannot read, but whose names stand in one that they can.
    named: BTreeSet<Ref>,
}

impl Cutter {
    pub fn new(whole: &Report, access: Access) -> Self {
        let mut named = BTreeSet::new();
        if access != Access::Everything {
            for volume in whole.volumes.iter().filter(|it| access.reads(&it.this)) {
                let holders =
                    volume.claims.iter().flat_map(|it| [Some(&it.allocation), it.node.as_ref(), it.job.as_ref()]);
                named.extend(holders.flatten().chain([&volume.plugin]));
            }
            named.extend(
                whole
                    .jobs
                    .iter()
                    .filter(|it| access.reads(&it.this))
                    .flat_map(|it| it.plugins.iter().chain(&it.volumes)),
            );
            named.extend(whole.allocations.iter().filter(|it| access.reads(&it.this)).map(|it| &it.node));
        }
        Self { named: named.into_iter().filter(|it| !access.reads(it)).cloned().collect(), access }
    }

    fn may_name(&self, object: &Ref) -> bool {
        self.access.reads(object) || self.named.contains(object)
    }

    fn may_say(&self, sentence: &Sentence) -> bool {
        sentence.refs().all(|it| self.may_name(it))
            && sentence.namespaces().iter().all(|it| self.access.knows_namespace(it))
    }

    fn may_offer(&self, remedy: &Remedy) -> bool {
        self.may_say(&remedy.text) && remedy.target.as_ref().is_none_or(|target| self.access.reads(target))
    }

    pub fn may_recall(&self, condition: &Condition) -> bool {
        match condition {
            Condition::Watched => true,
            // Its figures counted volumes that may have been hidden.
            Condition::Finding { code: Code::AttachLimit, .. } => self.access == Access::Everything,
            Condition::Health { object: it, .. }
            | Condition::Claim { volume: it, .. }
            | Condition::Finding { subject: it, .. } => self.access.reads(it),
        }
    }

    pub fn sentence(&self, sentence: &Sentence) -> Sentence {
        if !sentence.namespaces().iter().all(|it| self.access.knows_namespace(it)) {
            return "csiwatch cannot read a namespace, which you may not read either.".into();
        }
        sentence.pieces().into_iter().fold(Sentence::default(), |so_far, piece| match piece {
            (_, Some(object)) if self.may_name(object) => so_far.then(object),
            (_, Some(object)) => so_far.then(format!("(a hidden {})", object.kind)),
            (words, None) => so_far.then(words),
        })
    }

    pub fn report(&self, whole: &Report) -> Report {
        let reads = |object: &Ref| self.access.reads(object);
        let volumes = self.rows(&whole.volumes, |volume| {
            volume.jobs.retain(reads);
            volume.notes = volume.notes.iter().map(|note| self.sentence(note)).collect();
            volume
                .unproven_releases
                .iter_mut()
                .for_each(|release| drop(release.node.take_if(|node| !self.may_name(node))));
        });
        let plugins = self.rows(&whole.plugins, |plugin| {
            let its_volumes = || volumes.iter().filter(|volume| volume.plugin == plugin.this);
            (plugin.volumes, plugin.claims) =
                (its_volumes().count(), its_volumes().map(|volume| volume.claims.len()).sum());
            plugin.jobs.retain(reads);
            plugin.controllers.instances.iter_mut().chain(&mut plugin.nodes.instances).for_each(|it| self.instance(it));
        });
        // A node's event names a volume without its namespace.
        let mut unambiguous: BTreeSet<_> = volumes.iter().map(|volume| volume.this.id.as_str()).collect();
        whole.volumes.iter().filter(|it| !reads(&it.this)).for_each(|it| _ = unambiguous.remove(it.this.id.as_str()));
        let nodes = self.rows(&whole.nodes, |node| {
            node.volumes.retain(reads);
            node.allocations.retain(reads);
            node.notes.retain(|note| self.may_say(note));
            node.failed_unmounts.retain(|it| reads(&it.volume));
            node.unreported_unmounts.retain(|it| reads(&it.volume));
            node.events.retain(|event| event.volume.as_deref().is_none_or(|id| unambiguous.contains(id)));
            for hosted in &mut node.plugins {
                hosted.used_volumes =
                    volumes.pick(&node.volumes).iter().filter(|volume| volume.plugin == hosted.plugin).count();
                self.instance(&mut hosted.instance);
            }
        });
        let gaps = if self.access == Access::nothing() { Vec::new() } else { self.gaps(&whole.facts.gaps) };
        let (cluster, observed_at) = (whole.facts.cluster.clone(), whole.facts.observed_at);
        Report {
            findings: whole.findings.iter().filter_map(|finding| self.finding(whole, finding)).collect(),
            jobs: self.rows(&whole.jobs, |_| {}),
            allocations: self.rows(&whole.allocations, |_| {}),
            unchecked: whole
                .unchecked
                .iter()
                .map(|it| Unchecked { code: it.code, reason: self.sentence(&it.reason) })
                .collect(),
            facts: Arc::new(Facts { gaps, cluster, observed_at, ..Facts::default() }),
            stale: whole.stale,
            changes_at: whole.changes_at,
            plugins,
            volumes,
            nodes,
        }
    }

    fn rows<T: Row<Id = Ref> + Clone>(&self, whole: &Table<T>, cut: impl Fn(&mut T)) -> Table<T> {
        let readable = whole.iter().filter(|row| self.access.reads(row.id())).cloned();
        let cut = |mut row| {
            cut(&mut row);
            row
        };
        readable.map(cut).collect()
    }

    fn instance(&self, instance: &mut Instance) {
        if instance.job.take_if(|job| !self.access.reads(job)).is_some() {
            (instance.allocation, instance.message) = (None, None);
        }
        // A plugin's detail has its nodes' IDs, and not their names.
        if !self.may_name(instance.node()) {
            instance.rename_node(Ref::node(instance.node().id.clone(), ""));
        }
    }

    fn gaps(&self, whole: &[Gap]) -> Vec<Gap> {
        let may_know = |gap: &Gap| self.may_say(&gap.sentence());
        let withheld = (!whole.iter().all(may_know))
            .then(|| Gap { scope: Scope::Withheld, reason: "csiwatch has a blind spot there".into() });
        whole.iter().filter(|gap| may_know(gap)).cloned().chain(withheld).collect()
    }

    fn finding(&self, whole: &Report, finding: &Finding) -> Option<Finding> {
        let is_visible = |finding: &&Finding| {
            // Its figures count volumes.
            let counts_hidden = finding.code == Code::AttachLimit
                && whole
                    .nodes
                    .get(&finding.subject)
                    .is_some_and(|node| !node.volumes.iter().all(|it| self.access.reads(it)));
            self.access.reads(&finding.subject) && !counts_hidden
        };
        let mut cut = Some(finding).filter(is_visible)?.clone();
        cut.caused_by = causes::chain(&whole.findings, finding).skip(1).find(is_visible).map(|cause| cause.id.clone());
        if let Some(muted) =
            cut.muted.as_mut().filter(|it| whole.findings.get(&it.finding).filter(is_visible).is_none())
        {
            (muted.finding, muted.reason, muted.by) = (WITHHELD.into(), WITHHELD.into(), WITHHELD.into());
        }
        cut.summary = self.sentence(&cut.summary);
        // A quote comes from one of the objects named, so a name alone is not enough for it.
        let may_quote =
            |text: &Sentence| text.refs().filter(|it| it.kind != Kind::Volume).all(|it| self.access.reads(it));
        cut.evidence.retain(|it| self.may_say(&it.text) && (it.quote.is_none() || may_quote(&it.text)));
        cut.remedies.retain(|remedy| self.may_offer(remedy));
        Some(cut)
    }

    pub fn blocked(&self, blocked: &mut Blocked) {
        blocked.text = self.sentence(&blocked.text);
        if !self.may_offer(&blocked.lift) {
            blocked.lift = Remedy::advice(self.sentence(&blocked.lift.text).then(" Ask someone who may see it."));
        }
    }

    pub fn run(&self, mut run: Run) -> Run {
        let plan = &mut run.plan;
        plan.blockers.iter_mut().for_each(|blocked| self.blocked(blocked));
        // A line for each hidden object would count them.
        plan.blockers.dedup();
        plan.warnings.dedup_by(|a, b| a.code == b.code && !self.may_say(&a.text) && !self.may_say(&b.text));
        if plan.affected.extract_if(.., |line| !self.may_say(line)).count() > 0 {
            plan.affected.push("It also touches what your token may not read.".into());
        }
        for (step, progress) in plan.steps.iter_mut().zip(&mut run.progress) {
            if step.object.take_if(|object| !self.may_name(object)).is_some() || !self.may_say(&step.text) {
                (step.call, step.command) = (None, None);
                progress
                    .calls
                    .iter_mut()
                    .for_each(|call| (call.call, call.answer) = (WITHHELD.into(), Some(WITHHELD.into())));
            }
        }
        let notes = plan.warnings.iter_mut().chain(&mut plan.acknowledgements).map(|note| &mut note.text);
        let steps = plan
            .steps
            .iter_mut()
            .map(|step| &mut step.text)
            .chain(run.progress.iter_mut().flat_map(|it| &mut it.detail));
        notes.chain(steps).chain(&mut run.outcome).for_each(|sentence| *sentence = self.sentence(sentence));
        run.next.retain(|remedy| self.may_offer(remedy));
        run
    }
}
