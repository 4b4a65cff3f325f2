//! The end of a plugin's log, as a page and as JSON. It is read from Nomad with the viewer's own
//! token.

use app::pages::{self, Tail};
use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use domain::view::Stream;
use domain::{Kind, Ref};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::params::ObjectPath;
use crate::http::problem::Problem;
use crate::http::render;
use crate::http::viewer::Viewer;

#[derive(Deserialize)]
pub struct LogQuery {
    #[serde(default)]
    stream: Stream,
    task: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct LogTail {
    task: String,
    stream: Stream,
    /// The last 64 KiB, with what looks secret masked.
    text: String,
}

pub async fn json(
    viewer: Viewer,
    Path(path): Path<ObjectPath>,
    Query(query): Query<LogQuery>,
) -> Result<Json<LogTail>, Problem> {
    let (allocation, task) = choose_task(&viewer, &path, query.task)?;
    let text = read(&viewer, &allocation, &task, query.stream).await?;
    Ok(Json(LogTail {
        text,
        task,
        stream: query.stream,
    }))
}

pub async fn page(
    viewer: Viewer,
    Path(path): Path<ObjectPath>,
    Query(query): Query<LogQuery>,
    head: Parts,
) -> Result<Response, Problem> {
    let (allocation, task) = choose_task(&viewer, &path, query.task)?;
    let text = read(&viewer, &allocation, &task, query.stream).await;
    let status = match &text {
        Ok(_) => StatusCode::OK,
        Err(problem) => problem.status,
    };
    let tail = Tail {
        allocation,
        task,
        stream: query.stream,
        text: text.map_err(|problem| problem.detail),
    };
    Ok(render::page_with_status(&viewer, head, status, move || pages::log(&tail)).await)
}

/// Finds the plugin's allocation, and the task whose log to read: the one that was asked for, or
/// else the one in trouble.
fn choose_task(
    viewer: &Viewer,
    path: &ObjectPath,
    asked_for: Option<String>,
) -> Result<(Ref, String), Problem> {
    let object = path.to_ref(Kind::Allocation);
    let Some(allocation) = viewer.view.allocations.get(&object) else {
        return Err(Problem::absent(&object, &viewer.view));
    };
    let no_log = |why: &str| {
        let detail = format!("Allocation {} {why}.", allocation.this);
        Problem::new(StatusCode::NOT_FOUND, detail)
    };
    if allocation.plugins.is_empty() {
        return Err(no_log(
            "runs no CSI plugin, and csiwatch reads no other logs",
        ));
    }
    let task = match (asked_for, allocation.facts.most_useful_event()) {
        (Some(task), _) => task,
        (None, Some(event)) => event.task.to_string(),
        (None, None) => return Err(no_log("has started no task, so it has no log")),
    };
    Ok((allocation.this.clone(), task))
}

async fn read(
    viewer: &Viewer,
    allocation: &Ref,
    task: &str,
    stream: Stream,
) -> Result<String, Problem> {
    for log in &viewer.site.recorded_logs {
        if *allocation == log.allocation && log.stream == stream {
            return Ok(log.text.clone());
        }
    }
    // With ACLs on, a viewer always has a client with their own token. So csiwatch's own client is
    // used only with ACLs off.
    let Some(nomad) = viewer.actor.nomad.as_ref().or(viewer.site.nomad.as_ref()) else {
        let detail = "This recording holds no such log.";
        return Err(Problem::new(StatusCode::NOT_FOUND, detail));
    };
    match nomad.log_tail(allocation, task, stream).await {
        Ok(text) => Ok(text),
        Err(error) if error.is_forbidden() => {
            let namespace = allocation.key().namespace;
            let detail = format!("Your token needs read-logs in namespace {namespace}.");
            Err(Problem::new(StatusCode::FORBIDDEN, detail))
        }
        Err(error) => {
            let detail = format!("The log cannot be read: {error}.");
            Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail))
        }
    }
}
