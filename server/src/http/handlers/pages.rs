use app::pages::{self, overview::Lately};
use axum::extract::{Path, Query};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use domain::diagnosis::causes;
use domain::plans::Run;
use domain::view::markdown;
use domain::{HasPage, Kind};
use jiff::SignedDuration;

use super::params::{ObjectPath, SearchQuery, disk_of, page_query_of, pairs};
use super::status;
use crate::http::history::RECENT;
use crate::http::problem::Problem;
use crate::http::render;
use crate::http::viewer::Viewer;

const FULLEST: usize = 4;
/// Of the latest incidents, the overview shows the first few that the viewer may read.
const LATEST: u32 = 20;

type Reply = Result<Response, Problem>;

pub async fn overview(viewer: Viewer, head: Parts) -> Response {
    let with_usage = |viewer: &Viewer| {
        viewer
            .view
            .fullest(FULLEST)
            .into_iter()
            .map(|it| (it.this.clone(), viewer.usage(&it.this)))
            .collect()
    };
    let lately = Lately {
        incidents: viewer.incidents(LATEST).await.ok(),
        fullest: viewer.aside(with_usage).await,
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
    Path(named): Path<ObjectPath>,
    head: Parts,
) -> Reply {
    let object = named.to_ref(kind);
    if viewer.view.find(&object).is_none()
        && matches!(kind, Kind::Allocation | Kind::Node)
        && let [only] = Vec::from_iter(viewer.view.called(kind, &object.id, None))[..]
    {
        return Ok(viewer.site.redirect(&only.path()).into_response());
    }
    let periods = SignedDuration::from_mins(1)..=pages::status::LONGEST_PERIOD;
    let asked = pairs(&head.uri).find_map(|(name, value)| {
        domain::parse_duration(&value)
            .ok()
            .filter(|_| name == "period")
    });
    let past = viewer
        .past(
            &object,
            disk_of(&head.uri).as_deref(),
            asked.filter(|it| periods.contains(it)),
        )
        .await?;
    let subject = object.clone();
    let page = render::page_about(&viewer, head, Some(&subject), move |frame| {
        Ok(pages::detail(&object, &past).unwrap_or_else(|| {
            let problem = Problem::absent(&object, &frame.view);
            render::set_status(problem.status);
            pages::absent(problem.title(), &problem.detail, &past)
        }))
    });
    Ok(page.await)
}

pub async fn findings(viewer: Viewer, head: Parts) -> Reply {
    let query = page_query_of(&head.uri, &viewer)?;
    Ok(render::page(&viewer, head, move |_| Ok(pages::findings::list(&query)?)).await)
}

pub async fn finding(viewer: Viewer, Path(id): Path<String>, head: Parts) -> Response {
    let (findings, found) = (&viewer.view.findings, viewer.view.findings.get(&*id));
    let incident = match found {
        Some(finding) => viewer.open_incident_of(&causes::root_of(findings, finding).id),
        None => viewer.last_incident_of(&id).await,
    };
    let timeline = match (found.map(markdown::timeline_subject), &incident) {
        // A link to a finding outlives it.
        (None, Some(incident)) => return viewer.site.redirect(&incident.path()).into_response(),
        (Some(Some(subject)), _) => viewer
            .timeline(subject, None, RECENT)
            .await
            .unwrap_or_default(),
        _ => Default::default(),
    };
    let incident = incident.filter(|it| it.ended_at.is_none());
    let draw = move |_: &_| {
        pages::findings::detail(&id, &timeline, incident.as_ref()).ok_or_else(Problem::no_finding)
    };
    render::page(&viewer, head, draw).await
}

pub async fn audit(viewer: Viewer, head: Parts) -> Reply {
    let asked = page_query_of(&head.uri, &viewer)?;
    let first = asked.clone().fitted::<Run>(|_| usize::MAX);
    let (mut found, has_any) = viewer.audit(&first).await?;
    let query = asked.fitted::<Run>(|_| found.total);
    if query.page != first.page {
        (found, _) = viewer.audit(&query).await?;
    }
    Ok(render::page(&viewer, head, move |_| {
        Ok(pages::audit::list(&found, has_any, &query))
    })
    .await)
}

pub async fn departed(viewer: Viewer, head: Parts) -> Reply {
    let (query, departed) = (
        page_query_of(&head.uri, &viewer)?,
        viewer.departed().await?.into_iter().collect(),
    );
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

pub async fn probe_help(viewer: Viewer, head: Parts) -> Response {
    render::page(&viewer, head, |_| Ok(pages::help::probe())).await
}

pub async fn help(viewer: Viewer, head: Parts) -> Response {
    render::page(&viewer, head, |_| Ok(pages::help::findings())).await
}

pub async fn history(
    kind: Kind,
    viewer: Viewer,
    Path(named): Path<ObjectPath>,
    head: Parts,
) -> Reply {
    let (query, (object, timeline)) = (
        page_query_of(&head.uri, &viewer)?,
        viewer.whole_timeline(&named.to_ref(kind), None).await?,
    );
    Ok(render::page(&viewer, head, move |_| {
        Ok(pages::history::list(&object, &timeline, &query)?)
    })
    .await)
}

pub async fn search(viewer: Viewer, Query(sought): Query<SearchQuery>, head: Parts) -> Response {
    let hits = viewer.search(&sought.q).await;
    render::page(&viewer, head, move |_| {
        Ok(pages::search::page(&sought.q, &hits))
    })
    .await
}

pub async fn embed(viewer: Viewer, head: Parts) -> Response {
    let (url, why_not) = (
        viewer.site.url(&head),
        (!viewer.site.shows_status()).then_some(status::NOT_PUBLIC),
    );
    render::page(&viewer, head, move |_| {
        Ok(pages::embed::page(&url, why_not))
    })
    .await
}
