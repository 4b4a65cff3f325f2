//! Who is asking. Every handler that shows anything of the cluster gets it through a [`Viewer`].

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use cookie::Cookie;
use domain::plans::Run;
use domain::{Access, View};
use jiff::Timestamp;
use tokio::time::timeout;

use super::{Problem, Site};
use crate::actions::{Actor, Refusal};
use crate::auth::{Credential, Denied};
use crate::store::{self, Store};
use crate::watch::Published;

const FIRST_CONTACT: Duration = Duration::from_secs(2);

pub struct Viewer {
    pub site: Arc<Site>,
    pub latest: Published,
    pub view: Arc<View>,
    pub actor: Actor,
}

impl FromRequestParts<Arc<Site>> for Viewer {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, site: &Arc<Site>) -> Result<Self, Problem> {
        Self::of(site, head).await
    }
}

pub fn cookies(head: &Parts) -> impl Iterator<Item = Cookie<'_>> {
    head.headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(Cookie::split_parse)
        .flatten()
}

fn peer(head: &Parts) -> IpAddr {
    head.extensions.get::<ConnectInfo<SocketAddr>>().map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip())
}

impl Viewer {
    pub async fn of(site: &Arc<Site>, head: &Parts) -> Result<Self, Problem> {
        let text = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = text("authorization")
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let sent =
            text("x-nomad-token").or(bearer.map(|(_, token)| token)).map(|token| Credential::Token(token.into()));
        // A browser adds a cookie by itself, so a write that rests on one must say where it came from.
        let says_its_origin = head.method.is_safe() || text("origin").or(text("sec-fetch-site")).is_some();
        let session = site.auth.as_ref().and_then(|auth| auth.sessions.read(cookies(head))).filter(|_| says_its_origin);
        Self::with_credential(site, head, sent.or(session).as_ref()).await
    }

    pub async fn with_credential(
        site: &Arc<Site>,
        head: &Parts,
        credential: Option<&Credential>,
    ) -> Result<Self, Problem> {
        // Just after a start, a moment's wait spares the first request an answer that knows nothing.
        let mut published = site.publisher.subscribe();
        let _ = timeout(FIRST_CONTACT, published.wait_for(|it| it.has_acls.is_some() || it.trouble.is_some())).await;
        let latest = site.publisher.latest();
        let actor = match (latest.has_acls, &site.auth) {
            (Some(true), Some(auth)) => {
                let frozen = latest.report.stale && latest.observed_at.is_some();
                auth.admit(credential.ok_or(Denied::NoToken)?, peer(head), namespaces(site, &latest), frozen).await?
            }
            (Some(false), _) => Self::nobody(head, Access::Everything),
            // Until Nomad has said whether it has ACLs, even the audit log stays closed.
            _ if head.method.is_safe() => Self::nobody(head, Access::nothing()),
            _ => {
                return Err(Problem::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "Nomad has not answered yet, so nothing was done.",
                ));
            }
        };
        Ok(Self { site: site.clone(), view: latest.view(&actor.access), latest, actor })
    }

    pub fn anonymous(site: &Arc<Site>, head: &Parts, access: Access) -> Self {
        let latest = site.publisher.latest();
        Self { site: site.clone(), view: latest.view(&access), actor: Self::nobody(head, access), latest }
    }

    fn nobody(head: &Parts, access: Access) -> Actor {
        let client = if head.uri.path().starts_with("/api/") { "API client" } else { "browser" };
        Actor { name: format!("{client} at {}", peer(head)), accessor: None, nomad: None, access }
    }

    /// For a recording, the time of its capture.
    pub fn now(&self) -> Timestamp {
        let captured_at = self.latest.observed_at.filter(|_| matches!(self.site.source, app::Source::Recording));
        captured_at.unwrap_or_else(Timestamp::now)
    }

    /// The audit entries that a read of the data folder gives, as far as this viewer may see them.
    pub fn runs(&self, read: impl FnOnce(&Store) -> Result<Vec<Run>, store::Error>) -> Result<Vec<Run>, Problem> {
        Ok(self.site.stored(read)?.into_iter().filter_map(|run| self.view.run(run)).collect())
    }

    pub fn run(&self, id: &str) -> Result<Run, Problem> {
        // A plan is logged before it is dropped from the pending ones, so asking in this order cannot miss it.
        let pending = self.site.actions.pending(id).filter(|run| run.owner == self.actor.accessor);
        let run = self.site.stored(|store| store.run(id))?.or(pending);
        run.and_then(|run| self.view.run(run)).ok_or_else(|| self.refused(Refusal::NoSuchPlan))
    }

    pub fn refused(&self, refusal: Refusal) -> Problem {
        Problem::new(Problem::status_of(&refusal), self.view.sentence(&refusal.sentence()))
    }
}

fn namespaces(site: &Site, latest: &Published) -> BTreeSet<String> {
    let mut names = site.stored(Store::audited_namespaces).unwrap_or_default();
    names.extend(latest.view(&Access::Everything).namespaces.iter().cloned().chain(["default".into()]));
    names
}
