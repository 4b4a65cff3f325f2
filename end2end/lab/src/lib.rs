//! A real Nomad cluster on loopback, for tests, the benchmark and the demo.
//!
//! Real clients run [`plugin`], a CSI plugin whose calls can be made to fail. [`SyntheticNodes`]
//! make the RPC calls that a client would, so they stage stuck states in seconds and need no root.
//! Either way, every reply that csiwatch reads comes from Nomad itself.

mod agent;
mod api;
mod callback;
mod client_host;
mod cluster;
pub mod control;
mod csiwatch;
pub mod host_incidents;
mod host_volumes;
pub mod incidents;
mod install;
pub mod large_cluster;
mod machine;
mod options;
pub mod plugin;
mod probe;
mod processes;
mod proxy;
mod receiver;
pub mod recording;
mod rpc;
pub mod sample;
mod specs;
mod synthetic;
mod wait;
pub mod walk;

pub use agent::chroot;
pub use api::{Api, Reply, escape, pluck, text};
pub use client_host::{ClientHost, fill};
pub use cluster::Cluster;
pub use csiwatch::Csiwatch;
pub use host_volumes::HostVolume;
pub use machine::{Machine, Process};
pub use options::Options;
pub use plugin::{Capability, FileSystem, MIB, Provider, Request, SECRET, Snapshot};
pub use probe::{PROBE_SECRET, Probe};
pub use processes::free_port;
pub use proxy::{Effect, Proxy, Rule};
pub use receiver::Receiver;
pub use rustix::process::Signal;
pub use specs::{Job, Volume, merge};
pub use synthetic::SyntheticNodes;
pub use wait::{holds_for, wait_for, wait_until, wait_while_refused};
