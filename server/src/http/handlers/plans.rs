//! Plans, by JSON and by form. Both only translate, and `actions` does the work.

use std::collections::BTreeMap;

use app::pages::{self, Dialog, Typed};
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::{Form, Json};
use axum_extra::extract::Form as RepeatingForm;
use domain::Action;
use domain::diagnosis::Remedy;
use domain::plans::{Run, Standing};
use jiff::SignedDuration;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::actions::{Confirmation, Order, Refusal, RestoreSecrets, Signature};
use crate::http::problem::Problem;
use crate::http::render;
use crate::http::viewer::Viewer;

type Reply = Result<Response, Problem>;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanRequest {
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
pub struct ApplyRequest {
    confirm: String,
    #[serde(default)]
    acknowledge: Vec<String>,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, String>)]
    secrets: BTreeMap<String, SecretString>,
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    mount_flags: Vec<SecretString>,
    /// Yours, for the audit log.
    #[serde(default)]
    name: String,
    #[serde(default)]
    reason: String,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Dismissal)]
pub struct Signed {
    name: String,
    reason: String,
}

impl Signed {
    fn signature(&self, viewer: &Viewer) -> Result<Signature, Problem> {
        Signature::new(&self.name, &self.reason).map_err(|refusal| viewer.refused(refusal))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApplyForm {
    confirm: String,
    acknowledge: Vec<String>,
    secrets: SecretString,
    mount_flags: SecretString,
    name: String,
    reason: String,
}

#[derive(Serialize, ToSchema)]
pub struct PlanState {
    #[serde(flatten)]
    run: Run,
    /// A placeholder that it left in Nomad, and how to remove it.
    leftover: Option<Remedy>,
    /// What is done and what is left now, while it is interrupted and not closed.
    standing: Option<Standing>,
}

async fn make(viewer: &Viewer, wanted: PlanRequest) -> Result<String, Problem> {
    let PlanRequest {
        action,
        namespace,
        id,
        deadline,
        follow,
    } = wanted;
    let planned = viewer
        .site
        .actions
        .plan(
            Order {
                action,
                namespace,
                id,
                deadline,
                follow,
            },
            &viewer.actor,
        )
        .await;
    planned
        .map(|run| run.id)
        .map_err(|refusal| viewer.refused(refusal))
}

async fn shown(viewer: &Viewer, id: &str, status: StatusCode) -> Reply {
    let mut run = viewer.run(id).await?;
    let standing = viewer.view.standing(&run);
    run.next = standing
        .as_ref()
        .map_or(run.next, |standing| standing.left.clone());
    Ok((
        status,
        Json(PlanState {
            leftover: viewer.view.leftover(&run),
            standing,
            run,
        }),
    )
        .into_response())
}

pub async fn create(viewer: Viewer, Json(wanted): Json<PlanRequest>) -> Reply {
    shown(&viewer, &make(&viewer, wanted).await?, StatusCode::OK).await
}

pub async fn read(viewer: Viewer, Path(id): Path<String>) -> Reply {
    shown(&viewer, &id, StatusCode::OK).await
}

pub async fn apply(
    viewer: Viewer,
    Path(id): Path<String>,
    Json(confirmed): Json<ApplyRequest>,
) -> Reply {
    let ApplyRequest {
        confirm,
        acknowledge,
        secrets,
        mount_flags,
        name,
        reason,
    } = confirmed;
    let signature = Signature::new(&name, &reason).map_err(|refusal| viewer.refused(refusal))?;
    let confirmation = Confirmation {
        typed: confirm,
        acknowledged: acknowledge,
        restore: RestoreSecrets {
            secrets,
            mount_flags,
        },
        signature,
    };
    viewer
        .site
        .actions
        .apply(&id, confirmation, &viewer.actor)
        .await
        .map_err(|refusal| viewer.refused(refusal))?;
    shown(&viewer, &id, StatusCode::ACCEPTED).await
}

async fn request_cancel(
    viewer: &Viewer,
    id: &str,
    signed: Signed,
) -> Result<Result<(), Refusal>, Problem> {
    let (run, signature) = (viewer.run(id).await?, signed.signature(viewer)?);
    Ok(viewer
        .site
        .actions
        .cancel(&run, signature, &viewer.actor)
        .await)
}

/// Its body is optional, whatever its `Content-Type` says.
pub async fn cancel(viewer: Viewer, Path(id): Path<String>, body: Bytes) -> Reply {
    let signed = match body.is_empty() {
        true => Signed::default(),
        false => {
            Json::from_bytes(&body)
                .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error.body_text()))?
                .0
        }
    };
    request_cancel(&viewer, &id, signed)
        .await?
        .map_err(|refusal| viewer.refused(refusal))?;
    shown(&viewer, &id, StatusCode::ACCEPTED).await
}

