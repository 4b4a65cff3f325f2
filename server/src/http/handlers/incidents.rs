//! Incidents, as pages, as JSON and as Markdown.

use app::islands::DRAFT_TAKEN;
use app::pages;
use axum::extract::Path;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Form, Json};
use domain::alerts::{Incident, Remark};
use domain::plans::Run;
use domain::view::{incident_path, markdown};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::api;
use super::params::{page_query_of, query_of};
use crate::actions::Signature;
use crate::http::problem::Problem;
use crate::http::render;
use crate::http::viewer::Viewer;

type Reply = Result<Response, Problem>;

#[derive(Serialize, ToSchema)]
pub struct IncidentRecord {
    #[serde(flatten)]
    incident: Incident,
    /// From the audit log, oldest first.
    actions: Vec<Run>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NoteRequest {
    text: String,
    /// Yours.
    #[serde(default)]
    name: String,
}

pub async fn list(viewer: Viewer, uri: Uri) -> Reply {
    let all = viewer.incidents(u32::MAX).await?;
    viewer
        .aside(move |viewer| api::page(&all, &query_of(&uri, viewer)?))
        .await
}

pub async fn read(viewer: Viewer, Path(id): Path<String>) -> Result<Json<IncidentRecord>, Problem> {
    viewer
        .incident(&id)
        .await
        .map(|(incident, actions)| Json(IncidentRecord { incident, actions }))
}

pub async fn export(viewer: Viewer, Path(id): Path<String>) -> Reply {
    let (incident, runs) = viewer.incident(&id).await?;
    let disposition = format!(
        "attachment; filename=incident-{}.md",
        domain::escape(&incident.id)
    );
    let headers = [
        (header::CONTENT_TYPE, "text/markdown; charset=utf-8".into()),
        (header::CONTENT_DISPOSITION, disposition),
    ];
    Ok((headers, markdown::incident(&viewer.view, &incident, &runs)).into_response())
}

async fn note(viewer: &Viewer, id: &str, wanted: &NoteRequest) -> Result<Remark, Problem> {
    let (incident, _) = viewer.incident(id).await?;
    let added = async {
        viewer
            .site
            .actions
            .add_note(
                &incident,
                &wanted.text,
                Signature::new(&wanted.name, "")?,
                &viewer.actor,
            )
            .await
    };
    added.await.map_err(|refusal| viewer.refused(refusal))
}

pub async fn add_note(
    viewer: Viewer,
    Path(id): Path<String>,
    Json(wanted): Json<NoteRequest>,
) -> Reply {
    Ok((
        StatusCode::CREATED,
        Json(note(&viewer, &id, &wanted).await?),
    )
        .into_response())
}

pub async fn add_note_by_form(
    viewer: Viewer,
    Path(id): Path<String>,
    Form(wanted): Form<NoteRequest>,
) -> Result<Redirect, Problem> {
    note(&viewer, &id, &wanted).await?;
    Ok(viewer
        .site
        .redirect(&format!("{}{DRAFT_TAKEN}#notes", incident_path(&id))))
}

pub async fn list_page(viewer: Viewer, head: Parts) -> Reply {
    let (query, all) = (
        page_query_of(&head.uri, &viewer)?,
        viewer.incidents(u32::MAX).await?,
    );
    Ok(render::page(&viewer, head, move |_| {
        Ok(pages::incidents::list(&all, &query)?)
    })
    .await)
}

pub async fn page(viewer: Viewer, Path(id): Path<String>, head: Parts) -> Reply {
    let (incident, runs) = viewer.incident_in_part(&id).await?;
    Ok(render::page(&viewer, head, move |_| {
        Ok(pages::incidents::detail(&incident, runs.as_deref().ok()))
    })
    .await)
}
