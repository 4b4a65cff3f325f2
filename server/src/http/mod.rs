//! The web server: pages, JSON and events. Handlers read the latest report through a `Viewer`, and
//! do not ask Nomad for the state of the cluster. They reach Nomad only to check a token or its
//! rights, to sign in, to read a log, and to plan or apply an action.

mod assets;
mod audit;
mod coalesce;
mod cross_site;
mod csv;
mod error_pages;
mod handlers;
mod history;
mod hosts;
mod iframe;
mod incidents;
mod json;
pub mod listener;
mod openapi;
mod problem;
mod render;
mod route;
mod router;
mod routes;
mod site;
mod viewer;

pub use hosts::Hosts;
#[cfg(test)]
pub use router::openapi;
pub use router::router;
pub use site::Site;
