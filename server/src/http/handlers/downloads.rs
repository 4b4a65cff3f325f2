//! The files that the API gives: a snapshot of the facts, and the saved spec of a volume.

use axum::extract::Path;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use domain::alerts::Incident;
use domain::facts::Disks;
use domain::history::Span;
use domain::snapshot::Snapshot;
use domain::{Access, Facts, Kind, Memory, WriteRight, escape};
use jiff::Timestamp;

use super::params::{ObjectPath, disk_of};
use crate::actions::Refusal;
use crate::http::history::extend_running_watch;
use crate::http::json;
use crate::http::problem::Problem;
use crate::http::viewer::Viewer;
use crate::nomad::volume_file;
use crate::store::{self, DataFolder};

pub async fn snapshot(viewer: Viewer) -> Result<Response, Problem> {
    let Some(observed_at) = viewer.latest.observed_at else {
        return Err(Problem::not_read_yet(&viewer.latest));
    };
    if viewer.actor.access != Access::Everything {
        let why = "A snapshot holds every namespace, so it needs a management token. Without --server, `csiwatch snapshot` writes one of what your token reads.";
        return Err(Problem::new(StatusCode::FORBIDDEN, why));
    }
    let read = |folder: &DataFolder| {
        Ok((
            store::history::recent_spans(folder)?,
            store::incidents::recent_incidents(folder)?,
        ))
    };
    let (history, incidents) = viewer.site.read_store(read).await?;
    let snapshot = viewer
        .compute(move |viewer| make_snapshot(viewer, observed_at, history, incidents))
        .await;
    let disposition = format!(
        "attachment; filename=csiwatch-{}.json",
        observed_at.strftime("%Y-%m-%d-%H%M%SZ")
    );
    let headers = [(header::CONTENT_DISPOSITION, disposition)];
    Ok((headers, json::streamed(snapshot)).into_response())
}

fn make_snapshot(
    viewer: &Viewer,
    observed_at: Timestamp,
    mut history: Vec<Span>,
    incidents: Vec<Incident>,
) -> Snapshot {
    let Viewer { site, latest, .. } = viewer;
    extend_running_watch(viewer, &mut history);
    history.extend(site.recorded_history.iter().cloned());
    // Take the hosts from the survey, because the report's copy is only as new as the last change
    // that mattered to the report.
    let disks = Disks {
        hosts: site.publisher.survey(|survey| survey.hosts.clone()),
        ..latest.report.facts.disks.clone()
    };
    let facts = Facts {
        observed_at,
        disks,
        ..Facts::clone(&latest.report.facts)
    };
    let mut snapshot = Snapshot::new(facts, Memory::clone(&site.publisher.memory()), history);
    snapshot.gauges = site.publisher.recent_gauges();
    snapshot.io_gauges = site.publisher.survey(|survey| survey.io_gauges.clone());
    // A recording has no data folder, and keeps its incidents in memory.
    snapshot.incidents = if incidents.is_empty() {
        site.alerts.incidents().to_vec()
    } else {
        incidents
    };
    snapshot.grace = Some(site.publisher.grace);
    snapshot.downloaded_at = Some(viewer.now());
    snapshot
}

pub async fn saved_volume(
    viewer: Viewer,
    Path(path): Path<ObjectPath>,
    uri: Uri,
) -> Result<Response, Problem> {
    let volume = path.to_ref(Kind::Volume);
    let key = volume.key();
    // This is the only response that shows a volume's context unmasked, so the right to read is not
    // enough.
    let right = WriteRight::Volumes(key.namespace.clone());
    let why = "A saved spec is given only to a token that may register the volume.";
    let forbidden = Problem::new(StatusCode::FORBIDDEN, why);
    if !viewer.view.access().reads(&volume) {
        return Err(forbidden);
    }
    match viewer.actor.require(&right, "It").await {
        Ok(()) => {}
        Err(Refusal::Off(_)) => return Err(forbidden),
        Err(refusal) => return Err(viewer.refused(refusal)),
    }
    let read = move |folder: &DataFolder| store::volumes::saves_of(folder, &volume.key());
    let mut saves = viewer.site.read_store(read).await?;
    if let Some(disk) = disk_of(&uri) {
        saves.retain(|saved| disk == saved.spec.external_id);
    }
    let Some(saved) = saves.last() else {
        let why = format!("csiwatch has no saved spec of volume {:?}.", key.id);
        return Err(Problem::new(StatusCode::NOT_FOUND, why));
    };
    let disposition = format!("attachment; filename*=UTF-8''{}.hcl", escape(&key.id));
    let headers = [
        (header::CONTENT_TYPE, "text/plain; charset=utf-8".into()),
        (header::CONTENT_DISPOSITION, disposition),
    ];
    Ok((headers, volume_file(saved)).into_response())
}
