//! `staging-path-shared`: two disks with the same volume ID in different namespaces share a staging path on one node.
//!
//! An old Nomad client leaves the namespace out of the staging path. A driver that finds a disk already mounted there hands
//! that disk to the second job too.

use std::collections::BTreeMap;

use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::{Bug, Cluster};
use crate::state::{ClaimReport, NodeReport, VolumeReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::StagingPathShared,
    title: "{} can get the data of its namesake",
    needs: Rule::STORAGE_FACTS,
    caused_by: &[Code::StagingPathShared],
    impact: None,
    flags: &[],
    check,
};

type VolumeClaim<'a> = (&'a VolumeReport, &'a ClaimReport);

fn check(context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    for node in context.state.nodes.iter() {
        if node.volumes.len() > 1 && has_the_bug(context, node) {
            for claims in claims_by_staging_path(context, node) {
                findings.extend(findings_of_path(context, node, &claims));
            }
        }
    }
    findings
}

/// The bug is in the Nomad client, which can be older than the servers. Their version counts only if the client's is unknown.
fn has_the_bug(context: &Context, node: &NodeReport) -> bool {
    let version = match context.index.node(&node.this) {
        Some(client) if !client.version.is_empty() => Some(client.version.to_string()),
        _ => context.index.facts.cluster.version.clone(),
    };
    let nomad = Cluster {
        version,
        ..Cluster::default()
    };
    nomad.is_known_to_have(Bug::SharesStagingPaths)
}

/// Groups the node's claims by the parts that such a client builds a staging path from.
fn claims_by_staging_path<'a>(
    context: &Context<'a>,
    node: &'a NodeReport,
) -> Vec<Vec<VolumeClaim<'a>>> {
    let mut by_path = BTreeMap::<_, Vec<_>>::new();
    for (volume, claim) in context.state.claims_on(node) {
        if driver_stages(context, node, volume) {
            let usage = (
                claim.mode.to_string(),
                volume.facts.access_mode.to_string(),
                &volume.facts.attachment_mode,
            );
            let path = (&volume.plugin, &volume.this.id, usage);
            by_path.entry(path).or_default().push((volume, claim));
        }
    }
    by_path.into_values().collect()
}

fn driver_stages(context: &Context, node: &NodeReport, volume: &VolumeReport) -> bool {
    let Some(detail) = context.plugin_detail(&volume.plugin) else {
        return false;
    };
    detail
        .nodes
        .get(&(&node.this).into())
        .is_some_and(|it| it.driver.stages)
}

/// Each volume gets a finding, so that its page shows it. The others follow from the first, so that they read as one problem.
fn findings_of_path(context: &Context, node: &NodeReport, claims: &[VolumeClaim]) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for &(volume, claim) in claims {
        let Some(&other) = claims
            .iter()
            .find(|(other, _)| !volume.disk.volumes.contains(&other.this))
        else {
            continue;
        };
        // A volume can have several claims on the node, and its finding must not become its own cause.
        let first = findings.first().filter(|it| it.subject != volume.this);
        findings.push(finding(context, node, (volume, claim), other).because(first));
    }
    findings
}

fn finding(context: &Context, node: &NodeReport, own: VolumeClaim, other: VolumeClaim) -> Finding {
    let (volume, claim) = own;
    let (namesake, other_claim) = other;
    let fixed_in = Bug::SharesStagingPaths.fixed_in();
    let namespace = |it: &VolumeReport| Sentence::detail_of(&it.this, &it.spec().key.namespace);
    let summary = say!(
        "Volume {} of namespace {} and its namesake of namespace {} are different disks with one staging path on {}, so \
         one job can get the other's data. Nomad {} fixes that.",
        &volume.this,
        namespace(volume),
        namespace(namesake),
        &node.this,
        &fixed_in
    );
    let evidence = [own, other]
        .map(|(volume, claim)| Evidence::new(volume.still_claimed_by(claim)).at(claim.since));

    let came_second = (claim.since, &volume.this) > (other_claim.since, &namesake.this);
    let later = if came_second { claim } else { other_claim };
    let mut remedies = Vec::new();
    if let Some(job) = &later.job {
        let text = "Stop {}, which came second. Then check what it has written, and on which disk.";
        remedies.push(Remedy::action(say!(text, job), Action::StopJob, job));
    }
    let text = "Upgrade the client on {} to Nomad {} or later. Until then, keep the two jobs on different nodes, or give one volume another ID.";
    remedies.push(Remedy::advice(say!(text, &node.this, fixed_in)));

    let since = context.since(RULE.code, &volume.this, Some(later.since));
    RULE.finding(Severity::Critical, &volume.this, since, summary)
        .related([&namesake.this, &node.this])
        .related(&claim.job)
        .evidence(evidence)
        .remedies(remedies)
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
        both.job_asking_for("covert", "db")
            .version("1.6.3")
            .fingerprint(Role::Node, "n0")
            .driver
            .stages = true;
        let place = |s: &mut Scene, node| s.and_place("covert", node).claims("db").truncate(1);
        let move_last_claim = |s: &mut Scene| {
            let claim = s.claims("db").pop().unwrap();
            let namesake = s.facts.volumes.get_mut(&Key::new("covert-team", "db"));
            let namesake = std::sync::Arc::make_mut(namesake.unwrap());
            namesake.claims.as_mut().unwrap().push(claim);
        };
        cases!(s = both, s.findings(Code::StagingPathShared);
            "one node": place(&mut s, "n0")
                => "critical covert-team/db, critical db from staging-path-shared | of namespace default and its namesake of namespace covert-team \
                    | Nomad 1.8.0 fixes that | [stop-job",
            "the first volume has two claims there": s.with(|s| place(s, "n0")).and_place("covert", "n0").with(move_last_claim)
                => "critical covert-team/db, critical db from staging-path-shared",
            "two nodes": place(&mut s, "n1") => "",
            "a driver that does not stage": s.with(|s| place(s, "n0")).fingerprint(Role::Node, "n0").driver.stages = false => "",
            "a newer Nomad": s.with(|s| place(s, "n0")).version("1.8.0") => "",
            "only its servers are newer": s.with(|s| place(s, "n0")).version("1.8.0").node("n0").version = "1.7.7".into()
                => "critical covert-team/db, critical db from staging-path-shared",
        );
    }
}
