//! Runs `csiwatch check --server` on what the dashboard knows, as far as the caller may read it.

use std::sync::Arc;

use axum::Json;
use axum::extract::Query;
use axum::http::StatusCode;
use domain::view::Focus;
use domain::{Facts, Report, View};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::http::problem::Problem;
use crate::http::viewer::Viewer;
use crate::terminal::{Origin, Printout};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckQuery {
    plugin: Option<String>,
    namespace: Option<String>,
    node: Option<String>,
    grace: Option<SignedDuration>,
    #[serde(default)]
    json: bool,
}

pub async fn run(
    viewer: Viewer,
    Query(query): Query<CheckQuery>,
) -> Result<Json<Printout>, Problem> {
    let Some(observed_at) = viewer.latest.observed_at else {
        return Err(Problem::not_read_yet(&viewer.latest));
    };
    let focus = Focus {
        plugin: query.plugin,
        namespace: query.namespace,
        node: query.node,
    };
    focus
        .check_access(&viewer.actor.access)
        .map_err(|why| Problem::new(StatusCode::FORBIDDEN, why))?;
    let print = move |viewer: &Viewer| {
        let Viewer {
            site,
            latest,
            actor,
            ..
        } = viewer;
        let report = focus
            .narrow(report_with_grace(viewer, observed_at, query.grace))
            .map_err(|why| Problem::new(StatusCode::NOT_FOUND, why))?;
        let mut view = View::with(
            report.into(),
            &actor.access,
            &latest.excerpts,
            &latest.figures,
        );
        // The report is dated by its last change, but Nomad has confirmed it since.
        view.observed_at = observed_at;
        let origin = if latest.recorded_at.is_some() {
            Origin::Recording
        } else {
            Origin::Dashboard
        };
        Ok(Json(Printout::of(&view, origin, &site.clock, query.json)))
    };
    viewer.compute(print).await
}

/// The latest report, derived again if the caller gives a grace period. A stale report is not
/// derived again, because the new one would pass for fresh.
fn report_with_grace(
    viewer: &Viewer,
    observed_at: Timestamp,
    grace: Option<SignedDuration>,
) -> Report {
    let report = &viewer.latest.report;
    match grace {
        Some(grace) if !report.stale => {
            let facts = Arc::new(Facts {
                observed_at,
                ..Facts::clone(&report.facts)
            });
            let memory = viewer.site.publisher.memory();
            domain::derive(facts, &memory, observed_at, grace).0
        }
        _ => Report::clone(report),
    }
}
