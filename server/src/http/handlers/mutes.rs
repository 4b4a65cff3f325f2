//! Mutes, by JSON and by form.

use axum::extract::Path;
use axum::response::Redirect;
use axum::{Form, Json};
use domain::finding::Finding;
use domain::plans::Run;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::actions::Refusal;
use crate::http::{Problem, Viewer};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = MuteRequest)]
pub struct Wanted {
    /// Its ID.
    finding: String,
    reason: String,
    /// Such as `90m`, `8h` or `7d`.
    duration: String,
}

#[derive(Deserialize)]
pub struct Lifted {
    finding: String,
}

pub async fn create(viewer: Viewer, Json(wanted): Json<Wanted>) -> Result<Json<Run>, Problem> {
    let muted = async {
        let duration = domain::parse_duration(&wanted.duration)
            .map_err(|why| Refusal::Invalid(format!("Bad duration: {why}.")))?;
        viewer.site.actions.mute(&viewer.view, &wanted.finding, &wanted.reason, duration, &viewer.actor).await
    };
    muted.await.map(Json).map_err(|refusal| viewer.refused(refusal))
}

pub async fn lift(viewer: Viewer, Path(id): Path<String>) -> Result<Json<Run>, Problem> {
    let lifted = viewer.site.actions.unmute(&viewer.view, &id, &viewer.actor).await;
    lifted.map(Json).map_err(|refusal| viewer.refused(refusal))
}

pub async fn create_by_form(viewer: Viewer, Form(wanted): Form<Wanted>) -> Result<Redirect, Problem> {
    let back = viewer.site.redirect(&Finding::path_of(&wanted.finding));
    create(viewer, Json(wanted)).await.map(|_| back)
}

pub async fn lift_by_form(viewer: Viewer, Form(lifted): Form<Lifted>) -> Result<Redirect, Problem> {
    let back = viewer.site.redirect(&Finding::path_of(&lifted.finding));
    lift(viewer, Path(lifted.finding)).await.map(|_| back)
}
