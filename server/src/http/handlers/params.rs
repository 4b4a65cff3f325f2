//! Reads the parameters in a URL's path and query string.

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

/// The names and values in the query string, decoded.
pub fn pairs(uri: &Uri) -> impl Iterator<Item = (String, String)> {
    url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned()
}

/// The `disk` parameter: the external ID of one of the disks that a volume's ID has named.
pub fn disk_of(uri: &Uri) -> Option<String> {
    let (_, value) = pairs(uri).find(|(name, _)| name == "disk")?;
    Some(value)
}

/// A list's query for the API. An unknown parameter is an error, because a typo would otherwise
/// return every row.
pub fn query_of(uri: &Uri, viewer: &Viewer) -> Result<Query, Problem> {
    Ok(domain::view::resolve_filters(
        &viewer.view,
        Query::parse(pairs(uri), viewer.now())?,
    ))
}

/// A list's query for a page. An unknown parameter is ignored, because chat programs and portals
/// add their own to a link.
pub fn page_query_of(uri: &Uri, viewer: &Viewer) -> Result<Query, Problem> {
    let is_known = |pair: &(String, String)| {
        !matches!(
            Query::parse([pair.clone()], viewer.now()),
            Err(QueryError::Name(_))
        )
    };
    let query = Query::parse(pairs(uri).filter(is_known), viewer.now())?;
    Ok(domain::view::resolve_filters(&viewer.view, query))
}
