use app::pages;
use axum::extract::Path;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use domain::{Access, Kind};

use super::{Named, Problem, State, Viewer, query_of, render};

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
    let runs = viewer.runs(|store| store.recent_runs_on(&object)).unwrap_or_default();
    render::page(&viewer, head, move |frame| {
        pages::detail(&object, &runs).ok_or_else(|| Problem::absent(&object, &frame.view))
    })
    .await
}

pub async fn findings(viewer: Viewer, head: Parts) -> Reply {
    let query = query_of(&head.uri)?;
    Ok(render::page(&viewer, head, move |_| Ok(pages::findings::list(&query)?)).await)
}

pub async fn finding(viewer: Viewer, Path(id): Path<String>, head: Parts) -> Response {
    render::page(&viewer, head, move |_| pages::findings::detail(&id).ok_or_else(Problem::no_finding)).await
}

pub async fn audit(viewer: Viewer, head: Parts) -> Reply {
    let (query, runs) = (query_of(&head.uri)?, viewer.runs(|store| store.runs())?.into_iter().collect());
    Ok(render::page(&viewer, head, move |_| Ok(pages::audit::list(&runs, &query)?)).await)
}

pub async fn help(viewer: Viewer, head: Parts) -> Response {
    render::page(&viewer, head, |_| Ok(pages::help::findings())).await
}

pub async fn status(site: State, head: Parts) -> Reply {
    let viewer = if site.public_status {
        Viewer::anonymous(&site, &head, Access::Everything)
    } else {
        Viewer::of(&site, &head).await?
    };
    let policy = format!(
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors {}",
        site.frame_ancestors
    );
    // Often enough that, with the twelve seconds until data is stale, it turns unknown within fifteen.
    let headers = [(header::CONTENT_SECURITY_POLICY, policy), (header::REFRESH, "2".into())];
    Ok((headers, Html(render::status_page(&viewer, &head))).into_response())
}
