//! Mutes, by JSON and by form.

use app::islands::DRAFT_TAKEN;
use axum::extract::Path;
use axum::response::Redirect;
use axum::{Form, Json};
use domain::plans::Run;
use domain::view::list::Page;
use domain::view::{ListedMute, finding_path};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::actions::{Refusal, Signature};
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

pub async fn list(viewer: Viewer) -> Json<Page<ListedMute>> {
    let items = viewer.mutes().await;
    Json(Page {
        total: items.len(),
        items,
    })
}

pub async fn create(viewer: Viewer, Json(wanted): Json<MuteRequest>) -> Result<Json<Run>, Problem> {
    let muted = async {
        let duration = domain::parse_duration(&wanted.duration)
            .map_err(|why| Refusal::Invalid(format!("Bad duration: {why}.")))?;
        viewer
            .site
            .actions
            .mute(
                &viewer.view,
                &wanted.finding,
                Signature::new(&wanted.name, &wanted.reason)?,
                duration,
                &viewer.actor,
            )
            .await
    };
    muted
        .await
        .map(Json)
        .map_err(|refusal| viewer.refused(refusal))
}

pub async fn lift(viewer: Viewer, Path(id): Path<String>) -> Result<Json<Run>, Problem> {
    let lifted = viewer
        .site
        .actions
        .unmute(&viewer.view, &id, &viewer.actor)
        .await;
    lifted.map(Json).map_err(|refusal| viewer.refused(refusal))
}

pub async fn create_by_form(
    viewer: Viewer,
    Form(wanted): Form<MuteRequest>,
) -> Result<Redirect, Problem> {
    let back = viewer
        .site
        .redirect(&(finding_path(&wanted.finding) + DRAFT_TAKEN));
    create(viewer, Json(wanted)).await.map(|_| back)
}

pub async fn lift_by_form(
    viewer: Viewer,
    Form(lifted): Form<UnmuteForm>,
) -> Result<Redirect, Problem> {
    let back = viewer.site.redirect(&if lifted.from_list {
        "/alerts".into()
    } else {
        finding_path(&lifted.finding)
    });
    lift(viewer, Path(lifted.finding)).await.map(|_| back)
}
