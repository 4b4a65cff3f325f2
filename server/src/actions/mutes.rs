//! Muting and unmuting a finding. Neither sends anything to Nomad, and both are in the audit log
//! like any action.

use domain::diagnosis::{Finding, mutes};
use domain::plans::Run;
use domain::{Mute, View, WriteRight};
use jiff::SignedDuration;

use super::actor::Actor;
use super::backend::{Backend, Live};
use super::planning::new_run_id;
use super::refusal::Refusal;
use super::signature::Signature;
use crate::clock;
use crate::store;

const LONGEST_MUTE: SignedDuration = SignedDuration::from_hours(30 * 24);

pub async fn mute(
    backend: &Backend,
    view: &View,
    id: &str,
    signature: Signature,
    duration: SignedDuration,
    actor: &Actor,
) -> Result<Run, Refusal> {
    let Some(reason) = signature.reason.clone() else {
        return Err(Refusal::Invalid("A mute needs a reason.".into()));
    };
    if duration.as_secs() < 1 || duration > LONGEST_MUTE {
        return Err(Refusal::Invalid("A mute lasts between 1s and 30d.".into()));
    }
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
    log_and_set(backend, &finding.trouble_id, Some(mute), run, view, actor).await
}

pub async fn unmute(
    backend: &Backend,
    view: &View,
    id: &str,
    actor: &Actor,
) -> Result<Run, Refusal> {
    let live = backend.for_mutes()?;
    let finding = view.findings.get(id);
    require_known_effects(live, view, finding)?;
    let memory = live.watcher.publisher.memory();
    let mut visible = domain::view::visible_mutes(view, &memory);
    let (trouble_id, mute) = match finding {
        Some(finding) => {
            let why = "That finding has no mute of its own. Its cause may have one.";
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
    log_and_set(backend, trouble_id, None, run, view, actor).await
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

/// Writes the run to the audit log, and only then sets the mute, or removes it if `mute` is `None`.
async fn log_and_set(
    backend: &Backend,
    trouble_id: &str,
    mute: Option<Mute>,
    mut run: Run,
    view: &View,
    actor: &Actor,
) -> Result<Run, Refusal> {
    let Live { watcher, store } = backend.for_mutes()?;
    run.owner = actor.accessor.clone();
    run.region = view.cluster.region.clone();
    let logged = run.clone();
    store
        .with(move |folder| store::audit::record(folder, &logged))
        .await?;
    watcher.publisher.set_mute(trouble_id, mute);
    watcher.publisher.announce_change();
    // If this save fails, the task that saves the memory regularly will try again.
    let memory = watcher.publisher.memory();
    let _ = store
        .with(move |folder| store::memory::save(folder, &memory))
        .await;
    Ok(run)
}
