//! Checks a job's file, for `csiwatch check --job --server` and for the page to paste one into.

use app::pages::job_check::{self as page, Pasted};
use axum::extract::Query;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use axum::{Form, Json};
use domain::Facts;
use domain::view::JobCheck;
use serde::Deserialize;

use crate::http::problem::Problem;
use crate::http::render;
use crate::http::viewer::Viewer;
use crate::job_check::{Error, Inquiry, JobRequest, MAX_BYTES};
use crate::terminal::{Origin, Printout};

/// A form spells a byte with up to three.
pub const MAX_BODY_BYTES: usize = 4 * MAX_BYTES;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Format {
    #[serde(default)]
    json: bool,
}

pub async fn run(
    viewer: Viewer,
    Query(format): Query<Format>,
    Json(request): Json<JobRequest>,
) -> Result<Json<Printout>, Problem> {
    let check = check(&viewer, &request).await?;
    Ok(Json(Printout::of_job(
        &check,
        Origin::Dashboard,
        &viewer.site.clock,
        format.json,
    )))
}

pub async fn empty_page(viewer: Viewer, head: Parts) -> Response {
    render::page(&viewer, head, |_| Ok(page::page(&Pasted::default(), None))).await
}

/// Answers with the page itself, because a redirect would have to keep the text somewhere.
pub async fn run_by_form(viewer: Viewer, head: Parts, Form(request): Form<JobRequest>) -> Response {
    let outcome = check(&viewer, &request).await;
    let status = outcome
        .as_ref()
        .err()
        .map_or(StatusCode::OK, |problem| problem.status);
    let outcome = outcome.map_err(|problem| problem.detail);
    let JobRequest {
        job,
        variables,
        namespace,
    } = request;
    let pasted = Pasted {
        job,
        variables,
        namespace,
    };
    render::page_with_status(&viewer, head, status, move || {
        page::page(&pasted, Some(&outcome))
    })
    .await
}

async fn check(viewer: &Viewer, request: &JobRequest) -> Result<JobCheck, Problem> {
    let Viewer {
        site,
        latest,
        actor,
        ..
    } = viewer;
    let Some(watcher) = &site.watcher else {
        let why = "A job is checked against a live Nomad, and this is a recording.";
        return Err(Problem::new(StatusCode::CONFLICT, why));
    };
    let (Some(observed_at), false) = (latest.observed_at, latest.report.stale) else {
        let why = "csiwatch has no current facts of Nomad, so it cannot judge a job.";
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, why));
    };
    let facts = Facts {
        observed_at,
        ..Facts::clone(&latest.report.facts)
    };
    let asker = actor.nomad.as_ref().unwrap_or(&watcher.nomad);
    let inquiry = Inquiry::gather(request, facts, watcher, asker, &actor.access)
        .await
        .map_err(problem_of)?;
    let judge = move |viewer: &Viewer| {
        let memory = viewer.site.publisher.memory();
        inquiry.judge(&viewer.latest.report, &memory, &viewer.actor.access)
    };
    Ok(viewer.compute(judge).await)
}

fn problem_of(error: Error) -> Problem {
    let status = match error {
        Error::Invalid(_) => StatusCode::BAD_REQUEST,
        Error::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Error::Forbidden(_) => StatusCode::FORBIDDEN,
        Error::Nomad(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    Problem::new(status, error)
}
