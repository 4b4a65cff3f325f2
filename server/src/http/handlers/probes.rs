//! Takes a probe's report. Its signature stands in for a token.

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use domain::NodeId;
use domain::facts::Source;
use domain::state::Disk;

use crate::http::problem::Problem;
use crate::http::site::{Site, State};
use crate::probe::{CLOCK_HEADER, MOST_BYTES, Refusal, SIGNATURE_HEADER};
use crate::telemetry;

pub async fn receive(site: State, headers: HeaderMap, body: Body) -> Response {
    let outcome = take(&site, &headers, body).await;
    let word = outcome.as_ref().map_or_else(<&str>::from, |()| "accepted");
    telemetry::PROBE_REPORTS.get_or_create(&[("outcome", word)]).inc();
    let answer = outcome.map(|()| StatusCode::NO_CONTENT).map_err(|refusal| Problem::new(status_of(&refusal), refusal));
    ([(CLOCK_HEADER, site.inbox.now().to_string())], answer).into_response()
}

async fn take(site: &Site, headers: &HeaderMap, body: Body) -> Result<(), Refusal> {
    let body = axum::body::to_bytes(body, MOST_BYTES).await.map_err(|_| Refusal::Oversize)?;
    let signature = headers.get(SIGNATURE_HEADER).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let host = site.inbox.open(&body, signature, |node| knows(site, node))?;
    site.publisher.survey(|survey| survey.hear(host));
    Ok(())
}

/// Nomad forgets a node that stays down, which is just when its probe matters.
fn knows(site: &Site, node: &NodeId) -> Option<bool> {
    let latest = site.publisher.latest();
    let report = &latest.report;
    let remembered = || {
        let holders = report.claims().flat_map(|(_, claim)| &claim.node);
        let mut nodes = holders.chain(report.disks().flat_map(Disk::users).flat_map(|it| &it.node));
        nodes.any(|it| it == node) || site.publisher.survey(|survey| survey.hosts.contains_key(node))
    };
    let is_known = report.facts.node(node).is_some() || remembered();
    (is_known || latest.observed_at.is_some() && !report.facts.lacks(&[Source::Nodes])).then_some(is_known)
}

fn status_of(refusal: &Refusal) -> StatusCode {
    match refusal {
        Refusal::NoSecret => StatusCode::FORBIDDEN,
        Refusal::WrongSecret => StatusCode::UNAUTHORIZED,
        Refusal::Oversize => StatusCode::PAYLOAD_TOO_LARGE,
        Refusal::Malformed(_) => StatusCode::BAD_REQUEST,
        Refusal::TooEarly => StatusCode::SERVICE_UNAVAILABLE,
        Refusal::UnknownNode(_) => StatusCode::NOT_FOUND,
        Refusal::Outdated => StatusCode::CONFLICT,
    }
}
