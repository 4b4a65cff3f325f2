//! Who is asking. Every handler that shows anything of the cluster gets it through a [`Viewer`].

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use domain::view::ListedMute;
use domain::{Access, View};
use jiff::Timestamp;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::crowd::is_live_page;
use super::problem::Problem;
use super::site::Site;
use crate::actions::{Actor, Refusal};
use crate::auth::{Credential, Denied, Sights};
use crate::clock;
use crate::lanes::Lane;
use crate::store::DataFolder;
use crate::watch::Published;

const FIRST_CONTACT: Duration = Duration::from_secs(2);

/// Pages queue before they take their view. So each shows the newest report, and the queue keeps no old ones alive.
static TURNS: Semaphore = Semaphore::const_new(4);
/// Those in front may be waiting for Nomad or the disk.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Viewer {
    pub site: Arc<Site>,
    pub latest: Published,
    pub view: Arc<View>,
    pub actor: Actor,
    _turn: Option<Arc<SemaphorePermit<'static>>>,
}

impl FromRequestParts<Arc<Site>> for Viewer {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, site: &Arc<Site>) -> Result<Self, Problem> {
        Self::of(site, head).await
    }
}

fn peer(head: &Parts) -> IpAddr {
    head.extensions
        .get::<ConnectInfo<SocketAddr>>()
        .map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip())
}

impl Viewer {
    pub async fn of(site: &Arc<Site>, head: &Parts) -> Result<Self, Problem> {
        let (has_acls, actor) = Self::admit(site, head)
            .await
            .map(|(latest, actor)| (latest.has_acls, actor))?;
        let turn = match is_live_page(&head.method, &head.uri) {
            true => timeout(LONGEST_WAIT, TURNS.acquire())
                .await
                .ok()
                .and_then(Result::ok),
            false => None,
        };
        let latest = site.publisher.latest();
        let admitted = if latest.has_acls == has_acls {
            (latest, actor)
        } else {
            Self::admit(site, head).await?
        };
        Ok(Self {
            _turn: turn.map(Arc::new),
            ..Self::acting_as(site, admitted).await
        })
    }

    /// Who it is, without the cost of their view.
    pub async fn admit(site: &Arc<Site>, head: &Parts) -> Result<(Published, Actor), Problem> {
        let text = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = text("authorization")
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let sent = text("x-nomad-token")
            .or(bearer.map(|(_, token)| token))
            .map(|token| Credential::Token(token.into()));
        // A browser adds a cookie by itself, so a write that rests on one must say where it came from.
        let says_its_origin =
            head.method.is_safe() || text("origin").or(text("sec-fetch-site")).is_some();
        let session = site
            .auth
            .as_ref()
            .and_then(|auth| auth.sessions.read(&head.headers))
            .filter(|_| says_its_origin);
        Self::admit_by(site, head, sent.or(session).as_ref()).await
    }

    pub async fn admit_by(
        site: &Arc<Site>,
        head: &Parts,
        credential: Option<&Credential>,
    ) -> Result<(Published, Actor), Problem> {
        // Just after a start, a moment's wait spares the first request an answer that knows nothing.
        let mut published = site.publisher.subscribe();
        let _ = timeout(
            FIRST_CONTACT,
            published.wait_for(|it| it.has_acls.is_some() || it.trouble.is_some()),
        )
        .await;
        let latest = site.publisher.latest();
        let actor = match (latest.has_acls, &site.auth) {
            (Some(true), Some(auth)) => {
                let frozen = latest.report.stale && latest.observed_at.is_some();
                auth.admit(
                    credential.ok_or(Denied::NoToken)?,
                    peer(head),
                    sights(site, &latest).await,
                    frozen,
                )
                .await?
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
        Ok((latest, actor))
    }

    pub async fn anonymous(site: &Arc<Site>, head: &Parts, access: Access) -> Self {
        Self::acting_as(site, (site.publisher.latest(), Self::nobody(head, access))).await
    }

    async fn acting_as(site: &Arc<Site>, (latest, actor): (Published, Actor)) -> Self {
        Self {
            site: site.clone(),
            view: latest.view(&actor.access).await,
            latest,
            actor,
            _turn: None,
        }
    }

    /// For work whose cost grows with the cluster.
    pub async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let viewer = self.clone();
        Lane::Pages.run(async move { work(&viewer) }).await
    }

    fn nobody(head: &Parts, access: Access) -> Actor {
        let client = if head.uri.path().starts_with("/api/") {
            "API client"
        } else {
            "browser"
        };
        Actor {
            name: format!("{client} at {}", peer(head)),
            accessor: None,
            nomad: None,
            access,
        }
    }

    /// For a recording, the time of its capture.
    pub fn now(&self) -> Timestamp {
        self.latest.recorded_at.unwrap_or_else(clock::now)
    }

    pub async fn mutes(&self) -> Vec<ListedMute> {
        self.aside(|viewer| viewer.view.mutes(&viewer.site.publisher.memory()))
            .await
    }

    pub fn refused(&self, refusal: Refusal) -> Problem {
        Problem::new(
            Problem::status_of(&refusal),
            self.view.sentence(&refusal.sentence()),
        )
    }
}

async fn sights(site: &Site, latest: &Published) -> Sights {
    let audited = site
        .stored(DataFolder::run_tallies)
        .await
        .unwrap_or_default();
    let mut namespaces: BTreeSet<_> = audited
        .into_iter()
        .filter_map(|it| it.class.namespace)
        .collect();
    namespaces.extend(
        latest
            .view(&Access::Everything)
            .await
            .namespaces
            .iter()
            .cloned()
            .chain(["default".into()]),
    );
    let quoted = latest
        .excerpts
        .values()
        .map(|excerpt| &excerpt.source.allocation);
    Sights {
        namespaces,
        logs: quoted
            .map(|allocation| (allocation.key().namespace, allocation.clone()))
            .collect(),
    }
}
