//! A real Nomad cluster on loopback.
//!
//! Real clients run [`plugin`], a CSI plugin whose calls can be made to fail. The [`Fleet`]'s synthetic nodes
//! make the RPC calls a client would, so they stage stuck states in seconds and need no root. Either way,
//! every reply that csiwatch reads comes from Nomad itself.

mod agent;
mod api;
mod cluster;
pub mod control;
pub mod crowd;
mod csiwatch;
mod fleet;
pub mod incidents;
mod install;
mod machine;
pub mod plugin;
mod processes;
mod proxy;
mod receiver;
pub mod recording;
mod rpc;
pub mod sample;
mod specs;
pub mod walk;

pub use agent::chroot;
pub use api::{Api, Reply, escape, text, wait_for, wait_until};
pub use cluster::{Cluster, Options, PROBE_SECRET, Probe};
pub use csiwatch::Csiwatch;
pub use fleet::Fleet;
pub use machine::{Machine, Process};
pub use plugin::FileSystem;
pub use processes::free_port;
pub use proxy::{Effect, Proxy, Rule};
pub use receiver::Receiver;
pub use rustix::process::Signal;
pub use specs::{Job, Volume};
