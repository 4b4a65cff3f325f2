//! Groups findings under their root causes, so that a dead plugin under 200 volumes reads as one problem.

use std::collections::BTreeMap;

use super::finding::Finding;
use super::rule::Impact;
use super::rules::rule_for;
use crate::code::{Code, Severity};
use crate::names::{Kind, Ref};
use crate::table::{HashSet, Table};
use crate::text::{Sentence, count};

/// A finding that no other finding causes, with everything that follows from it.
#[derive(Clone, Debug)]
pub struct Cause<'a> {
    pub root: &'a Finding,
    /// The findings that follow from `root` or from those in `alike`, however indirectly, worst first.
    pub effects: Vec<&'a Finding>,
    /// Other root causes with the same code that were folded into this one, because they are usually one event.
    pub alike: Vec<&'a Finding>,
}

impl<'a> Cause<'a> {
    /// The same group with `root` in the lead, and with only the effects of `root`. Returns `None` if `root` is not one of
    /// the group's root causes.
    pub fn led_by(self, findings: &'a Table<Finding>, root: &'a Finding) -> Option<Self> {
        let mut alike: Vec<_> = self.roots().collect();
        let position = alike.iter().position(|it| it.id == root.id)?;
        let root = alike.remove(position);
        let mut effects = self.effects;
        if !alike.is_empty() {
            effects.retain(|it| root_of(findings, it).id == root.id);
        }
        Some(Self {
            root,
            effects,
            alike,
        })
    }

    pub fn roots(&self) -> impl Iterator<Item = &'a Finding> {
        std::iter::once(self.root).chain(self.alike.iter().copied())
    }

    /// The root causes, and then their effects.
    pub fn findings(&self) -> impl Iterator<Item = &'a Finding> {
        self.roots().chain(self.effects.iter().copied())
    }

    /// The worst severity in the group. Muted findings count only if the root cause is muted too.
    pub fn severity(&self) -> Severity {
        let counts = |it: &Finding| it.muted.is_none() || self.root.muted.is_some();
        let mut worst = self.root.severity;
        // The effects are sorted worst first, so the first that counts is enough.
        if let Some(effect) = self.effects.iter().find(|it| counts(it)) {
            worst = worst.min(effect.severity);
        }
        for other in self.alike.iter().filter(|it| counts(it)) {
            worst = worst.min(other.severity);
        }
        worst
    }

    /// The root cause's summary. Nodes that are down together are named together, with the location that they share.
    pub fn summary(&self) -> Sentence {
        if self.root.code != Code::NodeDown || self.alike.is_empty() {
            return Sentence::clone(&self.root.summary);
        }
        let nodes = Ref::by_name(self.roots().map(|it| &it.subject));
        let summary = say!(
            "{} are down or cut off: {}.",
            count(nodes.len(), "node"),
            Sentence::list(nodes)
        );
        let mut shared = self.root.failure_domains.clone();
        shared.retain(|domain| {
            self.alike
                .iter()
                .all(|it| it.failure_domains.contains(domain))
        });
        if shared.is_empty() {
            return summary;
        }
        summary.then(say!(" All are in {}.", Sentence::all(shared)))
    }

    /// How many root causes with this code it takes to fold them into one. Returns `None` for a cause that always stands
    /// alone: one that is muted, or a plugin with effects on its volumes.
    pub(crate) fn fold_threshold(&self) -> Option<usize> {
        let is_plugin_with_effects =
            self.root.subject.kind == Kind::Plugin && !self.effects.is_empty();
        if self.root.muted.is_some() || is_plugin_with_effects {
            None
        } else if rule_for(self.root.code).is_advice() {
            Some(1)
        } else if self.root.code == Code::NodeDown {
            Some(2)
        } else {
            Some(3)
        }
    }

    /// Whether the cause counts against the cluster's verdict.
    pub fn is_problem(&self) -> bool {
        self.severity() != Severity::Info && self.root.muted.is_none()
    }

    /// Counts the effects, as in "3 claims cannot be released, 2 jobs are blocked". Returns `None` if there is nothing to count.
    pub fn impact(&self) -> Option<String> {
        let mut subjects = BTreeMap::<Impact, HashSet<&Ref>>::new();
        for effect in &self.effects {
            if let Some(impact) = rule_for(effect.code).impact {
                subjects.entry(impact).or_default().insert(&effect.subject);
            }
        }
        // Under any other root cause, that a plugin lacks instances only repeats the cause.
        if self.root.code != Code::NodeDown {
            subjects.remove(&Impact::PluginLacksInstances);
        }
        let mut phrases = Vec::new();
        let claims: usize = self.effects.iter().map(|effect| effect.claims).sum();
        if claims > 0 {
            phrases.push(format!("{} cannot be released", count(claims, "claim")));
        }
        for (impact, subjects) in subjects {
            phrases.push(impact.phrase(subjects.len()));
        }
        if phrases.is_empty() {
            return None;
        }
        Some(phrases.join(", "))
    }

    /// Causes can fold together only if this is the same for them.
    fn fold_key(&self) -> (Code, bool) {
        (self.root.code, self.is_problem())
    }
}

