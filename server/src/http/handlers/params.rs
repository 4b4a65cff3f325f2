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

/// What a request asks of one of the API's lists.
pub struct ListRequest {
    pub query: Query,
    pub wants_csv: bool,
}

impl ListRequest {
    /// An unknown parameter is an error, because a typo would otherwise return every row.
    pub fn parse(
        pairs: impl Iterator<Item = (String, String)>,
        viewer: &Viewer,
    ) -> Result<Self, Problem> {
        let (formats, rest): (Vec<_>, Vec<_>) = pairs.partition(|(name, _)| name == "format");
        let wants_csv = match formats.last().map(|(_, value)| value.as_str()) {
            None | Some("json") => false,
            Some("csv") => true,
            Some(other) => {
                return Err(QueryError::Value {
                    name: "format".into(),
                    value: other.into(),
                    expected: "json or csv".into(),
                }
                .into());
            }
        };
        let is_paged = rest
            .iter()
            .any(|(name, _)| name == "page" || name == "per_page");
        let mut query =
            domain::view::resolve_filters(&viewer.view, Query::parse(rest, viewer.now())?);
        // A file has no total by which to tell that it is only the first page.
        if wants_csv && !is_paged {
            query.per_page = i32::MAX as usize;
        }
        Ok(Self { query, wants_csv })
    }
}

pub fn list_request(uri: &Uri, viewer: &Viewer) -> Result<ListRequest, Problem> {
    ListRequest::parse(pairs(uri), viewer)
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
