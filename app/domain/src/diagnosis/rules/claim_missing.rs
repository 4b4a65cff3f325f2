use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::state::{AllocationReport, Phase};
use crate::text::Sentence;

pub fn check(context: &Context) -> Vec<Finding> {
    let running = context
        .state
        .allocations
        .iter()
        .filter(|alloc| alloc.phase == Phase::Running);
    running
        .filter_map(|alloc| finding(context, alloc))
        .collect()
}

fn finding(context: &Context, alloc: &AllocationReport) -> Option<Finding> {
    let mut unclaimed = context.wants_of(alloc);
    unclaimed.retain(|(volume, _)| volume.claims_known && volume.claim_of(&alloc.this).is_none());
    // A holder lets go a moment before it reports its end. So the claim is known to be gone only since the volume's last
    // write, which has no time of its own: any allocation that was made after it gives one.
    let written = unclaimed
        .iter()
        .map(|(volume, _)| volume.facts.modify_index)
        .min()?;
    let gone_by = context
        .index
        .first_placed_after(written)
        .unwrap_or(context.index.clock.now);
    let since = context.overdue(
        Code::ClaimMissing,
        &alloc.this,
        Some(gone_by.max(alloc.since)),
    )?;
    let writes = unclaimed.iter().any(|(_, request)| !request.read_only);
    let volumes: Vec<_> = unclaimed.iter().map(|(volume, _)| &volume.this).collect();
    let summary = say!(
        "Allocation {} of {} runs on {} with no claim on {}. {}",
        &alloc.this,
        &alloc.job,
        &alloc.node,
        Sentence::list(volumes.clone()),
        if writes {
            "It may be writing to the node's local disk, or to a volume that Nomad can give to another."
        } else {
            "It may be reading an empty folder."
        },
    );
    let evidence = unclaimed.iter().map(|(volume, _)| {
        let holders = if volume.claims.is_empty() {
            "nothing".into()
        } else {
            Sentence::list(volume.claims.iter().map(|it| it.holder()))
        };
        Evidence::new(say!(
            "Its job asks for {}, which is claimed by {}.",
            &volume.this,
            holders
        ))
        .drawn_from([&volume.this])
    });
    let replace = Remedy::action(
        "Replace it, so that a new allocation claims and mounts the volume.",
        Action::ReplaceAllocation,
        &alloc.this,
    );
    let finding = Finding::new(
        Code::ClaimMissing,
        Severity::critical_if(writes),
        &alloc.this,
        since,
        summary,
    );
    Some(
        finding
            .related([&alloc.job, &alloc.node])
            .related(volumes)
            .evidence(evidence)
            .remedies([replace]),
    )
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
            "another has it": s.and("db", "n1") => "critical a2 | claimed by allocation a3",
            "a reader": s.read_in("db", AccessMode::MultiNodeReaderOnly) => "warning a2 | empty folder",
            "stopping": s.signal("a2", 5) => "",
            "unread claims": s.hide_claims("db") => "",
            "no volume": s.deregister("db") => "",
            "it has just let go": s.volume("db").modify_index = 99 => "",
            "and runs on": s.with(|s| s.volume("db").modify_index = 99).seen(60) => "critical a2 | for 60 s",
            "in an archive": s.gap(Scope::Archive) => "",
        );
    }
}
