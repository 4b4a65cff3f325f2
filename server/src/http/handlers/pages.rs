//! The dashboard's pages. Each handler gathers what its page needs, and `app::pages` draws it.

use app::pages::{self, overview::RecentHistory};
use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use domain::diagnosis::causes;
use domain::plans::Run;
use domain::view::markdown;
use domain::view::namespaces::NamespaceSummary;
use domain::{HasPage, Kind};
use jiff::SignedDuration;

use super::params::{ObjectPath, SearchQuery, disk_of, page_query_of, pairs};
use super::status;
use crate::http::problem::Problem;
use crate::http::viewer::Viewer;
use crate::http::{audit, history, incidents, render};

/// How many of the fullest volumes the overview shows.
const FULLEST_VOLUMES: usize = 4;
/// How many incidents are read for the overview. It shows the first few that the viewer may read.
const LATEST_INCIDENTS: u32 = 20;

type Reply = Result<Response, Problem>;

pub async fn overview(viewer: Viewer, head: Parts) -> Response {
    let fullest_with_usage = |viewer: &Viewer| {
        domain::view::storage::fullest(&viewer.view, FULLEST_VOLUMES)
            .into_iter()
            .map(|it| (it.clone(), history::usage(viewer, it)))
            .collect()
    };
    let lately = RecentHistory {
        incidents: incidents::list(&viewer, LATEST_INCIDENTS).await.ok(),
        fullest: viewer.compute(fullest_with_usage).await,
    };
    render::page(&viewer, head, move |_| Ok(pages::overview::page(&lately))).await
}

pub async fn list(kind: Kind, viewer: Viewer, head: Parts) -> Reply {
    let query = page_query_of(&head.uri, &viewer)?;
    Ok(render::page(&viewer, head, move |_| Ok(pages::list(kind, &query)?)).await)
}

pub async fn detail(
    kind: Kind,
    viewer: Viewer,
    Path(path): Path<ObjectPath>,
    head: Parts,
) -> Reply {
    let object = path.to_ref(kind);
    // An allocation, a node or a host volume can also be asked for by its name or the start of its ID.
    if viewer.view.find(&object).is_none()
        && matches!(kind, Kind::Allocation | Kind::Node | Kind::HostVolume)
        && let [only] = Vec::from_iter(domain::view::objects_named(
            &viewer.view,
            kind,
            &object.id,
            None,
        ))[..]
    {
        return Ok(viewer.site.redirect(&only.path()).into_response());
    }
    let disk = disk_of(&head.uri);
    let past = history::past(&viewer, &object, disk.as_deref(), period_of(&head.uri)).await?;
    let subject = object.clone();
    let page = render::page_about(&viewer, head, &subject, move |frame| {
        Ok(pages::detail(&object, &past).unwrap_or_else(|| {
            let problem = Problem::absent(&object, &frame.view);
            render::set_status(problem.status);
            pages::absent(problem.title(), &problem.detail, &past)
        }))
    });
    Ok(page.await)
}

/// The period that a timeline is asked to cover. One that is out of range is ignored.
fn period_of(uri: &Uri) -> Option<SignedDuration> {
    let allowed = SignedDuration::from_mins(1)..=pages::status::LONGEST_PERIOD;
    pairs(uri)
        .filter(|(name, _)| name == "period")
        .find_map(|(_, value)| domain::parse_duration(&value).ok())
        .filter(|period| allowed.contains(period))
}

pub async fn findings(viewer: Viewer, head: Parts) -> Reply {
    let query = page_query_of(&head.uri, &viewer)?;
    Ok(render::page(&viewer, head, move |_| Ok(pages::findings::list(&query)?)).await)
}

