//! Setting and lifting mutes, of a finding or for planned work. Neither sends anything to Nomad, and
//! both are in the audit log like any action.

use domain::diagnosis::{Finding, mutes};
use domain::plans::Run;
use domain::{LONGEST_MUTE, Maintenance, Memory, Ref, View, WriteRight};
use jiff::{SignedDuration, Timestamp};

use super::actor::Actor;
use super::backend::{Backend, Live};
use super::planning::new_run_id;
use super::refusal::Refusal;
use super::signature::Signature;
use crate::clock;
use crate::store;

const LONGEST_NOTICE: SignedDuration = SignedDuration::from_hours(366 * 24);

pub async fn mute(
    backend: &Backend,
    view: &View,
    id: &str,
    signature: Signature,
    duration: SignedDuration,
    actor: &Actor,
) -> Result<Run, Refusal> {
    let reason = require_reason(&signature)?;
    check_length(duration)?;
    let live = backend.for_mutes()?;
    let finding = view.findings.get(id);
    require_known_effects(live, view, finding)?;
    let finding = finding.ok_or(Refusal::NoSuchFinding)?;
    let report = live.watcher.publisher.latest().report;
    actor
        .require(&WriteRight::to_mute(&finding.subject), "Muting")
        .await?;

    let by = signature.with_actor(actor);
    let until = clock::now() + duration;
    let mute = mutes::new_mute(&report.findings, finding, reason, by, until);
    let run = Run::of_mute(new_run_id(), &mute, clock::now());
    let set = |memory: &mut Memory| {
        memory.mutes.insert(finding.trouble_id.to_string(), mute);
    };
    log_and_change(backend, run, view, actor, set).await
}

/// Sets a mute in advance, for work on `subject` from `start` to `until`.
pub async fn plan_work(
    backend: &Backend,
    view: &View,
    subject: Ref,
    (start, until): (Timestamp, Timestamp),
    signature: Signature,
    actor: &Actor,
) -> Result<Run, Refusal> {
    let reason = require_reason(&signature)?;
    let now = clock::now();
    if until <= now.max(start) {
        return Err(Refusal::Invalid(
            "The end must be in the future, and after the start.".into(),
        ));
    }
    if start.duration_since(now) > LONGEST_NOTICE {
        return Err(Refusal::Invalid("The start must be within a year.".into()));
    }
    check_length(until.duration_since(start))?;
    backend.for_mutes()?;
    actor
        .require(&WriteRight::to_plan_work(&subject), "Planning maintenance")
        .await?;

    let work = Maintenance {
        id: new_run_id(),
        subject,
        start,
        until,
        reason,
        by: signature.with_actor(actor),
        foretold: None,
    };
    let run = Run::of_maintenance(&work, now);
    let set = |memory: &mut Memory| {
        memory.maintenance.insert(work.id.clone(), work);
    };
    log_and_change(backend, run, view, actor, set).await
}

fn require_reason(signature: &Signature) -> Result<String, Refusal> {
    signature
        .reason
        .clone()
        .ok_or(Refusal::Invalid("A mute needs a reason.".into()))
}

fn check_length(length: SignedDuration) -> Result<(), Refusal> {
    if length.as_secs() < 1 || length > LONGEST_MUTE {
        return Err(Refusal::Invalid("A mute lasts between 1s and 30d.".into()));
    }
    Ok(())
}

pub async fn unmute(
    backend: &Backend,
    view: &View,
    id: &str,
    actor: &Actor,
) -> Result<Run, Refusal> {
    let live = backend.for_mutes()?;
    let memory = live.watcher.publisher.memory();
    if let Some(work) = memory.maintenance.get(id)
        && view.access().reads(&work.subject)
    {
        return lift_maintenance(backend, view, work, actor).await;
    }
    let finding = view.findings.get(id);
    require_known_effects(live, view, finding)?;
    let mut visible = domain::view::visible_mutes(view, &memory);
    let (trouble_id, mute) = match finding {
        Some(finding) => {
            let why = "That finding has no mute of its own. Its cause may have one, or maintenance may cover it.";
            let own = visible.find(|(trouble_id, _)| **trouble_id == finding.trouble_id);
            own.ok_or(Refusal::Invalid(why.into()))?
        }
        // The finding has cleared, and its mute still has the ID that it was made with.
        None => {
            let own = visible.find(|(_, mute)| mute.muted.finding == id);
            own.ok_or(Refusal::NoSuchFinding)?
        }
    };
    actor
        .require(&WriteRight::to_mute(&mute.subject), "Muting")
        .await?;
    let run = Run::of_unmute(new_run_id(), mute, actor.name.clone(), clock::now());
    let lift = |memory: &mut Memory| {
        memory.mutes.remove(trouble_id);
    };
    log_and_change(backend, run, view, actor, lift).await
}

async fn lift_maintenance(
    backend: &Backend,
    view: &View,
    work: &Maintenance,
    actor: &Actor,
) -> Result<Run, Refusal> {
    actor
        .require(
            &WriteRight::to_plan_work(&work.subject),
            "Ending maintenance",
        )
        .await?;
    let run = Run::of_lifted_maintenance(new_run_id(), work, actor.name.clone(), clock::now());
    let lift = |memory: &mut Memory| {
        memory.maintenance.remove(&work.id);
    };
    log_and_change(backend, run, view, actor, lift).await
}

/// A mute covers the finding's effects too, so csiwatch must know all of them, and the actor must
/// be allowed to see them.
fn require_known_effects(
    live: Live,
    view: &View,
    finding: Option<&Finding>,
) -> Result<(), Refusal> {
    if live.watcher.publisher.latest().preview.is_some() {
        let why = "csiwatch is still reading Nomad, and cannot tell yet what a mute would cover.";
        return Err(Refusal::Off(why.into()));
    }
    match finding.and_then(|finding| view.why_cannot_mute(finding)) {
        Some(why) => Err(Refusal::Off(why)),
        None => Ok(()),
    }
}

/// Writes the run to the audit log, and only then changes the mutes.
async fn log_and_change(
    backend: &Backend,
    mut run: Run,
    view: &View,
    actor: &Actor,
    change: impl FnOnce(&mut Memory),
) -> Result<Run, Refusal> {
    let Live { watcher, store } = backend.for_mutes()?;
    run.owner = actor.accessor.clone();
    run.region = view.cluster.region.clone();
    let logged = run.clone();
    store
        .with(move |folder| store::audit::record(folder, &logged))
        .await?;
    watcher.publisher.change_mutes(change);
    watcher.publisher.announce_change();
    // If this save fails, the task that saves the memory regularly will try again.
    let memory = watcher.publisher.memory();
    let _ = store
        .with(move |folder| store::memory::save(folder, &memory))
        .await;
    Ok(run)
}
