//! The csiwatch binary against the lab's real Nomad. Each test has a cluster of its own.
//!
//! Build the workspace first. `LAB_NOMAD` picks Nomad's version. Tests in `needs_root` run real clients.
#![cfg(test)]

mod actions;
mod check;
mod crashes;
mod findings_of_claims;
mod findings_of_jobs;
mod findings_of_plugins;
mod fix;
mod needs_root;
mod watching;
mod web;
mod world;
