use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::state::VolumeReport;
use crate::text::Sentence;

pub fn check(context: &Context) -> Vec<Finding> {
    let exposed = context
        .state
        .volumes
        .iter()
        .filter(|it| it.disk.one_writer && !it.disk.is_contested());
    exposed
        .filter_map(|volume| finding(context, volume))
        .collect()
}

fn finding(context: &Context, volume: &VolumeReport) -> Option<Finding> {
    let mut doubts: Vec<_> = volume.disk.overdue_doubts(context.index.clock).collect();
    // A claim or a mount of this volume has a finding of its own.
    doubts.retain(|it| {
        it.volume.as_ref() != Some(&volume.this) || it.claim.is_none() && !it.is_only_a_mount()
    });
    let since = doubts.iter().map(|doubt| doubt.since).min()?;
    let summary = say!(
        "Nobody saw {} stop, and nothing keeps Nomad from giving {} to a second writer.",
        Sentence::list(doubts.iter().map(|doubt| doubt.describe())),
        &volume.this
    );
    let evidence = doubts.iter().map(|doubt| {
        let text = say!(
            "It had the disk as {}, and nothing has detached it.",
            Sentence::list(&doubt.volume)
        );
        Evidence::new(text).at(doubt.since).about(doubt.parties())
    });
    let hosts = Sentence::list(
        doubts
            .iter()
            .flat_map(|doubt| doubt.tenant())
            .map(|tenant| tenant.host()),
    );
    let text = say!(
        "Make sure that {} is off, or that the task there is gone, and say so.",
        hosts
    );
    let finding = Finding::new(
        Code::WriterInDoubt,
        Severity::Warning,
        &volume.this,
        since,
        summary,
    )
    .because(doubts.iter().find_map(|doubt| context.why_out(&doubt.node)))
    .evidence(evidence)
    .remedies(context.hold_back(&volume.disk))
    .remedies([Remedy::action(text, Action::ConfirmStopped, &volume.this)])
    .remedies(context.start_again(&volume.disk));
    Some(finding)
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
            "a second has started": s.crash("n0", 99).release("a2").and("db", "n1") => "down ",
        );
    }
}
