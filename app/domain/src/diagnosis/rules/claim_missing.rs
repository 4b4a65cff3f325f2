//! `claim-missing`: an allocation runs without a claim on a volume that its job asks for, or without its host volume.

use super::shared::requested_volumes;
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::rule::{Flag, Rule};
use crate::facts::Source;
use crate::state::{AllocationReport, Phase, VolumeReport};
use crate::text::Sentence;

pub const RULE: Rule = Rule {
    code: Code::ClaimMissing,
    title: "{} runs without its claim",
    needs: &[Source::Volumes, Source::Allocations, Source::Nodes],
    caused_by: &[],
    impact: None,
    flags: &[Flag::NeedsJobSpecs],
    check,
};

fn check(context: &Context) -> Vec<Finding> {
    let running = context
        .state
        .allocations
        .iter()
        .filter(|alloc| alloc.phase == Phase::Running);
    running
        .filter_map(|alloc| finding(context, alloc).or_else(|| without_host_volume(context, alloc)))
        .collect()
}

fn without_host_volume(context: &Context, alloc: &AllocationReport) -> Option<Finding> {
    let missing = context.index.missing_host_volumes(&alloc.facts);
    if missing.is_empty() {
        return None;
    }
    let since = context.overdue(RULE.code, &alloc.this, None)?;
    let text = "Allocation {} of {} runs on {}, which no longer has host volume {}. Its files may have been deleted.";
    let summary = say!(
        text,
        &alloc.this,
        &alloc.job,
        &alloc.node,
        Sentence::list(&missing)
    );
    let advice = "Copy what the task still has. Then put the volume back on that node before the allocation is replaced, \
                  because Nomad would start it on another node's volume of that name, or nowhere.";
    Some(
        RULE.finding(Severity::Critical, &alloc.this, since, summary)
            .related([&alloc.job, &alloc.node])
            .remedies([Remedy::advice(advice)]),
    )
}

fn finding(context: &Context, alloc: &AllocationReport) -> Option<Finding> {
    let mut unclaimed = requested_volumes(context, alloc);
    unclaimed.retain(|(volume, _)| volume.claims_known && volume.claim_of(&alloc.this).is_none());
    // A holder lets go of its claim a moment before it reports its end. So the claim is known to be gone only since Nomad
    // last wrote the volume. That write has an index and no time, and the first allocation placed after it gives a time.
    let written = unclaimed
        .iter()
        .map(|(volume, _)| volume.facts.modify_index)
        .min()?;
    let gone_by = context
        .index
        .first_placed_after(written)
        .unwrap_or(context.index.clock.now);
    let since = context.overdue(RULE.code, &alloc.this, Some(gone_by.max(alloc.since)))?;

    let writes = unclaimed.iter().any(|(_, request)| !request.read_only);
    let consequence = if writes {
        "It may be writing to the node's local disk, or to a volume that Nomad can give to another."
    } else {
        "It may be reading an empty folder."
    };
    let volumes: Vec<_> = unclaimed.iter().map(|(volume, _)| &volume.this).collect();
    let names = Sentence::list(volumes.clone());
    let text = "Allocation {} of {} runs on {} with no claim on {}. {}";
    let summary = say!(
        text,
        &alloc.this,
        &alloc.job,
        &alloc.node,
        names,
        consequence
    );
    let text = "Replace it, so that a new allocation claims and mounts the volume.";
    let replace = Remedy::action(text, Action::ReplaceAllocation, &alloc.this);
    Some(
        RULE.finding(Severity::critical_if(writes), &alloc.this, since, summary)
            .related([&alloc.job, &alloc.node])
            .related(volumes)
            .evidence(unclaimed.iter().map(|(volume, _)| holders_evidence(volume)))
            .remedies([replace]),
    )
}

fn holders_evidence(volume: &VolumeReport) -> Evidence {
    let holders = if volume.claims.is_empty() {
        "nothing".into()
    } else {
        Sentence::list(volume.claims.iter().map(|claim| claim.holder()))
    };
    let text = "Its job asks for {}, which is claimed by {}.";
    Evidence::new(say!(text, &volume.this, holders)).sourced_from([&volume.this])
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_is_raised_for_an_allocation_that_runs_without_its_claim() {
        cases!(s = Scene::usual().release("a2"), s.findings(Code::ClaimMissing);
            "just started": s.event("a2", "Started", 59) => "",
            "started": s.event("a2", "Started", 60)
                => "critical a2 | for 60 s | no claim on db | local disk | claimed by nothing | [replace-allocation a2]",
            "another has it": s.and_place("db", "n1") => "critical a2 | claimed by allocation a3",
            "a reader": s.read_in("db", AccessMode::MultiNodeReaderOnly) => "warning a2 | empty folder",
            "stopping": s.signal("a2", 5) => "",
            "unread claims": s.hide_claims("db") => "",
            "no volume": s.deregister("db") => "",
            "it has just let go": s.volume("db").modify_index = 99 => "",
            "and runs on": s.with(|s| s.volume("db").modify_index = 99).seen(60) => "critical a2 | for 60 s",
            "in an archive": s.gap(Scope::Archive) => "",
        );
    }

    #[test]
    fn it_is_raised_when_a_host_volume_is_deleted_under_its_task() {
        let outline = |s: &Scene| {
            format!(
                "{} {}",
                s.health(&job("pg")),
                s.findings(Code::ClaimMissing)
            )
        };
        cases!(s = Scene::with_host_volumes().seen(200).with(|s| s.node("n0").host_volumes.clear()), outline(&s);
            "just now": s.seen(59) => "degraded ",
            "for the grace period": s.seen(60) => "degraded critical a0 | no longer has host volume data",
            "it is back": s.seen(60).offer("n0", "data") => "healthy ",
            "the job has stopped": s.seen(60).stop_job("pg").exit("a0", 5) => "stopped ",
        );
    }
}
