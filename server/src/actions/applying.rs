//! Starts a plan that was confirmed: plans again on a fresh read, and starts a runner if nothing of
//! substance has changed.

use domain::plans::{Intent, Plan, Run, RunState};
use domain::{Action, HasPage, Ref, WriteRight};

use super::actor::Actor;
use super::backend::{Backend, Live};
use super::planning;
use super::refusal::Refusal;
use super::runner::{AuditEntry, LiveCluster, Runner};
use super::secrets::GivenSecrets;
use crate::clock;
use crate::store::{self, Store};

pub async fn start(
    backend: &Backend,
    mut intent: Intent,
    mut run: Run,
    secrets: GivenSecrets,
    actor: &Actor,
) -> Result<Run, Refusal> {
    let Live { watcher, store } = backend.for_actions()?;
    require_rights_to_vouch(&run.plan, actor).await?;
    require_right_over_data(&run.plan, actor).await?;
    if run.plan.options.contains_key("every") {
        // The schedule is stored before any call that Nomad could refuse.
        actor
            .require(
                &WriteRight::to_take(run.plan.action, &run.plan.target),
                "Changing when a volume snapshot is expected",
            )
            .await?;
    }
    // A slow provider must not hold up other actions, so it is asked before the gate.
    planning::ask_provider_for(backend, &mut intent).await?;
    // From here until the first call is answered, no other action on this data folder checks or
    // calls. Only taking a volume snapshot lets go of the gate before its call.
    let gate = store.gate().await?;
    require_no_other_action(store, &run.plan.target).await?;
    planning::load_saved_specs(backend, &mut intent).await?;
    let report = watcher.read_afresh().await?;
    let mut fresh = planning::make_plan(backend, &report, &intent, &actor.access);
    secrets.settle(&mut fresh);

    run.started_at = Some(clock::now());
    if let Some(difference) = run.plan.difference(&fresh) {
        let refusal = Refusal::Changed(difference);
        run.finish(RunState::Refused, refusal.sentence(), clock::now());
        run.next = vec![run.plan.again("Look at a new plan.")];
        let entry = AuditEntry::new(run, store.clone(), watcher.publisher.clone());
        entry.record().await?;
        return Err(refusal);
    }
    run.plan = fresh;
    // An action without calls does all of its work by the vouching below, so a cancel can never
    // hold it back.
    run.committed = run.plan.steps.iter().all(|step| step.call.is_none());

    let id = run.id.clone();
    let Some(alive) = store.with(move |folder| folder.try_lock(&id)).await? else {
        return Err(Refusal::Used);
    };
    let entry = AuditEntry::new(run.clone(), store.clone(), watcher.publisher.clone());
    entry.record().await?;
    let mut vouched = run.plan.accepted_copies.clone();
    vouched.extend(run.plan.vouches_for.iter().map(|it| it.id.as_str().into()));
    if !vouched.is_empty() {
        store
            .with(move |folder| store::vouched::vouch(folder, &vouched, clock::now()))
            .await?;
    }
    // Nomad will refuse the drain of an actor without the right, who must not mute anything by trying.
    if let Some(work) = run.maintenance(clock::now())
        && actor
            .require(&WriteRight::to_plan_work(&work.subject), "Muting")
            .await
            .is_ok()
    {
        store
            .with(move |folder| store::announced_drains::add(folder, &work))
            .await?;
    }
    if let Some(schedule) = run.plan.new_schedule.clone() {
        entry
            .change_snapshot_records(move |folder| {
                store::snapshots::save_schedule(folder, &schedule)
            })
            .await?;
    }
    tracing::info!(
        "{} {} by {}: started as {}",
        run.plan.action,
        run.plan.target.path(),
        run.actor,
        run.id
    );
    let cluster = LiveCluster {
        store: store.clone(),
        watcher: watcher.clone(),
        writer: actor.nomad.clone().unwrap_or_else(|| watcher.nomad.clone()),
    };
    tokio::spawn(Runner::new(cluster, entry, secrets, report, gate).run(alive));
    Ok(run)
}

/// Vouching silences an alert for everyone, and makes no call that Nomad could refuse. So csiwatch
/// itself requires the right to write the volumes.
async fn require_rights_to_vouch(plan: &Plan, actor: &Actor) -> Result<(), Refusal> {
    for namespace in &plan.vouches_in {
        // The namespace of a volume that only a probe has seen may be unknown.
        let namespace = if namespace.is_empty() {
            "default".into()
        } else {
            namespace.clone()
        };
        let right = WriteRight::Volumes(namespace);
        actor
            .require(&right, "Vouching that a holder has stopped")
            .await?;
    }
    Ok(())
}

/// Accepting a copy makes no call that Nomad could refuse, and Nomad's refusal to drop a claim does
/// not name the right.
async fn require_right_over_data(plan: &Plan, actor: &Actor) -> Result<(), Refusal> {
    let what = match plan.action {
        Action::AcceptNewCopy => "Accepting a new copy",
        Action::ReleaseStickyClaim => "Releasing a sticky claim",
        _ => return Ok(()),
    };
    let right = WriteRight::to_take(plan.action, &plan.target);
    actor.require(&right, what).await
}

async fn require_no_other_action(store: &Store, target: &Ref) -> Result<(), Refusal> {
    store.with(store::audit::mark_interrupted).await?;
    let unfinished = store.with(store::audit::unfinished_runs).await?;
    for other in unfinished.iter() {
        if other.plan.target == *target && !other.state.is_over() {
            return Err(Refusal::Busy(other.plan.action));
        }
    }
    Ok(())
}
