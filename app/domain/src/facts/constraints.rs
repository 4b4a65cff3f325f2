//! Whether a job may run on a node, as far as its datacenters, node pool and constraints decide it.
//! Free resources are Nomad's to judge.

use regex_lite::Regex;

use super::{Constraint, Facts, Group, Job, Node};

impl Constraint {
    /// The node attributes that it mentions, such as `${attr.cpu.arch}`.
    pub fn variables(&self) -> impl Iterator<Item = &String> {
        [&self.attribute, &self.value].into_iter().filter(|side| side.starts_with("${"))
    }
}

impl Facts {
    /// `None` when a constraint cannot be judged here. `runs_on` is a node that the group is known to fit.
    pub fn admits(&self, job: &Job, group: &Group, node: &Node, runs_on: Option<&str>) -> Option<bool> {
        let spec = job.spec.as_ref()?;
        let in_datacenter = spec.datacenters.iter().any(|pattern| {
            Regex::new(&format!("^{}$", regex_lite::escape(pattern).replace(r"\*", ".*")))
                .is_ok_and(|it| it.is_match(&node.datacenter))
        });
        let in_pool = ["", "all", &node.pool].contains(&&*spec.pool);
        let verdicts: Vec<_> =
            group.constraints.iter().map(|constraint| self.meets(job, constraint, node, runs_on)).collect();
        if !in_datacenter || !in_pool || verdicts.contains(&Some(false)) {
            return Some(false);
        }
        verdicts.iter().all(Option::is_some).then_some(true)
    }

    fn meets(&self, job: &Job, constraint: &Constraint, node: &Node, runs_on: Option<&str>) -> Option<bool> {
        let sides = |node: &str| {
            let attributes = self.attributes.get(node)?;
            Some(
                [&constraint.attribute, &constraint.value]
                    .map(|side| if side.starts_with("${") { attributes.get(side) } else { Some(side) }),
            )
        };
        let items = |list: &'_ str| list.split(',').map(|item| item.trim().to_owned()).collect::<Vec<_>>();
        Some(match (&*constraint.operator, sides(&node.id)?) {
            ("distinct_hosts", _) if constraint.value == "false" => true,
            ("distinct_hosts", _) => {
                !self.allocations.values().any(|it| it.job == job.key && it.node == node.id && !it.client.has_ended())
            }
            ("distinct_property", _) => return None,
            ("=" | "==" | "is", [left, right]) => left.is_some() && left == right,
            ("!=" | "not", [left, right]) => left != right,
            ("is_set", [left, _]) => left.is_some(),
            ("is_not_set", [left, _]) => left.is_none(),
            (_, [None, _] | [_, None]) => false,
            ("regexp", [Some(left), Some(right)]) => Regex::new(right).ok()?.is_match(left),
            ("set_contains" | "set_contains_all", [Some(left), Some(right)]) => {
                items(right).iter().all(|item| items(left).contains(item))
            }
            ("set_contains_any", [Some(left), Some(right)]) => {
                items(right).iter().any(|item| items(left).contains(item))
            }
            // Versions and orderings: the same values as on a node where it runs give the same answer.
            (_, here) => (sides(runs_on?)? == here).then_some(true)?,
        })
    }
}
