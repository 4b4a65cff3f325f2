//! `csiwatch check`, by what the dashboard knows and as far as the caller may read.

use std::sync::Arc;

use axum::Json;
use axum::extract::Query;
use axum::http::StatusCode;
use domain::view::Focus;
use domain::{Facts, Report, View};
use jiff::SignedDuration;
use serde::Deserialize;

use crate::http::problem::Problem;
use crate::http::viewer::Viewer;
use crate::terminal::{Origin, Printout};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Asked {
    plugin: Option<String>,
    namespace: Option<String>,
    node: Option<String>,
    grace: Option<SignedDuration>,
    #[serde(default)]
    json: bool,
}

pub async fn answer(viewer: Viewer, Query(asked): Query<Asked>) -> Result<Json<Printout>, Problem> {
    let Asked {
        plugin,
        namespace,
        node,
        grace,
        json,
    } = asked;
    let focus = Focus {
        plugin,
        namespace,
        node,
    };
    let Some(observed_at) = viewer.latest.observed_at else {
        let why = viewer
            .latest
            .trouble
            .map_or("Nomad has not been read yet.".into(), |trouble| {
                trouble.what
            });
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, why));
    };
    focus
        .require_sight(&viewer.actor.access)
        .map_err(|why| Problem::new(StatusCode::FORBIDDEN, why))?;
    let print = move |Viewer {
                          site,
                          latest,
                          actor,
                          ..
                      }: &Viewer| {
        let facts = Arc::new(Facts {
            observed_at,
            ..Facts::clone(&latest.report.facts)
        });
        let report = match grace.filter(|_| !latest.report.stale) {
            Some(grace) => domain::derive(facts, &site.publisher.memory(), observed_at, grace).0,
            None => Report::clone(&latest.report),
        };
        let report = focus
            .narrow(report)
            .map_err(|why| Problem::new(StatusCode::NOT_FOUND, why))?;
        let mut view = View::with(
            report.into(),
            &actor.access,
            &latest.excerpts,
            &latest.figures,
        );
        // The report is as old as its last change, and Nomad has confirmed it since.
        view.observed_at = observed_at;
        let origin = if latest.recorded_at.is_some() {
            Origin::Recording
        } else {
            Origin::Dashboard
        };
        Ok(Json(Printout::of(&view, origin, json)))
    };
    viewer.aside(print).await
}
