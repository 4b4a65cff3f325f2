//! The same data as the pages, as JSON.

use axum::Json;
use axum::extract::Path;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use domain::facts::Cluster;
use domain::finding::Unchecked;
use domain::list::{Row, Table};
use domain::plans::{Run, volume_file};
use domain::{Kind, Summary, escape};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::{Named, Problem, State, query_of};
use crate::watch::Published;

type Reply = Result<Response, Problem>;

#[derive(Serialize)]
struct Overall<'a> {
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

pub async fn summary(site: State) -> Response {
    let Published { view, revision, observed_at, trouble, .. } = site.publisher.latest();
    let overall = Overall {
        summary: &view.summary,
        cluster: &view.facts.cluster,
        recording: matches!(site.source, app::Source::Recording),
        error: trouble.map(|trouble| trouble.what),
        gaps: view.facts.gaps.iter().map(|gap| gap.sentence().to_string()).collect(),
        unchecked: &view.unchecked,
        revision,
        observed_at,
    };
    Json(overall).into_response()
}

fn page<T: Row + Serialize>(table: &Table<T>, uri: &Uri) -> Reply {
    Ok(Json(table.page(&query_of(uri)?)?).into_response())
}

pub async fn list(kind: Kind, site: State, uri: Uri) -> Reply {
    let view = site.publisher.latest().view;
    match kind {
        Kind::Plugin => page(&view.plugins, &uri),
        Kind::Volume => page(&view.volumes, &uri),
        Kind::Job => page(&view.jobs, &uri),
        Kind::Allocation => page(&view.allocations, &uri),
        Kind::Node => page(&view.nodes, &uri),
    }
}

pub async fn detail(kind: Kind, site: State, Path(named): Path<Named>) -> Reply {
    let (view, object) = (site.publisher.latest().view, named.to_ref(kind));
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

pub async fn findings(site: State, uri: Uri) -> Reply {
    page(&site.publisher.latest().view.findings, &uri)
}

pub async fn finding(site: State, Path(id): Path<String>) -> Reply {
    Ok(Json(site.publisher.latest().view.findings.get(&id).ok_or_else(Problem::no_finding)?).into_response())
}

pub async fn audit(site: State, uri: Uri) -> Reply {
    page(&site.stored(|store| store.runs())?.into_iter().collect::<Table<Run>>(), &uri)
}

pub async fn saved_volume(site: State, Path(named): Path<Named>) -> Reply {
    let key = named.to_ref(Kind::Volume).key();
    let saved = site.stored(|store| store.saved_volume(&key))?;
    let saved = saved.ok_or_else(|| {
        Problem::new(StatusCode::NOT_FOUND, format!("csiwatch has no saved spec of volume {:?}.", key.id))
    })?;
    let disposition = format!("attachment; filename*=UTF-8''{}.hcl", escape(&key.id));
    let headers =
        [(header::CONTENT_TYPE, "text/plain; charset=utf-8".into()), (header::CONTENT_DISPOSITION, disposition)];
    Ok((headers, volume_file(&saved.spec)).into_response())
}
