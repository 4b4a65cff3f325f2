//! What a URL says.

use axum::http::Uri;
use domain::view::list::{Query, QueryError};
use domain::{Kind, Ref};
use serde::Deserialize;

use crate::http::problem::Problem;
use crate::http::viewer::Viewer;

/// The part of a detail route that names its object.
#[derive(Deserialize)]
pub struct ObjectPath {
    namespace: Option<String>,
    id: String,
}

impl ObjectPath {
    pub fn to_ref(&self, kind: Kind) -> Ref {
        Ref::new(kind, self.namespace.as_deref(), &self.id)
    }
}

#[derive(Deserialize)]
pub struct SearchQuery {
    #[serde(default)]
    pub q: String,
}

pub fn pairs(uri: &Uri) -> impl Iterator<Item = (String, String)> {
    url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned()
}

/// The external ID of one of the disks that a volume's ID has named.
pub fn disk_of(uri: &Uri) -> Option<String> {
    pairs(uri).find_map(|(name, value)| (name == "disk").then_some(value))
}

/// A program is told of a parameter that does not exist, or a typo would give it every row.
pub fn query_of(uri: &Uri, viewer: &Viewer) -> Result<Query, Problem> {
    Ok(viewer.view.resolve(Query::parse(pairs(uri), viewer.now())?))
}

/// A page ignores it, because chat programs and portals add their own.
pub fn page_query_of(uri: &Uri, viewer: &Viewer) -> Result<Query, Problem> {
    let is_known = |pair: &(String, String)| {
        !matches!(
            Query::parse([pair.clone()], viewer.now()),
            Err(QueryError::Name(_))
        )
    };
    Ok(viewer
        .view
        .resolve(Query::parse(pairs(uri).filter(is_known), viewer.now())?))
}
