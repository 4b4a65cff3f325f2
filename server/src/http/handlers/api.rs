//! The same data as the pages, as JSON.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use domain::alerts::Incident;
use domain::diagnosis::Unchecked;
use domain::facts::{Cluster, Disks};
use domain::history::Span;
use domain::snapshot::Snapshot;
use domain::view::Summary;
use domain::view::list::{self, Listing, Page, Row};
use domain::{Access, Facts, Kind, Memory, WriteRight, escape};
use jiff::Timestamp;
use serde::Serialize;
use strum::IntoEnumIterator;
use utoipa::ToSchema;

use super::params::{ObjectPath, SearchQuery, disk_of, pairs, query_of};
use crate::clock;
use crate::http::problem::Problem;
use crate::http::streamed;
use crate::http::viewer::Viewer;
use crate::nomad::volume_file;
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
        site,
        view,
        latest:
            Published {
                revision,
                observed_at,
                trouble,
                progress,
                ..
            },
        ..
    } = viewer;
    let overall = Overall {
        summary: &view.summary,
        cluster: &view.cluster,
        recording: matches!(site.source, app::Source::Recording { .. }),
        clock_skew_seconds: clock::skew().as_secs(),
        error: trouble.map(|trouble| trouble.what),
        data_folder_error: site.folder_trouble(),
        progress: observed_at.is_none().then_some(progress),
        webhook_error: site.desk.trouble(),
        hidden: Kind::iter()
            .filter_map(|kind| Some((kind, view.access().right_to_list(kind)?)))
            .collect(),
        gaps: view.gap_sentences(),
        unchecked: &view.unchecked,
        revision,
        observed_at,
    };
    Json(overall).into_response()
}

pub(super) fn page<T: Row + Serialize>(table: &Listing<T>, query: &list::Query) -> Reply {
    Ok(Json(table.page(query)?).into_response())
}

pub async fn list(kind: Kind, viewer: Viewer, uri: Uri) -> Reply {
    let query = query_of(&uri, &viewer)?;
    viewer
        .aside(move |Viewer { view, .. }| match kind {
            Kind::Plugin => {
                let Page { items, total } = view.plugins.page(&query)?;
                Ok(Json(Page {
                    items: items.iter().map(|it| it.without_instances()).collect(),
                    total,
                })
                .into_response())
            }
            Kind::Volume => page(&view.volumes, &query),
            Kind::Job => page(&view.jobs, &query),
            Kind::Allocation => page(&view.allocations, &query),
            Kind::Node => page(&view.nodes, &query),
        })
        .await
}

pub async fn history(kind: Kind, viewer: Viewer, Path(named): Path<ObjectPath>, uri: Uri) -> Reply {
    let (_, timeline) = viewer
        .whole_timeline(&named.to_ref(kind), disk_of(&uri).as_deref())
        .await?;
    let query = list::Query::parse(
        pairs(&uri).filter(|(name, _)| kind != Kind::Volume || name != "disk"),
        viewer.now(),
    )?;
    viewer.aside(move |_| page(&timeline, &query)).await
}

pub async fn search(viewer: Viewer, Query(sought): Query<SearchQuery>) -> Response {
    Json(viewer.search(&sought.q).await).into_response()
}

pub async fn snapshot(viewer: Viewer) -> Reply {
    let Viewer {
        site,
        latest,
        actor,
        ..
    } = &viewer;
    let Some(observed_at) = latest.observed_at else {
        return Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "Nomad has not been read yet.",
        ));
    };
    if actor.access != Access::Everything {
        let why = "A snapshot holds every namespace, so it needs a management token. Without --server, `csiwatch snapshot` writes one of what your token reads.";
        return Err(Problem::new(StatusCode::FORBIDDEN, why));
    }
    let (history, incidents) = site
        .stored(|folder| Ok((folder.recent_spans()?, folder.recent_incidents()?)))
        .await?;
    let file = streamed::json(
        viewer
            .aside(move |viewer| snapshot_of(viewer, observed_at, history, incidents))
            .await,
    );
    let disposition = format!(
        "attachment; filename=csiwatch-{}.json",
        observed_at.strftime("%Y-%m-%d-%H%M%SZ")
    );
    Ok(([(header::CONTENT_DISPOSITION, disposition)], file).into_response())
}

