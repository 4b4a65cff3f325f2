//! Gives the domain's planner what it needs: a fresh report, and what the data folder has for the
//! intent.

use domain::plans::{self, Intent, Plan, Run};
use domain::{Access, Action, Report};

use super::actor::Actor;
use super::backend::Backend;
use super::refusal::Refusal;
use crate::clock;
use crate::nomad::Request;
use crate::store;

/// Resolves the intent, and makes the plan that the operator is shown.
pub async fn first_plan(
    backend: &Backend,
    intent: &mut Intent,
    actor: &Actor,
) -> Result<Run, Refusal> {
    let report = match backend {
        Backend::Recording(publisher) => publisher.latest().report,
        Backend::Live { .. } => backend.for_actions()?.watcher.read_afresh().await?,
    };
    // That read may have been the first to show that the data folder belongs to another cluster.
    backend.allow_planning()?;
    let id = new_run_id();
    intent.resolve(&report, &actor.access)?;
    intent.resolved.plan_id = id.clone();
    load_saved_volume(backend, intent).await?;

    let plan = make_plan(backend, &report, intent, &actor.access);
    let region = report.facts.cluster.region.clone();
    let mut run = Run::new(id, plan, actor.name.clone(), region, clock::now());
    run.owner = actor.accessor.clone();
    Ok(run)
}

/// Gives a restore the latest saved spec of its volume.
pub async fn load_saved_volume(backend: &Backend, intent: &mut Intent) -> Result<(), Refusal> {
    if intent.action == Action::RestoreVolume
        && let Backend::Live { store, .. } = backend
    {
        let key = intent.target().key();
        let saved = store
            .with(move |folder| store::volumes::saved_volume(folder, &key))
            .await?;
        intent.resolved.saved_volume = saved.map(Box::new);
    }
    Ok(())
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
    }
    plan
}

pub fn new_run_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
