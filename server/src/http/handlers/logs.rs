//! A plugin's log, read with the viewer's own token.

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
    Path(named): Path<ObjectPath>,
    Query(wanted): Query<LogQuery>,
) -> Result<Json<LogTail>, Problem> {
    let (allocation, task) = choose(&viewer, &named, wanted.task)?;
    Ok(Json(LogTail {
        text: read(&viewer, &allocation, &task, wanted.stream).await?,
        task,
        stream: wanted.stream,
    }))
}

pub async fn page(
    viewer: Viewer,
    Path(named): Path<ObjectPath>,
    Query(wanted): Query<LogQuery>,
    head: Parts,
) -> Result<Response, Problem> {
    let (allocation, task) = choose(&viewer, &named, wanted.task)?;
    let text = read(&viewer, &allocation, &task, wanted.stream).await;
    let status = text
        .as_ref()
        .map_or_else(|problem| problem.status, |_| StatusCode::OK);
    let tail = Tail {
        allocation,
        task,
        stream: wanted.stream,
        text: text.map_err(|problem| problem.detail),
    };
    Ok(render::page_with_status(&viewer, head, status, move || pages::log(&tail)).await)
}

fn choose(
    viewer: &Viewer,
    named: &ObjectPath,
    task: Option<String>,
) -> Result<(Ref, String), Problem> {
    let object = named.to_ref(Kind::Allocation);
    let alloc = viewer
        .view
        .allocations
        .get(&object)
        .ok_or_else(|| Problem::absent(&object, &viewer.view))?;
    let none = |why| {
        Problem::new(
            StatusCode::NOT_FOUND,
            format!("Allocation {} {why}.", alloc.this),
        )
    };
    if alloc.plugins.is_empty() {
        return Err(none("runs no CSI plugin, and csiwatch reads no other logs"));
    }
    let task = task.or_else(|| Some(alloc.facts.telling_event()?.task.to_string()));
    Ok((
        alloc.this.clone(),
        task.ok_or_else(|| none("has started no task, so it has no log"))?,
    ))
}

async fn read(
    viewer: &Viewer,
    allocation: &Ref,
    task: &str,
    stream: Stream,
) -> Result<String, Problem> {
    if let Some(log) = viewer
        .site
        .recorded_logs
        .iter()
        .find(|it| *allocation == it.allocation && it.stream == stream)
    {
        return Ok(log.text.clone());
    }
    // With ACLs on, a viewer always has a client of their own.
    let nomad = viewer.actor.nomad.as_ref().or(viewer.site.nomad.as_ref());
    let nomad = nomad.ok_or(Problem::new(
        StatusCode::NOT_FOUND,
        "This recording holds no such log.",
    ))?;
    nomad
        .log_tail(allocation, task, stream)
        .await
        .map_err(|error| match error.is_forbidden() {
            true => Problem::new(
                StatusCode::FORBIDDEN,
                format!(
                    "Your token needs read-logs in namespace {}.",
                    allocation.key().namespace
                ),
            ),
            false => Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("The log cannot be read: {error}."),
            ),
        })
}
