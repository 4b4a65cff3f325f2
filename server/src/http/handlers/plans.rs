//! Plans, by JSON and by form. Both only translate, and `actions` does the work.

use std::collections::BTreeMap;

use app::pages::{self, Dialog};
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::{Form, Json};
use domain::finding::Remedy;
use domain::plans::{Action, Run};
use jiff::SignedDuration;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::actions::{self, Confirmation, Refusal, Unsaved};
use crate::http::{Problem, Viewer, render};

type Reply = Result<Response, Problem>;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = PlanRequest)]
pub struct Asked {
    action: Action,
    namespace: Option<String>,
    id: String,
    /// For a drain, such as `10m`.
    #[schema(value_type = Option<String>)]
    deadline: Option<SignedDuration>,
    /// For `enable-node`: also watch stranded claims be released, and place the jobs that wait for them.
    #[serde(default)]
    follow: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Confirmation)]
pub struct Confirmed {
    confirm: String,
    #[serde(default)]
    acknowledge: Vec<String>,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, String>)]
    secrets: BTreeMap<String, SecretString>,
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    mount_flags: Vec<SecretString>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = PlanState)]
pub struct Shown {
    #[serde(flatten)]
    run: Run,
    /// A placeholder that it left in Nomad, and how to remove it.
    leftover: Option<Remedy>,
}

async fn make(viewer: &Viewer, wanted: Asked) -> Result<String, Problem> {
    let Asked { action, namespace, id, deadline, follow } = wanted;
    let planned =
        viewer.site.actions.plan(actions::Request { action, namespace, id, deadline, follow }, &viewer.actor).await;
    planned.map(|run| run.id).map_err(|refusal| viewer.refused(refusal))
}

fn shown(viewer: &Viewer, id: &str, status: StatusCode) -> Reply {
    let run = viewer.run(id)?;
    Ok((status, Json(Shown { leftover: viewer.view.leftover(&run), run })).into_response())
}

pub async fn create(viewer: Viewer, Json(wanted): Json<Asked>) -> Reply {
    shown(&viewer, &make(&viewer, wanted).await?, StatusCode::OK)
}

pub async fn read(viewer: Viewer, Path(id): Path<String>) -> Reply {
    shown(&viewer, &id, StatusCode::OK)
}

pub async fn apply(viewer: Viewer, Path(id): Path<String>, Json(confirmed): Json<Confirmed>) -> Reply {
    let Confirmed { confirm, acknowledge, secrets, mount_flags } = confirmed;
    let confirmation =
        Confirmation { typed: confirm, acknowledged: acknowledge, unsaved: Unsaved { secrets, mount_flags } };
    viewer.site.actions.apply(&id, confirmation, &viewer.actor).await.map_err(|refusal| viewer.refused(refusal))?;
    shown(&viewer, &id, StatusCode::ACCEPTED)
}

pub async fn cancel(viewer: Viewer, Path(id): Path<String>) -> Reply {
    viewer.site.actions.cancel(&viewer.run(&id)?, &viewer.actor).map_err(|refusal| viewer.refused(refusal))?;
    shown(&viewer, &id, StatusCode::ACCEPTED)
}

fn to_dialog(viewer: &Viewer, id: &str) -> Reply {
    Ok(viewer.site.redirect(&format!("/plans/{}", viewer.run(id)?.id)).into_response())
}

pub async fn create_by_form(viewer: Viewer, Form(wanted): Form<Asked>) -> Reply {
    to_dialog(&viewer, &make(&viewer, Asked { follow: true, ..wanted }).await?)
}

pub async fn page(viewer: Viewer, Path(id): Path<String>, head: Parts) -> Reply {
    dialog(&viewer, &id, head, None).await
}

pub async fn apply_by_form(viewer: Viewer, Path(id): Path<String>, head: Parts, form: Bytes) -> Reply {
    // `acknowledge` repeats, which axum's `Form` cannot read.
    let all = |name| {
        url::form_urlencoded::parse(&form).filter(move |(field, _)| field == name).map(|(_, value)| value.into_owned())
    };
    let one = |name| all(name).next().unwrap_or_default();
    let applied = async {
        let unsaved = Unsaved::from_lines(&one("secrets"), &one("mount_flags"))?;
        let confirmation = Confirmation { typed: one("confirm"), acknowledged: all("acknowledge").collect(), unsaved };
        viewer.site.actions.apply(&id, confirmation, &viewer.actor).await
    };
    match applied.await {
        // The second click of a double click, and a refusal that the dialog itself now shows.
        Ok(_) | Err(Refusal::Used | Refusal::Changed(_)) => to_dialog(&viewer, &id),
        Err(refusal) => dialog(&viewer, &id, head, Some(viewer.refused(refusal))).await,
    }
}

pub async fn cancel_by_form(viewer: Viewer, Path(id): Path<String>) -> Reply {
    match viewer.site.actions.cancel(&viewer.run(&id)?, &viewer.actor) {
        Ok(()) | Err(Refusal::NotRunning) => to_dialog(&viewer, &id),
        Err(refusal) => Err(viewer.refused(refusal)),
    }
}

async fn dialog(viewer: &Viewer, id: &str, head: Parts, error: Option<Problem>) -> Reply {
    let run = viewer.run(id)?;
    let obstacle = viewer.site.actions.obstacle(&run).map(|obstacle| obstacle.to_string());
    let status = error.as_ref().map_or(StatusCode::OK, |problem| problem.status);
    let error = error.map(|problem| problem.detail).filter(|detail| Some(detail) != obstacle.as_ref());
    let draw = move || pages::plan(&Dialog { run: &run, obstacle: obstacle.as_deref(), error: error.as_deref() });
    Ok(render::page_with_status(viewer, head, status, draw).await)
}
