//! The handlers for plans: first those of the JSON API, then those of the dialog's forms. Both only
//! translate, and `crate::actions` does the work.

use std::collections::BTreeMap;

use app::pages::{self, Dialog, Typed};
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::{Form, Json};
use axum_extra::extract::Form as RepeatingForm;
use domain::diagnosis::Remedy;
use domain::plans::{Intent, RemainingWork, Run};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::actions::{Confirmation, GivenSecrets, Refusal, Signature};
use crate::http::problem::Problem;
use crate::http::render;
use crate::http::viewer::Viewer;

type Reply = Result<Response, Problem>;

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
    /// Your name, for the audit log.
    #[serde(default)]
    name: String,
    #[serde(default)]
    reason: String,
}

impl ApplyRequest {
    fn into_confirmation(self) -> Result<Confirmation, Refusal> {
        Ok(Confirmation {
            typed: self.confirm,
            acknowledged: self.acknowledge,
            secrets: GivenSecrets {
                secrets: self.secrets,
                mount_flags: self.mount_flags,
            },
            signature: Signature::new(&self.name, &self.reason)?,
        })
    }
}

/// Who cancels or dismisses an action, and why.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Dismissal)]
pub struct Signed {
    name: String,
    reason: String,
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

impl ApplyForm {
    fn to_confirmation(&self) -> Result<Confirmation, Refusal> {
        Ok(Confirmation {
            typed: self.confirm.clone(),
            acknowledged: self.acknowledge.clone(),
            secrets: GivenSecrets::from_text(
                self.secrets.expose_secret(),
                self.mount_flags.expose_secret(),
            )?,
            signature: Signature::new(&self.name, &self.reason)?,
        })
    }

