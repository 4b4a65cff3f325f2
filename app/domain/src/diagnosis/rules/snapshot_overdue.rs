//! `snapshot-overdue`: a disk is expected to get a volume snapshot regularly, and the next one has not come.

use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::Rule;
use crate::facts::Source;
use crate::state::VolumeReport;
use crate::text::{exact, span};

pub const RULE: Rule = Rule {
    code: Code::SnapshotOverdue,
    title: "A volume snapshot of {} is overdue",
    needs: &[Source::Volumes],
    caused_by: &[],
    impact: None,
    flags: &[],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .volumes
        .iter()
        .filter_map(|volume| finding(context, volume))
        .collect()
}

fn finding(context: &Context, volume: &VolumeReport) -> Option<Finding> {
    let (facts, clock) = (context.index.facts, context.index.clock);
    let spec = volume.spec();
    let schedule = facts
        .disks
        .snapshots
        .schedule(&spec.plugin, &spec.external_id)?;
    let snapshots = facts.snapshots_of(spec);
    // A snapshot takes a while to get ready, so it may be this late.
    let tolerance = schedule.every / 10;
    // A time in the future would keep the alarm off for as long as the provider's clock is wrong.
    let latest_credible = clock.now.saturating_add(tolerance).ok()?;
    let newest = snapshots
        .backups()
        .filter_map(|it| it.taken_at)
        .find(|at| *at <= latest_credible);
    let interval_start = schedule.since.max(newest.unwrap_or_default());
    let allowed = schedule.every + tolerance;
    if !clock.has_passed(interval_start, allowed) {
        return None;
    }
    let since = context.overdue(
        RULE.code,
        &volume.this,
        interval_start.saturating_add(allowed).ok(),
    )?;

    let summary = say!(
        "{} should get a volume snapshot every {}, and the next one has not come.",
        &volume.this,
        span(schedule.every)
    );
    let mut evidence = vec![match newest {
        Some(at) => Evidence::new(say!(
            "The newest one that is ready was taken at {}.",
            exact(at)
        ))
        .at(at),
        None => Evidence::new("No volume snapshot of it is known to be ready.".into())
            .at(snapshots.listed_at),
    }];
    if snapshots.items.first().is_some_and(|it| !it.snapshot.ready) {
        evidence.push(Evidence::new("The latest one is not ready.".into()).at(snapshots.listed_at));
    }
    if snapshots.reason.is_some() {
        let text = "One that someone else took may be missing here.";
        evidence.push(Evidence::new(text.into()).quoting(&volume.this, snapshots.reason.as_ref()));
    }
    let remedies = [
        Remedy::action("Take one now.", Action::SnapshotVolume, &volume.this),
        Remedy::advice(
            "Read the last run of the job that takes them, and this volume's recent actions.",
        ),
        Remedy::action(
            "If they are no longer wanted, take a last one that ends the expectation.",
            Action::SnapshotVolume,
            &volume.this,
        )
        .with_options([("every".into(), "0".into())].into()),
    ];
    Some(
        RULE.finding(Severity::Warning, &volume.this, since, summary)
            .evidence(evidence)
            .remedies(remedies),
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_a_tenth_late_and_after_the_grace_period() {
        let base = Scene::with_snapshots();
        let expected = Snapshots::default().expect("ext-db", 1_000, 9_000).clone();
        cases!(it = expected, base.having(&it).findings(Code::SnapshotOverdue);
            "none came": () => "warning db | snapshot-volume db",
            "nearly late": it.own("ext-db", "a", 1_159, true) => "",
            "late": it.own("ext-db", "a", 1_160, true) => "warning db | for 60 s",
            "someone else's counts": it.foreign("ext-db", "a", 5) => "",
            "another disk's does not": it.foreign("ext-web", "a", 5) => "warning db",
            "nor one that is not ready": it.foreign("ext-db", "a", 5).at_provider("a").ready = false => "warning db | not ready",
            "nor one that was deleted": it.own("ext-db", "a", 5, true).delete("a") => "warning db",
            "nor one from the future": it.foreign("ext-db", "a", -101) => "warning db",
            "a clock that is a little ahead": it.foreign("ext-db", "a", -100) => "",
            "the list fails": it.fail() => "warning db | provider-words",
            "its own needs no list": it.own("ext-db", "a", 5, false).is_unasked = true => "",
            "just begun": it.expect("ext-db", 1_000, 5) => "",
            "ended": it.schedules[0].every = jiff::SignedDuration::ZERO => "",
            "for another disk": it.schedules[0].disk = source("ext-old") => "",
        );
    }
}
