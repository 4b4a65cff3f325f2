//! Pages, JSON and events. Handlers read the latest view, and only planning and applying reach Nomad.

mod api;
mod assets;
mod events;
mod guard;
mod history;
pub mod listener;
mod metrics;
mod mutes;
pub mod openapi;
mod pages;
mod plans;
mod problem;
mod render;
mod route;
mod routes;
mod sign_in;
mod status;
mod viewer;

use std::sync::Arc;

use app::Source;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::middleware::{from_fn_with_state, map_request_with_state};
use axum::response::Redirect;
use domain::Kind;
use domain::history::Span;
use domain::list::Query;
pub use guard::Hosts;
use problem::Problem;
use tower_http::compression::CompressionLayer;
use viewer::Viewer;

use crate::actions::Actions;
use crate::auth::Auth;
use crate::store::Store;
use crate::watch::Publisher;

const MOST_REQUEST_BYTES: usize = 64 << 10;

pub struct Site {
    pub publisher: Arc<Publisher>,
    pub source: Source,
    pub actions: Arc<Actions>,
    pub store: Option<Arc<Store>>,
    /// Empty for a live cluster, whose history is in the store.
    pub recorded_history: Vec<Span>,
    /// `None` for a recording.
    pub auth: Option<Arc<Auth>>,
    pub hosts: Hosts,
    /// Without a slash at its end.
    pub base_path: String,
    pub public_status: bool,
    /// Who may frame the status page, as a content security policy spells it.
    pub frame_ancestors: String,
}

type State = axum::extract::State<Arc<Site>>;

pub fn router(site: Arc<Site>) -> Router {
    let routes =
        routes::all().into_iter().fold(Router::new(), |router, route| router.route(&route.path, route.handler));
    let routes = routes
        .layer(DefaultBodyLimit::max(MOST_REQUEST_BYTES))
        .layer(from_fn_with_state(site.clone(), problem::present))
        .layer(from_fn_with_state(site.clone(), guard::check))
        .layer(CompressionLayer::new().quality(tower_http::CompressionLevel::Fastest))
        .with_state(site.clone());
    Router::new().fallback_service(routes).layer(map_request_with_state(site, strip_base_path))
}

/// Before routing, so that it makes no difference whether the proxy strips the prefix or passes it on.
async fn strip_base_path(site: State, mut request: Request) -> Request {
    let rest = request.uri().path_and_query().and_then(|it| it.as_str().strip_prefix(&site.base_path));
    let rest = rest.filter(|rest| !site.base_path.is_empty() && (rest.is_empty() || rest.starts_with(['/', '?'])));
    if let Some(uri) = rest.and_then(|rest| format!("/{}", rest.strip_prefix('/').unwrap_or(rest)).parse().ok()) {
        *request.uri_mut() = uri;
    }
    request
}

/// The part of a detail route that names its object.
#[derive(serde::Deserialize)]
struct Named {
    namespace: Option<String>,
    id: String,
}

impl Named {
    fn to_ref(&self, kind: Kind) -> domain::Ref {
        domain::Ref::new(kind, self.namespace.as_deref(), &self.id)
    }
}

#[derive(serde::Deserialize)]
struct Sought {
    #[serde(default)]
    q: String,
}

fn query_of(uri: &axum::http::Uri) -> Result<Query, Problem> {
    Ok(Query::parse(url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned())?)
}

impl Site {
    /// What a read of the data folder gives, or nothing when there is none.
    fn stored<T: Default>(&self, read: impl FnOnce(&Store) -> Result<T, crate::store::Error>) -> Result<T, Problem> {
        Ok(self.store.as_deref().filter(|store| !store.is_foreign()).map(read).transpose()?.unwrap_or_default())
    }

    fn redirect(&self, route: &str) -> Redirect {
        Redirect::to(&format!("{}{route}", self.base_path))
    }
}