/// The finding, then its cause, and so on.
pub fn chain<'a>(
    findings: &'a Table<Finding>,
    finding: &'a Finding,
) -> impl Iterator<Item = &'a Finding> {
    std::iter::successors(Some(finding), |it| findings.get(it.caused_by.as_deref()?))
}

pub fn root_of<'a>(findings: &'a Table<Finding>, finding: &'a Finding) -> &'a Finding {
    chain(findings, finding).last().unwrap_or(finding)
}

/// The findings with that [`Finding::trouble_id`], and everything that follows from them.
pub fn with_effects<'a>(findings: &'a Table<Finding>, trouble_id: &str) -> Vec<&'a Finding> {
    findings
        .iter()
        .filter(|finding| chain(findings, finding).any(|it| it.trouble_id == trouble_id))
        .collect()
}

/// Every root cause by itself, worst first. Of two that are as bad, one that blocks a job comes first.
pub fn roots(findings: &Table<Finding>) -> Vec<Cause<'_>> {
    let mut causes = BTreeMap::new();
    let mut worst_first: Vec<_> = findings.iter().collect();
    worst_first.sort_by_cached_key(|finding| finding.rank());
    for finding in worst_first {
        let root = root_of(findings, finding);
        let cause = causes.entry(&root.id).or_insert(Cause {
            root,
            effects: Vec::new(),
            alike: Vec::new(),
        });
        if finding.id != root.id {
            cause.effects.push(finding);
        }
    }
    let mut causes: Vec<_> = causes.into_values().collect();
    causes.sort_by_cached_key(|cause| {
        let blocks_a_job = cause.findings().any(|it| it.code == Code::PlacementBlocked);
        (
            cause.severity(),
            !blocks_a_job,
            cause.root.code,
            cause.effects.is_empty(),
        )
    });
    causes
}

/// The root causes, with many of one code folded into one. Every count of root causes that csiwatch shows is of these.
pub fn group(findings: &Table<Finding>) -> Vec<Cause<'_>> {
    fold(roots(findings))
}