pub async fn finding(viewer: Viewer, Path(id): Path<String>, head: Parts) -> Response {
    let findings = &viewer.view.findings;
    let Some(finding) = findings.get(&*id) else {
        // A link to a finding outlives the finding, and then leads to its incident.
        return match incidents::latest_with_cause(&viewer, &id).await {
            Some(incident) => viewer.site.redirect(&incident.path()).into_response(),
            None => render::page(&viewer, head, |_| Err(Problem::no_finding())).await,
        };
    };
    let root_cause = causes::root_of(findings, finding);
    let incident =
        incidents::open_with_cause(&viewer, &root_cause.id).filter(|it| it.ended_at.is_none());
    let timeline = match markdown::timeline_subject(finding) {
        Some(subject) => history::timeline(&viewer, subject, None, history::RECENT)
            .await
            .unwrap_or_default(),
        None => Default::default(),
    };
    let draw = move |_: &_| {
        pages::findings::detail(&id, &timeline, incident.as_ref()).ok_or_else(Problem::no_finding)
    };
    render::page(&viewer, head, draw).await
}

pub async fn audit(viewer: Viewer, head: Parts) -> Reply {
    let asked = page_query_of(&head.uri, &viewer)?;
    // The number of entries is known only after a read. If the page that was asked for turns out to
    // be past the end, read the last page instead.
    let first = asked.clone().fitted::<Run>(|_| usize::MAX);
    let (mut found, has_any) = audit::page(&viewer, &first).await?;
    let query = asked.fitted::<Run>(|_| found.total);
    if query.page != first.page {
        (found, _) = audit::page(&viewer, &query).await?;
    }
    Ok(render::page(&viewer, head, move |_| {
        Ok(pages::audit::list(&found, has_any, &query))
    })
    .await)
}

pub async fn departed(viewer: Viewer, head: Parts) -> Reply {
    let query = page_query_of(&head.uri, &viewer)?;
    let departed = history::departed_volumes(&viewer).await?;
    let departed = departed.into_iter().collect();
    Ok(render::page(&viewer, head, move |_| {
        Ok(pages::departed::list(&departed, &query)?)
    })
    .await)
}

pub async fn doubts(viewer: Viewer, head: Parts) -> Reply {
    let query = page_query_of(&head.uri, &viewer)?;
    Ok(render::page(&viewer, head, move |frame| {
        Ok(pages::doubts::list(&frame.view.doubts().collect(), &query)?)
    })
    .await)
}

pub async fn namespaces(viewer: Viewer, head: Parts) -> Reply {
    let query = page_query_of(&head.uri, &viewer)?;
    Ok(render::page(&viewer, head, move |frame| {
        let all = NamespaceSummary::all(&frame.view, frame.now);
        Ok(pages::namespaces::list(&all, &query)?)
    })
    .await)
}

pub async fn probe_help(viewer: Viewer, head: Parts) -> Response {
    render::page(&viewer, head, |_| Ok(pages::help::probe())).await
}

pub async fn help(viewer: Viewer, head: Parts) -> Response {
    render::page(&viewer, head, |_| Ok(pages::help::findings())).await
}

pub async fn history(
    kind: Kind,
    viewer: Viewer,
    Path(path): Path<ObjectPath>,
    head: Parts,
) -> Reply {
    let query = page_query_of(&head.uri, &viewer)?;
    let (object, timeline) = history::whole_timeline(&viewer, &path.to_ref(kind), None).await?;
    Ok(render::page(&viewer, head, move |_| {
        Ok(pages::history::list(&object, &timeline, &query)?)
    })
    .await)
}

pub async fn search(viewer: Viewer, Query(query): Query<SearchQuery>, head: Parts) -> Response {
    let hits = history::search(&viewer, &query.q).await;
    render::page(&viewer, head, move |_| {
        Ok(pages::search::page(&query.q, &hits))
    })
    .await
}

pub async fn embed(viewer: Viewer, head: Parts) -> Response {
    let url = viewer.site.url(&head);
    let why_not = if viewer.site.shows_status() {
        None
    } else {
        Some(status::NOT_PUBLIC)
    };
    render::page(&viewer, head, move |_| {
        Ok(pages::embed::page(&url, why_not))
    })
    .await
}
