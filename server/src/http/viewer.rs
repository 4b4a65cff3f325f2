//! Finds out who is asking, and gives them their view of the latest report. Every handler that
//! shows anything of the cluster gets it through a [`Viewer`].

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use domain::plans::Run;
use domain::view::ListedMute;
use domain::{Access, View};
use futures::FutureExt;
use jiff::Timestamp;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::coalesce::is_live_page;
use super::problem::Problem;
use super::site::Site;
use crate::actions::{Actor, Refusal};
use crate::auth::{Credential, Denied, Resources};
use crate::store;
use crate::thread_pool::ThreadPool;
use crate::watch::Published;

/// How long a request waits for Nomad's first answer, just after csiwatch has started.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(2);

/// A request for a page waits for one of these slots before it takes its view. So each page shows
/// the newest report, and the waiting requests keep no old reports in memory.
static PAGE_SLOTS: Semaphore = Semaphore::const_new(4);
/// After this long a request goes on without a slot, because the requests that have the slots may
/// be waiting for Nomad or the disk.
const SLOT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Viewer {
    pub site: Arc<Site>,
    /// The whole report, which is not filtered by the viewer's rights.
    pub latest: Published,
    /// The part of the report that the viewer may read.
    pub view: Arc<View>,
    pub actor: Actor,
    _slot: Option<Arc<SemaphorePermit<'static>>>,
}

impl FromRequestParts<Arc<Site>> for Viewer {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, site: &Arc<Site>) -> Result<Self, Problem> {
        // The future is boxed, so that its code is not copied into every handler.
        Self::of(site, head).boxed().await
    }
}

impl Viewer {
    pub async fn of(site: &Arc<Site>, head: &Parts) -> Result<Self, Problem> {
        let (before, mut actor) = Self::authenticate(site, head).await?;
        let had_acls = before.has_acls;
        drop(before);

        let slot = wait_for_slot(head).await;
        let mut latest = site.publisher.latest();
        // The actor's rights hold only for the ACL setting under which they were found.
        if latest.has_acls != had_acls {
            (latest, actor) = Self::authenticate(site, head).await?;
        }
        let mut viewer = Self::new(site, latest, actor).await;
        viewer._slot = slot.map(Arc::new);
        Ok(viewer)
    }

    /// A viewer who has not shown a token, and is given `access` all the same.
    pub async fn anonymous(site: &Arc<Site>, head: &Parts, access: Access) -> Self {
        Self::new(site, site.publisher.latest(), anonymous_actor(head, access)).await
    }

    async fn new(site: &Arc<Site>, latest: Published, actor: Actor) -> Self {
        Self {
            site: site.clone(),
            view: latest.view(&actor.access).await,
            latest,
            actor,
            _slot: None,
        }
    }

    /// Finds out who sent the request, without the cost of making their view.
    pub async fn authenticate(site: &Site, head: &Parts) -> Result<(Published, Actor), Problem> {
        // A proxy with a sign-in of its own may add a bearer token that is not Nomad's, so that
        // comes last.
        let credential = nomad_token(head)
            .or_else(|| session_in_cookie(site, head))
            .or_else(|| bearer_token(head));
        Self::authenticate_with(site, head, credential.as_ref()).await
    }