    /// For filling the form in again after a refusal.
    fn into_typed(self) -> Typed {
        Typed {
            confirm: self.confirm,
            acknowledge: self.acknowledge,
            secrets: self.secrets.expose_secret().to_owned(),
            mount_flags: self.mount_flags.expose_secret().to_owned(),
            name: self.name,
            reason: self.reason,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct PlanState {
    #[serde(flatten)]
    run: Run,
    /// A placeholder that the action left in Nomad, and how to remove it.
    leftover: Option<Remedy>,
    /// What is done and what is left now, while the action is interrupted and not closed.
    #[serde(rename = "standing")]
    remaining: Option<RemainingWork>,
}

pub async fn create(viewer: Viewer, Json(intent): Json<Intent>) -> Reply {
    let planned = viewer.site.actions.plan(intent, &viewer.actor).await;
    let run = planned.map_err(|refusal| viewer.refused(refusal))?;
    plan_as_json(&viewer, &run.id, StatusCode::OK).await
}

pub async fn read(viewer: Viewer, Path(id): Path<String>) -> Reply {
    plan_as_json(&viewer, &id, StatusCode::OK).await
}

pub async fn apply(
    viewer: Viewer,
    Path(id): Path<String>,
    Json(request): Json<ApplyRequest>,
) -> Reply {
    let applied = match request.into_confirmation() {
        Ok(confirmation) => apply_plan(&viewer, &id, confirmation).await,
        Err(refusal) => Err(refusal),
    };
    applied.map_err(|refusal| viewer.refused(refusal))?;
    plan_as_json(&viewer, &id, StatusCode::ACCEPTED).await
}

/// The body is optional, whatever the request's `Content-Type` says.
pub async fn cancel(viewer: Viewer, Path(id): Path<String>, body: Bytes) -> Reply {
    let mut signed = Signed::default();
    if !body.is_empty() {
        let parsed = Json::<Signed>::from_bytes(&body);
        signed = parsed
            .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error.body_text()))?
            .0;
    }
    let run = viewer.run(&id).await?;
    let cancelled = cancel_run(&viewer, &run, signed).await;
    cancelled.map_err(|refusal| viewer.refused(refusal))?;
    plan_as_json(&viewer, &id, StatusCode::ACCEPTED).await
}

pub async fn dismiss(viewer: Viewer, Path(id): Path<String>, Json(signed): Json<Signed>) -> Reply {
    let run = viewer.run(&id).await?;
    let dismissed = dismiss_run(&viewer, &run, signed).await;
    dismissed.map_err(|refusal| viewer.refused(refusal))?;
    plan_as_json(&viewer, &id, StatusCode::OK).await
}

/// This kind of form takes a blank field as one that is absent.
pub async fn create_by_form(
    viewer: Viewer,
    RepeatingForm(mut intent): RepeatingForm<Intent>,
) -> Reply {
    // The dialog shows each step as it happens, so it always follows the recovery of an enabled
    // node.
    intent.follow = true;
    let planned = viewer.site.actions.plan(intent, &viewer.actor).await;
    let run = planned.map_err(|refusal| viewer.refused(refusal))?;
    redirect_to_dialog(&viewer, &run.id).await
}

pub async fn page(viewer: Viewer, Path(id): Path<String>, head: Parts) -> Reply {
    render_dialog(&viewer, &id, head, None, Typed::default()).await
}

pub async fn apply_by_form(
    viewer: Viewer,
    Path(id): Path<String>,
    head: Parts,
    RepeatingForm(form): RepeatingForm<ApplyForm>,
) -> Reply {
    let applied = match form.to_confirmation() {
        Ok(confirmation) => apply_plan(&viewer, &id, confirmation).await,
        Err(refusal) => Err(refusal),
    };
    match applied {
        // `Used` is the second click of a double click. `Changed` is in the audit log, so the
        // dialog shows it by itself.
        Ok(_) | Err(Refusal::Used | Refusal::Changed(_)) => redirect_to_dialog(&viewer, &id).await,
        Err(refusal) => {
            let error = Some(viewer.refused(refusal));
            render_dialog(&viewer, &id, head, error, form.into_typed()).await
        }
    }
}

pub async fn cancel_by_form(
    viewer: Viewer,
    Path(id): Path<String>,
    Form(signed): Form<Signed>,
) -> Reply {
    let run = viewer.run(&id).await?;
    match cancel_run(&viewer, &run, signed).await {
        Ok(()) | Err(Refusal::NotRunning) => redirect_to_dialog(&viewer, &id).await,
        Err(refusal) => Err(viewer.refused(refusal)),
    }
}

pub async fn dismiss_by_form(
    viewer: Viewer,
    Path(id): Path<String>,
    Form(signed): Form<Signed>,
) -> Reply {
    let run = viewer.run(&id).await?;
    match dismiss_run(&viewer, &run, signed).await {
        Ok(()) | Err(Refusal::NotOpen) => redirect_to_dialog(&viewer, &id).await,
        Err(refusal) => Err(viewer.refused(refusal)),
    }
}

async fn apply_plan(viewer: &Viewer, id: &str, confirmation: Confirmation) -> Result<Run, Refusal> {
    let actions = &viewer.site.actions;
    actions.apply(id, confirmation, &viewer.actor).await
}

async fn cancel_run(viewer: &Viewer, run: &Run, signed: Signed) -> Result<(), Refusal> {
    let signature = Signature::new(&signed.name, &signed.reason)?;
    let actions = &viewer.site.actions;
    actions.cancel(run, signature, &viewer.actor).await
}

async fn dismiss_run(viewer: &Viewer, run: &Run, signed: Signed) -> Result<(), Refusal> {
    let signature = Signature::new(&signed.name, &signed.reason)?;
    let actions = &viewer.site.actions;
    actions.dismiss(run, signature, &viewer.actor).await
}

async fn plan_as_json(viewer: &Viewer, id: &str, status: StatusCode) -> Reply {
    let mut run = viewer.run(id).await?;
    let remaining = viewer.view.remaining_work(&run);
    if let Some(remaining) = &remaining {
        run.next = remaining.left.clone();
    }
    let state = PlanState {
        leftover: viewer.view.leftover(&run),
        remaining,
        run,
    };
    Ok((status, Json(state)).into_response())
}

async fn redirect_to_dialog(viewer: &Viewer, id: &str) -> Reply {
    let run = viewer.run(id).await?;
    let path = format!("/plans/{}", run.id);
    Ok(viewer.site.redirect(&path).into_response())
}

/// `error` is why the form was refused, and `typed` is what was in it.
async fn render_dialog(
    viewer: &Viewer,
    id: &str,
    mut head: Parts,
    error: Option<Problem>,
    typed: Typed,
) -> Reply {
    let run = viewer.run(id).await?;
    // The page's links must lead to the dialog, and not to the address that the form was posted to.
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
    // The dialog shows the obstacle anyway, so leave out an error that only repeats it.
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
