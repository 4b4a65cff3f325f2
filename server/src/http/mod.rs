//! Pages, JSON and events. Handlers read the latest view, and only planning and applying reach Nomad.

mod assets;
mod audit;
mod crowd;
mod framed;
mod guard;
mod handlers;
mod history;
mod hosts;
mod incidents;
pub mod listener;
mod openapi;
mod present;
mod problem;
mod render;
mod route;
mod router;
mod routes;
mod site;
mod streamed;
mod viewer;

pub use hosts::Hosts;
#[cfg(test)]
pub use router::openapi;
pub use router::router;
pub use site::Site;