async fn close(viewer: &Viewer, id: &str, signed: Signed) -> Result<Result<(), Refusal>, Problem> {
    let (run, signature) = (viewer.run(id).await?, signed.signature(viewer)?);
    Ok(viewer
        .site
        .actions
        .dismiss(&run, signature, &viewer.actor)
        .await)
}

pub async fn dismiss(
    viewer: Viewer,
    Path(id): Path<String>,
    Json(dismissal): Json<Signed>,
) -> Reply {
    close(&viewer, &id, dismissal)
        .await?
        .map_err(|refusal| viewer.refused(refusal))?;
    shown(&viewer, &id, StatusCode::OK).await
}

pub async fn dismiss_by_form(
    viewer: Viewer,
    Path(id): Path<String>,
    Form(dismissal): Form<Signed>,
) -> Reply {
    match close(&viewer, &id, dismissal).await? {
        Ok(()) | Err(Refusal::NotOpen) => to_dialog(&viewer, &id).await,
        Err(refusal) => Err(viewer.refused(refusal)),
    }
}

async fn to_dialog(viewer: &Viewer, id: &str) -> Reply {
    Ok(viewer
        .site
        .redirect(&format!("/plans/{}", viewer.run(id).await?.id))
        .into_response())
}

pub async fn create_by_form(viewer: Viewer, Form(wanted): Form<PlanRequest>) -> Reply {
    to_dialog(
        &viewer,
        &make(
            &viewer,
            PlanRequest {
                follow: true,
                ..wanted
            },
        )
        .await?,
    )
    .await
}

pub async fn page(viewer: Viewer, Path(id): Path<String>, head: Parts) -> Reply {
    dialog(&viewer, &id, head, None, Typed::default()).await
}

pub async fn apply_by_form(
    viewer: Viewer,
    Path(id): Path<String>,
    head: Parts,
    RepeatingForm(form): RepeatingForm<ApplyForm>,
) -> Reply {
    let ApplyForm {
        confirm,
        acknowledge,
        secrets,
        mount_flags,
        name,
        reason,
    } = form;
    let [secrets, mount_flags] = [secrets, mount_flags].map(|text| text.expose_secret().to_owned());
    let typed = Typed {
        confirm,
        acknowledge,
        secrets,
        mount_flags,
        name,
        reason,
    };
    let applied = async {
        let (restore, signature) = (
            RestoreSecrets::from_text(&typed.secrets, &typed.mount_flags)?,
            Signature::new(&typed.name, &typed.reason)?,
        );
        let confirmation = Confirmation {
            typed: typed.confirm.clone(),
            acknowledged: typed.acknowledge.clone(),
            restore,
            signature,
        };
        viewer
            .site
            .actions
            .apply(&id, confirmation, &viewer.actor)
            .await
    };
    match applied.await {
        // The second click of a double click, and a refusal that the dialog itself now shows.
        Ok(_) | Err(Refusal::Used | Refusal::Changed(_)) => to_dialog(&viewer, &id).await,
        Err(refusal) => dialog(&viewer, &id, head, Some(viewer.refused(refusal)), typed).await,
    }
}

pub async fn cancel_by_form(
    viewer: Viewer,
    Path(id): Path<String>,
    Form(signed): Form<Signed>,
) -> Reply {
    match request_cancel(&viewer, &id, signed).await? {
        Ok(()) | Err(Refusal::NotRunning) => to_dialog(&viewer, &id).await,
        Err(refusal) => Err(viewer.refused(refusal)),
    }
}

async fn dialog(
    viewer: &Viewer,
    id: &str,
    mut head: Parts,
    error: Option<Problem>,
    typed: Typed,
) -> Reply {
    let run = viewer.run(id).await?;
    // Its links must not lead to the address of the form.
    if !head.method.is_safe() {
        head.uri = format!("/plans/{}", run.id).parse().unwrap_or_default();
    }
    let obstacle = viewer
        .site
        .actions
        .obstacle(&run)
        .map(|obstacle| obstacle.to_string());
    let status = error
        .as_ref()
        .map_or(StatusCode::OK, |problem| problem.status);
    let error = error
        .map(|problem| problem.detail)
        .filter(|detail| Some(detail) != obstacle.as_ref());
    let draw = move || {
        pages::plan(&Dialog {
            run: &run,
            obstacle: obstacle.as_deref(),
            error: error.as_deref(),
            typed: &typed,
        })
    };
    Ok(render::page_with_status(viewer, head, status, draw).await)
}
