use jiff::SignedDuration;

use crate::code::{Code, Severity};
use crate::diagnosis::by_hand;
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::state::NodeReport;
use crate::text::Sentence;

/// After a restart of the dashboard every report is old, until each probe has had its turn.
const TURN: SignedDuration = SignedDuration::from_secs(10);

pub fn check(context: &Context) -> Vec<Finding> {
    let is_silent = |node: &&NodeReport| node.probe.as_ref().is_some_and(|probe| !probe.reporting);
    let holding = context
        .state
        .nodes
        .iter()
        .filter(|node| !node.volumes.is_empty() && context.index.node_is_ready(&node.this));
    holding
        .filter(is_silent)
        .filter_map(|node| finding(context, node))
        .collect()
}

fn finding(context: &Context, node: &NodeReport) -> Option<Finding> {
    let clock = context.index.clock;
    let since = context
        .overdue(Code::ProbeSilent, &node.this, None)
        .filter(|at| clock.is_first_look || clock.has_passed(*at, TURN))?;
    if node.probe.as_ref()?.wrong_version {
        let summary = say!(
            "The probe on {} is of another version than the dashboard, which refuses its reports. Nothing checks {} there.",
            &node.this,
            Sentence::list(&node.volumes)
        );
        let host = by_hand::host(context.state, &node.this);
        let upgrade = Remedy::advice(say!(
            "Put the dashboard's version of csiwatch on {}, and restart the probe.",
            host
        ));
        return Some(
            Finding::new(
                Code::ProbeSilent,
                Severity::Warning,
                &node.this,
                since,
                summary,
            )
            .remedies([upgrade]),
        );
    }
    let summary = say!(
        "The probe on {} has stopped reporting, so nothing checks {} there.",
        &node.this,
        Sentence::list(&node.volumes)
    );
    let last = Evidence::new("It was last heard.".into()).at(context
        .index
        .hosts
        .get(&node.this)?
        .heard_at);
    let unit = say!(
        "If it runs as a unit, read its log on {}.",
        by_hand::host(context.state, &node.this)
    );
    let remedies = [
        Remedy::command(
            "See that its job runs there. Its log says why a report was refused.",
            "nomad job status -namespace '*' csiwatch-probe".into(),
        ),
        Remedy::command(unit, "journalctl -u csiwatch-probe -n 20".into()),
    ];
    Some(
        Finding::new(
            Code::ProbeSilent,
            Severity::Warning,
            &node.this,
            since,
            summary,
        )
        .evidence([last])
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
            "heard": s.heard("n0", 30) => "",
            "the node is down": s.node_down("n0", 5) => "",
            "it never had one": s.facts.disks.hosts.clear() => "",
            "it is refused": (s.facts.disks.hosts.clear(), s.facts.disks.mismatched_probes.insert("n0".into()))
                => "warning n0 | of another version | restart the probe",
            "the dashboard was away": s.heard("n0", 999).seen(999).seen(59) => "",
            "and is long back": s.heard("n0", 999).seen(999).seen(60) => "warning n0",
        );
    }
}
