//! The API's lists and summaries: the same data as the pages, as JSON.

use std::collections::BTreeMap;

use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::response::Response;
use domain::diagnosis::Unchecked;
use domain::facts::Cluster;
use domain::view::Summary;
use domain::view::list::{Listing, Page, Row};
use domain::view::namespaces::NamespaceSummary;
use domain::{Kind, Ref};
use jiff::Timestamp;
use serde::Serialize;
use strum::IntoEnumIterator;
use utoipa::ToSchema;

use super::params::{ListRequest, ObjectPath, SearchQuery, disk_of, list_request, pairs};
use crate::http::csv::{self, CsvRow};
use crate::http::problem::Problem;
use crate::http::viewer::Viewer;
use crate::http::{audit, history, json};

type Reply = Result<Response, Problem>;

#[derive(Serialize, ToSchema)]
pub struct Overall<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    #[serde(flatten)]
    cluster: &'a Cluster,
    revision: u64,
    observed_at: Option<Timestamp>,
    /// What the first read is at. Until it ends, `stale` is true.
    progress: Option<String>,
    recording: bool,
    /// How far the clock of csiwatch's machine is ahead of Nomad's.
    clock_skew_seconds: i64,
    error: Option<String>,
    /// Why the data folder cannot be used.
    data_folder_error: Option<String>,
    /// Why alerts do not get through.
    webhook_error: Option<String>,
    /// For each kind of object that the token may not read at all, the right that would show it.
    hidden: BTreeMap<Kind, String>,
    gaps: Vec<String>,
    unchecked: &'a [Unchecked],
}

pub async fn summary(viewer: Viewer) -> Response {
    let Viewer {
        site, view, latest, ..
    } = viewer;
    let progress = match latest.observed_at {
        Some(_) => None,
        None => Some(latest.progress),
    };
    json::response(&Overall {
        summary: &view.summary,
        cluster: &view.cluster,
        revision: latest.revision,
        observed_at: latest.observed_at,
        progress,
        recording: matches!(site.source, app::Source::Recording { .. }),
        clock_skew_seconds: site.clock.skew().as_secs(),
        error: latest.trouble.map(|trouble| trouble.what),
        data_folder_error: site.folder_trouble(),
        webhook_error: site.alerts.trouble(),
        hidden: Kind::iter()
            .filter_map(|kind| Some((kind, view.access().right_to_list(kind)?)))
            .collect(),
        gaps: view.gap_sentences(),
        unchecked: &view.unchecked,
    })
}

/// Responds with the rows of the table that the query asks for.
pub(super) fn page<T: Row + CsvRow>(table: &Listing<T>, request: &ListRequest) -> Reply {
    let page = table.page(&request.query)?;
    if request.wants_csv {
        return Ok(csv::response(page.items));
    }
    Ok(json::response(&page))
}

/// Responds with all the items, in the same shape as a page of a list.
pub(super) fn all_items<T: Serialize>(items: Vec<T>) -> Response {
    let total = items.len();
    json::response(&Page { items, total })
}

pub async fn list(kind: Kind, viewer: Viewer, uri: Uri) -> Reply {
    let request = list_request(&uri, &viewer)?;
    viewer
        .compute(move |Viewer { view, .. }| match kind {
            Kind::Plugin if request.wants_csv => page(&view.plugins, &request),
            Kind::Plugin => {
                let Page { items, total } = view.plugins.page(&request.query)?;
                let items = items.iter().map(|it| it.without_instances()).collect();
                Ok(json::response(&Page { items, total }))
            }
            Kind::Volume => page(&view.volumes, &request),
            Kind::HostVolume => page(&view.host_volumes, &request),
            Kind::Job => page(&view.jobs, &request),
            Kind::Allocation => page(&view.allocations, &request),
            Kind::Node => page(&view.nodes, &request),
        })
        .await
}

pub async fn history(kind: Kind, viewer: Viewer, Path(path): Path<ObjectPath>, uri: Uri) -> Reply {
    let disk = disk_of(&uri);
    let (_, timeline) =
        history::whole_timeline(&viewer, &path.to_ref(kind), disk.as_deref()).await?;
    // Only a volume takes `disk`. For any other kind, the query refuses it as unknown.
    let list_parameters = pairs(&uri).filter(|(name, _)| kind != Kind::Volume || name != "disk");
    let request = ListRequest::parse(list_parameters, &viewer)?;
    viewer.compute(move |_| page(&timeline, &request)).await
}

pub async fn search(viewer: Viewer, Query(query): Query<SearchQuery>) -> Reply {
    Ok(json::response(&history::search(&viewer, &query.q).await))
}

pub async fn findings(viewer: Viewer, uri: Uri) -> Reply {
    viewer
        .compute(move |viewer| page(&viewer.view.findings, &list_request(&uri, viewer)?))
        .await
}

pub async fn audit(viewer: Viewer, uri: Uri) -> Reply {
    let request = list_request(&uri, &viewer)?;
    let (runs, _) = audit::page(&viewer, &request.query).await?;
    if request.wants_csv {
        return Ok(viewer.compute(move |_| csv::response(&runs.items)).await);
    }
    Ok(viewer.compute(move |_| json::response(&runs)).await)
}

pub async fn usage(kind: Kind, viewer: Viewer, Path(path): Path<ObjectPath>) -> Reply {
    let volume = visible_volume(kind, &viewer, &path)?;
    Ok(all_items(history::usage(&viewer, &volume)))
}

pub async fn io(kind: Kind, viewer: Viewer, Path(path): Path<ObjectPath>) -> Reply {
    let volume = visible_volume(kind, &viewer, &path)?;
    Ok(all_items(history::io(&viewer, &volume)))
}

fn visible_volume(kind: Kind, viewer: &Viewer, path: &ObjectPath) -> Result<Ref, Problem> {
    let volume = path.to_ref(kind);
    if viewer.view.find(&volume).is_none() {
        return Err(Problem::absent(&volume, &viewer.view));
    }
    Ok(volume)
}

pub async fn departed(viewer: Viewer, uri: Uri) -> Reply {
    let departed = history::departed_volumes(&viewer).await?;
    viewer
        .compute(move |viewer| {
            page(
                &departed.into_iter().collect(),
                &list_request(&uri, viewer)?,
            )
        })
        .await
}

pub async fn doubts(viewer: Viewer, uri: Uri) -> Reply {
    viewer
        .compute(move |viewer| {
            page(
                &viewer.view.doubts().collect(),
                &list_request(&uri, viewer)?,
            )
        })
        .await
}

pub async fn namespaces(viewer: Viewer, uri: Uri) -> Reply {
    viewer
        .compute(move |viewer| {
            let all = NamespaceSummary::all(&viewer.view, viewer.now());
            page(&all, &list_request(&uri, viewer)?)
        })
        .await
}
