//! The handlers, in one file for each group of routes.

pub mod alerts;
pub mod api;
pub mod check;
pub mod details;
pub mod downloads;
pub mod events;
pub mod incidents;
pub mod job_check;
pub mod logs;
pub mod metrics;
pub mod mutes;
pub mod pages;
mod params;
pub mod plans;
pub mod probes;
pub mod sign_in;
pub mod snapshots;
pub mod status;
pub mod unregistered_disks;
