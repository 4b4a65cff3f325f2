use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::Host;
use crate::names::Ref;
use crate::text::{Sentence, count};

pub fn check(context: &Context) -> Vec<Finding> {
    context
        .index
        .facts
        .disks
        .hosts
        .values()
        .filter_map(|host| finding(context, host))
        .collect()
}

fn finding(context: &Context, host: &Host) -> Option<Finding> {
    host.fresh_twins(context.index.clock.now).next()?;
    let node = &context
        .index
        .node(&host.report.node)
        .map_or_else(|| Ref::node(&host.report.node, ""), |it| it.to_ref());
    let since = context.overdue(Code::NodeIdShared, node, None)?;
    let hosts: Vec<_> = [host]
        .into_iter()
        .chain(host.fresh_twins(context.index.clock.now))
        .collect();
    let summary = say!(
        "{} report as {}. Nomad may run its tasks on each, and none of them can show that a volume is unmounted.",
        count(hosts.len(), "host"),
        node
    );
    let evidence = hosts.iter().map(|it| {
        let name = Sentence::detail_of(node, &it.report.machine.hostname);
        Evidence::new(say!(
            "A probe reports from a host that calls itself {}.",
            name
        ))
    });
    let remedy = "A machine was probably cloned with Nomad's state folder. On the clone, stop Nomad and its tasks, delete \
                  that folder with its client-id and secret-id, and start Nomad and the probe again.";
    Some(
        Finding::new(Code::NodeIdShared, Severity::Warning, node, since, summary)
            .evidence(evidence)
            .remedies([Remedy::advice(remedy)]),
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
