use app::pages;
use axum::extract::Path;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use domain::Kind;

use super::{Named, Problem, State, query_of, render};

type Reply = Result<Response, Problem>;

pub async fn overview(site: State, head: Parts) -> Response {
    render::page(&site, head, |_| Ok(pages::overview::page())).await
}

pub async fn list(kind: Kind, site: State, head: Parts) -> Reply {
    let query = query_of(&head.uri)?;
    Ok(render::page(&site, head, move |_| Ok(pages::list(kind, &query)?)).await)
}

pub async fn detail(kind: Kind, site: State, Path(named): Path<Named>, head: Parts) -> Response {
    let object = named.to_ref(kind);
    let runs = site.stored(|store| store.recent_runs_on(&object)).unwrap_or_default();
    render::page(&site, head, move |frame| {
        pages::detail(&object, &runs).ok_or_else(|| Problem::absent(&object, &frame.view))
    })
    .await
}

pub async fn findings(site: State, head: Parts) -> Reply {
    let query = query_of(&head.uri)?;
    Ok(render::page(&site, head, move |_| Ok(pages::findings::list(&query)?)).await)
}

pub async fn finding(site: State, Path(id): Path<String>, head: Parts) -> Response {
    render::page(&site, head, move |_| pages::findings::detail(&id).ok_or_else(Problem::no_finding)).await
}

pub async fn audit(site: State, head: Parts) -> Reply {
    let (query, runs) = (query_of(&head.uri)?, site.stored(|store| store.runs())?.into_iter().collect());
    Ok(render::page(&site, head, move |_| Ok(pages::audit::list(&runs, &query)?)).await)
}

pub async fn help(site: State, head: Parts) -> Response {
    render::page(&site, head, |_| Ok(pages::help::findings())).await
}

pub async fn status(site: State, head: Parts) -> impl IntoResponse {
    let policy = format!(
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors {}",
        site.frame_ancestors
    );
    // Often enough that, with the twelve seconds until data is stale, it turns unknown within fifteen.
    (
        [(header::CONTENT_SECURITY_POLICY, policy), (header::REFRESH, "2".into())],
        Html(render::status_page(&site, &head)),
    )
}
