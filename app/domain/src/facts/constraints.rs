//! Whether a job may run on a node, as far as its datacenters, node pool and constraints decide it.
//! Free resources are Nomad's to judge.

use regex_lite::Regex;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::allocation::Allocation;
use super::job::{Constraint, Group, Job};
use super::node::Node;
use crate::names::{AllocationId, NodeId};

/// The facts that constraints are judged against.
pub(super) struct Constraints<'a> {
    pub attributes: &'a BTreeMap<NodeId, BTreeMap<String, String>>,
    pub allocations: &'a BTreeMap<AllocationId, Arc<Allocation>>,
}

impl Constraints<'_> {
    pub fn admit(
        &self,
        job: &Job,
        group: &Group,
        node: &Node,
        runs_on: Option<&NodeId>,
    ) -> Option<bool> {
        let spec = job.spec.as_ref()?;
        let in_datacenter = spec
            .datacenters
            .iter()
            .any(|pattern| matches_glob(pattern, &node.datacenter));
        let in_pool = ["", "all", &node.pool].contains(&&*spec.pool);
        let has_host_volumes = group
            .host_volumes
            .iter()
            .all(|request| request.per_alloc || node.host_volume(&request.source).is_some());
        if !in_datacenter || !in_pool || !has_host_volumes {
            return Some(false);
        }
        let mut verdict = Some(true);
        for constraint in &group.constraints {
            match self.is_met(job, group, constraint, node, runs_on) {
                Some(true) => {}
                Some(false) => return Some(false),
                None => verdict = None,
            }
        }
        verdict
    }

    fn is_met(
        &self,
        job: &Job,
        group: &Group,
        constraint: &Constraint,
        node: &Node,
        runs_on: Option<&NodeId>,
    ) -> Option<bool> {
        Some(
            match (&*constraint.operator, self.operands(constraint, &node.id)?) {
                ("distinct_hosts", _) if constraint.value == "false" => true,
                ("distinct_hosts", _) => return self.is_distinct_host(job, group, node),
                ("distinct_property", [None, _]) => false,
                ("distinct_property", _) => return None,
                ("=" | "==" | "is", [left, right]) => left.is_some() && left == right,
                ("!=" | "not", [left, right]) => left != right,
                ("is_set", [left, _]) => left.is_some(),
                ("is_not_set", [left, _]) => left.is_none(),
                (_, [None, _] | [_, None]) => false,
                ("regexp", [Some(left), Some(right)]) => Regex::new(right).ok()?.is_match(left),
                ("set_contains" | "set_contains_all", [Some(left), Some(right)]) => {
                    right.split(',').all(|item| set_contains(left, item))
                }
                ("set_contains_any", [Some(left), Some(right)]) => {
                    right.split(',').any(|item| set_contains(left, item))
                }
                // Versions and orderings are not evaluated. But the same values as on a node where
                // the group runs give the same answer.
                (_, here) if self.operands(constraint, runs_on?)? == here => true,
                _ => return None,
            },
        )
    }

    /// Another group's allocation rules the node out only if the constraint is the whole job's, and
    /// the facts do not tell where it was written.
    fn is_distinct_host(&self, job: &Job, group: &Group, node: &Node) -> Option<bool> {
        let mut verdict = Some(true);
        for alloc in self.allocations.values() {
            if alloc.node == node.id && alloc.job == job.key && !alloc.has_ended() {
                if alloc.group_name == group.name {
                    return Some(false);
                }
                verdict = None;
            }
        }
        verdict
    }

    /// The two sides of the constraint, with the node's attributes filled in. A side is `None` when
    /// the node lacks that attribute.
    fn operands<'a>(
        &'a self,
        constraint: &'a Constraint,
        node: &NodeId,
    ) -> Option<[Option<&'a String>; 2]> {
        let attributes = self.attributes.get(node)?;
        Some([&constraint.attribute, &constraint.value].map(|side| {
            if side.starts_with("${") {
                attributes.get(side)
            } else {
                Some(side)
            }
        }))
    }
}

fn matches_glob(pattern: &str, text: &str) -> bool {
    if pattern == "*" || pattern == text {
        return true;
    }
    if !pattern.contains('*') {
        return false;
    }
    let expression = format!("^{}$", regex_lite::escape(pattern).replace(r"\*", ".*"));
    Regex::new(&expression).is_ok_and(|regex| regex.is_match(text))
}

/// `set` is a list with commas.
fn set_contains(set: &str, item: &str) -> bool {
    set.split(',').any(|member| member.trim() == item.trim())
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_job_is_admitted_refused_or_in_doubt_on_a_node() {
        let mut scene = Scene::usual();
        scene
            .facts
            .attributes
            .insert("n0".into(), topology("${a}=x,y ${v}=2 ${w}=1"));
        scene
            .facts
            .attributes
            .insert("n1".into(), topology("${a}=x,y ${v}=2 ${w}=3"));
        let admits = |s: &Scene, on| {
            let job = &s.facts.jobs[&key("db")];
            s.facts.admits(
                job,
                &job.groups()[0],
                s.facts.node(on).unwrap(),
                Some(&"n0".into()),
            )
        };
        for (constraint, expected) in [
            ("${v} = 2", Some(true)),
            ("${v} = 3", Some(false)),
            ("${none} = ${nor}", Some(false)),
            ("${v} != 3", Some(true)),
            ("${v} != 2", Some(false)),
            ("${v} is_set -", Some(true)),
            ("${v} is_not_set -", Some(false)),
            ("${a} regexp ^x", Some(true)),
            ("${a} regexp ^y", Some(false)),
            ("${a} regexp (", None),
            ("${none} version 1", Some(false)),
            ("${a} set_contains y,x", Some(true)),
            ("${a} set_contains x,z", Some(false)),
            ("${a} set_contains_any x,z", Some(true)),
            ("${a} set_contains_any z", Some(false)),
            ("${v} version >1", Some(true)),
            ("${w} version >1", None),
            ("${v} distinct_property 1", None),
            ("- distinct_hosts true", Some(true)),
        ] {
            let [attribute, operator, value] = constraint
                .split(' ')
                .map(String::from)
                .collect::<Vec<_>>()
                .try_into()
                .unwrap();
            scene.group("db").constraints = vec![Constraint {
                attribute,
                operator,
                value,
            }];
            assert_eq!(admits(&scene, "n1"), expected, "{constraint}");
        }
        cases!(s = scene, format!("{:?}", admits(&s, "n0"));
            "it runs there": () => "Some(false)",
            "it has ended": s.end("a2", 5) => "Some(true)",
            "it may share": s.group("db").constraints[0].value = "false".into() => "Some(true)",
            "a datacenter pattern": s.end("a2", 5).spec("db").datacenters = vec!["d*".into()] => "Some(true)",
            "part of a name": s.end("a2", 5).spec("db").datacenters = vec!["dc".into()] => "Some(false)",
            "another pool": s.end("a2", 5).spec("db").pool = "gpu".into() => "Some(false)",
            "unread attributes": s.facts.attributes.clear() => "None",
        );
        let constraint = Constraint {
            attribute: "${a}".into(),
            operator: "=".into(),
            value: "x".into(),
        };
        assert_eq!(joined(constraint.variables()), "${a}");
    }
}
