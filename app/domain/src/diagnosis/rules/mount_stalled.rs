use jiff::{SignedDuration, Timestamp};

use super::shared::Clues;
use super::shared::Wait;
use crate::action::Action;
use crate::code::{Code, Severity};
use crate::diagnosis::context::Context;
use crate::diagnosis::finding::{Evidence, Finding, Remedy};
use crate::facts::Role;
use crate::state::{AllocationReport, Phase, PluginReport, VolumeReport};

/// A client that was refused a claim asks again up to this much later.
const BACKOFF: SignedDuration = SignedDuration::from_secs(60);

pub fn check(context: &Context) -> Vec<Finding> {
    context
        .state
        .allocations
        .iter()
        .filter_map(|alloc| finding(context, alloc))
        .collect()
}

fn finding(context: &Context, alloc: &AllocationReport) -> Option<Finding> {
    let (volume, wait) = context
        .wait_of(alloc)
        .filter(|(_, wait)| !matches!(wait, Wait::Behind(_)))?;
    let plugin = context.plugin_of(volume)?;
    let has_claim = matches!(wait, Wait::ToMount);
    let since = overdue(context, alloc, has_claim)?;
    let cause = context
        .why_down(plugin)
        .or(context.why_unserved(plugin, &alloc.node));
    let (stage, evidence, looks) = if has_claim {
        in_plugin(context, alloc, volume, plugin)
    } else {
        in_client(alloc)
    };
    let summary = say!(
        "Job {} waits for {}: allocation {} on {} {}.",
        &alloc.job,
        &volume.this,
        &alloc.this,
        &alloc.node,
        stage
    );
    let Clues {
        evidence: clues,
        cures,
        ..
    } = if cause.is_none() {
        context.clues(alloc, &[volume], context.index.clock.now)
    } else {
        Default::default()
    };
    let replace = Remedy::action(
        "If it stays pending once the cause is fixed, replace it.",
        Action::ReplaceAllocation,
        &alloc.this,
    );
    let job = context.state.jobs.get(&alloc.job)?;
    let finding = Finding::new(
        Code::MountStalled,
        Severity::critical_if(job.running == 0),
        &alloc.this,
        since,
        summary,
    );
    let finding = Finding {
        trouble_id: Finding::id_of(Code::MountStalled, &alloc.job),
        ..finding
    };
    Some(
        finding
            .related([&alloc.job, &alloc.node, &volume.this])
            .because(cause)
            .evidence(
                [evidence.at(alloc.facts.created_at)]
                    .into_iter()
                    .chain(clues),
            )
            .remedies(cause.into_iter().flat_map(|it| it.remedies.to_vec()))
            .remedies(cures.into_iter().chain(looks).chain([replace])),
    )
}

/// Each stage is timed by itself, because the wait before it may have been right.
fn overdue(context: &Context, alloc: &AllocationReport, has_claim: bool) -> Option<Timestamp> {
    let (index, created_at) = (context.index, alloc.facts.created_at);
    let before = index.attempts(&alloc.facts).nth(1);
    // A client starts nothing while the allocation that it replaces is stopping.
    if before
        .and_then(|it| context.state.allocations.get(&it.to_ref()))
        .is_some_and(|it| matches!(it.phase, Phase::Stopping | Phase::Stuck))
    {
        return None;
    }
    let free_at = before
        .and_then(|it| index.ended_at(it))
        .map_or(created_at, |ended| ended.max(created_at));
    let state = format!(
        "{}/{has_claim}",
        Finding::id_of(Code::MountStalled, &alloc.this)
    );
    let since = index
        .clock
        .since(state, index.clock.is_first_look.then_some(free_at));
    let was_refused = !has_claim && since.duration_since(created_at) > SignedDuration::from_secs(5);
    let allowed = index.clock.grace.saturating_add(if was_refused {
        BACKOFF
    } else {
        SignedDuration::ZERO
    });
    index.clock.has_passed(since, allowed).then_some(since)
}

