//! Receives a probe's report. The probe proves itself with a workload identity or a signature, and
//! not with an ACL token.

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use domain::facts::{HostPath, Source};
use domain::state::Disk;
use domain::{AllocationId, Name, NodeId, Report};
use serde::Serialize;

use crate::http::json;
use crate::http::problem::Problem;
use crate::http::site::{Site, State};
use crate::probe::{
    CLOCK_HEADER, Identities, IncomingReport, NodeStatus, PathsToWatch, Refusal, SIGNATURE_HEADER,
};

pub async fn receive(
    site: State,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    let response = match handle_report(&site, &headers, body).await {
        Ok(response) => {
            site.probe_reports.count("accepted");
            response
        }
        Err(refusal) => {
            site.probe_reports.count((&refusal).into());
            Problem::new(status_of(&refusal), refusal).into_response()
        }
    };
    ([(CLOCK_HEADER, site.inbox.now().to_string())], response).into_response()
}

async fn handle_report(
    site: &Site,
    headers: &HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Refusal> {
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Refusal::Oversize,
        _ => Refusal::Malformed("it did not arrive whole".into()),
    })?;
    // Check the sender before parsing, so that no stranger's report is parsed.
    let token = identity_token(headers);
    match token {
        Some(token) => identities(site)?.require_probe(token).await?,
        None => {
            let signature = header_text(headers, SIGNATURE_HEADER);
            site.inbox.check_signature(&body, signature)?;
        }
    }
    let mut incoming = match site.inbox.parse(&body) {
        Ok(incoming) => incoming,
        // The dashboard shows which nodes have a probe of another version.
        Err(Refusal::WrongVersion(Some(node))) => {
            authorize_for_node(site, token, &node).await?;
            site.publisher.survey(|survey| {
                survey
                    .mismatched_probes
                    .insert(node.clone(), site.clock.now())
            });
            return Err(Refusal::WrongVersion(Some(node)));
        }
        Err(refusal) => return Err(refusal),
    };
    let probe_allocation = authorize_for_node(site, token, &incoming.host.report.node).await?;
    if incoming.is_introduction() {
        return Ok(known_mounts_response(site, &incoming, token.is_none()));
    }
    incoming.host.probe_allocation = probe_allocation;
    let takes_paths = incoming.takes_paths;
    let host = site.inbox.accept(incoming)?;
    let reported = host.report.clone();
    site.publisher
        .survey(|survey| survey.record_probe_report(host));
    match paths_to_watch(site, &reported.node) {
        Some(paths)
            if takes_paths && !paths.iter().eq(reported.paths.iter().map(|it| &it.path)) =>
        {
            let answer = PathsToWatch {
                boot: reported.machine.boot.clone(),
                paths_to_watch: paths,
            };
            Ok(signed_response(site, &answer, token.is_none()))
        }
        _ => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

/// `None` while the facts do not have the node. Its probe then keeps the paths that it has.
fn paths_to_watch(site: &Site, node: &NodeId) -> Option<Vec<Name>> {
    Some(HostPath::to_watch_on(
        site.publisher.latest().report.facts.node(node)?,
    ))
}

/// Empty if the header is absent.
fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    let value = headers.get(name).and_then(|it| it.to_str().ok());
    value.unwrap_or_default()
}

/// The workload identity that the report came with. A signed report has none, although a proxy on
/// the way may have added a bearer token of its own.
fn identity_token(headers: &HeaderMap) -> Option<&str> {
    if !header_text(headers, SIGNATURE_HEADER).is_empty() {
        return None;
    }
    header_text(headers, header::AUTHORIZATION.as_str()).strip_prefix("Bearer ")
}

fn identities(site: &Site) -> Result<&Identities, Refusal> {
    site.identities.as_ref().ok_or(Refusal::CannotCheck)
}

/// Checks that the sender may report for that node, and that the node is this cluster's. Returns
/// the probe's allocation if it sent a workload identity. The shared secret is good for any node.
async fn authorize_for_node(
    site: &Site,
    token: Option<&str>,
    node: &NodeId,
) -> Result<Option<AllocationId>, Refusal> {
    let mut allocation = None;
    if let Some(token) = token {
        let status = node_status(site, node);
        allocation = Some(identities(site)?.check(token, node, status).await?);
    }
    require_known_node(site, node)?;
    Ok(allocation)
}

fn node_status(site: &Site, node: &NodeId) -> NodeStatus {
    let probe_allocation = site
        .publisher
        .survey(|survey| survey.hosts.get(node)?.probe_allocation.clone());
    let report = site.publisher.latest().report;
    NodeStatus {
        is_ready: !report.stale && report.facts.node_is_ready(node.clone()),
        probe_allocation,
    }
}

/// Nomad forgets a node that stays down, which is just when its probe matters. So a node is also
/// known if a claim or a disk names it, or if its probe has reported before.
fn require_known_node(site: &Site, node: &NodeId) -> Result<(), Refusal> {
    let latest = site.publisher.latest();
    let report = &latest.report;
    if report.facts.node(node).is_some()
        || is_named_by_a_claim_or_disk(report, node)
        || site
            .publisher
            .survey(|survey| survey.hosts.contains_key(node))
    {
        return Ok(());
    }
    if latest.observed_at.is_none() || report.facts.lacks(&[Source::Nodes]) {
        return Err(Refusal::TooEarly);
    }
    Err(Refusal::UnknownNode(node.clone()))
}

fn is_named_by_a_claim_or_disk(report: &Report, node: &NodeId) -> bool {
    let of_claims = report.claims().flat_map(|(_, claim)| &claim.node);
    let of_disks = report.disks().flat_map(Disk::users).flat_map(|it| &it.node);
    of_claims.chain(of_disks).any(|it| it == node)
}

/// Tells a probe that has just started which mounts its host last reported. A probe that signed its
/// request gets a signed answer.
fn known_mounts_response(site: &Site, incoming: &IncomingReport, must_sign: bool) -> Response {
    let node = &incoming.host.report.node;
    let mut known = site
        .publisher
        .survey(|survey| incoming.known_mounts(survey.hosts.get(node)));
    if let Some(paths) = paths_to_watch(site, node) {
        known.paths_to_watch = paths;
    }
    signed_response(site, &known, must_sign)
}

fn signed_response(site: &Site, answer: &impl Serialize, must_sign: bool) -> Response {
    let body = json::text(answer);
    let signature = match site.inbox.secret() {
        Some(secret) if must_sign => Some([(SIGNATURE_HEADER, secret.sign(body.as_bytes()))]),
        _ => None,
    };
    (signature, json::with_json_type(body.into())).into_response()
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
