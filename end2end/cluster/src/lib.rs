//! The csiwatch binary against the lab's real Nomad. Each test has a cluster of its own.
//!
//! Build the workspace first. `LAB_NOMAD` picks Nomad's version. Tests in `as_root` run real
//! clients.
#![cfg(test)]

mod on_nomad;
mod support;
