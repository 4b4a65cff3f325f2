//! Lists, creates and lifts mutes, through the API and through a page's forms.

use app::islands::DRAFT_TAKEN;
use axum::extract::Path;
use axum::response::{Redirect, Response};
use axum::{Form, Json};
use domain::Kind;
use domain::plans::Run;
use domain::view::finding_path;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use utoipa::ToSchema;

use super::api;
use crate::actions::{Refusal, Signature};
use crate::clock;
use crate::http::json;
use crate::http::problem::Problem;
use crate::http::viewer::Viewer;

/// Either a `finding` and a `duration`, or for maintenance a `kind`, an `id` and its times.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MuteRequest {
    /// Its ID.
    finding: Option<String>,
    /// `node`, `plugin`, `volume` or `host-volume`.
    kind: Option<Kind>,
    /// For a node also its name.
    #[serde(default)]
    id: String,
    /// For a volume. By default `default`.
    #[serde(default)]
    namespace: String,
    reason: String,
    /// Yours, for the audit log.
    #[serde(default)]
    name: String,
    /// Such as `2030-01-31T22:00:00Z`. A time without an offset is in UTC. By default now.
    #[serde(default)]
    start: String,
    #[serde(default)]
    end: String,
    /// Such as `90m`, `8h` or `7d`. Maintenance takes it in place of `end`.
    #[serde(default)]
    duration: String,
}

impl MuteRequest {
    fn duration(&self) -> Result<SignedDuration, Refusal> {
        domain::parse_duration(&self.duration)
            .map_err(|why| Refusal::Invalid(format!("Bad duration: {why}.")))
    }

    /// The start and the end of maintenance.
    fn period(&self) -> Result<(Timestamp, Timestamp), Refusal> {
        let start = parse_time("start", &self.start)?.unwrap_or_else(clock::now);
        let end = match (parse_time("end", &self.end)?, self.duration.is_empty()) {
            (Some(end), true) => end,
            (None, false) => start
                .checked_add(self.duration()?)
                .unwrap_or(Timestamp::MAX),
            _ => return Err(Refusal::Invalid("Give either an end or a duration.".into())),
        };
        Ok((start, end))
    }
}

/// `None` for a field that was left blank.
fn parse_time(field: &str, text: &str) -> Result<Option<Timestamp>, Refusal> {
    if text.is_empty() {
        return Ok(None);
    }
    // A browser's field for a time sends no offset.
    match text.parse().or_else(|_| format!("{text}Z").parse()) {
        Ok(time) => Ok(Some(time)),
        Err(_) => Err(Refusal::Invalid(format!(
            "The {field} cannot be {text:?}. Give a time such as 2030-01-31T22:00:00Z."
        ))),
    }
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
    let run = mute(&viewer, &request).await;
    Ok(json::response(&run.map_err(|it| viewer.refused(it))?))
}

pub async fn create_by_form(
    viewer: Viewer,
    Form(request): Form<MuteRequest>,
) -> Result<Redirect, Problem> {
    mute(&viewer, &request)
        .await
        .map_err(|it| viewer.refused(it))?;
    let route = match &request.finding {
        Some(finding) => finding_path(finding) + DRAFT_TAKEN,
        None => "/alerts".into(),
    };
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

async fn mute(viewer: &Viewer, request: &MuteRequest) -> Result<Run, Refusal> {
    let signature = Signature::new(&request.name, &request.reason)?;
    let Viewer {
        site, view, actor, ..
    } = viewer;
    let has_times = !request.start.is_empty() || !request.end.is_empty();
    match (&request.finding, request.kind) {
        (Some(finding), None) if !has_times => {
            site.actions
                .mute(view, finding, signature, request.duration()?, actor)
                .await
        }
        (None, Some(kind)) => {
            let subject = view
                .subject_of_work(kind, request.namespace.trim(), request.id.trim())
                .map_err(Refusal::Invalid)?;
            site.actions
                .plan_work(view, subject, request.period()?, signature, actor)
                .await
        }
        _ => Err(Refusal::Invalid(
            "Give either a finding and a duration, or for maintenance a kind, an id and its times."
                .into(),
        )),
    }
}

async fn unmute(viewer: &Viewer, finding: &str) -> Result<Run, Problem> {
    let actions = &viewer.site.actions;
    let result = actions.unmute(&viewer.view, finding, &viewer.actor).await;
    result.map_err(|refusal| viewer.refused(refusal))
}