type Stage = (&'static str, Evidence, Vec<Remedy>);

fn in_client(alloc: &AllocationReport) -> Stage {
    let evidence = Evidence::new("It was placed, and no other claim is in its way.".into());
    let log = Remedy::command(
        say!(
            "On {}, read the Nomad client's log for the CSI hook.",
            &alloc.node
        ),
        "journalctl -u nomad -n 200 | grep -i csi".into(),
    );
    (
        "is placed, and its client has not claimed the volume",
        evidence,
        vec![log],
    )
}

fn in_plugin(
    context: &Context,
    alloc: &AllocationReport,
    volume: &VolumeReport,
    plugin: &PluginReport,
) -> Stage {
    let attaches = plugin.detaches != Some(false);
    let mut looks = if attaches {
        context.logs_of(plugin, Role::Controller, &alloc.node)
    } else {
        Vec::new()
    };
    let elsewhere = say!(
        "Ask your storage provider whether the disk of {} is attached to another host. Detach it only once that host has stopped using it.",
        &volume.this
    );
    looks.extend(attaches.then(|| Remedy::advice(elsewhere)));
    looks.extend(context.logs_of(plugin, Role::Node, &alloc.node));
    let (stage, why) = match attaches {
        true => (
            "holds its claim, and is stuck in the attach or the mount",
            "Nomad retries a refused attach for a day, and reports nothing meanwhile.",
        ),
        false => (
            "holds its claim, and is stuck in the mount",
            "No controller attaches this disk, so the node plugin has not answered.",
        ),
    };
    (
        stage,
        Evidence::new(say!("No task of it has started. {}", why)),
        looks,
    )
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn it_says_how_far_a_pending_allocation_has_got() {
        cases!(s = Scene::with_controller().wait("a2", 60), s.findings(Code::MountStalled);
            "just placed": s.wait("a2", 59) => "",
            "claimed": () => "critical a2 | for 60 s | waits for db | stuck in the attach or the mount | controller, a3. [nomad alloc logs \
                | attached to another host | node plugin, a0 | [replace-allocation a2]",
            "nothing attaches": s.fingerprint(Role::Controller, "n1").attaches = Some(false) => "critical a2 | stuck in the mount | !controller, a3 | !another host",
            "unclaimed": s.release("a2") => "critical a2 | has not claimed the volume | journalctl | !alloc logs",
            "behind a claim": s.release("a2").and("db", "n1") => "",
            "beside one": s.share("db").and("db", "n1") => "warning a2",
            "mounted": s.node_event("n0", NodeEventKind::Mount, "db", 60) => "",
            "for an earlier one": s.node_event("n0", NodeEventKind::Mount, "db", 61) => "critical a2",
            "not mounted": s.node_event("n0", NodeEventKind::Mount, "db: busy", 9).node_event("n0", NodeEventKind::Mount, "web", 9).unmount("n0", "db", 9)
                => "critical a2",
            "pulling its image": s.event("a2", "Task Setup", 50) => "",
            "unread claims": s.release("a2").hide_claims("db") => "",
            "no controller": s.fail("a3", 99) => "critical a2 from controller-down | place controller again",
        );
    }

    #[test]
    fn a_wait_that_was_right_does_not_count() {
        let mut update = Scene::usual();
        update
            .signal("a2", 200)
            .replace("a2", "n1")
            .release("a3")
            .wait("a3", 200);
        let claim = |s: &mut Scene| {
            s.claims("db").push(Claim {
                allocation: "a3".into(),
                mode: ClaimMode::Write,
                orphaned: false,
            })
        };
        cases!(s = update, s.findings(Code::MountStalled);
            "the old one is stopping": s.release("a2") => "",
            "it backs off": s.exit("a2", 119) => "",
            "for too long": s.exit("a2", 120) => "critical a3 | for 120 s",
            "it has just claimed": s.exit("a2", 150).seen(100).with(claim).seen(59) => "",
            "claimed": s.exit("a2", 150).seen(100).with(claim).seen(60) => "critical a3 | for 60 s",
        );
    }
}
