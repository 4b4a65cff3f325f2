//! Findings grouped under their root causes, so that a dead plugin under 200 volumes reads as one problem.

use std::collections::BTreeMap;

use super::finding::Finding;
use crate::code::{Code, Severity};
use crate::names::{Kind, Ref};
use crate::table::{HashSet, Table};
use crate::text::{Sentence, count};

#[derive(Clone, Debug)]
pub struct Cause<'a> {
    pub root: &'a Finding,
    /// Everything that follows from it or from those alike, however indirectly, worst first.
    pub effects: Vec<&'a Finding>,
    /// Other root causes of its code, when there are several: usually one event.
    pub alike: Vec<&'a Finding>,
}

impl<'a> Cause<'a> {
    /// As one of its roots has it: with that one's own effects, and the others as alike. `None` for any other finding.
    pub fn of(mut self, findings: &'a Table<Finding>, root: &'a Finding) -> Option<Self> {
        self.alike.insert(0, self.root);
        self.root = self
            .alike
            .remove(self.alike.iter().position(|it| it.id == root.id)?);
        if !self.alike.is_empty() {
            self.effects
                .retain(|it| root_of(findings, it).id == root.id);
        }
        Some(self)
    }

    pub fn roots(&self) -> impl Iterator<Item = &'a Finding> {
        [self.root].into_iter().chain(self.alike.iter().copied())
    }

    /// Its roots first.
    pub fn findings(&self) -> impl Iterator<Item = &'a Finding> {
        self.roots().chain(self.effects.iter().copied())
    }

    pub fn severity(&self) -> Severity {
        let counts = |it: &&&Finding| it.muted.is_none() || self.root.muted.is_some();
        let counted = self
            .effects
            .iter()
            .find(counts)
            .into_iter()
            .chain(self.alike.iter().filter(counts));
        counted
            .map(|it| it.severity)
            .fold(self.root.severity, Severity::min)
    }

    /// Nodes that are out together are named together, with what they share.
    pub fn summary(&self) -> Sentence {
        if self.root.code != Code::NodeDown || self.alike.is_empty() {
            return Sentence::clone(&self.root.summary);
        }
        let nodes = Ref::by_name(self.roots().map(|it| &it.subject));
        let shared: Vec<_> = self
            .root
            .traits
            .iter()
            .filter(|it| self.alike.iter().all(|other| other.traits.contains(it)))
            .collect();
        let place = if shared.is_empty() {
            Sentence::default()
        } else {
            say!(" All are in {}.", Sentence::all(shared))
        };
        say!(
            "{} are down or cut off: {}.{}",
            count(nodes.len(), "node"),
            Sentence::list(nodes),
            place
        )
    }

    /// How many of its code make one event. `None` where each is its own, as each plugin with its volumes is.
    pub(crate) fn folds_from(&self) -> Option<usize> {
        match self.root.code {
            _ if self.root.muted.is_some()
                || self.root.subject.kind == Kind::Plugin && !self.effects.is_empty() =>
            {
                None
            }
            code if code.is_advice() => Some(1),
            Code::NodeDown => Some(2),
            _ => Some(3),
        }
    }

    /// Whether it counts against the verdict.
    pub fn is_problem(&self) -> bool {
        self.severity() != Severity::Info && self.root.muted.is_none()
    }

    /// "3 claims cannot be released, 2 jobs are blocked", or nothing when nothing follows from it.
    pub fn impact(&self) -> Option<String> {
        use Code::*;
        let mut by_code = BTreeMap::<_, Vec<_>>::new();
        for alike in self.effects.chunk_by(|a, b| a.code == b.code) {
            by_code
                .entry(alike[0].code)
                .or_default()
                .extend(alike.iter().map(|it| &it.subject));
        }
        // A code has one finding on a subject, so only two codes can count one twice.
        let subjects = |codes: &[Code]| match codes
            .iter()
            .filter_map(|code| by_code.get(code))
            .collect::<Vec<_>>()[..]
        {
            [only] => only.len(),
            ref several => several
                .iter()
                .copied()
                .flatten()
                .collect::<HashSet<_>>()
                .len(),
        };
        let tallies = [
            (
                self.effects.iter().map(|effect| effect.claims).sum(),
                "claim",
                "cannot be released",
                "cannot be released",
            ),
            (
                subjects(&[ClaimUnreachable]),
                "volume",
                "is held out of reach",
                "are held out of reach",
            ),
            (
                if self.root.code == NodeDown {
                    subjects(&[ControllerDown, NodePluginDown])
                } else {
                    0
                },
                "plugin",
                "lacks instances",
                "lack instances",
            ),
            (
                subjects(&[VolumeWithoutPlugin]),
                "volume",
                "has no working plugin",
                "have no working plugin",
            ),
            (
                subjects(&[ConsumerWithoutPlugin, UnmountFailed]),
                "mount",
                "is stranded",
                "are stranded",
            ),
            (
                subjects(&[AllocStuckStopping]),
                "allocation",
                "is stuck stopping",
                "are stuck stopping",
            ),
            (
                subjects(&[MountFailed, MountStalled]),
                "allocation",
                "failed to mount",
                "failed to mount",
            ),
            (
                subjects(&[MountBroken, MountMissing]),
                "volume",
                "has no working mount",
                "have no working mount",
            ),
            // Last, so that a page can follow it with their names.
            (
                subjects(&[PlacementBlocked]),
                "job",
                "is blocked",
                "are blocked",
            ),
        ];
        let phrases = tallies.into_iter().filter(|(number, ..)| *number > 0);
        let phrases: Vec<_> = phrases
            .map(|(n, noun, one, many)| {
                format!("{} {}", count(n, noun), if n == 1 { one } else { many })
            })
            .collect();
        (!phrases.is_empty()).then(|| phrases.join(", "))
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

/// The findings of that trouble, and everything that follows from them.
pub fn with_effects<'a>(findings: &'a Table<Finding>, trouble_id: &str) -> Vec<&'a Finding> {
    findings
        .iter()
        .filter(|finding| chain(findings, finding).any(|it| it.trouble_id == trouble_id))
        .collect()
}

