//! An old client leaves the namespace out of a staging path. A driver that finds a disk mounted there hands that one out.

use std::collections::BTreeMap;

use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::{Bug, Cluster};
use crate::state::{ClaimReport, NodeReport, VolumeReport};
use crate::text::Sentence;

type Held<'a> = (&'a VolumeReport, &'a ClaimReport);

pub fn check(context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    for node in context
        .state
        .nodes
        .iter()
        .filter(|node| node.volumes.len() > 1 && has_the_bug(context, node))
    {
        let mut by_path = BTreeMap::<_, Vec<Held>>::new();
        for (volume, claim) in context
            .state
            .claims_on(node)
            .filter(|(volume, _)| stages(context, node, volume))
        {
            let usage = (
                claim.mode.to_string(),
                volume.facts.access_mode.to_string(),
                &volume.facts.attachment_mode,
            );
            by_path
                .entry((&volume.plugin, &volume.this.id, usage))
                .or_default()
                .push((volume, claim));
        }
        for held in by_path.values() {
            let mut first = None;
            for own in held {
                let Some(other) = held
                    .iter()
                    .find(|(other, _)| !own.0.disk.volumes.contains(&other.this))
                else {
                    continue;
                };
                findings.push(finding(context, node, *own, *other).because(first.as_ref()));
                first = first.or(findings.last().cloned());
            }
        }
    }
    findings
}

/// It is the client's, which can be older than the servers.
fn has_the_bug(context: &Context, node: &NodeReport) -> bool {
    let servers = &context.index.facts.cluster;
    let own = context
        .index
        .node(&node.this)
        .map(|it| it.version.to_string())
        .filter(|version| !version.is_empty());
    Cluster {
        version: own.or(servers.version.clone()),
        ..Cluster::default()
    }
    .is_known_to_have(Bug::SharesStagingPaths)
}

fn stages(context: &Context, node: &NodeReport, volume: &VolumeReport) -> bool {
    let plugin = context
        .index
        .facts
        .plugins
        .get(&volume.spec().plugin)
        .and_then(|it| it.detail.as_ref());
    plugin
        .and_then(|it| it.nodes.get(&(&node.this).into()))
        .is_some_and(|it| it.driver.stages)
}

fn finding(context: &Context, node: &NodeReport, own: Held, other: Held) -> Finding {
    let (volume, namesake) = (&own.0.this, &other.0.this);
    let namespace = |it: &VolumeReport| Sentence::detail_of(&it.this, &it.spec().key.namespace);
    let summary = say!(
        "Volume {} of namespace {} and its namesake of namespace {} are different disks with one staging path on {}, so \
         one job can get the other's data. Nomad {} fixes that.",
        volume,
        namespace(own.0),
        namespace(other.0),
        &node.this,
        Bug::SharesStagingPaths.fixed_in()
    );
    let holders = [own, other]
        .map(|(volume, claim)| Evidence::new(volume.still_claimed_by(claim)).at(claim.since));
    let later = if (own.1.since, volume) > (other.1.since, namesake) {
        own.1
    } else {
        other.1
    };
    let stop = later.job.as_ref().map(|job| {
        let text = say!(
            "Stop {}, which came second. Then check what it has written, and on which disk.",
            job
        );
        Remedy::action(text, Action::StopJob, job)
    });
    let prevent = say!(
        "Upgrade the client on {} to Nomad {} or later. Until then, keep the two jobs on different nodes, or give one volume another ID.",
        &node.this,
        Bug::SharesStagingPaths.fixed_in()
    );
    let since = context.index.clock.since(
        Finding::id_of(Code::StagingPathShared, volume),
        Some(later.since),
    );
    Finding::new(
        Code::StagingPathShared,
        Severity::Critical,
        volume,
        since,
        summary,
    )
    .related([namesake, &node.this].into_iter().chain(&own.1.job))
    .evidence(holders)
    .remedies(stop.into_iter().chain([Remedy::advice(prevent)]))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_namesakes_on_one_node_of_an_old_nomad() {
        let mut both = Scene::usual();
        let mut namesake = both.volume("db").clone();
        (namesake.spec.key.namespace, namesake.spec.external_id) =
            ("covert-team".into(), "ext-other".into());
        namesake.claims = Some(vec![Claim {
            allocation: "covert3".into(),
            mode: ClaimMode::Write,
            orphaned: false,
        }]);
        both.facts
            .volumes
            .insert(namesake.spec.key.clone(), namesake.into());
        both.asker("covert", "db")
            .version("1.6.3")
            .fingerprint(Role::Node, "n0")
            .driver
            .stages = true;
        let place = |s: &mut Scene, node| s.and("covert", node).claims("db").truncate(1);
        cases!(s = both, s.findings(Code::StagingPathShared);
            "one node": place(&mut s, "n0")
                => "critical covert-team/db, critical db from staging-path-shared | of namespace default and its namesake of namespace covert-team \
                    | Nomad 1.8.0 fixes that | [stop-job",
            "two nodes": place(&mut s, "n1") => "",
            "a driver that does not stage": s.with(|s| place(s, "n0")).fingerprint(Role::Node, "n0").driver.stages = false => "",
            "a newer Nomad": s.with(|s| place(s, "n0")).version("1.8.0") => "",
            "only its servers are newer": s.with(|s| place(s, "n0")).version("1.8.0").node("n0").version = "1.7.7".into()
                => "critical covert-team/db, critical db from staging-path-shared",
        );
    }
}
