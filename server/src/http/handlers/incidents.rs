//! Incidents, as pages, as JSON and as Markdown.

use app::islands::DRAFT_TAKEN;
use app::pages;
use axum::extract::Path;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Form, Json};
use domain::alerts::{Incident, IncidentNote};
use domain::plans::Run;
use domain::view::{incident_path, markdown};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::api;
use super::params::{list_request, page_query_of};
use crate::actions::Signature;
use crate::http::problem::Problem;
use crate::http::viewer::Viewer;
use crate::http::{incidents, json, render};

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
    let all = incidents::list(&viewer, u32::MAX).await?;
    viewer
        .compute(move |viewer| api::page(&all, &list_request(&uri, viewer)?))
        .await
}

pub async fn read(viewer: Viewer, Path(id): Path<String>) -> Reply {
    let (incident, actions) = incidents::get(&viewer, &id).await?;
    Ok(json::response(&IncidentRecord { incident, actions }))
}

pub async fn export(viewer: Viewer, Path(id): Path<String>) -> Reply {
    let (incident, runs) = incidents::get(&viewer, &id).await?;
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

async fn save_note(
    viewer: &Viewer,
    id: &str,
    request: &NoteRequest,
) -> Result<IncidentNote, Problem> {
    let (incident, _) = incidents::get(viewer, id).await?;
    let refused = |refusal| viewer.refused(refusal);
    let signature = Signature::new(&request.name, "").map_err(refused)?;
    let actions = &viewer.site.actions;
    actions
        .add_note(&incident, &request.text, signature, &viewer.actor)
        .await
        .map_err(refused)
}

pub async fn add_note(
    viewer: Viewer,
    Path(id): Path<String>,
    Json(request): Json<NoteRequest>,
) -> Reply {
    let note = save_note(&viewer, &id, &request).await?;
    Ok((StatusCode::CREATED, json::response(&note)).into_response())
}

pub async fn add_note_by_form(
    viewer: Viewer,
    Path(id): Path<String>,
    Form(request): Form<NoteRequest>,
) -> Result<Redirect, Problem> {
    save_note(&viewer, &id, &request).await?;
    Ok(viewer
        .site
        .redirect(&format!("{}{DRAFT_TAKEN}#notes", incident_path(&id))))
}

pub async fn list_page(viewer: Viewer, head: Parts) -> Reply {
    let query = page_query_of(&head.uri, &viewer)?;
    let all = incidents::list(&viewer, u32::MAX).await?;
    Ok(render::page(&viewer, head, move |_| {
        Ok(pages::incidents::list(&all, &query)?)
    })
    .await)
}

pub async fn page(viewer: Viewer, Path(id): Path<String>, head: Parts) -> Reply {
    let (incident, runs) = incidents::get_despite_store_error(&viewer, &id).await?;
    Ok(render::page(&viewer, head, move |_| {
        Ok(pages::incidents::detail(&incident, runs.as_deref().ok()))
    })
    .await)
}
