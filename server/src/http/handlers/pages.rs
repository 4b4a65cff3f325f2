use app::pages::{self, Past};
use axum::extract::{Path, Query};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::Response;
use domain::{Kind, history, markdown};

use super::params::{Named, Sought, query_of};
use super::status;
use crate::http::{Problem, Viewer, render};

/// Of the spans behind the timeline on a detail page or in a bug report.
const RECENT: u32 = 30;
const RECENT_RUNS: u32 = 5;

type Reply = Result<Response, Problem>;

pub async fn overview(viewer: Viewer, head: Parts) -> Response {
    render::page(&viewer, head, |_| Ok(pages::overview::page())).await
}

pub async fn list(kind: Kind, viewer: Viewer, head: Parts) -> Reply {
    let query = query_of(&head.uri)?;
    Ok(render::page(&viewer, head, move |_| Ok(pages::list(kind, &query)?)).await)
}

pub async fn detail(kind: Kind, viewer: Viewer, Path(named): Path<Named>, head: Parts) -> Response {
    let object = named.to_ref(kind);
    // Trouble with the data folder must not take the page down.
    let past = Past {
        runs: viewer.runs(|store| store.runs_on(&object, RECENT_RUNS)).unwrap_or_default(),
        timeline: history::KINDS
            .contains(&kind)
            .then(|| viewer.timeline(&object, RECENT).ok())
            .flatten()
            .unwrap_or_default(),
    };
    render::page(&viewer, head, move |frame| {
        Ok(pages::detail(&object, &past).unwrap_or_else(|| {
            let problem = Problem::absent(&object, &frame.view);
            render::set_status(problem.status);
            pages::absent(problem.title(), &problem.detail, &past)
        }))
    })
    .await
}

pub async fn findings(viewer: Viewer, head: Parts) -> Reply {
    let query = query_of(&head.uri)?;
    Ok(render::page(&viewer, head, move |_| Ok(pages::findings::list(&query)?)).await)
}

pub async fn finding(viewer: Viewer, Path(id): Path<String>, head: Parts) -> Response {
    let subject = viewer.view.findings.get(&id).and_then(markdown::timeline_subject);
    let timeline = subject.and_then(|subject| viewer.timeline(subject, RECENT).ok()).unwrap_or_default();
    render::page(&viewer, head, move |_| pages::findings::detail(&id, &timeline).ok_or_else(Problem::no_finding)).await
}

pub async fn audit(viewer: Viewer, head: Parts) -> Reply {
    let (query, runs) = (query_of(&head.uri)?, viewer.runs(|store| store.runs())?.into_iter().collect());
    Ok(render::page(&viewer, head, move |_| Ok(pages::audit::list(&runs, &query)?)).await)
}

pub async fn help(viewer: Viewer, head: Parts) -> Response {
    render::page(&viewer, head, |_| Ok(pages::help::findings())).await
}

pub async fn history(kind: Kind, viewer: Viewer, Path(named): Path<Named>, head: Parts) -> Reply {
    let (query, (object, timeline)) = (query_of(&head.uri)?, viewer.whole_timeline(&named.to_ref(kind))?);
    Ok(render::page(&viewer, head, move |_| Ok(pages::history::list(&object, &timeline, &query)?)).await)
}

pub async fn search(viewer: Viewer, Query(sought): Query<Sought>, head: Parts) -> Response {
    render::page(&viewer, head, move |_| Ok(pages::search::page(&sought.q))).await
}

pub async fn embed(viewer: Viewer, head: Parts) -> Response {
    let site = &viewer.site;
    let host = head.headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or("localhost");

    let (url, why_not) =
        (site.hosts.origin(host) + &site.base_path, (!site.shows_status()).then_some(status::NOT_PUBLIC));
    render::page(&viewer, head, move |_| Ok(pages::embed::page(&url, why_not))).await
}
