//! `writer-in-doubt`: nobody saw a disk's writer stop, and no claim keeps Nomad from giving the disk to another.

use super::shared::{node_down_cause, start_stopped_jobs, stop_waiting_jobs};
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::Source;
use crate::state::{DiskUser, VolumeReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::WriterInDoubt,
    title: "{} may still have its former writer",
    needs: &[Source::Volumes, Source::Allocations, Source::Nodes],
    caused_by: &[Code::NodeDown],
    impact: None,
    flags: &[],
    check,
};

/// A disk that already has a second writer is left to `two-writers-possible`.
fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .volumes
        .iter()
        .filter(|volume| volume.disk.one_writer && !volume.disk.is_contested())
        .filter_map(|volume| finding(context, volume))
        .collect()
}

fn finding(context: &Context, volume: &VolumeReport) -> Option<Finding> {
    let mut doubts: Vec<_> = volume.disk.overdue_doubts(context.index.clock).collect();
    doubts.retain(|doubt| !has_its_own_finding(doubt, volume));
    let since = doubts.iter().map(|doubt| doubt.since).min()?;
    let summary = say!(
        "Nobody saw {} stop, and nothing keeps Nomad from giving {} to a second writer.",
        Sentence::list(doubts.iter().map(|doubt| doubt.describe())),
        &volume.this
    );
    let evidence = doubts.iter().map(|doubt| {
        let text = "It had the disk as {}, and nothing has detached it.";
        Evidence::new(say!(text, Sentence::list(&doubt.volume)))
            .at(doubt.since)
            .about(doubt.parties())
    });
    let hosts = doubts
        .iter()
        .filter_map(|doubt| doubt.identity())
        .map(|tenant| tenant.host());
    let text = "Make sure that {} is off, or that the task there is gone, and say so.";
    let text = say!(text, Sentence::list(hosts));
    let confirm = Remedy::action(text, Action::ConfirmStopped, &volume.this);
    let cause = doubts
        .iter()
        .find_map(|doubt| node_down_cause(context, &doubt.node));
    Some(
        RULE.finding(Severity::Warning, &volume.this, since, summary)
            .because(cause)
            .evidence(evidence)
            .remedies(stop_waiting_jobs(context, &volume.disk))
            .remedies([confirm])
            .remedies(start_stopped_jobs(context, &volume.disk)),
    )
}

/// Other rules report a writer that still has a claim on this volume, and one that is only a mount of it.
fn has_its_own_finding(doubt: &DiskUser, volume: &VolumeReport) -> bool {
    doubt.volume.as_ref() == Some(&volume.this)
        && (doubt.claim.is_some() || doubt.is_only_a_mount())
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_once_a_doubt_without_a_claim_has_outlasted_the_grace() {
        let outline = |s: &Scene| {
            format!(
                "{} {}",
                s.health(&volume("db")),
                s.findings(Code::WriterInDoubt)
            )
        };
        cases!(s = Scene::usual().seen(200), outline(&s);
            "just purged": s.collect("a2").purge("db").release("a2").seen(59) => "healthy ",
            "purged": s.collect("a2").purge("db").release("a2").seen(60)
                => "degraded warning db | for 60 s | allocation a2 of db on n0 | [confirm-stopped db]",
            "lost": s.crash("n0", 99).release("a2") => "degraded warning db from node-down | [stop-job db]",
            "and its job is stopped": s.crash("n0", 99).release("a2").stop_job("db").spec("db").version = 4
                => "degraded warning db from node-down | [nomad job revert -namespace default db 3]",
            "it still has its claim": s.crash("n0", 99) => "down ",
            "which is on another ID": s.crash("n0", 99).twin("twin") => "down warning twin from node-down",
            "many may write": s.share("db").seen(199).crash("n0", 99).release("a2") => "healthy ",
            "vouched for": s.crash("n0", 99).release("a2").vouch("a2", 5) => "healthy ",
            "a second has started": s.crash("n0", 99).release("a2").and_place("db", "n1") => "down ",
        );
    }

    #[test]
    fn whoever_cannot_see_the_check_of_the_host_is_not_told_to_start_the_job() {
        let mut scene = Scene::usual();
        scene.node("n0").address = Some("10.0.0.7".into());
        scene.seen(200).crash("n0", 99).release("a2").stop_job("db");
        scene.spec("db").version = 4;
        let commands = |nodes: bool| {
            let view = scene.view(&Access::Only(Rights {
                volumes: ["default".into()].into(),
                jobs: ["default".into()].into(),
                nodes,
                ..Rights::default()
            }));
            let finding = view.findings.get("writer-in-doubt:default:db").unwrap();
            joined(finding.remedies.iter().flat_map(|it| &it.command))
        };
        assert_eq!(commands(true), "nomad job revert -namespace default db 3");
        assert_eq!(commands(false), "");
    }
}
