//! Lists, creates and lifts mutes, through the API and through a page's forms.

use app::islands::DRAFT_TAKEN;
use axum::extract::Path;
use axum::response::{Redirect, Response};
use axum::{Form, Json};
use domain::plans::Run;
use domain::view::finding_path;
use serde::Deserialize;
use utoipa::ToSchema;

use super::api;
use crate::actions::{Refusal, Signature};
use crate::http::json;
use crate::http::problem::Problem;
use crate::http::viewer::Viewer;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MuteRequest {
    /// Its ID.
    finding: String,
    reason: String,
    /// Yours, for the audit log.
    #[serde(default)]
    name: String,
    /// Such as `90m`, `8h` or `7d`.
    duration: String,
}

#[derive(Deserialize)]
pub struct UnmuteForm {
    finding: String,
    #[serde(default)]
    from_list: bool,
}

pub async fn list(viewer: Viewer) -> Response {
    api::all_items(viewer.mutes().await)
}

pub async fn create(viewer: Viewer, Json(request): Json<MuteRequest>) -> Result<Response, Problem> {
    Ok(json::response(&mute(&viewer, &request).await?))
}

pub async fn create_by_form(
    viewer: Viewer,
    Form(request): Form<MuteRequest>,
) -> Result<Redirect, Problem> {
    mute(&viewer, &request).await?;
    let route = finding_path(&request.finding) + DRAFT_TAKEN;
    Ok(viewer.site.redirect(&route))
}

pub async fn lift(viewer: Viewer, Path(finding): Path<String>) -> Result<Response, Problem> {
    Ok(json::response(&unmute(&viewer, &finding).await?))
}

pub async fn lift_by_form(
    viewer: Viewer,
    Form(form): Form<UnmuteForm>,
) -> Result<Redirect, Problem> {
    unmute(&viewer, &form.finding).await?;
    let route = if form.from_list {
        "/alerts".into()
    } else {
        finding_path(&form.finding)
    };
    Ok(viewer.site.redirect(&route))
}

async fn mute(viewer: &Viewer, request: &MuteRequest) -> Result<Run, Problem> {
    let refused = |refusal| viewer.refused(refusal);
    let duration = domain::parse_duration(&request.duration)
        .map_err(|why| refused(Refusal::Invalid(format!("Bad duration: {why}."))))?;
    let signature = Signature::new(&request.name, &request.reason).map_err(refused)?;
    let Viewer {
        site, view, actor, ..
    } = viewer;
    site.actions
        .mute(view, &request.finding, signature, duration, actor)
        .await
        .map_err(refused)
}

async fn unmute(viewer: &Viewer, finding: &str) -> Result<Run, Problem> {
    let actions = &viewer.site.actions;
    let result = actions.unmute(&viewer.view, finding, &viewer.actor).await;
    result.map_err(|refusal| viewer.refused(refusal))
}