/// Worst first, and those that block a job before those that do not.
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
        cause
            .effects
            .extend((root.id != finding.id).then_some(finding));
    }
    let mut causes: Vec<_> = causes.into_values().collect();
    let blocks_a_job = |cause: &Cause| cause.findings().any(|it| it.code == Code::PlacementBlocked);
    causes.sort_by_cached_key(|cause| {
        (
            cause.severity(),
            !blocks_a_job(cause),
            cause.root.code,
            cause.effects.is_empty(),
        )
    });
    causes
}

/// The root causes, with many of one kind folded into one. Whatever counts root causes counts these.
pub fn group(findings: &Table<Finding>) -> Vec<Cause<'_>> {
    fold(roots(findings))
}

/// Each fold takes the place of its first, which stands for it.
pub(crate) fn fold(causes: Vec<Cause<'_>>) -> Vec<Cause<'_>> {
    fold_where(causes, |size, least| size >= least)
}

/// For causes that are known to be one event, however few they are.
pub(crate) fn fold_all(causes: Vec<Cause<'_>>) -> Vec<Cause<'_>> {
    fold_where(causes, |_, _| true)
}

fn fold_where(causes: Vec<Cause<'_>>, is_enough: fn(usize, usize) -> bool) -> Vec<Cause<'_>> {
    let kind = |cause: &Cause| {
        cause
            .folds_from()
            .map(|_| (cause.root.code, cause.is_problem()))
    };
    let mut sizes = BTreeMap::<_, usize>::new();
    causes
        .iter()
        .for_each(|cause| *sizes.entry(kind(cause)).or_default() += 1);
    let (mut folded, mut places) = (Vec::<Cause>::new(), BTreeMap::new());
    for cause in causes {
        let folds = cause
            .folds_from()
            .is_some_and(|least| is_enough(sizes[&kind(&cause)], least));
        let place = if folds {
            *places.entry(kind(&cause)).or_insert(folded.len())
        } else {
            folded.len()
        };
        match folded.get_mut(place) {
            Some(first) => {
                first.alike.push(cause.root);
                first.effects.extend(cause.effects);
            }
            None => folded.push(cause),
        }
    }
    folded
        .iter_mut()
        .for_each(|cause| cause.effects.sort_by_key(|it| it.rank()));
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
            "one is back": s.status("n1", NodeStatus::Ready, 5).and("nodes", "n1").release("a3") => "said | Node n0 is down.",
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
            "what blocks a job comes first": s.signal("a2", 99).asker("web", "data").refuse("web", "CSI words", 99)
                => "critical volume-missing +1 =0, critical alloc-stuck-stopping +0 =0",
        );
    }
}