    pub async fn authenticate_with(
        site: &Site,
        head: &Parts,
        credential: Option<&Credential>,
    ) -> Result<(Published, Actor), Problem> {
        wait_for_first_contact(site, head).await;
        let latest = site.publisher.latest();
        let actor = match (latest.has_acls, &site.auth) {
            (Some(true), Some(auth)) => {
                let credential = credential.ok_or(Denied::NoToken)?;
                let resources = resources(site, &latest).await;
                let is_view_frozen = latest.report.stale && latest.observed_at.is_some();
                auth.authenticate(credential, peer(head), resources, is_view_frozen)
                    .await?
            }
            (Some(false), _) => anonymous_actor(head, Access::Everything),
            // Until Nomad has said whether it has ACLs, nobody may read anything, not even the
            // audit log.
            _ if head.method.is_safe() => anonymous_actor(head, Access::nothing()),
            _ => {
                let detail = "Nomad has not answered yet, so nothing was done.";
                return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail));
            }
        };
        // A page says that it is not all yet, but a program would take a short list for good news.
        let is_read = latest.has_acls.is_some() && latest.observed_at.is_some();
        if !is_read && is_data_for_programs(head) {
            return Err(Problem::not_read_yet(&latest));
        }
        Ok((latest, actor))
    }

    /// Runs `work` on [`ThreadPool::Pages`]. Use it for anything whose cost grows with the cluster.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let viewer = self.clone();
        ThreadPool::Pages.run(async move { work(&viewer) }).await
    }

    /// Nomad's time, or the time at which a recording was captured.
    pub fn now(&self) -> Timestamp {
        self.latest
            .recorded_at
            .unwrap_or_else(|| self.site.clock.now())
    }

    pub async fn mutes(&self) -> Vec<ListedMute> {
        self.compute(|viewer| ListedMute::all(&viewer.view, &viewer.site.publisher.memory()))
            .await
    }

    /// The entry of the audit log with that ID, or the viewer's own plan that is not yet applied.
    pub async fn run(&self, id: &str) -> Result<Run, Problem> {
        // A plan is written to the audit log before it is dropped from the pending plans. So asking
        // for the pending plan first cannot miss it in both places.
        let pending = self
            .site
            .actions
            .pending(id)
            .filter(|run| run.owner == self.actor.accessor);
        let id = id.to_owned();
        let logged = self
            .site
            .read_store(move |folder| store::audit::run(folder, &id))
            .await?;
        logged
            .or(pending)
            .and_then(|run| self.view.run(run))
            .ok_or_else(|| self.refused(Refusal::NoSuchPlan))
    }

    /// Drops the runs that the viewer may not read, and redacts the others.
    pub fn visible_runs(&self, runs: Vec<Run>) -> Vec<Run> {
        runs.into_iter()
            .filter_map(|run| self.view.run(run))
            .collect()
    }

    /// Turns a refusal into a problem that names only what the viewer may read.
    pub fn refused(&self, refusal: Refusal) -> Problem {
        Problem::new(
            Problem::status_of(&refusal),
            self.view.sentence(&refusal.sentence()),
        )
    }
}

/// The summary and the events tell of csiwatch itself, so they always answer.
fn is_data_for_programs(head: &Parts) -> bool {
    let route = head.uri.path().strip_prefix("/api/v1/");
    head.method.is_safe() && route.is_some_and(|it| !matches!(it, "summary" | "events"))
}

async fn wait_for_slot(head: &Parts) -> Option<SemaphorePermit<'static>> {
    if !is_live_page(&head.method, &head.uri) {
        return None;
    }
    timeout(SLOT_TIMEOUT, PAGE_SLOTS.acquire()).await.ok()?.ok()
}

/// Spares the first request after a start an answer that knows nothing of the cluster.
async fn wait_for_first_contact(site: &Site, head: &Parts) {
    let needs_facts = is_data_for_programs(head);
    let mut published = site.publisher.subscribe();
    let contact = published.wait_for(|it| {
        let has_facts = it.observed_at.is_some();
        it.trouble.is_some() || it.has_acls.is_some() && (has_facts || !needs_facts)
    });
    let _ = timeout(FIRST_CONTACT_TIMEOUT, contact).await;
}

fn header_text<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

fn nomad_token(head: &Parts) -> Option<Credential> {
    let token = header_text(head, "x-nomad-token")?;
    Some(Credential::Token(token.into()))
}

fn bearer_token(head: &Parts) -> Option<Credential> {
    match header_text(head, "authorization")?.split_once(' ')? {
        (scheme, token) if scheme.eq_ignore_ascii_case("bearer") => {
            Some(Credential::Token(token.into()))
        }
        _ => None,
    }
}

fn session_in_cookie(site: &Site, head: &Parts) -> Option<Credential> {
    // A browser adds the cookie by itself, even to a request that another site caused. So the
    // cookie counts for a write only if the request says where it came from, which `cross_site` has
    // then checked.
    let names_its_origin =
        header_text(head, "origin").is_some() || header_text(head, "sec-fetch-site").is_some();
    if !head.method.is_safe() && !names_its_origin {
        return None;
    }
    site.auth.as_ref()?.sessions.read(&head.headers)
}

fn peer(head: &Parts) -> IpAddr {
    match head.extensions.get::<ConnectInfo<SocketAddr>>() {
        Some(peer) => peer.ip(),
        None => Ipv4Addr::UNSPECIFIED.into(),
    }
}

fn anonymous_actor(head: &Parts, access: Access) -> Actor {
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

/// The namespaces and logs that the dashboard could show, and so must check a token's rights to.
async fn resources(site: &Site, latest: &Published) -> Resources {
    let mut namespaces = BTreeSet::from(["default".to_owned()]);
    let audited = site.read_store(store::audit_pages::run_tallies).await;
    namespaces.extend(
        audited
            .unwrap_or_default()
            .into_iter()
            .filter_map(|tally| tally.class.namespace),
    );
    let everything = latest.view(&Access::Everything).await;
    namespaces.extend(everything.namespaces.iter().cloned());

    let mut logs = BTreeMap::new();
    for excerpt in latest.excerpts.values() {
        let allocation = &excerpt.source.allocation;
        logs.insert(allocation.key().namespace, allocation.clone());
    }
    Resources { namespaces, logs }
}
