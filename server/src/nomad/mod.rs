//! Talking to Nomad: a client, and the wire types that turn its replies into facts.

mod acl;
mod client;
mod connection;
mod error;
mod tls;
mod token;
pub mod wire;

pub use acl::Identity;
pub use client::{AT_ONCE, Client};
pub use connection::{Connection, http_client};
use domain::facts::Source;
use domain::{Kind, Ref, escape};
pub use error::Error;
pub use token::Token;

pub fn list_path(source: Source) -> &'static str {
    match source {
        Source::Nodes => "/v1/nodes?resources=false",
        Source::Jobs => "/v1/jobs?namespace=*",
        Source::Allocations => "/v1/allocations?namespace=*",
        Source::Evaluations => "/v1/evaluations?namespace=*",
        Source::Plugins => "/v1/plugins?type=csi",
        Source::Volumes => "/v1/volumes?type=csi&namespace=*",
    }
}

/// Never escapes the slash in `csi/`, on which Nomad routes.
pub fn detail_path(object: &Ref) -> String {
    let route = match object.kind {
        Kind::Plugin => "plugin/csi".into(),
        Kind::Volume => "volume/csi".into(),
        kind => kind.to_string(),
    };
    let namespace = object.namespace.as_deref().map(|name| format!("?namespace={}", escape(name)));
    format!("/v1/{route}/{}{}", escape(&object.id), namespace.unwrap_or_default())
}
