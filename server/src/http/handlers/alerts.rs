//! The alerts page, and the test message for the webhook.

use app::pages;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Redirect, Response};

use crate::http::problem::Problem;
use crate::http::render;
use crate::http::viewer::Viewer;

pub async fn page(viewer: Viewer, head: Parts) -> Response {
    let mutes = viewer.mutes().await;
    render::page(&viewer, head, move |_| Ok(pages::alerts::page(&mutes))).await
}

pub async fn test(viewer: Viewer) -> Result<StatusCode, Problem> {
    let Viewer { site, actor, .. } = &viewer;
    site.actions
        .admit_test(actor)
        .await
        .map_err(|refusal| viewer.refused(refusal))?;
    let Err(why) = site.alerts.send_test(&actor.name).await else {
        return Ok(StatusCode::NO_CONTENT);
    };
    let status = if site.alerts.has_webhook() {
        StatusCode::BAD_GATEWAY
    } else {
        StatusCode::CONFLICT
    };
    let detail = format!("The test message did not get through: {why}.");
    Err(Problem::new(status, detail))
}

pub async fn test_by_form(viewer: Viewer) -> Result<Redirect, Problem> {
    let back = viewer.site.redirect("/alerts?tested=1");
    test(viewer).await?;
    Ok(back)
}