fn snapshot_of(
    viewer: &Viewer,
    observed_at: Timestamp,
    mut history: Vec<Span>,
    incidents: Vec<Incident>,
) -> Snapshot {
    let Viewer { site, latest, .. } = viewer;
    viewer.extend_watch(&mut history);
    history.extend(site.recorded_history.iter().cloned());
    // The report's own copy of the hosts is as old as its last change.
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
    snapshot.incidents = if incidents.is_empty() {
        site.desk.incidents().to_vec()
    } else {
        incidents
    };
    (snapshot.grace, snapshot.downloaded_at) = (Some(site.publisher.grace), Some(viewer.now()));
    snapshot
}

pub async fn findings(viewer: Viewer, uri: Uri) -> Reply {
    viewer
        .aside(move |viewer| page(&viewer.view.findings, &query_of(&uri, viewer)?))
        .await
}

pub async fn audit(viewer: Viewer, uri: Uri) -> Reply {
    let (found, _) = viewer.audit(&query_of(&uri, &viewer)?).await?;
    Ok(viewer.aside(|_| Json(found).into_response()).await)
}

pub async fn usage(viewer: Viewer, Path(named): Path<ObjectPath>) -> Reply {
    let volume = named.to_ref(Kind::Volume);
    viewer
        .view
        .find(&volume)
        .ok_or_else(|| Problem::absent(&volume, &viewer.view))?;
    let items = viewer.usage(&volume);
    Ok(Json(Page {
        total: items.len(),
        items,
    })
    .into_response())
}

pub async fn io(viewer: Viewer, Path(named): Path<ObjectPath>) -> Reply {
    let volume = named.to_ref(Kind::Volume);
    viewer
        .view
        .find(&volume)
        .ok_or_else(|| Problem::absent(&volume, &viewer.view))?;
    let items = viewer.io(&volume);
    Ok(Json(Page {
        total: items.len(),
        items,
    })
    .into_response())
}

pub async fn departed(viewer: Viewer, uri: Uri) -> Reply {
    let departed = viewer.departed().await?;
    viewer
        .aside(move |viewer| page(&departed.into_iter().collect(), &query_of(&uri, viewer)?))
        .await
}

pub async fn doubts(viewer: Viewer, uri: Uri) -> Reply {
    viewer
        .aside(move |viewer| page(&viewer.view.doubts().collect(), &query_of(&uri, viewer)?))
        .await
}

pub async fn saved_volume(viewer: Viewer, Path(named): Path<ObjectPath>, uri: Uri) -> Reply {
    let key = named.to_ref(Kind::Volume).key();
    // It is the one place where a context is given unmasked.
    let right = WriteRight::Volumes(key.namespace.clone());
    if !viewer.view.access().reads(&named.to_ref(Kind::Volume))
        || viewer.actor.require(&right, "It").await.is_err()
    {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "A saved spec is given only to a token that may register the volume.",
        ));
    }
    let (wanted, disk) = (key.clone(), disk_of(&uri));
    let saves = viewer
        .site
        .stored(move |folder| folder.saves_of(&wanted))
        .await?;
    let saved = saves.into_iter().rfind(|it| {
        disk.as_ref()
            .is_none_or(|disk| *disk == it.spec.external_id)
    });
    let saved = saved.ok_or_else(|| {
        Problem::new(
            StatusCode::NOT_FOUND,
            format!("csiwatch has no saved spec of volume {:?}.", key.id),
        )
    })?;
    let disposition = format!("attachment; filename*=UTF-8''{}.hcl", escape(&key.id));
    let headers = [
        (header::CONTENT_TYPE, "text/plain; charset=utf-8".into()),
        (header::CONTENT_DISPOSITION, disposition),
    ];
    Ok((headers, volume_file(&saved)).into_response())
}
