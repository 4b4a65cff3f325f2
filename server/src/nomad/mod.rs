//! Talking to Nomad: a client, and the wire types that turn its replies into facts.

mod acl;
mod agents;
mod client;
mod connection;
mod disks;
mod environment;
mod error;
mod logs;
mod oidc;
mod paths;
mod request;
mod tls;
mod token;
mod volume_file;
pub mod wire;

pub use acl::Identity;
pub use client::{AT_ONCE, Client};
pub use connection::{Connection, http_client};
pub use disks::{disk_statistics, provider_list, snapshot_list};
pub use error::Error;
pub use logs::release_errors;
pub use oidc::Login;
pub use paths::{detail_path, list_path};
pub use request::{PROVIDER_TIMEOUT, Request};
pub use token::Token;
pub use volume_file::volume_file;
