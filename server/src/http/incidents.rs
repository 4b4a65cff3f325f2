//! Reads incidents, as far as a viewer may see them. The notifier keeps the open ones in memory,
//! and its copy is newer than the data folder's.

use axum::http::StatusCode;
use domain::alerts::Incident;
use domain::plans::Run;
use domain::view::list::Listing;
use jiff::Timestamp;

use super::problem::Problem;
use super::viewer::Viewer;
use crate::store::{self, DataFolder};

/// The open incidents and the latest `limit` stored ones, each shortened for a list.
pub async fn list(viewer: &Viewer, limit: u32) -> Result<Listing<Incident>, Problem> {
    let in_memory = viewer.site.alerts.incidents();
    let read = move |folder: &DataFolder| store::incidents::incidents(folder, limit);
    let stored = viewer.site.read_store(read).await?;
    let assemble = move |viewer: &Viewer| {
        let mut visible = Vec::new();
        for incident in in_memory.iter().map(Incident::in_brief).chain(stored) {
            if let Some(mut incident) = viewer.view.incident(incident) {
                incident.found.truncate(1);
                visible.push(incident);
            }
        }
        visible.into_iter().collect()
    };
    Ok(viewer.compute(assemble).await)
}

/// The incident with its notes, and the actions that were taken during it on what it affected.
pub async fn get(viewer: &Viewer, id: &str) -> Result<(Incident, Vec<Run>), Problem> {
    let (incident, runs) = get_despite_store_error(viewer, id).await?;
    Ok((incident, runs?))
}

/// Like [`get`], but an incident that is in memory is returned even if the data folder cannot be
/// read, because the link in an alert must still work. It then has no notes, and the error stands
/// in for its actions.
pub async fn get_despite_store_error(
    viewer: &Viewer,
    id: &str,
) -> Result<(Incident, Result<Vec<Run>, Problem>), Problem> {
    let in_memory = viewer
        .site
        .alerts
        .incidents()
        .iter()
        .find(|it| it.id == id)
        .cloned();
    let read = {
        let (id, in_memory, now) = (id.to_owned(), in_memory.clone(), viewer.now());
        move |folder: &DataFolder| read_record(folder, &id, in_memory, now)
    };
    let (incident, runs) = match (viewer.site.read_store(read).await, in_memory) {
        (Ok(Some((incident, runs))), _) => (incident, Ok(viewer.visible_runs(runs))),
        (Ok(None), Some(incident)) => (incident, Ok(Vec::new())),
        (Ok(None), None) => return Err(not_found()),
        (Err(problem), Some(incident)) => (incident, Err(problem)),
        (Err(problem), None) => return Err(problem),
    };
    let incident = viewer.view.incident(incident).ok_or_else(not_found)?;
    Ok((incident, runs))
}

/// Reads the incident's notes and actions, and the incident itself unless it is `in_memory`.
fn read_record(
    folder: &DataFolder,
    id: &str,
    in_memory: Option<Incident>,
    now: Timestamp,
) -> Result<Option<(Incident, Vec<Run>)>, store::Error> {
    let incident = match in_memory {
        Some(incident) => Some(incident),
        None => store::incidents::incident(folder, id)?,
    };
    let Some(mut incident) = incident else {
        return Ok(None);
    };
    let until = match incident.turns.last() {
        Some(cleared) if incident.ended_at.is_some() => cleared.at,
        _ => now,
    };
    let runs = store::audit::runs_within(folder, &incident.affected, incident.since, until)?;
    incident.notes = store::incidents::notes_on(folder, id)?;
    Ok(Some((incident, runs)))
}

fn not_found() -> Problem {
    Problem::new(
        StatusCode::NOT_FOUND,
        "There is no such incident, or your token may not read its subject.",
    )
}

/// The open incident that has that finding as a root cause, or else one that once had it.
pub fn open_with_cause(viewer: &Viewer, finding: &str) -> Option<Incident> {
    let in_memory = viewer.site.alerts.incidents();
    in_memory
        .iter()
        .filter_map(|it| viewer.view.incident(it.clone()))
        .filter(|it| it.has_had(finding))
        .max_by_key(|it| it.causes.iter().any(|id| id == finding))
}

/// The latest incident, open or ended, that had that finding as a root cause.
pub async fn latest_with_cause(viewer: &Viewer, finding: &str) -> Option<Incident> {
    if let Some(open) = open_with_cause(viewer, finding) {
        return Some(open);
    }
    let id = finding.to_owned();
    let read = move |folder: &DataFolder| store::incidents::incidents_naming(folder, &id);
    let stored = viewer.site.read_store_unqueued(read).await.ok()?;
    stored
        .into_iter()
        .filter_map(|it| viewer.view.incident(it))
        .find(|it| it.has_had(finding))
}
