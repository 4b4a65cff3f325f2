//! What the walk does to the jobs on host volumes. These moves come between the others, from random
//! numbers of their own. Drains, lost nodes and collections reach the jobs through the other moves.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::actions::apply_plan;
use super::apply::apply;
use super::checks::check_writers;
use super::moves::{Move, ProxyFault, SplitMix64};
use super::state::Walk;

const CANCEL_AFTER: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug)]
enum DataMove {
    /// `nomad alloc stop`, after which the scheduler picks either host.
    StopAllocation,
    /// Stops the job, and submits it again.
    Resubmit,
    /// The rest are csiwatch's actions.
    Replace,
    Evaluate,
    DrainAndEnable,
    AcceptNewCopy,
    ReleaseStickyClaim,
}

/// After every fifth move or so, makes one more. `number` is that of the move before it.
pub fn take_turn(walk: &mut Walk, seed: u64, number: usize) -> Result<()> {
    use DataMove::*;
    let mut random = SplitMix64(seed << 32 | number as u64);
    if random.below(5) != 0 {
        return Ok(());
    }
    let keeper = random.below(walk.hosts.data.keepers.len());
    let step = random.pick(&[
        StopAllocation,
        Resubmit,
        Replace,
        Evaluate,
        DrainAndEnable,
        AcceptNewCopy,
        ReleaseStickyClaim,
    ]);
    walk.note(format!(
        "{step:?} of {}",
        walk.hosts.data.keepers[keeper].job.id
    ));
    make_move(walk, step, keeper)?;
    walk.settle()?;
    check_writers(walk)
}

fn make_move(walk: &mut Walk, step: DataMove, index: usize) -> Result<()> {
    let keeper = walk.hosts.data.keepers[index].clone();
    let job = &keeper.job.id;
    match step {
        DataMove::StopAllocation => {
            let path = format!("/v1/allocation/{}/stop", keeper.allocation);
            walk.lab.nomad.send("PUT", &path, &json!({}))?;
        }
        DataMove::Resubmit => {
            walk.lab.nomad.delete(&format!("/v1/job/{job}"))?;
            walk.settle()?;
            walk.lab.submit(&keeper.job)?;
        }
        DataMove::Replace => try_action(walk, "replace-allocation", &keeper.allocation)?,
        DataMove::Evaluate => try_action(walk, "evaluate-job", job)?,
        DataMove::DrainAndEnable => {
            let node = walk.hosts.get(keeper.last_host).id.clone();
            try_action(walk, "drain-node", &node)?;
            check_writers(walk)?;
            apply(walk, &Move::Enable(keeper.last_host))?;
        }
        // Under a fault, the walk could not tell which copy csiwatch has put on record.
        DataMove::AcceptNewCopy if walk.fault != ProxyFault::None => {}
        DataMove::AcceptNewCopy => accept_new_copy(walk, index)?,
        DataMove::ReleaseStickyClaim => try_action(walk, "release-sticky-claim", job)?,
    }
    Ok(())
}

/// Applies the action if csiwatch is up and allows it.
fn try_action(walk: &mut Walk, action: &str, id: &str) -> Result<()> {
    if walk.csiwatch_down_for.is_none() {
        let plan = walk.plan(action, id)?;
        if plan["allowed"] == true {
            apply_plan(walk, &plan, CANCEL_AFTER)?;
        }
    }
    Ok(())
}

/// If the job has left its data, a person's word must be enough to make its new host its home.
fn accept_new_copy(walk: &mut Walk, index: usize) -> Result<()> {
    let keeper = walk.hosts.data.keepers[index].clone();
    if walk.csiwatch_down_for.is_some() || !keeper.is_on_empty_copy() {
        return Ok(());
    }
    let plan = walk.plan("accept-new-copy", &keeper.job.id)?;
    let run = apply_plan(walk, &plan, CANCEL_AFTER)?;
    ensure!(
        run["state"] == "succeeded",
        "the new copy cannot be accepted: {run}"
    );
    walk.hosts.data.keepers[index].home = keeper.last_host;
    Ok(())
}

/// Once every host is back, each job must run again. This accepts the copy that it then has.
pub fn heal(walk: &mut Walk) -> Result<()> {
    for index in 0..walk.hosts.data.keepers.len() {
        let job = walk.hosts.data.keepers[index].job.id.clone();
        walk.lab.evaluate(&job)?;
        walk.settle()?;
        ensure!(walk.hosts.data.keepers[index].runs, "{job} does not start");
        check_writers(walk)?;
        accept_new_copy(walk, index)?;
    }
    Ok(())
}
