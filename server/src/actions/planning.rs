//! Gives the domain's planner what it needs: a fresh report, and what the data folder has for the
//! intent.

use std::sync::Arc;

use domain::facts::Feature;
use domain::plans::{self, Intent, Plan, Run};
use domain::{Access, Action, Report};

use super::actor::Actor;
use super::backend::Backend;
use super::refusal::Refusal;
use crate::clock;
use crate::nomad::{self, Request};
use crate::{store, watch};

/// Resolves the intent, and makes the plan that the operator is shown.
pub async fn first_plan(
    backend: &Backend,
    intent: &mut Intent,
    actor: &Actor,
) -> Result<Run, Refusal> {
    let mut report = match backend {
        Backend::Recording(publisher) => publisher.latest().report,
        Backend::Live { .. } => backend.for_actions()?.watcher.read_afresh().await?,
    };
    // That read may have been the first to show that the data folder belongs to another cluster.
    backend.allow_planning()?;
    let id = new_run_id();
    intent.resolve(&report, &actor.access)?;
    intent.resolved.plan_id = id.clone();
    load_saved_specs(backend, intent).await?;
    if ask_provider_for(backend, intent).await? {
        report = backend.for_actions()?.watcher.read_afresh().await?;
    }

    if intent.action == Action::GrowVolume {
        report = measure_volume(backend, intent).await?;
    }

    let plan = make_plan(backend, &report, intent, &actor.access);
    let region = report.facts.cluster.region.clone();
    let mut run = Run::new(id, plan, actor.name.clone(), region, clock::now());
    run.owner = actor.accessor.clone();
    Ok(run)
}

/// For a grow: finds out how large and how full the volume is now. Returns a report that has that.
async fn measure_volume(backend: &Backend, intent: &mut Intent) -> Result<Arc<Report>, Refusal> {
    let latest = match backend {
        Backend::Recording(publisher) => publisher.latest(),
        Backend::Live { watcher, .. } => {
            watch::measure_volume(watcher, &intent.target(), None).await;
            watcher.read_afresh().await?;
            watcher.publisher.latest()
        }
    };
    let usage = latest.figures.usage.get(&intent.target().key());
    intent.resolve_size(&latest.report, usage.map(AsRef::as_ref));
    Ok(latest.report)
}

/// Gives the intent the saved specs that its action needs.
pub async fn load_saved_specs(backend: &Backend, intent: &mut Intent) -> Result<(), Refusal> {
    if intent.action == Action::RestoreVolume
        && let Backend::Live { store, .. } = backend
    {
        let key = intent.target().key();
        let saved = store
            .with(move |folder| store::volumes::saved_volume(folder, &key))
            .await?;
        intent.resolved.saved_volume = saved.map(Box::new);
    }
    if intent.action.needs_snapshot()
        && let Backend::Live { store, .. } = backend
    {
        intent.resolved.former_volumes = store
            .with(|folder| store::volumes::saved_volumes(folder, u32::MAX))
            .await?;
    }
    Ok(())
}

/// For an action on volume snapshots, reads the provider's lists and csiwatch's own records anew,
/// for the next report. Returns whether it did.
pub async fn ask_provider_for(backend: &Backend, intent: &mut Intent) -> Result<bool, Refusal> {
    let Backend::Live { watcher, store, .. } = backend else {
        return Ok(false);
    };
    if intent.action != Action::SnapshotVolume && !intent.action.needs_snapshot() {
        return Ok(false);
    }
    let publisher = watcher.publisher.clone();
    let Some(spec) = intent.source_spec(&publisher.latest().report).cloned() else {
        return Ok(false);
    };
    store
        .with(move |folder| publisher.load_snapshots(folder))
        .await?;
    watch::list_snapshots(watcher, store, &spec.plugin).await;
    // Without the provider's disks, the new one is still held against all that Nomad and csiwatch know.
    if intent.action == Action::RestoreSnapshot
        && watcher
            .publisher
            .latest()
            .report
            .facts
            .supports(&spec.plugin, Feature::ListDisks)
        && let Ok(disks) =
            nomad::provider_list(&watcher.nomad, &spec.plugin, &spec.key.namespace).await
    {
        intent.resolved.listed_disks = disks.into_iter().map(|disk| disk.external_id).collect();
    }
    Ok(true)
}

/// The domain's plan, with the HTTP method and path of each call.
pub fn make_plan(backend: &Backend, report: &Report, intent: &Intent, access: &Access) -> Plan {
    let mut plan = plans::plan(report, intent, access);
    for step in &mut plan.steps {
        if let Some(call) = &step.work.call {
            step.call = Some(Request::of(call).to_string());
        }
    }
    if backend.knows_only_nomad() {
        plan.ask_to_go_without_dashboard();
        plan.warn_of_own_folder();
        plan.forgo_quiet();
    }
    plan
}

pub fn new_run_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