/// Folds the causes that have the same code into the first of them, where there are enough of them.
pub(crate) fn fold(causes: Vec<Cause<'_>>) -> Vec<Cause<'_>> {
    let mut sizes = BTreeMap::<_, usize>::new();
    for cause in causes.iter().filter(|it| it.fold_threshold().is_some()) {
        *sizes.entry(cause.fold_key()).or_default() += 1;
    }
    fold_where(causes, |cause| {
        cause
            .fold_threshold()
            .is_some_and(|least| sizes[&cause.fold_key()] >= least)
    })
}

/// Like [`fold`], for causes that are known to be one event however few they are.
pub(crate) fn fold_all(causes: Vec<Cause<'_>>) -> Vec<Cause<'_>> {
    fold_where(causes, |cause| cause.fold_threshold().is_some())
}

fn fold_where<'a>(causes: Vec<Cause<'a>>, should_fold: impl Fn(&Cause) -> bool) -> Vec<Cause<'a>> {
    let mut folded = Vec::<Cause>::new();
    let mut position_of_first = BTreeMap::<_, usize>::new();
    for cause in causes {
        if !should_fold(&cause) {
            folded.push(cause);
        } else if let Some(&position) = position_of_first.get(&cause.fold_key()) {
            folded[position].alike.push(cause.root);
            folded[position].effects.extend(cause.effects);
        } else {
            position_of_first.insert(cause.fold_key(), folded.len());
            folded.push(cause);
        }
    }
    for cause in &mut folded {
        cause.effects.sort_by_key(|it| it.rank());
    }
    folded
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    fn outline(scene: &Scene) -> String {
        let view = scene.view(&Access::Everything);
        let problems: Vec<_> = view
            .causes()
            .into_iter()
            .filter(|cause| cause.is_problem())
            .collect();
        let head = |it: &super::Cause| {
            format!(
                "{} {} +{} ={}",
                it.severity(),
                it.root.code,
                it.effects.len(),
                it.alike.len()
            )
        };
        format!(
            "{} | {}",
            joined(problems.iter().map(head)),
            joined(problems.iter().filter_map(|it| it.impact()))
        )
    }

    #[test]
    fn nodes_that_fail_together_are_named_with_what_they_share() {
        let mut outage = Scene::usual();
        outage
            .writer("x", "n1")
            .crash("n0", 99)
            .crash("n1", 99)
            .node("n0")
            .class = "big".into();
        let both = |s: &mut Scene, change: fn(&mut Node)| ["n0", "n1"].map(|id| change(s.node(id)));
        cases!(s = outage, format!("said | {}", s.view(&Access::Everything).causes()[0].summary());
            "a datacenter": both(&mut s, |node| node.pool = "default".into()) => "said | 2 nodes are down or cut off: n0 and n1. All are in datacenter dc1.",
            "nothing": s.node("n1").datacenter = "dc2".into() => "said | !All are",
            "all": both(&mut s, |node| (node.pool, node.class, node.zone) = ("gpu".into(), "big".into(), "a".into()))
                => "said | datacenter dc1, pool gpu, class big and zone a.",
            "a driver's zone": both(&mut s, |node| _ = node.fingerprints.insert(PLUGIN.into(), Fingerprint { topology: topology("ebs/zone=b"), ..Default::default() }.into()))
                => "said | dc1 and zone b.",
            "one is back": s.status("n1", NodeStatus::Ready, 5).and_place("nodes", "n1").release("a3") => "said | Node n0 is down.",
        );
    }

    #[test]
    fn effects_go_under_their_root_and_three_alike_fold_into_one() {
        cases!(s = Scene::with_controller(), outline(&s);
            "only notes": () => "",
            "a chain": s.fail("a3", 99).end("a2", 99).refuse("db", "CSI words", 99)
                => "critical controller-down +3 =0 \
                    | 1 claim cannot be released, 1 volume has no working plugin, 1 job is blocked",
            "many effects": s.fail("a0", 99).writer("web", "n0")
                => "critical node-plugin-down +2 =0 | 2 mounts are stranded | !claim",
            "worse by its effect": s.signal("a2", 99).fail("a0", 99).share("db")
                => "critical node-plugin-down +2 =0 | 1 allocation is stuck stopping",
            "two alike": s.writer("x", "n0").end("a2", 99).end("a4", 99)
                => "critical claim-stale +0 =0, critical claim-stale +0 =0",
            "three alike": s.writer("x", "n0").writer("y", "n0").end("a2", 99).end("a4", 99).end("a5", 99)
                => "critical claim-stale +0 =2",
            "one of three has an effect":
                s.writer("x", "n0").writer("y", "n0").end("a2", 99).end("a4", 99).end("a5", 99).refuse("y", "CSI words", 99)
                => "critical claim-stale +1 =2 | 1 job is blocked",
            "two nodes": s.writer("x", "n1").crash("n0", 99).crash("n1", 99) => "critical node-down +6 =1 | 2 claims cannot be released | 1 plugin lacks instances",
            "what blocks a job comes first": s.signal("a2", 99).job_asking_for("web", "data").refuse("web", "CSI words", 99)
                => "critical volume-missing +1 =0, critical alloc-stuck-stopping +0 =0",
        );
    }
}
