//! What a URL says.

use axum::http::Uri;
use domain::list::Query;
use domain::{Kind, Ref};
use serde::Deserialize;

use crate::http::Problem;

/// The part of a detail route that names its object.
#[derive(Deserialize)]
pub struct Named {
    namespace: Option<String>,
    id: String,
}

impl Named {
    pub fn to_ref(&self, kind: Kind) -> Ref {
        Ref::new(kind, self.namespace.as_deref(), &self.id)
    }
}

#[derive(Deserialize)]
pub struct Sought {
    #[serde(default)]
    pub q: String,
}

pub fn query_of(uri: &Uri) -> Result<Query, Problem> {
    Ok(Query::parse(url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned())?)
}
