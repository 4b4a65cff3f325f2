//! `probe-silent`: a ready node has claims or host volumes in use, and its probe has stopped reporting or is refused.

use jiff::{SignedDuration, Timestamp};

use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::Source;
use crate::names::Ref;
use crate::state::NodeReport;
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::ProbeSilent,
    title: "The probe on {} is silent",
    needs: &[Source::Volumes, Source::Nodes],
    caused_by: &[],
    impact: None,
    flags: &[Flag::SparesData],
    check,
};

/// After a restart of the dashboard every probe's report is old. Within this time each probe has reported again.
const TIME_TO_REPORT: SignedDuration = SignedDuration::from_secs(10);

fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .nodes
        .iter()
        .filter(|node| node.probe.is_some() && context.index.node_is_ready(&node.this))
        .filter_map(|node| finding(context, node))
        .collect()
}

fn finding(context: &Context, node: &NodeReport) -> Option<Finding> {
    let probe = node.probe.as_ref()?;
    if probe.reporting || unchecked(context, node).is_empty() {
        return None;
    }
    let clock = context.index.clock;
    let since = context.overdue(RULE.code, &node.this, None)?;
    if !clock.is_first_look && !clock.has_passed(since, TIME_TO_REPORT) {
        return None;
    }
    if probe.wrong_version {
        Some(refused(context, node, since))
    } else {
        stopped(context, node, since)
    }
}

/// The node's volumes of either kind that matter to the cluster's health.
fn unchecked<'a>(context: &'a Context, node: &'a NodeReport) -> Vec<&'a Ref> {
    let mut volumes: Vec<_> = node.volumes.iter().collect();
    for volume in context.state.host_volumes_naming(&node.this) {
        if volume.counts_for_verdict() {
            volumes.push(&volume.this);
        }
    }
    volumes
}

fn refused(context: &Context, node: &NodeReport, since: Timestamp) -> Finding {
    let text = "The probe on {} is of another version than the dashboard, which refuses its reports. Nothing checks {} there.";
    let summary = say!(text, &node.this, Sentence::list(unchecked(context, node)));
    let host = by_hand::describe_host(context.state, &node.this);
    let text = "Put the dashboard's version of csiwatch on {}, and restart the probe.";
    RULE.finding(Severity::Warning, &node.this, since, summary)
        .remedies([Remedy::advice(say!(text, host))])
}

fn stopped(context: &Context, node: &NodeReport, since: Timestamp) -> Option<Finding> {
    let text = "The probe on {} has stopped reporting, so nothing checks {} there.";
    let summary = say!(text, &node.this, Sentence::list(unchecked(context, node)));
    let heard_at = context.index.hosts.get(&node.this)?.heard_at;
    let host = by_hand::describe_host(context.state, &node.this);
    let remedies = [
        Remedy::command(
            "See that its job runs there. Its log says why a report was refused.",
            "nomad job status -namespace '*' csiwatch-probe".into(),
        ),
        Remedy::command(
            say!("If it runs as a unit, read its log on {}.", host),
            "journalctl -u csiwatch-probe -n 20".into(),
        ),
    ];
    Some(
        RULE.finding(Severity::Warning, &node.this, since, summary)
            .evidence([Evidence::new("It was last heard.".into()).at(heard_at)])
            .remedies(remedies),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_a_ready_node_with_claims() {
        cases!(s = Scene::usual().probe("n0", 31).probe("n1", 31), s.findings(Code::ProbeSilent);
            "silent": () => "warning n0 | nothing checks db there | nomad job status -namespace '*' csiwatch-probe",
            "heard": s.report_again("n0", 30) => "",
            "the node is down": s.node_down("n0", 5) => "",
            "it never had one": s.facts.disks.hosts.clear() => "",
            "it is refused": (s.facts.disks.hosts.clear(), s.facts.disks.mismatched_probes.insert("n0".into()))
                => "warning n0 | of another version | restart the probe",
            "the dashboard was away": s.report_again("n0", 999).seen(999).seen(59) => "",
            "and is long back": s.report_again("n0", 999).seen(999).seen(60) => "warning n0",
        );
    }
}
