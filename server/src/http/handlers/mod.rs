//! One file for each group of routes.

pub mod api;
pub mod assets;
pub mod events;
pub mod metrics;
pub mod mutes;
pub mod pages;
mod params;
pub mod plans;
pub mod sign_in;
pub mod status;
