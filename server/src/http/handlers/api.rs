//! The same data as the pages, as JSON.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use domain::facts::Cluster;
use domain::finding::Unchecked;
use domain::list::{Page, Row, Table};
use domain::plans::{Run, volume_file};
use domain::snapshot::Snapshot;
use domain::{Access, Facts, Kind, Memory, Summary, escape};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use super::params::{Named, Sought, query_of};
use crate::http::{Problem, Viewer};
use crate::watch::Published;

type Reply = Result<Response, Problem>;

#[derive(Serialize, ToSchema)]
pub struct Overall<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    #[serde(flatten)]
    cluster: &'a Cluster,
    revision: u64,
    observed_at: Option<Timestamp>,
    recording: bool,
    error: Option<String>,
    gaps: Vec<String>,
    unchecked: &'a [Unchecked],
}

pub async fn summary(viewer: Viewer) -> Response {
    let Viewer { site, view, latest: Published { revision, observed_at, trouble, .. }, .. } = viewer;
    let overall = Overall {
        summary: &view.summary,
        cluster: &view.facts.cluster,
        recording: matches!(site.source, app::Source::Recording),
        error: trouble.map(|trouble| trouble.what),
        gaps: view.gap_sentences(),
        unchecked: &view.unchecked,
        revision,
        observed_at,
    };
    Json(overall).into_response()
}

fn page<T: Row + Serialize>(table: &Table<T>, uri: &Uri) -> Reply {
    Ok(Json(table.page(&query_of(uri)?)?).into_response())
}

pub async fn list(kind: Kind, viewer: Viewer, uri: Uri) -> Reply {
    let view = viewer.view;
    match kind {
        Kind::Plugin => {
            let Page { items, total } = view.plugins.page(&query_of(&uri)?)?;
            Ok(Json(Page { items: items.iter().map(|it| it.without_instances()).collect(), total }).into_response())
        }
        Kind::Volume => page(&view.volumes, &uri),
        Kind::Job => page(&view.jobs, &uri),
        Kind::Allocation => page(&view.allocations, &uri),
        Kind::Node => page(&view.nodes, &uri),
    }
}

pub async fn detail(kind: Kind, viewer: Viewer, Path(named): Path<Named>) -> Reply {
    let (view, object) = (viewer.view, named.to_ref(kind));
    let found = match kind {
        Kind::Plugin => view.plugins.get(&object).map(|it| json!(it)),
        Kind::Volume => view.volumes.get(&object).map(|it| json!(it)),
        Kind::Job => view.jobs.get(&object).map(|it| json!(it)),
        Kind::Allocation => view.allocations.get(&object).map(|it| json!(it)),
        Kind::Node => view.nodes.get(&object).map(|it| json!(it)),
    };
    let mut found = found.ok_or_else(|| Problem::absent(&object, &view))?;
    found["findings"] = json!(view.findings_touching(&object));
    Ok(Json(found).into_response())
}

pub async fn history(kind: Kind, viewer: Viewer, Path(named): Path<Named>, uri: Uri) -> Reply {
    page(&viewer.whole_timeline(&named.to_ref(kind))?.1, &uri)
}

pub async fn search(viewer: Viewer, Query(sought): Query<Sought>) -> Response {
    let items = viewer.view.search(&sought.q);
    Json(Page { total: items.len(), items }).into_response()
}

pub async fn snapshot(viewer: Viewer) -> Reply {
    let Viewer { site, latest, actor, .. } = &viewer;
    let Some(observed_at) = latest.observed_at else {
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "Nomad has not answered yet."));
    };
    if actor.access != Access::Everything {
        let why = "A snapshot holds every namespace, so it needs a management token. `csiwatch snapshot` writes one of what your token reads.";
        return Err(Problem::new(StatusCode::FORBIDDEN, why));
    }
    let mut history = site.stored(|store| store.recent_spans())?;
    history.extend(site.recorded_history.iter().cloned());
    let facts = Facts { observed_at, ..Facts::clone(&latest.report.facts) };
    let snapshot = Snapshot::new(facts, Memory::clone(&site.publisher.memory()), history);
    let disposition = format!("attachment; filename=csiwatch-{}.json", observed_at.strftime("%Y-%m-%d-%H%M%SZ"));
    Ok(([(header::CONTENT_DISPOSITION, disposition)], Json(snapshot)).into_response())
}

pub async fn findings(viewer: Viewer, uri: Uri) -> Reply {
    page(&viewer.view.findings, &uri)
}

pub async fn finding(viewer: Viewer, Path(id): Path<String>) -> Reply {
    Ok(Json(viewer.view.findings.get(&id).ok_or_else(Problem::no_finding)?).into_response())
}

pub async fn audit(viewer: Viewer, uri: Uri) -> Reply {
    page(&viewer.runs(|store| store.runs())?.into_iter().collect::<Table<Run>>(), &uri)
}

pub async fn saved_volume(viewer: Viewer, Path(named): Path<Named>) -> Reply {
    let key = named.to_ref(Kind::Volume).key();
    // It is the one place where a context is given unmasked.
    if !viewer.view.access().reads(&named.to_ref(Kind::Volume)) || !viewer.actor.may_register_in(&key.namespace).await {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "A saved spec is given only to a token that may register the volume.",
        ));
    }
    let saved = viewer.site.stored(|store| store.saved_volume(&key))?;
    let saved = saved.ok_or_else(|| {
        Problem::new(StatusCode::NOT_FOUND, format!("csiwatch has no saved spec of volume {:?}.", key.id))
    })?;
    let disposition = format!("attachment; filename*=UTF-8''{}.hcl", escape(&key.id));
    let headers =
        [(header::CONTENT_TYPE, "text/plain; charset=utf-8".into()), (header::CONTENT_DISPOSITION, disposition)];
    Ok((headers, volume_file(&saved)).into_response())
}
