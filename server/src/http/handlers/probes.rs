//! Takes a probe's report. A workload identity or a signature stands in for a token.

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use domain::facts::Source;
use domain::state::Disk;
use domain::{AllocationId, NodeId};

use crate::http::problem::Problem;
use crate::http::site::{Site, State};
use crate::probe::{CLOCK_HEADER, Letter, MOST_BYTES, Refusal, SIGNATURE_HEADER, Standing};
use crate::{clock, telemetry};

pub async fn receive(site: State, headers: HeaderMap, body: Body) -> Response {
    let outcome = take(&site, &headers, body).await;
    let word = outcome.as_ref().map_or_else(<&str>::from, |_| "accepted");
    telemetry::PROBE_REPORTS
        .get_or_create(&[("outcome", word)])
        .inc();
    let answer = outcome.map_err(|refusal| Problem::new(status_of(&refusal), refusal));
    ([(CLOCK_HEADER, site.inbox.now().to_string())], answer).into_response()
}

async fn take(site: &Site, headers: &HeaderMap, body: Body) -> Result<Response, Refusal> {
    let body = axum::body::to_bytes(body, MOST_BYTES)
        .await
        .map_err(|_| Refusal::Oversize)?;
    let text = |name: &str| {
        headers
            .get(name)
            .and_then(|it| it.to_str().ok())
            .unwrap_or_default()
    };
    let (token, signature) = (
        text(header::AUTHORIZATION.as_str()).strip_prefix("Bearer "),
        text(SIGNATURE_HEADER),
    );
    // A proxy on the way may add a token of its own to a report that is signed.
    let token = token.filter(|_| signature.is_empty());
    match token {
        Some(token) => {
            site.identities
                .as_ref()
                .ok_or(Refusal::CannotCheck)?
                .admit(token)
                .await?
        }
        None => site.inbox.check_signature(&body, signature)?,
    }
    let read = site.inbox.read(&body);
    let node = match &read {
        Ok(letter) => letter.host.report.node.clone(),
        Err(Refusal::WrongVersion(Some(node))) => node.clone(),
        Err(_) => return read.map(|_| ().into_response()),
    };
    let probe_allocation = match token {
        Some(token) => Some(check_identity(site, token, &node).await?),
        None => None,
    };
    if !knows(site, &node).ok_or(Refusal::TooEarly)? {
        return Err(Refusal::UnknownNode(node));
    }
    let mut letter = read.inspect_err(|_| {
        site.publisher
            .survey(|survey| survey.mismatched_probes.insert(node.clone(), clock::now()));
    })?;
    if letter.is_a_first() {
        return Ok(recollect(site, &letter, token.is_none()));
    }
    letter.host.probe_allocation = probe_allocation;
    let host = site.inbox.accept(letter)?;
    site.publisher.survey(|survey| survey.hear(host));
    Ok(StatusCode::NO_CONTENT.into_response())
}

async fn check_identity(site: &Site, token: &str, node: &NodeId) -> Result<AllocationId, Refusal> {
    let probe_allocation = site
        .publisher
        .survey(|survey| survey.hosts.get(node)?.probe_allocation.clone());
    let report = site.publisher.latest().report;
    let standing = Standing {
        is_ready: !report.stale && report.facts.node_is_ready(node.clone()),
        probe_allocation,
    };
    drop(report);
    site.identities
        .as_ref()
        .ok_or(Refusal::CannotCheck)?
        .check(token, node, standing)
        .await
}

fn recollect(site: &Site, letter: &Letter, is_signed: bool) -> Response {
    let recollection = site
        .publisher
        .survey(|survey| letter.recollection(survey.hosts.get(&letter.host.report.node)));
    let body = serde_json::to_vec(&recollection).expect("its keys are text");
    let signature = site
        .inbox
        .secret()
        .filter(|_| is_signed)
        .map(|secret| [(SIGNATURE_HEADER, secret.sign(&body))]);
    (
        signature,
        [(header::CONTENT_TYPE, "application/json")],
        body,
    )
        .into_response()
}

/// Nomad forgets a node that stays down, which is just when its probe matters.
fn knows(site: &Site, node: &NodeId) -> Option<bool> {
    let latest = site.publisher.latest();
    let report = &latest.report;
    let remembered = || {
        let holders = report.claims().flat_map(|(_, claim)| &claim.node);
        let mut nodes = holders.chain(report.disks().flat_map(Disk::users).flat_map(|it| &it.node));
        nodes.any(|it| it == node)
            || site
                .publisher
                .survey(|survey| survey.hosts.contains_key(node))
    };
    let is_known = report.facts.node(node).is_some() || remembered();
    (is_known || latest.observed_at.is_some() && !report.facts.lacks(&[Source::Nodes]))
        .then_some(is_known)
}

fn status_of(refusal: &Refusal) -> StatusCode {
    match refusal {
        Refusal::NoSecret => StatusCode::FORBIDDEN,
        Refusal::WrongSecret | Refusal::WrongIdentity(_) => StatusCode::UNAUTHORIZED,
        Refusal::Oversize => StatusCode::PAYLOAD_TOO_LARGE,
        Refusal::Malformed(_) | Refusal::WrongVersion(_) => StatusCode::BAD_REQUEST,
        Refusal::TooEarly | Refusal::CannotCheck => StatusCode::SERVICE_UNAVAILABLE,
        Refusal::UnknownNode(_) => StatusCode::NOT_FOUND,
        Refusal::Outdated => StatusCode::CONFLICT,
    }
}
