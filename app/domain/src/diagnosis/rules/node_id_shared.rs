//! `node-id-shared`: the probes of several hosts report under one node ID, usually because a machine was cloned.

use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::{Host, Source};
use crate::names::Ref;
use crate::text::{Sentence, count};

pub const RULE: Rule = Rule {
    code: Code::NodeIdShared,
    title: "More than one host reports as {}",
    needs: &[Source::Nodes],
    caused_by: &[],
    impact: None,
    flags: &[],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    let hosts = context.index.facts.disks.hosts.values();
    hosts.filter_map(|host| finding(context, host)).collect()
}

fn finding(context: &Context, host: &Host) -> Option<Finding> {
    let mut hosts = vec![host];
    hosts.extend(host.fresh_twins(context.index.clock.now));
    if hosts.len() < 2 {
        return None;
    }
    let node = match context.index.node(&host.report.node) {
        Some(node) => node.to_ref(),
        None => Ref::node(&host.report.node, ""),
    };
    let since = context.overdue(RULE.code, &node, None)?;
    let text = "{} report as {}. Nomad may run its tasks on each, and none of them can show that a volume is unmounted.";
    let summary = say!(text, count(hosts.len(), "host"), &node);
    let evidence = hosts.iter().map(|host| {
        let name = Sentence::detail_of(&node, &host.report.machine.hostname);
        let text = "A probe reports from a host that calls itself {}.";
        Evidence::new(say!(text, name))
    });
    let advice = "A machine was probably cloned with Nomad's state folder. On the clone, stop Nomad and its tasks, delete \
                  that folder with its client-id and secret-id, and start Nomad and the probe again.";
    Some(
        RULE.finding(Severity::Warning, &node, since, summary)
            .evidence(evidence)
            .remedies([Remedy::advice(advice)]),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_while_two_hosts_report() {
        cases!(s = Scene::usual().probe("n0", 1), s.findings(Code::NodeIdShared);
            "one": () => "",
            "two": s.twin_host("n0", 30) => "warning n0 | 2 hosts report as n0 | calls itself clone | client-id",
            "the other has fallen silent": s.twin_host("n0", 31) => "",
        );
    }
}
